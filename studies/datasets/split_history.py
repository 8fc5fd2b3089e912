"""Store the split of each image that a study has frozen, so that later versions reuse it."""

import logging

from federation.formats.manifest import SPLITS, ManifestRow, Split
from federation.hospitals.models import Hospital
from studies.core.models import Study
from studies.datasets.manifests import ManifestError, read_manifest
from studies.datasets.models import DatasetPartition, SplitHistory

log = logging.getLogger(__name__)

Splits = dict[Split, list[ManifestRow]]


def load_split_history(study: Study, hospital: Hospital) -> Splits:
    """Return one row for each image of `hospital` that a version of `study` has in a split."""
    history = SplitHistory.objects.filter(study=study, hospital=hospital).first()
    if not history:
        return _rebuild_split_history(study, hospital)
    return {split: [ManifestRow(*row) for row in history.splits[split]] for split in SPLITS}


def save_split_history(study: Study, hospital: Hospital, splits: Splits) -> None:
    histories = SplitHistory.objects.filter(study=study, hospital=hospital)
    if not histories.update(splits=splits):
        histories.create(study=study, hospital=hospital, splits=splits)


def _rebuild_split_history(study: Study, hospital: Hospital) -> Splits:
    """Rebuild the history of `hospital` in `study` from the manifests of release 0.2.1.

    That release could move an image between splits. Such an image is assigned the earliest of its
    splits in `SPLITS`.
    """
    partitions = DatasetPartition.objects.filter(
        dataset__study=study, hospital=hospital, test_only=False
    ).order_by("dataset__version")
    rows_by_split: dict[Split, dict[str, ManifestRow]] = {split: {} for split in SPLITS}
    for manifest_hash in dict.fromkeys(partitions.values_list("manifest_hash", flat=True)):
        try:
            manifest = read_manifest(manifest_hash)
        except ManifestError as error:
            log.warning("%s Its patients keep their splits by id only.", error)
            continue
        for split, rows in manifest.splits.items():
            rows_by_split[split] |= {row.image: row for row in rows}
    history: Splits = {}
    assigned_images: set[str] = set()
    for split, row_by_image in rows_by_split.items():
        history[split] = [row for row in row_by_image.values() if row.image not in assigned_images]
        assigned_images |= row_by_image.keys()
    return history
