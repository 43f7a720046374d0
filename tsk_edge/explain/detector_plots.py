"""Plots of an anomaly detector: its normal modes, its scores, and why one row got its score."""

from collections import Counter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from tsk_edge.errors import require
from tsk_edge.explain.figures import BLUE, GREY, MOST_BARS, ORANGE, WIDTH, label_text, one_axes, panels, shown_of
from tsk_edge.explain.mode_rules import ModeRules
from tsk_edge.explain.quality import row_noun
from tsk_edge.explain.reasons import Reasons, score_text
from tsk_edge.rule_text.ranges import is_two_valued
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.departures import Departures
from tsk_edge.wording import share_text, value_text

_PALE_BLUE = "#b5d5e8"
_MOST_FEATURES, _MOST_MODES, _MOST_DOTS = 12, 8, 2000
_FURTHEST_DOT = 1.5  # widths of all the modes together
_FURTHEST_BAR = 6  # half-ranges


def _is_drawn(rules: ModeRules) -> Array:
    """For each place, whether it is an amount that some rule limits."""
    inputs = rules.rule_base.inputs
    is_amount = inputs.holds_numbers[inputs.sources] & ~inputs.is_missing_flag & ~is_two_valued(rules.rule_base)
    return np.asarray(is_amount[rules.ranges.features] & rules.ranges.has_limit.any(axis=0))


def has_ranges(rule_base: RuleBase) -> bool:
    return bool(_is_drawn(ModeRules(rule_base)).any())


def _draw_ranges(axes: Axes, rules: ModeRules, shown: list[int], place: int, dots: Array, of_modes: Array) -> None:
    ranges, heights = rules.ranges, np.arange(len(shown))
    middles, has_limit = ranges.middles[:, place], ranges.has_limit[:, place]
    low, high = (
        ends(middles[has_limit] + side * ranges.extents[has_limit, place]) for ends, side in ((min, -1), (max, 1))
    )
    dots = dots.clip(low - _FURTHEST_DOT * (high - low), high + _FURTHEST_DOT * (high - low))
    low, high = min(low, dots.min(initial=low)), max(high, dots.max(initial=high))
    for sizes, colour in ((ranges.extents, _PALE_BLUE), (ranges.rooms, BLUE)):
        halves = np.where(has_limit, sizes[:, place], 2 * (high - low) + np.abs(middles - low))[shown]
        axes.barh(heights, 2 * halves, 0.62, middles[shown] - halves, color=colour, edgecolor=colour, linewidth=0.8)
    for height, rule in enumerate(shown):
        values = dots[of_modes == rule][:: 1 + len(dots) // 300]
        axes.plot(values, np.full(len(values), height), "|", color=ORANGE, markersize=7, alpha=0.7)
    axes.set(xlim=(low - (high - low) / 20, high + (high - low) / 20), ylim=(len(shown) - 0.4, -0.6))
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.tick_params(labelsize=9)
    axes.tick_params(axis="y", length=0)
    axes.set_title(label_text(rules.names[place], 28), fontsize=10)


def modes(rule_base: RuleBase, X: Array | None = None) -> Figure:
    """The commonest modes and the features that tell them apart; but given rows, first those of their anomalies."""
    rules = ModeRules(rule_base)
    ranges, drawn = rules.ranges, np.flatnonzero(_is_drawn(rules))
    require(len(drawn), "the rules have only words and flags, so there are no ranges to draw")
    z = np.empty((0, rule_base.inputs.n_features))
    if X is not None and len(anomalies := np.flatnonzero(rule_base.raw_novelty(X) > 1)):
        z = rule_base.unclipped(X[anomalies[:: 1 + len(anomalies) // _MOST_DOTS]])
    departures = Departures.of(rule_base.modes, z)
    alarming = [rule for rule, _ in Counter(departures.modes.tolist()).most_common(_MOST_MODES // 2)]
    shown = sorted(list(dict.fromkeys(alarming + rules.shown(_MOST_MODES)))[:_MOST_MODES])
    blamed = np.bincount(departures.blame.argmax(axis=1), minlength=len(ranges.features))
    blamed[np.argsort(-blamed, kind="stable")[_MOST_FEATURES // 2 :]] = 0
    places = np.sort(drawn[np.lexsort([-rules.distinctness.max(axis=0)[drawn], -blamed[drawn]])[:_MOST_FEATURES]])
    title = "What is normal in each mode" + shown_of(len(places), len(drawn), "features")
    figure, all_axes = panels(title + shown_of(len(shown), len(rules), "rules"), len(places), 0.85 + 0.22 * len(shown))
    values, shares = ranges.scales.origins + ranges.scales.units * z[:, ranges.features], rule_base.mean_firing
    labels = [f"rule {rule + 1}" + ("" if shares is None else f" ({share_text(shares[rule])})") for rule in shown]
    for panel, (place, axes) in enumerate(zip(places.tolist(), all_axes, strict=True)):
        _draw_ranges(axes, rules, shown, place, values[:, place], departures.modes)
        axes.set_yticks(range(len(shown)), [""] * len(shown) if panel % 3 else labels)
    keys: list[Patch | Line2D] = [Patch(color=BLUE, label="normal range")]
    if ranges.slopes[places].any():
        keys.append(Patch(color=_PALE_BLUE, label="normal if linked features move too"))
    if len(z):
        keys.append(Line2D([], [], color=ORANGE, marker="|", linestyle="", label="anomalies, at their nearest rule"))
    figure.set_figheight(figure.get_figheight() + 0.3)
    figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure


def _peaks(scores: Array, rows: Array) -> Array:
    """Few enough of these rows to draw: some evenly, and the highest of each stretch, so that no alarm is lost."""
    stretches = np.array_split(rows, min(len(rows), _MOST_DOTS // 2))
    return np.unique([row for stretch in stretches for row in (stretch[0], stretch[scores[stretch].argmax()])])


def scores(rule_base: RuleBase, values: Array, truth: Array) -> Figure:
    """In their order, with their histogram beside them. The truth is 1 for a known fault."""
    noun, n_anomalies = row_noun(rule_base), np.count_nonzero(values > 1)
    figure = Figure(figsize=(WIDTH, 3.6), layout="constrained")
    figure.suptitle(f"Scores: {n_anomalies:,} of {len(values):,} {noun}s are above the limit")
    course, histogram = figure.subplots(1, 2, sharey=True, width_ratios=[5, 1])
    values = values.clip(min=0.03)
    edges = np.geomspace(min(values.min(), 0.5) / 1.1, max(values.max(), 2) * 1.1, 50)
    is_marked, names = (truth == 1, ("normal", "known fault")) if truth.any() else (values > 1, ("normal", "anomaly"))
    for is_in, colour, name in zip((~is_marked, is_marked), (BLUE, ORANGE), names, strict=True):
        if is_in.any():
            rows = _peaks(values, np.flatnonzero(is_in))
            course.scatter(rows + 1, values[rows], s=9, color=colour, alpha=0.7, linewidths=0, label=name)
            histogram.hist(values[is_in], edges, orientation="horizontal", color=colour, alpha=0.7)
    for axes in (course, histogram):
        axes.axhline(1, color="black", linewidth=0.9, linestyle="--", label="limit" if axes is course else None)
        axes.spines[["top", "right"]].set_visible(False)
    course.set(yscale="log", ylim=(edges[0], edges[-1]), xlabel=f"{noun}, in the order given", ylabel="score")
    course.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    course.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if edges[-1] < 300 * edges[0] else (1,)))
    course.yaxis.set_major_formatter(lambda score, _: f"{score:g}")
    course.yaxis.set_minor_formatter(NullFormatter())
    histogram.set(xlabel=f"{noun}s")
    histogram.xaxis.set_major_locator(MaxNLocator(2, integer=True))
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9, markerscale=2)
    return figure


def departures(rule_base: RuleBase, row: Array) -> Figure:
    """Each feature against its range in the nearest rule."""
    require(len(row) == 1, "contributions are drawn for one row")
    explanation = Reasons(rule_base, row)
    answer, conditions = explanation.row(), explanation.conditions()
    top, verdict = conditions[:MOST_BARS], "An anomaly" if answer["anomaly"] else "Normal"
    title = f"{verdict}, with score {score_text(answer['score'])}, against rule {answer['rule']}"
    if not answer["why"].startswith("rule") and answer["anomaly"]:
        title = f"An anomaly: {label_text(answer['why'], 50)}"
    title += shown_of(len(top), len(conditions), "features")
    if answer["anomaly"] and all(abs(each["distance"]) <= 1 for each in answer["reasons"]):
        title += "\nNo feature is out of range, but together they are too far from the middle"
    figure, axes = one_axes(title, 1.5 + 0.3 * len(top))
    distances = np.clip([each.distance for each in top], -_FURTHEST_BAR, _FURTHEST_BAR)
    axes.axvspan(-1, 1, color=_PALE_BLUE, alpha=0.5, linewidth=0)
    axes.barh(range(len(top)), distances, 0.6, color=np.where(np.abs(distances) > 1, ORANGE, BLUE))
    axes.set_yticks(
        range(len(top)), [f"{label_text(each.name)} = {label_text(value_text(each.value), 14)}" for each in top]
    )
    axes.set_ylim(len(top) - 0.4, -0.6)
    axes.axvline(0, color=GREY, linewidth=0.8)
    reach = max(2, 1.05 * np.abs(distances).max(initial=0))
    cut = f", cut at {_FURTHEST_BAR}" * bool(reach > _FURTHEST_BAR)
    axes.set(xlim=(-reach, reach), xlabel=f"from the middle of the normal range (shaded), in half-ranges{cut}")
    return figure
