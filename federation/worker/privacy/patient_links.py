"""The relations between pseudonyms that the hub needs to assign a patient to a single split."""

from collections.abc import Sequence

from federation.protocol import PatientLinks
from federation.worker.privacy.disclosure import IndexedImage
from federation.worker.privacy.pseudonyms import Pseudonymiser
from preprocessing.labels.patient_lists import normalise_patient_id
from preprocessing.reasons import Reason


def build_patient_links(
    images: Sequence[IndexedImage], pseudonymiser: Pseudonymiser
) -> PatientLinks:
    """Return the links among `images`, in which each original precedes its duplicates."""
    patient_ids = {image.patient_pseudonym: image.label.patient for image in images}
    normalised_patients = {}
    for patient, patient_id in patient_ids.items():
        normalised_id = normalise_patient_id(patient_id)
        if normalised_id and normalised_id != patient_id:
            normalised_patients[patient] = pseudonymiser.compute_pseudonym(
                "patient", "id", normalised_id
            )

    original_by_hash: dict[str, str] = {}
    originals = {}
    for image in images:
        # Unrelated patients can share other images, such as a blank report page.
        if image.metadata.pixel_hash and Reason.NOT_A_MAMMOGRAM not in image.reasons:
            original = original_by_hash.setdefault(image.metadata.pixel_hash, image.pseudonym)
            if original != image.pseudonym:
                originals[image.pseudonym] = original
    return PatientLinks(normalised_patients=normalised_patients, originals=originals)
