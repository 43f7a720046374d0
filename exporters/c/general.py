"""Rules with any mix of sets and operators, in float C. A set that several rules share is worked out once."""

from typing import NamedTuple, cast

import numpy as np

from tsk_edge.exporters.c.forest import usual_rows
from tsk_edge.exporters.c.ops import FloatOps, spend
from tsk_edge.exporters.c.rules import real_number
from tsk_edge.exporters.c.source import Source
from tsk_edge.exporters.program import Step
from tsk_edge.formulas import logic
from tsk_edge.formulas.logic import FAINT, FIRES, Sides
from tsk_edge.formulas.numpy_ops import NUMPY
from tsk_edge.formulas.ops import Value
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import NOVELTY_REACH
from tsk_edge.rulebase.logic import GeneralAntecedents
from tsk_edge.rulebase.premises import BELL, GAUSSIAN

_STRAIGHT, _GAUSSIAN, _BELL = range(3)


class DistinctSets(NamedTuple):
    """In the order of their kinds, and within those, of their negations. Padding is a set without sides."""

    kinds: Array
    is_negated: Array
    features: Array
    numbers: Array  # 4 x sets: the `Sides` of a straight one, and else its points
    of_rules: Array  # rules x conditions

    @classmethod
    def of(cls, antecedents: GeneralAntecedents) -> "DistinctSets":
        points = antecedents.columns_of_points
        kinds = np.select([antecedents.has_shape(GAUSSIAN), antecedents.has_shape(BELL)], [_GAUSSIAN, _BELL], _STRAIGHT)
        numbers = np.where(antecedents.is_smooth, points, antecedents.sides(NUMPY, points))
        conditions = np.stack([kinds, antecedents.is_negated, antecedents.rule_features, *numbers]).reshape(7, -1)
        sets, places = np.unique(conditions, axis=1, return_inverse=True)
        return cls(sets[0].astype(int), sets[1] > 0, sets[2].astype(int), sets[3:], places.reshape(kinds.shape))

    def usual_memberships(self, rule_base: RuleBase, chosen: Array) -> Array:
        """Usual rows x these straight sets, before any NOT."""
        read = usual_rows(rule_base)[:, self.features[chosen]]
        return logic.straight(NUMPY, read, Sides(*self.numbers[:, chosen])).clip(min=0)


class _Loop(NamedTuple):
    """Over the sets of one kind."""

    first: int
    size: int
    statements: list[str]
    log_membership: str


def times_fired(antecedents: GeneralAntecedents) -> int:
    """For an answer with its flag, which works the strengths out again to see whether any rule fires."""
    return 2 if antecedents.can_be_idle else 1


def add_rule_loop(source: Source, antecedents: GeneralAntecedents, sets: DistinctSets) -> dict[str, object]:
    """The sizes and the costs of joining the memberships, and what its template needs."""
    source.sizes["N_SETS"] = len(sets.kinds)
    source.add_array(len(sets.kinds), "arithmetic")
    source.spend(times_fired(antecedents) * sets.of_rules.size, "general_strengths")
    is_or = antecedents.is_or
    return {"sets": sets.of_rules, "or_rules": is_or if is_or.any() else None, "operators": antecedents.operators}


def _loop(source: Source, sets: DistinctSets, members: Array, n_times: int) -> _Loop:
    kind, is_negated = sets.kinds[members[0]], sets.is_negated[members[0]]
    ops = FloatOps(source, "arithmetic", n_times * len(members))

    def numbers(*names: str) -> list[Value]:
        columns = zip(names, sets.numbers[:, members].astype(ops.dtype), strict=False)
        return [ops.value(source.table(name, values)("k")) for name, values in columns]

    value = ops.value(f"z[{source.table('set_features', sets.features[members])('k')}]")
    if kind == _STRAIGHT:
        membership = logic.straight(ops, value, Sides(*numbers("starts", "rises", "ends", "falls")))
        membership = ops.named("membership", ops.at_most(1 - membership, 1.0) if is_negated else membership)
        log = logic.log_of_straight(ops, membership)
        usual = sets.usual_memberships(source.program.rule_base, members)
        ops.runs = round(
            ops.runs * np.mean((1 - usual if is_negated else usual) > FAINT)
        )  # the others need no logarithm
        ops.runs = max(1, ops.runs)
    else:
        centre, width, *slope = numbers("centres", "widths", *["slopes"] * int(kind == _BELL))
        distance = ops.named("distance", (value - centre) / width)
        if kind == _BELL:
            log = logic.log_of_odds(ops, ops.named("log_odds", logic.bell_odds(ops, distance, *slope)))
        else:
            log = logic.log_gaussian(ops, distance)
        log = logic.log_not(ops, log) if is_negated else log
    source.tally.add(f"float {'straight' if kind == _STRAIGHT else 'smooth'} set", n_times * len(members), n_inline=1)
    return _Loop(int(members[0]), len(members), ops.statements, ops.finished(log))


def fire_general(source: Source, step: Step[RuleBase]) -> None:
    antecedents = cast(GeneralAntecedents, step.part.antecedents)
    sets, n_times, n_rules = DistinctSets.of(antecedents), times_fired(antecedents), antecedents.n_rules
    groups = 2 * sets.kinds + sets.is_negated
    loops = [_loop(source, sets, np.flatnonzero(groups == group), n_times) for group in np.unique(groups)]
    n_joins, n_ors, either = n_times * (antecedents.n_conditions - 1), int(antecedents.is_or.sum()), None
    if n_ors and antecedents.operators.or_ == "probabilistic":
        ops = FloatOps(source, "arithmetic", n_joins * n_ors)
        either = ops.finished(logic.log_either(ops, ops.value("greater"), ops.value("lesser")))
    spend(source, n_joins * n_ors, "compare compare" if either else "compare")
    spend(source, n_joins * (n_rules - n_ors), "add" if antecedents.operators.and_ == "product" else "compare")
    log_weights = antecedents.log_weights.astype(source.dialect.types["arithmetic"])
    spend(source, n_times * n_rules * bool(log_weights.any()), "add")
    source.add(
        "general.general_strengths",
        loops=loops,
        either=either,
        log_weights=log_weights if log_weights.any() else None,
        **add_rule_loop(source, antecedents, sets),
    )
    if antecedents.can_be_idle:
        source.add("general.any_fires", fires=real_number(source, FIRES))
    source.add("general.fire_general", is_sum=antecedents.operators.is_sum, can_be_idle=antecedents.can_be_idle)
    spend(
        source,
        n_rules,
        "multiply power compare" if antecedents.operators.is_sum else "compare add multiply power add divide",
    )


def no_rule_fires(source: Source, step: Step[RuleBase]) -> None:
    inputs = step.part.inputs
    source.add(
        "general.no_rule_fires", reach=real_number(source, inputs.reach) if inputs.reach < NOVELTY_REACH else None
    )
    source.add_array(step.part.n_rules + inputs.n_features, "arithmetic", "novelty")
    spend(source, inputs.n_features * (inputs.reach < NOVELTY_REACH), "compare compare")
