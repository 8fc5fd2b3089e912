"""The settings of a run: their defaults, validation and display. Their names are public."""

from collections.abc import Iterator
from typing import Any

from studies.runs.models import Mode, Run, RunState
from training.presets import DEFAULT_PRESET, PRESETS, get_preset
from training.strategies.table import STRATEGIES
from training.trainers.table import TRAINERS, select_trainer_class

MODEL_FIELDS = ("preset", "engine", "fine_tune", "trainer", "task", "input_size")
TRAINING_FIELDS = (
    *("rounds", "local_epochs", "learning_rate", "batch_size", "schedule", "patience", "seed"),
    *("augment", "class_weights", "strategy", "proximal_mu", "server_rate"),
)
QUORUM_FIELDS = ("deadline_minutes", "quorum")
SETTING_FIELDS = (
    *("mode", "hospital", "start_from", "fold"),
    *MODEL_FIELDS,
    *TRAINING_FIELDS,
    *QUORUM_FIELDS,
)
# The settings that belong to a dataset.
PREPROCESSING_FIELDS = ("harmonised", "normalisation", "pipeline_version")


def apply_defaults(settings: dict[str, Any]) -> dict[str, Any]:
    """Fill in missing `settings` from the continued run, or else from the preset and trainer."""
    if parent_run := settings.get("start_from"):
        inherited = {name: getattr(parent_run, name) for name in (*MODEL_FIELDS, *TRAINING_FIELDS)}
        return inherited | settings | {"trainer": settings.get("trainer") or parent_run.trainer}
    trainer_class = select_trainer_class(settings)
    if not settings.get("preset"):
        settings = _get_preset_settings(trainer_class.name) | {
            name: value for name, value in settings.items() if name != "preset"
        }
    preset_name = settings["preset"] or DEFAULT_PRESET
    preset = get_preset(preset_name, fine_tune=settings.get("fine_tune", False))
    return {
        **preset.hyperparameters,
        **trainer_class.default_settings,
        **settings,
        "trainer": trainer_class.name,
    }


def _get_preset_settings(trainer_name: str) -> dict[str, Any]:
    """Return the `preset` and `fine_tune` that select `trainer_name`; no preset if none matches."""
    for preset_name in PRESETS:
        for fine_tune in (False, True):
            if get_preset(preset_name, fine_tune=fine_tune).trainer == trainer_name:
                return {"preset": preset_name, "fine_tune": fine_tune}
    return {"preset": ""}


def validate_settings(run: Run, explicit_settings: dict[str, Any]) -> Iterator[str]:
    """Yield a message for each conflict among the settings of the unsaved `run`."""
    trainer_class = TRAINERS[run.trainer]
    yield from trainer_class.validate_settings(explicit_settings)
    if run.preset and "preset" not in trainer_class.unused_settings:
        preset_trainer = get_preset(run.preset, fine_tune=run.fine_tune).trainer
        if preset_trainer != run.trainer:
            yield (
                f"preset {run.preset} with fine_tune {str(run.fine_tune).lower()} selects the "
                f"trainer {preset_trainer}, but trainer is {run.trainer}. Omit one of them."
            )
    if (run.mode == Mode.LOCAL) != bool(run.hospital):
        yield "Name a hospital if mode is local, and only then."
    yield from validate_quorum(run)
    if not trainer_class.supports_strategy(STRATEGIES[run.strategy]):
        yield f"{run.get_strategy_display()} cannot be used with the trainer {run.trainer}."
    if run.start_from:
        yield from _validate_continuation(run, run.start_from)


def validate_quorum(run: Run) -> Iterator[str]:
    if (run.deadline_minutes is None) != (run.quorum is None):
        yield "To continue without a hospital, set a deadline and a quorum. To wait, set neither."
    elif run.quorum and run.mode != Mode.FEDERATED:
        yield "Only a federated run can continue without a hospital."
    elif run.quorum:
        hospital_count = run.dataset.partitions.filter(test_only=False).count()
        if run.quorum > hospital_count:
            yield f"The quorum is {run.quorum}, but only {hospital_count} of the hospitals train."


def _validate_continuation(run: Run, parent_run: Run) -> Iterator[str]:
    if parent_run.state != RunState.COMPLETED:
        yield f"{parent_run} has not completed, so it cannot be continued."
    elif any(getattr(run, name) != getattr(parent_run, name) for name in MODEL_FIELDS):
        yield f"To continue {parent_run}, keep its model, task and input size."
    elif any(
        getattr(run.dataset, name) != getattr(parent_run.dataset, name)
        for name in PREPROCESSING_FIELDS
    ):
        yield f"{parent_run} was trained on a dataset with different preprocessing."


def format_settings(run: Run) -> dict[str, str]:
    """Return the settings that affect `run`, as display values by display label."""
    strategy_settings = {
        name for strategy in STRATEGIES.values() for name in strategy.setting_names
    }
    hidden_names = strategy_settings - set(STRATEGIES[run.strategy].setting_names)
    hidden_names |= {"trainer", *TRAINERS[run.trainer].unused_settings}
    overrides = {"preset": run.trainer_label, "task": run.target.title}
    formatted = {"Dataset": str(run.dataset)}
    if run.test_dataset_id != run.dataset_id:
        formatted["Tested on"] = str(run.test_dataset)
    for name in SETTING_FIELDS:
        value = getattr(run, name)
        if value is None or name in hidden_names:
            continue
        field: Any = Run._meta.get_field(name)
        label = field.verbose_name[0].upper() + field.verbose_name[1:]
        formatted[label] = overrides.get(name) or _format_value(field, value)
    return formatted


def _format_value(field: Any, value: object) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    return str(dict(field.flatchoices).get(value, value))
