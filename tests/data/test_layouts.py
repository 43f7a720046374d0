"""Layouts of loggers and instruments: no header is trained on, and no row of data is taken for one."""

import numpy as np
import pandas as pd
import pytest
from helpers import read_table as read
from hypothesis import given
from hypothesis import strategies as st

from tsk_edge import TskEdgeError

RNG = np.random.default_rng(0)
X = RNG.uniform(10, 90, (30, 3)).round(2)
NAMES, UNITS = "air,damp,wind\n", "degC,%,m/s\n"


def rows(line="{},{},{}", values=X):
    return "".join(line.format(*row, n=n) + "\n" for n, row in enumerate(values.tolist()))


STAMPED = rows('"2031-02-03 00:{n:02}:00",{},{},{}')
LOGGED_AS = {
    "units": NAMES + UNITS + rows(),
    "units in brackets, with gaps": NAMES + "[°C],,[m/s]\n" + rows(),
    "two rows of units": NAMES + UNITS + "Avg,Smp,Avg\n" + rows(),
    "a unit of 1": NAMES + "degC,1,m/s\n" + rows(),
    "a preamble as wide as the table": "TOA5,shed,CR300\n" + NAMES + UNITS + "Avg,Smp,Avg\n" + rows(),
    "a preamble of settings": "Model,DS10\nRate,100\nPoints,30\n\n" + NAMES + UNITS + rows(),
    "a preamble longer than the table": "".join(f"Setting {n}: {n}\n" for n in range(60)) + NAMES + rows(),
    "a rule below the names": "air damp wind\n--- ---- ----\n" + rows("{} {} {}"),
    "names after a comment mark": "# air damp wind\n" + rows("{} {} {}"),
    "rows that end in a semicolon": NAMES + rows("{},{},{};"),
    "stray commas": "air;damp;wind;;,,,\n" + rows("{};{};{};;,").replace(".", ",") + ";;;;,,,\n" * 3,
    "a unit after every number": NAMES + rows("{}C, {} %, {}m/s"),
    "units and decimal commas": "air;damp;wind\n" + rows("{} °C;{} %;{} m/s").replace(".", ","),
    "spaces and tabs": "air damp\twind\n" + rows("{}  {}\t{}"),
    "a double tab here and there": "air\tdamp\twind\n" + rows("{}\t{}\t{}").replace("\t", "\t\t", 3),
    "settings right above the names": "Vertical Scale,2,5\nDevice,ABC123,on\n" + NAMES + rows(),
    "a number among the units": NAMES + "degree_C,1e-3,m/s\n" + rows(),
    "units that we do not know": "Log\n\n" + NAMES + "degC,furlong,m/s\n" + rows(),
    "prose in comments": "# Made by a logger in a shed\n# See notes\n#\n# air damp wind\n" + rows("{} {} {}"),
    "a last column that only the header has": "air\tdamp\twind\tComment\n" + rows("{}\t{}\t{}"),
    "settings beside the names": "air,damp,wind,Start,Increment,\nVolt,Volt,Volt,-6e-03,1e-05\n" + rows("{},{},{},"),
    "an empty row of units": NAMES + '"","",""\nAvg,Smp,Smp\n' + rows(),
    "an empty last column": "air,damp,wind,\n" + rows("{},{},{},"),
}


@pytest.mark.parametrize("form", LOGGED_AS)
@pytest.mark.parametrize("target", ["wind", "3"])
def test_logger_exports_keep_their_names_and_every_row(form, target):
    table = read(LOGGED_AS[form], target)
    assert (table.names, table.target_names) == (("air", "damp"), ["wind"])
    np.testing.assert_array_equal(np.column_stack([table.X, table.y]), X)


@pytest.mark.parametrize(
    "text",
    [
        '"TOA5","shed","box","1","os","prog","2","hourly"\nstamp,' + NAMES + "TS," + UNITS + ",Avg,Smp,Avg\n" + STAMPED,
        "Serial,4711,Channels,3\nstamp," + NAMES + STAMPED,
        "," + NAMES + "," + UNITS + rows(",{},{},{}"),
        NAMES + rows(",{},{},{}"),
        '"Plot Title: 7"\n#,air,damp,wind,End Of File\n' + rows("{n},{},{},{},"),
    ],
    ids=["Campbell", "a serial number", "an empty first column", "a separator before each row", "HOBO"],
)
@pytest.mark.parametrize("target", ["wind", "4"])
def test_a_first_column_of_times_or_of_nothing(text, target):
    table = read(text, target)
    assert table.names == ("air", "damp")
    np.testing.assert_array_equal(np.column_stack([table.X, table.y]), X)


@pytest.mark.parametrize("line", ["{},{},{};", "{}C, {}C, {}C", " {} {}\t{}", "{}\t\t{}\t {}"])
def test_the_same_without_names(line):
    table = read(rows(line) if "\t\t" not in line else rows(line).replace("\t\t", "\t", 9), "3")
    np.testing.assert_array_equal(np.column_stack([table.X, table.y]), X)


def test_rows_of_units_are_named():
    notes = []
    read(NAMES + UNITS + rows("{} C,{},{}"), "wind", note=notes.append)
    assert notes == ["data: skipped line 2 as units: 'degC', '%', 'm/s'", "Column 'air' holds numbers in 'C'"]


SPECTRA = RNG.uniform(0.2, 0.9, (12, 9)).round(4)
AXES = {
    "even": np.arange(900, 990, 10),
    "falling": np.round(1e7 / np.arange(900, 990, 10), 2),
    "uneven": np.array([41, 43, 55, 57, 69, 71, 85, 98, 142]),
    "channels": np.arange(1, 10),
}


@pytest.mark.parametrize("axis", AXES)
@pytest.mark.parametrize("labels", [["rye", "oat"] * 6, np.arange(12) * 1.5], ids=["classes", "numbers"])
@pytest.mark.parametrize("counts", [False, True])
def test_wavelengths_are_names(axis, labels, counts):
    spectra = (SPECTRA * 1e5).astype(int) if counts else SPECTRA
    frame = pd.DataFrame(spectra, columns=AXES[axis])
    frame.insert(0, "variety", labels)
    table = read(frame.to_csv(index=False), "number:1")
    assert table.names == tuple(map(str, AXES[axis])) and table.y.tolist() == list(labels)
    assert len(read(frame.to_csv(index=False, header=False), "1").y) == 12


def test_wavelengths_with_no_word_beside_them_or_below_the_names():
    frame = pd.DataFrame(SPECTRA, columns=AXES["even"])
    assert read(frame.to_csv(index=False), "9").X.tolist() == SPECTRA[:, :8].tolist()
    table = read(",".join("abcdefghi") + "\n" + frame.to_csv(index=False), "i")
    assert table.X.tolist() == SPECTRA[:, :8].tolist()


@pytest.mark.parametrize("units", ["", "s,V,A\n", "\ns,V,A\n"])
def test_numbered_channels(units):
    text = "x,1,2\n" + units + rows()
    with pytest.raises(TskEdgeError, match=r"2 is ambiguous.*name of column 3; give name:2 or number:2"):
        read(text, "2")
    assert read(text, "name:2").y.tolist() == read(text, "3").y.tolist() == X[:, 2].tolist()
    assert read(text, "number:2").y.tolist() == X[:, 1].tolist()


@pytest.mark.parametrize("first", ["7157,672,1956", "1,2,3", "2019,2020,2021", "30.5,ERR,20.5"])
def test_a_first_row_in_doubt_is_asked_about(first):
    with pytest.raises(TskEdgeError, match=r"line 1, .* could be names or data; give --header or --no-header"):
        read(f"{first}\n" + rows(), "number:3")
    assert len(read(f"{first}\n" + rows(), "number:3", header=True).y) == 30
    assert len(read(f"{first}\n" + rows(), "number:3", header=False, missing=("ERR",), allow_missing=True).y) == 31


@given(
    seed=st.integers(0, 10_000),
    width=st.integers(1, 12),
    kind=st.sampled_from(["fractions", "grades", "rising", "walk"]),
    labelled=st.booleans(),
)
def test_any_first_row_of_data_is_kept_or_asked_about(seed, width, kind, labelled):
    rng = np.random.default_rng(seed)
    noise = rng.standard_normal((20, width + 1)).round(3)
    values = {
        "fractions": noise,
        "grades": rng.integers(1, 6, noise.shape),
        "rising": noise + 100 * np.arange(width + 1),
        "walk": noise.cumsum(axis=0),
    }[kind]
    frame = pd.DataFrame(values).assign(**{"y": rng.choice(list("abc"), 20)} if labelled else {})
    try:
        table = read(frame.to_csv(index=False, header=False), str(frame.shape[1]))
    except TskEdgeError as error:
        assert "--no-header" in str(error)
    else:
        assert len(table.y) == 20


@pytest.mark.parametrize(
    "text, message",
    [
        (NAMES + "1,2,oops\n" + rows(), "line 2, column 'wind': 'oops' is not a number"),
        (NAMES + "<LOD,5,6\n" * 4 + rows(), "line 2, column 'air': '<LOD' is not a number"),
        ("stamp," + NAMES + "2031-02-02,ERR,ERR,ERR\n" + STAMPED, "line 2, column 'air': 'ERR' is not a number"),
        (NAMES + rows("{}C,{},{}") + "68F,1,2\n", "line 32, column 'air': '68F' is not a number in 'C'"),
        (NAMES + rows("{}k,{},{}") + "900,1,2\n", "'900' is not a number in 'k'"),
        (NAMES + "ERR,ERR,ERR\n" + rows(), "line 2, column 'air': 'ERR' is not a number"),
        (NAMES + "<0.1,<0.2,<0.5\n" + rows(), "line 2, column 'air': '<0.1' is not a number"),
        ("air, raw,damp,wind\n" + rows(), "line 2: 3 cells where the table has 4 columns"),
        ("5.5\n" + rows(), "line 1: 1 cell where the table has 3 columns"),
        ("3,4.25\n" + rows(), "line 1: 2 cells where the table has 3 columns"),
    ],
    ids=lambda value: value[:30],
)
def test_a_faulty_row_at_the_top_is_neither_a_title_nor_units(text, message):
    with pytest.raises(TskEdgeError, match=message):
        read(text, "3" if "stamp" not in text else "4")


@pytest.mark.parametrize("share", [0.1, 0.5, 0.8])
def test_words_among_a_numeric_target_are_named(share):
    y = np.where(np.arange(30) < 30 * share, "<LOD", X[:, 2].astype(str))
    text = pd.DataFrame({"a": X[:, 0], "y": y}).to_csv(index=False)
    with pytest.raises(TskEdgeError, match="line 2, column 'y': '<LOD' is not a number"):
        read(text, "y")
    assert read(text, "y", missing=("<LOD",)).task.name == "regression"
    assert "<LOD" in read(text, "y", task="classification").y


def test_a_few_numbers_beside_a_word_that_never_recurs_are_asked_about():
    with pytest.raises(TskEdgeError, match="could be names or data"):
        read("45,55,65,label\n" + rows("{:.0f},{:.0f},{:.0f},A"), "4")


@pytest.mark.parametrize("first", ["20,22,25,31,40", "20.1,25.1,30.1,35.1,40.1"])
def test_a_first_row_of_round_or_even_numbers_like_the_others_is_data(first):
    values = np.array(first.split(","), float) + RNG.uniform(-2, 2, (30, 5)).round(1)
    assert len(read(f"{first},A\n" + rows("{:.1f},{:.1f},{:.1f},{:.1f},{:.1f},A", values), "5").y) == 31


def test_a_space_inside_a_cell_between_tabs():
    assert read("when\ta\ty\n" + rows("20240301 10{n:02}00\t{}\t{}"), "y").X.tolist() == X[:, :1].tolist()


def test_a_quoted_name_after_a_tab_among_spaces():
    assert read(rows('{}   {}  {}\t"car number {n}"'), "3").X.tolist() == X[:, :2].tolist()


def test_a_first_row_of_words_that_recur_is_data():
    assert len(read("low,big,5more,no\n" + "low,big,2,no\nhigh,small,4,yes\n" * 9, "4", category=["3"]).y) == 19
