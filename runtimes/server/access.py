"""Who may ask, and how much they may send."""

import hmac
import re
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.requests import Request

from tsk_edge import limits

TOKEN_VARIABLE = "TSK_EDGE_TOKEN"
_LOCAL_HOST = re.compile(r"(localhost|[\d.]+|\[[\da-f:.]+\]|)(:\d+)?", re.IGNORECASE)


def header(request: Request, name: bytes) -> str | None:
    """The first of this name, which is in lower case. Starlette's own look-up takes several times as long."""
    for key, value in request.scope["headers"]:
        if key == name:
            return str(value.decode("latin-1"))
    return None


@dataclass(frozen=True)
class Access:
    token: str | None = None
    allow_anonymous: bool = False
    max_body: int = limits.REQUEST_BYTES

    def admit(self, request: Request) -> None:
        if self.token:
            scheme, _, given = (header(request, b"authorization") or "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(
                given.strip().encode("latin-1"), self.token.encode()
            ):
                raise HTTPException(401, "send the header Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"})
        # A web page can reach a loopback port under a name of its own.
        elif not self.allow_anonymous and not _LOCAL_HOST.fullmatch(header(request, b"host") or ""):
            raise HTTPException(403, f"the Host must be localhost, unless {TOKEN_VARIABLE} or --allow-anonymous is set")
