"""A file as instruments and other programs save it gives the model that a clean one gives."""

import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import cli, refusal
from pyarrow import parquet
from scipy import io, sparse

import tsk_edge

QUICK = ("--max-rules", "1", "--folds", "2")
X = np.random.default_rng(0).uniform(10, 40, (60, 4)).round(1)
Y = (X @ [0.5, 0.2, 0.1, 0.3] + 0.003).round(3)
ROWS = [[*map(str, row), f"{y:.3f}"] for row, y in zip(X, Y, strict=True)]
NAMES = ["a", "b", "c", "d"]


def write(head, rows=ROWS, sep=","):
    Path("data.txt").write_text(head + "".join(sep.join(row) + "\n" for row in rows))
    return "data.txt"


def answers_for(path):
    cli("export", "model.pt")
    return [line.split(",")[0] for line in cli("predict", "model.onnx", path).stdout.splitlines()[1:]]


def trained_on(path, *options):
    """The names of the columns that the model takes, once its answers for the clean rows are right."""
    cli("train", path, *options, *QUICK)
    model = tsk_edge.load("model.pt")
    names = list(model.feature_names_in_)
    np.testing.assert_allclose(model.predict(pd.DataFrame(X, columns=names)), Y, rtol=0.02)
    assert len(answers_for(path)) == 60
    return names


@pytest.mark.parametrize("target", ["y", "5"])
def test_settings_in_tables_of_their_own_are_a_preamble(target):
    head = "Rig,B,Cell,7,new\n\nmass,size,top,low,age\n4.1,2.5,3.6,2.5,1\n4.2,2.5,3.7,2.5,1\n\na,b,c,d,y\nV,A,K,kg,Ah\n"
    assert trained_on(write(head), "--target", target) == NAMES


@pytest.mark.parametrize("target", ["y", "6"])
def test_a_labview_file_keeps_its_names(target):
    settings = [("Samples", "60"), ("Date", "2024/03/01"), ("X_Dimension", "Time"), ("X0", "0.0"), ("Delta_X", "0.01")]
    head = "LabVIEW Measurement\t\nWriter_Version\t2\n***End_of_Header***\t\n\t\nChannels\t5\t\t\t\t\t\n"
    head += "".join(name + f"\t{value}" * 5 + "\t\n" for name, value in settings)
    head += "***End_of_Header***\t\t\t\t\t\t\nX_Value\ta\tb\tc\td\ty\tComment\n"
    assert trained_on(write(head, [["", *row] for row in ROWS], "\t"), "--target", target) == NAMES


@pytest.mark.parametrize("upper, last", [("volt,,amp,,y", ""), ("volt,volt,amp,amp,y", ""), ("volt,,amp,,", "y")])
def test_headings_that_span_columns_join_their_names(upper, last):
    names = trained_on(write(f"Bench 4\n{upper}\nin,out,in,out,{last}\n"), "--target", "y")
    assert names == ["volt in", "volt out", "amp in", "amp out"]


def test_a_setting_may_name_the_target():
    assert trained_on(write("Measures,y,Rig,B,new\n\na,b,c,d,y\n"), "--target", "y") == NAMES


def test_too_few_names_are_not_called_a_title():
    assert "2 names above 5 columns" in refusal("train", write("accel,y\n"), "--target", "y")


@pytest.mark.parametrize("sep, options", [(",", ()), (";", ("--decimal", "."))])
def test_each_column_has_its_decimal_mark(sep, options):
    rows = [[*(f'"{cell}"'.replace(".", ",") for cell in row[:4]), row[4]] for row in ROWS]
    cli("train", write(sep.join("abcdy") + "\n", rows, sep), "--target", "y", *options, *QUICK)
    np.testing.assert_allclose(tsk_edge.load("model.pt").predict(pd.DataFrame(X, columns=NAMES)), Y, rtol=0.02)


def test_a_header_that_repeats_a_word_of_its_column_is_no_row():
    path = write("rust,door,state\n", [["rust", "open", "bad"], ["clean", "shut", "good"]] * 20)
    assert "--header" in refusal("train", path, "--target", "3")
    cli("train", path, "--target", "3", "--header", *QUICK)
    assert list(tsk_edge.load("model.pt").classes_) == ["bad", "good"]


def test_the_index_of_a_parquet_file_is_named_and_is_no_feature():
    frame = pd.DataFrame(X, columns=NAMES).assign(y=Y)
    frame.set_index(pd.Index(np.random.default_rng(1).normal(size=60), name="part")).to_parquet("data.parquet")
    assert trained_on("data.parquet", "--target", "y") == NAMES
    assert "'part'" in cli("train", "data.parquet", "--target", "y", *QUICK).output


def test_parquet_lists_records_and_durations_are_columns_of_numbers():
    columns = {
        "band": X[:, :2].tolist(),
        "probe": [{"depth": value} for value in X[:, 2]],
        "wait": pa.array((X[:, 3] * 1e9).round().astype(np.int64), pa.duration("ns")),
        "tags": [["x"] * (row % 3) for row in range(60)],
    }
    parquet.write_table(pa.table(columns | {"y": Y}), "data.parquet")
    assert trained_on("data.parquet", "--target", "y") == ["band_1", "band_2", "probe.depth", "wait"]


def test_parquet_bytes_are_words_and_nanoseconds_need_no_pandas():
    times = pa.array(1_700_000_000_123_456_789 + 10**9 * np.arange(60), pa.timestamp("ns", "Europe/Paris"))
    labels = [b"high" if value > 25 else b"low" for value in X[:, 0]]
    parquet.write_table(pa.table({"when": times, "a": X[:, 0], "y": labels}), "data.parquet")
    Path("pandas.py").write_text("raise ImportError")
    command = [sys.executable, "-m", "tsk_edge", "train", "data.parquet", "--target", "y", *QUICK]
    assert subprocess.run(command).returncode == 0
    model = tsk_edge.load("model.pt")
    assert list(model.classes_) == ["high", "low"] and list(model.feature_names_in_) == ["a"]


def test_a_sparse_matrix_of_matlab_7_3_is_read_and_its_labels_are_whole():
    matrix, labels = sparse.csc_matrix(X * (X > 25)), 1.0 * (X[:, 0] > 25)
    with h5py.File("data.mat", "w", userblock_size=512) as file:
        group = file.create_group("X")
        group.attrs["MATLAB_sparse"] = np.uint64(60)
        group.update(data=matrix.data, ir=matrix.indices.astype(np.uint64), jc=matrix.indptr.astype(np.uint64))
        file["Y"] = labels[None]
    with open("data.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    cli("train", "data.mat", *QUICK)
    assert answers_for("data.mat") == [str(int(label)) for label in labels]


def test_samples_in_a_matrixs_columns_get_the_hint():
    io.savemat("data.mat", {"data": X.T, "labels": Y})
    assert "--transpose" in refusal("train", "data.mat", "--target", "labels")


def test_keel_inputs_are_the_only_features():
    head = "@relation r\n" + "".join(f"@attribute {name} real [0, 99]\n" for name in [*NAMES, "y", "other"])
    rows = [[*row, str(X[-place, 0])] for place, row in enumerate(ROWS)]
    assert trained_on(write(head + "@inputs a, b, c, d\n@outputs y\n@data\n", rows)) == NAMES


def test_arff_may_have_tabs_comments_and_weights():
    head = "@relation r\n" + "".join(f"@attribute\t{name}\tnumeric % in mm\n" for name in [*NAMES, "y"])
    path = write(head + "@data % 60 rows\n", [[*row, "{2} % it's checked"] for row in ROWS], "\t")
    assert trained_on(path, "--target", "y") == NAMES
    assert "'instance_weight'" in cli("train", path, "--target", "y", *QUICK).output
