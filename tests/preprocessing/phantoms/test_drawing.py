import cv2
import numpy as np
import pytest

from preprocessing.phantoms import faults
from preprocessing.phantoms.anatomy import BreastAnatomy, draw_breast
from preprocessing.phantoms.lesions import Lesion, add_lesion


@pytest.fixture(params=range(6))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture(params=["CC", "MLO"])
def breast(request, rng):
    return draw_breast(BreastAnatomy.from_rng(rng), request.param, rng)


def test_breast_is_one_component_at_the_left_edge_on_a_zero_background(breast):
    label_count, _ = cv2.connectedComponents(breast.mask.astype(np.uint8))
    assert label_count == 2  # Two components: the air and the breast.
    assert breast.mask[:, 0].mean() > 0.6
    assert not breast.mask[:, -100:].any()
    assert not breast.pixels[~breast.mask].any()


def test_lesions_implants_and_clips_brighten_only_the_breast(breast, rng):
    changed = [add_lesion(breast, Lesion.from_rng(birads, rng), rng) for birads in (0, 2, 3, 4, 5)]
    for modified_breast in [
        *changed,
        faults.add_implant(breast, rng),
        faults.add_clips(breast, rng),
    ]:
        added = modified_breast.pixels - breast.pixels
        assert added.min() == 0
        assert added.max() > 0.08
        assert not added[~breast.mask].any()
        assert modified_breast.pixels.max() <= 1


def test_birads_1_adds_no_lesion(breast, rng):
    assert np.array_equal(add_lesion(breast, Lesion.from_rng(1, rng), rng).pixels, breast.pixels)


def test_label_is_drawn_outside_the_breast_mask(breast):
    changed = faults.burn_label(breast.pixels, "LMLO", on_left=False) != breast.pixels
    assert changed.sum() > 200
    assert not changed[breast.mask].any()


def test_film_scan_has_fog_and_bright_borders(breast, rng):
    film = faults.simulate_film_scan(breast.pixels, rng)
    assert 0.03 < np.median(film[~breast.mask]) < 0.15
    assert film[[0, -1]].min() > 0.9
