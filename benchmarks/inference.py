"""Prediction beside highFIS, one thread: latency, batches, file size, start-up, and the exported C.

MHTSK is fitted for one epoch in highFIS, where a full fit takes minutes; its predictions cost the same.
"""

import common


import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import Any

import highfis
import numpy as np
import onnxruntime
import torch
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tsk_edge

CASES = [("AYATSK", "wine"), ("AYATSK", "leukemia"), ("MHTSK", "leukemia")]
C_LOOP = """
#include <stdio.h>
#include <stdlib.h>
#include "model.h"
int main(int argc, char **argv) {
    static model_input_t x[MODEL_N_FEATURES];
    static model_output_t out[MODEL_N_OUTPUTS];
    long n = atol(argv[argc - 1]), sum = 0;
    if (fread(x, sizeof x, 1, fopen(argv[1], "rb")) != 1) return 1;
    while (n--) sum += model_predict(x, out);
    return sum < 0;
}
"""


def _main_output(session: Any) -> str:
    return [output.name for output in session.get_outputs() if output.name not in ("novelty", "unfamiliar")][-1]


def bare_call(content: bytes, rows: Any) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(content, options)
    feed, wanted = {session.get_inputs()[0].name: rows}, [_main_output(session)]
    return lambda: session.run(wanted, feed)


def torch_exported(theirs: Any, row: Any, path: Path) -> Any:
    """A call of highFIS's module through torch.onnx.export, or None where that gives no file that runs."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(theirs.model_.eval(), (torch.from_numpy(row),), path, dynamo=False, opset_version=17)
        call = bare_call(path.read_bytes(), row)
        call()
    except Exception as error:
        print(f"torch.onnx.export: {type(error).__name__}: {str(error).splitlines()[0][:100]}")
        return None
    return call


def c_program(folder: Path, compiler: str, *flags: str) -> list[str]:
    (folder / "loop.c").write_text(C_LOOP)
    subprocess.run([compiler, "-O3", *flags, "loop.c", "model.c", "-lm", "-o", compiler], cwd=folder, check=True)
    return [str(folder / compiler), str(folder / "row.bin")]


def measure(family: str, name: str, X: Any, y: Any, folder: Path) -> dict[str, str]:
    X, scaled = X.astype(float), common.unit_scaled(X)
    theirs = getattr(highfis, f"{family}Classifier")(random_state=0, epochs=1 if family == "MHTSK" else 300).fit(
        scaled, y
    )
    theirs.save(str(folder / "theirs.pt"))
    ours = getattr(tsk_edge, f"{family}Classifier")(random_state=0).fit(X, y)
    for file in ("model.onnx", "model.c"):
        tsk_edge.export(ours, folder / file)
    predictor, rows = tsk_edge.Predictor(folder / "model.onnx"), X.astype(np.float32)
    row, wide_row, scaled_row = rows[:1], X[:1], scaled[:1]
    row.tofile(folder / "row.bin")
    logistic = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000)).fit(X, y)
    floor = to_onnx(logistic, row, options={"zipmap": False}, target_opset=17).SerializeToString()
    program, c_rows = c_program(folder, "gcc", "-march=native"), 40_000_000 // (X.shape[1] + 30)
    calls = {
        "ours": lambda: predictor.predict_proba(row),
        "float64": lambda: predictor.predict_proba(wide_row),
        "bare": bare_call(predictor.file.content, row),
        "theirs": lambda: theirs.predict_proba(scaled_row),
        "floor": bare_call(floor, row),
        "our batch": lambda: predictor.predict_proba(rows),
        "their batch": lambda: theirs.predict_proba(scaled),
        "floor batch": bare_call(floor, rows),
        "c": lambda: subprocess.run([*program, str(c_rows)], check=True),
        "torch export": torch_exported(theirs, scaled_row, folder / "theirs.onnx"),
    }
    t = common.side_by_side({key: call for key, call in calls.items() if call is not None})
    t |= {key: t[key] / len(X) for key in t if "batch" in key} | {"c": t["c"] / c_rows}
    first = f"import numpy as np; row = np.zeros((1, {X.shape[1]}), np.float32)\n"
    our_start, their_start = (
        sorted((common.in_new_process(first + code) for _ in range(3)), key=lambda result: result["wall"])[1]
        for code in (
            f"from tsk_edge import Predictor; Predictor({str(folder / 'model.onnx')!r}).predict_proba(row)",
            f"import highfis; highfis.{family}Classifier.load({str(folder / 'theirs.pt')!r}).predict_proba(row)",
        )
    )

    def beside(key: str, other: str) -> str:
        return f"{common.duration(t[key])} ({t[other] / t[key]:,.{int(t[other] < 100 * t[key])}f}x)"

    def start(result: dict[str, float]) -> str:
        return f"{common.duration(result['wall'])}, {result['mb']:.0f} MB"

    shares = ", ".join(f"{our_start[key] / their_start[key]:.0%}" for key in ("wall", "mb"))
    return {
        "One row: highFIS": common.duration(t["theirs"]),
        "One row: `Predictor` (faster than highFIS)": beside("ours", "theirs"),
        "The same, given float64": beside("float64", "theirs"),
        "`Predictor` over a bare onnxruntime call": f"{t['ours'] / t['bare']:.2f}",
        "One row: C (faster than `Predictor`)": beside("c", "ours"),
        "One row: highFIS through `torch.onnx.export`": common.duration(t["torch export"])
        if "torch export" in t
        else "does not export",
        "One row: logistic regression, skl2onnx": common.duration(t["floor"]),
        "A row in a batch: highFIS": common.duration(t["their batch"]),
        "A row in a batch: `Predictor` (faster than highFIS)": beside("our batch", "their batch"),
        "A row in a batch: logistic regression": common.duration(t["floor batch"]),
        "File: highFIS": f"{(folder / 'theirs.pt').stat().st_size / 1e3:,.0f} KB",
        "File: ONNX": f"{len(predictor.file.content) / 1e3:,.1f} KB",
        "Start to first answer: highFIS": start(their_start),
        "Start to first answer: `Predictor` (share of highFIS)": f"{start(our_start)} ({shares})",
    }


if __name__ == "__main__":
    data = common.command_line(__doc__).parse_args().data
    columns = {}
    for family, name in CASES:
        X, y = common.dataset(name, data) or ()
        with tempfile.TemporaryDirectory() as scratch:
            columns[f"{family}, {name}"] = measure(family, name, X, y, Path(scratch))
    common.table("", *columns)
    for label in next(iter(columns.values())):
        common.row([label, *(column[label] for column in columns.values())])
