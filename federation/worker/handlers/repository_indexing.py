"""A repository's index job: import the hospitals' bundles into the store and list their images."""

import logging
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from federation.formats.bundle import (
    BUNDLE_SUFFIX,
    BundleImage,
    BundlePipeline,
    BundleSummary,
    read_bundle,
    read_bundle_summary,
)
from federation.protocol import (
    FailureCode,
    IndexCounts,
    IndexResult,
    LabelCounts,
    PipelineSpec,
    RepositoryImageSet,
)
from federation.worker.attempt import Attempt
from federation.worker.errors import JobError
from federation.worker.store import settling
from federation.worker.store.bundle_files import prune_bundle
from federation.worker.store.database import CatalogEntry, FileRecord, Store
from preprocessing.filesystem import is_directory, walk_files
from preprocessing.reasons import Unreadable
from preprocessing.settings import PIPELINE_VERSION, Settings
from training.outcomes import DEFAULT_OUTCOME

log = logging.getLogger(__name__)


def import_new_bundles(attempt: Attempt, store: Store) -> None:
    """Import any export that is newer than the last index job, because it may withdraw images."""
    if set(_list_bundles(attempt.site.settings.images)) - set(store.get_files_by_path().values()):
        index_bundles(attempt, store)


def index_bundles(attempt: Attempt, store: Store) -> IndexResult:
    bundle_directory = attempt.site.settings.images
    files = _wait_for_bundles(attempt, store)
    summaries = {}
    for file in files:
        try:
            summaries[bundle_directory / file.path] = read_bundle_summary(
                bundle_directory / file.path
            )
        except ValueError as error:
            log.warning("Skipped the bundle %s. %s", bundle_directory / file.path, error)
    invalid_count = len(files) - len(summaries)
    withdrawn_images = _find_withdrawn_images(summaries)
    entries: dict[str, CatalogEntry] = {}
    images_by_pipeline = defaultdict[BundlePipeline, set[str]](set)
    for completed_count, (path, summary) in enumerate(summaries.items()):
        attempt.report_progress(completed_count, len(summaries))
        try:
            for pipeline, image in read_bundle(path):
                if image.image_pseudonym not in withdrawn_images:
                    entries[image.image_pseudonym] = _import_image(pipeline, image, store)
                    images_by_pipeline[pipeline].add(image.image_pseudonym)
        except ValueError as error:
            log.warning("Skipped the bundle %s. %s", path, error)
            invalid_count += 1
        if not withdrawn_images.isdisjoint(summary.images):
            try:
                prune_bundle(path, _get_all_images(summary) - withdrawn_images)
            except (OSError, ValueError) as error:
                log.warning("%s holds withdrawn images; delete it. %s", path, error)
    store.replace_catalog(files, entries.values())
    counts = IndexCounts(
        image_count=len(entries),
        patient_count=len({entry.patient for entry in entries.values()}),
        labels={DEFAULT_OUTCOME.name: LabelCounts(codes={"none": len(entries)}, reasons={})},
        reasons={},
        unreadable={Unreadable.DAMAGED: invalid_count} if invalid_count else {},
        unmatched_row_count=0,
        patient_problem=None,
    )
    image_sets = [
        RepositoryImageSet(
            pipeline=PipelineSpec(
                version=pipeline.version, size=pipeline.size, harmonised=pipeline.harmonised
            ),
            images=sorted(pseudonyms),
        )
        for pipeline, pseudonyms in images_by_pipeline.items()
    ]
    return IndexResult(counts=counts, records=None, image_sets=image_sets)


def _list_bundles(bundle_directory: Path) -> list[FileRecord]:
    files = []
    for path in walk_files(bundle_directory):
        if path.suffix == BUNDLE_SUFFIX:
            size = mtime_ns = ctime_ns = -1
            with suppress(OSError):  # Reading the bundle reports the error.
                stat = path.stat()
                size, mtime_ns, ctime_ns = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
            relative_path = path.relative_to(bundle_directory).as_posix()
            files.append(FileRecord(relative_path, size, mtime_ns, "", ctime_ns))
    return files


def _wait_for_bundles(attempt: Attempt, store: Store) -> list[FileRecord]:
    """Return the bundles, after waiting for any directory whose bundles are all missing."""
    bundle_directory = attempt.site.settings.images
    if not is_directory(bundle_directory):
        raise JobError(FailureCode.IMAGES_GONE, f"The directory {bundle_directory} does not exist.")
    paths = [file.path for file in _list_bundles(bundle_directory)]
    names = {Path(path).name for path in paths}
    settling.wait_for_directories(
        bundle_directory,
        [path for path in store.get_files_by_path() if Path(path).name not in names],
        paths,
        lambda: attempt.report_progress(0, 0),
    )
    return _list_bundles(bundle_directory)


def _find_withdrawn_images(summaries: dict[Path, BundleSummary]) -> set[str]:
    """Return the images in `summaries` that their hospital's latest export no longer lists."""
    exports = [summary.export for summary in summaries.values() if summary.export]
    available_images = {
        export.hospital: set(export.available_images)
        for export in sorted(exports, key=lambda export: export.exported_at_ns)
        if export.available_images is not None
    }
    withdrawn_images: set[str] = set()
    for path, summary in summaries.items():
        # Release 0.2.1 has the hospital's pseudonym only in the file's name.
        hospital = summary.export.hospital if summary.export else path.name.partition("-")[0]
        withdrawn_images |= summary.images - available_images.get(hospital, summary.images)
    return withdrawn_images


def _get_all_images(summary: BundleSummary) -> frozenset[str]:
    return summary.images.union((summary.export and summary.export.available_images) or ())


def _import_image(pipeline: BundlePipeline, image: BundleImage, store: Store) -> CatalogEntry:
    """Save the pixels of `image` and return its entry, whose hash fields contain its pseudonym."""
    if pipeline.version != PIPELINE_VERSION:
        raise ValueError(
            f"The pipeline version is {pipeline.version}; expected {PIPELINE_VERSION}."
        )
    pipeline_config = Settings(size=pipeline.size, harmonise=pipeline.harmonised)
    pseudonym = image.image_pseudonym
    if not store.has_pixels(pseudonym, pipeline_config):
        store.save_pixels(pseudonym, pipeline_config, image.pixels)
    return CatalogEntry(
        image=pseudonym,
        patient=image.patient_pseudonym,
        content_hash=pseudonym,
        is_cleaned=False,
        pixel_hash=pseudonym,
    )
