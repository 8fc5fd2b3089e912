"""Read-only queries on runs, shared by pages, REST, websockets and orchestration."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from statistics import median

from django.db.models import Count
from django.utils import timezone

from federation.formats.results import DropoutRecord
from federation.hospitals.models import ConnectionStatus, Hospital
from federation.jobs.models import JobState
from studies.datasets.models import Dataset
from studies.runs.models import WORKING_STATES, Phase, RoundTask, Run, RunState

RECENT_ROUND_COUNT = 7
PHASE_DESCRIPTIONS = {
    Phase.STATISTICS: "the normalisation",
    Phase.VALIDATION: "the last validation",
    Phase.TEST: "the test",
}


def get_current_tasks(run: Run, *, defer_result: bool = False) -> list[RoundTask]:
    """Return the current round's tasks of `run`, sorted by hospital name under any collation."""
    tasks = run.tasks.filter(round__number=run.round_number)
    tasks = tasks.select_related("job", "hospital", "round__checkpoint")
    tasks = tasks.defer("job__request", "job__inputs")
    if defer_result:
        tasks = tasks.defer("result")
    return sorted(tasks, key=lambda task: task.hospital.name)


def list_engines(dataset: Dataset) -> list[str]:
    """Return the ids of the engines that are installed at any hospital of `dataset`."""
    id_lists = dataset.partitions.values_list("hospital__engines", flat=True)
    return sorted({engine_id for engine_ids in id_lists for engine_id in engine_ids})


def count_runs_by_state() -> dict[str, float]:
    counts = Run.objects.order_by().values_list("state").annotate(Count("pk"))
    return dict.fromkeys(RunState.values, 0) | dict(counts)


def get_completed_rounds() -> dict[str, float]:
    """Return `rounds_completed` of each working run, by run id."""
    rows = Run.objects.filter(state__in=WORKING_STATES).values_list("pk", "rounds_completed")
    return {str(run_id): round_count for run_id, round_count in rows}


@dataclass(frozen=True)
class HospitalProgress:
    """The state of one hospital's task in the current round."""

    hospital: Hospital
    state: str
    percent: int
    offline_since: datetime | None = None


def get_hospital_progress(run: Run) -> list[HospitalProgress]:
    if run.state not in WORKING_STATES:
        return []
    offline_times = dict(run.participants.values_list("hospital", "offline_since"))
    return [
        _build_progress(task, offline_times[task.hospital_id])
        for task in get_current_tasks(run, defer_result=True)
    ]


def _build_progress(task: RoundTask, offline_since: datetime | None) -> HospitalProgress:
    hospital, job = task.hospital, task.job
    if task.is_skipped:
        return HospitalProgress(hospital, "absent", 0)
    if job.state == JobState.DONE:
        return HospitalProgress(hospital, "done", 100)
    if not hospital.is_online:
        offline_since = offline_since or job.created_at
        if hospital.connection_status == ConnectionStatus.PAUSED:
            return HospitalProgress(hospital, "paused", 0, offline_since)
        return HospitalProgress(hospital, "offline", 0, hospital.last_seen_at or offline_since)
    if job.state == JobState.RUNNING:
        return HospitalProgress(
            hospital, "working", 100 * job.completed_count // max(job.total_count, 1)
        )
    return HospitalProgress(hospital, "waiting", 0)


def estimate_remaining_seconds(run: Run, progress: list[HospitalProgress]) -> int | None:
    """Estimate the remaining seconds of `run` from the median duration of its recent rounds.

    The median is robust to one outage.
    """
    if run.state != RunState.TRAINING or any(item.offline_since for item in progress):
        return None
    creation_times = run.checkpoints.order_by("-round").values_list("created_at", flat=True)
    times = list(creation_times[: RECENT_ROUND_COUNT + 1])
    elapsed_seconds = (timezone.now() - times[0]).total_seconds()
    if len(times) > 1:
        round_seconds = median(
            (later - earlier).total_seconds() for later, earlier in pairwise(times)
        )
    elif min_percent := min(item.percent for item in progress):
        round_seconds = elapsed_seconds * 100 / min_percent
    else:
        return None
    remaining_round_count = run.rounds - run.rounds_completed
    return round(remaining_round_count * round_seconds - min(elapsed_seconds, round_seconds))


def get_dropouts(run: Run) -> list[DropoutRecord]:
    """Return, for each hospital with a skipped task, the rounds that `run` completed without it."""
    tasks = run.tasks.filter(is_skipped=True).order_by("hospital__name", "round__number")
    rounds_by_hospital = defaultdict(list)
    for name, number, phase in tasks.values_list("hospital__name", "round__number", "round__phase"):
        rounds_by_hospital[name].append((number, Phase(phase)))
    return [
        DropoutRecord(
            hospital=name,
            rounds=[number for number, phase in rounds if phase == Phase.TRAINING],
            other_phases=[
                PHASE_DESCRIPTIONS[phase] for _, phase in rounds if phase != Phase.TRAINING
            ],
        )
        for name, rounds in rounds_by_hospital.items()
    ]


def format_dropout(dropout: DropoutRecord) -> str:
    descriptions = list(dropout.other_phases)
    if dropout.rounds:
        noun = "rounds" if len(dropout.rounds) > 1 else "round"
        descriptions.insert(0, f"{noun} {_format_ranges(dropout.rounds)}")
    return f"{dropout.hospital} took no part in {', '.join(descriptions)}."


def _format_ranges(numbers: list[int]) -> str:
    """Format the sorted `numbers` as in "1 to 3, 5"."""
    number_set = set(numbers)
    starts = (number for number in numbers if number - 1 not in number_set)
    ends = (number for number in numbers if number + 1 not in number_set)
    return ", ".join(
        str(start) if start == end else f"{start} to {end}"
        for start, end in zip(starts, ends, strict=True)
    )
