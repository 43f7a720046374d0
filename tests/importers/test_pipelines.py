import numpy as np
import pandas as pd
import pytest
from helpers import answers_of, reaches
from sklearn.decomposition import KernelPCA
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from zoo import synthetic

import tsk_edge
from tsk_edge import AYATSKClassifier, MHTSKRegressor, Predictor, TskEdgeError

STEPS = {
    "minmax": lambda: [MinMaxScaler((-2, 3))],
    "clip": lambda: [StandardScaler(), MinMaxScaler(clip=True)],
    "standard": lambda: [StandardScaler(with_mean=False), "passthrough", StandardScaler(with_std=False)],
    "robust": lambda: [RobustScaler(), MaxAbsScaler(), RobustScaler(with_centering=False, with_scaling=False)],
    "select": lambda: [VarianceThreshold(), make_pipeline(StandardScaler(), SelectKBest(k=3))],
    "impute": lambda: [SimpleImputer(strategy="median"), StandardScaler(), VarianceThreshold()],
    "impute_outside_clip": lambda: [MinMaxScaler(clip=True), SimpleImputer(strategy="constant", fill_value=-1)],
    "impute_then_clip": lambda: [SimpleImputer(), MinMaxScaler(clip=True), SelectKBest(k=4)],
    "marker": lambda: [SimpleImputer(missing_values=-200), RobustScaler()],
}


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize("estimator", [AYATSKClassifier, MHTSKRegressor])
def test_folded_steps_answer_as_the_pipeline_does(name, estimator):
    X, target, classes = synthetic(90, 7)
    X[:, 2] = 4.25  # a constant whose mean is exact
    groups = reaches(X)[:2]
    if "impute" in name or name == "marker":
        for rows, _ in groups:
            rows[np.random.default_rng(0).random(rows.shape) < 0.1] = -200 if name == "marker" else np.nan
        groups[0][0][:, 4] = -200 if name == "marker" else np.nan  # which the imputer drops
    frames = [(pd.DataFrame(rows, columns=list("abcdefg")), tolerance) for rows, tolerance in groups]
    pipeline = make_pipeline(*STEPS[name](), estimator(epochs=30, random_state=0))
    pipeline.fit(frames[0][0], classes if estimator is AYATSKClassifier else target)
    tsk_edge.save(pipeline, "model.pt")
    tsk_edge.export(pipeline, "model.onnx")
    assert tsk_edge.export(pipeline, "model.c", data=frames[0][0]).precision.input == "float32"
    for rows, tolerance in frames:
        expected = answers_of(pipeline, rows)
        np.testing.assert_allclose(answers_of(tsk_edge.load("model.pt"), rows), expected, rtol=1e-7, atol=1e-8)
        slack = max(tolerance, 1e-4) if estimator is AYATSKClassifier else tolerance * np.abs(expected).max()
        np.testing.assert_allclose(answers_of(Predictor("model.onnx"), rows), expected, atol=slack, rtol=0)
    assert pipeline[-1].n_features_in_ == pipeline[:-1].transform(frames[0][0]).shape[1], "the pipeline itself changed"


def test_a_search_saves_with_its_numpy_parameters():
    X, _, y = synthetic(60, 4)
    grid = {
        "ayatskclassifier__k": np.array([2.0, 5.0], np.float32),
        "ayatskclassifier__n_mfs": np.arange(2, 4),
        "ayatskclassifier__shuffle": np.array([False]),
        "ayatskclassifier__mf_init": np.array(["grid"]),
    }
    model = AYATSKClassifier(epochs=5, class_weight={np.int64(0): np.float32(2)}, random_state=np.random.RandomState(0))
    search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=2).fit(X, y)
    tsk_edge.save(search, "model.pt")
    loaded = tsk_edge.load("model.pt")
    assert loaded.get_params()["k"] == search.best_params_["ayatskclassifier__k"]
    assert loaded.get_params()["class_weight"] == {0: 2}
    np.testing.assert_allclose(loaded.predict_proba(X), search.predict_proba(X))
    assert loaded.fit(X, y).score(X, y) > 0


@pytest.mark.parametrize(
    "steps, message",
    [
        ([KernelPCA(2), AYATSKClassifier(epochs=1)], r"step 'kernelpca' \(KernelPCA\) cannot be folded"),
        ([SimpleImputer(add_indicator=True), AYATSKClassifier(epochs=1)], "add_indicator"),
        ([StandardScaler(), SimpleImputer(missing_values=-1), AYATSKClassifier(epochs=1)], "must come before"),
        ([StandardScaler(), LogisticRegression()], "got LogisticRegression"),
    ],
)
def test_other_steps_are_refused_by_name(steps, message):
    X, _, y = synthetic(30, 4)
    with pytest.raises(TskEdgeError, match=message):
        tsk_edge.export(make_pipeline(*steps).fit(X, y), "model.onnx")


def test_a_pipeline_whose_float32_rounding_shapes_its_answers_is_refused():
    X, _, y = synthetic(60, 3)
    X[:, 1] = 1.7e9 + 60 * np.arange(60)
    pipeline = make_pipeline(StandardScaler(), AYATSKClassifier(epochs=5))
    with pytest.raises(TskEdgeError, match=r"float32.*column 'x2'"):
        tsk_edge.export(pipeline.fit(X.astype(np.float32), y), "model.onnx")
    tsk_edge.export(pipeline.fit(X, y), "model.onnx")
    np.testing.assert_allclose(Predictor("model.onnx").predict_proba(X), pipeline.predict_proba(X), atol=1e-4)


def test_a_column_that_is_constant_but_for_the_imputers_rounding_is_refused():
    X, _, y = synthetic(60, 3)
    X[:, 2] = np.where(np.arange(60) % 9, 4.2, np.nan)
    imputer = SimpleImputer(strategy="constant", fill_value=np.nextafter(4.2, 5))
    pipeline = make_pipeline(imputer, StandardScaler(), AYATSKClassifier(epochs=5)).fit(X, y)
    with pytest.raises(TskEdgeError, match=r"column 'x3'.*constant but for rounding"):
        tsk_edge.save(pipeline, "model.pt")
