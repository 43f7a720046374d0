"""Reading a request's body and sending a large answer, both within a budget."""

import asyncio
import io

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from tsk_edge.runtimes.server.connections import connection_of
from tsk_edge.runtimes.server.memory import SMALL_BYTES, Budget

_WAIT_FOR_ROOM_SECONDS = 0.1  # enough for stalled uploads to be dropped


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
