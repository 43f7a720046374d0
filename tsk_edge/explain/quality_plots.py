"""Plots of how well a model does."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tsk_edge.explain.figures import BLUE, GREY, MOST_CELLS, grid, label_text, one_axes, panels, shown_of
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.outputs import Quality
from tsk_edge.rulebase.outputs.intervals import Intervals


def residuals(truth: Array, predictions: Array) -> Figure:
    figure, axes = one_axes("Residuals", 3.5)
    every = max(1, len(truth) // 2000)
    axes.scatter(predictions[::every], (truth - predictions)[::every], s=10, alpha=0.5, color=BLUE, linewidths=0)
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set(xlabel="prediction", ylabel="truth less prediction")
    return figure


def error_sizes(intervals: Intervals, target: str) -> Figure:
    figure, axes = one_axes("How close the predictions came", 3)
    axes.plot(intervals.half_widths, intervals.coverages, marker=".", color=BLUE)
    axes.set(xlabel=f"error in {label_text(target)}, either way", ylabel="held-out rows within it", ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    return figure


def confusion(classes: list[Any], quality: Quality) -> Figure:
    table = np.array(quality["confusion"])[: len(classes), : len(classes)]
    shown = np.sort(np.argsort(-table.sum(axis=1), kind="stable")[:MOST_CELLS])
    names, counts = [label_text(classes[index], 20) for index in shown], table[np.ix_(shown, shown)]
    title = "Confusion matrix" + shown_of(len(shown), len(table), "classes")
    figure, axes = grid(title, counts, counts.astype(str), names, names)
    axes.set(xlabel="predicted", ylabel="true")
    return figure


def _draw_calibration(axes: Axes, bins: Array, judged: str) -> None:
    given, came_true, n_rows = bins.T
    # Wilson's 95% interval, which stays sound where no event came true.
    middles = (came_true * n_rows + 2) / (n_rows + 4)
    margins = 2 * np.sqrt(n_rows * came_true * (1 - came_true) + 1) / (n_rows + 4)
    most = min(1.0, max(given.max(), (middles + margins).max()))
    axes.plot([0, most], [0, most], color=GREY, linewidth=0.8, linestyle="--")
    axes.vlines(given, middles - margins, middles + margins, color=BLUE, alpha=0.4)
    axes.plot(given, came_true, "o", color=BLUE, markersize=4)
    axes.set(xlabel=f"probability given to {judged}", ylabel="share that came true")


def calibration_and_roc(rule_base: RuleBase, quality: Quality) -> Figure:
    """There is a ROC curve where one class is the positive one."""
    has_roc, (what, curves) = "roc" in quality, rule_base.outputs.curves(rule_base.card.target)
    judged = "the likeliest class" if len(curves) > 1 else label_text(what.removeprefix("probability of "), 16)
    figure, all_axes = panels("Calibration and ROC curve" if has_roc else "Calibration", 1 + has_roc, height=3.2)
    _draw_calibration(all_axes[0], np.array(quality["calibration"]), judged)
    if has_roc:
        all_axes[1].plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle="--")
        all_axes[1].plot(*np.array(quality["roc"]).T, color=BLUE)
        all_axes[1].set(xlabel="false alarms among the other rows", ylabel=f"rows with {judged} found")
    for axes in all_axes:
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
    return figure
