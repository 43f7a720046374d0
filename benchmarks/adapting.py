"""What partial_fit gains for a new wearer and a drifting plant, and what it costs where nothing has changed."""

import common

import copy
from pathlib import Path

import numpy as np
import pandas as pd
from microcontrollers import cut
from signals import by_subject
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split

import tsk_edge
from tsk_edge.signals import Lags


def watch(folder: Path) -> None:
    """It learns from the first three windows of each of a subject's recordings, and is scored from the fifth on."""
    hits: dict[str, list[bool]] = {"Frozen": [], "One pass": [], "Default": []}
    for train, test in by_subject(pd.read_csv(folder / "watch.csv.gz")):
        (windows, known), (_, new) = cut(train), cut(test)
        model = tsk_edge.SparseTSKClassifier(random_state=0).fit(
            windows.fit_transform(known.X), known.y, groups=known.groups
        )
        X, recordings = windows.transform(new.X), test.recording.to_numpy()[new.starts]
        places = pd.Series(recordings).groupby(recordings).cumcount().to_numpy()
        for subject in np.unique(new.groups):
            first, later = (new.groups == subject) & (places < 3), (new.groups == subject) & (places >= 4)
            adapted = [copy.deepcopy(model).partial_fit(X[first], new.y[first], passes=n) for n in (1, None)]
            for right, each in zip(hits.values(), [model, *adapted], strict=True):
                right.extend(each.predict(X[later]) == new.y[later])
    common.table("Watch", *hits)
    common.row(["Accuracy on new subjects", *(f"{np.mean(right):.1%}" for right in hits.values())])


def debutanizer(folder: Path) -> None:
    """Each of the last 30% of the rows is predicted first, and learnt from once its label has arrived."""
    table, lags = pd.read_csv(folder / "debutanizer.csv"), Lags(16)
    known = lags.cut(table[: int(0.7 * len(table))].drop(columns="butane"), table.butane[: int(0.7 * len(table))])
    frozen = tsk_edge.SparseTSKRegressor(cv=known.folds(), random_state=0).fit(lags.fit_transform(known.X), known.y)
    X, y = lags.transform(table)[len(known.y) :], table.butane.to_numpy()[len(known.y) + 16 :]
    scores = {"Frozen": frozen.score(X, y)}
    for delay in (1, 4, 16):
        model, predictions = copy.deepcopy(frozen), []
        for row in range(len(y)):
            if row >= delay:
                model.partial_fit(X[[row - delay]], y[[row - delay]])
            predictions.append(model.predict(X[[row]])[0])
        scores[f"Labels {delay} late"] = r2_score(y, predictions)
    common.table("Debutanizer", *scores)
    common.row(["R2 on the last 30%", *(f"{score:.2f}" for score in scores.values())])


def unchanged(folder: Path) -> None:
    """Half of a set trains, 100 more rows adapt, and the rest score."""
    common.table("Nothing has changed", "Frozen", "Adapted")
    for name in ("pima", "vehicle", "segment", "phoneme", "concrete", "auto_mpg"):
        with np.load(folder / "suite" / f"{name}.npz") as data:
            X, new_X, y, new_y = train_test_split(data["X"], data["y"], test_size=0.5, random_state=0)
        kind = tsk_edge.SparseTSKRegressor if y.dtype.kind == "f" else tsk_edge.SparseTSKClassifier
        model = kind(max_rules=8, random_state=0).fit(X, y)
        adapted = copy.deepcopy(model).partial_fit(new_X[:100], new_y[:100])
        common.row([name, *(f"{100 * each.score(new_X[100:], new_y[100:]):.1f}" for each in (model, adapted))])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (watch, debutanizer, unchanged)}
    parser = common.command_line(__doc__)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for part in [arguments.only] if arguments.only else parts:
        parts[part](arguments.data)
