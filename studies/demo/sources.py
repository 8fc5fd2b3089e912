"""Image sources for the demo's hospitals: the user's directories, or generated phantoms."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from federation.common.errors import SetupError
from preprocessing.batch import find_images
from preprocessing.filesystem import is_directory, path_exists
from preprocessing.phantoms import PROFILES, write_hospital

MIN_TRAINING_IMAGES = 100  # A hospital with fewer images is test-only.
MAX_NAME_LENGTH = 80
TABLE_SUFFIXES = {".csv", ".tsv", ".xls", ".xlsx", ".ods"}


@dataclass(frozen=True)
class HospitalSource:
    name: str
    description: str
    image_directory: Path
    label_table: Path | None  # None for the repository.
    test_only: bool


def find_directory_sources(source_directory: Path) -> list[HospitalSource]:
    """Return one source for each non-hidden subdirectory of `source_directory`."""
    directories = [
        path
        for path in sorted(source_directory.iterdir())
        if not path.name.startswith(".") and is_directory(path)
    ]
    if not directories:
        raise SetupError(
            f"{source_directory} has no subdirectories. Create one for each hospital, with its "
            "images and a label table."
        )
    unique_names = {directory.name.lower()[:MAX_NAME_LENGTH] for directory in directories}
    if len(unique_names) < len(directories):
        raise SetupError(
            f"Two subdirectories of {source_directory} have names whose first {MAX_NAME_LENGTH} "
            "characters are equal, ignoring case. Rename one."
        )
    sources = [
        _build_source(directory.name[:MAX_NAME_LENGTH], directory, description="")
        for directory in directories
    ]
    if all(source.test_only for source in sources):
        raise SetupError(
            f"Every hospital in {source_directory} has fewer than {MIN_TRAINING_IMAGES} images and "
            f"is therefore test-only. Training requires one with at least {MIN_TRAINING_IMAGES}."
        )
    return sources


def generate_phantom_sources(sites_directory: Path, seed: int) -> list[HospitalSource]:
    """Return one source for each phantom profile. Images that exist for `seed` are reused."""
    description = "Generated phantoms. No real patients."
    sources = []
    for name in PROFILES:
        image_directory = sites_directory / name / f"phantoms-{seed}"
        if not path_exists(image_directory):
            temporary_directory = image_directory.with_name("phantoms-draft")
            shutil.rmtree(temporary_directory, ignore_errors=True)
            write_hospital(temporary_directory, name, seed=seed)
            temporary_directory.rename(image_directory)
        sources.append(_build_source(name, image_directory, description=description))
    return sources


def create_repository_source(
    sites_directory: Path, hospital_sources: list[HospitalSource]
) -> HospitalSource:
    """Create the repository's bundle directory, under a name unused by `hospital_sources`."""
    used_names = {source.name.lower() for source in hospital_sources}
    name = "repository"
    while name in used_names:
        name += "_"
    bundle_directory = sites_directory / name / "bundles"
    bundle_directory.mkdir(parents=True, exist_ok=True)
    description = "It holds what the hospitals have exported."
    return HospitalSource(name, description, bundle_directory, label_table=None, test_only=False)


def _build_source(name: str, image_directory: Path, *, description: str) -> HospitalSource:
    test_only = len(find_images(image_directory)) < MIN_TRAINING_IMAGES
    label_table = _find_label_table(image_directory)
    return HospitalSource(name, description, image_directory, label_table, test_only)


def _find_label_table(directory: Path) -> Path:
    """Return the table named `labels` in `directory`, or else the directory's only table."""
    tables = [
        path
        for path in sorted(directory.iterdir())
        if path.suffix.lower() in TABLE_SUFFIXES and not path.name.startswith((".", "~"))
    ]
    candidates = [path for path in tables if path.stem.lower() == "labels"] or tables
    if len(candidates) != 1:
        candidate_names = ", ".join(path.name for path in candidates) or "none"
        raise SetupError(
            f"{directory} needs one label table, such as labels.csv; found {candidate_names}."
        )
    return candidates[0]
