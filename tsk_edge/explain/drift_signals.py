"""What the drift monitor watches: a number for each row and signal, and what training measured of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tsk_edge.explain.drift_scores import mean_step, persistence_of
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.outputs import CLASS_INDEX, PREDICTION
from tsk_edge.rulebase.profile import Answers, Profile

KINDS = FEATURE, CATEGORY, BLANK, RULE, CLASS, ANSWER, UNFAMILIAR = (
    "feature",
    "category",
    "blank",
    "rule",
    "class",
    "answer",
    "unfamiliar",
)
USUAL_UNFAMILIAR_SHARE = 0.01  # what the limit of novelty aims at
_REACH = 1e9  # rules may stop at the edge of the data, but a shift counts in full
_ORDERED_CELLS = 4_000_000  # of the training rows, from which their order is judged
_NEARLY_RANDOM = 0.75  # of the way from the steps between neighbours to those between rows at random


@dataclass(frozen=True, eq=False)
class Signals:
    """Those of one kind. Each is an amount, which has a training deviation, or else a share from 0 to 1."""

    kind: str
    names: list[str]
    values: Callable[["Rows"], Array]  # rows x signals: an amount's distance from its mean in deviations, or the share
    means: Array  # of training
    deviations: Array | None = None
    full_share: Array | float = 1.0  # what a share of 1 stands for
    features: Array | None = None  # where each follows one feature


class Rows(NamedTuple):
    """Checked rows, in each form that some kind of signal needs."""

    X: Array
    columns: Array  # after any front end
    z: Array

    @classmethod
    def of(cls, rule_base: RuleBase, X: Array) -> "Rows":
        columns = rule_base.columns_of(X)
        return cls(X, columns, rule_base.inputs.transform(columns, _REACH))


def _deviations(profile: Profile, features: Array) -> Array:
    """In scaled units. Each is well above the rounding of the stored mean."""
    rounding = np.spacing(np.abs(profile.feature_means[features]))
    return np.maximum(profile.feature_deviations[features], 8 * rounding).astype(float)


def _standard(profile: Profile, z: Array, features: Array) -> Array:
    return (z[:, features] - profile.feature_means[features].astype(float)) / _deviations(profile, features)


def amount_features(rule_base: RuleBase) -> Array:
    """Those that count, and are neither a category's word nor a flag for blanks."""
    inputs, features = rule_base.inputs, rule_base.features_that_count
    return features[(inputs.is_numeric & ~inputs.is_missing_flag)[features]]


def _of_features(rule_base: RuleBase, profile: Profile) -> Iterator[Signals]:
    inputs, counted = rule_base.inputs, rule_base.features_that_count
    names = [inputs.column_names[column] for column in inputs.sources.tolist()]
    low, widths = inputs.low, inputs.high - inputs.low
    means = low + widths * profile.feature_means.astype(float)

    amounts = amount_features(rule_base)
    yield Signals(
        FEATURE,
        [names[feature] for feature in amounts],
        lambda rows: _standard(profile, rows.z, amounts),
        means[amounts],
        _deviations(profile, amounts) * widths[amounts],
        features=amounts,
    )
    if inputs.levels is not None:
        words = counted[~inputs.is_numeric[counted]]
        yield Signals(
            CATEGORY,
            [f"{names[f]} is {inputs.categories[inputs.sources[f]][inputs.levels[f]]}" for f in words],
            lambda rows: low[words] + widths[words] * rows.z[:, words],
            means[words].clip(0, 1),
            features=words,
        )
    if profile.blank_shares is not None:
        firsts = counted[np.unique(inputs.sources[counted], return_index=True)[1]]  # one for each column
        yield Signals(
            BLANK,
            [names[feature] for feature in firsts],
            lambda rows: inputs.is_missing(rows.columns[:, inputs.sources])[:, firsts],
            profile.blank_shares[firsts].astype(float).clip(0, 1),
        )


def _of_rules(rule_base: RuleBase, mean_firing: Array, peak_firing: Array) -> Signals:
    """As shares of their peaks, since a rule in one of many trees never gets much of the firing."""
    peaks = np.maximum(peak_firing.astype(float), 1 / rule_base.n_rules)
    return Signals(
        RULE,
        [str(rule + 1) for rule in range(rule_base.n_rules)],
        lambda rows: (rule_base.firing(rows.columns) / peaks).clip(0, 1),
        (mean_firing / peaks).clip(0, 1),
        full_share=peaks,
    )


def _answers(rule_base: RuleBase, X: Array) -> dict[tuple[str, str], Array]:
    """For each row, by kind and name: whether it gets each class, and each number in its answer."""
    outputs = rule_base.outputs
    results = outputs.results(rule_base.values(X))
    if CLASS_INDEX in results:
        return {(CLASS, str(label)): results[CLASS_INDEX] == index for index, label in enumerate(outputs.classes)}
    if outputs.each_target:
        return {(ANSWER, name): results[PREDICTION][:, place] for place, name in enumerate(outputs.each_target)}
    return {(ANSWER, outputs.main_result): results[outputs.main_result]}  # a detector's flag is the unfamiliar one


def _of_answers(rule_base: RuleBase, keys: list[tuple[str, str]], answers: Answers, kind: str) -> Signals:
    places = [place for place, key in enumerate(keys) if key[0] == kind]
    names, means = [keys[place][1] for place in places], np.array(answers.means)[places]
    # Narrow weights must not make a constant answer drift.
    deviations = np.maximum(np.array(answers.deviations)[places], 1e-3 * np.min(np.abs(rule_base.outputs.error_unit)))

    def values(rows: Rows) -> Array:
        found = np.column_stack(list(_answers(rule_base, rows.columns).values()))[:, places]
        return found if kind == CLASS else (found - means) / deviations

    if kind == CLASS:
        return Signals(kind, names, values, means.clip(0, 1))
    return Signals(kind, names, values, means, deviations)


def signals_of(rule_base: RuleBase) -> tuple[list[Signals], list[str]]:
    """Those that this model can give, and a sentence on each that it cannot."""
    profile, groups, lacks = rule_base.profile, list[Signals](), list[str]()
    answers = None if profile is None else profile.answers
    on_columns = replace(rule_base, front_end=None)  # a front end is most of the work, and `Rows` has run it
    if profile is None:
        lacks.append("Features are not watched, as the model has no statistics of its training rows.")
    else:
        groups += _of_features(rule_base, profile)
    if rule_base.inputs.fill is not None and (profile is None or profile.blank_shares is None):
        lacks.append("Blanks are not watched, as the model does not say how many its training rows had.")
    if profile is None or profile.mean_firing is None or profile.peak_firing is None:
        lacks.append("Rules are not watched, as the model does not say how they fired in training.")
    else:
        groups.append(_of_rules(on_columns, profile.mean_firing, profile.peak_firing))

    keys = list(_answers(on_columns, np.empty((0, rule_base.inputs.n_columns))))
    if rule_base.card.learning_steps:
        lacks.append("Answers are not watched, as the model has been adapted since training.")
    elif answers is None or len(answers.means) != len(keys):
        lacks.append("Answers are not watched, as the model does not say what they were in training.")
    else:
        groups += [_of_answers(on_columns, keys, answers, kind) for kind in (CLASS, ANSWER)]

    if answers is None and (profile is None or profile.persistence is None):
        lacks.append("Neighbouring rows are taken to be unrelated, as the model does not say otherwise.")
    if answers is None:
        lacks.append(f"The model does not say what share was unfamiliar, so {USUAL_UNFAMILIAR_SHARE:.0%} is assumed.")
    share = np.array([USUAL_UNFAMILIAR_SHARE if answers is None else answers.unfamiliar_share])
    groups.append(Signals(UNFAMILIAR, ["rows"], lambda rows: rule_base.raw_novelty(rows.X)[:, None] > 1, share))
    return [group for group in groups if group.names], lacks


def _rounded(values: Array) -> tuple[float, float]:
    """Their mean and deviation, with the digits that matter, as files must stay small."""
    mean, deviation = float(values.mean(dtype=float)), float(values.std(dtype=float))
    return round(mean, 3 - int(np.floor(np.log10(deviation)))) if deviation else mean, float(f"{deviation:.3g}")


def _with_order(profile: Profile, rule_base: RuleBase, X: Array) -> Profile:
    """With how much neighbouring rows resemble each other."""
    features, amounts = rule_base.features_that_count, amount_features(rule_base)
    X = X[: max(_ORDERED_CELLS // len(features), 2)]
    parts = (rule_base.inputs.transform(X[rows]) for rows in row_chunks(len(X), rule_base.inputs.n_features))
    standard = np.concatenate([_standard(profile, z, features) for z in parts])
    persistence = np.ones(rule_base.inputs.n_features)
    persistence[features] = persistence_of(standard)
    if not len(amounts):
        return replace(profile, persistence=persistence, mixed_step=0.0)
    standard = standard[:, np.isin(features, amounts)]
    in_order = mean_step(standard, persistence[amounts])
    at_random = mean_step(np.random.default_rng(0).permutation(standard), persistence[amounts])
    mixed_step = round(in_order + _NEARLY_RANDOM * (at_random - in_order), 3)
    return replace(profile, persistence=persistence, mixed_step=mixed_step)


def with_drift_statistics(rule_base: RuleBase, X: Array, sample: Array, are_related: bool) -> RuleBase:
    """From the training rows in their order, of which those in `sample` stand for all. There is no front end yet."""
    profile, inputs, some = rule_base.profile, rule_base.inputs, X[sample]
    if profile is None:
        return rule_base
    means, deviations = zip(*map(_rounded, _answers(rule_base, some).values()), strict=True)
    answers = Answers(list(means), list(deviations), round(float(np.mean(rule_base.raw_novelty(some) > 1)), 4))
    blank_shares = None if inputs.fill is None else inputs.is_missing(some[:, inputs.sources]).mean(axis=0)
    profile = replace(profile, answers=answers, blank_shares=blank_shares, persistence=None, mixed_step=None)
    if are_related and len(rule_base.features_that_count) and len(X) > 1:
        profile = _with_order(profile, rule_base, X)
    return replace(rule_base, profile=profile)
