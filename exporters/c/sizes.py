"""Upper bounds for what the code takes at -Os, with the library routines that it calls.

tests/exporters/test_sizes.py holds them to the linkers' figures and to the stack that is really used.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple


class Needs(NamedTuple):
    """In bytes."""

    flash: int
    stack: int


class Part(NamedTuple):
    arm_flash: int  # a Cortex-M4F for float code, and a Cortex-M0+ for fixed point
    avr_flash: int
    stack: int = 0  # of its frames on either, besides the arrays in them


FLOAT_PARTS = {
    "always": Part(2432, 6800, 256),
    "blanks": Part(100, 300),
    "front end": Part(320, 200, 256),
    "window_features": Part(3200, 4200),
    "double numbers": Part(2000, 0),
    "double arithmetic": Part(7500, 0, 128),
    "linear_map": Part(350, 800),
    "row_scale": Part(1500, 1500),
    "stream": Part(300, 500),
    "self-test": Part(200, 500, 64),
    "learning": Part(1000, 2800, 128),
}
FIXED_PARTS = {
    "always": Part(780, 2100, 112),
    "shoulders": Part(310, 1250, 16),
    "gaussians": Part(600, 1050),
    "yager": Part(580, 1800),
    "classes": Part(120, 500),
    "targets": Part(30, 50),
    "novelty": Part(340, 1100),
    "blanks": Part(60, 200),
    "odd inputs": Part(100, 200),
    "stream": Part(280, 750, 48),
    "windows": Part(420, 1100, 36),
    **dict.fromkeys(("mean", "deviation", "minimum", "maximum"), Part(40, 200)),
    **dict.fromkeys(("step", "crossings", "kurtosis"), Part(80, 350)),
    "correlation": Part(80, 350, 28),
    **dict.fromkeys(("rms", "crest"), Part(130, 600)),
    "power": Part(576, 1780, 64),
    "self-test": Part(450, 700, 96),
    "float wrapper": Part(4200, 2000, 64),
}


def needs_of(table: Mapping[str, Part], used: Iterable[str], constants: int, arrays: int) -> tuple[Needs, Needs]:
    """On ARM and on AVR, with these bytes of constants, and of arrays on the stack."""
    arm_flash, avr_flash, frames = map(sum, zip(*(table[name] for name in ("always", *used)), strict=True))
    return Needs(constants + arm_flash, arrays + frames), Needs(constants + avr_flash, arrays + frames)
