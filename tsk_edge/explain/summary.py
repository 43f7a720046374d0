"""A model's facts on one screen."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from tsk_edge.explain.quality import quality_entries, row_noun, verdict
from tsk_edge.formulas.formula import Formula
from tsk_edge.guards import guarded
from tsk_edge.registry import ORIGINS
from tsk_edge.rule_text.ranges import Ranges, was_constant
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end import storage as front_ends
from tsk_edge.rulebase.logic import N_POINTS, GeneralAntecedents
from tsk_edge.rulebase.monotone import WORDS
from tsk_edge.rulebase.outputs.classification import Classes
from tsk_edge.rulebase.storage import formulas_of
from tsk_edge.wording import aligned, counted, number_text, share_text, size_text

MOST_LISTED = 15
IN_EFFECT_LINEAR = 0.2  # of the scores' deviation: a linear model then has 96% of their variance
NEVER_FIRES = 0.01  # of an even share


def _some(texts: list[str]) -> str:
    listed = ", ".join(texts[:MOST_LISTED])
    return listed if len(texts) <= MOST_LISTED else f"{listed} and {len(texts) - MOST_LISTED:,} more"


def front_end_text(front_end: FrontEnd) -> str:
    framing, n_columns = front_end.framing, front_end.channels.n_columns
    if framing is None:
        return counted(n_columns, "column")
    if framing.takes_clips:
        shortest = front_end.slices.frame.length
        rows = f"clips of {shortest:,} samples or more, usually {framing.length:,}"
    else:
        rows = f"windows of {framing.length:,} samples, one every {framing.hop:,}"
    return f"{rows}, of {counted(n_columns, 'channel')}"


def _trigger_text(front_end: FrontEnd) -> str | None:
    if front_end.framing is None or (trigger := front_end.framing.trigger) is None:
        return None
    n_samples, rate = (
        np.array([trigger.pause, trigger.most_frames - trigger.pause]) * front_end.slices.hop,
        front_end.framing.rate,
    )
    pause, longest = (f"{count / rate:.2g} s" if rate else f"{count:,} samples" for count in n_samples)
    return f"an event ends after {pause} of quiet, and may last for {longest}"


def telling_blanks_text(rule_base: RuleBase) -> str | None:
    inputs = rule_base.inputs
    names = [inputs.column_names[column] for column in np.unique(inputs.sources[inputs.features_with_telling_blanks])]
    if not names:
        return None
    return (
        f"blanks in {_some(names)} go with the target, which filling hides, so rows with one are flagged as unfamiliar"
    )


def _monotone_text(rule_base: RuleBase) -> str:
    effects = _some([f"{WORDS[sign]} in {name}" for name, sign in (rule_base.card.monotone or {}).items()])
    outputs = rule_base.outputs
    if effects and isinstance(outputs, Classes) and outputs.event is not None:
        return f"the probability of {outputs.classes[outputs.event]} is {effects}"
    return effects


def _count_parameters(rule_base: RuleBase) -> int:
    """The rules of a tree share their ramps, and their arrays are padded."""
    antecedents, consequents = rule_base.antecedents, rule_base.consequents
    if isinstance(antecedents, GeneralAntecedents):
        in_sets = sum(n_points * antecedents.has_shape(shape).sum() for shape, n_points in N_POINTS.items())
    elif antecedents.forest is not None:
        in_sets = 2 * len(antecedents.forest.centres)
    else:
        return antecedents.centres.size + antecedents.spreads.size + consequents.weights.size + consequents.biases.size
    return int(in_sets + np.count_nonzero(consequents.weights) + np.count_nonzero(consequents.biases))


def _formula_text(formula: Formula) -> str:
    parameters = " and ".join(f"{name} {value:.4g}" for name, value in formula.parameters().items())
    text = f"{formula.kind}, with {parameters}" if parameters else formula.kind
    return text.replace("_", " ")


def diagnose(rule_base: RuleBase) -> dict[str, str]:
    """Where a model whose coinciding rules are merged is less of a rule system than it looks, by kind of finding."""
    findings, family = {}, ORIGINS[rule_base.card.family]
    counts = rule_base.antecedents.counts
    if counts.sum() > rule_base.n_rules:
        findings["coinciding_rules"] = (
            f"Only {rule_base.n_rules:,} of {counts.sum():,} rules are distinct: the others' centres lie on the same "
            f"points. They are shown and exported merged. To keep them apart, try {family.to_separate_rules}."
        )
    # A model that chose its own size was validated as it is, and has no setting to advise.
    profile = rule_base.profile
    if profile is None or profile.peak_firing is None or profile.nonlinearity is None or family.chooses_its_size:
        return findings
    if idle := int((profile.peak_firing < NEVER_FIRES / rule_base.n_rules).sum()):
        findings["idle_rules"] = (
            f"{counted(idle, 'rule')} of {rule_base.n_rules:,} never fired on the training rows, so training says "
            f"little about them. Try {family.to_widen_sets}."
        )
    if profile.nonlinearity < IN_EFFECT_LINEAR:
        advice = family.to_specialise_rules if counts.sum() > 1 else "a larger n_mfs"
        findings["in_effect_linear"] = (
            f"The model is in effect linear: with every rule's share fixed at its mean, the scores would move by "
            f"{profile.nonlinearity:.1%} of their spread. Read the THEN parts, not the IF parts. "
            f"For rules that specialise, try {advice}; accuracy need not rise."
        )
    return findings


@dataclass(frozen=True, repr=False)
class Summary:
    rule_base: RuleBase
    history: dict[str, list[float]] | None = None
    file_bytes: int | None = None

    def _rules_data(self) -> dict[str, Any]:
        antecedents = self.rule_base.antecedents
        return {
            "conditions_per_rule": int(antecedents.is_condition.sum(axis=1).max()),
            **formulas_of(antecedents),
            "parameters": _count_parameters(self.rule_base),
        }

    @guarded
    def as_data(self) -> dict[str, Any]:
        rule_base = self.rule_base
        inputs, antecedents, outputs = rule_base.inputs, rule_base.antecedents, rule_base.outputs
        raw, numeric = rule_base.raw_inputs, np.flatnonzero(inputs.is_numeric & inputs.ranges_known)
        low, high = np.where(was_constant(rule_base), (inputs.low + inputs.high) / 2, [inputs.low, inputs.high])
        return {
            "family": rule_base.card.family,
            "task": outputs.task,
            "card": rule_base.card.metadata(),
            "threshold": outputs.metadata().get("threshold"),
            "intervals": outputs.metadata().get("intervals"),
            "targets": outputs.metadata().get("targets"),
            "novelty": "ranges" if rule_base.familiarity is None else "summary",
            "front_end": None if rule_base.front_end is None else front_ends.metadata_of(rule_base.front_end),
            "features_seen": inputs.n_columns,
            "features_used": inputs.n_columns - len(inputs.unread),
            "unread_columns": [raw.column_names[column] for column in sorted(raw.unread)],
            "classes": outputs.classes or None,
            "rules": int(antecedents.counts.sum()),
            "distinct_rules": rule_base.n_rules,
            "trees": antecedents.forest and antecedents.forest.n_trees,
            **self._rules_data(),
            "file_bytes": self.file_bytes,
            "fills_missing": inputs.fill is not None,
            "ranges": {inputs.column_names[inputs.sources[f]]: [float(low[f]), float(high[f])] for f in numeric},
            "categories": {inputs.column_names[column]: words for column, words in inputs.categories.items()},
            "nonlinearity": rule_base.profile.nonlinearity if rule_base.profile and not rule_base.is_detector else None,
            "diagnostics": diagnose(rule_base),
            "history": self.history,
        }

    def card(self) -> list[tuple[str, str]]:
        card, outputs = self.rule_base.card, self.rule_base.outputs
        limits = {"bytes of flash": card.max_flash, "bytes of RAM": card.max_ram, "instructions": card.max_instructions}
        budgets = [f"{limit:,} {unit}" for unit, limit in limits.items() if limit]
        entries = {
            "predicts": None if self.rule_base.is_detector else card.target,
            **outputs.card_entries,
            "trained on": card.training_rows and counted(card.training_rows, "row"),
            "outliers": card.outliers and f"{counted(card.outliers, 'lone cell')}, outside the ranges below",
            "data fingerprint": card.data_fingerprint,
            "trained by": card.library_version and f"tsk-edge {card.library_version}",
            "trained to fit": budgets and f"{' and '.join(budgets)}, in fixed point",
            "monotone": _monotone_text(self.rule_base),
            "adapted since": card.learning_steps and f"in {counted(card.learning_steps, 'step')}",
            "quality from": card.validation or "not measured",
        }
        return [(name, str(text)) for name, text in entries.items() if text]

    def _rules_entries(self, data: dict[str, Any]) -> dict[str, str]:
        antecedents = self.rule_base.antecedents
        conditions = f"{data['conditions_per_rule']:,} in each rule"
        if not antecedents.is_condition.all():
            conditions = f"up to {conditions}" if antecedents.is_condition.any() else "none"
        entries = {
            "rules": f"{data['rules']:,} ({data['distinct_rules']:,} distinct)",
            **({"trees": f"{data['trees']:,}, whose answers add up"} if (data["trees"] or 0) > 1 else {}),
            "conditions": conditions,
            "membership": _formula_text(antecedents.membership),
            "aggregation": _formula_text(antecedents.aggregation),
            "parameters": f"{data['parameters']:,}",
        }
        if isinstance(antecedents, GeneralAntecedents):
            and_, or_, is_sum = antecedents.operators
            entries["membership"] = ", ".join(s for s, n in N_POINTS.items() if n and antecedents.has_shape(s).any())
            entries["aggregation"] = f"AND by {and_}, {or_} OR, and a weighted {'sum' if is_sum else 'mean'} of rules"
        return entries

    def overview(self) -> list[tuple[str, str]]:
        data, outputs = self.as_data(), self.rule_base.outputs
        entries = {
            "model": f"{self.rule_base.card.title} for {data['task']}",
            "features": f"{data['features_seen']:,} seen, {data['features_used']:,} used",
        }
        if self.rule_base.front_end is not None:
            entries["features"] = f"{data['features_used']:,} used"
            entries["computed from"] = (
                f"{front_end_text(self.rule_base.front_end)}: {_some(list(self.rule_base.raw_inputs.column_names))}"
            )
            if trigger := _trigger_text(self.rule_base.front_end):
                entries["on a stream"] = trigger
        if self.rule_base.framing is not None and self.rule_base.framing.rate:
            entries["sampled"] = f"at {self.rule_base.framing.rate:g} Hz"
        if data["unread_columns"]:
            entries["not read"] = _some(data["unread_columns"])
        if data["classes"]:
            entries["classes"] = _some([str(label) for label in data["classes"]])
        entries |= self._rules_entries(data)
        if self.file_bytes:
            entries["file size"] = size_text(self.file_bytes)
        entries["missing values"] = "filled in" if data["fills_missing"] else "refused"
        if telling := telling_blanks_text(self.rule_base):
            entries["missing values"] += f"; {telling}"
        by_what = "their ranges alone" if self.rule_base.familiarity is None else "a summary of the training rows"
        if not self.rule_base.is_detector:
            entries["unfamiliar rows"] = f"judged by {by_what}"
        if coverage := outputs.usual_coverage:
            half_widths = outputs.interval_offsets(coverage)[..., 1].ravel()
            each = zip(outputs.each_target or ["the prediction"], half_widths, strict=True)
            entries[f"{coverage:.0%} interval"] = _some([f"{name} +/- {number_text(half)}" for name, half in each])
        if losses := (self.history or {}).get("train_loss"):
            entries["training"] = f"{counted(len(losses), 'epoch')}, loss from {losses[0]:.3g} to {losses[-1]:.3g}"
        if losses := (self.history or {}).get("val_loss"):
            entries["validation"] = f"least loss {min(losses):.3g}, in epoch {np.argmin(losses) + 1}"
        return list(entries.items())

    def ranges(self, only_read: bool = False) -> list[tuple[str, str]]:
        data = self.as_data()
        hidden = set(data["unread_columns"] if only_read else [])
        for key in ("ranges", "categories"):
            data[key] = {name: values for name, values in data[key].items() if name not in hidden}
        lines = [
            (
                name,
                f"{number_text(low, high - low, 4)} to {number_text(high, high - low, 4)}"
                if high > low
                else f"{low:.7g}",
            )
            for name, (low, high) in list(data["ranges"].items())[:MOST_LISTED]
        ]
        if len(data["ranges"]) > MOST_LISTED:
            lines.append(("...", f"{len(data['ranges']) - MOST_LISTED:,} more"))
        codes = {
            name: [f"{code} = {word}" for code, word in words.items()] for name, words in data["categories"].items()
        }
        return lines + [(name, ", ".join(texts)) for name, texts in codes.items()]

    def __repr__(self) -> str:
        findings = [
            textwrap.fill(text, 110, initial_indent="  - ", subsequent_indent="    ")
            for text in diagnose(self.rule_base).values()
        ]
        quality = self.rule_base.card.quality or {}
        sections = {
            "Model card": aligned(self.card() + quality_entries(quality))
            + [f"  {text}" for text in [verdict(quality)] if text],
            "Summary": aligned(self.overview()),
            "Training ranges": aligned(self.ranges()),
            "Diagnostics": findings,
        }
        return "\n".join(line for title, lines in sections.items() if lines for line in (title, *lines))


class DetectorSummary(Summary):
    def _rules_data(self) -> dict[str, Any]:
        ranges = Ranges.of(self.rule_base)
        n_slopes, n_floors = int(np.count_nonzero(ranges.slopes)), int(np.count_nonzero(ranges.least_scores))
        return self.rule_base.outputs.metadata() | {
            "conditions_per_rule": int(ranges.has_limit.sum(axis=1).max()),
            "links": int(ranges.slopes.any(axis=1).sum()),
            "parameters": 2 * int(ranges.has_limit.sum()) + n_slopes + n_floors,
            "novelty": "score",
        }

    def _rules_entries(self, data: dict[str, Any]) -> dict[str, str]:
        (needed, of_last), noun = data["alarm"], row_noun(self.rule_base)
        asked = data["false_alarms"] and f", set to flag {share_text(data['false_alarms'])} of normal {noun}s"
        return {
            "model": f"{self.rule_base.card.title}, which tells anomalies from normal {noun}s",
            "rules": f"{data['rules']:,}, one for each normal mode",
            "conditions": f"up to {counted(data['conditions_per_rule'], 'range')} in each rule",
            "links": f"{data['links']:,}, by which a range follows other features" if data["links"] else "none",
            "parameters": f"{data['parameters']:,}",
            "limit": f"a score of 1{asked or ''}",
            "alarm": f"while {needed} of the last {of_last} {noun}s are anomalies"
            if of_last > 1
            else "at each anomaly",
        }


def summary_of(rule_base: RuleBase, history: dict[str, list[float]] | None, file_bytes: int | None) -> Summary:
    return (DetectorSummary if rule_base.is_detector else Summary)(rule_base, history, file_bytes)
