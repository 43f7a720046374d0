"""Rule bases from highFIS's AYATSK and MHTSK checkpoints (format version 1), without highFIS."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from tsk_edge import limits
from tsk_edge.checkpoint import as_array
from tsk_edge.errors import quote, require
from tsk_edge.rulebase import Antecedents, Classes, Heads, Inputs, RuleBase, Target, Yager
from tsk_edge.rulebase.antecedents import yager_lambda
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.simplify import snap_centres
from tsk_edge.rulebase.storage import labels_from, reading
from tsk_edge.training.network import network_of, survey

_SUPPORTED = ("AYATSKClassifier", "AYATSKRegressor", "MHTSKClassifier", "MHTSKRegressor")
_BATCH_NORM_EPSILON = 1e-5  # torch's default
_SAME_POINT = 1e-4  # merging rules this close moves no answer in range by as much as 1e-6


def _sets(config: Mapping[str, Any], rules: Array, features: Array) -> tuple[Array, Array, set[float | None]]:
    """The centres and spreads of each rule's sets on its `features`, and their K (None for Gaussian sets)."""
    by_feature = list(config.values())
    centres, spreads, kinds = np.empty(features.shape), np.empty(features.shape), set[float | None]()
    for (rule, place), feature in np.ndenumerate(features):
        chosen = by_feature[feature][rules[rule, feature]]
        kind, parameters = chosen["type"], chosen["params"]
        require(kind in ("GaussianMF", "CompositeExponentialMF"), f"it has sets of type {quote(kind)}")
        gaussian = kind == "GaussianMF"
        centres[rule, place], spreads[rule, place] = parameters["mean" if gaussian else "center"], parameters["sigma"]
        kinds.add(None if gaussian else float(parameters["k"]))
    return centres, spreads, kinds


def _yager(config: Mapping[str, Any], rules: Array) -> Yager:
    centres, spreads, kinds = _sets(config, rules, np.broadcast_to(np.arange(rules.shape[1]), rules.shape))
    require(len(kinds) == 1, "its sets are of more than one kind")
    k = kinds.pop()
    return Yager(centres, spreads, np.ones(len(rules), int), k, yager_lambda(rules.shape[1], 1 / (k or math.e)))


def _heads(config: Mapping[str, Any], rules: Array, mask: Array) -> Heads:
    ignores = [[entry["type"] == "ConstantMF" for entry in entries] for entries in config.values()]
    ignored = np.stack([np.array(flags)[rules[:, feature]] for feature, flags in enumerate(ignores)], axis=1)
    require((mask == ~ignored).all() and np.ptp(mask.sum(axis=1)) == 0, "its rules do not form heads of one size")
    features = np.nonzero(mask)[1].reshape(len(rules), -1)
    centres, spreads, kinds = _sets(config, rules, features)
    require(kinds == {None}, "its sets are not Gaussian")
    starts = np.flatnonzero(np.diff(features, axis=0).any(axis=1)) + 1
    per_head = math.gcd(len(rules), *starts.tolist())
    per_head = per_head if per_head <= 16 else 1
    shape = (-1, per_head, features.shape[1])
    centres, spreads = centres.reshape(shape), spreads.reshape(shape)
    if np.ptp(spreads) == 0:
        centres, spreads = snap_centres(centres, _SAME_POINT * min(1.0, spreads.min() ** 2)), spreads[:1, :1, :1]
    return Heads(features[::per_head], centres, spreads, np.ones(centres.shape[:2], int))


def _consequents(state: Mapping[str, Array], features: Array) -> tuple[Array, Array]:
    n_rules = len(features)
    weights = state["consequent_layer.weight"]
    weights = np.take_along_axis(weights.reshape(n_rules, -1, weights.shape[-1]), features[:, None], axis=2).astype(
        float
    )
    biases = state["consequent_layer.bias"].reshape(n_rules, -1)
    if "consequent_bn.weight" not in state:
        return weights, biases
    gain, shift, mean, variance = (
        state[f"consequent_bn.{name}"].astype(float)[features][:, None]
        for name in ("weight", "bias", "running_mean", "running_var")
    )
    gain = gain / np.sqrt(variance + _BATCH_NORM_EPSILON)
    return weights * gain, biases + (weights * (shift - mean * gain)).sum(axis=2)


def read_highfis(checkpoint: Mapping[str, Any], path: object) -> RuleBase:
    """The model as highFIS runs it: on input that is scaled already."""
    name, version = checkpoint.get("estimator_class"), checkpoint.get("format_version")
    require(
        name in _SUPPORTED, f"{path} holds highFIS's {quote(name)}; only its AYATSK and MHTSK models can be exported"
    )
    require(version == "1", f"{path} has highFIS format version {quote(version)}; only version 1 is known")
    with reading(path), np.errstate(all="ignore"):
        fitted, config = checkpoint["fitted_attrs"], checkpoint["model_init"]["input_mfs_config"]
        state = {key: as_array(tensor) for key, tensor in checkpoint["model_state_dict"].items()}
        listed, n_features = checkpoint["model_init"]["rules"], len(config)
        limits.enforce(len(listed) * n_features, limits.MODEL_NUMBERS, "parameters")
        rules = np.array(listed, np.int64)
        require(rules.shape[1:] == (n_features,) and rules.min() >= 0, "its rules do not match its sets")
        antecedents: Antecedents = (
            _yager(config, rules)
            if str(name).startswith("AYATSK")
            else _heads(config, rules, state["consequent_layer.rule_feature_mask"])
        )
        output: Classes | Target = Target(0.0, 1.0)
        if str(name).endswith("Classifier"):
            class_type = np.dtype(fitted["classes_dtype"])
            output = Classes(labels_from(fitted["classes"], "str" if class_type.kind == "U" else class_type.name), None)
        names = fitted["feature_names_in"]
        unit = np.zeros(n_features), np.ones(n_features)
        inputs = Inputs(n_features, *unit, None if names is None else tuple(names), ranges_known=False)
        return RuleBase(inputs, antecedents, *_consequents(state, antecedents.rule_features), output)


def with_scaling(model: RuleBase, X: Array, names: tuple[str, ...] | None) -> RuleBase:
    """Put MinMaxScaler, as fitted on X, in front. It gives a constant column a range of 1."""
    inputs = Inputs.fit(X, names)
    inputs = replace(inputs, high=np.where(inputs.scale > 0, inputs.high, inputs.low + 1))
    _, profile = survey(network_of(model), torch.from_numpy(inputs.transform(X)))
    return replace(model, inputs=inputs, profile=profile)
