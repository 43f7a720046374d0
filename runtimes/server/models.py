"""The served models, each replaced whole when its file changes."""

import logging
import math
import os
from collections.abc import Sequence
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.explain.drift import WINDOW, DriftMonitor
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.names import name_key
from tsk_edge.runtimes.onnx_file import input_shape
from tsk_edge.runtimes.predictor import Predictor
from tsk_edge.runtimes.selftest import self_test
from tsk_edge.runtimes.server.metrics import Metrics

log = logging.getLogger("tsk_edge.serve")
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.5, 10.0
_BAD_FILE_RETRY_SECONDS = 300.0  # not never, as onnxruntime reports a lack of memory like a bad file


def _signature(path: Path) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _require_same_job(old: RuleBase, new: RuleBase) -> None:
    """Clients would go on sending and reading numbers whose meaning has changed."""
    differs = {
        "target": None not in (old.card.target, new.card.target)
        and name_key(old.card.target) != name_key(new.card.target),
        "number of targets": len(old.outputs.each_target) != len(new.outputs.each_target) and old.task == new.task,
        "task": old.task != new.task,
        "features": old.raw_inputs.column_names != new.raw_inputs.column_names,
        "length of a window": input_shape(old)[:-1] != input_shape(new)[:-1],
        "category codes": any(
            not old.inputs.categories.get(column, {}).items() <= new.inputs.categories.get(column, {}).items()
            or (column in old.inputs.categories) != (column in new.inputs.categories)
            for column in {*old.inputs.categories, *new.inputs.categories} - old.inputs.unread - new.inputs.unread
        ),
        "classes": old.outputs.classes != new.outputs.classes,
    }
    changed = [what for what, does_differ in differs.items() if does_differ]
    require(not changed, f"it changes the {' and '.join(changed)}; restart the server to serve it")


class Loaded(NamedTuple):
    predictor: Predictor
    monitor: DriftMonitor | None  # each file has its own, as it is compared with its own training rows
    # These tell how much work a request is. Asking the rule base each time would slow a small one.
    row_size: int
    n_outputs: int
    cells_per_row: int


class ServedModel:
    """A request takes `loaded` once, and so finishes on the model that it started with."""

    def __init__(self, path: Path, drift_window: int = WINDOW) -> None:
        self.path, self.name, self._drift_window = path, path.stem, drift_window
        self._signature = _signature(path)
        self._retry_at, self._retry_seconds = math.inf, _FIRST_RETRY_SECONDS
        self._logged_failures: set[type[Exception]] = set()
        self.loaded = self._load()

    @property
    def predictor(self) -> Predictor:
        return self.loaded.predictor

    def _load(self) -> Loaded:
        predictor = Predictor(self.path)
        self_test(predictor, self.path)
        monitor = DriftMonitor(predictor, self._drift_window) if self._drift_window else None
        rule_base = predictor.rule_base_
        return Loaded(predictor, monitor, rule_base.row_size, rule_base.outputs.size, rule_base.cells_per_row)

    def log_drift_notes(self) -> None:
        if self.loaded.monitor is not None and self.loaded.monitor.notes:
            log.info("Drift of %s: %s", self.name, " ".join(self.loaded.monitor.notes))

    def refresh(self, metrics: Metrics) -> None:
        signature = _signature(self.path)
        if signature != self._signature:
            self._signature, self._retry_seconds = signature, _FIRST_RETRY_SECONDS
            self._logged_failures.clear()
        elif monotonic() < self._retry_at:
            return
        try:
            loaded = self._load()
            _require_same_job(self.predictor.rule_base_, loaded.predictor.rule_base_)
        except Exception as error:  # whatever is wrong with the file, the watch must go on
            self._plan_retry(error)
            self._report_once(error, metrics)
        else:
            self.loaded, self._retry_at = loaded, math.inf
            metrics.reloads.labels(self.name, "ok").inc()
            log.info("Reloaded %s", self.name)
            self.log_drift_notes()

    def _plan_retry(self, error: Exception) -> None:
        if isinstance(error, TskEdgeError):
            self._retry_at = monotonic() + _BAD_FILE_RETRY_SECONDS
        else:  # the machine's trouble, such as too many open files, which may pass while the file stays the same
            self._retry_at = monotonic() + self._retry_seconds
            self._retry_seconds = min(2 * self._retry_seconds, _LAST_RETRY_SECONDS)

    def _report_once(self, error: Exception, metrics: Metrics) -> None:
        if type(error) not in self._logged_failures:
            self._logged_failures.add(type(error))
            metrics.reloads.labels(self.name, "failed").inc()
            cause = str(error) or type(error).__name__
            log.warning("Kept the old %s, as its replacement is unusable: %s", self.name, cause)


def load_models(paths: Sequence[str], drift_window: int) -> dict[str, ServedModel]:
    models: dict[str, ServedModel] = {}
    for path in map(Path, paths):
        if path.stem in models:
            raise TskEdgeError(f"{models[path.stem].path} and {path} would both be named {path.stem!r}; rename one")
        require(path.stem.isprintable(), f"{path!r} cannot name a model; rename the file")
        models[path.stem] = ServedModel(path, drift_window)
    return models
