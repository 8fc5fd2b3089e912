"""Constants, field types and the base class that all messages share."""

from enum import StrEnum
from typing import Annotated, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

VERSION = 3
VERSION_HEADER = "Mammofed-Protocol"
ATTEMPT_HEADER = "Mammofed-Attempt"
INSTANCE_HEADER = "Mammofed-Instance"
RUN_HEADER = "Mammofed-Run"

HEARTBEAT_INTERVAL_SECONDS = 5
POLL_SECONDS = 7
LEASE_SECONDS = 15
DEFAULT_MIN_PATIENTS = 5
MAX_PREVIEWS = 48
MAX_SCANNER_NAME = 64
MAX_OUTCOME_NAME = 40
MAX_WORKLIST = 10_000
MAX_ENGINES = 50
MAX_METRICS = 30
METRIC_NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9 _.()%@+-]{0,39}"
ENGINE_ID_PATTERN = r"^[A-Za-z0-9._-]{1,30}:[A-Za-z0-9._-]{1,30}$"
HISTOGRAM_BIN_COUNT = 64

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Pseudonym = Annotated[str, Field(pattern=r"^[0-9a-f]{20}$")]
ID_PREFIX = "image_"
"""Prefixes a pseudonym in a table, so that a spreadsheet does not parse it as a number."""
ScannerName = Annotated[str, Field(max_length=MAX_SCANNER_NAME, pattern=r"^[^\x00-\x1f]*$")]
SliceName = Annotated[str, Field(max_length=2 * MAX_SCANNER_NAME + 1)]
EngineId = Annotated[str, Field(pattern=ENGINE_ID_PATTERN)]
MetricName = Annotated[str, Field(pattern=f"^{METRIC_NAME_PATTERN}$")]
Metrics = Annotated[dict[MetricName, float], Field(max_length=MAX_METRICS)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Histogram = Annotated[
    list[Fraction], Field(min_length=HISTOGRAM_BIN_COUNT, max_length=HISTOGRAM_BIN_COUNT)
]
OutcomeName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$", max_length=MAX_OUTCOME_NAME)]
LabelCode = Annotated[int, Field(ge=0, lt=1000)]
"""One of the codes of an outcome. The hub validates it against the outcome's definition."""
QualityMeasure = Literal[
    "breast_area", "breast_length", "input_area", "foreign_area", "mean_intensity", "contrast"
]
QUALITY_MEASURES: tuple[QualityMeasure, ...] = get_args(QualityMeasure)


class Message(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        ser_json_bytes="base64",
        val_json_bytes="base64",
    )


class JobType(StrEnum):
    """The type of a job. The database and egress logs store the values, so they must not change."""

    INDEX = "index"
    PREVIEW = "preview"
    STATISTICS = "measure"
    TRAIN = "train"
    VALIDATE = "evaluate"
    TEST = "assess"
    INFER = "infer"

    @property
    def task_name(self) -> str:
        """Return the name of the Celery task that notifies a worker of a job of this type."""
        return f"site.{self}"


def get_broker_username(hospital_id: int) -> str:
    return f"site-{hospital_id}"


def get_broker_key_prefix(hospital_id: int) -> str:
    return f"site:{hospital_id}:"


def get_queue_name(hospital_id: int) -> str:
    return f"{get_broker_key_prefix(hospital_id)}jobs"


class PipelineSpec(Message):
    version: int
    size: Annotated[int, Field(ge=32, le=2048)]
    harmonised: bool
