"""Simulate how often each printed 95% interval contains the true value.

Test sets are drawn from a population whose metrics are known, and scored by the code that a worker
and the hub run. Coverage counts only the intervals that are printed.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import click
import numpy as np
from numpy.typing import NDArray

from training.evaluation import disclosure, intervals, metrics, scoring
from training.evaluation.counts import EvaluationCounts, Probabilities
from training.outcomes import BIRADS, LabelGrouping, PredictionTarget

MIN_COVERAGE = 0.9
MIN_PRINTED_COUNT = 50  # A coverage estimate from fewer intervals is too noisy.
POPULATION_SIZE = 40_000
SAMPLE_COUNT = 100  # Below a worker's count, for speed. It only adds noise to each variance.
POLICY = disclosure.DisclosurePolicy(min_patients=5)
THRESHOLD = 0.3
# Each class's fraction of the negatives or positives, and its position on the latent scale.
CLASS_SHARES = np.array([0.5, 0.35, 0.15, 0.6, 0.4])
CLASS_POSITIONS = np.array([-0.5, 0, 0.4, 1, 1.5])
IS_POSITIVE = np.isin(BIRADS.labels, BIRADS.positive_labels)


@dataclass(frozen=True)
class Scenario:
    patient_count: int
    positive_count: int  # The number of positive patients at the first hospital.
    separation: float  # Positive to negative distance in standard deviations; 1 is AUC 0.83.
    grouping: LabelGrouping = LabelGrouping.MULTICLASS
    max_views: int = 2  # The maximum image count per breast; the minimum is 1.
    correlation: float = 0.7  # The within-patient correlation of the model's errors.
    overconfidence: float = 1  # 1 is a calibrated model.
    baseline_noise: float = 0.5  # The scale of the baseline model's additional noise.
    is_stratified: bool = True  # If false, `positive_count` is only the expected value.

    @property
    def target(self) -> PredictionTarget:
        return PredictionTarget(grouping=self.grouping)

    @property
    def hospitals(self) -> tuple[Scenario, Scenario]:
        """Return this scenario, and one of twice the size with more positives and errors."""
        return self, replace(
            self,
            patient_count=2 * self.patient_count,
            positive_count=min(3 * self.positive_count, self.patient_count),
            separation=0.8 * self.separation,
        )


def list_scenarios() -> list[Scenario]:
    sizes = [(12, 3), (30, 5), (40, 10), (150, 50)]
    binary = LabelGrouping.BINARY
    return [
        *(Scenario(*size, value) for size, value in itertools.product(sizes, (0.5, 1.5, 2.8))),
        Scenario(30, 5, 20),
        Scenario(30, 5, 2, binary, max_views=1),
        Scenario(40, 10, 2.5, binary, correlation=1),
        Scenario(40, 10, 1.5, max_views=6, correlation=1),
        Scenario(40, 10, 1.5, max_views=4, correlation=0),
        Scenario(40, 10, 1.5, baseline_noise=0.05),
        Scenario(60, 20, 1, binary, overconfidence=5, baseline_noise=2),
        Scenario(60, 20, 0.1, binary),
        Scenario(200, 8, 1.5, is_stratified=False),
        Scenario(400, 120, 1.5, is_stratified=False),
    ]


@dataclass(frozen=True)
class Cohort:
    labels: NDArray[np.int64]
    patients: NDArray[np.int64]
    probabilities: tuple[Probabilities, Probabilities]  # The model's, then the baseline model's.


def generate_cohort(scenario: Scenario, generator: np.random.Generator, scale: int = 1) -> Cohort:
    """Return a cohort for `scenario`. Only the first of a patient's two breasts can be positive."""
    patient_count = scale * scenario.patient_count
    prevalence = scenario.positive_count / scenario.patient_count
    positive_count = scale * scenario.positive_count
    if not scenario.is_stratified:
        positive_count = generator.binomial(patient_count, prevalence)
    classes = generator.choice(3, (patient_count, 2), p=CLASS_SHARES[:3])
    classes[:positive_count, 0] = 3 + generator.choice(2, positive_count, p=CLASS_SHARES[3:])
    view_counts = generator.integers(1, scenario.max_views + 1, patient_count)
    patients = np.arange(patient_count).repeat(2 * view_counts)
    classes = classes.ravel().repeat(view_counts.repeat(2))

    errors = np.sqrt(scenario.correlation) * generator.normal(size=patient_count)[patients]
    errors += np.sqrt(1 - scenario.correlation) * generator.normal(size=len(patients))
    baseline_errors = scenario.baseline_noise * generator.normal(size=patient_count)[patients]
    positions = scenario.separation * CLASS_POSITIONS
    priors = CLASS_SHARES * np.where(IS_POSITIVE, prevalence / 2, 1 - prevalence / 2)

    def compute_posterior(observations: NDArray[np.float64]) -> Probabilities:
        logits = np.log(priors) - (observations[:, None] - positions) ** 2 / 2
        odds = np.exp(scenario.overconfidence * (logits - logits.max(axis=1, keepdims=True)))
        groups = scenario.target.label_groups
        odds = np.stack([odds[:, np.array(group) - 1].sum(axis=1) for group in groups], axis=1)
        return np.asarray(odds / odds.sum(axis=1, keepdims=True), np.float32)

    observations = positions[classes] + errors
    probabilities = (
        compute_posterior(observations),
        compute_posterior(observations + baseline_errors),
    )
    return Cohort(classes + 1, patients, probabilities)


def compute_true_values(
    labels: NDArray[np.int64], probabilities: Probabilities, target: PredictionTarget
) -> dict[str, float]:
    scores = scoring.compute_scores(labels.tolist(), probabilities, target, THRESHOLD)
    counts = EvaluationCounts(scores, 0, [0] * len(scores.score_histogram[0]), [], [], None)
    population_metrics = metrics.compute_metrics(counts, THRESHOLD)
    return {name: float(metric.samples[0]) for name, metric in population_metrics.items()}


def compute_truth(scenario: Scenario, model_index: int) -> dict[str, dict[str, float]]:
    """Return the population value of each metric for model `model_index`, by column."""
    generator, scale = np.random.default_rng(0), POPULATION_SIZE // (3 * scenario.patient_count)
    cohorts = [generate_cohort(hospital, generator, scale) for hospital in scenario.hospitals]
    labels = [cohort.labels for cohort in cohorts]
    probabilities = [cohort.probabilities[model_index] for cohort in cohorts]
    first, second, pooled = map(
        compute_true_values,
        [*labels, np.concatenate(labels)],
        [*probabilities, np.concatenate(probabilities)],
        [scenario.target] * 3,
        strict=True,
    )
    mean = {name: (first[name] + second[name]) / 2 for name in first}
    return {"hospital": first, "mean": mean, "pooled": pooled}


def score_cohort(cohort: Cohort, target: PredictionTarget, seed: int) -> list[EvaluationCounts]:
    """Return each model's counts on the images of `cohort` that pass the disclosure policy."""
    outputs = target.get_output_indices(cohort.labels.tolist())
    positive_outputs = target.positive_outputs
    observations = {
        disclosure.Observation(str(index), output, output in positive_outputs): str(patient)
        for index, (output, patient) in enumerate(zip(outputs, cohort.patients, strict=True))
    }
    scored_set, with_confusion = disclosure.select_observations(observations, POLICY)
    indices = [int(key.image) for key in scored_set]
    labels, patients = cohort.labels[indices].tolist(), cohort.patients[indices].tolist()
    return [
        scoring.compute_evaluation_counts(
            labels,
            probabilities[indices],
            target,
            patients,
            seed,
            threshold=THRESHOLD,
            with_confusion=with_confusion,
            sample_count=SAMPLE_COUNT,
        )
        for probabilities in cohort.probabilities
    ]


def simulate_metrics(
    scenario: Scenario, trial_count: int, seed: int
) -> Iterator[tuple[str, str, intervals.Metric, float]]:
    """Yield the column, name, measurement and true value of each metric in each trial."""
    truth, baseline_truth = compute_truth(scenario, 0), compute_truth(scenario, 1)
    generator = np.random.default_rng([seed, *repr(scenario).encode()])
    for _ in range(trial_count):
        hospital_counts = [
            score_cohort(
                generate_cohort(hospital, generator),
                scenario.target,
                int(generator.integers(2**62)),
            )
            for hospital in scenario.hospitals
        ]
        columns, baseline_columns = map(compute_columns, *hospital_counts, strict=True)
        for column, name in itertools.product(columns, metrics.METRIC_LABELS):
            metric, true_value = columns[column][name], truth[column][name]
            if metric.omitted:  # The metric covers a subset of the hospitals of `true_value`.
                continue
            yield column, name, metric, true_value
            if gap := intervals.compute_difference(metric, baseline_columns[column][name]):
                yield f"{column} gap", name, gap, true_value - baseline_truth[column][name]


def compute_columns(
    first: EvaluationCounts, second: EvaluationCounts
) -> dict[str, metrics.MetricSet]:
    counts = {"first": first, "second": second}
    metric_sets = {name: metrics.compute_metrics(counts[name], THRESHOLD) for name in counts}
    return {
        "hospital": metric_sets["first"],
        "mean": metrics.compute_mean_metrics(metric_sets),
        "pooled": metrics.compute_pooled_metrics(counts, THRESHOLD),
    }


@dataclass
class Coverage:
    trial_count: int = 0
    printed_count: int = 0
    covered_count: int = 0
    total_width: float = 0

    @property
    def fraction(self) -> float:
        return self.covered_count / self.printed_count


def measure_coverage(
    scenario: Scenario, trial_count: int, seed: int
) -> dict[tuple[str, str], Coverage]:
    """Return the coverage over `trial_count` trials of `scenario`, by column and metric."""
    coverages = defaultdict[tuple[str, str], Coverage](Coverage)
    for column, name, metric, true_value in simulate_metrics(scenario, trial_count, seed):
        estimate, coverage = intervals.compute_estimate(metric), coverages[column, name]
        coverage.trial_count += 1
        if estimate.low is not None and estimate.high is not None:
            coverage.printed_count += 1
            coverage.covered_count += estimate.low <= true_value <= estimate.high
            coverage.total_width += estimate.high - estimate.low
    return coverages


@click.command(help=__doc__)
@click.option("--trials", "trial_count", default=200, show_default=True, help="Per scenario.")
@click.option("--seed", default=4, show_default=True, help="Seeds 1 and 2 chose the method.")
def main(trial_count: int, seed: int) -> None:
    results = defaultdict(list)
    for scenario in list_scenarios():
        for (column, name), coverage in measure_coverage(scenario, trial_count, seed).items():
            results[name, column].append(coverage)
            if coverage.printed_count >= MIN_PRINTED_COUNT and coverage.fraction < MIN_COVERAGE:
                print(
                    f"Below {MIN_COVERAGE:.0%}: {name}, {column}: {coverage} in {scenario}",
                    flush=True,
                )
    print("| Metric | Column | Printed | Coverage | Lowest in a scenario | Mean width |")
    print("|---" * 6 + "|")
    for (name, column), coverages in sorted(results.items()):
        total = Coverage(*map(sum, zip(*(vars(item).values() for item in coverages), strict=True)))
        if not total.printed_count:
            continue
        fractions = [item.fraction for item in coverages if item.printed_count >= MIN_PRINTED_COUNT]
        print(
            f"| {metrics.METRIC_LABELS[name]} | {column} "
            f"| {total.printed_count / total.trial_count:.0%} | {total.fraction:.1%} "
            f"| {min(fractions, default=np.nan):.1%} "
            f"| {total.total_width / total.printed_count:.2f} |"
        )


if __name__ == "__main__":
    main()
