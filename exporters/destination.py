"""Which files an export makes, and writing them all or none."""

import zipfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from tsk_edge.errors import quote, require
from tsk_edge.exporters.c.arduino import is_edited, library_files, library_paths, zipped
from tsk_edge.exporters.c.code import CCode, prefix_of
from tsk_edge.exporters.c.interface import Interface, read_interface
from tsk_edge.exporters.precision import FORMATS, TEXT_FORMATS
from tsk_edge.files import ARDUINO, C_CODE, ONNX, PathLike, atomic_write, check_output, is_stream
from tsk_edge.rulebase import RuleBase
from tsk_edge.text_files import check_text_output

# A model's header lies on the include path, where it would hide a system's header of the same name.
# These are the standard's, and what glibc, newlib and avr-libc include from those.
_C_HEADERS = """
    assert complex ctype errno fenv float inttypes iso646 limits locale math setjmp signal stdalign stdarg stdatomic
    stdbool stddef stdint stdio stdlib stdnoreturn string tgmath threads time uchar wchar wctype
    _ansi _newlib_version alloca endian features features-time64 ieeefp malloc newlib pgmspace picolibc pthread reent
    sched stdc-predef stdint-gcc strings syslimits unistd
"""
_ARDUINO_HEADERS = """
    arduino binary client eeprom esp hardwareserial hardwareserial_private hid ipaddress new pins_arduino pluggableusb
    print printable server softwareserial spi stream udp usbapi usbcore usbdesc variant wcharacter wifi wire
    wiring_private wstring
"""


def _check_header_name(stem: str, is_arduino: bool) -> None:
    """Letter case counts for nothing on Windows and macOS. Plain C is often copied into a sketch's folder too."""
    prefix_of(stem)  # it checks the name
    name = stem.lower()
    owner = "Arduino" if is_arduino or name in _ARDUINO_HEADERS.split() else "C's library"
    is_taken = name in _C_HEADERS.split() or name in _ARDUINO_HEADERS.split()
    require(
        not is_taken, f"{owner} has a {stem}.h, which the model's would hide; choose another name, such as {stem}_model"
    )


def format_of(path: Path, asked: str | None) -> str:
    format = asked or next((name for name, suffix in FORMATS.items() if suffix == path.suffix.lower()), "onnx")
    require(format in FORMATS, f"format must be one of {', '.join(FORMATS)}, not {format!r}")
    name = f"the name of the output, {path},"
    require((format == "c") == (path.suffix == ".c"), f"{name} must end in .c for C and only then")
    for text in TEXT_FORMATS:  # `load` knows them by their suffixes
        is_named_so = path.suffix.lower() == FORMATS[text] or (format == text and is_stream(path))
        require((format == text) == is_named_so, f"{name} must end in .{text} for that format and only then")
    require(
        format != "arduino" or path.suffix in (".zip", ""), f"{name} must end in .zip or, for a folder, in no suffix"
    )
    return format


class Destination:
    """Where an export goes. Each format has a subclass, which its target names."""

    def __init__(self, path: Path, is_asked_for: bool) -> None:
        self.path, self.is_asked_for = path, is_asked_for  # or else the format follows from the name

    def check(self, inputs: Sequence[PathLike]) -> None:
        """Refuses, before any long work, a name that will not do or a file that must stay."""
        raise NotImplementedError

    def earlier_interface(self) -> Interface | None:
        """Of the code that this export replaces."""
        return None

    def files(self, content: Any, rule_base: RuleBase) -> dict[Path, bytes]:
        return {self.path: content}

    def figures(self, content: Any) -> dict[str, Any]:
        """The fields of the report that only this format has."""
        return {}


class OnnxFile(Destination):
    def check(self, inputs: Sequence[PathLike]) -> None:
        path, suffixes = self.path, ", ".join(FORMATS.values())
        check_output(path, ONNX, inputs)
        require(
            self.is_asked_for or is_stream(path) or path.suffix.lower() in ("", ".onnx"),
            f"there is no format with the suffix {quote(path.suffix)}; use {suffixes}, or give --format",
        )


class TextFile(Destination):
    def check(self, inputs: Sequence[PathLike]) -> None:
        check_text_output(self.path, inputs)


class CFiles(Destination):
    """A source file, and its header beside it."""

    def check(self, inputs: Sequence[PathLike]) -> None:
        _check_header_name(self.path.stem, is_arduino=False)
        for output in (self.path, self.path.with_suffix(".h")):
            check_output(output, C_CODE, inputs)

    def _header(self) -> bytes:
        return self.path.with_suffix(".h").read_bytes()

    def earlier_interface(self) -> Interface | None:
        with suppress(OSError, KeyError, zipfile.BadZipFile):
            return read_interface(self._header().decode("latin-1"), prefix_of(self.path.stem))
        return None

    def files(self, content: CCode, rule_base: RuleBase) -> dict[Path, bytes]:
        return {self.path: content.source.encode(), self.path.with_suffix(".h"): content.header.encode()}

    def _core(self, code: CCode) -> str:
        return "arm"

    def figures(self, content: CCode) -> dict[str, Any]:
        code, core = content, self._core(content)
        needs, (avr_flash, avr_stack) = code.tally.needs(core), code.on_avr or (None, None)
        return {
            "flash_bytes": needs.flash,
            "ram_bytes": needs.stack,
            "instructions": code.instructions,
            "worst_push_instructions": code.stream and code.stream.most_spread_instructions,
            "spread_state_bytes": code.stream and code.stream.spread_bytes,
            "avr_flash_bytes": avr_flash,
            "avr_ram_bytes": avr_stack,
            "why_flash_bytes": code.reasons and code.flash_of_why(core),
            "state_bytes": code.state_bytes,
        }


class ArduinoLibrary(CFiles):
    """A .zip or a folder."""

    def check(self, inputs: Sequence[PathLike]) -> None:
        path = self.path
        _check_header_name(path.stem, is_arduino=True)
        if path.suffix or not path.is_dir():
            require(path.suffix or not path.exists(), f"{path} exists and is not a folder; choose another name")
            outputs = [path]
        else:
            outputs = [path / name for name in library_paths(path.stem) if (path / name).parent.exists()]
        for output in outputs:
            check_output(output, ARDUINO, inputs)
            if output.suffix == ".ino" and output.exists():
                require(not is_edited(output.read_bytes()), f"{output} was edited; move it out of the library first")

    def _header(self) -> bytes:
        library = zipfile.Path(self.path) / prefix_of(self.path.stem) if self.path.suffix else self.path
        return (library / "src" / f"{self.path.stem}.h").read_bytes()

    def files(self, content: CCode, rule_base: RuleBase) -> dict[Path, bytes]:
        path, files = self.path, library_files(rule_base, content)
        return {path: zipped(content.prefix, files)} if path.suffix else {path / name: files[name] for name in files}

    def _core(self, code: CCode) -> str:
        return "avr" if code.on_avr else "arm"


def write_all(files: dict[Path, bytes]) -> None:
    with ExitStack() as drafts:
        for output, content in files.items():
            output.parent.mkdir(parents=True, exist_ok=True)
            stream = drafts.enter_context(atomic_write(output))
            stream.write(content)
            stream.flush()  # a full disk shows here, before any file takes its name
