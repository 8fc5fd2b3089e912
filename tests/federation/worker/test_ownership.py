"""The images that belong to an opted-out patient, after a sequence of label tables."""

import pytest

from federation.worker.store.ownership import ObservedImage, extend_history, find_patient_images


def build_history(*tables):
    """Return the ownership history after `tables`, each a string of `image=patient` pairs.

    An image's hash is also its path.
    """
    history = []
    for table in tables:
        pairs = [pair.split("=") for pair in table.split()]
        images = [ObservedImage(image, image, [("patient", owner)]) for image, owner in pairs]
        history = extend_history(history, images)
    return history


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        pytest.param(["a=1 b=1 c=2", "a= b= c=2"], "ab", id="rows deleted"),
        pytest.param(["a=1 c=2", "c=2", "a= c=2"], "a", id="file removed and returned"),
        pytest.param(["a=1 c=2", "a=7 b=7 c=2", "a= b= c=2"], "ab", id="new id, new image"),
        pytest.param(["a=1 b=1", "a=1 b=7 c=7"], "abc", id="new id for one exam"),
        pytest.param(["a=7 b=7 c=2", "a=1 b=1 c=2", "a= b= c=2"], "ab", id="listed by new id"),
        pytest.param(["a=7 b=7 c=2", "a= b=1 c=2"], "ab", id="row deleted, then new id"),
        pytest.param(["a=7 b=7", "b=8", "b=1"], "ab", id="file removed, then two new ids"),
        pytest.param(["a=7 b=7 c=7", "a= b=1 c=7"], "b", id="row deleted, old id in use"),
        pytest.param(["a=7 b=7 c=7", "a= b=1 c=2"], "b", id="row deleted, id split"),
        pytest.param(["a=1 b=2 c=3", "a=2 b=2 c=3"], "ab", id="ids merged"),
        pytest.param(["a=1 b=1 c=2", "a=1 b=2 c=2"], "ab", id="one image corrected"),
        pytest.param(["a=1 b=1 b=2 c=2"], "ab", id="copy under another patient"),
        pytest.param(["001_L.jpg= 2_1.jpg="], ["001_L.jpg"], id="id only in the name"),
        pytest.param(["a= c=2"], "a", id="unmatched entry, image without an id"),
        pytest.param(["a= b=1"], "b", id="matched entry, image without an id"),
        pytest.param(["1.jpg=", "1.jpg=2"], "", id="name overruled by the table"),
    ],
)
def test_find_patient_images_returns_the_expected_hashes(tables, expected):
    assert find_patient_images(build_history(*tables), {"1"}) == set(expected)


def test_image_without_an_id_inherits_the_owner_of_its_path():
    history = extend_history(build_history("a=1"), [ObservedImage("saved again", "a", [])])
    assert find_patient_images(history, {"1"}) == {"a", "saved again"}


def test_placeholder_in_the_header_does_not_link_patients():
    images = [
        ObservedImage(image, image, [("patient", owner), ("header", "ANON")])
        for image, owner in ("a1", "b2")
    ]
    assert find_patient_images(extend_history([], images), {"1"}) == {"a"}
