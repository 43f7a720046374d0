"""A model's facts on one screen."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from tsk_edge.insight.diagnostics import diagnose
from tsk_edge.rulebase import Classes, RuleBase, Yager
from tsk_edge.wording import aligned, counted, number_text, size_text

MOST_LISTED = 15


def _some(texts: list[str]) -> str:
    return ", ".join(texts[:MOST_LISTED]) + f" and {len(texts) - MOST_LISTED:,} more" * (len(texts) > MOST_LISTED)


@dataclass(frozen=True, repr=False)
class Summary:
    model: RuleBase
    history: dict[str, list[float]] | None = None
    file_bytes: int | None = None

    def as_data(self) -> dict[str, Any]:
        model, inputs, rules, output = self.model, self.model.inputs, self.model.antecedents, self.model.output
        read = np.unique(rules.rule_features)
        numeric = np.flatnonzero(inputs.is_numeric & inputs.ranges_known)
        return {
            "family": rules.family,
            "task": output.task,
            "features_seen": inputs.n_columns,
            "features_used": len(np.unique(inputs.sources[read[inputs.scale[read] > 0]])),
            "classes": output.labels.tolist() if isinstance(output, Classes) else None,
            "rules": int(rules.counts.sum()),
            "distinct_rules": model.n_rules,
            "conditions_per_rule": model.rule_size,
            "k": rules.k if isinstance(rules, Yager) else None,
            "lambda": rules.lam if isinstance(rules, Yager) else None,
            "parameters": rules.centres.size + rules.spreads.size + model.weights.size + model.biases.size,
            "file_bytes": self.file_bytes,
            "fills_missing": inputs.fill is not None,
            "ranges": {
                inputs.column_names[inputs.sources[f]]: [float(inputs.low[f]), float(inputs.high[f])] for f in numeric
            },
            "categories": {inputs.column_names[column]: words for column, words in inputs.categories.items()},
            "nonlinearity": model.profile and model.profile.nonlinearity,
            "diagnostics": diagnose(model),
            "history": self.history,
        }

    def facts(self) -> list[tuple[str, str]]:
        data = self.as_data()
        losses = (self.history or {}).get("train_loss")
        validation = (self.history or {}).get("val_loss")
        facts = {
            "model": f"{data['family'].upper()} for {data['task']}",
            "features": f"{data['features_seen']:,} seen, {data['features_used']:,} used",
            "classes": data["classes"] and _some([str(label) for label in data["classes"]]),
            "rules": f"{data['rules']:,} ({data['distinct_rules']:,} distinct)",
            "conditions": f"{self.model.rule_size:,} in each rule",
            "lambda": data["lambda"] and f"{data['lambda']:.4g}" + (f" (K = {data['k']:g})" if data["k"] else ""),
            "parameters": f"{data['parameters']:,}",
            "file size": self.file_bytes and size_text(self.file_bytes),
            "missing values": "filled in" if data["fills_missing"] else "refused",
            "training": losses and f"{counted(len(losses), 'epoch')}, loss from {losses[0]:.3g} to {losses[-1]:.3g}",
            "validation": validation and f"least loss {min(validation):.3g}, in epoch {np.argmin(validation) + 1}",
        }
        return [(name, str(value)) for name, value in facts.items() if value]

    def ranges(self) -> list[tuple[str, str]]:
        data = self.as_data()
        lines = [
            (name, f"{number_text(low, high - low, 4)} to {number_text(high, high - low, 4)}")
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
            for text in diagnose(self.model).values()
        ]
        sections = {
            "Summary": aligned(self.facts()),
            "Training ranges": aligned(self.ranges()),
            "Diagnostics": findings,
        }
        return "\n".join(line for title, lines in sections.items() if lines for line in (title, *lines))
