"""Sizes of each export, and the instructions that one row takes on ARM, counted under qemu. These are not timings.

Needs the cross compilers and qemu-user-static that scripts/install-tools installs.
"""

import common

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from inference import CASES, c_program

import tsk_edge

ARM = {
    "aarch64, NEON": ("aarch64-linux-gnu-gcc", "qemu-aarch64-static", []),
    "aarch64, not vectorised": ("aarch64-linux-gnu-gcc", "qemu-aarch64-static", ["-fno-tree-vectorize"]),
    "armv7": ("arm-linux-gnueabihf-gcc", "qemu-arm-static", []),
}
CORTEX_M4 = ["-Os", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]


def instructions(emulator: str, program: list[str]) -> int:
    def count(n_rows: int) -> int:
        command = [emulator, "-singlestep", "-d", "exec,nochain", "-D", "/dev/stdout", *program, str(n_rows)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            return sum(line.startswith(b"Trace") for line in process.stdout or ())

    return count(2) - count(1)


def cortex_m4(folder: Path) -> str:
    subprocess.run(["arm-none-eabi-gcc", *CORTEX_M4, "-fstack-usage", "-c", "model.c"], cwd=folder, check=True)
    flash = int(subprocess.check_output(["arm-none-eabi-size", folder / "model.o"]).splitlines()[1].split()[0])
    frames = {
        line.split("\t")[0].rpartition(":")[2]: int(line.split("\t")[1])
        for line in (folder / "model.su").read_text().splitlines()
    }
    entries = [frames.pop(f"model_{name}") for name in ("predict", "novelty", "predict_flagged")]  # none calls another
    stack = max(entries) + sum(frames.values())
    return f"{flash:,} / {stack:,}"


if __name__ == "__main__":
    data = common.command_line(__doc__).parse_args().data
    lines: dict[str, list[str]] = {}
    for family, name in CASES:
        X, y = common.dataset(name, data) or ()
        model = getattr(tsk_edge, f"{family}Classifier")(random_state=0).fit(X, y)
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            for weights in ("int8", "float16", "float32"):
                report = tsk_edge.export(model, folder / "model.onnx", weights=weights, data=X)
                tsk_edge.export(model, folder / "model.c", weights=weights, data=X)
                kept = f" ({report.change.agreement:.0%} of labels kept)" if report.change else ""
                lines.setdefault(f"ONNX bytes, {weights}", []).append(f"{sum(report.files.values()):,}{kept}")
                lines.setdefault(f"Cortex-M4 flash / stack bytes, {weights}", []).append(cortex_m4(folder))
            X[:1].astype(np.float32).tofile(folder / "row.bin")
            for label, (compiler, emulator, flags) in ARM.items():
                count = instructions(emulator, c_program(folder, compiler, "-static", *flags))
                lines.setdefault(f"Instructions for one row: {label}", []).append(f"{count:,}")
    common.table("", *(f"{family}, {name}" for family, name in CASES))
    for label, cells in sorted(lines.items()):
        common.row([label, *cells])
