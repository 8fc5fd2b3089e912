"""Services that create a study and change the participation of its hospitals."""

from collections.abc import Mapping

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from federation.accounts.models import User
from federation.audit.services import record_audit_event
from federation.common.errors import ConflictError
from federation.hospitals.models import Hospital
from federation.hospitals.revocations import record_revocation
from federation.hospitals.services import HOSPITALS_TOPIC
from federation.jobs.dispatch import withdraw_jobs
from federation.jobs.models import OPEN_STATES
from federation.protocol import JobType
from federation.runtime.locks import acquire_locks
from federation.web.updates import publish_update
from studies.catalog.indexing import get_accepted_outcomes, get_requested_outcomes, request_index
from studies.core.consent import compute_acceptance_id, compute_withdrawal_id
from studies.core.models import Participation, Study, StudyRole
from studies.core.permissions import get_selectable_hospitals
from studies.core.signals import participation_ended, training_ended
from training.outcomes import DEFAULT_OUTCOME, OUTCOMES

TestOnlyByHospital = Mapping[Hospital, bool]
"""Maps each hospital of a study to its `test_only` flag."""


@transaction.atomic
def create_study(
    *,
    name: str,
    description: str = "",
    outcome_name: str = DEFAULT_OUTCOME.name,
    hospitals: TestOnlyByHospital,
    actor: User,
) -> Study:
    if outcome_name not in OUTCOMES:
        raise ConflictError(f"outcome is {outcome_name!r}; expected one of {', '.join(OUTCOMES)}.")
    study = Study.objects.create(
        name=name, description=description, outcome_name=outcome_name, created_by=actor
    )
    study.members.create(user=actor, role=StudyRole.COORDINATOR)
    record_audit_event(actor, "study.created", study)
    set_study_hospitals(study=study, hospitals=hospitals, actor=actor)
    return study


@transaction.atomic
def set_study_hospitals(*, study: Study, hospitals: TestOnlyByHospital, actor: User) -> None:
    """Replace the hospitals of `study` with `hospitals`.

    A hospital that changes from test-only to training must accept the study again. One that
    changes to test-only stops training in the active runs.
    """
    acquire_locks(studies=[study.pk])
    _validate_hospitals(study, hospitals, actor)
    participations = study.participations.select_for_update().order_by("pk")
    for removed_participation in participations.exclude(hospital__in=list(hospitals)):
        _revoke_acceptance(removed_participation)
        removed_participation.delete()
        _end_participation(study, removed_participation.hospital)
    for hospital, test_only in hospitals.items():
        _save_participation(study, hospital, test_only=test_only)
    test_only_by_name = {hospital.name: test_only for hospital, test_only in hospitals.items()}
    record_audit_event(actor, "study.hospitals_chosen", study, test_only=test_only_by_name)


@transaction.atomic
def accept_study(
    *, participation: Participation, actor: User | None, terms_digest: str | None = None
) -> None:
    """Mark `participation` as accepted, and request an index with a record of each image.

    `terms_digest` identifies the terms that `actor` saw. Raises `ConflictError` if the terms have
    changed, or if `terms_digest` is `None` and `actor` could have seen narrower terms.
    """
    _lock_participation(participation)
    if terms_digest not in (None, participation.terms_digest):
        raise ConflictError(
            f"The terms of {participation.study} have changed since you read them. "
            "Read them again before you accept."
        )
    if participation.accepted_at:
        return
    if terms_digest is None and _have_terms_widened(participation):
        raise ConflictError(
            f"{participation.study} first requested {participation.hospital} as test-only, and now "
            "requests training. Accept on the hospital's page, or pass the `terms` that "
            f"GET hospitals/{participation.hospital_id}/studies/ returns."
        )
    study, hospital = participation.study, participation.hospital
    participation.accepted_at, participation.left_at = timezone.now(), None
    participation.accepted_outcome = study.outcome_name
    participation.accepted_test_only = participation.test_only
    participation.save()
    record_audit_event(
        actor,
        "study.accepted",
        study,
        hospital=hospital.pk,
        outcome=study.outcome_name,
        test_only=participation.test_only,
    )
    request_index(hospital=hospital)
    publish_update(HOSPITALS_TOPIC)


@transaction.atomic
def leave_study(*, participation: Participation, actor: User | None) -> None:
    """End or decline `participation`. The study loses access to the hospital's images and jobs."""
    acquire_locks(studies=[participation.study_id])
    _lock_participation(participation)
    if participation.left_at:
        return
    if participation.accepted_at:
        record_revocation(compute_withdrawal_id(compute_acceptance_id(participation)))
    participation.left_at = timezone.now()
    _revoke_acceptance(participation)
    record_audit_event(actor, "study.left", participation.study, hospital=participation.hospital_id)
    _end_participation(participation.study, participation.hospital)


def end_restored_acceptances(grant_ids: set[str], **_: object) -> None:
    """End each acceptance in the revoked `grant_ids` that a backup restore has reactivated."""
    accepted = Participation.objects.exclude(accepted_at=None)
    acquire_locks(studies=accepted.values_list("study", flat=True))
    for participation in accepted.select_for_update().order_by("pk"):
        acceptance_id = compute_acceptance_id(participation)
        if compute_withdrawal_id(acceptance_id) in grant_ids:
            leave_study(participation=participation, actor=None)
        elif acceptance_id in grant_ids:
            _revoke_acceptance(participation)
            study, hospital = participation.study, participation.hospital
            record_audit_event(None, "study.acceptance_ended", study, hospital=hospital.pk)
            _end_participation(study, hospital)


def _lock_participation(participation: Participation) -> None:
    """Lock and reload `participation`. Raises `ConflictError` if it has been deleted."""
    try:
        participation.refresh_from_db(
            from_queryset=Participation.objects.select_for_update().order_by()
        )
    except Participation.DoesNotExist:
        raise ConflictError("The hospital has been removed from the study.") from None


def _have_terms_widened(participation: Participation) -> bool:
    test_only_offers = participation.study.test_only_offers
    return (
        not participation.test_only
        and test_only_offers.filter(pk=participation.hospital_id).exists()
    )


def _revoke_acceptance(participation: Participation) -> None:
    """Clear the acceptance of the locked `participation`, and record the revocation."""
    if participation.accepted_at:
        record_revocation(compute_acceptance_id(participation))
    participation.accepted_at = None
    participation.save()


def _validate_hospitals(study: Study, hospitals: TestOnlyByHospital, actor: User) -> None:
    if all(hospitals.values()):
        raise ConflictError("hospitals must include at least one hospital that is not test-only.")
    if any(hospital.is_repository for hospital in hospitals):
        raise ConflictError(
            "A repository cannot be added to a study. Centralised runs select it automatically."
        )
    if not set(hospitals) <= set(get_selectable_hospitals(actor, study)):
        raise ConflictError("Only a coordinator of this hub can add a hospital to a study.")


def _save_participation(study: Study, hospital: Hospital, *, test_only: bool) -> None:
    participations = Participation.objects.select_for_update().order_by()
    participation, is_new = participations.get_or_create(study=study, hospital=hospital)
    needs_new_acceptance = participation.test_only and not test_only
    stops_training = test_only and not (participation.test_only or is_new)
    participation.test_only = test_only
    participation.save()
    if test_only:
        study.test_only_offers.add(hospital)
    if stops_training:
        training_ended.send(sender=Participation, study=study, hospital=hospital)
    if needs_new_acceptance:
        _revoke_acceptance(participation)
        _end_participation(study, hospital)
    if settings.HUB.is_demo and not participation.left_at:
        accept_study(
            participation=participation, actor=None, terms_digest=participation.terms_digest
        )


def _end_participation(study: Study, hospital: Hospital) -> None:
    """Send `participation_ended`, and cancel the jobs that `hospital` no longer consents to."""
    participation_ended.send(sender=Participation, study=study, hospital=hospital)
    withdraw_jobs(hospital.jobs.filter(study=study.pk))
    accepted_outcomes = set(get_accepted_outcomes(hospital))
    index_jobs = hospital.jobs.filter(kind=JobType.INDEX, state__in=OPEN_STATES)
    job_ids = [job.pk for job in index_jobs if get_requested_outcomes(job) - accepted_outcomes]
    if job_ids:
        withdraw_jobs(index_jobs.filter(pk__in=job_ids))
        request_index(hospital=hospital)
    publish_update(HOSPITALS_TOPIC)
