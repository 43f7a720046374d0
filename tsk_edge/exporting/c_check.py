"""Builds C code, and runs it on this machine against torch. Without a compiler it is only built."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.exporters.c.code import CCode, Extras
from tsk_edge.exporters.c.fixed.model import build_fixed
from tsk_edge.exporters.c.fixed.numbers import MOST_REACH
from tsk_edge.exporters.c.fixed.units import Units, output_units
from tsk_edge.exporters.c.interface import Interface, units_of
from tsk_edge.exporters.c.model import build_c
from tsk_edge.exporters.c.offsets import float_offsets, less_offsets
from tsk_edge.exporters.precision import Precision, precisions
from tsk_edge.exporting.c_compile import Program, compiled, results_of
from tsk_edge.exporting.check import Change, Reference, disagreement, measure_change
from tsk_edge.rulebase import Outputs, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import NOVELTY
from tsk_edge.rulebase.outputs import Results
from tsk_edge.runtimes.parity import Parity


def _with_offsets_first(
    rule_base: RuleBase, ladder: list[Precision], earlier: Interface | None
) -> Iterator[tuple[Precision, Array]]:
    """Those that firmware takes off already, if any. Where raw values would need double, values less one may not."""
    offsets, choices = float_offsets(rule_base), []
    if earlier is not None and earlier.input_type == "float":
        _, theirs = units_of(earlier, rule_base.raw_inputs.column_names)
        choices.append(np.nan_to_num(theirs) * (rule_base.raw_inputs.is_read & _is_number(rule_base)))
    if (ladder[0].input if rule_base.front_end is None else ladder[0].scaling) == "float64":
        choices.append(offsets)
    for chosen in filter(np.any, choices):
        for precision in precisions(less_offsets(rule_base, chosen), ladder[0].weights):
            if precision.input == "float32":
                yield precision, chosen
    for precision in ladder:
        yield precision, np.zeros_like(offsets)


def _float_results(program: Program, outputs: Outputs, X: Array) -> Results:
    table = program.answers(X - program.code.input_offsets)
    return results_of(table, table[:, 3:], outputs)


def checked_float(
    rule_base: RuleBase, reference: Reference, ladder: list[Precision], stem: str, extras: Extras, compiler: str | None
) -> tuple[CCode, Parity | None]:
    """In the first of these types that gives torch's answers."""
    for precision, offsets in _with_offsets_first(rule_base, ladder, extras.earlier):
        code = build_c(rule_base, precision, stem, extras, offsets)
        if compiler is None:
            return code, None
        with compiled(code, compiler, extras.self_test) as program:
            parity = reference.check(partial(_float_results, program, rule_base.outputs))
            if not parity.failed_rows and program.self_test() == 0:
                return code, parity
    require(parity.failed_rows, "the C code fails its own self-test; nothing was written")
    raise TskEdgeError(f"{disagreement('the C code', parity)}; nothing was written")


def _fixed_results(program: Program, rule_base: RuleBase, X: Array) -> Results:
    code, outputs = program.code, rule_base.outputs
    X = np.where(np.isin(X, rule_base.raw_inputs.marker_values) & _is_number(rule_base), np.nan, X)
    table = program.answers(Units(code.input_steps, code.input_offsets, code.precision.input).integers(X))
    units = output_units(outputs)
    if code.interface.output_units:
        steps, offsets = np.array(code.interface.output_units).T
        units = replace(units, steps=steps, offsets=offsets)
    results = results_of(table, units.values(table[:, 3:]), outputs)
    del results[NOVELTY]  # there is only the flag
    return results


def _is_number(rule_base: RuleBase) -> Array:
    return ~np.isin(np.arange(rule_base.raw_inputs.n_columns), list(rule_base.raw_inputs.categories))


def measured_fixed(
    source: RuleBase, simplified: RuleBase, data: Array | None, stem: str, extras: Extras, compiler: str | None
) -> tuple[CCode, Change | None]:
    """The code, and how its answers differ from the source model's, with the rounding of the input."""
    code = build_fixed(simplified, stem, extras)
    if compiler is None:
        require(not extras.self_test, "a fixed-point self-test needs a C compiler (cc, gcc or clang) on this machine")
        return code, None
    if data is None:  # made-up windows can give features far past any real row's, where saturating is right
        source = replace(source, inputs=replace(source.inputs, reach=min(source.inputs.reach, MOST_REACH)))
    with compiled(code, compiler, extras.self_test) as program:
        change = measure_change(source, partial(_fixed_results, program, simplified), data)
        return build_fixed(simplified, stem, extras, program.self_test()) if extras.self_test else code, change
