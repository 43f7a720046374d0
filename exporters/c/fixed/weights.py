"""The THEN parts of a forest as integers of 8 or 16 bits.

Only differences between the classes' scores matter, so each is stored less the first, which then needs no numbers.
In 8 bits, each rule has a step of its own, and a feature that varies little within its range may have a coarser one.
Steps are powers of two, and follow from the rounded weights too. So a model shows by itself that it has been rounded.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tsk_edge.exporters.c.forest import forest_in
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array

_WIDE_DEVIATION, _MOST_BOOST = 0.25, 6  # each halving of that deviation doubles a feature's step, up to so often
_HARMLESS = {"classes": 0.06, "values": 0.003}  # a usual error: of a logit, or in the target's ranges
_FEW_BIASES = 40  # a second table would take more room than narrowing so many saves
_EXACT = 0.02  # of a step; float32 moves a weight by less


class IntegerWeights(NamedTuple):
    """A weight stands for 2^(its rule's exponent + its feature's boost). Features count from their middle."""

    weights: Array  # rules x features x equations
    exponents: Array
    boosts: Array
    biases: Array  # rules x equations
    bias_exponent: int
    intercepts: Array  # like biases, but real numbers; see `is_apart`

    @property
    def steps(self) -> Array:
        return 2.0 ** (self.exponents[:, None, None] + self.boosts[:, None])

    @property
    def used_boosts(self) -> Array:
        return self.boosts * self.weights.any(axis=(0, 2))

    @property
    def real_biases(self) -> Array:
        return self.biases * 2.0**self.bias_exponent + self.intercepts

    @property
    def dtype(self) -> str:
        return (self.weights if self.weights.any() else self.biases).dtype.name


def _by_feature(rule_base: RuleBase, weights: Array) -> Array:
    """From rules x outputs x terms to rules x features x outputs."""
    spread = np.zeros((rule_base.n_rules, rule_base.inputs.n_features, weights.shape[1]))
    places = np.arange(rule_base.n_rules)[:, None], rule_base.consequents.rule_features
    np.add.at(spread, places, weights.transpose(0, 2, 1))
    return spread


def _exponent(largest: Array, dtype: type) -> Array:
    """Of the finest step with which the type holds a number."""
    return np.ceil(np.log2(np.maximum(largest, 1e-30) / (np.iinfo(dtype).max + 0.25))).astype(int)


def _is_whole(multiples: Array) -> bool:
    return bool((np.abs(multiples - multiples.round()) < _EXACT).all())


class _Rounding:
    def __init__(self, rule_base: RuleBase) -> None:
        consequents, profile, outputs = rule_base.consequents, rule_base.profile, rule_base.outputs
        self.weights, self.biases = _by_feature(rule_base, consequents.weights), consequents.biases.astype(float)
        if outputs.classes:
            self.weights = self.weights[..., 1:] - self.weights[..., :1]
            self.biases = self.biases[:, 1:] - self.biases[:, :1]
        usual = np.ones(rule_base.inputs.n_features)
        self.means = usual / 2 if profile is None else profile.feature_means.astype(float)
        self.deviations = usual * _WIDE_DEVIATION if profile is None else profile.feature_deviations.astype(float)
        firing = rule_base.mean_firing
        self.firing = np.full(rule_base.n_rules, 1 / rule_base.n_rules) if firing is None else firing
        # A rule for all rows often has a far larger bias than the trees beside it, and would take all of their 8 bits.
        is_conditional = np.asarray(rule_base.antecedents.is_condition.any(axis=1))
        self.is_apart = ~is_conditional[:, None] & (
            np.count_nonzero(is_conditional) * self.biases.shape[1] > _FEW_BIASES
        )
        harmless = _HARMLESS["classes"] / outputs.link.gain if outputs.classes else _HARMLESS["values"]
        # The trees' errors are independent. With more classes, more bytes are at stake.
        self.harmless_variance = harmless**2 * forest_in(rule_base).n_trees * max(1, len(outputs.classes) - 1)

    def variance(self, errors: Array) -> float:
        """Of a tree's score, from errors that are rules x any x equations."""
        return float(self.firing @ (errors**2).sum(axis=1).mean(axis=1))

    def rounded(self, dtype: type, boosts: Array, spare_bits: int = 0) -> IntegerWeights:
        """With biases of 16 bits, or of 8 where that is exact."""
        largest = (np.abs(self.weights).max(axis=2) / 2.0**boosts).max(axis=1)
        exponents = _exponent(largest if dtype == np.int8 else np.full_like(largest, largest.max()), dtype) + spare_bits
        integers = IntegerWeights(self.weights, exponents, boosts, self.biases, 0, self.biases)
        integers = integers._replace(weights=(self.weights / integers.steps).round().astype(dtype))
        narrow = self.with_biases(integers, np.int8)
        return narrow if self.has_exact_biases(narrow) else self.with_biases(integers, np.int16)

    def wanted_biases(self, integers: IntegerWeights) -> Array:
        """They make up for the weights' rounding on the average row."""
        weights = integers.weights * integers.steps
        return self.biases + weights.sum(axis=1) / 2 + self.means @ (self.weights - weights)

    def with_biases(self, integers: IntegerWeights, dtype: type) -> IntegerWeights:
        wanted = self.wanted_biases(integers)
        intercepts, biases = wanted * self.is_apart, wanted * ~self.is_apart
        finest = (integers.exponents + integers.boosts.max())[~self.is_apart[:, 0]].max() - 8  # for float32's sake
        exponent = int(max(_exponent(np.abs(biases).max(), dtype), finest))
        biases = (biases / 2.0**exponent).round().astype(dtype)
        return integers._replace(biases=biases, bias_exponent=exponent, intercepts=intercepts)

    def bias_errors(self, integers: IntegerWeights) -> Array:
        return self.wanted_biases(integers) - integers.real_biases

    def has_exact_biases(self, integers: IntegerWeights) -> bool:
        return bool((np.abs(self.bias_errors(integers)) < _EXACT * 2.0**integers.bias_exponent).all())

    def choices(self) -> list[IntegerWeights]:
        """In 8 bits: without boosts, and with them."""
        boosts = np.log2(_WIDE_DEVIATION / self.deviations.clip(min=1e-9)).clip(0, _MOST_BOOST).astype(int)
        return [self.rounded(np.int8, 0 * boosts), self.rounded(np.int8, boosts)]

    def exact(self) -> IntegerWeights | None:
        return next((each for each in self.choices() if _is_whole(self.weights / each.steps)), None)

    def least_harmful(self) -> IntegerWeights:
        exact = self.exact()
        if exact is not None and self.has_exact_biases(exact):
            return exact
        plain, boosted = choices = self.choices()
        errors = [(self.weights - each.weights * each.steps) * self.deviations[:, None] for each in choices]
        is_plain_enough = self.variance(errors[0]) <= max(self.harmless_variance, 2 * self.variance(errors[1]))
        best = plain if is_plain_enough else boosted
        narrow = self.with_biases(best, np.int8)
        return narrow if self.variance(self.bias_errors(narrow)[:, None]) <= self.harmless_variance else best


def integer_weights(rule_base: RuleBase, in_eight_bits: bool = False, spare_bits: int = 0) -> IntegerWeights:
    """In 8 bits if that is asked for or loses nothing, and else in 16, of which the spare ones stay unused."""
    rounding = _Rounding(rule_base)
    if in_eight_bits:
        return rounding.least_harmful()
    return rounding.exact() or rounding.rounded(np.int16, np.zeros(rule_base.inputs.n_features, int), spare_bits)


def eight_bit(rule_base: RuleBase) -> RuleBase:
    """The model with its THEN parts rounded to what 8-bit code stores. One that is no forest stays as it is."""
    if rule_base.antecedents.forest is None:
        return rule_base
    consequents, integers = rule_base.consequents, integer_weights(rule_base, in_eight_bits=True)
    weights, bias_step = integers.weights * integers.steps, 2.0**integers.bias_exponent
    biases = integers.real_biases - weights.sum(axis=1) / 2
    if rule_base.outputs.classes:  # the first class gets its part back, in whole steps so that float32 loses nothing
        first = (_by_feature(rule_base, consequents.weights[:, :1]) / integers.steps).round() * integers.steps
        weights = np.pad(weights, [(0, 0), (0, 0), (1, 0)]) + first * weights.any(axis=2, keepdims=True)
        biases = np.pad(biases, [(0, 0), (1, 0)]) + (consequents.biases[:, :1] / bias_step).round() * bias_step
    terms = np.zeros(consequents.weights.shape)
    for rule, features in enumerate(consequents.rule_features):
        real = np.flatnonzero(consequents.weights[rule].any(axis=0))
        real = real[np.unique(features[real], return_index=True)[1]]  # a feature may be listed twice
        terms[rule][:, real] = weights[rule, features[real]].T
    return replace(rule_base, consequents=replace(consequents, weights=terms, biases=biases))
