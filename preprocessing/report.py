"""Write the images, masks and `report.jsonl` for an input file or directory."""

import json
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import imagecodecs
import numpy as np

from preprocessing.batch import find_images, process_many
from preprocessing.filesystem import is_directory
from preprocessing.issues import QualityIssue
from preprocessing.ledger import LedgerEntry, OutputDirectory, get_output_names
from preprocessing.reasons import Reason, Status, Unreadable, get_default_status
from preprocessing.result import PipelineResult
from preprocessing.settings import Settings

REPORT_FILE_NAME = "report.jsonl"
# These failures may be caused by the machine, not the file, so every run retries them.
_TRANSIENT_CAUSES = (Unreadable.NO_ACCESS, Unreadable.DECODER_CRASHED)


class ReportWriter:
    """Processes the images under `root` into `output_directory`, which it locks while open."""

    def __init__(self, root: Path, output_directory: Path, settings: Settings) -> None:
        self._input_directory = root if is_directory(root) else root.parent
        self._output_directory, self._settings = output_directory, settings
        image_paths = find_images(root)
        self._outputs = OutputDirectory(output_directory)
        self.paths = [
            path for path in image_paths if path == root or not self._outputs.is_output_file(path)
        ]
        # Cache keys are computed before reading, so a file modified during the run is reprocessed.
        self._cache_keys = {path: _compute_cache_key(path, settings) for path in self.paths}
        self._completed_entries = {
            path: entry
            for path, cache_key in self._cache_keys.items()
            if (entry := self._outputs.get_completed_entry(path, cache_key))
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._outputs.close()

    @property
    def unchanged_count(self) -> int:
        """Return the number of files whose outputs from an earlier run are still valid."""
        return len(self._completed_entries)

    def process_files(self, jobs: int | None = None) -> Iterator[Status]:
        """Yield each file's status in order, after writing its outputs and report line.

        `jobs` is the maximum number of worker processes.
        """
        pending_paths = [path for path in self.paths if path not in self._completed_entries]
        first_name_by_hash: dict[str, str] = {}
        with (
            (self._output_directory / REPORT_FILE_NAME).open(
                "w", encoding="utf-8", buffering=1
            ) as report,
            closing(process_many(pending_paths, self._settings, jobs)) as results,
        ):
            for path in self.paths:
                entry = self._completed_entries.get(path) or self._save_result(*next(results))
                name = path.relative_to(self._input_directory).as_posix()
                image, mask = (
                    get_output_names(entry.stem) if entry.stem and entry.sizes else (None, None)
                )
                line = {"file": name, **entry.line, "image": image, "mask": mask}
                # Not in the ledger: adding or deleting a file changes which is the duplicate.
                if entry.pixel_hash:
                    first_name = first_name_by_hash.setdefault(entry.pixel_hash, name)
                    if first_name != name:
                        line |= _build_duplicate_fields(line, first_name)
                print(json.dumps(line), file=report)
                yield Status(line["status"])

    def _save_result(self, path: Path, result: PipelineResult) -> LedgerEntry:
        return self._outputs.save_outputs(
            path,
            _encode_png_files(result),
            cache_key=None if result.unreadable in _TRANSIENT_CAUSES else self._cache_keys[path],
            pixel_hash=result.pixel_hash,
            report_fields=_build_report_fields(result),
        )


def _compute_cache_key(path: Path, settings: Settings) -> str | None:
    """Return the cache key of `path` under `settings`, or None if `stat` fails.

    The ctime detects a replacement that preserved the size and the mtime.
    """
    try:
        file_stat = path.stat()
    except OSError:
        return None
    return f"{settings.key} {file_stat.st_size} {file_stat.st_mtime_ns} {file_stat.st_ctime_ns}"


def _encode_png_files(result: PipelineResult) -> tuple[bytes, bytes] | None:
    """Encode the image and mask of `result` as PNG, or return None if `result` has no image.

    One process encodes for all workers, so the options favour speed over size.
    """
    if result.image is None or result.mask is None:
        return None
    png = imagecodecs.PNG
    image, mask = (
        bytes(imagecodecs.png_encode(values, 1, strategy=png.STRATEGY.RLE, filter=png.FILTER.NONE))
        for values in (result.image, result.mask * np.uint8(255))
    )
    return image, mask


def _build_report_fields(result: PipelineResult) -> dict[str, Any]:
    return {
        "status": result.status,
        "reasons": result.reasons,
        "side": result.header.side,
        "view": result.header.view,
        "inverted": result.inverted,
        "flipped": result.flipped,
        "unreadable": result.unreadable,
        "findings": [asdict(finding) for finding in result.findings],
        "rows": result.header.rows,
        "columns": result.header.columns,
        "spacing": result.header.spacing,
        "measures": result.measures,
    }


def _build_duplicate_fields(line: dict[str, Any], original_name: str) -> dict[str, Any]:
    finding = QualityIssue(Reason.DUPLICATE, f"It has the same pixels as {original_name}.")
    reasons = [*map(Reason, line["reasons"]), finding.reason]
    findings = [*line["findings"], asdict(finding)]
    return {"status": get_default_status(reasons), "reasons": reasons, "findings": findings}
