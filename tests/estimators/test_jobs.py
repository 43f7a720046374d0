"""Folds in worker processes: the same models as in one process, and a clean end whatever happens."""

import json
import multiprocessing
import os
import sys
import threading
import time
import warnings
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import cli, run
from sklearn.datasets import load_diabetes, load_wine
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_info, threadpool_limits

import tsk_edge
from tsk_edge import HTSKRegressor, SparseTSKRegressor, TSKAnomalyDetector, TskEdgeError, jobs
from tsk_edge.errors import require

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("jobs")]  # they share their workers, which are slow to start
X, Y = load_diabetes(return_X_y=True)
START, CLAIM = jobs._Team.start, jobs._claim


@pytest.fixture
def offered(monkeypatch):
    """For each start of workers, the tasks that they could claim."""
    offers, start = [], jobs._Team._start_workers
    monkeypatch.setattr(jobs._Team, "_start_workers", lambda team: (offers.append(dict(team._waiting)), start(team)))
    return offers


@pytest.fixture
def eager(monkeypatch, offered):
    """Workers start at once, and this process leaves them all tasks but the first."""
    monkeypatch.setattr(jobs, "WORTH_WORKERS_SECONDS", -1)
    monkeypatch.setattr(jobs._Team, "start", lambda team: team._watch() if team._is_local else START(team))
    monkeypatch.setattr(jobs, "_claim", lambda claims, place: False)
    return offered


def saved(model):
    model.save("model.pt")
    return Path("model.pt").read_bytes()


def test_small_work_starts_no_worker(offered):
    X, y = load_wine(return_X_y=True, as_frame=True)
    X.assign(y=y).to_csv("wine.csv", index=False)
    cli("train", "wine.csv", "--target", "y", "--max-rules", 1, "--jobs", 8)
    assert not offered


def test_none_follows_joblibs_setting(eager):
    assert jobs.run_all([os.getpid] * 3, n_jobs=None) == [os.getpid()] * 3
    with joblib.parallel_config(n_jobs=2):
        first, *others = jobs.run_all([os.getpid] * 4, n_jobs=None)
    assert first == os.getpid() and len(set(others)) == 1 and first not in others  # this process is one of the two


def test_each_task_is_done_once_by_whoever_comes_first(eager, monkeypatch, tmp_path):
    def task(place):
        """This process and the worker are both at work at once."""
        (tmp_path / str(place)).mkdir()
        while place in (1, 5) and not (tmp_path / str(6 - place)).exists():
            time.sleep(0.01)
        return place, os.getpid()

    monkeypatch.setattr(jobs, "_claim", CLAIM)
    places, ids = zip(*jobs.run_all([partial(task, place) for place in range(6)], n_jobs=2), strict=True)
    assert places == tuple(range(6)) and ids[1] == os.getpid() != ids[5]


def test_large_data_gets_fewer_workers(eager, monkeypatch):
    monkeypatch.setattr(jobs, "_memory_bytes", lambda: 16 << 30)
    assert [len(set(jobs.run_all([os.getpid] * 6, 8, n_bytes))) for n_bytes in (1 << 30, 1 << 29)] == [1, 2]


def threads_and_jobs():
    return max(
        torch.get_num_threads(), *(each["num_threads"] for each in threadpool_info()), joblib.effective_n_jobs(4)
    )


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_tasks_get_one_thread_and_no_workers_and_the_caller_keeps_its_threads(backend, eager):
    before = torch.get_num_threads()
    try:
        with threadpool_limits(2), joblib.parallel_config(backend=backend):
            torch.set_num_threads(2)
            counts = threadpool_info()
            assert jobs.run_all([threads_and_jobs] * 3, n_jobs=2) == [1, 1, 1]
            assert torch.get_num_threads() == 2 and threadpool_info() == counts
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize(
    "model",
    [
        SparseTSKRegressor(max_rules=2),
        SparseTSKRegressor(max_rules=2, teacher=make_pipeline(FunctionTransformer(lambda X: X**3 + X), Ridge(0.1))),
        HTSKRegressor(epochs=3),
        TSKAnomalyDetector(),
    ],
    ids=["built-in teacher", "teacher with a lambda", "intervals", "detector"],
)
def test_any_count_and_back_end_saves_the_same_file(model, eager):
    alone = saved(model.set_params(random_state=0).fit(X, Y))
    assert not eager and saved(model.set_params(n_jobs=3).fit(X, Y)) == alone and eager
    assert tsk_edge.load("model.pt").get_params()["n_jobs"] is None
    with joblib.parallel_config(backend="threading"):
        assert saved(model.set_params(n_jobs=4).fit(X, Y)) == alone


def test_the_commands_report_the_same_for_any_count(eager, rng):
    pace = np.repeat([0.3, 1.1] * 6, 160)
    table = pd.DataFrame({"x": np.sin(pace.cumsum()) + rng.normal(size=len(pace)), "y": np.where(pace > 1, "a", "b")})
    table.to_csv("signal.csv", index=False)

    def outputs(n_jobs):
        options = "signal.csv", "--target", "y", "--window", 32, "--max-rules", 2, "--json", "--jobs", n_jobs
        trained = cli("train", *options)
        compared = json.loads(
            cli("compare", *options, "--model", "sparse", "--statistics", "step", "--folds", 2).stdout
        )
        qualities = {row["family"]: row["quality"] for row in compared["models"]}
        return trained.stdout, trained.stderr, Path("model.pt").read_bytes(), qualities

    alone = outputs(1)
    assert not eager and outputs(2) == alone
    assert {task.func.__name__ for offer in eager for task in offer.values()} == {"_tried", "_answers"}


def test_each_warning_arrives_once(eager):
    with pytest.warns(UserWarning) as warned:
        jobs.run_all([partial(warnings.warn, text) for text in ("all", "all", "all", "all", "last")], n_jobs=3)
    assert [str(each.message) for each in warned] == ["all", "last"]


def test_the_first_error_in_order_is_raised(eager):
    tasks = [os.getpid, partial(require, False, "the first"), partial(require, False, "the first to be run")]
    with pytest.raises(TskEdgeError, match=r"^the first$"):
        jobs.run_all(tasks, n_jobs=3)


@pytest.mark.parametrize(
    "task, cause", [(partial(os._exit, 9), "worker process died"), (partial(id, threading.Lock()), "cannot be pickled")]
)
def test_a_task_that_cannot_be_done_gives_one_line(task, cause, eager):
    with pytest.raises(TskEdgeError, match=cause):
        jobs.run_all([os.getpid, task], n_jobs=2)


def test_an_interrupt_leaves_no_worker(eager):
    with pytest.raises(KeyboardInterrupt), jobs.started([partial(time.sleep, 600)], n_jobs=2):
        workers = multiprocessing.active_children()
        raise KeyboardInterrupt
    assert workers and not any(worker.is_alive() for worker in workers)


UNGUARDED = """
import multiprocessing, os, pathlib, time
from tsk_edge import jobs
jobs.WORTH_WORKERS_SECONDS = 0.1
with jobs.started([lambda: pathlib.Path("begun").touch() or os.getpid()], n_jobs=2) as results:
    while not os.path.exists("begun"):
        time.sleep(0.02 if multiprocessing.active_children() else 0)
    print(list(results) != [os.getpid()])
"""


def test_slow_work_starts_workers_from_a_script_without_a_main_guard():
    Path("script.py").write_text(UNGUARDED)
    assert run(sys.executable, "script.py") == "True\n"
