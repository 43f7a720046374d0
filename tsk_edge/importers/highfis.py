"""Rule bases from highFIS's checkpoints (format version 1), without highFIS."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from tsk_edge import limits
from tsk_edge.checkpoint import as_array
from tsk_edge.data.folds import Scheme
from tsk_edge.data.model_input import load_named_rows
from tsk_edge.data.relations import duplicate_groups
from tsk_edge.errors import quote, require
from tsk_edge.estimators.trust import sample_rows, with_familiarity
from tsk_edge.explain.drift_signals import with_drift_statistics
from tsk_edge.explain.importance import with_importances
from tsk_edge.formulas.aggregations import Product
from tsk_edge.formulas.links import Rescale, Softmax, TopUp
from tsk_edge.formulas.memberships import Gaussian, Membership
from tsk_edge.importers.highfis_formulas import FORMULAS, GIVE_LOGITS, check_options, read_set
from tsk_edge.registry import FAMILIES, TASKS
from tsk_edge.rulebase import Antecedents, Card, Classes, Consequents, Inputs, Outputs, RuleBase, Target
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.heads import all_features, by_rule
from tsk_edge.rulebase.outputs.classification import labels_from
from tsk_edge.rulebase.simplify import snap_centres
from tsk_edge.rulebase.storage import reading
from tsk_edge.rulebase.storage.schema import check_type
from tsk_edge.training.network import network_of, scores_and_profile

_BATCH_NORM_EPSILON = 1e-5  # torch's default
_MOST_PER_HEAD = 16  # more rules on the same features are no head, and too many to compare in pairs
_SAME_POINT = 1e-4  # merging rules this close moves no answer in range by as much as 1e-6


def _read_sets(config: Mapping[str, Any], rules: Array, features: Array) -> tuple[Membership, Array, Array]:
    """The membership, and the centres and spreads of each rule's sets on its `features`."""
    by_feature, memberships = list(config.values()), set()
    centres, spreads = np.empty(features.shape), np.empty(features.shape)
    for (rule, place), feature in np.ndenumerate(features):
        stored = by_feature[feature][rules[rule, feature]]
        membership, centres[rule, place], spreads[rule, place] = read_set(stored["type"], stored["params"])
        memberships.add(membership)
    require(len(memberships) == 1, "its sets are of more than one kind")
    return memberships.pop(), centres, spreads


def _one_head(config: Mapping[str, Any], rules: Array, family: str, parameters: Mapping[str, Any]) -> Antecedents:
    n_rules, n_features = rules.shape
    features = all_features(n_features)
    membership, centres, spreads = _read_sets(config, rules, by_rule(features, n_rules))
    return Antecedents.of(*FORMULAS[family](membership, n_features, parameters), features, centres, spreads)


def _mhtsk(config: Mapping[str, Any], rules: Array, state: Mapping[str, Array]) -> Antecedents:
    mask = state["consequent_layer.rule_feature_mask"]
    ignores = [[entry["type"] == "ConstantMF" for entry in entries] for entries in config.values()]
    ignored = np.stack([np.array(flags)[rules[:, feature]] for feature, flags in enumerate(ignores)], axis=1)
    require((mask == ~ignored).all() and np.ptp(mask.sum(axis=1)) == 0, "its rules do not form heads of one size")
    features = np.nonzero(mask)[1].reshape(len(rules), -1)
    membership, centres, spreads = _read_sets(config, rules, features)
    require(membership == Gaussian(), "its sets are not Gaussian")
    head_starts = np.flatnonzero(np.diff(features, axis=0).any(axis=1)) + 1
    per_head = math.gcd(len(rules), *head_starts.tolist())
    if per_head > _MOST_PER_HEAD:
        per_head = 1
    if np.ptp(spreads) == 0:
        by_head = centres.reshape(-1, per_head, features.shape[1])
        centres = snap_centres(by_head, _SAME_POINT * min(1.0, spreads.min() ** 2)).reshape(centres.shape)
        spreads = spreads[:1, :1]
    return Antecedents.of(membership, Product(), features[::per_head], centres, spreads)


def _consequents(state: Mapping[str, Array], antecedents: Antecedents) -> Consequents:
    n_rules, features = antecedents.n_rules, antecedents.rule_features
    dense = state["consequent_layer.weight"]
    dense = dense.reshape(n_rules, -1, dense.shape[-1])
    weights = np.take_along_axis(dense, features[:, None], axis=2).astype(float)
    biases = state["consequent_layer.bias"].reshape(n_rules, -1)
    if "consequent_bn.weight" in state:  # batch norm is linear once trained, so it folds into the terms
        gain, shift, mean, variance = (
            state[f"consequent_bn.{name}"].astype(float)[features][:, None]
            for name in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gain / np.sqrt(variance + _BATCH_NORM_EPSILON)
        weights, biases = weights * gain, biases + (weights * (shift - mean * gain)).sum(axis=2)
    return Consequents(antecedents.features, weights, biases)


def _outputs(family: str, task: str, fitted: Mapping[str, Any]) -> Outputs:
    if task == Target.task:
        return Target(Rescale(0.0, 1.0))
    class_type = np.dtype(fitted["classes_dtype"])
    labels = labels_from(fitted["classes"], "str" if class_type.kind == "U" else class_type.name)
    return Classes(labels, Softmax(1.0) if family in GIVE_LOGITS else TopUp())


def _kept_columns(config: Mapping[str, Any], parameters: Mapping[str, Any], n_columns: int) -> Array:
    """A gated model is stored pruned, and only its sets' names tell which columns are left."""
    if len(config) == n_columns:
        return np.arange(n_columns)
    given = parameters.get("input_configs")
    names = [entry["name"] for entry in given] if given else [f"x{column + 1}" for column in range(n_columns)]
    columns = {name: column for column, name in enumerate(names)}
    return np.array([columns[name] for name in config])


def _check_gates(archive: Mapping[str, Any], state: Mapping[str, Array]) -> None:
    mode = archive["model_init"].get("consequent_mode")
    require(mode in (None, "finetune"), f"its gates still act (consequent_mode={quote(mode)}); let its fit finish")
    require(not state.get("rule_layer.gates_enabled", 0), "its gates still act (gates_enabled); let its fit finish")


_CLASSES = {FAMILIES[family].class_name(task): (family, task) for family in ("mhtsk", *FORMULAS) for task in TASKS}


def _read(archive: Mapping[str, Any], path: object) -> RuleBase:
    """The model as highFIS runs it: on input that is scaled already."""
    name, version = str(archive.get("estimator_class")), archive.get("format_version")
    require(name in _CLASSES, f"{path} holds highFIS's {quote(name)}, a family that this release does not know")
    require(version == "1", f"{path} has highFIS format version {quote(version)}; only version 1 is known")
    family, task = _CLASSES[name]
    with reading(path):
        parameters = dict(archive["estimator_params"])
    check_options(parameters, path)
    with reading(path), np.errstate(all="ignore"):
        fitted, config = archive["fitted_attrs"], archive["model_init"]["input_mfs_config"]
        state = {key: as_array(tensor) for key, tensor in archive["model_state_dict"].items()}
        _check_gates(archive, state)
        listed, n_columns = archive["model_init"]["rules"], fitted["n_features_in"]
        check_type(n_columns, int, "n_features_in")
        check_type(fitted["feature_names_in"], list[str] | None, "feature_names_in")
        limits.enforce(n_columns, limits.FEATURES, "features")
        limits.enforce(len(listed) * len(config), limits.MODEL_NUMBERS, "parameters")
        rules = np.array(listed, np.int64)
        require(rules.shape[1:] == (len(config),) and rules.min() >= 0, "its rules do not match its sets")
        antecedents = (
            _mhtsk(config, rules, state) if family == "mhtsk" else _one_head(config, rules, family, parameters)
        )
        consequents = _consequents(state, antecedents)
        features = _kept_columns(config, parameters, n_columns)[antecedents.features]
        names, low, high = fitted["feature_names_in"], np.zeros(n_columns), np.ones(n_columns)
        return RuleBase(
            Inputs(n_columns, low, high, None if names is None else tuple(names), ranges_known=False),
            replace(antecedents, features=features),
            replace(consequents, features=features),
            _outputs(family, task, fitted),
            Card(family),
        )


def _with_scaling(rule_base: RuleBase, X: Array, names: tuple[str, ...] | None) -> RuleBase:
    """Put MinMaxScaler, as fitted on X, in front. It gives a constant column a range of 1."""
    inputs = Inputs.fit(X, names)
    inputs = replace(inputs, high=np.where(inputs.scale > 0, inputs.high, inputs.low + 1))
    _, profile = scores_and_profile(network_of(rule_base), torch.from_numpy(inputs.transform(X)))
    rule_base = replace(rule_base, inputs=inputs, profile=profile)
    answers = rule_base.outputs.predictions(rule_base.values(X))  # they stand in for the targets
    rule_base = with_familiarity(rule_base, X, answers, Scheme("rows", duplicate_groups(X)))
    rule_base = with_drift_statistics(rule_base, X, sample_rows(X), are_related=False)
    return with_importances(rule_base, inputs.transform(X[sample_rows(X)]))


def import_highfis(archive: Mapping[str, Any], path: object, scale_from: Any, prescaled: bool) -> RuleBase:
    imported = _read(archive, path)
    require(
        (scale_from is not None) != prescaled,
        f"{path} is a highFIS checkpoint, which holds no scaler: give either --scale-from DATA (scale_from=), the "
        "training data that was scaled to [0, 1], or --prescaled (prescaled=True) if inputs arrive as the model "
        "saw them",
    )
    if prescaled:
        return imported
    X, names = load_named_rows(scale_from, imported.inputs)
    require(len(X) > 1, "the data to scale from needs more than one row")
    return _with_scaling(imported, X, names)
