"""Request index jobs from hospitals, and store their results."""

from django.db import transaction
from django.utils import timezone

from federation import protocol
from federation.accounts.models import User
from federation.audit.services import record_audit_event
from federation.common.errors import ConflictError
from federation.common.tokens import compute_digest
from federation.formats.histograms import HistogramsRecord
from federation.hospitals.models import Hospital
from federation.hospitals.services import HOSPITALS_TOPIC
from federation.jobs.dispatch import build_job, create_jobs
from federation.jobs.models import Job, JobState
from federation.web.updates import publish_update
from studies.catalog.counts import build_stored_counts
from studies.catalog.models import Image, Inventory
from studies.catalog.reasons import encode_reasons
from studies.catalog.revisions import bump_revisions
from studies.catalog.signals import image_records_received, image_records_replaced
from training.outcomes import DEFAULT_OUTCOME, OUTCOMES

# The columns that an index overwrites. Columns derived from clinicians' decisions are retained.
INDEXED_COLUMNS = [
    "exam",
    "has_exam_id",
    "patient",
    "codes",
    "label_reason_bits",
    "laterality",
    "view_position",
    "scanner_make",
    "scanner_model",
    "rows",
    "columns",
    "spacing",
    "measures",
    "reason_bits",
    "position",
    "is_present",
]


def handle_images_changed(hospital: Hospital, **kwargs: object) -> None:
    request_index(hospital=hospital)


def get_accepted_outcomes(hospital: Hospital) -> list[str]:
    """Return the sorted names of the outcomes that the steward of `hospital` has accepted."""
    participations = hospital.participations.filter(accepted_at__isnull=False)
    return sorted(set(participations.values_list("accepted_outcome", flat=True)))


def get_requested_outcomes(job: Job) -> set[str]:
    """Return the outcomes whose labels the index job `job` requests."""
    request = protocol.IndexRequest.model_validate(job.request)
    return set(request.outcomes) if request.with_records else set()


@transaction.atomic
def request_index(*, hospital: Hospital, actor: User | None = None) -> Job:
    """Queue an index job for `hospital`, or return an identical job that is already queued.

    The job requests only counts until `hospital` has accepted a study, and then the labels of the
    accepted outcomes.
    """
    outcomes = get_accepted_outcomes(hospital)
    job_request = protocol.IndexRequest(with_records=bool(outcomes), outcomes=outcomes)
    if actor:
        record_audit_event(actor, "hospital.index_requested", hospital)
    publish_update(HOSPITALS_TOPIC)
    job = get_latest_index_job(hospital)
    if job and job.state == JobState.QUEUED and job.request == job_request.model_dump():
        return job
    job = build_job(hospital=hospital, request=job_request)
    create_jobs(job)
    return job


def get_latest_index_job(hospital: Hospital) -> Job | None:
    return hospital.jobs.filter(kind=protocol.JobType.INDEX).order_by("-created_at").first()


def handle_index_result(job: Job, result: protocol.IndexResult) -> None:
    """Store the counts, image records and repository image sets in `result`."""
    with_records = job.request["with_records"]
    if with_records != (result.records is not None):
        expected = "a list" if with_records else "null"
        raise ConflictError(f"records must be {expected}, because with_records is {with_records}.")
    requested_outcomes = get_requested_outcomes(job)
    # A worker omits an outcome that its release cannot read.
    outcomes = requested_outcomes & result.counts.labels.keys()
    _validate_labels(result, outcomes)
    inventory_fields: dict[str, object] = {
        "stored_counts": build_stored_counts(result.counts),
        "indexed_at": timezone.now(),
    }
    if result.records is not None:
        histograms = None
        if result.histograms:
            histograms = HistogramsRecord.model_validate(result.histograms).to_json()
        records_digest = compute_digest(
            result.model_dump_json(include={"records", "patient_links"})
        )
        inventory_fields.update(
            record_outcomes=sorted(outcomes),
            stored_histograms=histograms,
            records_digest=records_digest,
        )
        if not _has_records_digest(job.hospital, records_digest):
            image_records_received.send(sender=Image, hospital=job.hospital, result=result)
            _replace_image_records(job.hospital, result.records)
            image_records_replaced.send(sender=Image, hospital=job.hospital)
            bump_revisions([job.hospital_id])
            if not requested_outcomes.issuperset(get_accepted_outcomes(job.hospital)):
                # This job may have ended after a later one, and replaced that job's labels.
                request_index(hospital=job.hospital)
    job.hospital.image_sets.all().delete()
    for image_set in result.image_sets:
        job.hospital.image_sets.create(images=image_set.images, **image_set.pipeline.model_dump())
    Inventory.objects.update_or_create(hospital=job.hospital, defaults=inventory_fields)


def handle_index_job_change(job: Job) -> None:
    publish_update(HOSPITALS_TOPIC)


def _validate_labels(result: protocol.IndexResult, outcomes: set[str]) -> None:
    """Raise `ConflictError` unless `result` has valid labels for exactly `outcomes`."""
    if other_outcomes := result.counts.labels.keys() - outcomes - {DEFAULT_OUTCOME.name}:
        raise ConflictError(f"counts has the outcomes {sorted(other_outcomes)}, not requested.")
    valid_codes = {name: {None, *OUTCOMES[name].code_names} for name in outcomes}
    for record in result.records or []:
        if record.labels.keys() != outcomes:
            raise ConflictError(
                f"A record has labels for {sorted(record.labels)}; expected {sorted(outcomes)}."
            )
        for name, label in record.labels.items():
            if label.code not in valid_codes[name]:
                raise ConflictError(f"A record has the code {label.code}, invalid for {name}.")


def _has_records_digest(hospital: Hospital, records_digest: str) -> bool:
    return Inventory.objects.filter(hospital=hospital, records_digest=records_digest).exists()


def _replace_image_records(hospital: Hospital, records: list[protocol.ImageRecord]) -> None:
    """Upsert `records`, and clear `is_present` on every other image of `hospital`."""
    duplicate_count = len(records) - len({record.pseudonym for record in records})
    if duplicate_count:
        raise ConflictError(
            f"records has {duplicate_count} duplicate pseudonyms; expected one record per image."
        )
    hospital.images.update(is_present=False)
    Image.objects.bulk_create(
        (_build_image(hospital, record, position) for position, record in enumerate(records)),
        batch_size=1000,
        update_conflicts=True,
        unique_fields=["hospital", "pseudonym"],
        update_fields=INDEXED_COLUMNS,
    )


def _build_image(hospital: Hospital, record: protocol.ImageRecord, position: int) -> Image:
    label_reasons = [reason for label in record.labels.values() for reason in label.reasons]
    return Image(
        hospital_id=hospital.pk,
        pseudonym=record.pseudonym,
        exam=record.exam,
        has_exam_id=record.has_exam_id,
        patient=record.patient,
        codes={name: label.code for name, label in record.labels.items()},
        label_reason_bits={
            name: encode_reasons(label.reasons) for name, label in record.labels.items()
        },
        laterality=record.laterality,
        view_position=record.view_position,
        scanner_make=record.scanner_make,
        scanner_model=record.scanner_model,
        rows=record.rows,
        columns=record.columns,
        spacing=record.spacing,
        measures=record.measures,
        reason_bits=encode_reasons(record.reasons + label_reasons),
        position=position,
        is_present=True,
    )
