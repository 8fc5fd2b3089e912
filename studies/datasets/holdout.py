"""Filter out the patients that a model has seen, before the model is evaluated."""

from collections.abc import Mapping, Sequence

from federation.formats.manifest import ManifestRow
from studies.datasets.identity import PatientResolver


def select_unseen_rows[Key](
    candidates: Mapping[Key, list[ManifestRow]],
    *,
    seen: Sequence[list[ManifestRow]],
    resolver: PatientResolver,
) -> dict[Key, list[ManifestRow]]:
    """Return `candidates` without the images of any patient who has an image in `seen`.

    Each list of rows is one split of one manifest. `resolver` must cover all their hospitals.
    """
    for rows in (*seen, *candidates.values()):
        resolver.link_rows(rows)
    seen_patients = {resolver.get_patient_key(row.image) for rows in seen for row in rows}
    return {
        key: [row for row in rows if resolver.get_patient_key(row.image) not in seen_patients]
        for key, rows in candidates.items()
    }
