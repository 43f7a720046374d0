"""Numbers, arrays and users' text as C source."""

import re
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files

import numpy as np

from tsk_edge.rulebase.arrays import Array

C_TYPES = {"float32": "float", "float64": "double", "float16": "uint16_t"} | {
    f"int{n}": f"int{n}_t" for n in (8, 16, 32, 64)
}
_FLASH_READERS = {
    "int8_t": "FROM_FLASH(byte, at)",
    "int16_t": "FROM_FLASH(word, at)",
    "uint16_t": "FROM_FLASH(word, at)",
    "int32_t": "FROM_FLASH(dword, at)",
    "float": "FROM_FLASH(float, at)",
    "double": "__extension__({ double copy; COPY_FROM_FLASH(&copy, at, sizeof copy); copy; })",
}
_AVR_CONSTANTS, _AVR_ARRAY = 60_000, 32_767  # bytes: what most AVRs can address, and what avr-gcc allows
_PER_LINE = 8


def c_number(value: float, dtype: str) -> str:
    return str(np.float32(value)) + "f" if dtype == "float32" else repr(float(value))


def c_string(text: object) -> str:
    """All but plain characters go as octal escapes, so that no name can end a string, a comment or a line."""
    escaped = re.sub(rb"[^A-Za-z0-9 _.,:;()+=<>%-]", lambda m: b"\\%03o" % m[0][0], str(text).encode(errors="replace"))
    return f'"{escaped.decode()}"'


def c_macro(name: str, entries: Iterable[str]) -> str:
    """An initialiser list, which costs nothing unless it is used."""
    return f"#define {name} {{ \\\n" + "".join(f"    {entry}, \\\n" for entry in entries) + "}"


def c_list_macro(name: str, texts: Iterable[object]) -> str:
    return c_macro(name, (f"/* {index} */ {c_string(text)}" for index, text in enumerate(texts)))


def c_column_macro(name: str, values: Array, names: Sequence[str]) -> str:
    pairs = zip(values.tolist(), names, strict=True)
    return c_macro(name, (f"/* {c_string(column)} */ {value!r}" for value, column in pairs))


class _Declaration(str):
    """Of a constant array."""


def _with_reads(code: str, array_types: Mapping[str, str]) -> str:
    """Turns each low[i] into READ(float, low, i), for library/flash.c.

    It is done here for all code, as a read that someone forgot to mark would give wrong numbers on an AVR alone.
    """
    open_brackets: list[bool] = []  # whether each is a constant array's

    def marked(match: re.Match[str]) -> str:
        if match[0] == "]":
            return ")" if open_brackets.pop() else "]"
        open_brackets.append(match[1] in array_types)
        return f"READ({array_types[match[1]]}, {match[1]}, " if open_brackets[-1] else match[0]

    return re.sub(r"(\w*)\[|\]", marked, code)


class Source:
    """A C file in the making, and the bytes that it will take."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.array_types: dict[str, str] = {}
        self.constant_bytes = self.largest_array = 0
        self.used: list[str] = []  # the parts that not every model has, as sizes.py names them

    def add(self, text: str) -> None:
        self.parts.append(text)

    def define(self, name: str, value: object) -> None:
        self.add(f"#define {name} {value}")

    def number(self, name: str, value: float, dtype: str) -> None:
        self.define(name, f"({c_number(value, dtype)})")

    def array(self, name: str, values: Array) -> None:
        flat, dtype = values.ravel(), values.dtype.name
        texts: Sequence[str]
        if dtype in ("float32", "float64"):
            texts = [c_number(value, dtype) for value in flat]
        else:
            texts = [str(value) for value in (flat.view(np.uint16) if dtype == "float16" else flat).tolist()]
        lines = ",\n    ".join(", ".join(texts[at : at + _PER_LINE]) for at in range(0, len(texts), _PER_LINE))
        if C_TYPES[dtype] not in self.array_types.values():
            self.define(f"read_{C_TYPES[dtype]}(at)", _FLASH_READERS[C_TYPES[dtype]])
        self.parts.append(
            _Declaration(f"static const {C_TYPES[dtype]} {name}[{len(flat)}] IN_FLASH = {{\n    {lines}\n}};")
        )
        self.array_types[name] = C_TYPES[dtype]
        self.constant_bytes += values.nbytes + -values.nbytes % 4  # the next array may need aligning
        self.largest_array = max(self.largest_array, values.nbytes)

    def function(self, signature: str, statements: Sequence[str]) -> None:
        body = "".join(f"    {statement}\n" for statement in statements)
        self.add(f"static {signature}\n{{\n{body}}}\n")

    def include(self, path: str, part: str | None = None) -> None:
        """Copies in one of the C files that lie below this folder."""
        self.used += [part] if part else []
        self.add("\n" + files("tsk_edge.exporters.c").joinpath(path).read_text(encoding="ascii"))

    def guard_avr_flash(self) -> bool:
        """Whether an AVR can hold all constants. If not, the compiler says why."""
        fits = self.constant_bytes <= _AVR_CONSTANTS and self.largest_array <= _AVR_ARRAY
        if not fits:
            self.parts.insert(0, '#ifdef __AVR__\n#error "This model has more constants than an AVR can read"\n#endif')
        return fits

    def text(self) -> str:
        return "\n".join(
            part if isinstance(part, _Declaration) else _with_reads(part, self.array_types) for part in self.parts
        )
