"""Speed and memory of an exported file on the machine at hand."""

import re
import sys
from array import array
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import numpy as np

from tsk_edge.files import PathLike
from tsk_edge.rulebase.arrays import Array
from tsk_edge.runtimes.predictor import Predictor
from tsk_edge.runtimes.probes import raw_rows, signal_rows


@dataclass(frozen=True)
class Measurement:
    load_ms: float
    p50_us: float
    p99_us: float
    rows_per_second: float
    batch_rows: int
    peak_bytes: int | None


def peak_memory() -> int | None:
    """This process's peak resident bytes."""
    if sys.platform == "linux":  # getrusage would count the parent's memory from before the exec
        peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        return int(peak[1]) * 1024 if peak else None
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return None


def _call_times(predictor: Predictor, inputs: list[Array], seconds: float) -> Array:
    predictor.predict(inputs[0])  # the first call allocates
    times, deadline = array("f"), perf_counter() + seconds
    while (start := perf_counter()) < deadline or not times:
        predictor.predict(inputs[len(times) % len(inputs)])
        times.append(perf_counter() - start)
    return np.array(times, np.float64)


def measure(path: PathLike, seconds: float, threads: int) -> Measurement:
    start = perf_counter()
    predictor = Predictor(path, threads=threads)
    load = perf_counter() - start
    rule_base, rng = predictor.rule_base_, np.random.RandomState(0)
    n_rows = int(np.clip(250_000 // rule_base.row_size, 24, 1024))
    if rule_base.front_end is None:
        X = raw_rows(rule_base.inputs, rng.random_sample((n_rows, rule_base.inputs.n_features)))
    else:
        X = signal_rows(rule_base.front_end, n_rows, rng)
    X = X.astype(predictor.input_dtype)
    p50, p99 = np.percentile(_call_times(predictor, list(X), seconds / 2), [50, 99]) * 1e6
    throughput = n_rows / _call_times(predictor, [X], seconds / 2).mean()
    return Measurement(load * 1e3, float(p50), float(p99), float(throughput), n_rows, peak_memory())
