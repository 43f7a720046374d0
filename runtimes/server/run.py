"""Opens the port and serves until told to stop."""

import ipaddress
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import uvicorn

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.runtimes.server.access import TOKEN_VARIABLE, Access
from tsk_edge.runtimes.server.app import create_app
from tsk_edge.runtimes.server.models import load_models, log


def listen(host: str, port: int, access: Access) -> socket.socket:
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))  # IPv4 first
        require(
            ipaddress.ip_address(address[0]).is_loopback or access.token or access.allow_anonymous,
            f"other machines can reach {host}: set {TOKEN_VARIABLE} to a bearer token, or give --allow-anonymous",
        )
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise TskEdgeError(f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a body waits 40 ms behind its headers
    return listener


def run(app: Any, listener: socket.socket) -> None:
    # There is no access log, as a URL could carry feature values.
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=60,
    )
    with suppress(KeyboardInterrupt):  # uvicorn passes the signal on once the last request is answered
        uvicorn.Server(config).run([listener])


def serve(paths: Sequence[str], host: str, port: int, access: Access) -> None:
    models = load_models(paths)
    with listen(host, port, access) as listener:
        address, port = listener.getsockname()[:2]
        log.info("Serving %s at http://%s:%d", ", ".join(models), f"[{address}]" if ":" in address else address, port)
        run(create_app(models, access), listener)
