"""The patients of the public data that are excluded from BAD's training and used to score it."""

import csv
import re
import zlib
from functools import cache
from pathlib import Path

_BUCKET_COUNT = 4  # One bucket of patients is held out.


def is_held_out(path: Path) -> bool:
    """Return whether the image at `path`, under hospitals/, film/ or digital/, is held out."""
    if path.parent.name == "nyu":
        return True
    return zlib.crc32(_get_patient_id(path).encode()) % _BUCKET_COUNT == 0


def _get_patient_id(path: Path) -> str:
    labels_file = path.parent.parent / "labels.csv"
    if labels_file.exists():
        return _read_patient_ids(labels_file)[path.name]
    if mias_match := re.fullmatch(r"mdb(\d+)", path.stem):
        film_number = int(mias_match[1])  # A patient's two films are numbered 2k - 1 and 2k.
        return f"mdb{film_number if film_number % 2 else film_number - 1:03}"
    return path.name.partition(".")[0]  # DDSM: C_0029_1.LEFT_CC.jpg


@cache
def _read_patient_ids(labels_file: Path) -> dict[str, str]:
    with labels_file.open(encoding="utf-8", newline="") as lines:
        return {Path(row["file"]).name: row["patient"] for row in csv.DictReader(lines)}
