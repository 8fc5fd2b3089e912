"""Enrolling an enrolled data directory, and repeating an interrupted enrolment."""

from dataclasses import replace

import pytest
from click.testing import CliRunner
from django.conf import settings

from federation import protocol
from federation.cli import main
from federation.hospitals.models import Hospital
from federation.hospitals.services import issue_token, register_hospital, revoke_hospital
from federation.worker import enrolment
from federation.worker.config import build_worker_policy, edit_config, load_config
from federation.worker.egress import Egress
from federation.worker.errors import RejectedError
from federation.worker.privacy.pseudonyms import load_pseudonym_key


@pytest.fixture
def data_directory(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def invoke_enrol(tmp_path, data_directory):
    def invoke_command(token, *options):
        arguments = ["enrol", settings.HUB.url, token, "--images", tmp_path, "--previews", "off"]
        arguments += ["--home", data_directory, *options]
        return CliRunner().invoke(main, list(map(str, arguments)))

    return invoke_command


@pytest.fixture
def create_token(users):
    def register_or_issue_token(name="east"):
        if hospital := Hospital.objects.filter(name=name).first():
            return issue_token(hospital=hospital, actor=users.coordinator).token
        return register_hospital(name=name, actor=users.coordinator).token

    return register_or_issue_token


@pytest.fixture
def interrupt_enrolment(invoke_enrol):
    """Return a function that enrols, and is interrupted after the hub has accepted the token."""

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    def invoke_and_interrupt(token):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(enrolment, "save_config", raise_interrupt)
            assert invoke_enrol(token).exit_code == 1
        assert Hospital.objects.get(name="east").token_digest == ""

    return invoke_and_interrupt


def test_omitted_options_retain_their_values(invoke_enrol, create_token, data_directory, tmp_path):
    table_path = tmp_path / "labels.csv"
    table_path.write_text("file,Wynik\na.png,N\n")
    options = ["--min-patients", 20, "--https-only", "--labels", table_path, "--encoding", "cp1252"]
    options += ["--column", "birads=Wynik", "--value", "N=1", "--date-order", "dmy"]
    options += ["--patient-from", "name", "--patient-pattern", "[a-z]"]
    assert invoke_enrol(create_token(), *options).exit_code == 0
    original = load_config(data_directory)

    assert invoke_enrol(create_token()).exit_code == 0
    config = load_config(data_directory)
    assert config.settings == original.settings
    assert config.https_only
    assert config.credential != original.credential
    assert Hospital.objects.get().min_patients == 20

    options = ["--min-patients", 5, "--patient-from", "table", "--value", "B=2"]
    assert invoke_enrol(create_token(), *options).exit_code == 0
    config = load_config(data_directory)
    assert config.settings.min_patients == 5
    assert config.settings.table == replace(
        original.settings.table,
        patient_from="table",
        patient_pattern=None,
        values={"N": "1", "B": "2"},
    )


def test_stored_proxy_and_ca_are_used_and_retained(
    invoke_enrol, create_token, data_directory, monkeypatch
):
    invoke_enrol(create_token())
    with edit_config(data_directory) as config:
        config.proxy, config.ca_certificates = "http://proxy.invalid:3128", "PEM"
    connection_settings = []

    def create_direct_egress(config):
        connection_settings.append((config.proxy, config.ca_certificates))
        return Egress(config.hub_url)

    monkeypatch.setattr(Egress, "from_config", create_direct_egress)
    assert invoke_enrol(create_token()).exit_code == 0
    config = load_config(data_directory)
    assert connection_settings == [("http://proxy.invalid:3128", "PEM")]
    assert connection_settings == [(config.proxy, config.ca_certificates)]


def test_token_of_another_hospital_is_refused_and_stays_valid(
    invoke_enrol, create_token, data_directory, tmp_path
):
    invoke_enrol(create_token("east"))
    original, token = load_config(data_directory), create_token("north")
    assert "is for north, but the data directory is enrolled as east" in invoke_enrol(token).output
    assert load_config(data_directory) == original
    assert "Enrolled as north" in invoke_enrol(token, "--home", tmp_path / "north").output


@pytest.mark.parametrize("name", ["site.json", "pseudonym.key"])
def test_damaged_directory_is_rejected_before_the_token_is_consumed(
    invoke_enrol, create_token, data_directory, name
):
    invoke_enrol(create_token())
    load_pseudonym_key(data_directory)
    path, token = data_directory / name, create_token()
    content = path.read_bytes()
    path.write_bytes(content[:-1])
    assert str(path) in invoke_enrol(token).output
    path.write_bytes(content)
    assert invoke_enrol(token).exit_code == 0


@pytest.mark.parametrize("is_enrolled", [False, True])
def test_interrupted_enrolment_can_be_repeated_with_its_token(
    invoke_enrol, interrupt_enrolment, create_token, data_directory, tmp_path, is_enrolled
):
    if is_enrolled:
        invoke_enrol(create_token())
    token = create_token()
    interrupt_enrolment(token)
    assert "invalid, used or expired" in invoke_enrol("mistyped").output
    assert "invalid, used or expired" in invoke_enrol(token, "--home", tmp_path / "other").output
    assert "link to your steward" in invoke_enrol(token).output
    assert Egress.from_config(load_config(data_directory)).verify_credentials().broker_url


def test_interrupted_enrolment_cannot_be_repeated_after_revocation(
    invoke_enrol, interrupt_enrolment, create_token, users
):
    token = create_token()
    interrupt_enrolment(token)
    revoke_hospital(hospital=Hospital.objects.get(), actor=users.coordinator)
    assert "invalid, used or expired" in invoke_enrol(token).output


def test_stored_digests_do_not_replace_a_token(invoke_enrol, create_token, data_directory):
    invoke_enrol(create_token())
    hospital = Hospital.objects.get()
    request = protocol.EnrolmentRequest(
        credential_digest=hospital.credential_digest,
        broker_digest=hospital.broker_digest,
        token="",
        policy=build_worker_policy(data_directory, load_config(data_directory).settings),
    )
    with pytest.raises(RejectedError, match="invalid, used or expired"):
        Egress(settings.HUB.url).send_enrolment(request)
