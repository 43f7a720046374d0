"""How much memory all requests together may hold, and reading and sending bodies within that."""

import asyncio
import ctypes
import io
import platform
from time import monotonic

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from tsk_edge import limits
from tsk_edge.runtimes.server.connections import RETRY_AFTER, Connection, connection_of

SMALL_BYTES = 32 << 10  # a body or an answer up to here needs no budget, as the connections are few enough
STALLED_SECONDS = 2.0
_UPLOADS_AT_ONCE = 4
_UNPACKED_TIMES = limits.REQUEST_UNPACKED_TIMES + 5  # and a copy of the body, and its text at up to 4 bytes a letter
_UNCHECKED_TIMES = 50  # what a shorter body may grow by and still be within that limit
_SPARE_FOR_ANSWERS = 16 << 20  # so that an unread answer or two do not keep out the largest request
_POLL_SECONDS = 0.02
_NO_MEMORY = "the server has no memory free for this request; try again"
_M_MMAP_THRESHOLD = -3  # from glibc's malloc.h
_WAIT_FOR_ROOM_SECONDS = 0.1  # enough for stalled uploads to be dropped


def busy(cause: str = _NO_MEMORY) -> HTTPException:
    return HTTPException(503, cause, RETRY_AFTER)


class Budget:
    """Bytes that connections share. One that has stalled loses its part when another needs it."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._held: dict[Connection, int] = {}

    def hold(self, connection: Connection, size: int) -> None:
        """Set the connection's part to `size`, or refuse its request."""
        if not self._make_room(connection, size):
            raise busy()
        self._held[connection] = size

    async def wait_to_hold(self, connection: Connection, size: int, seconds: float) -> None:
        give_up_at = monotonic() + seconds
        while not self._make_room(connection, size) and monotonic() < give_up_at:
            await asyncio.sleep(_POLL_SECONDS)
        self.hold(connection, size)

    def release(self, connection: Connection) -> None:
        self._held.pop(connection, None)

    def _make_room(self, connection: Connection, size: int) -> bool:
        """Whether `size` fits now. If not, stalled connections are dismissed, which release their parts soon after."""
        lacking = sum(self._held.values()) - self._held.get(connection, 0) + size - self._size
        if lacking <= 0:
            return True
        for other in sorted(self._held, key=Connection.lag, reverse=True):
            if lacking > 0 and other is not connection and other.lag() > STALLED_SECONDS:
                other.dismiss(503, "the request stalled, and another needed its memory; try again")
                lacking -= self._held[other]
        return False


def work_bytes(body_bytes: int) -> int:
    """The most that a request needs, first for its parsed body and then for its answer."""
    largest = _UNPACKED_TIMES * max(body_bytes, limits.REQUEST_BYTES)
    return min(largest, max(_UNCHECKED_TIMES * body_bytes, limits.REQUEST_ANSWER_BYTES))


def upload_budget(max_body: int) -> Budget:
    """For bodies that are arriving, or waiting for their turn."""
    return Budget(_UPLOADS_AT_ONCE * max(max_body, limits.REQUEST_BYTES))


def work_budget(max_body: int) -> Budget:
    """For the large request that is running, and for answers that clients have yet to read."""
    return Budget(work_bytes(max(max_body, limits.REQUEST_BYTES)) + _SPARE_FOR_ANSWERS)


def return_freed_memory() -> None:
    """Once glibc has freed a large block it keeps later ones for itself, unless its threshold is fixed."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 128 << 10)


async def read_body(request: Request, max_body: int, budget: Budget) -> bytes:
    """Only what has arrived is held, so a length that is merely declared keeps no one out. The caller releases it."""
    declared = 0
    for name, value in request.scope["headers"]:
        if name == b"content-length":
            declared = int(value)  # the HTTP parser has checked it
        elif name == b"content-encoding" and value.lower() != b"identity":
            raise HTTPException(415, "compressed requests are not supported")
    body, more = io.BytesIO(), True
    while max(declared, body.tell()) <= max_body:
        if body.tell() > SMALL_BYTES:
            await budget.wait_to_hold(connection_of(request), body.tell(), _WAIT_FOR_ROOM_SECONDS)
        if not more:
            return body.getvalue()
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise HTTPException(400, "the body was cut short")
        body.write(message.get("body", b""))
        more = message.get("more_body", False)
    raise HTTPException(413, f"the body is over the limit of {max_body:,} bytes; send fewer rows at a time")


async def discard_body(request: Request) -> None:
    more = True
    while more:
        message = await request.receive()
        more = message.get("more_body", False)


class BudgetedResponse(Response):
    """Goes out in pieces as the client reads them, and then releases the connection's part of the budget."""

    def __init__(self, body: bytes, headers: dict[str, str] | None, media_type: str, budget: Budget) -> None:
        super().__init__(body, 200, headers, media_type)
        self._budget = budget

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection = connection_of(Request(scope))
        try:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            for start in range(0, len(self.body), SMALL_BYTES):
                await asyncio.sleep(0)  # gives others a turn, and lets a lost connection be noticed
                if connection.is_gone:
                    return
                end = start + SMALL_BYTES
                more = end < len(self.body)
                await send({"type": "http.response.body", "body": self.body[start:end], "more_body": more})
        finally:
            self._budget.release(connection)
