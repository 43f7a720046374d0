"""tsk-edge predict on long CSV files, beside numpy.loadtxt plus the prediction itself. Both start a process."""

import common

import tempfile
from pathlib import Path

import numpy as np

import tsk_edge

if __name__ == "__main__":
    X, y = common.dataset("wine", None) or ()
    common.table("Rows", "`tsk-edge predict -o`", "`loadtxt` + `predict_proba`", "Time ratio")
    with tempfile.TemporaryDirectory() as scratch:
        model, table, output = (str(Path(scratch, name)) for name in ("model.onnx", "rows.csv", "out.csv"))
        tsk_edge.export(tsk_edge.AYATSKClassifier().fit(X, y), model)
        programs = (
            f"from tsk_edge.cli import main; main(['predict', {model!r}, {table!r}, '-o', {output!r}])",
            f"import numpy, tsk_edge; X = numpy.loadtxt({table!r}, delimiter=',')\n"
            f"tsk_edge.Predictor({model!r}).predict_proba(X)",
        )
        for n_rows in (100_000, 1_000_000):
            np.savetxt(table, np.random.default_rng(0).uniform(X.min(0), X.max(0), (n_rows, 13)), "%.5g", ",")
            runs = [[common.in_new_process(program) for program in programs] for _ in range(3)]
            ours, floor = (sorted(results, key=lambda result: result["wall"])[1] for results in zip(*runs, strict=True))
            costs = (f"{common.duration(result['wall'])}, {result['mb']:.0f} MB" for result in (ours, floor))
            common.row([f"{n_rows:,}", *costs, f"{ours['wall'] / floor['wall']:.2f}"])
