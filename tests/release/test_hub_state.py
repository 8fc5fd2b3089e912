"""Test that a hub upgraded from release 0.2.1 serves the same data with the same permissions."""

import base64
import hashlib
import hmac
import re
import time

import pytest
import safetensors.numpy
from prometheus_client.parser import text_string_to_metric_families

from tests.harness.waiting import wait_until
from tests.release.comparison import assert_preserved
from tests.release.deployment import METRICS_TOKEN, run_deployment, submit_form


@pytest.fixture(scope="module", params=["sqlite-homes", "postgresql-backups"])
def deployment(request, fixture_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    with run_deployment(fixture_directory, directory, *request.param.split("-")) as deployment:
        yield deployment


def sign_in(deployment, username):
    browser = deployment.create_client()
    submit_form(browser, "/sign-in/", login=username, password=deployment.manifest["password"])
    return browser


def is_signed_in(browser):
    return browser.get("/api/v1/studies/").is_success


def compute_totp_code(secret):
    """Return the current TOTP code for `secret` (RFC 6238, default parameters)."""
    counter = int(time.time() // 30).to_bytes(8)
    digest = hmac.digest(base64.b32decode(secret), counter, "sha1")
    offset = digest[-1] & 0x0F
    return f"{(int.from_bytes(digest[offset : offset + 4]) & 0x7FFFFFFF) % 10**6:06}"


def parse_gauges(text):
    return {
        f"{sample.name}{sorted(sample.labels.items())}": sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


# This test runs first, because the other tests append to the audit trail.
def test_every_recorded_response_is_preserved(deployment):
    records = deployment.manifest["responses"]
    # Reading an inference also appends to the audit trail.
    deployment.assert_responses_preserved(
        sorted(records, key=lambda record: not record["path"].startswith("audit/"))
    )


def test_health_paths_and_gauges_are_preserved(deployment):
    monitor = deployment.create_client()
    wait_until(lambda: monitor.get("/readyz").status_code == 200)
    assert [monitor.get(path).status_code for path in ("/livez", "/healthz")] == [200, 200]
    metrics = monitor.get("/metrics", headers={"Authorization": f"Bearer {METRICS_TOKEN}"}).text
    recorded_metrics = deployment.manifest["metrics"]
    assert_preserved(parse_gauges(recorded_metrics), parse_gauges(metrics))
    # A gauge with no samples still has this line.
    assert set(re.findall("# TYPE .*", recorded_metrics)) <= set(metrics.splitlines())


def test_registered_model_files_are_unchanged(deployment):
    expected_hashes = deployment.manifest["file_hashes"]
    actual_hashes = {
        path: hashlib.sha256(deployment.api.get(path).content).hexdigest()
        for path in expected_hashes
    }
    assert actual_hashes == expected_hashes


def test_completed_runs_serve_the_same_weights(deployment):
    for path, expected_hashes in deployment.manifest["tensor_hashes"].items():
        tensors = safetensors.numpy.load(deployment.api.get(path).raise_for_status().content)
        actual_hashes = {
            name: hashlib.sha256(tensor.tobytes()).hexdigest() for name, tensor in tensors.items()
        }
        assert actual_hashes == expected_hashes, path


def test_model_card_identifies_the_dataset(deployment):
    path = f"models/{deployment.manifest['model']}/"
    card = deployment.api.get(f"{path}as/card/").raise_for_status().text
    assert deployment.get_recorded_body(path)["dataset_hash"] in card


@pytest.mark.parametrize("username", ["cora", "east-steward", "east-clinician"])
def test_password_signs_in_and_every_linked_page_renders(deployment, username):
    browser = sign_in(deployment, username)
    assert is_signed_in(browser)
    pending_paths, visited_paths = ["/"], {"/"}
    while pending_paths:
        path = pending_paths.pop()
        response = browser.get(path, follow_redirects=True)
        assert response.status_code == 200, path
        for link in re.findall(r'<a\s[^>]*href="(/[^"?#]*/)"', response.text):
            # Downloads are tested above, and converting to ONNX takes seconds.
            if link not in visited_paths and not re.search(r"^/api/|/as/|/model/$", link):
                visited_paths.add(link)
                pending_paths.append(link)
    assert any(re.search(r"/\d+/", path) for path in visited_paths)


def test_deactivated_account_cannot_sign_in(deployment):
    assert not is_signed_in(sign_in(deployment, "deactivated"))


def test_second_factor_is_required_and_accepted(deployment):
    browser = sign_in(deployment, "viewer")
    assert not is_signed_in(browser)
    code = compute_totp_code(deployment.manifest["totp_secret"])
    submit_form(browser, "/account/two-factor/authenticate/", code=code)
    assert is_signed_in(browser)


def test_pending_invitation_grants_its_role(deployment):
    password = deployment.manifest["password"]
    account = {"username": "newcomer", "password1": password, "password2": password}
    submit_form(deployment.create_client(), deployment.manifest["invitation_path"], **account)
    members = deployment.get_json(f"{deployment.study_path}members/")["results"]
    assert {member["user"]: member["role"] for member in members}["newcomer"] == "viewer"
