"""Recordings as FOLDER/LABEL/001.csv, which `train` reads."""

import re
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np

from tsk_edge.capture.clock import Timing
from tsk_edge.errors import quote, require
from tsk_edge.files import PREDICTIONS, atomic_write, check_output
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end.pace import gaps, longest_step

_LABEL = re.compile(r"[^\W_]([\w +.-]{0,98}[\w+-])?")  # a folder's name on any system, and not a hidden one
TIME = "time"


def label_folder(output: str, label: str) -> Path:
    """Checks that it can be written to, and leaves no empty folder behind."""
    advice = "begin with a letter or a digit, and use only those, spaces and _+-."
    require(_LABEL.fullmatch(label), f"the label {quote(label)} cannot name a folder; {advice}")
    folder = Path(output, label)
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        check_output(folder / ".new", PREDICTIONS)
    finally:
        for path in missing:
            with suppress(OSError):
                path.rmdir()
    return folder


def csv_text(names: list[str], cells: Array, timing: Timing) -> str:
    """Gaps show in the times. If they are so many that they would pass for jitter, each gets a row without values."""
    times = timing.times
    rows = [",".join([f"{time:.6f}", *row]) for time, row in zip(times.tolist(), cells.tolist(), strict=True)]
    if not gaps(times, longest_step(times))[1:][timing.lost > 0].all():
        for place in np.flatnonzero(timing.lost):
            rows[place] += f"\n{times[place] + 1 / timing.rate:.6f}{',' * len(names)}"
    header = [TIME, *(f"{name}_value" if name.lower() == TIME else name for name in names)]
    return "\n".join([",".join(header), *rows, ""])


def _claim_a_name(folder: Path) -> Path:
    """After the highest number, so that the names keep the order in time. Another capture may be claiming it too."""
    numbers = [int(match[0]) for path in folder.iterdir() if (match := re.match(r"[0-9]{1,9}(?=\.)", path.name))]
    for number in count(max(numbers, default=0) + 1):
        path = folder / f"{number:03}.csv"
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            break
    return path


def write_next(folder: Path, text: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = _claim_a_name(folder)
    try:
        with atomic_write(path) as stream:
            stream.write(text.encode())
    except OSError:
        path.unlink()
        raise
    return path
