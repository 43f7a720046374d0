"""What "the same answers as torch" means, and the synthetic rows that it is tried on."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tsk_edge.rulebase import Classes, Inputs, RuleBase
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.inputs import RANGE_MARGIN

SCORE_TOLERANCE = 1e-5  # of the output scale
FAR_SCORE_TOLERANCE = 1e-3  # on rows well outside the training range
PROBABILITY_TOLERANCE = 1e-4
SELF_TEST_ROWS = 8

Backend = Callable[[Array], tuple[Array, Array]]  # raw rows -> class indices (0 for a regressor), rows x outputs


@dataclass(frozen=True)
class Parity:
    rows: int = 0
    failed_rows: int = 0
    same_labels: int = 0
    largest_difference: float = 0.0  # in range only: of a probability, or of a prediction in the target's units

    def __add__(self, other: "Parity") -> "Parity":
        return Parity(
            self.rows + other.rows,
            self.failed_rows + other.failed_rows,
            self.same_labels + other.same_labels,
            max(self.largest_difference, other.largest_difference),
        )


def raw_rows(inputs: Inputs, z: Array) -> Array:
    """Rows in raw units whose numeric features scale to `z`, with valid category codes."""
    X = np.zeros((len(z), inputs.n_columns))
    X[:, inputs.sources] = inputs.low + z * (inputs.high - inputs.low)
    for turn, (column, words) in enumerate(sorted(inputs.categories.items())):
        X[:, column] = np.resize(np.roll(list(words), -turn), len(z))
    if inputs.markers:  # a marker at the very end of a range is not a reading
        marked = inputs.is_missing(X[:, inputs.sources])
        X[:, inputs.sources] += marked * np.maximum(1e-3 * (inputs.high - inputs.low), 1e-3)
    return X


def self_test_rows(inputs: Inputs) -> Array:
    """Part of the file format: files hold torch's answers to these rows. RandomState's stream never changes."""
    return raw_rows(inputs, np.random.RandomState(0).random_sample((SELF_TEST_ROWS, inputs.n_features)))


def _class_failures(output: Classes, scores: Array, indices: Array, values: Array, slack: float) -> Array:
    """Rows whose answer cannot come from scores within `slack` of these."""
    exact = output.transform(scores)
    if output.temperature is None:
        room = 2 * output.size * slack / np.maximum(scores.clip(min=0).sum(axis=1, keepdims=True), 1)
        least, most = exact - room, exact + room
    else:
        logits = (scores - scores.max(axis=1, keepdims=True)) / output.temperature
        logs, room = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)), 2 * slack / output.temperature + 1e-5
        least, most = np.exp(logs - room) - 1e-12, np.exp(np.minimum(logs + room, 1e-5)) + 1e-12
    top_most = np.take_along_axis(most, indices[:, None], axis=1)[:, 0]
    return ~((least <= values) & (values <= most)).all(axis=1) | (indices < 0) | (top_most < least.max(axis=1))


def _compare_group(model: RuleBase, scores: Array, indices: Array, values: Array, far: bool) -> Parity:
    if not len(scores):
        return Parity()
    output = model.output
    slack = (FAR_SCORE_TOLERANCE if far else SCORE_TOLERANCE) * max(1.0, np.abs(scores).max())
    exact = output.transform(scores)
    difference = np.nan_to_num(np.abs(values - exact), nan=np.inf).max(axis=1)
    if isinstance(output, Classes):
        failed = _class_failures(output, scores, indices, values, slack)
        failed |= difference > (np.inf if far else PROBABILITY_TOLERANCE)
    else:
        failed = difference > slack * output.scale
    same = int((indices == exact.argmax(axis=1)).sum())
    return Parity(len(scores), int(failed.sum()), same, 0.0 if far else float(difference.max()))


def compare(model: RuleBase, X: Array, scores: Array, indices: Array, values: Array) -> Parity:
    """Hold a back end's answers for X to torch's `scores`."""
    reach = [np.abs(model.inputs.transform(X[rows]) - 0.5).max(axis=1) for rows in row_chunks(*X.shape)]
    far = np.concatenate(reach) > 0.5 + RANGE_MARGIN
    near_part, far_part = (
        _compare_group(model, scores[rows], indices[rows], values[rows], is_far)
        for rows, is_far in ((~far, False), (far, True))
    )
    return near_part + far_part
