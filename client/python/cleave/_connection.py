"""Calls to one coordinator, whose failures become exceptions."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import grpc

from cleave._protocol import CHUNK_BYTES, MAX_MESSAGE_BYTES, Message, method_named
from cleave._version import FIRST_VERSION, OLDEST_SERVER, __version__, is_older
from cleave.errors import (
    CleaveError,
    InvalidInputError,
    NotFoundError,
    UnavailableError,
    VersionError,
)

Item = TypeVar("Item")
_SHORT_CALL_SECONDS = 30
_OUTAGE_SECONDS = 60
_Code = grpc.StatusCode
# A server that shuts down cancels its calls, and a connection that breaks can end one as UNKNOWN.
_OUTAGES = (_Code.UNAVAILABLE, _Code.DEADLINE_EXCEEDED, _Code.CANCELLED, _Code.UNKNOWN)
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Streams have no deadline, so pings must find a server that is frozen or cut off.
    ("grpc.keepalive_time_ms", 5_000),
    ("grpc.keepalive_timeout_ms", 15_000),
    ("grpc.http2.ping_timeout_ms", 15_000),
    ("grpc.http2.max_pings_without_data", 0),
    # A fixed window bounds how far a sampler runs ahead of a slow reader.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 4 * CHUNK_BYTES),
    ("grpc.http2.max_frame_size", CHUNK_BYTES),
    # Otherwise each message of a stream passes through a second thread.
    ("SingleThreadedUnaryStream", 1),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    ("grpc.use_local_subchannel_pool", 1),
    # A proxy meant for the web cannot reach a cluster's own addresses.
    ("grpc.enable_http_proxy", 0),
]
_FORKED = (
    "gRPC cannot be used in a process that was forked while a client was open; start processes "
    "with 'spawn', or give a loader num_workers=0"
)
# The process of each connection that is open.
_open: dict[int, int] = {}


@dataclass(frozen=True, repr=False)
class Security:
    """An empty string was not given."""

    tls_ca: str = ""
    tls_server_name: str = ""
    token: str = ""

    @classmethod
    def of(cls, tls_ca: str | os.PathLike[str], tls_server_name: str, token: str) -> "Security":
        """Takes what was not given from the variables that the command line reads."""
        authority = tls_ca or os.environ.get("CLEAVE_TLS_CA", "")
        if not token and (file := os.environ.get("CLEAVE_TOKEN_FILE")):
            token = Path(file).read_text(encoding="utf-8-sig")
        token = (token or os.environ.get("CLEAVE_TOKEN", "")).strip()
        if token and not authority:
            raise InvalidInputError("a token is never sent without TLS; give tls_ca, or no token")
        return cls(
            str(Path(authority).absolute()) if authority else "",
            tls_server_name or os.environ.get("CLEAVE_TLS_SERVER_NAME", ""),
            token,
        )

    def variables(self) -> dict[str, str]:
        return {
            "CLEAVE_TLS_CA": self.tls_ca,
            "CLEAVE_TLS_SERVER_NAME": self.tls_server_name,
            "CLEAVE_TOKEN": self.token,
            "CLEAVE_TOKEN_FILE": "",
        }

    def dial(self, address: str) -> Any:
        if not self.tls_ca:
            return grpc.insecure_channel(address, _OPTIONS)
        credentials = grpc.ssl_channel_credentials(Path(self.tls_ca).read_bytes())
        if self.token:
            bearer = grpc.access_token_call_credentials(self.token)
            credentials = grpc.composite_channel_credentials(credentials, bearer)
        named = [("grpc.ssl_target_name_override", self.tls_server_name)]
        return grpc.secure_channel(
            address, credentials, [*_OPTIONS, *(named if self.tls_server_name else [])]
        )


class Connection:
    """Methods are named as "SERVICE.METHOD". `may_return` says whether an outage could end."""

    def __init__(self, address: str, security: Security, may_return: Callable[[], bool]) -> None:
        if any(process != os.getpid() for process in _open.values()):
            raise CleaveError(_FORKED)
        self.address = address
        self._may_return = may_return
        self._process = os.getpid()
        self._channel = security.dial(address)
        _open[id(self)] = self._process
        self.server_version = FIRST_VERSION
        try:
            self._check_versions()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        _open.pop(id(self), None)
        self._channel.close()

    def is_open(self) -> bool:
        return id(self) in _open and self._may_return()

    def call(self, name: str, /, *, patient: bool = False, **fields: Any) -> Message:
        """A `patient` call has no deadline."""
        method, request = self._method(name, "unary_unary")
        try:
            return method(request(**fields), timeout=None if patient else _SHORT_CALL_SECONDS)
        except grpc.RpcError as error:
            raise self._explain(error) from None

    def stream(self, name: str, /, **fields: Any) -> Iterator[Message]:
        method, request = self._method(name, "unary_stream")
        call = method(request(**fields))
        try:
            yield from call
        except grpc.RpcError as error:
            raise self._explain(error) from None
        finally:
            call.cancel()

    def upload(self, name: str, requests: Iterable[Message]) -> Message:
        """An exception from `requests` ends the stream early, and is raised here."""
        failures: list[Exception] = []

        def guarded() -> Iterator[Message]:
            try:
                yield from requests
            except Exception as failure:
                failures.append(failure)

        call = self._method(name, "stream_unary")[0].future(guarded())
        try:
            return call.result()
        except grpc.RpcError as error:
            raise (failures[0] if failures else self._explain(error)) from None
        finally:
            call.cancel()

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

    def _method(self, name: str, shape: str) -> tuple[Any, Any]:
        if id(self) not in _open:
            raise CleaveError("the client has been closed")
        if os.getpid() != self._process:
            raise CleaveError(_FORKED)
        path, request, response = method_named(name)
        make = getattr(self._channel, shape)
        return make(path, request.SerializeToString, response.FromString), request

    def _check_versions(self) -> None:
        ours = f"this client is version {__version__}, and the server at {self.address} is"
        too_old = f"; the client needs a server of {OLDEST_SERVER} or later"
        try:
            server = self.call("MembershipService.GetVersion")
        except VersionError:
            raise VersionError(
                f"{ours} version {FIRST_VERSION}, or no Cleave coordinator{too_old}"
            ) from None
        except UnavailableError as error:
            advice = "start one with 'cleave up', or if it uses TLS, give tls_ca and token"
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
