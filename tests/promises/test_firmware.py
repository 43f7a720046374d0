"""Retraining cannot silently break firmware, and C works beside other code."""

import json
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, cli, refusal, run, tool
from microcontrollers import serial_text
from zoo import fitted, synthetic

import tsk_edge
from tsk_edge import HTSKRegressor, SparseTSKRegressor

HARDNESS = {"ash": 1, "beech": 5, "elm": 9, "fir": 20, "oak": 14}


def wood(words, lowest, highest, gain=1.0):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"kind": rng.choice(words, 120), "load": rng.uniform(lowest, highest, 120)})
    y = gain * (X.kind.map(HARDNESS) + (X.load - lowest) / 2)
    return SparseTSKRegressor(max_rules=1, random_state=0).fit(X, y)


def firmware_for(report, load):
    """It has the codes and the units of this export written into it, as people do."""
    value = (load - report.input_offsets[1]) / report.input_steps[1]
    units = [re.search(rf"OUTPUT_{name} {{.*\n.*/ (.*),", Path("model.h").read_text()) for name in ("STEPS", "OFFSETS")]
    step, offset = (match[1] for match in units) if all(units) else (1, 0)
    return f"""#include <stdio.h>
        #include "model.h"
        int main(void) {{
            model_input_t x[2] = {{{report.category_codes["kind"]["oak"]}, (model_input_t){value}}};
            model_output_t out[1];
            return model_predict(x, out) + (printf("%f", out[0] * {step} + {offset}) < 0);
        }}"""


def built(firmware):
    Path("main.c").write_text(firmware)
    return subprocess.run([tool("gcc"), "main.c", "model.c", "-lm"], capture_output=True, text=True)


@pytest.mark.parametrize("arithmetic, lowest", [("fixed", 0), ("float", 0), ("float", 2e5)])
def test_exporting_over_a_header_keeps_its_units_and_codes(arithmetic, lowest):
    first = tsk_edge.export(wood(["beech", "oak"], lowest, lowest + 28), "model.c", arithmetic=arithmetic)
    firmware, later = firmware_for(first, lowest + 10), wood(list(HARDNESS), lowest, lowest + 90, gain=3)
    elsewhere = tsk_edge.export(later, "other.c", arithmetic=arithmetic)
    assert elsewhere.category_codes["kind"]["oak"] != first.category_codes["kind"]["oak"]
    rows = pd.DataFrame({"kind": list(HARDNESS), "load": lowest + 10})
    for _ in range(2):
        assert tsk_edge.export(later, "model.c", arithmetic=arithmetic, data=rows).interface_changes == []
        assert built(firmware).returncode == 0
        assert float(run("./a.out")) == pytest.approx(later.predict(rows)[-1], abs=0.05)


@pytest.mark.parametrize(
    "words, highest, change",
    [(["beech", "oak"], 1e8, "the units of 'load'"), (["elm", "oak"], 28, "the codes of 'kind'")],
)
def test_where_it_cannot_old_firmware_does_not_compile(words, highest, change):
    firmware = firmware_for(tsk_edge.export(wood(["beech", "oak"], 0, 28), "model.c", arithmetic="fixed"), 10)
    X = pd.DataFrame({"kind": words * 30, "load": np.linspace(0, highest, 60)})
    later = SparseTSKRegressor(max_rules=1, random_state=0).fit(X, 14 * X.load / highest + 9 * (X.kind == "oak"))
    assert change in tsk_edge.export(later, "model.c", arithmetic="fixed").interface_changes
    report = tsk_edge.export(later, "model.c", arithmetic="fixed")  # exporting again does not make it right
    assert "have changed" in built(firmware).stderr
    [line] = re.findall(r"#define MODEL_WRITTEN_FOR 0x.*", Path("model.h").read_text())
    assert built(f"{line}\n{firmware_for(report, 10)}").returncode == 0


def test_a_header_of_the_last_release_is_heeded():
    shutil.copy(ROOT / "tests/formats/v2/wood.h", "wood.h")
    report = tsk_edge.export(wood(list(HARDNESS), 0, 90, gain=3), "wood.c", arithmetic="fixed")
    assert report.interface_changes == [] and report.input_steps == [1, 1e-4]
    assert report.category_codes["kind"] == {"beech": 0, "oak": 1, "ash": 2, "elm": 3, "fir": 4}


def test_the_example_sketch_does_not_compile_with_other_codes():
    def sketch_error(library):
        command = [tool("g++"), "-E", "-x", "c++", f"-I{library}/model/src", "first/model/examples/Predict/Predict.ino"]
        return subprocess.run(command, capture_output=True, text=True).stderr

    for folder, words in [("first", ["beech", "oak"]), ("over", list(HARDNESS)), ("elsewhere", list(HARDNESS))]:
        tsk_edge.export(wood(words, 0, 28), archive := f"{'away/' if folder == 'elsewhere' else ''}model.zip")
        zipfile.ZipFile(archive).extractall(folder)
        Path("away").mkdir(exist_ok=True)
    assert sketch_error("first") == sketch_error("over") == "" and "have changed" in sketch_error("elsewhere")
    versions = {json.loads(Path(folder, "model/library.json").read_text())["version"] for folder in ("first", "over")}
    assert len(versions) == 2


def test_an_arduino_library_that_cannot_build_for_its_board_is_not_written():
    fitted("htsk-regressor-time")[0].save("double.pt")
    X, y, _ = synthetic(30, 500)
    HTSKRegressor(epochs=1, intervals=False).fit(X, y).save("wide.pt")
    assert "needs a double of 8 bytes" in refusal("export", "double.pt", "--format", "arduino")
    assert "--board uno has 32,256" in refusal("export", "wide.pt", "--format", "arduino")
    assert not list(Path().glob("*.zip"))
    cli("export", "double.pt", "--format", "arduino", "--board", "32-bit")


TWO_MODELS = """
#include <avr/io.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>
#include "one.h"
#include "two.h"
static const char verdicts[] PROGMEM = "ny";
static void put(char c) { loop_until_bit_is_set(UCSR0A, UDRE0); UDR0 = c; }
int main(void) {
    static one_input_t x[ONE_N_FEATURES];
    UCSR0B = 1 << TXEN0;
    put(pgm_read_byte(verdicts + (one_self_test(x) == 0)));
    put(pgm_read_byte(verdicts + (two_self_test(x) == 0)));
    put('\\n');
    __asm__("cli");
    sleep_mode();
}
"""


@pytest.mark.slow
@pytest.mark.parametrize("arithmetic, n_rules", [("float", 20), ("fixed", 36)])
def test_two_models_on_a_mega_read_their_constants_past_64_kb(arithmetic, n_rules):
    for seed, name in enumerate(["one", "two"]):
        X, y, _ = synthetic(120, 151, seed)
        model = HTSKRegressor(n_mfs=n_rules, epochs=1, intervals=False, random_state=0).fit(X, y)
        assert tsk_edge.export(
            model, f"{name}.c", arithmetic=arithmetic, self_test=True, min_agreement=0
        ).avr_flash_bytes
    Path("main.c").write_text(TWO_MODELS)
    run(
        tool("avr-gcc"), "-mmcu=atmega2560", "-Os", "-Werror", "-Wa,--fatal-warnings", "one.c", "two.c", "main.c", "-lm"
    )
    assert int(run("avr-size", "a.out").splitlines()[1].split()[0]) > 80_000
    done = subprocess.run(
        [tool("simavr"), "-m", "atmega2560", "-f", "16000000", "a.out"], capture_output=True, text=True, timeout=120
    )
    assert serial_text(done.stderr).strip() == "yy"


def test_an_array_that_avr_gcc_refuses_is_not_promised():
    X, y, _ = synthetic(60, 150)
    model = HTSKRegressor(n_mfs=6, epochs=1, intervals=False).fit(X, np.outer(y, np.arange(1, 11)))
    assert tsk_edge.export(model, "model.c").avr_flash_bytes is None
    done = subprocess.run([tool("avr-gcc"), "-mmcu=atmega2560", "-c", "model.c"], capture_output=True, text=True)
    assert "more constants than an AVR can read" in done.stderr


def test_on_an_esp8266_constants_stay_in_flash():
    """With a stand-in for the core's header. The linker script puts this section in flash, and .rodata in RAM."""
    reads = "".join(f"#define pgm_read_{what}(at) (*(at))\n" for what in ("byte", "word", "dword", "float"))
    Path("pgmspace.h").write_text(f'#define PROGMEM __attribute__((section(".irom.text")))\n{reads}')
    tsk_edge.export(fitted("htsk-classifier-wine")[0], "model.c")
    run(tool("gcc"), "-DESP8266", "-I.", "-Wall", "-Werror", "-c", "model.c")
    assert re.search(r"\.irom\.text.* weights", run("objdump", "-t", "model.o"))


@pytest.mark.parametrize("compiler", ["gcc", "arm-none-eabi-gcc", "avr-gcc"])
def test_no_model_can_be_named_as_a_header_that_its_code_or_arduino_includes(compiler, wine):
    cli("export", "wine.pt", "--format", "c")
    Path("uses.c").write_text('#include "wine.c"\n#include <stdio.h>\n#include <stdlib.h>\n')
    flags = ["-mmcu=atmega328p"] if compiler == "avr-gcc" else []
    included = {Path(path) for path in run(tool(compiler), *flags, "-M", "uses.c").split() if "/include/" in path}
    headers = {path for path in included if path.parent.name == "include"}
    headers |= set(Path(tool(Path("/usr/share/arduino/hardware"))).glob("arduino/avr/cores/arduino/*.h"))
    assert len(headers) > 20
    for header in headers:
        assert "choose another name" in refusal("export", "wine.pt", "-o", f"{header.stem}.c")


def test_a_compiler_that_is_broken_counts_as_none(wine, monkeypatch):
    Path("bin").mkdir()
    Path("bin/cc").write_text("#!/bin/sh\necho 'no developer tools were found' >&2\nexit 1\n")
    Path("bin/cc").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").resolve()))
    assert "--unchecked" in refusal("export", "wine.pt", "--format", "c")
    assert "NOT checked" in cli("export", "wine.pt", "--format", "c", "--unchecked").stdout


def test_an_unknown_suffix_is_refused(wine):
    assert "no format with the suffix '.tflite'" in refusal("export", "wine.pt", "-o", "model.tflite")
    cli("export", "wine.pt", "-o", "model.bin", "--format", "onnx")
