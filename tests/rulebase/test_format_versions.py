"""Files of every format version open whole: they predict, explain and export again as when they were written."""

import json
import sys

import numpy as np
import pytest
from helpers import ROOT, cli, run

import tsk_edge
from tsk_edge import Predictor
from tsk_edge.rulebase.storage.migrations import FORMAT_VERSION

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")
FOLDER = ROOT / "tests" / "formats"


def files(suffix):
    return pytest.mark.parametrize(
        "path", sorted(FOLDER.glob(f"*/*{suffix}")), ids=lambda path: f"{path.parent.name}-{path.stem}"
    )


def assert_as_recorded(model, path):
    recorded = json.loads(path.with_suffix(".json").read_text())
    rows, method = recorded["rows"], model.predict_proba if "classifier" in path.stem else model.predict
    np.testing.assert_allclose(method(rows), recorded["answers"], rtol=1e-5, atol=1e-5)
    assert model.summary().as_data()["nonlinearity"] == recorded["nonlinearity"]
    np.testing.assert_allclose(model.rule_activation(rows), recorded["activation"], rtol=1e-9)
    if "detector" not in path.stem:
        why = model.explain(rows)
        np.testing.assert_allclose(why.base + why.contributions.sum(axis=2), recorded["scores"], rtol=1e-9)
    if "card" in recorded:
        card = model.summary().as_data()["card"]
        assert card == dict.fromkeys(card) | recorded["card"]  # entries that came later are unknown
        np.testing.assert_allclose(model.novelty(rows), recorded["novelty"], rtol=1e-4)
    assert str(model.rules()).startswith("Tree 1\nRule " if "sum" in path.stem else "Rule ")


def test_every_version_has_files():
    assert {path.parent.name for path in FOLDER.glob("*/*.pt")} == {f"v{n + 1}" for n in range(FORMAT_VERSION)}


@files(".onnx")
def test_an_onnx_file(path):
    assert_as_recorded(Predictor(path), path)
    assert "is whole" in cli("verify", path).stdout


def test_the_onnx_files_verify_in_a_process_that_has_loaded_nothing_else():
    paths = sorted(FOLDER.glob("*/*.onnx"))
    program = "import sys, tsk_edge.cli\nfor path in sys.argv[1:]: tsk_edge.cli.main(['verify', path])"
    assert run(sys.executable, "-c", program, *paths).count("is whole") == len(paths)


@files(".pt")
def test_a_checkpoint(path):
    tsk_edge.load(path).save("again.pt")
    tsk_edge.export(path, "again.onnx")
    for model in (tsk_edge.load(path), tsk_edge.load("again.pt"), Predictor("again.onnx")):
        assert_as_recorded(model, path)
    assert tsk_edge.export(path, "again.c").parity.failed_rows == 0
    cli("verify", path.with_suffix(".onnx"), "--against", path)
