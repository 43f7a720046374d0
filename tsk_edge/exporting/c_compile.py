"""Compiles exported C on this machine, so that it can be checked before it is written."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np

from tsk_edge.errors import TskEdgeError
from tsk_edge.exporters.c.code import CCode
from tsk_edge.exporters.c.interface import written_for
from tsk_edge.exporters.c.text import Source
from tsk_edge.exporters.precision import FIXED
from tsk_edge.rulebase import Outputs
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import NOVELTY, UNFAMILIAR
from tsk_edge.rulebase.outputs import CLASS_INDEX, Results


def _works(compiler: str) -> bool:
    """A machine may have a `cc` that lacks its headers, or only offers to install itself."""
    with tempfile.TemporaryDirectory() as scratch:
        source, program = Path(scratch, "probe.c"), Path(scratch, "probe.exe")
        source.write_text("#include <math.h>\n#include <stdio.h>\nint main(void) { return 0; }\n")
        try:
            _run([compiler, source, "-o", program, "-lm"], "compiling")
            _run([program], "running")
        except (TskEdgeError, OSError):
            return False
    return True


def find_compiler() -> str | None:
    return next(filter(_works, filter(None, map(shutil.which, ("cc", "gcc", "clang")))), None)


def _run(command: list[str | Path], doing: str, stdin: bytes = b"") -> bytes:
    done = subprocess.run(command, input=stdin, capture_output=True, check=False)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().partition("\n")[0] or f"exit status {done.returncode}"
        raise TskEdgeError(f"{doing} the C code failed: {cause}")
    return done.stdout


@dataclass(frozen=True)
class Program:
    path: Path
    code: CCode

    def answers(self, rows: Array) -> Array:
        """For rows as the C code takes them: each one's index, novelty, flag and outputs."""
        with np.errstate(over="ignore"):
            written = _run([self.path], "running", rows.astype(self.code.precision.input).tobytes())
        return np.frombuffer(written, self.code.precision.output).reshape(len(rows), -1)

    def self_test(self) -> int:
        return int(_run([self.path, "self-test"], "running"))


def results_of(table: Array, values: Array, outputs: Outputs) -> Results:
    """From `Program.answers`, and its outputs in raw units."""
    results = outputs.results(values) | {NOVELTY: table[:, 1], UNFAMILIAR: table[:, 2] != 0}
    if CLASS_INDEX in results:  # the C code's own, not one worked out here
        results[CLASS_INDEX] = table[:, 0].astype(np.int64)
    return results


@contextmanager
def compiled(code: CCode, compiler: str, has_self_test: bool) -> Iterator[Program]:
    prefix = code.prefix
    driver = Source()
    driver.add(written_for(code.interface, prefix))
    driver.add(f'#include "{code.stem}.h"\ntypedef {prefix}_input_t input_t;\ntypedef {prefix}_output_t output_t;')
    for function in ("predict", "unfamiliar"):
        driver.define(function.upper(), f"{prefix}_{function}")
    driver.define("NOVELTY(x)", 0 if code.precision.arithmetic == FIXED else f"{prefix}_novelty(x)")
    driver.define("SELF_TEST(x)", f"{prefix}_self_test(x)" if has_self_test else 0)
    driver.define("N_COLUMNS", f"{prefix.upper()}_N_FEATURES")
    driver.define("N_OUTPUTS", f"{prefix.upper()}_N_OUTPUTS")
    driver.add(files("tsk_edge.exporting").joinpath("driver.c").read_text(encoding="ascii"))
    with tempfile.TemporaryDirectory() as scratch:
        folder, program = Path(scratch), Path(scratch, "check~.exe")  # no stem has a tilde
        sources = {folder / f"{code.stem}.c": code.source, folder / "check~.c": driver.text()}
        for path, text in {**sources, folder / f"{code.stem}.h": code.header}.items():
            path.write_text(text, encoding="ascii")
        _run([compiler, "-O2", *sources, "-o", program, "-lm"], "compiling")
        yield Program(program, code)
