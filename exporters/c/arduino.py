"""C code as a library for the Arduino IDE and PlatformIO, with an example sketch."""

import io
import json
import zipfile
import zlib

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.exporters.c.code import CCode
from tsk_edge.exporters.c.interface import written_for
from tsk_edge.exporters.c.self_test import usual_ends
from tsk_edge.exporters.c.text import c_number, c_string
from tsk_edge.exporters.precision import BOARDS, FIXED
from tsk_edge.rulebase import Classes, RuleBase
from tsk_edge.version import __version__

_SKETCH_FLASH, _SKETCH_RAM = 2000, 230  # that Serial and the example take


def check_board(code: CCode, board: str) -> None:
    if (size := BOARDS[board]) is None:
        return
    (flash, ram), larger = size, "--board 32-bit" if board == "mega" else "--board mega or 32-bit"
    if code.on_avr is None:
        is_double = "float64" in (code.precision.scaling, code.precision.output)
        cause = (
            "needs a double of 8 bytes; try --arithmetic fixed" if is_double else "has more constants than an AVR reads"
        )
        raise TskEdgeError(f"the library would not build for --board {board}, as it {cause}, or give --board 32-bit")
    needs = code.on_avr.flash + _SKETCH_FLASH, code.on_avr.stack + code.state_bytes + _SKETCH_RAM
    for what, needed, has in zip(("flash", "RAM"), needs, (flash, ram), strict=True):
        require(
            needed <= has,
            f"the library and its example may take {needed:,} bytes of {what}, and --board {board} has {has:,}; "
            f"make the model smaller, or give {larger}",
        )


def _reading(rule_base: RuleBase, code: CCode) -> list[str]:
    """A line for each column, which sets it to a usual value."""
    inputs, is_fixed, lines = rule_base.raw_inputs, code.precision.arithmetic == FIXED, []
    values = (usual_ends(rule_base).mean(axis=0) - code.input_offsets) / code.input_steps
    for column, name in enumerate(inputs.column_names):
        step, offset = code.input_steps[column], code.input_offsets[column]
        units = (f", less {offset:.15g}" if offset else "") + (f", in steps of {step:g}" if step != 1 else "")
        value = f"{values[column]:.0f}" if is_fixed else c_number(values[column], code.precision.input)
        lines.append(f"  x[{column}] = {value};  // {c_string(name)}{units}")
    return lines


def _printing(rule_base: RuleBase, code: CCode) -> list[str]:
    """F() keeps the names in flash."""
    outputs, macro = rule_base.outputs, code.prefix.upper()
    if isinstance(outputs, Classes):
        names = map(c_string, outputs.labels.tolist())
        return [f"  if (index == {index}) Serial.print(F({name}));" for index, name in enumerate(names)]
    is_fixed, lines = code.precision.arithmetic == FIXED, []
    if is_fixed:
        lines.append(f"  // In the units of {macro}_OUTPUT_STEPS and {macro}_OUTPUT_OFFSETS.")
    for place, name in enumerate(outputs.score_names):
        lines.append(f"  Serial.print(F({c_string((', ' if place else '') + name + ' = ')}));")
        lines.append(f"  Serial.print(out[{place}]{'' if is_fixed else ', 4'});")
    return lines


def _sketch(rule_base: RuleBase, code: CCode) -> str:
    prefix, macro = code.prefix, code.prefix.upper()
    if rule_base.framing is None:
        state, x, pause = f"{prefix}_input_t row[{macro}_N_FEATURES];", "row", "1000);"
        answering = ["  read_sensors(row);", f"  const int index = {prefix}_predict(row, out);"]
    else:
        state, x = f"{prefix}_stream_t stream;", "stream.window"
        milliseconds = round(1000 / (rule_base.framing.rate or 50))
        pause = f"{milliseconds});  // To keep the training data's rate exactly, use a timer or the sensor's queue."
        answering = [
            f"  {prefix}_input_t sample[{macro}_N_CHANNELS];",
            "  read_sensors(sample);",
            f"  const int index = {prefix}_push(&stream, sample, out);",
            f"  if (index == {macro}_WAITING) return;",
        ]
    lines = [
        f"/* An example, written by tsk-edge. {code.stem}.h describes the functions and the units. */",
        "// Keep this line: it stops the build if a retrained model takes other columns, units or codes.",
        written_for(code.interface, prefix),
        f"#include <{code.stem}.h>\n\n{state}\n",
        f"// Put your sensors' readings here.\nvoid read_sensors({prefix}_input_t *x) {{",
        *_reading(rule_base, code),
        "}\n\nvoid setup() {\n  Serial.begin(115200);",
        f'  Serial.println({prefix}_self_test({x}) == 0 ? F("self-test passed") : F("SELF-TEST FAILED"));',
        f"}}\n\nvoid loop() {{\n  {prefix}_output_t out[{macro}_N_OUTPUTS];\n  delay({pause}",
        *answering,
        '  if (index < 0) {\n    Serial.println(F("no answer"));\n    return;\n  }',
        *_printing(rule_base, code),
        f'  if ({prefix}_unfamiliar({x})) Serial.print(F(" (unfamiliar)"));',
        "  Serial.println();\n}\n",
    ]
    return _sealed("\n".join(lines).encode()).decode()


def _sealed(sketch: bytes) -> bytes:
    return sketch + f"// {zlib.crc32(sketch):08x}: by this, export knows whether the sketch was edited\n".encode()


def is_edited(sketch: bytes) -> bool:
    return sketch != _sealed(b"".join(sketch.splitlines(keepends=True)[:-1]))


def library_paths(stem: str) -> list[str]:
    """In the library's folder. The first lets an archive be known by its start."""
    return ["library.properties", "library.json", f"src/{stem}.c", f"src/{stem}.h", "examples/Predict/Predict.ino"]


def library_files(rule_base: RuleBase, code: CCode) -> dict[str, bytes]:
    name, version = code.prefix, ".".join(__version__.split(".")[:3])
    sentence = f"{rule_base.card.title} {rule_base.outputs.task} model, written by tsk-edge."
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
