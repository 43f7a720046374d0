"""Numbers, tables and users' text as C."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tsk_edge.rulebase.arrays import Array

C_TYPES = {"float32": "float", "float64": "double", "float16": "uint16_t"} | {
    f"{kind}{bits}": f"{kind}{bits}_t" for kind in ("int", "uint") for bits in (8, 16, 32)
}
WIDTH, _INDENT = 120, "    "


def c_number(value: Any, dtype: str) -> str:
    if "int" in dtype:
        return str(int(value))
    return repr(float(value)) if dtype == "float64" else str(np.float32(value)) + "f"


def c_string(text: object) -> str:
    """All but plain characters go as octal escapes, so that no name can end a string, a comment or a line."""
    escaped = re.sub(rb"[^A-Za-z0-9 _.,:;()+=<>%-]", lambda m: b"\\%03o" % m[0][0], str(text).encode(errors="replace"))
    return f'"{escaped.decode()}"'


def _filled(words: Iterable[str], margin: str) -> list[str]:
    lines = [margin]
    for word in words:
        if len(lines[-1]) + len(word) + 4 > WIDTH and lines[-1] != margin:
            lines.append(margin)
        lines[-1] += f" {word}"
    return lines


def c_comment(*paragraphs: str) -> list[str]:
    """Indented lines, broken before a term. No text can end the comment, nest one or begin a trigraph."""
    lines = []
    for text in (
        [" ".join(paragraphs)] if len(paragraphs) == 2 and len("".join(paragraphs)) < WIDTH - 12 else paragraphs
    ):
        plain = re.sub(r"[^ -~]", lambda match: ascii(match[0])[1:-1], text)
        parted = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", plain)
        lines += _filled(re.split(r" (?=[-+] |AND )", parted), _INDENT + "  ")
    lines[0] = f"{_INDENT}/*{lines[0][len(_INDENT) + 2 :]}"
    return [*lines[:-1], f"{lines[-1]} */"]


def c_table(name: str, values: Array, comments: Sequence[Sequence[str]] = (), counts: Array | None = None) -> str:
    """Its declaration. Each comment stands above its count of entries along the first axis."""
    numbers, c_type = values.view(np.uint16) if values.dtype == np.float16 else values, C_TYPES[values.dtype.name]
    words: Array = numbers.ravel().astype(str).astype(object) + ("f" if values.dtype == np.float32 else "")
    for axis in reversed(range(1, values.ndim)):
        runs = words.reshape(-1, np.prod(values.shape[axis:]))
        runs[:, 0] = "{" + runs[:, 0]
        runs[:, -1] += "}"
    start = f"static const {c_type} {name}{''.join(f'[{size}]' for size in values.shape)} IN_FLASH = {{"
    end = "}; /* half precision */" if values.dtype == np.float16 else "};"
    if not comments and len(one_line := f"{start}{', '.join(words[:WIDTH])}{end}") <= WIDTH:
        return one_line
    entries = words.reshape(len(values), -1)
    if values.ndim > 1 and max(len(", ".join(entry)) for entry in entries) < WIDTH - 2 * len(_INDENT):
        entries = np.array([[", ".join(entry)] for entry in entries], object)  # no line ends inside a short one
    lines = [] if comments else _filled(entries.ravel() + ",", _INDENT[1:])
    for comment, part in zip(comments, () if counts is None else np.split(entries, counts.cumsum()), strict=False):
        lines += [*c_comment(*comment), *_filled(part.ravel() + ",", _INDENT[1:])]
    return "\n".join([start, *lines, end])
