"""The links and rules of an anomaly detector in a .rules file, written and read.

A range that follows other features says where they are for it. So an edit of one range leaves all others in place.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import quote
from tsk_edge.rule_text.decimals import decimal_text, shortest
from tsk_edge.rule_text.labels import feature_text
from tsk_edge.rule_text.ranges import Ranges, exact_ranges, scales_of
from tsk_edge.rule_text.statements import RuleReader
from tsk_edge.rule_text.syntax import Node, blaming, check, is_keyword, mistake, number_in, parts
from tsk_edge.rulebase import Inputs, RuleBase
from tsk_edge.rulebase.familiarity import Familiarity
from tsk_edge.rulebase.outputs.anomaly import Anomalies
from tsk_edge.rulebase.premises import ABOVE
from tsk_edge.wording import share_text

_NARROWEST, _FURTHEST = 1e-6, 1e4  # in ranges of the input: what float32 can tell apart
_MOST_LINKS = 8  # of one feature
_ON_LINKS = "# A link moves a feature's range by the number times the other's distance from its value after 'where'."


def link_lines(ranges: Ranges) -> Iterator[str]:
    names = [feature_text(ranges.inputs, feature) for feature in ranges.features.tolist()]
    for place, name in enumerate(names):
        if links := ranges.links(place):
            first, *others = (f"{decimal_text(slope)} * {names[leader]}" for leader, slope in links)
            rest = "".join(f" - {term[1:]}" if term.startswith("-") else f" + {term}" for term in others)
            yield f"link {name} follows {first}{rest}"


def conclusion_text(least_score: float) -> str:
    return f"normal, scoring at least {decimal_text(least_score)}" if least_score else "normal"


def condition_texts(ranges: Ranges, rule: int) -> list[str]:
    names = [feature_text(ranges.inputs, feature) for feature in ranges.features.tolist()]
    places, texts = np.flatnonzero(ranges.has_limit[rule]), []
    middles, rooms = ranges.middles[rule, places], ranges.rooms[rule, places]
    ends = [shortest(middles + side * rooms, 0 * rooms, np.abs(middles) + rooms).tolist() for side in (-1, 1)]
    for place, low, high in zip(places.tolist(), *ends, strict=True):
        pivots = [f"{names[each]} = {decimal_text(ranges.middles[rule, each])}" for each, _ in ranges.links(place)]
        where = f" where {', '.join(pivots)}" if pivots else ""
        texts.append(f"{names[place]} is {decimal_text(low)}..{decimal_text(high)}{where}")
    return texts or ["always"]


def mode_sections(rule_base: RuleBase) -> list[list[str]]:
    """The links, and then each rule, with a line for each condition."""
    ranges, shares = exact_ranges(rule_base), rule_base.mean_firing
    sections = [[_ON_LINKS, *link_lines(ranges)]] if ranges.slopes.any() else []
    for rule, least_score in enumerate(ranges.least_scores.tolist()):
        first, *others = condition_texts(ranges, rule)
        heading = f"Rule {rule + 1}:" + (
            "" if shares is None else f"  # {share_text(shares[rule])} of the training rows"
        )
        then = f"  THEN {conclusion_text(least_score)}"
        sections.append([heading, f"  IF   {first}", *(f"  AND  {other}" for other in others), then])
    return sections


class _Range(NamedTuple):
    node: Node
    middle: float
    room: float
    pivots: dict[int, float]  # by feature


class _Reader:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.scales = inputs, scales_of(inputs, np.arange(inputs.n_features))
        self.names = RuleReader(inputs, Anomalies(), [], joins_by_product=True)

    def feature(self, node: Node) -> int:
        feature = self.names.feature(node)
        check(self.inputs.scale[feature] > 0, node, "this input needs a range that is wider than 0")
        return feature

    def links(self, lines: Sequence[Node]) -> dict[int, dict[int, float]]:
        """Each follower's slopes, by leader."""
        links: dict[int, dict[int, float]] = {}
        for follower, first, *others in map(parts, lines):
            check(self.feature(follower) not in links, follower, "this has a link already; join the two with +")
            slopes = links[self.feature(follower)] = {}
            for sign, term in [parts(first), *zip(others[::2], others[1::2], strict=True)]:
                size, factor, *shift = [None, *parts(term)] if term.data == "unit_term" else parts(term)
                check(factor is not None and not shift, term, "a link adds up terms such as 0.5 * NAME")
                leader = self.feature(*parts(factor))
                check(leader not in slopes, factor, "this link has that input already")
                slopes[leader] = (-1 if sign == "-" else 1) * (1.0 if size is None else number_in(size))
            check(len(slopes) <= _MOST_LINKS, follower, f"an input may follow {_MOST_LINKS} others at most")
        return links

    def _ranges(self, condition: Node) -> Iterator[tuple[int, _Range]]:
        subject, negation, given = parts(condition)
        origins, units = self.scales
        if given.data == "one_of":  # a flag at its other value is then twice as far off as it may be
            for feature, shape, *_ in self.names.one_of(subject, parts(given), negation is not None, is_or=False):
                yield (
                    feature,
                    _Range(condition, origins[feature] + units[feature] * (shape == ABOVE), units[feature] / 2, {}),
                )
            return
        check(
            given.data == "within" and negation is None, condition, "a detector's condition is a range: NAME is 10..40"
        )
        feature, (*ends, where) = self.feature(subject), parts(given)
        low, high = map(number_in, ends)
        check(low < high, given, "a range must run from its lower end to a higher one")
        check(high - low > _NARROWEST * units[feature], given, "this range is too narrow beside its input's")
        is_near = max(origins[feature] - low, high - origins[feature]) < _FURTHEST * units[feature]
        check(is_near, given, "this range reaches too far beyond its input's; for no limit, drop the condition")
        pairs = [] if where is None else zip(parts(where)[::2], parts(where)[1::2], strict=True)
        pivots = {self.feature(leader): number_in(value) for leader, value in pairs}
        yield feature, _Range(condition, (low + high) / 2, (high - low) / 2, pivots)

    def rule(self, node: Node) -> tuple[dict[int, _Range], float]:
        """Its ranges by feature, and its least score."""
        lock, _, _, premise, verdict, weight = parts(node)
        check(lock is None and weight is None, lock or weight, "a detector's rules have no lock and no weight")
        is_normal = verdict.data == "verdict" and is_keyword(parts(verdict)[0], "normal")
        check(is_normal, verdict, "a detector's rules end in THEN normal; whatever fits none is an anomaly")
        least = parts(verdict)[1]
        check(least is None or 0 <= number_in(least) < 0.9999, least, "a least score must lie from 0 to below 1")
        for join in parts(premise)[1::2]:
            check(join.type == "AND", join, "a detector's conditions are joined by AND; write two rules")
        ranges: dict[int, _Range] = {}
        for feature, each in (pair for condition in parts(premise)[::2] for pair in self._ranges(condition)):
            check(feature not in ranges, each.node, "this rule has a condition on that already")
            ranges[feature] = each
        return ranges, 0.0 if least is None else number_in(least)

    def pivot(self, ranges: dict[int, _Range], follower: int, leader: int) -> float:
        if leader in ranges[follower].pivots or leader in ranges:
            return ranges[follower].pivots[leader] if leader in ranges[follower].pivots else ranges[leader].middle
        name = feature_text(self.inputs, leader)
        cause = f"this follows {quote(name)}, which has no range here; give it one, or add: where {name:.60} = NUMBER"
        raise mistake(ranges[follower].node, cause)


def modes_in(rules: Sequence[Node], link_nodes: Sequence[Node], inputs: Inputs) -> Familiarity:
    reader = _Reader(inputs)
    by_rule, least_scores = zip(*map(reader.rule, rules), strict=True)
    limited = {feature for ranges in by_rule for feature in ranges}
    check(limited, rules[0], "no rule has a condition, so nothing would be an anomaly")
    links = {follower: slopes for follower, slopes in reader.links(link_nodes).items() if follower in limited}
    features = sorted(limited.union(*links.values()))
    places, shape = {feature: place for place, feature in enumerate(features)}, (len(rules), len(features))
    width = max(map(len, links.values()), default=1)
    limits.enforce(shape[0] * shape[1] * width, limits.MODEL_TEXT_NUMBERS, "parameters")

    leaders, slopes = np.zeros((len(features), width), int), np.zeros((len(features), width))
    for follower, its_own in links.items():
        leaders[places[follower], : len(its_own)] = [places[leader] for leader in its_own]
        slopes[places[follower], : len(its_own)] = list(its_own.values())
    # Without a limit, a middle is only what the followers' ranges are printed for.
    middles = np.tile((reader.scales.origins + reader.scales.units / 2)[features], (len(rules), 1))
    rooms, given = np.full(shape, np.inf), np.full((*shape, width), np.nan)
    for rule, ranges in enumerate(by_rule):
        for feature, each in ranges.items():
            middles[rule, places[feature]], rooms[rule, places[feature]] = each.middle, each.room
            for link, leader in enumerate(links.get(feature, ())):
                given[rule, places[feature], link] = pivot = reader.pivot(ranges, feature, leader)
                if leader not in ranges:
                    middles[rule, places[leader]] = pivot
    whole = Ranges(inputs, np.array(features), middles, rooms, np.array(least_scores), leaders, slopes)
    with blaming((link_nodes or rules)[0]), np.errstate(all="ignore"):  # numbers that overflow are refused
        return whole.modes(np.where(np.isnan(given), middles[:, leaders], given))
