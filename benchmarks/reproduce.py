"""The papers' accuracy beside ours and logistic regression's, and our regressors beside ridge regression.

Seeds count from 0. Colon and Leukemia come from OpenML if the data folder lacks them.
"""

import os
from pathlib import Path
from typing import Any

import common

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from published import CLAIMS, KEPT, Claim, Figures

from tsk_edge import AYATSKRegressor, MHTSKRegressor
from tsk_edge.families import estimator_for
from tsk_edge.registry import FAMILIES
from tsk_edge.rulebase.simplify import merge_rules

MARGIN = 2.0  # points below the lower of the paper's figure and highFIS's
LOGISTIC = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))
RIDGE = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-8, 4, 49)))


def trial(template: Any, X: Any, y: Any, seed: int, train: Any, test: Any) -> tuple[float, int, int]:
    """The score, the features read, and the distinct rules."""
    model = clone(template)
    if "random_state" in model.get_params():
        model.set_params(random_state=seed)
    score = model.fit(X[train], y[train]).score(X[test], y[test])
    rules = getattr(model, "rule_base_", None)
    return (score, 0, 0) if rules is None else (score, len(rules.features_read), merge_rules(rules).n_rules)


def trials(template: Any, X: Any, y: Any, splits: list[tuple[int, Any, Any]]) -> Any:
    return np.array(Parallel(n_jobs=JOBS)(delayed(trial)(template, X, y, *split) for split in splits))


def spread(values: Any, digits: int = 2) -> str:
    return f"{values.mean():.{digits}f} ± {values.std(ddof=1):.{digits}f}"


def verdict(accuracy: float, figures: Figures) -> str:
    published = [figure for figure in figures if figure is not None]
    if not published:
        return ""
    gap = accuracy - min(published)
    return f"{gap:+.1f}" if gap >= -MARGIN else f"**{gap:+.1f}, missed**"


def splits_for(claim: Claim, X: Any, y: Any, repeats: int) -> list[tuple[int, Any, Any]]:
    if claim.folds == 1:
        rows = np.arange(len(y))
        return [(s, *train_test_split(rows, test_size=0.3, stratify=y, random_state=s)) for s in range(repeats)]
    folds = (StratifiedKFold(claim.folds, shuffle=True, random_state=seed).split(X, y) for seed in range(repeats))
    return [(seed, *split) for seed, repeat in enumerate(folds) for split in repeat]


def classification(folder: Path | None, families: list[str], asked_repeats: int | None) -> None:
    print(
        "\nAccuracy in %. Ours is the mean ± standard deviation of the repeats; the gap is to the lower published one"
    )
    common.table(
        "Family", "Data", "Splits", "Paper", "highFIS", "tsk-edge", "Gap", "Linear", "Features / rules (paper)"
    )
    for claim in (claim for claim in CLAIMS if claim.family in families):
        model = estimator_for(claim.family, "classification")(**claim.parameters)
        title = ", ".join([claim.family, *(f"{name}={value}" for name, value in claim.parameters.items())])
        repeats = asked_repeats or claim.repeats
        for name, figures in claim.figures.items():
            if (data := common.dataset(name, folder)) is None:
                continue
            splits = splits_for(claim, *data, repeats)
            scores, features, rules = trials(model, *data, splits).T
            accuracies, linear = (
                100 * scores.reshape(repeats, -1).mean(axis=1),
                100 * trials(LOGISTIC, *data, splits)[:, 0],
            )
            size = ""
            if kept := KEPT.get(claim.family, {}).get(name):
                size = f"{features.mean():.1f} / {rules.mean():.1f} ({kept[0]} / {kept[1]})"
            protocol = f"{'70/30' if claim.folds == 1 else claim.folds} x {repeats}"
            ours = spread(accuracies, 1), verdict(accuracies.mean(), figures), f"{linear.mean():.1f}"
            common.row([title, name, protocol, *(figure or "" for figure in figures), *ours, size])


def regression(folder: Path | None, repeats: int) -> None:
    print(f"\nRegression: R2, mean ± standard deviation of {repeats} five-fold cross-validations")
    common.table("Data", "AYATSKRegressor", "MHTSKRegressor", "RidgeCV")
    diabetes = common.dataset("diabetes", folder)
    assert diabetes is not None
    tasks = {
        "diabetes": diabetes,
        "diabetes, target x 1000": (diabetes[0], 1000 * diabetes[1]),
        "Friedman 1 (400 rows, noise 1)": make_friedman1(400, noise=1, random_state=0),
        "tecator": common.dataset("tecator", folder),
    }
    for name, data in tasks.items():
        if data is not None:
            X, y = (np.asarray(part, float) for part in data)
            splits = [(s, *split) for s in range(repeats) for split in KFold(5, shuffle=True, random_state=s).split(X)]
            scores = (trials(model, X, y, splits)[:, 0] for model in (AYATSKRegressor(), MHTSKRegressor(), RIDGE))
            common.row([name, *(spread(score.reshape(repeats, 5).mean(axis=1), 3) for score in scores)])


if __name__ == "__main__":
    parser = common.command_line(__doc__)
    parser.add_argument("--only", nargs="+", choices=[*dict.fromkeys(claim.family for claim in CLAIMS), "regression"])
    parser.add_argument("--repeats", type=int, help="in place of each protocol's own")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes; all cores by default")
    arguments = parser.parse_args()
    JOBS, parts = arguments.jobs, arguments.only or [*FAMILIES, "regression"]
    if parts != ["regression"]:
        classification(arguments.data, parts, arguments.repeats)
    if "regression" in parts:
        regression(arguments.data, arguments.repeats or 5)
