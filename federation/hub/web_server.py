"""The hub's web process."""

import socket
import sys
from importlib import import_module

import uvicorn
from django.conf import settings

from federation.common.memory import tune_garbage_collector
from federation.runtime.config import HubConfig

if __name__ == "__main__":
    config = uvicorn.Config(
        "federation.hub.asgi:application",
        access_log=False,  # Invitation links contain a secret token in their path.
        forwarded_allow_ips=HubConfig.from_environment().trusted_proxies,
        lifespan="off",
        log_config=None,
        server_header=False,
        timeout_graceful_shutdown=3,
        timeout_keep_alive=75,  # Longer than a reverse proxy's idle timeout.
        ws_max_size=4096,  # Clients send no websocket messages.
    )
    config.load()
    import_module(settings.ROOT_URLCONF)
    tune_garbage_collector()
    # A transaction waits this long for the GIL after each query. The default is 5 ms.
    sys.setswitchinterval(0.001)
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
