"""Each finding appears where it is true, and the parameter that it names helps."""

import re

import pytest
from sklearn.datasets import load_wine
from zoo import ESTIMATORS, synthetic

from tsk_edge import AYATSKClassifier, HTSKClassifier, MHTSKClassifier

WIDE = synthetic(40, 1500)[::2]
WINE = load_wine(return_X_y=True)


def summary(model, data):
    return model.set_params(random_state=0).fit(*data).summary().as_data()


def follow(advice, model):
    named = re.findall(r"(\w+)=('\w+'|[\d.]*\d)", advice)
    assert named
    return model.set_params(**{name: value.strip("'") if "'" in value else float(value) for name, value in named})


def test_a_model_whose_rules_work_has_no_findings():
    assert summary(AYATSKClassifier(), WINE)["diagnostics"] == {}


@pytest.mark.parametrize("model", [MHTSKClassifier(), AYATSKClassifier(mf_init="fcm", epochs=20)], ids=repr)
def test_coinciding_rules(model):
    before = summary(model, WIDE)
    after = summary(follow(before["diagnostics"]["coinciding_rules"], model), WIDE)
    assert 3 * before["distinct_rules"] == before["rules"] == after["distinct_rules"]
    assert "coinciding_rules" not in after["diagnostics"]


@pytest.mark.parametrize(
    "model",
    [
        MHTSKClassifier(),
        AYATSKClassifier(),
        HTSKClassifier(sigma_scale=10),
        *(
            ESTIMATORS[family, "classification"](epochs=30)
            for family in ("hdfis-prod", "hdfis-min", "admtsk", "adatsk", "adptsk")
        ),
    ],
    ids=repr,
)
def test_a_model_that_is_in_effect_linear(model):
    before = summary(model, WIDE)
    after = summary(follow(before["diagnostics"]["in_effect_linear"], model), WIDE)
    assert after["nonlinearity"] > 3 * before["nonlinearity"]


@pytest.mark.parametrize(
    "model, data, spread",
    [
        (MHTSKClassifier(rule_sigma=0.05), WIDE, "rule_sigma"),
        (AYATSKClassifier(n_mfs=9, sigma_scale=0.01, epochs=1), ([[0, 0], [1, 1]] * 5, [0, 1] * 5), "sigma_scale"),
    ],
    ids=["mhtsk", "ayatsk"],
)
def test_rules_that_never_fire(model, data, spread):
    finding = summary(model, data)["diagnostics"]["idle_rules"]
    activation = model.rule_activation(data[0])
    assert (
        finding.startswith(f"{(activation.max(axis=0) < 0.01 / activation.shape[1]).sum()} rules") and spread in finding
    )
    assert "idle_rules" not in summary(model.set_params(**{spread: 1}), data)["diagnostics"]
