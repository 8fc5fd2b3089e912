"""Disclosure control for every score that a worker computes from predictions and sends.

No score describes fewer patients than the hospital's minimum, and no row of a matrix or histogram
describes one patient, either alone or as the difference of two results for one model.
"""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from federation import protocol
from federation.worker.privacy.score_ledger import ScoreRequest, open_score_ledger
from federation.worker.store.database import CatalogEntry
from training.evaluation import disclosure, metrics, scoring
from training.evaluation.counts import (
    Estimate,
    EvaluationCounts,
    MissingReason,
    Probabilities,
    Scores,
    SliceMetrics,
    Suppression,
)
from training.evaluation.disclosure import DisclosurePolicy, Observation, ScoredSet
from training.trainers.base import Evaluation
from training.trainers.table import TRAINERS

log = logging.getLogger(__name__)

SliceAttribute = Literal["scanner", "view"]
SLICE_ATTRIBUTES: tuple[SliceAttribute, ...] = ("scanner", "view")
IMAGE_KEY_LENGTH = 20
_WITHHELD_ESTIMATE = Estimate(None, None, None, MissingReason.SMALL_CLASS)

Slices = dict[SliceAttribute, dict[str, SliceMetrics]]


@dataclass(frozen=True)
class ReleasedScores:
    """The scores to send: `validation` for a validation split, else `report` and `slices`."""

    suppression: Suppression | None
    validation: Scores | None = None
    report: EvaluationCounts | None = None
    slices: Slices = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)  # Engine-defined.


@dataclass(frozen=True)
class _Slice:
    observations: ScoredSet
    metric_names: set[str]


class ScoreGate:
    """A disclosure filter. Callers evaluate the images at `indices`, then call `release_scores`."""

    def __init__(
        self,
        request: protocol.ModelRequest,
        entries: Sequence[CatalogEntry],
        labels: Sequence[int],
        *,
        data_directory: Path,
        policy: DisclosurePolicy,
    ) -> None:
        self._request, self._entries, self._labels = request, entries, labels
        self._data_directory, self._policy = data_directory, policy
        target = request.target
        positive_labels = target.outcome.positive_labels
        # An engine receives the labels, so its metrics can distinguish the labels of one output.
        has_own_metrics = TRAINERS[request.trainer.name].has_own_metrics
        classes = labels if has_own_metrics else target.get_output_indices(labels)
        self._index_by_image = {
            entry.pixel_hash[:IMAGE_KEY_LENGTH]: index for index, entry in enumerate(entries)
        }
        observations = {
            Observation(image, classes[index], labels[index] in positive_labels): (
                entries[index].patient
            )
            for image, index in sorted(self._index_by_image.items())
        }
        self._observations, self._with_confusion = disclosure.select_observations(
            observations, policy
        )
        self.indices = sorted(self._get_indices(self._observations))

    def release_scores(self, evaluation: Evaluation) -> ReleasedScores:
        """Return the disclosable scores of `evaluation`, after recording them in the ledger."""
        ledger_request = self._build_ledger_request(evaluation.probabilities)
        with open_score_ledger(self._data_directory) as ledger:
            earlier_sets = ledger.list_earlier_sets(ledger_request)
            scored_set = self._select_scored_set(earlier_sets)
            is_complete = scored_set == self._observations
            if not scored_set or (evaluation.probabilities is None and not is_complete):
                log.warning(
                    "The scores are withheld: these images differ too little from a set on which "
                    "this model was scored before; min_patients is %d.",
                    self._policy.min_patients,
                )
                return ReleasedScores(Suppression(MissingReason.OVERLAP, len(self._entries)))
            slices = {}
            if evaluation.probabilities is not None:
                slices = self._select_slices(scored_set, earlier_sets)
            slice_sets = [item.observations for item in slices.values()]
            ledger.record_release(ledger_request, [scored_set, *slice_sets])

        suppressed_count = len(self._entries) - (len(scored_set) if self._with_confusion else 0)
        released = ReleasedScores(
            Suppression(MissingReason.SMALL_CLASS, suppressed_count) if suppressed_count else None,
            # An engine's metrics are opaque, and cover every image that it received.
            metrics=evaluation.metrics if is_complete and self._with_confusion else {},
        )
        probabilities = evaluation.probabilities
        if probabilities is None:
            return released
        has_histogram = self._with_confusion or metrics.AUC_KEY in disclosure.list_safe_metrics(
            scored_set, earlier_sets, self._policy
        )
        if not isinstance(self._request, protocol.TestRequest):
            scores = self._compute_scores(scored_set, probabilities, has_histogram=has_histogram)
            return replace(released, validation=scores)
        if not has_histogram:
            scores = self._compute_scores(scored_set, probabilities, has_histogram=False)
            report = EvaluationCounts(
                scores, disclosure.count_patients(scored_set), [], [], [], None
            )
            return replace(released, report=report)
        threshold = self._request.threshold
        return replace(
            released,
            report=self._compute_counts(scored_set, probabilities, threshold),
            slices=self._compute_slice_metrics(slices, probabilities, threshold),
        )

    def _build_ledger_request(self, probabilities: Probabilities | None) -> ScoreRequest:
        indices = self._get_indices(self._observations)
        slice_names = [
            [getattr(self._entries[index], attribute) for index in indices]
            for attribute in self._list_slice_attributes()
        ]
        description = (list(self._observations), slice_names, self._policy)
        if probabilities is not None:
            probabilities = self._select_rows(probabilities, self._observations)
        return ScoreRequest(
            key=hashlib.sha256(ascii(description).encode()).hexdigest(),
            model=self._request.model,
            images=[observation.image for observation in self._observations],
            probabilities=probabilities,
        )

    def _select_scored_set(self, earlier_sets: list[ScoredSet]) -> ScoredSet | None:
        """Return the images to score, or None if no score can be released after `earlier_sets`."""
        scored_set, policy = self._observations, self._policy
        if disclosure.has_small_difference(scored_set, earlier_sets, policy):
            return None
        if self._with_confusion:
            scored_set = disclosure.remove_single_patient_differences(
                scored_set, earlier_sets, policy
            )
        is_too_small = disclosure.count_patients(scored_set) < policy.min_patients
        if is_too_small or disclosure.has_small_difference(scored_set, earlier_sets, policy):
            return None
        return scored_set

    def _list_slice_attributes(self) -> tuple[SliceAttribute, ...]:
        is_test = isinstance(self._request, protocol.TestRequest)
        return SLICE_ATTRIBUTES if is_test and self._with_confusion else ()

    def _select_slices(
        self, scored_set: ScoredSet, earlier_sets: list[ScoredSet]
    ) -> dict[tuple[SliceAttribute, str], _Slice]:
        slices: dict[tuple[SliceAttribute, str], _Slice] = {}
        for attribute in self._list_slice_attributes():
            sets_by_name = defaultdict[str, ScoredSet](dict)
            for observation, patient in scored_set.items():
                entry = self._entries[self._index_by_image[observation.image]]
                sets_by_name[getattr(entry, attribute)][observation] = patient
            other_sets = [*earlier_sets, *(item.observations for item in slices.values())]
            metrics_by_name = disclosure.select_slice_metrics(
                scored_set, sets_by_name, other_sets, self._policy
            )
            for name, metric_names in metrics_by_name.items():
                slices[attribute, name] = _Slice(sets_by_name[name], metric_names)
        return slices

    def _compute_scores(
        self, scored_set: ScoredSet, probabilities: Probabilities, *, has_histogram: bool
    ) -> Scores:
        labels = [self._labels[index] for index in self._get_indices(scored_set)]
        rows = self._select_rows(probabilities, scored_set)
        scores = scoring.compute_scores(labels, rows, self._request.target)
        if not self._with_confusion:
            scores = scoring.remove_confusion(scores)
        return scores if has_histogram else replace(scores, auc=None, score_histogram=[])

    def _compute_counts(
        self, scored_set: ScoredSet, probabilities: Probabilities, threshold: float
    ) -> EvaluationCounts:
        # The seed is a hash of the pixels, so samples are paired and the hub cannot compute it.
        image_keys = "".join(observation.image for observation in scored_set)
        return scoring.compute_evaluation_counts(
            [self._labels[index] for index in self._get_indices(scored_set)],
            self._select_rows(probabilities, scored_set),
            self._request.target,
            list(scored_set.values()),
            int.from_bytes(hashlib.sha256(image_keys.encode()).digest()),
            threshold=threshold,
            with_confusion=self._with_confusion,
        )

    def _compute_slice_metrics(
        self,
        slices: dict[tuple[SliceAttribute, str], _Slice],
        probabilities: Probabilities,
        threshold: float,
    ) -> Slices:
        results: Slices = {attribute: {} for attribute in SLICE_ATTRIBUTES}
        for (attribute, name), item in slices.items():
            counts = self._compute_counts(item.observations, probabilities, threshold)
            estimates = metrics.compute_estimates(metrics.compute_metrics(counts, threshold))
            estimates |= dict.fromkeys(estimates.keys() - item.metric_names, _WITHHELD_ESTIMATE)
            results[attribute][name] = SliceMetrics(
                len(item.observations), counts.patient_count, estimates
            )
        return results

    def _get_indices(self, scored_set: ScoredSet) -> list[int]:
        return [self._index_by_image[observation.image] for observation in scored_set]

    def _select_rows(self, probabilities: Probabilities, scored_set: ScoredSet) -> Probabilities:
        """Return the rows for `scored_set` of `probabilities`, which follows `self.indices`."""
        row_by_index = {index: row for row, index in enumerate(self.indices)}
        return probabilities[[row_by_index[index] for index in self._get_indices(scored_set)]]
