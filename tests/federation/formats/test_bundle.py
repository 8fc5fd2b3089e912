import json

import numpy as np
import pytest
import safetensors.numpy

from federation.formats.bundle import BundleImage, BundlePipeline, read_bundle, serialise_bundle

IMAGE = BundleImage("a" * 20, "b" * 20, np.arange(32 * 32, dtype=np.uint16).reshape(32, 32))
PIPELINE = BundlePipeline(version=3, size=32, harmonised=True)
VERSION_1_HEADER = {
    "pipeline": {"version": 3, "size": 32, "harmonised": True},
    "patients": {"a" * 20: "b" * 20},
}


def encode_bundle(pixels=IMAGE.pixels, **header_overrides):
    header_json = json.dumps(VERSION_1_HEADER | header_overrides, separators=(",", ":"))
    return safetensors.numpy.save({IMAGE.image_pseudonym: pixels}, {"mammofed": header_json})


def test_writer_produces_version_1_bytes():
    assert serialise_bundle(PIPELINE, [IMAGE]) == encode_bundle()


@pytest.mark.parametrize("header_overrides", [{}, {"version": 1}])
def test_version_1_is_read_with_or_without_a_version_key(tmp_path, header_overrides):
    path = tmp_path / "east.bundle"
    path.write_bytes(encode_bundle(**header_overrides))
    ((pipeline, image),) = read_bundle(path)
    assert pipeline == PIPELINE
    np.testing.assert_equal(image, IMAGE)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        pytest.param(encode_bundle(version=2), "format version is 2; expected 1", id="version"),
        pytest.param(encode_bundle(IMAGE.pixels[:16]), r"shape \[16, 32\]", id="shape"),
        pytest.param(b"text", "header", id="not-safetensors"),
    ],
)
def test_invalid_bundle_raises_value_error(tmp_path, content, expected_message):
    path = tmp_path / "east.bundle"
    path.write_bytes(content)
    with pytest.raises(ValueError, match=expected_message):
        list(read_bundle(path))
