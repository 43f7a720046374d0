"""The served models, each replaced whole when its file changes."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.runtimes.predictor import Predictor
from tsk_edge.runtimes.selftest import self_test
from tsk_edge.runtimes.server.metrics import Metrics

log = logging.getLogger("tsk_edge.serve")


def _signature(path: Path) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class ServedModel:
    """A request takes `predictor` once, and so finishes on the model that it started with."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.stem
        self._signature = _signature(path)
        self.predictor = self._load()

    def _load(self) -> Predictor:
        predictor = Predictor(self.path)
        self_test(predictor, self.path)
        return predictor

    def refresh(self, metrics: Metrics) -> None:
        signature = _signature(self.path)
        if signature == self._signature:
            return
        self._signature = signature
        try:
            self.predictor = self._load()
        except Exception as error:  # whatever is wrong with the file, the watch must go on
            metrics.reloads.labels(self.name, "failed").inc()
            log.warning("Kept the old %s, as its replacement is unusable: %s", self.name, error)
        else:
            metrics.reloads.labels(self.name, "ok").inc()
            log.info("Reloaded %s", self.name)


def load_models(paths: Sequence[str]) -> dict[str, ServedModel]:
    models: dict[str, ServedModel] = {}
    for path in map(Path, paths):
        if path.stem in models:
            raise TskEdgeError(f"{models[path.stem].path} and {path} would both be named {path.stem!r}; rename one")
        require(path.stem.isprintable(), f"{path!r} cannot name a model; rename the file")
        models[path.stem] = ServedModel(path)
    return models
