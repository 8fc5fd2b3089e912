from datetime import timedelta

import pytest
from django.conf import settings
from django.utils import timezone
from redis import Redis
from redis.exceptions import AuthenticationError, NoPermissionError

from federation.audit.models import AuditRecord
from federation.common.errors import ConflictError, SetupError
from federation.formats.worker_settings import WorkerSettings
from federation.hospitals import services
from federation.hospitals.broker_users import sync_broker_users
from federation.hospitals.models import Hospital
from federation.protocol import get_broker_username, get_queue_name
from federation.runtime.redis_client import get_redis_client
from federation.worker.enrolment import enrol_worker
from federation.worker.errors import RejectedError


def connect_as_hospital(worker):
    return Redis.from_url(
        settings.HUB.broker_url,
        username=get_broker_username(worker.config.hospital_id),
        password=worker.config.broker_password,
    )


@pytest.fixture
def enroller(users, tmp_path):
    token = services.register_hospital(name="east", actor=users.coordinator).token

    def enrol_with_token(url=settings.HUB.url, **choices):
        choices = WorkerSettings(images=tmp_path, previews="off", **choices)
        return enrol_worker(
            data_directory=tmp_path / "home", hub_url=url, token=token, settings=choices
        )

    return enrol_with_token


def test_connection_status_follows_enrolment_heartbeat_and_revocation(federation, users):
    registered = services.register_hospital(name="x", actor=users.other_coordinator).hospital
    assert registered.connection_status == "awaiting_enrolment"
    east_worker = federation.add_hospital()
    assert east_worker.hospital.connection_status == "offline"
    east_worker.send_heartbeat()
    assert east_worker.hospital.connection_status == "online"
    services.revoke_hospital(hospital=east_worker.hospital, actor=users.coordinator)
    assert east_worker.hospital.connection_status == "revoked"
    with pytest.raises(RejectedError, match="revoked"):
        east_worker.send_heartbeat()
    actions = AuditRecord.objects.filter(subject_name="east").values_list("action", flat=True)
    assert {"hospital.registered", "hospital.enrolled", "hospital.revoked"} <= set(actions)


def test_hospital_names_are_unique_case_insensitively(users):
    services.register_hospital(name="East", actor=users.coordinator)
    with pytest.raises(ConflictError, match="registered already"):
        services.register_hospital(name="east", actor=users.coordinator)


def test_enrolment_token_is_single_use(enroller):
    assert enroller().hospital == "east"
    with pytest.raises(SetupError, match="invalid, used or expired"):
        enroller()


def test_expired_enrolment_token_is_rejected(enroller):
    Hospital.objects.update(token_expires_at=timezone.now() - timedelta(seconds=1))
    with pytest.raises(SetupError, match="invalid, used or expired"):
        enroller()


def test_invalid_label_table_does_not_consume_token(enroller, tmp_path):
    (tmp_path / "labels.csv").write_text("file,colour\na.png,red\n")
    with pytest.raises(SetupError, match="BI-RADS"):
        enroller(labels=tmp_path / "labels.csv")
    assert enroller().hospital == "east"


def test_remote_hub_url_requires_tls(enroller):
    with pytest.raises(SetupError, match="over TLS"):
        enroller(url="http://hub.invalid")


def test_enrolment_invitation_creates_exactly_one_steward(enroller, client, users):
    link = enroller().steward_link.removeprefix(settings.HUB.url)
    account = {"username": "ana", "password1": "three-tall-pines", "password2": "three-tall-pines"}
    assert client.post(link, account).url == Hospital.objects.get().get_absolute_url()
    assert Hospital.objects.get().members.values_list("user__username", "role").get() == (
        "ana",
        "steward",
    )
    client.force_login(users.non_member)
    assert client.post(link).status_code == 404


def test_hub_stores_no_plaintext_hospital_credentials(federation):
    east_worker = federation.add_hospital()
    stored = str(list(Hospital.objects.values())) + str(get_redis_client().acl_list())
    assert east_worker.config.credential not in stored
    assert east_worker.config.broker_password not in stored
    assert (east_worker.site.data_directory / "site.json").stat().st_mode & 0o077 == 0


def test_broker_user_may_only_pop_its_own_queue(federation):
    east_worker, north_worker = federation.add_hospital("east"), federation.add_hospital("north")
    east_worker.send_heartbeat(starting=True)
    connection = connect_as_hospital(east_worker)
    assert connection.brpop([get_queue_name(east_worker.hospital.pk)], 1)
    for command in (
        ("BRPOP", get_queue_name(north_worker.hospital.pk), 1),
        ("BRPOP", "hub:tasks", 1),
        ("LPUSH", get_queue_name(east_worker.hospital.pk), "x"),
        ("PSUBSCRIBE", "hub:*"),
        ("KEYS", "*"),
    ):
        with pytest.raises(NoPermissionError):
            connection.execute_command(*command)


def test_revocation_closes_open_redis_connection(federation, users):
    east_worker = federation.add_hospital()
    connection = connect_as_hospital(east_worker)
    assert connection.ping()
    services.revoke_hospital(hospital=east_worker.hospital, actor=users.coordinator)
    with pytest.raises(AuthenticationError):
        connection.ping()


def test_sync_recreates_deleted_broker_user(federation):
    east_worker = federation.add_hospital()
    get_redis_client().acl_deluser(get_broker_username(east_worker.hospital.pk))
    sync_broker_users()
    assert connect_as_hospital(east_worker).ping()
