"""What the benchmarks share. Import it first: it pins every library to one thread."""

import os

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "ORT_DISABLE_TELEMETRY"):
    os.environ[variable] = "1"
os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # so that `train` takes one job unless it is told a number

import argparse
import json
import statistics
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

warnings.filterwarnings("ignore", module="highfis")
OPENML_IDS = {"colon": 1432, "leukemia": 1104}


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="a folder of NAME.npz files, each with X and y")
    return parser


def dataset(name: str, folder: Path | None) -> tuple[Any, Any] | None:
    """From scikit-learn, the data folder or OpenML. None for what is in none of them."""
    from sklearn import datasets

    bundled = {
        "iris": datasets.load_iris,
        "wine": datasets.load_wine,
        "wdbc": datasets.load_breast_cancer,
        "diabetes": datasets.load_diabetes,
    }
    if name in bundled:
        return bundled[name](return_X_y=True)
    if folder is not None and (folder / f"{name}.npz").exists():
        with np.load(folder / f"{name}.npz") as arrays:
            return arrays["X"], arrays["y"]
    if name not in OPENML_IDS:
        print(f"Skipping {name}: there is no {name}.npz in the data folder", file=sys.stderr)
        return None
    try:
        X, y = datasets.fetch_openml(data_id=OPENML_IDS[name], return_X_y=True, as_frame=False)
    except OSError as error:
        sys.exit(f"Cannot fetch {name} from OpenML ({error}); give --data with a folder that holds {name}.npz")
    return X.toarray() if hasattr(X, "toarray") else X, y.astype(str)


def unit_scaled(X: Any) -> Any:
    """highFIS takes scaled input, and is not charged for the scaling."""
    return ((X - X.min(axis=0)) / np.ptp(X, axis=0)).astype(np.float32)


def side_by_side(calls: Mapping[str, Callable[[], object]], rounds: int = 9, seconds: float = 0.1) -> dict[str, float]:
    """Median seconds for each call. They take turns, so that a busy spell hits them all."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            call()
            count, start = 0, perf_counter()
            while (elapsed := perf_counter() - start) < seconds or not count:
                call()
                count += 1
            times[name].append(elapsed / count)
    return {name: statistics.median(values) for name, values in times.items()}


def in_new_process(code: str) -> dict[str, float]:
    """Runs `code`, which may fill a dict named `result`, and adds the process's wall seconds and peak MB."""
    program = (
        f"result = {{}}\n{code}\nimport json, re\n"
        "result['mb'] = int(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1]) * 1024 / 1e6\n"
        "print(json.dumps(result), flush=True)"
    )
    start = perf_counter()
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, cwd=Path(__file__).parent
    ) as process:
        assert process.stdout is not None
        line = process.stdout.readline()
        wall = perf_counter() - start
    return json.loads(line) | {"wall": wall}


def command_in_new_process(arguments: list[str]) -> dict[str, float]:
    """The wall seconds and peak MB of a tsk-edge command."""
    return in_new_process(
        "from click.testing import CliRunner; from tsk_edge.cli import main\n"
        f"done = CliRunner().invoke(main, {arguments!r}, catch_exceptions=False)\n"
        "assert done.exit_code == 0, done.stderr"
    )


def row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(*headings: str) -> None:
    print()
    row(headings)
    print("|" + "---|" * len(headings))


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} us"
