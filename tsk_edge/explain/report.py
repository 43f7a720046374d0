"""One self-contained HTML page about a model. A template lays it out, and this gives it its facts and figures."""

import base64
import io
import re
import warnings
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context
from matplotlib.figure import Figure

from tsk_edge.explain import detector_plots, plots, quality_plots
from tsk_edge.explain.attribution import explain, explained_score
from tsk_edge.explain.effects import effects
from tsk_edge.explain.importance import feature_importances
from tsk_edge.explain.quality import Evaluation, class_entries, quality_entries, row_noun, verdict
from tsk_edge.explain.reasons import Reasons, score_text, why_texts
from tsk_edge.explain.rules import MOST_TERMS, Rules
from tsk_edge.explain.short_rules import rules_of
from tsk_edge.explain.summary import Summary, front_end_text
from tsk_edge.rulebase import RuleBase
from tsk_edge.wording import counted, printable, share_text, value_text

_NO_BREAK = "\N{NO-BREAK SPACE}"
_MOST_TARGETS = 6  # that get pictures of their own
_LONG_RULE, _LONGEST_RULE = 1200, 100_000  # characters
_MOST_ALARMS, _MOST_CAUSES, _MOST_BLAMED, _MOST_CONDITIONS = 10, 5, 5000, 200


class ShownRule(NamedTuple):
    heading: str
    condition: str
    consequents: list[str]
    all_terms: list[str]  # where those leave some out


def _shown(rules: Rules, rule: int) -> ShownRule:
    whole = rules.consequents(rule, rules.rule_base.consequents.n_terms)
    length = sum(map(len, whole))
    if length <= _LONG_RULE:
        return ShownRule(rules.heading(rule), rules.condition(rule), whole, [])
    short = rules.consequents(rule, MOST_TERMS)
    return ShownRule(rules.heading(rule), rules.condition(rule), short, whole if length <= _LONGEST_RULE else [])


def unbroken(line: str) -> str:
    """With spaces at which a browser keeps each term on one line, and its sign with it."""
    return re.sub(r"(?<=[-+*]) | (?=\*|[-+] [\d.e+-]+\))", _NO_BREAK, line)


def _svg_url(figure: Figure) -> str:
    """It keeps its text, so that the browser's fonts draw names in any script."""
    svg = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "tsk-edge"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _without_control_characters(value: Any) -> Any:
    return (
        _NO_BREAK.join(map(printable, value.split(_NO_BREAK))) if type(value) is str else value
    )  # a macro's markup is a subclass


def _evaluation_of_target(evaluation: Evaluation, place: int) -> Evaluation:
    if evaluation.truth.ndim == 1:
        return evaluation
    return replace(evaluation, truth=evaluation.truth[:, place], answers=evaluation.answers[:, [place]])


def _worst_alarms(rule_base: RuleBase, evaluation: Evaluation) -> list[dict[str, Any]]:
    """The highest score of each run of anomalies within a file, with where it is."""
    scores, places, files = evaluation.answers[:, 0], evaluation.places, evaluation.files
    anomalies = np.flatnonzero(scores > 1)
    begins = np.diff(anomalies) > 1
    if files is not None:
        begins |= files[anomalies[1:]] != files[anomalies[:-1]]
    peaks = [run[scores[run].argmax()] for run in np.split(anomalies, 1 + np.flatnonzero(begins)) if len(run)]
    worst, alarms = sorted(peaks, key=lambda row: -scores[row])[:_MOST_ALARMS], []
    for row, why in zip(worst, why_texts(rule_base, evaluation.X[worst]), strict=True):
        place = [] if files is None else [str(files[row])]
        place += [] if places is None or rule_base.takes_clips else [f"line {places[row]:,}"]
        alarms.append({"number": row + 1, "place": ", ".join(place), "score": scores[row], "why": why})
    return alarms


def _causes(rule_base: RuleBase, evaluation: Evaluation) -> list[tuple[str, str]]:
    anomalies = np.flatnonzero(evaluation.answers[:, 0] > 1)
    if not len(anomalies):
        return []
    sample = Reasons(rule_base, evaluation.X[anomalies[:: 1 + len(anomalies) // _MOST_BLAMED]]).as_data()
    counts = Counter(reason["name"] for row in sample for reason in row["reasons"][:1])
    return [(name, share_text(count / len(sample))) for name, count in counts.most_common(_MOST_CAUSES)]


def _of_detector(rule_base: RuleBase, evaluation: Evaluation | None) -> dict[str, Any]:
    return {
        "rules": rules_of(rule_base),
        "noun": row_noun(rule_base),
        "most_conditions": _MOST_CONDITIONS,
        "alarms": evaluation and _worst_alarms(rule_base, evaluation),
        "causes": evaluation and _causes(rule_base, evaluation),
    }


def _of_predictor(rule_base: RuleBase, evaluation: Evaluation | None) -> dict[str, Any]:
    rules, targets = rules_of(rule_base), rule_base.by_target()[:_MOST_TARGETS]
    return {
        "targets": targets,
        "rules": [_shown(rules, rule) for rule in rules.shown()],
        "footnotes": rules.footnotes(),
        "condition_of": rules.condition,
        "evaluations": evaluation and [_evaluation_of_target(evaluation, place) for place in range(len(targets))],
    }


def html_report(title: str, summary: Summary, evaluation: Evaluation | None, row: int | None = None) -> str:
    """`row` is the one of the evaluation that is explained: by default the first, or a detector's worst."""
    environment = Environment(
        loader=PackageLoader("tsk_edge.explain", "."),
        autoescape=True,
        finalize=_without_control_characters,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    of_text = counted, front_end_text, verdict, quality_entries, class_entries, explained_score, value_text, unbroken
    helpers = *of_text, feature_importances, effects, explain
    environment.globals |= {helper.__name__: helper for helper in helpers}
    environment.globals |= {"plots": plots, "quality_plots": quality_plots, "svg_url": _svg_url}
    environment.globals |= {"detector_plots": detector_plots, "score_text": score_text}
    rule_base = summary.rule_base
    template, its_own = ("detector.html", _of_detector) if rule_base.is_detector else ("report.html", _of_predictor)
    if row is None:
        row = int(evaluation.answers.argmax()) if evaluation and rule_base.is_detector else 0
    shared = {"title": title, "summary": summary, "facts": summary.as_data(), "model": rule_base, "row": row}
    return environment.get_template(template).render(shared | its_own(rule_base, evaluation), evaluation=evaluation)
