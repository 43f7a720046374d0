"""Running numbers, IDs and times are no features, and say how rows belong together."""

import numpy as np
import pandas as pd
import pytest

from tsk_edge.data.roles import Roles
from tsk_edge.data.table import ReadOptions
from tsk_edge.data.training_file import read_training_set
from tsk_edge.times import times_of

RNG, ROW = np.random.default_rng(0), np.arange(120)
DAYS = pd.date_range("2024-01-01", periods=120)
LEFT_OUT = {  # the name, the values, and what they tell
    "running number": ("probe", 1001 + ROW, None),
    "with gaps": ("probe", RNG.integers(1, 9, 120).cumsum(), None),
    "shuffled": ("probe", RNG.permutation(500 + ROW), None),
    "by its name": ("SampleID", RNG.integers(10**7, 10**8, 120), None),
    "subjects by name": ("Subject", RNG.integers(1, 9, 120), "groups"),
    "subjects in runs": ("probe", 1 + ROW // 6, "groups"),
    "numbered words": ("probe", [f"M{n:02}" for n in RNG.integers(0, 12, 120)], "groups"),
    "many words": ("probe", ["".join(RNG.choice(list("abcdef"), 9)) for _ in range(40)] * 3, "groups"),
    "subjects with a gap": ("patient_id", np.where(ROW == 7, np.nan, ROW % 30), "groups"),
    "first names": ("subject", RNG.choice(["Ann", "Bo", "Cy", "Di", "Ed", "Flo"], 120), "groups"),
    "years": ("probe", 2000 + ROW // 6, "times"),
    "unix seconds with a gap": ("probe", np.where(ROW == 0, np.nan, 1.7e9 + 60 * ROW), "times"),
    "dates with a gap": ("probe", [None, *DAYS[1:].strftime("%Y-%m-%d")], "times"),
    "unix seconds": ("probe", 1.7e9 + RNG.random(120).cumsum() * 60, "times"),
    "unix milliseconds": ("probe", 1_700_000_000_000 + 250 * ROW, "times"),
    "spreadsheet days": ("probe", 45_292 + ROW // 3, "times"),
    "compact dates": ("probe", DAYS.strftime("%Y%m%d"), "times"),
    "stopwatch": ("probe", 0.02 * ROW, "times"),
    "dates, latest first": ("probe", DAYS[::-1].strftime("%d.%m.%Y"), "times"),
    "shuffled times by name": ("Timestamp", RNG.permutation(DAYS.strftime("%Y-%m-%d %H:%M")), "times"),
    "dates of birth": ("born", RNG.permutation(DAYS.strftime("%Y-%m-%d")), None),
}
KEPT = {
    "salary": RNG.integers(30_000, 59_000, 120),
    "age": np.sort(RNG.integers(18, 40, 120)),
    "dose": ROW // 30,
    "fine dose": ROW // 10,
    "grade": [f"C{20 + 5 * (n % 10)}" for n in ROW],
    "sorted salary": np.sort(RNG.uniform(30_000, 59_000, 120)).round(2),
    "population": np.sort(RNG.choice(10**6, 120, replace=False)),
    "hertz": RNG.uniform(1e9, 2e9, 120).round(),
    "hour": ROW % 24,
    "time": RNG.uniform(1, 9, 120).round(1),  # a duration
    "humid": RNG.integers(20, 90, 120),
    "uv_index": RNG.integers(0, 12, 120),
    "patient": ROW % 2,
    "stage": [f"T{n % 4}" for n in ROW],
}


def read(columns, drop=(), **options):
    pd.DataFrame({"level": RNG.random(120), **columns, "y": RNG.choice(["a", "b"], 120)}).to_csv(
        "data.csv", index=False
    )
    return read_training_set("data.csv", Roles(["y"], **options), ReadOptions(drop=drop))


@pytest.mark.parametrize("case", LEFT_OUT)
def test_what_is_left_out_and_what_it_tells(case):
    name, values, tells = LEFT_OUT[case]
    table = read({name: values})
    assert table.names == ("level",)
    assert [kind for kind in ("groups", "times") if getattr(table.relations, kind) is not None] == [tells] * bool(tells)
    if tells == "times" and isinstance(values[0], str):
        dates = pd.to_datetime(values, dayfirst="." in values[0])
        np.testing.assert_array_equal(np.argsort(table.relations.times), np.argsort(dates))


def test_measurements_that_look_a_little_like_them_stay():
    table = read(KEPT)
    assert table.names == ("level", *KEPT) and table.relations.reason == ""


def test_keep_brings_them_back():
    columns = {"probe": 1001 + ROW, "mouse": LEFT_OUT["numbered words"][1]}
    assert read(columns, keep=list(columns)).names == ("level", *columns)


def test_a_dropped_column_is_a_subject_unless_it_names_the_class_or_is_measured():
    assert read({"farm": ROW % 6 * 7}, drop=("farm",)).relations.groups is not None
    assert read({"water": ROW % 6 + 0.5}, drop=("water",)).relations.groups is None
    pd.DataFrame({"level": RNG.random(120), "code": ROW % 6 * 7, "y": ROW % 6}).to_csv("data.csv", index=False)
    assert read_training_set("data.csv", Roles(["y"]), ReadOptions(drop=("code",))).relations.groups is None


def test_dates_that_alternate_are_not_taken_to_be_in_order():
    dates = pd.date_range("2024-01-01", periods=1200).strftime("%Y-%m-%d").to_numpy().reshape(2, -1).T.ravel()
    np.testing.assert_array_equal(np.argsort(times_of(dates.tolist())), np.argsort(dates))


def test_long_ids_stay_apart():
    assert read({"g": 10**18 * 4 + ROW % 8}, group="g").relations.groups.max() == 7


def test_of_nested_subjects_the_widest_is_taken():
    assert read({"recording": 1 + ROW // 4, "subject": 1 + ROW // 24}).relations.groups.max() == 4
