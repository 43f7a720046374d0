"""Other formats, written by other programs' libraries, give the table that the CSV file gives."""

import gzip
import io
import sys
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import xlwt
from helpers import cli, refusal
from helpers import read_table as read
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file

from tsk_edge import TskEdgeError, limits

RNG = np.random.default_rng(0)
X = RNG.uniform(1, 9, (24, 3)).round(3)
FRAME = pd.DataFrame(X, columns=["air temp", "damp", "wind"]).assign(
    site=RNG.choice(["north, high", "south"], 24), State=["cool", "warm", "007"] * 8
)
ARFF_ROWS = "".join(f"{a},{b},{c},'{site}',{state}\n" for a, b, c, site, state in FRAME.to_numpy())


def written(write):
    content = io.BytesIO()
    write(content)
    return content.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return written(book.save)


def old_workbook(rows):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for r, row in enumerate(rows):
        for c, cell in enumerate(row):
            sheet.write(r, c, cell)
    return written(book.save)


def matlab(**arrays):
    return written(lambda stream: scipy.io.savemat(stream, arrays, do_compression=True))


def matlab_7_3(**arrays):
    with h5py.File("v73.mat", "w", userblock_size=512) as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=np.atleast_2d(values.T)).attrs["MATLAB_class"] = np.bytes_("double")
    return b"MATLAB 7.3 MAT-file".ljust(512) + Path("v73.mat").read_bytes()[512:]


ROWS = [list(FRAME.columns), *FRAME.to_numpy().tolist()]
GEO = FRAME.set_axis([f"GSM{n}" for n in range(24)]).T.to_csv(sep="\t", index_label="ID_REF")
FILES = {
    "xlsx": workbook(Data=ROWS),
    "xlsx with a title, units and a margin": workbook(
        Data=[[None, *row] for row in [["Readings"], [], ROWS[0], ["°C", "%", "m/s"], *ROWS[1:], []]]
    ),
    "xls": old_workbook(ROWS),
    "Parquet": written(FRAME.set_index(RNG.permutation(24)).astype({"site": "category"}).to_parquet),
    "ARFF": "% mock\n@RELATION 'a shed'\n@attribute 'air temp' REAL\n@attribute damp numeric\n@attribute wind numeric\n"
    "@attribute site string\n@attribute State {cool,warm,007}\n\n@data\n"
    + ARFF_ROWS.replace("\n", ",\n", 2)
    + "%\n%\n",
    "KEEL": "@relation shed\n@attribute 'air temp' real [1.0, 9.0]\n@attribute damp real[1,9]\n@attribute wind real\n"
    "@attribute site {'north, high', south}\n@attribute State{cool, warm, 007}\n"
    "@inputs 'air temp', damp, wind,site\n@outputs State\n"
    "@data\n" + ARFF_ROWS.replace(",", ", ").replace(",  ", ", "),
}
TRANSPOSED = {
    "CSV": FRAME.T.to_csv(),
    "no names of samples": FRAME.T.to_csv(header=False, sep=";"),
    "R": FRAME.set_axis([f"s{n}" for n in range(24)]).T.to_csv(index_label=False),
    "GEO": '!Series_title\t"A study"\n!series_matrix_table_begin\n' + GEO + "!series_matrix_table_end\n",
    "GCT": "#1.2\n5\t24\n" + FRAME.T.add_prefix("s").assign(Description="na").iloc[:, np.r_[24, :24]].to_csv(sep="\t"),
    "xlsx": workbook(Data=list(zip(*ROWS, strict=True))),
    "Parquet": written(FRAME.T.astype(str).add_prefix("s").reset_index().to_parquet),
}


def assert_is_the_frame(table):
    assert table.names == tuple(FRAME.columns[:4]) and table.categories == {3: {0: "north, high", 1: "south"}}
    np.testing.assert_array_equal(table.X, np.column_stack([X, FRAME.site == "south"]))
    assert table.y.tolist() == FRAME.State.tolist()


@pytest.mark.parametrize("form", FILES)
def test_every_format_gives_the_same_table(form):
    assert_is_the_frame(read(FILES[form]))


@pytest.mark.parametrize("form", TRANSPOSED)
def test_samples_in_columns(form):
    assert_is_the_frame(read(TRANSPOSED[form], transpose=True))


@pytest.mark.parametrize("target", [FRAME.State, FRAME.wind], ids=["classes", "numbers"])
@pytest.mark.parametrize("place", [0, 30])
@pytest.mark.parametrize("header", [True, False])
def test_the_message_names_transpose(target, place, header):
    genes = pd.DataFrame(RNG.random((24, 30)).round(2), index=[f"s{n}" for n in range(24)]).add_prefix("gene ")
    genes.insert(place, "State", target.to_numpy())
    text = genes.T.to_csv(header=header, index_label="gene")
    with pytest.raises(TskEdgeError, match="--transpose"):
        read(text)
    assert read(text, transpose=True).y.tolist() == target.tolist()


def test_a_fault_in_a_transposed_table_is_named_where_it_stands():
    with pytest.raises(TskEdgeError, match="column 3, row 'damp': 'oops' is not a number"):
        read(TRANSPOSED["CSV"].replace(f",{X[1, 1]},", ",oops,"), transpose=True)
    with pytest.raises(TskEdgeError, match="line 3: 24 cells where the table has 25"):
        read(TRANSPOSED["CSV"].replace(f",{X[1, 1]},", ","), transpose=True)


def test_several_sheets_need_a_choice():
    content = workbook(Notes=[["see next"]], Data=[*ROWS, [1, "oops", 3, "south", "cool"]])
    with pytest.raises(TskEdgeError, match="'Notes', 'Data'; choose one with --sheet"):
        read(content)
    with pytest.raises(TskEdgeError, match="line 26, column 'damp': 'oops'"):
        read(content, sheet="data")


def test_what_arff_declares_is_kept():
    header = "@relation r\n@attribute t date yyyy-MM-dd\n@attribute a numeric\n@attribute snp {0,1,2}\n"
    header += f"@attribute y {{{','.join(map(str, range(30)))}}}\n@data\n"
    rows = "".join(f"{{0 2031-01-{n % 28 + 1:02}, 1 {n}.5, {'2 2, ' * (n % 2)}3 {n % 30}}}\n" for n in range(60))
    table = read(gzip.compress((header + rows).encode()), "y")
    assert (table.task.name, table.names, table.categories) == ("classification", ("a", "snp"), {1: {0: "0", 2: "2"}})
    assert read(FILES["KEEL"], None).target_names == ["State"]
    with pytest.raises(TskEdgeError, match=r"not valid ARFF or KEEL: row 25 of its data.*hot"):
        read(FILES["ARFF"] + "1,2,3,south,hot\n")


def test_matlab():
    y, words = np.arange(24) % 2, FRAME.State.to_numpy(object)
    for content in (
        matlab(X=X, Y=y[:, None]),
        matlab(fea=scipy.sparse.csc_matrix(X), Y=y, note="made up"),
        matlab(study={"X": X, "y": y}),
        matlab_7_3(X=X, Y=y),
    ):
        table = read(content, None)
        assert (table.X.tolist(), table.y.tolist()) == (X.tolist(), y.tolist())
    assert read(matlab(a=X[:, 0], y=y, other=np.ones(99)), None).X.tolist() == X[:, :1].tolist()
    assert read(matlab(data=X, labels=words), "labels").y.tolist() == words.tolist()
    assert read(matlab(train=X, test=X[:5], Y=y), None, sheet="train").X.tolist() == X.tolist()
    assert read(matlab(X=X.T, Y=y), None, transpose=True).X.tolist() == X.tolist()
    for content, message in ((matlab(X=X.T, Y=y), "--transpose"), (matlab(train=X, test=X, Y=y), "--sheet")):
        with pytest.raises(TskEdgeError, match=message):
            read(content, None)


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_files_mean_the_same_whichever_features_they_mention(zero_based):
    y = np.where(X[:, 0] + X[:, 2] > 10, 1, -1)
    dump_svmlight_file(X, y, "train.txt", zero_based=zero_based, comment="made up")
    table = read(Path("train.txt").read_bytes(), "1")
    assert (table.X.tolist(), table.y.tolist()) == (X.tolist(), y.tolist())
    cli("train", "train.txt", "--model", "ayatsk", "--set", "epochs=5", "--folds", "0")
    cli("export", "model.pt")
    dump_svmlight_file(X * [0, 1, 0], y, "new.txt", zero_based=zero_based)
    pd.DataFrame(X * [0, 1, 0], columns=table.names).assign(label=y).to_csv("new.csv")
    for command in ("predict", "evaluate"):
        assert cli(command, "model.onnx", "new.txt").stdout == cli(command, "model.onnx", "new.csv").stdout


@pytest.mark.parametrize(
    "content, library",
    [
        (FILES["xlsx"], "python_calamine"),
        (FILES["Parquet"], "pyarrow"),
        (FILES["ARFF"].encode(), "arff"),
        (matlab(X=X), "scipy.io"),
        (b"1 1:2.5\n", "sklearn.datasets"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_missing_library_gives_its_install_line(content, library, monkeypatch, wine):
    monkeypatch.setitem(sys.modules, library, None)
    Path("data").write_bytes(content)
    assert 'pip install ".[formats]"' in refusal("predict", "wine.onnx", "data")


def test_oversized_files_are_refused_by_what_they_declare(monkeypatch):
    monkeypatch.setattr(limits, "TABLE_BYTES", 500)
    for content in (FILES["xlsx"], FILES["Parquet"], FILES["ARFF"], matlab(X=X), matlab_7_3(X=X), "1 900:1\n"):
        with pytest.raises(TskEdgeError, match="too many bytes unpacked"):
            read(content)


def test_an_oversized_text_file_is_refused_by_its_beginning(monkeypatch):
    monkeypatch.setattr(limits, "TABLE_BYTES", 30 << 20)
    text = "a,b,State\n" + "1.5,2.5,x\n" * 1_000_000 + "1.5,oops,x\n"
    with pytest.raises(TskEdgeError, match=r"too many bytes unpacked from data, about 8.,...,... to judge by"):
        read(text)


@given(
    form=st.sampled_from(list(FILES)),
    edits=st.lists(st.tuples(st.integers(8, 6000), st.integers(0, 9), st.binary(max_size=3)), min_size=1, max_size=3),
    transpose=st.booleans(),
)
def test_any_damage_gives_a_table_or_one_line(form, edits, transpose):
    content = FILES[form] if isinstance(FILES[form], bytes) else FILES[form].encode()
    for at, cut, insert in edits:
        content = content[: at % len(content)] + insert + content[at % len(content) + cut :]
    try:
        table = read(content, transpose=transpose)
    except TskEdgeError as error:
        assert "\n" not in str(error)
    else:
        assert np.isfinite(table.X).all() and len(table.X) == len(table.y)
