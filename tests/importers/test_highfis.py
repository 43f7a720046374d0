"""Against files that highFIS really writes, and its own predictions."""

import sys

import highfis
import numpy as np
import pandas as pd
import pytest
from helpers import answers_of, cli, refusal, run
from sklearn.datasets import load_wine
from sklearn.preprocessing import MinMaxScaler
from zoo import synthetic

import tsk_edge
from tsk_edge import Predictor

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]
RAW, CLASSES = load_wine(return_X_y=True)
SCALED = MinMaxScaler().fit_transform(RAW)
VARIANTS = {
    "AYATSK": [
        {},
        {"k": 10},
        {"consequent_batch_norm": True},
        {"mf_init": "kmeans", "sigma_scale": 4},
        {"mf_init": "fcm"},
    ],
    "MHTSK": [
        {},
        {"head_size": 4, "n_heads": 5, "consequent_batch_norm": True},
        {"head_size": 3, "rule_extraction": True},
    ],
}


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
@pytest.mark.parametrize("family, parameters", [(f, p) for f in VARIANTS for p in VARIANTS[f]], ids=str)
def test_an_import_gives_highfis_own_answers(family, task, parameters):
    y = np.array(["x", "y", "zz"])[CLASSES] if task == "Classifier" else CLASSES + SCALED[:, 0]
    theirs = getattr(highfis, family + task)(epochs=10, random_state=0, **parameters).fit(SCALED[::2], y[::2])
    theirs.save("theirs.pt")
    for options, X in (({"prescaled": True}, SCALED), ({"scale_from": RAW}, RAW)):
        tsk_edge.export("theirs.pt", "model.c", data=X, **options)
        tsk_edge.export("theirs.pt", "model.onnx", data=X, **options)
        ours = Predictor("model.onnx")
        np.testing.assert_allclose(answers_of(ours, X), answers_of(theirs, SCALED), atol=1e-4, rtol=0)
        if task == "Classifier":
            np.testing.assert_array_equal(ours.predict(X), theirs.predict(SCALED))


def test_a_wide_import_merges_its_coinciding_rules():
    X, _, y = synthetic(30, 1100)
    X = MinMaxScaler().fit_transform(X)
    theirs = highfis.MHTSKClassifier(epochs=3, n_heads=8, head_size=60, random_state=0).fit(X, y)
    theirs.save("theirs.pt")
    report = tsk_edge.export("theirs.pt", "model.onnx", prescaled=True)
    assert report.distinct_rules < report.rules == 24
    np.testing.assert_allclose(Predictor("model.onnx").predict_proba(X), theirs.predict_proba(X), atol=1e-4, rtol=0)


def test_the_command_asks_for_the_scaling_and_needs_no_highfis():
    frame = pd.DataFrame(RAW, columns=[f"f{i}" for i in range(13)])
    theirs = highfis.AYATSKClassifier(epochs=40).fit(pd.DataFrame(SCALED, columns=frame.columns), CLASSES)
    theirs.save("theirs.pt")
    frame[frame.columns[::-1]].assign(y=CLASSES).to_csv("train.csv", index=False)
    assert "--scale-from DATA" in refusal("export", "theirs.pt") and "--prescaled" in refusal("export", "theirs.pt")
    program = "import sys; sys.modules['highfis'] = None; from tsk_edge.cli import main; main()"
    run(sys.executable, "-c", program, "export", "theirs.pt", "--scale-from", "train.csv")
    np.testing.assert_array_equal(Predictor("theirs.onnx").predict(frame), theirs.predict(SCALED))
    cli("verify", "theirs.onnx", "--against", "theirs.pt", "--scale-from", "train.csv")
    assert "highFIS checkpoint" in refusal("inspect", "theirs.pt")
    cli("export", "theirs.pt", "--prescaled")
    assert "Rule 3" in cli("inspect", "theirs.onnx", "--rules", "--html", "report.html").stdout


def test_other_families_are_refused_by_name():
    highfis.HTSKClassifier(epochs=1).fit(SCALED, CLASSES).save("theirs.pt")
    assert "'HTSKClassifier'" in refusal("export", "theirs.pt", "--prescaled")
