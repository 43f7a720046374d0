"""What "the same answers as torch" means."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tsk_edge.rulebase import Classes, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import NOVELTY, UNFAMILIAR
from tsk_edge.rulebase.inputs import RANGE_MARGIN
from tsk_edge.rulebase.outputs import CLASS_INDEX, PROBABILITIES, Results

SCORE_TOLERANCE = 1e-5  # of the output scale
FAR_SCORE_TOLERANCE = 1e-3  # on rows well outside the training range
PROBABILITY_TOLERANCE = 1e-4
NOVELTY_TOLERANCE = 1e-2  # of the novelty or, below it, of the limit
ANOMALY_TOLERANCE = 1e-3  # the same for a detector. A narrow mode magnifies the rounding of a float32 input

Backend = Callable[[Array], Results]  # from raw rows


@dataclass(frozen=True)
class Parity:
    rows: int = 0
    failed_rows: int = 0
    same_labels: int = 0
    largest_difference: float = 0.0  # in range only: of a probability, or of a prediction in the target's units
    rows_in_range: int = 0

    def __add__(self, other: "Parity") -> "Parity":
        return Parity(
            self.rows + other.rows,
            self.failed_rows + other.failed_rows,
            self.same_labels + other.same_labels,
            max(self.largest_difference, other.largest_difference),
            self.rows_in_range + other.rows_in_range,
        )


def _compare_group(rule_base: RuleBase, scores: Array, results: Results, far: bool) -> Parity:
    """A row fails if its results cannot come from scores within the tolerance of these."""
    if not len(scores):
        return Parity()
    link, values = rule_base.outputs.link, rule_base.outputs.values_in(results)
    slack: Any = (FAR_SCORE_TOLERANCE if far else SCORE_TOLERANCE) * max(1.0, np.abs(scores).max())
    if rule_base.is_detector:
        slack = ANOMALY_TOLERANCE * np.maximum(scores, 1)
    exact, (least, most) = link.values(scores), link.bounds(scores, slack)
    failed = ~((least <= values) & (values <= most)).all(axis=1)
    difference = np.nan_to_num(np.abs(values - exact), nan=np.inf).max(axis=1)
    same_labels = len(scores)
    if PROBABILITIES in results and not far:
        failed |= difference > PROBABILITY_TOLERANCE
    if isinstance(outputs := rule_base.outputs, Classes):
        indices = results[CLASS_INDEX]
        could_lead = outputs.votes(most)[np.arange(len(indices)), indices] >= outputs.votes(least).max(axis=1)
        failed |= (indices < 0) | ~could_lead
        same_labels = int((indices == outputs.choose(exact)).sum())
    parity = Parity(len(scores), int(failed.sum()), same_labels)
    return parity if far else replace(parity, largest_difference=float(difference.max()), rows_in_range=len(scores))


def _wrong_novelties(rule_base: RuleBase, X: Array, results: Results) -> int:
    exact, found = rule_base.raw_novelty(X), results[NOVELTY]
    is_close = np.abs(found - exact) <= NOVELTY_TOLERANCE * np.maximum(exact, 1)
    return int(np.count_nonzero(~is_close | (results[UNFAMILIAR] != (found > 1))))


def compare(rule_base: RuleBase, X: Array, scores: Array, results: Results) -> Parity:
    """Hold a back end's results for X to torch's `scores`."""
    reach = np.concatenate([np.abs(z - 0.5).max(axis=1) for z in rule_base.scaled_chunks(X)])
    is_far = reach > 0.5 + RANGE_MARGIN
    parity = Parity()
    for far in (False, True):
        rows = is_far == far
        parity += _compare_group(rule_base, scores[rows], {name: results[name][rows] for name in results}, far)
    if NOVELTY in results:
        parity = replace(parity, failed_rows=max(parity.failed_rows, _wrong_novelties(rule_base, X, results)))
    return parity
