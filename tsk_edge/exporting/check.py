"""Holds an export to the torch model that it came from."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from tsk_edge.rulebase import Classes, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import UNFAMILIAR
from tsk_edge.rulebase.outputs import CLASS_INDEX, values_in
from tsk_edge.runtimes.parity import Backend, Parity, compare
from tsk_edge.runtimes.probes import raw_rows, signal_rows
from tsk_edge.training.network import torch_scores, torch_values

CLOSE_PREDICTION = 0.01  # of the target's range: a regressor's counterpart of "the same label"
_SINGLE_ROWS = 4


def probe_groups(rule_base: RuleBase) -> list[Array]:
    """Raw rows inside the training range, then 2, 10 and a million times outside it."""
    inputs, antecedents, rng = rule_base.inputs, rule_base.antecedents, np.random.RandomState(1)
    n_rows = int(np.clip(2_000_000 // rule_base.cells_per_row, 16, 256))
    if rule_base.front_end is not None:
        signals = partial(signal_rows, rule_base.front_end)
        return [signals(2 * n_rows, rng), *(signals(n_rows // 4, rng, reach) for reach in (2, 10, 1e6))]
    uniform = rng.random_sample((n_rows, inputs.n_features))
    rules = np.arange(n_rows // 2) % rule_base.n_rules
    around_centres = uniform[: len(rules)].copy()
    spread = 10.0 ** rng.uniform(-3, -0.5, (len(rules), 1))
    near = antecedents.centres[rules] + spread * rng.standard_normal((len(rules), antecedents.n_conditions))
    np.put_along_axis(around_centres, antecedents.rule_features[rules], near.clip(0, 1), axis=1)
    inside = raw_rows(inputs, np.vstack([uniform, around_centres, uniform[: n_rows // 4].round()]))
    if inputs.fill is not None:
        holes = inside[: n_rows // 4]
        holes[(rng.random_sample(holes.shape) < 0.3) & inputs.fills_column] = np.nan
        for row, marker in enumerate(inputs.markers, start=n_rows // 4):
            inside[row % len(inside), inputs.sources[inputs.is_numeric & inputs.fills_column[inputs.sources]][::2]] = (
                marker
            )
    # Strongly correlated rows, as spectra are: large weights cancel on them, and leave small scores to be right about.
    means, deviations = (
        (0.5, 0.25)
        if rule_base.profile is None
        else (rule_base.profile.feature_means, rule_base.profile.feature_deviations)
    )
    correlated = raw_rows(inputs, means + deviations * rng.uniform(-1, 1, (n_rows // 2, 1)))
    return [inside, correlated, *(raw_rows(inputs, reach * (2 * uniform[: n_rows // 4] - 1)) for reach in (2, 10, 1e6))]


class Reference:
    """Torch's answers on the probes and on the user's rows, worked out once for any number of back ends."""

    def __init__(self, rule_base: RuleBase, data: Array | None) -> None:
        self.rule_base = rule_base
        groups = probe_groups(rule_base) + ([] if data is None else [data])
        self.groups = [(X, torch_scores(rule_base, X)) for X in groups]

    def check(self, backend: Backend) -> Parity:
        parity = Parity(failed_rows=self._answered_bad_rows(backend))
        for X, scores in self.groups:
            parity += compare(self.rule_base, X, scores, backend(X))
            few = X[:_SINGLE_ROWS]
            by_row = [backend(row[None]) for row in few]
            results = {name: np.concatenate([one[name] for one in by_row]) for name in by_row[0]}
            parity += compare(self.rule_base, few, scores[: len(few)], results)
        return parity

    def _answered_bad_rows(self, backend: Backend) -> int:
        unfilled = np.flatnonzero(~self.rule_base.raw_inputs.fills_column)
        bad_values = [np.inf, -np.inf] + ([np.nan] if len(unfilled) else [])
        X = self.groups[0][0][-len(bad_values) :].copy()
        for row, value in zip(X, bad_values, strict=True):
            row.flat[unfilled[-1] if len(unfilled) else -1] = value  # in a window, that is in its first sample
        results = backend(X)
        answered = ~np.isnan(values_in(results, self.rule_base.outputs)).all(axis=1)
        if CLASS_INDEX in results:
            answered |= results[CLASS_INDEX] != -1
        if UNFAMILIAR in results:
            answered |= ~results[UNFAMILIAR]
        return int(answered.sum())


@dataclass(frozen=True)
class Change:
    """What narrower weights did to the answers."""

    rows: int
    measured_on: str
    agreement: float
    largest_difference: float


def measure_change(rule_base: RuleBase, narrow: RuleBase, data: Array | None) -> Change:
    X = probe_groups(rule_base)[0] if data is None else data
    before, after = torch_values(rule_base, X), torch_values(narrow, X)
    difference = np.abs(before - after).max(axis=1)
    if isinstance(rule_base.outputs, Classes):
        same = rule_base.outputs.choose(before) == rule_base.outputs.choose(after)
    else:
        same = (np.abs(before - after) <= CLOSE_PREDICTION * rule_base.outputs.link.gain).all(axis=1)
    return Change(len(X), "probe" if data is None else "data", float(same.mean()), float(difference.max()))
