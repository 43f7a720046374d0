"""What differs between the rules of two anomaly detectors."""

from typing import Any

import numpy as np

from tsk_edge.explain.mode_rules import ModeRules
from tsk_edge.rule_text.labels import feature_text
from tsk_edge.rule_text.modes import link_lines
from tsk_edge.rule_text.ranges import Ranges, exact_ranges
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.wording import number_text

_SAME = 1e-3  # of a room


class _Side:
    """One detector's ranges, over the features of both. It has no limit on those that it lacks."""

    def __init__(self, ranges: Ranges, names: list[str]) -> None:
        place_of = {name: place for place, name in enumerate(names)}
        self.ranges, self.places = ranges, np.array([place_of[name] for name in _names(ranges)])
        self.middles, self.rooms = (
            self.widened(ranges.middles, np.nan, len(names)),
            self.widened(ranges.rooms, np.inf, len(names)),
        )
        self.extents = self.widened(ranges.extents, np.inf, len(names))

    def widened(self, values: Array, otherwise: float, width: int) -> Array:
        wide = np.full((len(values), width), otherwise, float)
        wide[:, self.places] = values
        return wide

    def middles_at(self, rule: int, others: Array) -> Array:
        """Where its links put them, if their leaders are at these other middles."""
        offsets = np.nan_to_num(others - self.middles[rule])[self.places]
        moves = (self.ranges.slopes * offsets[self.ranges.leaders]).sum(axis=1)
        return np.asarray(self.middles[rule] + self.widened(moves[None], 0, len(others))[0])


def _names(ranges: Ranges) -> list[str]:
    return [feature_text(ranges.inputs, feature) for feature in ranges.features.tolist()]


def _pairs(old: _Side, new: _Side) -> list[tuple[int, int]]:
    """The nearest first. Two rules are the same mode if at least half of their features' ranges overlap."""
    gaps = np.empty((len(old.middles), len(new.middles)))
    for rule, (middles, extents) in enumerate(zip(old.middles, old.extents, strict=True)):
        reach = extents + new.extents
        is_shared = np.isfinite(reach)
        shares = np.where(is_shared, np.abs(middles - new.middles) / reach, 0)
        unlike = (np.isfinite(extents) != np.isfinite(new.extents)) | (old.rooms[rule] != new.rooms)  # it parts twins
        n_limited = (np.isfinite(extents) | np.isfinite(new.extents)).sum(axis=1)
        is_apart = 2 * (is_shared & (shares <= 1)).sum(axis=1) < n_limited
        gaps[rule] = np.where(is_apart, np.inf, np.linalg.norm(shares, axis=1) + 1e-9 * unlike.sum(axis=1))
    pairs: dict[int, int] = {}
    is_taken = np.zeros(gaps.shape[1], bool)
    for was, now in zip(*np.unravel_index(np.argsort(gaps, axis=None, kind="stable"), gaps.shape), strict=True):
        if np.isinf(gaps[was, now]) or len(pairs) == min(gaps.shape):
            break
        if was not in pairs and not is_taken[now]:
            pairs[int(was)], is_taken[now] = int(now), True
    return sorted(pairs.items())


def _range_text(middle: float, room: float) -> str:
    return "anything" if np.isinf(room) else "..".join(number_text(middle + side * room, room, 4) for side in (-1, 1))


def _moves(old: _Side, was: int, new: _Side, now: int, names: list[str]) -> list[dict[str, str]]:
    """The largest first. A range that only followed its leader has not moved."""
    before, after = (old.middles[was], old.rooms[was]), (new.middles_at(now, old.middles[was]), new.rooms[now])
    found = []
    for name, middle, room, new_middle, new_room in zip(
        names, *(each.tolist() for each in (*before, *after)), strict=True
    ):
        if min(room, new_room) < np.inf:
            size = abs(new_room - room) + np.nan_to_num(abs(new_middle - middle))
            found.append(
                (size / min(room, new_room), name, _range_text(middle, room), _range_text(new_middle, new_room))
            )
    least = old.ranges.least_scores[was], new.ranges.least_scores[now]
    found.append((abs(least[0] - least[1]), "least score", f"{least[0]:.3g}", f"{least[1]:.3g}"))
    found.sort(key=lambda move: -move[0])
    return [{"name": name, "old": text, "new": new_text} for size, name, text, new_text in found if size > _SAME]


def mode_changes(before: RuleBase, after: RuleBase) -> dict[str, Any]:
    """A changed rule is shown only by what differs, with an entry for each range."""
    exact = exact_ranges(before), exact_ranges(after)
    names = list(dict.fromkeys(name for ranges in exact for name in _names(ranges)))
    old, new = (_Side(ranges, names) for ranges in exact)
    pairs = _pairs(old, new)
    moves = {pair: _moves(old, pair[0], new, pair[1], names) for pair in pairs}
    old_links, new_links = (dict.fromkeys(link_lines(ranges)) for ranges in exact)

    def unpaired(rule_base: RuleBase, side: int) -> list[str]:
        rules, paired = ModeRules(rule_base), {pair[side] for pair in pairs}
        alone = [rule for rule in range(len(rules)) if rule not in paired]
        return [f"Rule {rule + 1}: IF {rules.condition(rule)} THEN {rules.consequents(rule)[0]}" for rule in alone]

    return {
        "same": sum(not found for found in moves.values()),
        "changed": [{"old": was + 1, "new": now + 1, "moves": found} for (was, now), found in moves.items() if found],
        "removed": unpaired(before, 0),
        "added": unpaired(after, 1),
        "links": {
            "removed": [line for line in old_links if line not in new_links],
            "added": [line for line in new_links if line not in old_links],
        },
    }
