"""tsk-edge verify, bench and serve: what is done with an ONNX file on the machine where it will run."""

import logging
import os
from dataclasses import asdict

import click

from tsk_edge import limits
from tsk_edge.cli.export import parity_entries
from tsk_edge.cli.options import highfis_options, json_option, table_options
from tsk_edge.cli.output import show, show_entries, show_json
from tsk_edge.data.model_input import DataFile
from tsk_edge.data.table import ReadOptions
from tsk_edge.errors import needs_extra, require
from tsk_edge.explain.drift import WINDOW
from tsk_edge.wording import counted, size_text


@click.command(short_help="Check that an ONNX file is whole and answers as torch did.")
@click.argument("model")
@click.option("--against", metavar="CHECKPOINT", help="Compare in full with this checkpoint. Needs torch.")
@click.option("--data", metavar="DATA", help="With --against: compare on these rows too.")
@highfis_options
@table_options
@json_option
def verify(
    model: str,
    against: str | None,
    data: str | None,
    scale_from: str | None,
    prescaled: bool,
    reading: ReadOptions,
    as_json: bool,
) -> None:
    """Check MODEL's checksum, and replay the probes whose answers torch gave at export. Needs no torch."""
    from tsk_edge.runtimes.predictor import Predictor
    from tsk_edge.runtimes.selftest import self_test

    require(
        against or not (data or scale_from or prescaled),
        "--data, --scale-from and --prescaled need --against CHECKPOINT",
    )
    predictor = Predictor(model)
    parity, change = self_test(predictor, model), None
    if against is not None:
        with needs_extra("train"):
            from tsk_edge.exporters.api import compare_file

        rows, ranges = (None if path is None else DataFile(path, reading) for path in (data, scale_from))
        parity, change = compare_file(predictor, model, against, rows, ranges, prescaled)
    if as_json:
        show_json({"file": model, "ok": True, "parity": asdict(parity), "change": asdict(change) if change else None})
        return
    standard = f"{against} does" if against else "torch did at export"
    show(f"{model} is whole, and answers here as {standard}")
    show_entries(parity_entries(parity, predictor.task, change))


@click.command(short_help="Measure an ONNX file's speed and memory on this machine.")
@click.argument("model")
@click.option(
    "--seconds", type=click.FloatRange(0.01, 3600), default=2.0, show_default=True, help="How long to measure."
)
@click.option("--threads", type=click.IntRange(1, 1024), default=1, show_default=True)
@json_option
def bench(model: str, seconds: float, threads: int, as_json: bool) -> None:
    """Measure MODEL's load time, latency for one row, throughput in batches and peak memory, on synthetic rows."""
    from tsk_edge.runtimes.bench import measure

    result = measure(model, seconds, threads)
    if as_json:
        show_json(asdict(result))
        return
    show(f"{model} on {counted(threads, 'thread')}:")
    show_entries(
        [
            ("load", f"{result.load_ms:.1f} ms"),
            ("one row", f"p50 {result.p50_us:.1f} us, p99 {result.p99_us:.1f} us"),
            ("throughput", f"{result.rows_per_second:,.0f} rows/s in batches of {result.batch_rows:,}"),
            (
                "peak memory",
                "unknown" if result.peak_bytes is None else f"{size_text(result.peak_bytes)}, for the whole process",
            ),
        ]
    )


@click.command(short_help="Answer predictions over HTTP.")
@click.argument("models", nargs=-1, required=True)
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks a free one.")
@click.option("--allow-anonymous", is_flag=True, help="Serve other machines without a token.")
@click.option("--max-body-mb", type=click.IntRange(1, 1024), default=limits.REQUEST_BYTES >> 20, show_default=True)
@click.option(
    "--drift-window",
    type=click.IntRange(min=0),
    default=WINDOW,
    show_default=True,
    help="How many of the latest rows the metrics compare with training. 0 turns that off.",
)
def serve(
    models: tuple[str, ...], host: str, port: int, allow_anonymous: bool, max_body_mb: int, drift_window: int
) -> None:
    """Serve ONNX MODELS, each under its file's stem, by the Open Inference Protocol and at POST /predict.

    A replaced file is picked up while serving. If TSK_EDGE_TOKEN is set, requests need it as a bearer token.
    """
    with needs_extra("serve"):
        from tsk_edge.runtimes.server import run
        from tsk_edge.runtimes.server.access import TOKEN_VARIABLE, Access

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    access = Access(os.environ.get(TOKEN_VARIABLE, "").strip(), allow_anonymous, max_body_mb << 20)
    run.serve(models, host, port, access, drift_window)
