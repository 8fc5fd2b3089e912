"""Report a best round that was selected without validation scores."""

from federation.formats.results import TaskResult
from studies.runs.models import VALIDATING_PHASES, Run
from studies.runs.results.summary import find_missing_reason
from training.evaluation.counts import MissingReason


def is_best_round_validated(run: Run) -> bool:
    """Return whether `run` has a `best_round` with a validation loss."""
    checkpoints = run.checkpoints.filter(round=run.best_round or 0)
    return checkpoints.filter(validation_loss__isnull=False).exists()


def get_best_round_warning(run: Run) -> str | None:
    """Return why `run.best_round` was not validated, or None if it was validated or is unset."""
    if not run.best_round or is_best_round_validated(run):
        return None
    tasks = run.tasks.filter(
        round__checkpoint__round=run.best_round, round__phase__in=VALIDATING_PHASES
    )
    results = map(TaskResult.model_validate, tasks.values_list("result", flat=True))
    cause = "the trainer returned no probabilities"
    if find_missing_reason(results) == MissingReason.OVERLAP:
        cause = (
            "the hospitals refused to score it after scoring the same model on nearly the same "
            "images"
        )
    return (
        f"Round {run.best_round} was not validated, because {cause}. No round has a validation "
        f"loss, so the run uses the latest round and the default threshold of {run.threshold:.2f}."
    )
