from dataclasses import replace

import pytest
from pydantic import ValidationError

from federation.formats.manifest import parse_manifest
from training.outcomes import BIRADS

IMAGE, PATIENT = "a" * 20, "b" * 20
# A manifest in the format of release 0.2.1.
STORED_MANIFEST = (
    '{"pipeline":{"version":1,"size":256,"harmonised":true},'
    f'"splits":{{"test":[["{IMAGE}","{PATIENT}",5,3]]}}}}'
).encode()


def test_manifest_without_an_outcome_is_birads_and_keeps_its_bytes():
    manifest = parse_manifest(STORED_MANIFEST)
    assert manifest.outcome == BIRADS
    assert manifest.model_dump_json().encode() == STORED_MANIFEST
    assert manifest.get_inference_images() == [IMAGE]


def test_other_outcome_round_trips_and_bounds_the_labels():
    manifest = parse_manifest(STORED_MANIFEST)
    renamed = manifest.model_copy(update={"outcome": replace(BIRADS, name="other")})
    assert parse_manifest(renamed.model_dump_json().encode()) == renamed

    two_classes = replace(BIRADS, classes=("no", "yes"), positive_classes=("yes",))
    invalid = manifest.model_copy(update={"outcome": two_classes})
    with pytest.raises(ValidationError, match="label 5; expected at most 2"):
        parse_manifest(invalid.model_dump_json().encode())


def test_newer_version_is_rejected():
    with pytest.raises(ValidationError, match="version"):
        parse_manifest(b'{"version":2,' + STORED_MANIFEST[1:])
