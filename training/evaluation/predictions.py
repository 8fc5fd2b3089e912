"""The decision rule from a model's probabilities to a prediction, and its public format."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from training.outcomes import LabelGrouping, PredictionTarget


def compute_positive_scores(
    probabilities: NDArray[np.floating[Any]], target: PredictionTarget
) -> NDArray[np.float64]:
    """Return each row's sum of `probabilities` over the positive classes of `target`."""
    scores = probabilities[:, target.positive_outputs].sum(axis=1)
    return np.asarray(scores, np.float64)


def decide_outputs(
    probabilities: NDArray[np.floating[Any]], target: PredictionTarget, threshold: float
) -> NDArray[np.intp]:
    """Return the predicted output index of each row of `probabilities`.

    `threshold` decides between positive and negative. The prediction is the most probable output
    on that side.
    """
    is_positive = compute_positive_scores(probabilities, target) >= threshold
    is_positive_output = np.isin(np.arange(target.output_count), target.positive_outputs)
    is_candidate = is_positive[:, None] == is_positive_output
    return np.asarray(np.where(is_candidate, probabilities, -np.inf).argmax(axis=1))


def format_prediction(
    probabilities: NDArray[np.floating[Any]], target: PredictionTarget, threshold: float
) -> dict[str, Any]:
    """Return the predicted class, `probabilities` by class, and whether that class is positive.

    The class is keyed by the outcome's `name`, and the boolean by its `positive_name`. A single
    class with a numeric name is returned as an integer.
    """
    output_names = target.output_names
    output_index = int(decide_outputs(probabilities[None], target, threshold)[0])
    predicted_name = output_names[output_index]
    is_numeric = target.grouping == LabelGrouping.MULTICLASS and predicted_name.isdecimal()
    return {
        target.outcome.name: int(predicted_name) if is_numeric else predicted_name,
        "probabilities": dict(zip(output_names, probabilities.tolist(), strict=True)),
        target.outcome.positive_name: output_index in target.positive_outputs,
    }
