"""The anomaly detector: its scores, its limit, and learning what is normal on a new unit."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal, spearmanr
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import check_estimator

import tsk_edge
from tsk_edge import Predictor, SparseTSKRegressor, TSKAnomalyDetector, TskEdgeError
from tsk_edge.rulebase.departures import Departures
from tsk_edge.training.links import fit_links

LEVELS = np.array([[0.2, 0.1, 20, 0], [5, 3, 40, 1], [9, 4, 60, 1.5]])  # off, slow and fast
NOISE = np.array([0.1, 0.02, 0.5, 0.1])


def machine(n_rows, seed, shares=(0.2, 0.5, 0.3), gain=1.0, scatter=1.0, in_turn=False):
    """Its second sensor follows the first."""
    rng = np.random.default_rng(seed)
    states = rng.choice(3, n_rows, p=shares)
    noise = scatter * NOISE * rng.standard_normal((n_rows, 4))
    noise[:, 1] += 0.6 * noise[:, 0]
    return gain * LEVELS[np.sort(states) if in_turn else states] + noise


def detector(X, **parameters):
    return TSKAnomalyDetector(random_state=0, **parameters).fit(X)


def flagged(model, X):
    return (model.predict(X) == -1).mean()


@pytest.fixture(scope="module")
def factory():
    return detector(machine(1500, 0)).rule_base_


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks():
    check_estimator(TSKAnomalyDetector())


def test_there_is_a_rule_for_each_state_and_little_room_between_them(factory):
    assert factory.n_rules == 3
    assert flagged(factory, LEVELS) == 0 and flagged(factory, 1.15 * LEVELS[1:]) == 1
    assert flagged(factory, (LEVELS[1:] + LEVELS[:-1]) / 2) == 1
    assert flagged(factory, LEVELS + np.array([0.2, -0.12, 0, 0])) == 1  # each alone is two deviations


def test_a_mode_ranks_rows_as_the_true_density_does():
    covariance = np.array([[1, 0.9, 0.5], [0.9, 1, 0.3], [0.5, 0.3, 1]])
    truth = multivariate_normal(np.zeros(3), covariance, seed=0)
    X, new = truth.rvs(5000), 2 * truth.rvs(500)
    assert spearmanr(detector(X).score_samples(new), truth.logpdf(new)).statistic > 0.995


@pytest.mark.parametrize("seed", range(5))
def test_enough_links_are_choleskys_factor(seed):
    factor = np.eye(4) + np.tril(np.random.default_rng(seed).uniform(0.6, 1, (4, 4)), -1)
    covariance = factor @ factor.T
    links = fit_links(covariance, 3, 10**6)
    mixing = links.residuals(np.eye(4))
    for feature, (leaders, slopes) in enumerate(zip(links.leaders, links.slopes, strict=True)):
        np.testing.assert_allclose((mixing.T @ covariance)[feature, leaders[slopes != 0]], 0, atol=5e-3)
    assert np.count_nonzero(links.slopes) >= 3
    np.testing.assert_allclose(links.features(mixing), np.eye(4), atol=1e-12)


@pytest.mark.parametrize("asked", [0.002, 0.01, 0.1])
def test_false_alarms_on_new_rows_are_as_asked(asked):
    shares = [flagged(detector(machine(2000, seed), false_alarms=asked), machine(20_000, 99)) for seed in range(4)]
    assert np.mean(shares) == pytest.approx(asked, rel=0.4)


def test_false_alarms_do_not_crowd_in_a_rare_state():
    model = detector(machine(4000, 0, shares=(0.06, 0.94, 0)))
    assert flagged(model, machine(5000, 1, shares=(1, 0, 0))) < 0.03


@pytest.mark.filterwarnings("ignore:left out")
def test_heavy_tails_are_not_taken_for_faults():
    X = np.random.default_rng(0).standard_t(3, (24_000, 5))
    assert flagged(detector(X[:4000]), X[4000:]) < 0.016


def test_the_limit_allows_for_drift():
    wander = np.random.default_rng(0).standard_normal((4400, 3))
    X = wander + np.linspace(0, 22, 4400)[:, None] * [1, 0, 0] + 4 * np.sin(np.arange(4400) / 40)[:, None] * [0, 1, 1]
    timed = pd.DataFrame(X, columns=list("abc")).assign(time=pd.date_range("2020", periods=4400, freq="min"))
    with pytest.warns(UserWarning, match="later periods"):
        in_order = detector(timed[:4000])
    at_random = detector(np.random.default_rng(0).permutation(X[:4000]))
    assert flagged(in_order, timed[4000:]) <= 0.02 < flagged(at_random, X[4000:])


def test_a_state_that_comes_late_does_not_blind_it():
    model = detector(machine(1500, 0, in_turn=True))
    assert flagged(model, 1.15 * LEVELS[1:]) == 1 and flagged(model, machine(3000, 1)) < 0.02


@pytest.mark.parametrize("n_faults", [15, 30])
def test_faults_among_the_training_rows_are_named_and_still_caught(n_faults):
    def faults(n_rows, seed):
        return machine(n_rows, seed, shares=(0, 1, 0)) + np.array([1, 0.6, 0, 0.8])

    X = machine(1500, 0)
    X[700 : 700 + n_faults] = faults(n_faults, 1)
    with pytest.warns(UserWarning, match=f"left out {n_faults} training rows"):
        model = detector(X)
    assert model.suspects_.tolist() == list(range(700, 700 + n_faults))
    assert flagged(model, faults(300, 2)) == 1 and flagged(model, machine(3000, 3)) < 0.02


def test_a_state_that_repeats_exactly_is_not_left_on_the_limit():
    rng = np.random.default_rng(6)
    states = np.unique(rng.integers(0, 3, (11, 4)), axis=0).astype(float)  # of four switches
    model = TSKAnomalyDetector(random_state=6).fit(states[rng.integers(len(states), size=500)])
    others = [row for row in np.ndindex(3, 3, 3, 3) if list(row) not in states.tolist()]
    assert model.novelty(states).max() < 0.97 and flagged(model, np.array(others, float)) == 1


def test_known_faults_measure_it_and_choose_its_features():
    X = np.random.default_rng(0).standard_normal((620, 30))
    X[600:, 17] += 8
    model = TSKAnomalyDetector(max_features=2, random_state=0).fit(X, faults=np.arange(620) >= 600)
    quality = model.rule_base_.card.quality
    assert 17 in model.rule_base_.features_that_count and len(model.rule_base_.features_that_count) == 2
    assert (quality["faults"], quality["caught"], model.rule_base_.card.training_rows) == (20, 1, 600)


def test_a_column_that_never_changed_is_watched():
    X = np.column_stack([machine(300, 0), np.zeros(300), np.full(300, 230)])
    changed = X[:2] + np.array([[0, 0, 0, 0, 1, 0], [0, 0, 0, 0, 0, 10]])
    assert detector(X).predict(np.vstack([changed, X[:1]])).tolist() == [-1, -1, 1]


def test_files_answer_as_the_estimator_does(factory):
    X = np.vstack([machine(300, 1), machine(300, 2, gain=1.03)])
    truth, scores = np.repeat([1, -1], 300), factory.novelty(X)
    tsk_edge.save(factory, "model.pt")
    assert tsk_edge.export("model.pt", "model.onnx").precision.arithmetic == "float32"
    for model in (tsk_edge.load("model.pt"), Predictor("model.onnx")):
        np.testing.assert_allclose(model.decision_function(X), 1 - scores, atol=1e-4)
        np.testing.assert_array_equal(model.results(X)["anomaly"], scores > 1)
        assert model.score(X, truth) == pytest.approx(roc_auc_score(truth < 0, scores), abs=1e-4)
    assert not hasattr(SparseTSKRegressor(max_rules=1).fit(X, X[:, 0]).rule_base_, "decision_function")


def test_the_sensor_that_jumped_is_blamed_and_not_its_follower(factory):
    for sensor in range(4):
        row = LEVELS[1] + 12 * np.array([0.1, 0.065, 0.5, 0.1]) * np.eye(4)[sensor]
        departures = Departures.of(factory.modes, factory.unclipped(row[None]))
        assert departures.reasons()[0].tolist() == [sensor]


def test_the_alarm_needs_k_of_the_last_n():
    flags = np.random.default_rng(0).random(200) < 0.4
    outputs = detector(machine(50, 0), alarm=(3, 5)).rule_base_.outputs
    np.testing.assert_array_equal(outputs.alarms(flags), pd.Series(flags).rolling(5, min_periods=1).sum() >= 3)


def test_no_mode_is_a_training_row():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.standard_normal((200, 6)), np.tile(9 + rng.random(6), (40, 1))])
    model = detector(X)
    for rule_base in (model.rule_base_, model.rule_base_.adapted(X[::-1], forget=True)):
        modes, z = rule_base.modes, rule_base.inputs.transform(X)
        middles = modes.whitening.features(modes.centres)
        assert np.abs(middles[:, None] - z).max(axis=2).min() > 1e-4 and flagged(rule_base, X[-1:]) == 0


@pytest.mark.parametrize("in_turn", [False, True])
@pytest.mark.parametrize("scatter", [0.6, 1, 4])
def test_a_unit_learns_its_own_machine(factory, scatter, in_turn):
    its_own = {"gain": 1.3, "scatter": scatter}
    for seed in range(3):
        unit = factory.adapted(machine(900, seed, in_turn=in_turn, **its_own), forget=True)
        new = machine(3000, 9, **its_own)
        assert flagged(factory, new) > 0.7 and flagged(unit, new) < 0.025
        assert flagged(unit, new + np.array([0, 0, 0, 8 * scatter * NOISE[3]])) > 0.97
        assert flagged(unit, LEVELS[1:]) == 1


def test_faults_while_it_learns_do_not_become_normal(factory):
    X, fault = machine(900, 0, gain=1.3), 1.3 * LEVELS[1] + [0, 0, 0, 2]
    X[400:418] = fault + machine(18, 1, gain=0)
    assert flagged(factory.adapted(X, forget=True), fault + machine(100, 2, gain=0)) == 1
    with pytest.raises(TskEdgeError, match="too few rows"):
        factory.adapted(X[:2], forget=True)


def test_partial_fit_adds_states_and_forgets_none():
    model, fast = detector(machine(600, 0, shares=(0.3, 0.7, 0))), machine(1000, 1, shares=(0, 0, 1))
    assert (
        model.partial_fit(machine(300, 2, shares=(0.3, 0.7, 0))).rule_base_.n_rules == 2 and flagged(model, fast) == 1
    )
    assert model.partial_fit(machine(600, 3)).rule_base_.n_rules == 3 and flagged(model, machine(3000, 4)) < 0.025
    assert flagged(model, 1.15 * LEVELS[1:]) == 1


@pytest.mark.parametrize("max_flash", [None, "4KB"])
def test_partial_fit_makes_a_new_unit_familiar_to_a_regressor(max_flash):
    old, unit, new = (machine(600, seed, (0, 1, 0), gain) for seed, gain in enumerate([1, 1.03, 1.03]))
    model = SparseTSKRegressor(max_rules=1, max_flash=max_flash, random_state=0).fit(old, old.sum(axis=1))
    before, n_modes = model.unfamiliar(new).mean(), model.rule_base_.modes.n_modes
    model.partial_fit(unit, unit.sum(axis=1))
    assert before > 0.25 and model.unfamiliar(new).mean() < 0.03 and model.unfamiliar(new * [1, 0.9, 1, 1]).all()
    assert (model.rule_base_.modes.n_modes == n_modes) == bool(max_flash)


def test_a_column_that_never_changed_is_watched_and_blinds_no_other():
    rng = np.random.default_rng(0)
    is_on = rng.integers(2, size=600)
    X = np.c_[is_on, np.full(600, 230.0), 10 * is_on + rng.normal(0, 0.1, 600)]
    detector = TSKAnomalyDetector(random_state=0).fit(X)
    rows = [[1, 230, 10], [0, 230, 0], [1, 230, 11], [0, 230, 10], [1, 240, 10]]
    assert detector.predict(rows).tolist() == [1, 1, -1, -1, -1]


def test_the_tails_of_a_single_measurement_are_no_faults():
    draws = np.random.default_rng(0).normal(size=(8, 3600, 1))
    shares = [TSKAnomalyDetector(random_state=0).fit(X[:600]).unfamiliar(X[600:]).mean() for X in draws]
    assert np.mean(shares) == pytest.approx(0.01, abs=0.004)


@pytest.mark.filterwarnings("ignore:left out")
@pytest.mark.parametrize("n_features", [1, 2, 3])
def test_a_crowd_of_faults_just_beyond_the_tail_does_not_set_the_limit(n_features):
    draws = np.random.default_rng(0).normal(size=(4, 1100, n_features))
    draws[:, 588:, 0] += 8  # 2% of the training rows, and all others
    shares = [TSKAnomalyDetector(random_state=0).fit(X[:600]).unfamiliar(X[600:]).mean() for X in draws]
    assert np.mean(shares) > 0.95
