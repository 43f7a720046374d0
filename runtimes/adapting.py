"""Adapts an exported file to labelled rows, without torch or the onnx package. Its graph stays as it is."""

import json
from dataclasses import dataclass, replace

import numpy as np

from tsk_edge.errors import listing, require
from tsk_edge.explain.quality import Evaluation, row_noun
from tsk_edge.rulebase import Outputs, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import RANGE_LIMIT_ARRAY
from tsk_edge.rulebase.front_end.framing import overlapping
from tsk_edge.rulebase.learning import learnt
from tsk_edge.rulebase.outputs import Quality
from tsk_edge.rulebase.renewal import renewed
from tsk_edge.rulebase.storage import arrays_of
from tsk_edge.runtimes.onnx_file import CHECKSUM_KEY, TENSOR_TYPES, OnnxFile, seal
from tsk_edge.runtimes.onnx_schema import ModelProto
from tsk_edge.runtimes.parity import Parity, compare
from tsk_edge.runtimes.predictor import Predictor
from tsk_edge.runtimes.probes import probe_groups, self_test_rows
from tsk_edge.runtimes.selftest import self_test, stored_scores
from tsk_edge.wording import counted

_HELD_OUT_SHARE = 1 / 3
_STANDARD_ERRORS = 2.0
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


def _learnt_from(rule_base: RuleBase, evaluation: Evaluation, rows: Array, passes: int | None) -> RuleBase:
    return learnt(rule_base, evaluation.X[rows], rule_base.outputs.aims(evaluation.truth[rows]), passes)


def _slips(rule_base: RuleBase, data: Evaluation, passes: int | None) -> Array:
    """A mask of the rows whose truth looks mistyped."""
    outputs = rule_base.outputs
    z = np.concatenate(list(rule_base.scaled_chunks(data.X)))[:, rule_base.features_that_count]
    is_slip = outputs.looks_mistyped(data.truth, data.answers, z)
    # Where much has drifted, a mistyped value shows only against a model that has learnt the rest.
    if not (outputs.has_bounded_losses or is_slip.all()):
        drifted = _learnt_from(rule_base, data, np.flatnonzero(~is_slip), passes)
        is_slip = outputs.looks_mistyped(data.truth, drifted.values(data.X), z)
    return is_slip & (is_slip.sum() <= max(1, _MOST_SLIPS * len(is_slip)) < len(is_slip))


def _split(rule_base: RuleBase, evaluation: Evaluation) -> tuple[Array, Array]:
    """Masks of the rows to learn from, and of the last third of each class or of its files. They share no sample."""
    kinds, is_held_out = rule_base.outputs.strata(evaluation.truth), np.zeros(len(evaluation.truth), bool)
    for kind in np.unique(kinds):
        rows = np.flatnonzero(kinds == kind)
        files = [] if evaluation.files is None else list(dict.fromkeys(evaluation.files[rows]))
        if len(files) > 1:
            is_held_out |= np.isin(evaluation.files, files[-round(_HELD_OUT_SHARE * len(files)) :])  # type: ignore[arg-type]
        else:
            is_held_out[rows[len(rows) - round(_HELD_OUT_SHARE * len(rows)) :]] = True
    is_barred = is_held_out
    if rule_base.framing is not None and evaluation.starts is not None:
        is_barred = overlapping(evaluation.starts, rule_base.framing.length, is_held_out)
    return ~is_barred, is_held_out


def _is_clearly_worse(outputs: Outputs, truth: Array, before: Array, after: Array) -> bool:
    """By two standard errors and a tenth of the mistakes or the squared error, for any one target."""
    old, new = (outputs.losses(truth, values) for values in (before, after))
    noise = _STANDARD_ERRORS * np.sqrt(np.square(new - old).sum(axis=0))
    return bool(((new - old).sum(axis=0) > np.maximum(noise, 0.1 * old.sum(axis=0))).any())


def _is_clearly_better(outputs: Outputs, truth: Array, before: Array, after: Array) -> bool:
    """No worse on any target, and with less squared error on some by more than luck would give."""
    gains = outputs.squared_errors(truth, before) - outputs.squared_errors(truth, after)
    noise = _STANDARD_ERRORS * gains.std(axis=0) / np.sqrt(max(len(gains) - 1, 1))
    lost = outputs.losses(truth, after).sum(axis=0) - outputs.losses(truth, before).sum(axis=0)
    return bool((gains.mean(axis=0) > noise).any() and (lost <= 0).all())


def _harm(
    rule_base: RuleBase, data: Evaluation, test: Evaluation, rows: Array, values: Array, method: str
) -> str | None:
    outputs = rule_base.outputs
    if absent := outputs.absent_labels(np.concatenate([data.truth, test.truth])):
        return f"the rows lack {listing(absent)}, which the model could unlearn unnoticed"
    is_worse = _is_clearly_worse(outputs, test.truth[rows], test.answers[rows], values)
    return f"adapting makes the answers worse on {method}" if is_worse else None


def _are_equal(X: Array, other: Array) -> bool:
    """As many rows each."""
    return all(map(np.array_equal, X, other)) if X.dtype == object else np.array_equal(X, other, equal_nan=True)


def adapt(
    file: OnnxFile, data: Evaluation, test: Evaluation | None, passes: int | None, force: bool, forget: bool
) -> Adaptation:
    """The result is the very model that was measured: without a `test`, it has not learnt from the last third.

    With `force` it learns from all rows whatever that does, and claims no quality unless there is a `test`.
    """
    rule_base, outputs = file.rule_base, file.rule_base.outputs
    what = row_noun(rule_base)
    is_same = test and np.array_equal(test.truth, data.truth) and _are_equal(test.X, data.X)
    require(not is_same, "--test has the rows to learn from")
    if rule_base.is_detector:
        require(passes is None and not force, "--passes and --force are not for an anomaly detector")
        return adapt_detector(rule_base, data, test, forget)
    is_slip = _slips(rule_base, data, passes)
    require(outputs.is_known(data.truth[~is_slip]).all(), "adapting cannot add a class; leave those rows out, or train")
    if test is None:
        is_learnt, is_held_out = _split(rule_base, data)
        # A mistyped value would swamp the errors. A class that looks wrong costs one mistake, and may be true.
        is_measured = is_held_out & (outputs.has_bounded_losses | ~is_slip)
        known, rows = np.flatnonzero(is_learnt & ~is_slip), np.flatnonzero(is_measured)
        require(
            len(known) and len(rows),
            "there are too few rows to learn from some and measure on the others; give more, or give --test",
        )
        which = f"{counted(len(rows), what)}, the last{' of each class' if outputs.classes else ''}"
        method = f"{which}, after adapting to {len(known):,} others"
    else:
        known, rows = np.flatnonzero(~is_slip), np.arange(len(test.truth))
        method = f"{counted(len(rows), what)} set aside when it was adapted"
    judged, adapted = test or data, _learnt_from(rule_base, data, known, passes)
    truth, old_values, values = judged.truth[rows], judged.answers[rows], adapted.values(judged.X[rows])
    harm, n_learnt = _harm(rule_base, data, judged, rows, values, method), len(known)
    before, after = (outputs.quality(truth, answers) for answers in (old_values, values))
    if force and test is None:
        adapted, n_learnt = _learnt_from(rule_base, data, np.flatnonzero(~is_slip), passes), int((~is_slip).sum())
    elif force or _is_clearly_better(outputs, truth, old_values, values):
        adapted = adapted.with_held_out(method, after, truth, values)
    else:  # the intervals of training rest on more rows, so they can only widen
        unchanged = replace(rule_base, outputs=outputs.with_wider_intervals(truth, old_values))
        adapted, n_learnt = unchanged.with_quality(f"{counted(len(rows), what)} in the field", before), 0
    can_widen = RANGE_LIMIT_ARRAY in file.initialisers  # older graphs hold it as a constant
    adapted = renewed(adapted, data.X[~is_slip], forget, can_widen)
    return Adaptation(adapted, n_learnt, np.flatnonzero(is_slip), method, before, after, harm)


def adapt_detector(detector: RuleBase, data: Evaluation, test: Evaluation | None, forget: bool) -> Adaptation:
    """It learns from all normal rows. Without a `test`, the figures are those of a twin that lacks the last third."""
    is_normal, what = data.truth == 0, row_noun(detector)
    require(is_normal.any(), f"there is no normal {what} to learn from")
    adapted = twin = renewed(detector, data.X[is_normal], forget)
    if test is None:
        is_learnt, is_held_out = _split(detector, data)
        known, rows = np.flatnonzero(is_learnt & is_normal), np.flatnonzero(is_held_out | ~is_normal)
        require(len(known) and len(rows), f"there are too few {what}s to learn from some and measure on the others")
        twin = renewed(detector, data.X[known], forget)
        method = f"{counted(len(rows), what)}, the last, after adapting to {len(known):,} others"
    else:
        rows = np.arange(len(test.truth))
        method = f"{counted(len(rows), what)} set aside when it was adapted"
    judged = test or data
    before, after = (
        detector.outputs.quality(judged.truth[rows], each.values(judged.X[rows])) for each in (detector, twin)
    )
    is_changed = not np.array_equal(adapted.modes.centres, detector.modes.centres)
    adapted = adapted.with_quality(method, after) if test else adapted
    return Adaptation(adapted, int(is_normal.sum()) * is_changed, np.zeros(0, int), method, before, after, None)


def check_adaptable(file: OnnxFile, source: object) -> None:
    weights = file.metadata.get("weight_type", "float32")
    require(weights == "float32", f"{source} has {weights} weights, too coarse for small steps; export it with float32")


def rewritten(file: OnnxFile, adapted: RuleBase, X: Array) -> tuple[bytes, Parity]:
    """The file with these THEN parts and familiar rows, once it gives NumPy's float64 answers on probes and on X."""
    proto = ModelProto.FromString(file.content)
    before, arrays = arrays_of(file.rule_base), arrays_of(adapted)
    arrays = {name: values for name, values in arrays.items() if not np.array_equal(values, before.get(name, []))}
    metadata = {key: value for key, value in file.metadata.items() if key != "intervals"}
    if adapted.familiarity is not None and not adapted.is_detector:
        arrays[RANGE_LIMIT_ARRAY], metadata["range_limit"] = np.array([adapted.range_limit]), adapted.range_limit
    if adapted.profile is not None and adapted.profile.answers is None:
        metadata.pop("answers", None)
    for tensor in proto.graph.initializer:
        if (values := arrays.get(tensor.name)) is not None:
            dtype = TENSOR_TYPES[tensor.data_type]
            tensor.dims[:], tensor.raw_data = values.shape, values.astype(dtype).tobytes()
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
