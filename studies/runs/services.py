from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.db import transaction
from django.db.models import Model, QuerySet

from federation.accounts.models import User
from federation.audit.services import record_audit_event
from federation.common.errors import ConflictError
from federation.runtime.locks import acquire_locks
from federation.web.updates import publish_update
from studies.core.models import Participation
from studies.datasets.models import Dataset
from studies.datasets.readiness import validate_training_readiness
from studies.datasets.services import update_stale_missing_image_counts
from studies.runs import run_config
from studies.runs.models import ACTIVE_STATES, Run, RunParticipant, RunState
from studies.runs.orchestration.checkpoints import export_best_model
from studies.runs.orchestration.context import RunContext
from studies.runs.orchestration.scheduler import request_advance, start_queued_runs, stop_run
from studies.runs.orchestration.withdrawals import list_withdrawal_errors
from studies.runs.participants import assign_splits
from training.trainers.table import TRAINERS


def launch_run(*, dataset: Dataset, actor: User, idempotency_key: str = "", **settings: Any) -> Run:
    """Queue a run on `dataset`. The run starts once its hospitals are idle.

    A repeated `idempotency_key` returns the run that it launched before.
    """
    run = build_run(dataset=dataset, actor=actor, **settings)
    with transaction.atomic():
        existing_run = find_launch(Run.objects.all(), actor, idempotency_key)
        if existing_run:
            expected_fields = settings | {"dataset": dataset}
            if any(getattr(existing_run, name) != value for name, value in expected_fields.items()):
                raise ConflictError(
                    f"The idempotency key was already used for {existing_run}, with other settings."
                )
            return existing_run
        run.launch_key = idempotency_key
        enqueue_run(run)
        start_queued_runs()
    run.refresh_from_db()
    return run


def find_launch[Launch: Model](
    launches: QuerySet[Launch], actor: User, idempotency_key: str
) -> Launch | None:
    """Return the entry of `launches` with `idempotency_key`, if any.

    Locks `actor`, so that a concurrent duplicate request blocks.
    """
    if not idempotency_key:
        return None
    acquire_locks(users=[actor.pk])
    return launches.filter(launched_by=actor, launch_key=idempotency_key).first()


def build_run(*, dataset: Dataset, actor: User, **settings: Any) -> Run:
    """Return an unsaved run on `dataset`. May download a backbone: call outside a transaction."""
    parent_run = settings.get("start_from")
    if parent_run and parent_run.dataset.study_id != dataset.study_id:
        raise ConflictError("start_from must be a run of this study.")
    fields = {"test_dataset": dataset} | run_config.apply_defaults(settings)
    if fields["test_dataset"].study_id != dataset.study_id:
        raise ConflictError("test_dataset must be a dataset version of this study.")
    run = Run(dataset=dataset, launched_by=actor, **fields)
    if problems := list(run_config.validate_settings(run, settings)):
        raise ConflictError(*problems)
    if parent_run:
        run.trainer_options = parent_run.trainer_options
    else:
        run.trainer_options = asdict(TRAINERS[run.trainer].from_settings(fields, RunContext(run)))
    return run


@transaction.atomic
def enqueue_run(run: Run) -> None:
    datasets = dict.fromkeys([run.dataset, run.test_dataset])
    for dataset in datasets:
        update_stale_missing_image_counts(dataset)
    if problems := [
        problem for dataset in datasets for problem in validate_training_readiness(dataset)
    ]:
        raise ConflictError(*dict.fromkeys(problems))
    participants = assign_splits(run)
    _validate_software(run, participants)
    run.save()
    RunParticipant.objects.bulk_create(participants)
    details: dict[str, Any] = run_config.format_settings(run)
    record_audit_event(
        run.launched_by, "run.launched", run, hash=run.dataset.content_hash, **details
    )


def _validate_software(run: Run, participants: list[RunParticipant]) -> None:
    trainer = run.get_trainer()
    engines_by_hospital = {item.hospital.name: item.hospital.engines for item in participants}
    training_participants = [participant for participant in participants if participant.trains]
    problems = [
        *trainer.validate_installations(engines_by_hospital),
        *trainer.validate_hub(RunContext(run), run.get_strategy(), len(training_participants)),
    ]
    if problems:
        raise ConflictError(*problems)


@transaction.atomic
def cancel_run(*, run: Run, actor: User) -> None:
    if not stop_run(run, RunState.CANCELLED):
        raise ConflictError(f"{run} is {run.state} and cannot be cancelled.")
    record_audit_event(actor, "run.cancelled", run)


@transaction.atomic
def pause_run(*, run: Run, actor: User) -> None:
    """Withdraw the open jobs of `run`, which releases its hospitals for other runs."""
    if not stop_run(run, RunState.PAUSED):
        raise ConflictError(f"{run} is {run.state} and cannot be paused.")
    record_audit_event(actor, "run.paused", run)


@transaction.atomic
def resume_run(*, run: Run, actor: User) -> None:
    """Queue a paused or failed `run`, to continue from the round in which it stopped."""
    acquire_locks(scheduler=True)
    _validate_participations(run)
    if problems := list_withdrawal_errors(run):
        raise ConflictError(*problems)
    if run.state == RunState.FAILED and run.tasks.exists() and not run.stopped_in:
        raise ConflictError(f"The phase in which {run} stopped was not recorded. Clone the run.")
    if not run.transition_to(RunState.QUEUED, error=""):
        raise ConflictError(f"{run} is {run.state}. Only a paused or a failed run can resume.")
    record_audit_event(actor, "run.resumed", run)
    publish_update(run.topic)
    start_queued_runs()
    run.refresh_from_db()


def _validate_participations(run: Run) -> None:
    """Raise `ConflictError` if a hospital no longer consents to its role in `run`."""
    participations = Participation.objects.filter(study=run.study_id).exclude(accepted_at=None)
    is_test_only_by_hospital = dict(participations.values_list("hospital", "test_only"))
    departed_hospitals = run.participants.filter(has_left=True).values("hospital")
    partitions = run.dataset.partitions.exclude(hospital__in=departed_hospitals)
    for partition in partitions.select_related("hospital"):
        is_test_only = is_test_only_by_hospital.get(partition.hospital_id)
        if is_test_only is None or (is_test_only and not partition.test_only):
            raise ConflictError(f"{partition.hospital} no longer has this role in the study.")


@transaction.atomic
def update_quorum(
    *, run: Run, deadline_minutes: float | None, quorum: int | None, actor: User
) -> None:
    """Set `deadline_minutes` and `quorum` of `run`. If both are None, no hospital is skipped."""
    run.deadline_minutes, run.quorum = deadline_minutes, quorum
    if problems := list(run_config.validate_quorum(run)):
        raise ConflictError(*problems)
    fields = {name: getattr(run, name) for name in run_config.QUORUM_FIELDS}
    if not Run.objects.filter(pk=run.pk, state__in=ACTIVE_STATES).update(**fields):
        raise ConflictError(f"{run} has ended, so its deadline and quorum cannot change.")
    record_audit_event(actor, "run.waiting_changed", run, **fields)
    publish_update(run.topic)
    request_advance(run)


def export_model(run: Run) -> tuple[Path, str]:
    """Return the path of the current best model of `run`, and its download filename."""
    if not run.rounds_completed:
        raise ConflictError(f"{run} has no model, because it has not completed a round.")
    extension = run.get_trainer().model_formats[0]
    filename = f"mammofed-run-{run.pk}-round-{run.best_checkpoint.round}.{extension}"
    return export_best_model(run), filename
