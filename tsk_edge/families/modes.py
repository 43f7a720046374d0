"""The anomaly detector: a rule for each mode of the normal rows."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.validation import _num_samples
from typing_extensions import Self

from tsk_edge.data.dataset import Dataset
from tsk_edge.data.folds import Scheme
from tsk_edge.data.relations import duplicate_groups
from tsk_edge.data.tasks import ANOMALY, FAULT
from tsk_edge.errors import listing, require
from tsk_edge.estimators.base import TSKEstimator
from tsk_edge.estimators.blanks import blanks_among_suspects, with_blanks_judged
from tsk_edge.estimators.budget import Budgeted, Cost, largest_within, stand_in
from tsk_edge.estimators.parameters import NONE, Allowed, number, parameter, whole, with_parameters
from tsk_edge.estimators.train import taking
from tsk_edge.estimators.trust import sample_rows
from tsk_edge.guards import guarded
from tsk_edge.registry import DETECTOR
from tsk_edge.rule_text.ranges import with_round_modes
from tsk_edge.rulebase import Card, Inputs, Outputs, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import FEWEST_IN_A_MEAN, NOVELTY_REACH, Familiarity
from tsk_edge.rulebase.outputs.anomaly import LONGEST_ALARM, Anomalies
from tsk_edge.rulebase.profile import Profile
from tsk_edge.training import anomaly
from tsk_edge.training.anomaly_limit import HeldOutScores, with_limit
from tsk_edge.training.modes import Size, on_features, tamed
from tsk_edge.wording import counted

_USUAL_CONDITIONS, _FEWEST_RULES = 144, 6  # without a budget: in all rules together, unless that leaves fewer
_CONSTANT_WIDTH = 0.02  # of its size: the range of a feature that never changed in training
_MOST_FITTED_ROWS = 20_000


def _is_alarm(alarm: Any) -> bool:
    is_pair = isinstance(alarm, tuple | list) and len(alarm) == 2
    return is_pair and all(map(whole(1, LONGEST_ALARM).holds, alarm)) and alarm[0] <= alarm[1]


def _scaling(X: Array) -> Inputs:
    """Wild values do not stretch a range, and a feature that was constant still has one, as any change is news."""
    ends = Inputs.fit(tamed(X))
    widths = np.where(ends.scale > 0, 0, _CONSTANT_WIDTH * np.where(ends.low == 0, 1, np.abs(ends.low)))
    return replace(Inputs.fit(np.stack([ends.low - widths / 2, ends.high + widths / 2])), reach=NOVELTY_REACH)


def _by_worth(z: Array, faults: Array) -> Array:
    """The features, with the best to keep first: those that the faults leave, or else an even spread of all."""
    if len(faults):
        distances = np.abs(faults - np.median(z, axis=0)) / np.maximum(tamed(z).std(axis=0), 1e-3)
        return np.argsort(-np.log1p(distances).mean(axis=0), kind="stable")
    golden_steps = np.arange(z.shape[1]) * (np.sqrt(5) - 1) / 2 % 1
    return np.lexsort([golden_steps, np.ptp(z, axis=0) == 0])


@with_parameters
class TSKAnomalyDetector(OutlierMixin, Budgeted, TSKEstimator):
    """Learns what is normal from normal rows alone, as a rule for each operating mode.

    A row's score grows as it leaves them all, and it is an anomaly above 1. After `fit`, `suspects_` has the
    training rows that looked like faults, and were left out.
    """

    family, _task = DETECTOR, ANOMALY

    false_alarms: float = parameter(
        0.01,
        "The share of normal rows that may be flagged. The limit is set on held-out recordings, periods or rows.",
        number("above 0 and up to 0.5", lambda share: 0 < share <= 0.5),
    )
    alarm: tuple[int, int] = parameter(
        (1, 1),
        "k and n: in a stream, the alarm is on while k of the last n rows or windows are anomalies.",
        Allowed(f"a pair (k, n) of whole numbers, with 1 <= k <= n <= {LONGEST_ALARM}", _is_alarm),
    )
    max_rules: int | None = parameter(
        None,
        "At most this many modes. By default up to 32, as a budget allows; without one, fewer for over 4 features.",
        whole(1),
        NONE,
    )
    max_links: int = parameter(
        anomaly.N_LINKS, "How many other features each may follow. With 0, a rule is a plain box.", whole(0, 8)
    )
    max_features: int | None = parameter(
        None, "At most this many features. Known faults choose which, where there are any.", whole(1), NONE
    )

    @guarded
    def fit(self, X: Any, y: Any = None, *, faults: Any = None, groups: Any = None) -> Self:
        """Learn the modes of normal rows, and set the limit.

        Parameters
        ----------
        X : array or DataFrame
            Rows in raw units, in the order of time if they have one. A few unnoticed faults do no harm.
        y : ignored
            As by scikit-learn's detectors.
        faults : array of bool, optional
            For each row, whether it is a known fault. Those only measure the model, and choose among the features.
        groups : array, optional
            Rows of one group, such as a recording or a machine, are held out together.
        """
        data = self._dataset(X, _kinds(X, faults), None, groups)
        self._fit(data)
        if len(self.suspects_):
            rows = counted(len(self.suspects_), "training row")
            which = listing(self.suspects_.tolist()) + blanks_among_suspects(data.X[self.suspects_])
            warnings.warn(f"left out {rows} far from the others: {which}", stacklevel=3)
        return self

    @guarded
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Take the rows of `X` for normal too: states that it lacks get rules. If it is not fitted, this is `fit`."""
        return self._learn(X, None, None) if self.__sklearn_is_fitted__() else self.fit(X)

    def predict(self, X: Any) -> Array:
        """-1 for each row of `X` that is an anomaly, and 1 for each that is normal."""
        return self._fitted_rule_base().outputs.predictions(self._values(X))

    def score_samples(self, X: Any) -> Array:
        """The negative of each row's score, so that lower is less normal. `novelty` gives the score itself."""
        return -self._values(X)[:, 0]

    def decision_function(self, X: Any) -> Array:
        """Negative for the anomalies among the rows of `X`."""
        return self.score_samples(X) - self.offset_

    def _adopt(self, rule_base: RuleBase) -> Self:
        self.offset_ = -1.0
        return super()._adopt(rule_base)

    def _checked_y(self, y: Array) -> Array:
        return y

    def _start_outputs(self, data: Dataset) -> tuple[Anomalies, Array]:
        return Anomalies(float(self.false_alarms), (int(self.alarm[0]), int(self.alarm[1]))), data.weights

    def _targets(self, outputs: Any, y: Array) -> Array:
        return np.zeros((len(y), 1))

    def _largest_size(self, data: Dataset, start: RuleBase, by_worth: Array) -> Size:
        """Under a budget, modes go first, down to two. Then go links, and then features."""
        budget, width = Cost.allowed_by(start.card), min(len(by_worth), self.max_features or len(by_worth))
        usual = int(np.clip(_USUAL_CONDITIONS // width, _FEWEST_RULES, anomaly.MOST_MODES))
        if budget.is_unlimited:
            return Size(width, self.max_links, self.max_rules or usual)

        def model_of(size: Size) -> RuleBase:
            assert data.encoding is not None
            modes = stand_in(np.sort(by_worth[: size.features]), size.links, size.modes, has_floors=True)
            whole = replace(taking(data.encoding, start), familiarity=modes, front_end=data.front_end)
            return with_blanks_judged(whole, data.telling_blanks)

        most_modes = self.max_rules or anomaly.MOST_MODES
        sizes = [Size(1, 0, 1), *(Size(n, 0, min(2, most_modes)) for n in range(1, width + 1))]
        sizes += [Size(width, n, min(2, most_modes)) for n in range(1, self.max_links + 1)]
        sizes += [Size(width, self.max_links, n) for n in range(3, most_modes + 1)]
        size = largest_within(budget, sizes, model_of)
        require(size, f"no detector fits; a single feature takes {Cost.of(model_of(sizes[0])).beyond(budget)}")
        assert size is not None
        return size

    def _fit_rules(self, data: Dataset, outputs: Outputs) -> RuleBase:
        assert isinstance(outputs, Anomalies)
        rng, rows = self._generator(), np.flatnonzero(data.y != FAULT)
        require(
            len(rows) >= FEWEST_IN_A_MEAN,
            f"a detector needs {FEWEST_IN_A_MEAN} normal rows at least, and has {counted(len(rows), 'sample')}",
        )
        seed, X = int(rng.integers(2**31)), data.X
        is_suspect = anomaly.suspected_faults(_scaling(X[rows]).transform(X[rows]), self.false_alarms, seed)
        self.suspects_, rows = rows[is_suspect], rows[~is_suspect]
        card = self._with_budgets(Card(self.family, len(rows)))
        inputs, normal = _scaling(X[rows]), data.take(rows[:: 1 + len(rows) // _MOST_FITTED_ROWS])
        z, faults = inputs.transform(normal.X), inputs.transform(X[data.y == FAULT])
        by_worth = _by_worth(z, faults)
        start = RuleBase.detector(inputs, stand_in(by_worth[:1], 0, 1), outputs, card)
        most = self._largest_size(data, start, by_worth)
        features = np.sort(by_worth[: most.features])
        judged = z[:, features]
        size = anomaly.best_size(judged[sample_rows(judged)], most, seed)
        fit, at_random = partial(anomaly.fit_modes, size=size, seed=seed), Scheme("rows", duplicate_groups(z))
        later = normal.folds(rng) if normal.scheme.rows_are_related else []
        held_out = HeldOutScores.of(judged, fit, at_random.folds(normal.y, ANOMALY, rng), later, self.n_jobs)
        modes = with_limit(fit(judged), held_out.limit(self.false_alarms))
        modes = with_round_modes(replace(start, familiarity=on_features(modes, features).narrowed(np.float32)), z).modes
        rule_base = replace(start, familiarity=modes, profile=_profile(z, modes))
        if len(held_out.by_fold) < 2:
            return rule_base
        quality = _quality(outputs, held_out, modes.novelty(faults)) | {"suspected_faults": len(self.suspects_)}
        scheme = at_random if held_out.at_random is None else normal.scheme
        return rule_base.with_quality(scheme.method(len(held_out.by_fold), normal.y, ANOMALY), quality)


def _kinds(X: Any, faults: Any) -> Array:
    """The task's y."""
    n_rows = _num_samples(X)
    if faults is None:
        return np.zeros(n_rows, int)
    is_fault = np.ravel(faults)
    is_mask = is_fault.shape == (n_rows,) and is_fault.dtype.kind in "biuf" and np.isin(is_fault, (0, 1)).all()
    require(is_mask, f"faults must be True or False for each of the {n_rows:,} rows")
    return np.where(is_fault, FAULT, 0)


def _profile(z: Array, modes: Familiarity) -> Profile:
    shares = np.bincount(modes.squares(z).argmin(axis=1), minlength=modes.n_modes) / len(z)
    return Profile(tamed(z).mean(axis=0), tamed(z).std(axis=0), shares, np.ones(modes.n_modes), nonlinearity=1.0)


def _quality(outputs: Anomalies, held_out: HeldOutScores, of_faults: Array) -> dict[str, Any]:
    assert outputs.false_alarms is not None
    flags, of_normal_rows = held_out.flags(outputs.false_alarms), np.concatenate(held_out.by_fold)
    scores = np.append(of_normal_rows / held_out.limit(outputs.false_alarms), of_faults)
    quality = outputs.quality(np.repeat([0, 1], [len(of_normal_rows), len(of_faults)]), scores[:, None])
    most = max(float(of_a_fold.mean()) for of_a_fold in flags)
    return quality | {"false_alarms": float(np.concatenate(flags).mean()), "most_false_alarms": most}
