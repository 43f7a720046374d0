"""What `compare` finds out about one model: its held-out quality, and its size and speed once it is exported."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from time import perf_counter

from tsk_edge.estimators.base import TSKEstimator
from tsk_edge.estimators.folds import Scheme, Split
from tsk_edge.estimators.from_table import fit_table
from tsk_edge.estimators.validation import hold_out
from tsk_edge.exporting.api import export
from tsk_edge.insight.quality import Quality
from tsk_edge.runtimes.bench import measure
from tsk_edge.tables.training_set import TrainingSet

_ROUNDS, _SECONDS = 5, 0.04


@dataclass(frozen=True)
class Finding:
    """The quality is from the folds. The rest is of the model that `train` would save, fitted on all rows."""

    quality: Quality
    rules: int
    features: int
    file_bytes: int
    fit_seconds: float


def try_model(
    template: TSKEstimator,
    data: TrainingSet,
    scheme: Scheme,
    splits: list[Split],
    path: Path,
    after_fit: Callable[[], None],
) -> Finding:
    """It leaves the ONNX file at `path`."""
    held_out = hold_out(template, data, scheme, splits, after_fit)
    start = perf_counter()
    model = fit_table(template, data, scheme)
    seconds, quality = perf_counter() - start, held_out.quality(model.rule_base_.outputs)
    rule_base = held_out.recorded_in(model.rule_base_, quality, data)
    report = export(model.with_rule_base(replace(rule_base, front_end=data.front_end)), path)
    after_fit()
    return Finding(quality, report.distinct_rules, len(rule_base.columns_that_count), path.stat().st_size, seconds)


def latencies(paths: list[Path]) -> list[float]:
    """Microseconds for one row. The files take turns, so that a busy spell hits them all."""
    rounds = [[measure(path, _SECONDS, threads=1).p50_us for path in paths] for _ in range(_ROUNDS)]
    return list(map(median, zip(*rounds, strict=True)))
