"""Every feature through every interface, at three sizes, each beside a peer or a floor that does the same job.

Times are processor time, and each side's is its best of a few turns. interface_jobs/ has the jobs and their inputs.
"""

import common

import argparse
import contextlib
import re
import tempfile
from pathlib import Path
from time import perf_counter

from interface_jobs import commands, python, devices  # noqa: F401, as importing them lists their jobs
from interface_jobs.measuring import JOBS, Cost, Job

SCALES = 1, 10, 100


def best_costs(job: Job, scale: int, seconds: float) -> list[Cost]:
    """Ours and the peer's. They take turns for about so long, so that a busy spell hits both."""
    sides = job.sides(job.size * scale)
    turns, start = [], perf_counter()
    while not turns or (len(turns) < 9 and (perf_counter() - start) * (1 + 1 / len(turns)) < seconds):
        turns.append([side() for side in sides])
    return [min(costs) for costs in zip(*turns, strict=True)]


def report(job: Job, seconds: float) -> None:
    scales = SCALES if job.unit else SCALES[:1]
    ours, theirs = zip(*(best_costs(job, scale, seconds) for scale in scales), strict=True)
    ratios = [f"{our.seconds / their.seconds:.2g}" for our, their in zip(ours, theirs, strict=True)]
    common.row(
        [
            job.name,
            f"{job.size:,} {job.unit}" if job.unit else "",
            ", ".join(common.duration(cost.seconds) for cost in ours),
            f"{ours[-1].seconds / ours[-2].seconds:.1f}" if job.unit else "",
            "" if ours[-1].mb is None else f"{ours[-1].mb:.0f} ({theirs[-1].mb:.0f})",
            job.peer,
            ", ".join(ratios),
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help="run the jobs whose names match")
    parser.add_argument("--folder", type=Path, help="keep the inputs and models here, and use any that it has")
    parser.add_argument("--seconds", type=float, default=1.5, help="for repeating one job at one size")
    options = parser.parse_args()
    common.table("Job", "1x is", "Time at 1x, 10x, 100x", "Growth", "Peak MB (peer's)", "Peer or floor", "Time ratios")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(options.folder or scratch):
        for job in JOBS:
            if re.search(options.only, job.name):
                report(job, options.seconds)
