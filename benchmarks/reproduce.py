"""The papers' accuracy beside ours and logistic regression's, and our regressors beside ridge regression.

Seeds count from 0. Colon and Leukemia come from OpenML if the data folder lacks them.
"""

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

from tsk_edge import AYATSKClassifier, AYATSKRegressor, MHTSKClassifier, MHTSKRegressor
from tsk_edge.rulebase.simplify import merge_rules

AYATSK_PAPER = {"wine": (98.42, 98.44), "wdbc": (96.69, 95.11), "srbct": (98.33, 98.83), "leukemia": (None, None)}
MHTSK_PAPER = {"colon": 88.95, "leukemia": 97.27, "srbct": None}
LOGISTIC = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))
RIDGE = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-8, 4, 49)))


def trial(template: Any, X: Any, y: Any, seed: int, train: Any, test: Any) -> tuple[float, int, int]:
    """The score, the rules, and the distinct rules."""
    model = clone(template)
    if "random_state" in model.get_params():
        model.set_params(random_state=seed)
    score = model.fit(X[train], y[train]).score(X[test], y[test])
    rules = getattr(model, "rule_base_", None)
    return (score, 0, 0) if rules is None else (score, rules.n_rules, merge_rules(rules).n_rules)


def trials(template: Any, X: Any, y: Any, splits: list[tuple[int, Any, Any]]) -> Any:
    return np.array(Parallel(n_jobs=JOBS)(delayed(trial)(template, X, y, *split) for split in splits))


def spread(values: Any, digits: int = 2) -> str:
    return f"{values.mean():.{digits}f} ± {values.std(ddof=1):.{digits}f}"


def beside_paper(values: Any, paper: float | None) -> list[str]:
    if paper is None:
        return ["", spread(values), ""]
    gap = values.mean() - paper
    return [f"{paper:.2f}", spread(values), "reached" if gap >= 0 else f"not reached ({gap:.2f})"]


def ayatsk(folder: Path | None, repeats: int) -> None:
    print(f"\nAYATSK: accuracy in %, mean ± standard deviation of {repeats} ten-fold cross-validations")
    common.table("Data", "K", "Paper", "tsk-edge", "Paper's figure", "Logistic regression")
    for name, published in AYATSK_PAPER.items():
        if (data := common.dataset(name, folder)) is None:
            continue
        folds = (StratifiedKFold(10, shuffle=True, random_state=seed).split(*data) for seed in range(repeats))
        splits = [(seed, *split) for seed, repeat in enumerate(folds) for split in repeat]
        models = LOGISTIC, AYATSKClassifier(k=2), AYATSKClassifier(k=10)
        logistic, *ours = (100 * trials(m, *data, splits)[:, 0].reshape(repeats, 10).mean(axis=1) for m in models)
        for k, accuracy, paper in zip((2, 10), ours, published, strict=True):
            common.row([name, k, *beside_paper(accuracy, paper), spread(logistic)])


def mhtsk(folder: Path | None, repeats: int) -> None:
    print(f"\nMHTSK: accuracy in %, mean ± standard deviation of {6 * repeats} stratified 70/30 splits")
    common.table("Data", "Model", "Paper", "tsk-edge", "Paper's figure", "Rules (distinct)", "Logistic regression")
    variants: dict[str, Any] = {
        "paper's defaults": {},
        "rule extraction": {"rule_extraction": True},
        "relevance heads": {"head_sampling": "relevance"},
    }
    for name, paper in MHTSK_PAPER.items():
        if (data := common.dataset(name, folder)) is None:
            continue
        rows = np.arange(len(data[1]))
        splits = [
            (s, *train_test_split(rows, test_size=0.3, stratify=data[1], random_state=s)) for s in range(6 * repeats)
        ]
        logistic = 100 * trials(LOGISTIC, *data, splits)[:, 0]
        for variant, parameters in variants.items():
            score, rules, distinct = trials(MHTSKClassifier(**parameters), *data, splits).T
            compared = beside_paper(100 * score, None if variant == "rule extraction" else paper)
            common.row([name, variant, *compared, f"{rules.mean():.0f} ({distinct.mean():.0f})", spread(logistic)])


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
    parts = {part.__name__: part for part in (ayatsk, mhtsk, regression)}
    parser = common.command_line(__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--repeats", type=int, default=5, help="5 gives the papers' protocol")
    parser.add_argument("--jobs", type=int, default=-1, help="processes; all cores by default")
    arguments = parser.parse_args()
    JOBS = arguments.jobs
    for part in [arguments.only] if arguments.only else parts:
        parts[part](arguments.data, arguments.repeats)
