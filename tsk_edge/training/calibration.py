"""From scores to probabilities: one temperature and, where the classes need it, a shift of each one's score."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.stats import chi2

from tsk_edge.rulebase.arrays import Array

_MOST_CELLS = 1_000_000
_LOG_TEMPERATURES = np.log([0.01, 100])  # below 0.01 the softmax would magnify float32's rounding of the scores
_CHANCE = 0.01  # of taking shifts that the classes do not need
_UNEVEN, _SCALING_STEPS = 2.0, 50


class Calibration(NamedTuple):
    """probabilities = softmax((scores + shifts) / temperature)"""

    temperature: float
    shifts: Array


def _smoothed_targets(classes: Array, counts: Array) -> Array:
    """Platt's, which keep a perfectly separated training set from claiming certainty."""
    doubt = 1 / (counts[classes] + 2)
    targets = np.repeat(doubt[:, None] / (len(counts) - 1), len(counts), axis=1)
    targets[np.arange(len(classes)), classes] = 1 - doubt
    return targets


def calibrate(scores: Array, classes: Array, row_weights: Array) -> Calibration:
    """A temperature alone flattens rare events. But shifts also move decisions, so the rows must call for them.

    A weight of 1 counts as one row of evidence.
    """
    n_classes = scores.shape[1]
    counts = np.bincount(classes, row_weights, minlength=n_classes)
    if scores.size > _MOST_CELLS:
        rows = np.random.default_rng(0).choice(len(scores), _MOST_CELLS // n_classes, replace=False)
        scores, classes, row_weights = scores[rows], classes[rows], row_weights[rows]
    scores, targets = scores.astype(np.float64), _smoothed_targets(classes, counts)

    def loss_and_gradient(parameters: Array) -> tuple[float, Array]:
        """The parameters are the temperature's logarithm, and then each class's shift over the temperature."""
        cooled = scores * np.exp(-parameters[0])
        logits = cooled + parameters[1:]
        logits -= logits.max(axis=1, keepdims=True)
        powers = np.exp(logits)
        totals = powers.sum(axis=1)
        by_logit = (powers / totals[:, None] - targets) * row_weights[:, None]
        loss = row_weights @ (np.log(totals) - np.einsum("nc,nc->n", targets, logits))
        return loss, np.append(-np.vdot(by_logit, cooled), by_logit.sum(axis=0))

    no_shifts = np.zeros(n_classes)
    plain = minimize_scalar(
        lambda log_temperature: loss_and_gradient(np.append(log_temperature, no_shifts))[0],
        bounds=_LOG_TEMPERATURES,
        method="bounded",
    )
    bounds = [_LOG_TEMPERATURES, *[(None, None)] * n_classes]
    shifted = minimize(
        loss_and_gradient, np.append(plain.x, no_shifts), jac=True, bounds=bounds, options={"maxfun": 40}
    )
    if 2 * (plain.fun - shifted.fun) < chi2.isf(_CHANCE, n_classes - 1):  # the likelihood ratio test
        return Calibration(float(np.exp(plain.x)), no_shifts)
    temperature = float(np.exp(shifted.x[0]))
    return Calibration(temperature, temperature * (shifted.x[1:] - shifted.x[1:].mean()))


def shifted(probabilities: Array, shifts: Array) -> Array:
    """As if these were added to the classes' scores."""
    odds = probabilities * np.exp(shifts)
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def shifts_for_weights(probabilities: Array, truth: Array, row_weights: Array) -> Array:
    """Those that give each class its weighted share of these held-out rows, if some class's rows weigh far more.

    A model fits a few heavy rows closely, and is then too sure that new rows are of the other classes.
    """
    counts, totals, shifts = truth.sum(axis=0), row_weights @ truth, np.zeros(truth.shape[1])
    if not totals.all() or (totals / counts).max() < _UNEVEN * (totals / counts).min():
        return shifts
    for _ in range(_SCALING_STEPS):
        shifts += np.log(totals / (row_weights @ shifted(probabilities.clip(1e-6), shifts)))
    return shifts - shifts.mean()
