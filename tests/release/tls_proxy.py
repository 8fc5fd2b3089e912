"""An HTTP proxy that terminates TLS, so that a worker needs both its proxy and its private CA.

The capture script imports this module too, so it must run on Python 3.11.
"""

import select
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress


def create_server_context(certificate_file):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate_file)
    return context


@contextmanager
def run_tls_proxy(certificate_file, upstream_port):
    """Yield the URL of a proxy that forwards every CONNECT, decrypted, to `upstream_port`."""
    context = create_server_context(certificate_file)

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(OSError):
                while self.rfile.readline().strip():
                    pass
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                with (
                    context.wrap_socket(self.connection.dup(), server_side=True) as client,
                    socket.create_connection(("127.0.0.1", upstream_port)) as upstream,
                ):
                    relay_bytes(client, upstream)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def relay_bytes(client, upstream):
    """Copy bytes between `client` and `upstream` until either socket closes."""
    destinations = {client: upstream, upstream: client}
    for connection in destinations:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while True:
        for source in select.select(list(destinations), [], [])[0]:
            # The buffer size exceeds one TLS record, so that no decrypted bytes remain buffered.
            data = source.recv(65536)
            if not data:
                return
            destinations[source].sendall(data)
