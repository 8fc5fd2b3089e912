"""The worker's connection to the hub's Redis, from which it only receives job notifications."""

import ssl
from typing import Any

import certifi
from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError

from federation import protocol
from federation.common.addresses import is_loopback
from federation.common.broker import build_celery_settings
from federation.formats.worker_settings import WorkerConfig
from federation.worker.errors import UnreachableError
from federation.worker.tls import require_tls


def build_broker_settings(config: WorkerConfig, broker_url: str) -> dict[str, Any]:
    require_tls(broker_url, scheme="rediss")
    user_info = f"{protocol.get_broker_username(config.hospital_id)}:{config.broker_password}"
    url = broker_url.replace("://", f"://{user_info}@", 1)
    settings = build_celery_settings(url=url, queue=protocol.get_queue_name(config.hospital_id))
    if broker_url.startswith("rediss:"):
        settings["broker_use_ssl"] = {
            "ssl_cert_reqs": ssl.CERT_REQUIRED,
            "ssl_check_hostname": True,
            "ssl_ca_certs": certifi.where(),
            "ssl_ca_data": config.ca_certificates or None,
        }
    return settings


def get_long_polling_reason(config: WorkerConfig, broker_url: str) -> str | None:
    """Return why the worker must not use `broker_url`, or `None` if it may try to connect."""
    if config.https_only:
        return "this hospital allows only HTTPS"
    if is_loopback(broker_url) and not is_loopback(config.hub_url):
        return "the hub's Redis listens only on loopback"
    if not (is_loopback(broker_url) or broker_url.startswith("rediss:")):
        return "the hub's Redis has no TLS"
    return None


def check_broker_connection(config: WorkerConfig, broker_url: str) -> None:
    """Connect once to `broker_url` with the worker's settings, or raise `UnreachableError`."""
    app = Celery(set_as_current=False)
    app.conf.update(build_broker_settings(config, broker_url))
    try:
        with app.connection_for_read() as connection:
            connection.ensure_connection(max_retries=0)
    except (OperationalError, RedisError) as error:
        raise UnreachableError(error) from error
