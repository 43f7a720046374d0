"""`tsk_edge.export`: build, check against torch, and only then write."""

import os
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.exporters.c.arduino import check_board
from tsk_edge.exporters.c.code import CCode, Extras
from tsk_edge.exporters.c.fixed.model import build_fixed
from tsk_edge.exporters.c.fixed.units import coarse_channel
from tsk_edge.exporters.c.interface import Interface, with_codes_of
from tsk_edge.exporters.onnx.model import build_onnx
from tsk_edge.exporters.precision import (
    ARITHMETICS,
    BOARDS,
    FIXED,
    MIN_AGREEMENT,
    WEIGHT_TYPES,
    Precision,
    as_stored,
    narrowed,
    precisions,
)
from tsk_edge.exporting.c_check import checked_float, measured_fixed
from tsk_edge.exporting.c_compile import find_compiler
from tsk_edge.exporting.check import Change, Reference, disagreement, measure_change
from tsk_edge.exporting.destination import check_destination, earlier_interface, files_of, format_of, write_all
from tsk_edge.files import PathLike
from tsk_edge.guards import guarded
from tsk_edge.importers.source import rule_base_from
from tsk_edge.rulebase import Inputs, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.simplify import simplify
from tsk_edge.rulebase.storage import metadata_of
from tsk_edge.runtimes import selftest
from tsk_edge.runtimes.parity import Parity
from tsk_edge.runtimes.predictor import Predictor
from tsk_edge.runtimes.probes import self_test_rows
from tsk_edge.tables.windowed import load_rows
from tsk_edge.training.network import torch_scores, torch_values


@dataclass(frozen=True)
class ExportReport:
    files: dict[str, int]  # path -> bytes
    task: str
    precision: Precision
    rules: int
    distinct_rules: int
    parity: Parity | None  # None for fixed point, and for C where there is no compiler
    change: Change | None  # what narrow weights or fixed point did
    unread_columns: list[str]  # named input may leave them out; in a matrix or in C, any value will do
    # The rest is for C. Sizes are upper bounds for a Cortex-M or, in an Arduino library, for an AVR.
    flash_bytes: int | None = None
    ram_bytes: int | None = None  # of stack
    avr_flash_bytes: int | None = None  # None too where the code does not compile there
    avr_ram_bytes: int | None = None
    state_bytes: int | None = None  # of the stream and of what is learnt, which the caller owns
    input_steps: list[float] | None = None  # for each column, the caller passes (value - offset) / step
    input_offsets: list[float] | None = None
    category_codes: dict[str, dict[str, int]] | None = None  # by column and word
    interface_changes: list[str] | None = None  # from the header that was replaced; None if there was none


@guarded
def export(
    model: Any,
    path: PathLike,
    *,
    format: str | None = None,
    arithmetic: str = "float",
    weights: str = "float32",
    data: Any = None,
    min_agreement: float = MIN_AGREEMENT,
    scale_from: Any = None,
    prescaled: bool = False,
    unchecked: bool = False,
    self_test: bool = False,
    learn: bool = False,
    float_wrapper: bool = False,
    board: str = "uno",
) -> ExportReport:
    """Write an estimator, a Pipeline, a search or a checkpoint as ONNX, as C, or as an Arduino library.

    Nothing is written unless the result gives torch's answers on synthetic probes and on `data`.

    Parameters
    ----------
    model : estimator, Pipeline, search, str or path
        A fitted model, or a checkpoint of tsk-edge or highFIS.
    path : str or path
        The file to write. C also gets a header beside it. An Arduino library is a .zip or, with no suffix, a folder.
    format : "onnx", "c" or "arduino", optional
        By default it follows from `path`.
    arithmetic : "float" or "fixed", default="float"
        Fixed-point C takes and gives integers, and has no floating point.
    weights : "float32", "float16" or "int8", default="float32"
        The type that the weights are stored in.
    data : table, str or path, optional
        Real rows to check on too.
    min_agreement : float, default=0.99
        The share of answers that narrow weights or fixed point must keep.
    scale_from : table, str or path, optional
        For a highFIS checkpoint, which holds no scaler: the training data whose ranges became [0, 1].
    prescaled : bool, default=False
        For a highFIS checkpoint: inputs will arrive scaled, as the model saw them.
    unchecked : bool, default=False
        Write C even if there is no compiler to check it with.
    self_test : bool, default=False
        Add a function that checks the build on the device. An Arduino library always has it.
    learn : bool, default=False
        Add functions to float C that adapt the model to labelled rows.
    float_wrapper : bool, default=False
        Add functions to fixed-point C that take and give floats in raw units.
    board : "uno", "mega" or "32-bit", default="uno"
        What an Arduino library must build for, and fit.

    Returns
    -------
    ExportReport
        The files' sizes, the number types, and how closely the answers agree.
    """
    path = Path(path)
    format, is_asked_for = format_of(path, format), format is not None
    extras = Extras(self_test or format == "arduino", learn, float_wrapper)
    _check_options(format, arithmetic, weights, extras)
    require(board in BOARDS, f"board must be one of {', '.join(BOARDS)}, not {board!r}")
    require(0 <= min_agreement <= 1, "min_agreement must be from 0 to 1")
    source = rule_base_from(model, scale_from, prescaled)
    read = [given for given in (model, data, scale_from) if isinstance(given, str | os.PathLike)]
    check_destination(path, format, is_asked_for, read)
    compiler = None if format == "onnx" else find_compiler()
    require(
        format == "onnx" or unchecked or compiler,
        "there is no C compiler (cc, gcc or clang) that works, to check the code against torch; install one, or give "
        "--unchecked (unchecked=True) to write it all the same",
    )

    source, X = _with_data(source, data)
    if (earlier := earlier_interface(path, format)) is not None:
        extras, (source, X) = replace(extras, earlier=earlier), with_codes_of(earlier, source, X)
    small, parity, code = simplify(source), None, None
    if arithmetic == FIXED:
        code, change = measured_fixed(source, small, X, path.stem, extras, compiler)
        if earlier is not None and change is not None and min(change.agreement, change.flag_agreement) < min_agreement:
            code, change = measured_fixed(source, small, X, path.stem, replace(extras, keeps_units=False), compiler)
        coarse = coarse_channel(small)  # probes would not show what that does
        require(
            coarse is None or X is not None or not min_agreement,
            f"16-bit samples may be too coarse: {coarse}; give --data to measure what that changes",
        )
        if change is not None:
            change.require_agreement(
                min_agreement, "fixed point keeps", f"{coarse}: use float" if coarse else "use float"
            )
        _warn_if_over_budget(small)
    else:
        reference, change = _reference(source, small, weights, X)
        if change is not None:
            change.require_agreement(min_agreement, f"{weights} weights keep", "use wider ones")
        ladder = list(precisions(small, weights))
        content, precision, parity = _checked_onnx(small, reference, ladder)
        if format != "onnx":  # it starts from the types that ONNX needed, so that both formats take the same input
            code, parity = checked_float(
                small, reference, ladder[ladder.index(precision) :], path.stem, extras, compiler
            )
    if code is not None and format == "arduino":
        check_board(code, board)
    files = {path: content} if code is None else files_of(code, small, path, format)
    write_all(files)
    report = ExportReport(
        files={str(output): len(content) for output, content in files.items()},
        task=source.outputs.task,
        precision=precision if code is None else code.precision,
        rules=int(source.antecedents.counts.sum()),
        distinct_rules=small.n_rules,
        parity=parity,
        change=change,
        unread_columns=[small.raw_inputs.column_names[column] for column in sorted(small.raw_inputs.unread)],
    )
    return report if code is None else _with_needs(report, code, format, earlier)


def _check_options(format: str, arithmetic: str, weights: str, extras: Extras) -> None:
    require(weights in WEIGHT_TYPES, f"weights must be one of {', '.join(WEIGHT_TYPES)}, not {weights!r}")
    require(arithmetic in ARITHMETICS, f"arithmetic must be 'float' or 'fixed', not {arithmetic!r}")
    is_fixed = arithmetic == FIXED
    for option, is_given in (("arithmetic fixed", is_fixed), ("self-test", extras.self_test), ("learn", extras.learn)):
        require(format != "onnx" or not is_given, f"--{option} needs --format c or arduino")
    require(is_fixed or not extras.float_wrapper, "--float-wrapper needs --arithmetic fixed")
    require(not (is_fixed and extras.learn), "fixed point cannot do --learn; float C can")
    require(not is_fixed or weights == "float32", f"fixed point cannot do {weights} weights: its own have 16 bits")


def _warn_if_over_budget(rule_base: RuleBase) -> None:
    """An estimator cannot see a Pipeline's imputer, nor a front end that is not the very step before it."""
    budget = rule_base.card.max_flash
    if budget is not None and (flash := build_fixed(rule_base, "model", Extras()).on_arm.flash) > budget:
        warnings.warn(
            f"with its Pipeline's steps, the model may take {flash:,} bytes of flash, and max_flash was {budget:,}; "
            "put Windows or Lags right before the estimator, and use its impute= in place of an imputer",
            stacklevel=4,
        )


def _with_needs(report: ExportReport, code: CCode, format: str, earlier: Interface | None) -> ExportReport:
    avr_flash, avr_stack = code.on_avr or (None, None)
    needs = code.on_avr if format == "arduino" and code.on_avr else code.on_arm
    return replace(
        report,
        flash_bytes=needs.flash,
        ram_bytes=needs.stack,
        avr_flash_bytes=avr_flash,
        avr_ram_bytes=avr_stack,
        state_bytes=code.state_bytes,
        input_steps=code.input_steps.tolist(),
        input_offsets=code.input_offsets.tolist(),
        category_codes={c.name: {word: n for n, word in c.words.items()} for c in code.interface.columns if c.words},
        interface_changes=None if earlier is None else code.interface.changes_from(earlier),
    )


@guarded
def compare_file(
    predictor: Predictor, name: object, model: Any, data: Any, scale_from: Any, prescaled: bool
) -> tuple[Parity, Change | None]:
    """Repeat an export's check on a file that exists. Raises unless the file answers as `model` does."""
    source = rule_base_from(model, scale_from, prescaled)
    source, X = _with_data(source, data)
    ours, theirs = metadata_of(simplify(source)), metadata_of(simplify(predictor.rule_base_))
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
    require(not parity.failed_rows, f"{disagreement(name, parity)}; was it exported from {model}?")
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
    return Reference(narrow, X), measure_change(
        source, lambda rows: narrow.outputs.results(torch_values(narrow, rows)), X
    )


def _checked_onnx(
    rule_base: RuleBase, reference: Reference, ladder: list[Precision]
) -> tuple[bytes, Precision, Parity]:
    for precision in ladder:
        scores = torch_scores(reference.rule_base, self_test_rows(as_stored(rule_base, precision)))
        extra_metadata = {"weight_type": precision.weights, "probe_scores": selftest.stored_scores(scores)}
        content = build_onnx(rule_base, precision, extra_metadata)
        predictor = Predictor(content)
        parity = reference.check(predictor.run)
        if not parity.failed_rows:
            try:
                selftest.self_test(predictor, "the export")
            except TskEdgeError:
                if precision is ladder[-1]:
                    raise
                continue
            return content, precision, parity
    raise TskEdgeError(f"{disagreement('the ONNX graph', parity)}; nothing was written")
