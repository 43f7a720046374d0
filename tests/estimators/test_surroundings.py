"""Estimators among other code: Pipelines, other libraries' settings, little memory and absurd values."""

import subprocess
import sys

import numpy as np
import pytest
import sklearn
from helpers import run
from sklearn.datasets import load_diabetes, load_wine
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils.class_weight import compute_class_weight
from zoo import CLASSIFIERS, ESTIMATORS, synthetic, with_known

import tsk_edge
from tsk_edge import AYATSKRegressor, Predictor, TskEdgeError


@pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler, RobustScaler, MaxAbsScaler])
@pytest.mark.parametrize("load", [load_wine, load_diabetes], ids=["large units", "small units"])
def test_validation_rows_that_skipped_the_pipelines_steps_are_refused(scaler, load):
    X, y = load(return_X_y=True)
    with pytest.raises(TskEdgeError, match="transform_input"):
        Pipeline([("scale", scaler()), ("tsk", AYATSKRegressor())]).fit(
            X[::2], y[::2], tsk__X_val=X[1::2], tsk__y_val=y[1::2]
        )
    with sklearn.config_context(enable_metadata_routing=True):
        model = AYATSKRegressor(epochs=20, random_state=0).set_fit_request(X_val=True, y_val=True)
        pipeline = Pipeline([("scale", scaler()), ("tsk", model)], transform_input=["X_val"])
        pipeline.fit(X[::2], y[::2], X_val=X[1::2], y_val=y[1::2])
    alone = AYATSKRegressor(epochs=20, random_state=0).fit(X[::2], y[::2], X_val=X[1::2], y_val=y[1::2])
    assert pipeline.score(X, y) == pytest.approx(alone.score(X, y), abs=1e-3)


def test_validation_rows_from_a_later_period_are_taken():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(200), rng.standard_normal(200) + 6 * (np.arange(200) >= 150)])
    assert AYATSKRegressor(epochs=2).fit(X[:150], X[:150, 1], X_val=X[150:], y_val=X[150:, 1]).history_["val_loss"]


@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_balanced_classes_count_the_rows_weights(classifier):
    X, _, y = synthetic(90, 3)
    weights = np.where(y == 0, 8.0, 1.0)
    theirs = dict(enumerate(compute_class_weight("balanced", classes=np.arange(3), y=y, sample_weight=weights)))
    balanced, given = (
        with_known(classifier, epochs=9, max_rules=1, random_state=0, class_weight=class_weight).fit(X, y, weights)
        for class_weight in ("balanced", theirs)
    )
    np.testing.assert_allclose(balanced.predict_proba(X), given.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("estimator", ESTIMATORS.values())
@pytest.mark.slow
def test_everything_works_where_numpy_raises_on_underflow(estimator):
    X, _, y = synthetic(40, 3)
    far = np.vstack([X[:2] * 1e4, X[:1] * 1e-60])
    with np.errstate(all="raise"):
        model = with_known(estimator, epochs=9, max_rules=2, cv=2).fit(X, y)
        model.save("model.pt")
        tsk_edge.export("model.pt", "model.c", weights="float16", min_agreement=0)
        tsk_edge.export(model, "model.onnx", data=X)
        for version in (tsk_edge.load("model.pt"), Predictor("model.onnx")):
            assert len(version.predict(far)) == len(version.unfamiliar(far)) == len(version.rule_activation(far)) == 3
            assert version.explain(far).row() and str(version.rules()) and version.rules().as_data()
            assert str(version.summary()) and version.feature_importances_.any()
        assert np.geterr()["under"] == "raise"


@pytest.mark.parametrize(
    "value",
    [10**400, 2**63 - 1, 1e300, 1e-320, float("nan"), [1], {0: 1e308}, [([99], [1])]],
    ids=lambda value: str(value)[:9],
)
@pytest.mark.parametrize("classifier", CLASSIFIERS)
@pytest.mark.slow
def test_an_absurd_value_is_harmless_or_named(classifier, value):
    X, _, y = synthetic(12, 2)
    for name in classifier().get_params():
        try:
            model = with_known(classifier, epochs=1, max_rules=1, cv=2).set_params(**{name: value}).fit(X, y)
        except TskEdgeError as error:
            assert name in str(error) and len(str(error)) < 200
        else:
            assert np.isfinite(model.predict_proba(X)).all()


HUNGRY = """
import resource, sys, numpy as np, tsk_edge.families.htsk
from tsk_edge.cli import main
np.savez("data.npz", X=np.random.default_rng(0).random((20_000, 300), np.float32), y=np.arange(20_000) % 2)
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
main("train data.npz --model adptsk --set n_mfs=2000 --set batch_size=None --folds 0".split())
"""


@pytest.mark.slow
def test_torch_running_out_of_memory_gives_one_line():
    done = subprocess.run([sys.executable, "-c", HUNGRY], capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr and "not enough memory" in done.stderr


FORKING = """
import os, signal, sys, numpy as np
from tsk_edge import Predictor
predictor, X = Predictor("wine.onnx", threads=2), np.ones((5000, 13))
expected = predictor.results(X)["probabilities"]
for predicts in (False, True):
    if not (child := os.fork()):
        signal.alarm(30)
        sys.exit(predicts and not np.array_equal(predictor.results(X)["probabilities"], expected))
    assert os.waitpid(child, 0)[1] == 0
"""


def test_a_forked_child_of_a_predictor_with_threads_answers_and_ends(wine):
    run(sys.executable, "-c", FORKING)
