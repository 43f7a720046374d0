"""A rule base as JSON-ready metadata and named arrays: what checkpoints and ONNX files both hold."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np

from tsk_edge.errors import TskEdgeError, quote, require
from tsk_edge.formulas.aggregations import Aggregation
from tsk_edge.formulas.logic import Mixed
from tsk_edge.formulas.memberships import Membership
from tsk_edge.rulebase import heads
from tsk_edge.rulebase.antecedents import Antecedents
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.card import Card
from tsk_edge.rulebase.consequents import Consequents
from tsk_edge.rulebase.familiarity import Familiarity
from tsk_edge.rulebase.front_end import storage as front_ends
from tsk_edge.rulebase.inputs import WIDEST_REACH, Inputs
from tsk_edge.rulebase.logic import GENERAL_ARRAYS, GeneralAntecedents
from tsk_edge.rulebase.outputs.anomaly import Anomalies
from tsk_edge.rulebase.outputs.classification import Classes
from tsk_edge.rulebase.outputs.regression import Target, Targets
from tsk_edge.rulebase.premises import Operators
from tsk_edge.rulebase.profile import BY_FEATURE, Answers, Profile
from tsk_edge.rulebase.rule_base import Outputs, RuleBase
from tsk_edge.rulebase.storage.migrations import FORMAT_VERSION, migrate
from tsk_edge.rulebase.storage.schema import check_metadata

_INPUT_STEPS = ("columns", "clip_low", "clip_high", "fill", "unfilled", "blank_weights", "levels")  # each optional
PROFILE_ARRAYS = (*BY_FEATURE, "mean_firing", "peak_firing")


def arrays_of(rule_base: RuleBase) -> dict[str, Array]:
    """Arrays that only say what `restore` assumes without them are left out."""
    inputs, antecedents, consequents = rule_base.inputs, rule_base.antecedents, rule_base.consequents
    arrays = {"low": inputs.low, "high": inputs.high}
    arrays |= {name: getattr(inputs, name) for name in _INPUT_STEPS if getattr(inputs, name) is not None}
    if not heads.reads_all(antecedents.features, inputs.n_features):
        arrays["features"] = antecedents.features
    names = GENERAL_ARRAYS if isinstance(antecedents, GeneralAntecedents) else ("centres", "spreads")
    arrays |= {name: getattr(antecedents, name) for name in names}
    if antecedents.counts.max() > 1:
        arrays["counts"] = antecedents.counts
    if not np.array_equal(consequents.features, antecedents.features):
        arrays["term_features"] = consequents.features
    arrays |= {"weights": consequents.weights, "biases": consequents.biases}
    if rule_base.profile is not None:
        statistics = {name: getattr(rule_base.profile, name) for name in PROFILE_ARRAYS}
        arrays |= {name: values for name, values in statistics.items() if values is not None}
    if rule_base.familiarity is not None:
        arrays |= {f"novelty_{name}": values for name, values in rule_base.familiarity.arrays.items()}
        if not np.array_equal(rule_base.familiarity.features, np.arange(inputs.n_features)):
            arrays["novelty_features"] = rule_base.familiarity.features
    return arrays if rule_base.front_end is None else arrays | front_ends.arrays_of(rule_base.front_end)


def formulas_of(antecedents: Antecedents) -> dict[str, Any]:
    formulas = antecedents.membership.metadata() | antecedents.aggregation.metadata()
    if isinstance(antecedents, GeneralAntecedents):
        formulas |= {"or_operator": antecedents.operators.or_, "is_sum": antecedents.operators.is_sum}
    return formulas


def metadata_of(rule_base: RuleBase) -> dict[str, Any]:
    inputs, profile = rule_base.inputs, rule_base.profile
    return {
        "format_version": FORMAT_VERSION,
        **rule_base.card.metadata(),
        **({} if rule_base.front_end is None else {"front_end": front_ends.metadata_of(rule_base.front_end)}),
        "n_columns": inputs.n_columns,
        "feature_names": inputs.names,
        "categories": [[column, list(words.items())] for column, words in sorted(inputs.categories.items())],
        "missing_markers": inputs.markers,
        "ranges_known": inputs.ranges_known,
        "reach": inputs.reach,
        "scaled_in_float32": inputs.scaled_in_float32,
        **({"left_out_columns": inputs.left_out} if inputs.left_out else {}),
        **formulas_of(rule_base.antecedents),
        **rule_base.outputs.metadata(),
        "nonlinearity": None if profile is None else profile.nonlinearity,
        **({} if profile is None or profile.answers is None else {"answers": asdict(profile.answers)}),
        **({} if profile is None or profile.mixed_step is None else {"mixed_step": profile.mixed_step}),
        "range_limit": None if rule_base.familiarity is None else rule_base.familiarity.range_limit,
    }


def check_version(version: object, source: object) -> None:
    if type(version) is not int or version < 1:
        raise TskEdgeError(f"{source} is damaged: it has no valid format version")
    require(
        version <= FORMAT_VERSION,
        f"{source} has format version {version}, and this release reads up to {FORMAT_VERSION}; upgrade tsk-edge",
    )


@contextmanager
def reading(source: object) -> Iterator[None]:
    """Blame the file for whatever goes wrong while its contents are put together."""
    try:
        yield
    except KeyError as error:
        raise TskEdgeError(f"{source} is not a valid model: {quote(error.args[0])} is missing") from None
    except (ValueError, TypeError, IndexError, AttributeError, ArithmeticError, RuntimeError) as error:
        raise TskEdgeError(f"{source} is not a valid model: {error}") from None


def _inputs(metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> Inputs:
    names = metadata["feature_names"]
    steps: dict[str, Any] = {name: arrays.get(name) for name in _INPUT_STEPS}
    return Inputs(
        metadata["n_columns"],
        arrays["low"],
        arrays["high"],
        names=None if names is None else tuple(names),
        scaled_in_float32=metadata["scaled_in_float32"],
        markers=tuple(metadata["missing_markers"]),
        categories={column: dict(words) for column, words in metadata["categories"]},
        ranges_known=metadata["ranges_known"],
        reach=metadata.get("reach", WIDEST_REACH),
        left_out=tuple(metadata.get("left_out_columns", ())),
        **steps,
    )


def _outputs(metadata: Mapping[str, Any]) -> Outputs:
    tasks: dict[str, type[Outputs]] = {Classes.task: Classes, Target.task: Targets if "targets" in metadata else Target}
    tasks[Anomalies.task] = Anomalies
    require(metadata["task"] in tasks, f"this release has no task {quote(metadata['task'])}; upgrade tsk-edge")
    return tasks[metadata["task"]].from_metadata(metadata)


def _held_as(values: Array) -> str:
    return "float64" if values.dtype == np.float64 else "float32"


def _antecedents(metadata: Mapping[str, Any], arrays: Mapping[str, Array], features: Array) -> Antecedents:
    if metadata["membership"] == Mixed.kind:
        return GeneralAntecedents(
            features=features,
            dtype=_held_as(arrays["points"]),
            operators=Operators(metadata["aggregation"], metadata["or_operator"], metadata["is_sum"]),
            **{name: arrays[name] for name in GENERAL_ARRAYS},
        )
    return Antecedents(
        Membership.from_metadata(metadata),
        Aggregation.from_metadata(metadata),
        features,
        centres=arrays["centres"],
        spreads=arrays["spreads"],
        counts=arrays.get("counts", np.ones(len(arrays["centres"]), int)),
        dtype=_held_as(arrays["centres"]),
    )


def restore(metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> RuleBase:
    """From what any format version stored."""
    metadata, arrays = migrate(metadata, arrays)
    check_metadata(metadata)
    card, inputs = Card.from_metadata(metadata), _inputs(metadata, arrays)
    antecedents = _antecedents(metadata, arrays, arrays.get("features", heads.all_features(inputs.n_features)))
    weights = arrays["weights"]
    if "weight_steps" in arrays:  # int8 or float16 weights count in steps
        weights = weights.astype(np.float32) * arrays["weight_steps"]
    consequents = Consequents(
        arrays.get("term_features", antecedents.features), weights, arrays["biases"], _held_as(weights)
    )
    outputs = _outputs(metadata)
    profile = None
    if "feature_means" in arrays:
        statistics: dict[str, Any] = {name: arrays.get(name) for name in PROFILE_ARRAYS}
        statistics["answers"] = Answers(**metadata["answers"]) if "answers" in metadata else None
        profile = Profile(**statistics, nonlinearity=metadata["nonlinearity"], mixed_step=metadata.get("mixed_step"))
    summary = None
    if "novelty_centres" in arrays:
        parts = {name.removeprefix("novelty_"): arrays[name] for name in arrays if name.startswith("novelty_")}
        judged = parts.get("features", np.arange(inputs.n_features))
        summary = Familiarity.from_arrays(judged, parts, metadata["range_limit"])
    front_end = front_ends.restore(metadata["front_end"], arrays) if "front_end" in metadata else None
    return RuleBase(inputs, antecedents, consequents, outputs, card, profile, summary, front_end)
