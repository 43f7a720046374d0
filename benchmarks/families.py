"""Each published family beside highFIS's on Colon, with default settings and one thread: a fit, and one row."""

import common

import subprocess
import tempfile
from pathlib import Path
from time import perf_counter
from typing import Any

import highfis
import numpy as np
from inference import c_program
from sklearn.model_selection import train_test_split

import tsk_edge
from tsk_edge.registry import FAMILIES

FAMILY_NAMES = [name for name in FAMILIES if name not in ("sparse", "ayatsk", "mhtsk")]  # inference.py has those two
C_ROWS_TIMES_FEATURES = 20_000_000


def fit_seconds(estimator: Any, X: Any, y: Any) -> tuple[Any, float]:
    """The median of up to three fits, after one that loads whatever the library loads on first use."""
    estimator(**{name: 1 for name in estimator().get_params() if name.endswith("epochs")}).fit(X[:, :4], y)
    times: list[float] = []
    while len(times) < 3 and sum(times) < 10:
        start = perf_counter()
        model = estimator(random_state=0).fit(X, y)
        times.append(perf_counter() - start)
    return model, float(np.median(times))


def measure(family: str, X: Any, y: Any, folder: Path) -> list[str]:
    name, row = FAMILIES[family].class_name("classification"), X[:1]
    (ours, our_fit), (theirs, their_fit) = (
        fit_seconds(getattr(library, name), X, y) for library in (tsk_edge, highfis)
    )
    tsk_edge.export(ours, folder / "model.onnx")
    row.astype(tsk_edge.export(ours, folder / "model.c").precision.input).tofile(folder / "row.bin")
    predictor, program = tsk_edge.Predictor(folder / "model.onnx"), c_program(folder, "gcc", "-march=native")
    c_rows = C_ROWS_TIMES_FEATURES // (ours.rule_base_.antecedents.centres.size + 300)
    times = common.side_by_side(
        {
            "theirs": lambda: theirs.predict_proba(row),
            "ours": lambda: predictor.predict_proba(row),
            "c": lambda: subprocess.run([*program, str(c_rows)], check=True),
        }
    )

    def beside(our_seconds: float, their_seconds: float) -> str:
        ratio = their_seconds / our_seconds
        return f"{common.duration(our_seconds)} ({ratio:,.{int(ratio < 10)}f}x)"

    fits = common.duration(their_fit), beside(our_fit, their_fit)
    answers = beside(times["ours"], times["theirs"]), beside(times["c"] / c_rows, times["theirs"])
    return [family, *fits, common.duration(times["theirs"]), *answers]


if __name__ == "__main__":
    parser = common.command_line(__doc__)
    parser.add_argument("--only", nargs="+", choices=FAMILY_NAMES, default=FAMILY_NAMES)
    arguments = parser.parse_args()
    X, y = common.dataset("colon", arguments.data) or ()
    X, _, y, _ = train_test_split(common.unit_scaled(X), y, train_size=0.7, stratify=y, random_state=0)
    common.table("Family", "Fit: highFIS", "tsk-edge", "One row: highFIS", "`Predictor`", "C")
    for family in arguments.only:
        with tempfile.TemporaryDirectory() as scratch:
            common.row(measure(family, X, y, Path(scratch)))
