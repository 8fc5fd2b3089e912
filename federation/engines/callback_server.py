"""The loopback HTTP server to which an engine posts the result of a use case."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Empty, SimpleQueue
from typing import Any

from federation.common.ports import LOOPBACK_HOST
from federation.common.tokens import generate_token

POLL_INTERVAL_SECONDS = 0.02
MAX_CALLBACK_BYTES = 1024 * 1024


class CallbackServer(ThreadingHTTPServer):
    """Accepts callbacks at one secret URL at a time, which excludes forged and stale callbacks."""

    def __init__(self) -> None:
        super().__init__((LOOPBACK_HOST, 0), _CallbackHandler)
        self.expected_path = ""
        self.payloads: SimpleQueue[dict[str, Any]] = SimpleQueue()
        threading.Thread(
            target=self.serve_forever, args=[POLL_INTERVAL_SECONDS], daemon=True
        ).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    @property
    def has_payload(self) -> bool:
        return not self.payloads.empty()

    def create_callback_url(self) -> str:
        """Return a new secret URL, and invalidate the previous URL and its payloads."""
        self.expected_path = f"/{generate_token()}"
        self.payloads = SimpleQueue()
        return f"http://{LOOPBACK_HOST}:{self.server_port}{self.expected_path}"

    def poll_payload(self) -> dict[str, Any] | None:
        """Return the next callback's JSON object, or `None` after `POLL_INTERVAL_SECONDS`."""
        with suppress(Empty):
            return self.payloads.get(timeout=POLL_INTERVAL_SECONDS)
        return None


class _CallbackHandler(BaseHTTPRequestHandler):
    server: CallbackServer
    timeout = 10

    def do_POST(self) -> None:
        if self.path.partition("?")[0].rstrip("/") != self.server.expected_path:
            self.send_error(404)
            return
        try:
            payload = dict(json.loads(self._read_body()))
        except ValueError, TypeError, RecursionError:
            payload = {"message": "The callback body is not a JSON object of at most 1 MB."}
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()
        self.server.payloads.put(payload)

    def _read_body(self) -> bytes:
        """Read a fixed-length or chunked body (RFC 9112, 7.1).

        Node and Java clients use chunked encoding by default.
        """
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            content_length = int(self.headers.get("Content-Length", 0))
            return self._read_bytes(content_length, limit=MAX_CALLBACK_BYTES)
        body = b""
        while chunk_size := int(self.rfile.readline(100).partition(b";")[0], 16):
            body += self._read_bytes(chunk_size, limit=MAX_CALLBACK_BYTES - len(body))
            self.rfile.readline(2)
        self.rfile.readline(2)
        return body

    def _read_bytes(self, size: int, *, limit: int) -> bytes:
        if not 0 <= size <= limit:
            raise ValueError(f"size is {size}; expected 0 to {limit}.")
        return self.rfile.read(size)

    def log_message(self, *_: object) -> None:
        pass
