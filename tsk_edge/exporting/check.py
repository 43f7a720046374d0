"""Holds an export to the torch model that it came from."""

from dataclasses import dataclass

import numpy as np

from tsk_edge.rulebase import Classes, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.runtimes.parity import Backend, Parity, compare, raw_rows
from tsk_edge.training.network import torch_scores

CLOSE_PREDICTION = 0.01  # of the target's range: a regressor's counterpart of "the same label"
_SINGLE_ROWS = 4


def probe_groups(model: RuleBase) -> list[Array]:
    """Raw rows inside the training range, then 2, 10 and a million times outside it."""
    inputs, rng = model.inputs, np.random.RandomState(1)
    n_rows = int(np.clip(2_000_000 // model.cells_per_row, 16, 256))
    uniform = rng.random_sample((n_rows, inputs.n_features))
    rules = np.arange(n_rows // 2) % model.n_rules
    around_centres = uniform[: len(rules)].copy()
    spread = 10.0 ** rng.uniform(-3, -0.5, (len(rules), 1))
    near = model.rule_centres[rules] + spread * rng.standard_normal((len(rules), model.rule_size))
    np.put_along_axis(around_centres, model.antecedents.rule_features[rules], near.clip(0, 1), axis=1)
    inside = raw_rows(inputs, np.vstack([uniform, around_centres, uniform[: n_rows // 4].round()]))
    if inputs.fill is not None:
        holes = inside[: n_rows // 4]
        holes[rng.random_sample(holes.shape) < 0.3] = np.nan
        for row, marker in enumerate(inputs.markers, start=n_rows // 4):
            inside[row % len(inside), inputs.sources[inputs.is_numeric][::2]] = marker
    # Strongly correlated rows, as spectra are: large weights cancel on them, and leave small scores to be right about.
    means, deviations = (
        (0.5, 0.25) if model.profile is None else (model.profile.feature_means, model.profile.feature_deviations)
    )
    correlated = raw_rows(inputs, means + deviations * rng.uniform(-1, 1, (n_rows // 2, 1)))
    return [inside, correlated, *(raw_rows(inputs, reach * (2 * uniform[: n_rows // 4] - 1)) for reach in (2, 10, 1e6))]


class Reference:
    """Torch's answers on the probes and on the user's rows, worked out once for any number of back ends."""

    def __init__(self, model: RuleBase, data: Array | None) -> None:
        self.model = model
        groups = probe_groups(model) + ([] if data is None else [data])
        self.groups = [(X, torch_scores(model, X)) for X in groups]

    def check(self, backend: Backend) -> Parity:
        parity = Parity(failed_rows=self._answered_bad_rows(backend))
        for X, scores in self.groups:
            parity += compare(self.model, X, scores, *backend(X))
            few = X[:_SINGLE_ROWS]
            indices, values = map(np.concatenate, zip(*(backend(row[None]) for row in few), strict=True))
            parity += compare(self.model, few, scores[: len(few)], indices, values)
        return parity

    def _answered_bad_rows(self, backend: Backend) -> int:
        bad_values = [np.inf, -np.inf] + ([np.nan] if self.model.inputs.fill is None else [])
        X = self.groups[0][0][-len(bad_values) :].copy()
        X[:, -1] = bad_values
        indices, values = backend(X)
        return int(((indices != -1) | ~np.isnan(values).all(axis=1)).sum())


@dataclass(frozen=True)
class Change:
    """What narrower weights did to the answers."""

    rows: int
    measured_on: str
    agreement: float
    largest_difference: float


def measure_change(model: RuleBase, narrow: RuleBase, data: Array | None) -> Change:
    X = probe_groups(model)[0] if data is None else data
    before, after = (version.output.transform(torch_scores(version, X)) for version in (model, narrow))
    difference = np.abs(before - after).max(axis=1)
    if isinstance(model.output, Classes):
        same = before.argmax(axis=1) == after.argmax(axis=1)
    else:
        same = difference <= CLOSE_PREDICTION * model.output.scale
    return Change(len(X), "probe" if data is None else "data", float(same.mean()), float(difference.max()))
