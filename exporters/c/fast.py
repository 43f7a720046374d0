"""The numbers of the tuned float kernels. Their exponents are to base 2."""

import math
from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from tsk_edge.exporters.c.costs import count
from tsk_edge.exporters.c.forest import add_walk, forest_in, terms_of, visits
from tsk_edge.exporters.c.ops import spend, spend_on_sum
from tsk_edge.exporters.c.rules import consequent_tables, real_number, spend_on_reading
from tsk_edge.exporters.c.source import Source
from tsk_edge.exporters.program import Step
from tsk_edge.formulas.aggregations import Yager
from tsk_edge.formulas.memberships import CompositeExponential
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array

LOG2_E = math.log2(math.e)
_LANES, _YAGER_BLOCK = 32, 256
_MOST_DEGREE = 8
_MOST_SUMS = 512  # numbers on the stack for one block of heads


class _Bits(NamedTuple):
    """A float type, seen as an unsigned integer."""

    type: str
    minus_infinity: str


_BITS = {"float32": _Bits("uint32_t", "0xff800000u"), "float64": _Bits("uint64_t", "0xfff0000000000000u")}


def fire_forest(source: Source, step: Step[RuleBase]) -> None:
    forest, n_met = forest_in(step.part), visits(step.part).splits.sum()
    thresholds = forest.centres.astype(source.names["stored"]["centres"].dtype)
    add_walk(source, thresholds=thresholds, slopes=(1 / forest.widths).astype(source.dialect.types["arithmetic"]))
    spend_on_reading(source, thresholds, n_met)
    spend(source, len(thresholds), "compare")
    spend(source, n_met, "add multiply add compare compare multiply add")


def mix_forest(source: Source, step: Step[RuleBase]) -> None:
    rule_base, stored, first_output = step.part, source.names["stored"], int(step.part.has_one_equation)
    weights, biases = stored["weights"][:, first_output:], stored["biases"][:, first_output:]
    terms = terms_of(source, rule_base.consequents.rule_features, weights.transpose(0, 2, 1), biases)
    fires, real = visits(rule_base).rules * biases.shape[1], source.dialect.types["arithmetic"]
    n_products, steps = round(fires @ terms.counts), stored.get("weight_steps")
    source.add(
        "forest.mix_forest",
        first_output=first_output,
        sum_type=spend_on_sum(source, n_products, terms.counts.max(), real),
        weight_steps=None if steps is None else steps[source.rule_order, first_output:, 0],
        **terms.values,
    )
    source.add_array(2 * biases.shape[1], "arithmetic", "answer")
    source.spend(n_products, "mix_forest")
    spend_on_reading(source, weights, n_products)
    spend(source, rule_base.n_rules, "compare")
    spend(source, n_products, "multiply")
    spend(source, fires.sum(), "multiply add" + " add" * bool(n_products) + " multiply" * (steps is not None))


def mix_dense_scores(source: Source, step: Step[RuleBase]) -> None:
    consequents = step.part.consequents
    source.sizes["LANES"] = _LANES
    source.add("fast.mix_dense_scores", n_left=consequents.n_terms % _LANES, **consequent_tables(source, step.part))
    source.add_array(_LANES, "arithmetic", "answer")
    source.spend(count(consequents.weights), "mix_dense_scores")
    spend(source, count(consequents.weights) + _LANES * consequents.biases.size, "add")


def _steepness(spreads: Array) -> Array:
    """A Gaussian is 2^(steepness * offset^2)."""
    return -0.5 * LOG2_E / spreads.astype(float) ** 2


def _steepness_reader(source: Source, spreads: Array) -> Callable[..., str]:
    if spreads.dtype == np.float32 and source.dialect.types["arithmetic"] == "float32":
        return source.table("steepnesses", _steepness(spreads).astype(np.float32))
    # Working it out on the way keeps narrow spreads narrow, and double arithmetic exact.
    table, at_one = source.table("spreads", spreads), real_number(source, _steepness(np.ones(1)).item())
    spend_on_reading(source, spreads)
    spend(source, spreads.size, "multiply divide")
    return lambda *indices: f"({at_one} / squared_real({table(*indices)}))"


def _misfit_polynomial(k: float) -> list[float]:
    """The coefficients of the shortest p for which gap * p(gap) is 1 - k^-gap in float32. Empty if none is short."""

    def exact(gap: Array) -> Array:
        return -np.expm1(-math.log(k) * gap)

    gaps = np.linspace(1e-6, 1, 1000)
    for degree in range(1, _MOST_DEGREE + 1):
        fit = np.polynomial.Chebyshev.interpolate(lambda gap: exact(gap) / gap, degree, [0, 1])
        if np.abs(gaps * fit(gaps) - exact(gaps)).max() < 1e-7 * exact(gaps)[-1]:
            return fit.convert(kind=np.polynomial.Polynomial).coef.astype(float).tolist()
    return []


def _misfit(source: Source, k: float, runs: int) -> str:
    """One less the membership, from `gap`, which is one less the Gaussian. A short polynomial beats a power."""
    coefficients = _misfit_polynomial(k) if source.dialect.types["arithmetic"] == "float32" else []
    spend(source, runs, len(coefficients) * "multiply add " or "multiply power add")
    if not coefficients:
        return f"1 - falling_power({real_number(source, math.log2(k))} * gap)"
    horner = real_number(source, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        horner = f"({real_number(source, coefficient)} + gap * {horner})"
    return f"gap * {horner}"


def fire_yager(source: Source, step: Step[RuleBase]) -> None:
    antecedents, stored = step.part.antecedents, source.names["stored"]
    membership, yager = cast(CompositeExponential, antecedents.membership), cast(Yager, antecedents.aggregation)
    n_conditions, n_sets = antecedents.n_conditions, antecedents.centres.size
    block, n_parts = min(n_conditions, _YAGER_BLOCK), _LANES if n_conditions >= 2 * _LANES else 1
    source.sizes |= {"BLOCK": block, "N_PARTS": n_parts}
    source.add(
        "fast.fire_yager",
        misfit=_misfit(source, membership.k, n_sets),
        bits=_BITS[source.dialect.types["arithmetic"]],
        exponent=real_number(source, yager.lambda_),
        floor=real_number(source, yager.strength_floor),
        centres=stored["centres"],
        steepness=_steepness_reader(source, np.broadcast_to(stored["spreads"], antecedents.centres.shape)),
        counts=stored.get("counts"),
    )
    source.add_array(block + n_parts, "arithmetic", "answer")
    source.spend(n_sets, "fire_yager")
    spend_on_reading(source, stored["centres"])
    spend(source, n_sets, "add multiply multiply power add log add multiply power add")
    spend(source, antecedents.n_rules, "log divide power power divide" + n_parts * " add multiply")


def score_heads(source: Source, step: Step[RuleBase]) -> None:
    rule_base, antecedents, stored = step.part, step.part.antecedents, source.names["stored"]
    n_heads, head_size = antecedents.features.shape
    per_head = rule_base.n_rules // n_heads
    sums_per_head = per_head * (rule_base.outputs.size + 2) + 1
    block = min(n_heads, next((size for size in (64, 32, 16, 8) if size * sums_per_head <= _MOST_SUMS), 4))

    def laid_out(values: Array) -> Array:
        """(Blocks x head size) x the head's vectors x heads of the block."""
        by_head = values.reshape(n_heads, -1, head_size)
        padded = np.pad(by_head, [(0, -n_heads % block), (0, 0), (0, 0)], mode="edge")
        by_block = padded.reshape(-1, block, *by_head.shape[1:]).transpose(0, 3, 2, 1)
        return by_block.reshape(-1, *by_block.shape[2:])

    centres, weights, rule_offsets = (
        laid_out(stored["centres"]),
        laid_out(stored["weights"]),
        np.log2(antecedents.counts),
    )
    has_one_spread = antecedents.spreads.size == 1
    if has_one_spread:  # (z - centre)^2 is then multiplied out, and centre^2 is known now
        rule_offsets += _steepness(antecedents.spreads).item() * (antecedents.centres.astype(float) ** 2).sum(axis=1)
    source.sizes |= {"PER_HEAD": per_head, "HEAD_SIZE": head_size, "BLOCK": block}
    source.add(
        "fast.score_heads",
        shared_steepness=real_number(source, _steepness(antecedents.spreads).item()) if has_one_spread else None,
        steepness=None if has_one_spread else _steepness_reader(source, laid_out(stored["spreads"])),
        features=laid_out(antecedents.features),
        centres=centres,
        rule_offsets=rule_offsets.astype(source.dialect.types["arithmetic"]),
        weights=weights,
        weight_steps=stored["weight_steps"][..., 0] if "weight_steps" in stored else None,
        biases=source.table("biases", stored["biases"], by_rule=True),
    )
    source.add_array(block * (sums_per_head + 1), "arithmetic", "answer")
    source.spend(centres.size + weights.size, "score_heads")
    spend_on_reading(source, centres)
    spend_on_reading(source, weights)
    spend(source, centres.size + weights.size + centres.size / per_head * has_one_spread, "multiply add")
    spend(source, centres.size * (not has_one_spread), "multiply add")
    spend(source, rule_base.n_rules, "multiply multiply power compare" + 5 * " add")
    spend(source, stored["biases"].size, "multiply add add")
