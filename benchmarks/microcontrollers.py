"""Fixed point on a Cortex-M0+: one row of a small model, and the watch model from raw samples.

Instructions are counted under qemu; they are not timings.
"""

import common

import tempfile
from pathlib import Path
from typing import Any

import cortex_m0
import numpy as np
import pandas as pd
from signals import CHANNELS, HOP, RATE, WINDOW, by_subject
from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline

import tsk_edge
from tsk_edge.signals import Windows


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


def cut(samples: pd.DataFrame) -> tuple[Windows, Any]:
    windows = Windows(WINDOW, HOP, RATE, channels=CHANNELS)
    return windows, windows.cut(samples, samples.exercise, samples[["subject", "recording"]])


def watch(data: Path, folder: Path) -> None:
    hits, kept, costs = [], [], []
    for train, test in by_subject(pd.read_csv(data / "watch.csv.gz")):
        (windows, known), (_, new) = cut(train), cut(test)
        model = tsk_edge.SparseTSKClassifier(max_flash="8KB", random_state=0)
        pipeline = make_pipeline(windows, model).fit(known.X, known.y, sparsetskclassifier__groups=known.groups)
        (folder / "model.h").unlink(missing_ok=True)  # or the new one would demand a check of the firmware
        report = tsk_edge.export(pipeline, folder / "model.c", arithmetic="fixed", data=new.X)
        rows = cortex_m0.as_integers(new.X, report)
        labels = cortex_m0.fixed_answers(folder, rows, model.classes_)
        hits.extend(labels == new.y)
        kept.extend(labels == pipeline.predict(new.X))
        [count] = cortex_m0.instructions(folder, rows[:1], is_flagged=True)
        stacks = cortex_m0.stream_stack(folder, rows[0]), report.ram_bytes
        costs.append([cortex_m0.flash(folder), *(np.array(stacks) + report.state_bytes), count, report.instructions])
    names = "Flash", "RAM", "RAM as reported", "Instructions, with the flag", "As reported"
    common.table('Watch, `max_flash="8KB"`', "Accuracy", "Labels kept", *names)
    most = (f"{cost:,}" for cost in np.max(costs, axis=0))
    common.row(["Five folds by subject", f"{np.mean(hits):.1%}", f"{np.mean(kept):.1%}", *most])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (one_row, watch)}
    parser = common.command_line(__doc__)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in [arguments.only] if arguments.only else parts:
            parts[part](arguments.data, Path(scratch))
