"""tsk-edge train"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from tsk_edge.cli.models import open_model
from tsk_edge.cli.options import data_argument, json_option
from tsk_edge.cli.output import note, show, show_entries, show_json, show_quality
from tsk_edge.cli.training import (
    FAMILY_HELP,
    TOO_FEW_TO_MEASURE,
    Training,
    dataset_report,
    family_named,
    training_options,
    unknown_parameter,
)
from tsk_edge.data.aligning import for_model, roles_for
from tsk_edge.data.dataset import Dataset
from tsk_edge.data.tasks import ANOMALY
from tsk_edge.errors import TskEdgeError, needs_extra, quote, require, suggest
from tsk_edge.explain.quality import has_seen
from tsk_edge.explain.summary import telling_blanks_text
from tsk_edge.files import CHECKPOINT, check_output
from tsk_edge.registry import DETECTOR, WRITTEN
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.names import code_finder
from tsk_edge.rulebase.simplify import merge_rules
from tsk_edge.wording import counted

if TYPE_CHECKING:
    from tsk_edge.estimators.base import TSKEstimator

_MOST_NAMED = 20


def _estimator(family: str, task: str, parameters: dict[str, Any], n_jobs: int) -> "TSKEstimator":
    from tsk_edge.families import estimator_for
    from tsk_edge.families.written import TUNED

    kind = TUNED[task] if family == WRITTEN else estimator_for(family, task)
    estimator = kind(random_state=0, n_jobs=n_jobs, verbose=True)
    for name in parameters:
        if name not in estimator.get_params():
            advice = unknown_parameter(name, task, list(estimator.get_params()))
            raise TskEdgeError(f"the {family} model has no parameter {quote(name)}; {advice}")
    estimator.set_params(**parameters).check_parameters()
    return estimator


def _started(start: str, training: Training, data: tuple[str, ...]) -> tuple[Dataset, dict[str, Any]]:
    """The dataset and the parameters for tuning a model's rules."""
    opened = open_model(start).rule_base_
    require(not opened.is_detector, f"{start} is an anomaly detector, which --start cannot tune; use tsk-edge adapt")
    rule_base, parameters = merge_rules(opened), training.parameters
    for name in parameters.keys() - {"max_conditions", "max_terms", "positive", "random_state"}:
        raise TskEdgeError(f"{name} does not go with --start; the rules themselves say what the model is")
    parameters = parameters | {"impute": None if rule_base.inputs.fill is None else "median"}
    roles = roles_for(rule_base, training.roles)
    roles = replace(roles, targets=()) if training.has_labels_in_paths(data) else roles
    dataset = replace(training, roles=roles, parameters=parameters).read(data)
    return for_model(dataset, rule_base, note), parameters | {"start": replace(rule_base, front_end=None)}


def _positive_label(data: Dataset, label: str | None) -> Any:
    is_labelled = data.task.labels(data.y) is not None
    require(is_labelled, f"--recall and --positive are for classes, and the task is {data.task.name}")
    labels, counts = np.unique(data.y, return_counts=True)
    if label is None:
        return labels[counts == counts.min()].tolist()[-1]
    index = code_finder(dict(enumerate(map(str, labels))))(label)
    if index is None:
        raise TskEdgeError(f"--positive: there is no class {quote(label)}; {suggest(label, map(str, labels))}")
    return labels.tolist()[index]


def _show_candidates(candidates: list[dict[str, Any]]) -> None:
    """Each size once: the chosen candidate, or else the best."""
    by_size: dict[tuple[int, int, int], dict[str, Any]] = {}
    for candidate in sorted(candidates, key=lambda candidate: (not candidate["chosen"], candidate["error"])):
        by_size.setdefault((candidate["rules"], candidate["trees"], candidate["terms"]), candidate)
    entries = []
    for (n_rules, n_trees, n_terms), candidate in sorted(by_size.items()):
        if "accuracy" in candidate:
            quality = f"accuracy {candidate['accuracy']:6.1%}, Brier score {candidate['error']:.4f}"
        else:
            quality = f"R2 {candidate['r2']:.3f}"
        quality += f", and {candidate['free_run_r2']:.3f} in short free runs" if "free_run_r2" in candidate else ""
        quality += ", taught" if candidate["taught"] else ""
        trees = f" in {n_trees} trees" if n_trees > 1 else ""
        terms = f"of up to {counted(n_terms, 'term')}" if n_terms else "without terms"
        size = f"{counted(n_rules, 'rule')}{trees}, {terms}"
        entries.append((size, f"{quality}  <- chosen" if candidate["chosen"] else quality))
    show("Sizes tried, on the folds that chose among them:")
    show_entries(entries)


def _suspects(data: Dataset, rows: Array) -> list[dict[str, Any]]:
    """Each one's file, and its last line or row in that, unless files are whole recordings."""
    places, files = data.table.origins(data.places[rows])
    names = [data.table.source] * len(rows) if files is None else files.tolist()
    word = data.table.place_word
    return [
        {"file": name} | ({} if word == "recording" else {word: at})
        for name, at in zip(names, places.tolist(), strict=True)
    ]


def _suspects_text(suspects: list[dict[str, Any]]) -> str:
    by_file: dict[str, list[str]] = {}
    for suspect in suspects[:_MOST_NAMED]:
        by_file.setdefault(suspect["file"], []).extend(f"{word} {at}" for word, at in suspect.items() if word != "file")
    named = "; ".join(", ".join([file, *places]) for file, places in by_file.items())
    return named + (f"; --json names {len(suspects) - _MOST_NAMED:,} more" if suspects[_MOST_NAMED:] else "")


def _train_detector(paths: tuple[str, ...], training: Training, output: str, as_json: bool) -> None:
    """It measures itself, as it sets its limit."""
    with needs_extra("train"):
        from tsk_edge.checkpoint import write_checkpoint
        from tsk_edge.estimators.blanks import blanks_among_suspects
        from tsk_edge.estimators.train import train

    detector: Any = _estimator(DETECTOR, ANOMALY.name, training.parameters, training.n_jobs)
    data = training.read(paths)
    training.announce(f"Training {type(detector).__name__}", data)
    rule_base, noun = train(data, detector).rule_base, training.noun(data)
    if (method := rule_base.card.validation) is not None:
        if data.faults_chose or (data.is_fault.any() and len(rule_base.modes.features) < rule_base.inputs.n_features):
            method += "; the faults also chose the features, so others may be caught less often"
        omissions = {name: count for name, count in data.omissions.items() if count}
        rule_base = rule_base.with_quality(method, (rule_base.card.quality or {}) | omissions)
    write_checkpoint(detector._checkpoint_of(replace(rule_base, front_end=data.front_end)), output)
    quality, suspects = rule_base.card.quality, _suspects(data, detector.suspects_)
    if suspects:
        n_suspects = counted(len(suspects), "suspected fault")
        which = _suspects_text(suspects) + blanks_among_suspects(data.X[detector.suspects_])
        note(f"Warning: left out {n_suspects} among the {noun}s: {which}")
    if quality is None:
        note("Warning: too little could be held out to measure false alarms, so expect more than you asked for")
    if as_json:
        report = {"file": output, "family": DETECTOR, "rows": rule_base.card.training_rows, "features": data.X.shape[1]}
        report |= dataset_report(data) | {"false_alarms_asked": detector.false_alarms, "alarm": list(detector.alarm)}
        show_json(report | {"measured_by": method, "quality": quality, "suspects": suspects})
        return
    if quality is not None:
        show_quality(f"Quality from {method}:", quality, rule_base.outputs)
    show(f"Wrote {output}, with {counted(rule_base.modes.n_modes, 'rule')} for what is normal")


@click.command(short_help="Train a model on tables or recordings, and save a checkpoint.", epilog=FAMILY_HELP)
@data_argument
@click.option("--model", "family", metavar="NAME", help="The family. [sparse]")
@click.option("--start", metavar="RULES", help="Tune the rules of this .rules or .fis file, or of any model.")
@click.option(
    "--add-rules", type=click.IntRange(1), metavar="N", help="With --start: add up to N rules for what they miss."
)
@training_options
@click.option(
    "--recall",
    type=click.FloatRange(0, 1, min_open=True),
    help="Set a threshold that finds this share of the positive class.",
)
@click.option(
    "--positive", metavar="LABEL", help="The class that risk, the ROC curve and --recall speak of. [the rarest]"
)
@click.option(
    "--folds", type=click.IntRange(0), metavar="N", help="Measure on N folds; 0 measures nothing. [5, or 3 periods]"
)
@click.option("-o", "--output", default="model.pt", show_default=True, metavar="FILE")
@json_option
def train(
    data: tuple[str, ...],
    family: str | None,
    start: str | None,
    add_rules: int | None,
    training: Training,
    recall: float | None,
    positive: str | None,
    folds: int | None,
    output: str,
    as_json: bool,
) -> None:
    """Train on DATA (delimited text, a workbook, Parquet, ARFF, arrays, or - for standard input).

    With --window or --clips, DATA may be recordings: WAV, CSV or JSON files in folders or zip files, or a 3-D array.

    Quality is measured on rows that training did not see; the saved model is then trained on all rows.

    With --task anomaly, DATA is normal and needs no target. Known faults only measure the detector.
    """
    if training.roles.are_for_a_detector:
        given = {"model": family, "start": start, "add-rules": add_rules, "recall": recall, "positive": positive}
        for option in (name for name, value in (given | {"folds": folds}).items() if value is not None):
            raise TskEdgeError(f"--{option} does not go with --task anomaly")
    require(not (start and family), "--start excludes --model, as the rules say what the model is")
    require(start or not add_rules, "--add-rules needs --start")
    family = WRITTEN if start else family_named(family or "sparse")
    check_output(output, CHECKPOINT, [*data, start])
    require(folds != 1, "--folds must be 0, or 2 or more")
    require(
        not output.endswith((".onnx", ".c", ".rules", ".fis")),
        "train writes a checkpoint, such as model.pt; tsk-edge export converts it",
    )
    if training.roles.are_for_a_detector:
        _train_detector(data, training, output, as_json)
        return
    require(recall is None or folds != 0, "--recall is set on held-out rows, so it needs folds")
    dataset, parameters = (
        (training.read(data), dict(training.parameters)) if start is None else _started(start, training, data)
    )
    parameters |= {"add_rules": add_rules} if add_rules else {}
    if start and folds != 0 and has_seen(parameters["start"], dataset.X):
        require(
            recall is None and folds is None, f"{start} has learnt from these rows, so none of them can be held out"
        )
        note(f"Warning: {start} has learnt from these rows, so they cannot measure it; use evaluate -o on others")
        folds = 0
    given = parameters.pop("positive", None)
    positive = positive or (None if given is None else str(given))
    require(
        positive or not (recall and parameters.get("monotone")),
        "--recall and a monotone effect both speak of the positive class; name it with --positive",
    )
    if recall or positive:
        parameters["positive"] = _positive_label(dataset, positive)
    with needs_extra("train"):
        from tsk_edge.checkpoint import write_checkpoint
        from tsk_edge.estimators.cross_validation import CrossValidation, splits_of
        from tsk_edge.estimators.train import train

    estimator, validation = _estimator(family, dataset.task.name, parameters, training.n_jobs), None
    training.announce(f"Tuning {start}" if start else f"Training {type(estimator).__name__}", dataset)
    if folds != 0:
        splits = splits_of(dataset, folds)
        require(splits, f"{TOO_FEW_TO_MEASURE}; give --folds 0 to train without")
        is_flattered = start and parameters["start"].card.training_rows
        validation = CrossValidation(
            splits, recall, "; any row that the start has seen flatters it" if is_flattered else ""
        )
    rule_base, _, quality, _ = train(dataset, estimator, validation)
    write_checkpoint(estimator._checkpoint_of(replace(rule_base, front_end=dataset.front_end)), output)
    if telling := telling_blanks_text(rule_base):
        note(f"Warning: {telling}")
    candidates, method = getattr(estimator, "candidates_", []), validation and rule_base.card.validation
    agreement = getattr(estimator, "teacher_agreement_", None)
    if as_json:
        report = {"file": output, "family": family, "rows": len(dataset.X), "features": dataset.X.shape[1]}
        report |= {"teacher_agreement": agreement}
        report |= dataset_report(dataset) | {"threshold": rule_base.outputs.metadata().get("threshold")}
        show_json(report | {"measured_by": method, "quality": quality, "candidates": candidates})
        return
    if candidates:
        _show_candidates(candidates)
    if agreement is not None:
        show(f"Agreement with its teacher on held-out rows: {agreement:.1%}")
    if quality is not None:
        show_quality(f"Quality from {method}:", quality, rule_base.outputs)
    show(f"Wrote {output}, trained on all rows")
