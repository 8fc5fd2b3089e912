"""Fetch previews from hospitals, or the reason why a preview is unavailable."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from federation.accounts.models import User
from federation.audit.models import AuditRecord
from federation.audit.services import record_audit_event
from federation.hospitals.models import ConnectionStatus, Hospital
from federation.protocol import (
    Closeup,
    PreviewPolicy,
    PreviewRequest,
    PreviewResult,
    WithheldReason,
)
from studies.catalog.models import Image
from studies.core.models import Study
from studies.curation.preview_relay import run_preview_jobs

WITHHELD_MESSAGES = {
    WithheldReason.POLICY: "This hospital allows no previews.",
    WithheldReason.NOT_CLEANED: "Not confidently masked, so it stays at the hospital.",
    WithheldReason.GONE: "The hospital no longer has this image.",
}
OFFLINE_MESSAGE = "The hospital is offline."
PAUSED_MESSAGE = "The hospital has paused its worker."
NO_RESPONSE_MESSAGE = "The hospital did not answer. Try again."
ORIGINAL_VIEWED_ACTION = "original.viewed"


@dataclass(frozen=True)
class Preview:
    image: Image
    png: bytes | None = None
    unavailable_reason: str = ""


@dataclass(frozen=True)
class Inspection:
    """The close-up of `image`, with previews of related images from the same hospital."""

    image: Image
    closeup: Closeup | None
    unavailable_reason: str
    related_previews: list[Preview]


def fetch_previews(*, study: Study, images: Sequence[Image], actor: User) -> list[Preview]:
    """Return a preview of each of `images`, using one job per hospital.

    `images` must come from `get_study_images`.
    """
    pseudonyms_by_hospital = defaultdict(list)
    for image in images:
        pseudonyms_by_hospital[image.hospital].append(image.pseudonym)
    job_requests = {
        hospital: PreviewRequest(images=pseudonyms)
        for hospital, pseudonyms in pseudonyms_by_hospital.items()
    }
    results = _fetch_results(job_requests, study, actor)
    return [_build_preview(image, results.get(image.hospital)) for image in images]


def fetch_inspection(
    *, image: Image, study: Study | None, actor: User, related_images: Sequence[Image] = ()
) -> Inspection:
    """Return the close-up of `image` and previews of `related_images`.

    If `study` is None, `actor` has the access of a clinician of the image's hospital.
    """
    job_request = PreviewRequest(
        images=[related_image.pseudonym for related_image in related_images],
        closeup=image.pseudonym,
        for_clinician=study is None,
    )
    result = _fetch_results({image.hospital: job_request}, study, actor).get(image.hospital)
    previews = [_build_preview(related_image, result) for related_image in related_images]
    if not result:
        return Inspection(image, None, _describe_missing_result(image.hospital), previews)
    if not isinstance(result.closeup, Closeup):
        return Inspection(
            image, None, WITHHELD_MESSAGES[result.closeup or WithheldReason.GONE], previews
        )
    if result.closeup.is_original:
        record_audit_event(actor, ORIGINAL_VIEWED_ACTION, image)
    return Inspection(image, result.closeup, "", previews)


def has_seen_original(user: User, image: Image) -> bool:
    records = AuditRecord.objects.filter(subject_type="catalog.image", subject_id=str(image.pk))
    return records.filter(actor=user, action=ORIGINAL_VIEWED_ACTION).exists()


def get_preview_unavailable_reason(hospital: Hospital) -> str:
    """Return the message that explains why `hospital` cannot serve previews, or "" if it can."""
    if hospital.previews == PreviewPolicy.OFF:
        return WITHHELD_MESSAGES[WithheldReason.POLICY]
    status = hospital.connection_status
    if status == ConnectionStatus.ONLINE:
        return ""
    return PAUSED_MESSAGE if status == ConnectionStatus.PAUSED else OFFLINE_MESSAGE


def _describe_missing_result(hospital: Hospital) -> str:
    return get_preview_unavailable_reason(hospital) or NO_RESPONSE_MESSAGE


def _fetch_results(
    job_requests: dict[Hospital, PreviewRequest], study: Study | None, actor: User
) -> dict[Hospital, PreviewResult]:
    """Run and audit each of `job_requests` whose hospital can serve previews."""
    study_id = study.pk if study else None

    def audit_request(hospital: Hospital, job_request: PreviewRequest) -> None:
        pseudonyms = list(job_request.images)
        if job_request.closeup:
            pseudonyms.append(job_request.closeup)
        record_audit_event(actor, "previews.viewed", hospital, study=study_id, images=pseudonyms)

    available_requests = {
        hospital: job_request
        for hospital, job_request in job_requests.items()
        if not get_preview_unavailable_reason(hospital)
    }
    return run_preview_jobs(available_requests, study_id, audit_request)


def _build_preview(image: Image, result: PreviewResult | None) -> Preview:
    if not result:
        return Preview(image, unavailable_reason=_describe_missing_result(image.hospital))
    if png := result.pngs.get(image.pseudonym):
        return Preview(image, png)
    withheld_reason = result.withheld.get(image.pseudonym, WithheldReason.GONE)
    return Preview(image, unavailable_reason=WITHHELD_MESSAGES[withheld_reason])
