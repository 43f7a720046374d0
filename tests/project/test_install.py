"""The built wheel in plain installs: on this machine, with the oldest runtime, and on emulated 64-bit boards."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, TOOLS, assert_same_answers, indices_and_values, run, tool
from signal_zoo import FRONT_ENDS, assert_answers_as
from sklearn.pipeline import make_pipeline
from zoo import CORE, export_case, fitted

import tsk_edge
from tsk_edge.signals import Windows

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("install")]
PIP = [sys.executable, "-m", "pip"]
UV_INSTALL = [sys.executable, "-m", "uv", "pip", "install", "--quiet"]  # far faster, where pip is not the point
CASES = [
    *CORE,
    "ayatsk-classifier-d10000",
    "mhtsk-classifier-d10000",
    "ayatsk-regressor-time",
    "ayatsk-classifier-d2_k1.1",
    "mhtsk-regressor-narrow_sets",
]
ANSWER_ALL = """
import importlib.util, pathlib, platform, numpy as np, onnxruntime
from tsk_edge import Predictor
from tsk_edge.cli import main
assert not any(map(importlib.util.find_spec, ["torch", "sklearn", "onnx"]))
for path in pathlib.Path().glob("*.onnx"):
    predictor, X = Predictor(path), np.load(path.with_suffix(".npy"))
    one, rest = predictor.run(X[:1]), predictor.run(X[1:])
    np.savez(path.with_suffix(".npz"), **{name: np.concatenate([one[name], rest[name]]) for name in one})
    main(["verify", str(path)])
    main(["predict", str(path), str(path.with_suffix(".npy")), "-o", str(path.with_suffix(".csv"))])
for path in pathlib.Path("signals").glob("*.onnx"):
    np.savez(path.with_suffix(".npz"), **Predictor(path).results(np.load(path.with_suffix(".npy"))))
    main(["verify", str(path)])
print(platform.machine(), onnxruntime.__version__)
"""


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install") / "tsk-edge"
    shutil.copytree(
        ROOT,
        folder,
        symlinks=True,
        ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "out"),
    )
    return folder


@pytest.fixture(scope="module")
def wheel(checkout):
    run(
        sys.executable, "-m", "build", "--installer", "uv", "--outdir", checkout.parent / "dist", checkout
    )  # by way of the sdist
    return next((checkout.parent / "dist").glob("*.whl"))


def new_environment(folder, python=sys.executable):
    run(python, "-m", "venv", "--without-pip", folder)
    return folder / "bin"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A folder with each model's file and some rows."""
    folder = tmp_path_factory.mktemp("exported")
    with chdir(folder):
        for case in CASES:
            export_case(case, "model.onnx")
            os.rename("model.onnx", f"{case}.onnx")
            np.save(f"{case}.npy", fitted(case)[1][:20])
    (folder / "signals").mkdir()
    for name, fit in FRONT_ENDS.items():
        tsk_edge.export(fit()[0], folder / f"signals/{name}.onnx")
        np.save(folder / f"signals/{name}.npy", fit()[1][:30])
    return folder


def check_everything(exported, *python, **options):
    """Runs the API and the command line under `python` against torch, and returns the machine and the runtime."""
    shutil.copytree(exported, ".", dirs_exist_ok=True)
    printed = run(*python, "-c", ANSWER_ALL, **options)
    for name, fit in FRONT_ENDS.items():
        assert_answers_as(fit()[0], fit()[1][:30], indices_and_values(np.load(f"signals/{name}.npz"))[1])
    for case in CASES:
        model, X, _ = fitted(case)
        assert_same_answers(model, X[:20], *indices_and_values(np.load(f"{case}.npz")))
        column = [line.split(",")[0] for line in Path(f"{case}.csv").read_text().splitlines()[1:]]
        if "classifier" in case:
            assert column == model.predict(X[:20]).astype(str).tolist()
        else:
            np.testing.assert_allclose(
                np.array(column, float),
                model.predict(X[:20]),
                atol=1e-5 * model.rule_base_.outputs.link.target_scale,
                rtol=0,
            )
    return printed.splitlines()[-1].split()


def test_the_wheel_has_one_top_level_name_and_every_file(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names} == {"tsk_edge", f"tsk_edge-{tsk_edge.__version__}.dist-info"}
    walked = (Path(folder, name) for folder, _, files in os.walk(ROOT / "tsk_edge", followlinks=True) for name in files)
    assert {str(path.relative_to(ROOT)) for path in walked if path.suffix != ".pyc"} == {
        n for n in names if n.startswith("tsk_edge/")
    }


def test_a_plain_install_from_a_git_url(checkout, exported, tmp_path, wine):
    git = [tool("git"), "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run(*git, *step)
    programs = new_environment(tmp_path / "plain")
    run(*PIP, "--python", programs / "python", "install", "--quiet", "--no-compile", f"git+{checkout.as_uri()}")
    command = programs / "tsk-edge"
    assert tsk_edge.__version__ in run(command, "--version")
    assert json.loads(run(command, "evaluate", "wine.onnx", "wine.csv", "--target", "cultivar", "--json"))[
        "accuracy"
    ] == wine[0].score(*wine[1:])
    assert str(wine[0].rules()) in run(command, "inspect", "wine.onnx", "--rules")
    assert "Contributions" in run(command, "explain", "wine.onnx", "wine.csv")
    assert "adapted to 178 rows" in run(
        command, "adapt", "wine.onnx", "wine.csv", "--target", "cultivar", "--force", "-o", "new"
    )
    for extra, arguments in [
        ("train", ["train", "wine.csv", "--target", "cultivar"]),
        ("train", ["export", "wine.pt"]),
        ("train", ["inspect", "wine.pt"]),
        ("serve", ["serve", "wine.onnx"]),
        ("inspect", ["inspect", "wine.onnx", "--html", "report.html"]),
    ]:
        done = subprocess.run([command, *arguments], capture_output=True, text=True)
        assert done.returncode == 1 and done.stderr.count("\n") == 1 and f'pip install ".[{extra}]"' in done.stderr
    os.remove("wine.onnx")
    check_everything(exported, programs / "python")


def test_the_oldest_python_and_the_oldest_runtimes(wheel, exported, tmp_path):
    oldest = ["onnxruntime==1.19.0", "click==8.2.0", "beautifulsoup4==4.12.0", "protobuf==4.21.1", "lark==1.1.5"]
    programs = new_environment(tmp_path / "old", python=tool(TOOLS / "python3.10/bin/python"))
    run(*UV_INSTALL, "--python", programs / "python", wheel, *oldest)
    assert run(programs / "python", "-c", "import numpy; print(numpy.__version__)").startswith("2.")
    assert check_everything(exported, programs / "python")[1] == "1.19.0"
    assert "Rule 2" in run(
        programs / "tsk-edge", "inspect", ROOT / "tests/formats/v3/sparse-regressor.rules", "--rules"
    )
    far_from_zero = 1e9 + np.random.default_rng(0).normal(size=(60, 16, 1))
    model = make_pipeline(Windows(16), tsk_edge.HTSKRegressor(epochs=1, intervals=False))
    report = tsk_edge.export(
        model.fit(far_from_zero, far_from_zero.std(axis=(1, 2))), "float64_windows.model", format="onnx"
    )
    assert report.precision.scaling == "float64"
    run(programs / "tsk-edge", "verify", "float64_windows.model")
    run(*UV_INSTALL, "--python", programs / "python", "onnxruntime==1.15.0", "numpy==1.24.2")
    assert check_everything(exported, programs / "python")[1] == "1.15.0"
    first = f"{CASES[0]}.onnx", f"{CASES[0]}.npy"
    assert "Rule 1" in run(programs / "tsk-edge", "inspect", first[0], "--rules")
    assert "Contributions" in run(programs / "tsk-edge", "explain", *first)
    np.savetxt("rows.csv", np.load(first[1]), delimiter=",")
    assert run(programs / "tsk-edge", "predict", first[0], "rows.csv") == Path(f"{CASES[0]}.csv").read_text()


@pytest.mark.parametrize("version, word", [((3, 10), "old"), ((3, 15), "new")])
def test_set_up_says_when_python_does_not_suit_the_pins(version, word, checkout):
    Path("sitecustomize.py").write_text(f"import sys; sys.version_info = {version}")
    environment = os.environ | {"PYTHON": sys.executable, "PYTHONPATH": os.getcwd()}
    done = subprocess.run([checkout / "scripts" / "setup"], capture_output=True, text=True, env=environment)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and f"too {word} for the pinned" in done.stderr


@pytest.fixture(scope="module")
def aarch64_site(wheel):
    tool(TOOLS / "aarch64")
    site, board = wheel.parent / "site", ["--python-version", "3.11", "--python-platform", "aarch64-manylinux_2_28"]
    pinned_wheels = ["--only-binary", ":all:", "--constraint", ROOT / "requirements.txt"]
    # The emulator would take long over the bytecode.
    run(*UV_INSTALL, "--target", site, "--compile-bytecode", *board, *pinned_wheels, wheel)
    return site


@pytest.mark.parametrize("cpu", ["cortex-a53", "cortex-a76"])
def test_a_64_bit_board(cpu, aarch64_site, exported):
    root = TOOLS / "aarch64"
    python = [tool("qemu-aarch64-static"), "-L", root, "-cpu", cpu, root / "usr/bin/python3.11"]
    environment = {"PYTHONPATH": str(aarch64_site), "ORT_DISABLE_TELEMETRY": "1"}
    assert check_everything(exported, *python, env=environment)[0] == "aarch64"


def test_importing_loads_nothing_heavy():
    heavy = "{'torch', 'sklearn', 'onnx', 'onnxruntime', 'numpy'}"
    assert run(sys.executable, "-c", f"import sys, tsk_edge; print({heavy} & set(sys.modules))").strip() == "set()"


def test_predict_loads_no_other_command_and_no_library_for_odd_files():
    Path("rows.csv").write_text("a,b\n1,2\n")
    code = (
        "import sys; from tsk_edge.cli import main; from tsk_edge.data.training_file import *\n"
        "main.commands['predict'], read_dataset('rows.csv', Roles(targets=('b',)), ReadOptions())\n"
        "print({'bs4', 'lark', 'tsk_edge.cli.train'} & set(sys.modules))"
    )
    assert run(sys.executable, "-c", code).strip() == "set()"
