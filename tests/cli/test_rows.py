"""One answer for each row of data: none invented, none dropped, and bad rows flagged on request."""

import io
import json
import select
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TSK_EDGE, cli, refusal
from helpers import read_table as read

from tsk_edge.data.text import lines

QUICK = ["--model", "ayatsk", "--set", "epochs=5", "--set", "intervals=False", "--folds", "0"]
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"level": RNG.uniform(1, 9, 40).round(2), "site": ["north", "south"] * 20})
FRAME["y"] = FRAME.level * 2 + (FRAME.site == "north")


def train(frame, *options, target="y", **saving):
    frame.to_csv("data.csv", index=False, **saving)
    cli("train", "data.csv", "--target", target, *QUICK, *options)
    cli("export", "model.pt")


def predictions(text, *options):
    Path("new.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return pd.read_csv(io.StringIO(cli("predict", "model.onnx", "new.csv", *options).stdout))


@pytest.mark.parametrize("batch_bytes", [1 << 20, 4])
def test_an_empty_line_in_one_column_is_a_missing_value_unless_it_is_padding(batch_bytes, monkeypatch):
    train(FRAME[["level", "y"]], "--impute", "median")
    monkeypatch.setattr(lines, "BATCH_BYTES", batch_bytes)
    median, values = FRAME.level.median(), "2.5\n" * 15
    found = predictions(f"\nlevel\n\n{values}\n\n3.5\n\n\n")
    filled_in = predictions(f"level\n{median}\n{values}{median}\n{median}\n3.5\n")
    assert found.drop(columns="unfamiliar").equals(filled_in.drop(columns="unfamiliar"))
    assert np.flatnonzero(found.unfamiliar).tolist() == [0, 16, 17]
    train(FRAME[["level", "y"]])
    assert "line 3, column 'level': the value is missing" in refusal(
        "predict", "model.onnx", "-", stdin="level\n2\n\n3\n"
    )


def test_padding_gets_no_answers():
    train(FRAME, "--impute", "median")
    assert len(predictions("level;site;;,,,\n2,5;north;;,\n;south;;\n;;;,,,\n\n;;;\n")) == 2


BAD_LINES = {
    "restarted": "1 cell where the table has 4 columns",
    "id,level,site,y": "'level' is not a number",
    "b,,north,1": "the value is missing",
    "b,3,west,1": "'west' is not one of",
    "b,1e39,north,1": "too large",
    'b,"3,north,1': "a quotation mark is never closed",
    "\0\udcff\0": "1 cell where",
}


@pytest.mark.parametrize("line", BAD_LINES, ids=BAD_LINES.values())
def test_a_bad_row_is_flagged_in_its_place(line):
    train(FRAME)
    good = "a,2.5,north,6\n" * 3, "c,4.5,south,9\n" * 3
    expected = predictions("id,level,site,y\n" + "".join(good), "--id", "id")
    text = f"id,level,site,y\n{good[0]}{line}\n{good[1]}".encode(errors="surrogateescape")
    found = predictions(text, "--id", "id", "--flag-bad-rows")
    assert "line 5" in found.problem[3] and BAD_LINES[line] in found.problem[3] and found.problem.count() == 1
    assert np.isnan(found.prediction[3]) and found.unfamiliar[3] == 1
    assert found.drop(index=3, columns="problem").reset_index(drop=True).equals(expected)
    quality = json.loads(cli("evaluate", "model.onnx", "new.csv", "--flag-bad-rows", "--json").stdout)
    assert (quality["rows"], quality["bad_rows"]) == (6, 1)
    for command in ("predict", "evaluate"):
        refusal(command, "model.onnx", "new.csv")


def test_a_short_first_line_is_a_bad_row():
    train(FRAME)
    assert "line 1: 1 cell" in refusal("predict", "model.onnx", "-", stdin=".5\n2.5,north\n3.5,south\n")
    assert predictions("2.\n2.5,north\n", "--flag-bad-rows").prediction.isna().tolist() == [True, False]


# What a pipe does on Windows.
SEEKABLE_PIPE = """
import io, sys
from tsk_edge.cli import main
class Pipe(io.BufferedReader):
    def seekable(self):
        return True
sys.stdin = io.TextIOWrapper(Pipe(io.FileIO(0)))
main()
"""


@pytest.mark.parametrize("program", [TSK_EDGE, [sys.executable, "-c", SEEKABLE_PIPE]], ids=["Unix", "Windows"])
def test_a_stream_with_units_goes_on_after_noise(program):
    train(FRAME)
    command = [*program, "predict", "model.onnx", "-", "--flag-bad-rows"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(b"level,site\nm,\n")
        for line, is_bad in ((b"2.5,north", False), (b'\xfe\0,"boot', True), (b"3.5,south", False)):
            process.stdin.write(line + b"\n")
            assert select.select([process.stdout], [], [], 60)[0], "the answer waits for more input"
            assert process.stdout.read(4096).splitlines()[-1].startswith(b",1,") == is_bad
        process.stdin.close()
    assert process.returncode == 0


def test_explain_minds_its_own_row_alone():
    train(FRAME)
    Path("new.csv").write_text("level,site\n2.5,north\n3.5,west\noops\n4.5,south\n")
    for row in (1, 4):
        assert f"Row {row}:" in cli("explain", "model.onnx", "new.csv", "--row", row).stdout
    assert "line 3, column 'site'" in refusal("explain", "model.onnx", "new.csv", "--row", 2)


def test_a_model_takes_the_file_without_names_that_it_was_trained_on():
    frame = FRAME.assign(day=pd.date_range("2031-02-03", periods=40), empty="")[["empty", "day", "level", "y", "site"]]
    train(frame, target="4", header=False)
    expected = predictions(FRAME[["level", "site"]].to_csv(index=False, header=False))
    assert predictions(Path("data.csv").read_text()).equals(expected)
    assert json.loads(cli("evaluate", "model.onnx", "data.csv", "--target", "4", "--json").stdout)["r2"] > 0.99
    cli("export", "model.pt", "--data", "data.csv")
    assert "--drop NUMBER" in refusal("predict", "model.onnx", "-", stdin=FRAME.to_csv(index=False, header=False))


def test_a_model_takes_the_file_with_a_name_twice_and_a_row_without_a_target():
    frame = pd.concat([FRAME, FRAME.level * -3], axis=1)
    frame.iloc[5, [0, 2]] = np.nan
    train(frame, "--drop", "4")
    assert json.loads(cli("evaluate", "model.onnx", "data.csv", "--drop", "4", "--json").stdout)["rows"] == 39


@pytest.mark.parametrize(
    "column, rows, value, expected",
    [
        ("level", [7], 9999, f"line 9, column 'level': 9999 is far from the other values, {FRAME.level.min()} to"),
        ("level", [3, 4, 5], -999, "line 5, column 'level': -999 and 2 more are far"),
        ("y", [0], 1e6, "line 2, column 'y': 1000000 is far"),
    ],
)
def test_a_wild_value_is_named(column, rows, value, expected):
    frame, notes = FRAME.copy(), []
    frame.loc[rows, column] = value
    read(frame.to_csv(index=False), "y", note=notes.append)
    assert expected in notes[-1] and f"--missing {value:.0f}" in notes[-1]


def test_long_tails_and_rare_flags_are_not_wild():
    frame, notes = pd.DataFrame(RNG.lognormal(0, 1.5, (500, 20))).add_prefix("f"), []
    read(frame.assign(flag=np.arange(500) == 9).astype(float).to_csv(index=False), "f0", note=notes.append)
    assert notes == []


def test_a_file_that_is_merely_as_wide_as_the_training_file_is_refused():
    frame = pd.DataFrame(RNG.random((40, 3)).round(3))
    train(frame, target="3", header=False)
    assert "--drop NUMBER" in refusal("predict", "model.onnx", "-", stdin=frame[[0, 1]].to_csv(header=False))
