"""The list of jobs, and how one side of a job is measured. Memory is read from Linux's /proc."""

import ctypes
import re
import resource
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from time import process_time
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    mb: float | None = None


Side = Callable[[], Cost]
Sides = Callable[[int], tuple[Side, Side]]  # from a size to ours and the peer's


class Job(NamedTuple):
    name: str
    peer: str
    size: int  # of the smallest input
    unit: str  # empty for a job that has only one size
    sides: Sides


JOBS: list[Job] = []
# The kernel's own figure for a child would start from its parent's memory.
_KEEP_STATUS = "import atexit; atexit.register(lambda: open('status', 'w').write(open('/proc/self/status').read()))\n"


def job(name: str, peer: str, size: int = 1, unit: str = "") -> Callable[[Sides], Sides]:
    def listed(sides: Sides) -> Sides:
        JOBS.append(Job(name, peer, size, unit, sides))
        return sides

    return listed


def peak_mb(status: str = "/proc/self/status") -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(status).read_text())[0]) * 1024 / 1e6


def _seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def program(code: str) -> Side:
    """A whole Python process, with any that it starts."""

    def measure() -> Cost:
        before = _seconds_of_children()
        done = subprocess.run([sys.executable, "-c", _KEEP_STATUS + code], capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{code}\nfailed with status {done.returncode}:\n{done.stderr}")
        return Cost(_seconds_of_children() - before, peak_mb("status"))

    return measure


def command(words: str) -> Side:
    return program(f"from tsk_edge.cli import main; main({words.split()})")


def call(function: Callable[[], object]) -> Side:
    """In this process. Its memory is what it takes beyond what the process held."""

    def measure() -> Cost:
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
        held, start = peak_mb(), process_time()
        function()
        return Cost(process_time() - start, peak_mb() - held)

    return measure
