"""Each family's constants, laid out as its kernel in c/ reads them. Exponents are to base 2."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from tsk_edge.exporters.c_text import Source, c_number
from tsk_edge.rulebase import Heads, RuleBase, Yager
from tsk_edge.rulebase.antecedents import strength_floor
from tsk_edge.rulebase.arrays import Array

_HALF_LOG2_E = 0.5 * math.log2(math.e)
_YAGER_BLOCK, _YAGER_LANES = 256, 32
_HEAD_BLOCK_SUMS = 512  # numbers on the stack for one block of heads


def _lookup(out: Source, macro: str, name: str, values: Array) -> None:
    out.array(name, values)
    out.define(f"{macro}(i)", f"from_half({name}[i])" if values.dtype == np.float16 else f"((real){name}[i])")


def _parameters(out: Source, arrays: Mapping[str, Array], real: str, lay_out: Callable[[Array], Array]) -> None:
    _lookup(out, "CENTRE", "centres", lay_out(arrays["centres"]))
    _lookup(out, "WEIGHT", "weights", lay_out(arrays["weights"]))
    out.array("biases", arrays["biases"])
    if "weight_steps" in arrays:
        _lookup(out, "STEP", "weight_steps", arrays["weight_steps"])
    else:
        out.define("STEP(i)", 1)
    spreads = arrays["spreads"]
    if spreads.shape == (1, 1, 1):
        return
    if spreads.dtype == np.float32 and real == "float32":
        _lookup(out, "STEEPNESS", "steepness", lay_out((-_HALF_LOG2_E / spreads.astype(float) ** 2).astype(np.float32)))
    else:
        _lookup(out, "SPREAD", "spreads", lay_out(spreads))
        out.define("STEEPNESS(i)", f"({c_number(-_HALF_LOG2_E, real)} / (SPREAD(i) * SPREAD(i)))")


def _misfit(k: float | None, real: str) -> str:
    """One less the membership, 1 - k^-gap, where the gap is one less the Gaussian bell."""
    if k is None:
        return "(gap)"
    gaps = np.linspace(1e-6, 1, 1000)
    exact = -np.expm1(-math.log(k) * gaps)
    for degree in range(1, 9) if real == "float32" else ():  # a short polynomial is faster than a power, where one fits
        fit = np.polynomial.Chebyshev.interpolate(lambda x: -np.expm1(-math.log(k) * x) / x, degree, [0, 1])
        if np.abs(gaps * fit(gaps) - exact).max() < 1e-7 * exact[-1]:
            terms = [c_number(c, real) for c in fit.convert(kind=np.polynomial.Polynomial).coef.astype(float)]
            return "((gap) * (" + " + (gap) * (".join(terms) + ")" * (degree + 2)
    return f"(1 - power_of_two({c_number(-math.log2(k), real)} * (gap)))"


def yager_constants(out: Source, model: RuleBase, rules: Yager, arrays: Mapping[str, Array], real: str) -> int:
    """Returns how many numbers the kernel keeps on the stack."""
    block = min(model.rule_size, _YAGER_BLOCK)
    lanes = _YAGER_LANES if model.rule_size >= 2 * _YAGER_LANES else 1
    out.define("N_RULES", model.n_rules)
    out.define("BLOCK", block)
    out.define("LANES", lanes)
    out.number("LAMBDA", rules.lam, real)
    out.number("STRENGTH_FLOOR", strength_floor(rules.k), real)
    out.define("MISFIT(gap)", _misfit(rules.k, real))
    _parameters(out, arrays, real, lambda values: values)
    if "counts" in arrays:
        _lookup(out, "COUNT", "counts", arrays["counts"])
    else:
        out.define("COUNT(i)", 1)
    return block + 2 * lanes


def heads_constants(out: Source, model: RuleBase, heads: Heads, arrays: Mapping[str, Array], real: str) -> int:
    """Returns how many numbers the kernel keeps on the stack."""
    n_heads, per_head, size = heads.centres.shape
    sums_per_head = per_head * (model.output.size + 2) + 1
    block = min(n_heads, next((n for n in (64, 32, 16, 8) if n * sums_per_head <= _HEAD_BLOCK_SUMS), 4))

    def lay_out(values: Array) -> Array:
        """Blocks x head size x the head's vectors x heads of the block."""
        padded = np.pad(values.reshape(n_heads, -1, size), [(0, -n_heads % block), (0, 0), (0, 0)], mode="edge")
        return padded.reshape(-1, block, *padded.shape[1:]).transpose(0, 3, 2, 1)

    one_spread = heads.spreads.size == 1
    steepness = -_HALF_LOG2_E / heads.spreads.item() ** 2 if one_spread else 1.0
    offsets = np.log2(heads.counts) + one_spread * steepness * (heads.centres.astype(float) ** 2).sum(axis=2)
    for name, value in {"N_HEADS": n_heads, "PER_HEAD": per_head, "HEAD_SIZE": size, "BLOCK": block}.items():
        out.define(name, value)
    out.define("ONE_SPREAD", int(one_spread))
    out.number("SHARED_STEEPNESS", steepness, real)
    out.array("features", lay_out(arrays["features"]))
    out.array("rule_offsets", offsets.astype(real))
    _parameters(out, arrays, real, lay_out)
    return block * sums_per_head
