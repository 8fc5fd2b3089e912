"""Job requests, which the hub sends to a hospital."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, TypeAdapter

from federation.protocol.base import (
    MAX_PREVIEWS,
    Fraction,
    JobType,
    Message,
    OutcomeName,
    Pseudonym,
    Sha256,
)
from training.aggregation.plain import PlainAggregator
from training.config import ModelSpec, TrainingConfig
from training.outcomes import DEFAULT_OUTCOME, PredictionTarget


class IndexRequest(Message):
    kind: Literal[JobType.INDEX] = JobType.INDEX
    with_records: bool
    # The outcomes of the accepted studies. A job that release 0.2.1 queued has no such key.
    outcomes: list[OutcomeName] = [DEFAULT_OUTCOME.name]


class PreviewRequest(Message):
    kind: Literal[JobType.PREVIEW] = JobType.PREVIEW
    images: Annotated[list[Pseudonym], Field(max_length=MAX_PREVIEWS)]
    closeup: Pseudonym | None = None
    for_clinician: bool = False  # Only this hospital's clinicians may see an original image.


class TrainerConfig(Message):
    """The arguments of `training.trainers.table.build_trainer`."""

    name: str
    # Hashes and engine ids. A trainer may use a value in a file name, so paths are rejected.
    options: dict[str, Annotated[str, Field(pattern=r"^[A-Za-z0-9._:-]{0,64}$")]] = {}


class StatisticsRequest(Message):
    """Compute the statistics of the training split from which the hub derives a normalisation."""

    kind: Literal[JobType.STATISTICS] = JobType.STATISTICS
    manifest: Sha256
    trainer: TrainerConfig
    spec: ModelSpec
    # If set, the hospital also uploads the initial weights that this seed determines.
    initial_weights_seed: NonNegativeInt | None = None


class ModelRequest(Message):
    manifest: Sha256
    model: Sha256
    trainer: TrainerConfig
    target: PredictionTarget


class TrainRequest(ModelRequest):
    """Score `model` on the validation split if `with_validation` is set, then train it."""

    kind: Literal[JobType.TRAIN] = JobType.TRAIN
    settings: TrainingConfig
    seed: NonNegativeInt
    with_validation: bool
    aggregator: str = PlainAggregator.name


class ValidateRequest(ModelRequest):
    """Score `model` on the validation split."""

    kind: Literal[JobType.VALIDATE] = JobType.VALIDATE


class TestRequest(ModelRequest):
    """Score `model` on the test split, with bootstrap samples and slices."""

    kind: Literal[JobType.TEST] = JobType.TEST
    threshold: Fraction


class InferRequest(ModelRequest):
    """Predict each of the manifest's unlabelled images."""

    kind: Literal[JobType.INFER] = JobType.INFER
    threshold: Fraction


JobRequest = (
    IndexRequest
    | PreviewRequest
    | StatisticsRequest
    | TrainRequest
    | ValidateRequest
    | TestRequest
    | InferRequest
)
JOB_REQUEST_ADAPTER: TypeAdapter[JobRequest] = TypeAdapter(
    Annotated[JobRequest, Field(discriminator="kind")]
)
