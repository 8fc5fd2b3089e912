"""Job progress, results and failures, which a hospital sends to the hub."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from federation.protocol.base import (
    Count,
    Fraction,
    Histogram,
    JobType,
    LabelCode,
    Message,
    Metrics,
    OutcomeName,
    PipelineSpec,
    Pseudonym,
    QualityMeasure,
    ScannerName,
    Sha256,
    SliceName,
)
from preprocessing.reasons import PatientIdProblem, Reason, Unreadable
from training.evaluation.counts import EvaluationCounts, Scores, SliceMetrics, Suppression
from training.normalisation import FeatureStatistics, PixelStatistics


class Progress(Message):
    completed_count: Count = 0
    total_count: Count = 0


class LabelCounts(Message):
    """The image counts of one outcome."""

    codes: dict[Annotated[str, Field(pattern=r"^([0-9]{1,3}|none)$")], Count]
    reasons: dict[Reason, Count]


class IndexCounts(Message):
    """The only data about a hospital's images that the hub receives before a study is accepted.

    `labels` has the default outcome, and the outcomes of accepted studies. `reasons` counts the
    reason codes that apply to every outcome.
    """

    image_count: Count
    patient_count: Count
    labels: dict[OutcomeName, LabelCounts]
    reasons: dict[Reason, Count]
    unreadable: dict[Unreadable, Count]
    unmatched_row_count: Count
    patient_problem: PatientIdProblem | None


class ImageLabel(Message):
    """An image's code for one outcome, and the reason codes that apply only to that outcome."""

    code: LabelCode | None
    reasons: list[Reason]


class ImageRecord(Message):
    pseudonym: Pseudonym
    exam: Pseudonym
    has_exam_id: bool = False  # If false, several exams of the patient may share `exam`.
    patient: Pseudonym
    labels: dict[OutcomeName, ImageLabel]
    laterality: Literal["L", "R", ""]
    view_position: Literal["CC", "MLO", "other", ""]
    scanner_make: ScannerName
    scanner_model: ScannerName
    rows: Count
    columns: Count
    spacing: tuple[float, float] | None
    reasons: list[Reason]
    measures: dict[QualityMeasure, float]


class IntensityHistograms(Message):
    """Intensity histograms, from black to white, of a hospital's mammograms that have no defect."""

    image_count: Count
    inverted_count: Count
    raw: Histogram
    preprocessed: Histogram
    standardised: Histogram


class RepositoryImageSet(Message):
    """The images that a repository stores for one `pipeline` setting."""

    pipeline: PipelineSpec
    images: list[Pseudonym]


class PatientLinks(Message):
    # Patient pseudonym to that of the id without case, punctuation or leading zeros, if different.
    normalised_patients: dict[Pseudonym, Pseudonym] = {}
    originals: dict[Pseudonym, Pseudonym] = {}  # Each duplicate image's original.


class IndexResult(Message):
    """An index job's result. `records` is ordered by pixels, not by file name or pseudonym key."""

    kind: Literal[JobType.INDEX] = JobType.INDEX
    counts: IndexCounts
    records: list[ImageRecord] | None
    patient_links: PatientLinks = PatientLinks()
    histograms: IntensityHistograms | None = None
    image_sets: list[RepositoryImageSet] = []


class WithheldReason(StrEnum):
    POLICY = "policy"
    NOT_CLEANED = "not_cleaned"
    GONE = "gone"


class Closeup(Message):
    """One upright image and the pipeline's changes to it. Coordinates are fractions of `png`."""

    png: bytes
    is_original: bool
    width: Count
    height: Count
    outline: list[tuple[Fraction, Fraction]]
    bounding_boxes: list[tuple[Reason, tuple[Fraction, Fraction, Fraction, Fraction]]]
    inverted: bool
    transpose: bool
    flip_horizontal: bool
    flip_vertical: bool


class PreviewResult(Message):
    kind: Literal[JobType.PREVIEW] = JobType.PREVIEW
    pngs: dict[Pseudonym, bytes]
    withheld: dict[Pseudonym, WithheldReason]
    closeup: Closeup | WithheldReason | None = None


class StatisticsResult(Message):
    kind: Literal[JobType.STATISTICS] = JobType.STATISTICS
    statistics: PixelStatistics | FeatureStatistics
    model: Sha256 | None = None  # The uploaded initial weights, if they were requested.


class TrainResult(Message):
    """A training result. Only a trainer with `has_own_metrics` sets `metrics` or omits `loss`.

    Other trainers omit `validation` only if it was not requested, or if `suppression` is set.
    """

    kind: Literal[JobType.TRAIN] = JobType.TRAIN
    model: Sha256
    loss: float | None
    validation: Scores | None
    metrics: Metrics = {}
    suppression: Suppression | None = None


class ValidateResult(Message):
    kind: Literal[JobType.VALIDATE] = JobType.VALIDATE
    validation: Scores | None
    metrics: Metrics = {}
    suppression: Suppression | None = None


class TestResult(Message):
    kind: Literal[JobType.TEST] = JobType.TEST
    report: EvaluationCounts | None
    metrics: Metrics = {}
    suppression: Suppression | None = None
    slices: dict[Literal["scanner", "view"], dict[SliceName, SliceMetrics]]
    software: dict[Literal["mammofed", "torch"], Annotated[str, Field(pattern=r"^[\w.+!-]{1,40}$")]]


class InferResult(Message):
    """The only message that carries predictions for single images."""

    kind: Literal[JobType.INFER] = JobType.INFER
    probabilities: dict[Pseudonym, list[Fraction]]


JobResult = (
    IndexResult
    | PreviewResult
    | StatisticsResult
    | TrainResult
    | ValidateResult
    | TestResult
    | InferResult
)
JOB_RESULT_ADAPTER: TypeAdapter[JobResult] = TypeAdapter(
    Annotated[JobResult, Field(discriminator="kind")]
)


class FailureCode(StrEnum):
    """The cause of a failed attempt. The details are written only to the worker's log."""

    STOPPED = "stopped"
    IMAGES_GONE = "images_gone"
    LABELS_UNREADABLE = "labels_unreadable"
    TOO_FEW_PATIENTS = "too_few_patients"
    PIPELINE_MISMATCH = "pipeline_mismatch"
    DIVERGED = "diverged"
    OUT_OF_MEMORY = "out_of_memory"
    DISK_FULL = "disk_full"
    OPT_OUTS_UNREADABLE = "opt_outs_unreadable"
    STORE_DAMAGED = "store_damaged"
    TOO_LARGE = "too_large"
    REFUSED = "refused"
    HUB_FILE_DAMAGED = "hub_file_damaged"
    NOT_ACCEPTED = "not_accepted"
    ENGINE_MISSING = "engine_missing"
    ENGINE_FAILED = "engine_failed"
    ENGINE_HUNG = "engine_hung"
    KEPT_DYING = "kept_dying"
    UNEXPECTED = "unexpected"


class Failure(Message):
    code: FailureCode
