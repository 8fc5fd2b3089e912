"""The formats in which the hub stores results as JSON, and in which REST serves them.

Aliases are the stored and public keys. A job result converts to these types by attribute name.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, RootModel, TypeAdapter, model_validator

from training.evaluation.counts import CountMatrix, EvaluationCounts, MissingReason
from training.evaluation.metrics import AUC_KEY
from training.normalisation import FeatureStatistics, PixelStatistics

_ImageCount = Annotated[int, Field(alias="images")]
_PatientCount = Annotated[int, Field(alias="patients")]
_Auc = Annotated[float | None, Field(alias=AUC_KEY)]
_ScoreHistogram = Annotated[CountMatrix, Field(alias="bins")]
_EVALUATION_COUNTS_ADAPTER = TypeAdapter(EvaluationCounts)


class Record(BaseModel):
    model_config = ConfigDict(
        frozen=True, from_attributes=True, validate_by_name=True, serialize_by_alias=True
    )

    def to_json(self) -> dict[str, Any]:
        """Return the fields that were set, under their stored keys."""
        return self.model_dump(mode="json", exclude_unset=True)


class VersionedRecord(Record):
    version: Literal[1] = Field(default=1, exclude=True)  # An absent key means version 1.


class SuppressionRecord(Record):
    """The count of images that a hospital excluded from its confusion matrix, and the reason."""

    reason: MissingReason
    image_count: _ImageCount


class ScoresRecord(Record):
    """The scores of one split. If `confusion` is withheld, it is empty and its metrics are null."""

    image_count: _ImageCount
    loss: float
    f1_weighted: float | None
    f1_macro: float | None
    auc: _Auc
    majority_f1_weighted: float | None
    majority_f1_macro: float | None
    confusion: CountMatrix
    score_histogram: _ScoreHistogram


class BootstrapSampleRecord(Record):
    confusion: CountMatrix
    score_histogram: _ScoreHistogram
    auc: _Auc


class SquaredSizesRecord(Record):
    total: int
    by_side: list[int]
    by_output: list[int]


class EvaluationCountsRecord(Record):
    scores: ScoresRecord
    patient_count: _PatientCount
    probability_sums: Annotated[list[float], Field(alias="expected")]
    fine_score_histogram: Annotated[CountMatrix, Field(alias="ranks")]
    bootstrap_samples: Annotated[list[BootstrapSampleRecord], Field(alias="resamples")]
    squared_sizes: SquaredSizesRecord | None = None

    def to_counts(self) -> EvaluationCounts:
        return _EVALUATION_COUNTS_ADAPTER.validate_python(self.model_dump(by_alias=False))


class PixelStatisticsRecord(Record):
    pixel_count: Annotated[int, Field(alias="count")]
    total: float
    sum_of_squares: Annotated[float, Field(alias="squares")]
    minimum: Annotated[float, Field(alias="low")]
    maximum: Annotated[float, Field(alias="high")]

    def to_statistics(self) -> PixelStatistics:
        return PixelStatistics(**self.model_dump(by_alias=False))


class FeatureStatisticsRecord(Record):
    image_count: Annotated[int, Field(alias="count")]
    totals: list[float]
    sums_of_squares: Annotated[list[float], Field(alias="squares")]

    def to_statistics(self) -> FeatureStatistics:
        return FeatureStatistics(**self.model_dump(by_alias=False))


class EstimateRecord(Record):
    """A metric and its 95% confidence interval. `reason` is set if either is null.

    `omitted` lists the hospitals that are excluded from a mean or a pooled metric.
    """

    value: float | None
    low: float | None
    high: float | None
    reason: MissingReason | None
    omitted: list[str] = []

    @model_validator(mode="before")
    @classmethod
    def withhold_old_interval(cls, data: Any) -> Any:
        """Clear the interval if `data` has no `reason`: release 0.2.1's were too narrow."""
        if not isinstance(data, dict) or "reason" in data:
            return data
        reason = MissingReason.UNDEFINED if data["value"] is None else MissingReason.OLD_METHOD
        return data | {
            "low": None,
            "high": None,
            "reason": reason,
            "omitted": data.get("omitted", []),
        }


_Estimates = Annotated[dict[str, EstimateRecord], Field(alias="figures")]


class SliceRecord(Record):
    image_count: _ImageCount
    patient_count: _PatientCount
    estimates: _Estimates


class TaskResult(VersionedRecord):
    """The result of one hospital's job in a round. Its `kind` determines which fields are set."""

    kind: str | None = None  # None until the job is done.
    statistics: PixelStatisticsRecord | FeatureStatisticsRecord | None = None
    model: str | None = None  # The SHA-256 of the uploaded file.
    loss: float | None = None
    validation: ScoresRecord | None = None
    report: EvaluationCountsRecord | None = None
    metrics: dict[str, float] = {}  # Engine-defined.
    suppression: SuppressionRecord | None = None
    slices: dict[str, dict[str, SliceRecord]] = {}
    software: dict[str, str] = {}


class CalibrationRecord(Record):
    image_count: _ImageCount
    mean_score: Annotated[float, Field(alias="predicted")]
    positive_fraction: Annotated[float, Field(alias="observed")]


class SplitSummary(VersionedRecord):
    """The metrics on a set of test images.

    A list is empty if it was withheld, or if an engine returned no predictions.
    """

    image_count: _ImageCount
    patient_count: _PatientCount
    estimates: _Estimates
    confusion: CountMatrix
    calibration: list[CalibrationRecord]


class EvaluationSummary(SplitSummary):
    """The metrics on one hospital's test images. `metrics` are engine-defined."""

    slices: dict[str, dict[str, SliceRecord]]
    software: dict[str, str]
    metrics: dict[str, float] = Field(default={}, exclude_if=lambda metrics: not metrics)
    loss: float | None
    suppression: SuppressionRecord | None = None


class HospitalSummary(EvaluationSummary):
    """The metrics on one hospital's test split in a run. `metrics` are engine-defined."""

    test_only: bool


class DropoutRecord(Record):
    """The training rounds and other phases that a run completed without `hospital`."""

    hospital: str
    rounds: list[int]
    other_phases: Annotated[list[str], Field(alias="other_steps")]


class RunDetails(VersionedRecord):
    """The results of a completed run. `mean` and `pooled` exclude test-only hospitals."""

    mean: dict[str, EstimateRecord]
    pooled: SplitSummary
    dropouts: Annotated[list[DropoutRecord], Field(alias="absences")] = []
    hospitals: dict[str, HospitalSummary]

    @model_validator(mode="before")
    @classmethod
    def populate_omitted_hospitals(cls, data: Any) -> Any:
        """Fill in `omitted` for each mean in `data`, because release 0.2.1 did not store it."""
        mean = dict(data["mean"])
        for metric, estimate in mean.items():
            if (
                isinstance(estimate, dict)
                and "reason" not in estimate
                and estimate["value"] is not None
            ):
                omitted = [
                    name
                    for name, summary in data["hospitals"].items()
                    if not summary["test_only"] and summary["figures"][metric]["value"] is None
                ]
                mean[metric] = estimate | {"omitted": sorted(omitted)}
        return data | {"mean": mean}


class MeanCurvePoint(Record):
    """The mean over hospitals of the validation scores of one round's checkpoint."""

    round: int
    loss: float | None = None
    f1_weighted: float | None = None
    auc: _Auc = None


class InferenceResult(RootModel[dict[str, list[float]]]):
    """The probability of each model output, by image pseudonym."""
