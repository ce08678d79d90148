"""Calls to one coordinator, whose failures become exceptions."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import grpc

from cleave._protocol import CHUNK_BYTES, MAX_MESSAGE_BYTES, Message, method_named
from cleave._proxy import proxy_for
from cleave._version import OLDEST_SERVER, __version__, is_older
from cleave._watchdog import PING_INTERVAL_SECONDS, PING_TIMEOUT_SECONDS, watching
from cleave.errors import (
    CleaveError,
    InvalidInputError,
    NotFoundError,
    UnavailableError,
    VersionError,
)

Item = TypeVar("Item")
_GREETING_SECONDS = 30
# An answer may be megabytes, and the link slow. Pings find a frozen server long before this.
_ANSWER_SECONDS = 600
# A ping queues behind the data in flight, so a request larger than this is an upload: it goes on a
# connection that waits long for its pings, and a watchdog notices a dead server.
_UPLOAD_BYTES = 128 << 10
_UPLOAD_PING_TIMEOUT_SECONDS = 600
_OUTAGE_SECONDS = 60
_Code = grpc.StatusCode
# A server that shuts down cancels its calls, and a connection that breaks can end one as UNKNOWN.
_OUTAGES = (_Code.UNAVAILABLE, _Code.DEADLINE_EXCEEDED, _Code.CANCELLED, _Code.UNKNOWN)
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Streams have no deadline, so pings must find a server that is frozen or cut off.
    ("grpc.keepalive_time_ms", 1000 * PING_INTERVAL_SECONDS),
    # This is also TCP_USER_TIMEOUT, which ends a write that the server never takes.
    ("grpc.keepalive_timeout_ms", 1000 * PING_TIMEOUT_SECONDS),
    ("grpc.http2.max_pings_without_data", 0),
    # A fixed window bounds how far a sampler runs ahead of a slow reader.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 4 * CHUNK_BYTES),
    ("grpc.http2.max_frame_size", CHUNK_BYTES),
    # Otherwise each message of a stream passes through a second thread.
    ("SingleThreadedUnaryStream", 1),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    ("grpc.use_local_subchannel_pool", 1),
]
_FORKED = (
    "gRPC cannot be used in a process that was forked while a client was open; start processes "
    "with 'spawn', or give a loader num_workers=0"
)
# The process of each connection that is open.
_open: dict[int, int] = {}


@dataclass(frozen=True, repr=False)
class Secrets:
    """What the files of a Security held at one moment."""

    authority: bytes
    token: str


@dataclass(frozen=True, repr=False)
class Security:
    """An empty string was not given."""

    tls_ca: str = ""
    tls_server_name: str = ""
    token: str = ""
    token_file: str = ""

    @classmethod
    def of(cls, tls_ca: str | os.PathLike[str], tls_server_name: str, token: str) -> "Security":
        """Takes what was not given from the variables that the command line reads."""
        authority = tls_ca or os.environ.get("CLEAVE_TLS_CA", "")
        file = "" if token else os.environ.get("CLEAVE_TOKEN_FILE", "")
        if file and not Path(file).is_file():
            # A pipe can be read only once.
            token, file = Path(file).read_text(encoding="utf-8-sig"), ""
        token = "" if file else (token or os.environ.get("CLEAVE_TOKEN", "")).strip()
        if (token or file) and not authority:
            raise InvalidInputError("a token is never sent without TLS; give tls_ca, or no token")
        return cls(
            str(Path(authority).absolute()) if authority else "",
            tls_server_name or os.environ.get("CLEAVE_TLS_SERVER_NAME", ""),
            token,
            str(Path(file).absolute()) if file else "",
        )

    def variables(self) -> dict[str, str]:
        return {
            "CLEAVE_TLS_CA": self.tls_ca,
            "CLEAVE_TLS_SERVER_NAME": self.tls_server_name,
            "CLEAVE_TOKEN": self.token,
            "CLEAVE_TOKEN_FILE": self.token_file,
        }

    def read(self) -> Secrets:
        tokens = Path(self.token_file).read_text("utf-8-sig") if self.token_file else self.token
        authority = Path(self.tls_ca).read_bytes() if self.tls_ca else b""
        # Of several tokens, the first is the one to send.
        return Secrets(authority, next(iter(tokens.split()), ""))

    def renewed(self, earlier: Secrets) -> Secrets:
        """A file that is missing or cut short is being replaced, so what it held stays in use."""
        if self.tls_ca and not Path(self.tls_ca).is_file():
            return earlier
        try:
            latest = self.read()
        except (OSError, UnicodeError):
            return earlier
        is_whole = b"-----END" in latest.authority
        return Secrets(
            latest.authority if is_whole else earlier.authority, latest.token or earlier.token
        )

    def dial(self, address: str, secrets: Secrets, options: list[tuple[str, Any]]) -> Any:
        if not self.tls_ca:
            return grpc.insecure_channel(address, options)
        credentials = grpc.ssl_channel_credentials(secrets.authority)
        if secrets.token:
            bearer = grpc.access_token_call_credentials(secrets.token)
            credentials = grpc.composite_channel_credentials(credentials, bearer)
        named = [("grpc.ssl_target_name_override", self.tls_server_name)]
        return grpc.secure_channel(
            address, credentials, [*options, *(named if self.tls_server_name else [])]
        )


def _encode(name: str, fields: dict[str, Any]) -> bytes:
    encoded: bytes = method_named(name)[1](**fields).SerializeToString()
    return encoded


def _options(proxy: str, ping_timeout_seconds: int) -> list[tuple[str, Any]]:
    return [
        *_OPTIONS,
        ("grpc.http2.ping_timeout_ms", 1000 * ping_timeout_seconds),
        # Left to itself, gRPC would send calls to this machine through the proxy too.
        ("grpc.http_proxy", proxy) if proxy else ("grpc.enable_http_proxy", 0),
    ]


class Connection:
    """Methods are named as "SERVICE.METHOD".

    `may_return` says whether an outage could end. A server that `is_local` is never dialled through
    a proxy, whatever address it listens on.
    """

    def __init__(
        self, address: str, security: Security, may_return: Callable[[], bool], *, is_local: bool
    ) -> None:
        if any(process != os.getpid() for process in _open.values()):
            raise CleaveError(_FORKED)
        self.address = address
        self._may_return = may_return
        self._process = os.getpid()
        self._proxy = "" if is_local else proxy_for(address)
        self.security = security
        self._secrets = security.read()
        # By their secrets, and whether they are for uploads. Those from before a renewal stay open
        # for the calls that are under way.
        self._channels: dict[tuple[Secrets, bool], Any] = {}
        self._dialling = threading.Lock()
        _open[id(self)] = self._process
        self.server_version = "unknown"
        try:
            self._check_versions()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        _open.pop(id(self), None)
        for channel in list(self._channels.values()):
            channel.close()

    def is_open(self) -> bool:
        return id(self) in _open and self._may_return()

    def call(self, name: str, /, *, patient: bool = False, **fields: Any) -> Message:
        """A `patient` call has no deadline."""
        return self._call(name, None if patient else _ANSWER_SECONDS, fields)

    def pages(self, name: str, /) -> Iterator[Message]:
        """Every page of a listing."""
        token = ""
        while True:
            yield (page := self.call(name, page_token=token))
            if not (token := page.next_page_token):
                return

    def stream(self, name: str, /, **fields: Any) -> Iterator[Message]:
        request = _encode(name, fields)
        uploads = len(request) > _UPLOAD_BYTES
        call = self._method(name, "unary_stream", uploads)(request)
        try:
            with self._watching(call) if uploads else contextlib.nullcontext():
                yield from call
        except grpc.RpcError as error:
            raise self._explain(error) from None
        finally:
            call.cancel()

    def upload(self, name: str, requests: Iterable[Message]) -> Message:
        """An exception from `requests` ends the stream early, and is raised here."""
        failures: list[Exception] = []

        def guarded() -> Iterator[bytes]:
            try:
                yield from (request.SerializeToString() for request in requests)
            except Exception as failure:
                failures.append(failure)

        try:
            return self._finish(self._method(name, "stream_unary", uploads=True).future(guarded()))
        except grpc.RpcError as error:
            raise (failures[0] if failures else self._explain(error)) from None

    def through_outages(
        self, resume: Callable[[], Iterable[Item]], seconds: float = _OUTAGE_SECONDS
    ) -> Iterator[Item]:
        """Yields what `resume` does, and calls it again for so long after each outage begins."""
        deadline = None
        while True:
            try:
                for item in resume():
                    deadline = None
                    yield item
                return
            except UnavailableError:
                deadline = deadline or time.monotonic() + seconds
                if time.monotonic() > deadline or not self._may_return():
                    raise
                time.sleep(0.5)

    def retry(self, attempt: Callable[[], Item], seconds: float = _OUTAGE_SECONDS) -> Item:
        """The same for one value, which is made anew after an outage."""
        return next(self.through_outages(lambda: [attempt()], seconds))

    def _call(self, name: str, seconds: float | None, fields: dict[str, Any]) -> Message:
        request = _encode(name, fields)
        try:
            if len(request) > _UPLOAD_BYTES:
                return self._finish(self._method(name, "unary_unary", uploads=True).future(request))
            return self._method(name, "unary_unary")(request, timeout=seconds)
        except grpc.RpcError as error:
            raise self._explain(error) from None

    def _finish(self, upload: Any) -> Message:
        try:
            with self._watching(upload):
                return upload.result()
        finally:
            upload.cancel()

    def _watching(self, upload: Any) -> contextlib.AbstractContextManager[None]:
        probe = self._method("MembershipService.GetVersion", "unary_unary")
        return watching(upload, probe, self.address)

    def _method(self, name: str, shape: str, uploads: bool = False) -> Any:
        """It takes requests that are already encoded."""
        if id(self) not in _open:
            raise CleaveError("the client has been closed")
        if os.getpid() != self._process:
            raise CleaveError(_FORKED)
        path, _, response = method_named(name)
        return getattr(self._channel(uploads), shape)(path, None, response.FromString)

    def _channel(self, uploads: bool) -> Any:
        with self._dialling:
            self._secrets = self.security.renewed(self._secrets)
            key = self._secrets, uploads
            if key not in self._channels:
                patience = _UPLOAD_PING_TIMEOUT_SECONDS if uploads else PING_TIMEOUT_SECONDS
                options = _options(self._proxy, patience)
                self._channels[key] = self.security.dial(self.address, self._secrets, options)
            return self._channels[key]

    def _check_versions(self) -> None:
        ours = f"this client is version {__version__}, and the server at {self.address} is"
        too_old = f"; the client needs a server of {OLDEST_SERVER} or later"
        try:
            server = self._call("MembershipService.GetVersion", _GREETING_SECONDS, {})
        except VersionError:
            raise VersionError(
                f"{ours} not a Cleave coordinator that can say its version{too_old}"
            ) from None
        except UnavailableError as error:
            advice = "start one with 'cleave up', or if it uses TLS, give tls_ca and token"
            if self._proxy:
                advice = "to dial it without https_proxy, add its host to no_proxy"
            raise UnavailableError(
                f"no server answers at {self.address}; {advice} ({error})"
            ) from None
        self.server_version = server.version
        if is_older(server.version, OLDEST_SERVER):
            raise VersionError(f"{ours} version {server.version}{too_old}")
        if is_older(__version__, server.oldest_client):
            raise VersionError(
                f"{ours} version {server.version}, "
                f"which needs a client of {server.oldest_client} or later"
            )

    def _explain(self, error: Any) -> CleaveError:
        code, details = error.code(), error.details()
        if code == _Code.UNIMPLEMENTED:
            return VersionError(
                f"the server at {self.address} is version {self.server_version}, "
                f"which lacks a call that this client, version {__version__}, needs"
            )
        if code == _Code.UNAUTHENTICATED:
            return CleaveError(f"the server at {self.address} refused the token")
        if code in _OUTAGES:
            return UnavailableError(details)
        kinds = {_Code.INVALID_ARGUMENT: InvalidInputError, _Code.NOT_FOUND: NotFoundError}
        return kinds.get(code, CleaveError)(details)
