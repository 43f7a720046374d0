import numpy as np
import pytest
from helpers import scores_of
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import load_wine, make_blobs
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.metrics import log_loss
from zoo import PAPER_CLASSIFIERS, PAPER_REGRESSORS, fitted, synthetic

from tsk_edge import AYATSKClassifier, AYATSKRegressor, MHTSKClassifier, MHTSKRegressor
from tsk_edge.training import ridge
from tsk_edge.training.clustering import fuzzy_c_means
from tsk_edge.training.rule_extraction import best_share, strong_rules, telling_rules

WINE = load_wine(return_X_y=True)


def test_lambda_is_the_papers():
    assert fitted("ayatsk-classifier-wine")[0].rule_base_.antecedents.aggregation.lambda_ == pytest.approx(np.log2(13))


@pytest.mark.parametrize("m", [1.3, 2.0])
def test_fuzzy_c_means_reaches_a_fixed_point_of_the_textbook_update(m):
    points = np.stack([make_blobs(90, 2, center_box=(0, 1), cluster_std=0.03, random_state=s)[0] for s in range(4)])
    for X, centres in zip(points, fuzzy_c_means(points, 3, m, np.random.default_rng(0)), strict=True):
        distance = np.linalg.norm(X[:, None] - centres, axis=2)
        membership = 1 / ((distance[:, :, None] / distance[:, None]) ** (2 / (m - 1))).sum(axis=2)
        np.testing.assert_allclose(centres, (membership**m).T @ X / (membership**m).sum(axis=0)[:, None], atol=1e-4)
        assert np.ptp(centres, axis=0).max() > 0.05


@pytest.mark.parametrize("mf_init", ["kmeans", "fcm"])
def test_clustered_starts_find_the_clusters(mf_init):
    X, y = make_blobs(150, centers=[[0, 10], [5, 0], [10, 10]], cluster_std=0.1, random_state=0)
    model = AYATSKClassifier(mf_init=mf_init, sigma_scale=0.4, epochs=1, random_state=0).fit(X, y).rule_base_
    np.testing.assert_allclose(sorted(model.antecedents.centres.tolist()), [[0, 1], [0.5, 0], [1, 1]], atol=0.05)
    np.testing.assert_allclose(model.antecedents.spreads, 0.4)


def test_a_cartesian_rule_base_has_every_combination_of_shared_sets():
    centres = (
        AYATSKClassifier(rule_base="cartesian", epochs=9).fit(WINE[0][:, :3], WINE[1]).rule_base_.antecedents.centres
    )
    assert len(np.unique(centres, axis=0)) == 27
    assert [len(set(column)) for column in centres.T] == [3, 3, 3]


@pytest.mark.parametrize(
    "n_features, parameters, heads, size, trained",
    [
        (7129, {}, 300, 71, False),
        (2000, {}, 200, 40, False),
        (1000, {}, 95, 20, True),
        (5, {}, 2, 5, True),
        (40, {}, 10, 8, True),
        (200, {"head_size_ratio": 0.1, "fcr_target": 0.99}, 47, 20, True),
    ],
)
def test_head_defaults(n_features, parameters, heads, size, trained):
    X, _, y = synthetic(12, n_features)
    rules = MHTSKClassifier(epochs=3, random_state=0, **parameters).fit(X, y).rule_base_.antecedents
    assert (rules.features.shape, rules.centres.shape) == ((heads, size), (3 * heads, size))
    assert (rules.spreads != 1).any() == trained


@pytest.mark.parametrize("sampling", ["uniform", "relevance"])
@pytest.mark.parametrize("n_features", [5, 77, 1000])
def test_up_to_1000_features_none_is_left_out(n_features, sampling):
    X, _, y = synthetic(12, n_features)
    for seed in range(5):
        model = MHTSKClassifier(epochs=1, head_sampling=sampling, random_state=seed).fit(X, y)
        assert len(np.unique(model.rule_base_.antecedents.features)) == n_features


@pytest.mark.parametrize("estimator, column", [(MHTSKClassifier, 2), (MHTSKRegressor, 1)])
def test_relevance_heads_favour_the_informative_feature(estimator, column):
    data = synthetic(80, 1200)
    data[0][:, 5] = 1  # has no F statistic
    uniform, relevance = (
        (
            estimator(epochs=1, head_sampling=s, random_state=0)
            .fit(data[0], data[column])
            .rule_base_.antecedents.features
            == 1199
        ).sum()
        for s in ("uniform", "relevance")
    )
    assert uniform < 15 and relevance > 80


def test_extraction_scores_rules_by_strength_and_by_what_they_tell():
    assert best_share(np.array([1.0, 5, 3, 1]), 0.5).tolist() == [1]
    assert best_share(np.array([1.0, 5, 3, 1]), 0.51).tolist() == [1, 2]
    classes = np.arange(20) % 2
    strong, telling, dull = np.full(20, 0.9), 0.01 + 0.01 * classes, np.full(20, 0.05)
    firing = np.stack([dull, strong, telling], axis=1)
    assert strong_rules(firing, 0.5).tolist() == [1]
    assert telling_rules(firing, classes, 0.5).tolist() == [2]


def test_extraction_keeps_the_union_of_both_scores():
    def kept(strong, telling):
        model = MHTSKClassifier(rule_extraction=True, crcr_us=strong, crcr_s=telling, epochs=1, n_heads=9, fcm_m=1.1)
        centres = model.set_params(random_state=0).fit(*synthetic(40, 1100)[::2]).rule_base_.antecedents.centres
        return set(map(bytes, centres))

    strong, telling = kept(0.3, 1e-9), kept(1e-9, 0.3)
    assert kept(0.3, 0.3) == strong | telling and strong - telling and telling - strong


def test_extraction_gives_fewer_rules_that_still_work():
    model = MHTSKClassifier(head_size=1, rule_extraction=True, random_state=0).fit(*WINE)
    assert 10 < model.rule_base_.n_rules < 75
    assert model.score(*WINE) > MHTSKClassifier(head_size=1, random_state=0).fit(*WINE).score(*WINE) - 0.03


def test_early_stopping_restores_the_best_epoch():
    X, _, y = synthetic(80, 40)
    model = AYATSKClassifier(patience=5).fit(X[:30], y[:30], X_val=X[30:], y_val=y[30:])
    losses = model.history_["val_loss"]
    assert len(losses) == len(model.history_["train_loss"]) == np.argmin(losses) + 6 < 300
    assert np.mean((scores_of(model, X[30:]) - np.eye(3)[y[30:]]) ** 2) == pytest.approx(min(losses), rel=1e-4)


@pytest.mark.parametrize("classifier", PAPER_CLASSIFIERS)
def test_cross_entropy_is_scikit_learns_log_loss_of_the_scores(classifier):
    X, y = WINE
    model = classifier(loss="cross_entropy", random_state=0).fit(X[::2], y[::2], X_val=X[1::2], y_val=y[1::2])
    expected = log_loss(y[1::2], softmax(scores_of(model, X[1::2]), axis=1))
    assert min(model.history_["val_loss"]) == pytest.approx(expected, rel=1e-4)
    assert model.score(X[1::2], y[1::2]) > 0.9


def test_weight_decay_shrinks_the_consequents():
    plain, decayed = (
        np.abs(AYATSKClassifier(epochs=99, weight_decay=d).fit(*WINE).rule_base_.consequents.weights).sum()
        for d in (0, 5)
    )
    assert decayed < 0.7 * plain


def test_uniform_regularisation_evens_out_the_firing():
    plain, even = (
        AYATSKClassifier(epochs=99, ur_weight=w).fit(*WINE).rule_activation(WINE[0]).mean(axis=0) for w in (0, 5)
    )
    assert even.std() < plain.std() / 5


@pytest.mark.parametrize("estimator", [AYATSKRegressor, MHTSKRegressor])
@pytest.mark.parametrize("shape", [(200, 4), (30, 60)], ids=["primal", "dual"])
def test_ridge_consequents_are_scikit_learns(estimator, shape):
    X, y, _ = synthetic(*shape)
    model = estimator(epochs=3, random_state=0).fit(X, y)
    base = model.rule_base_
    z = base.inputs.transform(X)

    def design(weights):
        read = (z - np.average(z, axis=0, weights=weights))[:, base.antecedents.rule_features]
        return (base.firing(X)[..., None] * np.pad(read, [(0, 0), (0, 0), (0, 1)], constant_values=1)).reshape(
            len(X), -1
        )

    largest = np.linalg.norm(design(None) - design(None).mean(axis=0), 2) ** 2
    theirs = RidgeCV(largest * np.logspace(1, -9, 41)).fit(design(None), y)
    assert theirs.alpha_ == pytest.approx(model.ridge_alpha_, rel=1e-4)
    np.testing.assert_allclose(model.predict(X), theirs.predict(design(None)), atol=1e-3)

    weights = np.linspace(0.1, 1.9, len(y))
    base = model.set_params(ridge_alpha=0.01).fit(X, y, weights).rule_base_
    theirs = Ridge(0.01).fit(design(weights), y, weights)
    np.testing.assert_allclose(model.predict(X), theirs.predict(design(weights)), atol=1e-3)


@pytest.mark.parametrize("regressor", PAPER_REGRESSORS)
def test_the_automatic_penalty_survives_repeated_rows(regressor):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1060, 10))
    y = X[:, :3].sum(axis=1) + rng.standard_normal(1060)
    once, thrice = (
        regressor(random_state=0).fit(np.tile(X[:60], (n, 1)), np.tile(y[:60], n)).score(X[60:], y[60:]) for n in (1, 3)
    )
    assert thrice > once - 0.05 > 0.4


def test_ridge_does_not_fit_noise_on_wide_data():
    rng = np.random.default_rng(0)
    X, y = rng.random((60, 1500)), rng.standard_normal(60)
    assert MHTSKRegressor(random_state=0).fit(X, y).score(X, y) < 0.9


def test_ridge_consequents_classify():
    assert MHTSKClassifier(consequents="ridge", epochs=1, random_state=0).fit(*WINE).score(*WINE) > 0.97


@pytest.mark.parametrize("noise", [0.0, 0.05, 2.0])
@pytest.mark.slow
def test_lanczos_gives_the_exact_solution_for_a_penalty_that_is_as_good(noise, monkeypatch):
    rng = np.random.default_rng(0)
    causes = rng.standard_normal((1450, 8))
    X = causes @ rng.standard_normal((8, 1800)) + 0.1 * rng.standard_normal((1450, 1800))
    y = causes[:, 0] ** 2 + causes[:, 1] + noise * rng.standard_normal(1450)
    model, train = MHTSKRegressor(random_state=0, intervals=False), (X[:450], y[:450], rng.uniform(0.5, 2, 450))
    exact_solver = ridge._solve_dual
    monkeypatch.setattr(ridge, "_solve_dual", None)
    ours = clone(model).fit(*train)
    monkeypatch.setattr(ridge, "solve_by_lanczos", exact_solver)
    assert ours.score(X[450:], y[450:]) > model.fit(*train).score(X[450:], y[450:]) - 0.01
    monkeypatch.setattr(ridge, "_solve_dual", exact_solver)
    same_penalty = model.set_params(ridge_alpha=ours.ridge_alpha_).fit(*train)
    assert np.std(ours.predict(X) - same_penalty.predict(X)) < 0.01 * y.std()
