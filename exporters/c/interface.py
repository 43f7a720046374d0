"""What firmware relies on: the columns, their units and codes, and the outputs.

It is read from a header's own macros, so the same code serves the header being written and the one that it replaces.
"""

import re
import zlib
from dataclasses import dataclass, field, replace

import numpy as np

from tsk_edge.errors import listing
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.names import Category

MOST = (1 << 30) - 1  # of any integer in fixed point
_ENTRY = re.compile(r"^    (?:/\* .*? \*/ )?(.*), \\$", re.M)
_CODED_WORD = re.compile(r'\{(\d+), (".*")\}')


@dataclass(frozen=True, eq=False)
class Units:
    """A number n that the caller passes or gets stands for offset + n * step. In float code, each step is 1."""

    steps: Array
    offsets: Array
    dtype: str

    @property
    def missing(self) -> int:
        return int(np.iinfo(self.dtype).min)

    @property
    def most(self) -> int:
        return min(MOST, int(np.iinfo(self.dtype).max))

    def integers(self, values: Array) -> Array:
        """Along the last axis. What is too large saturates, and what is not finite is missing."""
        with np.errstate(over="ignore"):
            units = np.round((values - self.offsets) / self.steps).clip(-self.most, self.most)
        return np.where(np.isfinite(values), units, self.missing).astype(self.dtype)

    def values(self, integers: Array) -> Array:
        return np.where(integers == self.missing, np.nan, self.offsets + integers * self.steps)


@dataclass(frozen=True)
class Column:
    name: str
    step: float
    offset: float
    words: Category
    is_read: bool


@dataclass(frozen=True)
class Interface:
    input_type: str
    columns: list[Column]
    output_names: list[str]
    output_units: list[tuple[float, float]]  # each one's step and offset
    layout: tuple[str | None, ...]  # the outputs' type and number, the window and the rate
    number: int = field(default=0, repr=False)  # by which firmware says what it was written for
    is_demanded: bool = field(default=False, repr=False)  # whether firmware must say so

    @property
    def is_fixed(self) -> bool:
        return self.input_type.startswith("int")

    @property
    def literal(self) -> str:
        return f"0x{self.number:08x}ul"

    def column(self, name: str) -> Column | None:
        return next((column for column in self.columns if column.name == name), None)

    def changes_from(self, old: "Interface") -> list[str]:
        """What firmware that was written for `old` would now get wrong. More words in a category harm nothing."""
        if [column.name for column in self.columns] != [column.name for column in old.columns]:
            return ["the columns"]
        pairs = [(now, then) for now, then in zip(self.columns, old.columns, strict=True) if now.is_read]
        known = [(now, then) for now, then in pairs if then.is_read]
        by_column = {
            "the units of": [now.name for now, then in known if (now.step, now.offset) != (then.step, then.offset)],
            "the codes of": [
                now.name
                for now, then in known
                if not then.words.items() <= now.words.items() or (now.words and not then.words)
            ],
            "the need for": [now.name for now, then in pairs if not then.is_read],
        }
        others = {
            "the input's type": self.input_type != old.input_type,
            "the classes or targets": self.output_names != old.output_names,
            "the outputs' units": self.output_units != old.output_units,
            "the outputs' type, the window or the rate": any(
                then is not None and now != then for now, then in zip(self.layout, old.layout, strict=True)
            ),
        }
        changes = [f"{what} {listing(names, 3)}" for what, names in by_column.items() if names]
        return changes + [what for what, differs in others.items() if differs]

    def is_a_later_version_of(self, old: "Interface") -> bool:
        """Rather than another model, or another arithmetic, under the same name."""
        names, old_names = ({column.name for column in each.columns} for each in (self, old))
        are_alike = names == old_names or ("x1" not in names and not names.isdisjoint(old_names))
        return are_alike and self.is_fixed == old.is_fixed

    def following(self, old: "Interface | None") -> "Interface":
        """It keeps the old number while old firmware stays right. If not, firmware must give the new one."""
        if old is None or not self.is_a_later_version_of(old):
            return self
        if self.changes_from(old):
            return replace(self, is_demanded=True)
        return replace(self, number=old.number, is_demanded=old.is_demanded)


def _text(literal: str) -> str:
    return re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), literal[1:-1].encode()).decode(errors="replace")


def read_interface(header: str, prefix: str) -> Interface | None:
    """None for text that is no whole header of ours."""
    header, macro = header.replace("\r\n", "\n"), prefix.upper()
    lists = dict(re.findall(rf"^#define {macro}_(\w+) \{{ \\\n(.*?)^\}}", header, re.M | re.S))
    values = dict(re.findall(rf"^#define {macro}_(\w+) ([\w.+-]+)", header, re.M))
    types = {role: name for name, role in re.findall(rf"^typedef (\w+) {prefix}_(\w+)_t;", header, re.M)}
    read = re.search(r"may hold any (?:valid )?value: (.*?)\*/", header)

    def entries(*names: str) -> list[str]:
        return [entry for name in names for entry in _ENTRY.findall(lists.get(name, ""))]

    try:
        n_columns = int(values.get("N_CHANNELS") or values["N_FEATURES"])
        names = list(map(_text, entries("FEATURE_NAMES", "CHANNEL_NAMES"))) or [f"x{n + 1}" for n in range(n_columns)]
        steps, offsets = entries("INPUT_STEPS") or ["1"] * n_columns, entries("INPUT_OFFSETS") or ["0"] * n_columns
        places_read = set(range(n_columns) if read is None else map(int, re.findall(r"\d+", read[1])))
        columns = []
        for place, (name, step, offset) in enumerate(zip(names, steps, offsets, strict=True)):
            words = {int(code): _text(word) for code, word in _CODED_WORD.findall(lists.get(f"CATEGORY_{place}", ""))}
            columns.append(Column(name, float(step), float(offset), words, place in places_read))
        units = zip(map(float, entries("OUTPUT_STEPS")), map(float, entries("OUTPUT_OFFSETS")), strict=True)
        layout = types["output"], values["N_OUTPUTS"], values.get("WINDOW"), values.get("RATE_HZ")
        interface = Interface(types["input"], columns, entries("CLASS_NAMES", "TARGET_NAMES"), list(units), layout)
        number = (
            int(values["INTERFACE"].removesuffix("ul"), 16)
            if "INTERFACE" in values
            else zlib.crc32(repr(interface).encode())
        )
    except (KeyError, ValueError):
        return None
    return replace(interface, number=number, is_demanded=f"#if !defined({macro}_WRITTEN_FOR)" in header)


def _codes_like(words: Category, old: Category) -> dict[int, int]:
    """From each word's own code to the old one. A new word gets one that no other had, and a number keeps its own."""
    old_codes, codes = {word: code for code, word in old.items()}, {}
    for code, word in words.items():
        if word in old_codes:
            codes[code] = old_codes[word]
        elif word == str(code) and code not in old:
            codes[code] = code
    first_free = max([*old, *codes.values()]) + 1
    return codes | {code: new for new, code in enumerate(sorted(set(words) - set(codes)), first_free)}


def with_codes_of(old: Interface, rule_base: RuleBase, X: Array | None) -> tuple[RuleBase, Array | None]:
    """The same model, and rows, with the old header's codes. An ordered category's codes are its ranks, and stay."""
    inputs = rule_base.inputs
    if inputs.levels is None:
        return rule_base, X
    X = None if X is None else X.copy()
    categories, levels = dict(inputs.categories), inputs.levels.copy()
    fill = None if inputs.fill is None else inputs.fill.copy()
    for column, words in inputs.categories.items():
        earlier, features = old.column(inputs.column_names[column]), inputs.sources == column
        if earlier is None or not earlier.words or inputs.is_numeric[features].any():
            continue
        codes = _codes_like(words, earlier.words)
        categories[column] = dict(sorted((codes[code], word) for code, word in words.items()))
        for values, places in ((levels, features), (fill, features), (X, (slice(None), column))):
            if values is not None:
                values[places] = [codes.get(code, code) for code in values[places].tolist()]
    return replace(rule_base, inputs=replace(inputs, categories=categories, levels=levels, fill=fill)), X


def units_of(old: Interface, names: tuple[str, ...]) -> Array:
    """2 x these columns: the old steps and offsets, or NaN for a column that was not read."""
    units = {column.name: (column.step, column.offset) for column in old.columns if column.is_read}
    return np.array([units.get(name, (np.nan, np.nan)) for name in names]).T
