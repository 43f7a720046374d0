"""The sparse model on genes, digits, spectra, many classes and a million rows, and its rules under other seeds."""

import common

import tempfile
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import make_blobs
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.tree import DecisionTreeClassifier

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


if __name__ == "__main__":
    parts = {part.__name__: part for part in (leukemia, usps, spectra, many_classes, million_rows, stability)}
    parser = common.command_line(__doc__)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for part in [arguments.only] if arguments.only else parts:
        parts[part](arguments.data)
