"""Figures. They are made without pyplot, so they need no screen and leave no global state."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator

from tsk_edge.errors import TskEdgeError, require, suggest
from tsk_edge.insight.attribution import explain, feature_importances
from tsk_edge.insight.quality import classification_quality
from tsk_edge.insight.short_rules import rules_of
from tsk_edge.rulebase import Classes, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.wording import number_text, printable, value_text

KINDS = ("memberships", "importance", "history", "activation", "contributions", "quality")
_WIDTH, _MOST_BARS, _MOST_PANELS, _MOST_CURVES, _MOST_CELLS = 8.0, 12, 6, 6, 16
_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#777777"


def _label(text: object, most: int = 30) -> str:
    """As typed, never as mathematics, and shortened in the middle so that both ends still tell names apart."""
    text = printable(str(text))
    text = text if len(text) <= most else f"{text[: most // 2]}\u2026{text[-(most // 2 - 1) :]}"
    return text.replace("$", r"\$")


def _axes(title: str, height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(_WIDTH, height), layout="constrained")
    figure.suptitle(title)
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _of(shown: int, total: int, noun: str) -> str:
    return f" ({shown} of {total:,} {noun})" if shown < total else ""


def _bars(title: str, labels: Sequence[str], values: Array, unit: str) -> Figure:
    figure, axes = _axes(title, 1.2 + 0.28 * len(labels))
    axes.barh(range(len(labels)), values, color=np.where(values < 0, _ORANGE, _BLUE))
    axes.set_yticks(range(len(labels)), labels)
    axes.invert_yaxis()
    axes.axvline(0, color=_GREY, linewidth=0.8)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set_xlabel(unit)
    return figure


def _grid(title: str, values: Array, texts: Array, rows: Sequence[str], columns: Sequence[str]) -> tuple[Figure, Axes]:
    slanted = max(map(len, columns)) * len(columns) > 50
    figure, axes = _axes(title, 1.5 + 0.36 * len(rows) + (1 if slanted else 0))
    axes.imshow(values, cmap="Blues", aspect="auto", vmin=0)
    axes.set_yticks(range(len(rows)), rows)
    axes.set_xticks(
        range(len(columns)),
        columns,
        rotation=40 if slanted else 0,
        ha="right" if slanted else "center",
        rotation_mode="anchor",
    )
    for (row, column), text in np.ndenumerate(texts):
        colour = "white" if values[row, column] > 0.6 * values.max() else "black"
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=9 if len(columns) < 10 else 7)
    return figure, axes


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
    shown = ranked[:_MOST_PANELS].tolist()
    require(shown, "no rule has a condition on a number that varies, so there are no memberships to draw")
    n_columns = min(len(shown), 3)
    n_rows = math.ceil(len(shown) / n_columns)
    figure = Figure(figsize=(_WIDTH, 0.6 + 2.7 * n_rows), layout=ConstrainedLayoutEngine(h_pad=0.12))
    figure.suptitle("Memberships of the most important features" + _of(len(shown), len(read), "features"))
    z = np.linspace(0, 1, 200)
    firing = np.zeros(rule_base.n_rules) if rule_base.profile is None else rule_base.profile.mean_firing
    centres, spreads = rule_base.antecedents.centres, rule_base.antecedents.rule_spreads
    for panel, feature in enumerate(shown):
        axes = figure.add_subplot(n_rows, n_columns, panel + 1)
        rules, places = np.nonzero((features == feature) & is_curve)
        rules_by_set: dict[tuple[float, float], list[int]] = {}  # rules from one tree share their sets
        for at in np.argsort(-firing[rules], kind="stable"):
            rule, place = int(rules[at]), places[at]
            rules_by_set.setdefault((centres[rule, place], spreads[rule, place]), []).append(rule + 1)
        for (centre, spread), numbers in sorted(
            list(rules_by_set.items())[:_MOST_CURVES], key=lambda item: min(item[1])
        ):
            membership = rule_base.antecedents.membership.value((z - centre) / spread)
            axes.plot(inputs.low[feature] + z / inputs.scale[feature], membership, label=_rule_numbers(numbers))
        axes.set(ylim=(-0.03, 1.03), ylabel="" if panel % n_columns else "membership")
        axes.set_title(
            _label(names.feature_name(feature), 26) + _of(_MOST_CURVES, len(rules_by_set), "sets").replace(" (", "\n("),
            fontsize=10,
        )
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.spines[["top", "right"]].set_visible(False)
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
    top = np.argsort(-shares, kind="stable")[:_MOST_BARS]
    labels = [_label(rule_base.inputs.column_names[column]) for column in top]
    return _bars(
        "Feature importance" + _of(len(top), len(shares), "features"), labels, 100 * shares[top], "% of the total"
    )


def history(losses: dict[str, list[float]] | None) -> Figure:
    if not losses or not losses.get("train_loss"):
        raise TskEdgeError("this model has no training history; only checkpoints of the published families have one")
    figure, axes = _axes("Training history", 3)
    for name, label, colour in (("train_loss", "training", _BLUE), ("val_loss", "validation", _ORANGE)):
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
    if isinstance(rule_base.outputs, Classes):
        groups, names, by = truth, [_label(label, 20) for label in rule_base.outputs.labels.tolist()], "class"
    else:
        edges = np.quantile(truth, [0, 0.25, 0.5, 0.75, 1])
        texts = [number_text(edge, np.ptp(truth)) for edge in edges]
        groups, names, by = (
            np.searchsorted(edges[1:-1], truth),
            [f"{texts[i]} to {texts[i + 1]}" for i in range(4)],
            "target",
        )
    present = np.unique(groups[groups >= 0])[:_MOST_CELLS]
    means = 100 * np.stack([rule_base.firing(X[groups == group]).mean(axis=0) for group in present], axis=1)
    rules = np.sort(np.argsort(-np.ptp(means, axis=1), kind="stable")[:_MOST_BARS])
    title = f"Mean share of the firing, in %, by {by}" + _of(
        len(rules), rule_base.n_rules, "rules: those that vary most"
    )
    cells = np.vectorize(lambda share: number_text(share, max(share, 0.1), 2))(means[rules].round(2))
    return _grid(
        title, means[rules], cells, [f"rule {rule + 1}" for rule in rules], [names[group] for group in present]
    )[0]


def contributions(rule_base: RuleBase, row: Array) -> Figure:
    require(len(row) == 1, "contributions are drawn for one row")
    answer = explain(rule_base, row).row()
    top, rest = answer["features"][:_MOST_BARS], answer["features"][_MOST_BARS:]
    labels = [f"{_label(feature['name'])} = {_label(value_text(feature['value']), 14)}" for feature in top]
    values = [feature["contribution"] for feature in top]
    others = f"; the other {len(rest):,} add {sum(feature['contribution'] for feature in rest):+.3g}" if rest else ""
    what = (
        f"the score of {_label(answer['prediction'])}" if isinstance(rule_base.outputs, Classes) else "the prediction"
    )
    title = f"Contributions to {what}: from a base of {answer['base']:.3g} to {answer['score']:.3g}"
    return _bars(title, labels, np.array(values), f"against {answer['reference']}{others}")


def quality(rule_base: RuleBase, truth: Array, answers: Array) -> Figure:
    if not isinstance(rule_base.outputs, Classes):
        figure, axes = _axes("Residuals", 3.5)
        every = max(1, len(truth) // 2000)
        axes.scatter(answers[::every, 0], (truth - answers[:, 0])[::every], s=10, alpha=0.5, color=_BLUE, linewidths=0)
        axes.axhline(0, color=_GREY, linewidth=0.8)
        axes.set(xlabel="prediction", ylabel="truth less prediction")
        return figure
    confusion = np.array(classification_quality(truth, answers, rule_base.outputs.labels)["confusion"])
    shown = np.sort(np.argsort(-confusion.sum(axis=1), kind="stable")[:_MOST_CELLS])
    names, counts = [_label(rule_base.outputs.labels[index], 20) for index in shown], confusion[np.ix_(shown, shown)]
    figure, axes = _grid(
        "Confusion matrix" + _of(len(shown), len(confusion), "classes"), counts, counts.astype(str), names, names
    )
    axes.set(xlabel="predicted", ylabel="true")
    return figure


def plot(kind: str, rule_base: RuleBase, losses: dict[str, list[float]] | None, X: Array | None, y: Any) -> Figure:
    if kind not in KINDS:
        raise TskEdgeError(f"there is no plot {kind!r}; {suggest(kind, KINDS)}")
    if kind == "history":
        return history(losses)
    if kind in ("memberships", "importance"):
        return memberships(rule_base) if kind == "memberships" else importance(rule_base)
    if X is None:
        raise TskEdgeError(f"the {kind} plot needs X")
    if kind == "contributions":
        return contributions(rule_base, X)
    require(y is not None and np.shape(y) == (len(X),), f"the {kind} plot needs y, with one value for each row of X")
    truth = np.asarray(y)
    if isinstance(rule_base.outputs, Classes):
        index = {label: place for place, label in enumerate(rule_base.outputs.labels.tolist())}
        truth = np.array([index.get(label, -1) for label in truth.tolist()])
        require(truth.max() >= 0, "y holds none of the model's classes")
    if kind == "activation":
        return activation(rule_base, X, truth)
    return quality(rule_base, truth, rule_base.values(X))
