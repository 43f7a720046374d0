"""Effect curves: the mean answer when one column is set to each of its values, in the user's units."""

import math

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tsk_edge.errors import require
from tsk_edge.explain.figures import (
    MOST_PANELS,
    label_text,
    panels,
    shown_of,
)
from tsk_edge.explain.importance import feature_importances, typical_rows
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.outputs import PROBABILITIES
from tsk_edge.wording import value_text

_POINTS, _MOST_WORDS, _MOST_CURVES = 40, 8, 6
_WORK_CELLS, _FEWEST_ROWS, _MOST_ROWS = 400_000, 8, 300


def mean_answers(rule_base: RuleBase, z: Array, features: Array, settings: Array) -> Array:
    """Settings x outputs: the mean of the link's values over the rows, with these features set."""
    answers, rows = [], z.copy()
    for setting in settings:
        rows[:, features] = setting
        answers.append(rule_base.outputs.link.values(rule_base.scores_of_scaled(rows)).mean(axis=0))
    return np.array(answers)


def _settings(rule_base: RuleBase, z: Array, column: int) -> tuple[Array, Array, list[str] | None]:
    """The column's features, the scaled values to try, and their names unless they form a curve."""
    inputs, features = rule_base.inputs, np.flatnonzero(rule_base.inputs.sources == column)
    if column in inputs.categories:
        words, settings = list(inputs.categories[column].values()), inputs.scaled_words(column)
        common = np.sort(np.argsort(-settings @ z[:, features].mean(axis=0), kind="stable")[:_MOST_WORDS])
        return features, settings[common], [label_text(words[place], 12) for place in common]
    if np.isin(z[:, features], (0, 1)).all():
        return features, np.array([[0], [1]]), [value_text(ends[features[0]]) for ends in (inputs.low, inputs.high)]
    return features, np.linspace(0, 1, _POINTS)[:, None], None


def effects(rule_base: RuleBase, X: Array | None) -> Figure:
    """Over the rows of X or, without them, over rows drawn from each column's training mean and deviation."""
    inputs, outputs, importances = rule_base.inputs, rule_base.outputs, feature_importances(rule_base)
    n_used = int(np.count_nonzero(importances))
    require(n_used, "no column changes this model's answer, so there are no effects to draw")
    n_rows = int(np.clip(_WORK_CELLS // rule_base.cells_for_rules, _FEWEST_ROWS, _MOST_ROWS))
    z = (
        typical_rows(rule_base, n_rows)
        if X is None
        else inputs.transform(rule_base.columns_of(X[:: math.ceil(len(X) / n_rows)]))
    )
    what, curves = outputs.curves(rule_base.card.target)
    names = {output: label_text(name, 12) for output, name in list(curves.items())[:_MOST_CURVES]}
    columns = np.argsort(-importances, kind="stable")[: min(MOST_PANELS, n_used)].tolist()
    figure, all_axes = panels(
        f"Mean {label_text(what, 40)}, as one column varies" + shown_of(len(columns), n_used, "columns"),
        len(columns),
        2.3,
    )
    for column, axes in zip(columns, all_axes, strict=True):
        features, settings, words = _settings(rule_base, z, column)
        answers = mean_answers(rule_base, z, features, settings)
        low, high = inputs.low[features[0]], inputs.high[features[0]]
        places = np.linspace(low, high, _POINTS) if words is None else np.arange(len(words))
        for output, name in names.items():
            axes.plot(places, answers[:, output], "-" if words is None else "o", label=name)
        if words is None:
            axes.xaxis.set_major_locator(MaxNLocator(3))
        else:
            slanted = sum(map(len, words)) > 16
            axes.set_xticks(
                places, words, rotation=40 * slanted, ha="right" if slanted else "center", rotation_mode="anchor"
            )
            axes.margins(x=0.3)
        axes.set_xlabel(label_text(inputs.column_names[column], 26))
        if axes is not all_axes[0]:
            axes.sharey(all_axes[0])
    all_axes[0].autoscale(axis="y")
    all_axes[0].yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    if outputs.main_result == PROBABILITIES:
        all_axes[0].yaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
    if len(names) > 1:
        figure.legend(all_axes[0].lines, names.values(), loc="outside lower center", ncols=len(names), frameon=False)
    return figure
