"""Recordings that are stacked in one array: recordings x samples x channels."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import numpy as np

from tsk_edge import limits
from tsk_edge.data.formats import npy
from tsk_edge.data.formats.contents import ArrayTable, Contents, blaming, matrix_name, texts_of
from tsk_edge.data.table import Expectation, ReadOptions, Table
from tsk_edge.errors import quote, require, suggest
from tsk_edge.rulebase.arrays import Array

Opener = Callable[[str, ReadOptions, Expectation], AbstractContextManager[Table]]


def _arrays_in(path: str) -> dict[str, Array]:
    with blaming(path, "an .npy or .npz file"), open(path, "rb") as stream:
        if stream.peek(len(npy.MAGIC)).startswith(npy.MAGIC):
            return {"X": npy.read_npy(stream, path, seekable=True)}
        with zipfile.ZipFile(stream) as archive:
            return npy.read_npz(archive, path)


def _as_table(
    samples: Array, names: list[str] | None, rate: float | None, source: str, options: ReadOptions, _: Expectation
) -> AbstractContextManager[Table]:
    """Recordings that differ in length are padded with NaN."""
    n_samples = np.flatnonzero(~np.isnan(samples).all(axis=1)).max(initial=-1) + 1
    return nullcontext(ArrayTable(Contents(samples[:n_samples], names, [], rate=rate), source, options))


def _words(arrays: dict[str, Array], name: str | None, n_recordings: int, path: str) -> list[str] | list[None]:
    if name is None:
        return [None] * n_recordings
    require(name in arrays, f"{path} has no array {quote(name)}; {suggest(name, arrays)}")
    values = arrays[name]
    is_one_each = values.shape in ((n_recordings,), (n_recordings, 1))
    require(is_one_each, f"{path}: {name} has shape {values.shape}, not one value for each of {n_recordings:,}")
    is_whole = values.dtype.kind == "f" and (np.abs(values) < 2**53).all() and not (values % 1).any()
    return texts_of((values.astype(np.int64) if is_whole else values).ravel())


def read_stack(path: str, options: ReadOptions, group: str | None) -> Iterator[tuple[Opener, str | None, str | None]]:
    """Each recording with its label and its group. `feature_names` and `rate` describe them all."""
    arrays = _arrays_in(path)
    stack = arrays[matrix_name(arrays, path, options.sheet) or "X"]
    require(stack.ndim == 3 and stack.size, f"{path} holds an array of shape {stack.shape}, which has no recordings")
    require(stack.dtype.kind in "biuf", f"{path} holds values of type {stack.dtype}, not numbers")
    limits.enforce(len(stack), limits.RECORDINGS, f"recordings in {path}")
    stack = stack.transpose(0, 2, 1) if options.transpose else stack
    if stack.shape[2] > stack.shape[1]:
        shape = f"{stack.shape[1]:,} samples of {stack.shape[2]:,} channels"
        options.note(f"Warning: each recording in {path} has {shape}; --transpose swaps the two")
    names, rate = arrays.get("feature_names"), arrays.get("rate")
    require(names is None or names.shape == stack.shape[2:], f"{path}: feature_names must be one for each channel")
    is_a_rate = rate is None or (rate.size == 1 and rate.dtype.kind in "iuf" and 0 < rate.item() < np.inf)
    require(is_a_rate, f"{path}: rate must be one number above 0")
    described = None if names is None else texts_of(names), None if rate is None else float(rate.item())
    labels = _words(arrays, next((name for name in ("y", "Y") if name in arrays), None), len(stack), path)
    groups = _words(arrays, group or ("groups" if "groups" in arrays else None), len(stack), path)
    for samples, label, its_group in zip(stack, labels, groups, strict=True):
        yield partial(_as_table, samples, *described), label, its_group
