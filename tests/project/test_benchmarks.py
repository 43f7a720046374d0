"""The reproduction command runs and finds its data. Its figures are in docs/benchmarks/families.md."""

import runpy
import sys

import numpy as np
import pytest
import scipy.sparse
from helpers import ROOT, run
from sklearn import datasets

pytestmark = pytest.mark.slow


def test_data_comes_from_the_folder_or_else_from_openml(monkeypatch, tmp_path):
    asked = []

    def fetch_openml(data_id, **options):
        asked.append(data_id)
        return scipy.sparse.csr_matrix(np.eye(2)), np.array([-1.0, 1.0])

    monkeypatch.setattr(datasets, "fetch_openml", fetch_openml)
    dataset = runpy.run_path(str(ROOT / "benchmarks" / "common.py"))["dataset"]
    np.savez("leukemia.npz", X=np.ones((3, 2)), y=[0, 1, 0])
    assert dataset("leukemia", tmp_path)[0].shape == (3, 2) and dataset("srbct", tmp_path) is None
    X, y = dataset("colon", tmp_path)
    assert (asked, X.tolist(), y.tolist()) == ([1432], [[1, 0], [0, 1]], ["-1.0", "1.0"])


def test_the_reproduction_says_where_the_paper_is_not_reached():
    rng = np.random.default_rng(0)
    y = np.arange(20) % 2
    np.savez("colon.npz", X=rng.random((20, 2)), y=y)
    np.savez("leukemia.npz", X=rng.random((20, 2)) + 9 * y[:, None], y=y)
    options = ["--data", ".", "--only", "mhtsk", "--repeats", "2", "--jobs", "1"]
    rows = [
        line.split(" | ") for line in run(sys.executable, ROOT / "benchmarks" / "reproduce.py", *options).splitlines()
    ]
    verdicts = {row[1]: row[6] for row in rows if row[0] == "| mhtsk"}
    assert "missed" in verdicts["colon"] and verdicts["leukemia"] == "+5.0"
