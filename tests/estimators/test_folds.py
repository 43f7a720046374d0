"""Which rows are held out."""

import numpy as np
import pytest
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import TimeSeriesSplit

from tsk_edge import SparseTSKRegressor
from tsk_edge.data.folds import Scheme
from tsk_edge.data.relations import duplicate_groups
from tsk_edge.data.tasks import CLASSIFICATION, REGRESSION

RNG = np.random.default_rng(0)
WALKS = RNG.standard_normal((2000, 4)).cumsum(axis=0)
LEVELS, LINE = np.arange(8).repeat(50), np.linspace(0, 9, 400)
REPLICATES = RNG.standard_normal((40, 6)).repeat(5, axis=0) + 0.2 * RNG.standard_normal((200, 6))
NOISY_LINE = LINE[:, None] + 0.1 * RNG.standard_normal((400, 3))
TABLES = {
    "series": (WALKS[:, :3], WALKS[:, 3], "periods"),
    "series of classes": (WALKS, np.arange(2000) // 100 % 2, "periods"),
    "one recording for each class": (WALKS, np.arange(2000) // 500, "periods"),
    "replicates": (REPLICATES, RNG.integers(0, 2, 40).repeat(5), "blocks"),
    "shuffled": (RNG.permutation(WALKS)[:, :3], WALKS[:, 3], "rows"),
    "sorted by class": ((10 * LEVELS + RNG.random(400))[:, None], LEVELS, "rows"),
    "sorted by a feature": (LINE[:, None], np.sin(LINE), "rows"),
    "sorted by the target": (NOISY_LINE, LINE, "rows"),
    "sorted by a category": (np.column_stack([np.eye(8)[LEVELS], RNG.random(400)]), RNG.random(400), "rows"),
    "wine": (*load_wine(return_X_y=True), "rows"),
    "iris": (*load_iris(return_X_y=True), "rows"),
}


@pytest.mark.parametrize("name", TABLES)
def test_ordered_rows_are_told_from_shuffled_and_from_sorted_ones(name):
    X, y, kind = TABLES[name]
    assert Scheme.from_values(X, y, CLASSIFICATION if y.dtype.kind == "i" else REGRESSION).kind == kind


def test_equal_rows_are_copies_only_where_chance_would_not_repeat_them():
    rng = np.random.default_rng(0)
    assert len(set(duplicate_groups(np.tile(rng.random((60, 3)), (3, 1))))) == 60
    assert len(set(duplicate_groups(rng.integers(0, 2, (500, 5)).astype(float)))) == 500


@pytest.mark.parametrize("kind", ["rows", "groups", "blocks", "periods"])
@pytest.mark.parametrize("seed", range(5))
def test_units_stay_whole_and_no_row_is_held_out_twice(kind, seed):
    rng = np.random.default_rng(seed)
    units = rng.integers(0, 4 + 10 * seed, 100)
    folds = Scheme(kind, units).folds(rng.integers(0, 3, 100), CLASSIFICATION, rng)
    held_out = np.concatenate([test for _, test in folds])
    assert len(set(held_out)) == len(held_out) and not any(set(units[a]) & set(units[b]) for a, b in folds)
    if kind == "periods":
        assert all(units[train].max() < units[test].min() for train, test in folds) and units.argmax() in held_out
    else:
        assert len(held_out) == 100


def test_classes_that_were_recorded_in_turn_each_have_their_later_rows_held_out():
    for train, test in Scheme("periods", np.arange(400)).folds(LEVELS, CLASSIFICATION, RNG):
        assert all(train[LEVELS[train] == level].max() < test[LEVELS[test] == level].min() for level in range(8))


def test_given_folds_number_the_rows_that_were_given():
    X, y, is_kept = WALKS[:90, :3], WALKS[:90, 3], np.arange(90) >= 10
    weighted = SparseTSKRegressor(max_rules=2, cv=TimeSeriesSplit(2), random_state=0).fit(X, y, 1.0 * is_kept)
    splits = [(np.arange(20), np.arange(20, 50)), (np.arange(50), np.arange(50, 80))]
    without = SparseTSKRegressor(max_rules=2, cv=splits, random_state=0).fit(X[is_kept], y[is_kept])
    assert weighted.candidates_ == without.candidates_
