"""The index job: preprocess the images, match their labels, and return the disclosable data."""

import logging
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from federation.common.files import write_atomically
from federation.formats.worker_settings import WorkerSettings
from federation.protocol import FailureCode, ImageLabel, IndexRequest, IndexResult
from federation.worker.attempt import Attempt
from federation.worker.errors import JobError
from federation.worker.handlers.index_cache import IndexCache
from federation.worker.handlers.repository_indexing import index_bundles
from federation.worker.privacy import disclosure, opt_outs
from federation.worker.privacy.disclosure import IndexedImage
from federation.worker.privacy.patient_links import build_patient_links
from federation.worker.privacy.pseudonyms import Pseudonymiser
from federation.worker.store import ownership, settling
from federation.worker.store.database import (
    CatalogEntry,
    FileRecord,
    PreprocessingMetadata,
    Store,
    is_in_image_directory,
)
from federation.worker.store.scanned_files import ScannedFile, build_image_key
from federation.worker.store.scanning import (
    TRANSIENT_READ_ERRORS,
    list_files,
    preprocess_new_files,
)
from preprocessing.filesystem import is_directory, path_exists
from preprocessing.labels import (
    Label,
    MatchResult,
    Table,
    TableError,
    match_labels,
    read_table,
)
from preprocessing.labels.outcomes import DEFAULT_OUTCOME, OUTCOME_READERS
from preprocessing.labels.patient_lists import normalise_patient_id
from preprocessing.reasons import LABEL_REASONS, Reason

log = logging.getLogger(__name__)

REPORT_FILE = "index-report.txt"


def handle_index_job(request: IndexRequest, attempt: Attempt, store: Store) -> IndexResult:
    site = attempt.site
    if site.settings.is_repository:
        return index_bundles(attempt, store)
    files = _wait_for_image_files(attempt, store)
    _wait_for_tables(attempt, store)
    fingerprint = opt_outs.compute_fingerprint(site.settings)
    cache = IndexCache(request, files, site, store)
    if path_exists(site.data_directory / REPORT_FILE) and (cached_result := cache.load_result()):
        log.info("The %d files are unchanged; reusing the cached index result.", len(files))
        return cached_result
    table = _read_label_table(site.settings)
    if opt_outs.compute_fingerprint(site.settings) != fingerprint:
        raise JobError(
            FailureCode.STOPPED,
            "The label table or the opt-out list changed while it was being read.",
        )
    scanned_files = preprocess_new_files(
        files, site.settings.images, store, attempt.report_progress
    )
    result = _compute_index_result(request, scanned_files, table, fingerprint, attempt, store)
    has_same_files = [file[:4] for file, _ in scanned_files] == [file[:4] for file in files]
    if has_same_files and result.counts.unreadable.keys().isdisjoint(TRANSIENT_READ_ERRORS):
        cache.save_result(result)
    return result


def _wait_for_tables(attempt: Attempt, store: Store) -> None:
    """Wait until the label table and the opt-out list are completely written.

    A partially written file would omit labels or patients.
    """
    settings = attempt.site.settings
    for path, failure_code in (
        (settings.opt_outs, FailureCode.OPT_OUTS_UNREADABLE),
        (settings.labels, FailureCode.LABELS_UNREADABLE),
    ):
        try:
            settling.wait_for_stable_file(path, store, lambda: attempt.report_progress(0, 0))
        except settling.IncompleteFileError as error:
            raise JobError(failure_code, str(error)) from error


def _wait_for_image_files(attempt: Attempt, store: Store) -> list[FileRecord]:
    """Return the image files, after waiting for any subdirectory whose files are all missing."""
    files = _list_image_files(attempt, store)
    content_hashes = {file.content_hash for file in files}
    has_waited = settling.wait_for_directories(
        attempt.site.settings.images,
        [
            entry.path
            for entry in store.list_entries()
            if entry.pixel_hash and entry.content_hash not in content_hashes
        ],
        (file.path for file in files if file.size >= 0),
        lambda: attempt.report_progress(0, 0),
    )
    return _list_image_files(attempt, store) if has_waited else files


def _list_image_files(attempt: Attempt, store: Store) -> list[FileRecord]:
    """Return the image files, or raise `JobError` if the image directory has become empty.

    An empty directory usually means an unmounted volume, so the catalog is left unchanged.
    """
    image_directory = attempt.site.settings.images
    files = []
    if is_directory(image_directory):
        files = list_files(image_directory, store, attempt.report_progress)
    is_directory_empty = not any(is_in_image_directory(file.path) for file in files)
    if not files or (is_directory_empty and store.has_image_directory_entries()):
        raise JobError(FailureCode.IMAGES_GONE, f"There are no images in {image_directory}.")
    return files


def _compute_index_result(
    request: IndexRequest,
    scanned_files: list[ScannedFile],
    table: Table | None,
    fingerprint: bytes,
    attempt: Attempt,
    store: Store,
) -> IndexResult:
    data_directory, settings = attempt.site.data_directory, attempt.site.settings
    image_keys = [build_image_key(file, metadata) for file, metadata in scanned_files]
    matching = match_labels(table, image_keys, settings.table)
    accepted_outcomes = _get_accepted_outcomes(request)
    images = _pseudonymise_images(
        scanned_files,
        matching.labels,
        disclosure.list_counted_outcomes(accepted_outcomes),
        Pseudonymiser(data_directory),
    )

    with opt_outs.lock_catalog(data_directory):
        history = opt_outs.record_owners(store, scanned_files, matching.labels)
    opt_out_ids = opt_outs.read_opt_out_ids(settings, history)
    opted_out_hashes = ownership.find_patient_images(history, opt_out_ids)
    images = [
        image
        for image in images
        if (image.metadata.pixel_hash or image.file.content_hash) not in opted_out_hashes
    ]
    _restore_erased_images(images, attempt, store)
    with opt_outs.lock_catalog(data_directory):
        # Raises if the opt-out list has changed, since another job may have applied it already.
        attempt.report_progress(len(scanned_files), len(scanned_files))
        store.erase_images(opted_out_hashes)
        store.replace_catalog(
            (file for file, _ in scanned_files), map(_build_catalog_entry, images)
        )
        opt_outs.record_applied_fingerprint(store, fingerprint)
    if settings.opt_outs:
        log.info(
            "Excluded %d images that are or may be opted out.", len(scanned_files) - len(images)
        )
    matching = _drop_opted_out_rows(matching, table, opt_out_ids)

    _write_report(data_directory / REPORT_FILE, images, table, matching)
    counts = disclosure.compute_counts(images, matching, accepted_outcomes)
    if not request.with_records:
        return IndexResult(counts=counts, records=None)
    return IndexResult(
        counts=counts,
        records=[disclosure.build_image_record(image, accepted_outcomes) for image in images],
        patient_links=build_patient_links(images, Pseudonymiser(data_directory)),
        histograms=disclosure.compute_intensity_histograms(images, settings.min_patients),
    )


def _restore_erased_images(images: list[IndexedImage], attempt: Attempt, store: Store) -> None:
    """Reprocess the `images` whose patient is no longer on the opt-out list."""
    files = [image.file for image in images]
    content_hashes = {file.content_hash for file in files}
    if store.reset_erased_files(content_hashes):
        image_directory = attempt.site.settings.images
        scanned_files = preprocess_new_files(files, image_directory, store, attempt.report_progress)
        if {file.content_hash for file, _ in scanned_files} != content_hashes:
            raise JobError(FailureCode.STOPPED, "An image changed while it was being indexed.")


def _drop_opted_out_rows(
    matching: MatchResult, table: Table | None, opt_out_ids: frozenset[str]
) -> MatchResult:
    """Return `matching` without opted-out patients' unmatched rows, which would be counted."""
    if not (table and opt_out_ids and matching.unmatched_rows):
        return matching
    lines = {row.line for row in table.rows if normalise_patient_id(row.patient) in opt_out_ids}
    unmatched_rows = [row for row in matching.unmatched_rows if row.line not in lines]
    return replace(matching, unmatched_rows=unmatched_rows)


def _get_accepted_outcomes(request: IndexRequest) -> list[str]:
    """Return the outcomes in `request` whose labels may be sent and that this worker can read."""
    if not request.with_records:
        return []
    if unknown_outcomes := sorted(set(request.outcomes) - OUTCOME_READERS.keys()):
        log.warning("Cannot read the outcomes %s. Upgrade mammofed.", unknown_outcomes)
    return [outcome for outcome in request.outcomes if outcome in OUTCOME_READERS]


def _build_catalog_entry(image: IndexedImage) -> CatalogEntry:
    scanner_make, scanner_model = disclosure.get_scanner_names(image)
    return CatalogEntry(
        image=image.pseudonym,
        patient=image.patient_pseudonym,
        content_hash=image.file.content_hash,
        is_cleaned=image.is_cleaned,
        pixel_hash=image.metadata.pixel_hash,
        patient_id=image.label.patient.encode(errors="backslashreplace").decode(),
        accession=image.metadata.header.accession or image.label.exam,
        view=disclosure.get_view_position(image),
        scanner=f"{scanner_make} {scanner_model}".strip(),
        path=image.file.path,
    )


def _read_label_table(settings: WorkerSettings) -> Table | None:
    if not settings.labels:
        return None
    try:
        return read_table(settings.labels, settings.table)
    except TableError as error:
        raise JobError(FailureCode.LABELS_UNREADABLE, str(error)) from error


def _pseudonymise_images(
    scanned_files: list[tuple[FileRecord, PreprocessingMetadata]],
    labels: list[Label],
    outcomes: list[str],
    pseudonymiser: Pseudonymiser,
) -> list[IndexedImage]:
    """Derive each image's pseudonym from its pixel hash, so that it is independent of the path."""
    copies_by_hash = defaultdict(list)
    for (file, metadata), label in zip(scanned_files, labels, strict=True):
        copies_by_hash[metadata.pixel_hash or file.content_hash].append((file, metadata, label))

    images = []
    for image_hash, copies in sorted(copies_by_hash.items()):
        # The first copy is the original. Pseudonyms depend on this order, so it must not vary with
        # `outcomes`: copies with a label of the default outcome sort first, and then by path.
        copies.sort(key=lambda copy: (DEFAULT_OUTCOME not in copy[2].values, copy[0].path))
        copy_labels = [label for _, _, label in copies]
        for copy_index, (file, metadata, label) in enumerate(copies):
            # These strings are HMAC input and must never change.
            patient_key = ("id", label.patient) if label.patient else ("image", image_hash)
            label_by_outcome = {
                outcome: _build_image_label(metadata, copy_labels, copy_index, outcome)
                for outcome in outcomes
            }
            images.append(
                IndexedImage(
                    file=file,
                    metadata=metadata,
                    label=label,
                    pseudonym=pseudonymiser.compute_pseudonym("image", image_hash, str(copy_index)),
                    patient_pseudonym=pseudonymiser.compute_pseudonym("patient", *patient_key),
                    exam_pseudonym=pseudonymiser.compute_pseudonym(
                        "exam", *patient_key, label.exam
                    ),
                    reasons=_collect_reasons(metadata, label, is_duplicate=copy_index > 0),
                    label_by_outcome=label_by_outcome,
                )
            )
    return images


def _build_image_label(
    metadata: PreprocessingMetadata, copy_labels: list[Label], copy_index: int, outcome: str
) -> ImageLabel:
    """Return the label of copy `copy_index` of an image, given the labels of all its copies."""
    label = copy_labels[copy_index]
    labelled_copies = [copy for copy in copy_labels if outcome in copy.values]
    if copy_index == 0 and labelled_copies:
        # Only the original can be included, and the table may name another copy for `outcome`.
        label = labelled_copies[0]
    reasons = set(label.get_reasons(outcome)) & LABEL_REASONS
    if len({copy.values[outcome] for copy in labelled_copies}) > 1:
        reasons.add(Reason.LABEL_CONFLICT)
    return ImageLabel(
        code=label.values.get(outcome),
        reasons=[] if metadata.unreadable else _sort_reasons(reasons),
    )


def _collect_reasons(
    metadata: PreprocessingMetadata, label: Label, *, is_duplicate: bool
) -> list[Reason]:
    """Return the reason codes from `metadata` and `label` that apply to every outcome."""
    reasons = {finding.reason for finding in metadata.findings}
    if not metadata.unreadable:
        reasons.update(set(label.image_reasons) - LABEL_REASONS)
        if is_duplicate:
            reasons.add(Reason.DUPLICATE)
    return _sort_reasons(reasons)


def _sort_reasons(reasons: set[Reason]) -> list[Reason]:
    return [reason for reason in Reason if reason in reasons]


def _write_report(
    path: Path, images: list[IndexedImage], table: Table | None, matching: MatchResult
) -> None:
    """Write the flagged files and unmatched rows to `path`. This report is never sent."""
    warnings = table.warnings if table else []
    lines = [f"Label table: {warning}" for warning in warnings]
    lines += [f"Label table, line {row.line}: {row.explanation}" for row in matching.unmatched_rows]
    for image in sorted(images, key=lambda image: image.file.path):
        details = {finding.reason: f" ({finding.detail})" for finding in image.metadata.findings}
        default_reasons = image.label_by_outcome[DEFAULT_OUTCOME].reasons
        for reason in _sort_reasons({*image.reasons, *default_reasons}):
            lines.append(f"{image.file.path}: {reason}{details.get(reason, '')}")
        for outcome, label in image.label_by_outcome.items():
            if outcome != DEFAULT_OUTCOME:
                lines += [f"{image.file.path}: {reason} ({outcome})" for reason in label.reasons]
    write_atomically(path, "".join(f"{line}\n" for line in lines).encode(errors="backslashreplace"))
    log.info(
        "Indexed %d files: %d unreadable, %d label rows unmatched. Details are in %s.",
        len(images),
        sum(1 for image in images if image.metadata.unreadable),
        len(matching.unmatched_rows),
        path,
    )
