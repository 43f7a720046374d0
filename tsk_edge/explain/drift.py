"""Whether the latest rows still look like those of training. `tsk-edge drift` and the server both ask this monitor."""

import math
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import require
from tsk_edge.explain import drift_scores
from tsk_edge.explain.drift_signals import ANSWER, CLASS, FEATURE, RULE, UNFAMILIAR, Rows, Signals, signals_of
from tsk_edge.explain.quality import row_noun
from tsk_edge.guards import guarded
from tsk_edge.rulebase.arrays import Array, clip_array, n_values_in, row_chunks
from tsk_edge.rulebase.model import Readable
from tsk_edge.rulebase.profile import PROFILE_ROWS
from tsk_edge.wording import aligned, counted, number_text

WINDOW, FEWEST_ROWS = 200, 30
_ASSUMED_TRAINING_ROWS = 50
_MOST_WAITING_VALUES = 4 << 20  # in raw rows. Beyond that they are turned into signals, which are smaller
_LEAST_CHANGE = 0.02  # of a share
_LEAST_UNFAMILIAR_CHANGE = 0.1  # fresh rows are unfamiliar more often than those that the limit was set on
_LONGEST_EPISODE = 20  # of unfamiliar rows that count as one. Features may persist for longer, but within the familiar
_LARGEST = 1e15  # deviations; float32 holds its square
_MOST_SHOWN, _QUIET_SHOWN = 10, 3  # signals of each kind


class Signal(NamedTuple):
    """One thing that is watched. Means are in its own units, or are shares from 0 to 1."""

    kind: str  # "feature", "category", "blank", "rule", "class", "answer" or "unfamiliar"
    name: str
    training: float
    recent: float
    shift: float
    deviations: float  # the shift, in training deviations
    score: float
    drifted: bool  # whether the score is above 1

    @property
    def label(self) -> str:
        return f"{self.kind} {self.name}"

    def __str__(self) -> str:
        if self.kind not in (FEATURE, ANSWER):
            return f"{self.recent:.1%} against {self.training:.1%}"
        scale = abs(self.shift / self.deviations) if self.deviations else None
        recent, training, shift = (number_text(value, scale) for value in (self.recent, self.training, self.shift))
        return f"{recent} against {training}: {'+' * (self.shift >= 0)}{shift}, or {self.deviations:+.2f} deviations"


@dataclass(frozen=True)
class DriftReport:
    """Print it, or take `.as_data()`."""

    rows: int  # in the window
    rows_seen: int
    independent_rows: int  # how many the window is worth, for the feature that moves most slowly
    signals: list[Signal]  # by kind, and the highest score first. There are none until there are enough rows
    notes: list[str]  # on what this model cannot tell
    noun: str = "row"

    @property
    def drifted(self) -> list[Signal]:
        return [signal for signal in self.signals if signal.drifted]

    def by_kind(self) -> dict[str, list[Signal]]:
        found: dict[str, list[Signal]] = {}
        for signal in self.signals:
            found.setdefault(signal.kind, []).append(signal)
        return found

    def as_data(self) -> dict[str, Any]:
        return {
            "drift": bool(self.drifted),
            "drifted": [signal.label for signal in self.drifted],
            "rows": self.rows,
            "rows_seen": self.rows_seen,
            "independent_rows": self.independent_rows,
            "signals": [signal._asdict() for signal in self.signals],
            "notes": self.notes,
        }

    def _entries(self) -> Iterator[tuple[str, str]]:
        """Those that drifted or, where none did, those that came nearest."""
        for kind, signals in self.by_kind().items():
            chosen = [signal for signal in signals if signal.drifted] if self.drifted else signals[:_QUIET_SHOWN]
            yield from ((signal.label, str(signal)) for signal in chosen[:_MOST_SHOWN])
            if len(chosen) > _MOST_SHOWN:
                yield kind, f"and {len(chosen) - _MOST_SHOWN:,} more"

    def __str__(self) -> str:
        rows = counted(self.rows_seen, self.noun)
        if not self.signals:
            return f"There {'is' if self.rows == 1 else 'are'} {rows}, and judging drift takes {FEWEST_ROWS}."
        which = f"the last {self.rows:,} of {rows}" if self.rows < self.rows_seen else rows
        heading = f"Drift in {which}, against training:" if self.drifted else f"No drift in {which}. Nearest to it:"
        lines = [heading, *aligned(self._entries()), *self.notes]
        if self.independent_rows < FEWEST_ROWS and not self.drifted:
            lines.append(
                f"Neighbouring {self.noun}s resemble each other, so these may be worth only {self.independent_rows} at "
                "random, and a shift must be large to count. A longer window finds smaller ones."
            )
        return "\n".join(lines)


class LatestRows:
    """Raw rows in the parts that they came in. A part is let go once later ones fill the window."""

    def __init__(self, window: int) -> None:
        self.parts: deque[Array] = deque()
        self.window, self.n_rows, self.n_values = window, 0, 0

    def add(self, X: Array) -> None:
        self.parts.append(X)
        self.n_rows += len(X)
        self.n_values += n_values_in(X)
        while self.n_rows - len(self.parts[0]) >= self.window:
            gone = self.parts.popleft()
            self.n_rows -= len(gone)
            self.n_values -= n_values_in(gone)


class DriftMonitor:
    """Compares the latest rows with those of training, in constant memory. One may be shared between threads.

    Parameters
    ----------
    model : estimator, RuleBase or Predictor
        A fitted model. The monitor keeps to it as it is now.
    window : int, default=200
        How many of the latest rows, windows or clips are compared. At least 30.
    """

    @guarded
    def __init__(self, model: Readable, window: int = WINDOW) -> None:
        require(isinstance(model, Readable), "expected a tsk-edge model; for a Pipeline, save it and load it")
        is_valid = isinstance(window, int | np.integer) and window >= FEWEST_ROWS
        require(is_valid, f"the window must be a whole number of at least {FEWEST_ROWS} rows, not {window!r}")
        self.window, self._checked, self._rule_base = int(window), model._checked, model._distinct()
        self._groups, self.notes = signals_of(self._rule_base)
        if self._rule_base.card.training_rows is None and len(self._groups) > 1:
            self.notes.append(f"The model does not say how many rows it had, so {_ASSUMED_TRAINING_ROWS} are assumed.")
        n_signals = sum(len(group.names) for group in self._groups)
        limits.enforce(self.window, limits.DRIFT_CELLS // n_signals, "rows in the window for this model")
        self._needed = drift_scores.standard_errors_needed(n_signals)

        # Rows wait as they came, so those that leave the window before anybody asks cost only a copy.
        self._waiting, self._n_seen = LatestRows(self.window), 0
        self._values = [np.empty((0, len(group.names)), np.float32) for group in self._groups]  # the oldest row first
        self._arriving, self._working = threading.Lock(), threading.Lock()

    @property
    def kinds(self) -> list[str]:
        """Of the signals that this model gives."""
        return [group.kind for group in self._groups]

    @guarded
    def update(self, X: Any) -> "DriftMonitor":
        """Take in more rows, the oldest first. `X` is as for `predict`."""
        rows = self._checked(X)
        self.record([rows], len(rows))
        return self

    def record(self, parts: Iterable[Array], n_rows: int) -> None:
        """`update` for raw rows that are checked already. Of `n_rows` new ones, the parts need only fill the window."""
        with self._arriving:
            for X in filter(len, parts):
                latest = X[-self.window :]  # the caller may write over them
                self._waiting.add(clip_array([clip.copy() for clip in latest]) if X.dtype == object else latest.copy())
            self._n_seen += n_rows
            is_full = self._waiting.n_values > _MOST_WAITING_VALUES
        if is_full:
            with self._working:
                self._catch_up()

    @guarded
    def _catch_up(self) -> int:
        """Turn the waiting rows into signals. It returns how many rows there have been up to these."""
        with self._arriving:
            taken, n_seen, self._waiting = self._waiting, self._n_seen, LatestRows(self.window)
        waiting = [row for part in taken.parts for row in part][-self.window :]
        parts, rule_base = [[values] for values in self._values], self._rule_base
        for chunk in row_chunks(len(waiting), rule_base.cells_per_row) if waiting else ():
            X = clip_array(waiting[chunk]) if rule_base.takes_clips else np.array(waiting[chunk], float)
            rows = Rows.of(rule_base, X)
            for part, group in zip(parts, self._groups, strict=True):
                part.append(np.clip(group.values(rows), -_LARGEST, _LARGEST).astype(np.float32))
        self._values = [np.concatenate(part)[-self.window :] for part in parts]
        return n_seen

    def _persistence(self, values: list[Array]) -> Array:
        """For each feature, how many of these rows tell as much as one at random."""
        profile, framing, first = self._rule_base.profile, self._rule_base.framing, self._groups[0]
        ones = np.ones(self._rule_base.inputs.n_features)
        overlap = 1 if framing is None else max(framing.length / framing.hop, 1)
        if profile is None or profile.persistence is None:
            return overlap * ones
        # A server may hear from many machines in turn, though training had one recording after another.
        is_mixed = first.kind == FEATURE and (
            drift_scores.mean_step(values[0], profile.persistence[first.features]) > (profile.mixed_step or 0)
        )
        # Windows may have been shuffled for training. Lags share samples too, but not within one feature.
        least = overlap if framing is not None and framing.labelled_whole else 1
        return ones if is_mixed else profile.persistence.astype(float).clip(min=least)

    def _slowest(self, persistence: Array) -> float:
        """What depends on all features persists as the slowest of them does."""
        return float(persistence[self._rule_base.features_that_count].max(initial=1))

    def _counts(self, group: Signals, n_rows: int, persistence: Array) -> tuple[Array, Array]:
        """For each signal, how many independent rows the window is worth, and how many training was."""
        rule_base, slowest = self._rule_base, self._slowest(persistence)
        lasts = np.full(len(group.names), slowest) if group.features is None else persistence[group.features]
        n_training: float = rule_base.card.training_rows or _ASSUMED_TRAINING_ROWS
        if group.kind == UNFAMILIAR:
            lasts = lasts.clip(max=_LONGEST_EPISODE)
        elif group.kind in (RULE, CLASS, ANSWER):
            # With more columns than rows, a model treats the rows that it has learnt unlike any others.
            n_training /= 1 + rule_base.inputs.n_columns / n_training
        return (n_rows / lasts).clip(min=1), (n_training / lasts).clip(1, PROFILE_ROWS)

    def _judged(self, group: Signals, values: Array, persistence: Array) -> list[Signal]:
        n_recent, n_training = self._counts(group, len(values), persistence)
        if group.deviations is not None:
            standard = drift_scores.tamed(values)
            scores = drift_scores.amount_scores(standard, n_recent, n_training, self._needed)
            deviations = standard.mean(axis=0, dtype=float)
            training, shifts = group.means, deviations * group.deviations
        else:
            shares = values.mean(axis=0, dtype=float)
            least = _LEAST_UNFAMILIAR_CHANGE if group.kind == UNFAMILIAR else _LEAST_CHANGE
            scores = drift_scores.share_scores(shares, group.means, n_recent, n_training, self._needed, least)
            deviations = (shares - group.means) / np.sqrt(group.means * (1 - group.means)).clip(min=least)
            training, shifts = group.means * group.full_share, (shares - group.means) * group.full_share
        table = np.column_stack([training, training + shifts, shifts, deviations, scores]).tolist()
        signals = [
            Signal._make([group.kind, name, *row, row[-1] > 1]) for name, row in zip(group.names, table, strict=True)
        ]
        return sorted(signals, key=lambda signal: -signal.score)

    @guarded
    def report(self) -> DriftReport:
        """How the rows in the window compare with training. Its `drifted` lists the signals that are named."""
        with self._working:
            n_seen = self._catch_up()
            values = self._values
        n_rows, signals, slowest = len(values[0]), list[Signal](), 1.0
        if n_rows >= FEWEST_ROWS:
            persistence = self._persistence(values)
            slowest = self._slowest(persistence)
            for group, its_values in zip(self._groups, values, strict=True):
                signals += self._judged(group, its_values, persistence)
        return DriftReport(n_rows, n_seen, math.ceil(n_rows / slowest), signals, self.notes, row_noun(self._rule_base))
