import io
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
from django.conf import settings
from django.core.management import call_command

from federation.accounts.services import create_api_token
from studies.experiments.models import Experiment
from studies.registry.services import register_model
from tests.harness.docs import REPOSITORY_ROOT
from tests.harness.processes import build_environment


def test_api_token_authenticates_until_revoked_or_expired(users, client):
    def is_token_accepted(token):
        headers = {"Authorization": f"Bearer {token}"}
        return httpx2.get(
            f"{settings.HUB.url}/api/v1/studies/", headers=headers, trust_env=False
        ).is_success

    client.force_login(users.coordinator)
    token = re.search(r"<code>(\w{64})</code>", client.post("/api-tokens/", {"days": 7}).text)[1]
    token_row = users.coordinator.auth_token_set.get()
    assert is_token_accepted(token)
    assert round((token_row.expiry - token_row.created).total_seconds() / 86400) == 7
    client.post(f"/api-tokens/{token_row.token_key}/revoke/")
    assert not is_token_accepted(token)
    assert not is_token_accepted(create_api_token(user=users.coordinator, days=-1))


def test_all_error_responses_have_detail_and_problems(users):
    token = create_api_token(user=users.coordinator)
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    api = httpx2.Client(base_url=f"{settings.HUB.url}/api/v1/", headers=headers, trust_env=False)
    responses = [
        api.post("hospitals/", json={"name": ""}),
        api.post("hospitals/", content="{"),
        api.post("hospitals/", content="[" * 100_000),
        api.post("hospitals/", json=[]),
        api.get("hospitals/", headers={"Authorization": "Bearer x"}),
        api.get("hospitals/9/"),
        api.get("nowhere/"),
        api.delete("hospitals/"),
        api.post("studies/", json={"name": "S", "hospitals": []}),
        api.post("hospitals/", content=iter([b" " * 600_000] * 2)),
    ]
    status_codes = [response.status_code for response in responses]
    assert status_codes == [400, 400, 400, 400, 401, 404, 404, 405, 409, 413]
    for response in responses:
        body = response.json()
        assert body["detail"] != ""
        assert body["detail"] == " ".join(body["problems"])
    assert responses[0].json()["name"] == ["This field may not be blank."]


def test_list_endpoint_filters_by_query_parameter(federation, api):
    run = federation.launch_run(federation.add_hospital())
    run_counts = [
        api.get(f"/api/v1/studies/{run.study_id}/runs/", {"state": state}).json().get("count")
        for state in ("normalising", "failed", "odd")
    ]
    assert run_counts == [1, 0, None]


@pytest.mark.parametrize("endpoint", ["experiment", "cross-validation"])
def test_experiment_launch_is_idempotent_for_the_same_key(federation, api, endpoint):
    dataset = federation.freeze_dataset(federation.create_study(federation.add_hospital()))

    def launch_experiment(seed):
        return api.post(
            f"/api/v1/datasets/{dataset.pk}/{endpoint}/",
            {"seed": seed},
            headers={"Idempotency-Key": "k"},
        )

    assert (
        launch_experiment(1).json()["id"]
        == launch_experiment(1).json()["id"]
        == Experiment.objects.get().pk
    )
    assert launch_experiment(2).status_code == 409


def test_openapi_schema_is_valid_and_no_migration_is_missing(users):
    schema = io.StringIO()
    call_command("spectacular", "--validate", "--fail-on-warn", stdout=schema)
    call_command("makemigrations", "--check", "--dry-run", verbosity=0)
    assert schema.getvalue().startswith("openapi: 3")


def test_the_api_passes_schemathesis(federation, users, tmp_path):
    run = federation.complete_run(
        federation.launch_run(federation.add_hospital(previews="off"), rounds=1)
    )
    register_model(run=run, name="Pilot", actor=users.coordinator)
    process = subprocess.run(
        [
            Path(sys.executable).with_name("schemathesis"),
            *("--config-file", REPOSITORY_ROOT / "tests/schemathesis.toml", "run"),
            f"--phases={os.environ.get('SCHEMATHESIS_PHASES', 'examples,fuzzing,stateful')}",
            f"{settings.HUB.url}/api/v1/schema/",
        ],
        env=build_environment(TOKEN=create_api_token(user=users.coordinator), no_proxy="127.0.0.1"),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout
