"""Compiles exported C on this machine, so that it can be checked before it is written."""

import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from tsk_edge.errors import TskEdgeError
from tsk_edge.exporters.c.code import CCode
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import NOVELTY, UNFAMILIAR
from tsk_edge.rulebase.outputs import CLASS_INDEX, Results
from tsk_edge.rulebase.outputs.anomaly import ANOMALY


@cache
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
class Runnable(ABC):
    """Exported code, as it runs on this machine."""

    code: CCode
    rule_base: RuleBase

    @abstractmethod
    def table(self, X: Array) -> Array:
        """For each raw row, the index, the novelty, the flag and the outputs, in the code's own units."""

    def as_passed(self, X: Array) -> Array:
        """Raw rows, as the header tells a caller to pass them."""
        inputs, units = self.rule_base.raw_inputs, self.code.units
        if not self.code.interface.is_fixed:
            with np.errstate(over="ignore"):
                return (X - units.offsets).astype(units.dtype)
        return units.integers(np.where(np.isin(X, inputs.marker_values) & inputs.holds_numbers, np.nan, X))

    def results(self, X: Array) -> Results:
        table, is_fixed = self.table(X), self.code.interface.is_fixed
        results = self.rule_base.outputs.results(
            self.code.output_units.values(table[:, 3:]) if is_fixed else table[:, 3:]
        )
        if CLASS_INDEX in results:  # the code's own, not one worked out here
            results[CLASS_INDEX] = table[:, 0].astype(np.int64)
        if ANOMALY in results:
            results[ANOMALY] = table[:, 0] == 1
        return results | {UNFAMILIAR: table[:, 2] != 0} | ({} if is_fixed else {NOVELTY: table[:, 1]})


@dataclass(frozen=True)
class Executable(Runnable):
    path: Path

    def table(self, X: Array) -> Array:
        if self.rule_base.takes_clips:
            rows = b"".join(np.uint64(len(clip)).tobytes() + self.as_passed(clip).tobytes() for clip in X)
        else:
            rows = self.as_passed(X).tobytes()
        return np.frombuffer(_run([self.path], "running", rows), self.code.precision.output).reshape(len(X), -1)

    def self_test(self) -> int:
        return int(_run([self.path, "self-test"], "running"))


@contextmanager
def compiled(code: CCode, rule_base: RuleBase, compiler: str, has_self_test: bool) -> Iterator[Executable]:
    driver = code.rendered("driver.c.jinja", has_self_test=has_self_test, is_clip=rule_base.takes_clips)
    with tempfile.TemporaryDirectory() as scratch:
        folder, program = Path(scratch), Path(scratch, "check~.exe")  # no stem has a tilde
        sources = {folder / f"{code.stem}.c": code.source, folder / "check~.c": driver}
        for path, text in {**sources, folder / f"{code.stem}.h": code.header}.items():
            path.write_text(text, encoding="ascii")
        # -Og compiles in two thirds of the time of -O1, and compiling takes longer than running.
        _run([compiler, "-Og", "-ffp-contract=off", *sources, "-o", program, "-lm"], "compiling")
        yield Executable(code, rule_base, program)
