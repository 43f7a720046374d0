"""The last part of a .rules file: what was measured of the model. It counts only while the model is as it was."""

import hashlib
import re
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from tsk_edge.errors import quote, require
from tsk_edge.rule_text.labels import feature_text, json_text
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import Familiarity
from tsk_edge.rulebase.outputs.anomaly import Anomalies
from tsk_edge.rulebase.outputs.intervals import Intervals
from tsk_edge.rulebase.outputs.regression import Regression
from tsk_edge.rulebase.profile import Answers, Profile
from tsk_edge.rulebase.storage.schema import check_metadata

_OF_TRAINING = ("training_rows", "library_version", "data_fingerprint", "outliers", "learning_steps")
_OF_THE_RULES = ("validation", "quality")
_TYPES = ("float16", "float32", "float64", "int64")
_USUAL = (0.5, 0.25, 0)  # a feature's mean, deviation and importance, where it is new
# What is left of a text without its comments, spaces, and the marks that change no answer.
_MEANING = re.compile(
    r'"(?:\\.|[^"\\\n])*"|(#.*|^[ \t]*measured\b.*|\blocked\b|\b(?:rule \d+:|tree \d+))|[^\s\ufeff]', re.I | re.M
)
_ABOUT_INPUTS = re.compile(r"^[ \t]*(?:input\b|set\s+front_end).*", re.I | re.M)
_HEADING = "\n# Leave the rest as it is. What an edit above outdates is dropped when the file is read.\n"
NAMES = (
    "checksums",
    "training",
    "features",
    "novelty",
    "quality",
    "intervals",
    "firing",
    "answers",
    "blanks",
    "order",
    "limit",
)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _checksum(text: str) -> str:
    return _digest("".join(match[0] for match in _MEANING.finditer(text) if not match[1]))


def checksums(text: str) -> dict[str, str]:
    return {"inputs": _checksum("\n".join(_ABOUT_INPUTS.findall(text))), "model": _checksum(text)}


def _short(values: Array) -> Any:
    """As lists, with no more digits than the type holds."""
    return values.astype(str).astype(float).tolist()


def _for_drift(profile: Profile, labels: dict[int, str]) -> dict[str, Any]:
    def by_label(values: Array) -> dict[str, float]:
        return dict(zip(labels.values(), _short(values[list(labels)]), strict=True))

    found: dict[str, Any] = {"answers": profile.answers and asdict(profile.answers)}
    if profile.blank_shares is not None:
        found["blanks"] = by_label(profile.blank_shares)
    if profile.persistence is not None:
        found["order"] = {"mixed_step": profile.mixed_step, "persistence": by_label(profile.persistence)}
    return found


def measurements(rule_base: RuleBase, order: list[int]) -> dict[str, Any]:
    """By name. `order` has the features that the text holds, as it numbers them."""
    card, profile, summary = rule_base.card.metadata(), rule_base.profile, rule_base.familiarity
    labels = {feature: feature_text(rule_base.inputs, feature) for feature in order}
    found: dict[str, Any] = {
        "training": {name: card[name] for name in _OF_TRAINING if card[name] is not None},
        "quality": {name: card[name] for name in _OF_THE_RULES if card[name] is not None},
        "intervals": [[each.coverages.tolist(), each.half_widths.tolist()] for each in rule_base.outputs.all_intervals],
    }
    if profile is not None:
        columns = [_short(profile.feature_means), _short(profile.feature_deviations)]
        columns += [] if profile.importances is None else [profile.importances.tolist()]
        found["features"] = {label: [column[feature] for column in columns] for feature, label in labels.items()}
        found |= _for_drift(profile, labels)
    if profile is not None and profile.mean_firing is not None and profile.peak_firing is not None:
        firing = {"mean": _short(profile.mean_firing), "peak": _short(profile.peak_firing)}
        found["firing"] = firing | {"nonlinearity": profile.nonlinearity}
    if isinstance(rule_base.outputs, Anomalies):  # its modes are the rules above
        found["training"] |= {"target_names": card["target_names"]} if card["target_names"] else {}  # of its labels
        found["limit"] = rule_base.outputs.false_alarms and {"false_alarms": rule_base.outputs.false_alarms}
    elif summary is not None:
        arrays = {name: [values.dtype.name, _short(values)] for name, values in summary.arrays.items()}
        judged = [labels.get(feature) for feature in summary.features.tolist()]
        found["novelty"] = {"range_limit": summary.range_limit, "features": judged, "arrays": arrays}
    return {name: found[name] for name in NAMES if found.get(name)}


def _profile(rule_base: RuleBase, measured: dict[str, Any], is_edited: bool) -> Profile | None:
    if "features" not in measured:
        return None
    given, labels = (
        measured["features"],
        [feature_text(rule_base.inputs, f) for f in range(rule_base.inputs.n_features)],
    )
    width = len(next(iter(given.values()), _USUAL))
    means, deviations, *importances = np.array([given.get(label, _USUAL[:width]) for label in labels], float).T
    profile = Profile(means, deviations)
    if (blanks := measured.get("blanks")) is not None:
        profile = replace(profile, blank_shares=np.array([blanks.get(label, 0) for label in labels], float))
    if (order := measured.get("order")) is not None:
        persistence = np.array([order["persistence"].get(label, 1) for label in labels], float)
        profile = replace(profile, persistence=persistence, mixed_step=float(order["mixed_step"]))
    if is_edited:
        return profile
    profile = replace(profile, importances=importances[0].astype(int) if importances else None)
    if (answers := measured.get("answers")) is not None:
        check_metadata({"answers": answers})
        profile = replace(profile, answers=Answers(**answers))
    if (firing := measured.get("firing")) is None:
        return profile
    return replace(
        profile, mean_firing=firing["mean"], peak_firing=firing["peak"], nonlinearity=float(firing["nonlinearity"])
    )


def _familiarity(rule_base: RuleBase, novelty: dict[str, Any] | None) -> Familiarity | None:
    numbers = {feature_text(rule_base.inputs, feature): feature for feature in range(rule_base.inputs.n_features)}
    if novelty is None or not numbers.keys() >= set(novelty["features"]):
        return None
    arrays = {}
    for name, (dtype, values) in novelty["arrays"].items():
        require(dtype in _TYPES, f"{quote(name)} has an unknown type of number")
        with np.errstate(all="ignore"):  # numbers that overflow are refused
            arrays[name] = np.array(values, float).astype(dtype)
    features, limit = np.array([numbers[label] for label in novelty["features"]]), novelty["range_limit"]
    return Familiarity.from_arrays(features, arrays, None if limit is None else float(limit))


def with_measurements(rule_base: RuleBase, measured: dict[str, Any], text: str) -> tuple[RuleBase, list[str]]:
    """With those that still hold, and a note on any that do not."""
    if not measured:
        return rule_base, []
    is_same = {name: measured["checksums"][name] == checksum for name, checksum in checksums(text).items()}
    kept = {name: measured.get("training", {}).get(name) for name in _OF_TRAINING}
    kept |= {name: measured.get("quality", {}).get(name) for name in _OF_THE_RULES if is_same["model"]}
    kept |= {"target_names": measured.get("training", {}).get("target_names")} if rule_base.is_detector else {}
    check_metadata(kept)
    rule_base, lost = replace(rule_base, card=replace(rule_base.card, **kept)), list[str]()
    if is_same["inputs"]:
        rule_base = replace(rule_base, profile=_profile(rule_base, measured, not is_same["model"]))
    if is_same["inputs"] and not rule_base.is_detector:
        rule_base = replace(rule_base, familiarity=_familiarity(rule_base, measured.get("novelty")))
    if is_same["model"] and "limit" in measured and isinstance(rule_base.outputs, Anomalies):
        false_alarms = float(measured["limit"]["false_alarms"])
        rule_base = replace(rule_base, outputs=replace(rule_base.outputs, false_alarms=false_alarms))
    if is_same["model"] and "intervals" in measured and isinstance(rule_base.outputs, Regression):
        each = [Intervals(np.array(coverages), np.array(widths)) for coverages, widths in measured["intervals"]]
        rule_base = replace(rule_base, outputs=rule_base.outputs.with_each(each))
    if not is_same["model"]:
        lost += [name for name in ("quality", "intervals") if name in measured]
        lost += ["share of false alarms"] * ("limit" in measured)
    if "novelty" in measured and rule_base.familiarity is None:
        lost.append("summary of the training rows")
    advice = "evaluate -o measures anew" if rule_base.is_detector else "evaluate -o and train --start measure anew"
    return rule_base, [f"was edited, so it no longer has its {' or '.join(lost)}; {advice}"] if lost else []


def with_measured_lines(text: str, measured: dict[str, Any]) -> str:
    lines = {"checksums": checksums(text) | {"text": _digest(text)}} | measured
    return text + _HEADING + "".join(f"measured {name} = {json_text(value)}\n" for name, value in lines.items())


def is_as_written(text: str) -> bool:
    """Whether nobody has changed this text since tsk-edge wrote it, not even by a comment."""
    model, _, rest = text.partition(_HEADING)
    return f'"text": "{_digest(model)}"' in rest and all(line.startswith("measured") for line in rest.splitlines())
