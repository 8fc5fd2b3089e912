"""A TCP relay between hospitals and the hub that can capture traffic and simulate partitions."""

import socket
import threading
from contextlib import suppress


class TcpRelay:
    """Forwards connections from `port` to `target_port`, both on loopback."""

    def __init__(self, target_port):
        self.target_port = target_port
        self.captured_streams = None  # If this is a list, each stream's bytes are appended to it.
        self._partition_mode = None
        # Incremented when a partition starts or ends. Older connections stop forwarding.
        self._generation = 0
        self._sockets = set()
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]
        _start_daemon_thread(self._accept_connections)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._close_sockets(self._server, *self._sockets)

    def start_partition(self, *, silently):
        """Stop forwarding. If `silently`, sockets stay open, so neither end detects the failure."""
        self._partition_mode = "silent" if silently else "reset"
        self._generation += 1
        if not silently:
            self._close_sockets(*self._sockets)

    def end_partition(self):
        self._partition_mode = None
        self._generation += 1

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                _start_daemon_thread(self._relay_connection, self._server.accept()[0])

    def _relay_connection(self, client):
        self._sockets.add(client)
        if self._partition_mode == "silent":
            return
        if self._partition_mode:
            self._close_sockets(client)
            return
        try:
            upstream = socket.create_connection(("127.0.0.1", self.target_port))
        except OSError:
            self._close_sockets(client)
            return
        self._sockets.add(upstream)
        _start_daemon_thread(self._forward_stream, client, upstream, self._generation)
        self._forward_stream(upstream, client, self._generation)

    def _forward_stream(self, source, sink, generation):
        stream = bytearray()
        if self.captured_streams is not None:
            self.captured_streams.append(stream)
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(65536)) and generation == self._generation:
                if self.captured_streams is not None:
                    stream += data
                sink.sendall(data)
        if generation == self._generation:
            self._close_sockets(source, sink)

    def _close_sockets(self, *sockets):
        for open_socket in sockets:
            self._sockets.discard(open_socket)
            with suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)
            open_socket.close()


def _start_daemon_thread(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()
