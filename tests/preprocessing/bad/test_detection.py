"""The mask contains only the breast, or the image is flagged `uncertain_mask`."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from preprocessing.batch import find_images
from preprocessing.pipeline import process
from preprocessing.reasons import Reason, Status
from preprocessing.transforms.imaging import dilate_mask
from tests.preprocessing.mammograms import compute_dice, generate_breast, write_raster

DATA_DIRECTORY = Path(__file__).parents[4] / "shared" / "data"
requires_data = pytest.mark.skipif(not DATA_DIRECTORY.is_dir(), reason="../shared/data is absent")

BREAST = generate_breast(640, 512)


@pytest.fixture
def process_image(tmp_path):
    return lambda image: process(write_raster(tmp_path / "a.png", image.clip(0, 1)))


def draw_text_mask(x, y):
    return cv2.putText(np.zeros(BREAST.shape, np.uint8), "L MLO", (x, y), 0, 1, 255, 3) > 127


def draw_box_mask(rows, columns):
    mask = np.zeros(BREAST.shape, bool)
    mask[rows, columns] = True
    return mask


def test_mask_includes_low_intensity_tissue_at_the_skin_line(process_image):
    assert process_image(BREAST).mask[BREAST > 0].mean() > 0.999


@pytest.mark.parametrize(
    "artefact",
    [
        draw_text_mask(380, 60),
        draw_box_mask(slice(20, 90), slice(380, 490)),
        ~draw_box_mask(slice(14, -20), slice(0, -12)),
    ],
    ids=["text", "plate", "border"],
)
@pytest.mark.parametrize("fog", [0, 0.15])
def test_labels_and_borders_are_masked_out(process_image, artefact, fog):
    noise = np.random.default_rng(0).normal(fog, fog / 10, BREAST.shape)
    result = process_image(np.where(artefact, 1, BREAST + noise))
    assert result.status is Status.OK
    assert not result.mask[artefact].any()
    assert compute_dice(result.mask, BREAST > 0) > 0.99


@pytest.mark.parametrize(
    "label", [draw_text_mask(240, 190), draw_box_mask(slice(150, 200), slice(240, 340))]
)
def test_mask_excludes_label_on_the_skin_line_and_includes_adjacent_tissue(process_image, label):
    result = process_image(np.where(label, 1, BREAST))
    assert not result.mask[label & (BREAST == 0)].any()
    assert result.mask[label].any() == (Reason.UNCERTAIN_MASK in result.reasons)
    assert result.mask[(BREAST > 0) & ~dilate_mask(label, 16)].mean() > 0.998


def test_text_over_tissue_is_retained_and_flagged_with_a_bounding_box(process_image):
    label = draw_text_mask(60, 330)
    result = process_image(np.where(label, 1, BREAST))
    assert result.mask[BREAST > 0].mean() > 0.999
    finding = next(f for f in result.findings if f.reason is Reason.UNCERTAIN_MASK)
    left, top, right, bottom = np.multiply(finding.box, [512, 640, 512, 640]).astype(int)
    assert label[top:bottom, left:right].any()


@pytest.mark.parametrize(
    "image",
    [
        BREAST * 0,
        BREAST * 0 + 1,
        draw_text_mask(99, 99),
        np.random.default_rng(0).random(BREAST.shape),
    ],
    ids=["black", "white", "text", "noise"],
)
def test_an_image_with_no_breast_is_uncertain(process_image, image):
    assert set(process_image(image).reasons) == {Reason.BAD_SCAN, Reason.UNCERTAIN_MASK}


@requires_data
@pytest.mark.parametrize("hospital", ["porto", "cairo-1", "cairo-2"])
def test_real_images_are_oriented_correctly_and_rarely_flagged(hospital):
    paths = find_images(DATA_DIRECTORY / "hospitals" / hospital)
    results = {path: process(path) for path in paths[:: len(paths) // 60]}
    assert not any(result.inverted for result in results.values())
    assert all(result.flipped == ("_R_" in path.name) for path, result in results.items())
    assert np.mean([result.status is not Status.OK for result in results.values()]) < 0.05


@requires_data
def test_real_masks_match_the_nonzero_pixels():
    for path in find_images(DATA_DIRECTORY / "hospitals" / "porto")[::15]:
        assert compute_dice(process(path).mask, np.asarray(Image.open(path)) > 0) > 0.99


@requires_data
def test_real_film_has_the_same_mask_in_two_codecs():
    first, second = (process(DATA_DIRECTORY / "dicom" / name) for name in ("MG1_J2KI", "MG1_JPLY"))
    assert first.reasons == second.reasons == (Reason.SCANNED_FILM,)
    assert compute_dice(first.mask, second.mask) > 0.99
