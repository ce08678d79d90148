"""A network link of limited bandwidth between local processes: a TCP proxy on loopback."""

import contextlib
import socket
import socketserver
import threading
import time
from typing import Any

# What a connection passes on at a time. Connections that share a link take turns of this size.
QUANTUM_BYTES = 64 << 10
# An idle link saves up this much time, which makes up for sleeps that overshoot.
BURST_SECONDS = 0.02
CONNECT_LIMIT_SECONDS = 10


class TokenBucket:
    """Holds its callers, together, to a number of bytes a second, and counts them. Thread-safe."""

    def __init__(self, bytes_per_second: float, burst_seconds: float = BURST_SECONDS) -> None:
        self.bytes_per_second = bytes_per_second
        self._burst_seconds = burst_seconds
        self.passed = 0
        self._paid_until = time.monotonic()
        self._lock = threading.Lock()

    def take(self, count: int) -> None:
        """Returns once `count` more bytes may pass."""
        with self._lock:
            now = time.monotonic()
            start = max(self._paid_until, now - self._burst_seconds)
            self._paid_until = start + count / self.bytes_per_second
            self.passed += count
            wait = self._paid_until - now
        if wait > 0:
            time.sleep(wait)


class Link(socketserver.ThreadingTCPServer):
    """A server's full-duplex link. Whoever dials `address` reaches `server` through it.

        with Link("127.0.0.1:7420", 125e6) as link:
            talk_to(link.address)
            print(link.from_server.passed, link.to_server.passed)

    All connections share each direction's bandwidth. It adds no latency but that of waiting for a
    turn. A rate may be math.inf, and `set_rate` changes it at any time.

    A daemon's --advertise names only a host. To put one behind a link, start it on 127.0.0.1 with
    `--advertise 127.0.0.2`, and have the link `listen` on 127.0.0.2 at the daemon's port.
    """

    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 128

    def __init__(self, server: str, bytes_per_second: float, listen: str = "127.0.0.1:0") -> None:
        super().__init__(_host_and_port(listen), socketserver.BaseRequestHandler)
        self.address = "{}:{}".format(*self.socket.getsockname())
        self.to_server = TokenBucket(bytes_per_second)
        self.from_server = TokenBucket(bytes_per_second)
        self._server = _host_and_port(server)
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def set_rate(self, bytes_per_second: float) -> None:
        self.to_server.bytes_per_second = self.from_server.bytes_per_second = bytes_per_second

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            server = socket.create_connection(self._server, CONNECT_LIMIT_SECONDS)
        except OSError:
            return
        with server:
            server.settimeout(None)
            for end in (request, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(
                target=_carry, args=(server, request, self.from_server), daemon=True
            )
            back.start()
            _carry(request, server, self.to_server)
            back.join()


def _host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host, int(port)


def _carry(source: socket.socket, sink: socket.socket, bucket: TokenBucket) -> None:
    buffer = memoryview(bytearray(QUANTUM_BYTES))
    # If either end has broken, the other direction must end too.
    how = socket.SHUT_RDWR
    with contextlib.suppress(OSError):
        while count := source.recv_into(buffer):
            bucket.take(count)
            sink.sendall(buffer[:count])
        how = socket.SHUT_WR
    with contextlib.suppress(OSError):
        sink.shutdown(how)
