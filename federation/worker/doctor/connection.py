"""Checks of the worker's connections to the hub and to Redis."""

import socket
import ssl
import time
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx2

from federation import protocol
from federation.common.addresses import is_loopback
from federation.common.errors import SetupError
from federation.formats.worker_settings import WorkerConfig
from federation.worker.broker import check_broker_connection, get_long_polling_reason
from federation.worker.doctor.checks import AdvisoryError, Check
from federation.worker.egress import Egress
from federation.worker.errors import UnreachableError
from federation.worker.tls import get_verification_advice
from preprocessing.settings import PIPELINE_VERSION

MAX_CLOCK_SKEW_SECONDS = 120


class ConnectionChecker:
    """Checks the connection to `hub_url`. Each check requires the previous check to have passed.

    The credentials and Redis are checked only if `config` is given.
    """

    def __init__(
        self, hub_url: str, *, ca_certificates: str, proxy: str, config: WorkerConfig | None
    ) -> None:
        self._hub_url = hub_url
        self._config = config
        self._proxy = proxy or _get_environment_proxy(hub_url)
        credential = config.credential if config else ""
        self._egress = Egress(
            hub_url, credential=credential, ca_certificates=ca_certificates, proxy=proxy
        )

    def list_checks(self) -> Iterator[Check]:
        yield Check("Name", self._check_name_resolution)
        yield Check("Connection", self._check_connection)
        yield Check("Version", self._check_version)
        yield Check("Clock", self._check_clock)
        if self._config:
            yield Check("Credentials", self._check_credentials)
            yield Check("Redis", partial(self._check_redis, self._config))

    def _check_name_resolution(self) -> str:
        host = urlsplit(self._proxy or self._hub_url).hostname
        try:
            address = socket.getaddrinfo(host, None)[0][4][0]
        except (OSError, UnicodeError) as error:
            raise SetupError(
                f"{host} cannot be resolved ({error}). Check the host name and this machine's DNS. "
                "If the hub is reachable only through a proxy, pass --proxy."
            ) from None
        subject = f"The proxy {host}" if self._proxy else host
        if address == host:
            return f"{subject} needs no lookup."
        return f"{subject} resolves to {address}."

    def _check_connection(self) -> str:
        try:
            self._hub_info = self._egress.fetch_hub_info()
        except UnreachableError as error:
            raise SetupError(self._describe_connection_error(error)) from None
        except ValueError:
            raise SetupError(
                f"The server at {self._hub_url} is not a mammofed hub. Check the URL."
            ) from None
        if self._hub_url.startswith("https"):
            return "TLS is verified."
        return "On this machine, without TLS."

    def _describe_connection_error(self, error: UnreachableError) -> str:
        inner_error: BaseException | None = error
        while inner_error and not isinstance(inner_error, ssl.SSLError | httpx2.ProxyError):
            inner_error = inner_error.__cause__ or inner_error.__context__
        if isinstance(inner_error, ssl.SSLCertVerificationError):
            fix = get_verification_advice(inner_error)
            return f"TLS: {inner_error.verify_message.rstrip('.')}. {fix}"
        if isinstance(inner_error, ssl.SSLError):
            return f"TLS failed ({inner_error.reason}). Check that the hub's port serves HTTPS."
        if isinstance(inner_error, httpx2.ProxyError):
            return (
                f"The proxy refused the connection ({inner_error}). Allow CONNECT to the hub in "
                "the proxy, or add credentials to the proxy URL."
            )
        if str(error).startswith("status"):
            return f"The hub's reverse proxy returned {error}. Tell its operator the hub is down."
        if self._proxy:
            return f"No response through the proxy ({error}). Check the proxy's URL and rules."
        return (
            f"No response ({error}). Allow outbound TCP to {self._hub_url} in the firewall, or "
            "pass --proxy. If both are correct, ask the coordinator whether the hub is running."
        )

    def _check_version(self) -> str:
        hub_info = self._hub_info
        worker_release = version("mammofed")
        if (hub_info.protocol, hub_info.pipeline) != (protocol.VERSION, PIPELINE_VERSION):
            raise SetupError(
                f"The hub runs mammofed {hub_info.release}, and this worker runs {worker_release}. "
                "Install the same release on both."
            )
        return f"mammofed {worker_release} here, and {hub_info.release} on the hub."

    def _check_clock(self) -> str:
        skew = time.time() - self._hub_info.time
        if abs(skew) > MAX_CLOCK_SKEW_SECONDS:
            direction = "ahead of" if skew > 0 else "behind"
            raise AdvisoryError(
                f"This machine's clock is {abs(skew):.0f} s {direction} the hub's, so log "
                "timestamps will differ and certificate validation may fail. Enable NTP."
            )
        return "Synchronised with the hub's clock."

    def _check_credentials(self) -> str:
        self._broker_url = self._egress.verify_credentials().broker_url
        return "The hub accepts the credentials."

    def _check_redis(self, config: WorkerConfig) -> str:
        if long_polling_reason := get_long_polling_reason(config, self._broker_url):
            return f"Not used, because {long_polling_reason}."
        try:
            check_broker_connection(config, self._broker_url)
        except UnreachableError as error:
            raise AdvisoryError(
                f"{self._broker_url} is unreachable ({error}), so the worker long-polls the hub. "
                "Allow the address in the firewall and trust its CA, or enrol with --https-only."
            ) from None
        return f"{self._broker_url} accepts this hospital."


def _get_environment_proxy(url: str) -> str:
    if is_loopback(url) or proxy_bypass(urlsplit(url).hostname or ""):
        return ""
    return getproxies().get("https", "")
