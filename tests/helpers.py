import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from tsk_edge.cli import main
from tsk_edge.data.roles import Roles
from tsk_edge.data.table import ReadOptions
from tsk_edge.data.training_file import read_training_set
from tsk_edge.rulebase.rows import checked_raw_rows
from tsk_edge.training.network import torch_scores

ROOT = Path(__file__).resolve().parents[1]
TOOLS = ROOT / ".cache"
TSK_EDGE = [sys.executable, "-m", "tsk_edge"]


def _unavailable(reason):
    """CI has everything, so there a test fails instead of skipping."""
    if os.environ.get("TSK_EDGE_NO_SKIPS"):
        pytest.fail(reason)
    pytest.skip(reason)


def public_data(name):
    path = Path(os.environ.get("TSK_EDGE_DATA", ROOT.parent / "shared" / "data")) / name
    if not path.exists():
        _unavailable(f"{name} is not in the data folder (set TSK_EDGE_DATA)")
    return path


def tool(name):
    """The path of a program or of something that scripts/install-tools makes."""
    found = name if isinstance(name, Path) and name.exists() else shutil.which(name)
    if not found:
        _unavailable(f"{Path(name).name} is not installed; scripts/install-tools installs it")
    return str(found)


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def cli(*arguments, stdin=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


def refusal(*arguments, stdin=None):
    """The one line with which the command fails."""
    result = CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    lines = result.stderr.splitlines()
    assert result.exit_code != 0
    assert [line for line in lines if line.startswith("Error: ")] == lines[-1:] != []
    return lines[-1]


def read_table(content, target="State", task=None, keep=(), category=(), allow_missing=False, **options):
    """What `train` makes of a file with this content."""
    Path("data").write_bytes(content.encode() if isinstance(content, str) else content)
    roles = Roles([target] if target else [], task, keep, category)
    return read_training_set("data", roles, ReadOptions(**options), allow_missing)


def answers_of(model, X):
    """Rows x outputs, from an estimator, a Pipeline or a predictor."""
    return model.predict(X)[:, None] if getattr(model, "classes_", None) is None else model.predict_proba(X)


def indices_and_values(results):
    """A graph's named results as C gives them: an index for each row, and rows x outputs."""
    if "prediction" in results:
        return np.where(np.isnan(results["prediction"]), -1, 0), results["prediction"][:, None]
    return results["class_index"], results["probabilities"]


def graph_answers(predictor, X):
    return indices_and_values(predictor.run(X))


def scores_of(model, X):
    """By the torch network that training uses, which every other back end is held to."""
    return torch_scores(model.rule_base_, checked_raw_rows(X, model.rule_base_))


def assert_same_answers(model, X, indices, values, tolerance=1e-5):
    """Hold a back end to torch, without the exporter's own comparison."""
    scores, link = scores_of(model, X), model.rule_base_.outputs.link
    slack = tolerance * max(1, np.abs(scores).max())
    assert np.isfinite(values).all()
    if not hasattr(model, "classes_"):
        assert np.abs(values - link.values(scores)).max() <= slack * link.target_scale
        assert (indices == 0).all()
        return
    rows, leads = np.arange(len(scores)), scores - scores.max(axis=1, keepdims=True)
    assert (leads[rows, indices] >= -2 * slack).all(), "another label, and not at a tie"
    assert (values > 0).all()
    # Probabilities give away the scores' differences, wherever they are above their floor.
    found = link.temperature * np.log(values.astype(float) / values[rows, scores.argmax(axis=1), None])
    assert (np.abs(found - leads)[values > 1e-12] <= 2 * slack).all()
    if tolerance <= 1e-5:
        assert np.abs(values - model.predict_proba(X)).max() <= 1e-4


def reaches(X):
    """X, and rows 10 and a million times out of its range, each with its tolerance."""
    X = np.asarray(X, float)
    noise = np.random.default_rng(5).uniform(-1, 1, X[:40].shape) * np.ptp(X, axis=0)
    return [(X, 1e-5), (X[:40] + 10 * noise, 1e-3), (X[:40] + 1e6 * noise, 1e-3)]
