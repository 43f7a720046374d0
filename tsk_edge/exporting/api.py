"""`tsk_edge.export`: build, check against torch, and only then write."""

import os
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.exporters.c.model import build_c
from tsk_edge.exporters.onnx.model import build_onnx
from tsk_edge.exporters.precision import MIN_AGREEMENT, WEIGHT_TYPES, Precision, as_stored, narrowed, precisions
from tsk_edge.exporting.c_compile import compiled, find_compiler
from tsk_edge.exporting.check import Change, Reference, measure_change
from tsk_edge.files import C_CODE, ONNX, PathLike, atomic_write, check_output
from tsk_edge.guards import guarded
from tsk_edge.importers.source import rule_base_from
from tsk_edge.rulebase import Inputs, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.simplify import simplify
from tsk_edge.rulebase.storage import metadata_of
from tsk_edge.runtimes.parity import Parity
from tsk_edge.runtimes.predictor import Predictor
from tsk_edge.runtimes.probes import self_test_rows
from tsk_edge.runtimes.selftest import self_test
from tsk_edge.tables.windowed import load_rows
from tsk_edge.training.network import torch_scores


@dataclass(frozen=True)
class ExportReport:
    files: dict[str, int]  # path -> bytes
    task: str
    precision: Precision
    rules: int
    distinct_rules: int
    parity: Parity | None  # None for C where there is no compiler
    change: Change | None  # None for float32 weights
    unread_columns: list[str]  # named input may leave them out; in a matrix or in C, any valid value will do
    flash_bytes: int | None = None
    ram_bytes: int | None = None


@guarded
def export(
    model: Any,
    path: PathLike,
    *,
    format: str | None = None,
    weights: str = "float32",
    data: Any = None,
    min_agreement: float = MIN_AGREEMENT,
    scale_from: Any = None,
    prescaled: bool = False,
    unchecked: bool = False,
) -> ExportReport:
    """Write an estimator, a Pipeline, a search or a checkpoint as ONNX, or as C if `path` ends in .c.

    Nothing is written unless the result gives torch's answers on synthetic probes and on `data`.

    Parameters
    ----------
    model : estimator, Pipeline, search, str or path
        A fitted model, or a checkpoint of tsk-edge or highFIS.
    path : str or path
        The file to write. C also gets a header beside it.
    format : "onnx" or "c", optional
        By default it follows from `path`.
    weights : "float32", "float16" or "int8", default="float32"
        The type that the weights are stored in.
    data : table, str or path, optional
        Real rows to check on too.
    min_agreement : float, default=0.99
        The share of answers that narrow weights must keep.
    scale_from : table, str or path, optional
        For a highFIS checkpoint, which holds no scaler: the training data whose ranges became [0, 1].
    prescaled : bool, default=False
        For a highFIS checkpoint: inputs will arrive scaled, as the model saw them.
    unchecked : bool, default=False
        Write C even if there is no compiler to check it with.

    Returns
    -------
    ExportReport
        The files' sizes, the number types, and how closely the answers agree.
    """
    path = Path(path)
    format = format or ("c" if path.suffix == ".c" else "onnx")
    require(format in ("onnx", "c"), f"format must be 'onnx' or 'c', not {format!r}")
    require(
        (format == "c") == (path.suffix == ".c"), f"the name of the output, {path}, must end in .c for C and only then"
    )
    require(weights in WEIGHT_TYPES, f"weights must be one of {', '.join(WEIGHT_TYPES)}, not {weights!r}")
    require(0 <= min_agreement <= 1, "min_agreement must be from 0 to 1")
    source = rule_base_from(model, scale_from, prescaled)
    read = [given for given in (model, data, scale_from) if isinstance(given, str | os.PathLike)]
    for output in [path, path.with_suffix(".h")] if format == "c" else [path]:
        check_output(output, C_CODE if format == "c" else ONNX, read)
    require(
        format != "c" or unchecked or find_compiler(),
        "there is no C compiler (cc, gcc or clang) to check the code against torch; install one, or give --unchecked "
        "(unchecked=True) to write it all the same",
    )

    source, X = _with_data(source, data)
    small = simplify(source)
    reference, change = _reference(source, small, weights, X)
    if change is not None and change.agreement < min_agreement:
        raise TskEdgeError(
            f"{weights} weights keep the answer on only {change.agreement:.1%} of {change.rows} {change.measured_on} "
            f"rows, below the bound of {min_agreement:.1%}; use wider ones, try --data, or set --min-agreement"
        )
    ladder = list(precisions(small, weights))
    content, precision, parity = _checked_onnx(small, reference, ladder)
    rules = int(source.antecedents.counts.sum())
    unread = [small.raw_inputs.column_names[column] for column in sorted(small.raw_inputs.unread)]
    report = ExportReport({}, source.outputs.task, precision, rules, small.n_rules, parity, change, unread)
    files = {path: content}
    if format == "c":  # it starts from the types that ONNX needed, so that both formats take the same input
        files, report = _checked_c(small, reference, ladder[ladder.index(precision) :], path, report)
    with ExitStack() as drafts:
        for output, content in files.items():
            stream = drafts.enter_context(atomic_write(output))
            stream.write(content)
            stream.flush()  # a full disk shows here, before either file takes its name
    return replace(report, files={str(output): len(content) for output, content in files.items()})


@guarded
def compare_file(
    predictor: Predictor, name: object, model: Any, data: Any, scale_from: Any, prescaled: bool
) -> tuple[Parity, Change | None]:
    """Repeat an export's check on a file that exists. Raises unless the file answers as `model` does."""
    source = rule_base_from(model, scale_from, prescaled)
    source, X = _with_data(source, data)
    ours, theirs = metadata_of(simplify(source)), metadata_of(predictor.rule_base_)
    require(
        source.row_shape == predictor.rule_base_.row_shape,
        f"{name} was not exported from {model}: their inputs differ in shape",
    )
    for key in ("task", "n_columns", "feature_names", "categories", "classes", "threshold"):
        require(ours.get(key) == theirs.get(key), f"{name} was not exported from {model}: they differ in {key}")
    same_targets = source.outputs.score_names == predictor.rule_base_.outputs.score_names
    require(same_targets, f"{name} was not exported from {model}: they differ in their targets")
    weights = predictor.file.metadata.get("weight_type")
    reference, change = _reference(source, simplify(source), weights if weights in WEIGHT_TYPES else "float32", X)
    parity = reference.check(predictor.run)
    require(not parity.failed_rows, f"{_disagreement(name, parity)}; was it exported from {model}?")
    return parity, change


def _with_data(source: RuleBase, data: Any) -> tuple[RuleBase, Array | None]:
    """The rows to check on. They also give a front end its channels' ranges, where its Pipeline kept none."""
    if data is None:
        return source, None
    X, front_end = load_rows(data, source), source.front_end
    require(len(X), "the data to check on has no rows")
    if front_end is not None and not front_end.channels.ranges_known:
        source = replace(source, front_end=replace(front_end, channels=Inputs.fit(X, front_end.channels.names)))
    return source, X


def _reference(source: RuleBase, small: RuleBase, weights: str, X: Array | None) -> tuple[Reference, Change | None]:
    """The answers that a file with such weights must give, and how they differ from the source model's."""
    if weights == "float32":
        return Reference(source, X), None
    narrow = narrowed(small, weights)
    return Reference(narrow, X), measure_change(source, narrow, X)


def _disagreement(what: object, parity: Parity) -> str:
    return (
        f"{what} disagrees with torch on {parity.failed_rows} of {parity.rows} rows "
        f"(largest difference in range {parity.largest_difference:.2g})"
    )


def _checked_onnx(
    rule_base: RuleBase, reference: Reference, ladder: list[Precision]
) -> tuple[bytes, Precision, Parity]:
    for precision in ladder:
        scores = torch_scores(reference.rule_base, self_test_rows(as_stored(rule_base, precision)))
        probe_scores = [float(str(score)) for score in scores.astype(np.float32).ravel()]
        extra_metadata = {"weight_type": precision.weights, "probe_scores": probe_scores}
        content = build_onnx(rule_base, precision, extra_metadata)
        predictor = Predictor(content)
        parity = reference.check(predictor.run)
        if not parity.failed_rows:
            try:
                self_test(predictor, "the export")
            except TskEdgeError:
                if precision is ladder[-1]:
                    raise
                continue
            return content, precision, parity
    raise TskEdgeError(f"{_disagreement('the ONNX graph', parity)}; nothing was written")


def _checked_c(
    rule_base: RuleBase, reference: Reference, ladder: list[Precision], path: Path, report: ExportReport
) -> tuple[dict[Path, bytes], ExportReport]:
    compiler = find_compiler()
    for precision in ladder:
        code, parity = build_c(rule_base, precision, path.stem), None
        if compiler is not None:
            with compiled(code, compiler, rule_base.outputs) as backend:
                parity = reference.check(backend)
        if parity is None or not parity.failed_rows:
            files = {path: code.source.encode(), path.with_suffix(".h"): code.header.encode()}
            return files, replace(
                report, precision=precision, parity=parity, flash_bytes=code.flash, ram_bytes=code.ram
            )
    raise TskEdgeError(f"{_disagreement('the C code', parity or Parity())}; nothing was written")
