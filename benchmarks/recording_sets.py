"""The public recordings, cut and split in the same way for every model."""

import io
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import fft_peers
import numpy as np
import pandas as pd
from scipy.io import wavfile
from sklearn.model_selection import GroupKFold


class Task(NamedTuple):
    rows: list[Any]  # windows or clips, as samples x channels of int16
    labels: Any
    tests: list[Any]  # for each fold, whether each row is held out
    unit: float  # of those integers, in the values that `train` reads
    write_training_data: Callable[[Any, Path], Path]  # from whether each row is held out, and a folder
    options: str  # of `train`
    budgets: str
    peer_features: fft_peers.Features


def windows_of(samples: Any, length: int) -> list[Any]:
    return [samples[start : start + length] for start in range(0, len(samples) - length + 1, length // 2)]


def sounds_in(path: Path) -> Iterator[tuple[Path, Any]]:
    with zipfile.ZipFile(path) as archive:
        for name in sorted(name for name in archive.namelist() if name.endswith(".wav")):
            yield Path(name), wavfile.read(io.BytesIO(archive.read(name)))[1][:, None]


def _extractor(path: Path, names: list[Path]) -> Callable[[Any, Path], Path]:
    """`names` has each row's file."""

    def extract(is_held_out: Any, folder: Path) -> Path:
        with zipfile.ZipFile(path) as archive:
            archive.extractall(folder, {name.as_posix() for name in np.array(names)[~is_held_out]})
        return folder / names[0].parts[0]

    return extract


def bearings(data: Path) -> Task:
    path = data / "bearings.zip"
    cut = [(name, window) for name, samples in sounds_in(path) for window in windows_of(samples, 1024)]
    names, rows = map(list, zip(*cut, strict=True))
    labels, loads = np.array([(name.parent.name, name.stem) for name in names]).T
    tests, budgets = [loads == load for load in np.unique(loads)], "--max-instructions 240000 --flash 8KB --ram 6KB"
    writing, features = _extractor(path, names), fft_peers.vibration(1024)
    return Task(rows, labels, tests, 1, writing, "--window 1024", budgets, features)


def _digits(data: Path, by_speaker: bool) -> Task:
    path = data / "digits.zip"
    names, rows = map(list, zip(*sounds_in(path), strict=True))
    labels, speakers, takes = np.array([name.stem.split("_") for name in names]).T
    tests = [speakers == speaker for speaker in np.unique(speakers)] if by_speaker else [takes.astype(int) < 5]
    options = "--clips --names " + ("{label}_{group}_*" if by_speaker else "{label}_*")
    writing, budgets = _extractor(path, names), "--max-instructions 600000 --flash 12KB"
    return Task(rows, labels, tests, 1, writing, options, budgets, fft_peers.sound(8000))


def takes(data: Path) -> Task:
    return _digits(data, by_speaker=False)


def speakers(data: Path) -> Task:
    return _digits(data, by_speaker=True)


def watch(data: Path) -> Task:
    table, channels = pd.read_csv(data / "watch.csv.gz"), ["ax", "ay", "az", "wx", "wy", "wz"]
    rows, firsts = [], []
    for _, recording in table.groupby(["subject", "recording"]):
        windows = windows_of((1000 * recording[channels].to_numpy()).round().astype(np.int16), 128)
        rows += windows
        firsts += [recording.index[0]] * len(windows)
    labels, subjects = table.exercise[firsts].to_numpy(str), table.subject[firsts].to_numpy()
    folds = GroupKFold(5).split(table, groups=table.subject)
    tests = [np.isin(subjects, table.subject[held_out].unique()) for _, held_out in folds]

    def write(is_held_out: Any, folder: Path) -> Path:
        table[table.subject.isin(subjects[~is_held_out])].to_csv(folder / "watch.csv", index=False)
        return folder / "watch.csv"

    options = "--target exercise --group subject --drop recording --window 128 --rate 50"
    return Task(rows, labels, tests, 1e-3, write, options, "--max-instructions 100000", fft_peers.motion(128, 6))


TASKS = {task.__name__: task for task in (bearings, takes, speakers, watch)}
