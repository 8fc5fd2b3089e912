"""Create the jobs that run a registered model at a hospital, and record their results."""

from federation import protocol
from federation.accounts.models import User
from federation.audit.services import record_audit_event
from federation.common.errors import ConflictError
from federation.formats.manifest import Manifest
from federation.formats.results import TaskResult
from federation.hospitals.models import Hospital
from federation.hospitals.services import HOSPITALS_TOPIC
from federation.jobs.dispatch import build_job, create_jobs
from federation.jobs.models import Job
from federation.web.updates import publish_update
from studies.datasets.manifests import read_manifest, write_manifest
from studies.datasets.planning import compute_split_counts
from studies.registry.models import ModelJob, ModelVersion
from studies.runs.orchestration.requests import build_model_fields, get_input_paths
from studies.runs.orchestration.validation import validate_result
from studies.runs.results.summary import summarise_evaluation
from training.trainers.table import TRAINERS

JOB_PURPOSE = "stored model"


def create_model_job(
    request_class: type[protocol.TestRequest | protocol.InferRequest],
    *,
    version: ModelVersion,
    hospital: Hospital,
    manifest: Manifest,
    image_count: int,
    excluded_patient_count: int = 0,
    actor: User,
) -> ModelJob:
    run = version.run
    manifest_hash, checkpoint = write_manifest(manifest), run.best_checkpoint
    request = request_class(
        **build_model_fields(run, manifest_hash, checkpoint), threshold=run.threshold
    )
    job = build_job(
        hospital=hospital,
        request=request,
        inputs=get_input_paths(run, manifest_hash, checkpoint),
        purpose=JOB_PURPOSE,
        study=version.study_id,
        run=run.pk,
    )
    create_jobs(job)
    record_audit_event(
        actor, f"model.{request.kind}", version, hospital=hospital.pk, images=image_count
    )
    return version.model_jobs.create(
        hospital=hospital,
        job=job,
        image_count=image_count,
        excluded_patient_count=excluded_patient_count,
        requested_by=actor,
    )


def record_job_result(job: Job, result: protocol.TestResult | protocol.InferResult) -> None:
    model_job = job.model_job
    if isinstance(result, protocol.TestResult):
        request = protocol.TestRequest.model_validate(job.request)
        validate_result(result, request)
        split_size = compute_split_counts(
            read_manifest(request.manifest).splits["test"], request.target.outcome
        )
        summary = summarise_evaluation(
            TaskResult.model_validate(result), request.threshold, split_size
        )
        model_job.result = summary.to_json()
    else:
        _validate_inference(result, protocol.InferRequest.model_validate(job.request))
        model_job.result = result.probabilities
    model_job.save(update_fields=["result"])


def _validate_inference(result: protocol.InferResult, request: protocol.InferRequest) -> None:
    if not result.probabilities and TRAINERS[request.trainer.name].has_own_metrics:
        return  # The trainer's output stays at the hospital.
    output_count = request.target.output_count
    images = read_manifest(request.manifest).get_inference_images()
    lengths = {image: len(probabilities) for image, probabilities in result.probabilities.items()}
    if lengths != dict.fromkeys(images, output_count):
        raise ConflictError(
            f"probabilities must have {output_count} values for each of the {len(images)} "
            "requested images, and no other images."
        )


def handle_job_change(job: Job) -> None:
    publish_update(HOSPITALS_TOPIC)
