"""Rename the run models, and convert the runs of release 0.2.1 to trainers and rounds."""

from typing import Any

from django.db import migrations, models

import studies.runs.models

PRESET_TRAINERS = {
    "small": "small",
    "paper": "paper",
    "pretrained": "resnet18_frozen",
    "best": "resnet18_frozen_two_scales",
}
PHASE_BY_JOB_KIND = {
    "measure": "statistics",
    "train": "training",
    "evaluate": "validation",
    "assess": "test",
}
MAX_MODEL_BYTES = 512 * 1024 * 1024
PER_IMAGE = {"offset": 0.5, "scale": 0.2, "per_image": True}
IMAGENET = {"offset": 0.449, "scale": 0.226, "per_image": False}


def convert_runs(apps: Any, schema_editor: Any) -> None:
    for run in apps.get_model("runs.Run").objects.select_related("dataset"):
        run.trainer, run.trainer_options = select_trainer(run)
        run.save(update_fields=["trainer", "trainer_options"])
        create_rounds(apps, run)
        convert_job_requests(apps, run)
        reopen_statistics_jobs(apps, run)
    if schema_editor.connection.vendor == "postgresql":
        # PostgreSQL cannot alter a table while its deferred constraint checks are pending.
        schema_editor.connection.check_constraints()


def select_trainer(run: Any) -> tuple[str, dict[str, str]]:
    if run.engine:
        return "engine", {"engine_id": run.engine}
    name = PRESET_TRAINERS[run.preset or "small"]
    if not name.startswith("resnet18"):
        return name, {}
    return "resnet18" if run.fine_tune else name, {"backbone_sha256": run.backbone}


def create_rounds(apps: Any, run: Any) -> None:
    """Create a round for each stage of `run`.

    Stage N received checkpoint N - 1, except in the test stage.
    """
    rounds = apps.get_model("runs.Round").objects
    tasks = apps.get_model("runs.RoundTask").objects.filter(run=run)
    checkpoints = apps.get_model("runs.Checkpoint").objects.filter(run=run)
    checkpoint_ids = dict(checkpoints.values_list("round", "pk"))
    for stage, job_kind in sorted(dict(tasks.values_list("stage", "job__kind")).items()):
        phase = PHASE_BY_JOB_KIND[job_kind]
        checkpoint_round = stage - 1
        if phase == "test":
            checkpoint_round = run.best_round or run.rounds_completed
        new_round = rounds.create(
            run=run, number=stage, phase=phase, checkpoint_id=checkpoint_ids.get(checkpoint_round)
        )
        tasks.filter(stage=stage).update(round=new_round)


def convert_job_requests(apps: Any, run: Any) -> None:
    """Convert the requests of the jobs of `run` and of its registered model to protocol 3."""
    job_model = apps.get_model("jobs.Job")
    jobs = list(job_model.objects.filter(run=run.pk, kind__in=[*PHASE_BY_JOB_KIND, "infer"]))
    for job in jobs:
        job.request = convert_request(job.request, run)
        if "initial_weights_seed" in job.request:
            job.upload_limit = MAX_MODEL_BYTES
    job_model.objects.bulk_update(jobs, ["request", "upload_limit"], batch_size=200)


def needs_initial_weights(run: Any) -> bool:
    return not run.engine and run.start_from_id is None


def reopen_statistics_jobs(apps: Any, run: Any) -> None:
    """Reopen the finished jobs of an unfinished statistics round of `run`, for initial weights."""
    if run.round_number > 0 or not needs_initial_weights(run):
        return
    tasks = apps.get_model("runs.RoundTask").objects.filter(run=run, job__state="done")
    participants = apps.get_model("runs.RunParticipant").objects.filter(run=run, has_left=False)
    tasks = tasks.filter(hospital__in=participants.values("hospital"))
    jobs = apps.get_model("jobs.Job").objects.filter(
        pk__in=list(tasks.values_list("job", flat=True))
    )
    tasks.update(result={})
    # A stopped run reopens its withdrawn jobs when it resumes.
    if run.state == "normalising":
        jobs.update(state="queued", ended_at=None)
    else:
        jobs.update(state="withdrawn")


def convert_request(request: dict[str, Any], run: Any) -> dict[str, Any]:
    converted = {key: value for key, value in request.items() if key not in ("backbone", "engine")}
    converted["trainer"] = {"name": run.trainer, "options": run.trainer_options}
    target = {"grouping": run.task}
    if request["kind"] != "measure":
        return converted | {"target": target}
    if needs_initial_weights(run):
        converted["initial_weights_seed"] = run.seed
    dataset = run.dataset
    converted["spec"] = {
        "architecture": run.trainer,
        "normalisation": PER_IMAGE if dataset.normalisation == "per_image" else IMAGENET,
        "pipeline_version": dataset.pipeline_version,
        "input_size": run.input_size,
        "harmonised": dataset.harmonised,
        "target": target,
    }
    return converted


class Migration(migrations.Migration):
    dependencies = [("runs", "0001_release_0_2_1"), ("jobs", "0002_standard_names")]

    operations = [
        migrations.RenameModel("Outcome", "RunResult"),
        migrations.RenameModel("Share", "RunParticipant"),
        migrations.RenameModel("Step", "RoundTask"),
        migrations.RenameField("run", "stage", "round_number"),
        migrations.RenameField("run", "chosen_round", "best_round"),
        migrations.RenameField("runresult", "figures", "metric_samples"),
        migrations.RenameField("runparticipant", "away_since", "offline_since"),
        migrations.RenameField("roundtask", "is_missed", "is_skipped"),
        migrations.AddField(
            "run",
            "trainer",
            models.CharField(
                blank=True,
                choices=studies.runs.models.get_trainer_choices,
                help_text="What learns. By default, the trainer that `preset` or `engine` selects.",
                max_length=40,
            ),
        ),
        migrations.AddField("run", "trainer_options", models.JSONField(default=dict)),
        migrations.CreateModel(
            "Round",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                (
                    "phase",
                    models.CharField(
                        choices=[
                            ("statistics", "Statistics"),
                            ("training", "Training"),
                            ("validation", "Validation"),
                            ("test", "Test"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "restart_count",
                    models.PositiveIntegerField(
                        default=0,
                        help_text="The number of times that tasks of this round were queued again.",
                    ),
                ),
                (
                    "checkpoint",
                    models.ForeignKey(
                        help_text="The model that hospitals receive and score. The statistics round has none.",
                        null=True,
                        on_delete=models.CASCADE,
                        related_name="+",
                        to="runs.checkpoint",
                    ),
                ),
                ("run", models.ForeignKey(on_delete=models.CASCADE, to="runs.run")),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("run", "number"), name="round_unique")
                ]
            },
        ),
        migrations.AddField(
            "roundtask",
            "round",
            models.ForeignKey(
                null=True, on_delete=models.CASCADE, related_name="tasks", to="runs.round"
            ),
        ),
        migrations.RunPython(convert_runs),
        migrations.AlterField(
            "roundtask",
            "round",
            models.ForeignKey(on_delete=models.CASCADE, related_name="tasks", to="runs.round"),
        ),
        migrations.RemoveConstraint("roundtask", "step_unique"),
        migrations.RemoveField("roundtask", "stage"),
        migrations.AddConstraint(
            "roundtask",
            models.UniqueConstraint(fields=("round", "hospital"), name="round_task_unique"),
        ),
        migrations.AddField(
            "round",
            "participants",
            models.ManyToManyField(
                related_name="+", through="runs.RoundTask", to="hospitals.hospital"
            ),
        ),
        migrations.RemoveField("run", "backbone"),
        migrations.AlterField(
            "run",
            "strategy",
            models.CharField(choices=studies.runs.models.get_strategy_choices, max_length=40),
        ),
        migrations.AlterField(
            "run",
            "round_number",
            models.PositiveIntegerField(default=0, help_text="Of the current `Round`."),
        ),
        migrations.AlterField(
            "run",
            "stopped_in",
            models.CharField(
                blank=True, help_text="The working state to which the run resumes.", max_length=12
            ),
        ),
        migrations.AlterField(
            "run",
            "is_announced",
            models.BooleanField(default=True, help_text="Send an email when the run ends."),
        ),
        migrations.AlterField(
            "roundtask",
            "run",
            models.ForeignKey(on_delete=models.CASCADE, related_name="tasks", to="runs.run"),
        ),
        migrations.AlterField(
            "roundtask",
            "job",
            models.OneToOneField(
                on_delete=models.PROTECT, related_name="round_task", to="jobs.job"
            ),
        ),
        migrations.AlterField(
            "roundtask",
            "result",
            models.JSONField(default=dict, help_text="A `TaskResult`, once the job is done."),
        ),
        migrations.AlterField(
            "roundtask",
            "is_skipped",
            models.BooleanField(default=False, help_text="The run continued without it."),
        ),
        migrations.AlterField(
            "runparticipant",
            "run",
            models.ForeignKey(on_delete=models.CASCADE, related_name="participants", to="runs.run"),
        ),
        migrations.AlterField(
            "runresult",
            "run",
            models.OneToOneField(on_delete=models.CASCADE, related_name="result", to="runs.run"),
        ),
        migrations.AlterField(
            "runresult", "details", models.JSONField(help_text="A `RunDetails`.")
        ),
        migrations.AlterField(
            "runresult",
            "metric_samples",
            models.JSONField(
                help_text="Each metric's bootstrap samples, by hospital id and pooled."
            ),
        ),
        migrations.AlterField(
            "runresult", "curve", models.JSONField(help_text="A `MeanCurvePoint` for each round.")
        ),
    ]
