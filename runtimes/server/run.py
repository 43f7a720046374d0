"""Opens the port and serves until told to stop."""

import ipaddress
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, cast

import uvicorn

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.runtimes.server.access import TOKEN_VARIABLE, Access
from tsk_edge.runtimes.server.app import create_app
from tsk_edge.runtimes.server.connections import ACCEPTED_AT_ONCE, Connection, Connections
from tsk_edge.runtimes.server.memory import return_freed_memory
from tsk_edge.runtimes.server.metrics import Metrics
from tsk_edge.runtimes.server.models import load_models, log

_LISTEN_QUEUE = 2048
_SOCKET_BUFFER_BYTES = 64 << 10


class _Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # asyncio takes one number for how many it accepts at once, and for how many may wait in the kernel's queue.
        for listener in sockets or []:
            listener.listen(_LISTEN_QUEUE)


def listen(host: str, port: int, access: Access) -> socket.socket:
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))  # IPv4 first
        require(
            ipaddress.ip_address(address[0]).is_loopback or access.token or access.allow_anonymous,
            f"other machines can reach {host}: set {TOKEN_VARIABLE} to a bearer token, or give --allow-anonymous",
        )
        listener = socket.create_server(address, family=family, backlog=_LISTEN_QUEUE)
    except (OSError, UnicodeError) as error:
        raise TskEdgeError(f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a body waits 40 ms behind its headers
    # The kernel would grow these to megabytes for each connection, and they count towards a unit's MemoryMax.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _SOCKET_BUFFER_BYTES)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER_BYTES)
    return listener


def run(app: Any, listener: socket.socket, metrics: Metrics) -> None:
    return_freed_memory()
    sys.setswitchinterval(0.0005)  # at the default 5 ms, a busy worker thread slows every read and write by as much
    config = uvicorn.Config(
        app,
        http=cast(Any, partial(Connection, Connections(metrics))),
        loop="asyncio",  # uvloop would ignore Connection.get_buffer
        ws="none",
        backlog=ACCEPTED_AT_ONCE,
        log_level="error",  # it warns of each malformed request
        access_log=False,  # a URL could carry feature values
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=60,
    )
    with suppress(KeyboardInterrupt):  # uvicorn passes the signal on once the last request is answered
        _Server(config).run([listener])


def serve(paths: Sequence[str], host: str, port: int, access: Access, drift_window: int) -> None:
    models = load_models(paths, drift_window)
    with listen(host, port, access) as listener:
        address, port = listener.getsockname()[:2]
        log.info("Serving %s at http://%s:%d", ", ".join(models), f"[{address}]" if ":" in address else address, port)
        for model in models.values():
            model.log_drift_notes()
        metrics = Metrics(models)
        run(create_app(models, access, metrics), listener, metrics)
