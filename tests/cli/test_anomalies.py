"""Anomaly detectors through the commands: from tables and recordings to answers."""

import io
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, refusal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tsk_edge
from tsk_edge.cli.training import SignalOptions, Training
from tsk_edge.data.faults import FAULT, kinds_of, says_fault
from tsk_edge.data.roles import Roles
from tsk_edge.data.table import ReadOptions
from tsk_edge.estimators.budget import Cost
from tsk_edge.rulebase import Card, Inputs, RuleBase
from tsk_edge.rulebase.familiarity import Familiarity
from tsk_edge.rulebase.outputs.anomaly import Anomalies
from tsk_edge.rulebase.whitening import Links
from tsk_edge.signals import SNV, Clips, Lags, SavitzkyGolay, Windows

pytestmark = pytest.mark.xdist_group("anomalies")
ANOMALY = ["--task", "anomaly", "--max-rules", "2"]


def pump(n_rows=300, seed=0, heat=0.0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"flow": rng.normal(10, 1, n_rows), "heat": rng.normal(50 + heat, 2, n_rows)}).round(3)


def hum(seed, n_samples=96, whine=0.0):
    rng, steps = np.random.default_rng(seed), np.arange(n_samples)
    return np.sin(0.4 * steps + seed) + whine * np.sin(2.5 * steps) + rng.normal(0, 0.1, n_samples)


def write_hums(folder, seeds, whine=0.0, n_samples=96):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        pd.DataFrame({"v": hum(seed, n_samples, whine)}).to_csv(f"{folder}/take{seed}.csv", index=False)


def trained(*arguments):
    result = cli("train", *arguments, *ANOMALY, "--json")
    return json.loads(result.stdout), result.stderr


def answers(*arguments, stdin=None):
    return pd.read_csv(io.StringIO(cli("predict", *arguments, stdin=stdin).stdout), keep_default_na=False)


def dataset(*paths, window=None, clips=False, **reading):
    signal = SignalOptions(window, clips, None, None, "deviation" if window or clips else None, *[None] * 5)
    return Training(Roles(task="anomaly"), {}, signal, ReadOptions(**reading)).read(paths)


def by_hand(alarm=(1, 1)):
    """Its score is the size of v."""
    modes = Familiarity(np.arange(1), Links.none(1), np.full((1, 1), 0.5), np.full((1, 1), 0.5), np.zeros(1))
    inputs = Inputs(1, np.array([-1.0]), np.array([1.0]), ("v",))
    RuleBase.detector(inputs, modes, Anomalies(0.01, alarm), Card("modes")).save("hand.pt")
    return "hand.pt"


def k_of_n(flags, k=2, n=3):
    return [int(sum(flags[max(0, end - n) : end]) >= k) for end in range(1, len(flags) + 1)]


# Training


def test_only_measurements_become_features_and_constants_are_watched():
    def log(first, seed):
        rows, table = np.arange(first, first + 300), pump(seed=seed)
        table = table.assign(valve=1.0, mode="auto", n=rows, hours=(rows * 0.37 + np.sin(rows) / 10).round(2))
        table["time"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows, "min")
        return table.assign(
            device_id=seed + 7, machine=f"pump {seed}", run=rows // 100, label="normal", notes=f"visit {seed}"
        )

    log(0, 0).to_csv("normal.csv", index=False)
    report, _ = trained("normal.csv", "--false-alarms", "0.02")
    assert [name for name, role in report["roles"].items() if role in ("feature", "category")] == [
        *("flow", "heat", "valve", "mode")
    ]
    assert report["held_out"] == "periods" and report["false_alarms_asked"] == 0.02
    assert report["quality"]["false_alarms"] < 0.06
    later = log(300, 1)
    later.loc[5, "valve"], later.loc[9, "mode"] = 0.0, "manual"
    later.to_csv("later.csv", index=False)
    found = answers("model.pt", "later.csv")
    assert found["anomaly"].mean() < 0.08
    assert "valve is 0" in found["why"][5] and "mode is" in found["why"][9]


@pytest.mark.parametrize("name", ["one.csv", "bare.txt", "bare.npz", "labelled.npz", "amounts.npz"])
def test_files_with_a_single_column_train(name):
    X = pump()[["flow"]]
    X.to_csv("one.csv", index=False)
    np.savetxt("bare.txt", X)
    np.savez("bare.npz", X=X)
    np.savez("labelled.npz", X=X, y=np.arange(300) % 3)
    np.savez("amounts.npz", X=X, y=pump()["heat"])
    report, notes = trained(name)
    assert report["features"] == 1 and report["rows"] + len(report["suspects"]) == 300
    assert ("taken for normal: '0', '1', '2'" in notes) == (name == "labelled.npz")
    assert json.loads(cli("evaluate", "model.pt", name, "--json").stdout)["false_alarms"] < 0.04


@pytest.mark.parametrize(
    ("column", "normal", "fault", "options"),
    [
        ("failure", 0, 1, []),
        ("status", "OK", "not OK", []),
        ("state", "a", "b", ["--target", "state", "--normal", "A"]),
        ("label", 3, 4, ["--normal", "3"]),
    ],
)
def test_labelled_faults_measure_the_model_and_never_train_it(column, normal, fault, options):
    pump().to_csv("normal.csv", index=False)
    trained("normal.csv", "-o", "plain.pt")
    mixed = pd.concat([pump().assign(**{column: normal}), pump(60, 1, heat=30).assign(**{column: fault})])
    mixed.to_csv("mixed.csv", index=False)
    report, _ = trained("mixed.csv", *options)
    assert report["features"] == 2 and report["quality"]["faults"] == 60 and report["quality"]["caught"] == 1
    assert answers("model.pt", "mixed.csv").equals(answers("plain.pt", "mixed.csv"))
    for model in ("model.pt", "plain.pt"):
        quality = json.loads(cli("evaluate", model, "mixed.csv", *options, "--json").stdout)
        assert (quality["faults"], quality["caught"], quality["auc"]) == (60, 1, 1)


def test_suspects_that_come_from_filled_blanks_are_said_to():
    table = pd.concat([pump(180), pump(120, 1, heat=40).assign(flow=lambda rows: rows.flow + 20)], ignore_index=True)
    table.loc[[200, 220, 240], "heat"] = np.nan  # the median is that of the cold mode
    table.to_csv("normal.csv", index=False)
    assert "line 202, line 222, line 242 (3 with blanks" in trained("normal.csv", "--impute", "median")[1]
    table.loc[250:257, "heat"] = np.nan
    table.to_csv("more.csv", index=False)
    assert trained("more.csv", "--impute", "median")[0]["quality"]["false_alarms"] >= 11 / 300
    table.loc[250:257, "heat"] = 90
    with pytest.warns(UserWarning, match="3 with blanks"):
        tsk_edge.TSKAnomalyDetector(impute="median", max_rules=2, random_state=0).fit(table)


def test_export_claims_no_largest_difference_where_no_probe_is_in_range():
    write_hums("normal", range(6))
    trained("normal", "--window", "32", "-o", "model.pt")
    assert "none of those rows lies in the training range" in cli("export", "model.pt").stdout
    assert "e-0" in cli("export", "model.pt", "--data", "normal").stdout


def test_a_table_of_faults_and_suspects_by_their_lines():
    table = pump().assign(n=range(300))
    table.loc[[10, 200], "heat"] = 75, 76
    table.to_csv("normal.csv", index=False)
    pump(20, 1, heat=30).assign(n=range(20)).to_csv("hot.csv", index=False)
    report, notes = trained("normal.csv", "--faults", "hot.csv")
    assert (report["features"], report["quality"]["faults"], report["quality"]["caught"]) == (2, 20, 1)
    assert all({"file": "normal.csv", "line": line} in report["suspects"] for line in (12, 202))
    assert "suspected faults among the rows: normal.csv, line" in notes


@pytest.mark.parametrize(
    ("label", "verdict"),
    [
        *((label, True) for label in ("low_unbalanced", "Fault2", "not_ok", "abnormal", "innerRaceDefect")),
        *((label, False) for label in ("off_normal", "OK", "no fault", "fault-free", "healthy1")),
        *((label, None) for label in ("idle", "default", "broker", "0", "normal_and_faults")),
    ],
)
def test_what_a_label_says(label, verdict):
    assert says_fault(label) is verdict


def test_labels_are_never_taken_for_normal_in_silence():
    notes = []
    assert kinds_of(["idle", "run", "idle"], (), notes.append).tolist() == [0, 1, 0]
    assert kinds_of(["ok", "cracked"], (), notes.append).tolist() == [0, FAULT]
    assert "taken for normal: 'idle', 'run'" in notes[0] and "Faults: 'cracked'" in notes[1]
    for labels in (["normal", "ball_07"], ["idle", "unbalanced"]):
        with pytest.raises(tsk_edge.TskEdgeError, match="give --normal"):
            kinds_of(labels, (), notes.append)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        *(
            (f"train pump.csv --task anomaly {option}", "does not go with --task anomaly")
            for option in ("--recall 0.9", "--increasing flow", "--model htsk", "--start a.rules", "--folds 3")
        ),
        ("train pump.csv --task anomaly --target-lags 2", "does not go with --task anomaly"),
        ("train pump.csv --task anomaly --target heat", "too many values for labels"),
        ("train pump.csv --task anomaly --normal ok", "--normal needs labels"),
        ("train pump.csv --task anomaly --alarm 5/3", "give K/N"),
        ("train pump.csv --target heat --alarm 1/2", "--alarm needs --task anomaly"),
        ("train pump.csv --target heat --faults pump.csv", "--faults needs --task anomaly"),
        ("train pump.csv --task anomaly --faults pump.csv", "has only faults"),
        ("train pump.csv", "--task anomaly"),
        ("train pump.csv --start hand.pt", "is an anomaly detector"),
        ("compare pump.csv --task anomaly", "train measures it"),
        ("simulate hand.pt pump.csv", "use predict"),
        ("predict hand.pt pump.csv --interval 0.9", "no intervals"),
    ],
)
def test_what_means_nothing_is_refused(command, message):
    pump().to_csv("pump.csv", index=False)
    by_hand()
    assert message in refusal(*command.split())


# What is held out


def test_later_recordings_of_each_kind_are_held_out_whole():
    write_hums("data/slow", range(12))
    write_hums("data/fast", range(20, 28))
    data = dataset("data", window=32)
    files, held_out = data.table.origins(data.places)[1], set()
    for train, test in data.folds(np.random.default_rng(0)):
        for kind in ("slow", "fast"):
            seen, new = ({int(f[14:-4]) for f in files[rows] if kind in f} for rows in (train, test))
            assert max(seen) < min(new, default=99)
            held_out |= new
    assert held_out == {*range(6, 12), *range(24, 28)}


@pytest.mark.parametrize("has_labels", [False, True])
def test_recordings_go_by_their_times_where_those_follow_one_another(has_labels):
    Path("data").mkdir()
    for hour, name in enumerate("hgfedcba"):
        table = pd.DataFrame({"time": 1.7e9 + 3600 * hour + np.arange(96) / 100, "v": hum(hour)})
        table.assign(**({"label": "ok"} if has_labels else {})).to_csv(f"data/{name}.csv", index=False)
    data = dataset("data", window=32)
    files = data.table.origins(data.places)[1]
    assert [files[test[0]][5] for _, test in data.folds(np.random.default_rng(0))] == list("dcba")


@pytest.mark.parametrize("path", ["data", "data/take0.csv"])
def test_a_few_long_recordings_have_their_later_parts_held_out(path):
    write_hums("data", range(2), n_samples=1000)
    data = dataset(path, window=32)
    folds = data.folds(np.random.default_rng(0))
    assert len(folds) == 5
    for train, test in folds:
        assert np.abs(data.starts[train, None] - data.starts[test]).min() >= 32
        assert (data.starts[train] % 1000).max() < (data.starts[test] % 1000).min()


def test_a_table_of_recordings_has_the_later_ones_held_out_whatever_faults_come_with_it():
    takes = [pd.DataFrame({"recording": 9 - take, "v": hum(take)}) for take in range(8)]
    pd.concat(takes).to_csv("long.csv", index=False)
    Path("worn").mkdir()
    for take in range(8):
        takes[take].assign(v=hum(take, whine=1)).to_csv(f"worn/{take}.csv", index=False)
    data = dataset("long.csv", window=32, faults=("worn",))
    normal = data.take(~data.is_fault)
    held_out = [set(normal.starts[test] // 96) for _, test in normal.folds(np.random.default_rng(0))]
    assert held_out == [{4}, {5}, {6}, {7}] and data.is_fault.sum() == 40


def test_files_that_are_named_as_faults_are_not_learnt_as_normal():
    Path("data").mkdir()
    for seed, name in enumerate(["normal_0", "normal_1", "normal_2", "anomaly_0"]):
        pump(20, seed).to_csv(f"data/{name}.csv", index=False)
    assert dataset("data").is_fault.tolist() == [True] * 20 + [False] * 60
    notes = []
    Path("data/normal_2.csv").rename("data/tuesday.csv")
    assert not dataset("data", note=notes.append).is_fault.any() and "named like faults" in notes[0]


@pytest.mark.filterwarnings("ignore:left out")
def test_a_dataframe_gets_the_same_roles():
    frame = pump().assign(hours=np.arange(300) ** 1.1, state="on", failure=np.arange(300) % 50 == 0)
    with pytest.warns(UserWarning, match="All rows are taken for normal, whatever column 'failure' says"):
        detector = tsk_edge.TSKAnomalyDetector(max_rules=1).fit(frame)
    assert detector.rule_base_.inputs.names == ("flow", "heat", "state")
    assert detector.predict(frame[:2].assign(flow=10, heat=50, state=["on", "off"])).tolist() == [1, -1]


# Answers


def test_recordings_from_training_to_answers():
    write_hums("data/normal", range(30))
    write_hums("data/worn", range(40, 44), whine=0.5)
    report, _ = trained("data", "--window", "32", "--alarm", "2/3")
    assert (report["quality"]["faults"], report["quality"]["caught"]) == (20, 1)
    found = answers("model.pt", "data/worn")
    assert list(found) == ["file", "first_row", "last_row", "score", "anomaly", "alarm", "why"]
    assert found["alarm"].tolist() == [0, 1, 1, 1, 1] * 4 and found["why"].str.startswith("rule ").all()
    for arguments in (["data"], ["data/normal", "--faults", "data/worn"], ["data", "--normal", "normal"]):
        quality = json.loads(cli("evaluate", "model.pt", *arguments, "--json").stdout)
        assert (quality["caught"], quality["alarm_caught"], quality["recording_caught"]) == (1, 0.8, 1)
        assert quality["recording_false_alarms"] < 0.1
    assert "was trained on these rows" in refusal("evaluate", "model.pt", "data", "-o", "measured.rules")

    joined = pd.concat(pd.DataFrame({"take": take, "v": hum(take, whine=0.5)}) for take in range(40, 44))
    joined.to_csv("joined.csv", index=False)
    assert answers("model.pt", "joined.csv", "--group", "take")["alarm"].equals(found["alarm"])
    tsk_edge.export(tsk_edge.load("model.pt"), "model.onnx")
    stream, pushed = tsk_edge.Predictor("model.onnx").stream(), []
    for _, samples in joined.groupby("take"):
        stream.restart()
        pushed += filter(None, (stream.push([value]) for value in samples["v"]))
    assert [(each.anomaly, each.alarm, each.why) for each in pushed] == list(map(tuple, found.values[:, -3:]))
    np.testing.assert_allclose([each.score for each in pushed], found["score"], rtol=1e-3)


def test_the_alarm_of_a_table_counts_across_batches_and_for_each_group(rng):
    table = pd.DataFrame({"unit": rng.choice(["a", "b"], 40_000), "v": rng.choice([0.5, -3.0], 40_000, p=[0.9, 0.1])})
    table.to_csv("log.csv", index=False)
    found, flags = answers(by_hand((2, 3)), "log.csv"), (table["v"] < 0).tolist()
    np.testing.assert_allclose(found["score"], table["v"].abs())
    assert found["anomaly"].tolist() == flags and found["alarm"].tolist() == k_of_n(flags)
    assert ((found["why"] != "") == flags).all()
    by_unit = answers("hand.pt", "-", "--group", "unit", stdin=table[:300].to_csv(index=False))
    for _, rows in by_unit.groupby(table["unit"]):
        assert rows["alarm"].tolist() == k_of_n(rows["anomaly"].tolist())


def test_interleaved_devices_have_alarms_of_their_own():
    def log(whines):
        channels = np.column_stack([hum(seed, 1600, whine) for seed, whine in enumerate(whines)])
        return pd.DataFrame({"device": ["a", "b"] * 1600, "v": channels.ravel()})

    log([0, 0]).to_csv("normal.csv", index=False)
    log([0, 1])[:640].to_csv("later.csv", index=False)
    trained("normal.csv", "--window", "32", "--statistics", "deviation,step", "--alarm", "2/3")
    found = answers("model.pt", "later.csv")
    assert found.groupby("device")["anomaly"].mean().round().tolist() == [0, 1]
    for _, rows in found.groupby("device"):
        assert rows["alarm"].tolist() == k_of_n(rows["anomaly"].tolist())


def test_a_bad_row_is_an_anomaly_with_no_score():
    Path("log.csv").write_text("v\n0.5\noops\n2\n")
    found = answers(by_hand(), "log.csv", "--flag-bad-rows")
    assert list(found) == ["score", "anomaly", "why", "problem"]
    assert found["anomaly"].tolist() == [0, 1, 1] and found["score"].tolist() == ["0.5", "", "2"]


# Features, and Pipelines


def test_a_whine_is_heard_with_no_faults_to_choose_by():
    """It lies within the top octave, beside a louder tone, and hardly changes the deviation."""
    rng, steps = np.random.default_rng(0), np.arange(12_000)

    def machine(whine):
        tone = np.repeat(rng.uniform(0.8, 1.2, 12), 1000) * np.sin(1.7 * steps)
        return pd.DataFrame({"v": tone + whine * np.sin(2.8 * steps) + rng.normal(0, 0.1, len(steps))})

    machine(0).to_csv("normal.csv", index=False)
    machine(0.15).to_csv("whine.csv", index=False)
    machine(0).to_csv("later.csv", index=False)
    aucs = {}
    for name, options in {"default": [], "octaves": ["--statistics", "motion"]}.items():
        trained("normal.csv", "--window", "256", *options)
        aucs[name] = json.loads(cli("evaluate", "model.pt", "later.csv", "--faults", "whine.csv", "--json").stdout)[
            "auc"
        ]
    assert aucs["default"] > 0.95 and aucs["octaves"] < 0.85


def test_faults_choose_features_that_show_them_and_the_figure_says_so():
    """They are the normal swell played backwards, which no statistic of a whole window can tell."""
    rng = np.random.default_rng(0)
    swells = np.linspace(-1, 1, 32)[:, None] + rng.normal(0, 0.1, (70, 32, 1))
    np.savez("swells.npz", X=np.vstack([swells[:50], swells[50:, ::-1]]), y=["good"] * 50 + ["bad"] * 20)
    report, notes = trained("swells.npz", "--window", "32")
    assert "Features: gesture" in notes and "faults also chose" in report["measured_by"]
    assert report["quality"]["caught"] == 1


def test_clips_that_swell_and_fade_are_cut_into_slices():
    rng = np.random.default_rng(0)
    np.save("knocks.npy", np.exp(-np.arange(64) / 10)[:, None] * rng.normal(size=(30, 64, 1)))
    np.save("hums.npy", rng.normal(size=(30, 64, 1)))
    assert "Features: gesture" in trained("knocks.npy", "--clips")[1]
    assert "Features: broad" in trained("hums.npy", "--clips")[1]


def test_a_tight_budget_gets_cheaper_features():
    write_hums("data", range(1), n_samples=3000)
    _, notes = trained("data", "--window", "128", "--max-instructions", "8000")
    assert "bands" not in notes and "broad" not in notes
    rule_base = tsk_edge.load("model.pt").rule_base_
    assert Cost.of(rule_base).instructions <= 8000 and len(rule_base.modes.features) > 1


@pytest.mark.parametrize("name", ["windows", "scaled windows", "lags", "clips", "spectra", "scaler"])
def test_pipelines_fit_without_y(name):
    stream, clips = hum(0, 2000)[:, None], [hum(seed, 40 + seed) for seed in range(40)]
    spectra = np.linspace(1, 2, 12) ** 2 + np.random.default_rng(0).normal(0, 0.01, (80, 12))
    windows, loud = Windows(32, statistics=["deviation", "step"]), 3 * stream[:200]
    steps, X, faults = {
        "windows": ([windows], stream, loud),
        "scaled windows": ([windows, StandardScaler()], stream, loud),
        "lags": ([Lags(3)], stream, loud + 9),
        "clips": ([Clips(statistics=["deviation", "step"])], clips, [3 * clip for clip in clips]),
        "spectra": ([SNV(), SavitzkyGolay(5)], spectra, spectra[:, ::-1]),
        "scaler": ([StandardScaler()], pump(), pump(heat=30)),
    }[name]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "left out")
        pipeline = make_pipeline(*steps, tsk_edge.TSKAnomalyDetector(max_rules=2, random_state=0)).fit(X)
    assert pipeline[-1].validation_.startswith("rows at random" if name in ("spectra", "scaler") else "later periods")
    assert (pipeline.predict(X) == 1).mean() > 0.9 and (pipeline.predict(faults) == -1).all()
    tsk_edge.save(pipeline, "model.pt")
    tsk_edge.export(pipeline, "model.onnx")
    for model in (tsk_edge.load("model.pt"), tsk_edge.Predictor("model.onnx")):
        np.testing.assert_allclose(model.score_samples(X), pipeline.score_samples(X), rtol=1e-3, atol=1e-3)


def test_windows_are_cut_by_recording_without_y():
    windows = Windows(32, statistics="deviation")
    cut = windows.cut(np.concatenate([hum(seed) for seed in range(20)])[:, None], groups=np.repeat(range(20), 96))
    pipeline = make_pipeline(windows, tsk_edge.TSKAnomalyDetector(false_alarms=0.2, max_rules=1))
    pipeline.fit(cut.X, tskanomalydetector__groups=cut.groups)
    assert len(cut.X) == 100 and pipeline[-1].validation_.startswith("whole groups")


def test_evaluate_says_when_recordings_are_too_short_for_the_alarm():
    write_hums("normal", range(30))
    trained("normal", "--window", "96", "--statistics", "deviation", "--alarm", "2/3", "-o", "model.pt")
    assert "the longest has 1 window" in cli("evaluate", "model.pt", "normal").stderr


def test_adapt_gives_a_detector_the_normal_of_another_unit():
    for name, table in {"factory": pump(), "unit": pump(seed=1, heat=30), "later": pump(seed=2, heat=30)}.items():
        table.to_csv(f"{name}.csv", index=False)
    trained("factory.csv", "-o", "model.pt")
    cli("export", "model.pt")
    cli("adapt", "model.onnx", "unit.csv", "-o", "both.onnx")
    cli("adapt", "model.onnx", "unit.csv", "--forget", "-o", "own.onnx")
    assert "own.onnx is an ONNX file" in refusal("export", "own.onnx", "-o", "own.c")
    for model, expected in {"model": [0, 1], "both": [0, 0], "own": [1, 0]}.items():
        shares = [answers(f"{model}.onnx", data).anomaly.mean() for data in ("factory.csv", "later.csv")]
        assert shares == pytest.approx(expected, abs=0.04)
