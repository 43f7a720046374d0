"""The served models, each replaced whole when its file changes."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from tsk_edge.errors import TskEdgeError, require
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.names import name_key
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


def _require_same_job(old: RuleBase, new: RuleBase) -> None:
    """Clients would go on sending and reading numbers whose meaning has changed."""
    differs = {
        "target": None not in (old.card.target, new.card.target)
        and name_key(old.card.target) != name_key(new.card.target),
        "task": old.outputs.task != new.outputs.task,
        "features": old.inputs.column_names != new.inputs.column_names,
        "category codes": set(old.inputs.categories) != set(new.inputs.categories)
        or any(not words.items() <= new.inputs.categories[c].items() for c, words in old.inputs.categories.items()),
        "classes": old.outputs.metadata().get("classes") != new.outputs.metadata().get("classes"),
    }
    changed = [what for what, does_differ in differs.items() if does_differ]
    require(not changed, f"it changes the {' and '.join(changed)}; restart the server to serve it")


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
            predictor = self._load()
            _require_same_job(self.predictor.rule_base_, predictor.rule_base_)
            self.predictor = predictor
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
