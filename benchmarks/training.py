"""Training time and memory beside highFIS: the same rows, epochs and batches, one thread, a process for each fit.

And `tsk-edge train` with one job and with several. Linux only.
"""

import common

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

FIT = """
import common, time, numpy as np
from pathlib import Path
from sklearn.model_selection import train_test_split
import {library} as library
X, y = common.dataset({name!r}, {folder} and Path({folder}))
X, _, y, _ = train_test_split(common.unit_scaled(X), y, train_size=0.7, stratify=y, random_state=0)
X, y = np.tile(X, ({rows}, {columns})), np.tile(y, {rows})
if {rows} * {columns} > 1:
    X += np.random.default_rng(0).standard_normal(X.shape, np.float32) * np.float32(0.05)
estimator = library.{family}Classifier
estimator(epochs=1).fit(X[:, :4], y)  # loads what either library loads on first use
times = []
while len(times) < 5 and sum(times) < 10:
    start = time.perf_counter()
    estimator(random_state=0).fit(X, y)
    times.append(time.perf_counter() - start)
result["seconds"] = float(np.median(times))
"""
WIDE_REGRESSION = """
import common, time, numpy as np
from tsk_edge import MHTSKRegressor
rng = np.random.default_rng(0)
X = rng.random(({rows}, 2000))
y = X[:, :200].sum(axis=1) + rng.standard_normal({rows})
MHTSKRegressor().fit(X[:20, :4], y[:20])
start = time.perf_counter()
MHTSKRegressor(random_state=0).fit(X, y)
result["seconds"] = time.perf_counter() - start
"""
JOBS = """
import multiprocessing, psutil, time
from click.testing import CliRunner
from tsk_edge import jobs
from tsk_edge.cli import main
starts, start_workers = [], jobs._Team._start_workers
jobs._Team._start_workers = lambda *arguments: (starts.append(time.process_time()), start_workers(*arguments))
assert CliRunner().invoke(main, {arguments!r}, catch_exceptions=False).exit_code == 0
workers = [psutil.Process(worker.pid) for worker in multiprocessing.active_children()]
own, theirs = time.process_time(), [sum(worker.cpu_times()[:2]) for worker in workers]
result["cpu"] = own + sum(theirs) + sum(psutil.Process().cpu_times()[2:4])  # with any worker that came too late
result["path"] = max([own, *(starts[0] + seconds for seconds in theirs)])
result["workers_mb"] = sum(worker.memory_info().rss for worker in workers) / 1e6
"""
JOB_CASES = ["wine", "suite/concrete", "suite/satimage"]
CASES = [("AYATSK", name) for name in ("wine", "wdbc", "colon", "leukemia")] + [
    ("MHTSK", "colon"),
    ("MHTSK", "leukemia"),
]


def compare_jobs(folder: Path | None, counts: list[int]) -> None:
    """The critical path is the wall time where each process has a core: the CPU time until the last one ends."""
    common.table("`train`", "Jobs", "Wall time", "CPU time", "Critical path", "Faster by that", "MB", "Same file")
    for name in JOB_CASES:
        if (data := common.dataset(name, folder)) is None:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            np.savez(f"{scratch}/data.npz", X=data[0], y=data[1])
            alone = {}
            for count in [1, *counts]:
                output = Path(scratch) / f"{count}.pt"
                arguments = ["train", f"{scratch}/data.npz", "--jobs", str(count), "-o", str(output)]
                found = common.in_new_process(JOBS.format(arguments=arguments)) | {"file": output.read_bytes()}
                alone = alone or found
                cells = [
                    Path(name).name,
                    count,
                    *(f"{found[key]:.1f} s" for key in ("wall", "cpu", "path")),
                ]
                cells += [f"{alone['path'] / found['path']:.1f}x", f"{found['mb'] + found['workers_mb']:.0f}"]
                common.row([*cells, "yes" if found["file"] == alone["file"] else "NO"])


if __name__ == "__main__":
    parser = common.command_line(__doc__)
    parser.add_argument("--without-highfis", action="store_true", help="skip the comparison, which takes ten minutes")
    parser.add_argument("--jobs", type=int, nargs="+", metavar="N", help="time only `train`, with one job and with N")
    arguments = parser.parse_args()
    folder = arguments.data
    compare_jobs(folder, arguments.jobs or [os.cpu_count() or 1])
    if arguments.jobs:
        sys.exit()

    def fit(library: str, family: str, name: str, rows: int = 1, columns: int = 1) -> dict[str, float]:
        where = repr(folder and str(folder.resolve()))
        return common.in_new_process(
            FIT.format(library=library, family=family, name=name, folder=where, rows=rows, columns=columns)
        )

    def cost(result: dict[str, float]) -> str:
        return f"{common.duration(result['seconds'])}, {result['mb']:.0f} MB"

    common.table("Fit on 70% of", "tsk-edge", "highFIS", "Faster")
    for family, name in [] if arguments.without_highfis else CASES:
        ours, theirs = (fit(library, family, name) for library in ("tsk_edge", "highfis"))
        common.row([f"{name}, {family}", cost(ours), cost(theirs), f"{theirs['seconds'] / ours['seconds']:.1f}x"])

    common.table("tsk-edge on noisy copies of Leukemia", "500 x 7,129", "50 x 71,290")
    for family in ("AYATSK", "MHTSK"):
        common.row([family, *(cost(fit("tsk_edge", family, "leukemia", *size)) for size in ((10, 1), (1, 10)))])

    row_counts = 500, 1000, 2000, 4000
    common.table("2,000 features", *(f"{rows:,} rows" for rows in row_counts))
    common.row(["MHTSKRegressor", *(cost(common.in_new_process(WIDE_REGRESSION.format(rows=n))) for n in row_counts)])
