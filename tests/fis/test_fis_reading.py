"""Sugeno .fis files read as the tools write them, and all others are refused with their line and cause."""

import re
import warnings

import numpy as np
import pytest
from fis_peers import by_fuzzylite, by_octave
from helpers import run, tool
from hypothesis import given
from hypothesis import strategies as st

from tsk_edge.errors import TskEdgeError
from tsk_edge.fis import read_fis

BOILER = """\
[System]
Name='boiler'
Type='sugeno'
Version=2.0
NumInputs=2
NumOutputs=2
NumRules=4
AndMethod='prod'
OrMethod='probor'
ImpMethod='prod'
AggMethod='sum'
DefuzzMethod='wtaver'

[Input1]
Name='water'
Range=[20 80]
NumMFs=3
MF1='cold':'trapmf',[0 10 30 50]
MF2='warm':'trimf',[30 50 70]
MF3='hot':'gaussmf',[8 80]

[Input2]
Name='flow'
Range=[0 12]
NumMFs=2
MF1='slow':'gbellmf',[4 2 0]
MF2='fast':'trimf',[3 12 21]

[Output1]
Name='gas'
Range=[0 100]
NumMFs=3
MF1='off':'constant',[0]
MF2='some':'linear',[-0.5 3 50]
MF3='full':'constant',[100]

[Output2]
Name='pump'
Range=[0 5]
NumMFs=2
MF1='idle':'constant',[1]
MF2='on':'linear',[0 0.25 2]

[Rules]
1 2, 3 2 (1) : 2
2 -1, 2 2 (0.5) : 1
3 0, 1 1 (1) : 1
-3 1, 2 1 (0.25) : 1
"""
ROWS = np.random.default_rng(0).uniform([20, 0], [80, 12], (25, 2))
METHODS = [("prod", "probor", "wtaver"), ("min", "max", "wtaver"), ("min", "probor", "wtsum"), ("prod", "max", "wtsum")]


def changed(*pairs, text=BOILER):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new, 1)
    return text


def with_methods(and_, or_, defuzzification):
    return changed("'prod'", f"'{and_}'", "'probor'", f"'{or_}'", "'wtaver'", f"'{defuzzification}'")


def values(text, rows=ROWS):
    return read_fis(text, "boiler.fis").values(np.array(rows, float))


def test_the_names_and_ranges_are_the_files():
    model = read_fis(BOILER, "boiler.fis")
    assert (model.inputs.names, model.card.target_names) == (("water", "flow"), ["gas", "pump"])
    assert (model.inputs.low.tolist(), model.inputs.high.tolist()) == ([20, 0], [80, 12])


@pytest.mark.parametrize("methods", METHODS)
def test_fuzzylite_gives_the_same_answers_and_what_it_writes_reads(methods, tmp_path):
    (tmp_path / "ours.fis").write_text(text := with_methods(*methods))
    firing = read_fis(text, "ours.fis").firing(ROWS)
    rows = ROWS[((firing == 0) | (firing > 1e-5)).all(axis=1)]  # fuzzylite leaves out rules that are weaker than 1e-6
    assert len(rows) >= 10
    np.testing.assert_allclose(values(text, rows), by_fuzzylite("ours.fis", rows), atol=1e-9)
    run(tool("fuzzylite"), "ours.fis", "theirs.fis")
    np.testing.assert_allclose(values((tmp_path / "theirs.fis").read_text()), values(text), atol=1e-12)


def test_octave_gives_the_same_answers(tmp_path):
    texts = [with_methods(*methods).replace("probor", "algebraic_sum") for methods in METHODS]
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.fis").write_text(text)
    for text, theirs in zip(texts, by_octave([(f"{n}.fis", ROWS[:8]) for n in range(len(texts))]), strict=True):
        np.testing.assert_allclose(values(text, ROWS[:8]), theirs, atol=1e-9)


def test_vertical_sides_and_gaps_are_as_in_fuzzylite(tmp_path):
    sets = "[0 10 30 50]", "[20 20 30 30]", "[30 50 70]", "[50 50 70]", "'gaussmf',[8 80]", "'rampmf',[75 80]"
    text = changed(*sets, "1 2, 3 2 (1) : 2", "1 0, 3 2 (1) : 1", "-3 1,", "3 1,")
    (tmp_path / "steps.fis").write_text(text)
    rows = np.array([[water, 6] for water in (19.99, 20, 30, 30.01, 49.99, 50, 69.9, 70, 75, 75.1, 90)])
    theirs = by_fuzzylite("steps.fis", rows)
    assert np.isnan(theirs[:, 0]).tolist() == (read_fis(text, "").raw_novelty(rows) > 1).tolist()
    np.testing.assert_allclose(values(text, rows), np.where(np.isnan(theirs), [50, 2.5], theirs), atol=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + BOILER.replace("\n", "\r\n"),
        BOILER.replace("\n", "\r").rstrip(),
        "% $Revision: 1.1 $\n## Octave\n// fuzzylite\n" + BOILER.replace("\n", " % it's a comment\n\t# another\n"),
        BOILER.replace("=", " = ").replace("':'", "'  : '").replace(",[", ", [").replace("NumMFs", "nummfs"),
        changed("2 -1, 2 2 (0.5) : 1", " 2.000 -1.000 , 2.000 2.000 (0.500) : 1 "),
        changed("[30 50 70]", "[30 50 70 0]", "[8 80]", "[8,8e+01,0,0]", "Version=2.0\n", ""),
        changed("MF2='warm'", "MF1='50% [warm]: #2'", "'water'", "water"),
        changed("'trapmf',[0 10 30 50]", "'linzmf',[30 50]"),
        changed("[0 10 30 50]", "[-inf -Inf 30 50]", "[0 100]", "[-inf inf]", "[0 5]", "[1 1]"),
        changed("NumMFs=2", "Enabled=1\nNumMFs=3", "21]\n", "21]\nMF3='unused':'pimf',[1 2 3 4]\n"),
    ],
)
def test_the_tools_habits_change_nothing(text):
    np.testing.assert_allclose(values(text), values(BOILER), atol=1e-12)


def test_a_system_without_rules_answers_with_the_middle_and_says_so():
    text = changed("NumRules=4", "NumRules=0").partition("1 2, 3")[0]
    with pytest.warns(UserWarning, match="no rule that can fire"):
        model = read_fis(text, "empty.fis")
    assert model.values(ROWS[:1]).tolist() == [[50, 2.5]] and model.raw_novelty(ROWS[:1]) > 1


def test_an_output_that_kept_the_editors_range_gets_one_that_holds_its_answers():
    link = read_fis(changed("[0 100]", "[0 1]"), "boiler.fis").outputs.link
    assert (link.offset.tolist(), (link.offset + link.gain).tolist()) == ([-99, 0], [100, 5])


def test_in_a_sum_a_rule_may_leave_an_output_out():
    text = with_methods("prod", "max", "wtsum")
    np.testing.assert_allclose(values(changed("3 0, 1 1", "3 0, 0 1", text=text)), values(text))  # its gas is 0


@pytest.mark.parametrize(
    "old, new, line, cause",
    [
        ("'sugeno'", "'mamdani'", 3, "a Mamdani system cannot"),
        ("'sugeno'", "'tsukamoto'", 3, "a 'tsukamoto' system cannot"),
        ("Version=2.0", "TypeReductionMethod='karnikmendel'", 4, "a type-2 system"),
        ("'prod'", "'einstein_product'", 8, "AndMethod 'einstein_product' cannot"),
        ("'probor'", "'sum'", 9, "OrMethod 'sum' cannot"),
        ("'wtaver'", "'centroid'", 12, "DefuzzMethod 'centroid' cannot"),
        ("'gaussmf',[8 80]", "'gauss2mf',[8 70 8 80]", 20, "the kind 'gauss2mf' cannot"),
        ("[8 80]", "[0 80]", 20, "no width"),
        ("[8 80]", "[8 inf]", 20, "too far outside"),
        ("[8 80]", "[8 nan]", 20, "'nan' is not a number"),
        ("[8 80]", "[8 80 0.5]", 20, "takes 2 numbers, not 3"),
        ("[30 50 70]", "[30 70 50]", 19, "not in rising order"),
        (":'trimf',[30 50 70]", "", 19, "a set must look like"),
        ("[20 80]", "[80 20]", 16, "two rising numbers"),
        ("[20 80]", "[20 20]", 16, "wider than a point"),
        ("[20 80]", "[-pi/4 pi/4]", 16, "'-pi/4' is not a number"),
        ("Range=[20 80]", "", 14, "'[Input1]' lacks Range"),
        ("'flow'", "'water'", 23, "two inputs have the name 'water'"),
        ("NumMFs=3", "NumMFs=2", 17, "NumMFs is 2, and 3 follow"),
        ("Name='gas'", "LockPrevious=1\nName='gas'", 30, "LockPrevious='1' cannot"),
        ("[-0.5 3 50]", "[3 50]", 34, "takes 3 numbers, not 2"),
        ("'constant',[0]", "'trimf',[0 1 2]", 33, "constant or linear, not 'trimf'"),
        ("[100]", "[1e300]", 35, "too large"),
        ("3 0, 1 1", "3.2 0, 1 1", 47, "hedges"),
        ("3 0, 1 1", "4 0, 1 1", 47, "'water' has no MF4"),
        ("3 0, 1 1", "3, 1 1", 47, "has 1 inputs, and the system 2"),
        ("3 0, 1 1", "3 0, 0 1", 47, "leaves out the output 'gas'"),
        ("3 0, 1 1", "3 0, -1 1", 47, "NOT in its THEN part"),
        ("(0.5)", "(1.5)", 46, "from 0 to 1"),
        ("(1) : 2", "(1) : 3", 45, "1 for AND, or 2 for OR"),
        ("(1) : 2", "", 45, "a rule must look like"),
        ("-3 1, 2 1 (0.25) : 1\n", "", 7, "NumRules is 4, and [Rules] has 3"),
        ("NumInputs=2", "NumInputs=3", 5, "[Input3] is missing"),
        ("NumInputs=2", "NumInputs=1e9", 5, "a whole number from 1 to"),
        ("[Rules]", "[Input3]\n[Rules]", 44, "beyond NumInputs"),
        ("[Input2]", "[Input1]", 22, "comes a second time"),
        ("Version=2.0", "Type='sugeno'", 4, "comes a second time"),
        ("Version=2.0", "if water is cold", 4, "is no [Section]"),
        ("[System]\n", "", 1, "is no [Section]"),
    ],
)
def test_a_refusal_names_its_line_and_cause(old, new, line, cause):
    with pytest.raises(TskEdgeError, match=f"^boiler.fis, line {line}: .*{re.escape(cause)}"):
        values(changed(old, new))


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda: "", "not a .fis file"),
        (lambda: BOILER + "1\n" * 200_000, "too many lines"),
        (lambda: "[" * 1_000_000, "line 1"),
        (lambda: changed("[8 80]", "[" * 1_000_000 + "]" * 1_000_000), "line 20"),
        (lambda: changed("[8 80]", "[" + "1" * 1_000_000 + "x]"), "line 20"),
        (lambda: changed("3 0, 1 1 (1)", "3" + " (," * 500_000), "line 47"),
        (lambda: changed("3 0, 1", "0 " * 500_000 + ", 1"), "too many numbers"),
        (lambda: changed("NumRules=4", "NumRules=20001"), "from 0 to 20,000"),
    ],
)
def test_oversized_files_are_refused(make, cause):
    with pytest.raises(TskEdgeError, match=cause) as refusal:
        values(make())
    assert len(str(refusal.value)) < 300


PIECES = re.findall(r"[\w.+-]+|.", BOILER, re.S)
ODD = [
    "",
    "0",
    "-1",
    "2",
    "1e30",
    "-1e30",
    "1e-30",
    "1e-320",
    "inf",
    "-inf",
    "nan",
    "\n",
    "'",
    "[",
    "]",
    "%",
    "\0",
    "rampmf",
]
ON_NUMBERS = [place for place, piece in enumerate(PIECES) if piece[-1].isdigit() and not piece[0].isalpha()]
PLACES = st.sampled_from(ON_NUMBERS) | st.integers(0, len(PIECES) - 1)


@given(
    st.dictionaries(PLACES, st.sampled_from(ODD) | st.floats().map(str) | st.text(max_size=4), min_size=1, max_size=3)
)
def test_any_damage_gives_a_model_or_one_line(damage):
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        try:
            answers = values("".join(damage.get(place, piece) for place, piece in enumerate(PIECES)), ROWS[:3])
        except TskEdgeError as error:
            assert str(error).startswith("boiler.fis") and str(error).isprintable()
        else:
            assert np.isfinite(answers).all()
