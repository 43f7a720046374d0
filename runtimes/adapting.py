"""Adapts an exported file to labelled rows, without torch or the onnx package. Its graph stays as it is."""

import json
from dataclasses import dataclass, replace

import numpy as np

from tsk_edge.errors import listing, require
from tsk_edge.insight.quality import Quality, Trial, quality_of
from tsk_edge.rulebase import Classes, Outputs, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.card import for_card
from tsk_edge.rulebase.familiarity import NOVELTY_REACH, RANGE_LIMIT_ARRAY
from tsk_edge.rulebase.front_end.framing import overlapping
from tsk_edge.rulebase.learning import learnt
from tsk_edge.rulebase.outputs import intervals_in, with_intervals, with_intervals_at_least
from tsk_edge.runtimes.onnx_file import CHECKSUM_KEY, OnnxFile, seal
from tsk_edge.runtimes.onnx_schema import ModelProto
from tsk_edge.runtimes.parity import Parity, compare
from tsk_edge.runtimes.predictor import Predictor
from tsk_edge.runtimes.probes import probe_groups, self_test_rows
from tsk_edge.runtimes.selftest import self_test, stored_scores
from tsk_edge.wording import counted

_HELD_OUT_SHARE = 1 / 3
_STANDARD_ERRORS = 2.0
_FAR_ERROR, _LEAST_ERROR = 8.0, 0.1  # in the errors' robust deviations, and in the target's range
_UNLIKELY, _NEIGHBOURS = 0.05, 5
_MOST_SLIPS = 0.1  # of the rows; more are a change, and no slips


@dataclass(frozen=True)
class Adaptation:
    rule_base: RuleBase
    n_learnt: int  # rows; 0 where they did not help, and the THEN parts stay as they were
    slips: Array  # the rows whose truth looks mistyped
    method: str  # how the two were measured
    before: Quality
    after: Quality
    harm: str | None  # a reason not to write the result


def _aims(outputs: Outputs, truth: Array) -> Array:
    return truth[:, None] == np.arange(outputs.size) if isinstance(outputs, Classes) else truth.reshape(len(truth), -1)


def _learnt_from(rule_base: RuleBase, trial: Trial, rows: Array, passes: int | None) -> RuleBase:
    return learnt(rule_base, trial.X[rows], _aims(rule_base.outputs, trial.truth[rows]), passes)


def _wild_errors(errors: Array, ranges: Array | float) -> Array:
    offsets = np.abs(errors - np.median(errors, axis=0))
    far = np.maximum(_FAR_ERROR * 1.4826 * np.median(offsets, axis=0), _LEAST_ERROR * ranges)
    return np.asarray((offsets > far).any(axis=1))


def _lone_labels(rule_base: RuleBase, data: Trial) -> Array:
    """That the model finds unlikely, and that none of the nearest rows has."""
    z = np.concatenate(list(rule_base.scaled_chunks(data.X)))[:, rule_base.features_that_count]
    is_lone = (data.truth < 0) | (data.answers[np.arange(len(z)), data.truth] < _UNLIKELY)
    for row in np.flatnonzero(is_lone & (data.truth >= 0)):
        others = np.delete(np.arange(len(z)), row)
        nearest = others[np.argsort(np.linalg.norm(z[others] - z[row], axis=1))[:_NEIGHBOURS]]
        is_lone[row] = data.truth[row] not in data.truth[nearest]
    return is_lone


def _slips(rule_base: RuleBase, data: Trial, passes: int | None) -> Array:
    """A mask. Where much has drifted, a mistyped value shows only against a model that has learnt the rest."""
    if isinstance(outputs := rule_base.outputs, Classes):
        is_slip = _lone_labels(rule_base, data)
    else:
        aims = _aims(outputs, data.truth)
        is_slip = _wild_errors(aims - data.answers, outputs.link.gain)
        trial = _learnt_from(rule_base, data, np.flatnonzero(~is_slip), passes) if not is_slip.all() else rule_base
        is_slip = _wild_errors(aims - trial.values(data.X), outputs.link.gain)
    return is_slip & (is_slip.sum() <= max(1, _MOST_SLIPS * len(is_slip)) < len(is_slip))


def _split(rule_base: RuleBase, trial: Trial) -> tuple[Array, Array]:
    """Masks of the rows to learn from, and of the last third of each class. Their windows share no sample."""
    n_rows = len(trial.truth)
    kinds = trial.truth if isinstance(rule_base.outputs, Classes) else np.zeros(n_rows)
    is_held_out = np.zeros(n_rows, bool)
    for kind in np.unique(kinds):
        rows = np.flatnonzero(kinds == kind)
        is_held_out[rows[len(rows) - round(_HELD_OUT_SHARE * len(rows)) :]] = True
    is_barred = is_held_out
    if rule_base.framing is not None and trial.starts is not None:
        is_barred = overlapping(trial.starts, rule_base.framing.length, is_held_out)
    return ~is_barred, is_held_out


def _losses(outputs: Outputs, truth: Array, values: Array) -> Array:
    """Rows x targets: the squared error, or whether the class is wrong."""
    if isinstance(outputs, Classes):
        return 1.0 * (outputs.choose(values) != truth)[:, None]
    return np.square(values - _aims(outputs, truth))


def _is_clearly_worse(outputs: Outputs, truth: Array, before: Array, after: Array) -> bool:
    """By two standard errors and a tenth of the mistakes or the squared error, for any one target."""
    old, new = (_losses(outputs, truth, values) for values in (before, after))
    noise = _STANDARD_ERRORS * np.sqrt(np.square(new - old).sum(axis=0))
    return bool(((new - old).sum(axis=0) > np.maximum(noise, 0.1 * old.sum(axis=0))).any())


def _is_clearly_better(outputs: Outputs, truth: Array, before: Array, after: Array) -> bool:
    """No worse on any target, and with less squared error on some by more than luck would give."""
    old, new = (np.square(values - _aims(outputs, truth)) for values in (before, after))
    gains = (old - new).sum(axis=1, keepdims=True) if isinstance(outputs, Classes) else old - new
    noise = _STANDARD_ERRORS * gains.std(axis=0) / np.sqrt(max(len(gains) - 1, 1))
    lost = _losses(outputs, truth, after).sum(axis=0) - _losses(outputs, truth, before).sum(axis=0)
    return bool((gains.mean(axis=0) > noise).any() and (lost <= 0).all())


def _with_these_rows_familiar(rule_base: RuleBase, X: Array, can_widen: bool) -> RuleBase:
    """As far as the rules still follow them. Older graphs cannot change how far a feature may leave its range."""
    if (familiarity := rule_base.familiarity) is None:
        return rule_base
    z = rule_base.inputs.transform(rule_base.columns_of(X), NOVELTY_REACH)
    outside = np.abs(z[:, rule_base.features_that_count] - 0.5).max(axis=1, initial=0) - 0.5
    needed = min(1.1 * float(np.quantile(outside, 0.98, method="lower")), rule_base.inputs.reach)
    if can_widen and needed > familiarity.range_limit:
        familiarity = replace(familiarity, range_limit=needed)
    return replace(rule_base, familiarity=familiarity.with_modes(z[outside <= familiarity.range_limit], apart=0))


def _harm(rule_base: RuleBase, data: Trial, test: Trial, rows: Array, values: Array, method: str) -> str | None:
    outputs = rule_base.outputs
    if isinstance(outputs, Classes):
        seen = np.union1d(data.truth, test.truth)
        if absent := np.delete(outputs.labels, seen[seen >= 0]).tolist():
            return f"the rows lack {listing(absent)}, which the model could unlearn unnoticed"
    is_worse = _is_clearly_worse(outputs, test.truth[rows], test.answers[rows], values)
    return f"adapting makes the answers worse on {method}" if is_worse else None


def adapt(file: OnnxFile, data: Trial, test: Trial | None, passes: int | None, force: bool) -> Adaptation:
    """The result is the very model that was measured: without a `test`, it has not learnt from the last third.

    With `force` it learns from all rows whatever that does, and claims no quality unless there is a `test`.
    """
    rule_base, outputs = file.rule_base, file.rule_base.outputs
    is_classifier, what = isinstance(outputs, Classes), "row" if rule_base.framing is None else "window"
    is_same = test and np.array_equal(test.X, data.X, equal_nan=True) and np.array_equal(test.truth, data.truth)
    require(not is_same, "--test has the rows to learn from")
    is_slip = _slips(rule_base, data, passes)
    require(
        not is_classifier or data.truth[~is_slip].min() >= 0,
        "adapting cannot add a class; leave those rows out, or train",
    )
    if test is None:
        is_learnt, is_held_out = _split(rule_base, data)
        # A mistyped value would swamp the errors. A class that looks wrong costs one mistake, and may be true.
        known, rows = np.flatnonzero(is_learnt & ~is_slip), np.flatnonzero(is_held_out & (is_classifier | ~is_slip))
        require(
            len(known) and len(rows),
            "there are too few rows to learn from some and measure on the others; give more, or give --test",
        )
        which = f"{counted(len(rows), what)}, the last{' of each class' if is_classifier else ''}"
        method = f"{which}, after adapting to {len(known):,} others"
    else:
        known, rows = np.flatnonzero(~is_slip), np.arange(len(test.truth))
        method = f"{counted(len(rows), what)} set aside when it was adapted"
    judged, adapted = test or data, _learnt_from(rule_base, data, known, passes)
    truth, old_values, values = judged.truth[rows], judged.answers[rows], adapted.values(judged.X[rows])
    harm, n_learnt = _harm(rule_base, data, judged, rows, values, method), len(known)
    before, after = (quality_of(outputs, truth, answers) for answers in (old_values, values))
    if force and test is None:
        adapted, n_learnt = _learnt_from(rule_base, data, np.flatnonzero(~is_slip), passes), int((~is_slip).sum())
    elif force or _is_clearly_better(outputs, truth, old_values, values):
        card = replace(adapted.card, validation=method, quality=for_card(after))
        adapted = replace(adapted, card=card, outputs=with_intervals(adapted.outputs, truth, values))
    else:
        adapted, n_learnt = (
            _measured_again(rule_base, truth, old_values, before, f"{counted(len(rows), what)} in the field"),
            0,
        )
    adapted = _with_these_rows_familiar(adapted, data.X[~is_slip], can_widen=RANGE_LIMIT_ARRAY in file.initialisers)
    return Adaptation(adapted, n_learnt, np.flatnonzero(is_slip), method, before, after, harm)


def _measured_again(rule_base: RuleBase, truth: Array, values: Array, quality: Quality, method: str) -> RuleBase:
    """The intervals of training rest on more rows, so they can only widen."""
    outputs = rule_base.outputs
    if not isinstance(outputs, Classes) and intervals_in(outputs):
        outputs = with_intervals_at_least(outputs, with_intervals(outputs, truth, values))
    return replace(
        rule_base, outputs=outputs, card=replace(rule_base.card, validation=method, quality=for_card(quality))
    )


def check_adaptable(file: OnnxFile, source: object) -> None:
    weights = file.metadata.get("weight_type", "float32")
    require(weights == "float32", f"{source} has {weights} weights, too coarse for small steps; export it with float32")


def rewritten(file: OnnxFile, adapted: RuleBase, X: Array) -> tuple[bytes, Parity]:
    """The file with these THEN parts and familiar rows, once it gives NumPy's float64 answers on probes and on X."""
    proto = ModelProto.FromString(file.content)
    arrays, summary = (
        {"weights": adapted.consequents.weights, "biases": adapted.consequents.biases},
        adapted.familiarity,
    )
    metadata = {key: value for key, value in file.metadata.items() if key != "intervals"}
    if summary is not None:
        arrays |= {"novelty_centres": summary.centres, RANGE_LIMIT_ARRAY: np.array([summary.range_limit], np.float32)}
        metadata["range_limit"] = summary.range_limit
    for tensor in proto.graph.initializer:
        if (values := arrays.get(tensor.name)) is not None:
            tensor.dims[:], tensor.raw_data = values.shape, values.astype(values.dtype.newbyteorder("<")).tobytes()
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
