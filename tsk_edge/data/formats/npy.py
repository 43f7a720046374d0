""".npy and .npz files. Pickles are never read."""

import io
import math
import zipfile
from contextlib import suppress
from typing import IO

import numpy as np
from numpy.lib import format as npy

from tsk_edge import limits
from tsk_edge.errors import require
from tsk_edge.files import PathLike, unpacked_size
from tsk_edge.rulebase.arrays import Array

MAGIC = b"\x93NUMPY"
_HEADER_BYTES = 1 << 16  # NumPy refuses a longer header


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    return shape, dtype


def holds_a_stack(path: PathLike) -> bool:
    """Whether its X, or its only matrix, has three axes. Whatever is wrong with a file shows when it is read."""
    with suppress(Exception), open(path, "rb") as stream:
        if (start := stream.peek(len(MAGIC))).startswith(MAGIC):
            return len(_header(stream)[0]) == 3
        if start.startswith(b"PK"):
            with zipfile.ZipFile(stream) as archive:
                n_axes = {name.lower(): len(_header(archive.open(name))[0]) for name in archive.namelist()}
            return n_axes["x.npy"] == 3 if "x.npy" in n_axes else [n for n in n_axes.values() if n > 1] == [3]
    return False


def _checked_size(stream: IO[bytes], source: str) -> int:
    """The bytes of the array whose header comes next. np.load would allocate whatever a header claims."""
    shape, dtype = _header(stream)
    require(not dtype.hasobject, f"{source} holds pickled objects, which could run code; save numbers or str arrays")
    size = math.prod(max(length, 1) for length in shape) * max(dtype.itemsize, 8)
    limits.enforce(size, limits.TABLE_BYTES, f"bytes unpacked from {source}")
    return size


def read_npy(stream: IO[bytes], source: str, seekable: bool) -> Array:
    start = stream.read(_HEADER_BYTES)
    size = _checked_size(io.BytesIO(start), source)
    if not seekable:  # np.load cannot read a pipe
        stream = io.BytesIO(start + stream.read(size))
    stream.seek(0)
    return np.load(stream, allow_pickle=False)


def read_npz(archive: zipfile.ZipFile, source: str) -> dict[str, Array]:
    names = archive.namelist()
    require(all(name.endswith(".npy") for name in names), f"{source} is a zip file, but no .npz of arrays or workbook")
    limits.enforce(unpacked_size(archive), limits.TABLE_BYTES, f"bytes unpacked from {source}")
    return {name.removesuffix(".npy"): read_npy(archive.open(name), source, seekable=True) for name in names}
