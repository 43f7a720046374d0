"""The unfamiliar flag, intervals and decision thresholds, in every back end."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from c_programs import SANITIZED, STRICT
from helpers import ROOT, cli, public_data, refusal, run, tool
from sklearn.datasets import load_breast_cancer, make_friedman1
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import FixedThresholdClassifier, ShuffleSplit, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from zoo import CLASSIFIERS, REGRESSORS, fitted, with_known

import tsk_edge
from tsk_edge import AYATSKClassifier, AYATSKRegressor, Predictor, SparseTSKRegressor, TskEdgeError
from tsk_edge.runtimes.parity import PROBABILITY_TOLERANCE

MAIN = """
#include <stdio.h>
#include "model.h"
int main(void) {
    model_input_t x[MODEL_N_FEATURES];
    model_output_t out[MODEL_N_OUTPUTS + 1];
    FILE *rows = fopen("rows.bin", "rb");
    while (fread(x, sizeof x, 1, rows) == 1) { %s }
    return fclose(rows);
}
"""


def from_c(model, X, statements):
    """What the statements print for each row x."""
    np.asarray(X).astype(tsk_edge.export(model, "model.c").precision.input).tofile("rows.bin")
    Path("main.c").write_text(MAIN % statements)
    run(tool("gcc"), *STRICT, *SANITIZED, "main.c", "model.c", "-lm", "-o", "main")
    return np.loadtxt(io.StringIO(run("./main")))


def plant(n_rows, seed):
    """Six sensors that follow three causes."""
    rng = np.random.default_rng(seed)
    causes = rng.standard_normal((n_rows, 3))
    X = 50 + 5 * causes[:, [0, 0, 1, 1, 2, 2]] + 0.3 * rng.standard_normal((n_rows, 6))
    return X, (X - 50) @ [1, -0.9, 0.5, -0.6, 0.7, -0.6]


@pytest.mark.parametrize("estimator", [*CLASSIFIERS, *REGRESSORS])
@pytest.mark.slow
def test_faults_are_flagged_and_ordinary_rows_are_not(estimator):
    (X, y), (new_X, _) = plant(600, seed=0), plant(2000, seed=1)
    model = with_known(estimator, random_state=0, epochs=30, max_rules=2).fit(
        X, y > 0 if estimator in CLASSIFIERS else y
    )
    dead, saturated, unrelated = new_X[:50].copy(), new_X[:50].copy(), new_X[:50].copy()
    dead[:, 0], saturated[:, 0] = 0, 65535
    unrelated[:, :2] = [44, 56]
    rows = np.vstack([new_X, dead, saturated, unrelated])
    tsk_edge.export(model, "model.onnx")
    predictor = Predictor("model.onnx")
    assert not predictor.out_of_range(unrelated).any()
    written = pd.read_csv(
        io.StringIO(cli("predict", "model.onnx", "-", stdin=pd.DataFrame(rows).to_csv(index=False)).stdout)
    )
    in_c = from_c(model, rows, '(void)out; printf("%d %g\\n", model_unfamiliar(x), model_novelty(x));')
    assert written.columns[-1] == "unfamiliar"
    for flags in (model.unfamiliar(rows), predictor.unfamiliar(rows), written.unfamiliar, in_c[:, 0]):
        assert np.mean(flags[:2000]) <= 0.03 and np.all(flags[2000:])
    np.testing.assert_allclose([in_c[:, 1], predictor.novelty(rows)], [model.novelty(rows)] * 2, rtol=1e-3)


def test_novelty_is_the_mahalanobis_distance():
    (X, y), (new_X, _) = plant(5000, seed=0), plant(200, seed=1)
    offsets = 2 * (new_X - 50) + 50 - X.mean(axis=0)
    distances = np.sqrt(np.einsum("ni,ij,nj->n", offsets, np.linalg.inv(np.cov(X.T)), offsets))
    rule_base = AYATSKRegressor(epochs=1).fit(X, y).rule_base_
    ratios = rule_base.familiarity.novelty(rule_base.inputs.transform(offsets + X.mean(axis=0))) / distances
    np.testing.assert_allclose(ratios, ratios.mean(), rtol=0.02)


@pytest.mark.parametrize("regressor", REGRESSORS)
@pytest.mark.slow
def test_flat_and_reversed_spectra_are_flagged(regressor):
    meats = pd.read_csv(public_data("meats.csv"))
    X = meats.drop(columns=["water", "fat", "protein"]).to_numpy()
    model = with_known(regressor, random_state=0, max_rules=4, intervals=False).fit(X[:172], meats.fat[:172])
    assert model.unfamiliar(X[172:]).mean() < 0.03 and model.unfamiliar(X[172:, ::-1]).all()
    assert model.unfamiliar(X[172:].mean(axis=1, keepdims=True) * np.ones(100)).all()


@pytest.mark.parametrize("classifier", CLASSIFIERS)
@pytest.mark.slow
def test_among_thousands_of_genes_one_wild_value_is_flagged(classifier):
    with np.load(public_data("colon.npz")) as data:
        X, y = data["X"], data["y"]
    model = with_known(classifier, random_state=0, epochs=10).fit(X[:50], y[:50])
    read = model.rule_base_.features_that_count[:5]  # in a wide model, most of these are not in its summary
    rows = np.vstack([X[50:], X[: len(read)] + 65535 * np.eye(2000)[read]])
    tsk_edge.export(model, "model.onnx")
    in_c = from_c(model, rows, '(void)out; printf("%d\\n", model_unfamiliar(x));')
    for flags in (model.unfamiliar(rows), Predictor("model.onnx").unfamiliar(rows), in_c):
        assert flags[:12].sum() <= 1 and flags[12:].all()


def test_one_outlier_in_training_does_not_blunt_the_flag():
    X, y = plant(60, seed=0)
    X[0, 0] = 1e6
    assert SparseTSKRegressor(max_rules=1, random_state=0).fit(X, y).unfamiliar([[0.0] * 6]).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_dead_sensor_is_flagged_though_few_subjects_differ_widely(seed):
    rng, subjects = np.random.default_rng(seed), np.arange(6).repeat(30)
    X = 100 + 10 * rng.standard_normal((6, 6))[subjects] + rng.standard_normal((180, 6))
    model = AYATSKRegressor(epochs=1, intervals=False).fit(X, X.sum(axis=1), groups=subjects)
    assert model.unfamiliar(X * [0, 1, 1, 1, 1, 1]).all() and not model.unfamiliar(X).any()


def test_rows_that_are_held_out_again_vouch_for_no_more_coverage():
    X, y = plant(12, seed=0)
    with pytest.raises(TskEdgeError, match="too few rows"):
        SparseTSKRegressor(max_rules=1, cv=ShuffleSplit(20, test_size=6)).fit(X, y).predict_interval(X, 0.99)


def test_the_ranges_leave_the_ranking_of_rows_inside_them_alone():
    X, y = plant(600, seed=0)
    rule_base = AYATSKRegressor(epochs=1, intervals=False).fit(X, y).rule_base_
    np.testing.assert_allclose(rule_base.novelty(X), rule_base.familiarity.novelty(rule_base.inputs.transform(X)))


def test_a_dead_sensor_is_flagged_where_zero_is_only_a_little_out_of_range():
    X = np.random.default_rng(0).uniform(280, 1680, (200, 1))
    assert SparseTSKRegressor(max_rules=1, random_state=0).fit(X, X[:, 0]).unfamiliar([[0], [270]]).tolist() == [
        True,
        False,
    ]


def test_older_files_go_by_their_ranges():
    old = ROOT / "tests" / "formats" / "v1" / "ayatsk-regressor"
    model, rows = tsk_edge.load(old.with_suffix(".pt")), np.array([[5, 0], [5, 900], [-9, 0], [10, 0]], float)
    tsk_edge.export(model, "model.onnx")
    found = [
        source.unfamiliar(rows) for source in (model, Predictor(old.with_suffix(".onnx")), Predictor("model.onnx"))
    ]
    found.append(from_c(model, rows, '(void)out; printf("%d\\n", model_unfamiliar(x));'))
    np.testing.assert_array_equal(found, [[False, True, True, False]] * 4)
    assert "has no intervals" in refusal("predict", "model.onnx", "-", "--interval", "0.9", stdin="a,b\n5,0\n")


@pytest.mark.parametrize("regressor", REGRESSORS)
@pytest.mark.slow
def test_intervals_cover_new_rows_in_every_back_end(regressor):
    covered = []
    for seed in range(12):  # a fit's coverage has a deviation of 4 points, and the promise is on average
        X, y = make_friedman1(4000, 6, noise=1, random_state=seed)
        model = with_known(regressor, random_state=seed, max_rules=4, epochs=40).fit(X[:700], y[:700])
        intervals = [model.predict_interval(X[700:], coverage).T for coverage in (0.83, 0.9, 0.95)]
        covered.append([np.mean((lower <= y[700:]) & (y[700:] <= upper)) for lower, upper in intervals])
    assert np.mean(covered, axis=0) == pytest.approx([0.83, 0.9, 0.95], abs=0.03)
    tsk_edge.export(model, "model.onnx")
    text = cli(
        "predict", "model.onnx", "-", "--interval", "0.83", stdin=pd.DataFrame(X[:20]).to_csv(index=False)
    ).stdout
    in_c = from_c(model, X[:20], 'model_predict_interval(x, 0.83f, out); printf("%g %g\\n", out[0], out[1]);')
    for found in (
        Predictor("model.onnx").predict_interval(X[:20], 0.83),
        pd.read_csv(io.StringIO(text))[["lower", "upper"]],
        in_c,
    ):
        np.testing.assert_allclose(found, model.predict_interval(X[:20], 0.83), atol=1e-3)


def test_a_coverage_that_the_rows_cannot_vouch_for_is_refused():
    model, X, _ = fitted("ayatsk-regressor-d2")
    for coverage, message in ((0.99, "too few rows for a coverage above 0.975"), (90, "between 0 and 1")):
        with pytest.raises(TskEdgeError, match=message):
            model.predict_interval(X, coverage)
    assert from_c(model, X[:2], 'printf("%d\\n", model_predict_interval(x, 0.99f, out));').tolist() == [-1, -1]


def threshold_classifiers(X, y):
    ours = AYATSKClassifier(epochs=20, random_state=0)
    return {
        "fixed": lambda: FixedThresholdClassifier(ours, threshold=0.05),
        "first class": lambda: FixedThresholdClassifier(ours, threshold=0.05, pos_label="benign"),
        "frozen": lambda: FixedThresholdClassifier(FrozenEstimator(ours.fit(X, y)), threshold=0.9),
        "tuned": lambda: TunedThresholdClassifierCV(
            make_pipeline(StandardScaler(), ours), scoring=make_scorer(fbeta_score, beta=3, pos_label="benign"), cv=2
        ),
        "last step": lambda: make_pipeline(StandardScaler(), FixedThresholdClassifier(ours, threshold=0.05)),
    }


@pytest.mark.parametrize("kind", threshold_classifiers(None, None))
def test_scikit_learns_threshold_classifiers_export(kind):
    X, y = load_breast_cancer(return_X_y=True)
    X, y = X[:, :6], np.array(["malignant", "benign"])[y]
    theirs = threshold_classifiers(X, y)[kind]().fit(X, y)
    assert (theirs.predict(X) != theirs.classes_[theirs.predict_proba(X).argmax(axis=1)]).any()
    tsk_edge.save(theirs, "model.pt")
    tsk_edge.export(theirs, "model.onnx")
    predictor, in_c = Predictor("model.onnx"), from_c(theirs, X, 'printf("%d\\n", model_predict(x, out));')
    by_index = [theirs.classes_[indices] for indices in (predictor.run(X)["class_index"], in_c.astype(int))]
    for found in (tsk_edge.load("model.pt").predict(X), predictor.predict(X), *by_index):
        np.testing.assert_array_equal(found, theirs.predict(X))
    np.testing.assert_allclose(predictor.predict_proba(X), theirs.predict_proba(X), atol=PROBABILITY_TOLERANCE)
