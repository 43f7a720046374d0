"""Runs model.c on thousands of rows on an emulated Cortex-M0, whose instructions are those of the M0+."""

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cortex_m0
import numpy as np

C = Path(__file__).parent / "c"
QEMU = f"{cortex_m0.QEMU} -icount shift=6 -global nrf51-soc.sram-size={1 << 20}"
TICKS_IN_AN_INSTRUCTION = 2**6 / 62.5  # the emulator gives each 2^6 ns, and the timer runs at 16 MHz


class Run(NamedTuple):
    indices: Any
    flags: Any
    instructions: Any
    outputs: Any
    ram: int  # the deepest stack, the caller's state, and the static variables of model.c
    flash: int  # of every function in model.h but a detector's why, with the library routines that they call


def run(
    folder: Path,
    rows: Sequence[Any],
    call: str,
    flags: str = "",
    n_outputs: int = 0,
    state: str = "",
    output: str = "int32",
) -> Run:
    """`call` is C, as c/driver.c describes it. It may use a variable named `state`, whose type that argument gives."""
    definitions = {
        "CALL": call,
        "MOST_VALUES": max(row.size for row in rows),
        "N_OUTPUTS": n_outputs or "MODEL_N_OUTPUTS",
        "STATE_BYTES": "sizeof state" if state else 0,
    }
    lines = [f"#define {name} ({value})" for name, value in definitions.items()]
    (folder / "call.h").write_text("\n".join([*lines, f"static {state} state;" if state else "", ""]))
    (folder / "rows").write_bytes(b"".join(np.int32(row.size).tobytes() + row.tobytes() for row in rows))

    flash = cortex_m0.flash(folder, flags=flags)
    static = sum(map(int, subprocess.check_output(["arm-none-eabi-size", folder / "a.out"]).split()[7:9]))
    build = [*f"{cortex_m0.GCC} -w -I. {flags} model.c".split(), C / "driver.c", "-T", C / "memory.ld"]
    subprocess.run([*build, *cortex_m0.LINKING.split()], cwd=folder, check=True)
    subprocess.run(QEMU.split(), cwd=folder, stdin=subprocess.DEVNULL, check=True, timeout=900)

    words = np.fromfile(folder / "results", np.int32)
    results, (stack, state_bytes) = words[:-2].reshape(len(rows), -1), words[-2:].tolist()
    outputs = results[:, 3:].copy().view(output)
    instructions = results[:, 2] / TICKS_IN_AN_INSTRUCTION
    return Run(results[:, 0], results[:, 1] == 1, instructions, outputs, stack + state_bytes + static, flash)
