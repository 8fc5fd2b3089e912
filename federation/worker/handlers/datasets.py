"""The images of a job's manifest, subject to this hospital's policy and catalog."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from federation.formats.manifest import Split, parse_manifest
from federation.protocol import FailureCode
from federation.worker.attempt import Attempt
from federation.worker.errors import JobError
from federation.worker.handlers.repository_indexing import import_new_bundles
from federation.worker.store.database import CatalogEntry, Store
from federation.worker.store.pixel_cache import ensure_pixels_cached
from preprocessing.settings import PIPELINE_VERSION, Settings


@dataclass(frozen=True)
class StoreDataset:
    """Reads from the store one batch at a time, so that memory does not grow with the dataset."""

    entries: Sequence[CatalogEntry]
    read_array: Callable[[str], NDArray[Any] | None]  # The argument is a content hash.

    def __len__(self) -> int:
        return len(self.entries)

    def load_batch(self, indices: Sequence[int]) -> NDArray[Any]:
        arrays = []
        for index in indices:
            entry = self.entries[index]
            array = self.read_array(entry.content_hash)
            if array is None:
                raise JobError(
                    FailureCode.IMAGES_GONE, "An image of the dataset is no longer in the store."
                )
            arrays.append(array)
        return np.stack(arrays)


@dataclass(frozen=True)
class LabelledStoreDataset(StoreDataset):
    labels: Sequence[int]


class DatasetLoader:
    def __init__(self, manifest_sha256: str, attempt: Attempt, store: Store) -> None:
        self._attempt, self._store = attempt, store
        if attempt.site.settings.is_repository:
            import_new_bundles(attempt, store)
        self._manifest = parse_manifest(attempt.fetch_file(manifest_sha256).read_bytes())
        self.outcome = self._manifest.outcome
        pipeline = self._manifest.pipeline
        if pipeline.version != PIPELINE_VERSION:
            raise JobError(
                FailureCode.PIPELINE_MISMATCH,
                f"The job needs pipeline version {pipeline.version}; this worker has "
                f"{PIPELINE_VERSION}.",
            )
        self.pipeline_settings = Settings(size=pipeline.size, harmonise=pipeline.harmonised)

    def load_split(self, split: Split) -> LabelledStoreDataset:
        """Return the dataset of `split`. Raises `JobError` if it has fewer than `min_patients`."""
        rows = self._manifest.splits.get(split, [])
        entries = self._get_entries([row.image for row in rows], f"the {split} split")
        # Counted from this hospital's own records, since the manifest is not trusted.
        patient_count = len({entry.patient for entry in entries})
        min_patients = self._attempt.site.settings.min_patients
        if patient_count < max(min_patients, 1):
            raise JobError(
                FailureCode.TOO_FEW_PATIENTS,
                f"The {split} split has {patient_count} patients; min_patients is {min_patients}.",
            )
        self._preprocess_entries(entries)
        return LabelledStoreDataset(entries, self._read_pixels, [row.label for row in rows])

    def load_unlabelled_images(self) -> StoreDataset:
        entries = self._get_entries(self._manifest.get_inference_images(), "the inference job")
        self._preprocess_entries(entries)
        return StoreDataset(entries, self._read_pixels)

    def _get_entries(self, pseudonyms: list[str], description: str) -> list[CatalogEntry]:
        entries = [entry for pseudonym in pseudonyms if (entry := self._store.get_entry(pseudonym))]
        missing_count = len(pseudonyms) - len(entries)
        if missing_count:
            raise JobError(
                FailureCode.IMAGES_GONE,
                f"{missing_count} images of {description} are not in the store.",
            )
        return entries

    def _preprocess_entries(self, entries: list[CatalogEntry]) -> None:
        image_directory = self._attempt.site.settings.images
        ensure_pixels_cached(
            entries,
            image_directory,
            self.pipeline_settings,
            self._store,
            self._attempt.report_progress,
        )

    def _read_pixels(self, content_hash: str) -> NDArray[Any] | None:
        return self._store.get_pixels(content_hash, self.pipeline_settings)
