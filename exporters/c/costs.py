"""What code takes on a microcontroller at -Os, with the library routines that it calls.

Each step notes the items that it adds and how often they run. costs.csv has the price of each, which
tests/costs.py fits to the linkers and the emulators. tests/exporters/test_costs.py holds other models to them.
"""

import csv
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

_AVR_CONSTANTS, _AVR_ARRAY = 60_000, 32_767  # bytes: what most AVRs can address, and what avr-gcc allows

Work = Counter[str]  # how often each item runs


class Price(NamedTuple):
    instructions: float  # on a Cortex-M0+, each time that it runs
    most_instructions: float  # the same at its slowest, for fixed point
    arm_flash: float  # a Cortex-M4F for float code, and a Cortex-M0+ for fixed point
    avr_flash: float
    stack: float  # on either, besides the arrays


class Needs(NamedTuple):
    """Upper bounds, in bytes."""

    flash: int
    stack: int


@cache
def prices() -> dict[str, Price]:
    lines = files("tsk_edge.exporters.c").joinpath("costs.csv").read_text(encoding="ascii").splitlines()
    return {item: Price(*map(float, numbers)) for item, *numbers in csv.reader(lines[1:])}


def price_of(work: Work, price: str) -> float:
    return sum(runs * getattr(prices()[item], price) for item, runs in work.items())


def count(values: Any) -> int:
    """Of those that are not zero."""
    return int(np.count_nonzero(values))


class Tally:
    def __init__(self) -> None:
        self.copies: Counter[str] = Counter()  # of each item in the code
        self.runs: Counter[str] = Counter()  # for one answer with its flag
        self.most_runs: Counter[str] = Counter()  # for any input
        self.steps: list[Work] = []  # the parts of those runs between which a window's work can pause
        self.table_bytes = self.largest_table = 0
        self._arrays: Counter[str] = Counter()

    def add(self, item: str, runs: float = 0, n_inline: int = 0, most: float | None = None) -> None:
        """Unless it is inline, its code stands in the file once, however often it is asked for."""
        self.copies[item] = self.copies[item] + n_inline if n_inline else 1
        self.runs[item] += round(runs)
        self.most_runs[item] += round(runs if most is None else most)

    def add_step(self, work: Work) -> None:
        self.steps.append(work)
        for item, runs in work.items():
            self.copies[item] = self.copies[item] or 1
            self.runs[item] += runs
            self.most_runs[item] += runs

    @contextmanager
    def set_aside(self) -> Iterator[Work]:
        """What runs within is not counted, but given, for `add_step`."""
        counted, self.runs, self.most_runs = (self.runs, self.most_runs), Counter(), Counter()
        yield self.runs
        self.runs, self.most_runs = counted

    def add_table(self, n_bytes: int) -> None:
        self.table_bytes += n_bytes
        self.largest_table = max(self.largest_table, n_bytes)

    def add_array(self, n_bytes: int, stage: str = "") -> None:
        """On the stack: during one stage of the program, or else throughout."""
        self._arrays[stage] += n_bytes

    @property
    def array_bytes(self) -> int:
        return self._arrays[""] + max((size for stage, size in self._arrays.items() if stage), default=0)

    @property
    def fits_avr(self) -> bool:
        return self.table_bytes <= _AVR_CONSTANTS and self.largest_table <= _AVR_ARRAY

    def total(self, price: str) -> int:
        counts = {"instructions": self.runs, "most_instructions": self.most_runs}.get(price, self.copies)
        return round(price_of(counts, price))

    def needs(self, core: str) -> Needs:
        """`core` is "arm" or "avr"."""
        return Needs(self.table_bytes + self.total(f"{core}_flash"), self.array_bytes + self.total("stack"))
