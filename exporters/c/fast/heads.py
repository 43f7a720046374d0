"""The constants of heads.c: Gaussian sets under the product, in heads, as in MHTSK. Exponents are to base 2."""

from collections.abc import Mapping

import numpy as np

from tsk_edge.exporters.c.parameters import add_consequents, add_reader, add_steepness, steepness
from tsk_edge.exporters.c.text import Source
from tsk_edge.exporters.shapes import is_gaussian_product_in_heads
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array

_MOST_SUMS = 512  # numbers on the stack for one block of heads


def applies(rule_base: RuleBase) -> bool:
    return is_gaussian_product_in_heads(rule_base)


def _block_size(sums_per_head: int) -> int:
    for size in (64, 32, 16, 8):
        if size * sums_per_head <= _MOST_SUMS:
            return size
    return 4


def add_kernel(source: Source, rule_base: RuleBase, arrays: Mapping[str, Array], real: str) -> int:
    """Returns how many numbers the kernel keeps on the stack."""
    antecedents = rule_base.antecedents
    n_heads, head_size = antecedents.features.shape
    per_head = rule_base.n_rules // n_heads
    sums_per_head = per_head * (rule_base.outputs.size + 2) + 1
    block = min(n_heads, _block_size(sums_per_head))

    def lay_out(values: Array) -> Array:
        """Blocks x head size x the head's vectors x heads of the block."""
        by_head = values.reshape(n_heads, -1, head_size)
        padded = np.pad(by_head, [(0, -n_heads % block), (0, 0), (0, 0)], mode="edge")
        return padded.reshape(-1, block, *by_head.shape[1:]).transpose(0, 3, 2, 1)

    source.define("N_HEADS", n_heads)
    source.define("PER_HEAD", per_head)
    source.define("HEAD_SIZE", head_size)
    source.define("BLOCK", block)
    rule_offsets = np.log2(antecedents.counts)
    if antecedents.spreads.size == 1:  # (z - centre)^2 is then multiplied out, and centre^2 is known now
        shared_steepness = steepness(antecedents.spreads).item()
        rule_offsets += shared_steepness * (antecedents.centres.astype(float) ** 2).sum(axis=1)
        source.define("ONE_SPREAD", 1)
        source.number("SHARED_STEEPNESS", shared_steepness, real)
    else:
        source.define("ONE_SPREAD", 0)
        source.number("SHARED_STEEPNESS", 1.0, real)
        add_steepness(source, lay_out(arrays["spreads"]), real)
    source.array("rule_offsets", rule_offsets.astype(real))
    source.array("features", lay_out(arrays["features"]))
    add_reader(source, "centre", lay_out(arrays["centres"]))
    add_consequents(source, arrays, lay_out)
    source.include("fast/heads.c")
    return block * sums_per_head
