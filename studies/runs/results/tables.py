"""The results of a run as template context and as CSV rows."""

from dataclasses import dataclass, field
from typing import Any

from federation.formats.results import (
    EstimateRecord,
    HospitalSummary,
    RunDetails,
    SplitSummary,
    SuppressionRecord,
)
from federation.hospitals.models import Hospital
from studies.runs.models import Run
from studies.runs.results.best_round import get_best_round_warning
from studies.runs.results.curves import get_curve_points
from studies.runs.results.notes import format_suppression, list_reason_notes
from studies.runs.results.summary import get_run_details
from training.evaluation.metrics import AUC_KEY, METRIC_LABELS

# The attribute of `ScoresRecord` for each validation column of the curves' CSV.
VALIDATION_COLUMNS = {
    "loss": "loss",
    "f1_weighted": "f1_weighted",
    "majority_f1_weighted": "majority_f1_weighted",
    "f1_macro": "f1_macro",
    AUC_KEY: "auc",
}


@dataclass(frozen=True)
class ResultColumn:
    """The mean, the pooled result, or the result of one hospital."""

    name: str
    estimates: dict[str, EstimateRecord]
    patient_count: int | None = None
    confusion_rows: list[tuple[str, list[int]]] = field(default_factory=list)
    hospital: Hospital | None = None
    test_only: bool = False
    engine_metrics: dict[str, float] = field(default_factory=dict)
    suppression: SuppressionRecord | None = None


def build_engine_metrics_table(metrics_by_hospital: dict[str, dict[str, float]]) -> dict[str, Any]:
    """Return the `table` of `runs/_metrics.html`."""
    metric_sets = list(metrics_by_hospital.values())
    names = dict.fromkeys(name for metrics in metric_sets for name in metrics)
    rows = [(name, [metrics.get(name) for metrics in metric_sets]) for name in names]
    return {"hospitals": list(metrics_by_hospital), "rows": rows}


def list_suppressions(details: RunDetails) -> list[str]:
    return [
        format_suppression(name, summary.suppression, summary.image_count)
        for name, summary in details.hospitals.items()
        if summary.suppression
    ]


def build_results_context(run: Run) -> dict[str, Any]:
    """Return the `results` of `runs/_results.html`. It is empty unless `run` has completed."""
    details = get_run_details(run)
    if not details:
        return {}
    class_names = run.target.output_names

    def build_column(name: str, summary: SplitSummary, **fields: Any) -> ResultColumn:
        confusion_rows = list(zip(class_names, summary.confusion, strict=False))
        return ResultColumn(
            name, summary.estimates, summary.patient_count, confusion_rows, **fields
        )

    participants = run.participants.exclude(test_key="").select_related("hospital")
    summaries: dict[Hospital, HospitalSummary] = {
        participant.hospital: details.hospitals[participant.hospital.name]
        for participant in participants
    }
    hospital_columns = [
        build_column(
            hospital.name,
            summary,
            hospital=hospital,
            test_only=summary.test_only,
            engine_metrics=summary.metrics,
            suppression=summary.suppression,
        )
        for hospital, summary in summaries.items()
    ]
    columns = [
        ResultColumn("Mean", details.mean),
        *(column for column in hospital_columns if not column.test_only),
        build_column("Pooled", details.pooled),
        *(column for column in hospital_columns if column.test_only),
    ]
    slices = [
        (hospital, attribute, name, slice_record)
        for hospital, summary in summaries.items()
        for attribute, slice_records in summary.slices.items()
        for name, slice_record in slice_records.items()
    ]
    return {
        "columns": columns,
        "best_round_warning": get_best_round_warning(run),
        "suppressions": list_suppressions(details),
        "notes": list_reason_notes(
            estimate
            for column in columns
            for name, estimate in column.estimates.items()
            if not name.startswith("majority")
        ),
        "slice_notes": list_reason_notes(
            slice_record.estimates[name]
            for *_, slice_record in slices
            for name in (AUC_KEY, "f1_weighted")
        ),
        "classes": class_names,
        "is_scored": not run.get_trainer().has_own_metrics
        or any(summary.loss is not None for summary in summaries.values()),
        "engine_metrics": build_engine_metrics_table(
            {column.name: column.engine_metrics for column in hospital_columns}
        ),
        "metric_rows": [
            (name, label, [(column.estimates[name], column) for column in columns])
            for name, label in METRIC_LABELS.items()
        ],
        "slices": slices,
        "calibration": [
            {
                "name": hospital.name,
                "colour": hospital.colour,
                "points": [point.to_json() for point in summary.calibration],
            }
            for hospital, summary in summaries.items()
        ],
    }


def build_curve_rows(run: Run) -> list[list[Any]]:
    validation_header = [f"validation_{name}" for name in VALIDATION_COLUMNS]
    rows: list[list[Any]] = [["round", "hospital", "training_loss", *validation_header]]
    for point in get_curve_points(run):
        scores = [
            getattr(point.validation, attribute) if point.validation else None
            for attribute in VALIDATION_COLUMNS.values()
        ]
        rows.append([point.round, point.hospital, point.loss, *scores])
    return rows


def build_result_rows(run: Run) -> list[list[Any]]:
    """Return a row for each metric, each cell of a confusion matrix, and each metric of a slice."""
    rows: list[list[Any]] = [
        ["hospital", "slice", "figure", "value", "low", "high", "reason", "omitted"]
    ]
    results = build_results_context(run)
    if not results:
        return rows
    for column in results["columns"]:
        rows += _build_estimate_rows(column.name, "", column.estimates)
        for name, value in column.engine_metrics.items():
            rows.append([column.name, "", f"engine: {name}", value, "", "", "", ""])
        for label, counts in column.confusion_rows:
            for prediction, image_count in zip(results["classes"], counts, strict=True):
                cell_name = f"labelled {label}, answered {prediction}"
                rows.append([column.name, "", cell_name, image_count, "", "", "", ""])
        if suppression := column.suppression:
            cells = [suppression.image_count, "", "", suppression.reason, ""]
            rows.append([column.name, "", "suppressed images", *cells])
    for hospital, attribute, name, slice_record in results["slices"]:
        rows += _build_estimate_rows(hospital.name, f"{attribute}: {name}", slice_record.estimates)
    return rows


def _build_estimate_rows(
    column_name: str, slice_name: str, estimates: dict[str, EstimateRecord]
) -> list[list[Any]]:
    return [
        [
            column_name,
            slice_name,
            name,
            estimate.value,
            estimate.low,
            estimate.high,
            estimate.reason,
            "; ".join(estimate.omitted),
        ]
        for name, estimate in estimates.items()
    ]
