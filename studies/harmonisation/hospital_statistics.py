"""Per-hospital statistics of a study, cached in the database until one of their inputs changes."""

from functools import cached_property, partial

from pydantic import ConfigDict

from federation.common.tokens import compute_digest
from federation.formats.histograms import HistogramsRecord
from federation.hospitals.models import Hospital
from federation.runtime.cache_writes import try_cache_write
from studies.core.models import Participation, Study
from studies.curation.rules import serialize_rules
from studies.curation.selection import Selection
from studies.datasets.models import Dataset
from studies.harmonisation.image_statistics import ImageStatistics, compute_image_statistics
from studies.harmonisation.models import HospitalStatisticsCache
from training.outcomes import Outcome

MAX_WARMED_STUDIES = 20


class HospitalStatistics(ImageStatistics):
    """The cached `ImageStatistics` of `hospital`, extended with values that are not cached."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    hospital: Hospital
    outcome: Outcome
    image_count: int
    count_by_label: dict[int, int]
    histograms: HistogramsRecord | None
    test_only: bool

    @property
    def patient_count(self) -> int:
        return self.prevalence.patient_count

    @property
    def scanner_fractions(self) -> dict[str, float]:
        return {
            scanner: prevalence.image_count / self.prevalence.image_count
            for scanner, prevalence in self.prevalence_by_scanner.items()
        }

    @cached_property
    def class_fractions(self) -> dict[str, float]:
        """The fraction of the images in each class, by class name."""
        return {
            self.outcome.get_class_name(label): self.count_by_label.get(label, 0) / self.image_count
            for label in self.outcome.labels
        }


def get_hospital_statistics(selection: Selection) -> list[HospitalStatistics]:
    """Return the statistics of each hospital from which `selection` includes at least one image."""
    participations = selection.study.participations.select_related("hospital__inventory")
    participation_by_hospital = {
        participation.hospital_id: participation for participation in participations
    }
    json_by_hospital = _refresh_cache(selection, participation_by_hospital)
    hospital_statistics = []
    for selection_counts in selection.hospital_counts:
        statistics_json = json_by_hospital.get(selection_counts.hospital.pk)
        if not selection_counts.included_count or not statistics_json:
            continue
        participation = participation_by_hospital[selection_counts.hospital.pk]
        inventory = getattr(participation.hospital, "inventory", None)
        hospital_statistics.append(
            HospitalStatistics.model_construct(
                **dict(ImageStatistics.model_validate_json(statistics_json)),
                hospital=selection_counts.hospital,
                outcome=selection.outcome,
                image_count=selection_counts.included_count,
                count_by_label=selection_counts.included_by_label,
                histograms=inventory.intensity_histograms if inventory else None,
                test_only=participation.test_only,
            )
        )
    return hospital_statistics


def warm_statistics_cache() -> None:
    """Refresh the image count and statistics caches, to avoid cache misses in page requests."""
    for study in Study.objects.all()[:MAX_WARMED_STUDIES]:
        participations = study.participations.select_related("hospital")
        _refresh_cache(
            Selection(study),
            {participation.hospital_id: participation for participation in participations},
        )


def _refresh_cache(
    selection: Selection, participation_by_hospital: dict[int, Participation]
) -> dict[int, str]:
    """Recompute the stale cache rows of `selection`; return `statistics_json` by hospital id.

    Test splits use the settings of the latest dataset version, or the defaults if there is none.
    `statistics_json` is empty for a hospital with no included image.
    """
    study = selection.study
    dataset = study.datasets.first() or Dataset()
    cache_rows = {cache_row.hospital_id: cache_row for cache_row in study.statistics_cache.all()}
    is_writable = True
    for hospital_id in selection.hospitals.keys() & participation_by_hospital.keys():
        participation = participation_by_hospital[hospital_id]
        cache_key = _compute_cache_key(selection, participation, dataset)
        if hospital_id in cache_rows and cache_rows[hospital_id].cache_key == cache_key:
            continue
        statistics = compute_image_statistics(selection, participation, dataset)
        cache_rows[hospital_id] = HospitalStatisticsCache(
            study=study,
            hospital_id=hospital_id,
            cache_key=cache_key,
            statistics_json=statistics.model_dump_json() if statistics else "",
        )
        is_writable = is_writable and try_cache_write(partial(_save_row, cache_rows[hospital_id]))
    return {hospital_id: cache_row.statistics_json for hospital_id, cache_row in cache_rows.items()}


def _save_row(cache_row: HospitalStatisticsCache) -> None:
    HospitalStatisticsCache.objects.bulk_create(
        [cache_row],
        update_conflicts=True,
        unique_fields=["study", "hospital"],
        update_fields=["cache_key", "statistics_json"],
    )


def _compute_cache_key(selection: Selection, participation: Participation, dataset: Dataset) -> str:
    inputs = [
        selection.revisions[participation.hospital_id],
        serialize_rules(selection.rules, selection.outcome),
        dataset.pk,
        participation.test_only,
        participation.hospital.min_patients,
    ]
    return compute_digest(repr(inputs))
