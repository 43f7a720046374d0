"""From a dataset to a rule base. `fit`, `tsk-edge train` and `tsk-edge compare` all come through here."""

from dataclasses import replace
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple

from tsk_edge import limits
from tsk_edge.data.dataset import Dataset
from tsk_edge.data.folds import Scheme
from tsk_edge.errors import require
from tsk_edge.estimators.blanks import (
    telling_columns,
    with_blanks_as_false_alarms,
    with_blanks_judged,
    with_missing_flags,
)
from tsk_edge.estimators.budget import summary_size
from tsk_edge.estimators.sharp_ramps import as_on_a_device
from tsk_edge.estimators.trust import (
    covering_its_own_errors,
    fingerprint,
    sample_rows,
    with_familiarity,
)
from tsk_edge.explain.drift_signals import with_drift_statistics
from tsk_edge.explain.importance import with_importances
from tsk_edge.guards import guarded
from tsk_edge.jobs import started
from tsk_edge.rulebase import Inputs, Outputs, RuleBase
from tsk_edge.rulebase.outputs import Quality
from tsk_edge.rulebase.values import check_cells
from tsk_edge.version import __version__

if TYPE_CHECKING:
    from tsk_edge.estimators.base import TSKEstimator
    from tsk_edge.estimators.cross_validation import CrossValidation


class Trained(NamedTuple):
    rule_base: RuleBase  # it takes the dataset's X, and so lacks any front end
    scheme: Scheme
    quality: Quality | None  # in full, where it was cross-validated
    fit_seconds: float  # of the rules on all rows


def _prepare(data: Dataset, estimator: "TSKEstimator") -> tuple[Dataset, Inputs, Outputs]:
    """The rows that count, with their classes' weights, and what the model takes and gives before any training."""
    limits.enforce(data.X.shape[1], limits.FEATURES, "features")
    outputs, weights = estimator._start_outputs(data)
    require(weights.any(), "every row has a weight of zero")
    weighted = replace(data, weights=weights)
    weighted = weighted if weights.all() else weighted.take(weights > 0)
    inputs = estimator._inputs(weighted)
    check_cells(data.X, inputs)
    if estimator.impute is not None:
        telling = telling_columns(inputs, weighted.X, estimator._targets(outputs, weighted.y))
        weighted = replace(weighted, telling_blanks=telling)
        inputs = with_missing_flags(inputs, weighted.X, telling) if estimator._reads_blanks else inputs
    estimator._forget_training()
    return weighted, inputs, outputs


def taking(inputs: Inputs, rule_base: RuleBase) -> RuleBase:
    """Rules are fitted on encoded rows. The model encodes them itself."""
    scaling = rule_base.inputs
    return replace(rule_base, inputs=replace(inputs, low=scaling.low, high=scaling.high, reach=scaling.reach))


@guarded
def fit_rules(data: Dataset, estimator: "TSKEstimator") -> RuleBase:
    """A model that can answer and no more, which is enough for a fold."""
    data, inputs, outputs = _prepare(data, estimator)
    return taking(inputs, estimator._fit_rules(data.encoded(inputs), outputs))


@guarded
def train(data: Dataset, estimator: "TSKEstimator", validation: "CrossValidation | None" = None) -> Trained:
    """The estimator is the recipe. Quality and intervals come from `validation`, or else from its own."""
    all_rows, (data, inputs, outputs) = data, _prepare(data, estimator)
    encoded = data.encoded(inputs)
    folds = [] if validation is None else validation.tasks(all_rows, estimator)
    with started(folds, estimator.n_jobs, encoded.X.nbytes) as results:
        start = perf_counter()
        rule_base = (estimator._fit_rules if folds else estimator._measured_rules)(encoded, outputs)
        seconds = perf_counter() - start
        held_out = None if validation is None else validation.held_out(all_rows, estimator, results)
    card = replace(
        rule_base.card,
        target_names=data.target_names,
        library_version=__version__,
        data_fingerprint=fingerprint(encoded.X, data.y),
    )
    rule_base = with_blanks_judged(replace(taking(inputs, rule_base), card=card), data.telling_blanks)
    if rule_base.is_detector:  # its modes are its familiarity, and it has measured itself to set their limit
        rule_base = with_blanks_as_false_alarms(rule_base, data.X[estimator.suspects_])
        rule_base = with_drift_statistics(rule_base, data.X, sample_rows(encoded.X), data.scheme.rows_are_related)
        return Trained(rule_base, data.scheme, rule_base.card.quality, seconds)

    rule_base = as_on_a_device(rule_base)
    size = summary_size(rule_base, data.front_end)
    rule_base = with_familiarity(rule_base, data.X, data.y, data.scheme, size)
    rule_base = with_importances(rule_base, rule_base.inputs.transform(data.X[sample_rows(encoded.X)]))
    if held_out is not None:
        rule_base = replace(rule_base, outputs=held_out.with_threshold(rule_base.outputs))
    rule_base = with_drift_statistics(rule_base, data.X, sample_rows(encoded.X), data.scheme.rows_are_related)
    if held_out is None:
        return Trained(rule_base, data.scheme, None, seconds)

    quality = held_out.quality(rule_base.outputs) | {name: count for name, count in data.omissions.items() if count}
    rule_base = rule_base.with_held_out(held_out.method, quality, held_out.truth, held_out.answers.model)
    return Trained(covering_its_own_errors(rule_base, data.X, data.y), data.scheme, quality, seconds)
