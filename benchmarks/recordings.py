"""From recordings to an emulated Cortex-M0+, beside an integer FFT with a forest or a network; and training's time.

Every held-out window or clip is answered by the emulated core. Instructions are counts, not timings.
"""

import common

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from time import perf_counter
from types import SimpleNamespace
from typing import Any

import cortex_m0
import emulator
import fft_peers
import numpy as np
from recording_sets import TASKS, Task, sounds_in
from scipy.io import wavfile

import tsk_edge

FFTS = {"plain": "A plain FFT", "cmsis": "CMSIS-DSP"}
CLASSIFIERS = {
    "emlearn's forest": fft_peers.forest,
    "emlearn's MLP, in float": fft_peers.float_network,
    "that MLP in 8 bits": fft_peers.integer_network,
}
ROWS = "default", "budget", *FFTS
WHOLE_CLIP = "model_predict_clip(&state, x, n / MODEL_N_CHANNELS, out, &flag)"
PUSHES = """({ for (int t = 0; t < n; t += MODEL_N_CHANNELS) model_push_flagged(&state, x + t, out, &flag); 0; })"""
Fold = tuple[Any, emulator.Run]  # whether each answer is right, and its costs


def command(folder: Path, *arguments: object) -> str:
    words = [sys.executable, "-m", "tsk_edge", *map(str, arguments)]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr.strip().splitlines()[-1])
    return done.stdout


def exported_answers(folder: Path, rows: list[Any], unit: float) -> emulator.Run:
    """Of model.pt in the folder. A stream's RAM is its state, and the deeper stack of pushing and of predicting."""
    report = json.loads(command(folder, "export", "model.pt", "--format", "c", "--arithmetic", "fixed", "--json"))
    units = SimpleNamespace(**report | {"precision": SimpleNamespace(**report["precision"])})
    rows = [cortex_m0.as_integers(row * unit, units) for row in rows]
    if "model_predict_clip" in (folder / "model.h").read_text():
        return emulator.run(folder, rows, WHOLE_CLIP, state="model_clip_t")
    whole = emulator.run(folder, rows, "model_predict_flagged(x, out, &flag)", state="model_stream_t")
    return whole._replace(ram=max(whole.ram, emulator.run(folder, rows[:9], PUSHES, state="model_stream_t").ram))


def held_out(task: Task, is_held_out: Any) -> list[Any]:
    return [task.rows[row] for row in np.flatnonzero(is_held_out)]


def ours(task: Task, options: str) -> Iterator[Fold]:
    for is_held_out in task.tests:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            command(folder, "train", task.write_training_data(is_held_out, folder), *options.split(), "--folds", 0)
            run = exported_answers(folder, held_out(task, is_held_out), task.unit)
            classes = np.asarray(tsk_edge.load(folder / "model.pt").classes_).astype(str)
        yield (run.indices >= 0) & (classes[run.indices] == task.labels[is_held_out]), run


def peer(task: Task, X: Any, classifier: Any, with_cmsis: bool) -> Iterator[Fold]:
    y = np.unique(task.labels, return_inverse=True)[1]
    for is_held_out in task.tests:
        code = classifier(X[~is_held_out], y[~is_held_out])
        run = fft_peers.answers(task.peer_features, code, held_out(task, is_held_out), with_cmsis)
        # The peers take a whole window, which a device must hold. Nobody is charged for holding a clip.
        window = 0 if "--clips" in task.options else task.rows[0].nbytes
        yield run.indices == y[is_held_out], run._replace(ram=run.ram + window)


def show(name: str, folds: Iterable[Fold], has_flag: bool) -> None:
    start = perf_counter()
    try:
        hits, runs = zip(*folds, strict=True)
    except RuntimeError as error:  # such as a budget that no model meets
        common.row([name, error, *"------"])
        return
    instructions, flags = (np.concatenate([getattr(run, part) for run in runs]) for part in ("instructions", "flags"))
    costs = instructions.mean(), instructions.max(), max(run.flash for run in runs), max(run.ram for run in runs)
    figures = f"{np.concatenate(hits).mean():.1%}", *(f"{cost:,.0f}" for cost in costs)
    common.row([name, *figures, f"{flags.mean():.1%}" if has_flag else "-", common.duration(perf_counter() - start)])


def compare(name: str, task: Task, rows: list[str]) -> None:
    costs = "Instructions: mean", "Most", "Flash", "RAM", "Flagged", "This row took"
    common.table(f"{name.capitalize()}, {len(task.tests)} folds", "Accuracy", *costs)
    if "default" in rows:
        show("tsk-edge", ours(task, task.options), has_flag=True)
    if "budget" in rows:
        show(f"With `{task.budgets}`", ours(task, f"{task.options} {task.budgets}"), has_flag=True)
    for fft in (fft for fft in FFTS if fft in rows):
        X = fft_peers.feature_values(task.peer_features, task.rows, fft == "cmsis").outputs
        for wording, classifier in CLASSIFIERS.items():
            show(f"{FFTS[fft]}, {wording}", peer(task, X, classifier, fft == "cmsis"), has_flag=False)


def training(data: Path, copies: list[int]) -> None:
    """Each copy of a bearing's recording starts at another sample, and has a little noise of its own."""
    common.table("Files of 3 s", "`train --window 1024 --folds 0`", "Peak memory")
    sounds, rng = list(sounds_in(data / "bearings.zip")), np.random.default_rng(0)
    for n_copies in copies:
        with tempfile.TemporaryDirectory() as scratch:
            for name, samples in sounds:
                (folder := Path(scratch, name.parent)).mkdir(parents=True, exist_ok=True)
                for copy in range(n_copies):
                    noisy = np.roll(samples, 331 * copy) + rng.normal(0, 0.02 * samples.std(), samples.shape)
                    wavfile.write(folder / f"{name.stem}_{copy}.wav", 12000, noisy.clip(-32767, 32767).astype(np.int16))
            words = ["train", f"{scratch}/bearings", "--window", "1024", "--folds", "0", "-o", f"{scratch}/model.pt"]
            cost = common.command_in_new_process(words)
        common.row([f"{n_copies * len(sounds):,}", common.duration(cost["wall"]), f"{cost['mb']:.0f} MB"])


if __name__ == "__main__":
    parser = common.command_line(__doc__)
    parser.add_argument("--only", nargs="+", choices=[*TASKS, "training"], default=[*TASKS, "training"])
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--folds", type=int, help="only the first so many, for a quick look")
    parser.add_argument("--copies", nargs="+", type=int, default=[1, 100], help="of the 36 files, to time training")
    arguments = parser.parse_args()
    for name in arguments.only:
        if name == "training":
            training(arguments.data, arguments.copies)
        else:
            task = TASKS[name](arguments.data)
            compare(name, task._replace(tests=task.tests[: arguments.folds]), arguments.rows)
