"""The number types of an export: of its input, of its arithmetic and of its stored weights."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.storage import arrays_of, metadata_of, restore

WEIGHT_TYPES = ("float32", "float16", "int8")
MIN_AGREEMENT = 0.99  # the share of answers that narrow weights or fixed point must keep
FIXED = "fixed"  # as an arithmetic
ARITHMETICS = ("float", FIXED)
# With their suffixes. The command line lists them without loading torch, which targets.py needs.
FORMATS = {"onnx": ".onnx", "c": ".c", "arduino": ".zip", "micropython": ".py", "rules": ".rules", "fis": ".fis"}
TEXT_FORMATS = "rules", "fis"
BOARDS = {"uno": (32_256, 2048), "mega": (253_952, 8192), "32-bit": None}  # an AVR's bytes of flash and of RAM
_CANCELLING_WEIGHTS = 250


@dataclass(frozen=True)
class Precision:
    input: str
    arithmetic: str
    output: str
    weights: str

    @property
    def scaling(self) -> str:
        """Inputs are scaled before they are narrowed."""
        return "float64" if "float64" in (self.input, self.arithmetic) else "float32"

    def of(self, role: str) -> str:
        """The type of a program's array."""
        return self.arithmetic if role == "feature" else getattr(self, role)

    @property
    def link(self) -> str:
        """Scores go through the link before they are narrowed."""
        return "float64" if "float64" in (self.arithmetic, self.output) else "float32"


def cancelling_weights(rule_base: RuleBase) -> float:
    """The largest sum of a rule's weights, in the target's ranges. Probabilities hardly show how that is rounded."""
    return 0.0 if rule_base.outputs.classes else float(np.abs(rule_base.consequents.weights).sum(axis=2).max())


def precisions(rule_base: RuleBase, weights: str) -> Iterator[Precision]:
    """From the fastest to the most exact. An export takes the first that gives torch's answers."""
    output = "float32" if rule_base.outputs.fits_float32 else "float64"
    raw = rule_base.raw_inputs
    can_be_probed = rule_base.front_end is None or raw.ranges_known  # or no probe is like the real rows
    inputs_fit = rule_base.inputs.fits_float32 and raw.fits_float32
    # Large weights cancel on spectra. The rounding of their sum then nears the tolerance, and probes may pass by luck.
    if can_be_probed and cancelling_weights(rule_base) <= _CANCELLING_WEIGHTS:
        yield Precision("float32" if inputs_fit else "float64", "float32", output, weights)
    if can_be_probed and inputs_fit:
        yield Precision("float32", "float64", output, weights)
    yield Precision("float64", "float64", output, weights)


def _narrow_weights(weights: Array, dtype: str) -> dict[str, Array]:
    """Weights as multiples of one step for each rule and output."""
    largest = np.abs(weights).max(axis=2, keepdims=True)
    steps = (np.where(largest > 1e-30, largest, 1) / (127 if dtype == "int8" else 1)).astype(np.float32)
    multiples = weights / steps
    return {"weights": (multiples.round() if dtype == "int8" else multiples).astype(dtype), "weight_steps": steps}


def smallest_integers(values: Array, may_be_unsigned: bool = False) -> Array:
    for dtype in ("uint8", "int8", "uint16", "int16", "int32") if may_be_unsigned else ("int8", "int16", "int32"):
        if np.iinfo(dtype).min <= values.min() and values.max() <= np.iinfo(dtype).max:
            return values.astype(dtype)
    return values


def stored_arrays(rule_base: RuleBase, precision: Precision) -> dict[str, Array]:
    """The rule base's arrays in the types that a file holds them in."""
    arrays = arrays_of(rule_base)
    for name, values in arrays.items():
        if values.dtype == np.int64:
            arrays[name] = smallest_integers(values)
        elif values.dtype == np.float64:
            largest = np.finfo(precision.input).max
            arrays[name] = values.clip(-largest, largest).astype(precision.input)
    if precision.weights != "float32":
        arrays |= _narrow_weights(rule_base.consequents.weights, precision.weights)
    if precision.weights != "float32" and "centres" in arrays:  # written sets keep their corners where they are
        arrays["centres"] = arrays["centres"].clip(-6e4, 6e4).astype(np.float16)
        sizes = np.abs(arrays["spreads"]).clip(np.finfo(np.float16).smallest_subnormal, 6e4)
        arrays["spreads"] = np.copysign(sizes, arrays["spreads"]).astype(np.float16)
    return arrays


def as_stored(rule_base: RuleBase, precision: Precision) -> RuleBase:
    """The model that a file really holds."""
    return restore(metadata_of(rule_base), stored_arrays(rule_base, precision))


def narrowed(rule_base: RuleBase, weights: str) -> RuleBase:
    """The model with its weights rounded to this type, and nothing else changed."""
    return as_stored(rule_base, Precision("float64", "float64", "float64", weights))
