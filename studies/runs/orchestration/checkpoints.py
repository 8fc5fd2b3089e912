"""Export and prune the checkpoint files of a run."""

from pathlib import Path

from django.conf import settings
from django.db.models import Q

from federation.runtime.backup_lock import delete_unless_backing_up
from federation.web.stored_files import require_intact_files
from studies.runs.models import Run
from studies.runs.orchestration.context import RunContext


def export_best_model(run: Run) -> Path:
    """Return the best checkpoint of `run` as a standalone file, with threshold and any backbone."""
    trainer, hub, checkpoint_path = run.get_trainer(), RunContext(run), run.best_checkpoint.path
    require_intact_files(checkpoint_path, *trainer.get_input_paths(hub))
    return trainer.export_model(hub, checkpoint_path, run.threshold)


def prune_checkpoints(run: Run) -> None:
    """Delete the checkpoint files of `run`, except the first, the best and the last two.

    All database rows are retained.
    """
    retained_rounds = {0, run.best_round, run.rounds_completed - 1, run.rounds_completed}
    filenames = [path.name for path in run.directory.iterdir()]
    checkpoints = run.checkpoints.filter(Q(sha256__in=filenames) | Q(state_sha256__in=filenames))
    all_hashes: set[str] = set()
    retained_hashes: set[str] = set()
    for round_number, *hashes in checkpoints.values_list("round", "sha256", "state_sha256"):
        all_hashes.update(hashes)
        if round_number in retained_rounds:
            retained_hashes.update(hashes)
    stale_paths = [run.directory / sha256 for sha256 in all_hashes - retained_hashes if sha256]
    delete_unless_backing_up(settings.HUB.data_directory, stale_paths)
