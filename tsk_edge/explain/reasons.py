"""Why a row is an anomaly, in raw units: the nearest rule, and the features that left its ranges."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tsk_edge.errors import require
from tsk_edge.guards import guarded
from tsk_edge.rule_text.decimals import power_of_ten_below, to_step
from tsk_edge.rule_text.ranges import Ranges, is_two_valued
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.departures import N_REASONS, Departures
from tsk_edge.rulebase.familiarity import DEAD_NOVELTY, NOVELTY_REACH
from tsk_edge.rulebase.names import OTHER_WORDS
from tsk_edge.wording import counted, number_text, printable, value_text

_MOVED = 0.1  # of a feature's room: a leader that moves its range less is not named
_MOST_PRINTED = 20


class Reason(NamedTuple):
    """A column of one row, against the range that the nearest rule and the column's leaders give it."""

    name: str
    value: float | str | None  # a number, a category's word, or None for a blank
    low: float | None  # None for words and flags
    high: float | None
    distance: float  # from the middle, in half-ranges, and signed. Beyond 1 it makes an anomaly on its own
    given: list[str]  # the leaders that moved the range
    text: str


def _listed(names: list[str]) -> str:
    *others, last = names if len(names) <= N_REASONS + 1 else [*names[:N_REASONS], f"{len(names) - N_REASONS:,} more"]
    return f"{', '.join(others)} and {last}" if others else last


def _rounded(values: Array, scales: Array) -> Array:
    return to_step(values, power_of_ten_below(scales) / 100)


class _Rows:
    """Few enough rows to hold all their departures at once."""

    def __init__(self, rule_base: RuleBase, ranges: Ranges, X: Array) -> None:
        self.rule_base, self.ranges, self.X = rule_base, ranges, X
        self.columns = rule_base.columns_of(X)
        z = rule_base.inputs.transform(self.columns, NOVELTY_REACH)
        self.departures = Departures.of(rule_base.modes, z)
        self.values = ranges.scales.origins + ranges.scales.units * z[:, ranges.features]

    def silences(self) -> list[list[Reason]]:
        """For each row, the dead channels or the blanks that make it an anomaly whatever the rules say."""
        inputs, front_end = self.rule_base.inputs, self.rule_base.front_end
        found: list[list[Reason]] = [[] for _ in self.X]
        if front_end is not None:
            names, watched = front_end.channels.column_names, np.array(front_end.watched, int)
            for row in np.flatnonzero(front_end.has_dead_channel(self.X)).tolist():
                for channel in watched[np.ptp(self.X[row][:, watched], axis=0) == 0].tolist():
                    name, value = names[channel], float(self.X[row][0, channel])
                    found[row].append(
                        Reason(name, value, None, None, DEAD_NOVELTY, [], f"{name} stands still at {value:.6g}")
                    )
            return found
        for row in np.flatnonzero(inputs.has_telling_blanks(self.X)).tolist():
            weights = inputs.is_missing(self.X[row, inputs.sources]) * inputs.blank_weights
            causes = weights > inputs.blank_limit if weights.max() > inputs.blank_limit else weights > 0
            for name in (inputs.column_names[column] for column in np.unique(inputs.sources[causes])):
                found[row].append(Reason(name, None, None, None, DEAD_NOVELTY, [], f"{name} is missing"))
        return found

    def reasons(self, by_row: list[Array]) -> list[list[Reason]]:
        """For these places in each row. A category is named once."""
        inputs, ranges, departures = self.rule_base.inputs, self.ranges, self.departures
        rows, places = np.repeat(np.arange(len(by_row)), list(map(len, by_row))), np.concatenate(by_row)
        origins, units = (part[places] for part in ranges.scales)
        features, modes, leaders = ranges.features[places], departures.modes[rows], ranges.leaders[places]
        middles, rooms = origins + units * departures.expected[rows, places], units * departures.room[rows, places]
        moves = ranges.slopes[places] * (self.values[rows[:, None], leaders] - ranges.middles[modes[:, None], leaders])
        sources, columns = inputs.sources[ranges.features], inputs.sources[features]
        movers = np.where((np.abs(moves) > _MOVED * rooms[:, None]), sources[leaders], columns[:, None])
        cells, distances = self.columns[rows, columns].astype(float), departures.distances[rows, places]
        is_blank = np.isnan(cells) | (np.isin(cells, inputs.marker_values) & inputs.holds_numbers[columns])
        values = np.where(is_blank, self.values[rows, places], cells)
        # Three digits of the room, as in the rules, and more where the value would seem to lie on the end of its range.
        scales = rooms * np.clip(50 * np.abs(np.abs(distances) - 1), 1e-3, 1)
        shown = [_rounded(values, np.maximum(np.minimum(scales, units), (np.abs(values - middles) - rooms) / 100))]
        shown += [_rounded(middles - rooms, scales), _rounded(middles + rooms, scales)]
        is_choice = ~inputs.holds_numbers[columns] | (is_two_valued(self.rule_base)[features] & np.isin(cells, (0, 1)))
        is_flag = inputs.is_missing_flag[features]
        parts = rows, columns, is_choice | is_flag, is_blank, cells, middles, rooms, distances, movers, *shown
        found: list[dict[int, Reason]] = [{} for _ in by_row]
        names = inputs.column_names
        for row, column, choice, blank, cell, middle, room, distance, moved_by, value, low, high in zip(
            *(part.tolist() for part in parts), strict=True
        ):
            name, given = names[column], [names[each] for each in dict.fromkeys(moved_by) if each != column]
            given_text = f" given {' and '.join(given)}" if given else ""
            held = None if blank else inputs.categories[column][int(cell)] if column in inputs.categories else cell
            if choice:
                is_unusual = abs(distance) * max(room, 0.5) > 0.5
                text = f"{name} is {value_text(held)}" + f", which is unusual{given_text}" * is_unusual
                text = f"{name} is a word that training never saw" if held == OTHER_WORDS else text
                reason = Reason(name, held, None, None, distance, given, text)
            else:
                start = f"missing (taken as {value:.14g})" if blank else f"{value:.14g}"
                text = f"{name} is {start}, {_side(distance)} {low:.14g}..{high:.14g}{given_text}"
                reason = Reason(name, held, middle - room, middle + room, distance, given, text)
            found[row].setdefault(column, reason)
        return [list(each.values()) for each in found]


def _side(distance: float) -> str:
    if abs(distance) > 1:
        return "above" if distance > 0 else "below"
    return "within" if abs(distance) < 0.25 else "high in" if distance > 0 else "low in"


class Verdict(NamedTuple):
    rule: int  # the nearest, from 1
    reasons: list[Reason]
    why: str


def _verdicts(rule_base: RuleBase, X: Array, anomalies: Array) -> Iterator[Verdict]:
    """For the rows with these numbers."""
    ranges = Ranges.of(rule_base)
    for chunk in row_chunks(len(anomalies), rule_base.cells_per_row) if len(anomalies) else ():
        rows = _Rows(rule_base, ranges, X[anomalies[chunk]])
        each = rows.departures.modes.tolist(), rows.silences(), rows.reasons(rows.departures.reasons())
        for mode, silences, reasons in zip(*each, strict=True):
            if len(silences) > 1:
                what = "are missing" if silences[0].value is None else "stand still"
                why = f"{_listed([silence.name for silence in silences])} {what}"
            elif silences:
                why = silences[0].text
            else:
                together = "" if any(abs(reason.distance) > 1 for reason in reasons) else ", taken together"
                why = f"rule {mode + 1}{together}: " + "; ".join(reason.text for reason in reasons)
            yield Verdict(mode + 1, silences or reasons, printable(why))


def why_texts(rule_base: RuleBase, X: Array, is_anomaly: Array | None = None) -> list[str]:
    """One short line for each raw row, which is empty for a normal one. A caller may know which those are."""
    if is_anomaly is None:
        is_anomaly = rule_base.raw_novelty(X) > 1 if len(X) else np.zeros(0, bool)
    texts, anomalies = [""] * len(X), np.flatnonzero(is_anomaly)
    for row, verdict in zip(anomalies.tolist(), _verdicts(rule_base, X, anomalies), strict=True):
        texts[row] = verdict.why
    return texts


@dataclass(frozen=True, eq=False, repr=False)
class Reasons:
    """A detector's explanation of some rows. Print it, or take `.as_data()` or `.row(index)`."""

    rule_base: RuleBase
    X: Array  # raw rows

    def __post_init__(self) -> None:
        require(len(self.X), "there is no row to explain")

    @cached_property
    def scores(self) -> Array:
        return self.rule_base.raw_novelty(self.X)

    def _data(self, rows: Array) -> list[dict[str, Any]]:
        data = []
        for score, verdict in zip(self.scores[rows].tolist(), _verdicts(self.rule_base, self.X, rows), strict=True):
            reasons, why = ([reason._asdict() for reason in verdict.reasons], verdict.why) if score > 1 else ([], "")
            data.append({"score": score, "anomaly": score > 1, "rule": verdict.rule, "why": why, "reasons": reasons})
        return data

    @guarded
    def as_data(self) -> list[dict[str, Any]]:
        """For each row its score, whether it is an anomaly, the nearest rule, and up to three reasons."""
        return self._data(np.arange(len(self.X)))

    @guarded
    def row(self, index: int = 0) -> dict[str, Any]:
        """One row's entry of `as_data`."""
        return self._data(np.arange(len(self.X))[[index]])[0]

    def conditions(self, index: int = 0) -> list[Reason]:
        """Every column that the nearest rule limits, even for a normal row: the reasons, and then the furthest."""
        ranges = Ranges.of(self.rule_base)
        rows = _Rows(self.rule_base, ranges, self.X[[index]])
        furthest = np.argsort(-np.abs(rows.departures.distances[0]), kind="stable")
        places = np.concatenate([rows.departures.reasons()[0], furthest])
        return rows.reasons([places[ranges.has_limit[rows.departures.modes[0], places]]])[0]

    def __repr__(self) -> str:
        lines = []
        for number, row in enumerate(self._data(np.arange(len(self.X))[:_MOST_PRINTED]), 1):
            verdict, why = ("anomaly", row["why"]) if row["anomaly"] else ("normal", f"rule {row['rule']}")
            lines.append(f"Row {number}: {verdict}, with score {score_text(row['score'])}; {why}")
        rest = len(self.X) - len(lines)
        return "\n".join(lines + [f"and {counted(rest, 'more row')}"] * bool(rest))


def score_text(score: float) -> str:
    """An anomaly's never reads as 1."""
    return number_text(max(score, 1.01) if score > 1 else round(score, 2), max(score, 1))
