"""The HTTP transport to the hub. Only `federation.worker.egress` may import this module."""

import ssl
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import httpx2

from federation import protocol
from federation.common.addresses import is_loopback
from federation.common.errors import SetupError
from federation.common.files import AtomicFileWriter
from federation.worker.errors import (
    RejectedError,
    StaleAttemptError,
    UnknownWorkerError,
    UnreachableError,
)
from federation.worker.tls import create_tls_context, get_verification_advice, require_tls

CHUNK_BYTES = 1024 * 1024
CONNECT_TIMEOUT_SECONDS = 5
# Detects a half-open connection after a network failure.
IDLE_TIMEOUT_SECONDS = 10
# Added to the read timeout of a request that cannot be retried.
NON_RETRYABLE_TIMEOUT_SECONDS = 120
# Added to the read timeout for each megabyte of a POST body, which the hub must process.
TIMEOUT_SECONDS_PER_MEGABYTE = 3


class HubClient:
    def __init__(
        self, hub_url: str, *, credential: str, ca_certificates: str, proxy: str, instance_id: str
    ) -> None:
        url_parts = urlsplit(hub_url)
        if url_parts.scheme not in ("http", "https") or not url_parts.hostname:
            raise SetupError(
                f"The hub URL is {hub_url!r}; expected a URL such as https://hub.example."
            )
        require_tls(hub_url, scheme="https")
        headers = {protocol.VERSION_HEADER: str(protocol.VERSION), "Accept-Encoding": "identity"}
        if instance_id:
            headers[protocol.INSTANCE_HEADER] = instance_id
        if credential:
            headers["Authorization"] = f"Bearer {credential}"
        self._http = httpx2.Client(
            base_url=f"{hub_url.rstrip('/')}/worker/",
            headers=headers,
            timeout=httpx2.Timeout(IDLE_TIMEOUT_SECONDS, connect=CONNECT_TIMEOUT_SECONDS),
            verify=create_tls_context(ca_certificates),
            proxy=proxy or None,
            trust_env=not is_loopback(hub_url),  # Proxy variables do not apply to loopback.
        )

    def post_message(
        self, path: str, message: protocol.Message | None = None, attempt_token: str = ""
    ) -> bytes:
        """POST `message` as JSON to `path`, and return the response body."""
        body = message.model_dump_json().encode() if message else b""
        return self.send_request("POST", path, body, attempt_token).content

    def send_request(
        self, method: str, path: str, body: bytes, attempt_token: str
    ) -> httpx2.Response:
        headers = _build_attempt_headers(attempt_token) | {"Content-Length": str(len(body))}
        timeout = _compute_timeout(method, path, len(body))
        try:
            response = self._http.request(
                method, path, content=_split_body(body), headers=headers, timeout=timeout
            )
        except httpx2.TransportError as error:
            raise _translate_transport_error(error) from error
        _raise_for_status(response)
        return response

    def download_file(self, path: str, output_path: Path, attempt_token: str) -> None:
        """Stream `path` to `output_path`, whose name is the expected SHA-256 of the content."""
        headers = _build_attempt_headers(attempt_token)
        try:
            with (
                self._http.stream("GET", path, headers=headers) as response,
                AtomicFileWriter(output_path.parent) as writer,
            ):
                _raise_for_status(response)
                for chunk in response.iter_raw():
                    writer.write(chunk)
                if writer.sha256 != output_path.name:
                    raise RejectedError(
                        f"The downloaded file has SHA-256 {writer.sha256}; "
                        f"expected {output_path.name}."
                    )
                # No fsync is needed, because the worker deletes its downloads at startup.
                writer.commit(output_path.name, sync=False)
        except httpx2.TransportError as error:
            raise _translate_transport_error(error) from error


def _compute_timeout(method: str, path: str, body_bytes: int) -> httpx2.Timeout:
    read_timeout: float = IDLE_TIMEOUT_SECONDS
    if method == "POST":
        read_timeout += TIMEOUT_SECONDS_PER_MEGABYTE * body_bytes / 1e6
    if path.startswith(("enrol", "calls/")):
        read_timeout += NON_RETRYABLE_TIMEOUT_SECONDS
    return httpx2.Timeout(IDLE_TIMEOUT_SECONDS, connect=CONNECT_TIMEOUT_SECONDS, read=read_timeout)


def _translate_transport_error(error: httpx2.TransportError) -> UnreachableError:
    message = str(error) or type(error).__name__
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        message += f". {get_verification_advice(cause).removesuffix('.')}"
    return UnreachableError(message)


def _split_body(body: bytes) -> Iterator[bytes]:
    """Split `body` into chunks, because the write timeout covers a whole TLS write of any size."""
    return (body[start : start + CHUNK_BYTES] for start in range(0, len(body), CHUNK_BYTES))


def _build_attempt_headers(attempt_token: str) -> dict[str, str]:
    return {protocol.ATTEMPT_HEADER: attempt_token} if attempt_token else {}


def _raise_for_status(response: httpx2.Response) -> None:
    if response.is_success:
        return
    response.read()
    if response.status_code == httpx2.codes.CONFLICT:
        raise StaleAttemptError
    if response.is_server_error or response.status_code == httpx2.codes.TOO_MANY_REQUESTS:
        raise UnreachableError(f"status {response.status_code}")
    if not response.headers.get("Content-Type", "").startswith("text/plain"):
        raise RejectedError(
            f"{response.url} returned status {response.status_code}, and the response is not "
            "from a mammofed hub. Check the hub URL."
        )
    if response.status_code == httpx2.codes.UNAUTHORIZED:
        raise UnknownWorkerError(response.text[:1000])
    raise RejectedError(response.text[:1000])
