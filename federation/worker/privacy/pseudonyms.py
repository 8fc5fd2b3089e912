"""Keyed pseudonyms for images, exams, patients and the hospital.

Exclusions and frozen datasets at the hub refer to pseudonyms, so a key must never change once it
has been used. Its fingerprint is stored on first use. Release 0.2.1 stored none, so there the
pseudonyms in the store's catalog identify the key.
"""

import hashlib
import hmac
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Literal

from federation.common.errors import SetupError
from federation.common.files import lock_file, write_atomically
from federation.worker.store.database import STORE_FILE
from preprocessing.filesystem import is_regular_file, path_exists

KEY_FILE = "pseudonym.key"
FINGERPRINT_FILE = "key-fingerprint"
KEY_BYTES = 32
# Index jobs write these files, so each is evidence that a key has been used.
INDEX_OUTPUT_FILES = ("last-index", "index-report.txt")
CATALOG_SAMPLE_SIZE = 100

# These strings are HMAC input. Changing one would change the pseudonyms in frozen datasets.
PseudonymKind = Literal["image", "patient", "exam", "hospital"]


class PseudonymKeyError(SetupError):
    """`pseudonym.key` is missing, unreadable, malformed, or differs from the key in use."""


class Pseudonymiser:
    """Computes pseudonyms with a key that persists in `data_directory` across enrolments."""

    def __init__(self, data_directory: Path) -> None:
        self._data_directory = data_directory

    @cached_property
    def _key(self) -> bytes:
        return load_pseudonym_key(self._data_directory)

    def compute_pseudonym(self, kind: PseudonymKind, *identity: str) -> str:
        return _compute_pseudonym(self._key, kind, *identity)


def check_pseudonym_key(data_directory: Path) -> None:
    """Validate the key in `data_directory` without writing. Raises `PseudonymKeyError`."""
    with _translate_os_errors(data_directory):
        _read_verified_key(data_directory)


def load_pseudonym_key(data_directory: Path) -> bytes:
    """Return the pseudonym key in `data_directory`, or raise `PseudonymKeyError`.

    The first call generates the key, or records the fingerprint of an existing key file.
    """
    with _translate_os_errors(data_directory):
        if not path_exists(data_directory / FINGERPRINT_FILE):
            with lock_file(data_directory / f"{KEY_FILE}.lock"):
                key = _read_verified_key(data_directory)
                if key is None:
                    key = secrets.token_bytes(KEY_BYTES)
                    write_atomically(data_directory / KEY_FILE, key)
                write_atomically(data_directory / FINGERPRINT_FILE, _compute_fingerprint(key))
                return key
        key = _read_verified_key(data_directory)
    if key is None:
        raise _build_key_error(data_directory, "is missing")
    return key


def _read_verified_key(data_directory: Path) -> bytes | None:
    """Return the key in `data_directory`, or `None` if no key exists or has ever been used."""
    key_path, fingerprint_path = data_directory / KEY_FILE, data_directory / FINGERPRINT_FILE
    # Evidence of use is read first, because a concurrent first use writes the key before it.
    fingerprint = fingerprint_path.read_bytes() if path_exists(fingerprint_path) else None
    catalog_sample = _read_catalog_sample(data_directory) if fingerprint is None else []
    has_indexed = any(path_exists(data_directory / name) for name in INDEX_OUTPUT_FILES)
    if not path_exists(key_path):
        if fingerprint is not None or catalog_sample or has_indexed:
            raise _build_key_error(data_directory, "is missing")
        return None
    byte_count = key_path.stat().st_size
    if byte_count != KEY_BYTES:
        raise _build_key_error(data_directory, f"has {byte_count} bytes; expected {KEY_BYTES}")
    key = key_path.read_bytes()
    if not any(key):
        raise _build_key_error(data_directory, "contains only zero bytes")
    if fingerprint is not None and fingerprint != _compute_fingerprint(key):
        raise _build_key_error(data_directory, f"does not match {FINGERPRINT_FILE}")
    # Duplicates have a copy index above 0, so not every row matches.
    if catalog_sample and not any(
        _compute_pseudonym(key, "image", image_hash, "0") == pseudonym
        for pseudonym, image_hash in catalog_sample
    ):
        raise _build_key_error(data_directory, f"does not match the pseudonyms in {STORE_FILE}")
    return key


def _read_catalog_sample(data_directory: Path) -> list[tuple[str, str]]:
    """Return the pseudonyms and image hashes of some images, including copies with index 0.

    A repository's rows are omitted: they contain other hospitals' pseudonyms, in both columns.
    """
    store_path = data_directory / STORE_FILE
    if not is_regular_file(store_path):
        return []
    query = """
        WITH images AS (
            SELECT image, coalesce(nullif(pixel_hash, ''), content) AS image_hash
            FROM catalog WHERE image != content
        )
        SELECT * FROM images WHERE image_hash IN (SELECT DISTINCT image_hash FROM images LIMIT ?)
    """
    try:
        with closing(sqlite3.connect(store_path, timeout=60)) as connection:
            if not connection.execute("PRAGMA table_info(catalog)").fetchall():
                return []
            return connection.execute(query, [CATALOG_SAMPLE_SIZE]).fetchall()
    except sqlite3.Error as error:
        raise PseudonymKeyError(
            f"{store_path} cannot be read ({error}), so {KEY_FILE} cannot be verified."
        ) from error


def _compute_pseudonym(key: bytes, kind: PseudonymKind, *identity: str) -> str:
    """Return the first 20 hexadecimal digits of the HMAC-SHA256 of `kind` and `identity`."""
    message = "\0".join([kind, *identity]).encode(errors="surrogateescape")
    return hmac.digest(key, message, "sha256").hex()[:20]


def _compute_fingerprint(key: bytes) -> bytes:
    return hashlib.sha256(key).hexdigest().encode()


def _build_key_error(data_directory: Path, problem: str) -> PseudonymKeyError:
    return PseudonymKeyError(
        f"{data_directory / KEY_FILE} {problem}. Restore it from a backup: with another key, "
        "excluded images would return and frozen datasets would lose their images."
    )


@contextmanager
def _translate_os_errors(data_directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        path = error.filename or data_directory / KEY_FILE
        raise PseudonymKeyError(f"Cannot access {path}: {error.strerror}.") from error
