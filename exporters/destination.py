"""Which files an export makes, and writing them all or none."""

import zipfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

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


def check_destination(path: Path, format: str, is_asked_for: bool, inputs: Sequence[PathLike]) -> None:
    if format == "onnx":
        check_output(path, ONNX, inputs)
        suffixes = ", ".join(FORMATS.values())
        require(
            is_asked_for or is_stream(path) or path.suffix.lower() in ("", ".onnx"),
            f"there is no format with the suffix {quote(path.suffix)}; use {suffixes}, or give --format",
        )
        return
    if format in TEXT_FORMATS:
        check_text_output(path, inputs)
        return
    prefix_of(path.stem)  # it checks the name
    _check_header_name(path.stem, is_arduino=format == "arduino")
    if format == "c":
        outputs = [path, path.with_suffix(".h")]
    elif path.suffix or not path.is_dir():
        require(path.suffix or not path.exists(), f"{path} exists and is not a folder; choose another name")
        outputs = [path]
    else:
        outputs = [path / name for name in library_paths(path.stem) if (path / name).parent.exists()]
    for output in outputs:
        check_output(output, C_CODE if format == "c" else ARDUINO, inputs)
        if output.suffix == ".ino" and output.exists():
            require(not is_edited(output.read_bytes()), f"{output} was edited; move it out of the library first")


def earlier_interface(path: Path, format: str) -> Interface | None:
    """Of the header that this export replaces."""
    prefix, header = prefix_of(path.stem) if format in ("c", "arduino") else "", f"{path.stem}.h"
    with suppress(OSError, KeyError, zipfile.BadZipFile):
        if format == "c":
            return read_interface(path.with_name(header).read_text("latin-1"), prefix)
        if format == "arduino":
            library = zipfile.Path(path) / prefix if path.suffix else path
            return read_interface((library / "src" / header).read_bytes().decode("latin-1"), prefix)
    return None


def files_of(code: CCode, rule_base: RuleBase, path: Path, format: str) -> dict[Path, bytes]:
    if format == "c":
        return {path: code.source.encode(), path.with_suffix(".h"): code.header.encode()}
    files = library_files(rule_base, code)
    return {path: zipped(code.prefix, files)} if path.suffix else {path / name: files[name] for name in files}


def write_all(files: dict[Path, bytes]) -> None:
    with ExitStack() as drafts:
        for output, content in files.items():
            output.parent.mkdir(parents=True, exist_ok=True)
            stream = drafts.enter_context(atomic_write(output))
            stream.write(content)
            stream.flush()  # a full disk shows here, before any file takes its name
