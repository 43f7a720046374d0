"""One self-contained HTML page about a model."""

import base64
import io
import warnings
from collections.abc import Iterable
from dataclasses import replace
from html import escape

from matplotlib import rc_context
from matplotlib.figure import Figure

from tsk_edge.errors import listing
from tsk_edge.insight import plots, quality_plots
from tsk_edge.insight.diagnostics import diagnose
from tsk_edge.insight.effects import effects
from tsk_edge.insight.importance import feature_importances
from tsk_edge.insight.quality import Quality, Trial
from tsk_edge.insight.quality_text import class_entries, quality_entries, verdict
from tsk_edge.insight.rules import MOST_TERMS
from tsk_edge.insight.short_rules import rules_of
from tsk_edge.insight.summary import Summary, front_end_text
from tsk_edge.rulebase import Classes, RuleBase, Target, Targets
from tsk_edge.rulebase.outputs import intervals_in
from tsk_edge.wording import counted, printable

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_FINDING, _FEW_ROWS = ' class="finding"', 200
_MOST_TARGETS = 6  # that get pictures of their own
_LONG_RULE, _LONGEST_RULE = 1200, 100_000  # characters
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1b1b1b; background: #fff; max-width: 52rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2rem; border-bottom: 1px solid #ddd } h3 { font-size: 1rem; margin: 1.2rem 0 .3rem }
table { border-collapse: collapse } th, td { text-align: left; vertical-align: top; padding: .1rem 1.2rem .1rem 0 }
th { font-weight: 600; min-width: 4rem } img { display: block; max-width: 100%; margin: 1.5rem 0 }
.rule { font-size: .9rem } .finding { background: #fff6e0; border-left: 4px solid #e69f00; padding: .5rem .8rem }
.note { font-size: .85rem; color: #555 } th { overflow-wrap: break-word } img, table { break-inside: avoid }
"""


def _tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{name}{attributes}>{escape(printable(text))}</{name}>"


def _note(text: str) -> str:
    return _tag("p", text, ' class="note"')


def _table(rows: Iterable[tuple[str, str]], attributes: str = "") -> str:
    return (
        f"<table{attributes}>"
        + "".join(f"<tr>{_tag('th', name)}{_tag('td', value)}</tr>" for name, value in rows)
        + "</table>"
    )


def _image(figure: Figure) -> str:
    """SVG that keeps its text, so that the browser's fonts draw names in any script."""
    svg = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "tsk-edge"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(svg, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return f'<img alt="{escape(figure.get_suptitle())}" src="{source}">'


def _purpose(summary: Summary) -> list[str]:
    rule_base, data = summary.rule_base, summary.as_data()
    target = rule_base.card.target or "its target"
    kind = "each a number" if isinstance(rule_base.outputs, Targets) else "a number"
    kind = kind if data["classes"] is None else f"one of {listing(data['classes'], 12)}"
    source = f"{data['features_used']:,} of {counted(data['features_seen'], 'column')}"
    if rule_base.front_end is not None:
        source = f"{counted(data['features_used'], 'feature')} of {front_end_text(rule_base.front_end)}"
    sentence = f"The model predicts {target}, {kind}, from {source}, with {counted(data['distinct_rules'], 'rule')}."
    warning = verdict(rule_base.card.quality or {})
    return [_tag("p", sentence), *([_tag("p", warning, _FINDING)] if warning else []), _table(summary.card())]


def _quality(rule_base: RuleBase, quality: Quality) -> list[str]:
    outputs, parts = rule_base.outputs, [_table(quality_entries(quality))]
    if not isinstance(outputs, Classes):
        return parts
    if "confusion" in quality:
        parts += [_tag("h3", "By class"), _table(class_entries(quality, outputs))]
        parts.append(
            _note(
                "Recall is the share of a class that is found. Precision is the share of such answers that are right."
            )
        )
        parts.append(_image(quality_plots.confusion(outputs, quality)))
    if "calibration" in quality:
        parts.append(_image(quality_plots.calibration_and_roc(rule_base, quality)))
        parts.append(
            _note(
                "Probabilities can be taken at face value where the dots lie on the diagonal. Bars are 95% intervals."
            )
        )
    return parts


def _held_out(rule_base: RuleBase) -> list[str]:
    card, parts = rule_base.card, [_tag("h2", "How well it does on unseen data")]
    if card.quality is None:
        return [*parts, _tag("p", "This was not measured when the model was trained.", _FINDING)]
    parts.append(
        _tag("p", f"Measured on {counted(int(card.quality.get('rows', 0)), 'held-out row')}, from {card.validation}.")
    )
    parts += _quality(rule_base, card.quality)
    for one in rule_base.by_target()[:_MOST_TARGETS]:
        for intervals in intervals_in(one.outputs):
            parts.append(_image(quality_plots.error_sizes(intervals, one.card.target or "the target")))
    return parts


def _on_given_rows(rule_base: RuleBase, trial: Trial) -> list[str]:
    parts = [_tag("h2", f"On the {counted(len(trial.X), 'row')} given for this report")]
    parts.append(_tag("p", "These figures are too good if the model was trained on these rows."))
    parts += _quality(rule_base, trial.quality)
    if not isinstance(rule_base.outputs, Targets):
        return parts + _pictures_of_rows(rule_base, trial)
    for place, one in enumerate(rule_base.by_target()[:_MOST_TARGETS]):
        its_own = replace(trial, truth=trial.truth[:, place], answers=trial.answers[:, [place]])
        parts += [_tag("h3", str(one.card.target)), *_pictures_of_rows(one, its_own)]
    return parts


def _pictures_of_rows(rule_base: RuleBase, trial: Trial) -> list[str]:
    parts = []
    if isinstance(rule_base.outputs, Target):
        parts.append(_image(quality_plots.residuals(trial.truth, trial.answers[:, 0])))
    if rule_base.n_rules > 1:
        parts.append(_image(plots.activation(rule_base, trial.X, trial.truth)))
    if len(rule_base.features_that_count):
        parts += [_tag("h3", "The first row, explained"), _image(plots.contributions(rule_base, trial.X[:1]))]
    return parts


def _rules(rule_base: RuleBase) -> list[str]:
    rules, parts = rules_of(rule_base), [_tag("h2", "The rules")]
    if len(rules) > 1:
        parts.append(
            _tag("p", "Conditions hold by degrees. The answer blends the rules, each as far as its conditions hold.")
        )
    if len(shown := rules.shown()) < len(rules):
        parts.append(
            _tag("p", f"{len(shown)} of {len(rules):,} rules; tsk-edge inspect --rules --json gives them all.")
        )
    for rule in shown:
        whole = rules.consequents(rule, rule_base.consequents.n_terms)
        is_long = sum(map(len, whole)) > _LONG_RULE
        first, *others = rules.consequents(rule, MOST_TERMS) if is_long else whole
        lines = [("IF", rules.condition(rule)), ("THEN", first), *(("", line) for line in others)]
        parts += [_tag("h3", rules.heading(rule)), _table(lines, ' class="rule"')]
        if is_long and sum(map(len, whole)) <= _LONGEST_RULE:
            parts += ["<details><summary>All terms</summary>", *map(_note, whole), "</details>"]
    parts += map(_note, rules.footnotes())
    if plots.has_curves(rule_base):
        parts.append(_image(plots.memberships(rule_base)))
    return parts


def _effects(rule_base: RuleBase, trial: Trial | None) -> list[str]:
    if not feature_importances(rule_base).any():
        return []
    rows = (
        "rows drawn from each column's training mean and spread" if trial is None else "the rows given for this report"
    )
    drawn = [one for one in rule_base.by_target()[:_MOST_TARGETS] if feature_importances(one).any()]
    return [
        _tag("h2", "What drives the answer"),
        _image(plots.importance(rule_base)),
        *(_image(effects(one, None if trial is None else trial.X)) for one in drawn),
        _note(f"Each curve is a mean over {rows}, with the other columns left as they are."),
    ]


def _limits(summary: Summary) -> list[str]:
    rule_base = summary.rule_base
    what_flags = "a value is far out of range"
    if rule_base.familiarity is not None:
        what_flags += ", or values do not fit together"
    limits = [
        "The figures hold for rows like those of training. Other people, sites or instruments need a new check.",
        f"A row is flagged as unfamiliar where {what_flags}. Its answer should not be trusted.",
        "The rules and curves describe the model, and not causes. Columns that go together share their effect.",
        "A missing value is filled in."
        if rule_base.inputs.fill is not None
        else "A row with a missing value is refused.",
    ]
    if (n_rows := rule_base.card.training_rows) and n_rows < _FEW_ROWS:
        limits.insert(0, f"It learnt from only {counted(n_rows, 'row')}, so every figure and rule here is uncertain.")
    parts = [_tag("h2", "Limits"), "<ul>", *(_tag("li", limit) for limit in limits), "</ul>"]
    parts += [_tag("p", finding, _FINDING) for finding in diagnose(rule_base).values()]
    return [*parts, _tag("h3", "Training ranges of the columns that it reads"), _table(summary.ranges(only_read=True))]


def html_report(title: str, summary: Summary, trial: Trial | None) -> str:
    rule_base = summary.rule_base
    parts = [_tag("h1", title), *_purpose(summary), *_held_out(rule_base), *_rules(rule_base)]
    parts += [*_effects(rule_base, trial), *_limits(summary)]
    if trial is not None:
        parts += _on_given_rows(rule_base, trial)
    parts += [_tag("h2", "Technical details"), _table(summary.overview())]
    if summary.history and summary.history.get("train_loss"):
        parts.append(_image(plots.history(summary.history)))
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"{_tag('title', title)}<style>{_STYLE}</style></head>\n<body>\n" + "\n".join(parts) + "\n</body></html>\n"
    )
