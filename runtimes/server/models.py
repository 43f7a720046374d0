"""The served models, each replaced whole when its file changes."""

import logging
import math
import os
from collections.abc import Sequence
from pathlib import Path
from time import monotonic

from tsk_edge.errors import TskEdgeError, require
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


class ServedModel:
    """A request takes `predictor` once, and so finishes on the model that it started with."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.stem
        self._signature = _signature(path)
        self._retry_at, self._retry_seconds = math.inf, _FIRST_RETRY_SECONDS
        self._logged_failures: set[type[Exception]] = set()
        self.predictor = self._load()

    def _load(self) -> Predictor:
        predictor = Predictor(self.path)
        self_test(predictor, self.path)
        return predictor

    def refresh(self, metrics: Metrics) -> None:
        signature = _signature(self.path)
        if signature != self._signature:
            self._signature, self._retry_seconds = signature, _FIRST_RETRY_SECONDS
            self._logged_failures.clear()
        elif monotonic() < self._retry_at:
            return
        try:
            predictor = self._load()
            _require_same_job(self.predictor.rule_base_, predictor.rule_base_)
        except Exception as error:  # whatever is wrong with the file, the watch must go on
            self._plan_retry(error)
            self._report_once(error, metrics)
        else:
            self.predictor, self._retry_at = predictor, math.inf
            metrics.reloads.labels(self.name, "ok").inc()
            log.info("Reloaded %s", self.name)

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


def load_models(paths: Sequence[str]) -> dict[str, ServedModel]:
    models: dict[str, ServedModel] = {}
    for path in map(Path, paths):
        if path.stem in models:
            raise TskEdgeError(f"{models[path.stem].path} and {path} would both be named {path.stem!r}; rename one")
        require(path.stem.isprintable(), f"{path!r} cannot name a model; rename the file")
        models[path.stem] = ServedModel(path)
    return models
