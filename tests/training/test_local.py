from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.training.examples import CONFIG, SPEC, are_weights_equal, build_spotted_images
from training.aggregation.mean import compute_weighted_mean
from training.config import (
    ModelSpec,
    Normalisation,
    compute_class_weights,
    compute_cosine_learning_rate,
    compute_job_seed,
)
from training.data.datasets import InMemoryDataset
from training.data.transforms import augment_images, standardise_images, to_tensor
from training.evaluation.scoring import compute_scores
from training.local import build_initial_weights, build_model, predict_probabilities, train_weights
from training.model_file import ModelFileError
from training.outcomes import LabelGrouping, PredictionTarget

INITIAL_WEIGHTS = build_initial_weights(SPEC, 0)
IMAGES = build_spotted_images(20)


def test_federated_rounds_generalise_to_unseen_images():
    hospitals = {"a": build_spotted_images(40, seed=1), "b": build_spotted_images(24, seed=2)}
    weights = INITIAL_WEIGHTS
    for round_number in range(4):
        weights = compute_weighted_mean(
            (
                train_weights(
                    weights, SPEC, images, CONFIG, compute_job_seed(0, round_number, name)
                )[0],
                len(images.labels),
            )
            for name, images in hospitals.items()
        )
    assert (
        compute_scores(IMAGES.labels, predict_probabilities(weights, SPEC, IMAGES)).f1_weighted
        > 0.9
    )


@pytest.mark.parametrize("network", ["small", "paper"])
def test_seed_determines_the_initial_weights(network):
    spec = replace(SPEC, architecture=network)
    assert are_weights_equal(build_initial_weights(spec, 1), build_initial_weights(spec, 1))
    assert not are_weights_equal(build_initial_weights(spec, 1), build_initial_weights(spec, 2))


def test_seed_determines_training_in_concurrent_threads():
    with ThreadPoolExecutor(3) as pool:
        first, second, other = pool.map(
            lambda seed: train_weights(INITIAL_WEIGHTS, SPEC, IMAGES, CONFIG, seed)[0], [1, 1, 2]
        )
    assert are_weights_equal(first, second)
    assert not are_weights_equal(first, other)


def test_training_mutates_neither_its_input_nor_the_global_generator():
    state = torch.get_rng_state()
    train_weights(INITIAL_WEIGHTS, SPEC, IMAGES, CONFIG, 0)
    assert are_weights_equal(INITIAL_WEIGHTS, build_initial_weights(SPEC, 0))
    assert torch.equal(torch.get_rng_state(), state)


def test_a_job_seed_is_pinned_and_differs_by_run_round_and_hospital():
    assert compute_job_seed(0, 1, "a") == 2151395531452999893
    assert len({compute_job_seed(*key) for key in [(1, 11, "a"), (11, 1, "a"), (1, 11, "b")]}) == 3


def test_the_loss_is_the_mean_over_images():
    _, loss = train_weights(
        INITIAL_WEIGHTS, SPEC, IMAGES, replace(CONFIG, epochs=2, learning_rate=0), 0
    )
    assert loss == pytest.approx(
        compute_scores(IMAGES.labels, predict_probabilities(INITIAL_WEIGHTS, SPEC, IMAGES)).loss,
        rel=1e-5,
    )


def test_each_epoch_reads_every_image_once_in_batches_and_reports_progress():
    reads, progress = [], []

    class RecordingDataset:
        labels = IMAGES.labels

        def __len__(self):
            return len(IMAGES)

        def load_batch(self, indices):
            reads.append(list(indices))
            return IMAGES.load_batch(indices)

    train_weights(
        INITIAL_WEIGHTS,
        SPEC,
        RecordingDataset(),
        replace(CONFIG, epochs=2),
        0,
        lambda *counts: progress.append(counts),
    )
    assert [len(batch) for batch in reads] == [8, 8, 4] * 2
    assert sorted(np.concatenate(reads[:3])) == sorted(np.concatenate(reads[3:])) == [*range(20)]
    assert progress == [(index, 6) for index in range(1, 7)]


def test_progress_callback_can_cancel_training():
    def raise_cancellation(completed_count, total_count):
        raise InterruptedError(f"after {completed_count}")

    with pytest.raises(InterruptedError, match="after 1"):
        train_weights(INITIAL_WEIGHTS, SPEC, IMAGES, CONFIG, 0, raise_cancellation)
    with pytest.raises(InterruptedError, match="after 1"):
        predict_probabilities(INITIAL_WEIGHTS, SPEC, IMAGES, raise_cancellation)


def test_a_prediction_does_not_depend_on_the_other_images():
    batch_probabilities = predict_probabilities(INITIAL_WEIGHTS, SPEC, IMAGES)
    single_probabilities = predict_probabilities(
        INITIAL_WEIGHTS, SPEC, InMemoryDataset(IMAGES.pixels[-1:], [1])
    )
    assert batch_probabilities.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert batch_probabilities[-1] == pytest.approx(single_probabilities[0], abs=1e-5)


def test_normalisation_compensates_for_intensity_scaling():
    doubled = InMemoryDataset(IMAGES.pixels // 2 * 2, IMAGES.labels)
    halved = InMemoryDataset(IMAGES.pixels // 2, IMAGES.labels)
    halved_spec = replace(SPEC, normalisation=Normalisation(offset=0.15, scale=0.05))
    expected = predict_probabilities(INITIAL_WEIGHTS, SPEC, doubled)
    assert predict_probabilities(INITIAL_WEIGHTS, halved_spec, halved) == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (InMemoryDataset(IMAGES.pixels[:0], []), "no images"),
        (InMemoryDataset(IMAGES.pixels[:1], [6]), "BI-RADS 6"),
        (InMemoryDataset(IMAGES.pixels[:1, :16, :16], [1]), "32 x 32"),
    ],
)
def test_invalid_images_raise_a_descriptive_error(images, message):
    with pytest.raises(ValueError, match=message):
        train_weights(INITIAL_WEIGHTS, SPEC, images, CONFIG, 0)


def test_weights_of_another_network_are_rejected():
    with pytest.raises(ModelFileError, match="another network"):
        predict_probabilities({"w": np.zeros(1, np.float32)}, SPEC, IMAGES)


def test_class_weights_balance_a_rare_class():
    imbalanced_images = InMemoryDataset(IMAGES.pixels[[0] * 10], [1] * 9 + [5])
    weights = compute_class_weights({1: 9, 5: 1}, PredictionTarget())
    assert weights == pytest.approx((5 / 9, 0, 0, 0, 5))
    settings = replace(CONFIG, epochs=40, batch_size=10, learning_rate=3e-3)
    plain, balanced = (
        predict_probabilities(
            train_weights(
                INITIAL_WEIGHTS, SPEC, imbalanced_images, replace(settings, class_weights=w), 0
            )[0],
            SPEC,
            imbalanced_images,
        )[0, 4]
        for w in (None, weights)
    )
    assert (plain, balanced) == pytest.approx((0.1, 0.5), abs=0.1)


def test_augmentation_is_seeded_and_keeps_the_chest_wall_on_the_left():
    images = torch.zeros(8, 1, 64, 64)
    images[..., 8:40, :24] = 0.5
    first, second = (augment_images(images, torch.Generator().manual_seed(1)) for _ in range(2))
    assert torch.equal(first, second)
    assert len({image.sum().item() for image in first}) == 8
    assert (first[..., 1].amax(dim=(1, 2)) > 0.4).all()
    assert first[..., 30:].max() == 0


def test_standardisation_is_invariant_to_brightness_and_contrast_and_keeps_the_background():
    images = to_tensor(IMAGES.pixels)
    images[..., 24:] = 0
    assert torch.allclose(
        standardise_images(images),
        standardise_images((0.5 * images + 0.1) * (images > 0)),
        atol=1e-4,
    )
    assert standardise_images(images)[..., 24:].max() == 0


def test_cosine_schedule_decays_from_the_initial_rate():
    assert [
        compute_cosine_learning_rate(1, round_number, 4) for round_number in (1, 3, 4)
    ] == pytest.approx([1, 0.5, 0.146], abs=1e-3)


@pytest.mark.parametrize("grouping", LabelGrouping)
@pytest.mark.parametrize(
    "network", ["small", "paper", "resnet18_frozen", "resnet18_frozen_two_scales"]
)
def test_initial_weights_match_their_network(network, grouping):
    spec = ModelSpec(
        network, Normalisation(0, 1), 1, 256, target=PredictionTarget(grouping=grouping)
    )
    assert (
        build_model(build_initial_weights(spec, 0), spec).copy_weights().keys()
        == build_initial_weights(spec, 1).keys()
    )
