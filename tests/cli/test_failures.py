"""Failed writes, interrupts, and input past the limits."""

import gzip
import io
import os
import resource
import shlex
import signal
import subprocess
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import TSK_EDGE, cli, refusal

from tsk_edge.data.text import lines

pytestmark = pytest.mark.slow


def limited(kind, most, *arguments):
    def limit():
        resource.setrlimit(kind, (most, most))

    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # on a full disk, Python 3.11 caches torn bytecode
    done = subprocess.run(
        [*TSK_EDGE, *arguments], capture_output=True, text=True, env=environment, preexec_fn=limit, timeout=120
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    return done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "arguments",
    [
        "train wine.csv --target cultivar --folds 0 --max-rules 1 -o wine.pt",
        "export wine.pt",
        "predict wine.onnx wine.csv -o old.csv",
    ],
)
def test_a_full_disk_loses_nothing(arguments, wine):
    Path("old.csv").write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert limited(resource.RLIMIT_FSIZE, 2000, *arguments.split()).endswith(": File too large")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_live_stream_keeps_its_answers_and_leaves_no_draft(interrupt, wine):
    Path("live.csv").write_text("old")
    before, expected = set(os.listdir()), cli("predict", "wine.onnx", "wine.csv").stdout.splitlines()
    command = [*TSK_EDGE, "predict", "wine.onnx", "-", "-o", "live.csv"]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        preexec_fn=lambda: signal.signal(interrupt, signal.SIG_DFL),
    ) as process:
        process.stdin.write(Path("wine.csv").read_bytes())
        for _ in range(1200):
            if sum(Path(draft).read_text().count("\n") for draft in set(os.listdir()) - before) == len(expected):
                break
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.05)
        process.send_signal(interrupt)
        assert process.stderr.read() == b"Error: interrupted\n"
    assert process.returncode == 130 and set(os.listdir()) == before
    pd.testing.assert_frame_equal(pd.read_csv("live.csv"), pd.read_csv(io.StringIO("\n".join(expected))), atol=1e-6)


def test_a_bad_line_in_a_live_stream_costs_neither_its_answers_nor_the_old_file(wine, monkeypatch):
    Path("live.csv").write_text("old")
    monkeypatch.setattr(lines, "BATCH_BYTES", 64)
    text = Path("wine.csv").read_text() + "torn\n"
    assert "so far are in live.csv.partial" in refusal("predict", "wine.onnx", "-", "-o", "live.csv", stdin=text)
    assert Path("live.csv").read_text() == "old" and Path("live.csv.partial").read_text().count("\n") >= 178


@pytest.mark.parametrize("plumbing", ["2>&1 | true", ">&- 2>&-"])
def test_the_model_is_written_though_nobody_reads_the_reports(plumbing, wine):
    command = shlex.join([*TSK_EDGE, "train", "wine.csv", "--target", "cultivar", "--max-rules", "1", "--folds", "2"])
    assert subprocess.run(["bash", "-o", "pipefail", "-c", f"{command} {plumbing}"]).returncode == 0
    assert "Model card" in cli("inspect", "model.pt").stdout


@pytest.mark.parametrize(
    "data, plumbing, message", [("wine.csv", ">&-", "output is closed"), ("-", "<&-", "input is closed")]
)
def test_a_closed_stream_that_is_needed_gets_one_line(data, plumbing, message, wine):
    command = shlex.join([*TSK_EDGE, "predict", "wine.onnx", data])
    done = subprocess.run(["bash", "-c", f"{command} {plumbing}"], capture_output=True, text=True)
    assert done.returncode == 1 and message in done.stderr and done.stderr.count("\n") == 1


def _huge_header():
    content = io.BytesIO()
    np.lib.format.write_array_header_1_0(content, {"descr": "<f8", "fortran_order": False, "shape": (10**9, 13)})
    return content.getvalue()


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: gzip.compress(b"1" * (1 << 20)) * 5000, "too many characters in line 1"),
        (lambda: gzip.compress(b"\n" * (1 << 20)) * 5000, "too many lines before the table"),
        (lambda: b"1," * 5_000_000, "too many columns"),
        (lambda: b"1 " * 10_000_000, "too many columns"),
        (_huge_header, "too many bytes"),
    ],
    ids=["line", "empty lines", "columns", "columns between spaces", "array"],
)
def test_tables_past_the_limits_are_refused_under_a_memory_cap(make, message, wine):
    Path("data").write_bytes(make())
    assert message in limited(resource.RLIMIT_DATA, 400 << 20, "predict", "wine.onnx", "data")


def test_models_past_the_limits_are_refused_under_a_memory_cap(wine):
    os.truncate("wine.onnx", 2 << 30)
    assert "too many bytes" in limited(resource.RLIMIT_DATA, 400 << 20, "verify", "wine.onnx")
    checkpoint = torch.load("wine.pt")
    checkpoint["arrays"]["weights"] = torch.zeros(1).expand(10**5, 10**5)
    torch.save(checkpoint, "view.pt")
    assert "larger than its data" in limited(resource.RLIMIT_DATA, 1000 << 20, "export", "view.pt")
    with zipfile.ZipFile("wine.pt", "a") as archive:
        archive.writestr("archive/data/99", "")
        archive.getinfo("archive/data/99").file_size = 3 << 30
    assert "too many bytes unpacked" in limited(resource.RLIMIT_DATA, 1000 << 20, "export", "wine.pt")
    np.savez("many.npz", X=np.ones((2000, 1)), y=np.arange(2000))
    assert "too many classes" in limited(
        resource.RLIMIT_DATA, 400 << 20, "train", "many.npz", "--task", "classification"
    )


def test_a_file_that_is_no_onnx_gets_advice_that_fits_it(wine):
    cli("export", "wine.pt", "-o", "wine.rules")
    assert "run tsk-edge export on it" in refusal("verify", "wine.rules")
    Path("rows.csv").write_text("a,b\n1,2\n")
    assert "the model before the data" in refusal("predict", "rows.csv", "wine.onnx")


def test_an_unclear_decimal_mark_is_no_reason_to_leave_rows_out():
    Path("rows.csv").write_text('a,b\n"1,609",1\n"2,500",2\n')
    message = refusal("train", "rows.csv", "--target", "b")
    assert "--decimal" in message and "--flag-bad-rows" not in message
