"""The opt-out list. Jobs read only the catalog, so a listed patient's images are removed there.

`store.ownership` maps each image to its patient, even after the patient's rows are deleted from the
label table.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from federation.common.errors import SetupError
from federation.formats.worker_settings import WorkerSettings
from federation.worker.privacy.opt_out_cache import OptOutCache
from federation.worker.store import ownership, settling
from federation.worker.store.database import STORE_FILE, Store
from federation.worker.store.ownership import ObservedImage, Ownership
from federation.worker.store.scanned_files import ScannedFile, build_image_key
from preprocessing.batch import find_images
from preprocessing.filesystem import path_exists
from preprocessing.labels import Label, Table, TableError, match_labels, read_table
from preprocessing.labels.patient_lists import normalise_patient_id
from preprocessing.labels.patients import extract_patient_id
from preprocessing.settings import Settings

LOCK_FILE = "opt-outs.lock"
LOCK_TIMEOUT_SECONDS = 600
_APPLIED_KEY = "applied opt-outs"
_CACHE = OptOutCache()


class OptOutListError(SetupError):
    """The opt-out list is unreadable, so no patient data may be sent."""


class OptOutSummary(NamedTuple):
    entry_count: int
    # The entries that match a patient with current or former images at this hospital.
    match_count: int
    anonymous_image_count: int  # The images at this hospital that never had a patient id.


def get_file_signature(settings: WorkerSettings) -> settling.FileSignature:
    """Return a signature that changes with `settings.opt_outs`, or with its symlink target."""
    return settling.get_stat_signature(settings.opt_outs)


def lock_catalog(data_directory: Path) -> FileLock:
    """Return the lock of the catalog and the ownership history, for threads and processes."""
    return FileLock(data_directory / LOCK_FILE, timeout=LOCK_TIMEOUT_SECONDS)


def read_opt_out_ids(settings: WorkerSettings, history: Sequence[Ownership] = ()) -> frozenset[str]:
    """Return the normalised patient ids in `settings.opt_outs`, or raise `OptOutListError`."""
    if not settings.opt_outs:
        return frozenset()
    try:
        return _CACHE.read_list(
            settings.opt_outs, settings.table.encoding, lambda: _list_known_ids(settings, history)
        )
    except TableError as error:
        raise OptOutListError(f"The opt-out list is invalid or unreadable. {error}") from None


def validate_opt_out_list(data_directory: Path, settings: WorkerSettings) -> None:
    """Raise `OptOutListError` if a job would reject the list in `settings.opt_outs`."""
    try:
        read_opt_out_ids(settings)
    except OptOutListError:
        # An irregular entry is valid if it is an id in the history, which is slow to load.
        history_files = (STORE_FILE, ownership.OWNERSHIP_FILE)
        if not any(path_exists(data_directory / name) for name in history_files):
            raise
        with Store(data_directory) as store, lock_catalog(data_directory):
            history = _load_history(store)
        read_opt_out_ids(settings, history)


def _list_known_ids(settings: WorkerSettings, history: Sequence[Ownership]) -> set[str]:
    """Return the ids in `history` or, before the first index job, in the table and the paths."""
    if history:
        return {row.patient_id for row in history if row.source != "path"}
    table = _read_table_if_valid(settings)
    patient_ids = {row.patient for row in table.rows} if table else set()
    if settings.table.is_patient_in_path:
        with suppress(OSError):
            for path in find_images(settings.images):
                relative_path = path.relative_to(settings.images).as_posix()
                patient_ids.add(extract_patient_id(relative_path, settings.table))
    return patient_ids - {""}


def _read_table_if_valid(settings: WorkerSettings) -> Table | None:
    with suppress(TableError):  # The index job reports the error.
        return read_table(settings.labels, settings.table) if settings.labels else None
    return None


def compute_fingerprint(settings: WorkerSettings) -> bytes:
    """Hash the inputs in `settings` that determine which catalog images are opted out."""
    inputs = [
        settings.table,
        get_file_signature(settings),
        settling.get_stat_signature(settings.labels),
    ]
    return hashlib.sha256(
        ascii(inputs).encode() + settling.read_table_bytes(settings.opt_outs)
    ).digest()


def apply_opt_outs(data_directory: Path, settings: WorkerSettings, store: Store) -> None:
    """Erase opted-out patients from `store`, if the list or the label table has changed.

    This runs before each job, export and worklist. Only an index job restores an erased patient.
    """
    if not settings.opt_outs or store.get_state(_APPLIED_KEY) == compute_fingerprint(settings):
        return
    with lock_catalog(data_directory):
        fingerprint = compute_fingerprint(settings)
        history = _load_current_history(settings, store)
        opt_out_ids = read_opt_out_ids(settings, history)
        store.erase_images(ownership.find_patient_images(history, opt_out_ids))
        record_applied_fingerprint(store, fingerprint)


def record_applied_fingerprint(store: Store, fingerprint: bytes) -> None:
    store.set_state(_APPLIED_KEY, fingerprint)


def record_owners(
    store: Store, scanned_files: Sequence[ScannedFile], labels: Sequence[Label]
) -> list[Ownership]:
    """Add the patient ids of `scanned_files` to the history in `store`, and return the history.

    The caller must have acquired `lock_catalog`.
    """
    previous_history = _load_history(store)
    history = ownership.extend_history(
        previous_history, _build_observed_images(scanned_files, labels)
    )
    if history != previous_history:
        ownership.save_history(store, history)
    return history


def summarise_opt_outs(settings: WorkerSettings, store: Store) -> OptOutSummary:
    with lock_catalog(store.data_directory):
        history = _load_current_history(settings, store)
    opt_out_ids = read_opt_out_ids(settings, history)
    rows = ownership.list_effective_rows(history)
    known_ids = {row.patient_id for row in rows} or _list_known_ids(settings, ())
    anonymous_hashes = {row.image_hash for row in rows if row.source == "path"}
    return OptOutSummary(
        len(opt_out_ids),
        len(opt_out_ids.intersection(map(normalise_patient_id, known_ids))),
        sum(metadata.pixel_hash in anonymous_hashes for _, metadata in _list_scanned_files(store)),
    )


def _load_history(store: Store) -> list[Ownership]:
    """Return the history in `store`. For a release 0.2.1 store, initialise it from the catalog."""
    if history := ownership.load_history(store):
        return history
    images = [
        ObservedImage(
            entry.pixel_hash or entry.content_hash, entry.path, [("patient", entry.patient_id)]
        )
        for entry in store.list_entries()
        if entry.path and (entry.pixel_hash or entry.patient_id)  # A repository has no paths.
    ]
    if history := ownership.extend_history([], images):
        ownership.save_history(store, history)
    return history


def _load_current_history(settings: WorkerSettings, store: Store) -> list[Ownership]:
    """Return the history extended with the label table's current ids, which may be unindexed.

    The added ids are not stored, because the table may be partially written.
    """
    scanned_files = _list_scanned_files(store)
    image_keys = [build_image_key(file, metadata) for file, metadata in scanned_files]
    labels = match_labels(_read_table_if_valid(settings), image_keys, settings.table).labels
    return ownership.extend_history(
        _load_history(store), _build_observed_images(scanned_files, labels)
    )


def _list_scanned_files(store: Store) -> list[ScannedFile]:
    metadata_by_hash = store.get_metadata_by_hash(Settings())
    return [
        (file, metadata_by_hash[file.content_hash])
        for file in store.get_files_by_path().values()
        if file.content_hash in metadata_by_hash
    ]


def _build_observed_images(
    scanned_files: Sequence[ScannedFile], labels: Sequence[Label]
) -> list[ObservedImage]:
    return [
        ObservedImage(
            metadata.pixel_hash or file.content_hash,
            file.path,
            [
                ("patient", label.patient),
                ("header", metadata.header.patient_id),
                *(("table", patient_id) for patient_id in label.table_patients),
            ],
        )
        for (file, metadata), label in zip(scanned_files, labels, strict=True)
        # A file with neither pixels nor an id discloses nothing, and is reported as unreadable.
        if metadata.pixel_hash
        or label.patient
        or metadata.header.patient_id
        or any(label.table_patients)
    ]
