"""The docs' examples run, and what the docs list is what the code has."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from helpers import ROOT, public_data, run
from zoo import ESTIMATORS

from tsk_edge.cli import main
from tsk_edge.registry import FAMILIES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, *languages):
    return re.findall(rf"^```({'|'.join(languages)})\n(.*?)^```", page.read_text(), re.S | re.M)


def assert_same_rule(shown, printed):
    """Every name, word and sign must match. Numbers move a little, as training differs between CPUs."""
    number = r"(?<![\w/])\d+\.?\d*"
    assert re.sub(number, "_", printed).startswith(re.sub(number, "_", shown))
    expected = [float(text) for text in re.findall(number, shown)]
    found = [float(text) for text in re.findall(number, printed)]
    assert found[: len(expected)] == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh", "python")], ids=lambda page: page.name)
@pytest.mark.slow
def test_the_examples_run(page):
    shutil.copytree(ROOT / "examples", "examples")
    run(sys.executable, "examples/wine_csv.py")
    examples = blocks(page, "sh", "python")
    for name in set(re.findall(r"occupancy_\w+\.txt|watch\.csv\.gz|meats\.csv", str(examples))):
        shutil.copy(public_data(name), name)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    printed = run(
        "bash", "-eo", "pipefail", "-c", "".join(code for kind, code in examples if kind == "sh"), env=environment
    )
    run(sys.executable, "-c", "".join(code for kind, code in examples if kind == "python"))
    if page.name == "README.md":
        [(_, rule)] = blocks(page, "text")
        assert_same_rule(rule, printed[printed.index("Rule 1") :])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_every_parameter_and_command_is_documented():
    parameters, cli = ((ROOT / "docs" / name).read_text() for name in ("parameters.md", "cli.md"))
    assert [name for kind in ESTIMATORS.values() for name in kind().get_params() if f"`{name}`" not in parameters] == []
    assert [name for name in FAMILIES if f"`{name}`" not in (ROOT / "README.md").read_text()] == []
    assert [name for name in main.commands if f"`{name}`" not in cli] == []
