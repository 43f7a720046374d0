"""One self-contained HTML page about a model."""

import base64
import io
import warnings
from collections.abc import Iterable
from html import escape

from matplotlib import rc_context
from matplotlib.figure import Figure

from tsk_edge.insight import plots
from tsk_edge.insight.attribution import HELD_FIXED
from tsk_edge.insight.diagnostics import diagnose
from tsk_edge.insight.quality import Trial, quality_entries
from tsk_edge.insight.short_rules import rules_of
from tsk_edge.insight.summary import Summary
from tsk_edge.wording import counted, printable

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1b1b1b; background: #fff; max-width: 52rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2rem; border-bottom: 1px solid #ddd } h3 { font-size: 1rem; margin: 1.2rem 0 .3rem }
table { border-collapse: collapse } th, td { text-align: left; vertical-align: top; padding: .1rem 1.2rem .1rem 0 }
th { font-weight: 600; min-width: 3rem } img { display: block; max-width: 100%; margin: 1.5rem 0 }
.rule { font-size: .9rem } .finding { background: #fff6e0; border-left: 4px solid #e69f00; padding: .5rem .8rem }
"""


def _tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{name}{attributes}>{escape(printable(text))}</{name}>"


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


def html_report(title: str, summary: Summary, trial: Trial | None) -> str:
    rule_base, rules = summary.rule_base, rules_of(summary.rule_base)
    parts = [_tag("h1", title), _table(summary.overview())]
    parts += [_tag("p", finding, ' class="finding"') for finding in diagnose(rule_base).values()]
    if trial is not None:
        parts += [_tag("h2", f"Quality on {counted(len(trial.X), 'row')}"), _table(quality_entries(trial.quality))]
        parts.append(_tag("p", "These figures are too good if the model was trained on these rows."))
        parts.append(_image(plots.quality(rule_base, trial.truth, trial.answers)))
    parts.append(_tag("h2", "Rules"))
    if len(shown := rules.shown()) < len(rules):
        parts.append(
            _tag("p", f"{len(shown)} of {len(rules):,} rules; tsk-edge inspect --rules --json gives them all.")
        )
    for rule in shown:
        lines = [("IF", rules.condition(rule))] + [
            ("" if i else "THEN", line) for i, line in enumerate(rules.consequents(rule))
        ]
        parts += [_tag("h3", rules.heading(rule)), _table(lines, ' class="rule"')]
    parts += [_tag("p", footnote) for footnote in rules.footnotes()]
    if trial is not None:
        parts.append(_image(plots.activation(rule_base, trial.X, trial.truth)))
    parts.append(_tag("h2", "Features"))
    if summary.as_data()["features_used"]:
        parts.append(_image(plots.importance(rule_base)))
    if plots.has_curves(rule_base):
        parts.append(_image(plots.memberships(rule_base)))
    parts += [_tag("h3", "Training ranges"), _table(summary.ranges())]
    if trial is not None:
        parts += [
            _tag("h2", "The first row, explained"),
            _image(plots.contributions(rule_base, trial.X[:1])),
            _tag("p", HELD_FIXED),
        ]
    if summary.history and summary.history.get("train_loss"):
        parts += [_tag("h2", "Training"), _image(plots.history(summary.history))]
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"{_tag('title', title)}<style>{_STYLE}</style></head>\n<body>\n" + "\n".join(parts) + "\n</body></html>\n"
    )
