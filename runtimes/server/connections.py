"""How many clients may be connected, and how slow they may be.

uvicorn times only the pause between two requests. This adds the rest to its HTTP protocol.
"""

import asyncio
import socket
import struct
import sys
from contextlib import suppress
from http import HTTPStatus
from time import monotonic
from typing import Any

import h11
from starlette.requests import HTTPConnection
from uvicorn.protocols.http.h11_impl import H11Protocol

from tsk_edge import limits
from tsk_edge.runtimes.server.json_text import to_json
from tsk_edge.runtimes.server.metrics import Metrics

MOST_CONNECTIONS = 256
ACCEPTED_AT_ONCE = 8
MOST_LAG_SECONDS = 20.0
LEAST_BYTES_A_SECOND = 1000
MOST_UPLOAD_SECONDS = 3600.0
RETRY_AFTER = {"Retry-After": "1"}
_SPARE_FILES = 64  # for reloads, and for connections that are being accepted or closed
_READ_BYTES = 32 << 10
_CHECK_SECONDS = 0.5


def most_connections() -> int:
    """Few enough that the process never runs out of files."""
    if sys.platform == "win32":
        return MOST_CONNECTIONS
    import resource

    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if files == resource.RLIM_INFINITY:
        return MOST_CONNECTIONS
    return min(MOST_CONNECTIONS, max(files - _SPARE_FILES, ACCEPTED_AT_ONCE))


def connection_of(request: HTTPConnection) -> "Connection":
    return request.scope["state"]["connection"]


def _refusal(status: int, cause: str) -> bytes:
    body = to_json({"error": cause})
    headers = {"Content-Type": "application/json", "Content-Length": str(len(body)), "Connection": "close"}
    if status == 503:
        headers |= RETRY_AFTER
    lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    return "\r\n".join(lines).encode() + b"\r\n\r\n" + body


class _Parser(h11.Connection):
    """h11 limits only a head that is still incomplete, and thousands of tiny headers unpack to megabytes."""

    def next_event(self) -> Any:
        event = super().next_event()
        if isinstance(event, h11.Request):
            size = len(event.target) + sum(len(name) + len(value) for name, value in event.headers.raw_items())
            if size > limits.REQUEST_HEAD_BYTES or len(event.headers) > limits.REQUEST_HEADERS:
                raise h11.RemoteProtocolError("the head is too large")
        return event


class _HeadWithBody:
    """Stands in for the transport during one answer. Its first write waits for the second."""

    def __init__(self, transport: Any) -> None:
        self._transport = transport
        self._head: bytes | None = None

    def write(self, data: bytes) -> None:
        if self._head is None:
            self._head = data
        else:
            self._transport.write(self._head + data)
            self._head = b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class Connections:
    """Those that are open. A newcomer is always let in, as it may be a health check."""

    def __init__(self, metrics: Metrics) -> None:
        self.metrics, self.most = metrics, most_connections()
        self.open: set[Connection] = set()
        self.read_buffer = memoryview(bytearray(_READ_BYTES))  # shared, as each read is copied out at once

    def admit(self, newcomer: "Connection") -> None:
        if len(self.open) >= self.most:
            shed = self._least_missed()
            shed.dismiss(503, "the server has too many connections; try again")
            shed.hang_up()
        self.open.add(newcomer)

    def _least_missed(self) -> "Connection":
        """The longest idle. But a few idle ones may have only just come, so then it is the slowest of all."""
        idle = [connection for connection in self.open if connection.is_idle()]
        return max(idle if len(idle) > self.most // 4 else self.open, key=Connection.lag)


class Connection(H11Protocol, asyncio.BufferedProtocol):
    def __init__(self, connections: Connections, **for_uvicorn: Any) -> None:
        super().__init__(**for_uvicorn)
        self.conn = _Parser(h11.SERVER, limits.REQUEST_HEAD_BYTES)
        self.app_state = {"connection": self}  # which uvicorn copies into each request
        self.is_gone = False  # no answer can reach the client any more
        self.is_dismissed = False
        self._connections = connections
        self._began = self._kept_up_until = monotonic()

    def lag(self) -> float:
        """For how many seconds the client has kept the server waiting, less what its upload has earned."""
        if self.is_dismissed or self.flow.write_paused or self.conn.their_state in (h11.IDLE, h11.SEND_BODY):
            return monotonic() - self._kept_up_until
        return 0.0

    def is_idle(self) -> bool:
        """Whether no request is being served, and no answer is on its way."""
        return self.is_dismissed or not (self._is_serving() or self.flow.write_paused)

    def has_company(self) -> bool:
        """Whether requests of other connections are being served too."""
        return len(self.tasks) > 1

    def answer_in_one_packet(self) -> None:
        """For an answer that is ready. uvicorn sends head and body apart, and each packet costs both sides time."""
        if self.cycle is not None:
            self.cycle.transport = _HeadWithBody(self.transport)  # type: ignore[assignment]

    def would_close_during_upload(self) -> bool:
        """Whether an answer now would end the connection, so that the client sees a reset instead."""
        if self.is_gone or self.conn.their_state is not h11.SEND_BODY:
            return False
        asks_to_close = any(name == b"connection" and b"close" in value.lower() for name, value in self.headers)
        return asks_to_close or self.conn.their_http_version == b"1.0"

    def dismiss(self, status: int, cause: str) -> None:
        """End the request and refuse it, if that can still be said. What else arrives is read and dropped."""
        if self.is_gone:
            return
        self.is_gone = self.is_dismissed = True
        self._unset_keepalive_if_required()
        model = str(self.scope.get("model", "")) if self._is_serving() else ""
        self._connections.metrics.count_refusal(model, status)
        is_answering = self.flow.write_paused or self.conn.our_state not in (h11.IDLE, h11.SEND_RESPONSE)
        if self._is_serving():
            self.cycle.disconnected, self.cycle.waiting_for_100_continue = True, False
            self.cycle.message_event.set()
        if is_answering:
            self.hang_up()
            return
        self.transport.write(_refusal(status, cause))
        self.flow.resume_reading()
        with suppress(OSError):  # the client may have left
            self.transport.write_eof()

    def hang_up(self) -> None:
        self._connections.open.discard(self)
        if self.flow.write_paused:  # or the kernel keeps the unread answer for minutes
            no_lingering = struct.pack("ii", 1, 0)
            with suppress(OSError):
                self.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_lingering)
        self.transport.abort()

    def _is_serving(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _check_lag(self) -> None:
        if self.lag() > MOST_LAG_SECONDS:
            self.dismiss(408, f"the client kept the server waiting for {MOST_LAG_SECONDS:g} seconds")
            self.hang_up()
        else:
            self._timer = self.loop.call_later(_CHECK_SECONDS, self._check_lag)

    # asyncio and uvicorn call the rest.

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        transport.set_write_buffer_limits(0)  # so that write_paused tells whether anything is unsent
        self._timer = self.loop.call_later(_CHECK_SECONDS, self._check_lag)
        self._connections.admit(self)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.is_gone = True
        self._timer.cancel()
        self._unset_keepalive_if_required()
        self._connections.open.discard(self)
        # These refer back to the connection, and its buffers must not wait for the garbage collector.
        self.app_state = {}
        self.cycle = self.scope = None  # type: ignore[assignment]

    def get_buffer(self, sizehint: int) -> memoryview:
        """Less is read while pipelined requests wait, or they would pile up without bound."""
        waiting = 0 if self.is_dismissed else len(self.conn.trailing_data[0])
        return self._connections.read_buffer[: max(_READ_BYTES - waiting, 1)]

    def buffer_updated(self, nbytes: int) -> None:
        if not self.is_dismissed:
            self.data_received(bytes(self._connections.read_buffer[:nbytes]))
        # Only a body earns time: a head that trickles in must still be whole within MOST_LAG_SECONDS.
        if self.conn.their_state is h11.SEND_BODY:
            earned = self._kept_up_until + nbytes / LEAST_BYTES_A_SECOND
            self._kept_up_until = min(earned, monotonic(), self._began + MOST_UPLOAD_SECONDS)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._kept_up_until = monotonic()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._kept_up_until = monotonic()

    def on_response_complete(self) -> None:
        self._began = self._kept_up_until = monotonic()
        super().on_response_complete()

    def send_400_response(self, msg: str) -> None:
        most = f"{limits.REQUEST_HEADERS} headers or {limits.REQUEST_HEAD_BYTES:,} bytes of them"
        self.dismiss(400, f"the request is not valid HTTP, or has over {most}")

    def shutdown(self) -> None:
        if self.is_dismissed:
            self.hang_up()
        else:
            super().shutdown()
