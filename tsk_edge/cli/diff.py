"""tsk-edge diff"""

from typing import Any

import click
import numpy as np

from tsk_edge.cli.models import open_model
from tsk_edge.cli.options import json_option, table_options
from tsk_edge.cli.output import show, show_entries, show_json
from tsk_edge.data.model_rows import FILE, Request, open_rows
from tsk_edge.data.table import ReadOptions
from tsk_edge.errors import require
from tsk_edge.explain.quality import row_noun
from tsk_edge.explain.reasons import score_text
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.model import Model
from tsk_edge.wording import counted, value_text

_MOST_ROWS = 10


def _values(model: Model, data: str, reading: ReadOptions) -> tuple[Array, list[dict[str, Any]]]:
    """With where each row stands. Each model reads the data for itself, as their columns and codes may differ."""
    values, places = [], list[dict[str, Any]]()
    with open_rows([data], Request(model.rule_base_), reading) as rows:
        for batch in rows.batches:
            values.append(model.link_values(batch.checked().numbers))
            file = {"file": batch.texts[FILE][0]} if FILE in batch.texts else {}
            places += [file | {"line": int(line)} for line in batch.places]
    require(places, f"{data} has no rows to compare the answers on")
    return np.concatenate(values), places


def _answer(rule_base: RuleBase, values: Array) -> Any:
    if rule_base.is_detector:
        return rule_base.outputs.records(rule_base.outputs.results(values))[0]
    return rule_base.outputs.by_name(rule_base.outputs.predictions(values[None]).tolist()[0])


def _answers(old: Model, new: Model, data: str, reading: ReadOptions) -> dict[str, Any]:
    from tsk_edge.explain.differences import answer_changes

    before, after = old.rule_base_, new.rule_base_
    is_alike = before.task == after.task and set(before.outputs.each_target) == set(after.outputs.each_target)
    require(is_alike, "the two models predict different things, so their answers cannot be compared")
    require(data != "-", "each model reads the data for itself, so give a file")
    (old_values, lines), (new_values, new_lines) = _values(old, data, reading), _values(new, data, reading)
    require(lines == new_lines, "the two models cut other windows, so their answers cannot be compared")
    is_changed, moves = answer_changes(before, after, old_values, new_values)
    rows = [row for row in np.argsort(-moves, kind="stable") if is_changed[row]]
    changed = [
        {**lines[row], "old": _answer(before, old_values[row]), "new": _answer(after, new_values[row])} for row in rows
    ]
    return {
        "rows": len(lines),
        "largest_move": float(moves.max()),
        "mean_move": float(moves.mean()),
        "changed": changed,
    }


def _answer_text(answer: Any) -> str:
    if isinstance(answer, dict):
        return ", ".join(f"{name} {value_text(value)}" for name, value in answer.items())
    return value_text(answer) if isinstance(answer, float) else str(answer)


def _verdict_text(answer: dict[str, Any]) -> str:
    return f"{'anomaly' if answer['anomaly'] else 'normal'} ({score_text(answer['score'])})"


def _show_answers(answers: dict[str, Any], rule_base: RuleBase) -> None:
    changed, unit = answers["changed"], "in a probability" if rule_base.outputs.classes else "of the target's range"
    show(f"Answers: {len(changed):,} of {counted(answers['rows'], row_noun(rule_base))} changed")
    if rule_base.is_detector:
        n_new, text_of = sum(row["new"]["anomaly"] for row in changed), _verdict_text
        show(f"  {n_new:,} became anomalies, and {len(changed) - n_new:,} became normal")
    else:
        mean, largest, text_of = answers["mean_move"], answers["largest_move"], _answer_text
        show(f"  They moved by {mean:.2%} {unit} in the mean, and by {largest:.2%} at most")
    show_entries(
        (f"{row.get('file', '')} line {row['line']}".strip(), f"{text_of(row['old'])} -> {text_of(row['new'])}")
        for row in changed[:_MOST_ROWS]
    )
    if changed[_MOST_ROWS:]:
        show(f"  and {len(changed) - _MOST_ROWS:,} that moved less; --json lists them all")


def _change_lines(change: Any) -> list[str]:
    """Of a rule: its old and its new text, or those ranges of a detector's that moved."""
    if not isinstance(change, dict):
        return [f"{sign} {rule}" for sign, rule in zip("<>", change, strict=True)]
    moves, number = change["moves"], "" if change["old"] == change["new"] else f", which is now rule {change['new']}"
    lines = [f"  {move['name']}: was {move['old']}, and is {move['new']}" for move in moves[:_MOST_ROWS]]
    rest = [f"  and {len(moves) - _MOST_ROWS:,} that moved less; --json lists them all"] * (len(moves) > _MOST_ROWS)
    return [f"Rule {change['old']}{number}", *lines, *rest]


def _show_rules(rules: dict[str, Any]) -> None:
    counts = ", ".join(f"{len(rules[kind]):,} {kind}" for kind in ("changed", "removed", "added"))
    show(f"Rules: {rules['same']:,} the same, {counts}")
    lines = [line for change in rules["changed"] for line in _change_lines(change)]
    for line in [*lines, *(f"- {rule}" for rule in rules["removed"]), *(f"+ {rule}" for rule in rules["added"])]:
        show(f"  {line}")
    if (links := rules.get("links")) is not None:
        show("Links:" + ("" if any(links.values()) else " the same"))
        for sign, its_own in zip("-+", links.values(), strict=True):
            for line in its_own[:_MOST_ROWS] + [f"and {len(its_own) - _MOST_ROWS:,} more"] * (
                len(its_own) > _MOST_ROWS
            ):
                show(f"  {sign} {line}")


@click.command(short_help="Show what changed between two models, and in their answers.")
@click.argument("old")
@click.argument("new")
@click.option("--data", metavar="DATA", help="Also list the rows of this file whose answers changed.")
@table_options
@json_option
def diff(old: str, new: str, data: str | None, reading: ReadOptions, as_json: bool) -> None:
    """Compare the inputs, category codes, outputs and rules of two models, each in any format."""
    from tsk_edge.explain.differences import differences

    before, after = open_model(old), open_model(new)
    found = differences(before.rule_base_, after.rule_base_)
    answers = None if data is None else _answers(before, after, data, reading)
    if as_json:
        show_json(found | {"answers": answers})
        return
    for part in ("inputs", "outputs", "settings"):
        show(f"{part.capitalize()}:{'' if found[part] else ' the same'}")
        for line in found[part]:
            show(f"  {line}")
    _show_rules(found["rules"])
    if answers is not None:
        _show_answers(answers, before.rule_base_)
