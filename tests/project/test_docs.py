"""The docs' examples run, and what the docs list is what the code has."""

import os
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from helpers import ROOT, cli, public_data, run
from zoo import ESTIMATORS

import tsk_edge
from tsk_edge.cli import main
from tsk_edge.registry import FAMILIES

README, DOCS = ROOT / "README.md", sorted((ROOT / "docs").rglob("*.md"))
PAGES = [README, *DOCS]
PLAIN_COMMAND = re.compile(r"^(tsk-edge [^|<>&;$*\n]*)$", re.M)


def blocks(page, *languages):
    return re.findall(rf"^```({'|'.join(languages)})\n(.*?)^```", page.read_text(), re.S | re.M)


def assert_same_rule(shown, printed):
    """Every name, word and sign must match. Numbers move a little, as training differs between CPUs."""
    number = r"(?<![\w/])\d+\.?\d*"
    assert re.sub(number, "_", printed).startswith(re.sub(number, "_", shown))
    expected = [float(text) for text in re.findall(number, shown)]
    found = [float(text) for text in re.findall(number, printed)]
    assert found[: len(expected)] == pytest.approx(expected, rel=0.05)


def in_a_shell(script):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return run("bash", "-eo", "pipefail", "-c", script, env=os.environ | {"PATH": path})


def code_on(page, language):
    return "".join(code for _, code in blocks(page, language))


@pytest.fixture
def example_files():
    shutil.copytree(ROOT / "examples", "examples")
    runpy.run_path("examples/wine_csv.py")


@pytest.mark.slow
def test_the_readme_runs_as_typed_and_prints_the_rule_that_it_shows(example_files):
    printed = in_a_shell(code_on(README, "sh"))
    run(sys.executable, "-c", code_on(README, "python"))
    assert_same_rule(code_on(README, "text"), printed[printed.index("Rule 1") :])


@pytest.mark.parametrize("page", [page for page in DOCS if blocks(page, "sh", "python")], ids=lambda page: page.name)
@pytest.mark.slow
def test_the_examples_run(page, example_files):
    """What needs no shell runs in this process, as loading torch takes longer than most commands."""
    script, program = code_on(page, "sh").replace("\\\n", ""), code_on(page, "python")
    for name in set(re.findall(r"occupancy_\w+\.txt|watch\.csv\.gz|meats\.csv|fan\.zip", script + program)):
        shutil.copy(public_data(name), name)
    for part in PLAIN_COMMAND.split(script):
        if PLAIN_COMMAND.fullmatch(part):
            cli(*shlex.split(part, comments=True)[1:])
        elif part.strip():
            in_a_shell(part)
    exec(compile(program, page.name, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_every_parameter_and_command_is_documented():
    parameters, commands = ((ROOT / "docs" / name).read_text() for name in ("parameters.md", "cli.md"))
    kinds = [*ESTIMATORS.values(), tsk_edge.TSKAnomalyDetector]
    assert [name for kind in kinds for name in kind().get_params() if f"`{name}`" not in parameters] == []
    assert [name for name in FAMILIES if f"`{name}`" not in README.read_text()] == []
    assert [name for name in main.commands if f"`{name}`" not in commands] == []
