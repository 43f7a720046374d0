"""A C file in the making: templates for the steps, the tables that they read, and what they need of the library."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import numpy as np

from tsk_edge.exporters.c.costs import Tally, Work
from tsk_edge.exporters.c.frames import Frames
from tsk_edge.exporters.c.text import C_TYPES, WIDTH, c_number, c_string, c_table
from tsk_edge.exporters.precision import FIXED, smallest_integers
from tsk_edge.exporters.program import Program, Step, Values
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("tsk_edge.exporters.c"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    auto_reload=False,
)
TEMPLATES.filters |= {"quoted": c_string, "number": c_number, "plain": "{:g}".format}

_DEFINED_NAME = re.compile(r"^(?:static [^(]*?(\w+)\(|#define (\w+)[ (]|(?:typedef .*|}) (\w+);)", re.M)
_TERMS_IN_A_COMMENT = 5
_SHARED = "observing", "shared", "slices", "events", "tasks", "stream", "detector", "why"  # in neither dialect's folder
_TYPEDEFS = {"real": "real", "input_t": "input", "signal_t": "signal"}  # for the libraries
_TYPE_NAMES = {"scaling": "signal", "arithmetic": "real"}  # in the templates, where they are not the roles


class Table:
    """Constant numbers. A template calls it with indices, and gets the C that reads that entry.

    It is declared once something reads it. An axis of length 1 takes no index, so a single number is a literal; and
    0, 1, 2, ... is the index itself. `keeps_axes` is for a function whose parameters would then go unused.
    With `counts`, each rule has so many entries along the first axis, and its text stands above them.
    """

    def __init__(
        self, source: "Source", name: str, values: Array, counts: Array | None = None, keeps_axes: bool = False
    ) -> None:
        self.source, self.wanted_name, self.counts = source, name, counts
        self.is_indexed = [
            size > 1 or keeps_axes or (axis == 0 and counts is not None) for axis, size in enumerate(values.shape)
        ]
        self.is_identity = values.dtype == np.int64 and sum(self.is_indexed) == 1 and not keeps_axes
        self.is_identity &= np.array_equal(values.ravel(), np.arange(values.size))
        values = smallest_integers(values, may_be_unsigned=True) if values.dtype in (np.int64, bool) else values
        self.values = np.ascontiguousarray(values).reshape(np.compress(self.is_indexed, values.shape).astype(int))

    @cached_property
    def name(self) -> str:
        return self.source.declare(self)

    def __str__(self) -> str:
        comments = () if self.counts is None else self.source.rule_texts
        return c_table(self.name, self.values, comments, self.counts)

    def __call__(self, *indices: object) -> str:
        used = [index for index, is_used in zip(indices, self.is_indexed, strict=True) if is_used]
        if not used:
            literal = c_number(self.values.item(), self.values.dtype.name)
            return f"({literal})" if literal.startswith("-") else literal
        if self.is_identity:
            return str(used[0])
        read = f"READ({self.name}, {''.join(f'[{index}]' for index in used)})"
        return f"from_half({read})" if self.values.dtype == np.float16 else read


@cache
def _library(name: str) -> list[str]:
    text = files("tsk_edge.exporters.c").joinpath("library", f"{name}.c").read_text(encoding="ascii")
    return text.strip().split("\n\n")


def _words(code: str) -> set[str]:
    return set(re.findall(r"\w+", re.sub(r"/\*.*?\*/", "", code, flags=re.S)))


def _needed(definitions: list[str], words: set[str]) -> list[str]:
    """Those that code with these words uses, directly or not. `words` gains theirs."""
    needed: list[str] = []
    for definition in reversed(definitions):
        if not words.isdisjoint(name for names in _DEFINED_NAME.findall(definition) for name in names):
            needed.insert(0, definition)
            words |= _words(definition)
    return needed


def _joined(paragraphs: list[str]) -> str:
    """A blank line parts them, but not one-liners."""
    text = ""
    for paragraph, following in zip(paragraphs, [*paragraphs[1:], ""], strict=True):
        text += paragraph + ("\n\n" if "\n" in paragraph + following else "\n")
    return text


class Dialect(NamedTuple):
    """What sets float and fixed-point code apart, besides their steps."""

    folder: str  # of its templates
    types: Mapping[str, str]  # for each role of an array
    libraries: Sequence[str]
    names: Mapping[str, Any]  # that every template knows


class Source:
    def __init__(self, dialect: Dialect, program: Program, original: RuleBase) -> None:
        """`original` is the model in the user's own units, with the same rules as the program."""
        self.dialect, self.program, self.original = dialect, program, original
        types = {_TYPE_NAMES.get(role, role): C_TYPES[dtype] for role, dtype in dialect.types.items()}
        read = program.features[-1].kind if len(program.features) == 1 else "read_features"
        row = f"{dialect.names['prefix']}_clip_t" if program.rule_base.takes_clips else types["input"]  # x points to it
        self.names = {**types, "read": read, "row": row, **dialect.names}
        self.names |= {"is_fixed": dialect.folder == FIXED, "is_detector": program.rule_base.is_detector}
        self.frames: Frames | None = None  # where the features are slices
        self.runs_of_a_frame: Counter[str] = Counter()
        self.work_of_steps: dict[str, Work] = {}  # at most, by their kinds
        self.n_work_numbers = 0  # in the struct that a window's tasks work with
        self.tally = Tally()
        self.why_tally = Tally()  # of a detector's `why`, which the linker drops unless it is called
        self.rule_order: Array = np.arange(original.n_rules)  # as `firing` and the tables have them
        self.sizes: dict[str, int] = {}
        self.tables: dict[str, Table] = {}
        self._paragraphs: list[list[Table] | list[str]] = []
        self._new_tables: list[Table] = []
        self._words: set[str] = set()
        self._templates: dict[str, Any] = {}

    @cached_property
    def rule_texts(self) -> list[list[str]]:
        rules, texts = self.original.rules(), []
        for rule in self.rule_order:
            first, *others = rules.consequents(rule, _TERMS_IN_A_COMMENT)
            texts.append([f"Rule {rule + 1}: IF {rules.condition(rule)}", f"THEN {first}", *others])
        return texts

    def table(self, name: str, values: Array, by_rule: bool = False, keeps_axes: bool = False) -> Table:
        """With `by_rule`, each rule's text stands above its numbers."""
        return Table(self, name, values, np.ones(len(values), int) if by_rule else None, keeps_axes)

    def declare(self, table: Table) -> str:
        """Returns its name, which is that of an earlier table with the same contents, if there is one."""
        for name, other in self.tables.items():
            is_same = other.values.dtype == table.values.dtype and np.array_equal(other.values, table.values)
            if is_same and table.counts is None:
                return name
        name = table.wanted_name + (str(len(self.tables)) if table.wanted_name in self.tables else "")
        self.tables[name] = table
        self._new_tables.append(table)
        self.tally.add_table(table.values.nbytes)
        self.tally.add(f"{self.dialect.folder} table", n_inline=1)  # the code that reads it
        return name

    def add(self, path: str, **values: Any) -> None:
        """Renders "TEMPLATE.MACRO", after the tables that it reads. Arrays among the values become tables."""
        template, macro = path.split(".")
        if template not in self._templates:
            file = f"{template}.c.jinja" if template in _SHARED else f"{self.dialect.folder}/{template}.c.jinja"
            self._templates[template] = TEMPLATES.get_template(file).make_module(self.names)
        tables = {name: self.table(name, array) for name, array in values.items() if isinstance(array, np.ndarray)}
        code = getattr(self._templates[template], macro)(**values | tables).strip()
        self._paragraphs += [self._new_tables, [code]]
        self._new_tables = []
        self._words |= _words(code)
        self.tally.add(f"{self.dialect.folder} {macro}")

    def spend(self, runs: float, *items: str, most: float | None = None) -> None:
        """Each of these items of costs.csv runs so many times for a usual answer with its flag, and `most` for any."""
        for item in items:
            self.tally.add(f"{self.dialect.folder} {item}", runs, most=most)

    def spend_in_loop(self, runs: float, most: int, *items: str) -> None:
        """In a loop that may be unrolled, and then has a copy for each turn."""
        for item in items:
            if self.names["unrolled"]:
                self.tally.add(f"{self.dialect.folder} unrolled {item}", runs, most=most, n_inline=most)
            else:
                self.spend(runs, item, most=most)

    @contextmanager
    def for_each_frame(self, n_frames: int) -> Iterator[None]:
        """What is spent within is spent for each."""
        usual, most = self.tally.runs.copy(), self.tally.most_runs.copy()
        yield
        self.runs_of_a_frame = self.tally.runs - usual
        for runs, before in ((self.tally.runs, usual), (self.tally.most_runs, most)):
            runs.update({item: (n_frames - 1) * count for item, count in (runs - before).items()})

    @contextmanager
    def for_why(self) -> Iterator[None]:
        """What is added within is counted apart."""
        counted, self.tally = self.tally, self.why_tally
        yield
        self.tally = counted

    def add_array(self, size: int, role: str, stage: str = "") -> None:
        self.tally.add_array(size * np.dtype(self.dialect.types[role]).itemsize, stage)

    def type_of(self, array: Values) -> str:
        return C_TYPES[self.dialect.types[array.role]]

    def function_of(self, step: Step[Any]) -> str:
        return f"{step.kind}{step.place + 1 if step.place else ''}"

    def call_of(self, step: Step[Any]) -> tuple[str, str]:
        """The step's function and its arguments."""
        arrays = [*step.reads, *([] if step.gives is None else [step.gives])]
        return self.function_of(step), ", ".join(dict.fromkeys(array.name for array in arrays))

    def add_steps(self, steps: Sequence[Step[Any]], emitters: Mapping[str, Callable[..., None]]) -> None:
        for step in steps:
            before = self.tally.most_runs.copy()
            emitters[step.kind](self, step)
            self.work_of_steps[step.kind] = self.tally.most_runs - before

    def body(self, with_tables: bool = True) -> tuple[str, set[str]]:
        """All that follows the includes, and the words in it."""
        words = set(self._words)
        typedefs = [f"typedef {self.names[known]} {name};" for name, known in _TYPEDEFS.items()]
        library = _needed([*typedefs, *(part for name in self.dialect.libraries for part in _library(name))], words)
        sizes = [f"{name} = {size}" for name, size in self.sizes.items() if name in words]
        enum = f"enum {{ {', '.join(sizes)} }};"
        if len(enum) > WIDTH:
            half = len(sizes) // 2
            enum = f"enum {{ {', '.join(sizes[:half])} }};\nenum {{ {', '.join(sizes[half:])} }};"
        kept = [parts for parts in self._paragraphs if parts and (with_tables or isinstance(parts[0], str))]
        paragraphs = ["\n".join(map(str, parts)) for parts in kept]
        return _joined([enum, *library, *paragraphs]), words
