"""The table of trainers."""

from collections.abc import Mapping
from typing import Any

from training.config import ModelSpec
from training.model_file import ModelFileError
from training.presets import DEFAULT_PRESET, get_preset
from training.trainers.backbone import (
    FineTunedBackboneTrainer,
    FrozenBackboneTrainer,
    TwoScaleFrozenBackboneTrainer,
)
from training.trainers.base import Trainer
from training.trainers.convolutional import PaperNetworkTrainer, SmallNetworkTrainer
from training.trainers.engine import EngineTrainer
from training.trainers.network import NetworkTrainer

TRAINERS: dict[str, type[Trainer]] = {
    SmallNetworkTrainer.name: SmallNetworkTrainer,
    PaperNetworkTrainer.name: PaperNetworkTrainer,
    FrozenBackboneTrainer.name: FrozenBackboneTrainer,
    TwoScaleFrozenBackboneTrainer.name: TwoScaleFrozenBackboneTrainer,
    FineTunedBackboneTrainer.name: FineTunedBackboneTrainer,
    EngineTrainer.name: EngineTrainer,
}


def build_trainer(name: str, options: Mapping[str, str]) -> Trainer:
    return TRAINERS[name](**options)


def select_trainer_class(settings: Mapping[str, Any]) -> type[Trainer]:
    """Return the class that the launch `settings` name by `trainer`, `engine` or `preset`."""
    if settings.get("trainer"):
        return TRAINERS[settings["trainer"]]
    if settings.get("engine"):
        return EngineTrainer
    preset_name = settings.get("preset") or DEFAULT_PRESET
    return TRAINERS[get_preset(preset_name, fine_tune=bool(settings.get("fine_tune"))).trainer]


def get_network_trainer(spec: ModelSpec) -> NetworkTrainer:
    """Return the trainer that `spec` names. Raises `ModelFileError` if it is unknown."""
    trainer_class = TRAINERS.get(spec.architecture)
    if trainer_class is None or not issubclass(trainer_class, NetworkTrainer):
        raise ModelFileError(
            f"This release has no network {spec.architecture!r}. Upgrade mammofed."
        )
    return trainer_class()
