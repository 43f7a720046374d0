"""tsk-edge evaluate. `inspect` and `adapt` measure a model in the same way."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from tsk_edge import limits
from tsk_edge.cli.models import open_model
from tsk_edge.cli.options import (
    bad_rows_option,
    faults_option,
    json_option,
    names_option,
    normal_option,
    table_options,
    truth_option,
)
from tsk_edge.cli.output import note, show_json, show_quality
from tsk_edge.data.labelled_rows import Labelled, read_labelled
from tsk_edge.data.table import ReadOptions
from tsk_edge.errors import require
from tsk_edge.explain.quality import Evaluation, has_seen, row_noun
from tsk_edge.explain.wrong_units import UnitsWatch
from tsk_edge.files import atomic_write
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.card import BY_TARGET
from tsk_edge.rulebase.free_run import Feedback, n_fed_back, persistence, run_on_windows, with_rmses
from tsk_edge.rulebase.front_end.framing import changes
from tsk_edge.rulebase.model import Model
from tsk_edge.rulebase.outputs import Quality
from tsk_edge.rulebase.outputs.anomaly import Anomalies
from tsk_edge.wording import counted


def _with_coverage(quality: Quality, outputs: Any, truth: Array, answers: Array) -> Quality:
    """Where the model has intervals."""
    if coverage := outputs.usual_coverage:
        shares = (np.abs(truth.reshape(answers.shape) - answers) <= outputs.half_width(coverage)).mean(axis=0)
        for its_own, share in zip(quality.get(BY_TARGET, {"": quality}).values(), shares.tolist(), strict=True):
            its_own["interval_coverage"] = share
    return quality


def _of_alarms(rule_base: RuleBase, labelled: Labelled, is_anomaly: Array) -> Quality:
    """A detector's figures for its alarm of k in n, and for whole recordings, where one alarm is enough."""
    outputs, framing, truth, starts = rule_base.outputs, rule_base.framing, labelled.truth, labelled.starts
    assert isinstance(outputs, Anomalies)
    files = [] if labelled.files is None or rule_base.takes_clips else [labelled.files]
    begins_anew = changes([*files, *([] if framing and not framing.labelled_whole else [truth])], len(truth))
    if framing is not None and starts is not None:
        begins_anew[1:] |= (
            np.diff(starts) > max(framing.hop, framing.length) if files else np.diff(starts) != framing.hop
        )
    firsts = np.append(0, np.flatnonzero(begins_anew))
    is_on = np.concatenate([outputs.alarms(each) for each in np.split(is_anomaly, firsts[1:])])
    figures = {"alarm": (truth, is_on)} if outputs.alarm != (1, 1) else {}
    if (longest := np.diff(firsts, append=len(truth)).max()) < outputs.alarm[0]:
        rows = counted(longest, row_noun(rule_base))
        note(f"Warning: the alarm needs {outputs.alarm[0]} anomalies in one recording, and the longest has {rows}")
    if 1 < len(firsts) < len(truth) and (files or starts is not None):
        figures["recording"] = np.maximum.reduceat(truth, firsts), np.maximum.reduceat(is_on, firsts)
    return {
        f"{prefix}_{name}": float(flags[is_fault == side].mean())
        for prefix, (is_fault, flags) in figures.items()
        for side, name in enumerate(("false_alarms", "caught"))
        if (is_fault == side).any()
    }


def evaluate_on(
    model: Model, data: Sequence[str], targets: Sequence[str], reading: ReadOptions, keep_rows: bool = True
) -> Evaluation:
    """Without `keep_rows`, memory follows the answers and not the windows."""
    rule_base, kept, answers, flags = model.rule_base_, list[Array](), list[Array](), list[Array]()
    doubts: list[str] = []
    outputs, units = rule_base.outputs, UnitsWatch(rule_base.raw_inputs, doubts.append)
    feedback = Feedback.in_windows(rule_base.front_end) if n_fed_back(rule_base) else None

    def see(X: Array) -> None:
        kept.append(X if keep_rows or feedback else X[:0].copy())
        limits.enforce(kept[0].nbytes * len(kept), limits.TABLE_BYTES, "bytes in all windows")
        answers.append(model.link_values(X))
        flags.append(answers[-1][:, 0] > 1 if rule_base.is_detector else rule_base.raw_novelty(X) > 1)
        units.see(X)

    truth, starts, places, files, omissions = labelled = read_labelled(data, model, targets, reading, see)
    units.finish()
    for doubt in [] if rule_base.is_detector and truth.any() else doubts:  # faults are far out in any units
        note(doubt)
    values = np.concatenate(answers)
    is_flagged = np.concatenate(flags)
    unfamiliar = {"unfamiliar_share": float(is_flagged.mean())}
    quality = outputs.quality(truth, values) | omissions
    quality |= _of_alarms(rule_base, labelled, is_flagged) if rule_base.is_detector else unfamiliar
    quality, X = _with_coverage(quality, outputs, truth, values), np.concatenate(kept)
    if feedback is not None and starts is not None:
        follows, latest = np.diff(starts, prepend=-2) == 1, feedback.latest(X.reshape(len(X), -1))
        dynamic = {"free_run_rmse": run_on_windows(model, X, follows)} | persistence(latest, follows)
        quality = with_rmses(quality, truth, dynamic)
    return Evaluation(X, truth, values, quality, starts, places, files)


def _write_measured(rule_base: RuleBase, evaluation: Evaluation, data: str, output: str) -> None:
    from tsk_edge.rule_text.writer import rules_text

    require(
        not has_seen(rule_base, evaluation.X[evaluation.truth == 0] if rule_base.is_detector else evaluation.X),
        f"the model was trained on these rows of {data}, so they would flatter it; give others",
    )
    method = f"the rows of {Path(data).name}, given to evaluate"
    quality = {
        name: figure for name, figure in evaluation.quality.items() if name != "interval_coverage"
    }  # of the old ones
    text = rules_text(rule_base.with_held_out(method, quality, evaluation.truth, evaluation.answers))
    with atomic_write(output) as stream:
        stream.write(text.encode(errors="backslashreplace"))
    note(f"Wrote {output}")


@click.command(short_help="Measure a model on labelled data.")
@click.argument("model")
@click.argument("data", nargs=-1)
@truth_option
@normal_option
@faults_option
@click.option(
    "-o", "--output", metavar="FILE", help="Write the model as a .rules file, with this quality and intervals."
)
@names_option
@bad_rows_option
@table_options
@json_option
def evaluate(
    model: str, data: tuple[str, ...], targets: tuple[str, ...], output: str | None, reading: ReadOptions, as_json: bool
) -> None:
    """Measure MODEL on DATA, which is tables or recordings, beside a trivial baseline.

    For a detector, DATA without labels is normal. With --faults, DATA may be left out.
    """
    if not (data := data or reading.faults):
        raise click.UsageError("Missing argument 'DATA...'.")
    if output is not None:
        from tsk_edge.text_files import check_text_output

        require(output.lower().endswith(".rules"), "evaluate writes a .rules file, such as measured.rules")
        check_text_output(output, [model, *data])
    opened = open_model(model)
    evaluation = evaluate_on(opened, data, targets, reading, keep_rows=output is not None)
    quality = evaluation.quality
    if output is not None:
        _write_measured(opened.rule_base_, evaluation, data[0], output)
    if as_json:
        show_json(quality)
    else:
        show_quality(
            f"Quality on {counted(quality['rows'], row_noun(opened.rule_base_))}:",
            quality,
            opened.rule_base_.outputs,
        )
