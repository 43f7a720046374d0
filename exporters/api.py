"""`tsk_edge.export`: build, check against torch, and only then write."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tsk_edge.data.model_rows import load_rows
from tsk_edge.errors import require
from tsk_edge.exporters.c.arduino import check_board
from tsk_edge.exporters.c.code import CCode, Extras
from tsk_edge.exporters.c.compiler import find_compiler
from tsk_edge.exporters.c.interface import Interface, with_codes_of
from tsk_edge.exporters.check import Change, disagreement, reference_for
from tsk_edge.exporters.destination import format_of, write_all
from tsk_edge.exporters.precision import BOARDS, FIXED, MIN_AGREEMENT, TEXT_FORMATS, WEIGHT_TYPES, Precision
from tsk_edge.exporters.targets import Request, target_for
from tsk_edge.files import PathLike
from tsk_edge.guards import guarded
from tsk_edge.persistence import rule_base_of
from tsk_edge.rulebase import Inputs, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.monotone import require_monotone
from tsk_edge.rulebase.simplify import simplify
from tsk_edge.rulebase.storage import metadata_of
from tsk_edge.runtimes.parity import Parity
from tsk_edge.runtimes.predictor import Predictor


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
    notes: list[str]  # what the user of the file must know or do
    has_front_end: bool  # whether it takes raw signals
    # For C. Sizes are upper bounds for a Cortex-M or, in an Arduino library, for an AVR.
    flash_bytes: int | None = None
    ram_bytes: int | None = None  # of stack
    instructions: int | None = None  # an estimate for a Cortex-M0+: one answer with its flag
    worst_push_instructions: int | None = None  # of the longest call of `push_spread`; None without a stream
    spread_state_bytes: int | None = None  # of the stream that it takes
    avr_flash_bytes: int | None = None  # None too where the code does not compile there
    avr_ram_bytes: int | None = None
    why_flash_bytes: int | None = None  # what a detector's `why` adds to `flash_bytes` where it is called
    state_bytes: int | None = None  # of the stream and of what is learnt, which the caller owns
    # For any code.
    input_steps: list[float] | None = None  # for each column, the caller passes (value - offset) / step
    input_offsets: list[float] | None = None
    category_codes: dict[str, dict[str, int]] | None = None  # by column and word
    interface_changes: list[str] | None = None  # from the code that was replaced; None if there was none


@guarded
def export(
    model: Any,
    path: PathLike,
    *,
    format: str | None = None,
    arithmetic: str | None = None,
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
    """Write a model as ONNX, as C, as an Arduino library, as a MicroPython module, or as a .rules or .fis text.

    Nothing is written unless the result gives torch's answers on synthetic probes and on `data`.

    Parameters
    ----------
    model : RuleBase, estimator, Pipeline, search, str or path
        A fitted model, or any file that `load` takes.
    path : str or path
        The file to write. C also gets a header beside it. An Arduino library is a .zip or, with no suffix, a folder.
    format : "onnx", "c", "arduino", "micropython", "rules" or "fis", optional
        By default it follows from `path`.
    arithmetic : "float" or "fixed", optional
        Fixed-point code takes and gives integers, and has no floating point. MicroPython is always fixed, and the
        default for all else is float.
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
        Add functions to float C that adapt the model to labelled rows or, in either arithmetic, let an anomaly
        detector learn what is normal for one machine.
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
    require(weights in WEIGHT_TYPES, f"weights must be one of {', '.join(WEIGHT_TYPES)}, not {weights!r}")
    require(
        weights == "float32" or arithmetic != FIXED,
        "fixed point chooses 8 or 16-bit weights itself; leave out --weights",
    )
    flags = {"--self-test": self_test, "--learn": learn, "--float-wrapper": float_wrapper}
    options = {flag: flag for flag, is_given in flags.items() if is_given}
    target = target_for(
        format, arithmetic, options | ({} if weights == "float32" else {"--weights": f"{weights} weights"})
    )
    require(board in BOARDS, f"board must be one of {', '.join(BOARDS)}, not {board!r}")
    require(0 <= min_agreement <= 1, "min_agreement must be from 0 to 1")
    source = rule_base_of(model, scale_from, prescaled)
    source = source if format in TEXT_FORMATS else source.in_float32()
    require(weights == "float32" or not source.is_detector, "an anomaly detector has no weights to narrow")
    require(
        not (learn and target.arithmetic == FIXED) or source.is_detector,
        "fixed point cannot do --learn, but for an anomaly detector; float C can",
    )
    require_monotone(source)
    read = [given for given in (model, data, scale_from) if isinstance(given, str | os.PathLike)]
    destination = target.formats[format](path, is_asked_for)
    destination.check(read)
    compiler = find_compiler() if target.needs_compiler else None
    require(
        not target.needs_compiler or unchecked or compiler,
        "there is no C compiler (cc, gcc or clang) that works, to check the code against torch; install one, or give "
        "--unchecked (unchecked=True) to write it all the same",
    )

    source, X = _with_data(source, data)
    if (earlier := destination.earlier_interface()) is not None:
        extras, (source, X) = replace(extras, earlier=earlier), with_codes_of(earlier, source, X)
    request = Request(source, X, path.stem, weights, min_agreement, extras, compiler)
    checked, small = target.export(request), request.small
    if isinstance(checked.content, CCode) and format == "arduino":
        check_board(checked.content, board)
    files = destination.files(checked.content, small)
    write_all(files)
    report = ExportReport(
        files={str(output): len(written) for output, written in files.items()},
        task=source.outputs.task,
        precision=checked.precision,
        rules=int(source.antecedents.counts.sum()),
        distinct_rules=small.n_rules,
        parity=checked.parity,
        change=checked.change,
        unread_columns=[small.raw_inputs.column_names[column] for column in sorted(small.raw_inputs.unread)],
        notes=list(checked.notes),
        has_front_end=source.front_end is not None,
        **destination.figures(checked.content),
    )
    return report if checked.interface is None else _with_interface(report, checked.interface, earlier)


def _with_interface(report: ExportReport, interface: Interface, earlier: Interface | None) -> ExportReport:
    return replace(
        report,
        input_steps=[column.step for column in interface.columns],
        input_offsets=[column.offset for column in interface.columns],
        category_codes={c.name: {word: n for n, word in c.words.items()} for c in interface.columns if c.words},
        interface_changes=None if earlier is None else interface.changes_from(earlier),
    )


@guarded
def compare_file(
    predictor: Predictor, name: object, model: Any, data: Any, scale_from: Any, prescaled: bool
) -> tuple[Parity, Change | None]:
    """Repeat an export's check on a file that exists. Raises unless the file answers as `model` does."""
    source = rule_base_of(model, scale_from, prescaled).in_float32()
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
    reference, change = reference_for(source, simplify(source), weights if weights in WEIGHT_TYPES else "float32", X)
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
