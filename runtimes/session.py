"""The one place that talks to onnxruntime."""

import ctypes
import os
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.runtimes.onnx_file import OnnxFile, input_shape
from tsk_edge.runtimes.pruning import only_outputs

# Official builds upload telemetry unless this is set before they initialise. A user's own value stands.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

if os.environ["ORT_DISABLE_TELEMETRY"] == "1":
    onnxruntime.disable_telemetry_events()  # for Windows, and for a program that imported onnxruntime first

_CACHE_CELLS, _MOST_CELLS = 1 << 17, 1 << 21
_ROWS_FOR_HEADS = 24
_Binding = tuple[Array, Callable[[], None], Array]  # a row, the call that reads it, and the values that it writes


def _open(content: bytes, source: object, threads: int, spin: bool) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = 4  # errors come back as exceptions
    options.add_session_config_entry("session.intra_op.allow_spinning", str(int(spin)))
    try:
        return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"], enable_fallback=0)
    except Exception as error:  # its exception types share no narrower base
        raise TskEdgeError(f"onnxruntime cannot load {source}: {str(error).splitlines()[0]}") from None


def _unwrapped(runtime: Any) -> Any:
    """The Python wrapper repeats its checks on each call, which can take longer than one row does.

    Should this private attribute ever go, the wrapper gives the same answers.
    """
    return getattr(runtime, "_sess", runtime)


def _float_type(tensor: Any) -> np.dtype[Any]:
    return np.dtype(np.float64 if tensor.type == "tensor(double)" else np.float32)


def _rows_per_call(rule_base: RuleBase, threads: int) -> int:
    """As many as keep the graph's working arrays in cache."""
    n_rows = threads * _CACHE_CELLS // rule_base.cells_per_row
    if len(rule_base.antecedents.features) > 1:  # gathering heads pays for each line of rows, so lines must be long
        n_rows = max(n_rows, _ROWS_FOR_HEADS)
    return max(1, min(n_rows, _MOST_CELLS // rule_base.cells_per_row))


def _joined(by_call: list[list[Array]]) -> list[Array]:
    return [np.concatenate(parts) for parts in zip(*by_call, strict=True)]


class Session:
    """Runs the part of a file's graph that gives the outputs in `names`."""

    def __init__(self, file: OnnxFile, source: object, threads: int, spin: bool, names: list[str]) -> None:
        rule_base = file.rule_base
        self._open = lambda: _open(only_outputs(file.content, names), source, threads, spin)
        runtime = self._runtime = self._open()
        if threads > 1:
            _WITH_THREADS.add(self)
        takes, gives = runtime.get_inputs(), runtime.get_outputs()
        shapes = [(tensor.name, tuple(tensor.shape[1:])) for tensor in (*takes, *gives)]
        expected = [
            ("X", input_shape(rule_base)),
            *((name, rule_base.result_shapes.get(name)) for name in names),
        ]
        require(shapes == expected, f"{source} is not a valid model: its graph and its metadata disagree")
        self.input_dtype, self.output_dtype = _float_type(takes[0]), _float_type(gives[0])
        self.names = names
        self._options = onnxruntime.RunOptions()  # or each call makes its own, which takes a tenth of its time
        self._rows_per_call = _rows_per_call(rule_base, threads)
        self._row_shapes = [(1, *rule_base.row_shape), (1, *shapes[1][1])]
        self._idle_bindings: list[_Binding] = []  # each thread takes one for the time of its call

    def _started(self) -> Any:
        if self._runtime is None:
            self._runtime = self._open()
        return self._runtime

    def leave_threads_behind(self) -> None:
        """In a forked child, which has none of them. Freeing the runtime would wait for them for ever."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._runtime))
        self._runtime, self._idle_bindings = None, []

    def _new_binding(self) -> _Binding:
        runtime, (row, values) = self._started(), map(np.empty, self._row_shapes, (self.input_dtype, self.output_dtype))
        binding = runtime.io_binding()
        binding.bind_ortvalue_input("X", onnxruntime.OrtValue.ortvalue_from_numpy(row))
        binding.bind_ortvalue_output(self.names[0], onnxruntime.OrtValue.ortvalue_from_numpy(values))
        run = partial(_unwrapped(runtime).run_with_iobinding, getattr(binding, "_iobinding", binding), self._options)
        return row, run, values

    def run_one_row(self, X: Array) -> Array:
        """The first output. Copying through arrays that stay bound takes a fifth less time than passing new ones."""
        try:
            binding = self._idle_bindings.pop()
        except IndexError:
            binding = self._new_binding()
        row, run, values = binding
        row[...] = X
        run()
        values = values.copy()
        self._idle_bindings.append(binding)
        return values

    def run(self, X: Array) -> list[Array]:
        """The outputs, in the order of `names`."""
        if X.dtype == object:
            return _joined([self.run(clip[None]) for clip in X])
        if X.dtype != self.input_dtype:
            with np.errstate(all="ignore"):  # the graph refuses the infinity
                X = X.astype(self.input_dtype)
        if len(X) <= self._rows_per_call:
            return _unwrapped(self._started()).run(self.names, {"X": X}, self._options)
        return _joined([self.run(X[rows]) for rows in row_chunks(len(X), 1, self._rows_per_call)])


def _after_fork() -> None:
    for session in _WITH_THREADS:
        session.leave_threads_behind()


_WITH_THREADS = weakref.WeakSet[Session]()
if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(after_in_child=_after_fork)
