"""Builds exported C into a program for the host or an emulated board. Rows go in and out as files."""

import shutil
from pathlib import Path

import numpy as np
from helpers import run, tool

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]
# The gold linker takes the sanitizers' libraries in less than half the time.
SANITIZED = ["-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
SANITIZED += ["-fuse-ld=gold"] if shutil.which("ld.gold") else []
CORTEX_M4 = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]
# One translation unit compiles much faster than three. The volatile pointer keeps the model from being inlined.
MAIN = """
#include "model.c"
#include <stdio.h>
static int (*volatile predict_row)(const model_input_t *, model_output_t *) = model_predict;
int main(void) {
    static model_input_t x[MODEL_N_FEATURES];
    static model_output_t out[1 + MODEL_N_OUTPUTS];
    FILE *rows = fopen("rows.bin", "rb"), *answers = fopen("answers.bin", "wb");
    while (fread(x, sizeof x, 1, rows) == 1) {
        out[0] = (model_output_t)predict_row(x, out + 1);
        fwrite(out, sizeof out, 1, answers);
    }
    return fclose(rows) | fclose(answers);
}
"""
START = """
void _start(void);
static void reset(void) {
    *(volatile unsigned *)0xE000ED88 |= 0xFu << 20; /* switches the FPU on */
    __asm__ volatile("dsb; isb");
    _start();
}
__attribute__((section(".vectors"), used)) static const struct { unsigned stack; void (*reset)(void); }
    vectors = {0x20400000, reset};
"""
TARGETS = {  # the compiler, its flags, and the emulator
    "host": ("gcc", SANITIZED, []),
    "native": ("gcc", ["-O3", "-march=native", "-ffp-contract=fast"], []),
    "armv7": ("arm-linux-gnueabihf-gcc", ["-O2", "-static"], ["qemu-arm-static", "-cpu", "cortex-a7"]),
    "aarch64": ("aarch64-linux-gnu-gcc", ["-O3", "-static"], ["qemu-aarch64-static", "-cpu", "cortex-a53"]),
    "cortex-m4": (
        "arm-none-eabi-gcc",
        ["-Os", *CORTEX_M4, "--specs=rdimon.specs", "-Wl,--section-start=.vectors=0"],
        ["qemu-system-arm", "-M", "mps2-an386", "-nographic", "-nic", "none", "-semihosting", "-kernel"],
    ),
}


def build(target, precision):
    """Compiles model.c in the working folder, and returns a function from rows to indices and outputs."""
    compiler, flags, emulator = TARGETS[target]
    emulator = [tool(emulator[0]), *emulator[1:]] if emulator else []
    Path("main.c").write_text(MAIN + START if target == "cortex-m4" else MAIN)
    run(tool(compiler), *STRICT, *flags, "main.c", "-lm", "-o", target)

    def predict(X):
        np.asarray(X).astype(precision.input).tofile("rows.bin")
        run(*emulator, f"./{target}", input="")
        table = np.fromfile("answers.bin", precision.output).reshape(len(X), -1)
        return table[:, 0].astype(int), table[:, 1:]

    return predict
