"""How well predictions match the truth, beside a trivial baseline. In NumPy, as boards have no scikit-learn."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tsk_edge.formulas.links import MIN_PROBABILITY
from tsk_edge.rulebase.arrays import Array

Quality = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    """A model's answers on rows with a known target."""

    X: Array
    truth: Array  # class indices or target values
    answers: Array
    quality: Quality


def classification_quality(truth: Array, probabilities: Array, classes: Array, guess: Array | None = None) -> Quality:
    """`truth` holds class indices, and -1 for a label that the model does not know, which counts as wrong."""
    n_classes, predicted, known = len(classes), probabilities.argmax(axis=1), truth >= 0
    confusion = np.zeros((n_classes, n_classes), int)
    np.add.at(confusion, (truth[known], predicted[known]), 1)
    support = confusion.sum(axis=1)
    given = np.where(known, probabilities[np.arange(len(truth)), truth], 0).astype(np.float64)
    return {
        "rows": len(truth),
        "accuracy": float((predicted == truth).mean()),
        "balanced_accuracy": float((confusion.diagonal()[support > 0] / support[support > 0]).mean()),
        "log_loss": float(-np.log(given.clip(min=MIN_PROBABILITY)).mean()),
        "baseline_accuracy": float((truth == (support.argmax() if guess is None else guess)).mean()),
        "unknown_label_rows": int((~known).sum()),
        "classes": classes.tolist(),
        "confusion": confusion.tolist(),
    }


def regression_quality(truth: Array, predictions: Array, guess: Array | None = None) -> Quality:
    squared_error, variance = np.mean((truth - predictions) ** 2), truth.var()
    return {
        "rows": len(truth),
        "r2": float(1 - squared_error / variance) if variance else None,
        "rmse": float(np.sqrt(squared_error)),
        "mae": float(np.abs(truth - predictions).mean()),
        "baseline_rmse": float(np.sqrt(variance if guess is None else np.mean((truth - guess) ** 2))),
    }


def quality_entries(quality: Quality) -> list[tuple[str, str]]:
    if "accuracy" in quality:
        return [
            (
                "accuracy",
                f"{quality['accuracy']:.1%} (always the most common class: {quality['baseline_accuracy']:.1%})",
            ),
            ("balanced accuracy", f"{quality['balanced_accuracy']:.1%}"),
            ("log loss", f"{quality['log_loss']:.3f}"),
        ]
    return [
        ("R2", "undefined: the target is constant" if quality["r2"] is None else f"{quality['r2']:.3f}"),
        ("RMSE", f"{quality['rmse']:.4g} (always the mean: {quality['baseline_rmse']:.4g})"),
        ("MAE", f"{quality['mae']:.4g}"),
    ]
