import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

from federation.commands.predict import predict_outcomes
from preprocessing.phantoms import write_hospital
from preprocessing.pipeline import process
from preprocessing.settings import PIPELINE_VERSION, Settings
from tests.training.examples import SPEC
from training.data.datasets import InMemoryDataset
from training.local import build_initial_weights, predict_probabilities
from training.model_file import serialise_model

WEIGHTS = build_initial_weights(SPEC, 0)
CURRENT_SPEC = replace(SPEC, pipeline_version=PIPELINE_VERSION, input_size=64)


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    directory = tmp_path_factory.mktemp("hospital")
    write_hospital(directory, "phantom-east", seed=0, patient_count=2)
    (directory / "broken.dcm").write_bytes(b"not an image")
    return directory


@pytest.fixture
def invoke_predict(tmp_path):
    def invoke_command(model, path):
        (tmp_path / "model.safetensors").write_bytes(model)
        return CliRunner().invoke(
            predict_outcomes, [str(tmp_path / "model.safetensors"), str(path)]
        )

    return invoke_command


def test_output_has_one_line_per_image_and_no_prediction_if_excluded(invoke_predict, hospital):
    result = invoke_predict(serialise_model(WEIGHTS, CURRENT_SPEC), hospital)
    assert result.exit_code == 0, result.output
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    excluded = [line for line in lines if line["status"] == "excluded"]
    predicted = [line for line in lines if line not in excluded]

    assert [line["reasons"][0] for line in excluded] == ["unreadable"] + ["implant"] * 4
    assert all(line.keys() == {"file", "status", "reasons"} for line in excluded)
    assert len(predicted) == 4
    for line in predicted:
        image = process(hospital / line["file"], Settings(size=64)).image
        (expected,) = predict_probabilities(
            WEIGHTS, CURRENT_SPEC, InMemoryDataset(image[None], [1])
        )
        assert line["probabilities"] == pytest.approx(dict(zip("12345", expected, strict=True)))
        assert line["birads"] == expected.argmax() + 1


INVALID_MODELS = {
    "newer": (
        replace(CURRENT_SPEC, pipeline_version=PIPELINE_VERSION + 1),
        WEIGHTS,
        "Upgrade mammofed",
    ),
    "older": (
        replace(CURRENT_SPEC, pipeline_version=PIPELINE_VERSION - 1),
        WEIGHTS,
        "Train it again",
    ),
    "unknown network": (replace(CURRENT_SPEC, architecture="future"), WEIGHTS, "Upgrade mammofed"),
    "no weights": (CURRENT_SPEC, {}, "another network"),
}


@pytest.mark.parametrize(
    ("spec", "weights", "message"), INVALID_MODELS.values(), ids=INVALID_MODELS
)
def test_invalid_model_exits_with_a_descriptive_error(
    invoke_predict, hospital, spec, weights, message
):
    result = invoke_predict(serialise_model(weights, spec), hospital)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


def test_directory_without_images_exits_with_a_descriptive_error(invoke_predict, tmp_path):
    result = invoke_predict(serialise_model(WEIGHTS, CURRENT_SPEC), tmp_path)
    assert result.exit_code == 1
    assert "contains no DICOM" in result.stderr
