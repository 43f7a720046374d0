"""How well predictions match the truth, beside a trivial baseline. In NumPy, as boards have no scikit-learn."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tsk_edge.formulas.links import MIN_PROBABILITY
from tsk_edge.rulebase import Classes, Outputs, Targets
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.card import BY_TARGET

Quality = dict[str, Any]
_ROC_POINTS, _MOST_BINS, _BIN_ROWS = 24, 10, 20


@dataclass(frozen=True)
class Trial:
    """A model's answers on rows with a known target."""

    X: Array
    truth: Array  # class indices or target values
    answers: Array
    quality: Quality
    starts: Array | None = None  # where rows are windows: each one's first sample
    places: Array | None = None  # where they come from a file: each one's last line


def quality_of(outputs: Outputs, truth: Array, values: Array, guess: Array | None = None) -> Quality:
    """For classes, `truth` holds indices, and -1 for a label that the model does not know, which counts as wrong."""
    if isinstance(outputs, Classes):
        return _classification_quality(outputs, truth, values, guess)
    if isinstance(outputs, Targets):
        guesses = [None] * outputs.size if guess is None else guess.T
        return of_all_targets(outputs.names, list(map(_regression_quality, truth.T, values.T, guesses)))
    return _regression_quality(truth, values[:, 0], guess)


def of_all_targets(names: Iterable[str], qualities: list[Quality]) -> Quality:
    """Each one's own figures, and their mean R2."""
    scores = [quality["r2"] for quality in qualities if quality["r2"] is not None]
    whole = {"rows": qualities[0]["rows"], "r2": float(np.mean(scores)) if scores else None}
    if "beats_guessing" in qualities[0]:
        whole["beats_guessing"] = all(quality["beats_guessing"] for quality in qualities)
    return whole | {BY_TARGET: dict(zip(names, qualities, strict=True))}


def within_periods(quality: Quality, truth: Array, period_sizes: Sequence[int]) -> Quality:
    """With R2 against each period's own mean. One mean for all would reward a model for knowing the recent level."""
    if BY_TARGET in quality:
        each = zip(quality[BY_TARGET].values(), truth.T, strict=True)
        return of_all_targets(quality[BY_TARGET], [within_periods(*pair, period_sizes) for pair in each])
    if quality.get("r2") is None:
        return quality
    variance = sum(len(part) * part.var(axis=0).mean() for part in np.split(truth, np.cumsum(period_sizes)[:-1])) / len(
        truth
    )
    return quality | {"r2": float(1 - quality["rmse"] ** 2 / variance) if variance else None}


def _roc(is_event: Array, scores: Array) -> tuple[Array, Array]:
    """The shares of false and of true alarms, as the threshold falls."""
    _, rank = np.unique(-scores, return_inverse=True)
    false, true = (np.append(0, np.bincount(rank, rows).cumsum()) for rows in (~is_event, is_event))
    return false / false[-1], true / true[-1]


def _area(false: Array, true: Array) -> float:
    return float(np.diff(false) @ (true[1:] + true[:-1]) / 2)


def _ranking(truth: Array, probabilities: Array, event: int | None) -> Quality:
    """The mean of each class's AUC against the rest, and the curve of the positive one."""
    present = [index for index in np.unique(truth[truth >= 0]) if (truth != index).any()]
    curves = {index: _roc(truth == index, probabilities[:, index]) for index in present}
    ranking: Quality = {"auc": float(np.mean([_area(*curve) for curve in curves.values()])) if curves else None}
    if event in curves:
        false, true = curves[event]
        shown = np.unique(np.searchsorted(false + true, np.linspace(0, 2, _ROC_POINTS)))
        ranking["roc"] = np.column_stack([false, true])[shown].round(3).tolist()
    return ranking


def _calibration(truth: Array, probabilities: Array, event: int | None) -> list[list[float]]:
    """For bins of rows: the probability given, the share that came true, and their number.

    It is the probability of the positive class, or else that of the likeliest.
    """
    judged = probabilities.argmax(axis=1) if event is None else np.full(len(truth), event)
    given, came_true = probabilities[np.arange(len(truth)), judged].astype(np.float64), truth == judged
    n_bins = int(np.clip(len(truth) // _BIN_ROWS, 1, _MOST_BINS))
    bins = np.searchsorted(np.quantile(given, np.arange(1, n_bins) / n_bins), given)
    members = [bins == number for number in np.unique(bins)]
    return [[round(float(v[rows].mean()), 4) for v in (given, came_true)] + [int(rows.sum())] for rows in members]


def by_class(labels: Sequence[Any], confusion: Sequence[Sequence[int]]) -> list[dict[str, Any]]:
    """A share of no rows is None."""
    counts = np.array(confusion)
    totals = zip(
        labels, counts.diagonal().tolist(), counts.sum(axis=1).tolist(), counts.sum(axis=0).tolist(), strict=False
    )
    return [
        {
            "class": label,
            "rows": n_rows,
            "recall": n_right / n_rows if n_rows else None,
            "precision": n_right / n_predicted if n_predicted else None,
        }
        for label, n_right, n_rows, n_predicted in totals
    ]


def _classification_quality(outputs: Classes, truth: Array, probabilities: Array, guess: Array | None) -> Quality:
    predicted, known = outputs.choose(probabilities), truth >= 0
    confusion = np.zeros((outputs.size, outputs.size), int)
    np.add.at(confusion, (truth[known], predicted[known]), 1)
    support = confusion.sum(axis=1)
    given = np.where(known, probabilities[np.arange(len(truth)), truth], 0).astype(np.float64)
    return {
        "rows": len(truth),
        "accuracy": float((predicted == truth).mean()),
        "balanced_accuracy": float((confusion.diagonal()[support > 0] / support[support > 0]).mean()),
        "log_loss": float(-np.log(given.clip(min=MIN_PROBABILITY)).mean()),
        **_ranking(truth, probabilities, outputs.event),
        "baseline_accuracy": float((truth == (support.argmax() if guess is None else guess)).mean()),
        "unknown_label_rows": int((~known).sum()),
        "classes": outputs.labels.tolist(),
        "positive": None if outputs.event is None else outputs.labels.tolist()[outputs.event],
        "confusion": confusion.tolist(),
        "by_class": by_class(outputs.labels.tolist(), confusion.tolist()),
        "calibration": _calibration(truth, probabilities, outputs.event),
    }


def _regression_quality(truth: Array, predictions: Array, guess: Array | None) -> Quality:
    squared_error, variance = np.mean((truth - predictions) ** 2), truth.var()
    return {
        "rows": len(truth),
        "r2": float(1 - squared_error / variance) if variance else None,
        "rmse": float(np.sqrt(squared_error)),
        "mae": float(np.abs(truth - predictions).mean()),
        "baseline_rmse": float(np.sqrt(variance if guess is None else np.mean((truth - guess) ** 2))),
    }
