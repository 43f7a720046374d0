"""What a request may ask for, and the drift metrics, through the handlers of both protocols in this process."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from signal_zoo import two_contents, waved

import tsk_edge
from tsk_edge import DriftMonitor, Predictor, TskEdgeError, limits
from tsk_edge.runtimes.server import answers
from tsk_edge.runtimes.server.answers import answer_records
from tsk_edge.runtimes.server.drift_metrics import DriftMetrics
from tsk_edge.runtimes.server.inference import NeedsTime
from tsk_edge.runtimes.server.metrics import Metrics
from tsk_edge.runtimes.server.models import ServedModel
from tsk_edge.runtimes.server.protocol import answer_tensors

ODD_NAME = 'load "a"} 1\n\\'
_RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"material": _RNG.choice(["brass", "steel"], 300), ODD_NAME: _RNG.normal(5, 1, 300)})
RECORDS = TABLE.to_dict("records")
BAD = [{"material": "tin", ODD_NAME: 1}, {"material": "brass"}, {"material": "brass", ODD_NAME: None}, 7, [], {}]


@pytest.fixture(scope="module")
def predictor(tmp_path_factory):
    path, wear = tmp_path_factory.mktemp("options") / "m.onnx", TABLE[ODD_NAME] * (1 + (TABLE.material == "steel"))
    tsk_edge.export(tsk_edge.HTSKRegressor(epochs=5, random_state=0).fit(TABLE, wear), path)
    return Predictor(path)


def ask(predictor, records, query="", **options):
    return json.loads(answer_records(predictor, json.dumps(records).encode(), query.encode(), **options).body)


def infer(predictor, X, options=None, **parameters):
    X = np.asarray(X)
    inputs = [{"name": "X", "shape": X.shape, "datatype": "FP64", "data": X.tolist()}]
    body = json.dumps({"inputs": inputs, "parameters": parameters}).encode()
    outputs = json.loads(answer_tensors("m", predictor, body, None, **options or {}).body)["outputs"]
    return {output["name"]: output["data"] for output in outputs}


@given(kinds=st.lists(st.integers(-6, len(BAD) - 1), max_size=14))
def test_any_bad_records_are_flagged_and_the_others_answered_as_alone(kinds, predictor):
    records, monitor = [RECORDS[kind] if kind < 0 else BAD[kind] for kind in kinds], DriftMonitor(predictor)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(answers, "_RECORDS_AT_ONCE", 5)
        found = ask(predictor, records, "flag_bad_rows=true", monitor=monitor)
    usual = ask(predictor, RECORDS[0])
    for row, (kind, answer) in enumerate(zip(kinds, found, strict=True)):
        if kind < 0:
            assert answer["prediction"] == pytest.approx(ask(predictor, RECORDS[kind])["prediction"], rel=1e-5)
            assert answer.keys() == usual.keys()
        else:
            assert answer.pop("problem").startswith((f"row {row}:", f"row {row},")) and answer.keys() == usual.keys()
            assert (answer["prediction"], answer["interval"], answer["unfamiliar"]) == (None, None, True)
    assert monitor.report().rows_seen == monitor.report().rows == sum(kind < 0 for kind in kinds)


def test_bad_rows_of_a_tensor_are_flagged_and_not_explained(predictor):
    X = [[0, 5.0], [9, 5.0], [1, 4.0], [1, None]]
    found = infer(predictor, X, flag_bad_rows=True, explain=True)
    assert found["prediction"][::2] == pytest.approx(predictor.predict(X[::2])) and found["problem"][::2] == ["", ""]
    assert found["prediction"][1::2] == found["novelty"][1::2] == [None, None] and found["unfamiliar"][1::2] == [1, 1]
    assert "row 1, column 'material'" in found["problem"][1] and "missing" in found["problem"][3]
    assert json.loads(found["explanation"][2]) == predictor.explain(X[2]).row() and found["explanation"][1] == ""
    assert infer(predictor, X[1::2], flag_bad_rows=True)["interval"] == [None] * 4


@pytest.mark.slow
def test_clips_and_several_targets_are_explained_flagged_and_watched():
    for fit in (waved, two_contents):
        pipeline, X = fit()
        tsk_edge.export(pipeline, "model.onnx")
        predictor = Predictor("model.onnx")
        names, monitor = predictor.rule_base_.raw_inputs.column_names, DriftMonitor(predictor)
        records = [dict(zip(names, row.T.tolist(), strict=True)) for row in X[:30]]
        bad, good = ask(predictor, [{}, records[1]], "explain&flag_bad_rows=1")
        assert bad["explanation"] is None and good["explanation"] == predictor.explain([X[1]]).row()
        ask(predictor, records, monitor=monitor)
        infer(predictor, X[0][None], {"monitor": monitor})
        assert monitor.report() == DriftMonitor(predictor).update([*X[:30], X[0]]).report()


def test_much_work_leaves_the_quick_lane_and_has_limits(predictor, monkeypatch):
    assert len(ask(predictor, RECORDS[:2], "flag_bad_rows=true&explain=false", has_time=False)) == 2
    for records, query in ((RECORDS[0], "explain=true"), (BAD, "flag_bad_rows=true")):
        with pytest.raises(NeedsTime):
            ask(predictor, records, query, has_time=False)
    with pytest.raises(TskEdgeError, match="too many rows to explain"):
        ask(predictor, RECORDS[:101], "explain=true")
    monkeypatch.setattr(limits, "REQUEST_BAD_ROWS", 5)
    monkeypatch.setattr(answers, "_RECORDS_AT_ONCE", 5)
    monitor = DriftMonitor(predictor)
    for query, cause in (("flag_bad_rows=true", "too many bad rows"), ("", "row 20, column 'material'")):
        with pytest.raises(TskEdgeError, match=cause):
            ask(predictor, RECORDS[:20] + BAD[:1] * 6, query, monitor=monitor)
    assert monitor.report().rows_seen == 0


def test_drift_metrics_keep_names_as_text_and_begin_anew_with_a_new_file(predictor):
    Path("m.onnx").write_bytes(predictor.file.content)
    served, registry = ServedModel(Path("m.onnx")), CollectorRegistry()
    registry.register(DriftMetrics({"m": served}))

    def scrape():
        families = text_string_to_metric_families(generate_latest(registry).decode())
        labels = "kind", "name", "sha256"
        return {(s.name, *filter(None, map(s.labels.get, labels))): s.value for f in families for s in f.samples}

    assert scrape()["tsk_edge_drifted_signals", "feature"] == scrape()[("tsk_edge_drift_rows",)] == 0
    shifted = TABLE.assign(**{ODD_NAME: TABLE[ODD_NAME] + 2})
    ask(served.predictor, shifted.to_dict("records"), monitor=served.loaded.monitor)
    found, series = scrape(), ("feature", ODD_NAME.replace("\n", "\\n"))
    assert found["tsk_edge_drifted_signals", "feature"] == 1 and found[("tsk_edge_drift_rows",)] == 200
    assert found[("tsk_edge_drift_recent", *series)] == pytest.approx(shifted[ODD_NAME][-200:].mean(), abs=0.01)
    assert found[("tsk_edge_drift_shift", *series)] == pytest.approx(2, abs=0.2)
    assert found[("tsk_edge_drift_score", *series)] > 1 > found["tsk_edge_drift_score", "category", "material is steel"]

    model = tsk_edge.HTSKRegressor(epochs=1, intervals=False, random_state=0)
    tsk_edge.export(model.fit(shifted, shifted[ODD_NAME].to_numpy()), "m.onnx")
    served.refresh(Metrics())
    assert scrape()[("tsk_edge_drift_rows",)] == 0 and ("tsk_edge_model_info", predictor.file.checksum) not in scrape()
    ask(served.predictor, shifted.to_dict("records"), monitor=served.loaded.monitor)
    assert scrape()["tsk_edge_drifted_signals", "feature"] == 0
    assert ServedModel(Path("m.onnx"), drift_window=0).loaded.monitor is None


def test_an_anomaly_detector_is_served_and_watched():
    tsk_edge.export(tsk_edge.TSKAnomalyDetector(random_state=0).fit(TABLE), "m.onnx")
    served = ServedModel(Path("m.onnx"))
    predictor, monitor, *_ = served.loaded
    odd = {"material": "brass", ODD_NAME: 50}
    normal, fault, bad = ask(predictor, [odd | {ODD_NAME: 5}, odd, {}], "flag_bad_rows")
    assert [answer["anomaly"] for answer in (normal, fault, bad)] == [False, True, None] and bad["unfamiliar"]
    assert ask(predictor, odd, "explain")["explanation"] == predictor.explain(odd).row()
    assert infer(predictor, [[0, 5], [0, None]], flag_bad_rows=True)["score"] == [normal["score"], None]

    fresh = TABLE.assign(**{ODD_NAME: np.random.default_rng(1).normal(5, 1, 300)})
    ask(predictor, fresh.to_dict("records"), monitor=monitor)
    assert monitor.report().signals and not monitor.report().drifted and not monitor.notes
    ask(predictor, fresh.assign(**{ODD_NAME: fresh[ODD_NAME] + 4}).to_dict("records"), monitor=monitor)
    drifted = {each.label for each in monitor.report().drifted}
    assert {f"feature {ODD_NAME}", "answer score", "unfamiliar rows"} <= drifted
