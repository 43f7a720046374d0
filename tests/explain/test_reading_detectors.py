"""Reading an anomaly detector: its rules, why a row is an anomaly, its report, and what changed."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from helpers import cli, refusal
from sklearn.pipeline import make_pipeline

from tsk_edge import TSKAnomalyDetector, TskEdgeError
from tsk_edge.explain.reasons import why_texts
from tsk_edge.persistence import rule_base_of
from tsk_edge.rule_text.writer import rules_text
from tsk_edge.rulebase import Card, Inputs, RuleBase
from tsk_edge.rulebase.familiarity import Familiarity
from tsk_edge.rulebase.outputs.anomaly import Anomalies
from tsk_edge.rulebase.whitening import Links
from tsk_edge.signals import Windows

pytestmark = [pytest.mark.xdist_group("detectors"), pytest.mark.filterwarnings("ignore:left out")]


@pytest.fixture(scope="module")
def pump():
    """Heat follows 0.02 * speed. The second rule has a least score of 0.6, which leaves it 0.8 of its spreads."""
    inputs = Inputs(3, np.array([0, 20, 0]), np.array([2000, 100, 1]), ("speed", "oil heat", "noise"))
    links = Links(np.zeros((3, 1), int), np.array([[0], [0.5], [0]]))
    centres, spreads = np.array([[0.25, 0.125, 0.2], [0.75, 0.125, 0.5]]), np.array([[0.05] * 3, [0.125] * 3])
    modes = Familiarity(np.arange(3), links, centres, spreads, np.array([0, 0.36]))
    return RuleBase.detector(inputs, modes, Anomalies(alarm=(2, 3)), Card("modes"))


@pytest.fixture(scope="module")
def plant():
    """A detector of a table with all kinds of column, and that table."""
    rng = np.random.default_rng(0)
    gear, load = rng.choice(["low", "high"], 300), rng.uniform(20, 80, 300)
    speed = np.where(gear == "low", 900, 1500) + rng.normal(0, 20, 300)
    table = pd.DataFrame({"gear": gear, "speed": speed, "load": load, "heat": 40 + 0.3 * load + rng.normal(0, 1, 300)})
    table = table.assign(valve=1 * (gear == "high"), volts=230.0)
    table.loc[::50, "load"] = np.nan
    return TSKAnomalyDetector(impute="median", max_rules=2, random_state=0).fit(table).rule_base_, table


@pytest.fixture(scope="module")
def shaker():
    """A detector of windows, and some."""
    windows = np.random.default_rng(0).normal(size=(80, 16, 2))
    steps = Windows(16, statistics=["mean", "deviation"], channels=["ax", "ay"]), TSKAnomalyDetector(random_state=0)
    return rule_base_of(make_pipeline(*steps).fit(windows)), windows


def test_constant_columns_keep_their_value_and_do_not_crowd_the_others_out_of_a_rule(rng):
    table = pd.DataFrame({f"spare{n}": np.full(100, 3.0) for n in range(25)} | {"heat": rng.normal(50, 2, 100)})
    detector = TSKAnomalyDetector(max_rules=1, random_state=0).fit(table)
    assert "heat is" in str(detector.rules())
    assert detector.summary().as_data()["ranges"]["spare0"] == pytest.approx([3, 3])


def test_rules_are_ranges_in_raw_units(pump):
    assert str(pump.rules()).splitlines()[:8] == [
        "Rule 1",
        "  IF   speed is 400..600 AND oil heat is 36..44 AND noise is 0.15..0.25",
        "  THEN normal",
        "Rule 2",
        "  IF   speed is 1300..1700 AND oil heat is 52..68 AND noise is 0.4..0.6",
        "  THEN normal, scoring at least 0.6",
        "In every rule",
        "  oil heat follows 0.02 * speed",
    ]
    assert "2 of the last 3" in str(pump.rules())
    assert pump.rules().condition(0, 1) == "speed is 400..600 AND 2 more conditions"


def test_leaving_one_range_alone_is_exactly_an_anomaly(pump):
    inside, outside = [[1500, 60, 0.599], [1699, 63.98, 0.5]], [[1500, 60, 0.601], [1701, 64.02, 0.5]]
    assert pump.predict(inside + outside).tolist() == [1, 1, -1, -1]


def test_the_rules_data_give_the_scores(plant, rng):
    model, table = plant
    data = json.loads(json.dumps(model.rules().as_data(), allow_nan=False))
    table = table.dropna().assign(heat=lambda rows: rows.heat + rng.normal(0, 3, len(rows)))
    x = [table[f["name"]] if f["category"] is None else table[f["name"]] == f["category"] for f in data["features"]]
    squares = []
    for rule in data["rules"]:
        offsets = {each["feature"]: x[each["feature"]] - each["middle"] for each in rule["conditions"]}
        left = dict(offsets)
        for link in data["links"]:
            left[link["feature"]] = left[link["feature"]] - link["slope"] * offsets[link["leader"]]
        total = sum((left[each["feature"]] / (each["high"] - each["middle"])) ** 2 for each in rule["conditions"])
        squares.append(rule["least_score"] ** 2 + (1 - rule["least_score"] ** 2) * total)
    assert data["links"] and sum(rule["share"] for rule in data["rules"]) == pytest.approx(1)
    np.testing.assert_allclose(np.sqrt(np.min(squares, axis=0)), model.novelty(table), rtol=1e-6)


def test_words_and_flags_read_as_words(plant):
    text = str(plant[0].rules()).replace("usually ", "")
    for words in ("gear is low", "gear is high", "valve is 0", "valve is 1", "volts is 2", "% of the training rows"):
        assert words in text
    assert "[gear" not in text.partition("In every rule")[0]


def test_why_names_the_cause(pump):
    rows = {
        (500, 40, 0.2): "",
        (500, 40, 0.31): "rule 1: noise is 0.31, above 0.15..0.25",
        (550, 30, 0.2): "rule 1: oil heat is 30, below 37..45 given speed",
        (300, 42, 0.2): "rule 1: speed is 300, below 400..600",  # a wrong speed would account for that heat
        (300, 50, 0.2): "rule 1: speed is 300, below 400..600; oil heat is 50, above 32..40 given speed",
        (420, 38.4, 0.245): "rule 1, taken together: noise is 0.245, high in 0.15..0.25; speed is 420, low in 400..600",
        (1500, 60, 0.6004): "rule 2: noise is 0.6004, above 0.4..0.6",
    }
    assert why_texts(pump, np.array(list(rows))) == list(rows.values())
    assert why_texts(pump, np.empty((0, 3))) == []


def test_an_explanation_is_plain_data(pump):
    explanation = pump.explain([[500, 40, 0.2], [550, 30, 0.2]])
    normal, anomaly = json.loads(json.dumps(explanation.as_data(), allow_nan=False))
    assert normal == {"score": pytest.approx(0), "anomaly": False, "rule": 1, "why": "", "reasons": []}
    [reason] = anomaly["reasons"]
    assert anomaly == explanation.row(1) and anomaly["score"] == pytest.approx(np.hypot(0.5, 2.75))
    assert (reason["name"], reason["value"], reason["given"]) == ("oil heat", 30, ["speed"])
    assert [reason["low"], reason["high"], reason["distance"]] == pytest.approx([37, 45, -2.75])
    assert str(explanation).splitlines()[1] == f"Row 2: anomaly, with score 2.8; {anomaly['why']}"
    with pytest.raises(TskEdgeError, match="no reference"):
        pump.explain([[500, 40, 0.2]], reference=[[500, 40, 0.2]])


def test_blanks_and_dead_channels_are_named(plant, shaker):
    model, table = plant
    assert model.explain(table[:1].astype(object).map(lambda _: None)).row()["why"].endswith("more are missing")
    model, windows = shaker
    windows = windows[:2].copy()
    windows[0, :, 1], windows[1] = 0.5, 0
    assert why_texts(model, windows) == ["ay stands still at 0.5", "ax and ay stand still"]


def test_a_new_word_is_named_as_such(plant):
    model, table = plant
    assert "gear is a word that training never saw" in model.explain(table[1:2].assign(gear="reverse")).row()["why"]


@pytest.fixture
def pump_files(pump):
    """The rows have two runs of anomalies, and a column's name is markup."""
    inputs = replace(pump.inputs, names=("speed", "oil heat", "<b>$n$"))
    Path("pump.rules").write_text(rules_text(replace(pump, inputs=inputs)))
    rows = [[500, 40, 0.2], [500, 50, 0.2], [500, 52, 0.2], [1500, 60, 0.5], [1500, 60, 0.7], [700, 44, 0.2]]
    pd.DataFrame(rows[:5] + rows[:1] + rows[5:], columns=inputs.names).to_csv("rows.csv", index=False)


def test_the_summary_speaks_of_a_detector(pump, plant):
    data = json.loads(json.dumps(pump.summary().as_data()))
    assert [data[key] for key in ("rules", "conditions_per_rule", "links", "parameters")] == [2, 3, 1, 14]
    text = str(pump.summary())
    assert "while 2 of the last 3 rows are anomalies" in text and "membership" not in text and "unfamiliar" not in text
    assert "set to flag 1% of normal rows" in str(plant[0].summary())


def test_a_row_activates_its_nearest_rule_and_there_are_no_importances(pump):
    assert pump.rule_activation([[1400, 60, 0.5], [0, 30, 0.2]]).tolist() == [[0, 1], [1, 0]]
    assert not hasattr(pump, "feature_importances_")
    assert not hasattr(TSKAnomalyDetector().fit(np.random.default_rng(0).random((20, 2))), "feature_importances_")


def test_the_plots_show_the_ranges_and_the_scores(pump):
    X = np.array([[500, 40, 0.2], [550, 30, 0.2]])
    speed, heat, _ = pump.plot("modes", X).axes
    ends = [(bar.get_x(), bar.get_x() + bar.get_width()) for bar in heat.patches]
    reach = np.hypot(4, 0.02 * 100)  # of the heat, as the speed moves it
    np.testing.assert_allclose([ends[0], *ends[2:]], [(40 - reach, 40 + reach), (36, 44), (52, 68)])
    assert speed.lines[0].get_xdata() == pytest.approx([550])
    assert pump.plot("scores", X).axes[0].collections[1].get_offsets()[0].tolist() == pytest.approx([2, 2.795], 1e-3)
    bars = pump.plot("contributions", X[1]).axes[0].containers[0]
    assert [bar.get_width() for bar in bars] == pytest.approx([-2.75, 0.5, 0])
    assert [text.get_text() for text in pump.plot("activation", X, [1, -1]).axes[0].get_xticklabels()] == [
        "normal",
        "fault",
    ]
    for kind in ("memberships", "importance", "effects", "history", "quality", "calibration"):
        with pytest.raises(TskEdgeError, match="it has modes, scores"):
            pump.plot(kind, X)


def test_the_report_lists_the_worst_of_each_run_of_anomalies(pump_files):
    cli("inspect", "pump.rules", "--html", "report.html", "--data", "rows.csv")
    page = BeautifulSoup(Path("report.html").read_text(), "html.parser")
    assert [list(row.stripped_strings) for row in page.select("table.alarms tr")[1:]] == [
        ["3", "3", "rule 1: oil heat is 52, above 36..44", "line 4"],
        ["7", "2", "rule 1: speed is 700, above 400..600", "line 8"],
        ["5", "1.71", "rule 2: <b>$n$ is 0.7, above 0.4..0.6", "line 6"],
    ]
    assert not page.select("b") and len(page.select("img")) == 3 and "Row 3, explained" in page.text


def test_the_commands_inspect_and_explain(pump_files):
    assert "IF   speed is 400..600 AND 2 more" in cli("inspect", "pump.rules", "--rules", "--max-terms", 1).stdout
    assert json.loads(cli("inspect", "pump.rules", "--rules", "--json").stdout)["alarm"] == [2, 3]
    lines = cli("explain", "pump.rules", "rows.csv", "--row", 2).stdout.splitlines()
    assert lines[:2] == ["Row 2: anomaly, with score 2.5; the limit is 1", "  rule 1: oil heat is 50, above 36..44"]
    assert json.loads(cli("explain", "pump.rules", "rows.csv", "--json").stdout)["anomaly"] is False


def test_diff_names_the_ranges_that_moved_and_the_verdicts_that_changed(pump_files):
    text = Path("pump.rules").read_text()
    edited = text[: text.index("Rule 2:")].replace("400..600", "400..1000").replace("[2, 3]", "[1, 3]")
    Path("edited.rules").write_text(edited.replace("Rule 1:", "IF speed is -5..5 THEN normal"))
    found = json.loads(cli("diff", "pump.rules", "edited.rules", "--data", "rows.csv", "--json").stdout)
    rules, moved = found["rules"], {"name": "speed", "old": "400..600", "new": "400..1000"}
    assert rules["changed"] == [{"old": 1, "new": 2, "moves": [moved]}] and not any(rules["links"].values())
    assert rules["added"] == ["Rule 1: IF speed is -5..5 THEN normal"] and rules["removed"][0].startswith("Rule 2:")
    assert {row["line"]: row["new"]["anomaly"] for row in found["answers"]["changed"]} == {5: True, 8: False}
    shown = cli("diff", "pump.rules", "edited.rules", "--data", "rows.csv").stdout
    for words in ("speed: was 400..600, and is 400..1000", "1 became anomalies", "anomaly (2) -> normal", "[1, 3]"):
        assert words in shown
    assert "2 the same, 0 changed" in cli("diff", "pump.rules", "pump.rules").stdout
    Path("other.rules").write_text("input speed from 0 to 9 output cost from 0 to 1 IF always THEN cost = 1")
    assert "only one of the two is an anomaly detector" in refusal("diff", "pump.rules", "other.rules")
