"""The whole module: the public part from its template, and all that this needs of the C."""

import re
import textwrap
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cache, partial
from importlib.resources import files

import jinja2
import numpy as np

from tsk_edge.errors import require
from tsk_edge.exporters.c.code import CCode, half_widths, title_of
from tsk_edge.exporters.c.source import Table
from tsk_edge.exporters.c.text import WIDTH
from tsk_edge.exporters.micropython.c_program import CProgram
from tsk_edge.exporters.micropython.statements import Statements, class_name
from tsk_edge.exporters.micropython.tidy import one_liners, tidied
from tsk_edge.rulebase.names import OTHER_WORDS

STEM = "model"  # of the C, whose public functions the template calls
_TYPE_CODES = {"int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i"}
_INDENT = "    "
_LONGEST_TABLE = 60_000  # MicroPython counts its stack in 16 bits, and silently spoils a list of over 65,535


def _escaped(text: object) -> str:
    """Printable ASCII, so that no name can end a line."""
    return str(text).encode("unicode_escape").decode()


def _quoted(text: object) -> str:
    return '"' + _escaped(text).replace('"', '\\"') + '"'


def _fraction(number: float) -> tuple[int, int]:
    """Units are round in decimal."""
    return Fraction(f"{number:.15g}").as_integer_ratio()


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("tsk_edge.exporters.micropython", "."),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"escaped": _escaped, "quoted": _quoted, "fraction": _fraction, "tuple": tuple}


def _filled(text: str, margin: str = _INDENT) -> list[str]:
    return textwrap.wrap(text, WIDTH, initial_indent=margin, subsequent_indent=margin, break_on_hyphens=False)


def _table(table: Table) -> str:
    """Flat, with each rule's text above its numbers."""
    require(
        table.values.size <= _LONGEST_TABLE, f"MicroPython cannot do a table of over {_LONGEST_TABLE:,} numbers; C can"
    )
    start, values = f'_{table.name.upper()} = array("{_TYPE_CODES[table.values.dtype.name]}", [', table.values
    if table.counts is None and len(line := f"{start}{', '.join(map(str, values.ravel()[:WIDTH]))}])") <= WIDTH:
        return line
    parts = [values] if table.counts is None else np.split(values, table.counts.cumsum()[:-1])
    lines = [start]
    for rule, part in enumerate(parts):
        for text in () if table.counts is None else table.source.rule_texts[rule]:
            lines += _filled(_escaped(text), f"{_INDENT}# ")
        lines += _filled("".join(f"{number}, " for number in part.ravel().tolist()))
    return "\n".join([*lines, "])"])


@cache
def _library() -> dict[str, str]:
    """Each takes the place of C's function of that name, where C drops bits or where Python has a quicker way."""
    text = files("tsk_edge.exporters.micropython").joinpath("library.py.txt").read_text(encoding="ascii")
    return {re.findall(r"^def (\w+)", part, re.M)[0]: part for part in text.strip().split("\n\n\n")}


def _private_names(code: str) -> set[str]:
    return set(re.findall(r"\b_\w+", re.sub(r"#.*|COMMENT_.*", "", code)))


def _used(definitions: Mapping[str, Callable[[], str]], needed: set[str]) -> dict[str, str]:
    """The texts of those that are needed, directly or not. `needed` gains what they use, which C defines earlier."""
    texts: dict[str, str] = {}
    for name in reversed(list(definitions)):
        if name in needed:
            texts = {name: definitions[name]()} | texts
            needed |= _private_names(texts[name])
    return texts


def _functions(writer: Statements, needed: set[str]) -> dict[str, str]:
    library = {name: partial(str, text) for name, text in _library().items()}  # they call no other
    literal = library | {f"_{name}": partial(writer.function, name) for name in writer.program.functions} | library
    _used(literal, set(needed))  # only after this is it known, for every call, which pointers take an offset
    texts = _used(literal, set(needed))
    inline = one_liners(texts.values())
    return _used({name: library.get(name, partial(tidied, text, inline)) for name, text in texts.items()}, needed)


def _private_part(code: CCode, needed: set[str]) -> tuple[str, str]:
    """The constants, which MicroPython must meet before their first use, and the rest."""
    tables = code.parts.tables
    program = CProgram(code.texts().declarations + code.parts.body(with_tables=False)[0])
    writer = Statements(program, {name: table.values.shape[-1] for name, table in tables.items()})
    functions = _functions(writer, needed).values()
    classes = _used({class_name(name): partial(writer.struct, name) for name in program.structs}, needed).values()
    constants = _used({f"_{name}": partial(writer.constant, name) for name in program.constants}, needed).values()
    numbers = "\n".join(_table(table) for name, table in tables.items() if f"_{name.upper()}" in needed)
    return "\n".join(map(tidied, constants)), "\n\n\n".join(filter(None, [numbers, *map(tidied, classes), *functions]))


def module_text(code: CCode, name: str) -> str:
    """`code` is fixed-point C with the stem STEM, and `name` is what a program imports."""
    rule_base = code.parts.program.rule_base
    parts = _TEMPLATES.get_template("module.py.jinja").make_module(
        {"name": name, "title": title_of(rule_base), "code": code, "rule_base": rule_base}
        | {"half_widths": half_widths(rule_base.outputs, code.output_units), "other_words": OTHER_WORDS}
    )
    public = parts.functions()  # type: ignore[attr-defined]
    constants, private = _private_part(code, _private_names(public))
    return parts.whole(constants, private, public)  # type: ignore[attr-defined]
