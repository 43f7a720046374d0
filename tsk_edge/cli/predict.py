"""tsk-edge predict"""

import re
import sys
from collections.abc import Iterable
from contextlib import nullcontext
from typing import TYPE_CHECKING

import click
import numpy as np

from tsk_edge.cli.options import table_options
from tsk_edge.cli.output import note
from tsk_edge.files import atomic_write, check_output
from tsk_edge.insight.drift import DriftWatch
from tsk_edge.rulebase.arrays import Array
from tsk_edge.tables.model_input import open_for_model
from tsk_edge.tables.table import ReadOptions

if TYPE_CHECKING:
    from tsk_edge.runtimes.predictor import Predictor

_SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d+)?([eE][+-]?\d+)?", re.ASCII)
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_FORMULA_START = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=\s*[=+@-])")  # where semicolons separate, one starts a cell


def csv_cell(text: str) -> str:
    """Text that a spreadsheet shows, and never runs as a formula."""
    if not _SIGNED_NUMBER.fullmatch(text):
        text = _FORMULA_START.sub("'", text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _lines(predictor: "Predictor", labels: Array | None, X: Array, ids: Iterable[list[str]]) -> str:
    columns: list[Array] = [np.array([csv_cell(cell) for cell in cells], object) for cells in ids]
    if labels is None:
        values = predictor.predict(X)[:, None]
        number = "%.8g" if values.dtype == np.float32 else "%.15g"
    else:
        values, number = predictor.predict_proba(X), "%.6g"
        columns.append(labels[values.argmax(axis=1)])
    line = ",".join(["%s"] * len(columns) + [number] * values.shape[1]) + "\n"
    return line * len(X) % tuple(np.column_stack([*columns, values.astype(object)]).ravel())


@click.command(short_help="Predict each row of a table, as CSV.")
@click.argument("model")
@click.argument("data")
@click.option("-o", "--output", metavar="FILE", help="[standard output]")
@click.option("--id", "id_columns", multiple=True, metavar="COL", help="Copy a column into the output.")
@table_options
def predict(model: str, data: str, output: str | None, id_columns: tuple[str, ...], reading: ReadOptions) -> None:
    """Run an ONNX MODEL on DATA, without torch. Columns are matched by name, and others ignored.

    With - for DATA, each line of standard input is answered as it arrives.
    """
    from tsk_edge.runtimes.predictor import Predictor

    output = None if output == "-" else output
    if output is not None:
        check_output(output, [model, data])
    predictor = Predictor(model)
    inputs, classes = predictor.rule_base_.inputs, predictor.classes_
    names = [] if classes is None else [str(label) for label in classes.tolist()]
    labels = None if classes is None else np.array([csv_cell(name) for name in names], object)
    drift = DriftWatch(inputs, note)
    with (
        open_for_model(data, inputs, reading, id_columns) as table,
        nullcontext(sys.stdout.buffer) if output is None else atomic_write(output) as out,
    ):
        ids = [table.table.names[column] or "id" for column in table.aside]
        header = ",".join(map(csv_cell, [*ids, "prediction", *(f"probability_{name}" for name in names)])) + "\n"
        for batch in table.batches(predictor.input_dtype):
            text = header + _lines(predictor, labels, batch.numbers, (batch.texts[column] for column in table.aside))
            out.write(text.encode(errors="replace"))
            out.flush()
            header = ""  # it waits for the first answer, so that a bad first row leaves no output
            drift.see(batch.numbers)
        out.write(header.encode(errors="replace"))
    drift.finish()
