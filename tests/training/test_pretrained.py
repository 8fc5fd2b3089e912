from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch

from tests.training import examples
from tests.training.examples import CONFIG, are_weights_equal, build_spotted_images
from tests.training.torchvision_resnet import write_torchvision_resnet
from training.data.datasets import InMemoryDataset
from training.evaluation.scoring import compute_scores
from training.export import to_onnx
from training.local import (
    build_classifier,
    build_initial_weights,
    predict_probabilities,
    train_weights,
)
from training.model_file import ModelFileError
from training.networks.pretrained import load_backbone
from training.networks.resnet import Backbone
from training.normalisation import (
    PER_IMAGE,
    aggregate_feature_statistics,
    compute_feature_statistics,
)
from training.outcomes import LabelGrouping, PredictionTarget
from training.trainers.backbone import BACKBONE_PREFIX

SMALL_IMAGES = build_spotted_images(24)
IMAGES = InMemoryDataset(
    SMALL_IMAGES.pixels.repeat(2, axis=1).repeat(2, axis=2), SMALL_IMAGES.labels
)
SPEC = replace(examples.SPEC, input_size=64)


def get_head_weights(weights):
    return {
        name: tensor for name, tensor in weights.items() if not name.startswith(BACKBONE_PREFIX)
    }


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    directory = tmp_path_factory.mktemp("resnet")
    return write_torchvision_resnet(directory), load_backbone(str(directory))


def test_folded_backbone_matches_the_torchvision_network(pretrained):
    reference_network, weights = pretrained
    backbone = Backbone()
    backbone.load_state_dict(
        {k.removeprefix("backbone."): torch.tensor(v) for k, v in weights.items()}
    )
    grey = torch.rand(2, 1, 64, 64)
    with torch.no_grad():
        last_means = backbone(grey, torch.ones_like(grey))[:, -1024:-512] ** 2 - 1e-4
        expected = reference_network(grey.expand(-1, 3, -1, -1)).mean((2, 3))
    assert last_means.numpy() == pytest.approx(expected.numpy(), abs=1e-4)


def test_directory_without_weights_raises_a_descriptive_error(tmp_path):
    with pytest.raises(ModelFileError, match="contains no ResNet-18"):
        load_backbone(str(tmp_path))


@pytest.mark.parametrize("network", ["resnet18_frozen", "resnet18_frozen_two_scales"])
def test_head_trains_on_features_and_predicts_like_the_full_model(pretrained, network):
    spec = replace(SPEC, architecture=network)
    head = build_initial_weights(spec, 0)
    extractor = build_classifier(pretrained[1] | head, spec)
    features = InMemoryDataset(
        np.stack([extractor.extract_features(pixels) for pixels in IMAGES.pixels]), IMAGES.labels
    )
    head |= aggregate_feature_statistics([compute_feature_statistics(features)])
    trained, _ = train_weights(head, spec, features, replace(CONFIG, epochs=10), 0)

    assert np.array_equal(trained["head.centre"], head["head.centre"])
    probabilities = predict_probabilities(trained, spec, features)
    assert compute_scores(IMAGES.labels, probabilities).auc > 0.95
    assert predict_probabilities(pretrained[1] | trained, spec, IMAGES) == pytest.approx(
        probabilities, abs=1e-3
    )


def test_fine_tuning_updates_the_backbone_and_the_head(pretrained):
    spec = replace(SPEC, architecture="resnet18")
    initial_weights = pretrained[1] | build_initial_weights(spec, 0)
    trained, _ = train_weights(
        initial_weights, spec, IMAGES, replace(CONFIG, learning_rate=1e-4), 0
    )
    assert not are_weights_equal(get_head_weights(trained), get_head_weights(initial_weights))
    assert not np.array_equal(
        trained["backbone.stem.weight"], initial_weights["backbone.stem.weight"]
    )


@pytest.mark.parametrize("network", ["paper", "resnet18_frozen_two_scales"])
def test_onnx_output_matches_torch_on_other_images(pretrained, network):
    spec = replace(
        SPEC,
        architecture=network,
        normalisation=PER_IMAGE,
        target=PredictionTarget(grouping=LabelGrouping.BINARY),
        input_size=64,
    )
    weights = build_initial_weights(spec, 0)
    if "head.linear.weight" in weights:
        matrix = np.random.default_rng(0).normal(0, 0.05, weights["head.linear.weight"].shape)
        weights |= pretrained[1] | {"head.linear.weight": matrix.astype(np.float32)}
    pixels = IMAGES.pixels[:5]
    session = onnxruntime.InferenceSession(to_onnx(weights, spec))
    (onnx_output,) = session.run(None, {"images": (pixels[:, None] / 65535).astype(np.float32)})
    assert onnx_output == pytest.approx(
        build_classifier(weights, spec).predict_batch(pixels), abs=1e-4
    )
