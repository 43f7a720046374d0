"""The one table reader that every command uses. Text and NumPy's files need only the plain install."""

import gzip
import io
import lzma
import os
import stat
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain
from typing import IO, cast

from tsk_edge import limits
from tsk_edge.data.formats import arff, audio, edge_impulse, libsvm, matlab, npy, parquet, workbook
from tsk_edge.data.formats.contents import ArrayTable, Contents, blaming, of_arrays, texts_of
from tsk_edge.data.table import Expectation, ReadOptions, Table
from tsk_edge.data.text.lines import line_batches
from tsk_edge.data.text.reader import TextTable
from tsk_edge.data.text.reshaping import as_line_batches, transposed
from tsk_edge.errors import TskEdgeError, require
from tsk_edge.files import ZIP_MAGIC, PathLike, unpacked_size

_PARQUET, _OLD_EXCEL, _MATLAB = (
    b"PAR1\x15",
    b"\xd0\xcf\x11\xe0",
    (b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT"),
)


def _file_size(stream: io.BufferedReader) -> int | None:
    """None for a pipe. Asking whether it is seekable would not do: on Windows a pipe says that it is."""
    try:
        status = os.fstat(stream.fileno())
    except OSError:
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def _text_table(batches: Iterator[list[str]], source: str, options: ReadOptions, expected: Expectation) -> Table:
    if options.transpose:
        batches, sep = transposed(batches, source, options)
        options = replace(options, sep=sep, skip=0)
    return TextTable(batches, source, options, expected)


def _sheet_table(rows: Iterable[list[str]], source: str, options: ReadOptions, expected: Expectation) -> Table:
    return _text_table(as_line_batches(rows, ","), source, replace(options, sep=","), replace(expected, is_live=False))


def _columns_table(contents: Contents, source: str, options: ReadOptions, expected: Expectation) -> Table:
    if not options.transpose:
        return ArrayTable(contents, source, options)
    rows = ([name, *texts_of(values)] for name, values in contents.others)
    return _sheet_table(rows, source, replace(options, transpose=False), expected)


def _zipped_table(stream: io.BufferedReader, source: str, options: ReadOptions, expected: Expectation) -> Table:
    with blaming(source, "an .npz file or a workbook"), zipfile.ZipFile(stream) as archive:
        if workbook.WORKBOOK_MEMBERS.isdisjoint(archive.namelist()):
            return ArrayTable(of_arrays(npy.read_npz(archive, source), source, options), source, options)
        limits.enforce(unpacked_size(archive), limits.TABLE_BYTES, f"bytes unpacked from {source}")
    return _workbook_table(stream, source, options, expected)


def _workbook_table(stream: io.BufferedReader, source: str, options: ReadOptions, expected: Expectation) -> Table:
    stream.seek(0)
    with blaming(source, "a workbook"):
        rows = workbook.read_sheet(stream, source, options.sheet)
    return _sheet_table(rows, source, options, expected)


def _table_in(
    stream: io.BufferedReader, source: str, options: ReadOptions, expected: Expectation, is_file: bool
) -> Table:
    start = stream.peek(16)
    if start.startswith(npy.MAGIC):
        with blaming(source, "an .npy file"):
            arrays = {"X": npy.read_npy(stream, source, is_file)}
        return ArrayTable(of_arrays(arrays, source, options), source, options)
    if audio.is_audio(start):
        with blaming(source, "sound"):
            return ArrayTable(audio.read_audio(limits.read_within(stream, source), source), source, options)
    if edge_impulse.is_acquisition(start):
        with blaming(source, "a recording of Edge Impulse"):
            contents = edge_impulse.read_acquisition(limits.read_within(stream, source), source)
        return ArrayTable(contents, source, options)
    if start.startswith((ZIP_MAGIC, _PARQUET, _OLD_EXCEL, *_MATLAB)):
        require(is_file, f"{source}: this kind of file cannot come through a pipe; give its path")
    if start.startswith(ZIP_MAGIC):
        return _zipped_table(stream, source, options, expected)
    if start.startswith(_OLD_EXCEL):
        return _workbook_table(stream, source, options, expected)
    if start.startswith(_MATLAB):
        with blaming(source, "a MATLAB file"):
            arrays = matlab.read_matlab(stream, source)
        return ArrayTable(of_arrays(arrays, source, options), source, options)
    if start.startswith(_PARQUET):
        with blaming(source, "a Parquet file"):
            contents = parquet.read_parquet(stream, source)
        return _columns_table(contents, source, options, expected)

    batches = line_batches(stream, source, options, expected.is_live)
    first = next(batches)
    batches = chain([first], batches)
    if arff.is_arff(first):
        with blaming(source, "an ARFF or KEEL file"):
            contents = arff.read_arff(chain.from_iterable(batches), source)
    elif libsvm.is_libsvm(first) and options.sep is None:
        with blaming(source, "a LIBSVM file"):
            contents = libsvm.read_libsvm(chain.from_iterable(batches), source, expected)
    else:
        return _text_table(batches, source, options, expected)
    return _columns_table(contents, source, options, expected)


@contextmanager
def table_in_stream(
    given: IO[bytes], source: str, size: int | None, options: ReadOptions, expected: Expectation
) -> Iterator[Table]:
    """`size` is None for a pipe."""
    stream = raw = cast(io.BufferedReader, given if hasattr(given, "peek") else io.BufferedReader(given))
    expected = replace(expected, is_live=expected.is_for_a_model and size is None and not options.transpose)
    with ExitStack() as stack:
        try:
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = cast(io.BufferedReader, stack.enter_context(gzip.GzipFile(fileobj=stream)))
            table = _table_in(stream, source, options, expected, is_file=size is not None)
            if size and isinstance(table, TextTable):
                table.share_read = lambda: raw.tell() / size
            yield table
        except (gzip.BadGzipFile, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError):
            kind = "packed" if stream is raw else "gzip"
            raise TskEdgeError(f"{source} is a {kind} file that is cut short or damaged; copy it again") from None


@contextmanager
def open_table(path: PathLike, options: ReadOptions, expected: Expectation) -> Iterator[Table]:
    """Open a file, or standard input for "-", by what it holds rather than by its name."""
    source = "standard input" if path == "-" else os.fspath(path)
    require(path != "-" or sys.stdin is not None, "standard input is closed")
    with ExitStack() as stack:
        raw = cast(io.BufferedReader, sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb")))
        yield stack.enter_context(table_in_stream(raw, source, _file_size(raw), options, expected))
