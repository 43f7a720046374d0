"""A rule base whose inputs are a Pipeline's raw columns, and the check that they give what the Pipeline gives."""

from dataclasses import replace
from typing import Any

import numpy as np

from tsk_edge.errors import TskEdgeError, quote, require, without_warnings
from tsk_edge.importers.steps import UNBOUNDED, Folding, Steps, Trace, check_foldable
from tsk_edge.rulebase import Inputs, RuleBase
from tsk_edge.rulebase.arrays import Array, float32_resolves
from tsk_edge.rulebase.rows import as_matrix
from tsk_edge.runtimes.probes import raw_rows


def _through_own_steps(trace: Trace, own: Inputs, folding: Folding) -> Trace:
    """The final estimator may fill holes too, and spread out the words that reach it."""
    require(len(trace.columns) == own.n_columns, "the Pipeline's steps and its estimator differ in their columns")
    is_fresh = own.clip_low is None and not own.markers and len(np.unique(own.sources)) == own.n_columns
    require(is_fresh, "the final estimator has steps folded into it already; fit the Pipeline first")
    for place, category in own.categories.items():
        codes, words = list(category), list(category.values())
        trace.fill[place] = folding.add_category(trace.select([place]), codes, words, words, "the estimator")
    trace = trace.select(own.sources)
    if own.fill is not None:
        trace.fill_with(own.fill.tolist())
    if own.levels is not None:
        trace.levels = np.where(own.is_numeric, trace.levels, own.levels)
    return trace


def _spare_words(trace: Trace, folding: Folding) -> Trace:
    """An export knows a category's codes by their features. So those that no rule reads get one too."""
    pairs = [(c, level) for c, level in zip(trace.columns.tolist(), trace.levels.tolist(), strict=True) if level >= 0]
    require(len(set(pairs)) == len(pairs), "the Pipeline encodes a column a second time")
    spare = sorted({(column, code) for column, words in folding.categories.items() for code in words} - set(pairs))
    extra = Trace.of_raw(np.array([column for column, _ in spare], int))
    for place, (column, code) in enumerate(spare):
        others = trace.select((trace.columns == column) & (trace.levels >= 0))
        extra.levels[place] = code
        extra.fill[place] = others.fill[0] if len(others.fill) else next(iter(folding.categories[column]))
    return extra


def _with_spare_features(rule_base: RuleBase, inputs: Inputs) -> RuleBase:
    """The spare words share the rows that their category's other words leave."""
    profile, n_own = rule_base.profile, rule_base.inputs.n_features
    if profile is not None and inputs.n_features > n_own:
        own, spare = inputs.sources[:n_own], inputs.sources[n_own:]
        taken = np.bincount(own, profile.feature_means * ~inputs.is_numeric[:n_own], inputs.n_columns)
        shares = (1 - taken[spare]).clip(0, 1) / np.bincount(spare)[spare]
        sibling_of_column = np.zeros(inputs.n_columns, int)
        sibling_of_column[own] = np.arange(n_own)
        profile = replace(
            profile.with_features(np.append(np.arange(n_own), sibling_of_column[spare])),
            feature_means=np.append(profile.feature_means, shares),
            feature_deviations=np.append(profile.feature_deviations, np.sqrt(shares * (1 - shares))),
            importances=None if profile.importances is None else np.pad(profile.importances, (0, len(spare))),
        )
    return replace(rule_base, inputs=inputs, profile=profile)


def _inputs_of(trace: Trace, own: Inputs, folding: Folding, n_columns: int, names: tuple[str, ...] | None) -> Inputs:
    spare = _spare_words(trace, folding)
    low = np.append(trace.to_raw(own.low), np.zeros(len(spare.columns)))
    high = np.append(trace.to_raw(own.high), np.ones(len(spare.columns)))
    trace = Trace.side_by_side([trace, spare])
    clips, filled = (trace.clip_low > -UNBOUNDED).any(), trace.is_filled
    fills = filled[: own.n_features].any()
    is_in_order = np.array_equal(trace.columns, np.arange(n_columns)) and not (
        folding.categories or folding.splits_columns
    )
    return Inputs(
        n_columns,
        low,
        high,
        names=names,
        columns=None if is_in_order else trace.columns,
        markers=folding.markers,
        clip_low=trace.clip_low if clips else None,
        clip_high=trace.clip_high if clips else None,
        fill=np.where(filled, trace.fill, 0).astype(float) if fills else None,
        unfilled=(~filled).astype(int) if fills and not filled.all() else None,
        levels=trace.levels if folding.categories else None,
        categories=folding.categories,
        reach=own.reach,
        scaled_in_float32=own.scaled_in_float32 and np.array_equal(high[: own.n_features], own.high),
    )


def _without_dropped_columns(inputs: Inputs) -> Inputs:
    """What a ColumnTransformer drops may be names or dates. Named input can still hold them, as it can any others."""
    if inputs.names is None:
        return inputs
    kept, columns = np.unique(inputs.sources, return_inverse=True)
    categories = {place: inputs.categories[c] for place, c in enumerate(kept.tolist()) if c in inputs.categories}
    names = tuple(inputs.names[column] for column in kept)
    return replace(inputs, n_columns=len(kept), names=names, columns=columns, categories=categories)


def _as_the_pipeline_takes(X: Array, inputs: Inputs, folding: Folding) -> Any:
    if not (folding.categories or folding.splits_columns):
        return X.copy()
    cells = X.astype(object)
    for column, values in folding.values.items():
        cells[:, column] = [values[int(code)] for code in X[:, column]]
    if inputs.names is None:
        return cells
    from pandas import DataFrame

    return DataFrame(cells, columns=inputs.names).infer_objects()


def _check(steps: Steps, own: Inputs, inputs: Inputs, folding: Folding, was_float32: bool) -> None:
    """Refuse a Pipeline whose own rounding shapes its answers, as no export can repeat that."""

    def column(feature: Any) -> str:
        return quote(inputs.column_names[inputs.sources[feature]])

    if was_float32 and folding.computes and not inputs.fits_float32:
        raise TskEdgeError(
            f"the Pipeline computed in float32, whose rounding is large beside the range of column "
            f"{column(float32_resolves(inputs.low, inputs.high).argmin())}; fit it on float64 data, or drop that column"
        )
    n_rows = max([8, *map(len, inputs.categories.values())])
    X = raw_rows(inputs, np.random.RandomState(0).random_sample((n_rows, inputs.n_features)))
    rows = _as_the_pipeline_takes(X, inputs, folding)
    with without_warnings():  # the probes may have no column names
        for _, step in steps:
            rows = step.transform(rows)
    theirs = own.transform(as_matrix(rows.toarray() if hasattr(rows, "toarray") else np.asarray(rows), own))
    n_own = own.n_features
    noise = (own.scale > 0) & (inputs.high - inputs.low <= 1e-12 * np.abs(inputs.high))[:n_own]
    wrong = (noise | ~(np.abs(theirs - inputs.transform(X)[:, :n_own]) < 1e-3).all(axis=0)) & ~own.is_ignored
    require(
        not wrong.any(),
        f"the Pipeline's steps cannot be repeated exactly on column {column(wrong.argmax())}; "
        "if it is constant but for rounding, drop it",
    )


def with_steps(rule_base: RuleBase, steps: Steps, was_float32: bool, is_first: bool) -> RuleBase:
    require(rule_base.front_end is None, "the final estimator has steps folded into it already; fit the Pipeline first")
    check_foldable(*steps[0])
    own, first, folding = rule_base.inputs, steps[0][1], Folding()
    n_columns, names = int(first.n_features_in_), getattr(first, "feature_names_in_", None)
    trace = _through_own_steps(folding.follow(steps, Trace.of_raw(np.arange(n_columns))), own, folding)
    inputs = _inputs_of(trace, own, folding, n_columns, None if names is None else tuple(map(str, names)))
    _check(steps, own, inputs, folding, was_float32)
    if folding.splits_columns and is_first:
        inputs = _without_dropped_columns(inputs)
    return _with_spare_features(rule_base, inputs).with_blank_weights(own.features_with_telling_blanks)
