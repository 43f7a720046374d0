import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, TOOLS, assert_same_answers, cli, public_data, run, tool
from sklearn.datasets import load_diabetes
from zoo import export_case, fitted

import tsk_edge

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples"


def test_from_the_occupancy_data_to_programs_in_python_and_c():
    cli("train", public_data("occupancy_train.txt"), "--target", "Occupancy", "-o", "occ.pt", "--folds", "0")
    cli("export", "occ.pt")
    cli("export", "occ.pt", "--format", "c")
    quality = json.loads(
        cli("evaluate", "occ.onnx", public_data("occupancy_test.txt"), "--target", "Occupancy", "--json").stdout
    )
    assert quality["accuracy"] >= 0.95
    run(tool("gcc"), "-O2", "-I.", EXAMPLES / "occupancy.c", "occ.c", "-lm")
    assert run("./a.out") == run(sys.executable, EXAMPLES / "occupancy.py")
    assert run("./a.out").startswith("occupied: 1")


def test_a_grid_search_and_a_models_own_folds_on_dask():
    words = run(sys.executable, EXAMPLES / "dask_search.py").split()
    assert int(words[0]) >= 4 and float(words[-1]) > 0.9  # the first of five folds is fitted by the client
    tsk_edge.SparseTSKRegressor(max_rules=4, random_state=0).fit(*load_diabetes(return_X_y=True)).save("alone.pt")
    assert Path("sparse.pt").read_bytes() == Path("alone.pt").read_bytes()
    _, X, _ = fitted("ayatsk-classifier-wine")
    assert tsk_edge.Predictor("best.onnx").predict(X[[0, -1]]).tolist() == [0, 2]


def test_scoring_a_partitioned_table_on_dask(wine):
    model, X, _ = wine
    for part in range(4):
        X[part * 50 : (part + 1) * 50].to_csv(f"in-{part}.csv", index=False)
    run(sys.executable, EXAMPLES / "dask_scoring.py", "wine.onnx", "in-*.csv", "scored")
    scored = pd.concat(map(pd.read_csv, sorted(Path("scored").iterdir())))
    assert scored.prediction.tolist() == model.predict(X).tolist()


@pytest.mark.parametrize(
    "case, n_rows",
    [
        ("ayatsk-classifier-wine", 30),
        ("mhtsk-classifier-wine", 30),
        ("mhtsk-classifier-d1500", 1),
        ("mhtsk-classifier-d1500", 3),
    ],
)
def test_the_file_runs_under_node(case, n_rows):
    Path("node_modules").symlink_to(tool(TOOLS / "node" / "node_modules"))
    model, X, _ = fitted(case)
    export_case(case, "model.onnx")
    node = tool("node"), "--liftoff-only"  # or it spends seconds on optimising all of the runtime
    found = json.loads(
        run(*node, shutil.copy(EXAMPLES / "predict.mjs", "."), "model.onnx", json.dumps(X[:n_rows].tolist()))
    )
    assert_same_answers(
        model, X[:n_rows], np.array(found["class_index"]), np.reshape(found["probabilities"], (n_rows, -1))
    )


def test_the_systemd_unit_is_valid():
    unit = (
        (EXAMPLES / "tsk-edge.service").read_text().replace("/opt/tsk-edge/venv/bin", str(Path(sys.executable).parent))
    )
    Path("tsk-edge.service").write_text(unit)
    assert run("sh", "-c", f"{tool('systemd-analyze')} verify ./tsk-edge.service 2>&1") == ""
