"""The one table reader that every command uses. It works in the plain install."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import cast

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.files import ZIP_MAGIC, PathLike
from tsk_edge.tables.arrays import ArrayTable
from tsk_edge.tables.table import Expectation, ReadOptions, Table
from tsk_edge.tables.text import TextTable

_FOREIGN = {b"PAR1": "a Parquet file", b"\xd0\xcf\x11\xe0": "an Excel workbook", b"\x89HDF": "an HDF5 file"}


@contextmanager
def open_table(path: PathLike, options: ReadOptions, expected: Expectation) -> Iterator[Table]:
    """Open a file, or standard input for "-", by what it holds rather than by its name."""
    source = "standard input" if path == "-" else os.fspath(path)
    with ExitStack() as stack:
        stream = cast(io.BufferedReader, sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb")))
        stream = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
        seekable = stream.seekable()
        try:
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = cast(io.BufferedReader, stack.enter_context(gzip.GzipFile(fileobj=stream)))
            magic = stream.peek(4)[:4]
            require(magic not in _FOREIGN, f"{source} is {_FOREIGN.get(magic)}; save it as CSV")
            if magic in (b"\x93NUM", ZIP_MAGIC):
                yield ArrayTable(stream, source, options, seekable)
            else:
                yield TextTable(stream, source, options, expected, live=not seekable)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise TskEdgeError(f"{source} is a gzip file that is cut short or damaged; copy it again") from None
