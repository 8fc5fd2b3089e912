"""Compare runs. An arm is one run, or the folds of one cross-validation."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from django.db.models import QuerySet

from federation.hospitals.models import Hospital
from studies.core.models import Study
from studies.runs.models import Run, RunState
from studies.runs.results.notes import list_reason_notes
from studies.runs.results.summary import POOLED_KEY, parse_metrics
from studies.runs.run_config import format_settings
from training.evaluation import intervals, metrics
from training.evaluation.counts import Estimate
from training.evaluation.metrics import AUC_KEY, BINARY_METRICS, METRIC_LABELS, MetricSet

MEAN_KEY = "mean"
UNDEFINED_ESTIMATE = Estimate(None, None, None)
MAX_ARM_COUNT = 12
# The attribute of `MeanCurvePoint` for each curve.
CURVE_ATTRIBUTES = {"loss": "loss", "f1_weighted": "f1_weighted", AUC_KEY: "auc"}
_ARM_PATTERN = re.compile(r"[0-9]{1,18}(,[0-9]{1,18}){0,4}")


def prefetch_for_comparison(runs: QuerySet[Run]) -> QuerySet[Run]:
    runs = runs.select_related("result", "dataset", "test_dataset", "hospital", "start_from")
    return runs.defer("result__details").prefetch_related("participants__hospital")


@dataclass(frozen=True)
class Column:
    """A column of the comparison. `key` is a hospital's id, `MEAN_KEY` or `POOLED_KEY`."""

    key: str
    hospital: Hospital | None = None
    test_only: bool = False

    @property
    def name(self) -> str:
        return self.hospital.name if self.hospital else self.key.capitalize()


@dataclass
class Arm:
    name: str
    runs: list[Run]
    group: str = ""

    @property
    def is_complete(self) -> bool:
        return all(run.state == RunState.COMPLETED for run in self.runs)

    @property
    def duration_seconds(self) -> float:
        return sum(run.duration_seconds for run in self.runs)

    @property
    def columns(self) -> list[Column]:
        return [
            Column(str(participant.hospital_id), participant.hospital, participant.test_only)
            for participant in self.runs[0].participants.all()
            if participant.test_key
        ]

    @cached_property
    def metrics_by_column(self) -> dict[str, MetricSet]:
        """The metrics averaged over folds. `MEAN_KEY` maps to the mean over training hospitals."""
        if not self.is_complete:
            return {}
        metric_sets = {}
        for key in self.runs[0].result.metric_samples:
            name = next((column.name for column in self.columns if column.key == key), key)
            metric_sets[key] = metrics.compute_mean_metrics(
                {
                    f"{name} in run {run.pk}": parse_metrics(run.result.metric_samples[key])
                    for run in self.runs
                    if key in run.result.metric_samples
                }
            )
        hospital_metrics = {
            column.name: metric_sets[column.key] for column in self.columns if not column.test_only
        }
        return metric_sets | {MEAN_KEY: metrics.compute_mean_metrics(hospital_metrics)}

    @property
    def curves(self) -> dict[str, list[dict[str, float]]]:
        """The mean validation curves by epoch, so that different schedules are comparable."""
        if not self.is_complete:
            return {name: [] for name in CURVE_ATTRIBUTES}
        return {name: self._build_curve(attribute) for name, attribute in CURVE_ATTRIBUTES.items()}

    def _build_curve(self, attribute: str) -> list[dict[str, float]]:
        values_by_epoch = defaultdict(list)
        for run in self.runs:
            for point in run.result.parsed_curve:
                value = getattr(point, attribute)
                if value is not None:
                    values_by_epoch[point.round * run.local_epochs].append(value)
        return [{"x": epoch, "y": fmean(values)} for epoch, values in values_by_epoch.items()]

    def get_test_keys(self, column_key: str) -> list[str]:
        """Return the test set keys of `column_key`. Arms are paired only if their keys match."""
        hospital_keys = {column_key}
        if column_key in (MEAN_KEY, POOLED_KEY):
            hospital_keys = {column.key for column in self.columns if not column.test_only}
        return [
            participant.test_key
            for run in self.runs
            for participant in run.participants.all()
            if str(participant.hospital_id) in hospital_keys
        ]

    def compute_estimate(self, column_key: str, metric: str) -> Estimate:
        if column_key not in self.metrics_by_column:
            return UNDEFINED_ESTIMATE
        return intervals.compute_estimate(self.metrics_by_column[column_key][metric])

    def compute_gap(self, baseline: Arm | None, column_key: str, metric: str) -> Estimate | None:
        """Return the paired difference from `baseline`, or None if the arms are not paired."""
        if baseline is None:
            return None
        metric_set = self.metrics_by_column.get(column_key)
        baseline_set = baseline.metrics_by_column.get(column_key)
        if metric_set is None or baseline_set is None:
            return None
        is_comparable = self.runs[0].task == baseline.runs[0].task or metric in BINARY_METRICS
        if not is_comparable or self.get_test_keys(column_key) != baseline.get_test_keys(
            column_key
        ):
            return None
        difference = intervals.compute_difference(metric_set[metric], baseline_set[metric])
        return intervals.compute_estimate(difference) if difference else None


def parse_arms(study: Study, query: Any) -> tuple[list[Arm], list[Arm | None]]:
    """Return the arms in the parameter `run` of `query`, and the baseline of each.

    An arm is a run's id, or the comma-separated ids of the folds of a cross-validation. The
    baseline is the arm in the parameter `baseline`, or else the first.
    """
    values = [
        value for value in dict.fromkeys(query.getlist("run")) if _ARM_PATTERN.fullmatch(value)
    ]
    id_groups = [list(map(int, value.split(","))) for value in values[:MAX_ARM_COUNT]]
    study_runs = prefetch_for_comparison(Run.objects.filter(dataset__study=study))
    runs = study_runs.in_bulk([run_id for run_ids in id_groups for run_id in run_ids])
    arms = [
        Arm(f"Run {', '.join(map(str, run_ids))}", [runs[run_id] for run_id in run_ids])
        for run_ids in id_groups
        if runs.keys() >= set(run_ids)
    ]
    arms.sort(key=lambda arm: str(arm.runs[0].pk) != query.get("baseline"))
    return arms, [arms[0] if arm is not arms[0] else None for arm in arms]


def parse_metric(query: Any, default: str) -> str:
    return str(query["figure"]) if query.get("figure") in METRIC_LABELS else default


def list_columns(arms: list[Arm]) -> list[Column]:
    columns = dict.fromkeys(column for arm in arms for column in arm.columns)
    return [
        Column(MEAN_KEY),
        *(column for column in columns if not column.test_only),
        Column(POOLED_KEY),
        *(column for column in columns if column.test_only),
    ]


def find_differing_settings(arms: list[Arm]) -> dict[str, list[str]]:
    arm_settings = [format_settings(arm.runs[0]) for arm in arms]
    labels = dict.fromkeys(label for settings in arm_settings for label in settings)
    rows = {label: [settings.get(label, "None") for settings in arm_settings] for label in labels}
    return {label: values for label, values in rows.items() if len(set(values)) > 1}


def build_records(arms: list[Arm], baselines: list[Arm | None]) -> list[dict[str, Any]]:
    """Return a record per metric and column of the complete `arms`, with the gap to `baselines`."""
    records = []
    for arm, baseline in zip(arms, baselines, strict=True):
        if not arm.is_complete:
            continue
        for column in list_columns([arm]):
            for metric in METRIC_LABELS:
                estimate = arm.compute_estimate(column.key, metric)
                gap = arm.compute_gap(baseline, column.key, metric) or UNDEFINED_ESTIMATE
                records.append(
                    {
                        "group": arm.group,
                        "arm": arm.name,
                        "hospital": column.name,
                        "test_only": column.test_only,
                        "figure": metric,
                        "value": estimate.value,
                        "low": estimate.low,
                        "high": estimate.high,
                        "baseline": baseline.name if baseline else "",
                        "gap_value": gap.value,
                        "gap_low": gap.low,
                        "gap_high": gap.high,
                        "reason": estimate.reason,
                        "omitted": list(estimate.omitted),
                        "gap_reason": gap.reason,
                    }
                )
    return records


def build_csv_rows(arms: list[Arm], baselines: list[Arm | None]) -> list[list[Any]]:
    records = build_records(arms, baselines)
    if not records:
        return []
    rows = [record | {"omitted": "; ".join(record["omitted"])} for record in records]
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def build_table(arms: list[Arm], baselines: list[Arm | None], metric: str) -> dict[str, Any]:
    """Return the `table` of `runs/_table.html` and `runs/_arm_curves.html`."""
    columns = list_columns(arms)
    rows, gap_rows = [], []
    estimates: list[Estimate | None] = []
    for arm, baseline in zip(arms, baselines, strict=True):
        cells = [
            (
                arm.compute_estimate(column.key, metric),
                arm.compute_gap(baseline, column.key, metric),
                column,
            )
            for column in columns
        ]
        estimates += [estimate for cell in cells for estimate in cell[:2]]
        row = {"arm": arm, "cells": cells}
        rows.append(row)
        if baseline and baseline.is_complete and arm.is_complete:
            gap_rows.append(row)
    complete_arms = [arm for arm in arms if arm.is_complete]
    has_same_test_set = len({tuple(arm.get_test_keys(MEAN_KEY)) for arm in complete_arms}) <= 1
    has_same_task = len({arm.runs[0].task for arm in complete_arms}) == 1
    majority_metric, majority_cells = f"majority_{metric}", []
    if majority_metric in METRIC_LABELS and has_same_test_set and has_same_task:
        majority_cells = [
            (complete_arms[0].compute_estimate(column.key, majority_metric), column)
            for column in columns
        ]
    return {
        "columns": columns,
        "rows": rows,
        "gap_rows": gap_rows,
        "notes": list_reason_notes(estimates),
        "metric": metric,
        "metric_labels": {
            name: label for name, label in METRIC_LABELS.items() if not name.startswith("majority")
        },
        "majority_cells": majority_cells,
        "has_same_test_set": has_same_test_set,
        "series": [{"name": arm.name, "group": arm.group, "curves": arm.curves} for arm in arms],
    }
