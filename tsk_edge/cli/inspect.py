"""tsk-edge inspect and tsk-edge explain"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from tsk_edge.cli.evaluate import evaluate_on
from tsk_edge.cli.models import open_model
from tsk_edge.cli.options import faults_option, groups_option, json_option, names_option, normal_option, table_options
from tsk_edge.cli.output import echo, note, show, show_entries, show_json, show_quality
from tsk_edge.data.model_rows import Request, open_rows
from tsk_edge.data.table import ReadOptions
from tsk_edge.errors import TskEdgeError, needs_extra, require
from tsk_edge.explain import attribution
from tsk_edge.explain.quality import row_noun
from tsk_edge.explain.reasons import Reasons, score_text
from tsk_edge.explain.rules import MOST_RULES, MOST_TERMS, Rules
from tsk_edge.explain.short_rules import rules_of
from tsk_edge.explain.wrong_units import warn_of_units
from tsk_edge.files import REPORT, atomic_write, check_output
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.card import BY_TARGET
from tsk_edge.wording import counted, number_text, value_text

_COUNT = click.IntRange(1)


@click.command(short_help="Show what a model is, and its rules.")
@click.argument("model")
@click.option("--rules", "with_rules", is_flag=True, help="Show the rules; with --json, in full.")
@click.option("--max-rules", type=_COUNT, help=f"[all of a sparse model's, else {MOST_RULES}]")
@click.option(
    "--max-terms", type=_COUNT, help=f"Conditions and terms for each rule. [all of a sparse model's, else {MOST_TERMS}]"
)
@click.option("--html", metavar="FILE", help="Write a report with plots. Needs the [inspect] extra.")
@click.option("--data", metavar="DATA", help="Labelled rows to measure quality on; a detector needs no labels.")
@click.option(
    "--row", type=_COUNT, help="The row of --data that the report explains, from 1. [1, or a detector's worst]"
)
@click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="COL",
    help="The column of --data with the truth. [the model's own target]",
)
@normal_option
@faults_option
@names_option
@table_options
@json_option
def inspect(
    model: str,
    with_rules: bool,
    max_rules: int | None,
    max_terms: int | None,
    html: str | None,
    data: str | None,
    row: int | None,
    targets: tuple[str, ...],
    reading: ReadOptions,
    as_json: bool,
) -> None:
    """Describe MODEL: a checkpoint or, without torch, an ONNX, .rules or .fis file."""
    require(data or not targets, "--target needs --data")
    require(data or not (reading.normal or reading.faults), "--normal and --faults need --data")
    if html is not None:
        check_output(html, REPORT, [model, data])
        with needs_extra("inspect"):
            from tsk_edge.explain.report import html_report
    opened = open_model(model)
    summary = replace(opened.summary(), file_bytes=Path(model).stat().st_size)
    evaluation = None if data is None else evaluate_on(opened, [data], targets, reading, keep_rows=html is not None)
    if html is not None:
        n_rows = 1 if evaluation is None else len(evaluation.X)
        require(
            (row or 1) <= n_rows,
            f"there is no row {row or 1:,}: --data has {counted(n_rows, 'row')} with a target"
            if data
            else "--row needs --data",
        )
        page = html_report(Path(model).name, summary, evaluation, row and row - 1).encode(errors="backslashreplace")
        with atomic_write(html) as stream:
            stream.write(page)
        note(f"Wrote {html}")
    if as_json:
        report = rules_of(summary.rule_base).as_data() if with_rules else summary.as_data()
        show_json(report | ({} if evaluation is None else {"quality": evaluation.quality}))
        return
    echo(summary)
    if evaluation is not None:
        rows = counted(len(evaluation.truth), row_noun(summary.rule_base))
        show_quality(f"Quality on {rows}", evaluation.quality, summary.rule_base.outputs)
    if with_rules:
        echo("\n" + rules_of(summary.rule_base).text(max_rules, max_terms))


def _read_row(data: str, number: int, rule_base: RuleBase, reading: ReadOptions, groups: tuple[str, ...]) -> Array:
    seen = 0
    with open_rows([data], Request(rule_base, groups=groups), reading) as rows:
        for batch in rows.batches:
            if number <= seen + len(batch.numbers):
                return batch.take(np.arange(len(batch.numbers)) == number - seen - 1).checked().numbers
            seen += len(batch.numbers)
    what = row_noun(rule_base)
    raise TskEdgeError(f"there is no {what} {number:,}: {rows.source} has {counted(seen, what)} of data")


def _verdict(answer: dict[str, Any]) -> str:
    if "probability" in answer:
        return f"{answer['prediction']}, with probability {answer['probability']:.3f}"
    return value_text(answer["prediction"])


def _show_contributions(answer: dict[str, Any], most: int) -> None:
    def line(feature: dict[str, Any]) -> tuple[str, str]:
        value, reference = feature["value"], feature["reference"]
        against = "" if reference is None else f"(against {number_text(reference, (value or 0) - reference)})"
        return f"{feature['name']} = {value_text(value)}", f"{feature['contribution']:<+11.4g}{against}".rstrip()

    entries, rest = [line(feature) for feature in answer["features"][:most]], answer["features"][most:]
    if rest:
        entries.append(
            (counted(len(rest), "other feature"), f"{sum(feature['contribution'] for feature in rest):+.4g}")
        )
    show_entries([*entries, ("base", f"{answer['base']:+.4g}"), ("total", f"{answer['score']:+.4g}")])


def _show_fired(rules: Rules, answer: dict[str, Any]) -> None:
    """Several targets share the rules, which add something else to each."""
    fired, has_parts = [rule for rule in answer["rules"] if rule["strength"]], BY_TARGET not in answer
    if not fired:
        show("No rule fired")
        return
    show(
        "Rules that fired"
        + f", and what each added to {attribution.explained_score(rules.rule_base, answer)}" * has_parts
    )

    def figures(group: list[dict[str, Any]]) -> str:
        strength = f"{sum(rule['strength'] for rule in group):6.1%}" if len(group) == 1 else " " * 6
        return f"{strength}  {sum(rule['adds'] for rule in group):<+9.4g}" if has_parts else strength

    lines = [
        (figures([rule]), f"rule {rule['rule']}: IF {rules.condition(rule['rule'] - 1, 3)}")
        for rule in fired[:MOST_RULES]
    ]
    rest = fired[MOST_RULES:]
    show_entries([*lines, (figures(rest), counted(len(rest), "other rule"))] if rest else lines)


def _show_reasons(explanation: Reasons, number: int, most: int) -> None:
    answer, conditions = explanation.row(), explanation.conditions()
    verdict = f"{'anomaly' if answer['anomaly'] else 'normal'}, with score {score_text(answer['score'])}"
    show(f"{row_noun(explanation.rule_base).capitalize()} {number:,}: {verdict}; the limit is 1")
    if answer["anomaly"]:
        show(f"  {answer['why']}")
    show(f"Against rule {answer['rule']}, the nearest, in half-ranges from the middle")
    rest = [("", counted(len(conditions) - most, "other feature"))] * (len(conditions) > most)
    show_entries(
        [
            (f"{each.distance:+.2f}" if abs(each.distance) < 1e3 else f"{each.distance:+.1e}", each.text)
            for each in conditions[:most]
        ]
        + rest
    )


@click.command(short_help="Show why one row gets its answer.")
@click.argument("model")
@click.argument("data")
@click.option("--row", type=_COUNT, default=1, show_default=True, help="Which row, window or clip, from 1.")
@click.option("--max-terms", type=_COUNT, default=10, show_default=True, help="Features to list.")
@groups_option
@table_options
@json_option
def explain(
    model: str, data: str, row: int, max_terms: int, groups: tuple[str, ...], reading: ReadOptions, as_json: bool
) -> None:
    """Show the rules that fire on one row of DATA, and each feature's contribution, or why it is an anomaly.

    MODEL is a checkpoint or, without torch, an ONNX, .rules or .fis file.
    """
    rules = open_model(model).rules()
    X = _read_row(data, row, rules.rule_base, reading, groups)
    warn_of_units(rules.rule_base.raw_inputs, X, note)
    explanation = (Reasons if rules.rule_base.is_detector else attribution.explain)(rules.rule_base, X)
    answer = explanation.row()
    if as_json:
        show_json({"row": row} | answer)
        return
    if isinstance(explanation, Reasons):
        _show_reasons(explanation, row, max_terms)
        return
    by_target = answer.get(BY_TARGET, {})
    verdict = ", ".join(f"{name} {_verdict(its_own)}" for name, its_own in by_target.items()) or _verdict(answer)
    show(f"{row_noun(rules.rule_base).capitalize()} {row:,}: {verdict}")
    _show_fired(rules, answer)
    for what, its_own in (by_target or {attribution.explained_score(rules.rule_base, answer): answer}).items():
        show(f"Contributions to {what}, against {answer['reference']}")
        _show_contributions(its_own, max_terms)
    if answer["unfamiliar"]:
        show("This row is unlike the training rows, so do not trust its answer.")
