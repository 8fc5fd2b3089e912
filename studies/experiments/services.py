from collections.abc import Iterator
from typing import Any

from django.db import transaction

from federation.accounts.models import User
from federation.audit.services import record_audit_event
from federation.common.errors import ConflictError
from studies.core.models import Study
from studies.datasets.models import Dataset
from studies.datasets.services import freeze_baseline_dataset
from studies.datasets.splitting import FOLD_COUNT
from studies.experiments.models import Experiment
from studies.runs.models import ACTIVE_STATES, Mode, Run
from studies.runs.orchestration.scheduler import lock_runs, start_queued_runs
from studies.runs.services import build_run, cancel_run, enqueue_run, find_launch
from training.presets import DEFAULT_PRESET

CURATED_GROUP, RAW_GROUP = "Curated and harmonised", "Uncurated and only resized"
EPOCHS_PER_ROUND = (1, 2, 5)


def launch_paper_experiment(
    *,
    dataset: Dataset,
    actor: User,
    preset: str = DEFAULT_PRESET,
    total_epochs: int = 100,
    cross_validate: bool = False,
    seed: int = 0,
    idempotency_key: str = "",
) -> Experiment:
    """Launch each arm on `dataset` and on its uncurated baseline.

    Every arm is tested on the test images of `dataset`.
    """
    if not (dataset.curated and dataset.harmonised):
        raise ConflictError(
            "The dataset must be curated and harmonised. The raw version is frozen automatically."
        )
    # Downloads any backbone now, so that the transaction does not wait for it.
    build_run(dataset=dataset, actor=actor, preset=preset)
    fingerprint = repr(["paper", dataset.pk, preset, total_epochs, cross_validate, seed])
    title = f"The paper's experiment: {preset}, {total_epochs} epochs"
    if cross_validate:
        title += ", cross-validated"
    with transaction.atomic():
        if existing_experiment := _find_experiment(actor, idempotency_key, fingerprint):
            return existing_experiment
        raw_dataset = freeze_baseline_dataset(source=dataset, actor=actor)
        experiment = _create_experiment(dataset.study, title, actor, idempotency_key, fingerprint)
        common_settings = {"test_dataset": dataset, "preset": preset, "seed": seed}
        for group, group_dataset in ((CURATED_GROUP, dataset), (RAW_GROUP, raw_dataset)):
            for arm, arm_settings in _list_paper_arms(dataset, total_epochs):
                settings = arm_settings | common_settings | {"dataset": group_dataset}
                try:
                    _add_arm(experiment, group, arm, settings, cross_validate=cross_validate)
                except ConflictError as error:
                    if settings.get("mode") != Mode.CENTRALISED:
                        raise
                    experiment.left_out.append(f"{arm}, {group.lower()}, is left out. {error}")
        experiment.save()
        start_queued_runs()
    return experiment


def launch_cross_validation(
    *, dataset: Dataset, actor: User, idempotency_key: str = "", **settings: Any
) -> Experiment:
    """Launch one run with `settings` for each fold of patients."""
    run = build_run(dataset=dataset, actor=actor, **settings)
    arm = f"{run.hospital} alone" if run.hospital else run.mode.capitalize()
    setting_values = sorted((name, getattr(value, "pk", value)) for name, value in settings.items())
    fingerprint = repr([dataset.pk, setting_values])
    with transaction.atomic():
        if existing_experiment := _find_experiment(actor, idempotency_key, fingerprint):
            return existing_experiment
        title = f"Cross-validation of {run.trainer_label}"
        experiment = _create_experiment(dataset.study, title, actor, idempotency_key, fingerprint)
        _add_arm(
            experiment, str(dataset), arm, settings | {"dataset": dataset}, cross_validate=True
        )
        start_queued_runs()
    return experiment


@transaction.atomic
def cancel_experiment(*, experiment: Experiment, actor: User) -> None:
    active_runs = Run.objects.filter(entry__experiment=experiment, state__in=ACTIVE_STATES)
    if not active_runs:
        raise ConflictError(f"Experiment {experiment.pk} has no active run to cancel.")
    for run in lock_runs(active_runs):
        cancel_run(run=run, actor=actor)


def _find_experiment(actor: User, idempotency_key: str, fingerprint: str) -> Experiment | None:
    """Return the experiment that `actor` launched with `idempotency_key`, if any.

    Raises `ConflictError` if its stored fingerprint differs from `fingerprint`.
    """
    experiment = find_launch(Experiment.objects.all(), actor, idempotency_key)
    if experiment and experiment.request != fingerprint:
        raise ConflictError(
            f"The idempotency key was already used for “{experiment}”, with other settings."
        )
    return experiment


def _create_experiment(
    study: Study, title: str, actor: User, idempotency_key: str, fingerprint: str
) -> Experiment:
    experiment = study.experiments.create(
        title=title, launched_by=actor, launch_key=idempotency_key, request=fingerprint
    )
    record_audit_event(actor, "experiment.launched", experiment)
    return experiment


def _list_paper_arms(dataset: Dataset, total_epochs: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and settings of each arm for `dataset` and `total_epochs`."""
    single_site = {"rounds": total_epochs, "local_epochs": 1}
    yield "Centralised", single_site | {"mode": Mode.CENTRALISED}
    for partition in dataset.partitions.filter(test_only=False).select_related("hospital"):
        hospital = partition.hospital
        yield f"{hospital} alone", single_site | {"mode": Mode.LOCAL, "hospital": hospital}
    for local_epochs in EPOCHS_PER_ROUND:
        round_count = total_epochs // local_epochs
        name = f"Federated, {round_count} \N{MULTIPLICATION SIGN} {local_epochs}"
        yield name, {"rounds": round_count, "local_epochs": local_epochs}


@transaction.atomic
def _add_arm(
    experiment: Experiment, group: str, arm: str, settings: dict[str, Any], *, cross_validate: bool
) -> None:
    folds = range(1, FOLD_COUNT + 1) if cross_validate else [None]
    for fold in folds:
        fold_settings: dict[str, Any] = settings | {"fold": fold}
        run = build_run(actor=experiment.launched_by, **fold_settings)
        run.is_announced = False
        enqueue_run(run)
        experiment.entries.create(run=run, group=group, arm=arm)
