"""`/worker/`: the HTTP API that hospital workers call.

Each request is authenticated before its body is read, except an enrolment and signed revocations.
Every body has a size limit. Weights are streamed to and from disk; previews stay in memory.
"""

import time
from collections.abc import Awaitable, Callable
from typing import Any

from django.conf import settings
from django.db import transaction
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from federation import protocol
from federation.common.errors import ConflictError
from federation.common.files import AtomicFileWriter
from federation.hospitals import revocations
from federation.hospitals.models import Hospital
from federation.hospitals.restoration import is_awaiting_revocations
from federation.hospitals.services import compute_secret_id, enrol_hospital, rotate_credentials
from federation.jobs import attempts, consent, dispatch, input_files, registry
from federation.jobs.egress_log import record_egress
from federation.jobs.long_polling import poll_job_notifications
from federation.jobs.models import Job
from federation.jobs.worker_authentication import (
    authenticate_attempt,
    authenticate_hospital,
    get_credential_digest,
    get_instance_id,
    require_protocol_version,
)
from federation.web.database import run_database_write
from federation.web.downloads import read_file_chunks
from preprocessing.settings import PIPELINE_VERSION

MAX_MESSAGE_BYTES = 16 * 1024
MAX_CALL_BYTES = 2 * 1024 * 1024
# Enough for 60,000 revocations.
MAX_REVOCATIONS_BYTES = 8 * 1024 * 1024
# Enough for the records of 500,000 images.
MAX_RESULT_BYTES = 256 * 1024 * 1024


async def handle_enrolment(request: Request) -> Response:
    require_protocol_version(request)
    enrolment = protocol.EnrolmentRequest.model_validate_json(await request.body())
    credential = request.headers.get("Authorization", "").removeprefix("Bearer ")
    response = await run_database_write(enrol_hospital, enrolment=enrolment, credential=credential)
    return _build_response(response)


async def handle_worker_heartbeat(request: Request) -> Response:
    return await _handle_heartbeat(request, protocol.HeartbeatRequest)


async def handle_blocked_heartbeat(request: Request) -> Response:
    return await _handle_heartbeat(request, protocol.BlockedHeartbeatRequest)


async def _handle_heartbeat(
    request: Request,
    message_type: type[protocol.HeartbeatRequest | protocol.BlockedHeartbeatRequest],
) -> Response:
    hospital = await run_database_write(authenticate_hospital, request)
    message = message_type.model_validate_json(await request.body())
    reply = await run_database_write(
        dispatch.handle_heartbeat,
        hospital=hospital,
        instance_id=get_instance_id(request),
        message=message,
    )
    return _build_response(reply)


async def handle_revocations(request: Request) -> Response:
    """Accept signed revocations from any worker, without authentication.

    A restored hub may not have the worker's current credential.
    """
    require_protocol_version(request)
    message = protocol.Revocations.model_validate_json(await request.body())
    return _build_response(await run_database_write(_exchange_revocations, request, message))


def _exchange_revocations(request: Request, message: protocol.Revocations) -> protocol.Revocations:
    revocations.recover_revocations(message)
    credential_digest = get_credential_digest(request)
    if Hospital.objects.filter(credential_digest=credential_digest).exists():
        return revocations.build_revocations()
    return revocations.build_single_revocation(compute_secret_id(credential_digest))


async def get_hub_info(request: Request) -> Response:
    """Return versions and the time. Unauthenticated: `mammofed doctor` runs before enrolment."""
    return _build_response(
        protocol.VersionInfo(
            release=settings.VERSION,
            protocol=protocol.VERSION,
            pipeline=PIPELINE_VERSION,
            time=time.time(),
        )
    )


async def verify_credentials(request: Request) -> Response:
    """Authenticate the worker like a heartbeat, without marking its hospital online."""
    await run_database_write(authenticate_hospital, request)
    return _build_response(
        protocol.HeartbeatResponse(broker_url=settings.HUB.broker_url, notifications=[])
    )


async def handle_long_poll(request: Request) -> Response:
    hospital = await run_database_write(authenticate_hospital, request)
    return _build_response(await poll_job_notifications(hospital.pk))


async def handle_credential_rotation(request: Request) -> Response:
    hospital = await run_database_write(authenticate_hospital, request)
    message = protocol.Credentials.model_validate_json(await request.body())
    await run_database_write(rotate_credentials, hospital=hospital, message=message)
    return Response(status_code=204)


async def handle_remote_call(request: Request) -> Response:
    hospital = await run_database_write(authenticate_hospital, request)
    if request.path_params["name"] not in registry.calls:
        raise HTTPException(404, "No remote call is registered under the name in the URL.")
    request_type, handler = registry.calls[request.path_params["name"]]
    body = await request.body()
    message = request_type.model_validate_json(body)
    await run_database_write(record_egress, hospital, message, len(body), None)
    return _build_response(await run_database_write(handler, hospital, message))


async def handle_job_claim(request: Request) -> Response:
    return await run_database_write(_claim_job, request)


def _claim_job(request: Request) -> Response:
    """Return a `JobClaim` for `request`. A rejected job remains queued, and heartbeats list it."""
    arguments = authenticate_attempt(request)
    hospital = arguments["hospital"]
    if not hospital.is_current_worker(get_instance_id(request)):
        raise attempts.StaleAttemptError
    if is_awaiting_revocations(hospital):
        raise attempts.StaleAttemptError
    # The job trains on the images of hospitals that may have left the study.
    if hospital.is_repository:
        study_id = hospital.jobs.filter(pk=arguments["pk"]).values_list("study", flat=True).first()
        if study_id and consent.has_unconfirmed_hospital(study_id):
            raise attempts.StaleAttemptError
    # Read before the claim, because a study departure that commits in between withdraws the job.
    acceptances = consent.list_acceptances(hospital)
    job = attempts.claim_job(**arguments)
    claim = {
        "request": job.request,
        "study": job.study,
        "acceptances": [acceptance.model_dump() for acceptance in acceptances],
    }
    return JSONResponse(claim, headers={protocol.RUN_HEADER: str(job.run or "")})


async def handle_job_heartbeat(request: Request) -> Response:
    arguments = await run_database_write(authenticate_attempt, request)
    progress = protocol.Progress.model_validate_json(await request.body())
    await run_database_write(attempts.renew_lease, **arguments, progress=progress)
    return Response(status_code=204)


async def handle_job_result(request: Request) -> Response:
    arguments = await run_database_write(authenticate_attempt, request)
    body = await request.body()
    if len(body) < MAX_MESSAGE_BYTES:
        message = protocol.JOB_RESULT_ADAPTER.validate_json(body)
    else:  # Parsing a large body would block the event loop.
        message = await run_in_threadpool(protocol.JOB_RESULT_ADAPTER.validate_json, body)
    await run_database_write(attempts.end_attempt, message, len(body), **arguments)
    return Response(status_code=204)


async def handle_job_failure(request: Request) -> Response:
    arguments = await run_database_write(authenticate_attempt, request)
    body = await request.body()
    message = await input_files.attribute_failure(
        protocol.Failure.model_validate_json(body), arguments
    )
    await run_database_write(attempts.end_attempt, message, len(body), **arguments)
    return Response(status_code=204)


async def handle_file_download(request: Request) -> Response:
    job = await run_database_write(
        lambda: attempts.get_claimed_job(**authenticate_attempt(request))
    )
    relative_path = job.inputs.get(request.path_params["sha256"])
    if not relative_path:
        raise HTTPException(404, "The SHA-256 in the URL is not among the job's input files.")
    path = settings.FILES_ROOT / relative_path
    await input_files.verify_download(job, path, request)
    headers = {"Content-Length": str(path.stat().st_size)}
    return StreamingResponse(read_file_chunks(path), headers=headers)


async def handle_file_upload(request: Request) -> Response:
    job = await run_database_write(_authorise_upload, request)
    with AtomicFileWriter(job.upload_directory) as writer:
        async for chunk in request.stream():
            writer.write(chunk)
        if writer.sha256 != request.path_params["sha256"]:
            raise HTTPException(400, "The file's SHA-256 does not match the hash in the URL.")
        await run_in_threadpool(writer.commit, writer.sha256)
    # Delete earlier uploads, so that repeated attempts cannot fill the disk.
    for path in job.upload_directory.iterdir():
        if path.name != writer.sha256 and not path.suffix:
            path.unlink(missing_ok=True)
    return Response(status_code=204)


def _authorise_upload(request: Request) -> Job:
    """Check `Content-Length` against `Job.upload_limit`. The server enforces that length."""
    arguments = authenticate_attempt(request)
    job = attempts.get_claimed_job(**arguments)
    content_length = request.headers.get("Content-Length")
    if not job.upload_limit:
        raise HTTPException(413, "The job accepts no upload.")
    if not content_length or "Transfer-Encoding" in request.headers:
        raise HTTPException(411, "An upload requires Content-Length and no Transfer-Encoding.")
    record_egress(arguments["hospital"], None, int(content_length), job)
    if int(content_length) > job.upload_limit:
        with transaction.atomic():
            locked_job = attempts.get_claimed_job(**arguments, lock=True)
            attempts.record_failure(locked_job, protocol.FailureCode.TOO_LARGE)
        raise HTTPException(413, f"The upload exceeds the job's limit of {job.upload_limit} bytes.")
    return job


def _build_response(message: BaseModel) -> Response:
    return Response(message.model_dump_json(), media_type="application/json")


def _build_error_handler(status: int) -> Callable[[Request, Exception], Awaitable[Response]]:
    async def handle_error(request: Request, error: Exception) -> Response:
        if isinstance(error, ValidationError):
            return PlainTextResponse(error.json(include_input=False, include_url=False), status)
        return PlainTextResponse(str(error), status)

    return handle_error


def _build_post_route(
    path: str, endpoint: Callable[[Request], Any], max_body_bytes: int = MAX_MESSAGE_BYTES
) -> Route:
    return Route(path, endpoint, methods=["POST"], max_body_size=max_body_bytes)


worker_api = Starlette(
    routes=[
        _build_post_route("/enrol", handle_enrolment),
        _build_post_route("/check-in", handle_worker_heartbeat),
        _build_post_route("/blocked", handle_blocked_heartbeat),
        _build_post_route("/revocations", handle_revocations, MAX_REVOCATIONS_BYTES),
        _build_post_route("/about", get_hub_info),
        _build_post_route("/greet", verify_credentials),
        _build_post_route("/wake-ups", handle_long_poll),
        _build_post_route("/rotate", handle_credential_rotation),
        _build_post_route("/calls/{name}", handle_remote_call, MAX_CALL_BYTES),
        _build_post_route("/jobs/{job:uuid}/claim", handle_job_claim),
        _build_post_route("/jobs/{job:uuid}/heartbeat", handle_job_heartbeat),
        _build_post_route("/jobs/{job:uuid}/result", handle_job_result, MAX_RESULT_BYTES),
        _build_post_route("/jobs/{job:uuid}/failure", handle_job_failure),
        Route("/jobs/{job:uuid}/files/{sha256}", handle_file_download, methods=["GET"]),
        Route("/jobs/{job:uuid}/files/{sha256}", handle_file_upload, methods=["PUT"]),
    ],
    exception_handlers={
        ClientDisconnect: _build_error_handler(400),
        attempts.StaleAttemptError: _build_error_handler(409),
        ConflictError: _build_error_handler(422),
        ValidationError: _build_error_handler(422),
    },
)
