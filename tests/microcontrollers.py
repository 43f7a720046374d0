"""Runs exported C on emulated microcontrollers, which have no files: rows are compiled in, and answers printed."""

import re
import subprocess
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np
from c_programs import CORTEX_M4, SANITIZED, STRICT
from helpers import run, tool

CORTEX_M0 = ["-mcpu=cortex-m0plus", "-mthumb"]
TICKS_IN_AN_INSTRUCTION = 2**6 / 62.5  # the emulator gives each 2^6 ns
ATMEGA = ["-mmcu=atmega328p"]
SECTIONS = ["-Os", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]
HARDWARE = Path("/usr/share/arduino/hardware")
BUILDER = Path("/usr/share/arduino-builder")
COMMON = """
#include <stddef.h>
#include <stdint.h>
#include "model.h"
#ifndef STACK_POINTER
#define STACK_POINTER 0
#define STACK_END(top) (top)
#endif
#ifndef CLOCK
#define CLOCK() 0
#endif
#ifndef ROM
#define ROM
#define COPY(to, from, n) for (size_t i = 0; i < (n) / sizeof *(to); i++) (to)[i] = (from)[i]
#endif

static void print(const void *bytes, size_t n) {
    for (size_t i = 0; i < 2 * n; i++) {
        const int digit = ((const uint8_t *)bytes)[i / 2] >> (i % 2 ? 0 : 4) & 15;
        put((char)(digit < 10 ? '0' + digit : 'a' - 10 + digit));
        if (i % 64 == 63 || i + 1 == 2 * n) put('\\n');
    }
}
"""
MAIN = """
static const model_input_t rows[] ROM = {ROWS};
static model_output_t out[MODEL_N_OUTPUTS];
#ifdef MODEL_WINDOW
static model_stream_t stream;
#define x stream.window
#else
static model_input_t x[MODEL_N_FEATURES];
#endif
static model_output_t again[MODEL_N_OUTPUTS];
static int32_t facts[4], ending[2]; /* the index, the flag, whether both ways to them agree, and the ticks */
static volatile uint8_t *top; /* of the stack, as the model is called */

static __attribute__((noinline)) void answer(size_t first) {
    int flag = 1, flag_again;
#ifdef MODEL_WINDOW
    model_input_t sample[MODEL_N_CHANNELS];
    model_restart(&stream);
    for (size_t t = 0; t < MODEL_WINDOW; t++) {
        COPY(sample, rows + first + t * MODEL_N_CHANNELS, sizeof sample);
        if ((facts[0] = model_push_flagged(&stream, sample, out, &flag)) == -1) break;
    }
#else
    COPY(x, rows + first, sizeof x);
    facts[0] = model_predict(x, out);
    flag = model_unfamiliar(x);
#endif
    top = STACK_POINTER;
    facts[1] = flag;
    facts[3] = -CLOCK();
    facts[2] = model_predict_flagged(x, again, &flag_again) == facts[0] && flag_again == flag;
    facts[3] += CLOCK();
#ifdef MODEL_MOST_REASONS
    static model_why_t why; /* for its stack */
    facts[2] &= (model_why(x, &why) < 0) == (facts[0] < 0);
#endif
#ifdef OBSERVES
    static model_state_t state; /* likewise */
    for (int n = 0; n < 6; n++) model_learn(&state, x);
    model_watch(&state);
    model_why_learnt(&state, x, &why);
    model_forget(&state);
#endif
    for (size_t i = 0; i < sizeof out; i++) facts[2] &= ((uint8_t *)out)[i] == ((uint8_t *)again)[i];
}

int main(void) {
    volatile uint8_t *deepest = STACK_END(top = STACK_POINTER);
    begin();
    for (volatile uint8_t *at = STACK_END(top); at < top; at++) *at = 0xa5;
    for (size_t first = 0; first < sizeof rows / sizeof *rows; first += MODEL_N_FEATURES) {
        answer(first);
        print(facts, sizeof facts);
        print(out, sizeof out);
    }
    ending[0] = SELF_TEST;
    while (deepest < top && *deepest == 0xa5) deepest++;
    ending[1] = (int32_t)(top - deepest);
    print(ending, sizeof ending);
    end();
    return 0;
}
"""
HOST = """
#include <stdio.h>
#define put putchar
#define begin()
#define end()
"""
ARM = """
#define STACK_POINTER ({ uint8_t *sp; __asm__ volatile("mov %0, sp" : "=r"(sp)); sp; })
#define STACK_END(top) ((top) - 6000)
#define TIMER(at) (*(volatile int *)(0x40008000 + (at))) /* at 16 MHz, with 32 bits */
#define begin() (TIMER(0x508) = 3, TIMER(0x510) = 0, TIMER(0) = 1)
#define CLOCK() (TIMER(0x40) = 1, TIMER(0x540))
#define end() semihost(0x18, (const void *)0x20026)
static void semihost(int call, const void *argument) {
    register int r0 __asm__("r0") = call;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}
static void put(char c) { semihost(3, &c); }
int main(void);
__attribute__((section(".vectors"))) const struct { unsigned stack; int (*reset)(void); } vectors = {0x20004000, main};
"""
RISC_V = """
#define begin()
#define end() system_call(93, 0, 0)
static void system_call(int number, int first, const char *text) {
    register int a7 __asm__("a7") = number, a0 __asm__("a0") = first, a2 __asm__("a2") = 1;
    register const char *a1 __asm__("a1") = text;
    __asm__ volatile("ecall" : "+r"(a0) : "r"(a7), "r"(a1), "r"(a2) : "memory");
}
static void put(char c) { system_call(64, 1, &c); }
"""
AVR = """
#include <avr/io.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>
extern unsigned char __heap_start[];
#define ROM PROGMEM
#define COPY memcpy_P
#define STACK_POINTER (uint8_t *)SP
#define STACK_END(top) ((void)(top), __heap_start)
#define begin() UCSR0B = 1 << TXEN0
#define end() do { put('\\n'); put('\\n'); __asm__("cli"); sleep_mode(); } while (0)
static void put(char c) { loop_until_bit_is_set(UCSR0A, UDRE0); UDR0 = (uint8_t)c; }
"""


class Core(NamedTuple):
    compiler: list[str]
    prelude: str
    emulator: list[str]


CORES = {
    "x86-64": Core(["gcc", *SANITIZED], HOST, []),
    # The board has a Cortex-M0, whose instructions are those of the M0+.
    "cortex-m0+": Core(
        ["arm-none-eabi-gcc", *SECTIONS, *CORTEX_M0, "-nostartfiles", "-Wl,-e,main,-u,vectors,-Tbss=0x20000000",
         "-Wl,--section-start=.vectors=0"],
        ARM,
        ["qemu-system-arm", "-M", "microbit", "-icount", "shift=6", "-nographic", "-nic", "none", "-semihosting",
         "-kernel"],
    ),
    "risc-v": Core(
        ["riscv64-unknown-elf-gcc", "-O2", "-march=rv32imc", "-mabi=ilp32", "-ffreestanding", "-nostdlib",
         "-Wl,-e,main,--no-relax"],
        RISC_V,
        ["qemu-riscv32-static"],
    ),
    "atmega328p": Core(["avr-gcc", *SECTIONS, *ATMEGA], AVR, ["simavr", "-m", "atmega328p", "-f", "16000000"]),
}  # fmt: skip


class Answers(NamedTuple):
    indices: np.ndarray
    flags: np.ndarray
    outputs: np.ndarray
    self_test: int
    stack: int  # bytes, on the Cortex-M0+ and the AVR
    instructions: np.ndarray  # of each answer with its flag, on the Cortex-M0+


def serial_text(printed):
    """simavr colours each line, and shows its end as dots."""
    return re.sub(r"\x1b\[\d*m|\.+(?=\n)", "", printed)


def c_numbers(values):
    return ",".join(repr(value) if np.isfinite(value) else '__builtin_nanf("")' for value in values.ravel().tolist())


def object_for(core):
    """The name of model.c's object file. It is compiled again only when the code has changed."""
    compiler, *flags = CORES[core].compiler
    name = f"{core}-{sha256(Path('model.c').read_bytes() + Path('model.h').read_bytes()).hexdigest()}.o"
    if not Path(name).exists():
        run(tool(compiler), *STRICT, *flags, "-c", "model.c", "-o", name)
    return name


def printed_on(core, program):
    """The bytes that a program prints, which calls model.c in the working folder."""
    (compiler, *flags), prelude, emulator = CORES[core]
    Path("main.c").write_text(prelude + COMMON + program)
    libraries = [] if "-nostdlib" in flags else ["-lm"]
    run(tool(compiler), *flags, "main.c", object_for(core), *libraries, "-o", "program.elf")
    command = [tool(emulator[0]), *emulator[1:], "program.elf"] if emulator else ["./program.elf"]
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return bytes.fromhex("".join(re.findall(r"^[0-9a-f]+$", serial_text(done.stdout + done.stderr), re.M)))


def answers_on(core, rows, output_type="int32"):
    """Of model.c in the working folder, for rows of its input type. Windows go through `push`."""
    header = Path("model.h").read_text()
    self_test = "model_self_test(x)" if "model_self_test" in header else "-1"
    program = MAIN.replace("ROWS", c_numbers(rows)).replace("SELF_TEST", self_test)
    printed = printed_on(core, "#define OBSERVES\n" * ("model_watch" in header) + program)
    table = np.frombuffer(printed[:-8], "<i4").reshape(len(rows), -1)
    assert table[:, 2].all(), "the answer with its flag is not the one without"
    outputs, instructions = table[:, 4:].copy().view(output_type), table[:, 3] / TICKS_IN_AN_INSTRUCTION
    return Answers(table[:, 0], table[:, 1] == 1, outputs, *np.frombuffer(printed[-8:], "<i4"), instructions)


def linked(core, with_why=False):
    """Flash and static RAM of every function in model.h but a detector's `why`, with the routines that they call."""
    compiler, flags = {
        "cortex-m0+": ("arm-none-eabi-", CORTEX_M0),
        "cortex-m4": ("arm-none-eabi-", CORTEX_M4),
        "atmega328p": ("avr-", ATMEGA),
    }[core]
    functions = re.findall(r"^\w+ (model_\w+)\(", Path("model.h").read_text(), re.M)
    kept = [f"-Wl,-u,{name}" for name in functions if with_why or not name.startswith("model_why")]
    code = object_for(core) if core in CORES else "model.c"
    run(tool(f"{compiler}gcc"), *flags, *SECTIONS, "-nostartfiles", "-Wl,-e,model_predict", *kept, code, "-lm")
    text, data, zeroed = map(int, run(f"{compiler}size", "a.out").splitlines()[1].split()[:3])
    return text + data, data + zeroed // 4 * 4  # the linker pads an empty section


def cortex_m4_stack():
    """The deepest chain of calls in model.c, by the compiler's own call graph."""
    run(tool("arm-none-eabi-gcc"), *STRICT, *CORTEX_M4, "-Os", "-fcallgraph-info=su", "-c", "model.c")
    graph = Path("model.ci").read_text()
    frames = re.findall(r'title: "([^"]+)" label: "[^"]*?(\d+) bytes \((\w+)', graph)
    assert {kind for *_, kind in frames} == {"static"}
    sizes, calls = (
        {name: int(size) for name, size, _ in frames},
        re.findall(r'sourcename: "(.+?)" targetname: "(.+?)"', graph),
    )

    def depth(function):
        return sizes.get(function, 0) + max(
            (depth(called) for caller, called in calls if caller == function), default=0
        )

    return max(map(depth, sizes))


def on_an_uno(library, n_lines=2):
    """The first lines that the example prints, and the flash and the static RAM that it takes."""
    Path("build").mkdir()
    places = ["-hardware", tool(HARDWARE), "-hardware", BUILDER, "-tools", BUILDER, "-libraries", library.parent]
    # Debian's avr-gcc lacks a constant that its Arduino core needs.
    building = ["-fqbn", "arduino:avr:uno", "-prefs=compiler.cpp.extra_flags=-DDECIMAL_DIG=9", "-warnings", "all"]
    sketch = library / "examples/Predict/Predict.ino"
    done = subprocess.run(
        list(map(str, [tool("arduino-builder"), *places, *building, "-build-path", Path("build").resolve(), sketch])),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert not re.search(rf"{library.name}/.*warning|WARNING", done.stdout + done.stderr)
    text, data, zeroed = map(int, run("avr-size", "build/Predict.ino.elf").splitlines()[1].split()[:3])
    emulator = ["timeout", "120", tool("simavr"), "-m", "atmega328p", "-f", "16000000", "build/Predict.ino.elf"]
    with subprocess.Popen(emulator, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        lines = [serial_text(process.stderr.readline()).strip() for _ in range(n_lines)]
        process.terminate()
    return lines, text + data, data + zeroed
