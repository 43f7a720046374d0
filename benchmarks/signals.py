"""From raw signals through the exported file: quality on spectra and later periods, speed, and memory."""

import common

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from skl2onnx import to_onnx
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.model_selection import GridSearchCV, GroupKFold

import tsk_edge
from tsk_edge.signals import Lags, Windows

WINDOW, HOP, RATE = 128, 64, 50
WATCH = f"--target exercise --group subject --drop recording --window {WINDOW} --hop {HOP} --rate {RATE} --folds 0"
CHANNELS, CONTENTS = ["ax", "ay", "az", "wx", "wy", "wz"], ["water", "fat", "protein"]
TAPER, PAIRS = np.hanning(WINDOW + 1)[:-1], np.triu_indices(len(CHANNELS), 1)
OCTAVES = np.searchsorted(np.fft.rfftfreq(WINDOW, 1 / RATE), [0.1, 0.5, 1, 2, 4, 8, 16])


def trained(table: pd.DataFrame, options: str) -> tsk_edge.Predictor:
    with tempfile.TemporaryDirectory() as scratch:
        table.to_csv(f"{scratch}/table.csv", index=False)
        for command in (["train", "table.csv", *options.split()], ["export", "model.pt"]):
            subprocess.run([sys.executable, "-m", "tsk_edge", *command], cwd=scratch, check=True, capture_output=True)
        return tsk_edge.Predictor(Path(scratch, "model.onnx").read_bytes())


def numpy_features(windows: Any) -> Any:
    """The same 93 features, as a careful user would write them."""
    x = windows.transpose(0, 2, 1)
    mean, deviation = x.mean(axis=2, keepdims=True), x.std(axis=2, keepdims=True)
    centred = x - mean
    standard = centred / deviation
    powers = np.add.reduceat(np.abs(np.fft.rfft(centred * TAPER)) ** 2, OCTAVES, axis=2)
    features = [
        *(mean, deviation, x.min(axis=2), x.max(axis=2), np.abs(np.diff(x)).mean(axis=2)),
        np.count_nonzero(np.diff(centred > 0), axis=2),
        (standard @ standard.transpose(0, 2, 1))[:, PAIRS[0], PAIRS[1]],
        np.log10(powers),
    ]
    return np.hstack([values.reshape(len(x), -1) for values in features], dtype=np.float32)


def watch_windows(samples: pd.DataFrame) -> tuple[Any, Any]:
    cut = Windows(WINDOW, HOP).cut(samples[CHANNELS], samples.exercise, samples.recording)
    return cut.X.astype(np.float32), cut.y


def by_subject(samples: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    for train, test in GroupKFold(5).split(samples, groups=samples.subject):
        yield samples.iloc[train], samples.iloc[test]


def meats(folder: Path) -> None:
    table = pd.read_csv(folder / "meats.csv")
    train, test = table[:-43], table[-43:]
    X, new_X = train.drop(columns=CONTENTS), test.drop(columns=CONTENTS)
    options = "--target water --target fat --target protein --spectrum snv --folds 0"
    predictions = {
        name: trained(train, f"{options} --model {name}").predict(new_X) for name in ("sparse", "ayatsk", "htsk")
    }
    pls = GridSearchCV(PLSRegression(), {"n_components": range(1, 21)})
    predictions["PLS"] = np.column_stack([pls.fit(X, train[name]).predict(new_X) for name in CONTENTS])
    common.table("Meats, RMSE", *CONTENTS)
    for name, predicted in predictions.items():
        errors = root_mean_squared_error(test[CONTENTS], predicted, multioutput="raw_values")
        common.row([name, *(f"{error:.2f}" for error in errors)])


def debutanizer(folder: Path) -> None:
    table = pd.read_csv(folder / "debutanizer.csv")
    n_train = int(0.7 * len(table))
    cut = Lags(16).cut(table.drop(columns="butane"), table.butane)
    is_new, flat = cut.starts + 16 >= n_train, cut.X.reshape(len(cut.X), -1)
    model = trained(table[:n_train], "--target butane --lags 16")
    ridge = RidgeCV(np.logspace(-3, 3, 13)).fit(flat[~is_new], cut.y[~is_new])
    scores = [r2_score(cut.y[is_new], found) for found in (model.predict(cut.X[is_new]), ridge.predict(flat[is_new]))]
    promised = model.summary().as_data()["card"]["quality"]["r2"]
    common.table("Debutanizer", "Default", "RidgeCV", "What `train` reported")
    common.row(["R2 on the last 30%", *(f"{score:.2f}" for score in (*scores, promised))])


def speed(folder: Path) -> None:
    samples = pd.read_csv(folder / "watch.csv.gz")
    model, (X, y) = trained(samples, f"{WATCH} --statistics motion"), watch_windows(samples)
    features, window = numpy_features(X), X[:1]
    forest = RandomForestClassifier(random_state=0).fit(features, y)
    file = to_onnx(forest, features[:1], options={"zipmap": False}).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    calls = {
        "`Predictor`": lambda: model.predict_proba(window),
        "NumPy and a forest": lambda: session.run(["probabilities"], {"X": numpy_features(window)}),
    }
    ours, theirs = common.side_by_side(calls).values()
    common.table("One window", *calls, "Faster")
    common.row(["Time", common.duration(ours), common.duration(theirs), f"{theirs / ours:.1f}x"])


def memory(folder: Path) -> None:
    """The copies are new subjects, with a little noise."""
    samples, rng = pd.read_csv(folder / "watch.csv.gz"), np.random.default_rng(0)
    common.table("Samples", "`train`", "Peak memory")
    for n_copies in (1, 3, 10):
        table = pd.concat(samples.assign(subject=samples.subject + 100 * copy) for copy in range(n_copies))
        table[CHANNELS] += rng.normal(0, 0.01, (len(table), len(CHANNELS))).round(3)
        with tempfile.TemporaryDirectory() as scratch:
            table.to_csv(f"{scratch}/table.csv", index=False, float_format="%.3f")
            command = ["train", f"{scratch}/table.csv", *WATCH.split(), "-o", f"{scratch}/model.pt"]
            cost = common.command_in_new_process(command)
        common.row([f"{len(table):,}", common.duration(cost["wall"]), f"{cost['mb']:.0f} MB"])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (meats, debutanizer, speed, memory)}
    parser = common.command_line(__doc__)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for part in [arguments.only] if arguments.only else parts:
        parts[part](arguments.data.resolve())
