import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import ROOT, cli, public_data, refusal
from zoo import CORE, fitted

import tsk_edge
from tsk_edge import AYATSKClassifier, MHTSKClassifier, Predictor, TskEdgeError
from tsk_edge.exporters import targets


@pytest.mark.parametrize("case", [*CORE, "mhtsk-classifier-d10000"])
def test_the_file_keeps_its_contract(case, capfd):
    model, X, _ = fitted(case)
    model.save("model.pt")
    tsk_edge.export("model.pt", "model.onnx")
    tsk_edge.export(model, "again.onnx")
    content = Path("model.onnx").read_bytes()
    assert content == Path("again.onnx").read_bytes()
    assert os.getcwd().encode() not in content and str(ROOT).encode() not in content

    proto = onnx.load("model.onnx")
    onnx.checker.check_model(proto, full_check=True)
    assert (proto.ir_version, [(o.domain, o.version) for o in proto.opset_import]) == (8, [("", 17)])
    assert {"low", "high", "centres", "spreads", "weights", "biases"} <= {t.name for t in proto.graph.initializer}
    metadata = {entry.key: entry.value for entry in proto.metadata_props}
    assert (metadata["format_version"], json.loads(metadata["family"])) == ("3", case.rsplit("-", 2)[0])

    session = onnxruntime.InferenceSession("model.onnx")
    assert capfd.readouterr().err == ""
    assert [(i.name, i.type, i.shape) for i in session.get_inputs()] == [("X", "tensor(float)", ["rows", X.shape[1]])]
    rows = X[:4].astype(np.float32)
    read = np.flatnonzero(model.rule_base_.inputs.is_read)
    rows[1, read[0]], rows[2, read[-1]], rows[3, read[len(read) // 2]] = np.nan, np.inf, -np.inf
    outputs = dict(zip([o.name for o in session.get_outputs()], session.run(None, {"X": rows}), strict=True))
    if "classifier" in case:
        assert outputs.pop("class_index").tolist() == [model.predict_proba(X[:1]).argmax(), -1, -1, -1]
    values = outputs.pop("probabilities" if "classifier" in case else "prediction")
    assert outputs.pop("unfamiliar").tolist() == [False, True, True, True]
    np.testing.assert_allclose(outputs.pop("novelty"), [*model.novelty(X[:1]), *[np.nan] * 3], rtol=1e-3)
    assert not outputs and np.isfinite(values[0]).all() and np.isnan(values[1:]).all()


def test_unix_time_gets_float64():
    report = tsk_edge.export(fitted("ayatsk-regressor-time")[0], "model.onnx")
    assert (report.precision.input, report.precision.output) == ("float64", "float64")


@pytest.mark.parametrize("builder, name", [("build_onnx", "model.onnx"), ("build_c", "model.c")])
@pytest.mark.parametrize("case", CORE)
@pytest.mark.slow
def test_a_wrong_export_fails_and_leaves_the_old_file(case, builder, name, monkeypatch):
    build = getattr(targets, builder)

    def build_wrongly(rule_base, *rest):
        consequents = replace(rule_base.consequents, weights=rule_base.consequents.weights * 1.001)
        return build(replace(rule_base, consequents=consequents), *rest)

    monkeypatch.setattr(targets, builder, build_wrongly)
    Path(name).write_text("/* Written by tsk-edge */")
    with pytest.raises(TskEdgeError, match="disagrees with torch"):
        tsk_edge.export(fitted(case)[0], name)
    assert os.listdir() == [name] and Path(name).read_text() == "/* Written by tsk-edge */"


def test_a_header_of_the_users_own_is_not_replaced(wine):
    Path("wine.h").write_text("void drink(void);")
    assert "wine.h exists and is not C code from tsk-edge" in refusal("export", "wine.pt", "--format", "c")
    assert Path("wine.h").read_text() == "void drink(void);" and not Path("wine.c").exists()


def test_features_that_no_rule_reads_are_dropped():
    model, X, _ = fitted("mhtsk-classifier-extracted")
    tsk_edge.export(model, "model.onnx")
    assert Predictor("model.onnx").rule_base_.inputs.n_features == model.summary().as_data()["features_used"] < 400
    assert Predictor("model.onnx").n_features_in_ == X.shape[1]


@pytest.mark.parametrize("weights, tolerance", [("float16", 2e-3), ("int8", 5e-2)])
@pytest.mark.parametrize("case", [*CORE, "mhtsk-classifier-d10000"])
@pytest.mark.slow
def test_narrow_weights_report_the_true_change(case, weights, tolerance):
    model, X, _ = fitted(case)
    report = tsk_edge.export(model, "model.onnx", weights=weights, data=X, min_agreement=0)
    assert tsk_edge.export(model, "model.c", weights=weights, data=X, min_agreement=0).change == report.change
    method = "predict_proba" if "classifier" in case else "predict"
    change = np.abs(getattr(Predictor("model.onnx"), method)(X) - getattr(model, method)(X)).max()
    assert report.change.largest_difference == pytest.approx(change, abs=1e-4)
    assert 0 < change < tolerance * getattr(model.rule_base_.outputs.link, "target_scale", 1)
    stored = next(t for t in onnx.load("model.onnx").graph.initializer if t.name == "weights")
    assert onnx.numpy_helper.to_array(stored).dtype == weights


def test_narrow_weights_that_change_labels_are_refused():
    rng = np.random.default_rng(0)
    X = rng.random((300, 1)) + 1e-3 * rng.standard_normal((300, 3))  # only differences tell the class
    AYATSKClassifier(consequents="ridge", epochs=1).fit(X, X[:, 0] + 0.37 * X[:, 1] > 1.37 * X[:, 2]).save("model.pt")
    np.save("X.npy", X)
    assert "below the bound of 99.0%" in refusal("export", "model.pt", "--weights", "int8", "--data", "X.npy")
    assert not Path("model.onnx").exists()


@pytest.mark.slow
def test_leukemia_is_small():
    with np.load(public_data("leukemia.npz")) as data:
        model = MHTSKClassifier(random_state=0).fit(data["X"], data["y"])
    for weights, most in (("float32", 500_000), ("int8", 250_000)):
        assert tsk_edge.export(model, "model.onnx", weights=weights).files["model.onnx"] <= most
        assert tsk_edge.export(model, "model.c", weights=weights).flash_bytes <= most


def test_verify(ayatsk_wine):
    model, X, y = ayatsk_wine
    assert "is whole" in cli("verify", "wine.onnx").stdout
    report = json.loads(cli("verify", "wine.onnx", "--against", "wine.pt", "--data", "wine.csv", "--json").stdout)
    assert report["parity"]["rows"] > len(X) and report["parity"]["failed_rows"] == 0
    cli("export", "wine.pt", "--weights", "float16", "-o", "half.onnx")
    assert "narrow weights" in cli("verify", "half.onnx", "--against", "wine.pt").stdout
    AYATSKClassifier(epochs=model.epochs + 1).fit(X, y).save("other.pt")
    assert "disagrees with torch" in refusal("verify", "wine.onnx", "--against", "other.pt")
    AYATSKClassifier(epochs=1).fit(X, y == "barolo").save("other.pt")
    assert "differ in classes" in refusal("verify", "wine.onnx", "--against", "other.pt")


def test_bench(wine):
    report = json.loads(cli("bench", "wine.onnx", "--seconds", "0.05", "--json").stdout)
    assert 0 < report["p50_us"] <= report["p99_us"]
    assert min(report["load_ms"], report["rows_per_second"], report["peak_bytes"]) > 0
