"""Risk, the ROC curve and recall speak of one class."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from helpers import cli
from sklearn.metrics import roc_curve

import tsk_edge

RNG = np.random.default_rng(0)
LOANS = pd.DataFrame({"debt": RNG.random(600)})
FAILS = RNG.random(600) < np.where(LOANS.debt > 0.7, 0.7, 0.05)


@pytest.mark.parametrize(
    "options, positive",
    [("", "bad"), ("--positive bad", "bad"), ("--recall 0.8", "bad"), ("--positive good", "good")],
)
def test_risk_and_the_roc_curve_are_those_of_the_named_class(options, positive):
    frame = LOANS.assign(y=np.where(FAILS, "bad", "good"))
    frame.to_csv("data.csv", index=False)
    cli("train", "data.csv", "--target", "y", "--max-terms", "0", "--max-rules", "2", "--folds", "2", *options.split())
    cli("export", "model.pt")
    text = cli("inspect", "model.onnx", "--rules").stdout
    assert f"those of {positive} rather" in text and re.search(f"positive class +{positive}", text)
    risks = dict(re.findall(r"(above|below) [\d.]+ THEN risk ([\d.]+)%", text))
    assert float(risks["above"]) == pytest.approx(100 * (frame.y[frame.debt > 0.7] == positive).mean(), abs=4)
    assert sorted(map(float, risks.values())) == list(map(float, risks.values()))

    quality, model = (
        json.loads(cli("evaluate", "model.onnx", "data.csv", "--json").stdout),
        tsk_edge.Predictor("model.onnx"),
    )
    scores = model.predict_proba(frame)[:, model.classes_.tolist().index(positive)]
    curve = np.column_stack(roc_curve(frame.y == positive, scores, drop_intermediate=False)[:2])
    assert quality["positive"] == positive
    assert max(np.abs(curve - point).max(axis=1).min() for point in quality["roc"]) < 1e-3


def test_log_odds_are_those_of_the_named_class():
    for positive, sign in (("bad", "+"), ("good", "-")):
        model = tsk_edge.SparseTSKClassifier(max_rules=1, positive=positive).fit(LOANS, np.where(FAILS, "bad", "good"))
        assert re.search(rf"log-odds = \S+ \{sign} [\d.]+ \* \(debt", str(model.rules()))
