"""String operations on image paths."""

import re
import unicodedata

# Only these suffixes are extensions: a file named after its UID has periods but no extension.
_EXTENSION = re.compile(r"\.(dcm|dicom|dic|ima|png|jpe?g|jp2|tiff?|pgm)$", re.IGNORECASE)
_NAME_SEPARATOR = re.compile(r"[_\- ]")


def strip_extension(path: str) -> str:
    return _EXTENSION.sub("", path)


def get_directory(path: str) -> str:
    return path.rpartition("/")[0]


def get_file_stem(path: str) -> str:
    return strip_extension(path.rpartition("/")[2])


def list_name_prefixes(name: str) -> list[str]:
    """Return the prefixes of `name` before each separator: `a_b` and `a` for `a_b_c`."""
    prefixes = [name[: match.start()] for match in _NAME_SEPARATOR.finditer(name, pos=1)]
    return list(reversed(prefixes))


def normalise_path(path: str) -> str:
    """Return `path` case-folded, with forward slashes and no empty, `.` or `..` components."""
    path = unicodedata.normalize("NFC", path).casefold().replace("\\", "/")
    if path.startswith((".", "/")) or "/." in path or "//" in path:
        return "/".join(part for part in path.split("/") if part not in ("", ".", ".."))
    return path
