"""MATLAB files: up to version 7 through SciPy, and 7.3, which is HDF5, through h5py."""

import math
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from tsk_edge.data.formats.contents import enforce_cells
from tsk_edge.errors import needs_extra
from tsk_edge.rulebase.arrays import Array


def _as_saved(array: Array) -> Array:
    """MATLAB keeps labels as doubles. They should read 0 and 1, as it shows them."""
    is_whole = array.ndim == 1 and array.dtype.kind == "f" and (abs(array) < 2**53).all() and not (array % 1).any()
    return array.astype(np.int64) if is_whole else array


def _arrays_in(variables: dict[str, Any], source: str, prefix: str = "") -> Iterator[tuple[str, Array]]:
    """A struct's fields are named as MATLAB writes them: data.X."""
    for name, value in variables.items():
        if isinstance(value, dict):
            yield from _arrays_in(value, source, f"{prefix}{name}.")
        elif hasattr(value, "toarray"):
            enforce_cells(math.prod(value.shape), source)
            yield prefix + name, value.toarray()
        elif isinstance(value, np.ndarray) and value.size:
            is_text_cells = value.dtype == object and all(isinstance(cell, str) for cell in value.flat)
            if is_text_cells or value.dtype.kind in "biufU":
                yield prefix + name, value.astype(str) if is_text_cells else _as_saved(value)


def _read_version_7(stream: IO[bytes], source: str) -> dict[str, Any]:
    with needs_extra("formats"):
        from scipy.io import loadmat, whosmat

    enforce_cells(sum(math.prod(shape) for _, shape, _ in whosmat(stream)), source)
    stream.seek(0)
    return loadmat(stream, simplify_cells=True)


def _sparse(group: Any, source: str) -> Any:
    from scipy.sparse import csc_matrix

    shape = int(group.attrs["MATLAB_sparse"]), group["jc"].size - 1
    enforce_cells(max(math.prod(shape), *(part.size for part in group.values())), source)
    if "data" not in group:
        return csc_matrix(shape)
    matrix = csc_matrix((group["data"][()], group["ir"][()], group["jc"][()]), shape)
    matrix.check_format()
    return matrix


def _read_hdf5(stream: IO[bytes], source: str) -> dict[str, Any]:
    """Only the arrays of numbers. MATLAB stores them by columns."""
    with needs_extra("formats"):
        import h5py

    datasets, sparse = {}, {}

    def collect(name: str, item: Any) -> None:
        if not isinstance(item, h5py.Dataset) or item.external or item.is_virtual:  # those would read other files
            return
        if "MATLAB_sparse" in item.parent.attrs:
            sparse[item.parent.name[1:].replace("/", ".")] = item.parent
        elif item.dtype.kind in "biuf" and not name.startswith("#") and item.attrs.get("MATLAB_class") != b"char":
            datasets[name.replace("/", ".")] = item

    with h5py.File(stream) as file:
        file.visititems(collect)
        enforce_cells(sum(dataset.size for dataset in datasets.values()), source)
        arrays = {name: np.squeeze(dataset[()].T) for name, dataset in datasets.items()}
        return arrays | {name: _sparse(group, source) for name, group in sparse.items()}


def read_matlab(stream: IO[bytes], source: str) -> dict[str, Array]:
    read = _read_hdf5 if stream.read(10) == b"MATLAB 7.3" else _read_version_7
    stream.seek(0)
    arrays = dict(_arrays_in(read(stream, source), source))
    if len({name.rpartition(".")[0] for name in arrays}) == 1:  # all are fields of one struct
        return {name.rpartition(".")[2]: array for name, array in arrays.items()}
    return arrays
