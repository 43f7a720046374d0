"""DataFrames with words and holes train the model that the command line trains on the same table."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import cli
from zoo import REGRESSORS

import tsk_edge
from tsk_edge import AYATSKRegressor, Predictor, TskEdgeError

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "level": RNG.uniform(1, 9, 90).round(2),
        "site": RNG.choice(["north", "east", "south"], 90),
        "zone": pd.Categorical(RNG.choice([10, 20, 50], 90)),
        "wet": RNG.random(90) < 0.4,
    }
)
Y = (FRAME.level + 4 * (FRAME.site == "east") + 3 * FRAME.wet + 0.1 * RNG.random(90)).round(3).rename("y")
HOLED = FRAME.astype({"wet": "boolean"}).mask(RNG.random(FRAME.shape) < 0.05)


@pytest.mark.parametrize("regressor", REGRESSORS)
def test_a_frame_gives_the_command_lines_model(regressor):
    size = {"max_rules": 2} if regressor.family == "sparse" else {"epochs": 20}
    model = regressor(**size, impute="median", random_state=0).fit(HOLED, Y)
    HOLED.assign(y=Y).to_csv("data.csv", index=False)
    options = ["--model", model.family, "--impute", "median", "--category", "zone", "--folds", "0"]
    options += [f"--set={name}={value}" for name, value in size.items()]
    cli("train", "data.csv", "--target", "y", *options)
    assert str(tsk_edge.load("model.pt").rules()) == str(model.rules())
    assert model.score(HOLED, Y) > 0.85 and list(model.feature_names_in_) == list(FRAME)
    tsk_edge.export(model, "model.onnx", data="data.csv")
    np.testing.assert_allclose(Predictor("model.onnx").predict(HOLED), model.predict(HOLED), atol=1e-3)


def test_holes_get_the_median_or_the_commonest_word():
    model = AYATSKRegressor(epochs=5, impute="median").fit(HOLED, Y, X_val=HOLED[:30], y_val=Y[:30])
    usual = {"level": HOLED.level.median()} | HOLED[["site", "zone", "wet"]].mode().iloc[0].to_dict()
    np.testing.assert_allclose(model.predict(HOLED), model.predict(HOLED.fillna(usual)))
    numbers = HOLED[["level"]].to_numpy()
    model.fit(numbers, Y)
    assert model.predict([[np.nan]]) == model.predict([[np.nanmedian(numbers)]])


def test_a_flag_that_was_never_set_in_training_may_be_set_later():
    with pytest.warns(UserWarning, match="'wet' \\(one value"):
        model = AYATSKRegressor(epochs=2).fit(FRAME.assign(wet=False), Y)
    np.testing.assert_allclose(model.predict(FRAME), model.predict(FRAME.assign(wet=False)))


def test_numbers_in_other_wrappings_stay_numbers():
    numbers = FRAME[["level"]].assign(count=np.arange(90) % 7)
    expected = AYATSKRegressor(epochs=2, random_state=0).fit(numbers, Y).predict(numbers)
    for X in (numbers.astype(object), numbers.astype(str), numbers.convert_dtypes(), scipy.sparse.csr_array(numbers)):
        np.testing.assert_allclose(AYATSKRegressor(epochs=2, random_state=0).fit(X, Y).predict(X), expected)


@pytest.mark.parametrize(
    "frame, message",
    [
        (HOLED, r"row \d+, column '\w+': the value is missing.*impute='median'"),
        (FRAME.assign(level=[np.inf, *FRAME.level[1:]]), "row 0, column 'level': the value is infinite"),
        (FRAME.assign(level=["<LOD", *FRAME.level[1:]]), "row 0, column 'level': '<LOD' is not a number"),
    ],
    ids=["holes", "infinity", "a word among numbers"],
)
def test_what_cannot_be_a_feature_is_named(frame, message):
    with pytest.raises(TskEdgeError, match=message):
        AYATSKRegressor(epochs=1).fit(frame, Y)
