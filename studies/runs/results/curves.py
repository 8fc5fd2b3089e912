"""Training and validation curves."""

from collections import defaultdict
from statistics import fmean
from typing import Any

from federation.formats.results import (
    MeanCurvePoint,
    Record,
    ScoresRecord,
    SuppressionRecord,
    TaskResult,
)
from studies.runs.models import VALIDATING_PHASES, Run

MEAN_CURVE_FIELDS = ("loss", "f1_weighted", "auc")


class CurvePoint(Record):
    """One hospital's training loss in a round, and its validation of that round's checkpoint."""

    round: int
    hospital: str
    loss: float | None = None
    validation: ScoresRecord | None = None
    metrics: dict[str, float] = {}  # Engine-defined validation metrics.
    suppression: SuppressionRecord | None = None


def get_curve_points(run: Run, *, first_round: int = 1) -> list[CurvePoint]:
    """Return the points that the tasks of round `first_round` and later reported.

    A checkpoint is validated in the next round, so the latest points may have no `validation`.
    """
    tasks = run.tasks.filter(round__number__gte=first_round, round__phase__in=VALIDATING_PHASES)
    rows = tasks.values_list(
        "round__number", "round__checkpoint__round", "hospital__name", "result"
    )
    points = defaultdict[tuple[int, str], dict[str, Any]](dict)
    for round_number, validated_round, hospital_name, stored_result in rows:
        result = TaskResult.model_validate(stored_result)
        if result.loss is not None:
            points[round_number, hospital_name]["loss"] = result.loss
        if result.validation:
            points[validated_round, hospital_name]["validation"] = result.validation
        if result.metrics:
            points[validated_round, hospital_name]["metrics"] = result.metrics
        if result.suppression:
            points[validated_round, hospital_name]["suppression"] = result.suppression
    return [
        CurvePoint(
            round=round_number, hospital=hospital_name, **points[round_number, hospital_name]
        )
        for round_number, hospital_name in sorted(points)
    ]


def compute_mean_curve(run: Run) -> list[MeanCurvePoint]:
    scores_by_round = defaultdict(list)
    for point in get_curve_points(run):
        if point.validation:
            scores_by_round[point.round].append(point.validation)
    curve = []
    for round_number, round_scores in scores_by_round.items():
        means = {}
        for name in MEAN_CURVE_FIELDS:
            values = [getattr(scores, name) for scores in round_scores]
            defined_values = [value for value in values if value is not None]
            if defined_values:
                means[name] = fmean(defined_values)
        curve.append(MeanCurvePoint(round=round_number, **means))
    return curve
