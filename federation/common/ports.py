"""TCP ports on the loopback interface."""

import socket

LOOPBACK_HOST = "127.0.0.1"


def find_free_port(*, preferred_port: int = 0) -> int:
    """Return `preferred_port` if it is free, otherwise a port that the kernel assigns."""
    try:
        with socket.create_server((LOOPBACK_HOST, preferred_port)) as server:
            return int(server.getsockname()[1])
    except OSError:
        if not preferred_port:
            raise
        return find_free_port()
