"""Adapts an exported file to labelled rows, without torch or the onnx package: only its THEN parts change."""

import json
from dataclasses import dataclass, replace

import numpy as np

from tsk_edge.errors import listing, require
from tsk_edge.insight.quality import Quality, Trial, quality_of
from tsk_edge.rulebase import Classes, Outputs, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.card import for_card
from tsk_edge.rulebase.front_end.framing import overlapping
from tsk_edge.rulebase.learning import learnt
from tsk_edge.rulebase.outputs import with_intervals
from tsk_edge.runtimes.onnx_file import CHECKSUM_KEY, OnnxFile, seal
from tsk_edge.runtimes.onnx_schema import ModelProto
from tsk_edge.runtimes.parity import Parity, compare
from tsk_edge.runtimes.predictor import Predictor
from tsk_edge.runtimes.probes import probe_groups, self_test_rows
from tsk_edge.runtimes.selftest import self_test, stored_scores
from tsk_edge.wording import counted

_HELD_OUT_SHARE = 1 / 3


@dataclass(frozen=True)
class Adaptation:
    rule_base: RuleBase
    method: str  # how the two were measured
    before: Quality
    after: Quality
    harm: str | None  # a reason not to trust the result


def _learnt_from(rule_base: RuleBase, trial: Trial, rows: Array, passes: int | None) -> RuleBase:
    truth, outputs = trial.truth[rows], rule_base.outputs
    aims = np.eye(outputs.size)[truth] if isinstance(outputs, Classes) else truth.reshape(len(truth), -1)
    return learnt(rule_base, trial.X[rows], aims, passes)


def _split(rule_base: RuleBase, trial: Trial) -> tuple[Array, Array]:
    """The rows to learn from, and the last third, of each class. No window of one shares a sample with the other."""
    n_rows = len(trial.truth)
    kinds = trial.truth if isinstance(rule_base.outputs, Classes) else np.zeros(n_rows)
    is_held_out = np.zeros(n_rows, bool)
    for kind in np.unique(kinds):
        rows = np.flatnonzero(kinds == kind)
        is_held_out[rows[len(rows) - round(_HELD_OUT_SHARE * len(rows)) :]] = True
    is_barred = is_held_out
    if rule_base.framing is not None and trial.starts is not None:
        is_barred = overlapping(trial.starts, rule_base.framing.length, is_held_out)
    require(
        is_held_out.any() and not is_barred.all(),
        "there are too few rows to learn from some and measure on the others; give more, or give --test",
    )
    return np.flatnonzero(~is_barred), np.flatnonzero(is_held_out)


def _is_clearly_worse(outputs: Outputs, truth: Array, before: Array, after: Array) -> bool:
    """By two standard errors and a tenth of the mistakes or the squared error, for any one target."""
    if isinstance(outputs, Classes):
        old, new = (1.0 * (outputs.choose(values) != truth)[:, None] for values in (before, after))
    else:
        old, new = (np.square(values - truth.reshape(values.shape)) for values in (before, after))
    noise = 2 * np.sqrt(np.square(new - old).sum(axis=0))
    return bool(((new - old).sum(axis=0) > np.maximum(noise, 0.1 * old.sum(axis=0))).any())


def absent_classes(outputs: Outputs, truth: Array) -> list[object]:
    """Learning takes them for classes that have ceased to occur."""
    return np.delete(outputs.labels, truth).tolist() if isinstance(outputs, Classes) else []


def adapt(rule_base: RuleBase, data: Trial, test: Trial | None, passes: int | None) -> Adaptation:
    """It learns from all of `data`. Without a `test`, a copy that learns from a part is measured on the rest."""
    is_classifier, what = isinstance(rule_base.outputs, Classes), "row" if rule_base.framing is None else "window"
    require(not is_classifier or data.truth.min() >= 0, "adapting cannot add a class; leave those rows out, or train")
    is_same = test and np.array_equal(test.X, data.X, equal_nan=True) and np.array_equal(test.truth, data.truth)
    require(not is_same, "--test has the rows to learn from")
    adapted = measured = _learnt_from(rule_base, data, np.arange(len(data.truth)), passes)
    if test is None:
        known, rows = _split(rule_base, data)
        test, measured = data, _learnt_from(rule_base, data, known, passes)
        which = f"{counted(len(rows), what)}, the last{' of each class' if is_classifier else ''}"
        method = f"{which}, after adapting to {len(known):,} others"
    else:
        rows, method = np.arange(len(test.truth)), f"{counted(len(test.truth), what)} set aside when it was adapted"
    truth, values = test.truth[rows], measured.values(test.X[rows])
    before, after = (quality_of(rule_base.outputs, truth, answers) for answers in (test.answers[rows], values))
    outputs, harm = rule_base.outputs, None
    if 2 * len(absent := absent_classes(outputs, data.truth)) >= outputs.size:
        harm = f"the rows lack {listing(absent)}, which the model would unlearn"
    elif _is_clearly_worse(outputs, data.truth, data.answers, adapted.values(data.X)):
        harm = "adapting makes the answers worse on the very rows that it learns from, as a wrong label can"
    elif _is_clearly_worse(outputs, truth, test.answers[rows], values):
        harm = f"adapting makes the answers worse on {method}"
    card = replace(adapted.card, validation=method, quality=for_card(after))
    adapted = replace(adapted, card=card, outputs=with_intervals(adapted.outputs, truth, values))
    return Adaptation(adapted, method, before, after, harm)


def check_adaptable(file: OnnxFile, source: object) -> None:
    weights = file.metadata.get("weight_type", "float32")
    require(weights == "float32", f"{source} has {weights} weights, too coarse for small steps; export it with float32")


def rewritten(file: OnnxFile, adapted: RuleBase, X: Array) -> tuple[bytes, Parity]:
    """The file with these THEN parts, once it gives NumPy's float64 answers on probes and on X."""
    proto = ModelProto.FromString(file.content)
    for tensor in proto.graph.initializer:
        if tensor.name in ("weights", "biases"):
            tensor.raw_data = getattr(adapted.consequents, tensor.name).astype("<f4").tobytes()
    metadata = {key: value for key, value in file.metadata.items() if key != "intervals"}
    metadata |= adapted.card.metadata() | adapted.outputs.metadata()
    metadata["probe_scores"] = stored_scores(adapted.scores(self_test_rows(adapted)))
    del proto.metadata_props[:]
    for key, value in metadata.items():
        proto.metadata_props.add(key=key, value=json.dumps(value, separators=(",", ":")))
    # Fields that the schema does not know are written after the others, and the checksum must end the file.
    checksum = ModelProto(metadata_props=[{"key": CHECKSUM_KEY, "value": "0" * 64}])
    content = seal(proto.SerializeToString(deterministic=True) + checksum.SerializeToString())

    predictor, parity = Predictor(content), Parity()
    for rows in (*probe_groups(adapted), X):
        parity += compare(adapted, rows, adapted.scores(rows), predictor.run(rows))
    require(
        not parity.failed_rows,
        f"the adapted graph disagrees with the equations on {parity.failed_rows} of {parity.rows} rows; nothing was "
        "written; use partial_fit and export, which can choose wider types",
    )
    self_test(predictor, "the adapted file")
    return content, parity
