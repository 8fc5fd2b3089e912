"""Create dataset versions, and track the images that are later missing from them."""

import hashlib
import json
import logging
from typing import Any

from django.db import transaction

from federation.accounts.models import User
from federation.audit.services import record_audit_event
from federation.common.errors import ConflictError
from federation.formats.manifest import Manifest, PipelineSpec
from federation.hospitals.models import Hospital
from federation.runtime.locks import acquire_locks
from preprocessing.settings import PIPELINE_VERSION, Settings
from studies.core.models import Study
from studies.curation.rules import build_permissive_rules, serialize_rules
from studies.curation.selection import Selection
from studies.datasets.baseline import load_uncurated_rows
from studies.datasets.manifests import (
    ManifestError,
    read_labelled_images,
    read_manifest,
    write_manifest,
)
from studies.datasets.models import Dataset, DatasetPartition, PatientSplit
from studies.datasets.planning import (
    PartitionPlan,
    compute_split_counts,
    load_included_rows,
    load_patient_assignments,
    plan_partition,
    plan_partitions,
)
from studies.datasets.readiness import validate_freeze_readiness, validate_training_readiness
from studies.datasets.split_history import Splits, save_split_history
from training.config import NormalisationMethod

log = logging.getLogger(__name__)

BASELINE_INHERITED_FIELDS = (
    *("outcome_name", "pipeline_version", "input_size"),
    *("validation_percent", "test_percent", "seed"),
)


@transaction.atomic
def freeze_dataset(*, study: Study, actor: User, **settings: Any) -> tuple[Dataset, bool]:
    """Freeze the included images of `study` into a dataset version; return `(dataset, is_new)`.

    `settings` holds values for `FREEZE_FIELDS`. If a version with the same `content_hash` exists,
    that version is returned and `is_new` is false.
    """
    hospital_ids = study.participations.values_list("hospital", flat=True)
    acquire_locks(studies=[study.pk], hospitals=hospital_ids)
    study = Study.objects.get(pk=study.pk)
    if problems := validate_freeze_readiness(study):
        raise ConflictError(*problems)
    dataset = Dataset(
        study=study,
        outcome_name=study.outcome_name,
        normalisation=study.normalisation,
        pipeline_version=PIPELINE_VERSION,
        input_size=Settings().size,
        frozen_by=actor,
        **settings,
    )
    selection = Selection(study, curated=dataset.curated)
    dataset.rules = serialize_rules(selection.rules, study.outcome)
    dataset.undecided_image_count = sum(
        selection_counts.flagged_counts.total() for selection_counts in selection.hospital_counts
    )
    plans = plan_partitions(selection, dataset)
    if all(plan.test_only for plan in plans):
        raise ConflictError(
            f"No training hospital has the {selection.rules.min_images} images that the "
            "study's minimum standard (min_images) requires."
        )
    return _save_dataset(dataset, plans)


@transaction.atomic
def freeze_baseline_dataset(*, source: Dataset, actor: User) -> Dataset:
    """Return a version of `source` that is uncurated and whose images are only resized.

    The version has the hospitals, roles and splits of `source`, and the images that were indexed
    when `source` was frozen.
    """
    acquire_locks(studies=[source.study_id])
    study = Study.objects.get(pk=source.study_id)
    if problems := validate_training_readiness(source):
        raise ConflictError(*problems)
    # Per-image normalisation is a harmonisation step. The other methods scale all images alike.
    is_per_image = source.normalisation == NormalisationMethod.PER_IMAGE
    dataset = Dataset(
        study=study,
        curated=False,
        harmonised=False,
        normalisation=NormalisationMethod.STANDARD.value if is_per_image else source.normalisation,
        rules=serialize_rules(build_permissive_rules(), source.outcome),
        undecided_image_count=0,
        frozen_by=actor,
        **{name: getattr(source, name) for name in BASELINE_INHERITED_FIELDS},
    )
    plans = []
    for partition in source.partitions.select_related("hospital"):
        splits = read_manifest(partition.manifest_hash).splits
        rows = load_uncurated_rows(partition, splits)
        plans.append(
            plan_partition(
                dataset,
                partition.hospital,
                rows,
                test_only=partition.test_only,
                fixed_splits=splits,
            )
        )
    return _save_dataset(dataset, plans)[0]


def update_missing_image_counts(hospital: Hospital, **kwargs: object) -> None:
    """Recompute `missing_image_count` for every partition of `hospital`, after an index job.

    The count decreases again when a missing image is restored. An unreadable manifest must not fail
    the index, which carries opt-outs: its count is marked as stale instead.
    """
    present_images = hospital.images.filter(is_present=True)
    present_pseudonyms = set(present_images.values_list("pseudonym", flat=True))
    partitions = DatasetPartition.objects.filter(hospital=hospital)
    for manifest_hash in set(partitions.values_list("manifest_hash", flat=True)):
        matching_partitions = partitions.filter(manifest_hash=manifest_hash)
        try:
            missing_count = len(read_labelled_images(manifest_hash).keys() - present_pseudonyms)
        except ManifestError as error:
            log.warning("%s", error)
            matching_partitions.update(is_missing_count_stale=True)
        else:
            matching_partitions.update(
                missing_image_count=missing_count, is_missing_count_stale=False
            )


def update_stale_missing_image_counts(dataset: Dataset) -> None:
    for partition in dataset.partitions.filter(is_missing_count_stale=True):
        update_missing_image_counts(partition.hospital)


def _save_dataset(dataset: Dataset, plans: list[PartitionPlan]) -> tuple[Dataset, bool]:
    """Save `dataset` unless a version has the same content; return `(dataset, is_new)`."""
    study = dataset.study
    partitions = []
    for plan in plans:
        if plan.history:
            save_split_history(study, plan.hospital, plan.history)
        if not plan.test_only:
            _save_patient_splits(study, plan)
        partitions.append(_build_partition(dataset, plan))
    dataset.content_hash = _compute_content_hash(dataset, partitions)
    if existing_dataset := study.datasets.filter(content_hash=dataset.content_hash).first():
        return existing_dataset, False
    if dataset.curated and dataset.harmonised:
        selection = Selection(study, curated=False)
        for partition in partitions:
            rows = load_included_rows(selection, partition.hospital)
            partition.uncurated_manifest_hash = _write_splits(dataset, {"train": rows})
    dataset.version = study.datasets.count() + 1
    dataset.save()
    DatasetPartition.objects.bulk_create(partitions)
    record_audit_event(dataset.frozen_by, "dataset.frozen", dataset, hash=dataset.content_hash)
    return dataset, True


def _save_patient_splits(study: Study, plan: PartitionPlan) -> None:
    stored_assignments = load_patient_assignments(study, plan.hospital)
    assignments = {
        row.patient: (split, row.fold_bucket) for split, rows in plan.splits.items() for row in rows
    }
    PatientSplit.objects.bulk_create(
        (
            PatientSplit(
                study=study,
                hospital=plan.hospital,
                patient=patient,
                split=split,
                fold_bucket=bucket,
            )
            for patient, (split, bucket) in assignments.items()
            if stored_assignments.get(patient) != (split, bucket)
        ),
        update_conflicts=True,
        unique_fields=["study", "hospital", "patient"],
        update_fields=["split", "fold_bucket"],
    )


def _write_splits(dataset: Dataset, splits: Splits) -> str:
    pipeline = PipelineSpec(
        version=dataset.pipeline_version, size=dataset.input_size, harmonised=dataset.harmonised
    )
    return write_manifest(Manifest(pipeline=pipeline, splits=splits, outcome=dataset.outcome))


def _build_partition(dataset: Dataset, plan: PartitionPlan) -> DatasetPartition:
    """Write the manifest of `plan`, and return an unsaved partition that references it."""
    return DatasetPartition(
        dataset=dataset,
        hospital=plan.hospital,
        test_only=plan.test_only,
        manifest_hash=_write_splits(dataset, plan.splits),
        conflicting_image_count=plan.conflicting_image_count,
        counts={
            split: compute_split_counts(rows, dataset.outcome)
            for split, rows in plan.splits.items()
        },
    )


def _compute_content_hash(dataset: Dataset, partitions: list[DatasetPartition]) -> str:
    # Stored hashes depend on this serialisation: changing it duplicates existing versions.
    # The manifests' hashes cover the outcome.
    manifest_hashes = sorted(
        (partition.hospital.name, partition.manifest_hash) for partition in partitions
    )
    hash_input = [dataset.rules, dataset.curated, dataset.normalisation, manifest_hashes]
    return hashlib.sha256(json.dumps(hash_input, sort_keys=True).encode()).hexdigest()
