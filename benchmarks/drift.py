"""Whether the drift monitor stays quiet on fresh rows, and how soon it names a feature that shifts by one deviation.

Each model has its default settings and seed 0, and the monitor its default window. After a window of fresh rows, each
feature that the rules read is shifted up, and down, by its deviation in the training rows.
"""

import common

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from trust import watch_windows

from tsk_edge import DriftMonitor, TSKAnomalyDetector
from tsk_edge.families import estimator_for

WINDOW, WINDOWS, STEP, MOST_FEATURES = 200, 200, 20, 30


class Result(NamedTuple):
    alarms: list[bool]  # for each window of fresh rows, whether any signal was named
    delays: list[float]  # for each shift, the rows until its feature was named; infinite if not within a window


def fitted(family: str, X: Any, y: Any, **options: Any) -> Any:
    if family == "detector":
        return TSKAnomalyDetector(random_state=0).fit(X)
    task = "regression" if y.dtype.kind == "f" else "classification"
    return estimator_for(family, task)(random_state=0).fit(X, y, **options)


def rows_until_named(model: Any, before: Any, after: Any, column: int) -> float:
    monitor = DriftMonitor(model).update(before)
    for end in range(STEP, WINDOW + 1, STEP):
        if f"feature x{column + 1}" in monitor.update(after[end - STEP : end]).report().as_data()["drifted"]:
            return end
    return np.inf


def measure(model: Any, X: Any, windows: list[Any]) -> Result:
    monitor, rng = DriftMonitor(model), np.random.default_rng(0)
    alarms = [bool(monitor.update(rows).report().drifted) for rows in windows]
    delays, read = [], model.rule_base_.columns_that_count
    for column in rng.permutation(read[X[:, read].std(axis=0) > 0])[:MOST_FEATURES]:  # a constant has no deviation
        for sign in (1, -1):
            before, after = (windows[place] for place in rng.integers(len(windows), size=2))
            shift = sign * X[:, column].std() * (np.arange(X.shape[1]) == column)
            delays.append(rows_until_named(model, before, after + shift, column))
    return Result(alarms, delays)


def on_a_table(X: Any, y: Any, family: str, n_training: int) -> Result:
    """Each window is another draw of held-out rows."""
    rng = np.random.default_rng(0)
    training, fresh = np.split(rng.permutation(len(X)), [n_training])
    windows = [X[rng.choice(fresh, WINDOW, replace=False)] for _ in range(WINDOWS)]
    return measure(fitted(family, X[training], y[training]), X[training], windows)


def on_the_suite(folder: Path, family: str, most_rows: int) -> Iterator[Result]:
    for path in sorted((folder / "suite").glob("*.npz")):
        X, y = common.dataset(path.stem, path.parent) or ()
        yield on_a_table(X, y, family, min(most_rows, len(X) - WINDOW, int(0.7 * len(X))))


def on_recordings(folder: Path, in_order: bool) -> Iterator[Result]:
    """Windows that overlap by half, of every second recording of each exercise. The others are trained on."""
    X, y, subjects = watch_windows(folder)
    recordings, rng = np.cumsum(np.append(0, (y[1:] != y[:-1]) | (np.diff(subjects) != 0))), np.random.default_rng(0)
    held_out = np.concatenate([np.unique(recordings[y == exercise])[1::2] for exercise in np.unique(y)])
    is_fresh, windows = np.isin(recordings, held_out), []
    for _ in range(WINDOWS):
        rows = np.concatenate([np.flatnonzero(recordings == recording) for recording in rng.permutation(held_out)])
        windows.append(X[(rows if in_order else rng.permutation(rows))[:WINDOW]])
    yield measure(fitted("sparse", X[~is_fresh], y[~is_fresh], groups=recordings[~is_fresh]), X[~is_fresh], windows)


def show(name: str, results: list[Result]) -> None:
    alarms, delays = (np.concatenate(parts) for parts in zip(*results, strict=True))
    named = np.isfinite(delays)
    median = f"{np.median(delays[named]):.0f}" if named.any() else ""
    common.row([name, f"{alarms.sum()} of {len(alarms):,}", f"{named.sum()} of {len(delays)}", median])


if __name__ == "__main__":
    data = common.command_line(__doc__).parse_args().data
    common.table("", "Fresh windows with an alarm", "Shifts named within 200 rows", "Median rows until then")
    show("The suite", list(on_the_suite(data, "sparse", 3000)))
    show("The suite, with HTSK", list(on_the_suite(data, "htsk", 3000)))
    show("The suite, with an anomaly detector", list(on_the_suite(data, "detector", 3000)))
    show("The suite, from 60 training rows", list(on_the_suite(data, "sparse", 60)))
    show("Recordings, mixed", list(on_recordings(data, in_order=False)))
    show("Recordings, one after another", list(on_recordings(data, in_order=True)))
