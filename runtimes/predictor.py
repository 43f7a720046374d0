"""Predictions from an exported file, with numpy and onnxruntime alone."""

from functools import partial
from typing import Any

import numpy as np

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.files import PathLike
from tsk_edge.insight.readable import Readable
from tsk_edge.rulebase import Classes, Heads, RuleBase
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.inputs import RANGE_MARGIN
from tsk_edge.rulebase.rows import Rows
from tsk_edge.rulebase.values import check_cells
from tsk_edge.runtimes.onnx_file import parse_onnx, read_onnx
from tsk_edge.runtimes.session import open_session

_CACHE_CELLS = 1 << 17
_HEAD_ROWS = 24  # MHTSK's gather pays for each line of rows, so it wants more of them than fit in cache
_MOST_CELLS = 1 << 21


class Predictor(Readable):
    """Runs a file written by `tsk-edge export`, given as a path or as bytes. One may be shared between threads."""

    def __init__(self, model: PathLike | bytes, *, threads: int = 1, spin: bool = False) -> None:
        require(isinstance(threads, int) and 1 <= threads <= 1024, "threads must be a whole number from 1 to 1024")
        source = "the model" if isinstance(model, bytes) else model
        self.file = parse_onnx(model, source) if isinstance(model, bytes) else read_onnx(model)
        self.rule_base_: RuleBase = self.file.rule_base
        inputs, output = self.rule_base_.inputs, self.rule_base_.output
        self.task = output.task
        self.n_features_in_ = inputs.n_columns
        self.feature_names_in_ = inputs.names
        self.classes_ = output.labels if isinstance(output, Classes) else None

        self._plain_numbers = not inputs.categories
        self._options = {"threads": threads, "spin": spin}
        session = open_session(self.file.content, source, threads, spin)
        self._call = session.run
        self._values = ["prediction" if self.classes_ is None else "probabilities"]
        takes = [(value.name, value.shape[1:]) for value in session.get_inputs()]
        gives = {value.name: value.shape[1:] for value in session.get_outputs()}
        shape = [] if self.classes_ is None else [output.size]
        matches = takes == [("X", [inputs.n_columns])] and gives.get(self._values[0]) == shape
        require(matches, f"{source} is not a valid model: its graph and its metadata disagree")
        self.input_dtype, self.output_dtype = (
            np.dtype(np.float64 if value.type == "tensor(double)" else np.float32)
            for value in (session.get_inputs()[0], session.get_outputs()[-1])
        )
        cells = self.rule_base_.cells_per_row
        least = _HEAD_ROWS if isinstance(self.rule_base_.antecedents, Heads) else 1
        self._chunk_rows = max(1, min(max(least, threads * _CACHE_CELLS // cells), _MOST_CELLS // cells))

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Predictor, **self._options), (self.file.content,)  # type: ignore[arg-type]

    def _fitted_rule_base(self) -> RuleBase:
        return self.rule_base_

    def _file_bytes(self) -> int:
        return len(self.file.content)

    def predict(self, X: Any) -> Array:
        """A label, or a value in the target's units, for each row. One row alone gives an array of one."""
        if self.classes_ is None:
            return self._answers(X)
        return self._answers(X, self.classes_)

    def predict_proba(self, X: Any) -> Array:
        """Probabilities, rows x classes, in the order of `classes_`."""
        if self.classes_ is None:
            raise TskEdgeError("this is a regression model, which has no probabilities; use predict")
        return self._answers(X)

    def out_of_range(self, X: Any, margin: float = RANGE_MARGIN) -> Array:
        """Rows x features: whether a cell lies more than `margin` training ranges beyond either end."""
        inputs = self.rule_base_.inputs
        table = Rows(X, inputs)
        flagged = np.empty((len(table), inputs.n_columns), bool)
        for rows, matrix in table.chunks(inputs.n_columns):
            flagged[rows] = inputs.out_of_range(matrix, margin)
        return flagged

    def run(self, X: Array) -> tuple[Array, Array]:
        """The graph's own outputs, unchecked: class indices (0 for a regressor) and rows x outputs."""
        names = self._values if self.classes_ is None else ["class_index", *self._values]
        with np.errstate(over="ignore"):
            chunks = (X[rows].astype(self.input_dtype) for rows in row_chunks(len(X), 1, self._chunk_rows))
            *indices, values = map(np.concatenate, zip(*(self._call(names, {"X": c}) for c in chunks), strict=True))
        return (indices[0], values) if indices else (-np.isnan(values).astype(np.int64), values[:, None])

    def _answers(self, X: Any, labels: Array | None = None) -> Array:
        if type(X) is np.ndarray and X.dtype.kind in "fiu" and self._plain_numbers:
            matrix = X[None] if X.ndim == 1 else X
            if matrix.shape == (1, self.n_features_in_):  # the call whose latency counts skips all conversion
                values = self._run(matrix, 0)
                return values if labels is None else labels[values.argmax(axis=1)]
        table = Rows(X, self.rule_base_.inputs)
        if labels is not None:
            answers = np.empty(len(table), labels.dtype)
        else:
            answers = np.empty((len(table), *(() if self.classes_ is None else self.classes_.shape)), self.output_dtype)
        for rows, matrix in table.chunks(self.n_features_in_ + self.rule_base_.output.size, _MOST_CELLS // 2):
            if len(matrix):
                values = self._run(matrix, rows.start)
                answers[rows] = values if labels is None else labels[values.argmax(axis=1)]
        return answers

    def _run(self, matrix: Array, first_row: int) -> Array:
        narrow = matrix
        if matrix.dtype != self.input_dtype:
            with np.errstate(over="ignore"):
                narrow = matrix.astype(self.input_dtype)
        if len(narrow) <= self._chunk_rows:
            values = self._call(self._values, {"X": narrow})[0]
        else:
            chunks = row_chunks(len(narrow), 1, self._chunk_rows)
            values = np.concatenate([self._call(self._values, {"X": narrow[rows]})[0] for rows in chunks])
        # The graph answers a bad row with NaN, which is far cheaper to look for than the bad cell.
        if not (-np.inf < values.item(0) < np.inf if len(values) == 1 else np.isfinite(values).all()):
            check_cells(matrix, self.rule_base_.inputs, self.input_dtype, first_row)
            row = first_row + int(np.isfinite(values).reshape(len(values), -1).all(axis=1).argmin())
            raise TskEdgeError(f"row {row} is so far outside the training range that its answer overflows")
        return values
