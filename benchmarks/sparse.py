"""The sparse model on genes, digits, spectra, many classes and a million rows, under other seeds, and monotone."""

import common

import tempfile
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import make_blobs
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV, KFold, train_test_split
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import shuffle

from tsk_edge import SparseTSKClassifier, SparseTSKRegressor, export

FIT = """
import common, time, tsk_edge
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
X, y = make_classification({n_rows} + 20_000, 20, n_informative=8, n_clusters_per_class=4, random_state=0)
model, start = {model}(random_state=0), time.perf_counter()
model.fit(X[20_000:], y[20_000:])
result.update(seconds=time.perf_counter() - start, accuracy=model.score(X[:20_000], y[:20_000]))
"""

EFFECTS = {  # by the column's position
    "concrete": {0: 1, 3: -1, 7: 1},  # cement, water and age
    "auto_mpg": {0: -1, 1: -1, 2: -1, 4: 1},  # displacement, power, weight and year
    "power_plant": {0: -1, 1: -1},  # temperature and exhaust vacuum
    "pima": {1: 1, 5: 1, 6: 1},  # glucose, body mass and pedigree
    "synthetic": {0: 1, 1: 1, 2: -1},
}


def leukemia(folder: Path) -> None:
    X, y = common.dataset("leukemia", folder) or ()
    scores, sizes = [], []
    for seed in range(30):
        X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=seed)
        model = SparseTSKClassifier(max_features=128, random_state=seed).fit(X_train, y_train)
        scores.append(model.score(X_test, y_test))
        with tempfile.TemporaryDirectory() as scratch:
            sizes.append(sum(export(model, f"{scratch}/model.onnx").files.values()))
    print(f"\nLeukemia, max_features=128, 30 splits: {np.mean(scores):.1%}; the largest file has {max(sizes):,} bytes")


def usps(folder: Path) -> None:
    train, test = (common.dataset(name, folder) or () for name in ("usps_train", "usps_test"))
    model = SparseTSKClassifier(max_flash="8KB", random_state=0).fit(*train)
    print(f"\nUSPS in 8 KB of flash: {model.score(*test):.1%}, with {model.rule_base_.n_rules} rules")


def spectra(folder: Path) -> None:
    X, y = common.dataset("tecator", folder) or ()
    common.table("Tecator, RMSE over five splits", "Sparse", "PLS")
    for n_rows in (40, 60, 170):
        errors = []
        for seed in range(5):
            X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=n_rows, random_state=seed)
            models = (
                SparseTSKRegressor(random_state=seed),
                GridSearchCV(PLSRegression(), {"n_components": range(1, 21)}),
            )
            errors.append([root_mean_squared_error(y_test, m.fit(X_train, y_train).predict(X_test)) for m in models])
        common.row([f"{n_rows} rows", *(f"{error:.2f}" for error in np.mean(errors, axis=0))])


def many_classes(folder: Path) -> None:
    common.table("Classes of 30 rows each, as blobs", "Sparse", "A decision tree")
    for n_classes, n_features in ((100, 2), (200, 8)):
        X, y = make_blobs(40 * n_classes, n_features, centers=n_classes, cluster_std=n_features**2 / 40, random_state=0)
        X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
        models = SparseTSKClassifier(random_state=0), DecisionTreeClassifier(random_state=0)
        scores = (f"{model.fit(X_train, y_train).score(X_test, y_test):.1%}" for model in models)
        common.row([f"{n_classes} classes, {n_features} features", *scores])


def million_rows(folder: Path) -> None:
    common.table("Rows", "Sparse", "Boosting", "Time ratio")
    for n_rows in (100_000, 1_000_000):
        models = "tsk_edge.SparseTSKClassifier", "HistGradientBoostingClassifier"
        ours, theirs = (common.in_new_process(FIT.format(n_rows=n_rows, model=model)) for model in models)
        costs = (
            f"{common.duration(fit['seconds'])}, {fit['mb']:.0f} MB, {fit['accuracy']:.1%}" for fit in (ours, theirs)
        )
        common.row([f"{n_rows:,}", *costs, f"{ours['seconds'] / theirs['seconds']:.1f}"])


def share_found_again(first: Any, second: Any) -> float:
    """Of the first model's thresholds, those that the second has too, within 5% of the feature's range."""
    found = []
    for rules in (first.rule_base_.antecedents, second.rule_base_.antecedents):
        found.append(set(zip(rules.rule_features[rules.is_condition], rules.centres[rules.is_condition], strict=True)))
    again = [
        any(feature == other and abs(centre - at) < 0.05 for other, at in found[1]) for feature, centre in found[0]
    ]
    return float(np.mean(again)) if again else float(not found[1])


def stability(folder: Path) -> None:
    common.table("8 x 3 x 4, five seeds", "Rules", "Thresholds found again", "Same answers")
    for name in ("pima", "phoneme", "segment", "concrete", "laser"):
        X, y = common.dataset(name, folder / "suite") or ()
        classify = y.dtype.kind != "f"
        estimator = SparseTSKClassifier if classify else SparseTSKRegressor
        models = [
            estimator(max_rules=8, max_conditions=3, max_terms=4, random_state=seed).fit(X, y) for seed in range(5)
        ]
        sizes, pairs = [model.rule_base_.n_rules for model in models], list(combinations(models, 2))
        answers = [(first.predict(X), second.predict(X)) for first, second in pairs]
        same = np.mean([a == b if classify else np.abs(a - b) < 0.05 * np.ptp(y) for a, b in answers])
        again = np.mean([share_found_again(*pair) for pair in pairs])
        common.row([name, f"{min(sizes)} to {max(sizes)}", f"{again:.0%}", f"{same:.0%}"])


def _truly_monotone() -> tuple[Any, Any]:
    """A curve that levels off, a product, a step whose place moves, and a wave in a free column."""
    rng = np.random.default_rng(0)
    X = rng.random((2000, 6))
    y = 2 * np.sqrt(X[:, 0]) + 2 * X[:, 1] * X[:, 3] - np.tanh(8 * (X[:, 2] - 0.3 - 0.4 * X[:, 3]))
    return X, y + np.sin(6 * X[:, 4]) / 2 + rng.normal(0, 0.2, len(X))


def monotone(folder: Path) -> None:
    common.table("Accuracy or R2 on five folds", "Sparse", "Monotone", "Their rules", "Boosting", "Monotone boosting")
    for name, effects in EFFECTS.items():
        X, y = _truly_monotone() if name == "synthetic" else common.dataset(name, folder / "suite") or ()
        X, y = shuffle(X, y, random_state=0)  # or the search would hold out periods, and these folds do not
        classify = y.dtype.kind != "f"
        ours = SparseTSKClassifier if classify else SparseTSKRegressor
        theirs = HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor
        signs = [effects.get(column, 0) for column in range(X.shape[1])]
        scores, sizes = [], []
        for seed, (train, test) in enumerate(KFold(5, shuffle=True, random_state=0).split(X)):
            models = [ours(), ours(monotone=effects), theirs(), theirs(monotonic_cst=signs)]
            for model in models:
                model.set_params(random_state=seed).fit(X[train], y[train])
            scores.append([model.score(X[test], y[test]) for model in models])
            sizes.append([model.rule_base_.n_rules for model in models[:2]])
        cells = [f"{score:.1%}" for score in np.mean(scores, axis=0)]
        common.row([name, *cells[:2], " and ".join(f"{size:.0f}" for size in np.mean(sizes, axis=0)), *cells[2:]])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (leukemia, usps, spectra, many_classes, million_rows, stability, monotone)}
    parser = common.command_line(__doc__)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for part in [arguments.only] if arguments.only else parts:
        parts[part](arguments.data)
