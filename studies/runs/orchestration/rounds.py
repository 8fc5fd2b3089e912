"""One round of a run, from its start to its checkpoint.

A run has a statistics round, its training rounds, a validation round and a test round. Each goes
through the same steps, which this module defines in order:

1. `start_round` creates the `Round`, and a task with a job for each participant.
2. `record_task_result` validates and stores each hospital's result as it arrives.
3. `finish_round`, after the last result, stores the checkpoint and starts the next round.

In a training round, hospitals first validate the checkpoint that they receive. That saves one job
per round, and leaves only the last checkpoint for the validation round.
"""

import shutil
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, cast

from django.db import transaction
from django.db.models import F

from federation import protocol
from federation.common.errors import ConflictError
from federation.common.files import write_content_addressed
from federation.engines.model_archive import MAX_MODEL_BYTES
from federation.formats.results import ScoresRecord, TaskResult
from federation.jobs.dispatch import build_job, create_jobs, reopen_jobs
from federation.jobs.models import Job, JobState
from federation.web.stored_files import require_intact_files
from federation.web.updates import publish_update
from preprocessing.filesystem import is_regular_file, path_exists
from studies.runs.models import (
    VALIDATING_PHASES,
    WORKING_STATES,
    Checkpoint,
    Phase,
    Round,
    RoundTask,
    Run,
    RunParticipant,
    RunResult,
    RunState,
)
from studies.runs.orchestration import requests
from studies.runs.orchestration.context import RunContext
from studies.runs.orchestration.validation import validate_result
from studies.runs.participants import refresh_test_splits
from studies.runs.results.best_round import is_best_round_validated
from studies.runs.results.summary import build_run_result
from training.aggregation.base import Update
from training.config import NormalisationMethod, compute_job_seed
from training.evaluation.metrics import select_threshold
from training.model_file import (
    load_tensors,
    serialise_tensors,
)
from training.trainers.base import AggregationInput, InitialisationInput

STATE_BY_PHASE = {
    Phase.STATISTICS: RunState.NORMALISING,
    Phase.TRAINING: RunState.TRAINING,
    Phase.VALIDATION: RunState.VALIDATING,
    Phase.TEST: RunState.TESTING,
}


# 1. Start


def start_round(run: Run, phase: Phase, checkpoint: Checkpoint | None = None) -> None:
    """Create the round `run.round_number` and its jobs, in the transaction that set that number.

    `checkpoint` is the model that hospitals receive. Only the statistics round has none.
    """
    if phase == Phase.TEST:
        refresh_test_splits(run)
        queryset = run.participants.exclude(test_key="")
    else:
        queryset = run.participants.filter(trains=True)
    participants = list(queryset.select_related("hospital"))
    new_round = run.round_set.create(number=run.round_number, phase=phase, checkpoint=checkpoint)
    tasks = [
        RoundTask(
            run=run,
            round=new_round,
            hospital=participant.hospital,
            job=_build_job(run, new_round, participant, participants),
            is_skipped=participant.has_left,
        )
        for participant in participants
    ]
    create_jobs(*(task.job for task in tasks))
    RoundTask.objects.bulk_create(tasks)
    publish_update(run.topic)


def _build_job(
    run: Run, current_round: Round, participant: RunParticipant, participants: list[RunParticipant]
) -> Job:
    checkpoint, upload_limit = current_round.checkpoint, 0
    request: protocol.JobRequest
    if checkpoint is None:
        seed = None
        if not run.start_from_id and run.get_trainer().requires_initial_model(len(participants)):
            seed, upload_limit = run.seed, MAX_MODEL_BYTES
        request = protocol.StatisticsRequest(
            manifest=participant.manifest_hash,
            trainer=requests.build_trainer_config(run),
            spec=requests.build_model_spec(run),
            initial_weights_seed=seed,
        )
    else:
        fields = requests.build_model_fields(run, participant.manifest_hash, checkpoint)
        if current_round.phase == Phase.TRAINING:
            request = protocol.TrainRequest(
                **fields,
                settings=requests.build_training_config(run, current_round.number, participants),
                seed=compute_job_seed(run.seed, current_round.number, participant.hospital.name),
                with_validation=checkpoint.is_trained,
                aggregator=run.get_aggregator().name,
            )
            upload_limit = run.get_trainer().get_upload_limit(checkpoint.path) or MAX_MODEL_BYTES
        elif current_round.phase == Phase.VALIDATION:
            request = protocol.ValidateRequest(**fields)
        else:
            request = protocol.TestRequest(**fields, threshold=run.threshold)
    return build_job(
        hospital=participant.hospital,
        request=request,
        inputs=requests.get_input_paths(run, participant.manifest_hash, checkpoint),
        upload_limit=upload_limit,
        study=run.study_id,
        run=run.pk,
        state=JobState.WITHDRAWN if participant.has_left else JobState.QUEUED,
    )


def requeue_tasks(tasks: list[RoundTask]) -> None:
    """Requeue each of `tasks` that is not skipped, which restarts its round."""
    tasks = [task for task in tasks if not task.is_skipped]
    if not tasks:
        return
    RoundTask.objects.filter(pk__in=[task.pk for task in tasks]).update(result={})
    Round.objects.filter(pk=tasks[0].round_id).update(restart_count=F("restart_count") + 1)
    reopen_jobs([task.job for task in tasks])


# 2. Collect


def record_task_result(job: Job, result: protocol.JobResult) -> None:
    """Store `result` on the task of `job`. Raises `ConflictError` if `result` is invalid."""
    task_result = TaskResult.model_validate(result)
    if task_result.model and not is_regular_file(job.upload_directory / task_result.model):
        raise ConflictError(f"The result's model {task_result.model} was not uploaded.")
    validate_result(result, protocol.JOB_REQUEST_ADAPTER.validate_python(job.request))
    RoundTask.objects.filter(job=job).update(result=task_result.to_json())


# 3. Finish


def finish_round(run: Run, current_round: Round, tasks: list[RoundTask]) -> RunResult | None:
    """Process the results of the completed `tasks`, and start the next round.

    After the test round, return the unsaved result of `run` instead. Raises `ValueError` if the
    hospitals' results cannot be used.
    """
    # Backups contain no uploads, and a failed run's uploads are deleted.
    lost_tasks = [task for task in tasks if task.upload_path and not path_exists(task.upload_path)]
    if lost_tasks:
        with transaction.atomic():
            if _lock_if_working(run):
                requeue_tasks(lost_tasks)
    elif current_round.checkpoint is None:
        _finish_statistics_round(run, tasks)
    elif current_round.phase == Phase.TRAINING:
        _finish_training_round(run, current_round.number, current_round.checkpoint, tasks)
    elif current_round.phase == Phase.VALIDATION:
        _finish_validation_round(run, current_round.checkpoint, tasks)
    else:
        return build_run_result(run, tasks)
    return None


def _lock_if_working(run: Run) -> bool:
    """Lock the row of `run` with an UPDATE that changes nothing, if it is in a working state."""
    return bool(Run.objects.filter(pk=run.pk, state__in=WORKING_STATES).update(state=F("state")))


def _transition_to_next_round(run: Run, phase: Phase, **fields: Any) -> bool:
    """Advance `run` to `phase`. Return False if `run` was concurrently paused or cancelled."""
    return run.transition_to(STATE_BY_PHASE[phase], round_number=run.round_number + 1, **fields)


def _finish_statistics_round(run: Run, tasks: list[RoundTask]) -> None:
    model_path, normalisation = _store_initial_model(run, tasks)
    with transaction.atomic():
        if _transition_to_next_round(run, Phase.TRAINING, normalisation=normalisation):
            start_round(
                run, Phase.TRAINING, run.checkpoints.create(round=0, sha256=model_path.name)
            )


def _store_initial_model(run: Run, tasks: list[RoundTask]) -> tuple[Path, dict[str, Any] | None]:
    """Return the path of the model of round 0, and its normalisation as JSON."""
    hub = RunContext(run)
    if parent_run := run.start_from:
        require_intact_files(parent_run.best_checkpoint.path)
        copy_checkpoint = partial(shutil.copyfile, parent_run.best_checkpoint.path)
        return hub.store_file(copy_checkpoint), parent_run.normalisation
    records = [task.parsed_result.statistics for task in tasks]
    inputs = InitialisationInput(
        spec=requests.build_model_spec(run),
        normalisation_method=NormalisationMethod(run.dataset.normalisation),
        statistics=[record.to_statistics() for record in records if record],
        initial_model_paths={
            task.hospital.name: task.upload_path for task in tasks if task.upload_path
        },
    )
    model_path, normalisation = run.get_trainer().store_initial_model(hub, inputs)
    return model_path, asdict(normalisation) if normalisation else None


def _finish_training_round(
    run: Run, round_number: int, checkpoint: Checkpoint, tasks: list[RoundTask]
) -> None:
    model_path, state_sha256 = _aggregate_updates(run, checkpoint, tasks)
    with transaction.atomic():
        best = select_best_round(run, checkpoint, tasks)
        rounds_since_best = checkpoint.round - (best.best_round or 0)
        is_last = round_number == run.rounds or 0 < run.patience <= rounds_since_best
        phase = Phase.VALIDATION if is_last else Phase.TRAINING
        if _transition_to_next_round(run, phase, rounds_completed=round_number, **asdict(best)):
            next_checkpoint = run.checkpoints.create(
                round=round_number, sha256=model_path.name, state_sha256=state_sha256
            )
            start_round(run, phase, next_checkpoint)


def _aggregate_updates(
    run: Run, checkpoint: Checkpoint, tasks: list[RoundTask]
) -> tuple[Path, str]:
    """Aggregate the updates of `tasks`. Return the stored model's path and state's SHA-256."""
    strategy, state = run.get_strategy(), {}
    if checkpoint.state_sha256:
        state = load_tensors(run.directory / checkpoint.state_sha256)
    # Image counts come from the dataset, so that a hospital cannot inflate its own weight.
    counts = dict(run.participants.values_list("hospital", "counts"))
    updates = [
        Update(
            hospital_id=task.hospital_id,
            hospital_name=task.hospital.name,
            path=cast(Path, task.upload_path),
            weight=strategy.compute_update_weight(counts[task.hospital_id]["train"]["images"]),
        )
        for task in tasks
    ]
    inputs = AggregationInput(checkpoint.path, updates, run.get_aggregator(), strategy, state)
    model_path, state = run.get_trainer().store_aggregated_model(RunContext(run), inputs)
    if not state:
        return model_path, ""
    state_path = write_content_addressed(run.directory, serialise_tensors(state))
    return model_path, state_path.name


@transaction.atomic
def _finish_validation_round(run: Run, checkpoint: Checkpoint, tasks: list[RoundTask]) -> None:
    best = select_best_round(run, checkpoint, tasks)
    if _transition_to_next_round(run, Phase.TEST, **asdict(best)):
        start_round(run, Phase.TEST, run.best_checkpoint)


@dataclass(frozen=True)
class BestRound:
    """The fields of `Run` that describe its best checkpoint."""

    best_round: int | None
    threshold: float


def select_best_round(run: Run, checkpoint: Checkpoint, tasks: list[RoundTask]) -> BestRound:
    """Record the validation loss of `checkpoint` from `tasks`, and return the best round so far."""
    current_best = BestRound(run.best_round, run.threshold)
    if not checkpoint.is_trained:
        return current_best
    scores = {
        task.hospital_id: task.parsed_result.validation
        for task in tasks
        if task.parsed_result.validation
    }
    if not scores:
        # The probabilities are absent or withheld everywhere. If no earlier round was validated
        # either, select the latest round, which `get_best_round_warning` reports.
        if is_best_round_validated(run):
            return current_best
        return BestRound(checkpoint.round, run.threshold)
    mean_loss = fmean(hospital_scores.loss for hospital_scores in scores.values())
    Checkpoint.objects.filter(pk=checkpoint.pk).update(validation_loss=mean_loss)
    if run.best_round and not _has_lower_loss(run, scores, run.best_round):
        return current_best
    histograms = [hospital_scores.score_histogram for hospital_scores in scores.values()]
    return BestRound(checkpoint.round, select_threshold(histograms))


def _has_lower_loss(run: Run, scores: dict[int, ScoresRecord], best_round: int) -> bool:
    """Compare `scores` with those of `best_round`, at the hospitals that validated both.

    Losses differ widely between hospitals, so means over different hospitals are not comparable.
    """
    best_tasks = run.tasks.filter(
        round__checkpoint__round=best_round,
        round__phase__in=VALIDATING_PHASES,
        is_skipped=False,
    )
    losses, best_losses = [], []
    for hospital_id, result in best_tasks.values_list("hospital", "result"):
        best_scores = TaskResult.model_validate(result).validation
        if best_scores and hospital_id in scores:
            losses.append(scores[hospital_id].loss)
            best_losses.append(best_scores.loss)
    return not losses or fmean(losses) < fmean(best_losses)
