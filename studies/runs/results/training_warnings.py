"""Warnings that are derived from the validation scores of a run."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import fmean

from federation.formats.results import ScoresRecord
from federation.hospitals.models import Hospital
from federation.web.cache import get_or_compute
from studies.runs.models import Run
from studies.runs.results.curves import get_curve_points
from studies.runs.results.notes import format_suppression
from training.evaluation.counts import MissingReason
from training.outcomes import PredictionTarget

MIN_ROUND_COUNT = 3  # The number of consecutive rounds that triggers a warning.
MAX_F1_GAP = 0.15  # The unit is weighted F1 minus the hospital's majority baseline.
HISTORY_ROUND_COUNT = 20

# The validation scores that have a confusion matrix, by round number, then by hospital name.
ScoreHistory = dict[int, dict[str, ScoresRecord]]


@dataclass(frozen=True)
class TrainingWarning:
    code: str
    text: str
    hospital: Hospital | None = None


def get_training_warnings(run: Run) -> list[TrainingWarning]:
    """Return the warnings of `run`, which are cached until its next round."""
    cache_key = ("training_warnings", run.pk, run.launched_at, run.round_number)
    return get_or_compute(cache_key, lambda: _compute_warnings(run))


def _compute_warnings(run: Run) -> list[TrainingWarning]:
    all_scores: ScoreHistory = defaultdict(dict)
    report_counts = Counter[int]()
    refusals = {}
    for point in get_curve_points(run, first_round=run.round_number - HISTORY_ROUND_COUNT):
        if point.validation or point.suppression:
            report_counts[point.round] += 1
        if point.validation and point.validation.confusion:
            all_scores[point.round][point.hospital] = point.validation
        if point.suppression and point.suppression.reason == MissingReason.OVERLAP:
            refusals[point.hospital] = format_suppression(point.hospital, point.suppression)
    participants = run.participants.filter(trains=True).select_related("hospital")
    hospitals = [participant.hospital for participant in participants]
    history = {
        round_number: all_scores[round_number]
        for round_number, report_count in report_counts.items()
        if report_count == len(hospitals)
    }
    warnings = _detect_constant_prediction(history, run.target, len(hospitals))
    warnings += [TrainingWarning("refused", f"In validation, {text}") for text in refusals.values()]
    for hospital in hospitals:
        warnings += _detect_lagging_hospital(history, hospital)
    return warnings


def _detect_constant_prediction(
    history: ScoreHistory, target: PredictionTarget, hospital_count: int
) -> list[TrainingWarning]:
    recent_rounds = [history[number] for number in sorted(history)[-MIN_ROUND_COUNT:]]
    predicted_outputs = {
        output_index
        for round_scores in recent_rounds
        for scores in round_scores.values()
        for row in scores.confusion
        for output_index, image_count in enumerate(row)
        if image_count
    }
    if len(recent_rounds) < MIN_ROUND_COUNT or len(predicted_outputs) > 1:
        return []
    hospital_names = sorted(set.intersection(*(set(scores) for scores in recent_rounds)))
    if not hospital_names:
        return []
    scope = f" at {', '.join(hospital_names)}" if len(hospital_names) < hospital_count else ""
    class_name = target.output_names[predicted_outputs.pop()]
    text = (
        f"The model answers {target.outcome.title} {class_name} for every validation image{scope}, "
        "so its F1 says nothing. Try class weights, another learning rate, or more rounds."
    )
    return [TrainingWarning("one_answer", text)]


def _detect_lagging_hospital(history: ScoreHistory, hospital: Hospital) -> list[TrainingWarning]:
    lagging_rounds = []
    for round_number in sorted(history, reverse=True):
        f1_gains = {
            name: (scores.f1_weighted or 0) - (scores.majority_f1_weighted or 0)
            for name, scores in history[round_number].items()
        }
        hospital_gain = f1_gains.pop(hospital.name, None)
        if hospital_gain is None or not f1_gains:
            break
        if hospital_gain >= fmean(f1_gains.values()) - MAX_F1_GAP:
            break
        lagging_rounds.append(round_number)
    if len(lagging_rounds) < MIN_ROUND_COUNT:
        return []
    first_round = lagging_rounds[-1]
    is_history_truncated = first_round == min(history) and first_round > 1
    qualifier = " or before" if is_history_truncated else ""
    text = (
        f"{hospital} has fallen behind the others since round {first_round}{qualifier}: against "
        f"its own baseline, its validation F1 is over {MAX_F1_GAP} below theirs."
    )
    return [TrainingWarning("behind", text, hospital)]
