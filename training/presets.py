"""Named sets of launch settings. A preset only supplies form defaults; the run stores values."""

from dataclasses import asdict, dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Preset:
    description: str
    trainer: str
    rounds: int
    learning_rate: float
    batch_size: int
    local_epochs: int = 1
    input_size: int = 256
    strategy: str = "fedavg"
    schedule: str = "constant"
    augment: bool = False
    class_weights: bool = False
    fine_tuning_trainer: str | None = None  # Replaces `trainer` if the run sets `fine_tune`.

    @property
    def hyperparameters(self) -> dict[str, Any]:
        excluded_names = ("description", "trainer", "fine_tuning_trainer")
        return {name: value for name, value in asdict(self).items() if name not in excluded_names}


DEFAULT_PRESET = "small"
PRESETS: dict[str, Preset] = {
    "small": Preset(
        "A four-layer convolutional network, for a quick first run. It trains on a CPU and needs "
        "no download.",
        trainer="small",
        rounds=30,
        learning_rate=2e-3,
        batch_size=16,
        schedule="cosine",
    ),
    "paper": Preset(
        "The settings of Tzortzis et al. (2025), on a small network of our own: theirs was not "
        "available to us. Its learning rate of 1e-8 hardly moves fresh weights.",
        trainer="paper",
        rounds=100,
        learning_rate=1e-8,
        batch_size=10,
        strategy="fedavg_plain",
    ),
    "pretrained": Preset(
        "ResNet-18 from ImageNet. Frozen, each hospital computes its features once and only the "
        "last layer travels. Fine-tuned, it wants a GPU.",
        trainer="resnet18_frozen",
        fine_tuning_trainer="resnet18",
        rounds=20,
        learning_rate=5e-3,
        batch_size=64,
        local_epochs=3,
        schedule="cosine",
    ),
    "best": Preset(
        "The frozen ResNet-18 at both 512 and 256 pixels. It did best on real mammograms.",
        trainer="resnet18_frozen_two_scales",
        fine_tuning_trainer="resnet18",
        rounds=20,
        learning_rate=3e-3,
        batch_size=64,
        local_epochs=3,
        input_size=512,
        schedule="cosine",
    ),
}


def get_preset(name: str, *, fine_tune: bool = False) -> Preset:
    """Return the preset `name`, or its fine-tuning variant if it has one and `fine_tune` is set."""
    preset = PRESETS[name]
    if not (fine_tune and preset.fine_tuning_trainer):
        return preset
    return replace(
        preset,
        trainer=preset.fine_tuning_trainer,
        learning_rate=1e-5,
        batch_size=16,
        local_epochs=1,
        augment=True,
    )
