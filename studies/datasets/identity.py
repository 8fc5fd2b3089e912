"""Resolve the images of one patient across current and former patient ids.

An image's pseudonym derives from its pixels, so it identifies the content. A patient's pseudonym
derives from an id in the hospital's label table, which can change.
"""

from collections.abc import Collection, Iterable

from federation.formats.manifest import ManifestRow
from studies.catalog.models import Image
from studies.datasets.disjoint_sets import DisjointSets
from studies.datasets.models import PatientLink


def get_linked_pseudonyms(hospital_ids: Collection[int]) -> Iterable[tuple[str, str]]:
    """Return pairs of image or patient pseudonyms at `hospital_ids` that denote one patient.

    The members may be from different hospitals, as for one image that two hospitals store.
    """
    return PatientLink.objects.filter(hospital__in=hospital_ids).values_list("source", "target")


class PatientResolver:
    """Groups the images of `hospital_ids`, including withdrawn ones, by patient."""

    def __init__(self, hospital_ids: Collection[int]) -> None:
        images = Image.objects.filter(hospital__in=hospital_ids)
        self._patient_by_image = dict(images.values_list("pseudonym", "patient"))
        self._patients = DisjointSets[str]()
        for source, target in get_linked_pseudonyms(hospital_ids):
            self._patients.merge_sets(self._get_patient(source), self._get_patient(target))

    def get_patient_key(self, image: str) -> str:
        """Return the key of the patient of `image`. `link_rows` can change the key."""
        return self._patients.find_root(self._get_patient(image))

    def link_rows(self, rows: Iterable[ManifestRow]) -> None:
        """Group the images that have the same patient in `rows`, which are from one dataset.

        The pseudonym itself is not followed, since its id may now denote another patient.
        """
        first_patients: dict[str, str] = {}
        for row in rows:
            current_patient = self._get_patient(row.image)
            first_patient = first_patients.setdefault(row.patient, current_patient)
            if first_patient != current_patient:
                self._patients.merge_sets(first_patient, current_patient)

    def _get_patient(self, pseudonym: str) -> str:
        """Return the patient in the record of the image `pseudonym`, or else `pseudonym` itself."""
        return self._patient_by_image.get(pseudonym, pseudonym)
