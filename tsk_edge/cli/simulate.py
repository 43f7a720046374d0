"""tsk-edge simulate"""

from collections.abc import Sequence

import click
import numpy as np

from tsk_edge.cli.models import open_model
from tsk_edge.cli.options import data_argument, groups_option, table_options
from tsk_edge.cli.output import note
from tsk_edge.cli.predict import destination
from tsk_edge.data.csv_output import csv_lines, text_cells
from tsk_edge.data.cut_batches import ContextReader, all_samples
from tsk_edge.data.model_input import ModelTable, expectation_of
from tsk_edge.data.recorded.joined import open_tables
from tsk_edge.data.recorded.labels import TESTING
from tsk_edge.data.table import ReadOptions, Table
from tsk_edge.errors import listing, require
from tsk_edge.explain.wrong_units import warn_of_units
from tsk_edge.files import PREDICTIONS, check_output
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import UNFAMILIAR
from tsk_edge.rulebase.free_run import driving_inputs, n_fed_back, run_on_samples
from tsk_edge.rulebase.names import name_key
from tsk_edge.rulebase.outputs import PREDICTION
from tsk_edge.wording import counted


def _target_columns(table: Table, names: Sequence[str], has_initial: bool) -> list[int]:
    """All of them, or none."""
    if set(map(name_key, names)) <= set(map(name_key, table.names)):
        return [table.find(f"name:{name}") for name in names]
    require(has_initial, f"{table.source} has no column {listing(names)} to start from; give its value with --initial")
    return []


def _rows_within(files: Array, rows: Array) -> Array:
    """From rows of all files together to rows of each."""
    numbers = np.unique(files, return_inverse=True)[1]
    firsts = np.full(numbers.max() + 1, len(rows))
    np.minimum.at(firsts, numbers, rows)
    return rows + 1 - firsts[numbers]


def _note_errors(names: Sequence[str], answers: Array, measured: Array) -> None:
    for name, errors in zip(names, (answers - measured).T, strict=True):
        if len(known := errors[np.isfinite(errors)]):
            note(
                f"{name}: RMSE {np.sqrt(np.mean(known**2)):.4g} running free, on {counted(len(known), 'measured row')}"
            )


@click.command(short_help="Run a model with target lags free, on its own answers.")
@click.argument("model")
@data_argument
@click.option("-o", "--output", metavar="FILE", help="[standard output]")
@click.option("--id", "id_columns", multiple=True, metavar="COL", help="Copy a column into the output.")
@click.option(
    "--initial", type=float, multiple=True, metavar="VALUE", help="Start from this value; one for each target. [DATA's]"
)
@groups_option
@table_options
def simulate(
    model: str,
    data: tuple[str, ...],
    output: str | None,
    id_columns: tuple[str, ...],
    initial: tuple[float, ...],
    groups: tuple[str, ...],
    reading: ReadOptions,
) -> None:
    """Simulate the target from the inputs in DATA, as CSV. MODEL was trained with --target-lags.

    The target is read only in the first rows of each recording. Where DATA has it later too, the error is reported.
    """
    output = None if output == "-" else output
    if output is not None:
        check_output(output, PREDICTIONS, [model, *data])
    opened = open_model(model)
    rule_base, inputs = opened.rule_base_, driving_inputs(opened.rule_base_)
    assert rule_base.framing is not None
    names = inputs.column_names[-n_fed_back(rule_base) :]
    with open_tables(data, reading, expectation_of(inputs, id_columns), TESTING) as table:
        ids, goals = list(map(table.find, id_columns)), _target_columns(table, names, bool(initial))
        channels = ModelTable(table, inputs, ids + goals, reading, feeds_back=True)
        reader = ContextReader(channels, rule_base.framing, groups, reading.drop)
        batch, rows, context = all_samples(channels, reader, opened.input_dtype)
    samples, begins_anew = batch.checked().numbers, reader.begins_anew(context, len(rows))
    measured = np.full((len(rows), len(names)), np.nan)
    for place, goal in enumerate(goals):
        measured[:, place] = table.parse(batch.texts[goal], batch.places, goal)
    samples[:, -len(names) :] = np.where(np.isin(measured, inputs.markers), np.nan, measured)
    lines, files = table.origins(np.asarray(batch.places))

    def place_of(row: int) -> str:
        return f"{table.source if files is None else files[row]}, {table.place_word} {lines[row]}"

    simulated, ends, windows = run_on_samples(opened, samples, begins_anew, initial or None, place_of)
    warn_of_units(rule_base.raw_inputs, windows, note)
    ids = list(dict.fromkeys(column for column in (table.file_column, *ids, reader.source) if column is not None))
    answers, order = simulated[ends, -len(names) :], np.argsort(rows[ends])
    rows = rows if files is None else _rows_within(files, rows)
    texts = [text_cells([batch.texts[column][end] for end in ends[order]]) for column in ids]
    numbers = np.column_stack([answers, rule_base.raw_novelty(windows) > 1])[order]
    suffixes = [f"_{name}" for name in rule_base.outputs.each_target] or [""]
    headings = [*(table.names[column] or "id" for column in ids), "row", *(PREDICTION + end for end in suffixes)]
    text = ",".join(text_cells([*headings, UNFAMILIAR])) + "\n"
    text += csv_lines([*texts, text_cells(list(map(str, rows[ends][order])))], numbers, 8, "\n")
    with destination(output, is_live=False) as out:
        out.write(text.encode(errors="replace"))
    _note_errors(names, answers, samples[ends, -len(names) :])
    if n_short := len(np.setdiff1d(begins_anew.cumsum(), begins_anew.cumsum()[ends])):
        note(f"Warning: no answer for {counted(n_short, 'recording')} of under {rule_base.framing.length:,} samples")
