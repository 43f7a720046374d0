"""Rules that people write or change."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, refusal
from hypothesis import given
from hypothesis import strategies as st
from microcontrollers import linked
from sklearn.datasets import make_friedman1

import tsk_edge
from tsk_edge import SparseTSKRegressor, TskEdgeError
from tsk_edge.rule_text.reader import read_rules
from tsk_edge.rule_text.writer import rules_text

pytestmark = pytest.mark.xdist_group("editing")
FAN = """# A fan's speed
input heat from 0 to 40
input "room size" from 10 to 50; fill 20
input mode is eco, normal, boost
output speed from 0 to 100

IF heat is below 15..25 THEN speed = 10
IF heat is above 15..25 AND mode is eco THEN speed = 40 + 2 * (heat - 25)
IF heat is above 15..25 AND mode is normal or boost THEN speed = 60 + 0.5 * "room size" + 20 * [mode is boost]
"""
ROWS = pd.DataFrame(
    {"heat": [0, 20, 30, 30], "room size": [30, 30, np.nan, 40], "mode": ["eco", "eco", "normal", "boost"]}
)
SPEEDS = [10, 0.5 * 10 + 0.5 * 30, 70, 100]


def loaded(text, encoding="utf-8"):
    Path("fan.rules").write_bytes(text.encode(encoding))
    return tsk_edge.load("fan.rules")


@pytest.mark.parametrize(
    "text, encoding",
    [
        (FAN, "utf-8"),
        (FAN.replace("\n", "\r\n"), "utf-8-sig"),
        (FAN.replace("\n", "\r"), "utf-16"),
        (FAN.lower().replace("fan's", "Lüfter"), "cp1252"),
        (
            FAN.replace("IF heat", "\n\n\tRule 7:  If HEAT").replace("is eco T", "is ECO\n T").replace(" + ", "+"),
            "utf-8",
        ),
    ],
)
def test_rules_from_nothing_however_they_are_saved(text, encoding):
    np.testing.assert_allclose(loaded(text, encoding).predict(ROWS), SPEEDS)


def test_written_rules_go_to_every_target():
    loaded(FAN)
    for output, options in [("fan.onnx", {}), ("fan.c", {}), ("fan.fis", {})]:
        tsk_edge.export("fan.rules", output, data=ROWS, **options)
    assert tsk_edge.export("fan.rules", "model.c", arithmetic="fixed").flash_bytes >= linked("cortex-m0+")[0]
    np.testing.assert_allclose(tsk_edge.Predictor("fan.onnx").predict(ROWS), SPEEDS, atol=1e-4)


@pytest.mark.parametrize(
    "settings, premise, strength",
    [
        ("", "a is between 0..4 and 6..10 AND b is above 0..10", 0.75 * 0.2),
        ("set and = minimum", "a is between 0..4 and 6..10 AND b is above 0..10", 0.2),
        ("", "a is not between 0..4 and 6..10 OR b is above 0..10", 0.25),
        ("set or = probabilistic", "a is not below 0..10 or b is above 0..10", 1 - 0.7 * 0.8),
        ("", "a is near 5 +- 2", np.exp(-0.5)),
        ("", "a is not near 4 ± 2 slope 2", 1 - 1 / (1 + 0.5**4)),
        ("", "a is above 2.5 AND c is not x or y", 1.0),
        ("", "c is x or y OR a is between 1..5 and 5..9", 0.5),
        ("", "a is between 0..6 and 2..10", 0.5 * 0.875),
    ],
)
def test_what_each_condition_means(settings, premise, strength):
    header = f"{settings}\ninput a from 0 to 10\ninput b from 0 to 10\ninput c is x, y, z\noutput y from 0 to 9\n"
    model = loaded(f"{header}IF always THEN y = 1\nIF {premise} THEN y += 8 WITH 0.5")
    assert model.predict({"a": 3, "b": 2, "c": "z"}) == pytest.approx(1 + 4 * strength)
    assert rules_text(read_rules(rules_text(model), "text")[0]) == rules_text(model) and model.rules().as_data()


def test_classes_in_percentages():
    header = "input x from 0 to 1\noutput state is ok, worn, broken\n"
    model = loaded(
        f"{header}IF x is below 0.4..0.6 THEN ok 90% IF x is above 0.4..0.6 THEN worn 70%, broken 20%, ok 10%"
    )
    np.testing.assert_allclose(model.predict_proba([[0], [1]]), [[0.9, 0.05, 0.05], [0.1, 0.7, 0.2]])
    corrected = loaded(f"{header}IF always THEN ok 90% IF x is above 0..1 THEN score(worn) += 2")
    assert "THEN ok 90%, worn 5%, broken 5%" in str(corrected.rules())
    two = loaded("input x from 0 to 1 output ill is yes, no\nset positive = yes\nIF always THEN risk 20%")
    np.testing.assert_allclose(two.predict_proba([[0]]), [[0.2, 0.8]])


def test_a_gap_is_reported_and_its_rows_are_flagged():
    with pytest.warns(UserWarning, match=r"no rule fires on about 1[23]% .* heat is [23]\d.* and mode is eco"):
        model = loaded(FAN.replace("IF heat is above 15..25 AND mode is eco", "# "))
    assert model.unfamiliar(ROWS.assign(heat=[0, 30, 30, 30])).tolist() == [False, True, False, False]
    assert "Warning: fan.rules has gaps" in cli("inspect", "fan.rules").stderr
    with pytest.warns(UserWarning, match="a thin slice of the ranges, such as where x is 5"):
        loaded("input x from 0 to 8 output y from 0 to 1 IF x is below 4..5 THEN y = 0 IF x is above 5..6 THEN y = 1")


def test_a_gap_is_a_row_that_can_occur_and_names_each_column_once():
    header = "input oil from 0 to 5; fill 2 input work is field, home; ranked from 0 to 1 output y from 0 to 1 "
    header += "IF oil is not missing THEN y = oil + code(work) "
    with pytest.warns(UserWarning, match=r"such as where oil is missing and work is field\. Such"):
        loaded(f"{header} IF work is home THEN y = 1")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        loaded(f"{header} IF oil is below 3..4 THEN y = 1")  # which holds for the fill


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("heat is below", "haet is below", "line 7, column 4: there is no input 'haet'; did you mean 'heat'?"),
        ("below 15..25", "below 25..15", "line 7, column 18: a ramp is written from its lower end"),
        (
            "below 15..25",
            "below 15,5..25",
            "line 7, column 20: expected '..', 'and', 'or' or 'then', and found ',5..25'",
        ),
        ("below 15..25 THEN", "below 15..25", "line 7, column 25: expected"),
        ("is below 15..25", "is cold", "line 7, column 12: 'heat' holds numbers; say above, below"),
        ("mode is eco THEN", "mode is echo THEN", "line 8, column 37: there is no word 'echo'; did you mean 'eco'?"),
        ("speed = 10", "sped = 10", "line 7, column 30: there is no output 'sped'"),
        ("speed = 10", "speed = 1e999", "line 7, column 38: this number is too large"),
        ("speed = 10", "speed = 10 * mode", "line 7, column 43: 'mode' holds words"),
        ("speed = 10", "speed 10%", "line 7, column 30: percentages are for classes"),
        ("speed = 10", "speed = ((10))", "line 7, column 38: expected"),
        ("speed = 10", "speed += 10", "line 8, column 1: beside rules with +=, those with = must be"),
        ("speed = 10", "speed = 10 WITH -1", "line 7, column 46: a rule's weight must not be negative"),
        ("mode is eco THEN", "mode is eco OR heat is above 1 THEN", "line 8, column 41: a rule cannot mix AND and OR"),
        ("heat is below 15..25", "heat is missing", "line 7, column 4: only a number with a fill can be tested"),
        ("from 0 to 40", "from 40 to 0", "line 2, column 17: a range must run from its lower end"),
        ("from 0 to 40", "from 0 to 40; rising", "line 2, column 26: an input's options are"),
        ("from 0 to 40", "from 0 to 40; decreasing", "line 2, column 7: "),
        ("input mode", "input heat", "line 4, column 7: the input 'heat' is declared twice"),
        ("eco, normal", "eco, eco", "line 4, column 20: this word or its code is listed twice"),
        ("# A", "set raech = 2 #", "line 1, column 1: there is no setting 'raech'; did you mean 'reach'?"),
        ("# A", "set version = 2 #", "line 1, column 1: this release reads version 1"),
        ("# A", "set reach = " + "[" * 100_000, "line 1, column 1: this value is nested too deeply"),
        ("20 * [mode is boost]\n", "", "line 9, column 90: expected"),
        ("output speed from 0 to 100", "", "fan.rules: there is no output"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_gets_its_line_its_column_and_its_cause(old, new, message):
    Path("fan.rules").write_text(FAN.replace(old, new, 1))
    assert message in refusal("inspect", "fan.rules")


@pytest.mark.parametrize("name", ["large.rules", "large.fis"])
def test_an_oversized_text_is_refused_unread(name):
    with open(name, "wb") as stream:
        stream.truncate(1 << 32)
    assert "too many bytes" in refusal("inspect", name)


@pytest.fixture(scope="module")
def measured_text():
    X, y = make_friedman1(200, 5, random_state=0)
    X = pd.DataFrame(X, columns=list("abcde"))
    return rules_text(
        SparseTSKRegressor(max_rules=2, teacher=None, cv=2, random_state=0).fit(X, pd.Series(y, name="y")).rule_base_
    )


def test_an_edit_ends_the_claims_until_it_is_measured_again(measured_text):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        tidied = loaded("# signed off\n" + measured_text.replace("Rule 1:", "locked").replace(" * ", "*"))
    assert tidied.card.quality and tidied.outputs.all_intervals and tidied.card.locked_rules == [0]
    with pytest.raises(TskEdgeError, match="was edited"):
        tsk_edge.export(loaded(measured_text + "# signed off\n"), "fan.rules")
    tsk_edge.export(loaded(measured_text), "fan.rules")

    with pytest.warns(UserWarning, match="was edited, so it no longer has its quality or intervals"):
        edited = loaded(measured_text.replace("THEN y = ", "THEN y = 3 + ", 1))
    assert edited.card.quality is None and not edited.outputs.all_intervals and "rows" not in str(edited.rules())
    assert edited.familiarity is not None and "not measured" in str(edited.summary())
    tsk_edge.load("fan.rules").save("old.pt")
    assert "fan.rules was edited" in refusal("export", "old.pt", "-o", "fan.rules")

    for name, seed in {"seen.csv": 0, "new.csv": 1}.items():
        X, y = make_friedman1(200, 5, random_state=seed)
        pd.DataFrame(X, columns=list("abcde")).assign(y=y).to_csv(name, index=False, float_format="%.17g")
    assert "was trained on these rows" in refusal("evaluate", "fan.rules", "seen.csv", "-o", "measured.rules")
    cli("evaluate", "fan.rules", "new.csv", "-o", "measured.rules")
    again = tsk_edge.load("measured.rules")
    low, high = again.predict_interval(X).T
    assert (
        again.card.quality["r2"] == pytest.approx(edited.score(X, y), abs=1e-3) and "new.csv" in again.card.validation
    )
    assert ((low <= y) & (y <= high)).mean() == pytest.approx(0.9, abs=0.02)


PIECES = [
    "",
    " ",
    "\n",
    "0",
    "-1",
    "1e300",
    "1e-300",
    "..",
    '"',
    "(",
    "[",
    "{",
    ",",
    ";",
    "=",
    "+=",
    "%",
    "#",
    "null",
    "[]",
    "{}",
]
PIECES += [
    "not",
    "or",
    "AND",
    "missing",
    "always",
    "WITH 2",
    "near 1 +- 1",
    "ranked from 0 to 1",
    "fill 1",
    "heat",
    "a",
    "y",
]
PIECES += [
    "set membership = gaussian\n",
    "set link = top_up\n",
    "set positive = 1\n",
    "set front_end.steps = 1\n",
    "increasing",
]


@given(data=st.data())
def test_any_damage_is_read_or_refused_in_one_line(measured_text, data):
    words = data.draw(st.sampled_from([FAN, measured_text])).replace("\n", " \n ").split(" ")
    for _ in range(data.draw(st.integers(1, 3))):
        place, piece = data.draw(st.integers(0, len(words) - 1)), data.draw(st.sampled_from(PIECES + words))
        words[place : place + data.draw(st.integers(0, 2))] = [piece]
    try:
        model, _ = read_rules(" ".join(words), "text")
    except TskEdgeError as error:
        assert str(error).startswith("text") and "\n" not in str(error)
    else:
        assert str(model.rules()) and str(model.summary())


def test_an_appended_rule_adds_to_the_answer_and_the_model_stays_a_sum_of_trees(measured_text):
    X, plain = np.random.default_rng(0).random((50, 5)), loaded(measured_text)
    with pytest.warns(UserWarning, match="was edited"):
        model = loaded(measured_text + "locked IF a is between 0.1..0.3 and 0.6..0.8 AND b is above 0..1 THEN y += 5")
    strengths = np.interp(X[:, 0], [0.1, 0.3, 0.6, 0.8], [0, 1, 1, 0]) * X[:, 1]
    np.testing.assert_allclose(model.predict(X), plain.predict(X) + 5 * strengths)
    assert model.antecedents.forest.n_trees == 2 and model.card.locked_rules == [plain.n_rules]
