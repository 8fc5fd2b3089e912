"""Assign the images on which each hospital trains, validates and tests in a run."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable

from federation.common.errors import ConflictError
from federation.formats.manifest import Manifest, ManifestRow, PipelineSpec, Split
from federation.hospitals.models import Hospital
from studies.catalog.models import RepositoryImageSet
from studies.datasets.holdout import select_unseen_rows
from studies.datasets.identity import PatientResolver
from studies.datasets.manifests import ManifestError, read_manifest, write_manifest
from studies.datasets.models import Dataset, DatasetPartition
from studies.datasets.planning import compute_split_counts
from studies.datasets.readiness import validate_split_sizes
from studies.datasets.split_history import Splits
from studies.datasets.splitting import build_fold_splits
from studies.runs.models import Mode, Run, RunParticipant

NO_REPOSITORY_MESSAGE = (
    "Centralised training needs a repository to which the hospitals have exported their images, "
    "and this hub has none."
)


def get_pipeline_spec(run: Run) -> PipelineSpec:
    dataset = run.dataset
    return PipelineSpec(
        version=dataset.pipeline_version, size=run.input_size, harmonised=dataset.harmonised
    )


def assign_splits(run: Run) -> list[RunParticipant]:
    """Write a manifest for each hospital in `run`, and return the unsaved participants.

    Raises `ConflictError` if some hospital's splits are unusable.
    """
    pipeline = get_pipeline_spec(run)
    dataset_splits = _load_splits(run.dataset, run.fold)
    test_dataset_splits = dataset_splits
    if run.test_dataset != run.dataset:
        test_dataset_splits = _load_splits(run.test_dataset, run.fold)
    resolver = _build_resolver(run)
    # Hospitals that do not train in this run are included, so that every mode has the same test
    # set.
    seen_splits = [*dataset_splits.values(), *_load_training_splits(run.start_from)]
    validation_rows = select_unseen_rows(
        _get_rows_by_hospital(dataset_splits, "validation"),
        seen=_list_rows(seen_splits, "train"),
        resolver=resolver,
    )
    test_rows = select_unseen_rows(
        _get_rows_by_hospital(test_dataset_splits, "test"),
        seen=_list_rows(seen_splits, "train", "validation"),
        resolver=resolver,
    )
    training_splits: dict[Hospital, Splits] = {
        hospital: {"train": splits["train"], "validation": validation_rows[hospital]}
        for hospital, splits in dataset_splits.items()
        if "train" in splits and run.hospital in (None, hospital)
    }
    if not training_splits:
        raise ConflictError(f"{run.hospital} has no training images in {run.dataset}.")
    problems = []
    for hospital, splits in training_splits.items():
        problems += _validate_unseen_count(
            hospital, "validation", dataset_splits[hospital]["validation"], splits["validation"]
        )
    for hospital, rows in test_rows.items():
        problems += _validate_unseen_count(
            hospital, "test", test_dataset_splits[hospital]["test"], rows
        )
    if problems and run.start_from:
        problems.append(f"Patients that {run.start_from} has seen cannot score its successor.")
    if problems:
        raise ConflictError(*problems)
    if run.mode == Mode.CENTRALISED:
        training_splits = _assign_splits_to_repository(training_splits, pipeline)

    participants = []
    for hospital in training_splits | test_dataset_splits:
        splits, is_test_only = training_splits.get(hospital, {}), False
        if hospital in test_dataset_splits:
            splits = splits | {"test": test_rows[hospital]}
            is_test_only = "train" not in test_dataset_splits[hospital]
        participant = RunParticipant(
            run=run, hospital=hospital, trains=hospital in training_splits, test_only=is_test_only
        )
        _set_splits(participant, splits)
        problems += validate_split_sizes(hospital, participant.counts)
        participants.append(participant)
    if problems:
        raise ConflictError(*problems)
    return participants


def select_test_rows(
    run: Run, candidates: dict[Hospital, list[ManifestRow]]
) -> dict[Hospital, list[ManifestRow]]:
    """Return `candidates` without the patients seen by `run` or by a run that it continues."""
    return select_unseen_rows(
        candidates,
        seen=_list_rows(_load_training_splits(run), "train", "validation"),
        resolver=_build_resolver(run, candidates),
    )


def refresh_test_splits(run: Run) -> None:
    """Filter the test splits of `run` again, since patient ids may have changed since its launch.

    Raises `ValueError` if a manifest is unavailable or too few patients remain at a hospital.
    """
    queryset = run.participants.exclude(test_key="").filter(has_left=False)
    participants = {item.hospital: item for item in queryset.select_related("hospital")}
    try:
        splits_by_hospital = {
            hospital: read_manifest(participant.manifest_hash).splits
            for hospital, participant in participants.items()
        }
        test_rows = select_test_rows(run, _get_rows_by_hospital(splits_by_hospital, "test"))
    except ManifestError as error:
        raise ValueError(str(error)) from error
    for hospital, rows in test_rows.items():
        splits, participant = splits_by_hospital[hospital], participants[hospital]
        if problems := _validate_unseen_count(hospital, "test", splits["test"], rows):
            raise ValueError(" ".join(problems))
        if len(rows) < len(splits["test"]):
            _set_splits(participant, splits | {"test": rows})
            participant.save(update_fields=["manifest_hash", "counts", "test_key"])


def _list_lineage(run: Run | None) -> list[Run]:
    """Return `run` and every run that it continues."""
    lineage = []
    while run:
        lineage.append(run)
        run = run.start_from
    return lineage


def _load_training_splits(run: Run | None) -> list[Splits]:
    """Return the splits of each training participant in the lineage of `run`."""
    participants = RunParticipant.objects.filter(run__in=_list_lineage(run), trains=True)
    manifest_hashes = set(participants.values_list("manifest_hash", flat=True))
    return [read_manifest(manifest_hash).splits for manifest_hash in manifest_hashes]


def _build_resolver(run: Run, other_hospitals: Iterable[Hospital] = ()) -> PatientResolver:
    datasets = [run.test_dataset, *(item.dataset for item in _list_lineage(run))]
    partitions = DatasetPartition.objects.filter(dataset__in=datasets)
    hospital_ids = set(partitions.values_list("hospital", flat=True))
    return PatientResolver(hospital_ids | {hospital.pk for hospital in other_hospitals})


def _list_rows(all_splits: list[Splits], *names: Split) -> list[list[ManifestRow]]:
    return [splits[name] for splits in all_splits for name in names if name in splits]


def _get_rows_by_hospital(
    splits_by_hospital: dict[Hospital, Splits], name: Split
) -> dict[Hospital, list[ManifestRow]]:
    return {
        hospital: splits[name] for hospital, splits in splits_by_hospital.items() if name in splits
    }


def _validate_unseen_count(
    hospital: Hospital, split: Split, rows: list[ManifestRow], unseen_rows: list[ManifestRow]
) -> list[str]:
    """Return an error message if `unseen_rows` has fewer patients than `hospital` requires."""
    unseen_count, min_patients = len({row.patient for row in unseen_rows}), hospital.min_patients
    if len(unseen_rows) == len(rows) or unseen_count >= max(min_patients, 1):
        return []
    patient_count = len({row.patient for row in rows})
    return [
        f"At {hospital}, {patient_count - unseen_count} of the {patient_count} patients in the "
        f"{split} split also shape the model, under the same id or another. That leaves "
        f"{unseen_count}, and it requires {max(min_patients, 1)}. Choose another dataset version, "
        "or create another study for fresh splits."
    ]


def _set_splits(participant: RunParticipant, splits: Splits) -> None:
    """Write the manifest of `splits`, and set the fields of `participant` that describe it."""
    run = participant.run
    outcome = run.target.outcome
    manifest = Manifest(pipeline=get_pipeline_spec(run), splits=splits, outcome=outcome)
    participant.manifest_hash = write_manifest(manifest)
    participant.counts = {
        name: compute_split_counts(rows, outcome) for name, rows in splits.items()
    }
    participant.test_key = _compute_test_key(splits.get("test", []))


def _compute_test_key(rows: list[ManifestRow]) -> str:
    if not rows:
        return ""
    labelled_images = [(row.image, row.label) for row in rows]
    return hashlib.sha256(str(labelled_images).encode()).hexdigest()


def _load_splits(dataset: Dataset, fold: int | None) -> dict[Hospital, Splits]:
    splits_by_hospital = {}
    for partition in dataset.partitions.select_related("hospital"):
        splits = read_manifest(partition.manifest_hash).splits
        if fold and not partition.test_only:
            rows = [row for split_rows in splits.values() for row in split_rows]
            splits = build_fold_splits(rows, fold, min_patients=partition.hospital.min_patients)
        splits_by_hospital[partition.hospital] = splits
    return splits_by_hospital


def _assign_splits_to_repository(
    training_splits: dict[Hospital, Splits], pipeline: PipelineSpec
) -> dict[Hospital, Splits]:
    """Assign all of `training_splits` to the first available repository that stores every image."""
    pooled_splits = defaultdict[Split, list[ManifestRow]](list)
    for splits in training_splits.values():
        for name, rows in splits.items():
            pooled_splits[name] += rows
    problems = []
    for repository in Hospital.objects.filter(is_repository=True).exclude(credential_digest=""):
        if problem := _validate_repository(repository, training_splits, pipeline):
            problems.append(problem)
        else:
            return {repository: dict(pooled_splits)}
    raise ConflictError(*problems or [NO_REPOSITORY_MESSAGE])


def _validate_repository(
    repository: Hospital, training_splits: dict[Hospital, Splits], pipeline: PipelineSpec
) -> str | None:
    """Return the reason why `repository` cannot train on `training_splits`, if there is one."""
    image_set = RepositoryImageSet.objects.filter(
        repository=repository, **pipeline.model_dump()
    ).first()
    available_images = set(image_set.images if image_set else [])
    shortfalls = []
    for hospital, splits in training_splits.items():
        missing_images = [
            row.image
            for rows in splits.values()
            for row in rows
            if row.image not in available_images
        ]
        if missing_images:
            shortfalls.append(f"{len(missing_images):,} of {hospital}")
    if shortfalls:
        option = "" if pipeline.harmonised else " --unmasked"
        return (
            f"The repository {repository} lacks images: {', '.join(shortfalls)}. Each hospital "
            f"must send it the output of `mammofed export --size {pipeline.size}{option}`, and the "
            "repository must index again. Images with an uncertain mask need --unmasked."
        )
    if repository.unavailable_reason:
        return f"The repository {repository.unavailable_reason}"
    return None
