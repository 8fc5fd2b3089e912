import json
from dataclasses import asdict

import numpy as np
import pytest
from sklearn import metrics

from training.evaluation.scoring import compute_scores
from training.outcomes import BIRADS


def build_one_hot(predictions):
    return np.eye(5, dtype=np.float32)[np.array(predictions) - 1]


@pytest.mark.parametrize("present_labels", [BIRADS.labels, (1, 2, 5)])
def test_scores_agree_with_scikit_learn(present_labels):
    rng = np.random.default_rng(0)
    labels = rng.choice(present_labels, 80)
    probabilities = rng.dirichlet(np.ones(5), 80).astype(np.float32)
    predictions = probabilities.argmax(axis=1) + 1

    scores = compute_scores(labels.tolist(), probabilities)
    assert scores.image_count == 80
    assert (
        scores.confusion
        == metrics.confusion_matrix(labels, predictions, labels=BIRADS.labels).tolist()
    )
    assert [scores.loss, scores.f1_weighted, scores.f1_macro, scores.auc] == (
        pytest.approx(
            [
                metrics.log_loss(labels, probabilities, labels=BIRADS.labels),
                metrics.f1_score(labels, predictions, average="weighted"),
                metrics.f1_score(labels, predictions, average="macro"),
                metrics.roc_auc_score(labels >= 4, probabilities[:, 3:].sum(axis=1)),
            ]
        )
    )


def test_majority_predictor_scores_exactly_the_baseline():
    scores = compute_scores([2, 2, 2, 5], build_one_hot([2, 2, 2, 2]))
    assert scores.f1_weighted == scores.majority_f1_weighted == pytest.approx(3 / 4 * 6 / 7)
    assert scores.f1_macro == scores.majority_f1_macro == pytest.approx(1 / 2 * 6 / 7)


@pytest.mark.parametrize("labels", [[1, 3], [4, 5]])
def test_single_sided_labels_have_no_auc_and_serialise_to_json(labels):
    scores = asdict(compute_scores(labels, build_one_hot([2, 2])))
    assert scores["auc"] is None
    assert json.loads(json.dumps(scores, allow_nan=False)) == scores


@pytest.mark.parametrize(
    ("labels", "probabilities", "message"),
    [
        ([], np.zeros((0, 5)), "no images"),
        ([0], build_one_hot([1]), "BI-RADS 0"),
        ([1, 2], build_one_hot([1]), "shape"),
        ([1], np.full((1, 5), np.nan), "not finite"),
    ],
)
def test_invalid_input_raises_a_descriptive_error(labels, probabilities, message):
    with pytest.raises(ValueError, match=message):
        compute_scores(labels, probabilities)
