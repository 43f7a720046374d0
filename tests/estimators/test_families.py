"""What is particular to each published family: its start, its training, and its gates."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import cli, refusal
from sklearn.datasets import load_wine
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import minmax_scale
from zoo import ESTIMATORS, fitted, with_known

import tsk_edge
from tsk_edge import Predictor, TskEdgeError
from tsk_edge.estimators.trust import covering_its_own_errors
from tsk_edge.families.fsre_adatsk import enlarged_choices
from tsk_edge.registry import FAMILIES
from tsk_edge.training.examples import Examples
from tsk_edge.training.gates import Gates

X, Y = load_wine(return_X_y=True)
GATED = ["fsre-adatsk", "dg-tsk", "dg-aletsk"]


def bell(offsets):
    return np.exp(-(offsets**2) / 2)


def dombi(mu, exponent):
    return 1 / (1 + ((1 / mu - 1) ** exponent).sum(axis=2) ** (1 / exponent))


def power_mean(mu, q):
    return (mu.astype(np.longdouble) ** q[..., None]).mean(axis=2) ** (1 / q)


def ada_softmin(mu):
    return power_mean(mu, np.ceil(690 / np.log(mu.min(axis=2))).clip(-1000, -1))


def adp_softmin(mu):
    eta = 1 / mu.max(axis=2, keepdims=True)
    return power_mean(eta * mu, -(690 + 730 - np.log(13)) / np.ptp(np.log(mu), axis=2)) / eta[..., 0]


STRENGTHS_AT_THE_START = {  # from rows x rules x features of offsets, in the papers' own terms, with sigma = 1
    "hdfis-prod": lambda z: np.exp(-(z**2) / (13 ** (1 - np.log(745) / np.log(13)) + 1)).prod(axis=2),
    "hdfis-min": lambda z: bell(z).min(axis=2),
    "dombitsk": lambda z: dombi(np.exp(bell(z) - 1), 1),
    "admtsk": lambda z: dombi(np.exp(bell(z) - 1), np.log(13) / np.log((10 - 1 / np.e) / (1 - 1 / np.e))),
    "adatsk": lambda z: ada_softmin(np.exp(-(z**2))),
    "adptsk": lambda z: adp_softmin(np.exp(bell(z) - 1)),
}


@pytest.mark.parametrize("family", STRENGTHS_AT_THE_START)
def test_untrained_rules_fire_as_the_paper_says(family):
    model = ESTIMATORS[family, "classification"](n_mfs=3, mf_init="grid", epochs=1, learning_rate=1e-20).fit(X, Y)
    strengths = STRENGTHS_AT_THE_START[family](minmax_scale(X)[:, None] - np.array([0, 0.5, 1])[:, None])
    expected = (strengths / strengths.sum(axis=1, keepdims=True)).astype(float)
    np.testing.assert_allclose(model.rule_activation(X), expected, atol=1e-6)


def test_adatsk_descends_on_half_the_summed_squares_of_standardised_terms():
    model = tsk_edge.ADATSKClassifier(epochs=1).fit(X, Y)
    z = minmax_scale(X)
    firing, standard = model.rule_activation(X), (z - z.mean(axis=0)) / z.std(axis=0)
    step = np.einsum("nr,nc,nd->rcd", firing, np.eye(3)[Y], standard) / len(X) / 14
    np.testing.assert_allclose(model.rule_base_.consequents.weights, step / z.std(axis=0), atol=1e-6)


@pytest.mark.parametrize("family, moves", [("hdfis-min", ""), ("adatsk", "centres"), ("hdfis-prod", "centres spreads")])
def test_training_moves_only_what_the_paper_trains(family, moves):
    before, after = (
        ESTIMATORS[family, "classification"](epochs=20, learning_rate=rate).fit(X, Y).rule_base_.antecedents
        for rate in (1e-20, 0.01)
    )
    moved = [
        name for name in ("centres", "spreads") if np.abs(getattr(before, name) - getattr(after, name)).max() > 1e-6
    ]
    assert moved == moves.split()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("task", ["classifier", "regressor"])
@pytest.mark.slow
def test_every_family_learns_raw_units_and_can_be_saved_read_and_explained(family, task):
    model, X, y = fitted(f"{family}-{task}-wine")
    assert model.score(X, y) > 0.85
    model.save("model.pt")
    assert type(tsk_edge.load("model.pt").estimator()) is type(model)
    tsk_edge.export("model.pt", "model.onnx")
    predictor = Predictor("model.onnx")
    assert "Rule 1" in predictor.rules().text() and FAMILIES[family].title in repr(predictor.summary())
    why = predictor.explain(X[:5])
    np.testing.assert_allclose(why.base + why.contributions.sum(axis=2), why.scores, atol=1e-6)
    np.testing.assert_allclose(predictor.rule_activation(X), model.rule_activation(X), atol=1e-4)


@pytest.mark.parametrize("family", GATED)
@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.slow
def test_gates_find_the_features_that_matter_and_files_hold_only_those(family, task):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((400, 20)) * 10 + 50
    target = rows[:, 3] - rows[:, 11]
    y = target > 0 if task == "classification" else target
    model = with_known(ESTIMATORS[family, task], random_state=0, intervals=False).fit(rows[:300], y[:300])
    assert model.score(rows[300:], y[300:]) > 0.9
    report = tsk_edge.export(model, "model.onnx")
    stored = Predictor("model.onnx").rule_base_
    assert stored.inputs.sources.tolist() == [3, 11] and len(report.unread_columns) == 18
    assert stored.consequents.weights.shape[::2] == stored.antecedents.centres.shape == (report.rules, 2)
    assert report.rules < getattr(model, "n_points", (2 * 2 + 1) * 5) / 2  # of the candidates


@pytest.mark.parametrize("family", GATED)
@pytest.mark.slow
def test_a_weaker_feature_that_the_papers_cut_loses_is_put_back(family):
    rng = np.random.default_rng(0)
    rows = rng.random((600, 8))
    y = rows[:, :3] @ [1, 1, 0.2] + 0.02 * rng.standard_normal(600)
    ours, papers = (
        ESTIMATORS[family, "regression"](random_state=0, intervals=False, feature_zeta=zeta).fit(rows[:200], y[:200])
        for zeta in ("auto", 0.1)
    )
    assert 2 in ours.rule_base_.features_read and 2 not in papers.rule_base_.features_read
    assert ours.score(rows[200:], y[200:]) > RidgeCV().fit(rows[:200], y[:200]).score(rows[200:], y[200:]) - 0.005


@pytest.mark.parametrize("family", GATED)
def test_the_command_takes_any_spelling_and_limits_what_gates_keep(family, wine):
    options = ["--target", "cultivar", "--folds", "0", "--max-rules", "2", "--max-features", "1", "--set", "epochs=5"]
    cli("train", "wine.csv", "--model", family.upper().replace("-", "_"), *options, "--set", "gate_epochs=5")
    model = tsk_edge.load("model.pt")
    assert (model.family, model.rule_base_.antecedents.centres.shape) == (family, (2, 1))


def test_an_unknown_family_is_named_beside_the_known_ones(wine):
    assert "'dg' is not one of sparse, " in refusal("train", "wine.csv", "--target", "cultivar", "--model", "dg")


def test_intervals_are_no_narrower_than_the_models_own_errors():
    model = tsk_edge.HDFISMinRegressor().fit(X[:, 1:], X[:, 0])
    errors, rules = np.abs(model.predict(X[:, 1:]) - X[:, 0]), model.rule_base_
    of_better_folds = replace(rules, outputs=rules.outputs.with_intervals(errors / 9, np.zeros((len(X), 1))))
    widened = covering_its_own_errors(of_better_folds, X[:, 1:], X[:, 0])
    assert 0.9 <= np.mean(errors <= widened.outputs.half_width(0.9) + 1e-5) < 0.92


def test_gates_are_cut_by_their_magnitude():
    gates = Gates(5, lambda u: u, 0.0)
    gates.raw.data = torch.tensor([0.2, -1.0, 0.7, 0.0, 0.45])
    assert gates.widest(0.5, fewest=1).tolist() == [1, 2]
    assert gates.widest(0.0, fewest=3).tolist() == [1, 2, 4]
    assert gates.widest(1.0, fewest=3, most=1).tolist() == [1]
    assert len(gates.widest(1.0, fewest=1)) == 5


def test_the_enlarged_rule_base():
    assert len(enlarged_choices(5, 7)) == (2 * 7 + 1) * 5 and len(enlarged_choices(5, 1)) == 5
    assert {tuple(rule) for rule in enlarged_choices(5, 3) if (rule == 0).sum() >= 2} == {
        (0, 0, 0),
        *((moved, 0, 0) for moved in (1, 4)),
        *((0, moved, 0) for moved in (1, 4)),
        *((0, 0, moved) for moved in (1, 4)),
    }


def test_a_sample_keeps_the_classes_shares():
    targets = torch.eye(3)[np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [900, 80, 20]))]
    sample = Examples(torch.zeros(1000, 1), targets, torch.ones(1000, 1)).sample(100, np.random.default_rng(0))
    assert sample.targets.sum(dim=0).tolist() == [90, 8, 2]


@pytest.mark.parametrize(
    "model, message",
    [
        (tsk_edge.ADMTSKClassifier(membership="bell"), "membership must be 'composite' or"),
        (tsk_edge.DombiTSKRegressor(dombi_lambda=0), "dombi_lambda must be from 0.25"),
        (tsk_edge.DGTSKClassifier(rule_zeta=2), "rule_zeta must be from 0 to 1"),
        (tsk_edge.FSREADATSKClassifier(selection_mfs=10**8), "too many rules"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(TskEdgeError, match=message):
        model.fit(X, Y)
