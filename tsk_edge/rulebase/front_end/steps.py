"""The steps for spectra and lags."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from tsk_edge import limits
from tsk_edge.errors import require
from tsk_edge.formulas.ops import TINY
from tsk_edge.rulebase.arrays import Array, freeze

NORMS = ("snv", "l1", "l2", "max")


@dataclass(frozen=True, eq=False)
class RowScale:
    """Divides each row by its own size. "snv" first takes off the row's mean, and its size is its deviation."""

    kind: ClassVar[str] = "row_scale"
    n_inputs: int
    norm: str

    def __post_init__(self) -> None:
        require(self.norm in NORMS, "a row's scaling is invalid")

    @property
    def n_outputs(self) -> int:
        return self.n_inputs

    @property
    def cells_per_row(self) -> int:
        return self.n_inputs

    def transform(self, X: Array) -> Array:
        if self.norm == "snv":
            X = X - X[:, :1]  # a flat row is then exactly zero, in any precision
            return (X - X.mean(axis=1, keepdims=True)) / (X.std(axis=1, keepdims=True) + TINY)
        order = {"l1": 1, "l2": 2, "max": np.inf}[self.norm]
        return X / (np.linalg.norm(X, order, axis=1, keepdims=True) + TINY)

    def inputs_read(self, outputs: Array) -> Array:
        return np.arange(self.n_inputs) if len(outputs) else outputs


@dataclass(frozen=True, eq=False)
class LinearMap:
    """Each output is one of the kernels times a run of neighbouring inputs, less their centres.

    That is a filter where most outputs share a kernel, PCA where each run is the whole row, and lags or a scaler where
    it is one input.
    """

    kind: ClassVar[str] = "linear_map"
    n_inputs: int
    kernels: Array  # kernels x the run's width
    starts: Array  # for each output: where its run starts
    choices: Array  # for each output: its kernel
    centres: Array | None = None  # for each input

    def __post_init__(self) -> None:
        require(np.ndim(self.kernels) == 2, "a linear step is invalid")
        freeze(self, "kernels", np.float64, np.shape(self.kernels))
        freeze(self, "centres", np.float64, (self.n_inputs,))
        for name, end in (("starts", self.n_inputs - self.width + 1), ("choices", len(self.kernels))):
            freeze(self, name, np.int64, (np.size(self.starts),))
            require(np.isin(getattr(self, name), range(end)).all(), "an index of a linear step is out of bounds")
        limits.enforce(self.n_outputs * self.width, limits.MODEL_NUMBERS, "parameters")

    @classmethod
    def of(cls, n_inputs: int, by_output: Array, starts: Array, centres: Array | None = None) -> "LinearMap":
        """From a kernel for each output. Equal ones are kept once."""
        kernels, choices = np.unique(by_output, axis=0, return_inverse=True)
        return cls(n_inputs, kernels, starts, choices.ravel(), centres)

    @classmethod
    def picking(cls, n_inputs: int, inputs: Array) -> "LinearMap":
        return cls.of(n_inputs, np.ones((len(inputs), 1)), inputs)

    @property
    def width(self) -> int:
        return self.kernels.shape[1]

    @property
    def n_outputs(self) -> int:
        return len(self.starts)

    @property
    def is_dense(self) -> bool:
        return self.width == self.n_inputs

    @property
    def cells_per_row(self) -> int:
        return self.n_outputs * (1 if self.is_dense else self.width)

    def transform(self, X: Array) -> Array:
        X = X if self.centres is None else X - self.centres
        if self.is_dense:
            return X @ self.kernels[self.choices].T
        return (X[:, self.starts[:, None] + np.arange(self.width)] * self.kernels[self.choices]).sum(axis=2)

    def inputs_read(self, outputs: Array) -> Array:
        return np.unique(self.starts[outputs, None] + np.arange(self.width))

    def select(self, outputs: Array) -> "LinearMap":
        used, choices = np.unique(self.choices[outputs], return_inverse=True)
        return replace(self, kernels=self.kernels[used], starts=self.starts[outputs], choices=choices)
