"""The output directory and its ledger of source files, from which an interrupted run resumes."""

import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from preprocessing.batch import IMAGE_SUFFIXES
from preprocessing.filesystem import is_regular_file

_LEDGER_FILE_NAME = ".ledger.jsonl"
_LOCK_FILE_NAME = ".lock"
_MAX_STEM_BYTES = 200  # File systems allow 255 bytes per file name.


class DirectoryLockedError(Exception):
    pass


@dataclass(frozen=True)
class LedgerEntry:
    """The state of one source file. The field names are the ledger's JSON keys.

    `stamp` is the source's cache key. An entry whose `stamp` is None only reserves `stem`.
    """

    source: str  # Relative to the output directory, so that both can be moved together.
    stem: str | None = None
    stamp: str | None = None
    sizes: list[int] = field(default_factory=list)  # Byte sizes of the image and mask files.
    pixel_hash: str = ""
    line: dict[str, Any] = field(default_factory=dict)


def get_output_names(stem: str) -> tuple[str, str]:
    return f"{stem}.png", f"{stem}.mask.png"


class OutputDirectory:
    """A locked directory of images and masks, with an append-only ledger.

    An entry is appended before and after each source's files are written. Whenever a run is killed,
    every output file has an entry and no partial file is recorded as complete.
    """

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._directory = directory.resolve()
        self._lock = FileLock(directory / _LOCK_FILE_NAME, timeout=0)
        try:
            self._lock.acquire()
        except Timeout as error:
            raise DirectoryLockedError(
                f"Another run has locked {directory}; retry later or use another output directory."
            ) from error
        self._entries = {
            entry.source: entry for entry in _read_ledger(directory / _LEDGER_FILE_NAME)
        }
        stems = [entry.stem for entry in self._entries.values() if entry.stem]
        self._output_names = {name for stem in stems for name in get_output_names(stem)}
        existing_names = {path.name for path in directory.iterdir()}
        self._reserved_names = {name.casefold() for name in self._output_names | existing_names}
        self._suffix_counters: dict[str, Iterator[int]] = {}
        self._compact_ledger()

    def close(self) -> None:
        self._lock.release()

    def is_output_file(self, path: Path) -> bool:
        """Return whether `path` is an output file of an earlier run, and therefore not an input."""
        return path.name in self._output_names and path.parent.resolve() == self._directory

    def get_completed_entry(self, path: Path, cache_key: str | None) -> LedgerEntry | None:
        """Return the entry of `path` if it matches `cache_key` and its output files are intact."""
        entry = self._get_entry(path)
        if cache_key is None or entry.stamp != cache_key:
            return None
        output_paths = (
            [self._directory / name for name in get_output_names(entry.stem)] if entry.stem else []
        )
        sizes = [
            output_path.stat().st_size
            for output_path in output_paths
            if is_regular_file(output_path)
        ]
        return entry if sizes == entry.sizes else None

    def save_outputs(
        self,
        path: Path,
        png_files: tuple[bytes, bytes] | None,
        *,
        cache_key: str | None,
        pixel_hash: str,
        report_fields: dict[str, Any],
    ) -> LedgerEntry:
        """Write `png_files` (image, mask) for `path`; `png_files=None` deletes the outputs."""
        previous_entry = self._get_entry(path)
        stem = previous_entry.stem or (self._reserve_stem(path) if png_files else None)
        if stem:
            self._append_entry(LedgerEntry(previous_entry.source, stem))
            for index, name in enumerate(get_output_names(stem)):
                (self._directory / name).unlink(missing_ok=True)
                if png_files:
                    (self._directory / name).write_bytes(png_files[index])
        sizes = [len(png_file) for png_file in png_files or ()]
        return self._append_entry(
            LedgerEntry(previous_entry.source, stem, cache_key, sizes, pixel_hash, report_fields)
        )

    def _get_entry(self, path: Path) -> LedgerEntry:
        source = os.path.relpath(path.parent.resolve() / path.name, self._directory)
        return self._entries.get(source) or LedgerEntry(source)

    def _reserve_stem(self, path: Path) -> str:
        """Reserve and return the first unused of STEM, STEM-2 and so on for `path`.

        Names are compared case-insensitively, as some file systems do.
        """
        # The last component of a name such as 1.2.840.113 is not an extension.
        base_name = path.stem if path.suffix.lower() in IMAGE_SUFFIXES else path.name
        while len(os.fsencode(base_name)) > _MAX_STEM_BYTES:
            base_name = base_name[:-1]
        # Archives may have thousands of files with one name, so a counter is stored per name.
        counter = self._suffix_counters.setdefault(base_name.casefold(), count(1))
        while True:
            number = next(counter)
            stem = base_name if number == 1 else f"{base_name}-{number}"
            folded_names = {name.casefold() for name in get_output_names(stem)}
            if self._reserved_names.isdisjoint(folded_names):
                self._reserved_names.update(folded_names)
                return stem

    def _append_entry(self, entry: LedgerEntry) -> LedgerEntry:
        self._entries[entry.source] = entry
        with (self._directory / _LEDGER_FILE_NAME).open("a", encoding="utf-8") as ledger:
            ledger.write(_serialise_entry(entry))
        return entry

    def _compact_ledger(self) -> None:
        """Rewrite the ledger with one complete line per source file."""
        temporary_path = self._directory / f"{_LEDGER_FILE_NAME}.new"
        with temporary_path.open("w", encoding="utf-8") as ledger:
            ledger.writelines(map(_serialise_entry, self._entries.values()))
            ledger.flush()
            os.fsync(ledger.fileno())
        temporary_path.replace(self._directory / _LEDGER_FILE_NAME)


def _serialise_entry(entry: LedgerEntry) -> str:
    return json.dumps(asdict(entry)) + "\n"


def _read_ledger(ledger_path: Path) -> Iterator[LedgerEntry]:
    if not is_regular_file(ledger_path):
        return
    for line in ledger_path.read_bytes().splitlines():
        try:
            entry = LedgerEntry(**json.loads(line))
        except ValueError, TypeError:
            continue  # The line was truncated by an interrupted run.
        if not entry.stem or Path(entry.stem).name == entry.stem:
            yield entry
