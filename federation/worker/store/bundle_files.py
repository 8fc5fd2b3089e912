"""Writing bundles to an export directory, and removing withdrawn images from the bundles."""

import os
from collections.abc import Set
from contextlib import suppress
from pathlib import Path

from federation.formats.bundle import (
    METADATA_KEY,
    read_bundle,
    read_bundle_summary,
    serialise_bundle,
)
from preprocessing.filesystem import list_directory, open_regular_file

DRAFT_SUFFIX = ".draft"


def write_bundle(path: Path, content: bytes) -> None:
    """Replace `path` with `content` atomically.

    A killed process leaves at most one temporary file, which `delete_temporary_bundles` removes.
    """
    draft_path = path.with_name(f".{path.name}{DRAFT_SUFFIX}")
    draft_path.unlink(missing_ok=True)
    try:
        # An unnamed file is deleted when its process exits. Some file systems do not support it.
        descriptor = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o600)
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
            os.link(f"/proc/self/fd/{descriptor}", draft_path, follow_symlinks=True)
    except AttributeError, OSError:
        _write_named_file(draft_path, content)
    draft_path.replace(path)


def _write_named_file(path: Path, content: bytes) -> None:
    try:
        path.touch(0o600)
        with path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def delete_temporary_bundles(directory: Path, hospital_pseudonym: str) -> None:
    """Delete the temporary files in `directory` from killed exports of `hospital_pseudonym`.

    The temporary files of release 0.2.1 are deleted too.
    """
    for path in list_directory(directory, f".{hospital_pseudonym}-*{DRAFT_SUFFIX}"):
        path.unlink(missing_ok=True)
    for path in list_directory(directory, f"tmp*{DRAFT_SUFFIX}"):
        prefix = b""
        # The file may belong to another user.
        with suppress(OSError), open_regular_file(path) as file:
            prefix = file.read(64)
        if f'"{METADATA_KEY}"'.encode() in prefix:
            path.unlink(missing_ok=True)


def prune_bundle(path: Path, retained_images: Set[str]) -> None:
    """Rewrite the bundle at `path` with only `retained_images`. Raises `ValueError` if invalid."""
    summary = read_bundle_summary(path)
    export = summary.export
    if export and export.available_images is not None:
        available_images = [image for image in export.available_images if image in retained_images]
        export = export.model_copy(update={"available_images": available_images})
    if export != summary.export or not retained_images >= summary.images:
        images = [
            image for _, image in read_bundle(path) if image.image_pseudonym in retained_images
        ]
        write_bundle(path, serialise_bundle(summary.pipeline, images, export))
