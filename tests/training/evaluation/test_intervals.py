import math

import numpy as np
import pytest

from benchmarks.intervals import MIN_COVERAGE, Scenario, measure_coverage
from training.evaluation import metrics
from training.evaluation.counts import MissingReason
from training.evaluation.scoring import compute_evaluation_counts
from training.outcomes import LabelGrouping, PredictionTarget


def compute_estimates(positive_count, detected_count, images_per_patient=1):
    """Score 20 negative patients, all predicted correctly, and `positive_count` positive ones."""
    patients = np.arange(20 + positive_count).repeat(images_per_patient)
    labels = np.where(patients < positive_count, 5, 1).tolist()
    probabilities = np.eye(2, dtype=np.float32)[(patients < detected_count).astype(int)]
    target = PredictionTarget(grouping=LabelGrouping.BINARY)
    counts = compute_evaluation_counts(labels, probabilities, target, patients.tolist(), 0)
    return metrics.compute_estimates(metrics.compute_metrics(counts, 0.5))


@pytest.mark.parametrize(
    ("patient_count", "images_per_patient"), [(3, 1), (5, 4), (10, 2), (25, 1)]
)
def test_sensitivity_interval_covers_every_true_value(patient_count, images_per_patient):
    estimates = [
        compute_estimates(patient_count, count, images_per_patient)["sensitivity"]
        for count in range(patient_count + 1)
    ]
    for truth in np.linspace(0.005, 0.995, 199):
        coverage = sum(
            math.comb(patient_count, count) * truth**count * (1 - truth) ** (patient_count - count)
            for count, estimate in enumerate(estimates)
            if estimate.low <= truth <= estimate.high
        )
        assert coverage >= MIN_COVERAGE, truth


def test_perfect_model_has_intervals_that_narrow_with_more_patients():
    few, many = compute_estimates(5, 5), compute_estimates(100, 100)
    assert 0.4 < few["sensitivity"].low < 0.6 < 0.95 < many["sensitivity"].low < 0.98
    assert all(estimate.low is None or estimate.low < 0.95 for estimate in few.values())


def test_missing_interval_has_a_reason():
    estimates = compute_estimates(2, 1)
    assert all((estimate.low is None) == bool(estimate.reason) for estimate in estimates.values())
    assert estimates["sensitivity"].reason == MissingReason.FEW_PATIENTS
    assert estimates["calibration_error"].reason == MissingReason.BIASED


def test_simulated_intervals_cover_the_truth_for_every_metric_and_column():
    coverages = measure_coverage(Scenario(40, 10, 2.8), trial_count=40, seed=3)
    printed = {key: item for key, item in coverages.items() if item.printed_count >= 20}
    assert len({column for column, _ in printed}) == 6
    assert len({name for _, name in printed}) == 7
    assert [key for key, item in printed.items() if item.fraction < MIN_COVERAGE] == []
