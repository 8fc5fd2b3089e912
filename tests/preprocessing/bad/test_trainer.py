import json

import numpy as np
import pytest
from click.testing import CliRunner

from federation.cli import main
from preprocessing.bad.trainer.dataset import AugmentedDataset
from preprocessing.bad.trainer.loading import load_examples
from preprocessing.batch import find_images
from preprocessing.pipeline import process
from preprocessing.settings import Settings
from tests.preprocessing.mammograms import compute_dice, generate_breast, write_raster


def run_cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture
def image_directory(tmp_path):
    for depth in (0.4, 0.6, 0.8):
        write_raster(tmp_path / "images" / f"{depth}.png", generate_breast(depth=depth)[:, ::-1])
    write_raster(tmp_path / "images" / "blank.png", generate_breast() * 0)
    (tmp_path / "images" / "broken.png").write_text("no image")
    return tmp_path / "images"


def test_invalid_kmeans_masks_are_rejected(image_directory):
    *valid_examples, blank, broken = load_examples(find_images(image_directory))
    assert (blank, broken) == (None, None)
    for example in valid_examples:
        assert compute_dice(example.mask > 127, example.image > 0) > 0.99
        assert example.mask[256, 0] == 255  # Reoriented, so that the chest wall is on the left.


def test_supplied_mask_is_used_unchanged(image_directory, tmp_path):
    write_raster(
        tmp_path / "masks" / "0.8.mask.png", 1.0 * (generate_breast(depth=0.4)[:, ::-1] > 0)
    )
    (example,) = filter(None, load_examples(find_images(image_directory), tmp_path / "masks"))
    assert (example.mask > 127).mean() == pytest.approx(
        (generate_breast(depth=0.4) > 0).mean(), abs=0.01
    )


def test_augmented_samples_are_seeded_and_often_contain_a_label(image_directory):
    groups = [list(filter(None, load_examples(find_images(image_directory))))]
    dataset, same_seed_dataset, other_seed_dataset = (
        AugmentedDataset(groups, sample_count=20, seed=seed) for seed in (1, 1, 2)
    )
    assert np.array_equal(dataset[3].channels, same_seed_dataset[3].channels)
    assert not np.array_equal(dataset[3].channels, other_seed_dataset[3].channels)
    assert sum(dataset[index].segmentation_target[1].any() for index in range(20)) >= 10


def test_custom_weights_are_trained_and_used_by_preprocess(image_directory, tmp_path):
    weights_path = tmp_path / "own.onnx"
    assert (
        "3 of 5 images kept"
        in run_cli("train-bad", image_directory, "--out", weights_path, "--steps", 40).output
    )
    assert weights_path.stat().st_size < 2_000_000
    assert b".py" not in weights_path.read_bytes()
    custom_result, bundled_result = (
        process(image_directory / "0.6.png", Settings(bad=bad)) for bad in (weights_path, None)
    )
    assert compute_dice(custom_result.mask, bundled_result.mask) > 0.7
    assert Settings(bad=weights_path).key != Settings().key

    assert (
        run_cli(
            "preprocess", image_directory, "--out", tmp_path / "out", "--bad", weights_path
        ).exit_code
        == 0
    )
    lines = map(json.loads, (tmp_path / "out" / "report.jsonl").read_text().splitlines())
    area = next(line for line in lines if line["file"] == "0.6.png")["measures"]["breast_area"]
    assert area == pytest.approx(custom_result.measures["breast_area"], abs=1e-4)


def test_invalid_weights_file_is_rejected_before_writing_output(image_directory, tmp_path):
    result = run_cli(
        "preprocess",
        image_directory,
        "--out",
        tmp_path / "out",
        "--bad",
        image_directory / "0.4.png",
    )
    assert "does not contain BAD weights" in result.output
    assert not (tmp_path / "out").exists()


def test_directory_without_valid_examples_is_reported(tmp_path):
    write_raster(tmp_path / "blank.png", generate_breast() * 0)
    assert "No image in" in run_cli("train-bad", tmp_path, "--out", tmp_path / "w.onnx").output
