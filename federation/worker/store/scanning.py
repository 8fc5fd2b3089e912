"""Synchronisation of the store with the image directory. Each content hash is preprocessed once."""

import hashlib
import logging
import os
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from federation.worker.config import RECEIVED_DIRECTORY
from federation.worker.store.database import FileRecord, PreprocessingMetadata, Store
from federation.worker.store.histograms import compute_image_histograms
from federation.worker.store.scanned_files import ScannedFile
from preprocessing.batch import find_images, process_many
from preprocessing.filesystem import list_directory, open_regular_file
from preprocessing.io.source import MAX_FILE_BYTES
from preprocessing.reasons import Unreadable
from preprocessing.result import PipelineResult
from preprocessing.settings import Settings

log = logging.getLogger(__name__)

# The arguments are the completed count and the total count.
ProgressCallback = Callable[[int, int], None]

LOG_INTERVAL_SECONDS = 2
MAX_PREPROCESSING_PASSES = 3
# The coarsest timestamp resolution. A newer file may change without a change to its timestamps.
TIMESTAMP_RESOLUTION_NS = 2 * 10**9
# The machine, rather than the file, can cause these errors, so every scan retries such a file.
TRANSIENT_READ_ERRORS = (Unreadable.NO_ACCESS, Unreadable.DECODER_CRASHED)


def find_image_paths(image_directory: Path, data_directory: Path) -> list[Path]:
    """Return the images in `image_directory`, followed by the images received from the PACS."""
    received_directory = data_directory / RECEIVED_DIRECTORY
    if received_directory.is_relative_to(image_directory):
        return find_images(image_directory)
    received_paths = list_directory(received_directory, "*.dcm")
    return find_images(image_directory) + received_paths


def list_files(
    image_directory: Path, store: Store, report_progress: ProgressCallback
) -> list[FileRecord]:
    """Return a record for each image file. Only files that are new or modified are hashed."""
    known_files = store.get_files_by_path()
    paths = find_image_paths(image_directory, store.data_directory)
    files, touched_files = [], []
    for path in paths:
        file = _get_file_record(path, image_directory, known_files)
        files.append(file)
        known_file = known_files.get(file.path)
        if file is not known_file:  # Hashing is slow, so allow cancellation.
            report_progress(0, len(paths))
            if known_file and known_file.content_hash == file.content_hash:
                touched_files.append(file)
    store.update_files(touched_files)
    return files


def preprocess_new_files(
    files: list[FileRecord], image_directory: Path, store: Store, report_progress: ProgressCallback
) -> list[ScannedFile]:
    """Preprocess the `files` without a result in `store`; return all files with their metadata.

    A file that has changed since it was hashed is returned with its new record. A file that changes
    repeatedly is omitted.
    """
    pipeline_config = Settings()
    metadata_by_hash = {
        content_hash: metadata
        for content_hash, metadata in store.get_metadata_by_hash(pipeline_config).items()
        if metadata.unreadable not in TRANSIENT_READ_ERRORS
    }
    files_by_path = {file.path: file for file in files}
    for pass_index in range(MAX_PREPROCESSING_PASSES):
        new_files_by_hash = {
            file.content_hash: file
            for file in files_by_path.values()
            if file.content_hash not in metadata_by_hash
        }
        new_files = list(new_files_by_hash.values())
        if pass_index and not new_files:
            break
        log.info("Indexing %d files, of which %d are new or changed.", len(files), len(new_files))

        logged_at = time.monotonic()
        completed_count = len(files) - len(new_files)
        paths = [image_directory / file.path for file in new_files]
        with closing(process_many(paths, pipeline_config)) as results:
            for file, (path, result) in zip(new_files, results, strict=True):
                current_file = _get_file_record(path, image_directory, files_by_path)
                files_by_path[file.path] = current_file
                if _is_unchanged(file, current_file):
                    metadata = metadata_by_hash[file.content_hash] = _extract_metadata(result)
                    store.save_result(current_file, pipeline_config, metadata, result.image)
                completed_count += 1
                report_progress(completed_count, len(files))
                if time.monotonic() - logged_at > LOG_INTERVAL_SECONDS:
                    log.info("Indexed %d of %d files.", completed_count, len(files))
                    logged_at = time.monotonic()
    return [
        (file, metadata_by_hash[file.content_hash])
        for file in files_by_path.values()
        if file.content_hash in metadata_by_hash
    ]


def _is_unchanged(file: FileRecord, current_file: FileRecord) -> bool:
    """Return whether `current_file` matches `file`.

    The timestamps are compared too, because a file may have been modified and then reverted.
    """
    has_same_ctime = abs(file.ctime_ns) in (0, abs(current_file.ctime_ns))
    return has_same_ctime and file[:4] == current_file[:4]


def _extract_metadata(result: PipelineResult) -> PreprocessingMetadata:
    return PreprocessingMetadata(
        result.header,
        result.findings,
        result.unreadable,
        result.pixel_hash,
        result.measures,
        has_image=result.image is not None,
        inverted=result.inverted,
        histograms=compute_image_histograms(result),
    )


def _get_file_record(
    path: Path, image_directory: Path, known_files: dict[str, FileRecord]
) -> FileRecord:
    """Return the record of `path` in `known_files` if size and timestamps match, or else hash it.

    The ctime of a recently modified file is negated, so that the next call hashes the file again.
    """
    stored_path = path.as_posix().removeprefix(image_directory.as_posix().rstrip("/") + "/")
    try:
        file_stat = path.stat()
        size, mtime_ns, ctime_ns = file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ctime_ns
        known_file = known_files.get(stored_path)
        if known_file and (known_file.size, known_file.mtime_ns) == (size, mtime_ns):
            if known_file.ctime_ns == ctime_ns:
                return known_file
            if not known_file.ctime_ns:
                return known_file._replace(ctime_ns=ctime_ns)
        if abs(time.time_ns() - ctime_ns) < TIMESTAMP_RESOLUTION_NS:
            ctime_ns = -ctime_ns
        if size <= MAX_FILE_BYTES:
            with open_regular_file(path) as stream:
                content_hash = hashlib.file_digest(stream, "sha256").hexdigest()
            return FileRecord(stored_path, size, mtime_ns, content_hash, ctime_ns)
    except OSError:
        pass  # The pipeline reports the error when it reads the file.
    placeholder_hash = hashlib.sha256(b"unread:" + os.fsencode(stored_path)).hexdigest()
    return FileRecord(stored_path, -1, -1, placeholder_hash)
