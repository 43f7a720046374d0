"""C code as a library for the Arduino IDE and PlatformIO, with an example sketch."""

import io
import json
import zipfile
import zlib

import numpy as np

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.exporters.c.code import SKETCH_RAM, CCode, title_of, usual_ends
from tsk_edge.exporters.c.text import c_number
from tsk_edge.exporters.precision import BOARDS
from tsk_edge.rulebase import RuleBase
from tsk_edge.version import __version__

_USUAL_RATE = 50
_SKETCH_FLASH = 2000  # that Serial and the example take
_WHY_FLASH, _NAME_FLASH = 2000, 32  # the same to print a reason, and to choose each name


def example_flash(code: CCode) -> int:
    """On an AVR, besides the library's own. A detector's example calls `why`, and prints names."""
    if code.reasons is None:
        return _SKETCH_FLASH
    names = [*code.reasons.names, *(column.name for column in code.interface.columns if column.is_read)]
    printing = _WHY_FLASH + sum(len(name.encode(errors="replace")) + _NAME_FLASH for name in names)
    return _SKETCH_FLASH + code.flash_of_why("avr") + printing


def check_board(code: CCode, board: str) -> None:
    if (size := BOARDS[board]) is None:
        return
    (flash, ram), larger = size, "--board 32-bit" if board == "mega" else "--board mega or 32-bit"
    if code.on_avr is None:
        is_double = code.needs_wide_double
        cause = (
            "needs a double of 8 bytes; try --arithmetic fixed" if is_double else "has more constants than an AVR reads"
        )
        raise TskEdgeError(f"the library would not build for --board {board}, as it {cause}, or give --board 32-bit")
    needs = code.on_avr.flash + example_flash(code), code.on_avr.stack + code.state_bytes + SKETCH_RAM
    for what, needed, has in zip(("flash", "RAM"), needs, (flash, ram), strict=True):
        require(
            needed <= has,
            f"the library and its example may take {needed:,} bytes of {what}, and --board {board} has {has:,}; "
            f"make the model smaller, or give {larger}",
        )


def _sketch(rule_base: RuleBase, code: CCode) -> str:
    usual = (usual_ends(rule_base).mean(axis=0) - code.units.offsets) / code.units.steps
    rate, inputs = (rule_base.framing and rule_base.framing.rate) or _USUAL_RATE, rule_base.inputs
    sketch = code.rendered(
        "sketch.ino.jinja",
        rate=rate,
        period=round(1e9 / rate),
        readings=[
            c_number(value, code.precision.input) for value in (usual.round() if code.interface.is_fixed else usual)
        ],
        framing=rule_base.framing,
        outputs=rule_base.outputs,
        is_classifier=bool(rule_base.outputs.classes),
        reasons=code.reasons,
        observes=f"{code.prefix}_watch(" in code.header,
        watched=() if rule_base.front_end is None else rule_base.front_end.watched,
        blanks=sorted(set(inputs.sources[np.flatnonzero(0 if inputs.blank_weights is None else inputs.blank_weights)])),
    )
    return _sealed(sketch.encode()).decode()


def _sealed(sketch: bytes) -> bytes:
    return sketch + f"// {zlib.crc32(sketch):08x}: by this, export knows whether the sketch was edited\n".encode()


def is_edited(sketch: bytes) -> bool:
    return sketch != _sealed(b"".join(sketch.splitlines(keepends=True)[:-1]))


def library_paths(stem: str) -> list[str]:
    """In the library's folder. The first lets an archive be known by its start."""
    return ["library.properties", "library.json", f"src/{stem}.c", f"src/{stem}.h", "examples/Predict/Predict.ino"]


def library_files(rule_base: RuleBase, code: CCode) -> dict[str, bytes]:
    name, version = code.prefix, ".".join(__version__.split(".")[:3])
    sentence = f"{title_of(rule_base)}, written by tsk-edge."
    properties = {
        "sentence": sentence,
        "paragraph": f"{code.stem}.h says how to call it.",
        "name": name,
        "version": version,
        "author": "tsk-edge",
        "maintainer": "tsk-edge",
        "url": "",
        "category": "Data Processing",
        "architectures": "*",
        "includes": f"{code.stem}.h",
    }
    version += f"+{zlib.crc32(code.source.encode()):08x}"  # or PlatformIO takes it for the one that it has installed
    manifest = {"description": sentence, "name": name, "version": version, "headers": f"{code.stem}.h"}
    texts = [
        "".join(f"{key}={value}\n" for key, value in properties.items()),
        json.dumps(manifest, indent=2) + "\n",
        code.source,
        code.header,
        _sketch(rule_base, code),
    ]
    return {path: text.encode() for path, text in zip(library_paths(code.stem), texts, strict=True)}


def zipped(folder: str, files: dict[str, bytes]) -> bytes:
    """Uncompressed and undated, so that one model always gives the same bytes."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, data in files.items():
            entry = zipfile.ZipInfo(f"{folder}/{path}")
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, data)
    return content.getvalue()
