"""No output replaces what a user would miss, and a bad destination is found before the work."""

import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import TSK_EDGE, cli, refusal, run, tool

import tsk_edge
from tsk_edge import TskEdgeError

WRITERS = {
    "train wine.csv --target cultivar --folds 0 --max-rules 1 -o": "out.pt",
    "export wine.pt -o": "out.onnx",
    "predict wine.onnx wine.csv -o": "out.csv",
    "inspect wine.onnx --html": "out.html",
}


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("command", WRITERS)
def test_a_file_of_another_kind_or_a_read_only_one_stays(command, wine):
    own = Path(WRITERS[command])
    own.write_text("old")
    own.chmod(0o444)
    np.savez("other.npz", X=np.eye(2))
    Path("other.csv").write_text("a,prediction_error\n1,2\n")
    before = contents()
    assert refusal(*command.split(), own).endswith("is read-only; choose another name")
    for other in ("other.npz", "other.csv"):
        assert f"{other} exists and is not" in refusal(*command.split(), other)
    assert contents() == before


@pytest.mark.parametrize("command", list(WRITERS)[:3])
def test_an_earlier_output_is_replaced_whatever_its_name(command, wine):
    for _ in range(2):
        cli(*command.split(), "result")


def test_save_spares_data_too(wine):
    with pytest.raises(TskEdgeError, match=r"wine\.csv exists and is not a checkpoint"):
        wine[0].save("wine.csv")


@pytest.mark.skipif(not os.path.isdir("/proc"), reason="it needs a folder that even root cannot write to")
def test_an_unwritable_folder_is_found_before_the_data_is_read():
    assert "cannot write /proc/model.pt" in refusal("train", "absent.csv", "--target", "y", "-o", "/proc/model.pt")


@pytest.mark.parametrize("redirection", ["/dev/stdout >>log", "/dev/fd/3 3>>log", "link >>log"])
def test_a_redirected_output_is_added_to(redirection, wine):
    Path("log").write_text("earlier\n")
    os.symlink("/dev/stdout", "link")
    run("bash", "-c", f"{shlex.join(TSK_EDGE)} predict wine.onnx wine.csv -o {redirection}")
    assert Path("log").read_text() == "earlier\n" + cli("predict", "wine.onnx", "wine.csv").stdout


def test_a_source_and_a_header_from_different_exports_do_not_compile(wine):
    _, X, y = wine
    headers = []
    for frame in (X, X.add_prefix("other ")):  # only the header differs
        tsk_edge.export(tsk_edge.AYATSKClassifier(epochs=1, random_state=0).fit(frame, y), "model.c")
        headers.append(Path("model.h").read_text())
    run(tool("gcc"), "-c", "model.c")
    Path("model.h").write_text(headers[0])
    done = subprocess.run([tool("gcc"), "-c", "model.c"], capture_output=True, text=True)
    assert done.returncode and "come from different exports" in done.stderr
