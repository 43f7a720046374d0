"""Links model.c for a Cortex-M0+ at -Os, and runs it under qemu or on this machine."""

import ctypes
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

GCC = "arm-none-eabi-gcc -Os -mcpu=cortex-m0plus -mthumb -ffunction-sections -fdata-sections -Wl,--gc-sections"
LINKING = "-nostartfiles --specs=nano.specs --specs=nosys.specs -lm"
QEMU = "qemu-system-arm -M microbit -nographic -nic none -semihosting -kernel a.out"
TRACING = "-singlestep -d exec,nochain -D /dev/stdout"
PROGRAM = """
#include "model.h"
static const model_input_t row[] = {ROW};
static model_output_t out[MODEL_N_OUTPUTS];
void start(void) {
    static const unsigned ending[2] = {0x20026, 0}; /* ends the emulation */
    CALL
    __asm__ volatile("mov r1, %0; movs r0, #0x20; bkpt 0xab" : : "r"(ending) : "r0", "r1", "memory");
}
__attribute__((section(".vectors"))) const struct { unsigned stack; void (*start)(); } vectors = {0x20004000, start};
"""


def flash(folder: Path, functions: list[str] | None = None, flags: str = "") -> int:
    """Of these functions or else of all that a budget counts, with the library routines that they call."""
    functions = functions or re.findall(r"^\w+ (model_(?!why)\w+)\(", (folder / "model.h").read_text(), re.M)
    kept = " ".join(f"-Wl,-u,{name}" for name in functions)
    command = f"{GCC} -w {flags} -Wl,-e,{functions[0]} {kept} model.c {LINKING}"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return sum(map(int, subprocess.check_output(["arm-none-eabi-size", folder / "a.out"]).splitlines()[1].split()[:2]))


def _build(folder: Path, row: Any, call: str) -> None:
    texts = {"CALL": call, "ROW": ",".join(map(str, row.ravel().tolist()))}
    (folder / "main.c").write_text(re.sub(r"\b[A-Z_]+\b", lambda word: str(texts.get(word[0], word[0])), PROGRAM))
    placing = "-Wl,-e,start,-u,vectors,-Tbss=0x20000000,--section-start=.vectors=0"
    subprocess.run(f"{GCC} -w {placing} main.c model.c {LINKING}".split(), cwd=folder, check=True)


def instructions(folder: Path, rows: Any, is_flagged: bool = False) -> list[int]:
    """Of model_predict or model_predict_flagged, for each row."""
    call = "int flag; model_predict_flagged(row, out, &flag);" if is_flagged else "model_predict(row, out);"

    def count(row: Any, is_called: bool) -> int:
        _build(folder, row, call if is_called else "")
        command = f"{QEMU} {TRACING}".split()
        with subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
            return sum(line.startswith(b"Trace") for line in process.stdout or ())

    idle = count(rows[0], False)
    return [count(row, True) - idle for row in rows]


def as_integers(X: Any, report: Any) -> Any:
    most = min(np.iinfo(report.precision.input).max, 2**30 - 1)
    return np.round((X - report.input_offsets) / report.input_steps).clip(-most, most).astype(report.precision.input)


def fixed_answers(folder: Path, rows: Any, classes: Any) -> Any:
    """Labels, or predictions in the target's units. The code gives the same bits here as on the core."""
    library = Path(tempfile.mkdtemp(dir=folder), "model.so")  # a path that was loaded before would give the old code
    subprocess.run(["gcc", "-O2", "-shared", "-fPIC", "model.c", "-o", library], cwd=folder, check=True)
    predict = ctypes.CDLL(str(library)).model_predict
    outputs = np.zeros((len(rows), 1 if classes is None else len(classes)), np.int32)
    indices = [predict(row.ctypes, out.ctypes) for row, out in zip(np.ascontiguousarray(rows), outputs, strict=True)]
    if classes is not None:
        return classes[indices]
    [step], [offset] = (
        re.findall(rf"OUTPUT_{name} {{.*?\*/ (\S+),", (folder / "model.h").read_text(), re.S)
        for name in ("STEPS", "OFFSETS")
    )
    return float(offset) + float(step) * outputs[:, 0]
