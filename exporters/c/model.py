"""The whole source file of float code."""

from dataclasses import replace

import numpy as np

from tsk_edge.exporters.c import code, fast, features, general, modes, rules, slices
from tsk_edge.exporters.c.code import CCode, Extras, head_of, names_for
from tsk_edge.exporters.c.forest import unrolled_size
from tsk_edge.exporters.c.interface import Units
from tsk_edge.exporters.c.monotone import constraint_tables, spend_on_constraints
from tsk_edge.exporters.c.observing import add_observer
from tsk_edge.exporters.c.offsets import less_offsets
from tsk_edge.exporters.c.ops import spend
from tsk_edge.exporters.c.rules import real_number
from tsk_edge.exporters.c.source import Dialect, Source
from tsk_edge.exporters.c.text import C_TYPES
from tsk_edge.exporters.fast_paths import is_forest, with_fast_paths
from tsk_edge.exporters.precision import Precision, as_stored, stored_arrays
from tsk_edge.exporters.program import ROLES, Program, Step, by_name, lower
from tsk_edge.rulebase import Outputs, RuleBase, heads
from tsk_edge.rulebase.arrays import Array, float32_resolves
from tsk_edge.rulebase.familiarity import DEAD_NOVELTY, NOVELTY_REACH
from tsk_edge.rulebase.learning import MOST_STEPS, Learner
from tsk_edge.runtimes.parity import FAR_SCORE_TOLERANCE

_RAW_REACH = 10  # ranges about its offset, within which a value is taken for a raw one
_MOST_UNROLLED = 1000  # on a 64-bit processor only; longer code gains nothing

# Each adds a function that is named as its step.
EMITTERS = by_name(
    features.lacks_offsets,
    features.check_samples,
    features.window_features,
    slices.slice_features,
    features.linear_map,
    features.row_scale,
    features.scale_columns,
    rules.fire_fully,
    rules.fire_rules,
    general.fire_general,
    rules.mix_scores,
    fast.fire_forest,
    fast.mix_forest,
    fast.fire_yager,
    fast.mix_dense_scores,
    fast.score_heads,
    rules.choose_class,
    rules.rescale_targets,
    rules.outside_ranges,
    rules.telling_blanks,
    code.dead_channels,
    general.no_rule_fires,
    modes.far_from_training,
)


def _refusing_raw_rows(program: Program, offsets: Array) -> Program:
    if not offsets.any():
        return program
    column, shifted = int(np.flatnonzero(offsets)[0]), program.rule_base.raw_inputs
    low, high = (ends[shifted.sources == column][0] for ends in (shifted.low, shifted.high))
    room = min(_RAW_REACH * (high - low), abs(offsets[column]) / 4) + 1e-6 * abs(offsets[column])
    raw = features.RawRange(column, offsets[column] - room, offsets[column] + room)
    if raw.least <= high + room and raw.most >= low - room:  # an earlier export's offset may no longer tell them apart
        return program
    return replace(program, features=(Step("lacks_offsets", raw, program.features[0].reads), *program.features))


def _add_flag(source: Source) -> None:
    reach = source.program.rule_base.inputs.reach
    source.add(
        "rules.flag",
        novelty=code.greatest_novelty(source),
        novelty_reach=real_number(source, NOVELTY_REACH),
        widest_reach=real_number(source, max(reach, NOVELTY_REACH)),
        reach=real_number(source, reach),
    )
    spend(source, source.program.rule_base.inputs.n_features * (reach < NOVELTY_REACH), "compare compare")


def _add_self_test(source: Source, rule_base: RuleBase, precision: Precision) -> None:
    """It allows for last digits, which differ between compilers."""
    low, high = code.usual_ends(rule_base)
    steps = (high - low) / code.TEST_LEVELS
    X = code.add_test_rows(source, low.astype(precision.input), steps.astype(precision.input))
    scores = rule_base.scores(X.astype(np.float64))
    bounds = rule_base.outputs.link.bounds(scores, FAR_SCORE_TOLERANCE * max(1, np.abs(scores).max()))
    least, most = (bound.astype(precision.output) for bound in bounds)
    source.add("rules.self_test", n_rows=len(X), test_least=least, test_most=most)
    source.spend(0, f"{precision.scaling} add", f"{precision.scaling} multiply", f"{precision.output} compare")
    source.add_array(rule_base.outputs.size, "output")


def _add_learning(source: Source, rule_base: RuleBase, precision: Precision) -> None:
    learner, outputs, real = Learner.of(rule_base), rule_base.outputs, precision.arithmetic
    n_steps = rule_base.card.learning_steps or 0  # it goes on at the rate that it had reached
    rates = {"first": learner.first_rate / (1 + n_steps / learner.halving_steps), "last": learner.last_rate}
    rates["halving_steps"] = learner.halving_steps + n_steps
    (fire, mix, link), order = (step.kind for step in source.program.answer), source.rule_order
    features = heads.for_rules(rule_base.consequents.features, rule_base.n_rules, order)
    source.add(
        "learn.learn",
        fire=fire,
        mix=mix,
        link=link,
        reach=real_number(source, rule_base.inputs.reach),
        is_classifier=bool(outputs.classes),
        first_output=learner.first_output,
        rates={name: real_number(source, value) for name, value in rates.items()},
        most_steps=MOST_STEPS,
        error_units=np.atleast_1d(outputs.error_unit).astype(precision.link),
        score_unit=real_number(source, np.mean(outputs.error_unit / outputs.link.gain)),
        head=head_of(features, rule_base.n_rules),
        term_features=features,
        is_term=None if learner.is_term.all() else learner.is_term[order],
        feature_means=learner.means.astype(real),
        feature_scales=learner.scales.astype(real),
        bias_weights=learner.bias_weights[order].astype(real),
        least_norm=learner.least_norm and real_number(source, learner.least_norm),
        counts=source.names["stored"].get("counts"),
        **constraint_tables(source, rule_base, learner),
    )
    spend_on_constraints(source, rule_base, learner)
    source.add_array(2 * outputs.size, "output")
    source.spend(0, *(f"{precision.link} {work}" for work in ("add", "multiply", "divide", "compare")))


def _needs_wide_double(outputs: Outputs, precision: Precision) -> bool:
    """A prediction in a double of 4 bytes will do if that holds it to 1e-4 of its range."""
    offset, gain = outputs.link.offset, outputs.link.gain
    return precision.scaling == "float64" or not np.all(float32_resolves(offset, offset + 10 * gain))


def build_c(original: RuleBase, precision: Precision, stem: str, extras: Extras, offsets: Array) -> CCode:
    """The caller will take `offsets` off the raw columns."""
    shifted = less_offsets(original, offsets) if offsets.any() else original
    rule_base, outputs = as_stored(shifted, precision), original.outputs
    program = _refusing_raw_rows(lower(rule_base), offsets)
    program = with_fast_paths(program, set(EMITTERS) - ({"score_heads"} if extras.learn else set()))  # it needs firing
    program.require_kinds(EMITTERS, "float C")

    names = {"feature": "real", "number": "real", "verdict": "real", "worst": int(DEAD_NOVELTY), "no_answer": "NAN"}
    names |= {"limit": 1, "f": "f" if precision.scaling == "float32" else ""}  # ends the names of libm's functions
    names |= {"unrolled": "UNROLLED " * (is_forest(rule_base) and unrolled_size(rule_base) <= _MOST_UNROLLED)}
    names |= {"observes": rule_base.is_detector and extras.learn}
    numbers = {"stored": stored_arrays(shifted, precision), "offsets": offsets}
    libraries = "common", "bits", C_TYPES[precision.arithmetic], "real"
    types = {role: precision.of(role) for role in (*ROLES, "link")}
    source = Source(Dialect("float", types, libraries, names_for(stem) | names | numbers), program, original)
    reach = NOVELTY_REACH if rule_base.is_detector else rule_base.inputs.reach
    code.add_program(source, EMITTERS, real_number(source, reach))
    if rule_base.is_detector:
        modes.add_float_why(source, "WIDEST_REACH", extras.learn)
    else:
        _add_flag(source)
    if intervals := outputs.all_intervals:
        coverages, half_widths = intervals[0].coverages, np.array([each.half_widths for each in intervals])
        source.add(
            "rules.interval",
            n_coverages=len(coverages),
            coverages=coverages.astype(np.float32),
            half_widths=half_widths.astype(precision.output),
        )
        source.add_array(outputs.size, "output")
    if extras.self_test:
        _add_self_test(source, rule_base, precision)
    if extras.learn and rule_base.is_detector:
        add_observer(source)
    elif extras.learn:
        _add_learning(source, rule_base, precision)
    units = Units(np.ones(len(offsets)), offsets, precision.input)
    output_units = Units(np.ones(outputs.size), np.zeros(outputs.size), precision.output)
    return code.finished(source, precision, (units, output_units), extras, _needs_wide_double(outputs, precision))
