from dataclasses import replace

import httpx2
from prometheus_client.parser import text_string_to_metric_families

from federation.hub.reconciler import HEARTBEAT_FILE


def request_endpoint(settings, path, **headers):
    """GET `path` like a monitor, with a `Host` header that is not in `ALLOWED_HOSTS`."""
    return httpx2.get(
        settings.HUB.url + path, headers={"Host": "10.0.0.7", **headers}, trust_env=False
    )


def test_readiness_requires_reconciler_heartbeat(users, settings):
    assert request_endpoint(settings, "/healthz").json() == {"database": "ok", "redis": "ok"}
    assert [request_endpoint(settings, path).status_code for path in ("/livez", "/readyz")] == [
        200,
        503,
    ]
    (settings.HUB.data_directory / HEARTBEAT_FILE).touch()
    assert request_endpoint(settings, "/readyz").status_code == 200


def test_metrics_require_bearer_token(federation, settings):
    assert request_endpoint(settings, "/metrics", Authorization="Bearer").status_code == 401
    settings.HUB = replace(settings.HUB, metrics_token="token")
    assert request_endpoint(settings, "/metrics", Authorization="Bearer other").status_code == 401
    federation.launch_run(federation.add_hospital())
    families = text_string_to_metric_families(
        request_endpoint(settings, "/metrics", Authorization="Bearer token").text
    )
    values = {
        (sample.name, *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }
    assert values["mammofed_runs", "normalising"] == values["mammofed_open_jobs", "queued"] == 1
    assert values["mammofed_hospitals", "online"] == 1
