"""Which files an export makes, and writing them all or none."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from tsk_edge.errors import require
from tsk_edge.exporters.c.arduino import TAKEN_NAMES, is_edited, library_files, library_paths, zipped
from tsk_edge.exporters.c.code import CCode, prefix_of
from tsk_edge.exporters.precision import FORMATS
from tsk_edge.files import ARDUINO, C_CODE, ONNX, PathLike, atomic_write, check_output
from tsk_edge.rulebase import RuleBase


def format_of(path: Path, asked: str | None) -> str:
    format = asked or next((name for name, suffix in FORMATS.items() if suffix == path.suffix), "onnx")
    require(format in FORMATS, f"format must be 'onnx', 'c' or 'arduino', not {format!r}")
    name = f"the name of the output, {path},"
    require((format == "c") == (path.suffix == ".c"), f"{name} must end in .c for C and only then")
    require(
        format != "arduino" or path.suffix in (".zip", ""), f"{name} must end in .zip or, for a folder, in no suffix"
    )
    return format


def check_destination(path: Path, format: str, inputs: Sequence[PathLike]) -> None:
    if format == "onnx":
        return check_output(path, ONNX, inputs)
    prefix_of(path.stem)  # it checks the name
    require(format == "c" or path.stem.lower() not in TAKEN_NAMES, f"Arduino has a {path.stem}.h; choose another name")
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
