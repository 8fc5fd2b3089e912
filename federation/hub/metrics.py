"""The Prometheus endpoint, `/metrics`."""

import hmac
from collections.abc import Iterator

from django.conf import settings
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from federation.hub.health import HEALTH_CHECKS, HEALTHY, run_health_checks
from federation.runtime.gauges import get_gauges
from federation.web.database import run_database_read


class _GaugeCollector(Collector):
    """Queries the database at each scrape, so that every web process reports the same values."""

    def collect(self) -> Iterator[Metric]:
        statuses = run_health_checks(HEALTH_CHECKS)
        family = GaugeMetricFamily("mammofed_up", "Whether each part answers.", labels=["part"])
        for component, status in statuses.items():
            family.add_metric([component], 1 if status == HEALTHY else 0)
        yield family
        if statuses["database"] != HEALTHY:
            return
        for gauge in get_gauges():
            family = GaugeMetricFamily(f"mammofed_{gauge.name}", gauge.help, labels=[gauge.label])
            for label_value, value in gauge.read_values().items():
                family.add_metric([label_value], value)
            yield family


async def serve_metrics(request: Request) -> Response:
    token = settings.HUB.metrics_token
    authorization = request.headers.get("Authorization", "")
    if not (token and hmac.compare_digest(authorization.encode(), f"Bearer {token}".encode())):
        message = "Send the hub's MAMMOFED_METRICS_TOKEN as a bearer token."
        return PlainTextResponse(message, 401, {"WWW-Authenticate": "Bearer"})
    registry = CollectorRegistry()
    registry.register(_GaugeCollector())
    body = await run_database_read(generate_latest, registry)
    return Response(body, media_type=CONTENT_TYPE_LATEST)


routes = [Route("/metrics", serve_metrics)]
