"""Stop centralised runs whose images a hospital has withdrawn.

In other runs, the hospital's worker rejects withdrawn images. A repository retains its copies until
the next export, so only the hub can stop a centralised run promptly.
"""

from django.db import transaction

from studies.datasets.models import DatasetPartition
from studies.runs.models import WORKING_STATES, Mode, Run, RunState
from studies.runs.orchestration.scheduler import stop_run


def list_withdrawal_errors(run: Run) -> list[str]:
    """Return a message for each hospital whose withdrawn images a repository would use in `run`."""
    phase_state = run.state if run.state in WORKING_STATES else run.stopped_in
    if run.mode != Mode.CENTRALISED or phase_state == RunState.TESTING:
        return []
    partitions = DatasetPartition.objects.filter(
        dataset=run.dataset_id, test_only=False, missing_image_count__gt=0
    )
    return [partition.missing_images_message for partition in partitions.select_related("hospital")]


def handle_image_records_replaced(**kwargs: object) -> None:
    transaction.on_commit(stop_runs_with_withdrawn_images, robust=True)


def stop_runs_with_withdrawn_images() -> None:
    """Stop each centralised run that uses withdrawn images.

    This is also called periodically, to cover a launch that raced with an index, and a killed
    process.
    """
    states = [RunState.QUEUED, *WORKING_STATES]
    for run in Run.objects.filter(mode=Mode.CENTRALISED, state__in=states):
        if problems := list_withdrawal_errors(run):
            with transaction.atomic():
                stop_run(run, RunState.FAILED, error=" ".join(problems))
