"""Compiles exported C on this machine, so that it can be checked before it is written."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import numpy as np

from tsk_edge.errors import TskEdgeError
from tsk_edge.exporters.c.model import CCode
from tsk_edge.exporters.c.text import Source
from tsk_edge.rulebase import Outputs
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import NOVELTY, UNFAMILIAR
from tsk_edge.rulebase.outputs import CLASS_INDEX, Results
from tsk_edge.runtimes.parity import Backend


def find_compiler() -> str | None:
    return next(filter(None, map(shutil.which, ("cc", "gcc", "clang"))), None)


def _run(command: list[str | Path], doing: str, stdin: bytes = b"") -> bytes:
    done = subprocess.run(command, input=stdin, capture_output=True, check=False)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().partition("\n")[0] or f"exit status {done.returncode}"
        raise TskEdgeError(f"{doing} the C code failed: {cause}")
    return done.stdout


@contextmanager
def compiled(code: CCode, compiler: str, outputs: Outputs) -> Iterator[Backend]:
    prefix = code.prefix
    driver = Source()
    driver.add(f'#include "{code.stem}.h"\ntypedef {prefix}_input_t input_t;\ntypedef {prefix}_output_t output_t;')
    for function in ("predict", "novelty", "unfamiliar"):
        driver.define(function.upper(), f"{prefix}_{function}")
    driver.define("N_COLUMNS", f"{prefix.upper()}_N_FEATURES")
    driver.define("N_OUTPUTS", outputs.size)
    driver.add(files("tsk_edge.exporting").joinpath("driver.c").read_text(encoding="ascii"))
    with tempfile.TemporaryDirectory() as scratch:
        folder, program = Path(scratch), Path(scratch, "check~.exe")  # no stem has a tilde
        sources = {folder / f"{code.stem}.c": code.source, folder / "check~.c": driver.text()}
        for path, text in {**sources, folder / f"{code.stem}.h": code.header}.items():
            path.write_text(text, encoding="ascii")
        _run([compiler, "-O2", *sources, "-o", program, "-lm"], "compiling")

        def backend(X: Array) -> Results:
            with np.errstate(over="ignore"):
                answers = _run([program], "running", X.astype(code.precision.input).tobytes())
            table = np.frombuffer(answers, code.precision.output).reshape(len(X), -1)
            results = outputs.results(table[:, 3:]) | {NOVELTY: table[:, 1], UNFAMILIAR: table[:, 2] != 0}
            if CLASS_INDEX in results:  # the C code's own, not one worked out here
                results[CLASS_INDEX] = table[:, 0].astype(np.int64)
            return results

        yield backend
