"""Aggregate the same updates with mammofed's and Flower's strategies. Requires `flwr`.

No server is started: only the strategies' aggregation methods are called.
"""

import os
from typing import Any

import numpy as np

from training.aggregation.mean import compute_weighted_mean
from training.strategies import fedadam

ROUND_COUNT, SERVER_LEARNING_RATE, IMAGE_COUNTS = 5, 0.01, (30, 200, 75)


def main() -> None:
    os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
    from flwr import common
    from flwr.server import strategy

    rng = np.random.default_rng(0)
    initial_weights = rng.normal(size=1000).astype(np.float32)
    deltas_by_round = rng.normal(0, 0.1, (ROUND_COUNT, len(IMAGE_COUNTS), 1000)).astype(np.float32)

    def aggregate_with_flower(flower_strategy: Any) -> Any:
        weights, ok_status = initial_weights, common.Status(common.Code.OK, "")
        for round_number, deltas in enumerate(deltas_by_round, 1):
            results = [
                (
                    None,
                    common.FitRes(
                        ok_status, common.ndarrays_to_parameters([weights + delta]), image_count, {}
                    ),
                )
                for delta, image_count in zip(deltas, IMAGE_COUNTS, strict=True)
            ]
            (weights,) = common.parameters_to_ndarrays(
                flower_strategy.aggregate_fit(round_number, results, [])[0]
            )
        return weights

    def aggregate_with_mammofed(rates: list[float] | None = None, state: Any = None) -> Any:
        weights = {"w": initial_weights}
        for round_number, deltas in enumerate(deltas_by_round):
            updates = zip(
                ({"w": weights["w"] + delta} for delta in deltas), IMAGE_COUNTS, strict=True
            )
            mean = compute_weighted_mean(updates)
            weights, state = (
                fedadam.apply_adam_step(weights, mean, state, rates[round_number])
                if rates
                else (mean, {})
            )
        return weights["w"]

    flower_adam_weights = aggregate_with_flower(
        strategy.FedAdam(
            initial_parameters=common.ndarrays_to_parameters([initial_weights]),
            eta=SERVER_LEARNING_RATE,
            tau=fedadam.TAU,
        )
    )
    # Flower applies Adam's bias correction to the rate, and initialises the second moment to 0.
    steps = np.arange(2, ROUND_COUNT + 2)
    corrected_rates = (
        SERVER_LEARNING_RATE * np.sqrt(1 - fedadam.BETA_2**steps) / (1 - fedadam.BETA_1**steps)
    )
    pairs = {
        "FedAvg": (aggregate_with_mammofed(), aggregate_with_flower(strategy.FedAvg())),
        "FedProx, at the hub": (
            aggregate_with_mammofed(),
            aggregate_with_flower(strategy.FedProx(proximal_mu=0.01)),
        ),
        "FedAdam, as in the paper": (
            aggregate_with_mammofed([SERVER_LEARNING_RATE] * ROUND_COUNT, {}),
            flower_adam_weights,
        ),
        "FedAdam, with Flower's rate and start": (
            aggregate_with_mammofed(corrected_rates.tolist(), {"v.w": 0 * initial_weights}),
            flower_adam_weights,
        ),
    }
    for name, (mammofed_weights, flower_weights) in pairs.items():
        print(f"| {name} | {np.abs(mammofed_weights - flower_weights).max():.1e} |")


if __name__ == "__main__":
    main()
