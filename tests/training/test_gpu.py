from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.training import examples
from tests.training.torchvision_resnet import write_torchvision_resnet
from training.data.datasets import InMemoryDataset
from training.local import (
    build_classifier,
    build_initial_weights,
    predict_probabilities,
    train_weights,
)
from training.networks.pretrained import load_backbone
from training.trainers.backbone import BackboneTrainer, FrozenBackboneTrainer
from training.trainers.network import NetworkTrainer
from training.trainers.table import TRAINERS

NETWORK_ARCHITECTURES = [
    name for name, trainer_class in TRAINERS.items() if issubclass(trainer_class, NetworkTrainer)
]
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="CUDA is not available.")

SMALL_IMAGES = examples.build_spotted_images(24)
IMAGES = InMemoryDataset(
    SMALL_IMAGES.pixels.repeat(8, axis=1).repeat(8, axis=2), SMALL_IMAGES.labels
)
CONFIG = replace(
    examples.CONFIG, learning_rate=1e-4, class_weights=(1.0, 1.0, 1.0, 1.0, 2.0), proximal_mu=0.01
)


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    write_torchvision_resnet(directory := tmp_path_factory.mktemp("resnet"))
    return load_backbone(str(directory))


@pytest.mark.parametrize("network", NETWORK_ARCHITECTURES)
def test_gpu_training_is_deterministic_and_predictions_match_the_cpu(
    network, backbone, monkeypatch
):
    spec = replace(examples.SPEC, architecture=network, input_size=256)
    weights, images = build_initial_weights(spec, 0), IMAGES
    backbone_weights = backbone if issubclass(TRAINERS[network], BackboneTrainer) else {}
    is_frozen = issubclass(TRAINERS[network], FrozenBackboneTrainer)
    if is_frozen:
        features = map(build_classifier(weights | backbone, spec).extract_features, IMAGES.pixels)
        images = InMemoryDataset(np.stack(list(features)), IMAGES.labels)
    else:
        weights |= backbone_weights

    torch.cuda.reset_peak_memory_stats()
    idle_bytes = torch.cuda.memory_allocated()
    config = replace(CONFIG, augment=not is_frozen)
    first, second = (train_weights(weights, spec, images, config, 1)[0] for _ in range(2))
    assert torch.cuda.max_memory_allocated() > idle_bytes
    assert examples.are_weights_equal(first, second)
    assert not examples.are_weights_equal(first, weights)

    gpu_probabilities = predict_probabilities(backbone_weights | first, spec, IMAGES)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert gpu_probabilities == pytest.approx(
        predict_probabilities(backbone_weights | first, spec, IMAGES), abs=2e-3
    )
