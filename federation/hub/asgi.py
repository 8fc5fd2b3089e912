"""The ASGI application of the web process.

Django spools a whole request body to disk before a view can reject it, so Starlette serves the
worker API, whose requests carry weights and previews.
"""

from importlib import import_module
from typing import Any

from django.conf import settings
from django.core.asgi import get_asgi_application
from starlette.routing import Mount, Router
from starlette.staticfiles import StaticFiles

django_application: Any = get_asgi_application()

# These import models, so Django must be set up first.
from channels.auth import AuthMiddlewareStack  # noqa: E402
from channels.routing import ProtocolTypeRouter, URLRouter  # noqa: E402
from channels.security.websocket import AllowedHostsOriginValidator  # noqa: E402

from federation.hub import health, metrics  # noqa: E402
from federation.hub.admission import AdmissionMiddleware  # noqa: E402
from federation.hub.middleware import convert_expected_errors, limit_body_size, validate_json_body  # noqa: E402
from federation.jobs.worker_api import worker_api  # noqa: E402

# These must run inside Starlette's outermost middleware, which turns any error into a 500.
worker_api.add_middleware(validate_json_body)
worker_api.add_middleware(convert_expected_errors)

websocket_patterns = [
    pattern
    for app in settings.ROUTED_APPS
    for pattern in getattr(import_module(f"{app}.urls"), "socket_patterns", [])
]

static_files = StaticFiles(
    directory=settings.ASSETS_ROOT / "static",
    packages=[
        (name, "static") for name in ("allauth.account", "allauth.mfa", "drf_spectacular_sidecar")
    ],
)
router = ProtocolTypeRouter(
    {
        "http": Router(
            [
                Mount("/worker", worker_api),
                Mount(settings.STATIC_URL, static_files),
                *health.routes,
                *metrics.routes,
            ],
            redirect_slashes=False,
            default=limit_body_size(AdmissionMiddleware(django_application)),
        ),
        "websocket": AllowedHostsOriginValidator(
            AuthMiddlewareStack(URLRouter(websocket_patterns))
        ),
    }
)
application = convert_expected_errors(router)
