"""What the plots are drawn with. There is no pyplot, so they need no screen and leave no global state."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator

from tsk_edge.rulebase.arrays import Array
from tsk_edge.wording import printable

WIDTH, MOST_BARS, MOST_PANELS, MOST_CELLS = 8.0, 12, 6, 16
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#777777"


def label_text(text: object, most: int = 30) -> str:
    """As typed, never as mathematics, and shortened in the middle so that both ends still tell names apart."""
    text = printable(str(text))
    text = text if len(text) <= most else f"{text[: most // 2]}\u2026{text[-(most // 2 - 1) :]}"
    return text.replace("$", r"\$")


def one_axes(title: str, height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    figure.suptitle(title)
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def shown_of(shown: int, total: int, noun: str) -> str:
    return f" ({shown} of {total:,} {noun})" if shown < total else ""


def bars(title: str, labels: Sequence[str], values: Array, unit: str) -> Figure:
    figure, axes = one_axes(title, 1.2 + 0.28 * len(labels))
    axes.barh(range(len(labels)), values, color=np.where(values < 0, ORANGE, BLUE))
    axes.set_yticks(range(len(labels)), labels)
    axes.invert_yaxis()
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set_xlabel(unit)
    return figure


def grid(title: str, values: Array, texts: Array, rows: Sequence[str], columns: Sequence[str]) -> tuple[Figure, Axes]:
    slanted = max(map(len, columns)) * len(columns) > 50
    figure, axes = one_axes(title, 1.5 + 0.36 * len(rows) + (1 if slanted else 0))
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


def panels(title: str, n_panels: int, height: float) -> tuple[Figure, list[Axes]]:
    """Up to three side by side."""
    n_columns = min(n_panels, 3)
    n_rows = math.ceil(n_panels / n_columns)
    figure = Figure(figsize=(WIDTH, 0.6 + height * n_rows), layout=ConstrainedLayoutEngine(h_pad=0.12))
    figure.suptitle(title)
    all_axes = [figure.add_subplot(n_rows, n_columns, panel + 1) for panel in range(n_panels)]
    for axes in all_axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, all_axes
