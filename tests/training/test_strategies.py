"""Check each strategy against its paper's equations, evaluated directly or by autograd."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.training.examples import CONFIG, SPEC, build_spotted_images
from training.local import build_initial_weights, train_weights
from training.strategies import fedadam, fedprox


def build_weights(value):
    return {"w": np.array([value], np.float32)}


def test_fedadam_follows_reddi_et_al_over_two_rounds():
    weights, state = fedadam.apply_adam_step(
        build_weights(1), build_weights(3), {}, learning_rate=0.1
    )
    m, v = 0.1 * 2, 0.99 * 1e-6 + 0.01 * 4
    x = 1 + 0.1 * m / (v**0.5 + 1e-3)
    assert weights["w"] == pytest.approx(x)

    weights, _ = fedadam.apply_adam_step(weights, build_weights(0), state, learning_rate=0.1)
    m, v = 0.9 * m - 0.1 * x, 0.99 * v + 0.01 * x**2
    assert weights["w"] == pytest.approx(x + 0.1 * m / (v**0.5 + 1e-3))


def test_proximal_gradient_matches_autograd():
    weights, global_weights = (
        torch.tensor([1.0, -2.0], requires_grad=True),
        torch.tensor([0.5, 1.0]),
    )
    (0.3 / 2 * (weights - global_weights).norm() ** 2).backward()
    assert fedprox.compute_proximal_gradient(
        weights.detach(), global_weights, 0.3
    ).tolist() == pytest.approx(weights.grad.tolist())


def test_fedprox_reduces_drift_from_the_global_model():
    initial_weights = build_initial_weights(SPEC, 0)

    def compute_drift(mu):
        config = replace(CONFIG, epochs=5, proximal_mu=mu)
        trained, _ = train_weights(initial_weights, SPEC, build_spotted_images(24), config, 0)
        return sum(((trained[name] - initial_weights[name]) ** 2).sum() for name in initial_weights)

    assert compute_drift(1) < 0.7 * compute_drift(0)
