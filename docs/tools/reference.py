"""Writes docs/reference/ from the commands' help and the docstrings."""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

import tsk_edge
from tsk_edge import signals
from tsk_edge.cli import main
from tsk_edge.registry import FAMILIES, TASKS
from tsk_edge.signals.cutting import Cut

FOLDER = Path(__file__).parents[1] / "reference"
NOTICE = "<!-- Written by scripts/docs. Edit the source instead. -->"
METHODS = {
    tsk_edge.RuleBase: "predict predict_proba predict_interval novelty unfamiliar out_of_range score score_samples "
    "decision_function simulate summary rules explain rule_activation feature_importances_ plot adapted save",
    tsk_edge.Predictor: "results stream",
    tsk_edge.DriftMonitor: "update report",
    tsk_edge.SparseTSKClassifier: "fit partial_fit",
    tsk_edge.TSKAnomalyDetector: "fit partial_fit",
    signals.Windows: "cut",
    signals.Lags: "cut",
    Cut: "folds",
}
Entry = tuple[str, str, str]  # a parameter's name, default and text


def prose(text: str) -> str:
    """Paragraphs on single lines, without click's marks, and with paths into docs/ as links."""
    paragraphs = (" ".join(each.split()) for each in text.replace("\b", "").split("\n\n"))
    text = re.sub(r"'\S*\*\S*'", r"`\g<0>`", "\n\n".join(paragraphs))  # Markdown would take a pattern for emphasis
    return re.sub(r"docs/(\w+)\.md", r"[\1](../\1.md)", text)


def commands() -> Iterator[str]:
    yield "# Commands\n\n`tsk-edge COMMAND --help` prints the same. Defaults and ranges stand in brackets."
    root, described = click.Context(main, info_name="tsk-edge"), {}
    yield prose(main.epilog or "")
    for name in main.list_commands(root):
        command = main.commands[name]
        context, own, shared = click.Context(command, root, name), [], defaultdict(list)
        for option in (each for each in command.params if isinstance(each, click.Option)):
            usage, text = option.get_help_record(context) or ("", "")
            if (usage, text) in described:
                shared[described[usage, text]].append(f"`{option.opts[-1]}`")
            else:
                described[usage, text] = name
                own.append(f"- `{usage}`: {prose(text)}")
        yield f"## {name}\n\n`tsk-edge {name} {' '.join(command.collect_usage_pieces(context))}`"
        yield prose(inspect.cleandoc(command.help or ""))
        yield "\n".join(own)
        yield " ".join(f"As in [{other}](#{other}): {', '.join(options)}." for other, options in shared.items())


def parsed(thing: Any) -> tuple[str, list[Entry]]:
    """The text and the entries of a docstring in NumPy's style."""
    text, *sections = re.split(r"^\w+\n-+\n", inspect.getdoc(thing) or "", flags=re.M)
    found = re.findall(r"^(\w+) : .*?(?:default=(.*))?\n((?:    .*\n?)+)", "".join(sections), re.M)
    return prose(text), [(name, default, prose(text)) for name, default, text in found]


def listed(entries: Iterable[Entry]) -> str:
    return "\n".join(f"- `{name}{default and '=' + default}`: {text}" for name, default, text in entries)


def call(name: str, function: Any) -> str:
    if isinstance(function, property):
        return name
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    return name + str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def python() -> Iterator[str]:
    yield "# Functions and classes\n\n`help()` prints the same. [Using it from Python](../python.md) is the guide."
    functions = [tsk_edge.save, tsk_edge.load, tsk_edge.export]
    for thing in dict.fromkeys([*functions, *METHODS, *(getattr(signals, name) for name in signals.__all__)]):
        text, entries = parsed(thing)
        yield f"## {'signals.' * (thing.__name__ in signals.__all__)}{thing.__name__}\n\n{text}"
        if hasattr(thing, "family"):  # a rule base is not made by hand, and an estimator's are on the other page
            entries = []
        yield listed(entries)
        for name in METHODS.get(thing, "").split():
            text, entries = parsed(getattr(thing, name))
            yield f"**`{call(name, getattr(thing, name))}`** {text}"
            yield listed(entries)


def _named(kinds: list[type], among: list[type]) -> str:
    """The families of these estimators, with the task where the family's other estimator is not one of them."""
    for task in ("Classifier", "Regressor"):
        if kinds == [kind for kind in among if kind.__name__.endswith(task)]:
            return f"{task.lower()}s"
    families = defaultdict(list)
    for kind in kinds:
        families[re.sub("Classifier|Regressor", "", kind.__name__)].append(kind.__name__)
    return ", ".join(family if len(names) > 1 else names[0] for family, names in families.items())


def _defaults(kinds_by_default: dict[str, list[type]], among: list[type]) -> str:
    usual, *others = sorted(kinds_by_default, key=lambda default: -len(kinds_by_default[default]))
    return "; ".join([f"`{usual}`", *(f"`{each}` in {_named(kinds_by_default[each], among)}" for each in others)])


def parameters() -> Iterator[str]:
    yield "# Parameters\n\nGive them to an estimator, or as `--set NAME=VALUE` to `train` and `compare`."
    sparse = parsed(tsk_edge.SparseTSKClassifier)[1]
    yield "## The sparse model"
    yield "`SparseTSKClassifier` takes these. `SparseTSKRegressor` lacks those for classes."
    yield listed(sparse)
    detector = parsed(tsk_edge.TSKAnomalyDetector)[1]
    shared = ", ".join(f"`{entry[0]}`" for entry in detector if entry in sparse)
    yield f"## The anomaly detector\n\n`TSKAnomalyDetector` takes {shared} as above, and these."
    yield listed(entry for entry in detector if entry not in sparse)

    families = [family for name, family in FAMILIES.items() if name != "sparse"]
    kinds = [getattr(tsk_edge, family.class_name(task)) for family in families for task in TASKS]
    uses: dict[tuple[str, str], dict[str, list[type]]] = defaultdict(lambda: defaultdict(list))
    for kind in kinds:
        for name, default, text in parsed(kind)[1]:
            uses[name, text][default].append(kind)
    shared = ", ".join(f"`{name}`" for name, _, text in sparse if (name, text) in uses)
    yield f"## The published families\n\n[These](../families.md) take {shared} as above, and the following."
    rows = ["| Parameter | In | Default | Meaning |", "|---|---|---|---|"]
    for (name, text), by_default in sorted(uses.items()):
        takers = [kind for kind in kinds if any(kind in each for each in by_default.values())]
        if not any((name, text) == (entry[0], entry[2]) for entry in sparse):
            where = "all" if takers == kinds else _named(takers, kinds)
            rows.append(f"| `{name}` | {where} | {_defaults(by_default, kinds)} | {text} |")
    yield "\n".join(rows)


def pages() -> dict[Path, str]:
    return {
        FOLDER / f"{page.__name__}.md": "\n\n".join(filter(None, [*page(), NOTICE])) + "\n"
        for page in (commands, python, parameters)
    }


if __name__ == "__main__":
    for path, content in pages().items():
        path.write_text(content)
