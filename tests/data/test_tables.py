"""Files as people save them give the table that the clean file gives, or a message that names the cause."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from helpers import read_table as read
from hypothesis import given
from hypothesis import strategies as st

from tsk_edge import TskEdgeError, limits
from tsk_edge.data.text import lines

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "T °C": RNG.normal(0, 9, 24).round(2),
        "Light, total": RNG.integers(2, 2000, 24),
        "colour": RNG.choice(["red", "grün"], 24),
        "ratio": RNG.random(24).round(5),
        "State": RNG.choice(["open", "fermé"], 24),
    }
)
CLEAN = FRAME.to_csv(index=False)
SEMICOLONS = FRAME.to_csv(index=False, sep=";", decimal=",")
QUOTED = FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL)


def each_line(text, change):
    return "".join(change(number, line) + "\n" for number, line in enumerate(text.splitlines()))


SAVED_AS = {
    "semicolons": FRAME.to_csv(index=False, sep=";"),
    "decimal commas": SEMICOLONS,
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "bars": FRAME.to_csv(index=False, sep="|"),
    "spaces": each_line(
        FRAME.to_csv(index=False, sep=" "), lambda n, line: "  " + line.replace(" ", "   ") if n else line
    ),
    "quoted": QUOTED,
    "spaces around cells": SEMICOLONS.replace(";", " ; "),
    "spaces around quotes": QUOTED.replace('","', '" , "'),
    "comma and tab": FRAME.to_csv(index=False, sep=";").replace(";", ";\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": SEMICOLONS.replace("\n", "\r\n").encode("cp1252"),
    "Unicode text": FRAME.to_csv(index=False, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "empty rows": "\n" + each_line(CLEAN, lambda n, line: line + ["", "\n", "\n,,,,", "\n  "][n % 4]),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators below the header": each_line(CLEAN, lambda n, line: line + "," * bool(n)),
    "title": "Readings, week 3\n\n" + CLEAN,
    "padded title": "sep=;\nReadings;;;;\nRate;10;;;\n;;;;\n" + SEMICOLONS,
    "year as title": "2024\n" + CLEAN,
    "bars in a note": FRAME.assign(note=[f"see|{n}|a;{n}" for n in range(24)]).to_csv(index=False),
    "line break in a name": FRAME.assign(**{"long\nname": ""}).to_csv(index=False),
    "comment": "# made by logger v1.2\n" + CLEAN,
    "pandas index": FRAME.to_csv(),
    "pandas index, shuffled": FRAME.set_index(RNG.permutation(99)[:24]).to_csv(),
    "pandas index, read back": FRAME.rename_axis("Unnamed: 0").to_csv(),
    "R row names": each_line(CLEAN, lambda n, line: f'"{n}",{line}' if n else line),
    "R row names as words": each_line(CLEAN, lambda n, line: f'"car {n}",{line}' if n else line),
    "id, date and comment": FRAME.assign(
        sample_id=np.arange(24) * 7, day="2024-01-05", note=[f'say "{n}",\nok' for n in range(24)]
    ).to_csv(index=False),
}


def assert_is_the_frame(table, named=True):
    assert table.names == (tuple(FRAME.columns[:4]) if named else None)
    assert table.categories == {2: {0: "grün", 1: "red"}}
    np.testing.assert_array_equal(table.X, FRAME.assign(colour=FRAME.colour == "red").iloc[:, :4].to_numpy(float))
    assert table.y.tolist() == FRAME.State.tolist()


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("target", ["State", "STATE"])
@pytest.mark.parametrize("batch_bytes", [1 << 20, 64])
def test_every_form_gives_the_same_table(form, target, batch_bytes, monkeypatch):
    monkeypatch.setattr(lines, "BATCH_BYTES", batch_bytes)
    assert_is_the_frame(read(SAVED_AS[form], target))


@pytest.mark.parametrize("title", ["", "Readings\n"])
def test_no_header(title):
    assert_is_the_frame(read(title + FRAME.to_csv(index=False, header=False), "5"), named=False)
    assert_is_the_frame(read(title + CLEAN, "5"))
    with pytest.raises(TskEdgeError, match="no header that names 'State'; give the column's number"):
        read(FRAME.to_csv(index=False, header=False))


def test_unicode_forms_are_one_spelling():
    assert_is_the_frame(
        read(CLEAN.replace("fermé", "ferme\u0301", 1).replace("grün", "gru\u0308n").replace("gru\u0308n", "grün", 1))
    )


def test_a_cell_more_than_the_header_goes_where_the_user_says():
    text = "a,State\n1001,2.5,7\n1002,3.5,8\n1003,1.5,7\n"
    assert read(text, row_names=True).y.tolist() == [7, 8, 7]
    assert read(text, row_names=False).y.tolist() == [2.5, 3.5, 1.5]


def test_a_table_of_words_without_a_header_keeps_its_first_row():
    assert len(read("rain,cold,no\nsun,warm,yes\n" * 10, "3").y) == 20


def test_categories_keep_every_distinct_word():
    notes = []
    text = "snp,site,State\n" + "AA,EU,0\nAa,NA,1\naa,APAC,0\n" * 3
    table = read(text, category=["site"], missing=("0",), note=notes.append)
    assert table.categories == {0: {0: "AA", 1: "Aa", 2: "aa"}, 1: {0: "APAC", 1: "EU", 2: "NA"}}
    assert table.X[:3].tolist() == [[0, 1], [1, 2], [2, 0]] and table.y[:3].tolist() == [0, 1, 0]
    assert any("'AA', 'Aa', 'aa' look alike" in note for note in notes)


def test_numbers_as_names():
    assert read("850,852,fat\n1.5,2,3.5\n2.5,4,1\n", "fat").names == ("850", "852")
    assert read("850,852,kind\n1.5,2,a\n2.5,4,b\n", "kind").names == ("850", "852")
    assert read(pd.DataFrame(RNG.random((5, 3))).to_csv(index=False), "name:2", header=True).X.shape == (5, 2)


def test_what_is_left_out_is_said():
    notes = []
    read("Log\n" + SAVED_AS["id, date and comment"].replace("fermé", "", 2), note=notes.append)
    for expected in (
        "1 title line",
        "'sample_id' (row index",
        "'day' (dates)",
        "'note' (free text",
        "2 rows with no target",
    ):
        assert any(expected in note for note in notes), expected
    assert "sample_id" in read(SAVED_AS["id, date and comment"], keep=["sample_id"]).names


@pytest.mark.parametrize(
    "cells, task, labels",
    [
        (["007", "7", "010"], "classification", ["007", "7", "010"]),
        (["007", "010", "NA"], "classification", ["007", "010", "NA"]),
        (["NA", "EU", "null"], "classification", ["NA", "EU", "null"]),
        (["-1", "1", "NA"], "classification", [-1, 1]),
        (["1.0", "2.0"], "classification", ["1.0", "2.0"]),
        (["TRUE", "FALSE"], "classification", ["TRUE", "FALSE"]),
        (["0.5", "1.5", "2"], "regression", [0.5, 1.5, 2.0]),
    ],
)
def test_labels_keep_their_spelling(cells, task, labels):
    table = read("x,State\n" + "".join(f"{n}.5,{cell}\n" for n, cell in enumerate(cells * 3)))
    assert (table.task.name, table.y.tolist()) == (task, labels * 3)


@pytest.mark.parametrize("cell", ["", "NA", "NaN", "?", "n/a", "-200", "-200.0", "ERR"])
def test_missing_cells(cell):
    text = f"a,b,State\n1.5,2,x\n2.5,{cell},y\n3.5,4,x\n"
    with pytest.raises(TskEdgeError, match=r"line 3, column 'b': the value is missing.*--impute median"):
        read(text, missing=("-200", "err"))
    np.testing.assert_array_equal(read(text, missing=("-200", "err"), allow_missing=True).X[:, 1], [2, np.nan, 4])


@pytest.mark.parametrize(
    "cells, options, values",
    [
        (['"1,234.5"', "2.5"], {}, [1234.5, 2.5]),
        (["1.234,5", "2,5"], {}, [1234.5, 2.5]),
        (["1,234", "0,5"], {}, [1.234, 0.5]),
        (["1,234", "2,500"], {"decimal": "."}, [1234, 2500]),
        (["1.234", "987"], {"decimal": ","}, [1234, 987]),
        (["1,5E-3", "\u22122"], {}, [0.0015, -2]),
    ],
)
def test_number_spellings(cells, options, values):
    assert read(f"a;State\n{cells[0]};x\n{cells[1]};y\n", **options).X[:, 0].tolist() == values


ROWS = "".join(f"{n}.5,{n % 7}.25,{'xy'[n % 2]}\n" for n in range(30))
HEADED = "a,b,State\n" + ROWS


@pytest.mark.parametrize(
    "content, message",
    [
        ("", "is empty"),
        ("a,b,State\n", "no rows of data"),
        (HEADED + "1,oops,x\n", "line 32, column 'b': 'oops' is not a number"),
        ("a,b,State\n1,oops,x\n" + ROWS, "line 2, column 'b': 'oops' is not a number"),
        ("a,b,State\n" + "1,<LOD,x\n" * 99 + ROWS, "line 2, column 'b': '<LOD' is not a number"),
        ("a,State\n" + "".join(f"${n},x\n" for n in range(30)), r"line 2, column 'a': '\$0' is not a number"),
        (HEADED + "1,1_000,x\n", "'1_000' is not a number"),
        (HEADED + "1,1e999,x\n", "line 32, column 'b': '1e999' is infinite"),
        (HEADED + "1,2\n", "line 32: 2 cells where the table has 3 columns"),
        (HEADED + "1,2,5,x\n", "line 32: 4 cells where the table has 3 columns"),
        (HEADED + '1,2,"x\n1,2,y\n', "line 32: a quotation mark is never closed"),
        ("a;State\n1,234;x\n2,500;y\n", "line 2, column 'a': '1,234' could hold.*--decimal"),
        ("a;State\n1.234;x\n987;y\n", "'1.234' could hold.*--decimal"),
        ("a;State\n1.234;x\n9,5;y\n", "'1.234' could hold.*--decimal"),
        ("a;State\n" + "".join(f"{n};x\n" for n in range(500, 999)) + "1.000;y\n", "line 501.*'1.000' could hold"),
        ("a\tState\n" + "".join(f"{n}\tx\n" for n in range(500, 999)) + "1.000\ty\n", "line 501.*'1.000' could hold"),
        (HEADED + '1,2,"x\n1,2,y\n1,2,"y" z\n', "line 32: a quotation mark is never closed"),
        ("a,State\n1001,2.5,1\n1002,3.5,0\n1003,1.5,1\n", "one cell more than the header; give --row-names"),
        ("0,1\n0.5,1.6\n1,2.7\n", "could be names or data; give --header or --no-header"),
        ("a,a,State\n" + ROWS, "more than one column is named 'a'"),
        ("a,b,Stat\n" + ROWS, "no column named 'State'; did you mean 'Stat'"),
        ("a,State\n1,1.5\n2,2.5\n3,high\n", "line 4, column 'State': 'high' is not a number.*--task classification"),
        (gzip.compress(HEADED.encode())[:-9], "gzip file that is cut short"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a text table"),
        (b"PAR1\x15", "Parquet"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_faults_are_named(content, message):
    with pytest.raises(TskEdgeError, match=message):
        read(content)


def test_another_encoding_far_down_names_the_option(monkeypatch):
    monkeypatch.setattr(lines, "BATCH_BYTES", 64)
    content = (HEADED + "1,2,é\n").encode("cp1252")
    with pytest.raises(TskEdgeError, match=r"line 32.*--encoding"):
        read(content)
    assert read(content, encoding="cp1252").y[-1] == "é"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("batch_bytes", range(1, 24))
def test_a_block_may_end_inside_a_character(encoding, batch_bytes, monkeypatch):
    monkeypatch.setattr(lines, "BATCH_BYTES", batch_bytes)
    assert read(("°,State\n" + "1.5,é€€\n2.5,ü\n" * 9).encode(encoding)).y.tolist() == ["é€€", "ü"] * 9


def saved(save, *arrays, **named):
    content = io.BytesIO()
    save(content, *arrays, **named)
    return content.getvalue()


def test_arrays():
    X, y = RNG.random((9, 2)), np.array(["007", "NA", "b"] * 3)
    table = read(saved(np.savez_compressed, X=X, y=y, sample=np.arange(9.0) ** 2, feature_names=["p", "q"]), None)
    assert (table.X.tolist(), table.y.tolist(), table.names) == (X.tolist(), y.tolist(), ("p", "q"))
    assert read(gzip.compress(saved(np.save, np.asfortranarray(X))), "2").y.tolist() == X[:, 1].tolist()
    assert_is_the_frame(
        read(saved(np.save, FRAME.to_records(index=False, column_dtypes={"colour": "U9", "State": "U9"})))
    )
    for content, message in [
        (saved(np.savez, X=X, y=y.astype(object)), "pickled objects"),
        (saved(np.savez, X=X, y=y[1:]), r"y has shape \(8,\) for 9 rows"),
        (saved(np.savez, X=X, y=y)[:-30], "cut short"),
        (saved(np.save, X)[:-8], "cut short"),
        (saved(np.savez, X=X * [1, np.inf], y=y), "row 1, column 2: the value is infinite"),
    ]:
        with pytest.raises(TskEdgeError, match=message):
            read(content, None)


def test_a_table_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "TABLE_BYTES", 100_000)
    for content in (gzip.compress((HEADED + ROWS * 999).encode()), saved(np.savez_compressed, X=np.zeros((999, 99)))):
        with pytest.raises(TskEdgeError, match="too many bytes unpacked"):
            read(content)


@given(
    numbers=st.lists(st.lists(st.floats(-1e12, 1e12), min_size=3, max_size=3), min_size=2, max_size=12),
    labels=st.lists(st.from_regex(r'L[a-zé ,;"|\n]{0,5}x', fullmatch=True), min_size=1, max_size=3),
    dialect=st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", "."), ("\t", ","), ("|", ".")]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    index=st.booleans(),
    title=st.sampled_from(["", "Run 4\n", "Run 4, 2024; draft\n\n"]),
)
def test_what_pandas_writes_is_read_back(numbers, labels, dialect, quoting, encoding, index, title):
    frame = pd.DataFrame(numbers, columns=list("abc")).assign(State=np.resize(labels, len(numbers)))
    text = frame.to_csv(sep=dialect[0], decimal=dialect[1], quoting=quoting, index=index)
    try:
        table = read((title + text).encode(encoding), keep=["a"])
    except TskEdgeError as error:
        assert "--decimal" in str(error) and dialect != (",", ".")
        return
    assert (table.X.tolist(), table.y.tolist()) == (numbers, frame.State.tolist())


@given(
    content=st.sampled_from(
        [
            CLEAN.encode(),
            SAVED_AS["gzip"],
            SAVED_AS["Unicode text"],
            QUOTED.encode(),
            saved(np.savez, X=np.eye(3), State=[1, 2, 1]),
            saved(np.save, np.eye(3)),
            b"",
        ]
    ),
    edits=st.lists(
        st.tuples(
            st.integers(0, 400),
            st.integers(0, 40),
            st.binary(max_size=3) | st.text(',;"\n\t .-19ae#', max_size=12).map(str.encode),
        ),
        max_size=4,
    ),
    target=st.sampled_from(["State", "2"]),
)
def test_any_damage_gives_a_table_or_one_line(content, edits, target):
    for at, cut, insert in edits:
        content = content[:at] + insert + content[at + cut :]
    try:
        table = read(content, target)
    except TskEdgeError as error:
        assert "\n" not in str(error)
    else:
        assert np.isfinite(table.X).all() and len(table.X) == len(table.y)
