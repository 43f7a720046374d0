"""The rules' numbers as C: an array in the stored type, and a function that reads it as a `real`."""

from collections.abc import Callable, Mapping

import numpy as np

from tsk_edge.exporters.c.text import Source, c_number
from tsk_edge.exporters.precision import smallest_integers
from tsk_edge.rulebase import Inputs, RuleBase, heads
from tsk_edge.rulebase.arrays import Array

Layout = Callable[[Array], Array]  # puts an array whose first axis is the rules in the order that a kernel reads it


def add_constant_reader(source: Source, name: str, expression: str) -> None:
    source.function(f"inline real {name}_at(size_t i)", ["(void)i;", f"return {expression};"])


def add_reader(source: Source, name: str, values: Array) -> None:
    """Adds the array NAMEs and the function NAME_at. A single value stands for every index."""
    source.array(f"{name}s", values)
    element = f"{name}s[0]" if values.size == 1 else f"{name}s[i]"
    expression = f"from_half({element})" if values.dtype == np.float16 else f"(real){element}"
    if values.size == 1:
        add_constant_reader(source, name, expression)
    else:
        source.function(f"inline real {name}_at(size_t i)", [f"return {expression};"])


def add_feature_reader(
    source: Source, rule_base: RuleBase, name: str, features: Array, listed_for: str | None = None
) -> None:
    """Adds the function NAME, which gives the feature that a rule's condition or term j reads.

    `listed_for` names an earlier reader of the very same features, whose list it shares.
    """
    n_heads, width = features.shape
    per_head, array = rule_base.n_rules // n_heads, f"{listed_for or name}s"
    if heads.reads_all(features, rule_base.inputs.n_features):
        body = ["(void)rule;", "return j;"]
    else:
        if listed_for is None:
            source.array(array, smallest_integers(features))
        head = "0 * rule" if n_heads == 1 else f"rule / {per_head}"
        body = [f"return (size_t){array}[{head} * {width} + j];"]
    source.function(f"inline size_t {name}(size_t rule, size_t j)", body)


def add_markers(source: Source, name: str, inputs: Inputs, offsets: Array, dtype: str) -> None:
    """Adds N_NAMES, and NAME(m, column): a mark for "missing", as it arrives less the column's offset."""
    markers, macro = np.array(inputs.marker_values), name.upper()
    source.define(f"N_{macro}S", len(markers))
    if len(markers):
        source.array(f"{name}s", (markers - (offsets[:, None] if offsets.any() else 0)).astype(dtype))
        source.define(f"{macro}(m, column)", f"{name}s[(column) * N_{macro}S + m]" if offsets.any() else f"{name}s[m]")


def add_flags(source: Source, name: str, flags: Array) -> None:
    """Adds the macro NAME(i), which needs no array where no flag is set."""
    source.define(f"{name.upper()}(i)", f"{name}[i]" if flags.any() else 0)
    if flags.any():
        source.array(name, flags.astype(np.int8))


def add_consequents(source: Source, arrays: Mapping[str, Array], lay_out: Layout) -> None:
    """Adds weight_at, and weight_step_at and biases, which go by rule and output."""
    add_reader(source, "weight", lay_out(arrays["weights"]))
    source.array("biases", arrays["biases"])
    if "weight_steps" in arrays:
        add_reader(source, "weight_step", arrays["weight_steps"])
    else:
        add_constant_reader(source, "weight_step", "1")


def add_steepness(source: Source, spreads: Array, real: str) -> None:
    """Adds steepness_at, for kernels that write a Gaussian as 2^(steepness * offset^2)."""
    if spreads.dtype == np.float32 and real == "float32":
        source.array("steepnesses", steepness(spreads).astype(np.float32))
        expression = "steepnesses[i]"
    else:  # working it out on the way keeps narrow spreads narrow, and double arithmetic exact
        add_reader(source, "spread", spreads)
        expression = f"{c_number(float(steepness(np.ones(()))), real)} / (spread_at(i) * spread_at(i))"
    source.function("inline real steepness_at(size_t i)", [f"return {expression};"])


def steepness(spreads: Array) -> Array:
    return -0.5 * np.log2(np.e) / spreads.astype(float) ** 2
