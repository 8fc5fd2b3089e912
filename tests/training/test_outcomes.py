import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.training.examples import CONFIG, SPEC, build_spotted_images
from training.config import compute_class_weights
from training.data.datasets import InMemoryDataset
from training.evaluation.metrics import AUC_KEY, compute_metrics
from training.evaluation.predictions import format_prediction
from training.evaluation.scoring import compute_evaluation_counts
from training.local import build_initial_weights, predict_probabilities, train_weights
from training.model_file import load_model, save_model, serialise_spec
from training.outcomes import BIRADS, LabelGrouping, MergeRule, Outcome, PredictionTarget, Unit

# Unordered, and with a positive class that is not the last, unlike BI-RADS.
LESION = Outcome(
    name="lesion",
    title="Lesion type",
    description="the type of a lesion",
    classes=("none", "mass", "calcification"),
    is_ordered=False,
    positive_classes=("mass",),
    positive_name="has_mass",
    merge_rule=MergeRule.UNANIMOUS,
    unit=Unit.IMAGE,
)


def build_lesion_images(image_count, seed):
    images = build_spotted_images(image_count, seed)
    return InMemoryDataset(images.pixels, [2 if label == 5 else 1 for label in images.labels])


@pytest.mark.parametrize(
    ("grouping", "output_names"),
    [
        (LabelGrouping.MULTICLASS, ["none", "mass", "calcification"]),
        (LabelGrouping.BINARY, ["none/calcification", "mass"]),
    ],
)
def test_second_outcome_is_trained_stored_scored_and_predicted(tmp_path, grouping, output_names):
    target = PredictionTarget(LESION, grouping)
    spec = replace(SPEC, target=target)
    config = replace(CONFIG, epochs=6, class_weights=compute_class_weights({1: 20, 2: 20}, target))
    initial_weights = build_initial_weights(spec, 0)
    weights, _ = train_weights(initial_weights, spec, build_lesion_images(40, seed=1), config, 0)
    save_model(weights, spec, tmp_path / "model")
    weights, loaded_spec = load_model(tmp_path / "model")
    assert loaded_spec == spec

    images = build_lesion_images(20, seed=2)
    probabilities = predict_probabilities(weights, loaded_spec, images)
    counts = compute_evaluation_counts(images.labels, probabilities, target, range(20), seed=0)
    auc = compute_metrics(counts, threshold=0.5)[AUC_KEY].samples[0]
    assert auc == pytest.approx(roc_auc_score(np.equal(images.labels, 2), probabilities[:, 1]))
    assert auc > 0.9
    assert np.shape(counts.scores.confusion) == (len(output_names), len(output_names))

    prediction = format_prediction(probabilities[1], target, threshold=0.5)
    assert list(prediction.pop("probabilities")) == output_names
    assert prediction == {"lesion": "mass", "has_mass": True}


def test_head_trains_on_an_outcome_whose_positive_class_is_not_last():
    spec = replace(SPEC, architecture="resnet18_frozen", target=PredictionTarget(LESION))
    head = build_initial_weights(spec, 0)
    labels = [1, 2, 3] * 10
    features = np.eye(3, len(head["head.centre"]), dtype=np.float32)[np.array(labels) - 1]
    dataset = InMemoryDataset(features, labels)
    weights, _ = train_weights(head, spec, dataset, replace(CONFIG, epochs=10, batch_size=30), 0)
    mass_probabilities = predict_probabilities(weights, spec, dataset)[:3, 1]
    assert mass_probabilities.argmax() == 1


def test_default_outcome_is_omitted_from_model_metadata():
    assert "outcome" not in json.loads(serialise_spec(SPEC))
    assert SPEC.target.outcome == BIRADS


def test_birads_targets_keep_their_public_names():
    multiclass, binary = (PredictionTarget(BIRADS, grouping) for grouping in LabelGrouping)
    assert list(LabelGrouping) == ["birads", "suspicious"]
    assert (multiclass.title, binary.title) == ("BI-RADS 1 to 5", "Suspicious (4-5) or not")
    assert (multiclass.output_names, binary.output_names) == (list("12345"), ["1-3", "4-5"])


@pytest.mark.parametrize("positive_classes", [(), ("cyst",), LESION.classes])
def test_positive_classes_must_be_a_proper_subset(positive_classes):
    with pytest.raises(ValueError, match="positive_classes"):
        replace(LESION, positive_classes=positive_classes)
