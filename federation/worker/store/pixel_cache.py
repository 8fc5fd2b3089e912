"""On-demand preprocessing for a run or an export whose pipeline settings are not the default."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from federation.protocol import FailureCode
from federation.worker.errors import JobError
from federation.worker.store import settling
from federation.worker.store.database import CatalogEntry, Store
from federation.worker.store.scanning import ProgressCallback
from preprocessing.batch import process_many
from preprocessing.filesystem import is_directory
from preprocessing.reasons import Unreadable
from preprocessing.settings import Settings


def ensure_pixels_cached(
    entries: Sequence[CatalogEntry],
    image_directory: Path,
    pipeline_config: Settings,
    store: Store,
    report_progress: ProgressCallback,
) -> None:
    """Preprocess each of `entries` that has no pixels for `pipeline_config` in `store`.

    An index job stores pixels only for the default settings. Raises `JobError` if a file's pixels
    have changed since that job.
    """
    uncached_entries = [
        entry for entry in entries if not store.has_pixels(entry.content_hash, pipeline_config)
    ]
    if any(not entry.path for entry in uncached_entries):  # A repository has no originals.
        raise JobError(FailureCode.IMAGES_GONE, f"No bundle has the size {pipeline_config.size}.")
    arguments = image_directory, pipeline_config, store, report_progress
    if absent_entries := _preprocess_entries(uncached_entries, *arguments):
        timeout = settling.MISSING_DIRECTORY_TIMEOUT_SECONDS
        if is_directory(image_directory):
            timeout = settling.EMPTY_DIRECTORY_TIMEOUT_SECONDS
        settling.wait_for_files(
            [image_directory / entry.path for entry in absent_entries],
            lambda: report_progress(0, len(absent_entries)),
            timeout,
        )
        if absent_entries := _preprocess_entries(absent_entries, *arguments):
            path = image_directory / absent_entries[0].path
            raise JobError(FailureCode.IMAGES_GONE, f"{path} cannot be opened.")


def _preprocess_entries(
    entries: Sequence[CatalogEntry],
    image_directory: Path,
    pipeline_config: Settings,
    store: Store,
    report_progress: ProgressCallback,
) -> list[CatalogEntry]:
    """Store the pixels of `entries`, and return the entries whose file cannot be opened."""
    absent_entries = []
    paths = [image_directory / entry.path for entry in entries]
    with closing(process_many(paths, pipeline_config)) as results:
        for index, (entry, (path, result)) in enumerate(zip(entries, results, strict=True)):
            if result.unreadable == Unreadable.NO_ACCESS:
                absent_entries.append(entry)
            elif result.image is None or result.pixel_hash != entry.pixel_hash:
                raise JobError(
                    FailureCode.IMAGES_GONE, f"{path} has changed since the last index job."
                )
            else:
                store.save_pixels(entry.content_hash, pipeline_config, result.image)
            report_progress(index + 1, len(entries))
    return absent_entries
