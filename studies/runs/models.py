from functools import cached_property
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.db.models.expressions import Combinable
from django.urls import reverse
from django.utils import timezone

from federation.formats.results import MeanCurvePoint, RunDetails, TaskResult
from federation.hospitals.models import Hospital
from federation.jobs.models import Job
from federation.protocol import ENGINE_ID_PATTERN
from studies.datasets.models import SEED_VALIDATORS, Dataset
from training.aggregation.base import Aggregator
from training.aggregation.plain import PlainAggregator
from training.outcomes import LabelGrouping, Outcome, PredictionTarget
from training.presets import DEFAULT_PRESET, PRESETS, get_preset
from training.strategies.base import Strategy
from training.strategies.table import STRATEGIES
from training.trainers.base import Trainer
from training.trainers.table import TRAINERS, build_trainer


class RunState(models.TextChoices):
    QUEUED = "queued", "Queued"
    NORMALISING = "normalising", "Preparing images"
    TRAINING = "training", "Training"
    VALIDATING = "validating", "Choosing the model"
    TESTING = "testing", "Testing"
    PAUSED = "paused", "Paused"
    COMPLETED = "completed", "Completed"
    CANCELLED = "cancelled", "Cancelled"
    FAILED = "failed", "Failed"


ABORTED_STATES = {RunState.CANCELLED, RunState.FAILED}
STOPPED_STATES = {RunState.PAUSED, *ABORTED_STATES}
NEXT_STATES = {
    RunState.QUEUED: {RunState.NORMALISING, *STOPPED_STATES},
    RunState.NORMALISING: {RunState.TRAINING, *STOPPED_STATES},
    RunState.TRAINING: {RunState.TRAINING, RunState.VALIDATING, *STOPPED_STATES},
    RunState.VALIDATING: {RunState.TESTING, *STOPPED_STATES},
    RunState.TESTING: {RunState.COMPLETED, *STOPPED_STATES},
    RunState.PAUSED: {RunState.QUEUED, *ABORTED_STATES},
    RunState.FAILED: {RunState.QUEUED},
}
WORKING_STATES = (RunState.NORMALISING, RunState.TRAINING, RunState.VALIDATING, RunState.TESTING)
ACTIVE_STATES = (RunState.QUEUED, *WORKING_STATES, RunState.PAUSED)


class Mode(models.TextChoices):
    FEDERATED = "federated", "Federated"
    LOCAL = "local", "One hospital alone"
    CENTRALISED = "centralised", "Centralised, at a repository"


class Phase(models.TextChoices):
    STATISTICS = "statistics"
    TRAINING = "training"
    VALIDATION = "validation"
    TEST = "test"


# The phases in which hospitals score the round's checkpoint on their validation split.
VALIDATING_PHASES = (Phase.TRAINING, Phase.VALIDATION)


class Schedule(models.TextChoices):
    CONSTANT = "constant"
    COSINE = "cosine"


TASKS = {grouping.value: PredictionTarget(grouping=grouping).title for grouping in LabelGrouping}
INPUT_SIZES = {size: f"{size} pixels" for size in (128, 256, 384, 512, 768, 1024)}


def get_dataset_outcome(dataset: Dataset) -> Outcome:
    """Return the outcome of the labels in `dataset`, the only source of a run's outcome."""
    return dataset.outcome


def get_run_directory(run_id: int) -> Path:
    return settings.FILES_ROOT / "runs" / str(run_id)


def get_run_topic(run_id: int) -> str:
    return f"run.{run_id}"


def get_strategy_choices() -> dict[str, str]:
    return {name: strategy_class.label for name, strategy_class in STRATEGIES.items()}


def get_trainer_choices() -> dict[str, str]:
    return {name: name for name in TRAINERS}


def get_preset_choices() -> dict[str, str]:
    return {name: name for name in PRESETS}


def build_range_validators(minimum: int, maximum: int) -> list[Any]:
    return [MinValueValidator(minimum), MaxValueValidator(maximum)]


_RATE_MESSAGE = "The value must be above 0 and at most 1, such as 0.001."
RATE_VALIDATORS = [MinValueValidator(1e-12, _RATE_MESSAGE), MaxValueValidator(1, _RATE_MESSAGE)]


class Run(models.Model):
    """A training run. `trainer` executes it; `preset`, `engine` and `fine_tune` record the form."""

    dataset = models.ForeignKey(Dataset, on_delete=models.PROTECT, related_name="runs")
    test_dataset = models.ForeignKey(
        Dataset, on_delete=models.PROTECT, related_name="+", help_text="Whose test images score it."
    )
    fold = models.PositiveSmallIntegerField(
        null=True, blank=True, validators=build_range_validators(1, 5)
    )
    start_from = models.ForeignKey(
        "self", null=True, blank=True, on_delete=models.PROTECT, related_name="+"
    )
    mode = models.CharField(max_length=12, choices=Mode, default=Mode.FEDERATED)
    hospital = models.ForeignKey(
        Hospital,
        null=True,
        blank=True,
        on_delete=models.PROTECT,
        related_name="+",
        help_text="The one that trains alone.",
    )

    preset = models.CharField(
        "Model", max_length=20, choices=get_preset_choices, default=DEFAULT_PRESET, blank=True
    )
    engine = models.CharField(
        max_length=61,
        blank=True,
        validators=[RegexValidator(ENGINE_ID_PATTERN, "Write it as NAME:VERSION.")],
        help_text="NAME:VERSION of an engine, which then stands in for a preset.",
    )
    fine_tune = models.BooleanField("Fine-tune", default=False)
    trainer = models.CharField(
        max_length=40,
        choices=get_trainer_choices,
        blank=True,
        help_text="What learns. By default, the trainer that `preset` or `engine` selects.",
    )
    trainer_options = models.JSONField(default=dict)
    task = models.CharField(max_length=10, choices=TASKS, default=LabelGrouping.MULTICLASS.value)
    input_size = models.PositiveIntegerField(choices=INPUT_SIZES)
    rounds = models.PositiveIntegerField(validators=build_range_validators(1, 10_000))
    local_epochs = models.PositiveIntegerField(validators=build_range_validators(1, 1000))
    learning_rate = models.FloatField(validators=RATE_VALIDATORS)
    batch_size = models.PositiveIntegerField(validators=build_range_validators(1, 512))
    schedule = models.CharField(max_length=8, choices=Schedule)
    augment = models.BooleanField(help_text="Flip, zoom, slide and brighten training images.")
    class_weights = models.BooleanField(help_text="Make rare classes count as much as common ones.")
    patience = models.PositiveIntegerField(
        default=0,
        validators=build_range_validators(0, 10_000),
        help_text="Stop after this many rounds with no better validation loss. 0 never stops.",
    )
    strategy = models.CharField(max_length=40, choices=get_strategy_choices)
    proximal_mu = models.FloatField("FedProx's mu", default=0.01, validators=RATE_VALIDATORS)
    server_rate = models.FloatField("FedAdam's rate", default=0.01, validators=RATE_VALIDATORS)
    seed = models.PositiveIntegerField(default=0, validators=SEED_VALIDATORS)
    deadline_minutes = models.FloatField(
        "Deadline (minutes)",
        null=True,
        blank=True,
        validators=build_range_validators(0, 43_200),
        help_text="Go on without a hospital that has been away this long. Empty waits for it.",
    )
    quorum = models.PositiveSmallIntegerField(
        null=True,
        blank=True,
        validators=build_range_validators(1, 1000),
        help_text="With a deadline: the fewest hospitals that a round may have.",
    )

    state = models.CharField(max_length=12, choices=RunState, default=RunState.QUEUED)
    stopped_in = models.CharField(
        max_length=12, blank=True, help_text="The working state to which the run resumes."
    )
    round_number = models.PositiveIntegerField(default=0, help_text="Of the current `Round`.")
    rounds_completed = models.PositiveIntegerField(default=0)
    best_round = models.PositiveIntegerField(
        null=True, help_text="The one with the lowest validation loss so far."
    )
    threshold = models.FloatField(default=0.5, help_text="Chosen on that round's validation.")
    normalisation = models.JSONField(null=True)
    error = models.TextField(blank=True)

    is_announced = models.BooleanField(default=True, help_text="Send an email when the run ends.")
    launch_key = models.CharField(max_length=100, blank=True)
    launched_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+"
    )
    launched_at = models.DateTimeField(auto_now_add=True)
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-pk"]
        indexes = [models.Index(fields=["state"])]
        constraints = [
            models.CheckConstraint(
                condition=models.Q(rounds_completed__lte=models.F("rounds")), name="rounds_in_range"
            ),
            models.UniqueConstraint(
                fields=["launched_by", "launch_key"],
                condition=~models.Q(launch_key=""),
                name="launched_once",
            ),
        ]

    def __str__(self) -> str:
        return f"Run {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.pk])

    @property
    def is_active(self) -> bool:
        return self.state in ACTIVE_STATES

    @property
    def study_id(self) -> int:
        return self.dataset.study_id

    @property
    def target(self) -> PredictionTarget:
        return PredictionTarget(get_dataset_outcome(self.dataset), LabelGrouping(self.task))

    @property
    def trainer_label(self) -> str:
        """The preset's name if it selected the trainer, and otherwise the trainer's label."""
        if self.preset in PRESETS:
            preset = get_preset(self.preset, fine_tune=self.fine_tune)
            if preset.trainer == self.trainer:
                return self.preset
        return self.get_trainer().label

    @property
    def has_local_epochs(self) -> bool:
        return "local_epochs" not in TRAINERS[self.trainer].unused_settings

    @property
    def duration_seconds(self) -> float:
        """The time since the run first started, which excludes its initial wait in the queue."""
        end = self.ended_at or timezone.now()
        return (end - (self.started_at or end)).total_seconds()

    @property
    def directory(self) -> Path:
        return get_run_directory(self.pk)

    @property
    def topic(self) -> str:
        return get_run_topic(self.pk)

    @property
    def best_checkpoint(self) -> Checkpoint:
        return self.checkpoints.get(round=self.best_round or self.rounds_completed)

    def get_trainer(self) -> Trainer:
        return build_trainer(self.trainer, self.trainer_options)

    def get_strategy(self) -> Strategy:
        strategy_class = STRATEGIES[self.strategy]
        return strategy_class(*(getattr(self, name) for name in strategy_class.setting_names))

    def get_aggregator(self) -> Aggregator:
        return PlainAggregator()

    def transition_to(self, state: RunState, **fields: Any) -> bool:
        """Set `state` and `fields` in one UPDATE. Return False if `NEXT_STATES` forbids it."""
        source_states = [source for source, targets in NEXT_STATES.items() if state in targets]
        ended_at = None if state in ACTIVE_STATES else timezone.now()
        runs = Run.objects.filter(pk=self.pk, state__in=source_states)
        if state in STOPPED_STATES:
            when_working = models.When(state__in=WORKING_STATES, then="state")
            fields["stopped_in"] = models.Case(when_working, default="stopped_in")
        return self._update_and_refresh_fields(runs, state=state, ended_at=ended_at, **fields)

    def resume_phase(self) -> bool:
        """Move a queued run back to `stopped_in`. Return False if it has never started."""
        runs = Run.objects.filter(pk=self.pk, state=RunState.QUEUED, stopped_in__in=WORKING_STATES)
        return self._update_and_refresh_fields(runs, state=models.F("stopped_in"))

    def _update_and_refresh_fields(self, runs: models.QuerySet[Run], **fields: Any) -> bool:
        row_count = runs.update(**fields)
        has_expressions = any(isinstance(value, Combinable) for value in fields.values())
        if row_count and not has_expressions:
            # The new values are known, which saves a query in every round.
            for name, value in fields.items():
                setattr(self, name, value)
        else:
            self.refresh_from_db(fields={"state", *fields})
        return bool(row_count)


class RunParticipant(models.Model):
    """The splits and the role of one hospital, or of the repository, in a run."""

    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="participants")
    hospital = models.ForeignKey(Hospital, on_delete=models.PROTECT, related_name="+")
    manifest_hash = models.CharField(max_length=64)
    counts = models.JSONField(help_text="As a dataset's, for the splits that it has in this run.")
    trains = models.BooleanField()
    test_only = models.BooleanField(help_text="In the dataset, and so in every run on it.")
    test_key = models.CharField(
        max_length=64, blank=True, help_text="The same for the same test images and labels."
    )
    offline_since = models.DateTimeField(null=True)
    has_left = models.BooleanField(default=False, help_text="The study, during this run.")

    class Meta:
        ordering = ["test_only", "hospital__name"]
        constraints = [models.UniqueConstraint(fields=["run", "hospital"], name="share_unique")]


class Checkpoint(models.Model):
    """The aggregated model and the strategy's state after a round. Round 0 is the initial model."""

    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="checkpoints")
    round = models.PositiveIntegerField()
    sha256 = models.CharField(max_length=64)
    state_sha256 = models.CharField(max_length=64, blank=True)
    validation_loss = models.FloatField(null=True, help_text="The mean of the hospitals' own.")
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "round"], name="round_merged_once")]

    @property
    def path(self) -> Path:
        return get_run_directory(self.run_id) / self.sha256

    @property
    def is_trained(self) -> bool:
        return self.round > 0


class Round(models.Model):
    """One step of a run. Round 0 computes statistics, and training starts with round 1."""

    run = models.ForeignKey(Run, on_delete=models.CASCADE)
    number = models.PositiveIntegerField()
    phase = models.CharField(max_length=10, choices=Phase)
    participants = models.ManyToManyField(Hospital, through="RoundTask", related_name="+")
    restart_count = models.PositiveIntegerField(
        default=0, help_text="The number of times that tasks of this round were queued again."
    )
    checkpoint = models.ForeignKey(
        Checkpoint,
        null=True,
        on_delete=models.CASCADE,
        related_name="+",
        help_text="The model that hospitals receive and score. The statistics round has none.",
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "number"], name="round_unique")]


class RoundTask(models.Model):
    """One hospital's job in one round."""

    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="tasks")
    round = models.ForeignKey(Round, on_delete=models.CASCADE, related_name="tasks")
    hospital = models.ForeignKey(Hospital, on_delete=models.PROTECT, related_name="+")
    job = models.OneToOneField(Job, on_delete=models.PROTECT, related_name="round_task")
    result = models.JSONField(default=dict, help_text="A `TaskResult`, once the job is done.")
    is_skipped = models.BooleanField(default=False, help_text="The run continued without it.")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["round", "hospital"], name="round_task_unique")
        ]

    @cached_property
    def parsed_result(self) -> TaskResult:
        return TaskResult.model_validate(self.result)

    @property
    def upload_path(self) -> Path | None:
        sha256 = self.parsed_result.model
        return self.job.upload_directory / sha256 if sha256 else None


class RunResult(models.Model):
    """The results of a completed run, computed once from its test round."""

    run = models.OneToOneField(Run, on_delete=models.CASCADE, related_name="result")
    details = models.JSONField(help_text="A `RunDetails`.")
    metric_samples = models.JSONField(
        help_text="Each metric's bootstrap samples, by hospital id and pooled."
    )
    curve = models.JSONField(help_text="A `MeanCurvePoint` for each round.")

    @cached_property
    def parsed_details(self) -> RunDetails:
        return RunDetails.model_validate(self.details)

    @cached_property
    def parsed_curve(self) -> list[MeanCurvePoint]:
        return [MeanCurvePoint.model_validate(point) for point in self.curve]
