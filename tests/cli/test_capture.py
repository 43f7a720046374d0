"""`capture` on a pseudo-terminal, which a thread or an emulated Uno feeds; and its times, from made-up arrivals."""

import itertools
import json
import os
import signal
import subprocess
import threading
import time
import tty
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import serial
from helpers import ROOT, TSK_EDGE, cli, refusal, run, tool
from microcontrollers import serial_text

import tsk_edge
from tsk_edge.capture.lines import Line
from tsk_edge.capture.recorder import Recorder


@contextmanager
def board(lines, rate=200, then_unplugged=False):
    """Gives the port. The lines begin once it is opened, as those of a board that restarts then do."""
    own_end, port = os.openpty()
    name, is_done = os.ttyname(port), threading.Event()
    tty.setraw(port)
    os.close(port)
    os.set_blocking(own_end, False)

    def is_open():
        try:
            os.read(own_end, 1)
        except OSError as error:
            return isinstance(error, BlockingIOError)

    def feed():
        while not is_open() and not is_done.wait(0.005):
            pass
        start = time.monotonic() + 0.15  # opening empties the port's queue
        for place, line in enumerate(lines):
            if is_done.wait(start + place / rate - time.monotonic()):
                break
            with suppress(OSError):
                os.write(own_end, line if isinstance(line, bytes) else f"{line}\r\n".encode())
        is_done.wait(0.3 if then_unplugged else None)
        os.close(own_end)

    thread = threading.Thread(target=feed)
    thread.start()
    try:
        yield name
    finally:
        is_done.set()
        thread.join()


def wave(n):
    return n * 37 % 101 - 50


def plain_lines():
    return (f"{wave(n)},{wave(n + 1) / 8}" for n in itertools.count())


def test_plain_lines_get_their_measured_rate_and_no_file_is_replaced():
    Path("out/idle").mkdir(parents=True)
    Path("out/idle/007.csv").write_text("mine")
    with board(plain_lines()) as port:
        options = "--seconds", 1, "--count", 2, "--pause", 0.1, "--columns", "a,b", "--json"
        report = json.loads(cli("capture", port, "--label", "idle", "-o", "out", *options).stdout)
    assert sorted(os.listdir("out/idle")) == ["007.csv", "008.csv", "009.csv"]
    assert Path("out/idle/007.csv").read_text() == "mine"
    for recording in report["recordings"]:
        table = pd.read_csv(recording["file"])
        assert list(table) == ["time", "a", "b"] and len(table) == recording["samples"]
        assert (table.a[1:].to_numpy() == 8 * table.b[:-1].to_numpy()).all()
        assert recording["rate"] == pytest.approx(200, rel=0.05) and recording["lost_lines"] == 0
        np.testing.assert_allclose(np.diff(table.time), 1 / recording["rate"], rtol=2e-3)


def test_a_pulled_cable_keeps_what_came():
    lines = ["ets Jun  8 2016", "rst:0x1 (POWERON_RESET),boot:0x13", "millis,x"]
    lines += [f"{20 * n},{wave(n)}" for n in range(50) if n not in (20, 21)] + [b"1000,4"]
    with board(lines, then_unplugged=True) as port:
        assert "its cable was pulled" in refusal("capture", port, "--label", "a")
    expected = [[n / 50, wave(n)] for n in range(50) if n not in (20, 21)]
    assert pd.read_csv("recordings/a/001.csv").to_numpy().tolist() == expected


def test_half_of_a_first_line_is_no_sample():
    with board(["34,5", *["1234,5"] * 30]) as port:
        assert "no samples came" in refusal("capture", port, "--label", "a", "--wait", 0.5)
    assert pd.read_csv("recordings/a/001.csv").x1.tolist() == [1234] * 30


@pytest.mark.parametrize(
    "ending, options, status", [(signal.SIGINT, [], 0), (signal.SIGTERM, ["--seconds", "99"], 130)]
)
def test_an_interrupt_keeps_the_recording(ending, options, status):
    with board(plain_lines()) as port:
        command = [*TSK_EDGE, "capture", port, "--label", "a", *options]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, preexec_fn=lambda: signal.signal(ending, signal.SIG_DFL), **pipes) as process:
            assert "Listening" in process.stderr.readline() and "Recording a" in process.stderr.readline()
            time.sleep(0.3)
            process.send_signal(ending)
            printed, _ = process.communicate(timeout=60)
    table = pd.read_csv("recordings/a/001.csv")
    assert (
        process.returncode == status and f"001.csv: {len(table)} samples" in printed and " Hz; 0 lines lost" in printed
    )
    assert table.x1.tolist() == [wave(n + 1) for n in range(len(table))]


@pytest.mark.parametrize(
    "line, options, cause",
    [
        (b"", [], "is the sketch running"),
        (b"\x80\xf8\x00x\xfe", [], "baud rate is probably not 115200"),
        ("Sensor not found", [], "lines such as 'Sensor not found'"),
        ("1,5;2,5", [], "lines such as '1,5;2,5'"),
        ("1,2,3", ["--columns", "a,b"], "--columns has 2 names, but a line has 3 numbers"),
    ],
)
def test_a_port_without_samples_says_why_and_leaves_nothing(line, options, cause):
    with board(itertools.repeat(line)) as port:
        assert cause in refusal("capture", port, "--label", "a", "--wait", 0.6, *options)
    assert not os.listdir()


def test_mistakes_are_named_before_anything_is_recorded():
    with board([]) as port, serial.Serial(port, exclusive=True):
        assert "another program is using it" in refusal("capture", port, "--label", "a")
    assert "there is no such port" in refusal("capture", "ttyACM0", "--label", "a")
    for label in ("up/down", "..", ".hidden", "", "a\\b", "a\n", "=1+1"):
        assert "cannot name a folder" in refusal("capture", "ttyACM0", "--label", label)
    assert "--count needs --seconds" in refusal("capture", "ttyACM0", "--label", "a", "--count", 2)
    assert "different names" in refusal("capture", "ttyACM0", "--label", "a", "--columns", "x,x")
    assert not os.listdir()
    Path("file").touch()
    assert "it is not a serial port" in refusal("capture", "file", "--label", "a")
    assert "Not a directory" in refusal("capture", "ttyACM0", "--label", "a", "-o", "file")


def saved(lines, rate=None, folder="out"):
    """Of lines with the times at which they were sent. USB hands them over every 16 ms."""
    recorder = Recorder(None, 1, [], rate, lambda: False)
    recorder.lines = [Line(np.ceil(sent / 0.016) * 0.016, text) for sent, text in lines]
    recording = recorder.save(Path(folder))
    return recording, pd.read_csv(recording.file)


@pytest.mark.parametrize(
    "header, form, names",
    [
        ("ax, ay", "{}, {}", ["ax", "ay"]),
        ("ax\tay", "{}\t{}\t", ["ax", "ay"]),
        ("Sensor ready", "{} {}", ["x1", "x2"]),
        ("=1+1;@a", "{};{:e}", ["x1", "x2"]),
        ("rate: 100", "ax:{},ay:{}", ["ax", "ay"]),
        ("7", "t = {}  time = {}", ["t", "time_value"]),
    ],
)
def test_lines_as_sketches_print_them(header, form, names):
    recording, table = saved([(0, header)] + [(n / 100, form.format(wave(n), -wave(n) / 4)) for n in range(300)])
    assert list(table) == ["time", *names] and recording.lost_lines == recording.unreadable_lines == 0
    assert table[names].to_numpy().tolist() == [[wave(n), -wave(n) / 4] for n in range(300)]
    assert recording.rate == pytest.approx(100, rel=0.005)


CLOCKS = {
    "micros that wrap": ("micros,x", lambda n: (2**32 - 10**6 + 8000 * n + n % 3 * 4) % 2**32),
    "millis": ("time_ms,x", lambda n: 8 * n),
    "unnamed millis": ("Hello", lambda n: 5000 + 8 * n),
    "seconds": ("time,x", lambda n: f"{n / 125:.3f}"),
    "a counter of 8 bits": ("n,x", lambda n: n % 256),
    "an unnamed counter": ("Hello", lambda n: n),
}


@pytest.mark.parametrize("lost_share", [0, 0.02, 0.3])
@pytest.mark.parametrize("clock", CLOCKS)
def test_every_lost_line_is_counted_and_leaves_its_gap(clock, lost_share):
    header, ticks = CLOCKS[clock]
    sent = np.flatnonzero(np.random.default_rng(0).random(600) >= lost_share)
    recording, table = saved([(0, header)] + [(n / 125, f"{ticks(n)},{wave(n)}") for n in sent.tolist()])
    assert (recording.lost_lines, recording.gaps) == ((np.diff(sent) - 1).sum(), (np.diff(sent) > 1).sum())
    assert recording.rate == pytest.approx(125, rel=0.005) and table.shape[1] == 2
    assert table.dropna().iloc[:, 1].tolist() == wave(sent).tolist()
    np.testing.assert_allclose(table.dropna().time, (sent - sent[0]) / 125, rtol=0.005, atol=1e-5)


@pytest.mark.parametrize("rate", [300, 800, 2500])
def test_a_coarse_clock_is_no_loss(rate):
    recording, _ = saved([(0, "millis,x")] + [(n / rate, f"{1000 * n // rate},{wave(n)}") for n in range(3000)])
    assert recording.lost_lines == 0 and recording.rate == pytest.approx(rate, rel=0.002)


def test_a_damaged_time_and_a_restart_are_gaps():
    lines = [(0, "millis,x")] + [(n / 100, f"{9000 + 10 * n},1") for n in range(100)]
    lines[30], lines[60] = (0.29, "990,1"), (0.59, "959590,1")
    lines += [(1.5, "Booting"), (1.5, "millis,x")] + [(2 + n / 100, f"{10 * n},1") for n in range(100)]
    recording, table = saved(lines)
    assert (recording.samples, recording.gaps, recording.unreadable_lines) == (198, 3, 3)
    assert recording.lost_lines == pytest.approx(102, abs=1) and table.time.iloc[-1] == pytest.approx(2.99, abs=0.011)


def test_without_a_clock_a_pause_and_a_damaged_line_are_gaps_but_a_delay_is_none():
    sent = [n for n in range(900) if not 300 <= n < 350]
    lines = [(7.0 if 650 < n < 700 else n / 100, "4,\ufffd" if n == 100 else f"{wave(n)},1") for n in sent]
    recording, table = saved(lines, rate=100)
    assert (recording.rate, recording.gaps, recording.unreadable_lines) == (100, 2, 1)
    np.testing.assert_allclose(table.time, [n / 100 for n in sent if n != 100], atol=0.011)


def test_an_expected_rate_yields_to_the_measured_one():
    lines = [(n / 80, str(wave(n))) for n in range(400)]
    assert saved(lines, rate=100)[0].rate == pytest.approx(80, rel=0.005)


@pytest.mark.parametrize("lost_share", [0.01, 0.2])
def test_train_reads_the_folder_and_cuts_no_window_across_a_gap(lost_share):
    rng, n_windows = np.random.default_rng(0), 0
    for label, size in [("calm", 1), ("rough", 9)] * 3:
        sent = np.flatnonzero(rng.random(400) >= lost_share)
        lines = [(n / 50, f"{20000 * n},{size * rng.normal():.2f}") for n in sent]
        saved([(0, "micros,ax"), *lines], folder=f"out/{label}")
        n_windows += sum(len(run) // 8 for run in np.split(sent, np.flatnonzero(np.diff(sent) > 1) + 1))
    options = "--window", 8, "--hop", 8, "--statistics", "deviation", "--model", "htsk", "--folds", 0
    assert f" {n_windows} windows" in cli("train", "out", *options).stderr
    model = tsk_edge.load("model.pt")
    assert model.classes_.tolist() == ["calm", "rough"] and "50 Hz" in cli("inspect", "model.pt").stdout


@pytest.mark.slow
@pytest.mark.parametrize("rate, is_too_fast", [(100, False), (1000, True)])
def test_the_sketch_on_an_uno(rate, is_too_fast):
    source = (ROOT / "examples/Capture/Capture.ino").read_text()
    Path("Capture.ino").write_text(source.replace("RATE_HZ = 100", f"RATE_HZ = {rate}"))
    Path("build").mkdir()
    hardware, builder = tool(Path("/usr/share/arduino/hardware")), "/usr/share/arduino-builder"
    places = ["-hardware", hardware, "-hardware", builder, "-tools", builder, "-build-path", Path("build").resolve()]
    building = ["-fqbn", "arduino:avr:uno", "-prefs=compiler.cpp.extra_flags=-DDECIMAL_DIG=9"]
    run(tool("arduino-builder"), *places, *building, "Capture.ino")
    emulator = ["timeout", "120", tool("simavr"), "-m", "atmega328p", "-f", "16000000", "build/Capture.ino.elf"]
    with subprocess.Popen(emulator, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        lines = [serial_text(process.stderr.readline()).strip() for _ in range(rate // 2)]
        process.terminate()
    with board(lines[5:], rate=2000, then_unplugged=True) as port:  # the port opens after the first header
        refusal("capture", port, "--label", "a")
    table = pd.read_csv("recordings/a/001.csv")
    steps = np.diff(table.dropna().time) * rate
    assert list(table) == ["time", "ax", "ay", "az"] and len(steps) > rate / 3
    np.testing.assert_allclose(steps, steps.round(), atol=1e-3)
    assert steps.round().min() == 1 and (steps.round().max() > 1) == is_too_fast
