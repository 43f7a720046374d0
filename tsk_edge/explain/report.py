"""One self-contained HTML page about a model. report.html lays it out, and this gives it its facts and figures."""

import base64
import io
import re
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context
from matplotlib.figure import Figure

from tsk_edge.explain import plots, quality_plots
from tsk_edge.explain.attribution import explain, explained_score
from tsk_edge.explain.effects import effects
from tsk_edge.explain.importance import feature_importances
from tsk_edge.explain.quality import Evaluation, class_entries, quality_entries, verdict
from tsk_edge.explain.rules import MOST_TERMS, Rules
from tsk_edge.explain.short_rules import rules_of
from tsk_edge.explain.summary import Summary, front_end_text
from tsk_edge.wording import counted, printable, value_text

_NO_BREAK = "\N{NO-BREAK SPACE}"
_MOST_TARGETS = 6  # that get pictures of their own
_LONG_RULE, _LONGEST_RULE = 1200, 100_000  # characters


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


def html_report(title: str, summary: Summary, evaluation: Evaluation | None, row: int = 0) -> str:
    """`row` is the one of the evaluation that is explained."""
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
    rule_base, rules = summary.rule_base, rules_of(summary.rule_base)
    targets = rule_base.by_target()[:_MOST_TARGETS]
    return environment.get_template("report.html").render(
        title=title,
        summary=summary,
        facts=summary.as_data(),
        model=rule_base,
        targets=targets,
        rules=[_shown(rules, rule) for rule in rules.shown()],
        footnotes=rules.footnotes(),
        condition_of=rules.condition,
        row=row,
        evaluation=evaluation,
        evaluations=[]
        if evaluation is None
        else [_evaluation_of_target(evaluation, place) for place in range(len(targets))],
    )
