"""The models of the equivalence grid: family x task x data. Each is fitted once in a run."""

import os
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from shared_fits import once_in_a_run
from sklearn.datasets import load_diabetes, load_wine

import tsk_edge
from tsk_edge.families import estimator_for
from tsk_edge.registry import FAMILIES, TASKS

WHOLE_GRID = os.environ.get("TSK_EDGE_WHOLE_GRID") == "1"
# The tests of what all estimators share take these. The others' own parts are tested on the grid and in test_families.
TRIED = list(FAMILIES) if WHOLE_GRID else ["sparse", "ayatsk", "mhtsk", "htsk"]
ESTIMATORS = {(family, task): estimator_for(family, task) for family in FAMILIES for task in TASKS}
CLASSIFIERS, REGRESSORS = ([ESTIMATORS[family, task] for family in TRIED] for task in TASKS)
PAPER_FAMILIES = [family for family in TRIED if family != "sparse"]
PAPER_CLASSIFIERS, PAPER_REGRESSORS = ([ESTIMATORS[family, task] for family in PAPER_FAMILIES] for task in TASKS)


def with_known(estimator, **parameters):
    """An estimator with those of the parameters that it has. Few epochs shorten its gates' phases too."""
    defaults = estimator().get_params()
    for name in ("gate_epochs", "rule_epochs"):
        if "epochs" in parameters and name in defaults:
            parameters.setdefault(name, min(defaults[name], 2 * parameters["epochs"]))
    return estimator(**{name: value for name, value in parameters.items() if name in defaults})


def synthetic(n_rows, n_features, seed=0):
    """Features in odd units, a smooth target, and three classes cut from it."""
    rng = np.random.default_rng(seed)
    z = rng.random((n_rows, n_features))
    target = np.sin(3 * z[:, 0]) + 2 * z[:, -1] ** 2 + 0.1 * rng.standard_normal(n_rows)
    X = (z + rng.uniform(-2, 2, n_features)) * 10 ** rng.uniform(-3, 4, n_features)
    return X, 40 + 7 * target, np.searchsorted(np.quantile(target, [1 / 3, 2 / 3]), target)


def clinic(n_rows, seed, numbers=False):
    """About 5% events. Age acts most, then heart disease and glucose; the categories do nothing."""
    rng = np.random.default_rng(seed)
    age = rng.uniform(1, 85, n_rows).round()
    X = pd.DataFrame({"age": age, "glucose": rng.lognormal(4.6, 0.3, n_rows).round()})
    X["heart_disease"] = (rng.random(n_rows) < age / 500).astype(int)
    X["work"] = rng.choice(["field", "home", "none", "office", "shift"], n_rows)
    X["smoking"] = rng.choice(["current", "former", "never"], n_rows)
    log_odds = -7.6 + 0.065 * age + 1.3 * X.heart_disease + 0.008 * X.glucose
    y = (rng.random(n_rows) < 1 / (1 + np.exp(-log_odds))).astype(int).rename("event")
    return pd.get_dummies(X, dtype=float) if numbers else X, y


def _data(name):
    if name in ("wine", "named"):
        X, y = load_wine(return_X_y=True, as_frame=name == "named")
        return X, np.asarray(X)[:, 0] * 3 + np.asarray(y), np.array(["barolo", "grignolino", "barbera"])[y]
    if name == "diabetes":
        X, y = load_diabetes(return_X_y=True, scaled=False)
        return X, y, y > 140
    X, target, classes = synthetic(
        *{"d1": (80, 1), "d2": (80, 2), "d1500": (40, 1500), "d10000": (24, 10_000)}.get(name, (80, 5))
    )
    if name == "constant":
        X[:, 1], X[:, 3] = 7.3, 0
    if name == "time":
        X[:, 0] = 1.7e9 + 3600 * (X[:, 0] - X[:, 0].min()) / np.ptp(X[:, 0])
        target += 1.7e9
    return X, target, classes


_VARIANTS = {data: (data, {}) for data in ("wine", "diabetes", "d1", "d2", "d10000", "constant", "time")}
_BY_FAMILY = {
    "sparse": {
        "no_terms": ("wine", {"max_terms": 0}),
        "limited": ("diabetes", {"max_rules": 4, "max_conditions": 2, "max_terms": 2, "max_features": 5}),
    },
    "ayatsk": {
        **{f"{data}_k{k}": (data, {"k": k}) for data in ("d2", "wine", "d10000") for k in (1.1, 10)},
        "cartesian": ("d5", {"rule_base": "cartesian", "n_mfs": 2}),
        "narrow_sets": ("d2", {"mf_init": "kmeans", "sigma_scale": 0.05}),
        "coinciding": ("d1500", {"mf_init": "fcm"}),
    },
    "mhtsk": {
        "single_features": ("wine", {"head_size": 1}),
        "distinct": ("d1500", {"fcm_m": 1.1}),
        "extracted": ("d1500", {"rule_extraction": True, "n_heads": 12}),
        "narrow_sets": ("wine", {"head_size": 4, "rule_sigma": 0.1}),
    },
    "dombitsk": {"sharp": ("wine", {"dombi_lambda": 20})},
    "admtsk": {kind: ("wine", {"membership": kind, "sigma_scale": 0.2}) for kind in ("extended", "traditional")},
    "adptsk": {"k2": ("d1500", {"k": 2})},
}
CORE = [f"{family}-{task}-wine" for family in TRIED for task in ("classifier", "regressor")]


def tasks_tried(family, turn=0):
    """Unless the whole grid is asked for, most families take the two tasks in turn."""
    tasks = list(TASKS)
    return tasks if family in TRIED else [tasks[(list(FAMILIES).index(family) + turn) % 2]]


def _cases(family):
    variants = _VARIANTS if family in TRIED else ["wine", "d1", "d1500"]
    for turn, variant in enumerate([*variants, *_BY_FAMILY.get(family, {})]):
        tasks = tasks_tried(family, turn)
        tasks = tasks if WHOLE_GRID or variant in ("wine", "time") else [tasks[turn % len(tasks)]]
        yield from (f"{family}-{TASKS[task].lower()}-{variant}" for task in tasks)


GRID = [  # all tests of one case go to one process, or two might fit it at the same time
    case if case in CORE else pytest.param(case, marks=[pytest.mark.slow, pytest.mark.xdist_group(case)])
    for family in FAMILIES
    for case in _cases(family)
]


@once_in_a_run
def fitted(case):
    family, task, variant = case.rsplit("-", 2)
    data, parameters = (_VARIANTS | _BY_FAMILY.get(family, {})).get(variant, (variant, {}))
    X, target, classes = _data(data)
    y = classes if task == "classifier" else target
    estimator = ESTIMATORS[family, "classification" if task == "classifier" else "regression"]
    model = with_known(estimator, random_state=0, epochs=8 if X.shape[1] > 1000 else 80)
    if family == "sparse" and variant not in ("wine", "named"):  # the grid is about exports, and not the search
        model.set_params(cv=2)
    return model.set_params(**parameters).fit(X, y), X, y


@once_in_a_run
def _report_and_files(case, name):
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        report = tsk_edge.export(fitted(case)[0], name)
        return report, {file: Path(file).read_bytes() for file in report.files}


def export_case(case, name):
    """As `tsk_edge.export(fitted(case)[0], name)`, which is built and checked only once in a run."""
    report, files = _report_and_files(case, name)
    for file, content in files.items():
        Path(file).write_bytes(content)
    return report
