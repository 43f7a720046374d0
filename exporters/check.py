"""Holds an export to the torch model that it came from."""

from dataclasses import dataclass, replace

import numpy as np

from tsk_edge.errors import require
from tsk_edge.exporters.precision import narrowed
from tsk_edge.rulebase import Classes, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import UNFAMILIAR
from tsk_edge.rulebase.monotone import require_monotone
from tsk_edge.rulebase.outputs import CLASS_INDEX
from tsk_edge.rulebase.outputs.anomaly import ANOMALY
from tsk_edge.runtimes.parity import Backend, Parity, compare
from tsk_edge.runtimes.probes import probe_groups
from tsk_edge.training.network import torch_scores, torch_values

CLOSE_PREDICTION = 0.01  # of the target's range: a regressor's counterpart of "the same label"
NEAR_SCORE = 2  # a detector's scores count up to this; fixed point lets far higher ones stop
_SINGLE_ROWS = 4


class Reference:
    """Torch's answers on the probes and on the user's rows, worked out once for any number of back ends."""

    def __init__(self, rule_base: RuleBase, data: Array | None) -> None:
        self.rule_base = rule_base
        groups = probe_groups(rule_base) + ([] if data is None else [data])
        self.groups = [(X, torch_scores(rule_base, X)) for X in groups]

    def check(self, backend: Backend, goes_row_by_row: bool = False) -> Parity:
        """A single row may take another way through a back end, unless that goes row by row, as C does."""
        parity = Parity(failed_rows=self._answered_bad_rows(backend))
        for X, scores in self.groups:
            parity += compare(self.rule_base, X, scores, backend(X))
            few = X[:_SINGLE_ROWS]
            by_row = [backend(few)] if goes_row_by_row else [backend(row[None]) for row in few]
            results = {name: np.concatenate([one[name] for one in by_row]) for name in by_row[0]}
            parity += compare(self.rule_base, few, scores[: len(few)], results)
        return parity

    def _answered_bad_rows(self, backend: Backend) -> int:
        inputs = self.rule_base.raw_inputs
        read, unfilled = np.flatnonzero(inputs.is_read), np.flatnonzero(inputs.is_read & ~inputs.fills_column)
        if not len(read):
            return 0
        bad_values = [np.inf, -np.inf] + ([np.nan] if len(unfilled) else [])
        X = self.groups[0][0][-len(bad_values) :].copy()
        for row, value in zip(X, bad_values, strict=True):
            row.flat[unfilled[-1] if len(unfilled) else read[-1]] = value  # in a window, that is in its first sample
        results = backend(X)
        answered = ~np.isnan(self.rule_base.outputs.values_in(results)).all(axis=1)
        if CLASS_INDEX in results:
            answered |= results[CLASS_INDEX] != -1
        if UNFAMILIAR in results:
            answered |= ~results[UNFAMILIAR]
        return int(answered.sum())


def disagreement(what: object, parity: Parity) -> str:
    return (
        f"{what} disagrees with torch on {parity.failed_rows} of {parity.rows} rows "
        f"(largest difference in range {parity.largest_difference:.2g})"
    )


@dataclass(frozen=True)
class Change:
    """What narrower weights, or fixed point, did to the answers."""

    rows: int
    measured_on: str
    agreement: float
    largest_difference: float
    flag_agreement: float = 1.0  # the share of rows that stay familiar, or unfamiliar
    near_limit: "Change | None" = None  # for a detector: the same on probes around its limit

    @property
    def least_agreement(self) -> float:
        return min(self.agreement, self.flag_agreement, 1 if self.near_limit is None else self.near_limit.agreement)

    def require_agreement(self, least: float, subject: str, advice: str) -> None:
        if self.near_limit is not None:
            self.near_limit.require_agreement(least, subject, advice)
        advice += ", try --data" if self.measured_on == "probe" else ""
        for share, what in ((self.agreement, "answer"), (self.flag_agreement, "unfamiliar flag")):
            shown = int(1000 * share) / 1000  # rounded up, it could seem to meet the bound
            require(
                share >= least,
                f"{subject} the {what} on only {shown:.1%} of {self.rows} {self.measured_on} rows, below the bound of "
                f"{least:.1%}; {advice}, or set --min-agreement",
            )


def measure_change(rule_base: RuleBase, changed: Backend, data: Array | None) -> Change:
    X, outputs = probe_groups(rule_base)[0] if data is None else data, rule_base.outputs
    before, results = torch_values(rule_base, X), changed(X)
    difference = np.nan_to_num(np.abs(before - outputs.values_in(results)), nan=np.inf)
    if isinstance(outputs, Classes):
        same = outputs.choose(before) == results[CLASS_INDEX]
    elif rule_base.is_detector:
        same = (before[:, 0] > 1) == results[ANOMALY]
        difference = np.where(before <= NEAR_SCORE, difference, 0)
    else:
        same = (difference <= CLOSE_PREDICTION * outputs.link.gain).all(axis=1)
    change = Change(len(X), "probe" if data is None else "data", float(same.mean()), float(difference.max()))
    if UNFAMILIAR in results:
        return replace(change, flag_agreement=float((results[UNFAMILIAR] == (rule_base.raw_novelty(X) > 1)).mean()))
    return change


def measure_near_limit(detector: RuleBase, changed: Backend) -> Change:
    """Of a table's detector. Real rows seldom come near its limit, where a verdict changes most easily."""
    return replace(measure_change(detector, changed, None), measured_on="near-limit")


def reference_for(source: RuleBase, small: RuleBase, weights: str, X: Array | None) -> tuple[Reference, Change | None]:
    """The answers that a file with such weights must give, and how they differ from the source model's."""
    if weights == "float32":
        return Reference(source, X), None
    narrow = narrowed(small, weights)
    require_monotone(narrow)
    change = measure_change(source, lambda rows: narrow.outputs.results(torch_values(narrow, rows)), X)
    return Reference(narrow, X), change
