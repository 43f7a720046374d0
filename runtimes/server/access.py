"""Who may ask, and how much they may send."""

import asyncio
import hmac
import re
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from tsk_edge import limits

TOKEN_VARIABLE = "TSK_EDGE_TOKEN"
_BODY_SECONDS = 30
_LOCAL_HOST = re.compile(r"(localhost|[\d.]+|\[[\da-f:.]+\]|)(:\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Access:
    token: str | None = None
    allow_anonymous: bool = False
    max_body: int = limits.REQUEST_BYTES

    def admit(self, request: Request) -> None:
        if self.token:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(
                given.strip().encode("latin-1"), self.token.encode()
            ):
                raise HTTPException(401, "send the header Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"})
        # A web page can reach a loopback port under a name of its own.
        elif not self.allow_anonymous and not _LOCAL_HOST.fullmatch(request.headers.get("host", "")):
            raise HTTPException(403, f"the Host must be localhost, unless {TOKEN_VARIABLE} or --allow-anonymous is set")

    async def read_body(self, request: Request) -> bytes:
        if request.headers.get("content-encoding", "identity").lower() != "identity":
            raise HTTPException(415, "compressed requests are not supported")
        declared = request.headers.get("content-length", "")
        self._check_size(int(declared) if declared.isdecimal() else 0)
        body = bytearray()
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                async for chunk in request.stream():
                    self._check_size(len(body) + len(chunk))
                    body += chunk
        except TimeoutError:
            raise HTTPException(408, f"the body did not arrive within {_BODY_SECONDS} seconds") from None
        except ClientDisconnect:
            raise HTTPException(400, "the body was cut short") from None
        return bytes(body)

    def _check_size(self, size: int) -> None:
        if size > self.max_body:
            raise HTTPException(
                413, f"the body is over the limit of {self.max_body:,} bytes; send fewer rows at a time"
            )
