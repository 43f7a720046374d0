"""ColumnTransformer and the encoders, against the Pipeline itself."""

import io
from pathlib import Path

import c_programs
import numpy as np
import pandas as pd
import pytest
from helpers import cli
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder, PolynomialFeatures, StandardScaler

import tsk_edge
from tsk_edge import AYATSKRegressor, Predictor, SparseTSKRegressor, TskEdgeError
from tsk_edge.rulebase.rows import as_matrix

RNG = np.random.default_rng(0)
SIZES = ["small", "medium", "large"]
FRAME = pd.DataFrame(
    {
        "name": [f"unit {n}" for n in range(120)],
        "level": RNG.uniform(1, 9, 120),
        "site": RNG.choice(["north", "east", "south"], 120),
        "size": RNG.choice(SIZES, 120),
        "zone": RNG.choice([1, 2, 5], 120),
        "wet": RNG.random(120) < 0.4,
        "flow": RNG.normal(0, 50, 120),
    }
)
Y = FRAME.level + 4 * (FRAME.site == "east") + 9 * (FRAME["size"] != "small") + FRAME.zone + FRAME.wet
HOLES = RNG.random(120) < 0.1
HOLED = FRAME.assign(level=FRAME.level.mask(HOLES), site=FRAME.site.mask(HOLES[::-1]))
WORDS, NUMBERS = ["site", "size"], ["level", "flow"]


def columns(*branches, **options):
    return make_column_transformer(*branches, **options)


CASES = {
    "one-hot": (FRAME, lambda: [columns((OneHotEncoder(), [*WORDS, "zone", "wet"]), (StandardScaler(), NUMBERS))]),
    "a dropped word": (
        FRAME.drop(columns="name"),
        lambda: [columns((OneHotEncoder(drop="first"), WORDS), remainder="passthrough"), MinMaxScaler(clip=True)],
    ),
    "ordinal": (
        FRAME,
        lambda: [columns((OrdinalEncoder(categories=[SIZES]), ["size"]), (OrdinalEncoder(), slice("zone", "wet")))],
    ),
    "words alone": (FRAME[WORDS], lambda: [OneHotEncoder(), SelectKBest(f_regression, k=3)]),
    "no names": (FRAME[["zone", "level"]].to_numpy(), lambda: [columns((OneHotEncoder(), [0]), ("passthrough", [-1]))]),
    "imputers": (
        HOLED,
        lambda: [
            columns(
                (make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()), WORDS),
                (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include=float)),
            )
        ],
    ),
    "some imputed": (
        HOLED,
        lambda: [columns((OneHotEncoder(), WORDS), (SimpleImputer(), ["level"]), ("passthrough", ["flow"]))],
    ),
    "ranks imputed": (HOLED, lambda: [columns((OrdinalEncoder(), WORDS), ("passthrough", NUMBERS)), SimpleImputer()]),
    "words reach the estimator": (
        FRAME.drop(columns="name"),
        lambda: [columns((StandardScaler(), NUMBERS), remainder="passthrough").set_output(transform="pandas")],
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    "estimator",
    [AYATSKRegressor(epochs=5, intervals=False), SparseTSKRegressor(max_rules=4, cv=2)],
    ids=["ayatsk", "sparse"],
)
def test_the_file_takes_the_users_own_columns_and_words(case, estimator):
    X, steps = CASES[case]
    pipeline = make_pipeline(*steps(), estimator.set_params(random_state=0)).fit(X, Y)
    expected = pipeline.predict(X)
    tsk_edge.save(pipeline, "model.pt")
    np.testing.assert_allclose(tsk_edge.load("model.pt").predict(X), expected, rtol=1e-7)
    tsk_edge.export(pipeline, "model.onnx", data=X)
    assert tsk_edge.export(pipeline, "model.c", data=X).parity.failed_rows == 0
    predictor, is_named = Predictor("model.onnx"), hasattr(X, "columns")
    printed = cli("predict", "model.onnx", "-", stdin=pd.DataFrame(X).to_csv(index=False, header=is_named)).stdout
    for found in (predictor.predict(X), pd.read_csv(io.StringIO(printed)).prediction):
        np.testing.assert_allclose(found, expected, atol=1e-5 * np.ptp(Y))
    assert "name" not in (predictor.feature_names_in_ or ()) and "__" not in str(predictor.rules())
    np.testing.assert_allclose(predictor.explain(X[:3]).scores[:, 0], expected[:3], atol=1e-3)
    assert predictor.unfamiliar(X).mean() < 0.05


def test_rules_name_the_words_of_an_ordered_category():
    steps = columns((OrdinalEncoder(categories=[SIZES]), ["size"]), (OneHotEncoder(drop="first"), ["site"]))
    pipeline = make_pipeline(steps, SparseTSKRegressor(max_rules=2, max_terms=0, random_state=0)).fit(FRAME, Y)
    tsk_edge.export(pipeline, "model.onnx")
    rules = str(Predictor("model.onnx").rules())
    assert "IF size is small THEN" in rules and "IF size is medium or large THEN" in rules
    [axes] = Predictor("model.onnx").plot("effects").axes
    assert [label.get_text() for label in axes.get_xticklabels()] == SIZES
    cli("inspect", "model.onnx", "--html", "report.html")
    assert "medium or large" in Path("report.html").read_text()


def test_a_hole_or_a_word_that_the_pipeline_never_saw_is_refused_everywhere():
    X, steps = CASES["some imputed"]
    pipeline = make_pipeline(*steps(), AYATSKRegressor(epochs=2)).fit(X, Y)
    tsk_edge.export(pipeline, "model.onnx")
    predictor = Predictor("model.onnx")
    in_c = c_programs.build("host", tsk_edge.export(pipeline, "model.c").precision)
    for name in predictor.feature_names_in_:
        row = as_matrix(X[:1].assign(**{name: np.nan}), predictor.rule_base_.inputs)
        is_refused = name in ("size", "flow")
        assert np.isnan(predictor.run(row)["prediction"][0]) == np.isnan(in_c(row)[1][0, 0]) == is_refused
    for change, message in (({"flow": np.nan}, "the value is missing"), ({"site": "west"}, "'west' is not one of")):
        with pytest.raises(TskEdgeError, match=message):
            predictor.predict(X.assign(**change))


@pytest.mark.parametrize(
    "branches, message",
    [
        ([(OneHotEncoder(max_categories=2), WORDS)], "merges infrequent categories"),
        ([(PolynomialFeatures(), NUMBERS)], r"\(PolynomialFeatures\) cannot be folded"),
        ([(OneHotEncoder(), ["site"]), (OneHotEncoder(), ["site"])], "a second time"),
        ([(make_pipeline(StandardScaler(), OneHotEncoder()), ["zone"])], "must come before any scaler"),
        ([(SimpleImputer(missing_values=-200), ["level"])], "must come before all steps"),
    ],
)
def test_what_cannot_be_folded_is_named(branches, message):
    with pytest.raises(TskEdgeError, match=message):
        tsk_edge.save(make_pipeline(columns(*branches), AYATSKRegressor(epochs=1)).fit(FRAME, Y), "model.pt")
