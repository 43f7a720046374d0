"""tsk-edge serve"""

import logging
import os

import click

from tsk_edge import limits
from tsk_edge.errors import needs_extra


@click.command(short_help="Answer predictions over HTTP.")
@click.argument("models", nargs=-1, required=True)
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks a free one.")
@click.option("--allow-anonymous", is_flag=True, help="Serve other machines without a token.")
@click.option("--max-body-mb", type=click.IntRange(1, 1024), default=limits.REQUEST_BYTES >> 20, show_default=True)
def serve(models: tuple[str, ...], host: str, port: int, allow_anonymous: bool, max_body_mb: int) -> None:
    """Serve ONNX MODELS, each under its file's stem, by the Open Inference Protocol and at POST /predict.

    A replaced file is picked up while serving. If TSK_EDGE_TOKEN is set, requests need it as a bearer token.
    """
    with needs_extra("serve"):
        from tsk_edge.runtimes.server import run
        from tsk_edge.runtimes.server.access import TOKEN_VARIABLE, Access

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    run.serve(
        models, host, port, Access(os.environ.get(TOKEN_VARIABLE, "").strip(), allow_anonymous, max_body_mb << 20)
    )
