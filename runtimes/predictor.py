"""Predictions from an exported file, with numpy and onnxruntime alone."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from tsk_edge.errors import require
from tsk_edge.files import PathLike
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import NOVELTY, UNFAMILIAR
from tsk_edge.rulebase.model import Model
from tsk_edge.rulebase.outputs import Results
from tsk_edge.rulebase.rows import check_raw_cells, raw_chunks, with_stand_ins
from tsk_edge.runtimes.onnx_file import parse_onnx, read_onnx
from tsk_edge.runtimes.plain_rows import PlainRows
from tsk_edge.runtimes.session import Session
from tsk_edge.runtimes.stream import Stream

_FEW_ROWS = 64


class Predictor(Model):
    """Runs a file written by `tsk-edge export`. One may be shared between threads, and pickled.

    Parameters
    ----------
    model : str, path or bytes
        The ONNX file, or its content.
    threads : int, default=1
        How many threads onnxruntime may use for one call.
    spin : bool, default=False
        Let those threads busy-wait between calls, which trades CPU time for latency.

    Attributes
    ----------
    task : str
        "classification", "regression" or "anomaly".
    classes_ : array or None
        A classifier's labels.
    target_names_ : list of str or None
        What it predicts, in the order of `predict`'s columns where there are several.
    feature_names_in_ : tuple of str or None
        The columns, if the training data named them.
    n_features_in_ : int
    input_dtype : numpy.dtype
        The fastest call passes an array of this type.
    """

    def __init__(self, model: PathLike | bytes, *, threads: int = 1, spin: bool = False) -> None:
        require(isinstance(threads, int) and 1 <= threads <= 1024, "threads must be a whole number from 1 to 1024")
        source = "the model" if isinstance(model, bytes) else model
        self.file = parse_onnx(model, source) if isinstance(model, bytes) else read_onnx(model)
        self.rule_base_: RuleBase = self.file.rule_base
        inputs, outputs = self.rule_base_.raw_inputs, self.rule_base_.outputs
        self._source, self._threads, self._spin = source, threads, spin
        self._session = Session(self.file, source, threads, spin, [outputs.main_result])
        self.input_dtype, self._output_dtype = self._session.input_dtype, self._session.output_dtype
        self._one_row = (1, *self.rule_base_.row_shape)
        self._plain_row_shapes = () if inputs.categories else (self._one_row, self._one_row[1:])
        self._plain = PlainRows(inputs) if self.rule_base_.framing is None else None

        self.classes_ = getattr(self.rule_base_, "classes_", None)
        self.feature_names_in_ = inputs.names
        no_results = outputs.results(np.empty((0, outputs.size), self._output_dtype))
        self.result_dtypes = {name: empty.dtype for name, empty in no_results.items()}
        self.result_dtypes |= {NOVELTY: np.dtype(np.float32), UNFAMILIAR: np.dtype(bool)}

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Predictor, threads=self._threads, spin=self._spin), (self.file.content,)

    def _file_bytes(self) -> int:
        return len(self.file.content)

    def novelty(self, X: Any) -> Array:
        """How unlike the training rows each row is, in the columns that the rules read. The limit is 1."""
        return self.results(X)[NOVELTY]

    def results(self, X: Any) -> Results:
        """Each of the file's outputs, by name, from one pass. `X` is as for `predict`."""
        if self._is_one_plain_row(X := self._as_array_if_plain(X)):
            return self._checked_results(X.reshape(self._one_row), first_row=0)
        if self._are_a_few_plain_rows(X):
            return self._checked_results(X, first_row=0)
        n_rows, chunks = raw_chunks(X, self.rule_base_, self.input_dtype)
        shapes = self.rule_base_.result_shapes
        results = {name: np.empty((n_rows, *shapes[name]), dtype) for name, dtype in self.result_dtypes.items()}
        for rows, matrix in chunks:
            for name, values in self._checked_results(matrix, rows.start).items():
                results[name][rows] = values
        return results

    def stream(self) -> Stream:
        """For one source of samples: `push(sample)` gives None, or the answer for the window or event that it ends."""
        return Stream(self.rule_base_, self.results, self.input_dtype)

    def run(self, X: Array) -> Results:
        """The graph's own outputs for a matrix `X`, by name and unchecked: a bad row gives NaN, not an error."""
        return dict(zip(self._whole_graph.names, self._whole_graph.run(X), strict=True))

    @cached_property
    def _whole_graph(self) -> Session:
        return Session(self.file, self._source, self._threads, self._spin, self.file.output_names)

    @cached_property
    def _with_novelty(self) -> Session:
        names = [name for name in (self.rule_base_.outputs.main_result, NOVELTY) if name in self.file.output_names]
        return Session(self.file, self._source, self._threads, self._spin, names)

    def _checked_run(self, session: Session, X: Array, first_row: int) -> list[Array]:
        """The main result first. An error names the first row without an answer, counting from `first_row`."""
        outputs = session.run(X)
        # The graph answers a bad row with NaN throughout, which is far cheaper to look for than the bad cell.
        if math.isfinite(outputs[0].item(0)) if len(X) == 1 else np.isfinite(outputs[0]).all():
            return outputs
        inputs = self.rule_base_.raw_inputs
        check_raw_cells(X, inputs, self.input_dtype, first_row)
        # The graphs of format versions 1 and 2 also refuse a bad value in a column that no rule reads.
        read = np.flatnonzero(inputs.is_read).tolist()
        outputs = outputs if X.dtype == object else session.run(with_stand_ins(X[..., read], read, inputs))
        is_answered = np.isfinite(outputs[0]).reshape(len(X), -1).all(axis=1)
        row = first_row + is_answered.argmin()
        require(is_answered.all(), f"row {row} is so far outside the training range that its answer overflows")
        return outputs

    def _checked_results(self, X: Array, first_row: int) -> Results:
        values, *from_graph = self._checked_run(self._with_novelty, X, first_row)
        novelty = from_graph[0] if from_graph else self.rule_base_.raw_novelty(X).astype(np.float32)
        return self.rule_base_.outputs.results(values) | {NOVELTY: novelty, UNFAMILIAR: novelty > 1}

    def _as_array_if_plain(self, X: Any) -> Any:
        if type(X) is np.ndarray or self._plain is None or (values := self._plain.values(X)) is None:
            return X
        return np.array([values], self.input_dtype)

    def _is_one_plain_row(self, X: Any) -> bool:
        """The call whose latency counts, which needs no conversion."""
        return type(X) is np.ndarray and X.shape in self._plain_row_shapes and X.dtype.kind in "fiu"

    def _are_a_few_plain_rows(self, X: Any) -> bool:
        """As the server gathers them. They need no conversion either, and no chunks."""
        return type(X) is np.ndarray and X.ndim == 2 and 0 < len(X) <= _FEW_ROWS and self._is_one_plain_row(X[0])

    def _main_result(self, X: Array, first_row: int) -> Array:
        if X.shape == self._one_row and X.dtype is self.input_dtype:  # as each step of a free run is
            values = self._session.run_one_row(X)
            if math.isfinite(values.item(0)):
                return values
        return self._checked_run(self._session, X, first_row)[0]

    def _answers(self, X: Any, from_values: Callable[[Array], Array]) -> Array:
        X = self._as_array_if_plain(X)
        if type(X) is np.ndarray and X.dtype is self.input_dtype and X.shape in self._plain_row_shapes:
            values = self._session.run_one_row(X)
            if math.isfinite(values.item(0)):
                return from_values(values)
        if self._is_one_plain_row(X):
            return from_values(self._checked_run(self._session, X if X.shape == self._one_row else X[None], 0)[0])
        return super()._answers(X, from_values)
