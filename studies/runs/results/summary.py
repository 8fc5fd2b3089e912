"""Summarise the results of a run's test round."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from federation.formats.results import (
    EvaluationSummary,
    HospitalSummary,
    RunDetails,
    SplitSummary,
    TaskResult,
)
from studies.runs.models import RoundTask, Run, RunResult
from studies.runs.results.curves import compute_mean_curve
from studies.runs.selectors import get_dropouts
from training.evaluation import metrics
from training.evaluation.counts import EvaluationCounts, MissingReason
from training.evaluation.intervals import Metric
from training.evaluation.metrics import MetricSet

POOLED_KEY = "pooled"


def build_run_result(run: Run, test_tasks: list[RoundTask]) -> RunResult:
    """Return the unsaved result of `run`. Mean and pooled metrics exclude test-only hospitals."""
    results = {task.hospital.name: task.parsed_result for task in test_tasks}
    queryset = run.participants.filter(hospital__in=[task.hospital_id for task in test_tasks])
    participants = {item.hospital.name: item for item in queryset.select_related("hospital")}
    pooled_names = [name for name, participant in participants.items() if not participant.test_only]
    if not pooled_names:
        raise ValueError("No training hospital returned a test result; expected at least 1.")
    counts = {name: _get_counts(result) for name, result in results.items()}
    metric_sets = {
        name: _compute_metrics(result, counts[name], run.threshold)
        for name, result in results.items()
    }
    mean_metrics = metrics.compute_mean_metrics({name: metric_sets[name] for name in pooled_names})
    pooled_metrics = metrics.compute_pooled_metrics(
        {name: counts[name] for name in pooled_names},
        run.threshold,
        find_missing_reason(results[name] for name in pooled_names),
    )
    pooled_counts = {
        name: item for name in pooled_names if (item := counts[name]) and item.scores.confusion
    }
    pooled_sizes = [participants[name].counts["test"] for name in pooled_counts or pooled_names]

    hospitals = {}
    for name, participant in participants.items():
        summary = _summarise_split([counts[name]], metric_sets[name], [participant.counts["test"]])
        hospitals[name] = HospitalSummary(
            **dict(summary),
            **_get_evaluation_fields(results[name]),
            test_only=participant.test_only,
        )
    details = RunDetails.model_validate(
        {
            "mean": metrics.compute_estimates(mean_metrics),
            "pooled": _summarise_split(pooled_counts.values(), pooled_metrics, pooled_sizes),
            "dropouts": get_dropouts(run),
            "hospitals": hospitals,
        }
    )
    stored_metrics = {
        str(participant.hospital_id): _serialise_metrics(metric_sets[name])
        for name, participant in participants.items()
    }
    return RunResult(
        run=run,
        details=details.to_json(),
        metric_samples=stored_metrics | {POOLED_KEY: _serialise_metrics(pooled_metrics)},
        curve=[point.to_json() for point in compute_mean_curve(run)],
    )


def summarise_evaluation(
    result: TaskResult, threshold: float, split_size: dict[str, int]
) -> EvaluationSummary:
    """Summarise the `result` of one test job. `split_size` has the counts of its split."""
    counts = _get_counts(result)
    summary = _summarise_split([counts], _compute_metrics(result, counts, threshold), [split_size])
    return EvaluationSummary(**dict(summary), **_get_evaluation_fields(result))


def _get_counts(result: TaskResult) -> EvaluationCounts | None:
    return result.report.to_counts() if result.report else None


def _compute_metrics(
    result: TaskResult, counts: EvaluationCounts | None, threshold: float
) -> MetricSet:
    if counts:
        return metrics.compute_metrics(counts, threshold)
    return metrics.build_missing_metrics(find_missing_reason([result]))


def find_missing_reason(results: Iterable[TaskResult]) -> MissingReason:
    """Return `OVERLAP` if it is the suppression reason of any of `results`, else `UNDEFINED`."""
    reasons = {result.suppression.reason for result in results if result.suppression}
    return MissingReason.OVERLAP if MissingReason.OVERLAP in reasons else MissingReason.UNDEFINED


def _get_evaluation_fields(result: TaskResult) -> dict[str, Any]:
    return {
        "slices": result.slices,
        "software": result.software,
        "metrics": result.metrics,
        "loss": result.report.scores.loss if result.report else None,
        "suppression": result.suppression,
    }


def _summarise_split(
    hospital_counts: Iterable[EvaluationCounts | None],
    metric_set: MetricSet,
    split_sizes: list[dict[str, int]],
) -> SplitSummary:
    counts = [item for item in hospital_counts if item]
    confusions = [item.scores.confusion for item in counts]
    return SplitSummary.model_validate(
        {
            "image_count": sum(size["images"] for size in split_sizes),
            "patient_count": sum(size["patients"] for size in split_sizes),
            "estimates": metrics.compute_estimates(metric_set),
            "confusion": np.sum(confusions, axis=0).tolist() if counts else [],
            "calibration": metrics.compute_calibration_curve(counts),
        }
    )


def _serialise_metrics(metric_set: MetricSet) -> dict[str, dict[str, Any]]:
    return {
        name: {
            "samples": [None if math.isnan(value) else value for value in metric.samples.tolist()],
            "patients": metric.effective_patient_count,
            "bounds": metric.bounds,
            "reason": metric.reason,
            "omitted": metric.omitted,
        }
        for name, metric in metric_set.items()
    }


def parse_metrics(stored_metrics: dict[str, Any]) -> MetricSet:
    """Parse `stored_metrics`, which is one column of `RunResult.metric_samples`."""
    return {name: _parse_metric(stored) for name, stored in stored_metrics.items()}


def _parse_metric(stored: dict[str, Any] | list[float | None]) -> Metric:
    if isinstance(stored, list):  # Release 0.2.1 stored only the samples.
        return Metric(np.array(stored, float), reason=MissingReason.OLD_METHOD)
    return Metric(
        np.array(stored["samples"], float),
        stored["patients"],
        tuple(stored["bounds"]),
        stored["reason"] and MissingReason(stored["reason"]),
        tuple(stored["omitted"]),
    )


def get_run_details(run: Run) -> RunDetails | None:
    """Return the details of a completed `run`, without loading its bootstrap samples."""
    details = RunResult.objects.filter(run=run).values_list("details", flat=True).first()
    return RunDetails.model_validate(details) if details else None
