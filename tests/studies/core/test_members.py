"""Invitations, study roles and email notifications."""

import re
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from django.utils import timezone

from federation.accounts.models import Invitation, User
from federation.common.ports import find_free_port
from federation.hospitals.members import appoint_member
from federation.mail.models import EmailNotification
from federation.mail.outbox import send_due_notifications
from preprocessing.reasons import Reason
from studies.core.models import Study
from studies.review.notifications import notify_pending_reviews
from studies.review.services import review_image
from studies.runs.notifications import notify_stalled_runs
from tests.harness.mail_server import build_mailers_setting, run_mail_server
from tests.studies import factories
from tests.studies.runs.test_interruptions import disconnect_worker
from tests.support import create_api_client


def collect_mail(inbox):
    """Send the outbox, then drain `inbox` and return each message's recipient and subject."""
    send_due_notifications()
    received = sorted((message["To"], message["Subject"]) for message in inbox)
    inbox.clear()
    return received


@pytest.fixture
def inbox(users, settings):
    """Run an SMTP server, set every user's email address, and yield the received messages."""
    for user in User.objects.all():
        User.objects.filter(pk=user.pk).update(email=f"{user}@example.org")
    settings.DEFAULT_FROM_EMAIL = "hub@example.org"
    with run_mail_server() as (port, messages):
        settings.MAILERS = build_mailers_setting(port)
        yield messages


@pytest.fixture
def study(users):
    return factories.create_accepted_study(users, factories.create_hospital(users))


def create_invitation(sender, study, **fields):
    return create_api_client(sender).post(f"/api/v1/studies/{study.pk}/invitations/", fields).json()


def accept_invitation(client, user, invitation):
    client.force_login(user)
    return client.post(urlsplit(invitation["link"]).path).status_code


def test_invitation_without_mail_server_is_single_use_link(users, study, client):
    invitation = create_invitation(users.coordinator, study, role="viewer", email="v@example.org")
    assert invitation["sent_to"] == ""
    assert invitation["link"].split("/")[-2] not in str(Invitation.objects.values())
    assert [
        accept_invitation(client, user, invitation) for user in (users.viewer, users.non_member)
    ] == [302, 404]
    assert study.members.get(user=users.viewer).role == "viewer"


def test_invitation_email_prevents_header_injection_from_study_name(users, study, inbox):
    Study.objects.update(name="Pilot\nBcc: eve@example.org")
    invitation = create_invitation(users.coordinator, study, role="viewer", email="v@example.org")
    (message,) = inbox
    assert (message["To"], message["Bcc"], invitation["sent_to"]) == (
        "v@example.org",
        None,
        "v@example.org",
    )
    assert re.search(r"http\S+", message.get_content())[0] == invitation["link"]


def test_invitation_is_invalid_after_revocation_expiry_or_sender_demotion(
    users, study, client, api
):
    revoked, expired = (
        create_invitation(users.coordinator, study, role="viewer") for _ in range(2)
    )
    api.delete(f"/api/v1/invitations/{revoked['id']}/")
    Invitation.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    member = study.members.create(user=users.other_coordinator, role="coordinator")
    orphaned = create_invitation(users.other_coordinator, study, role="coordinator")
    api.put(f"/api/v1/studies/{study.pk}/members/{member.pk}/", {"role": "viewer"})
    assert {
        accept_invitation(client, users.non_member, invitation)
        for invitation in (revoked, expired, orphaned)
    } == {404}


def test_last_coordinator_and_last_steward_cannot_be_removed(users, study, api, client):
    path = f"/api/v1/studies/{study.pk}/members/{study.members.get().pk}/"
    assert [api.delete(path).status_code, api.put(path, {"role": "viewer"}).status_code] == [
        409,
        409,
    ]
    hospital = study.participations.get().hospital
    appoint_member(hospital=hospital, user=users.steward, role="steward")
    client.force_login(users.steward)
    client.post(
        f"/hospitals/{hospital.pk}/members/{users.steward.hospital_roles.get().pk}/dismiss/"
    )
    assert users.steward.hospital_roles.exists()


def test_study_coordinator_without_hub_role_cannot_add_hospitals(users, study):
    study.members.create(user=users.viewer, role="coordinator")
    body = {"hospitals": [{"hospital": factories.create_hospital(users, "north").pk}]}
    assert (
        create_api_client(users.viewer)
        .put(f"/api/v1/studies/{study.pk}/hospitals/", body)
        .status_code
        == 409
    )


def test_clinicians_are_notified_once_and_again_when_review_queue_grows(users, study, inbox):
    def collect_review_notifications():
        notify_pending_reviews()
        return collect_mail(inbox)

    east = study.participations.get().hospital
    flagged_images = [factories.create_image(east, Reason.BAD_SCAN) for _ in range(2)]
    assert collect_review_notifications() == [
        ("clinician@example.org", "2 images wait for review at east")
    ]
    review_image(image=flagged_images[1], reason="false_alarm", actor=users.clinician)
    assert collect_review_notifications() == []
    factories.create_image(east, Reason.BAD_SCAN)
    assert len(collect_review_notifications()) == 1


def test_run_stall_and_completion_are_each_notified_once(federation, users, inbox):
    east = federation.add_hospital()
    appoint_member(hospital=east.hospital, user=users.steward, role="steward")
    run = federation.launch_run(east, rounds=1)
    disconnect_worker(federation, east, minutes=6)
    notify_stalled_runs()
    notify_stalled_runs()
    subject = f"{run} of Study is waiting for east"
    assert collect_mail(inbox) == [
        (f"{role}@example.org", subject) for role in ("coordinator", "steward")
    ]
    federation.workers.append(east)
    federation.complete_run(run)
    assert collect_mail(inbox) == [("coordinator@example.org", f"{run} of Study has completed")]


def test_notification_is_retried_after_mail_server_outage(users, inbox, settings):
    EmailNotification.objects.create(user=users.viewer, event="e", subject="Hello", body="")
    working_mailers, settings.MAILERS = settings.MAILERS, build_mailers_setting(find_free_port())
    assert collect_mail(inbox) == []
    settings.MAILERS = working_mailers
    assert EmailNotification.objects.exclude(due_at=None).update(due_at=timezone.now()) == 1
    assert collect_mail(inbox) == [("viewer@example.org", "Hello")]
