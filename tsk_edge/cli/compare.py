"""tsk-edge compare"""

import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

import click

import tsk_edge
from tsk_edge.cli.options import data_argument, json_option
from tsk_edge.cli.output import note, show, show_json
from tsk_edge.cli.training import (
    FAMILY_HELP,
    TOO_FEW_TO_MEASURE,
    Training,
    dataset_report,
    family_named,
    training_options,
    unknown_parameter,
)
from tsk_edge.data.dataset import Dataset
from tsk_edge.data.folds import Split
from tsk_edge.errors import TskEdgeError, needs_extra, quote, require
from tsk_edge.registry import FAMILIES
from tsk_edge.wording import counted, size_text

if TYPE_CHECKING:
    from tsk_edge.estimators.base import TSKEstimator

_USUAL = ["sparse", "ayatsk", "htsk", "mhtsk", "dg-aletsk"]  # one of each kind
_LINEAR = "linear"
_ROUNDS, _SECONDS = 5, 0.04  # of timing
Row = dict[str, Any]  # a model's entry in the JSON report


def _families(options: tuple[str, ...]) -> list[str]:
    families: list[str] = []
    for name in ",".join(options or _USUAL).lower().split(","):
        if name.strip() == "all":
            families += FAMILIES
        elif name.strip() != _LINEAR:  # it is always there
            families.append(family_named(name))
    return list(dict.fromkeys(families))


def _estimators(families: list[str], task: str, parameters: dict[str, Any], n_jobs: int) -> dict[str, "TSKEstimator"]:
    """Each model takes those of the parameters that it has."""
    from tsk_edge.estimators.linear import LINEAR
    from tsk_edge.families import estimator_for

    estimators = {
        family: estimator_for(family, task)(random_state=0, n_jobs=n_jobs, verbose=True) for family in families
    }
    linear = LINEAR[task]
    known = list(
        dict.fromkeys(name for estimator in (linear(), *estimators.values()) for name in estimator.get_params())
    )
    for name, value in parameters.items():
        if name not in known:
            raise TskEdgeError(
                f"none of these models has a parameter {quote(name)}; {unknown_parameter(name, task, known)}"
            )
        owners = [family for family, estimator in estimators.items() if name in estimator.get_params()]
        if len(owners) < len(estimators):
            note(f"Only {', '.join(owners)} will have {name}={value}")
        for family in owners:
            estimators[family].set_params(**{name: value})
    for family, estimator in estimators.items():
        try:
            estimator.check_parameters()
        except TskEdgeError as error:
            raise TskEdgeError(f"{family}: {error}") from None
    return estimators | {_LINEAR: linear(impute=parameters.get("impute"), n_jobs=n_jobs, verbose=True)}


def _measure(data: Dataset, estimator: "TSKEstimator", splits: list[Split], path: Path) -> Row:
    """The quality is from the folds. The rest is of the model that `train` would save, which is left at `path`."""
    from tsk_edge.estimators.cross_validation import CrossValidation
    from tsk_edge.estimators.train import train

    rule_base, _, quality, seconds = train(data, estimator, CrossValidation(splits))
    report = tsk_edge.export(replace(rule_base, front_end=data.front_end), path)
    size = {"rules": report.distinct_rules, "features": len(rule_base.columns_that_count)}
    return {"quality": quality, **size, "file_bytes": path.stat().st_size, "fit_seconds": seconds}


def _latencies(paths: list[Path]) -> list[float]:
    """Microseconds for one row. The files take turns, so that a busy spell hits them all."""
    from tsk_edge.runtimes.bench import measure

    rounds = [[measure(path, _SECONDS, threads=1).p50_us for path in paths] for _ in range(_ROUNDS)]
    return list(map(median, zip(*rounds, strict=True)))


def _headline(row: Row) -> float:
    figure = row["quality"].get("accuracy", row["quality"].get("r2"))
    return -float("inf") if figure is None else figure


def _quality_cells(quality: dict[str, Any]) -> dict[str, str]:
    def decimals(key: str) -> str:
        return "-" if quality.get(key) is None else f"{quality[key]:.3f}"

    if "accuracy" in quality:
        by_fold = f"{quality['least_accuracy']:.0%} to {quality['most_accuracy']:.0%}"
        return {"accuracy": f"{quality['accuracy']:.1%}", "by fold": by_fold, "AUC": decimals("auc")}
    if "rmse" not in quality:  # several targets, each in units of its own
        return {"mean R2": decimals("r2")}
    rmse, least, most = (f"{quality[key]:#.3g}".removesuffix(".") for key in ("rmse", "least_rmse", "most_rmse"))
    return {"R2": decimals("r2"), "RMSE": rmse, "by fold": f"{least} to {most}"}


def _cells(row: Row) -> dict[str, str]:
    return {
        "model": row["family"],
        **_quality_cells(row["quality"]),
        "rules": f"{row['rules']:,}",
        "features": f"{row['features']:,}",
        "ONNX size": size_text(row["file_bytes"]),
        "latency": f"{row['latency_us']:,.0f} us",
        "fit": f"{row['fit_seconds']:.1f} s",
    }


def _show_table(rows: list[Row]) -> None:
    lines = [list(_cells(rows[0])), *(list(_cells(row).values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for name, *figures in lines:
        show("  ".join(["", name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]))


@click.command(short_help="Measure several families, and a linear model, on a table.", epilog=FAMILY_HELP)
@data_argument
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="NAMES",
    help=f"Families, with commas, or all. [{','.join(_USUAL)}]",
)
@training_options
@click.option("--folds", type=click.IntRange(2), metavar="N", help="Measure on N folds. [5, or 3 periods]")
@json_option
def compare(
    data: tuple[str, ...], models: tuple[str, ...], training: Training, folds: int | None, as_json: bool
) -> None:
    """Cross-validate families and a linear model on the same splits of DATA, which are those that train uses.

    Rules, features, size and latency (of one row, on this machine) are those of each model fitted on all rows.
    Nothing is saved.
    """
    require(not training.roles.are_for_a_detector, "there is one family of anomaly detectors, and train measures it")
    families, dataset = _families(models), training.read(data)
    with needs_extra("train"):
        from tsk_edge.estimators.cross_validation import splits_of

    estimators = _estimators(families, dataset.task.name, training.parameters, training.n_jobs)
    training.announce(f"Comparing {counted(len(estimators), 'model')}", dataset)
    splits = splits_of(dataset, folds)
    require(splits, TOO_FEW_TO_MEASURE)
    rows: list[Row] = []
    failures = {}
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: Path(folder) / f"{name}.onnx" for name in estimators}
        for place, (name, estimator) in enumerate(estimators.items(), start=1):
            note(f"{place} of {len(estimators)}: {name}")
            try:
                rows.append({"family": name, **_measure(dataset, estimator, splits, paths[name])})
            except TskEdgeError as error:  # the others' work must not be lost
                failures[name] = str(error)
        for row, latency in zip(rows, _latencies([paths[row["family"]] for row in rows]), strict=True):
            row["latency_us"] = latency
    rows.sort(key=lambda row: (-_headline(row), row["file_bytes"]))
    method = dataset.scheme.method(len(splits), dataset.y, dataset.task)
    if as_json:
        show_json(dataset_report(dataset) | {"measured_by": method, "models": rows, "failures": failures})
    elif rows:
        show(f"Quality from {method}:")
        _show_table(rows)
        show("The best of several tends to be a little lucky. Where the folds' ranges overlap, prefer a smaller model.")
    require(not failures, "; ".join(f"{name} failed: {cause}" for name, cause in failures.items()))
