"""Selection and preparation of the images that `mammofed export` writes for a repository."""

import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from pathlib import Path

from filelock import FileLock, Timeout

from federation.common.errors import SetupError
from federation.formats.bundle import (
    BUNDLE_SUFFIX,
    BundleExport,
    BundleImage,
    BundlePipeline,
    serialise_bundle,
)
from federation.formats.worker_settings import WorkerSettings
from federation.worker.config import load_config
from federation.worker.egress import open_store_for_egress, record_export, write_bundle
from federation.worker.errors import JobError
from federation.worker.privacy.opt_outs import apply_opt_outs
from federation.worker.privacy.pseudonyms import Pseudonymiser
from federation.worker.store.bundle_files import delete_temporary_bundles, prune_bundle
from federation.worker.store.database import CatalogEntry, Store
from federation.worker.store.pixel_cache import ensure_pixels_cached
from federation.worker.store.scanning import ProgressCallback
from preprocessing.filesystem import list_directory
from preprocessing.reasons import Reason
from preprocessing.settings import PIPELINE_VERSION, Settings

LOCK_FILE = "export.lock"
_EXPORTED_AT_KEY = "exported at"
MAX_PIXELS_PER_BUNDLE = 2**25


def export_images(
    *,
    data_directory: Path,
    output_directory: Path,
    pipeline_config: Settings,
    include_unmasked: bool,
    report_progress: ProgressCallback,
) -> int:
    """Write the masked images to `output_directory` as bundles, and return the image count.

    With `include_unmasked`, mammograms that have an uncertain mask are exported too. This
    hospital's earlier bundles for `pipeline_config` are replaced, and withdrawn images are removed
    from its other bundles.
    """
    settings = load_config(data_directory).settings
    try:
        lock = FileLock(data_directory / LOCK_FILE, timeout=0).acquire()
    except Timeout:
        raise SetupError("Another export is running. Wait until it has finished.") from None
    with lock, open_store_for_egress(data_directory, settings) as store:
        exporter = _Exporter(store, output_directory)
        # Until a new store is indexed, an image that is absent from it may not be withdrawn.
        if store.has_catalog():
            exporter.prune_bundles()
        entries = [
            entry
            for entry in store.list_entries()
            if entry.is_cleaned or (include_unmasked and _is_mammogram(entry, store))
        ]
        if not entries:
            raise SetupError(
                "There are no images to export. Run `mammofed worker` to index the images first."
            )
        try:
            ensure_pixels_cached(entries, settings.images, pipeline_config, store, report_progress)
        except JobError as error:
            raise SetupError(f"{error} Index the images again before exporting.") from None
        image_count = exporter.write_bundles(entries, pipeline_config)
        exporter.prune_bundles()  # A patient may have opted out in the meantime.
        return image_count


class _Exporter:
    """This hospital's bundles in `output_directory`."""

    def __init__(self, store: Store, output_directory: Path) -> None:
        self._store, self._directory = store, output_directory
        self._hospital = Pseudonymiser(store.data_directory).compute_pseudonym("hospital")

    def prune_bundles(self) -> None:
        """Remove every image that is not in the catalog from bundles and temporary files."""
        delete_temporary_bundles(self._directory, self._hospital)
        available_images = set(self._list_available_images())
        for path in list_directory(self._directory, f"{self._hospital}-*{BUNDLE_SUFFIX}"):
            try:
                prune_bundle(path, available_images)
            # No repository can read this bundle, and it may contain a withdrawn image.
            except ValueError:
                path.unlink()

    def write_bundles(self, entries: Sequence[CatalogEntry], pipeline_config: Settings) -> int:
        size, key = pipeline_config.size, pipeline_config.key
        pipeline = BundlePipeline(
            version=PIPELINE_VERSION, size=size, harmonised=pipeline_config.harmonise
        )
        self._directory.mkdir(parents=True, exist_ok=True)
        prefix = f"{self._hospital}-{key}.part"
        stale_paths = set(list_directory(self._directory, f"{prefix}*{BUNDLE_SUFFIX}"))
        description = f"{len(entries):,} images ({key}) to {self._directory}"
        data_directory = self._store.data_directory
        record_export(
            data_directory, self._load_settings(), description, 2 * len(entries) * size**2
        )
        exported_at_ns = self._allocate_timestamp()
        image_count = 0
        batches = batched(entries, max(1, MAX_PIXELS_PER_BUNDLE // size**2), strict=False)
        for index, batch in enumerate(batches):
            self._apply_opt_outs()
            export = BundleExport(
                hospital=self._hospital,
                exported_at_ns=exported_at_ns,
                available_images=None if index else self._list_available_images(),
            )
            images = list(_load_images(batch, pipeline_config, self._store))
            path = self._directory / f"{prefix}{index:05}{BUNDLE_SUFFIX}"
            content = serialise_bundle(pipeline, images, export)
            write_bundle(data_directory, self._load_settings(), path, content)
            stale_paths.discard(path)
            image_count += len(images)
        for path in stale_paths:
            path.unlink()
        return image_count

    def _apply_opt_outs(self) -> None:
        apply_opt_outs(self._store.data_directory, self._load_settings(), self._store)

    def _load_settings(self) -> WorkerSettings:
        """Return the current settings. `mammofed opt-out` may change them during an export."""
        return load_config(self._store.data_directory).settings

    def _list_available_images(self) -> list[str]:
        self._apply_opt_outs()
        return [entry.image for entry in self._store.list_entries()]

    def _allocate_timestamp(self) -> int:
        """Return the current time, or a value after the last export's if that is later."""
        timestamp = max(time.time_ns(), int(self._store.get_state(_EXPORTED_AT_KEY) or 0) + 1)
        self._store.set_state(_EXPORTED_AT_KEY, str(timestamp).encode())
        return timestamp


def _load_images(
    entries: Iterable[CatalogEntry], pipeline_config: Settings, store: Store
) -> Iterator[BundleImage]:
    for entry in entries:
        pixels = store.get_pixels(entry.content_hash, pipeline_config)
        if pixels is not None:  # An opt-out or a concurrent index job can delete an image.
            yield BundleImage(entry.image, entry.patient, pixels)


def _is_mammogram(entry: CatalogEntry, store: Store) -> bool:
    metadata = store.get_metadata(entry.content_hash, Settings())
    if metadata is None or not metadata.has_image:
        return False
    return all(finding.reason != Reason.NOT_A_MAMMOGRAM for finding in metadata.findings)
