"""The reader's fast paths give what reading cell by cell gives."""

import io
import random

import numpy as np
import pytest

from tsk_edge import TskEdgeError
from tsk_edge.data import table_in_stream
from tsk_edge.data.cells import Numbers
from tsk_edge.data.table import Expectation, ReadOptions
from tsk_edge.data.text import lines
from tsk_edge.data.text.reader import TextTable

BLANKS = ["", " ", "NA", "?", "nan", "NULL", "-200", "none"]
ODD = [
    "1_0",
    "\u0663",
    "+nan",
    "inf",
    "1e999",
    "0x10",
    "1.234",
    "1,234",
    "2,5",
    "2.5",
    "1 000",
    "true",
    "\u22121",
    "7.",
]


def _outcome(parse, cell):
    try:
        return repr(parse(cell))
    except TskEdgeError as error:
        return str(error)


@pytest.mark.parametrize("marks", ["", ".", ",", ".,"])
@pytest.mark.parametrize("fixed", [False, True])
def test_a_cell_means_the_same(marks, fixed):
    for cell in map(str.strip, [*BLANKS, *ODD, "12", "-1e3", "+.5", ",5"]):
        fast, plain = (Numbers(["-200", "none"], marks, fixed and len(marks) == 1) for _ in range(2))
        assert (_outcome(fast.parse, cell), fast.marks) == (_outcome(plain.parse_any, cell), plain.marks)


def _read(content, text):
    notes = []
    options = ReadOptions(missing=("-200", "none"), note=notes.append)
    with table_in_stream(io.BytesIO(content), "file", len(content), options, Expectation(("a", "b", "c"))) as table:
        batches = list(table.batches([0, 1, 2], text))
    numbers = np.concatenate([batch.numbers for batch in batches])
    cells = [cell for batch in batches for column in text for cell in batch.texts[column]]
    problems = [problem for batch in batches for problem in batch.problems.values()]
    return repr(numbers.tolist()), cells, [place for batch in batches for place in batch.places], problems, notes


@pytest.mark.parametrize("text", [[], [3]])
@pytest.mark.parametrize("number", ["{}", "{}.5", "{},5"])
@pytest.mark.parametrize("word", ["up", "v1.2_a"])
def test_a_table_with_blanks_and_odd_cells_reads_the_same(monkeypatch, number, word, text):
    rng = random.Random(0)
    rows = [[*(number.format(rng.randrange(99)) for _ in range(3)), word] for _ in range(1500)]
    for row, cell in zip(range(300, 1500, 20), [*BLANKS, *BLANKS, *BLANKS, *ODD], strict=False):
        rows[row][rng.randrange(3)] = cell
    rows[250] = [""] * 4
    content = "\n".join(map(";".join, [["a", "b", "c", "word"], *rows])).encode()
    monkeypatch.setattr(lines, "BATCH_BYTES", 300)
    taken, read_clean = [], TextTable._read_clean
    monkeypatch.setattr(TextTable, "_read_clean", lambda *given: taken.append(read_clean(*given)) or taken[-1])
    fast = _read(content, text)
    assert any(batch and np.isnan(batch.numbers).sum() for batch in taken)
    monkeypatch.setattr(TextTable, "_read_clean", lambda *given: None)
    monkeypatch.setattr(Numbers, "parse", Numbers.parse_any)
    assert fast == _read(content, text)
