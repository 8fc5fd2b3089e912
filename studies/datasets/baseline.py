"""The uncurated baseline of a dataset version: its images as they were before curation."""

from federation.formats.manifest import ManifestRow
from studies.curation.selection import Selection
from studies.datasets.manifests import read_manifest
from studies.datasets.models import DatasetPartition
from studies.datasets.split_history import Splits


def load_uncurated_rows(partition: DatasetPartition, splits: Splits) -> list[ManifestRow]:
    """Return the uncurated rows of `partition`, whose manifest has `splits`, with current ids.

    Images that the hospital has withdrawn since are omitted.
    """
    if partition.uncurated_manifest_hash:
        rows = read_manifest(partition.uncurated_manifest_hash).splits["train"]
    else:
        rows = _reconstruct_uncurated_rows(partition, splits)
    present_images = partition.hospital.images.filter(is_present=True)
    patient_by_image = dict(present_images.values_list("pseudonym", "patient"))
    return [
        row._replace(patient=patient_by_image[row.image])
        for row in rows
        if row.image in patient_by_image
    ]


def _reconstruct_uncurated_rows(partition: DatasetPartition, splits: Splits) -> list[ManifestRow]:
    """Return the rows of `splits`, plus the excluded images indexed no later than those rows.

    Release 0.2.1 stored no uncurated manifest. Primary keys are in order of first indexing.
    """
    row_by_image = {row.image: row for rows in splits.values() for row in rows}
    records = partition.hospital.images.order_by("position").values_list("pk", "pseudonym")
    pk_by_image = {image: pk for pk, image in records}
    last_pk = max((pk_by_image.get(image, 0) for image in row_by_image), default=0)
    selection = Selection(partition.dataset.study, curated=False)
    images = selection.get_included_images([partition.hospital_id]).filter(pk__lte=last_pk)
    for image, patient, label in images.values_list("pseudonym", "patient", "label"):
        row_by_image.setdefault(image, ManifestRow(image, patient, label))
    return [row_by_image[image] for image in pk_by_image if image in row_by_image]
