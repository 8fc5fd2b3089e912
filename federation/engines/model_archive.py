"""An engine's model directory as a deterministic, uncompressed ZIP archive of regular files."""

import io
import shutil
import stat
import zipfile
from pathlib import Path

from preprocessing.filesystem import is_symlink

MAX_MODEL_BYTES = 512 * 1024 * 1024
MAX_FILE_COUNT = 10_000
ZIP_ENCRYPTED_FLAG = 0x1


class ModelArchiveError(ValueError):
    """A model is invalid. The message omits file names, because an engine controls those names."""


def pack_directory(directory: Path | None) -> bytes:
    """Return `directory` as an archive.

    If `directory` is `None`, the archive is empty, and the engine trains from scratch.
    """
    model_files = _list_model_files(directory) if directory else []
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, path in model_files:
            with path.open("rb") as source, archive.open(zipfile.ZipInfo(name), "w") as target:
                shutil.copyfileobj(source, target)
    if buffer.tell() > MAX_MODEL_BYTES:
        raise _build_size_error()
    return buffer.getvalue()


def _list_model_files(directory: Path) -> list[tuple[str, Path]]:
    """Return the member name and path of each file under `directory`, sorted by name."""
    if is_symlink(directory):
        raise ModelArchiveError("The model directory is a symbolic link.")
    model_files = []
    total_bytes = 0
    for parent, subdirectory_names, file_names in directory.walk(on_error=_raise_error):
        for name in (*subdirectory_names, *file_names):
            path = parent / name
            file_stat = path.lstat()
            if stat.S_ISREG(file_stat.st_mode):
                member_name = path.relative_to(directory).as_posix()
                _validate_member_name(member_name)
                model_files.append((member_name, path))
                total_bytes += file_stat.st_size
            elif not stat.S_ISDIR(file_stat.st_mode):
                raise ModelArchiveError(
                    "The model directory contains a link or a device; expected only regular files."
                )
            if total_bytes > MAX_MODEL_BYTES or len(model_files) > MAX_FILE_COUNT:
                raise _build_size_error()
    if not model_files:
        raise ModelArchiveError("The model directory is empty.")
    return sorted(model_files)


def _raise_error(error: OSError) -> None:
    raise error


def unpack_archive(archive_path: Path, output_directory: Path) -> bool:
    """Extract `archive_path` into `output_directory`, and return whether it has any member.

    Compressed members are rejected, so the output is never larger than the archive.
    """
    try:
        with zipfile.ZipFile(archive_path) as archive:
            members = archive.infolist()
            total_bytes = sum(member.file_size for member in members)
            max_bytes = min(archive_path.stat().st_size, MAX_MODEL_BYTES)
            if len(members) > MAX_FILE_COUNT or total_bytes > max_bytes:
                raise _build_size_error()
            for member in members:
                _extract_member(archive, member, output_directory)
    except zipfile.BadZipFile, EOFError, NotImplementedError, FileExistsError, NotADirectoryError:
        raise ModelArchiveError("The model archive is corrupt.") from None
    return bool(members)


def _extract_member(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, output_directory: Path
) -> None:
    if member.compress_type != zipfile.ZIP_STORED or member.flag_bits & ZIP_ENCRYPTED_FLAG:
        raise ModelArchiveError("The model archive has a compressed or encrypted member.")
    _validate_member_name(member.filename)
    path = output_directory / member.filename
    path.parent.mkdir(parents=True, exist_ok=True)
    with archive.open(member) as source, path.open("xb") as target:
        shutil.copyfileobj(source, target)


def _validate_member_name(name: str) -> None:
    is_portable = name.isprintable() and "\\" not in name and len(name.encode()) <= 255
    has_special_component = any(component in ("", ".", "..") for component in name.split("/"))
    if not is_portable or has_special_component:
        raise ModelArchiveError(
            "A model file has an invalid name; expected a normalised relative path of at most "
            "255 bytes, with printable characters and no backslash."
        )


def _build_size_error() -> ModelArchiveError:
    return ModelArchiveError(
        f"The model exceeds the limit of {MAX_MODEL_BYTES >> 20} MB or {MAX_FILE_COUNT:,} files."
    )
