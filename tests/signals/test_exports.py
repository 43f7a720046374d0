"""A front end gives the Pipeline's answers from raw input, in ONNX and in C."""

from pathlib import Path

import c_programs
import numpy as np
import pandas as pd
import pytest
from chemotools.derivative import SavitzkyGolay as TheirDerivative
from chemotools.scatter import StandardNormalVariate
from chemotools.smooth import SavitzkyGolayFilter
from helpers import answers_of, cli, run, tool
from microcontrollers import cortex_m4_stack
from signal_data import CHANNELS, RATE, plant, reference_features, spectra
from signal_zoo import assert_answers_as, motion, soft_sensor
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, StandardScaler
from zoo import CLASSIFIERS

import tsk_edge
from tsk_edge import AYATSKRegressor, Predictor, TskEdgeError
from tsk_edge.signals import SNV, SavitzkyGolay


def assert_exports_answer_as(pipeline, X, target="host", **options):
    expected = answers_of(pipeline, X)
    tsk_edge.save(pipeline, "model.pt")
    np.testing.assert_allclose(answers_of(tsk_edge.load("model.pt"), X), expected, rtol=1e-6, atol=1e-9)
    tsk_edge.export("model.pt", "model.onnx", **options)
    report = tsk_edge.export(pipeline, "model.c", **options)
    for found in (answers_of(Predictor("model.onnx"), X), c_programs.build(target, report.precision)(X)[1]):
        assert_answers_as(pipeline, X, found)
    return report


@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_every_family_takes_windows(classifier):
    pipeline, X = motion(classifier)
    assert assert_exports_answer_as(pipeline, X).precision.input == "float32"
    predictor = Predictor("model.onnx")
    assert predictor.feature_names_in_ == tuple(CHANNELS) and predictor.unfamiliar(X).mean() < 0.05
    np.testing.assert_allclose(predictor.explain(X[:2]).scores, tsk_edge.load("model.pt").scores(X[:2]), atol=1e-4)
    assert "is whole" in cli("verify", "model.onnx", "--against", "model.pt").stdout


@pytest.mark.parametrize("length", [33, 600])
@pytest.mark.slow
def test_the_exports_compute_scipys_features(length):
    """With a model that reads every feature, fed with features that we did not compute."""
    pipeline, X = motion(tsk_edge.AYATSKClassifier, length)
    names = pipeline[0].get_feature_names_out()
    edges = [0, *(float(name.split()[-2]) for name in names if name.startswith("ax power"))]
    features = pd.DataFrame([reference_features(window, CHANNELS, RATE, edges) for window in X[::3]])[names]
    report = assert_exports_answer_as(pipeline, X)
    for found in (Predictor("model.onnx").predict_proba(X[::3]), c_programs.build("host", report.precision)(X[::3])[1]):
        np.testing.assert_allclose(found, pipeline[-1].predict_proba(features.to_numpy()), atol=1e-4)


@pytest.mark.slow
def test_only_the_features_that_rules_read_are_computed():
    pipeline, X = motion(max_features=2)
    report = assert_exports_answer_as(pipeline, X, target="cortex-m4")
    predictor = Predictor("model.onnx")
    [step] = predictor.rule_base_.front_end.steps
    assert step.n_outputs == 2 and "float columns1[2]" in Path("model.c").read_text()
    assert "hPa" in report.unread_columns and "power" in str(predictor.rules())
    without = pd.DataFrame(X[0], columns=CHANNELS).drop(columns="hPa")
    np.testing.assert_array_equal(predictor.predict_proba(without), predictor.predict_proba(X[0]))


@pytest.mark.slow
@pytest.mark.parametrize("max_features", [1, None])
def test_the_reported_flash_and_stack_hold(max_features):
    report = tsk_edge.export(
        motion(tsk_edge.HTSKClassifier)[0] if max_features is None else motion(max_features=1)[0], "model.c"
    )
    roots = [f"-Wl,-u,model_{name}" for name in ("push", "unfamiliar")]
    linking = ["-nostartfiles", "--specs=nano.specs", "--specs=nosys.specs", "-Wl,--gc-sections,-e,model_push", *roots]
    run(tool("arm-none-eabi-gcc"), "-Os", *c_programs.CORTEX_M4, "-c", "model.c")
    run(tool("arm-none-eabi-gcc"), *c_programs.CORTEX_M4, *linking, "model.o", "-lm")
    flash = sum(map(int, run(tool("arm-none-eabi-size"), "a.out").splitlines()[1].split()[:2]))
    assert flash <= report.flash_bytes < 2 * flash + 2000 and cortex_m4_stack() <= report.ram_bytes


def test_lags():
    data = plant()
    assert_exports_answer_as(*soft_sensor())
    assert '* ("flow[t-3]" - 50)' in str(Predictor("model.onnx").rules())
    np.testing.assert_allclose(Predictor("model.onnx").predict(data), data.purity[5:], atol=0.1)


SPECTRAL = {
    "ours": lambda: [SNV(), SavitzkyGolay(7, 2, 1), SelectKBest(f_regression, k=9)],
    "snv": lambda: [SavitzkyGolay(5), SNV()],
    "chemotools": lambda: [StandardNormalVariate(), SavitzkyGolayFilter(5, 2), TheirDerivative(7, 2, 1, "mirror")],
    "l1": lambda: [Normalizer("l1"), StandardScaler()],
    "l2, PCA": lambda: [Normalizer(), PCA(4, whiten=True)],
    "max": lambda: [MinMaxScaler(), Normalizer("max"), SimpleImputer()],
    "PCA": lambda: [SelectKBest(f_regression, k=20), StandardScaler(), PCA(5), MinMaxScaler(clip=True)],
    "PCA alone": lambda: [PCA(4)],
}


@pytest.mark.parametrize("case", SPECTRAL)
def test_spectral_pipelines(case):
    X, y = spectra()
    pipeline = make_pipeline(*SPECTRAL[case](), AYATSKRegressor(epochs=5, intervals=False, ridge_alpha=0.1)).fit(X, y)
    assert_exports_answer_as(pipeline, spectra(seed=1)[0])
    assert Predictor("model.onnx").feature_names_in_ == tuple(X)


def test_float32_needs_rows_to_check_on_where_the_pipeline_kept_no_ranges():
    X, y = spectra()
    pipeline = make_pipeline(Normalizer(), tsk_edge.HTSKClassifier(epochs=5, random_state=0)).fit(X, y > 5)
    assert tsk_edge.export(pipeline, "model.onnx").precision.input == "float64"
    assert tsk_edge.export(pipeline, "model.onnx", data=X).precision.input == "float32"


@pytest.mark.parametrize(
    "steps, message",
    [
        ([SimpleImputer(), PCA(2)], r"\(SimpleImputer\) cannot be exported before"),
        ([MinMaxScaler(clip=True), SNV()], "scalers that do not clip"),
        ([TheirDerivative(5, 2, mode="wrap")], "an option that an export cannot repeat"),
    ],
)
def test_what_cannot_be_repeated_is_named(steps, message):
    with pytest.raises(TskEdgeError, match=message):
        tsk_edge.save(make_pipeline(*steps, AYATSKRegressor(epochs=1, intervals=False)).fit(*spectra()), "model.pt")
