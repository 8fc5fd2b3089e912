"""`store.sqlite3`: each file's preprocessing result, and the catalog of image pseudonyms."""

import logging
import os
import sqlite3
from collections.abc import Iterable, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from federation.common.errors import SetupError
from federation.protocol import FailureCode
from federation.worker.errors import JobError
from preprocessing.arrays import UInt16Image
from preprocessing.header import Header
from preprocessing.issues import QualityIssue
from preprocessing.reasons import Unreadable
from preprocessing.settings import Settings

log = logging.getLogger(__name__)

STORE_FILE = "store.sqlite3"
SCHEMA_VERSION = 2
SCHEMA = """
CREATE TABLE IF NOT EXISTS files (
    path BLOB PRIMARY KEY, size INTEGER, modified INTEGER, content TEXT
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS results (
    content TEXT, pipeline TEXT, summary TEXT, PRIMARY KEY (content, pipeline)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS pixels (
    content TEXT, pipeline TEXT, data BLOB, PRIMARY KEY (content, pipeline)
);
CREATE TABLE IF NOT EXISTS features (
    content TEXT, backbone TEXT, data BLOB, PRIMARY KEY (content, backbone)
);
CREATE TABLE IF NOT EXISTS catalog (
    image TEXT PRIMARY KEY, patient TEXT, content TEXT, is_cleaned INTEGER,
    pixel_hash TEXT, patient_id TEXT, accession TEXT, view TEXT, scanner TEXT, path BLOB
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS erased (content TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS state (key TEXT PRIMARY KEY, value BLOB);
ALTER TABLE files ADD COLUMN changed INTEGER DEFAULT 0
"""
# A job that was running when an image was erased must not store the image again.
_UNLESS_ERASED = "SELECT ?1, ?2, ?3 WHERE ?1 NOT IN (SELECT content FROM erased)"
_HAS_CATALOG_KEY = "has catalog"
_DAMAGE_ERROR_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class StoreDamagedError(JobError, SetupError):
    """The store is damaged. A job reports the failure code, and a command prints the message."""

    def __init__(self, message: str) -> None:
        super().__init__(FailureCode.STORE_DAMAGED, message)


def build_damage_error(data_directory: Path, cause: object) -> StoreDamagedError:
    return StoreDamagedError(
        f"{data_directory / STORE_FILE} is damaged ({cause}). Stop the worker, delete "
        f"{STORE_FILE}* and nothing else, and start it: it preprocesses the images again."
    )


class FileRecord(NamedTuple):
    """A row of `files`: an image file at the time of the last scan."""

    path: str
    size: int
    mtime_ns: int
    content_hash: str
    ctime_ns: int = 0  # 0 if release 0.2.1 wrote the row.


class CatalogEntry(NamedTuple):
    """A row of `catalog`, in column order.

    `image` and `patient` are pseudonyms. `is_cleaned` is true for a confidently masked mammogram.
    """

    image: str
    patient: str
    content_hash: str
    is_cleaned: bool
    pixel_hash: str
    patient_id: str = ""
    accession: str = ""
    view: str = ""
    scanner: str = ""
    path: str = ""


@dataclass(frozen=True)
class PreprocessingMetadata:
    """A pipeline result without pixels. The field names are the JSON keys in `results.summary`."""

    header: Header
    findings: tuple[QualityIssue, ...]
    unreadable: Unreadable | None
    pixel_hash: str
    measures: dict[str, float]
    has_image: bool
    inverted: bool
    histograms: dict[str, list[int]]


_METADATA_ADAPTER = TypeAdapter(PreprocessingMetadata)


def is_in_image_directory(path: str) -> bool:
    """Return whether the stored `path` is relative. Images from the PACS have absolute paths."""
    return not Path(path).is_absolute()


def _parse_catalog_row(row: tuple[Any, ...]) -> CatalogEntry:
    return CatalogEntry._make((*row[:-1], os.fsdecode(row[-1])))


class Store:
    """A connection to the store in `data_directory`, for use by one thread."""

    def __init__(self, data_directory: Path) -> None:
        self.data_directory = data_directory
        self._connection = sqlite3.connect(data_directory / STORE_FILE, timeout=60)
        try:
            # Deleted rows are overwritten, so that an erased image cannot be recovered.
            self._connection.execute("PRAGMA secure_delete = ON")
            self._upgrade_schema()
            # A power failure may lose the last transactions, which the next index job repeats.
            self._connection.execute("PRAGMA synchronous = NORMAL")
        except Exception as error:
            self.__exit__(type(error), error, None)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self._connection.close()
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE_ERROR_CODES:
            raise build_damage_error(self.data_directory, error) from error

    def _get_pragma(self, name: str) -> Any:
        return self._connection.execute(f"PRAGMA {name}").fetchone()[0]

    def _upgrade_schema(self) -> None:
        stored_version = self._get_pragma("user_version")
        if stored_version > SCHEMA_VERSION:
            raise SetupError(
                f"The store in {self.data_directory} has schema version {stored_version}; "
                f"expected at most {SCHEMA_VERSION}. Upgrade to a newer mammofed."
            )
        if stored_version == SCHEMA_VERSION:
            return
        self._connection.execute("PRAGMA journal_mode = WAL")
        with self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            # Another thread may have upgraded it.
            if self._get_pragma("user_version") < SCHEMA_VERSION:
                for statement in SCHEMA.split(";"):
                    self._connection.execute(statement)
                self._connection.execute(
                    "REPLACE INTO state SELECT ?, x'01' FROM catalog LIMIT 1", [_HAS_CATALOG_KEY]
                )
                self._overwrite_free_pages()
                self._connection.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")

    def _overwrite_free_pages(self) -> None:
        """Overwrite the pages that release 0.2.1 freed. `VACUUM` would copy the whole store."""
        self._connection.execute("CREATE TABLE filler (data BLOB)")
        while page_count := self._get_pragma("freelist_count"):
            byte_count = min(page_count, 10_000) * self._get_pragma("page_size")
            self._connection.execute("INSERT INTO filler VALUES (zeroblob(?))", [byte_count])
        self._connection.execute("DROP TABLE filler")

    def _truncate_log(self) -> None:
        """Truncate the write-ahead log, which contains earlier versions of deleted pages."""
        if self._get_pragma("wal_checkpoint(TRUNCATE)"):
            log.warning("%s is in use; its log is emptied when its last reader ends.", STORE_FILE)

    def verify_integrity(self) -> None:
        """Read the whole store, and raise `StoreDamagedError` if it is inconsistent."""
        # SQLite reads the missing end of a last page as zeros, without an error.
        if (self.data_directory / STORE_FILE).stat().st_size % self._get_pragma("page_size"):
            raise build_damage_error(self.data_directory, "the file is truncated")
        if (problem := self._get_pragma("quick_check(1)")) != "ok":
            raise build_damage_error(self.data_directory, " ".join(problem.split()))

    def get_state(self, key: str) -> bytes | None:
        row = self._connection.execute("SELECT value FROM state WHERE key = ?", [key]).fetchone()
        return row[0] if row else None

    def set_state(self, key: str, value: bytes) -> None:
        with self._connection:
            self._connection.execute("REPLACE INTO state VALUES (?, ?)", (key, value))

    def get_files_by_path(self) -> dict[str, FileRecord]:
        rows = self._connection.execute("SELECT path, size, modified, content, changed FROM files")
        return {
            os.fsdecode(path): FileRecord(os.fsdecode(path), *columns) for path, *columns in rows
        }

    def get_metadata_by_hash(self, pipeline_config: Settings) -> dict[str, PreprocessingMetadata]:
        query = "SELECT content, summary FROM results WHERE pipeline = ?"
        rows = self._connection.execute(query, [pipeline_config.key])
        return {
            content_hash: _METADATA_ADAPTER.validate_json(metadata_json)
            for content_hash, metadata_json in rows
        }

    def get_metadata(
        self, content_hash: str, pipeline_config: Settings
    ) -> PreprocessingMetadata | None:
        query = "SELECT summary FROM results WHERE content = ? AND pipeline = ?"
        row = self._connection.execute(query, (content_hash, pipeline_config.key)).fetchone()
        return _METADATA_ADAPTER.validate_json(row[0]) if row else None

    def save_result(
        self,
        file: FileRecord,
        pipeline_config: Settings,
        metadata: PreprocessingMetadata,
        image: UInt16Image | None,
    ) -> None:
        row = (file.content_hash, pipeline_config.key, _METADATA_ADAPTER.dump_json(metadata))
        with self._connection:
            self._save_files([file])
            self._connection.execute("DELETE FROM erased WHERE content = ?", [file.content_hash])
            self._connection.execute("REPLACE INTO results VALUES (?, ?, ?)", row)
            if image is not None:
                self.save_pixels(file.content_hash, pipeline_config, image)

    def save_pixels(self, content_hash: str, pipeline_config: Settings, image: UInt16Image) -> None:
        row = (content_hash, pipeline_config.key, image.astype("<u2").tobytes())
        with self._connection:
            self._connection.execute(f"REPLACE INTO pixels {_UNLESS_ERASED}", row)

    def has_pixels(self, content_hash: str, pipeline_config: Settings) -> bool:
        query = "SELECT 1 FROM pixels WHERE content = ? AND pipeline = ?"
        return bool(self._connection.execute(query, (content_hash, pipeline_config.key)).fetchone())

    def replace_catalog(self, files: Iterable[FileRecord], entries: Iterable[CatalogEntry]) -> None:
        """Replace `files` and the catalog, and delete the cached data that neither references.

        Jobs can only access images that are in the catalog.
        """
        with self._connection:
            self._connection.execute("DELETE FROM files")
            self._save_files(sorted(files))
            self._connection.execute("DELETE FROM catalog")
            rows = ((*entry[:-1], os.fsencode(entry.path)) for entry in sorted(entries))
            self._connection.executemany("INSERT INTO catalog VALUES (?,?,?,?,?,?,?,?,?,?)", rows)
            self._connection.execute("REPLACE INTO state VALUES (?, x'01')", [_HAS_CATALOG_KEY])
            for table in ("results", "pixels", "features", "erased"):
                is_unreferenced = (
                    "content NOT IN (SELECT content FROM catalog UNION SELECT content FROM files)"
                )
                self._connection.execute(f"DELETE FROM {table} WHERE {is_unreferenced}")  # noqa: S608
        self._truncate_log()

    def erase_images(self, image_hashes: Set[str]) -> None:
        """Remove from the disk the entries, pixels and features of every copy of `image_hashes`.

        The metadata is retained, so that an index job identifies the files without preprocessing
        them.
        """
        if not image_hashes:
            return
        query = """
            SELECT content, json_extract(CAST(summary AS TEXT), '$.pixel_hash') FROM results
            UNION SELECT content, pixel_hash FROM catalog
        """
        rows = [
            (content_hash,)
            for content_hash, pixel_hash in self._connection.execute(query)
            if (pixel_hash or content_hash) in image_hashes
        ]
        with self._connection:
            self._connection.executemany("INSERT OR IGNORE INTO erased VALUES (?)", rows)
            for table in ("catalog", "pixels", "features"):
                is_erased = "content IN (SELECT content FROM erased)"
                self._connection.execute(f"DELETE FROM {table} WHERE {is_erased}")  # noqa: S608
        self._truncate_log()

    def reset_erased_files(self, content_hashes: Set[str]) -> bool:
        """Mark erased files in `content_hashes` for reprocessing; return whether any matched."""
        erased_rows = self._connection.execute("SELECT content FROM erased")
        rows = [row for row in erased_rows if row[0] in content_hashes]
        with self._connection:
            self._connection.executemany("DELETE FROM results WHERE content = ?", rows)
        return bool(rows)

    def update_files(self, files: Iterable[FileRecord]) -> None:
        with self._connection:
            self._save_files(files)

    def delete_entries(self, image_pseudonyms: Iterable[str]) -> None:
        with self._connection:
            rows = ((pseudonym,) for pseudonym in image_pseudonyms)
            self._connection.executemany("DELETE FROM catalog WHERE image = ?", rows)

    def has_catalog(self) -> bool:
        """Return whether an index job has written the catalog, even if it is now empty."""
        return self.get_state(_HAS_CATALOG_KEY) is not None

    def has_image_directory_entries(self) -> bool:
        paths = self._connection.execute("SELECT path FROM catalog")
        return any(is_in_image_directory(os.fsdecode(path)) for (path,) in paths)

    def list_entries(self) -> list[CatalogEntry]:
        return [
            _parse_catalog_row(row) for row in self._connection.execute("SELECT * FROM catalog")
        ]

    def get_entry(self, image_pseudonym: str) -> CatalogEntry | None:
        row = self._connection.execute(
            "SELECT * FROM catalog WHERE image = ?", [image_pseudonym]
        ).fetchone()
        return _parse_catalog_row(row) if row else None

    def get_pixels(self, content_hash: str, pipeline_config: Settings) -> UInt16Image | None:
        query = "SELECT data FROM pixels WHERE content = ? AND pipeline = ?"
        row = self._connection.execute(query, (content_hash, pipeline_config.key)).fetchone()
        return np.frombuffer(row[0], "<u2").reshape(pipeline_config.size, -1) if row else None

    def get_features(self, content_hash: str, key: str) -> NDArray[np.float32] | None:
        query = "SELECT data FROM features WHERE content = ? AND backbone = ?"
        row = self._connection.execute(query, (content_hash, key)).fetchone()
        return np.frombuffer(row[0], "<f4") if row else None

    def has_features(self, content_hash: str, key: str) -> bool:
        query = "SELECT 1 FROM features WHERE content = ? AND backbone = ?"
        return bool(self._connection.execute(query, (content_hash, key)).fetchone())

    def save_features(self, content_hash: str, key: str, features: NDArray[np.float32]) -> None:
        row = (content_hash, key, features.astype("<f4").tobytes())
        with self._connection:
            self._connection.execute(f"REPLACE INTO features {_UNLESS_ERASED}", row)

    def _save_files(self, files: Iterable[FileRecord]) -> None:
        # Paths are stored as bytes, because a file name may not be valid UTF-8.
        rows = ((os.fsencode(file.path), *file[1:]) for file in files)
        self._connection.executemany("REPLACE INTO files VALUES (?, ?, ?, ?, ?)", rows)
