"""Content-addressed storage of manifests: each file is named by the SHA-256 of its bytes."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from django.conf import settings

from federation.common.errors import ConflictError
from federation.common.files import write_content_addressed
from federation.formats.manifest import Manifest, Split


class ManifestError(ConflictError):
    """A stored manifest is missing, unreadable or damaged."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(
            f"The hub's file {path.relative_to(settings.FILES_ROOT.parent)} {problem}. "
            "Its administrator can restore that file from a backup."
        )


class LabelledImage(NamedTuple):
    split: Split
    label: int


def get_manifest_directory() -> Path:
    return settings.FILES_ROOT / "manifests"


def read_manifest(manifest_hash: str) -> Manifest:
    """Return manifest `manifest_hash`. Raises `ManifestError` if it is unreadable or damaged."""
    return Manifest.model_validate_json(_read_content(get_manifest_directory() / manifest_hash))


def verify_manifest(manifest_hash: str) -> None:
    """Raise `ManifestError` if manifest `manifest_hash` is unreadable or damaged.

    An unchanged file is hashed only once.
    """
    path = get_manifest_directory() / manifest_hash
    with _translate_read_errors(path):
        file_stat = path.stat()
    _verify_content(path, (file_stat.st_ino, file_stat.st_size, file_stat.st_ctime_ns))


@lru_cache(maxsize=4096)
def _verify_content(path: Path, file_signature: tuple[int, ...]) -> None:
    _read_content(path)


def _read_content(path: Path) -> bytes:
    with _translate_read_errors(path):
        content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != path.name:
        raise ManifestError(path, "is damaged: its SHA-256 differs from its name")
    return content


@contextmanager
def _translate_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise ManifestError(path, "is missing") from error
    except OSError as error:
        raise ManifestError(path, f"cannot be read: {error.strerror}") from error


def write_manifest(manifest: Manifest) -> str:
    """Store `manifest` and return its hash."""
    return write_content_addressed(
        get_manifest_directory(), manifest.model_dump_json().encode()
    ).name


def read_labelled_images(manifest_hash: str) -> dict[str, LabelledImage]:
    """Return the split and label of each image in manifest `manifest_hash`, by pseudonym."""
    manifest = read_manifest(manifest_hash)
    return {
        row.image: LabelledImage(split, row.label)
        for split, rows in manifest.splits.items()
        for row in rows
    }
