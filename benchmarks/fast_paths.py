"""What each fast path gains over the same model without it. One that gains under 1.5x everywhere should go."""

import common

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from inference import c_program

import tsk_edge
from tsk_edge.exporters import fast_paths
from tsk_edge.training import paths as training_paths

# The fast path, the family and the data.
TRAINING = [
    ("yager", "AYATSK", "wine"),
    ("yager", "AYATSK", "colon"),
    ("gaussian_product", "MHTSK", "wine"),
    ("fixed", "MHTSK", "leukemia"),
    ("fixed", "FSREADATSK", "wine"),
    ("gated_product", "DGTSK", "wine"),
    ("trees", "SparseTSK", "wine"),
]
ONNX = [
    ("score_heads", "MHTSK", "wine"),
    ("score_heads", "MHTSK", "leukemia"),
    ("score_forest", "SparseTSK", "wdbc"),
    ("look_up_yager", "AYATSK", "leukemia"),
]
C = [
    ("*_forest", "SparseTSK", "wdbc"),
    ("fire_yager", "AYATSK", "wine"),
    ("fire_yager", "AYATSK", "leukemia"),
    ("mix_dense_scores", "HTSK", "leukemia"),
    ("score_heads", "MHTSK", "wine"),
    ("score_heads", "MHTSK", "leukemia"),
]


def without_step(kind: str) -> Any:
    others = [path for path in fast_paths.FAST_PATHS if not fnmatch(path.kind, kind)]
    assert others != fast_paths.FAST_PATHS
    return patch.object(fast_paths, "FAST_PATHS", others)


@contextmanager
def without(paths: Any, name: str) -> Iterator[None]:
    lists = {attribute: listed for attribute, listed in vars(paths).items() if attribute.startswith("FAST_")}
    kept = {
        attribute: [path for path in listed if not getattr(path, "__module__", path.__name__).endswith(f".{name}")]
        for attribute, listed in lists.items()
    }
    assert kept != lists
    with patch.multiple(paths, **kept):
        yield


def gain(fast: Any, plain: Any, rounds: int = 9) -> str:
    times = common.side_by_side({"fast": fast, "plain": plain}, rounds)
    return f"{times['plain'] / times['fast']:.1f}x"


def training_gain(name: str, model: Any, X: Any, y: Any, folder: Path) -> str:
    def fit_plainly() -> None:
        with without(training_paths, name):
            model.fit(X, y)

    return gain(lambda: model.fit(X, y), fit_plainly, rounds=2)


def onnx_gain(name: str, model: Any, X: Any, y: Any, folder: Path) -> str:
    tsk_edge.export(model.fit(X, y), folder / "fast.onnx")
    with without_step(name):
        tsk_edge.export(model, folder / "plain.onnx")
    fast, plain = tsk_edge.Predictor(folder / "fast.onnx"), tsk_edge.Predictor(folder / "plain.onnx")
    rows = X.astype(np.float32)
    one_row = gain(lambda: fast.predict_proba(rows[:1]), lambda: plain.predict_proba(rows[:1]))
    batch = gain(lambda: fast.predict_proba(rows), lambda: plain.predict_proba(rows))
    return f"{one_row} for one row, {batch} in a batch"


def c_gain(name: str, model: Any, X: Any, y: Any, folder: Path) -> str:
    def runner(place: Path) -> Any:
        place.mkdir()
        tsk_edge.export(model, place / "model.c")
        X[:1].astype(np.float32).tofile(place / "row.bin")
        command = [*c_program(place, "gcc", "-march=native"), str(4_000_000 // (X.shape[1] + 30))]
        return lambda: subprocess.run(command, check=True)

    model.fit(X, y)
    fast = runner(folder / "fast")
    with without_step(name):
        plain = runner(folder / "plain")
    return gain(fast, plain, rounds=5)


if __name__ == "__main__":
    data = common.command_line(__doc__).parse_args().data
    common.table("Fast path", "Model", "Gain")
    for part, cases, measure in (("training", TRAINING, training_gain), ("ONNX", ONNX, onnx_gain), ("C", C, c_gain)):
        for name, family, data_name in cases:
            X, y = common.dataset(data_name, data) or ()
            model = getattr(tsk_edge, f"{family}Classifier")(random_state=0)
            with tempfile.TemporaryDirectory() as scratch:
                common.row([f"{part}, `{name}`", f"{family}, {data_name}", measure(name, model, X, y, Path(scratch))])
