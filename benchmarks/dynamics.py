"""NARX models running free on standard nonlinear plants, beside linear ARX with the same lags. One setting for all."""

import common

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from click.testing import CliRunner

import tsk_edge
from tsk_edge.cli import main

N_TRAINING, N_TESTING, LAGS, NOISE = 3000, 2000, 3, 0.03  # the noise is on the measured output, in its deviations


class Plant(NamedTuple):
    step: Callable  # from the latest outputs and inputs, the newest first, to the next output
    low: float  # the input steps between levels from here to there
    high: float
    longest_hold: int
    start: float = 0.0


def tank(y, u):
    return max(0.0, y[0] + 0.1 * (u[0] ** 2 - np.sqrt(max(y[0], 0))))


PLANTS = {
    "Narendra 1": Plant(lambda y, u: y[0] * y[1] * (y[0] + 2.5) / (1 + y[0] ** 2 + y[1] ** 2) + u[0], -2, 2, 5),
    "Narendra 2": Plant(lambda y, u: y[0] / (1 + y[0] ** 2) + u[0] ** 3, -2, 2, 5),
    "Narendra 3": Plant(
        lambda y, u: (y[0] * y[1] * y[2] * u[1] * (y[2] - 1) + u[0]) / (1 + y[1] ** 2 + y[2] ** 2), -1, 1, 5
    ),
    "Chen-Billings": Plant(
        lambda y, u: (
            (0.8 - 0.5 * np.exp(-(y[0] ** 2))) * y[0]
            - (0.3 + 0.9 * np.exp(-(y[0] ** 2))) * y[1]
            + u[0]
            + 0.2 * u[1]
            + 0.1 * u[0] * u[1]
        ),
        -2,
        2,
        5,
    ),
    "Tank": Plant(tank, 0.2, 2, 80, 1),
    "Hammerstein": Plant(lambda y, u: 1.6 * y[0] - 0.65 * y[1] + 0.05 * np.tanh(3 * u[0]), -2, 2, 30),
    "Duffing": Plant(lambda y, u: 1.7 * y[0] - 0.8 * y[1] - 0.05 * y[0] ** 3 + 0.1 * u[0], -4, 4, 30),
    "Bilinear": Plant(lambda y, u: (0.9 - 0.08 * u[0]) * y[0] + 0.1 * u[0], 0, 4, 40),
    "Slow tank": Plant(lambda y, u: y[0] + 0.02 * (u[0] - np.sqrt(max(y[0], 0))), 0.1, 2, 200, 1),
    "Heater": Plant(lambda y, u: y[0] + 0.01 * (u[0] ** 2 - 0.5 * y[0] - 0.1 * y[0] ** 4), 0, 2, 100, 1),
    "Linear": Plant(lambda y, u: 1.5 * y[0] - 0.7 * y[1] + u[0] + 0.5 * u[1], -1, 1, 10),
}


def record(plant: Plant, n_samples: int, rng: np.random.Generator) -> pd.DataFrame:
    levels = rng.uniform(plant.low, plant.high, n_samples)
    u = np.repeat(levels, rng.integers(1, plant.longest_hold + 1, n_samples))[:n_samples]
    y = np.full(n_samples, float(plant.start))
    for t in range(3, n_samples):
        y[t] = plant.step(y[t - 3 : t][::-1], u[t - 3 : t][::-1])
    return pd.DataFrame({"u": u, "y": y + rng.normal(0, NOISE * y.std(), n_samples)}).round(5)


def arx(train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    """Fitted by least squares, and run free."""

    def regressors(u, y, t):
        return [*u[t - LAGS : t + 1].ravel(), *y[t - LAGS : t], 1.0]

    u, y = train.drop(columns="y").to_numpy(), train.y.to_numpy()
    weights = np.linalg.lstsq([regressors(u, y, t) for t in range(LAGS, len(y))], y[LAGS:])[0]
    u, y = test.drop(columns="y").to_numpy(), test.y.to_numpy(copy=True)
    for t in range(LAGS, len(y)):
        y[t] = weights @ regressors(u, y, t)
    return y


def rmse(answers: np.ndarray, test: pd.DataFrame) -> float:
    return float(np.sqrt(np.mean((answers - test.y.to_numpy()[-len(answers) :]) ** 2)))


def measure(train: pd.DataFrame, test: pd.DataFrame) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        table, file, start = Path(folder, "plant.csv"), Path(folder, "plant.pt"), time.perf_counter()
        train.to_csv(table, index=False)
        options = f"--target y --target-lags {LAGS} --folds 0".split()
        result = CliRunner().invoke(main, ["train", str(table), *options, "-o", str(file)], catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        seconds, model = time.perf_counter() - start, tsk_edge.load(file).rule_base_
    ours, theirs = rmse(model.simulate(test), test), rmse(arx(train, test), test)
    return [ours, theirs, ours / theirs, NOISE * test.y.std() / theirs, model.n_rules, seconds]


def plants(seeds: range) -> None:
    common.table("Running free", "RMSE", "ARX", "Ratio", "Worst ratio", "Noise alone", "Rules", "Seconds")
    for name, plant in PLANTS.items():
        rngs = map(np.random.default_rng, seeds)
        runs = np.array([measure(record(plant, N_TRAINING, rng), record(plant, N_TESTING, rng)) for rng in rngs])
        ours, theirs, ratio, floor, rules, seconds = runs.mean(axis=0)
        ratios = (f"{figure:.2f}" for figure in (ratio, runs[:, 2].max(), floor))
        common.row([name, f"{ours:.3g}", f"{theirs:.3g}", *ratios, f"{rules:.0f}", f"{seconds:.1f}"])


def debutanizer(folder: Path) -> None:
    """A real column, with disturbances that no input shows. The last 30% of its rows run free."""
    table = pd.read_csv(folder / "debutanizer.csv").rename(columns={"butane": "y"})
    n_training = int(0.7 * len(table))
    ours, theirs, ratio, _, rules, seconds = measure(table[:n_training], table[n_training:])
    common.row(["Debutanizer", f"{ours:.3g}", f"{theirs:.3g}", f"{ratio:.2f}", "", "", rules, f"{seconds:.1f}"])


if __name__ == "__main__":
    folder = common.command_line(__doc__).parse_args().data
    plants(range(3))
    if folder is not None:
        debutanizer(folder)
