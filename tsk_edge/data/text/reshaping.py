"""Cells that come from a sheet, or that are turned on their side, as lines for the text reader."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile, islice
from types import SimpleNamespace

from tsk_edge import limits
from tsk_edge.data.cells import Numbers
from tsk_edge.data.table import Expectation, ReadOptions
from tsk_edge.data.text.preamble import is_full
from tsk_edge.data.text.sample import SAMPLE_ROWS, SPACES, Columns, Row, body_of, records, sample
from tsk_edge.errors import TskEdgeError, require
from tsk_edge.wording import counted

_BATCH_CELLS = 200_000
_BYTES_OF_A_CELL = 64


def as_line_batches(rows: Iterable[Iterable[str]], sep: str) -> Iterator[list[str]]:
    """One line for each row, so that messages count lines as the sheet counts its rows."""
    lines: list[str] = []
    writer = csv.writer(SimpleNamespace(write=lines.append), delimiter=sep, lineterminator="")
    n_cells = 0
    for row in rows:
        cells = [" ".join(cell.splitlines()) for cell in row]
        writer.writerow(cells if any(cells) else [])
        n_cells += len(cells) + 1
        if n_cells > _BATCH_CELLS and len(lines) >= SAMPLE_ROWS:
            yield lines.copy()
            lines.clear()
            n_cells = 0
    yield [*lines, ""]


def transposed(batches: Iterator[list[str]], source: str, options: ReadOptions) -> tuple[Iterator[list[str]], str]:
    """The table's columns as lines, and their separator. Titles are left behind."""
    lines = chain.from_iterable(batches)
    head = list(islice(lines, options.skip + SAMPLE_ROWS))
    sep, sampled = sample(head, options, Expectation())
    require(sampled, f"{source} is empty")
    columns = Columns(body_of(sampled), Numbers(options.missing))
    first = next(dropwhile(lambda row: not is_full(row, columns.width), sampled), sampled[0])
    if n_titles := sampled.index(first):
        options.note(f"{source}: skipped {counted(n_titles, 'title line')} above the table")
    rows: list[list[str]] = []
    width = max(columns.width, first.width)
    try:
        for line, cells in enumerate(records(chain(head[first.line - 1 :], lines), sep), first.line):
            row = Row(line, line, cells)
            if not row.width or cells[0].startswith("!"):  # as the last line of a GEO series matrix does
                continue
            if not rows and len(cells) == width - 1:  # R gives the column of names no heading
                cells = ["", *cells]
            if len(cells) < width or row.width > width:
                problem = f"{counted(len(cells), 'cell')} where the table has {width} columns"
                raise TskEdgeError(f"{source}, line {line}: {problem}; correct the line, or give --sep or --skip")
            rows.append(cells[:width])
            limits.enforce(_BYTES_OF_A_CELL * len(rows) * width, limits.TABLE_BYTES, f"bytes unpacked from {source}")
            limits.enforce(len(rows), limits.COLUMNS, "columns")
    except csv.Error:
        raise TskEdgeError(f"{source}: a quotation mark is never closed, or a cell is too long") from None
    sep = "\t" if sep == SPACES else sep
    # GCT files have a column of descriptions, which often holds "na" throughout and is no sample.
    samples = (cells for cells in zip(*rows, strict=True) if not all(map(columns.numbers.is_missing, cells[1:])))
    return as_line_batches(samples, sep), sep
