"""What may lie between a client and a server, on loopback: a slow link, or a proxy."""

import contextlib
import queue
import socket
import socketserver
import threading
import time

PACKET_BYTES = 4096
SLOW_BYTES_PER_SECOND = 125_000


class Relay(socketserver.ThreadingTCPServer):
    """Passes each connection on to `server`, at 1 Mbit/s for its first `slow_seconds`.

    With `deep_buffers` it takes in data as fast as that comes; without, senders wait for it. Once
    `cut_after` bytes have passed, it passes nothing more, and closes no connection.
    """

    daemon_threads = True

    def __init__(self, server, slow_seconds=0, cut_after=float("inf"), deep_buffers=True):
        super().__init__(("127.0.0.1", 0), None)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        host, _, port = server.rpartition(":")
        self._server = host, int(port)
        self._slow_bytes = slow_seconds * SLOW_BYTES_PER_SECOND
        self._cut_after = cut_after
        self._passed = 0
        self._most_packets = 0 if deep_buffers else 1
        self._closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self._closed.set()
        self.shutdown()
        self.server_close()

    def finish_request(self, request, client_address):
        with socket.create_connection(self._server) as server:
            back = threading.Thread(target=self._carry, args=(server, request), daemon=True)
            back.start()
            self._carry(request, server)
            back.join()

    def _carry(self, source, sink):
        packets = queue.Queue(self._most_packets)
        slow_bytes = self._slow_bytes

        def receive():
            with contextlib.suppress(OSError):
                while packet := source.recv(PACKET_BYTES):
                    packets.put(packet)
            packets.put(b"")

        threading.Thread(target=receive, daemon=True).start()
        with contextlib.suppress(OSError):
            while packet := packets.get():
                self._passed += len(packet)
                if self._passed > self._cut_after:
                    break
                if (slow_bytes := slow_bytes - len(packet)) > 0:
                    time.sleep(len(packet) / SLOW_BYTES_PER_SECOND)
                sink.sendall(packet)
            if self._passed <= self._cut_after:
                sink.shutdown(socket.SHUT_WR)
        # A dead link does not tell one end that the other has given up.
        if self._passed > self._cut_after:
            self._closed.wait()


class Proxy(Relay):
    """Notes each CONNECT request, and leads it to `server` whatever host it names."""

    def __init__(self, server):
        self.requests = []
        super().__init__(server)

    def finish_request(self, request, client_address):
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            if not (byte := request.recv(1)):
                return
            head += byte
        self.requests.append(head.decode())
        request.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
        super().finish_request(request, client_address)
