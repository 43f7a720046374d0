"""Folds a scikit-learn Pipeline's steps into its final estimator's input transform."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.feature_selection import VarianceThreshold
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

from tsk_edge.checkpoint import Checkpoint
from tsk_edge.errors import TskEdgeError, quote, require
from tsk_edge.estimators.frames import Selection
from tsk_edge.importers.folded_inputs import with_steps
from tsk_edge.importers.front_end import split_steps, with_front_end
from tsk_edge.importers.steps import steps_of
from tsk_edge.rulebase import Classes
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.monotone import signs_of, with_signs
from tsk_edge.rulebase.outputs import Threshold

_THRESHOLD_CLASSIFIERS = FixedThresholdClassifier, TunedThresholdClassifierCV


def _threshold_of(wrapper: Any, labels: Array) -> Threshold:
    """Our classifiers have no decision_function, so the wrapper's threshold is a probability."""
    if isinstance(wrapper, TunedThresholdClassifierCV):
        probability, positive = wrapper.best_threshold_, wrapper._curve_scorer._get_pos_label()
    else:
        probability, positive = 0.5 if wrapper.threshold == "auto" else wrapper.threshold, wrapper.pos_label
    require(len(labels) == 2, f"{type(wrapper).__name__} is for two classes")
    require(positive is None or positive in labels.tolist(), f"pos_label, {quote(positive)}, is not one of the classes")
    return Threshold(1 if positive is None else labels.tolist().index(positive), float(probability))


def _selector(is_used: Array) -> VarianceThreshold:
    """A step that keeps these columns, which are the only ones that vary in the two rows that it is fitted on."""
    return VarianceThreshold().fit([np.zeros(len(is_used)), is_used])


def fold_pipeline(model: Any) -> Checkpoint:
    """Its rule base answers as `model` does on raw input."""
    *steps, (_, estimator) = steps_of(model)
    wrapper = estimator if isinstance(estimator, _THRESHOLD_CLASSIFIERS) else None
    if wrapper is not None:
        is_fitted = isinstance(wrapper, FixedThresholdClassifier) or hasattr(wrapper, "best_threshold_")
        require(is_fitted, f"this {type(wrapper).__name__} is not fitted; call fit first")
        *inner_steps, (_, estimator) = steps_of(getattr(wrapper, "estimator_", wrapper.estimator))
        steps += inner_steps
    if not hasattr(estimator, "_checkpoint"):
        raise TskEdgeError(
            "expected a tsk-edge model, or a Pipeline, refitted search or threshold classifier of one; "
            f"got {type(estimator).__name__}"
        )
    checkpoint = estimator._checkpoint()
    rule_base = checkpoint.rule_base
    if steps and (is_used := getattr(estimator, "_selection", Selection()).is_used) is not None:
        steps.append(("roles", _selector(is_used)))
    front_steps, steps = split_steps(steps)
    if steps:
        was_float32 = getattr(estimator, "training_dtype_", None) == np.float32  # a rule base has none
        rule_base = with_steps(rule_base, steps, was_float32, is_first=not front_steps)
    if front_steps:
        rule_base = with_front_end(rule_base, front_steps)
    if wrapper is not None and isinstance(rule_base.outputs, Classes):
        threshold = _threshold_of(wrapper, rule_base.outputs.labels)
        outputs = replace(rule_base.outputs, threshold=threshold, positive=threshold.class_index)
        rule_base = replace(rule_base, outputs=outputs, card=replace(rule_base.card, validation=None, quality=None))
        rule_base = replace(rule_base, profile=rule_base.profile and replace(rule_base.profile, answers=None))
    if rule_base.card.monotone and rule_base is not checkpoint.rule_base:
        rule_base = with_signs(rule_base, signs_of(checkpoint.rule_base))
    return replace(checkpoint, rule_base=rule_base)
