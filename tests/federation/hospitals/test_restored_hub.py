"""A restored hub recovers from its workers the revocations that postdate the backup."""

import pytest
from django.conf import settings
from django.utils import timezone
from knox.models import AuthToken

from federation import protocol
from federation.accounts.services import create_api_token, revoke_api_token
from federation.common.tokens import compute_digest
from federation.hospitals.members import appoint_member, remove_member
from federation.hospitals.models import Hospital, Revocation
from federation.hospitals.restoration import GRACE_PERIOD
from federation.hospitals.services import compute_secret_id, issue_token, revoke_hospital
from federation.worker.credentials import rotate_credentials
from federation.worker.egress import Egress
from federation.worker.errors import StaleAttemptError, UnknownWorkerError
from studies.core.services import accept_study, leave_study, set_study_hospitals
from tests.federation.restore_support import back_up_hub, load_worker, restore_hub


@pytest.fixture
def east_worker(federation):
    return federation.add_hospital()


@pytest.fixture
def north_worker(federation):
    return federation.add_hospital("north")


def leave_single_study(worker, users):
    leave_study(participation=worker.hospital.participations.get(), actor=users.steward)


def end_grace_period():
    unconfirmed = Hospital.objects.exclude(unconfirmed_since=None)
    unconfirmed.update(unconfirmed_since=timezone.now() - 2 * GRACE_PERIOD)


def test_restored_hub_resumes_its_runs_and_reindexes(federation, east_worker, north_worker):
    run = federation.launch_run(east_worker, north_worker)
    backup = back_up_hub()
    restore_hub(backup)
    assert not (settings.HUB.data_directory / "restored").exists()
    assert "restored from a backup" in east_worker.hospital.worker_warnings[0]
    assert "index" in [job.kind for job in east_worker.send_heartbeat().notifications]
    north_worker.send_heartbeat()
    assert federation.complete_run(run).state == "completed"
    assert east_worker.hospital.worker_warnings == []


def test_worker_refuses_a_study_that_it_left_after_the_backup(federation, users, east_worker):
    federation.launch_run(east_worker)
    backup = back_up_hub()
    leave_single_study(east_worker, users)
    east_worker.send_heartbeat()
    restore_hub(backup, with_marker=False)
    last_record = east_worker.hospital.egress_records.first()
    east_worker.run_open_jobs()
    new_records = east_worker.hospital.egress_records.filter(pk__gt=last_record.pk)
    assert [record.description for record in new_records] == ["The code not_accepted"]
    assert east_worker.hospital.participations.get().left_at


def test_another_worker_supplies_the_revocation_of_an_offline_hospital(
    federation, users, east_worker, north_worker
):
    run = federation.launch_run(east_worker, north_worker)
    backup = back_up_hub()
    leave_single_study(east_worker, users)
    north_worker.send_heartbeat()
    restore_hub(backup)

    east_worker.send_heartbeat()
    with pytest.raises(StaleAttemptError):
        east_worker.create_attempt().claim_job()
    north_worker.send_heartbeat()

    run.refresh_from_db()
    assert "east has left" in run.error
    assert [job.request["with_records"] for job in east_worker.list_open_jobs()] == [False]


def test_offline_hospital_delays_the_others_only_for_the_grace_period(
    federation, east_worker, north_worker
):
    restore_hub(back_up_hub())
    east_worker.send_heartbeat()
    end_grace_period()
    assert east_worker.create_attempt().claim_job().kind == "index"


def test_repository_waits_for_the_hospitals_whose_images_it_trains_on(federation, api, east_worker):
    study = federation.create_study(east_worker)
    repository = federation.add_repository(east_worker)
    repository.send_heartbeat(starting=True)
    repository.hospital.jobs.update(study=study.pk)
    restore_hub(back_up_hub())
    repository.send_heartbeat()
    end_grace_period()
    with pytest.raises(StaleAttemptError):
        repository.create_attempt().claim_job()
    east_worker.send_heartbeat()
    assert repository.create_attempt().claim_job().kind == "index"


def test_steward_can_accept_again_after_a_recovered_revocation(federation, users, east_worker):
    study = federation.create_study(east_worker)
    backup = back_up_hub()
    leave_single_study(east_worker, users)
    east_worker.send_heartbeat()
    restore_hub(backup)
    east_worker.send_heartbeat()
    accept_study(participation=study.participations.get(), actor=users.steward)
    east_worker.run_open_jobs()
    assert set(east_worker.hospital.jobs.values_list("failure_code", flat=True)) == {""}
    assert (study.participations.get().left_at, east_worker.list_open_jobs()) == (None, [])


def test_acceptance_that_the_coordinator_revoked_is_requested_again(
    federation, users, east_worker, north_worker
):
    study = federation.create_study(east_worker, north_worker)
    backup = back_up_hub()
    set_study_hospitals(
        study=study, hospitals={east_worker.hospital: False}, actor=users.coordinator
    )
    east_worker.send_heartbeat()
    restore_hub(backup)
    east_worker.send_heartbeat()
    participation = north_worker.hospital.participations.get()
    assert (participation.accepted_at, participation.left_at) == (None, None)


@pytest.mark.parametrize("witness_name", ["east", "north"])
def test_revoked_credential_stays_revoked(users, east_worker, north_worker, witness_name):
    backup = back_up_hub()
    revoke_hospital(hospital=east_worker.hospital, actor=users.coordinator)
    for is_restored in (False, True):
        if is_restored:
            restore_hub(backup)
        if witness_name == "north":
            north_worker.send_heartbeat()
        else:
            with pytest.raises(UnknownWorkerError):
                east_worker.send_heartbeat()
    assert east_worker.hospital.connection_status == "revoked"


def test_credential_rotated_after_the_backup_is_not_reactivated(east_worker):
    backup = back_up_hub()
    rotate_credentials(east_worker.site.data_directory)
    rotated_worker = load_worker(east_worker.site.data_directory)
    rotated_worker.send_heartbeat()
    restore_hub(backup)
    with pytest.raises(UnknownWorkerError):
        rotated_worker.send_heartbeat()
    assert east_worker.hospital.connection_status == "revoked"


def test_tokens_and_roles_revoked_after_the_backup_are_not_reactivated(users, east_worker):
    appoint_member(hospital=east_worker.hospital, user=users.steward, role="steward")
    appoint_member(hospital=east_worker.hospital, user=users.clinician, role="clinician")
    create_api_token(user=users.coordinator)
    issue_token(hospital=east_worker.hospital, actor=users.coordinator)
    backup = back_up_hub()
    remove_member(member=east_worker.hospital.members.get(role="clinician"), actor=users.steward)
    revoke_api_token(user=users.coordinator, key=AuthToken.objects.get().token_key)
    issue_token(hospital=east_worker.hospital, actor=users.coordinator)
    east_worker.send_heartbeat()
    restore_hub(backup)
    assert AuthToken.objects.exists()
    east_worker.send_heartbeat()
    assert not AuthToken.objects.exists()
    assert [member.role for member in east_worker.hospital.members.all()] == ["steward"]
    assert (east_worker.hospital.token_digest, east_worker.hospital.connection_status) == (
        "",
        "online",
    )


def test_revocation_without_the_hubs_signature_is_ignored(east_worker):
    grant_id = compute_secret_id(east_worker.hospital.credential_digest)
    message = protocol.Revocations(signatures={grant_id: compute_digest("signature")})
    assert Egress(settings.HUB.url).exchange_revocations(message).signatures == {}
    assert not Revocation.objects.filter(pk=grant_id).exists()
    assert east_worker.send_heartbeat().is_accepted
