from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from django.db import transaction
from django.db.models import Max, QuerySet

from federation import protocol
from federation.accounts.models import User
from federation.audit.services import record_audit_event
from federation.common.errors import ConflictError
from federation.formats.manifest import Manifest, ManifestRow
from federation.hospitals.models import Hospital
from federation.runtime.locks import acquire_locks
from preprocessing.reasons import EXCLUSIONS, Reason
from studies.catalog.expressions import build_label_aliases
from studies.curation.rule_attributes import build_reason_condition
from studies.curation.selection import Selection, get_accepted_hospitals
from studies.registry.model_jobs import create_model_job
from studies.registry.models import ModelJob, ModelVersion
from studies.registry.onnx_cache import get_or_create_onnx_file
from studies.runs.models import Run, RunState
from studies.runs.orchestration.checkpoints import export_best_model
from studies.runs.participants import get_pipeline_spec, select_test_rows
from training.evaluation.predictions import format_prediction

MODEL_FORMATS = ("safetensors", "onnx", "zip")


def register_model(*, run: Run, name: str, actor: User) -> ModelVersion:
    """Register the best model of `run` as the next version of `name` in its study."""
    if run.state != RunState.COMPLETED:
        raise ConflictError(f"{run} has not completed, so it has no scores to register.")
    sha256 = export_best_model(run).name
    summaries = run.result.parsed_details.hospitals
    software = {
        "hub": {package: metadata.version(package) for package in ("mammofed", "torch", "numpy")},
        "hospitals": {hospital: summary.software for hospital, summary in summaries.items()},
    }
    with transaction.atomic():
        study = run.dataset.study
        acquire_locks(studies=[study.pk])
        if existing_version := ModelVersion.objects.filter(run=run).first():
            raise ConflictError(f"{run} is registered already, as {existing_version}.")
        latest = study.models.filter(name=name).aggregate(number=Max("number", default=0))
        version = study.models.create(
            name=name,
            number=latest["number"] + 1,
            run=run,
            sha256=sha256,
            software=software,
            registered_by=actor,
        )
        record_audit_event(actor, "model.registered", version, run=run.pk, sha256=sha256)
    return version


def export_version(*, version: ModelVersion, model_format: str) -> tuple[Path, str]:
    """Return the path of `version` in `model_format`, and its download filename."""
    available_formats = version.run.get_trainer().model_formats
    if model_format not in available_formats:
        raise ConflictError(
            f"The model is not available as {model_format}; "
            f"expected {' or '.join(available_formats)}."
        )
    path = get_or_create_onnx_file(version.path) if model_format == "onnx" else version.path
    return path, f"{version.filename_stem}.{model_format}"


@transaction.atomic
def request_evaluation(*, version: ModelVersion, hospital: Hospital, actor: User) -> ModelJob:
    """Request an evaluation of `version` on the study's unseen patients at `hospital`."""
    _validate_hospital(version, hospital)
    run = version.run
    images = Selection(version.study).get_included_images([hospital.pk])
    rows = [ManifestRow(*values) for values in images.values_list("pseudonym", "patient", "label")]
    unseen_rows = select_test_rows(run, {hospital: rows})[hospital]
    patient_count = len({row.patient for row in rows})
    unseen_patient_count = len({row.patient for row in unseen_rows})
    if unseen_patient_count < max(hospital.min_patients, 1):
        raise ConflictError(
            f"{hospital} has {unseen_patient_count} included patients whom the model has not "
            f"seen, and requires {hospital.min_patients}."
        )
    manifest = Manifest(
        pipeline=get_pipeline_spec(run), splits={"test": unseen_rows}, outcome=run.target.outcome
    )
    return create_model_job(
        protocol.TestRequest,
        version=version,
        hospital=hospital,
        manifest=manifest,
        image_count=len(unseen_rows),
        excluded_patient_count=patient_count - unseen_patient_count,
        actor=actor,
    )


@transaction.atomic
def request_inference(*, version: ModelVersion, hospital: Hospital, actor: User) -> ModelJob:
    """Request inference with `version` on the images at `hospital` excluded only as unlabelled."""
    _validate_hospital(version, hospital)
    outcome = version.run.target.outcome
    present_images: QuerySet[Any] = hospital.images.filter(is_present=True)
    unlabelled_images = present_images.alias(**build_label_aliases(outcome)).filter(
        build_reason_condition(Reason.UNLABELLED), corrected_code=None
    )
    images = unlabelled_images.exclude(build_reason_condition(*EXCLUSIONS - {Reason.UNLABELLED}))
    pseudonyms = list(images.order_by("position").values_list("pseudonym", flat=True))
    if not pseudonyms:
        raise ConflictError(
            f"{hospital} has no mammogram without a {outcome.title}. "
            "Add unlabelled images, then reindex."
        )
    manifest = Manifest(
        pipeline=get_pipeline_spec(version.run),
        splits={},
        outcome=outcome,
        unlabelled_images=pseudonyms,
    )
    return create_model_job(
        protocol.InferRequest,
        version=version,
        hospital=hospital,
        manifest=manifest,
        image_count=len(pseudonyms),
        actor=actor,
    )


def _validate_hospital(version: ModelVersion, hospital: Hospital) -> None:
    if hospital not in get_accepted_hospitals(version.study):
        raise ConflictError(
            f"{hospital} has not accepted this study. Add the hospital; test-only is sufficient."
        )
    if hospital.unavailable_reason:
        raise ConflictError(hospital.unavailable_reason)
    trainer = version.run.get_trainer()
    if problems := list(trainer.validate_installations({hospital.name: hospital.engines})):
        raise ConflictError(*problems)


def read_predictions(inference: ModelJob, *, actor: User) -> list[dict[str, Any]]:
    """Audit the access, and return the predictions of `inference` by descending score."""
    probabilities = inference.probabilities
    if probabilities is None:
        raise ConflictError(f"Inference {inference.pk} has not completed.")
    if not probabilities:
        raise ConflictError(
            f"The engine's predictions are stored in `inferences/{inference.job_id}` "
            "at the hospital."
        )
    version, hospital = inference.version, inference.hospital
    target, threshold = version.run.target, version.run.threshold
    positive_outputs = target.positive_outputs
    record_audit_event(
        actor, "inference.downloaded", version, hospital=hospital.pk, use=inference.pk
    )
    images = [image for image in hospital.images.iterator() if image.pseudonym in probabilities]
    images.sort(
        key=lambda image: -sum(probabilities[image.pseudonym][index] for index in positive_outputs)
    )
    return [
        {
            "id": protocol.ID_PREFIX + image.pseudonym,
            "side": image.laterality,
            "view": image.view_position,
            "reasons": [
                reason
                for reason in image.get_reasons(target.outcome)
                if reason != Reason.UNLABELLED
            ],
            **format_prediction(
                np.array(probabilities[image.pseudonym], np.float32), target, threshold
            ),
        }
        for image in images
    ]
