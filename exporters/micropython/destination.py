"""The .py file: the names that it may have, and what a program relies on in the one that it replaces."""

import ast
import keyword
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tsk_edge.errors import quote, require
from tsk_edge.exporters.c.interface import Column, Interface
from tsk_edge.exporters.destination import Destination
from tsk_edge.files import Kind, PathLike, check_output, is_stream
from tsk_edge.rulebase import RuleBase

_MODULE = Kind("a module from tsk-edge", (), rb'""".{0,90}written by tsk-edge')
# What a board runs at its start, and the modules of MicroPython and its ports. Many also go by "u" and their name.
_TAKEN = """
    boot main code _boot
    aioble array asyncio binascii bluetooth btree builtins cmath collections cryptolib ctypes deflate dht ds18x20 errno
    esp esp32 espnow framebuf gc gzip hashlib heapq io json lcd160cr machine marshal math micropython mimxrt mip
    neopixel network ntptime onewire openamp os platform pyb random re requests rp2 samd select socket ssl stm string
    struct sys _thread time tls vfs weakref webrepl websocket zephyr zlib
"""


def _sealed(text: bytes) -> bytes:
    return text + f"\n\n# {zlib.crc32(text):08x}: by this, export knows whether the file was edited\n".encode()


def _is_edited(text: bytes) -> bool:
    lines = text.replace(b"\r\n", b"\n").splitlines(keepends=True)
    return b"".join(lines) != _sealed(b"".join(lines[:-3]))


def read_interface(text: str) -> Interface:
    """From the public constants, which are literals. Nothing of the file is run."""
    public, _, private = text.partition("\ndef const(")
    constants: dict[str, Any] = {
        ast.unparse(node.targets[0]): ast.literal_eval(node.value)
        for node in ast.parse(public).body
        if isinstance(node, ast.Assign)
    }

    def numbers(name: str) -> list[float]:
        return [numerator / denominator for numerator, denominator in constants.get(name, ())]

    units, columns = zip(numbers("INPUT_STEPS"), numbers("INPUT_OFFSETS"), strict=True), []
    for place, (name, (step, offset)) in enumerate(zip(constants["COLUMNS"], units, strict=True)):
        words = {code: word for word, code in constants["CATEGORIES"].get(name, {}).items()}
        columns.append(Column(name, step, offset, words, place not in constants["UNREAD"]))
    return Interface(
        "int16_t" if "_MODEL_MOST_INPUT = const(32767)" in private else "int32_t",
        columns,
        list(constants.get("CLASSES", constants.get("TARGETS", ()))),
        list(zip(numbers("OUTPUT_STEPS"), numbers("OUTPUT_OFFSETS"), strict=True)),
        tuple(str(constants.get(name)) for name in ("WINDOW", "RATE_HZ")),
    )


class PythonModule(Destination):
    def check(self, inputs: Sequence[PathLike]) -> None:
        path, name = self.path, self.path.stem
        require(path.suffix == ".py", f"the name of the output, {path}, must end in .py for MicroPython")
        other = re.sub(r"\W", "_", name, flags=re.ASCII)
        require(
            name == other and name.isidentifier() and not keyword.iskeyword(name) and not name.startswith("__"),
            f"a program could not import {quote(name)}; choose another name, such as model_{other.strip('_')}.py",
        )
        require(  # a board's file system may ignore letter case
            {name.lower(), name.lower().removeprefix("u")}.isdisjoint(_TAKEN.split()),
            f"MicroPython has its own use for {path.name}; choose another name, such as {name}_model.py",
        )
        check_output(path, _MODULE, inputs)
        if not is_stream(path) and path.exists() and (text := path.read_bytes()):
            require(not _is_edited(text), f"{path} was edited; choose another name, or remove it")

    def earlier_interface(self) -> Interface | None:
        with suppress(OSError, KeyError, ValueError, TypeError, SyntaxError):
            return None if is_stream(self.path) else read_interface(self.path.read_text("ascii"))
        return None

    def files(self, content: str, rule_base: RuleBase) -> dict[Path, bytes]:
        return {self.path: _sealed(content.encode("ascii"))}
