"""`mammofed worker` with training and prediction stubbed out.

Arguments: DATA_DIRECTORY HOSPITAL_INDEX.
"""

import sys
from typing import Any

import numpy as np

from benchmarks.peers import common
from federation.cli import main
from training.model_file import Weights
from training.trainers.network import NetworkTrainer

DATA_DIRECTORY, HOSPITAL_INDEX = sys.argv[1:]


def simulate_training(weights: Weights, *_: Any) -> tuple[Weights, float]:
    common.record_timestamp("training")
    delta, _ = common.get_hospital_update(int(HOSPITAL_INDEX))
    return {name: tensor + delta for name, tensor in weights.items()}, 1.0


def simulate_prediction(weights: Weights, spec: Any, images: Any, *_: Any) -> np.ndarray:
    return np.full((len(images.labels), 5), 0.2, np.float32)


if __name__ == "__main__":
    NetworkTrainer.train_weights = staticmethod(simulate_training)
    NetworkTrainer.predict_probabilities = staticmethod(simulate_prediction)
    main(["worker", "--threads", "1", "--home", DATA_DIRECTORY])
