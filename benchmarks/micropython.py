"""The module for MicroPython: time for a row and heap, beside a random forest that m2cgen writes as Python.

It runs the `micropython` of scripts/install-tools. That has 64 bits, so objects take up to twice a board's heap.
"""

import common

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import m2cgen
import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import tsk_edge
from tsk_edge.signals import Windows

TOOLS = Path(__file__).resolve().parents[1] / ".cache/micropython/bin"
FOREST = {"n_estimators": 10, "max_depth": 6, "random_state": 0}
TIMING = """
import json, time, model, forest
rows = json.load(open("rows.json"))
encoded = [model.encode(row) for row in rows]
calls = [{calls}]
best = [1] * len(calls)
for _ in range(200):  # they take turns, so that a busy spell hits them all
    for place, (call, given) in enumerate(calls):
        start = time.ticks_us()
        for x in given:
            call(x)
        best[place] = min(best[place], time.ticks_diff(time.ticks_us(), start) / len(given) / 1e6)
print(json.dumps(best))
"""


def micropython(folder: Path, program: str, kilobytes: int = 8192) -> subprocess.CompletedProcess[str]:
    command = [TOOLS / "micropython", "-X", f"heapsize={kilobytes}K", "-c", program]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def least_heap(folder: Path, program: str) -> int:
    """In KB, by bisection."""
    fails, runs = 4, 2048
    while runs - fails > 1:
        middle = (fails + runs) // 2
        fails, runs = (middle, runs) if micropython(folder, program, middle).returncode else (fails, middle)
    return runs


def heaps(folder: Path, name: str, call: str) -> str:
    """To import the module and answer once: from its source, and from what mpy-cross makes of it."""
    (folder / "compiled").mkdir(exist_ok=True)
    subprocess.run([TOOLS / "mpy-cross", f"{name}.py", "-o", f"compiled/{name}.mpy"], cwd=folder, check=True)
    return ", ".join(str(least_heap(each, f"import {name}\n{call}")) for each in (folder, folder / "compiled"))


def seconds(folder: Path, rows: Any, calls: str) -> list[float]:
    (folder / "rows.json").write_text(json.dumps(rows.tolist()))
    done = micropython(folder, TIMING.format(calls=calls))
    assert not done.returncode, done.stdout + done.stderr
    return json.loads(done.stdout)


def of_a_table(folder: Path, name: str) -> list[object]:
    X, new_X, y, new_y = train_test_split(*common.dataset(name, None) or (), random_state=0)
    classifies = name != "diabetes"
    ours = (tsk_edge.SparseTSKClassifier if classifies else tsk_edge.SparseTSKRegressor)(random_state=0).fit(X, y)
    forest = (RandomForestClassifier if classifies else RandomForestRegressor)(**FOREST).fit(X, y)
    tsk_edge.export(ours, folder / "model.py", data=new_X)
    (folder / "forest.py").write_text(m2cgen.export_to_python(forest))
    calls = "(model.predict, encoded), (model.predict_flagged, encoded), (forest.score, rows)"
    times, row = seconds(folder, new_X, calls), new_X[0].tolist()
    return [
        name,
        f"{ours.score(new_X, new_y):.3f}, {forest.score(new_X, new_y):.3f}",
        *map(common.duration, times),
        f"{times[0] / times[2]:.2f}",
        heaps(folder, "model", f"model.predict_flagged(model.encode({row}))"),
        heaps(folder, "forest", f"forest.score({row})"),
    ]


def of_a_stream(folder: Path, statistics: str, length: int, n_channels: int) -> list[object]:
    """Each class is a tone in noise, of its own pitch and size."""
    rng, y = np.random.default_rng(0), np.arange(200) % 4
    tones = (1 + y[:, None] / 9) * np.sin(np.outer(0.3 + 0.5 * y, np.arange(length)))
    X = rng.standard_normal((len(y), length, n_channels)) + tones[..., None] * rng.uniform(
        0.3, 1, (len(y), 1, n_channels)
    )
    model = tsk_edge.SparseTSKClassifier(max_rules=4, teacher=None, random_state=0)
    pipeline = make_pipeline(Windows(length, length, 1000, statistics), model).fit(X, y)
    tsk_edge.export(pipeline, folder / "model.py", data=X, min_agreement=0)
    (each,) = seconds(folder, np.vstack(X[:4]), "(model.Stream().push, encoded)")
    pushes = f"stream = model.Stream()\nfor t in range({length}): stream.push([t % 7] * {n_channels})"
    return [statistics, f"{length} x {n_channels}", common.duration(each * length), heaps(folder, "model", pushes)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        timings = "`predict`", "`predict_flagged`", "Forest", "Time ratio"
        common.table("Data", "Score: ours, forest", *timings, "Heap in KB: .py, .mpy", "Forest's heap")
        for name in ("wine", "wdbc", "diabetes"):
            common.row(of_a_table(Path(scratch), name))
            Path(scratch, "model.py").unlink()
        common.table("Statistics", "Window", "All pushes of a window", "Heap in KB: .py, .mpy")
        for stream in (("motion", 128, 3), ("vibration", 512, 1)):
            common.row(of_a_stream(Path(scratch), *stream))
            Path(scratch, "model.py").unlink()
