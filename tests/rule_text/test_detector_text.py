"""Anomaly detectors as .rules files."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, refusal
from hypothesis import given
from hypothesis import strategies as st

import tsk_edge
from tsk_edge import TSKAnomalyDetector, TskEdgeError
from tsk_edge.rule_text.ranges import with_round_modes
from tsk_edge.rule_text.reader import read_rules
from tsk_edge.rule_text.writer import rules_text
from tsk_edge.rulebase import Card, Inputs, RuleBase
from tsk_edge.rulebase.familiarity import Familiarity
from tsk_edge.rulebase.outputs.anomaly import Anomalies
from tsk_edge.rulebase.whitening import Links

pytestmark = [pytest.mark.xdist_group("detectors"), pytest.mark.filterwarnings("ignore:left out")]
PUMP = """set alarm = [2, 3]
input speed from 0 to 2000
input "oil heat" from 20 to 100; fill 40
input gear is idle, low, high

link "oil heat" follows 0.02 * speed
IF speed is 400..600 AND "oil heat" is 36..44 where speed = 500 AND gear is low or idle THEN normal
IF speed is 1300..1700 AND "oil heat" is 52..68 AND gear is high THEN normal, scoring at least 0.6
"""
FORMATS = Path(__file__).parents[1] / "formats"


def read(text):
    return read_rules(text, "pump.rules")[0]


def scores(text, *rows):
    return read(text).novelty([dict(zip(["speed", "oil heat", "gear"], row, strict=True)) for row in rows])


def assert_same_modes(model, other):
    for name, values in model.modes.arrays.items():
        np.testing.assert_allclose(other.modes.arrays[name], values, rtol=2e-7, atol=1e-9, err_msg=name)


@pytest.fixture(scope="module")
def trained():
    rng = np.random.default_rng(0)
    gear, load = rng.choice(["low", "high"], 400), rng.uniform(20, 80, 400)
    speed = np.where(gear == "low", 900, 1500) + load + rng.normal(0, 20, 400)
    table = pd.DataFrame({"gear": gear, "link": speed, "load": load, "heat": 0.3 * load + rng.normal(0, 1, 400)})
    return TSKAnomalyDetector(alarm=(2, 3), max_rules=3, random_state=0).fit(table).rule_base_, table


def test_a_written_detector_scores_as_it_reads():
    rows = [(550, 43, "low"), (500, 40, "high"), (1500, 60, "high"), (1600, 58, "high"), (500, None, "idle")]
    expected = [np.hypot(0.5, 0.5), 2, 0.6, np.sqrt(0.36 + 0.64 * (0.25 + 0.25)), 0]
    np.testing.assert_allclose(scores(PUMP, *rows), expected, atol=1e-5)
    assert read(PUMP).outputs.alarm == (2, 3)
    assert "gear is idle or low" in str(read(PUMP).rules())


@pytest.mark.parametrize(
    ("old", "new", "row", "score"),
    [
        ("400..600", "400..1000", (700, 44, "low"), 0),  # the heat's range stays where it was
        ("speed is 400..600 AND", "", (1000, 52, "low"), 0.5),
        ('AND "oil heat" is 36..44 where speed = 500', "", (550, 1e5, "low"), 0.5),
        ('link "oil heat" follows 0.02 * speed', "", (550, 40, "low"), 0.5),
        ("gear is low or idle", '"oil heat" is not missing', (500, None, "high"), 2),
        ("at least 0.6", "at least 0.6 IF speed is -10..10 THEN normal", (5, 99, "high"), 0.5),
    ],
)
def test_an_edit_changes_what_it_says_and_survives_writing(old, new, row, score):
    text = PUMP.replace(old, new)
    for each in (text, rules_text(read(text))):
        assert scores(each, row) == pytest.approx(score, abs=1e-4)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("400..600", "600..400", "line 7, column 13: a range must run from its lower end"),
        ("400..600", "below 600", "line 7, column 4: a detector's condition is a range"),
        ("400..600", "not 400..600", "condition is a range"),
        ("400..600", "-1e12..600", "for no limit, drop the condition"),
        ("400..600", "500..500.00001", "too narrow"),
        ("600 AND", "600 OR", "joined by AND"),
        ("600 AND", "600 AND speed is 1..2 AND", "a condition on that already"),
        ("speed is 1300..1700 AND", "", "give it one, or add: where speed = NUMBER"),
        ("0.02 * speed", "0.02 * sped", "there is no input 'sped'"),
        ("0.02 * speed", "0.02 * speed + 3", "a link adds up terms"),
        ("0.02 * speed", '2 * "oil heat"', "line 6, column 6: features follow each other in a circle"),
        ("0.02 * speed", "1e200 * speed", "line 6"),
        ("idle THEN normal", "idle THEN broken", "end in THEN normal"),
        ("idle THEN normal", "idle THEN normal WITH 2", "no weight"),
        ("least 0.6", "least 1", "from 0 to below 1"),
        ("[2, 3]", "[3, 2]", "line 1, column 1: an alarm needs k of n"),
        ("[2, 3]", "2", "write the alarm as [k, n]"),
        ("alarm = [2, 3]", "reach = 0", "a detector has no 'reach'"),
        ("0 to 2000", "5 to 5", "wider than 0"),
        ("set alarm = [2, 3]", "output state is normal, worn", "for anomaly detectors, which have no output"),
    ],
)
def test_a_mistake_gets_its_place_and_its_cause(old, new, cause):
    with pytest.raises(TskEdgeError, match=re.escape(cause)):
        read(PUMP.replace(old, new))


@given(st.data())
def test_any_damage_to_a_detector_is_read_or_refused(data):
    words = PUMP.split(" ")
    for _ in range(data.draw(st.integers(1, 3))):
        words[data.draw(st.integers(0, len(words) - 1))] = data.draw(st.sampled_from([*words, "", "0", "1e99", "-3"]))
    try:
        model = read(" ".join(words))
    except TskEdgeError as error:
        assert "\n" not in str(error)
    else:
        assert_same_modes(model, read(rules_text(model)))


def test_a_trained_detector_is_its_text_and_has_short_decimals(trained):
    model = replace(trained[0], card=replace(trained[0].card, target_names=["state"]))  # the column of its labels
    text = rules_text(model)
    again, notes = read_rules(text, "it")
    assert_same_modes(model, again)
    assert not notes and again.outputs.metadata() == model.outputs.metadata()
    assert again.card == model.card and rules_text(again) == text and str(again.rules()) == str(model.rules())
    rules = text[text.index("\nlink ") : text.index("\nmeasured")]
    assert max(len(digits.replace(".", "").strip("0")) for digits in re.findall(r"\d+\.?\d*", rules)) <= 5


def test_an_edit_drops_what_it_outdates(trained):
    model, notes = read_rules(rules_text(trained[0]).replace("[2, 3]", "[1, 4]"), "it")
    assert (model.outputs.alarm, model.outputs.false_alarms, model.card.quality) == ((1, 4), None, None)
    assert "no longer has its quality or share of false alarms" in notes[0] and model.mean_firing is None


@pytest.mark.parametrize("seed", range(3))
def test_modes_of_any_numbers_are_written_and_rounded(seed):
    rng, n = np.random.default_rng(seed), 12
    links = Links(
        np.maximum(np.arange(n) - 1, 0)[:, None], rng.uniform(-1.2, 1.2, (n, 1)) * (np.arange(n) > 0)[:, None]
    )
    modes = Familiarity(np.arange(n), links, rng.random((3, n)), 10 ** rng.uniform(-3, -1, (3, n)), rng.random(3) / 2)
    inputs = Inputs.fit(rng.normal(size=(2, n)) * 10.0 ** rng.integers(-6, 6, n))
    model = RuleBase.detector(inputs, modes, Anomalies(), Card("modes")).in_float32()
    mode = rng.integers(3, size=4000)
    z = links.features(modes.centres[mode] + modes.room[mode] * rng.normal(size=(4000, n)) / 5)
    before = model.modes.novelty(z)
    np.testing.assert_allclose(read(rules_text(model)).modes.novelty(z), before, rtol=1e-4)
    rounded = with_round_modes(model, z)
    assert len(rules_text(rounded)) < 0.9 * len(rules_text(model))
    assert (rounded.modes.novelty(z) > 1).mean() == pytest.approx((before > 1).mean(), rel=0.15)


def test_the_commands_take_the_text_and_refuse_a_fis_file(trained):
    model, table = trained
    model.save("it.pt")
    cli("export", "it.pt", "-o", "it.rules")
    np.testing.assert_allclose(tsk_edge.load("it.rules").novelty(table), model.novelty(table), rtol=1e-6)
    assert "cannot hold an anomaly detector" in refusal("export", "it.rules", "-o", "it.fis")
    Path("pump.rules").write_text(PUMP.replace('AND "oil heat" is 52..68', ""))
    cli("export", "pump.rules", "-o", "pump.onnx")
    assert tsk_edge.Predictor("pump.onnx").predict({"speed": 1500, "oil heat": 99, "gear": "high"}) == 1
    for arithmetic in ("float", "fixed"):  # export holds the C to the rules, with their dropped condition
        cli("export", "pump.rules", "-o", f"pump_{arithmetic}.c", "--arithmetic", arithmetic)


@pytest.fixture(scope="module", params=["v2", "v3"])
def with_novelty(request):
    """A stored model whose unfamiliar flag has the whitening of that format."""
    models = map(tsk_edge.load, sorted((FORMATS / request.param).glob("sparse*.pt")))
    return next(model for model in models if model.familiarity is not None and len(model.modes.features) > 1)


def test_the_unfamiliar_flag_goes_through_the_text(with_novelty):
    again = read(rules_text(with_novelty))
    assert again.modes.range_limit == with_novelty.modes.range_limit
    for name, values in with_novelty.modes.arrays.items():
        np.testing.assert_array_equal(again.modes.arrays[name], values, strict=True)
    unlimited = replace(with_novelty, familiarity=replace(with_novelty.modes, range_limit=None))
    assert read(rules_text(unlimited)).modes.range_limit is None


def test_damage_to_the_unfamiliar_flag_is_refused(with_novelty):
    text = rules_text(with_novelty)
    [line] = re.findall("^measured novelty.*", text, re.M)
    edits = [('"centres"', '"c"'), (r'"float\d+"', '"U99999999"'), (r"\[\[", "[[1, "), (r"\[\[[^],]+", "[[1e200")]
    edits += [(r'"features": \[', '"features": [[], '), (r'"range_limit": [^,]+', '"range_limit": -1'), ("= .*", "= 3")]
    for old, new in edits:
        with pytest.raises(TskEdgeError, match=r"^pump.rules, line \d+, column 1: [^\n]+$"):
            read(text.replace(line, re.sub(old, new, line, count=1)))
