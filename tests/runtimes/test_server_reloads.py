"""A reload that fails for a passing reason."""

import errno
from pathlib import Path

import pytest

from tsk_edge import Predictor
from tsk_edge.runtimes.server import models
from tsk_edge.runtimes.server.metrics import Metrics


@pytest.mark.parametrize("error", [OSError(errno.EMFILE, "Too many open files"), PermissionError(), MemoryError()])
def test_a_reload_is_retried_until_the_trouble_passes(error, wine, monkeypatch, caplog):
    served, metrics, attempts = models.ServedModel(Path("wine.onnx")), Metrics(["wine"]), []
    old, clock = served.predictor, iter(range(10**6))

    def load(path):
        attempts.append(path)
        if len(attempts) <= 5:
            raise error
        return Predictor(path)

    monkeypatch.setattr(models, "Predictor", load)
    monkeypatch.setattr(models, "monotonic", lambda: next(clock))
    Path("copy").write_bytes(Path("wine.onnx").read_bytes())
    Path("copy").replace("wine.onnx")
    for _ in range(100):
        served.refresh(metrics)
    assert served.predictor is not old and len(attempts) == 6 and caplog.text.count("Kept the old") == 1
