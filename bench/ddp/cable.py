"""Two hosts on loopback, joined by one rate-limited, full-duplex cable.

A gRPC server goes behind a Link by advertising the link's address. Gloo has no such setting: it
listens on a free port, and publishes that through a key-value store. So each host reaches its store
through a relay, which opens a link for every address that it sees published, and passes on the
link's port in its place. The programs themselves run unchanged.
"""

import contextlib
import math
import re
import socket
import struct
from collections.abc import Callable
from typing import Any

from bench.links import Link, TokenBucket

# Two ends of Gloo agree on which one dials by comparing addresses, the hosts before the ports. With
# different hosts, the changed ports cannot make them disagree.
HOSTS = ("127.0.0.2", "127.0.0.3")
# Every exchange of a step begins on an idle link, and would get a longer burst for free.
BURST_SECONDS = 0.002
Rewrite = Callable[[bytes], bytes]


class _RewritingSocket:
    """`rewrite` must keep the length of what it is given."""

    def __init__(self, own: socket.socket, rewrite: Rewrite) -> None:
        self._own, self._rewrite = own, rewrite

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def recv_into(self, buffer: memoryview) -> int:
        count = self._own.recv_into(buffer)
        buffer[:count] = self._rewrite(bytes(buffer[:count]))
        return count


class _StoreRelay(Link):
    def __init__(self, store: str, rewrite: Rewrite) -> None:
        self._rewrite = rewrite
        super().__init__(store, math.inf)

    def finish_request(self, request: Any, client_address: Any) -> None:
        super().finish_request(_RewritingSocket(request, self._rewrite), client_address)


class Cable(contextlib.ExitStack):
    """A context manager, which closes its links. It has no limit until `set_rate`."""

    def __init__(self) -> None:
        super().__init__()
        self._towards = [TokenBucket(math.inf, BURST_SECONDS) for _ in HOSTS]

    @property
    def passed(self) -> int:
        """The bytes so far, in both directions."""
        return sum(bucket.passed for bucket in self._towards)

    def set_rate(self, bytes_per_second: float) -> None:
        for bucket in self._towards:
            bucket.bytes_per_second = bytes_per_second

    def plug_in(self, rank: int, server: str, port: int = 0) -> int:
        """Leads a port of that rank's host through the cable to `server`, and returns the port."""
        link = self.enter_context(Link(server, math.inf, f"{HOSTS[rank]}:{port}"))
        link.to_server, link.from_server = self._towards[rank], self._towards[1 - rank]
        return int(link.socket.getsockname()[1])

    def relay_store(self, rank: int, store: str) -> str:
        """The address at which that rank must dial `store`, for its Gloo to use the cable."""
        host = HOSTS[rank]
        # A sockaddr_in: the family, the port, the host, and padding.
        family, rest = struct.pack("=H", socket.AF_INET), socket.inet_aton(host) + bytes(8)
        published = re.compile(re.escape(family) + b"(..)" + re.escape(rest), re.DOTALL)

        def diverted(match: re.Match[bytes]) -> bytes:
            (port,) = struct.unpack("!H", match[1])
            return family + struct.pack("!H", self.plug_in(rank, f"{host}:{port}")) + rest

        return self.enter_context(
            _StoreRelay(store, lambda data: published.sub(diverted, data))
        ).address
