"""One row in float C, beside LightGBM's 100 trees compiled by tl2cgen, on the data folder's suite/.

Sets with over two classes are left out, as it then has 100 trees for each. One loop calls either for each
held-out row in turn. It needs `pip install lightgbm tl2cgen`.
"""

import common

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import gmean
from sklearn.model_selection import train_test_split

import tsk_edge

LOOP = """
#include <stdio.h>
#include <time.h>
#ifdef OURS
#include "model.h"
static model_input_t rows[N_ROWS][N_COLUMNS];
#define ANSWER(row) model_output_t out[N_ANSWERS]; model_predict(row, out)
#else
#include "header.h"
static union Entry rows[N_ROWS][N_COLUMNS];
#define ANSWER(row) double out[N_ANSWERS] = {0}; predict(row, 0, out)
#endif
int main(void) {
    double least = 1e9;
    if (fread(rows, sizeof rows, 1, stdin) != 1) return 1;
    for (int round = 0; round < 30; round++) {
        struct timespec start, end;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
        for (int i = 0; i < N_ROWS; i++) { ANSWER(rows[i]); }
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
        const double each = ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / N_ROWS;
        least = each < least ? each : least;
    }
    return printf("%f", least) < 0;
}
"""
N_ROWS = 2000  # in random order, so that the processor cannot learn the branches by heart


def nanoseconds(folder: Path, sources: list[str], rows: Any, n_outputs: int) -> float:
    (folder / "loop.c").write_text(LOOP)
    sizes = f"-DN_ROWS={len(rows)}", f"-DN_COLUMNS={rows.shape[1]}", f"-DN_ANSWERS={n_outputs}"
    subprocess.run(["gcc", "-O3", "-march=native", *sizes, "loop.c", *sources, "-lm"], cwd=folder, check=True)
    return float(subprocess.check_output([folder / "a.out"], input=rows.tobytes()))


def ours(model: Any, rows: Any, folder: Path) -> float:
    report = tsk_edge.export(model, folder / "model.c")
    rows = (rows - report.input_offsets).astype(report.precision.input)
    return nanoseconds(folder, ["-DOURS", "model.c"], rows, model.rule_base_.outputs.size)


def theirs(X: Any, y: Any, rows: Any, folder: Path) -> float:
    import lightgbm
    import tl2cgen
    import treelite

    model = (lightgbm.LGBMRegressor if y.dtype.kind == "f" else lightgbm.LGBMClassifier)(verbose=-1, n_jobs=1).fit(X, y)
    tl2cgen.generate_c_code(treelite.frontend.from_lightgbm(model.booster_), folder, {})
    return nanoseconds(folder, ["main.c"], rows.astype(np.float64), 1)


if __name__ == "__main__":
    common.table("Nanoseconds for a row", "Rules", "Ours", "tl2cgen", "Gain")
    gains = []
    for path in sorted((common.command_line(__doc__).parse_args().data / "suite").glob("*.npz")):
        X, y = common.dataset(path.stem, path.parent) or ()
        classify = y.dtype.kind != "f"
        if classify and len(np.unique(y)) > 2:
            continue
        X, X_test, y, _ = train_test_split(X, y, test_size=0.3, random_state=0, stratify=y if classify else None)
        rows = X_test[np.random.default_rng(0).integers(len(X_test), size=N_ROWS)]
        model = (tsk_edge.SparseTSKClassifier if classify else tsk_edge.SparseTSKRegressor)(random_state=0).fit(X, y)
        with tempfile.TemporaryDirectory() as scratch:
            our_time, their_time = ours(model, rows, Path(scratch)), theirs(X, y, rows, Path(scratch))
        gains.append(their_time / our_time)
        common.row([path.stem, model.rule_base_.n_rules, f"{our_time:.0f}", f"{their_time:,.0f}", f"{gains[-1]:.0f}x"])
    common.row(["Geometric mean", "", "", "", f"{gmean(gains):.0f}x"])
