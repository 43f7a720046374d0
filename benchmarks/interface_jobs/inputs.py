"""Seeded data, and the models that are trained on it. Each file is made when it is first asked for."""

import pickle
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soundfile
from scipy.signal import lfilter
from skl2onnx import to_onnx
from sklearn.ensemble import IsolationForest, RandomForestClassifier, RandomForestRegressor

from interface_jobs.measuring import command
from interface_jobs.peers import FEATURES, WINDOW, lagged, window_features

TRAINING_ROWS, TRAINING_SAMPLES, RECORDING = 3000, 60_000, 1000
Maker = Callable[..., pd.DataFrame]


def table(n_rows: int, seed: int = 3) -> pd.DataFrame:
    """Three classes, from curves, products and noise. Half of the columns tell nothing."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((len(FEATURES), n_rows))
    scores = [x[0] + np.sin(2 * x[1]) + x[6] / 2, x[2] * x[3] + x[7] / 2, np.abs(x[4]) - (x[5] > 0.5)]
    labels = np.array(["low", "mid", "top"])[np.argmax(scores + 0.3 * rng.standard_normal((3, n_rows)), axis=0)]
    return pd.DataFrame((20 + 5 * x.T).round(3), columns=FEATURES).assign(label=labels)


def gappy_table(n_rows: int, seed: int = 3) -> pd.DataFrame:
    """One cell in a hundred is blank."""
    rows = table(n_rows, seed)
    return rows.mask((np.random.default_rng(seed).random(rows.shape) < 0.01) & (rows.columns != "label"))


def normal(n_rows: int, seed: int = 3) -> pd.DataFrame:
    """A machine with four states, whose sensors follow three hidden causes."""
    machine, rng = np.random.default_rng(0), np.random.default_rng(seed)
    causes = 4 * machine.standard_normal((4, 3))[rng.integers(4, size=n_rows)] + rng.standard_normal((n_rows, 3))
    readings = causes @ machine.standard_normal((3, len(FEATURES))) + 0.3 * rng.standard_normal((n_rows, len(FEATURES)))
    return pd.DataFrame(readings.round(3), columns=FEATURES)


def vibration(n_samples: int, seed: int = 3) -> pd.DataFrame:
    """Recordings of three axes, with a tone for each class."""
    rng, time = np.random.default_rng(seed), np.arange(n_samples)
    kinds = time // RECORDING % 3
    samples = np.sin(time * (0.3 + 0.2 * kinds))[:, None] * [1, 0.5, 0.2] + rng.standard_normal((n_samples, 3))
    return pd.DataFrame(samples.round(3), columns=["x", "y", "z"]).assign(
        label=np.array(["ok", "worn", "loose"])[kinds]
    )


def tank(n_rows: int, seed: int = 3) -> pd.DataFrame:
    """A level that follows a valve slowly."""
    rng = np.random.default_rng(seed)
    valve = rng.random(n_rows // 20).repeat(20)
    level = lfilter([0, 0.1], [1, -0.9], np.sqrt(valve)) + 0.005 * rng.standard_normal(n_rows)
    return pd.DataFrame({"valve": valve, "level": level}).round(4)


def _file(suffix: str) -> Callable[[Callable[..., None]], Callable[..., str]]:
    """From a function that writes a file to one that gives its name, which follows from the arguments."""

    def named(write: Callable[..., None]) -> Callable[..., str]:
        @wraps(write)
        def name_of(*arguments: Any) -> str:
            name = "_".join([write.__name__, *(str(getattr(each, "__name__", each)) for each in arguments)]) + suffix
            if not Path(name).exists():
                write(name, *arguments)
            return name

        return name_of

    return named


@_file(".csv")
def csv(name: str, make: Maker, n_rows: int, seed: int = 3) -> None:
    make(n_rows, seed).to_csv(name, index=False)


@_file("")
def clips(name: str, n_files: int, seed: int = 3) -> None:
    """A folder of WAV files for each class."""
    rows = vibration(n_files * RECORDING, seed)
    for number, clip in rows.groupby(rows.index // RECORDING):
        (folder := Path(name, clip["label"].iloc[0])).mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / f"{number}.wav", clip["x"] / 8, 8000)


@_file(".onnx")
def clips_model(name: str) -> None:
    command(f"train {clips(60, 0)} --clips --statistics sound --folds 0 -o clips.pt")()
    command(f"export clips.pt -o {name}")()


OPTIONS = {
    table: "--target label",
    gappy_table: "--target label --impute median",
    normal: "--task anomaly",
    vibration: f"--target label --window {WINDOW} --statistics vibration",
    tank: "--target level --target-lags 2",
}


def _n_training(make: Maker) -> int:
    return TRAINING_SAMPLES if make is vibration else TRAINING_ROWS


@_file(".pt")
def checkpoint(name: str, make: Maker, seed: int = 2) -> None:
    folds = "" if make is normal else "--folds 0"
    command(f"train {csv(make, _n_training(make), seed)} {OPTIONS[make]} {folds} -o {name}")()


@_file(".onnx")
def model(name: str, make: Maker) -> None:
    command(f"export {checkpoint(make)} -o {name}")()


@_file(".pickle")
def forest(name: str, make: Maker) -> None:
    """The peers' model. It is a small forest, as skl2onnx, emlearn and shap all take those."""
    rows, size = make(_n_training(make), 2), {"n_estimators": 30, "max_depth": 8, "random_state": 0}
    if make is normal:
        fitted = IsolationForest(random_state=0).fit(rows.to_numpy())
    elif make is tank:
        fitted = RandomForestRegressor(**size).fit(*lagged(rows))
    else:
        X, y = window_features(rows) if make is vibration else (rows[FEATURES].to_numpy(), rows["label"])
        fitted = RandomForestClassifier(**size).fit(X, y)
    Path(name).write_bytes(pickle.dumps(fitted))


def fitted_forest(make: Maker) -> Any:
    return pickle.loads(Path(forest(make)).read_bytes())


@_file(".onnx")
def forest_model(name: str, make: Maker) -> None:
    fitted = fitted_forest(make)
    row, options = np.zeros((1, fitted.n_features_in_), "f"), {"zipmap": False} if hasattr(fitted, "classes_") else None
    graph = to_onnx(fitted, row, options=options, target_opset={"": 17, "ai.onnx.ml": 3})
    Path(name).write_bytes(graph.SerializeToString())
