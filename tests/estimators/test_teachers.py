"""What a teacher gives the sparse model, and what it must not."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import public_data
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import make_friedman1
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from zoo import clinic

import tsk_edge
from tsk_edge import SparseTSKClassifier, SparseTSKRegressor, TskEdgeError
from tsk_edge.training.teaching.made_up import make_up

SMALL = {"max_rules": 4, "cv": 2, "random_state": 0}


def friedman(X):
    return 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4]


def test_made_up_rows_are_new_and_keep_to_the_values_and_words_of_real_ones():
    rng = np.random.default_rng(0)
    words, zeros = np.eye(3)[rng.integers(3, size=200)], rng.exponential(size=200) * (rng.random(200) < 0.2)
    z = torch.tensor(np.column_stack([rng.random((200, 2)), zeros, words]), dtype=torch.float32)
    sources = torch.tensor([0, 1, 2, 3, 3, 3])
    made_up = z.gather(0, make_up(z, sources, torch.ones(200), 2000, torch.Generator().manual_seed(0))[:, sources])
    assert (made_up[:, 3:].sum(dim=1) == 1).all() and len(made_up.unique(dim=0)) > 1800
    np.testing.assert_allclose(made_up.mean(dim=0), z.mean(dim=0), atol=0.06)
    assert (made_up[:, 2] == 0).float().mean() == pytest.approx((zeros == 0).mean(), abs=0.1)


def test_a_teacher_that_knows_the_truth_makes_up_for_few_rows():
    (X, y), (new_X, new_y) = make_friedman1(60, 5, noise=2, random_state=0), make_friedman1(1000, 5, random_state=1)
    alone, taught = (SparseTSKRegressor(teacher=each, max_rules=12, cv=2, random_state=0) for each in (None, friedman))
    assert taught.fit(X, y).score(new_X, new_y) > 0.9 > alone.fit(X, y).score(new_X, new_y)
    assert alone.teacher_agreement_ is None and taught.teacher_agreement_ > 0.7


def test_the_automatic_teacher_is_used_for_curves_and_dropped_for_a_line():
    X, y = make_friedman1(300, 5, noise=1, random_state=0)
    assert any(candidate["taught"] for candidate in SparseTSKRegressor(**SMALL).fit(X, y).candidates_)
    line = SparseTSKRegressor(**SMALL).fit(X, y - friedman(X) + X @ [1, 2, 3, 4, 5])
    assert not any(candidate["taught"] for candidate in line.candidates_) and line.teacher_agreement_ is None


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_teacher_that_knows_every_label_by_heart_does_not_flatter_the_quality(is_frozen):
    rng = np.random.default_rng(0)
    X, y = rng.random((200, 1)), rng.integers(2, size=200)
    teacher = KNeighborsClassifier(1).fit(X, y)
    model = SparseTSKClassifier(teacher=FrozenEstimator(teacher) if is_frozen else teacher, cv=3, random_state=0)
    quality = model.set_params(max_rules=38).fit(X, y).rule_base_.card.quality
    assert quality is None if is_frozen else quality["accuracy"] < 0.6


class Spy(ClassifierMixin, BaseEstimator):
    """The first column is the subject. It notes which ones it has learnt from, and which it is asked about."""

    def fit(self, X, y):
        self.known_, self.classes_ = set(X[:, 0]), np.unique(y)
        return self

    def predict(self, X):
        ASKED.append((len(X), self.known_, set(X[:, 0])))
        return X[:, 1] > 0.5


ASKED = []


def test_neither_a_folds_teacher_nor_its_made_up_rows_touch_a_held_out_group():
    subjects = np.arange(120) % 6
    X = np.column_stack([subjects, np.random.default_rng(0).random(120)])
    SparseTSKClassifier(teacher=Spy(), **SMALL).fit(X, X[:, 1] > 0.5, groups=subjects)
    lessons = [(known, asked) for n_rows, known, asked in ASKED if n_rows > 120]
    held_out = [(known, asked) for n_rows, known, asked in ASKED if n_rows <= 120]
    assert [len(known) for known, _ in lessons] == [3, 3, 6] and all(known == asked for known, asked in lessons)
    assert len(held_out) == 2 and all(known.isdisjoint(asked) for known, asked in held_out)


def test_a_users_pipeline_gets_a_frame_like_its_own_and_is_not_stored():
    X, y = clinic(600, 0)
    X["visit"], y = np.arange(600), np.where(y | (X.work == "shift"), "ill", "well")
    columns = make_column_transformer((OneHotEncoder(), ["work", "smoking"]), (StandardScaler(), ["age", "visit"]))
    teacher = make_pipeline(columns, LogisticRegression()).fit(X, y)
    with pytest.warns(UserWarning, match="visit"):
        model = SparseTSKClassifier(teacher=teacher, **SMALL).fit(X, y)
    assert model.teacher_agreement_ == pytest.approx((model.predict(X) == teacher.predict(X)).mean(), abs=0.03)
    assert model.teacher_agreement_ > 0.95
    model.save("model.pt")
    assert (tsk_edge.load("model.pt").predict(X) == model.predict(X)).all()


@pytest.mark.parametrize(
    "teacher, message",
    [
        ("forest", "teacher must be 'auto' or None or a model"),
        (lambda X: X[:, 0] + 5, "neither the labels of y nor probabilities"),
        (lambda X: np.full((len(X), 3), 1 / 3), "other classes"),
        (ExtraTreesClassifier(2).fit(np.eye(3), [0, 1, 0]), "fails on these rows: X has 2 features"),
    ],
    ids=["a word", "scores", "classes", "columns"],
)
def test_a_teacher_that_does_not_suit_the_data_is_refused(teacher, message):
    X = np.random.default_rng(0).random((30, 2))
    with pytest.raises(TskEdgeError, match=message):
        SparseTSKClassifier(teacher=teacher, **SMALL).fit(X, (X[:, 0] > 0.5).astype(int))


@pytest.mark.parametrize("n_rows", [50, 170])
@pytest.mark.slow
def test_spectra_are_learnt_as_well_as_by_pls(n_rows):
    table = pd.read_csv(public_data("meats.csv")).sample(frac=1, random_state=0)
    X, y = table.drop(columns=["water", "fat", "protein"]).to_numpy(), table.protein.to_numpy()
    models = SparseTSKRegressor(random_state=0), GridSearchCV(PLSRegression(), {"n_components": range(1, 21)})
    ours, theirs = (np.std(model.fit(X[:n_rows], y[:n_rows]).predict(X[n_rows:]) - y[n_rows:]) for model in models)
    assert ours < 1.1 * theirs


def test_a_teacher_is_not_passed_over_in_silence():
    X, y = make_friedman1(40, 5, random_state=0)
    with pytest.raises(TskEdgeError, match="a teacher needs rows to validate on"):
        SparseTSKRegressor(teacher=friedman).fit(X, y, groups=np.zeros(40))
