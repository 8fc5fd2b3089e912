"""Find image files and run the pipeline on them in parallel."""

import os
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from operator import attrgetter
from pathlib import Path

from preprocessing.filesystem import is_directory, path_exists
from preprocessing.process_pool import ProcessPool
from preprocessing.result import PipelineResult
from preprocessing.settings import Settings

IMAGE_SUFFIXES = frozenset(
    {".dcm", ".dicom", ".dic", ".ima", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".pgm"}
)
# DICOM files can have any name, so only known non-image names are skipped.
_NON_IMAGE_NAME = re.compile(
    r"(dicomdir|readme|licen[cs]e|version|lockfile"
    r"|.*\.(csv|tsv|xls[xmb]?|ods|txt|md|rtf|docx?|pdf|jsonl?|xml|ya?ml|toml|ini|inf|cfg|log|html?"
    r"|css|js|py|sh|bat|exe|dll|jar|zip|gz|tar|7z|db|sqlite3?|md5|sha256|safetensors))",
    re.IGNORECASE,
)
# The maximum number of results that are buffered while an earlier file is still processing.
_MAX_PENDING_PER_WORKER = 16


def find_images(root: Path) -> list[Path]:
    """Return the sorted candidate image files under `root`, or `[root]` if `root` is a file."""
    if is_directory(root):
        return sorted(_walk_directory(root), key=attrgetter("parts"))
    if not path_exists(root):
        raise FileNotFoundError(f"No file or directory exists at {root}; check the path.")
    return [root]


def _walk_directory(root: Path) -> Iterator[Path]:
    visited_directories = set()  # Symlinks are followed, and may form a cycle.
    listing_errors: list[OSError] = []
    for directory, subdirectories, file_names in root.walk(
        on_error=listing_errors.append, follow_symlinks=True
    ):
        real_path = os.path.realpath(directory)
        if real_path in visited_directories:
            subdirectories.clear()
            continue
        visited_directories.add(real_path)
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        for name in file_names:
            if not name.startswith(".") and not _NON_IMAGE_NAME.fullmatch(name):
                yield directory / name
    # Yield each directory that cannot be listed, so that it is reported as unreadable.
    yield from (Path(error.filename) for error in listing_errors)


def process_many(
    paths: Sequence[Path], settings: Settings, jobs: int | None = None
) -> Generator[tuple[Path, PipelineResult]]:
    """Yield `(path, result)` in the order of `paths`, using up to `jobs` processes.

    `jobs=None` uses every CPU core. Closing the generator kills the processes.
    """
    if jobs is not None and jobs < 1:
        raise ValueError(f"jobs is {jobs}; expected at least 1, or None for every CPU core.")
    worker_count = min(jobs or os.process_cpu_count() or 1, len(paths))
    with closing(ProcessPool(settings)) as pool:
        pool.start_workers(worker_count)
        results_by_index: dict[int, PipelineResult] = {}
        next_index = 0
        for index, path in enumerate(paths):
            index_limit = min(len(paths), index + _MAX_PENDING_PER_WORKER * worker_count)
            while True:
                while pool.has_idle_worker and next_index < index_limit:
                    pool.submit_file(next_index, paths[next_index])
                    next_index += 1
                if index in results_by_index:
                    break
                results_by_index |= pool.collect_results()
            yield path, results_by_index.pop(index)
