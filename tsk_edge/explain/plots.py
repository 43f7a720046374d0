"""Plots of a model, and of its answers for given rows."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tsk_edge.errors import TskEdgeError, require, suggest
from tsk_edge.explain import detector_plots, quality_plots
from tsk_edge.explain.attribution import explain, explained_score
from tsk_edge.explain.effects import effects
from tsk_edge.explain.figures import (
    BLUE,
    MOST_BARS,
    MOST_CELLS,
    MOST_PANELS,
    ORANGE,
    bars,
    grid,
    label_text,
    one_axes,
    panels,
    shown_of,
)
from tsk_edge.explain.importance import feature_importances
from tsk_edge.explain.short_rules import rules_of
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.wording import number_text, value_text

KINDS = ("memberships", "importance", "effects", "history", "activation", "contributions", "quality", "calibration")
DETECTOR_KINDS = ("modes", "scores", "contributions", "activation")
_MOST_CURVES = 6


def _rule_numbers(numbers: list[int]) -> str:
    if len(numbers) == 1:
        return f"rule {numbers[0]}"
    return f"rules {min(numbers)}, {max(numbers)}" if len(numbers) == 2 else f"{len(numbers)} rules"


def _is_curve(rule_base: RuleBase) -> Array:
    """Rules x conditions: not padding, a condition on a constant, or a crisp one."""
    antecedents = rule_base.antecedents
    varies = rule_base.inputs.scale[antecedents.rule_features] > 0
    return antecedents.is_condition & ~antecedents.is_crisp & varies


def has_curves(rule_base: RuleBase) -> bool:
    return bool(_is_curve(rule_base).any())


def memberships(rule_base: RuleBase) -> Figure:
    inputs, features, names = rule_base.inputs, rule_base.antecedents.rule_features, rules_of(rule_base)
    is_curve = _is_curve(rule_base)
    read = np.unique(features[is_curve])
    ranked = read[np.argsort(-feature_importances(rule_base)[inputs.sources[read]], kind="stable")]
    shown = ranked[:MOST_PANELS].tolist()
    require(shown, "no rule has a condition on a number that varies, so there are no memberships to draw")
    title = "Memberships of the most important features" + shown_of(len(shown), len(read), "features")
    figure, all_axes = panels(title, len(shown), height=2.7)
    z = np.linspace(0, 1, 200)
    firing = np.zeros(rule_base.n_rules) if rule_base.mean_firing is None else rule_base.mean_firing
    for panel, (feature, axes) in enumerate(zip(shown, all_axes, strict=True)):
        rules, places = np.nonzero((features == feature) & is_curve)
        rules_by_set: dict[tuple[Any, ...], list[tuple[int, int]]] = {}  # rules from one tree share their sets
        for at in np.argsort(-firing[rules], kind="stable"):
            condition = int(rules[at]), int(places[at])
            rules_by_set.setdefault(rule_base.antecedents.set_of(*condition), []).append(condition)
        for conditions in sorted(list(rules_by_set.values())[:_MOST_CURVES], key=lambda each: min(each)[0]):
            membership = rule_base.antecedents.membership_curve(*conditions[0], z)
            label = _rule_numbers([rule + 1 for rule, _ in conditions])
            axes.plot(inputs.low[feature] + z / inputs.scale[feature], membership, label=label)
        axes.set(ylim=(-0.03, 1.03), ylabel="" if panel % 3 else "membership")
        axes.set_title(
            label_text(names.feature_name(feature), 26)
            + shown_of(_MOST_CURVES, len(rules_by_set), "sets").replace(" (", "\n("),
            fontsize=10,
        )
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.legend(
            fontsize=7,
            ncols=3,
            loc="upper center",
            bbox_to_anchor=(0.5, -0.2),
            frameon=False,
            columnspacing=0.8,
            handlelength=1,
        )
    return figure


def importance(rule_base: RuleBase) -> Figure:
    shares = feature_importances(rule_base)
    top = np.argsort(-shares, kind="stable")[: min(MOST_BARS, max(1, np.count_nonzero(shares)))]
    labels = [label_text(rule_base.inputs.column_names[column]) for column in top]
    return bars(
        "Feature importance" + shown_of(len(top), len(shares), "features"),
        labels,
        100 * shares[top],
        "% of the harm from shuffling a column",
    )


def history(losses: dict[str, list[float]] | None) -> Figure:
    if not losses or not losses.get("train_loss"):
        raise TskEdgeError("this model has no training history; only checkpoints of the published families have one")
    figure, axes = one_axes("Training history", 3)
    for name, label, colour in (("train_loss", "training", BLUE), ("val_loss", "validation", ORANGE)):
        if name in losses:
            axes.plot(
                range(1, len(losses[name]) + 1),
                losses[name],
                color=colour,
                label=label,
                marker="." if len(losses[name]) < 30 else "",
            )
    axes.set(xlabel="epoch", ylabel="loss", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return figure


def activation(rule_base: RuleBase, X: Array, truth: Array) -> Figure:
    """`truth` holds class indices or target values."""
    by, names, groups = rule_base.outputs.groups(truth)
    present = np.unique(groups[groups >= 0])[:MOST_CELLS]
    means = 100 * np.stack([rule_base.firing(X[groups == group]).mean(axis=0) for group in present], axis=1)
    rules = np.sort(np.argsort(-np.ptp(means, axis=1), kind="stable")[:MOST_BARS])
    title = f"Mean share of the firing, in %, by {by}" + shown_of(
        len(rules), rule_base.n_rules, "rules: those that vary most"
    )
    cells = np.vectorize(lambda share: number_text(share, max(share, 0.1), 2))(means[rules].round(2))
    columns = [label_text(names[group], 24) for group in present]
    return grid(title, means[rules], cells, [f"rule {rule + 1}" for rule in rules], columns)[0]


def contributions(rule_base: RuleBase, row: Array) -> Figure:
    require(len(row) == 1, "contributions are drawn for one row")
    answer = explain(rule_base, row).row()
    top, rest = answer["features"][:MOST_BARS], answer["features"][MOST_BARS:]
    labels = [f"{label_text(feature['name'])} = {label_text(value_text(feature['value']), 14)}" for feature in top]
    values = [feature["contribution"] for feature in top]
    others = f"; the other {len(rest):,} add {sum(feature['contribution'] for feature in rest):+.3g}" if rest else ""
    names = {key: label_text(answer[key], 16) for key in ("prediction", "rather_than") if key in answer}
    what = explained_score(rule_base, answer | names)
    title = f"Contributions to {what}: from {answer['base']:.3g} to {answer['score']:.3g}"
    return bars(title, labels, np.array(values), f"against {answer['reference']}{others}")


def _of_target(rule_base: RuleBase, y: Any, target: str | None) -> tuple[RuleBase, Any]:
    names = rule_base.outputs.score_names
    require(target in names, f"say which target to draw with target=; {suggest(str(target), names)}")
    place = names.index(str(target))
    return rule_base.by_target()[place], np.asarray(y)[:, place] if np.ndim(y) == 2 else y


def _of_detector(kind: str, rule_base: RuleBase, X: Array | None, y: Any) -> Figure:
    require(kind in DETECTOR_KINDS, f"an anomaly detector has no plot {kind!r}; it has {', '.join(DETECTOR_KINDS)}")
    if kind == "modes":
        return detector_plots.modes(rule_base, X)
    if X is None or not len(X):
        raise TskEdgeError(f"the {kind} plot needs X")
    if kind == "contributions":
        return detector_plots.departures(rule_base, X)
    require(y is None or np.shape(y) == (len(X),), "y needs one value for each row of X")
    truth = np.zeros(len(X), int) if y is None else rule_base.outputs.truth_of(y)
    if kind == "activation":
        return activation(rule_base, X, truth)
    return detector_plots.scores(rule_base, rule_base.raw_novelty(X), truth)


def plot(
    kind: str, rule_base: RuleBase, losses: dict[str, list[float]] | None, X: Array | None, y: Any, target: str | None
) -> Figure:
    if rule_base.is_detector:
        return _of_detector(kind, rule_base, X, y)
    if kind not in KINDS:
        raise TskEdgeError(f"there is no plot {kind!r}; {suggest(kind, KINDS)}")
    if kind == "history":
        return history(losses)
    if kind in ("memberships", "importance"):
        return memberships(rule_base) if kind == "memberships" else importance(rule_base)
    if rule_base.outputs.each_target:
        rule_base, y = _of_target(rule_base, y, target)
    if kind == "effects":
        return effects(rule_base, X)
    if X is None:
        raise TskEdgeError(f"the {kind} plot needs X")
    if kind == "contributions":
        return contributions(rule_base, X)
    require(y is not None and np.shape(y) == (len(X),), f"the {kind} plot needs y, with one value for each row of X")
    outputs, truth = rule_base.outputs, rule_base.outputs.truth_of(y)
    require(outputs.is_known(truth).any(), "y holds none of the model's classes")
    if kind == "activation":
        return activation(rule_base, X, truth)
    answers = rule_base.values(X)
    quality = outputs.quality(truth, answers)
    if kind == "calibration":
        require("calibration" in quality, "the calibration plot is for classifiers")
        return quality_plots.calibration_and_roc(rule_base, quality)
    if "confusion" in quality:
        return quality_plots.confusion(outputs.classes, quality)
    return quality_plots.residuals(truth, answers[:, 0])
