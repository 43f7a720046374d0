"""Training time and memory beside highFIS: the same rows, epochs and batches, one thread, a process for each fit."""

import common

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
CASES = [("AYATSK", name) for name in ("wine", "wdbc", "colon", "leukemia")] + [
    ("MHTSK", "colon"),
    ("MHTSK", "leukemia"),
]

if __name__ == "__main__":
    parser = common.command_line(__doc__)
    parser.add_argument("--without-highfis", action="store_true", help="skip the comparison, which takes ten minutes")
    arguments = parser.parse_args()
    folder = arguments.data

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
