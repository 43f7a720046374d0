"""The rules' numbers as C: an array in the stored type, and a function that reads it as a `real`."""

from collections.abc import Callable, Mapping

import numpy as np

from tsk_edge.exporters.c.text import Source, c_number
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
