"""Gates rank features well but cut bluntly: a feature with half the effect of the best is lost.

So features are put back by forward selection, for as long as a score test shows that one of them explains what the
kept ones leave. The test's model has a line and a square for each feature.
"""

from collections.abc import Callable

import numpy as np
from scipy.stats import chi2
from sklearn.linear_model import LogisticRegression

from tsk_edge.errors import without_warnings
from tsk_edge.rulebase.arrays import Array
from tsk_edge.training.examples import Examples

_MOST_ROWS, _MOST_FEATURE_CELLS, _MOST_TARGET_CELLS = 4096, 2_000_000, 20_000  # they bound the time
_FALSE_DISCOVERIES = 0.05  # the share of the kept features that may do nothing
_LEAST_NOISE = 1e-3  # of a target's variance; what is left of an all but exact fit is not worth a feature

# From terms, targets and row weights to the expected targets, and each one's variance about that.
AdditiveModel = Callable[[Array, Array, Array], tuple[Array, Array]]


def least_squares(terms: Array, targets: Array, row_weights: Array) -> tuple[Array, Array]:
    roots = np.sqrt(row_weights)
    expected = terms @ np.linalg.lstsq(terms * roots, targets * roots, rcond=None)[0]
    noise = (row_weights * (targets - expected) ** 2).sum(axis=0) / max(1, len(terms) - terms.shape[1])
    return expected, np.broadcast_to(noise + _LEAST_NOISE * targets.var(axis=0) + 1e-30, targets.shape)


def logistic(terms: Array, targets: Array, row_weights: Array) -> tuple[Array, Array]:
    expected = np.zeros_like(targets)
    with without_warnings():  # a rough fit will do
        model = LogisticRegression().fit(terms, targets.argmax(axis=1), row_weights[:, 0])
    expected[:, model.classes_] = model.predict_proba(terms)
    return expected, expected * (1 - expected) + 1e-9


def _standardised(values: Array) -> Array:
    return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-9)


def score_statistics(known: Array, candidates: Array, residuals: Array, variances: Array, weights: Array) -> Array:
    """For one output. Each follows chi-squared with one degree of freedom where its candidate adds nothing."""
    roots = np.sqrt(weights * variances)
    new_parts = candidates - known @ ((np.linalg.pinv(known * roots[:, None], 1e-6) * roots) @ candidates)
    return ((weights * residuals) @ new_parts) ** 2 / ((weights**2 * variances) @ new_parts**2 + 1e-6 * variances.sum())


def with_needed_features(
    features: Array, train: Examples, model: AdditiveModel, most: int | None, rng: np.random.Generator
) -> Array:
    """These features and those that the rows call for, in their own order."""
    n_rows = min(_MOST_ROWS, _MOST_FEATURE_CELLS // train.z.shape[1], _MOST_TARGET_CELLS // train.targets.shape[1])
    z, targets, row_weights = (part.double().numpy(force=True) for part in train.sample(max(2, n_rows), rng))
    lines = _standardised(z)
    terms = np.stack([lines, _standardised(lines**2)], axis=2)  # rows x features x 2
    candidates, kept = terms.reshape(len(z), -1), list(features)
    n_tests = candidates.shape[1] * targets.shape[1]
    while len(kept) < min(most or z.shape[1], z.shape[1]):
        known = np.column_stack([terms[:, kept].reshape(len(z), -1), np.ones(len(z))])
        expected, variances = model(known, targets, row_weights)
        by_output = [
            score_statistics(known, candidates, residuals, variance, row_weights[:, 0])
            for residuals, variance in zip((targets - expected).T, variances.T, strict=True)
        ]
        statistics = np.max(by_output, axis=0).reshape(-1, 2).max(axis=1)
        statistics[kept] = 0
        if (
            chi2.sf(statistics.max(), 1) > _FALSE_DISCOVERIES * (len(kept) + 1) / n_tests
        ):  # Benjamini and Hochberg's bar
            break
        kept.append(statistics.argmax())
    return np.sort(kept)
