"""The hub's configuration, parsed from the environment for Django's settings and the launcher."""

import email.policy
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import urlencode, urlsplit

from filelock import FileLock

from federation.common.errors import SetupError
from federation.common.files import create_private_directory, write_atomically
from federation.common.ports import LOOPBACK_HOST
from federation.common.timeouts import LOCK_TIMEOUT_SECONDS
from federation.common.tokens import generate_token
from preprocessing.filesystem import path_exists

DEFAULT_DATA_DIRECTORY = "~/.mammofed/hub"
SQLITE_FILE = "hub.sqlite3"
_HARMLESS_ADDRESS_DEFECTS = {"period in 'phrase'", "addr-spec local part with no domain"}


@dataclass(frozen=True)
class OidcConfig:
    issuer: str
    client_id: str
    client_secret: str
    name: str


@dataclass(frozen=True)
class HubConfig:
    data_directory: Path
    host: str
    port: int
    url: str
    trusted_proxies: str
    web_process_count: int
    metrics_token: str
    package: str
    database_url: str  # Empty for SQLite, in the data directory.
    managed_redis_port: int
    external_redis_url: str
    redis_ca_file: str
    public_redis_url: str
    email_url: str
    email_from: str
    oidc: OidcConfig | None
    is_demo: bool
    backbone: str  # A directory or a Hugging Face repository; empty for the default.

    @classmethod
    def from_environment(cls) -> Self:
        data_directory = (
            Path(os.environ.get("MAMMOFED_HOME") or DEFAULT_DATA_DIRECTORY).expanduser().resolve()
        )
        port = _read_integer("MAMMOFED_PORT", default=8000)
        url = _read_url("MAMMOFED_URL", "http", "https") or f"http://{LOOPBACK_HOST}:{port}"
        url = url.rstrip("/")
        if urlsplit(url).path:
            raise SetupError(f"MAMMOFED_URL is {url!r}; expected a URL like https://hub.example.")
        email_url = _read_email_url()
        return cls(
            data_directory=create_private_directory(data_directory),
            host=os.environ.get("MAMMOFED_HOST") or LOOPBACK_HOST,
            port=port,
            url=url,
            trusted_proxies=os.environ.get("MAMMOFED_PROXIES") or f"{LOOPBACK_HOST},::1",
            web_process_count=_read_integer("MAMMOFED_WEB_PROCESSES", default=1, maximum=64),
            metrics_token=os.environ.get("MAMMOFED_METRICS_TOKEN", ""),
            package=os.environ.get("MAMMOFED_PACKAGE", ""),
            database_url=_read_url("DATABASE_URL", "postgresql", "postgres"),
            managed_redis_port=_read_integer("MAMMOFED_REDIS_PORT", default=6390),
            external_redis_url=_read_url("REDIS_URL", "rediss", "redis"),
            redis_ca_file=os.environ.get("MAMMOFED_REDIS_CA", ""),
            public_redis_url=_read_url("MAMMOFED_PUBLIC_REDIS_URL", "rediss", "redis"),
            email_url=email_url,
            email_from=_read_email_sender(hub_url=url) if email_url else "",
            oidc=_read_oidc_config(),
            is_demo=os.environ.get("MAMMOFED_DEMO") == "1",
            backbone=os.environ.get("MAMMOFED_BACKBONE", ""),
        )

    @property
    def redis_url(self) -> str:
        """Return the Redis URL, with TLS options in the query string for redis-py and kombu."""
        if not self.external_redis_url:
            password = self.get_secret("redis")
            return f"redis://default:{password}@{LOOPBACK_HOST}:{self.managed_redis_port}/0"
        parts = urlsplit(self.external_redis_url)
        if parts.scheme == "redis":
            return self.external_redis_url
        tls_options = {"ssl_cert_reqs": "required"}
        if self.redis_ca_file:
            tls_options["ssl_ca_certs"] = self.redis_ca_file
        query = urlencode(tls_options)
        if parts.query:
            query = f"{parts.query}&{query}"
        return parts._replace(query=query).geturl()

    @property
    def broker_url(self) -> str:
        """Return the workers' Redis URL, without credentials: each hospital has an ACL user."""
        parts = urlsplit(self.public_redis_url or self.redis_url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def get_secret(self, name: str) -> str:
        """Return the secret `name`, generating and storing it on first use."""
        path = self.data_directory / "secrets" / name
        with FileLock(self.data_directory / "secrets.lock", timeout=LOCK_TIMEOUT_SECONDS):
            if not path_exists(path):
                write_atomically(path, (generate_token() + generate_token()).encode())
        return path.read_text()


def _read_integer(variable: str, *, default: int, maximum: int = 65535) -> int:
    value = os.environ.get(variable) or str(default)
    if not value.isdecimal() or not 0 < int(value) <= maximum:
        raise SetupError(f"{variable} is {value!r}; expected an integer from 1 to {maximum}.")
    return int(value)


def _read_url(variable: str, *schemes: str) -> str:
    """Return the URL in `variable`. Errors omit the URL, because it may contain a password."""
    value = os.environ.get(variable, "")
    prefixes = tuple(f"{scheme}://" for scheme in schemes)
    if value and not value.startswith(prefixes):
        raise SetupError(f"{variable} must start with {' or '.join(prefixes)}.")
    return value


def _read_email_url() -> str:
    email_url = _read_url("EMAIL_URL", "smtp+tls", "smtp+ssl", "smtp")
    if email_url and not urlsplit(email_url).hostname:
        raise SetupError("EMAIL_URL has no host; expected smtp+tls://USER:PASSWORD@HOST:587.")
    return email_url


def _read_email_sender(*, hub_url: str) -> str:
    """Return `EMAIL_FROM` with its display name quoted, since Django rejects `St. Mary <…>`."""
    sender = os.environ.get("EMAIL_FROM", "").strip() or f"mammofed@{urlsplit(hub_url).hostname}"
    # The parser raises assorted errors for malformed input, instead of listing a defect.
    with suppress(ValueError, IndexError, AttributeError):
        header = email.policy.default.header_factory("From", sender)
        defects = {str(defect) for defect in header.defects}
        if len(header.addresses) == 1 and defects <= _HARMLESS_ADDRESS_DEFECTS:
            return str(header.addresses[0])
    raise SetupError(
        f"EMAIL_FROM is {sender!r}; expected one address, as in hub@example.org or "
        '"Name" <hub@example.org>.'
    )


def _read_oidc_config() -> OidcConfig | None:
    issuer = _read_url("MAMMOFED_OIDC_ISSUER", "https", "http")
    if not issuer:
        return None
    client_id = os.environ.get("MAMMOFED_OIDC_CLIENT_ID", "")
    client_secret = os.environ.get("MAMMOFED_OIDC_CLIENT_SECRET", "")
    if not (client_id and client_secret):
        raise SetupError(
            "MAMMOFED_OIDC_ISSUER requires MAMMOFED_OIDC_CLIENT_ID and MAMMOFED_OIDC_CLIENT_SECRET."
        )
    name = os.environ.get("MAMMOFED_OIDC_NAME") or "your organisation"
    return OidcConfig(issuer, client_id, client_secret, name)
