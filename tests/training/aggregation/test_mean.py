import numpy as np
import pytest

from tests.training.examples import are_weights_equal
from training.aggregation.mean import compute_weighted_mean


def build_update(*values):
    return {"w": np.array(values, np.float32)}


def test_mean_is_weighted_by_image_count():
    mean = compute_weighted_mean(iter([(build_update(0, 8), 3), (build_update(4, 0), 1)]))
    assert mean["w"].tolist() == [1, 6]
    assert mean["w"].dtype == np.float32


def test_mean_of_one_update_is_exact():
    weights = build_update(0.1, -1e-20, 3e38)
    assert are_weights_equal(compute_weighted_mean([(weights, 457)]), weights)


@pytest.mark.parametrize("updates", [[], [(build_update(1), 0)]])
def test_zero_total_weight_is_rejected(updates):
    with pytest.raises(ValueError, match="at least one"):
        compute_weighted_mean(updates)
