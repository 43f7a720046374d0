"""Fixed point on a Cortex-M0+: one row of a small model.

Instructions are counted under qemu; they are not timings.
"""

import common

import tempfile
from pathlib import Path

import cortex_m0
import numpy as np
from sklearn.datasets import make_classification

import tsk_edge


def one_row(data: Path, folder: Path) -> None:
    blobs = make_classification(6000, 24, n_informative=24, n_redundant=0, n_classes=7, random_state=0)
    segment = common.dataset("segment", data / "suite") or ()
    costs = "Instructions: mean", "Most", "With the flag", "As export reports", "Flash", "Whole file"
    common.table("8 rules, 7 classes", "Features read", *costs)
    choices = {
        "segment, 4 terms, fixed": (segment, {"max_terms": 4}, "fixed"),
        "Blobs, 4 terms, fixed": (blobs, {"max_terms": 4}, "fixed"),
        'The same with `max_flash="2.5KB"`': (blobs, {"max_terms": 4, "max_flash": "2.5KB"}, "fixed"),
        "Blobs, 24 terms, fixed": (blobs, {}, "fixed"),
        "Blobs, 4 terms, float": (blobs, {"max_terms": 4}, "float"),
    }
    for name, ((X, y), limits, arithmetic) in choices.items():
        model = tsk_edge.SparseTSKClassifier(max_rules=8, max_conditions=3, random_state=0, **limits).fit(X, y)
        (folder / "model.h").unlink(missing_ok=True)  # or the new one would demand a check of the firmware
        report = tsk_edge.export(model, folder / "model.c", arithmetic=arithmetic, data=X)
        rows = cortex_m0.as_integers(X[:30], report) if arithmetic == "fixed" else X[:30]
        counts = cortex_m0.instructions(folder, rows)
        flagged = round(np.mean(cortex_m0.instructions(folder, rows[:10], is_flagged=True)))
        sizes = cortex_m0.flash(folder, ["model_predict"]), cortex_m0.flash(folder)
        figures = (
            X.shape[1] - len(report.unread_columns),
            round(np.mean(counts)),
            max(counts),
            flagged,
            report.instructions,
            *sizes,
        )
        common.row([f"{name} ({report.rules} rules)", *(f"{figure:,}" for figure in figures)])


if __name__ == "__main__":
    arguments = common.command_line(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        one_row(arguments.data, Path(scratch))
