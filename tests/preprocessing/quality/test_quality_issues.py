"""Quality issues of phantoms with and without an injected defect."""

import numpy as np
import pytest

from preprocessing.phantoms import faults
from preprocessing.phantoms.anatomy import BreastAnatomy, draw_breast
from preprocessing.pipeline import process
from preprocessing.reasons import Reason
from tests.preprocessing.mammograms import write_raster

SEEDS_AND_VIEWS = [(seed, view) for seed in range(3) for view in ("CC", "MLO")]


def generate_phantom(seed, view):
    rng = np.random.default_rng(seed)
    return draw_breast(BreastAnatomy.from_rng(rng), view, rng), rng


def process_flipped_image(image, directory):
    """Preprocess `image` flipped horizontally, so that only source-coordinate boxes match."""
    return process(write_raster(directory / "a.png", image[:, ::-1].clip(0, 1)))


@pytest.mark.parametrize(("seed", "view"), SEEDS_AND_VIEWS)
def test_image_without_defects_is_not_flagged(tmp_path, seed, view):
    breast, _ = generate_phantom(seed, view)
    assert process_flipped_image(breast.pixels, tmp_path).reasons == ()


@pytest.mark.parametrize(("seed", "view"), SEEDS_AND_VIEWS)
@pytest.mark.parametrize(
    ("add_object", "reason"),
    [(faults.add_implant, Reason.SUSPECTED_IMPLANT), (faults.add_clips, Reason.SUSPECTED_CLIPS)],
)
def test_implant_or_clips_are_flagged_with_bounding_box(tmp_path, add_object, reason, seed, view):
    breast, rng = generate_phantom(seed, view)
    modified_pixels = add_object(breast, rng).pixels
    (issue,) = process_flipped_image(modified_pixels, tmp_path).findings
    assert issue.reason is reason
    object_mask = (modified_pixels - breast.pixels > 0.1)[:, ::-1]
    height, width = object_mask.shape
    left, top, right, bottom = np.multiply(issue.box, (width, height, width, height)).astype(int)
    assert object_mask[top:bottom, left:right].mean() > 2 * object_mask.mean()


@pytest.mark.parametrize(
    ("inject_defect", "expected_phrases"),
    [
        (faults.truncate_readout, ["lost behind", "runs off"]),
        (faults.overexpose_image, ["overexposed"]),
        (lambda image, _: image * 0.08, ["underexposed"]),
        (lambda image, _: image * 0, ["blank"]),
        (lambda image, rng: rng.random(image.shape), ["noise"]),
    ],
)
def test_bad_scan_detail_identifies_the_defect(tmp_path, inject_defect, expected_phrases):
    breast, rng = generate_phantom(0, "CC")
    result = process_flipped_image(inject_defect(breast.pixels, rng), tmp_path)
    details = {issue.reason: issue.detail for issue in result.findings}
    assert any(phrase in details[Reason.BAD_SCAN] for phrase in expected_phrases)
