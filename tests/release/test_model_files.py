"""Test that model files of release 0.2.1 produce the same predictions with the current code."""

import json

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
from safetensors import safe_open

from preprocessing.pipeline import process
from preprocessing.settings import Settings
from tests.release.archives import load_json
from tests.release.command_line import get_command_output, parse_json_lines
from tests.release.comparison import assert_preserved

PREDICTIONS = load_json("predictions.json")
TOLERANCE = 1e-4  # The absolute tolerance for probabilities.


def predict_samples(model_file, fixture_directory):
    sample_directory = fixture_directory / "inputs" / "samples"
    return parse_json_lines(get_command_output("predict", model_file, sample_directory))


def read_metadata(model_file):
    with safe_open(model_file, framework="numpy") as file:
        return file.metadata()


@pytest.mark.parametrize("name", PREDICTIONS)
def test_predictions_are_preserved(fixture_directory, name):
    actual = predict_samples(
        fixture_directory / "models" / f"{name}.safetensors", fixture_directory
    )
    assert_preserved(PREDICTIONS[name], actual, tolerance=TOLERANCE)


def test_predictions_depend_on_the_last_stage_of_the_backbone(fixture_directory, tmp_path):
    model_file = fixture_directory / "models" / "pretrained.safetensors"
    tensors = safetensors.numpy.load_file(model_file)
    tensors["backbone.stages.3.1.second.weight"] *= 1.05
    safetensors.numpy.save_file(
        tensors, tmp_path / "changed.safetensors", read_metadata(model_file)
    )
    actual = predict_samples(tmp_path / "changed.safetensors", fixture_directory)
    with pytest.raises(AssertionError, match="probabilities"):
        assert_preserved(PREDICTIONS["pretrained"], actual, tolerance=TOLERANCE)


@pytest.mark.parametrize("name", ["small", "pretrained"])
def test_onnx_model_reproduces_the_recorded_probabilities(fixture_directory, tmp_path, name):
    model_file = fixture_directory / "models" / f"{name}.safetensors"
    get_command_output("onnx", model_file, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    metadata = json.loads(session.get_modelmeta().custom_metadata_map["mammofed"])
    assert_preserved(json.loads(read_metadata(model_file)["mammofed"]), metadata)

    lines = [line for line in PREDICTIONS[name] if "probabilities" in line]
    settings = Settings(size=metadata["input_size"])
    sample_directory = fixture_directory / "inputs" / "samples"
    images = np.stack([process(sample_directory / line["file"], settings).image for line in lines])
    inputs = {"images": (images[:, None] / 65535).astype(np.float32)}
    (actual,) = session.run(["probabilities"], inputs)
    expected = [list(line["probabilities"].values()) for line in lines]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-3)
