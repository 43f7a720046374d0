"""What no rule reads cannot stop an answer, and leaves no word in any file."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, cli
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

import tsk_edge
from tsk_edge import Predictor, SparseTSKClassifier
from tsk_edge.runtimes.server.answers import answer_records

RNG = np.random.default_rng(0)
NAMES = [f"zq{word}" for word in ("ash", "elm", "fir", "oak")]
PEOPLE = pd.DataFrame({"name": RNG.choice(NAMES, 200), "pay": RNG.normal(5e4, 9e3, 200), "sugar": RNG.random(200)})
IS_SICK = PEOPLE.sugar > 0.6


def in_every_format(model):
    tsk_edge.save(model, "model.pt")
    for name, options in [("model.onnx", {}), ("floats.c", {}), ("fixed.c", {"arithmetic": "fixed"}), ("lib.zip", {})]:
        tsk_edge.export(model, name, **options)
    cli("inspect", "model.onnx", "--html", "report.html")
    return b"".join(path.read_bytes() for path in Path().iterdir())


@pytest.mark.parametrize("encoder", [None, OneHotEncoder(), OrdinalEncoder()], ids=str)
def test_no_file_holds_a_word_of_an_unread_column(encoder):
    model = SparseTSKClassifier(max_features=1, max_rules=2, cv=2, random_state=0)
    if encoder is not None:
        model = make_pipeline(make_column_transformer((encoder, ["name"]), remainder="passthrough"), model)
    content = in_every_format(model.fit(PEOPLE, IS_SICK))
    assert b"sugar" in content and not [name for name in NAMES if name.encode() in content]
    strangers = PEOPLE.assign(name="someone new", pay=np.nan)
    for opened in (tsk_edge.load("model.pt"), Predictor("model.onnx")):
        assert (opened.predict(strangers) == model.predict(PEOPLE)).all()


def test_anything_may_stand_in_an_unread_column():
    model = SparseTSKClassifier(max_features=1, random_state=0).fit(PEOPLE, IS_SICK)
    tsk_edge.export(model, "model.onnx")
    predictor, expected = Predictor("model.onnx"), model.predict(PEOPLE[:4]).tolist()
    odd = PEOPLE[:4].assign(name=["?", None, 7, "new"], pay=["ERR", np.inf, None, 1e300])
    numbers = np.column_stack([[np.nan, np.inf, -1, 99]] * 2 + [odd.sugar])
    for rows in (odd, odd.to_numpy(), numbers):
        assert model.predict(rows).tolist() == predictor.predict(rows).tolist() == expected
    assert predictor.run(numbers)["class_index"].tolist() == expected and not predictor.unfamiliar(numbers).any()
    for text, header in ((odd.to_csv(index=False), "--header"), (odd.to_csv(index=False, header=False), "--no-header")):
        assert (
            pd.read_csv(io.StringIO(cli("predict", "model.onnx", "-", header, stdin=text).stdout)).prediction.tolist()
            == expected
        )
    served = json.loads(answer_records(predictor, odd.to_json(orient="records").encode()).body)
    assert [row["prediction"] for row in served] == expected
    tsk_edge.export(model, "fixed.c", arithmetic="fixed", data=numbers, min_agreement=1)
    assert tsk_edge.export(model, "floats.c", data=numbers).parity.same_labels


def test_a_constant_column_of_a_model_that_reads_all_is_unread_too():
    X = np.column_stack([RNG.random(60), np.full(60, 3.0), RNG.random(60)])
    model = tsk_edge.AYATSKRegressor(epochs=5, intervals=False).fit(X, X[:, 0])
    holes = X * [1, np.nan, 1]
    for name, options in [("model.onnx", {}), ("floats.c", {}), ("fixed.c", {"arithmetic": "fixed"})]:
        tsk_edge.export(model, name, data=holes, **options)
    np.testing.assert_allclose(tsk_edge.Predictor("model.onnx").predict(holes), model.predict(X), atol=1e-5)


@pytest.mark.parametrize("options", ["--window 16", "--lags 2"])
def test_a_gap_in_an_unread_channel_does_not_end_a_stream(options):
    loud = np.arange(1280) // 320 % 2
    frame = pd.DataFrame({"spare": RNG.normal(size=1280), "a": RNG.normal(3 * loud, 0.3), "state": loud})
    frame.to_csv("data.csv", index=False)
    small = "--max-features", 1, "--max-rules", 2, "--set", "cv=2"
    cli("train", "data.csv", "--target", "state", *small, "--folds", "0", *options.split())
    cli("export", "model.pt")
    torn = frame.assign(spare=frame.spare.where(frame.index % 7 > 0))
    whole = cli("predict", "model.onnx", "data.csv").stdout
    assert cli("predict", "model.onnx", "-", stdin=torn.to_csv(index=False)).stdout == whole
    stream = Predictor("model.onnx").stream()
    assert sum(stream.push(sample) is not None for sample in torn[["spare", "a"]].to_numpy()) == whole.count("\n") - 1
    for name, more in [("model.onnx", {}), ("floats.c", {}), ("fixed.c", {"arithmetic": "fixed"})]:
        tsk_edge.export("model.pt", name, data=torn, **more)


def test_the_graph_of_an_older_file_gets_a_stand_in():
    path = ROOT / "tests" / "formats" / "v2" / "sparse-classifier.onnx"
    predictor = Predictor(path)
    [unread, *_] = predictor.summary().as_data()["unread_columns"]
    rows = np.array([[2.0, 0, 0], [8, 0, 1]])
    holes = np.where(np.array(predictor.feature_names_in_) == unread, np.nan, rows)
    assert (predictor.predict(holes) == predictor.predict(rows)).all()
