"""Email clinicians about images that are pending review: once, and again when more are queued."""

from django.db.models import Max

from federation.accounts.models import User
from federation.hospitals.models import Hospital, Role
from federation.mail.outbox import has_mail_server, queue_notifications
from federation.web.links import build_absolute_url
from studies.catalog.models import Inventory
from studies.curation.models import LabelDispute
from studies.review.selectors import get_all_review_requests, get_pending_images


def notify_pending_reviews() -> None:
    if not has_mail_server():
        return
    hospitals = Hospital.objects.filter(members__role=Role.CLINICIAN, members__user__email__gt="")
    for hospital in hospitals.distinct():
        pending_count = get_pending_images(hospital).count()
        if not pending_count:
            continue
        predicate = "images wait" if pending_count > 1 else "image waits"
        subject = f"{pending_count:,} {predicate} for review at {hospital}"
        queue_notifications(
            User.objects.filter(
                hospital_roles__hospital=hospital, hospital_roles__role=Role.CLINICIAN
            ),
            event=_build_event_key(hospital),
            subject=subject,
            body=f"{subject}. They stay out of every study until a clinician decides.\n\n"
            + build_absolute_url("review", hospital.pk),
        )


def _build_event_key(hospital: Hospital) -> str:
    """Return the key that deduplicates the review notifications of `hospital`.

    The key changes with a new image, study acceptance or review request, and with an index that
    leaves labels in dispute. It does not change with each decision, so reviewing sends no email.
    """
    last_image_id = hospital.images.aggregate(value=Max("pk"))["value"]
    last_accepted_at = hospital.participations.aggregate(value=Max("accepted_at"))["value"]
    last_request_id = get_all_review_requests(hospital).aggregate(value=Max("decision"))["value"]
    key = f"review at {hospital.pk}: {last_image_id} {last_accepted_at} {last_request_id}"
    if LabelDispute.objects.filter(image__hospital=hospital).exists():
        inventories = Inventory.objects.filter(hospital=hospital)
        records_digest = inventories.values_list("records_digest", flat=True).first() or ""
        key += f" {records_digest[:8]}"
    return key
