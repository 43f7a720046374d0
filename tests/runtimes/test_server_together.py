"""Requests that arrive together share one run of the model, and each gets the answer that it would get alone."""

import asyncio
import json
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.exceptions import HTTPException

import tsk_edge
from tsk_edge import Predictor
from tsk_edge.runtimes.server import workers
from tsk_edge.runtimes.server.inference import Message
from tsk_edge.runtimes.server.memory import work_budget
from tsk_edge.runtimes.server.models import ServedModel
from tsk_edge.runtimes.server.workers import Job, Workers

_RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"material": _RNG.choice(["brass", "steel"], 200), "load": _RNG.normal(5, 1, 200)})
USUAL, FAR = {"material": "brass", "load": 5}, {"Material": "steel", "load": 90.5, "note": "a"}


def tensor(*rows, **fields):
    return {"inputs": [{"name": "X", "shape": [len(rows), 2], "datatype": "FP32", "data": rows}]} | fields


def as_message(value):
    return Message(json.dumps(value).encode())


def binary_message(*row):
    heading = {"name": "X", "shape": [2], "datatype": "FP32", "parameters": {"binary_data_size": 8}}
    text = json.dumps({"inputs": [heading], "parameters": {"binary_data_output": True}}).encode()
    return Message(text + np.array(row, "<f4").tobytes(), str(len(text)))


# Each is a message, a query, and whether it has records.
GOOD = [
    *((as_message(records), b"", True) for records in (USUAL, FAR, [USUAL], [FAR, USUAL, FAR])),
    (as_message(tensor([1, 4.5])), b"", False),
    (as_message(tensor([0, -70], [1, 6], id="7")), b"", False),
    (as_message(tensor([0, 3], outputs=[{"name": "unfamiliar"}])), b"", False),
    (binary_message(1, 40), b"", False),
]
ODD = [
    *((as_message(records), b"", True) for records in ([], {}, 7, [USUAL, USUAL | {"load": None}])),
    (as_message(USUAL), b"coverage=0.5", True),
    (as_message(tensor()), b"", False),
    (as_message(tensor([1, None])), b"", False),
    (as_message(tensor([1, 5], parameters={"flag_bad_rows": True})), b"", False),
    (Message(b"{"), b"", False),
]


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    """Gives a classifier, a regressor and a detector."""
    folder, y = tmp_path_factory.mktemp("together"), TABLE.load * (1 + (TABLE.material == "steel"))
    tsk_edge.export(tsk_edge.HTSKClassifier(epochs=3, random_state=0).fit(TABLE, y > 7), folder / "classes.onnx")
    tsk_edge.export(tsk_edge.HTSKRegressor(epochs=3, random_state=0).fit(TABLE, y), folder / "values.onnx")
    tsk_edge.export(tsk_edge.TSKAnomalyDetector(random_state=0).fit(TABLE), folder / "anomalies.onnx")
    return cache(lambda name, copy=0: ServedModel(Path(folder / f"{name}.onnx")).loaded)


def at_once(jobs):
    async def run_all():
        team, connection = Workers(work_budget(0)), SimpleNamespace(has_company=lambda: True)
        return await asyncio.gather(*(team.run(job, connection) for job in jobs), return_exceptions=True)

    return asyncio.run(run_all())


def numbers_and_rest(outcome):
    """onnxruntime's last bits may depend on the number of rows."""
    if isinstance(outcome, HTTPException):
        return [], (outcome.status_code, outcome.detail)
    numbers, end = [], outcome.json_length or len(outcome.body)
    rest, binary = (
        json.loads(outcome.body[:end], parse_float=lambda text: numbers.append(float(text))),
        outcome.body[end:],
    )
    for output in rest["outputs"] if binary else ():
        size, dtype = output["parameters"]["binary_data_size"], output["datatype"].replace("FP", "float").lower()
        numbers, binary = numbers + np.frombuffer(binary[:size], dtype).astype(float).tolist(), binary[size:]
    return numbers, (rest, outcome[1:])


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.sampled_from(["classes", "values", "anomalies"]), st.sampled_from(3 * GOOD + ODD)), min_size=8
    )
)
def test_each_gets_what_it_would_alone(load, requests):
    together = at_once([Job(name, load(name), *request) for name, request in requests])
    for (name, request), outcome in zip(requests, together, strict=True):
        numbers, rest = numbers_and_rest(Job(name, load(name, 1), *request).run())
        assert numbers_and_rest(outcome) == (pytest.approx(numbers, rel=1e-5, abs=1e-7), rest)
    for name, _ in requests:
        assert load(name).monitor.report().rows_seen == load(name, 1).monitor.report().rows_seen


def test_there_is_one_run_for_each_protocol_and_a_limit_to_it(load, monkeypatch):
    model, n_rows, results = load("values", 2), [], Predictor.results
    monkeypatch.setattr(Predictor, "results", lambda self, X: n_rows.append(len(X)) or results(self, X))
    at_once([Job("values", model, *request) for request in GOOD])
    monkeypatch.setattr(workers, "_MOST_TOGETHER", 3)
    at_once([Job("values", model, *GOOD[0]) for _ in range(7)])
    assert n_rows == [6, 5, 3, 3, 1]
