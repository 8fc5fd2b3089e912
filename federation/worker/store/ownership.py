"""The append-only history of each image's patient ids.

Opt-outs depend on the history, and it cannot be rebuilt from the hospital's files. It therefore has
two copies: a file, which persists if the store is deleted, and a value in the store, which a backup
includes.
"""

import gzip
import json
import logging
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import Literal, NamedTuple

from federation.common.files import write_atomically
from federation.worker.store.database import Store, StoreDamagedError
from preprocessing.labels.paths import get_file_stem, list_name_prefixes
from preprocessing.labels.patient_lists import normalise_patient_id

log = logging.getLogger(__name__)

OWNERSHIP_FILE = "image-owners.json.gz"
FORMAT_VERSION = 1
_STATE_KEY = "ownership"

# "patient" is the id that `--patient-from` selects. "path" is inferred for an image without ids.
IdSource = Literal["patient", "table", "header", "path"]
# A header's id may be a placeholder that many patients share, so it never links images.
_GROUPING_SOURCES = ("patient", "table")


class ObservedImage(NamedTuple):
    """A file's current ids. `image_hash` is its pixel hash, or else its content hash."""

    image_hash: str
    path: str
    ids: Sequence[tuple[IdSource, str]]


class Ownership(NamedTuple):
    """One id that an image has had. The field order is the stored format."""

    image_hash: str
    source: IdSource
    patient_id: str
    path: str  # When the id was last observed.
    is_latest: bool = True  # False once `source` has assigned another id.
    # The image was reassigned between two ids that both have other images: distinct patients.
    is_correction: bool = False


def load_history(store: Store) -> list[Ownership]:
    """Return the history of `store`, and repair a missing or damaged copy.

    Raises `StoreDamagedError` if no copy is usable.
    """
    path = store.data_directory / OWNERSHIP_FILE
    try:
        file_content = path.read_bytes()
        history = _parse_history(file_content)
    except FileNotFoundError:
        is_damaged = False
    except ValueError, EOFError, zlib.error, gzip.BadGzipFile:
        is_damaged = True
    else:
        if store.get_state(_STATE_KEY) != file_content:
            store.set_state(_STATE_KEY, file_content)
        return history
    if content := store.get_state(_STATE_KEY):
        history = _parse_history(content)
        log.info("Restoring %s from the store.", path)
        write_atomically(path, content)
        return history
    if is_damaged:
        raise StoreDamagedError(f"{path} is damaged. Restore this hospital from a backup.")
    return []


def save_history(store: Store, history: Sequence[Ownership]) -> None:
    document = json.dumps({"version": FORMAT_VERSION, "rows": history})
    content = gzip.compress(document.encode(), compresslevel=1)
    write_atomically(store.data_directory / OWNERSHIP_FILE, content)
    store.set_state(_STATE_KEY, content)


def _parse_history(content: bytes) -> list[Ownership]:
    document = json.loads(gzip.decompress(content))
    if document["version"] != FORMAT_VERSION:
        raise StoreDamagedError(
            f"{OWNERSHIP_FILE} has format version {document['version']}; "
            f"expected {FORMAT_VERSION}. Upgrade mammofed."
        )
    return list(map(Ownership._make, document["rows"]))


def extend_history(
    history: Sequence[Ownership], images: Sequence[ObservedImage]
) -> list[Ownership]:
    """Return `history` extended with the ids of `images`.

    An image that no longer has an id retains its last id, until that id is renamed.
    """
    observed = {
        (image.image_hash, source, patient_id): image.path
        for image in images
        for source, patient_id in image.ids
        if patient_id
    }
    observed |= _infer_patient_ids(history, images, {key[0] for key in observed})
    observed |= _propagate_renamed_ids(history, observed)
    observed_sources = {key[:2] for key in observed}
    previous_ids = {(row.source, row.patient_id) for row in history}
    retained_ids = {
        (row.source, row.patient_id) for row in history if row.is_latest and row[:3] in observed
    }

    rows: dict[tuple[str, str, str], Ownership] = {}
    moved_images = set()
    for row in history:
        key = row[:3]
        if row.is_latest and key not in observed and key[:2] in observed_sources:
            rows[key] = row._replace(is_latest=False)
            if (row.source, row.patient_id) in retained_ids:
                moved_images.add(key[:2])
        else:
            rows[key] = row
    for key, path in observed.items():
        previous_row = rows.get(key)
        if previous_row and previous_row.is_latest:
            is_correction = previous_row.is_correction
        else:
            is_correction = key[:2] in moved_images and key[1:] in previous_ids
        rows[key] = Ownership(*key, path, is_correction=is_correction)
    return list(rows.values())


def _propagate_renamed_ids(
    history: Sequence[Ownership], observed: Collection[tuple[str, IdSource, str]]
) -> dict[tuple[str, IdSource, str], str]:
    """Return the new id and the last path of each unobserved image whose latest id was renamed.

    An id was renamed if it is not in `observed`, and its observed images have exactly one new id.
    """
    observed_ids = {key[1:] for key in observed}
    latest_rows = [row for row in history if row.is_latest and row.source in _GROUPING_SOURCES]
    obsolete_rows = [row for row in latest_rows if (row.source, row.patient_id) not in observed_ids]
    if not obsolete_rows:
        return {}
    latest_keys = {row[:3] for row in latest_rows}
    new_ids_by_image: defaultdict[tuple[str, IdSource], set[str]] = defaultdict(set)
    for key in observed:
        if key not in latest_keys:
            new_ids_by_image[key[:2]].add(key[2])
    new_ids_by_old_id: defaultdict[tuple[IdSource, str], set[str]] = defaultdict(set)
    for row in obsolete_rows:
        new_ids_by_old_id[row.source, row.patient_id] |= new_ids_by_image[row[:2]]
    observed_sources = {key[:2] for key in observed}
    return {
        (row.image_hash, row.source, min(new_ids)): row.path
        for row in obsolete_rows
        if row[:2] not in observed_sources
        and len(new_ids := new_ids_by_old_id[row.source, row.patient_id]) == 1
    }


def _infer_patient_ids(
    history: Sequence[Ownership], images: Sequence[ObservedImage], identified_hashes: set[str]
) -> dict[tuple[str, IdSource, str], str]:
    """Infer patient ids for the `images` that never had an id.

    The ids come from each image's path, and from the rows of `history` that have the same path.
    """
    identified_hashes |= {row.image_hash for row in history if row.source != "path"}
    anonymous_images = [image for image in images if image.image_hash not in identified_hashes]
    ids_by_path: dict[str, list[str]] = {image.path: [] for image in anonymous_images}
    for row in history:
        if row.path in ids_by_path:
            ids_by_path[row.path].append(row.patient_id)
    guesses: dict[tuple[str, IdSource, str], str] = {}
    for image in anonymous_images:
        for name in [*image.path.split("/")[:-1], get_file_stem(image.path)]:
            for patient_id in [name, *list_name_prefixes(name), *ids_by_path[image.path]]:
                guesses[image.image_hash, "path", patient_id] = image.path
    return guesses


def list_effective_rows(history: Sequence[Ownership]) -> list[Ownership]:
    """Return `history` without the inferred ids of images that have since been identified."""
    identified_hashes = {row.image_hash for row in history if row.source != "path"}
    return [
        row for row in history if row.source != "path" or row.image_hash not in identified_hashes
    ]


def find_patient_images(history: Sequence[Ownership], patient_ids: Iterable[str]) -> set[str]:
    """Return the hashes of the images of the patients with the normalised `patient_ids`.

    The result includes each image that ever had an id in `patient_ids`, and each image that shares
    a current id with such an image. If an id matches no image, the images that never had an id are
    included, because they may belong to that patient.
    """
    patient_ids = set(patient_ids)
    if not patient_ids:
        return set()
    normalise_id = cache(normalise_patient_id)
    rows = list_effective_rows(history)
    listed_rows = [row for row in rows if normalise_id(row.patient_id) in patient_ids]
    image_hashes = {row.image_hash for row in listed_rows}
    if patient_ids - {normalise_id(row.patient_id) for row in listed_rows}:
        image_hashes |= {row.image_hash for row in rows if row.source == "path"}

    latest_rows = defaultdict(list)
    for row in rows:
        if row.image_hash in image_hashes and row.is_latest and row.source in _GROUPING_SOURCES:
            latest_rows[row.image_hash, row.source].append(row)
    # An image with two latest ids has a copy that is filed under another patient.
    aliases = {
        (source, normalise_id(row.patient_id))
        for row, *other_rows in latest_rows.values()
        if not other_rows and not row.is_correction
        for source in (row.source, "path")
    }
    return image_hashes | {
        row.image_hash
        for row in rows
        if row.is_latest and (row.source, normalise_id(row.patient_id)) in aliases
    }
