"""The registry of targets. Each chooses its own precision, builds its file and holds it to torch."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from tsk_edge.errors import TskEdgeError, require, without_warnings
from tsk_edge.exporters.c.code import CCode, Extras
from tsk_edge.exporters.c.compiler import Executable, Runnable, compiled
from tsk_edge.exporters.c.fixed.model import build_fixed, within_reach
from tsk_edge.exporters.c.fixed.units import coarse_channel
from tsk_edge.exporters.c.fixed.weights import eight_bit
from tsk_edge.exporters.c.interface import Interface, units_of
from tsk_edge.exporters.c.model import build_c
from tsk_edge.exporters.c.offsets import float_offsets, less_offsets
from tsk_edge.exporters.check import Change, Reference, disagreement, measure_change, measure_near_limit, reference_for
from tsk_edge.exporters.destination import ArduinoLibrary, CFiles, Destination, OnnxFile, TextFile
from tsk_edge.exporters.fast_paths import is_forest
from tsk_edge.exporters.micropython.destination import PythonModule, read_interface
from tsk_edge.exporters.micropython.module import STEM, module_text
from tsk_edge.exporters.micropython.running import Imported
from tsk_edge.exporters.onnx.model import build_onnx
from tsk_edge.exporters.precision import FIXED, Precision, as_stored, precisions
from tsk_edge.fis import check_fis, fis_notes, fis_text
from tsk_edge.rule_text.reader import read_rules
from tsk_edge.rule_text.writer import rules_text
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.simplify import simplify
from tsk_edge.runtimes import selftest
from tsk_edge.runtimes.parity import Parity, compare
from tsk_edge.runtimes.predictor import Predictor
from tsk_edge.runtimes.probes import probe_groups, self_test_rows
from tsk_edge.training.network import torch_scores

_OF_A_TEXT = Precision("float64", "float64", "float64", "float64")
_NEGLIGIBLE_PROBABILITY, _NEGLIGIBLE_SHARE = 0.005, 0.002  # the latter of a target's range
Start = Callable[[CCode, RuleBase], AbstractContextManager[Runnable]]  # how fixed-point code is run for its check


@dataclass(frozen=True)
class Request:
    source: RuleBase  # as it was trained
    data: Array | None  # real rows to check on
    stem: str
    weights: str
    min_agreement: float
    extras: Extras
    compiler: str | None  # without one, C is only built

    @cached_property
    def small(self) -> RuleBase:
        return simplify(self.source)

    def reference(self) -> tuple[Reference, Change | None]:
        reference, change = reference_for(self.source, self.small, self.weights, self.data)
        if change is not None:
            change.require_agreement(self.min_agreement, f"{self.weights} weights keep", "use wider ones")
        return reference, change


class Checked(NamedTuple):
    content: bytes | str | CCode
    precision: Precision
    parity: Parity | None  # None where answers are only meant to be near, or could not be run
    change: Change | None
    interface: Interface | None = None  # of code
    notes: Sequence[str] = ()


def _first_right_onnx(rule_base: RuleBase, reference: Reference, weights: str) -> tuple[bytes, Precision, Parity]:
    ladder = list(precisions(rule_base, weights))
    for precision in ladder:
        scores = torch_scores(reference.rule_base, self_test_rows(as_stored(rule_base, precision)))
        metadata = {"weight_type": weights, "probe_scores": selftest.stored_scores(scores)}
        content = build_onnx(rule_base, precision, metadata)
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


def _onnx(request: Request) -> Checked:
    reference, change = request.reference()
    return Checked(*_first_right_onnx(request.small, reference, request.weights), change)


def _float_choices(
    rule_base: RuleBase, ladder: list[Precision], earlier: Interface | None
) -> Iterator[tuple[Precision, Array]]:
    """Types, and offsets for the caller to take off. What firmware passes already comes first."""
    no_offsets, weights = np.zeros(rule_base.raw_inputs.n_columns), ladder[0].weights

    def in_float(offsets: Array) -> list[tuple[Precision, Array]]:
        choices = precisions(less_offsets(rule_base, offsets), weights) if offsets.any() else ()
        return [(precision, offsets) for precision in choices if precision.input == "float32"]

    if earlier is not None and earlier.input_type == "double":
        yield from ((replace(precision, input="float64"), no_offsets) for precision in ladder)
    if earlier is not None and earlier.input_type == "float":
        inputs = rule_base.raw_inputs
        _, theirs = units_of(earlier, inputs.column_names)
        yield from in_float(np.nan_to_num(theirs) * (inputs.is_read & inputs.holds_numbers))
    # Where raw values would need double, values less an offset may not.
    is_wide = [(each.input if rule_base.front_end is None else each.scaling) == "float64" for each in ladder]
    yield from ((precision, no_offsets) for precision in ladder[: is_wide.index(True)])
    yield from in_float(float_offsets(rule_base))
    yield from ((precision, no_offsets) for precision in ladder[is_wide.index(True) :])


def _float_c(request: Request) -> Checked:
    (reference, change), small, extras = request.reference(), request.small, request.extras
    ladder = list(precisions(small, request.weights))
    if request.compiler is None:  # the types that ONNX needs are then the best evidence
        ladder = ladder[ladder.index(_first_right_onnx(small, reference, request.weights)[1]) :]
    for precision, offsets in _float_choices(small, ladder, extras.earlier):
        code = build_c(small, precision, request.stem, extras, offsets)
        if request.compiler is None:
            return Checked(code, precision, None, change, code.interface)
        with compiled(code, small, request.compiler, extras.self_test) as executable:
            parity = reference.check(executable.results, goes_row_by_row=True)
            if not parity.failed_rows and executable.self_test() == 0:
                return Checked(code, precision, parity, change, code.interface)
    require(parity.failed_rows, "the C code fails its own self-test; nothing was written")
    raise TskEdgeError(f"{disagreement('the C code', parity)}; nothing was written")


def _eight_bits_will_do(request: Request) -> bool:
    """Whether no probability or prediction would move by anything that matters, on probes or on real rows."""
    small, outputs = request.small, request.small.outputs
    if not is_forest(small):
        return False
    rounded, rows = eight_bit(small), [probe_groups(small)[0], *([] if request.data is None else [request.data])]
    most = _NEGLIGIBLE_PROBABILITY if outputs.classes else _NEGLIGIBLE_SHARE * outputs.link.gain
    return all((np.abs(rounded.values(X) - small.values(X)) <= most).all() for X in rows)


def _near_limit(running: Runnable, start: Start) -> Change:
    """No made-up signal comes near a detector's limit, so the probes are then features, for its modes alone."""
    if running.rule_base.front_end is None:
        return measure_near_limit(running.rule_base, running.results)
    modes = replace(running.rule_base, front_end=None)
    with start(build_fixed(modes, running.code.stem, Extras()), modes) as of_modes:
        return measure_near_limit(modes, of_modes.results)


def _measured_fixed(request: Request, extras: Extras, start: Start | None) -> tuple[CCode, Change | None]:
    """The code, and how its answers differ from the source model's, with the rounding of the input."""
    choices = {"in_eight_bits": _eight_bits_will_do(request), "may_unroll": request.small.card.max_flash is None}
    build = partial(build_fixed, request.small, request.stem, extras, **choices)
    code, source = build(), request.source
    if start is None:
        require(not extras.self_test, "a fixed-point self-test needs a C compiler (cc, gcc or clang) on this machine")
        return code, None
    if request.data is None and not source.is_detector:  # made-up windows can lie far out, where saturating is right
        source = within_reach(source)
    with start(code, request.small) as running:
        change = measure_change(source, running.results, request.data)
        if source.is_detector:
            change = replace(change, near_limit=_near_limit(running, start))
        if extras.self_test and isinstance(running, Executable):
            code = build(test_checksum=running.self_test())
    return code, change


def _checked_fixed(request: Request, start: Start | None) -> tuple[CCode, Change | None]:
    least, small = request.min_agreement, request.small
    code, change = _measured_fixed(request, request.extras, start)
    if request.extras.earlier and change and change.least_agreement < least:
        code, change = _measured_fixed(request, replace(request.extras, keeps_units=False), start)
    coarse = coarse_channel(small)  # probes would not show what that does
    require(
        coarse is None or request.data is not None or not least,
        f"16-bit samples may be too coarse: {coarse}; give --data to measure what that changes",
    )
    if change is not None:
        change.require_agreement(least, "fixed point keeps", f"{coarse}: use float C" if coarse else "use float C")
    return code, change


def _fixed_c(request: Request) -> Checked:
    def start(code: CCode, rule_base: RuleBase) -> AbstractContextManager[Runnable]:
        assert request.compiler is not None
        return compiled(code, rule_base, request.compiler, has_self_test=f"{code.prefix}_self_test(" in code.header)

    (code, change), small = _checked_fixed(request, start if request.compiler else None), request.small
    # An estimator cannot see a Pipeline's imputer, nor a front end that is not the very step before it.
    budget = small.card.max_flash
    if budget is not None and (flash := build_fixed(small, "model", Extras()).on_arm.flash) > budget:
        warnings.warn(
            f"the model may take {flash:,} bytes of flash, and max_flash was {budget:,}; unless it was edited, "
            "put Windows or Lags right before the estimator, and use its impute= in place of an imputer",
            stacklevel=4,
        )
    return Checked(code, code.precision, None, change, code.interface)


def _micropython(request: Request) -> Checked:
    text_of = cache(partial(module_text, name=request.stem))
    code, change = _checked_fixed(
        replace(request, stem=STEM), lambda code, rule_base: nullcontext(Imported(code, rule_base, text_of(code)))
    )
    usage = f"Copy it to the board and `import {request.stem}`. Its first lines show how to call it."
    return Checked(text_of(code), code.precision, None, change, read_interface(text_of(code)), [usage])


def _rules(request: Request) -> Checked:
    text = rules_text(request.source)
    with without_warnings():
        written, _ = read_rules(text, "the export")
    parity = Parity()
    for X, scores in Reference(request.source, request.data).groups:
        parity += compare(request.source, X, scores, written.outputs.results(written.values(X)))
    require(not parity.failed_rows, f"{disagreement('the text', parity)}; nothing was written")
    return Checked(text.encode(errors="backslashreplace"), _OF_A_TEXT, parity, None)


def _fis(request: Request) -> Checked:
    text = fis_text(request.source, request.stem)
    check_fis(text, request.source, request.data)
    return Checked(text.encode(), _OF_A_TEXT, None, None, notes=fis_notes(request.source))


class ExportTarget(NamedTuple):
    name: str
    formats: dict[str, type[Destination]]
    arithmetic: str
    options: tuple[str, ...]  # that it can do
    needs: str  # what a user gives to get it
    export: Callable[[Request], Checked]

    @property
    def needs_compiler(self) -> bool:
        return self.formats == _C


_C: dict[str, type[Destination]] = {"c": CFiles, "arduino": ArduinoLibrary}
TARGETS = [
    ExportTarget("float C", _C, "float", ("--weights", "--self-test", "--learn"), "--format c or arduino", _float_c),
    ExportTarget(
        "fixed point", _C, FIXED, ("--self-test", "--float-wrapper", "--learn"), "--arithmetic fixed", _fixed_c
    ),
    ExportTarget("ONNX", {"onnx": OnnxFile}, "float", ("--weights",), "--format onnx", _onnx),
    ExportTarget("MicroPython", {"micropython": PythonModule}, FIXED, (), "--format micropython", _micropython),
    ExportTarget("a .rules file", {"rules": TextFile}, "float", (), "--format rules", _rules),
    ExportTarget("a .fis file", {"fis": TextFile}, "float", (), "--format fis", _fis),
]


def target_for(format: str, arithmetic: str | None, options: dict[str, str]) -> ExportTarget:
    """With no arithmetic, the format's first. `options` has those that were given, each with its name in a message."""
    able = [target for target in TARGETS if arithmetic in (None, target.arithmetic)]
    require(able, f"arithmetic must be 'float' or 'fixed', not {arithmetic!r}")
    target = next((target for target in able if format in target.formats), None)
    if target is None:
        formats = [name for target in able for name in target.formats]
        raise TskEdgeError(f"--arithmetic {arithmetic} needs --format {' or '.join(formats)}")
    for option, wording in options.items():
        other = next(other for other in TARGETS if option in other.options)
        advice = "" if other.formats == target.formats and other.arithmetic == "float" else f", and needs {other.needs}"
        require(option in target.options, f"{target.name} cannot do {wording}; {other.name} can{advice}")
    return target
