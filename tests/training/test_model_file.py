import hashlib
import json

import numpy as np
import pytest
import safetensors.numpy

from tests.training.examples import SPEC, are_weights_equal
from training.model_file import (
    ModelFileError,
    load_model,
    load_tensors,
    save_model,
    serialise_checkpoint,
    serialise_model,
    serialise_spec,
    serialise_tensors,
    validate_weights,
)

WEIGHTS = {"w": np.arange(6, dtype=np.float32).reshape(2, 3), "b": np.ones(2, np.float32)}


def build_model_file(tensors=WEIGHTS, **changes):
    return safetensors.numpy.save(
        tensors, {"mammofed": json.dumps(json.loads(serialise_spec(SPEC)) | changes)}
    )


def test_model_file_round_trips(tmp_path):
    (tmp_path / "model").write_bytes(serialise_model(WEIGHTS, SPEC))
    weights, spec = load_model(tmp_path / "model")
    assert are_weights_equal(weights, WEIGHTS)
    assert spec == SPEC


def test_serialisation_is_independent_of_tensor_order_and_layout():
    rearranged = {"b": WEIGHTS["b"], "w": np.asfortranarray(WEIGHTS["w"])}
    assert serialise_model(rearranged, SPEC) == serialise_model(WEIGHTS, SPEC)


INVALID_FILES = {
    "empty": (b"", "not a valid safetensors file"),
    "truncated": (build_model_file()[:-4], "not a valid safetensors file"),
    "foreign": (safetensors.numpy.save(WEIGHTS), "no key 'mammofed'"),
    "not JSON": (safetensors.numpy.save(WEIGHTS, {"mammofed": "{"}), "malformed"),
    "no normalisation": (build_model_file(normalisation=None), "malformed"),
    "zero scale": (
        build_model_file(normalisation={"offset": 0, "scale": 0, "per_image": False}),
        "out of range",
    ),
    "huge input": (build_model_file(input_size=10**6), "out of range"),
    "unknown task": (build_model_file(task="future"), "Upgrade mammofed"),
    "malformed outcome": (build_model_file(outcome={"name": "density"}), "malformed"),
    "float64": (build_model_file({"w": np.zeros(2)}), "F64"),
}


@pytest.mark.parametrize(("content", "message"), INVALID_FILES.values(), ids=INVALID_FILES)
def test_invalid_file_raises_a_descriptive_error(tmp_path, content, message):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(ModelFileError, match=message):
        load_model(tmp_path / "model")


def test_missing_file_raises_a_descriptive_error(tmp_path):
    with pytest.raises(ModelFileError, match="cannot be opened"):
        load_model(tmp_path / "absent")


@pytest.mark.parametrize(
    ("update", "message"),
    [
        ({"w": WEIGHTS["w"]}, "lack tensor 'b'"),
        (WEIGHTS | {"x": WEIGHTS["b"]}, "'x' is unknown"),
        (WEIGHTS | {"b": np.ones(3, np.float32)}, "shape"),
        (WEIGHTS | {"b": np.ones(2)}, "float64"),
        (WEIGHTS | {"b": np.array([1, np.nan], np.float32)}, "not finite"),
        (WEIGHTS | {"b": np.array([1, np.inf], np.float32)}, "not finite"),
    ],
)
def test_mismatched_or_non_finite_update_is_rejected(update, message):
    with pytest.raises(ModelFileError, match=message):
        validate_weights(update, WEIGHTS)


def test_every_changed_byte_is_detected(tmp_path):
    path = tmp_path / "model"
    save_model(WEIGHTS, SPEC, path)
    content = path.read_bytes()
    assert content == serialise_model(WEIGHTS, SPEC)
    for index in range(len(content)):
        for value in {0, content[index] ^ 1} - {content[index]}:
            path.write_bytes(content[:index] + bytes([value]) + content[index + 1 :])
            try:
                weights, spec = load_model(path)
            except ModelFileError:
                continue
            # Only a change of the checksum's own key is harmless.
            assert are_weights_equal(weights, WEIGHTS), index
            assert spec == SPEC, index


def build_trained_weights():
    generator = np.random.default_rng(0)
    shapes = {
        "backbone.stem.weight": (8, 1, 7, 7),
        "backbone.stem.bias": (8,),
        "head.centre": (128,),
        "head.linear.weight": (2, 128),
    }
    return {name: generator.random(shape, np.float32) + 1 for name, shape in shapes.items()}


@pytest.mark.parametrize(
    ("name", "zeroed_range"),
    [
        ("backbone.stem.weight", slice(100, 104)),
        ("backbone.stem.weight", slice(40, 200)),
        ("backbone.stem.weight", slice(None)),
        ("head.linear.weight", slice(100, 164)),
    ],
)
def test_zeroed_range_is_detected_without_a_checksum(tmp_path, name, zeroed_range):
    weights = build_trained_weights()
    weights[name].reshape(-1)[zeroed_range] = 0
    (tmp_path / "model").write_bytes(serialise_checkpoint(weights, SPEC))
    with pytest.raises(ModelFileError, match=f"damaged: tensor '{name}'"):
        load_model(tmp_path / "model")


def test_zeros_that_training_produces_are_accepted_without_a_checksum(tmp_path):
    weights = build_trained_weights()
    weights["backbone.stem.weight"][3] = 0
    weights["head.centre"][:] = 0
    weights["head.linear.weight"][:, 10:20] = 0
    (tmp_path / "model").write_bytes(serialise_checkpoint(weights, SPEC))
    assert are_weights_equal(load_model(tmp_path / "model")[0], weights)


def test_content_addressed_tensors_must_match_their_name(tmp_path):
    content = serialise_tensors(WEIGHTS)
    path = tmp_path / hashlib.sha256(content).hexdigest()
    path.write_bytes(content)
    assert are_weights_equal(load_tensors(path), WEIGHTS)
    path.write_bytes(content[:-4] + bytes(4))
    with pytest.raises(ModelFileError, match="is damaged"):
        load_tensors(path)
