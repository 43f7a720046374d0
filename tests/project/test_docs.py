"""The docs' examples run, and what the docs list is what the code has."""

import os
import re
import runpy
import shlex
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT, cli, public_data, run, tool
from microcontrollers import on_an_uno
from zoo import ESTIMATORS

import tsk_edge
from tsk_edge.cli import main
from tsk_edge.registry import FAMILIES

README, DOCS = ROOT / "README.md", sorted((ROOT / "docs").rglob("*.md"))
TUTORIALS = [page for page in DOCS if page.parent.name == "tutorials"]
GUIDES = [page for page in DOCS if page not in TUTORIALS]
PLAIN_COMMAND = re.compile(r"^(tsk-edge [^|<>&;$*\n]*)$", re.M)


def blocks(page, *languages):
    return re.findall(rf"^```({'|'.join(languages)})\n(.*?)^```", page.read_text(), re.S | re.M)


def assert_shown(shown, printed):
    """Every name, word and sign must match. Numbers move a little, as training differs between CPUs."""
    number = r"(?<![\w/])\d+(?:\.\d+)?"
    found = re.search(f"({number})".join(map(re.escape, re.split(number, shown.strip()))), printed)
    assert found, printed
    assert list(map(float, found.groups())) == pytest.approx(list(map(float, re.findall(number, shown))), rel=0.05)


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
    assert_shown(code_on(README, "text"), printed)


def follow(page):
    """What a page's blocks print. What needs no shell runs in this process, as torch is slow to load."""
    names, printed = {"__name__": "__main__"}, ""
    for language, code in blocks(page, "sh", "python"):
        for name in set(re.findall(r"watch\.csv\.gz|meats\.csv|fan\.zip", code)):
            shutil.copy(public_data(name), name)
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for part in PLAIN_COMMAND.split(code.replace("\\\n", "")):
            if PLAIN_COMMAND.fullmatch(part):
                printed += cli(*shlex.split(part, comments=True)[1:]).stdout
            elif part.strip():
                printed += in_a_shell(part)
    return printed


@pytest.mark.parametrize("page", [page for page in GUIDES if blocks(page, "sh", "python")], ids=lambda page: page.name)
@pytest.mark.slow
def test_the_examples_run(page, example_files):
    follow(page)


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.name)
@pytest.mark.slow
def test_a_tutorial_runs_in_an_empty_folder_and_prints_what_it_shows(page):
    for name in re.findall(r"^(arm-none-eabi-gcc|qemu-system-arm|curl|cc) ", page.read_text(), re.M):
        tool(name)
    printed = follow(page)
    for _, shown in blocks(page, "text"):
        assert_shown(shown, printed)
    if page.stem == "alarm":
        assert_the_sketch_sounds_the_alarm(code_on(page, "c"))


def assert_the_sketch_sounds_the_alarm(read_sensors):
    zipfile.ZipFile("pump.zip").extractall("libraries")
    sketch = Path("libraries/pump/examples/Predict/Predict.ino")
    [example] = re.findall(r"(?s)void read_sensors.*?^}\n", sketch.read_text(), re.M)
    assert re.findall("//.*", example) == re.findall("//.*", read_sensors)
    sketch.write_text(sketch.read_text().replace(example, read_sensors).replace("delay(1000)", ""))
    passed, *lines = on_an_uno(sketch.parents[2].resolve(), n_lines=4)[0]
    assert passed == "self-test passed" and ["ALARM" in line for line in lines] == [False, False, True]
    assert "current = 5.4" in lines[2]


def test_the_site_builds_with_no_broken_link():
    run(
        sys.executable,
        "-m",
        "mkdocs",
        "build",
        "--config-file",
        ROOT / "mkdocs.yml",
        "--site-dir",
        Path("site").resolve(),
    )
    assert "Rule 1" in Path("site/index.html").read_text()


@pytest.mark.parametrize("page", [README, ROOT / "CHANGELOG.md", *DOCS], ids=lambda page: page.name)
def test_links_lead_somewhere_in_the_repository_too(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [heading.lower().replace(".", "").replace(" ", "-") for heading in headings]


def test_the_reference_is_that_of_the_source():
    pages = runpy.run_path(ROOT / "docs/tools/reference.py")["pages"]()
    assert {path: path.read_text() for path in pages} == pages, "run scripts/docs"
    parameters, commands = (pages[ROOT / "docs/reference" / name] for name in ("parameters.md", "commands.md"))
    kinds = [*ESTIMATORS.values(), tsk_edge.TSKAnomalyDetector]
    assert [name for kind in kinds for name in kind().get_params() if not re.search(f"`{name}[`=]", parameters)] == []
    assert [name for name in main.commands if f"## {name}\n" not in commands] == []
    assert [name for name in FAMILIES if f"`{name}`" not in (ROOT / "docs/training.md").read_text()] == []
