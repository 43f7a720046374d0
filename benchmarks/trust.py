"""How well the unfamiliar flag and the intervals hold on new rows, for each family. Splits are 70/30, with seed 0."""

import common

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, train_test_split

from tsk_edge.families import estimator_for

FAMILIES = "sparse", "ayatsk", "mhtsk", "htsk"  # all share the code that is measured here

COVERAGES = (0.5, 0.8, 0.9, 0.95)
WINDOW, HOP = 128, 64


def suite(folder: Path) -> None:
    common.table("Suite", "Flagged: mean", "Flagged: most", *(f"Coverage at {coverage:.0%}" for coverage in COVERAGES))
    for family in FAMILIES:
        flagged, covered = [], []
        for path in sorted((folder / "suite").glob("*.npz")):
            X, y = common.dataset(path.stem, path.parent) or ()
            classify = y.dtype.kind != "f"
            X, new_X, y, new_y = train_test_split(X, y, test_size=0.3, random_state=0, stratify=y if classify else None)
            model = estimator_for(family, "classification" if classify else "regression")(random_state=0).fit(X, y)
            flagged.append(model.unfamiliar(new_X).mean())
            if not classify:
                intervals = [model.predict_interval(new_X, coverage).T for coverage in COVERAGES]
                covered.append([np.mean((lower <= new_y) & (new_y <= upper)) for lower, upper in intervals])
        common.row([family, *(f"{share:.1%}" for share in (np.mean(flagged), max(flagged), *np.mean(covered, axis=0)))])


def watch_windows(folder: Path) -> tuple[Any, Any, Any]:
    """Five statistics of each of six channels, and each window's exercise and subject."""
    features, exercises, subjects = [], [], []
    for _, recording in pd.read_csv(folder / "watch.csv.gz").groupby("recording"):
        samples = recording[["ax", "ay", "az", "wx", "wy", "wz"]].to_numpy()
        windows = np.lib.stride_tricks.sliding_window_view(samples, WINDOW, axis=0)[::HOP]
        statistics = [statistic(windows, axis=2) for statistic in (np.mean, np.std, np.min, np.max)]
        features.append(np.hstack([*statistics, np.abs(np.diff(windows)).mean(axis=2)]))
        exercises += [recording.exercise.iloc[0]] * len(windows)
        subjects += [recording.subject.iloc[0]] * len(windows)
    return np.vstack(features), np.array(exercises), np.array(subjects)


def watch(folder: Path) -> None:
    """Each exercise is left out once, and the five folds of subjects take turns."""
    X, y, subjects = watch_windows(folder)
    splits = list(GroupKFold(5).split(X, y, subjects))
    common.table("An exercise left out, on new subjects", "AUROC", "Flagged: known exercises", "Flagged: the new one")
    for family in FAMILIES:
        results = []
        for turn, exercise in enumerate(np.unique(y)):
            train, test = splits[turn % len(splits)]
            train, is_new = train[y[train] != exercise], y[test] == exercise
            model = estimator_for(family, "classification")(random_state=0)
            novelty = model.fit(X[train], y[train], groups=subjects[train]).novelty(X[test])
            results.append(
                [roc_auc_score(is_new, novelty), np.mean(novelty[~is_new] > 1), np.mean(novelty[is_new] > 1)]
            )
        auroc, *flagged = np.mean(results, axis=0)
        common.row([family, f"{auroc:.2f}", *(f"{share:.1%}" for share in flagged)])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (suite, watch)}
    parser = common.command_line(__doc__)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for part in [arguments.only] if arguments.only else parts:
        parts[part](arguments.data)
