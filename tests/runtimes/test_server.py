"""The real server in a process of its own, on loopback, against real clients."""

import hashlib
import json
import os
import re
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
import tritonclient.http as triton
from helpers import TSK_EDGE, refusal
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import InferenceServerException, np_to_triton_dtype
from zoo import fitted

import tsk_edge
from tsk_edge import AYATSKClassifier, AYATSKRegressor
from tsk_edge.runtimes.server.metrics import Metrics
from tsk_edge.runtimes.server.models import ServedModel

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("server")]
INFER = "/v2/models/wine/infer"


@contextmanager
def serving(*arguments, **environment):
    command = [*TSK_EDGE, "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            port = int(re.search(r"http://127\.0\.0\.1:(\d+)", process.stderr.readline())[1])
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
                yield process, client
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def client(wine_files, tmp_path_factory):
    clock = tmp_path_factory.mktemp("served") / "clock.onnx"
    tsk_edge.export(fitted("mhtsk-regressor-time")[0], clock)
    with serving(wine_files / "wine.onnx", clock) as (_, client):
        yield client


def counts(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        (s.name.removeprefix("tsk_edge_"), *s.labels.values()): s.value for family in families for s in family.samples
    }


def tensor(**changes):
    return {"inputs": [{"name": "X", "shape": [1, 13], "datatype": "FP32", "data": [1] * 13} | changes]}


def test_the_triton_client_at_its_defaults(client, wine):
    model, X, _ = wine
    remote = triton.InferenceServerClient(f"127.0.0.1:{client.base_url.port}")
    assert remote.is_server_live() and remote.is_server_ready() and remote.is_model_ready("wine", "1")
    assert not remote.is_model_ready("absent")
    assert "binary_tensor_data" in remote.get_server_metadata()["extensions"]
    assert remote.get_model_metadata("wine")["inputs"] == [{"name": "X", "datatype": "FP32", "shape": [-1, 13]}]

    def infer(name, rows, binary=True, **options):
        given = triton.InferInput("X", list(rows.shape), np_to_triton_dtype(rows.dtype))
        return remote.infer(name, [given.set_data_from_numpy(rows, binary)], **options)

    for rows, binary in ((X.to_numpy(np.float32), True), (X.to_numpy(), False)):
        result = infer("wine", rows, binary, request_id="7")
        assert result.get_response()["id"] == "7"
        np.testing.assert_allclose(result.as_numpy("probabilities"), model.predict_proba(X), atol=1e-5)
        np.testing.assert_array_equal(model.classes_[result.as_numpy("class_index")], model.predict(X))
    only = infer("wine", X.to_numpy()[:2], outputs=[triton.InferRequestedOutput("class_index", binary_data=False)])
    assert only.as_numpy("probabilities") is None and only.as_numpy("class_index").tolist() == [1, 1]
    clock, rows, _ = fitted("mhtsk-regressor-time")
    np.testing.assert_allclose(infer("clock", rows).as_numpy("prediction"), clock.predict(rows), rtol=0, atol=1e-3)
    with pytest.raises(InferenceServerException, match="no model 'absent'"):
        infer("absent", rows)
    remote.close()


def test_the_triton_client_with_options(client, wine):
    model, X, _ = wine
    rows, before = np.array(X[:3], np.float32), counts(client)
    rows[1] = np.nan
    given = triton.InferInput("X", [3, 13], "FP32").set_data_from_numpy(rows)
    hints = {"priority": 1, "timeout": 10**6, "sequence_id": 5, "sequence_start": True}
    remote, asked = triton.InferenceServerClient(f"127.0.0.1:{client.base_url.port}"), {"flag_bad_rows": True}
    result = remote.infer("wine", [given], parameters=asked | {"explain": True}, **hints)
    assert model.classes_[result.as_numpy("class_index")[::2]].tolist() == model.predict(X[:3:2]).tolist()
    assert result.as_numpy("class_index")[1] == -1 and np.isnan(result.as_numpy("probabilities")[1]).all()
    assert [text[:5] for text in result.as_numpy("problem")] == [b"", b"row 1", b""]
    assert json.loads(result.as_numpy("explanation")[2]) == tsk_edge.Predictor("wine.onnx").explain(rows[2]).row()
    as_json = [triton.InferRequestedOutput("probabilities", binary_data=False)]
    assert np.isnan(remote.infer("wine", [given], outputs=as_json, parameters=asked).as_numpy("probabilities")[1]).all()
    assert counts(client)["bad_rows_total", "wine"] - before["bad_rows_total", "wine"] == 2
    with pytest.raises(InferenceServerException, match="no parameter 'explian'; did you mean 'explain'"):
        remote.infer("wine", [given], parameters={"explian": True})
    remote.close()

    checksum = hashlib.sha256(Path("wine.onnx").read_bytes()[:-64]).hexdigest()
    answer = client.post("/models/wine/predict?explain=true", json=X.iloc[0].to_dict()).json()
    assert result.get_response()["parameters"]["sha256"] == answer["sha256"] == checksum
    assert answer["explanation"]["prediction"] == answer["prediction"]


def test_both_protocols_feed_the_drift_metrics(client, wine):
    X, column = wine[1], wine[1].columns[wine[0].rule_base_.columns_that_count[0]]
    client.post("/models/wine/predict", json=X.sample(200, replace=True, random_state=0).to_dict("records"))
    assert not any(value for key, value in counts(client).items() if key[:1] == ("drifted_signals",) and "wine" in key)
    shifted = X.assign(**{column: X[column] + X[column].std()})
    client.post(INFER, json=tensor(shape=[178, 13], data=shifted.to_numpy().tolist()))
    found = {frozenset(key): value for key, value in counts(client).items()}
    assert found[frozenset(["drifted_signals", "wine", "feature"])] == 1
    assert found[frozenset(["drift_score", "wine", "feature", column])] > 1


def test_records_and_metrics(client, wine):
    model, X, _ = wine
    records, before = X[:3].to_dict("records"), counts(client)
    records[1]["proline"] = 1e5
    one, many = (client.post("/models/wine/predict", content=json.dumps(body)).json() for body in (records[0], records))
    assert one["prediction"] == "barolo" and one["probabilities"] == pytest.approx(
        dict(zip(model.classes_, model.predict_proba(X[:1])[0], strict=True)), abs=1e-5
    )
    assert [answer["out_of_range"] for answer in many] == [[], ["proline"], []]
    assert client.post("/models/wine/predict", json=[]).json() == []
    client.post("/models/wine/predict", json={})
    grown = {key: value - before.get(key, 0) for key, value in counts(client).items()}
    names = ["requests_total", "rows_total", "out_of_range_rows_total", "request_seconds_count"]
    assert [grown[name, "wine"] for name in names] == [4, 4, 1, 3] and grown["errors_total", "wine", "400"] == 1


@pytest.mark.parametrize(
    "path, body, headers, status, message",
    [
        ("/nowhere", "", {}, 404, "Not Found"),
        ("/v2", "", {}, 405, "Method"),
        ("/predict", "{}", {}, 404, "use /models/NAME/predict"),
        ("/v2/models/wine/versions/2/infer", "{}", {}, 404, "no version"),
        ("/models/wine/predict", "{", {}, 400, "not valid JSON"),
        ("/models/wine/predict", b"\xff\xfe\xfd", {}, 400, "not valid JSON"),
        ("/models/wine/predict", "[" * 100_000, {}, 400, "nested too deeply"),
        ("/models/wine/predict", "9" * 5000, {}, 400, "not valid JSON"),
        ("/models/wine/predict", "[1, 2]", {}, 400, "send a record"),
        ("/models/wine/predict", '{"ash": 1}', {}, 400, "no column named 'alcohol'"),
        ("/models/wine/predict", "[" + "{}," * 100_000 + "{}]", {}, 400, "too many rows"),
        ("/models/wine/predict", "{}", {"Content-Encoding": "gzip"}, 415, "compressed"),
        ("/models/wine/predict", "{}", {"Host": "rebound.example"}, 403, "Host"),
        ("/models/wine/predict?covrage=0.9", "{}", {}, 400, "no option 'covrage'; did you mean 'coverage'"),
        ("/models/wine/predict?explain=perhaps", "{}", {}, 400, "explain must be true or false"),
        ("/models/wine/predict?explain=1&explain=0", "{}", {}, 400, "given twice"),
        (f"{INFER}?explain=true", tensor(), {}, 400, "no options in its URL"),
        (INFER, tensor() | {"explain": True}, {}, 400, "no field 'explain'"),
        (INFER, tensor() | {"model_name": "clock"}, {}, 400, "model_name"),
        (INFER, tensor() | {"parameters": {"flag_bad_rows": "false"}}, {}, 400, "must be true or false"),
        (INFER, tensor(parameters={"scale": 2}), {}, 400, "no parameter 'scale'"),
        (INFER, tensor() | {"outputs": [{"name": "novelty", "parameters": {"top": 1}}]}, {}, 400, "parameter 'top'"),
        (INFER, " " * (9 << 20), {}, 413, "over the limit"),
        (INFER, tensor(shape=[1, 12]), {}, 400, "must be [rows, 13]"),
        (INFER, tensor(shape=[10**15, 13]), {}, 400, "too many rows"),
        (INFER, tensor(shape=[2, 13]), {}, 400, "needs 26 numbers"),
        (INFER, tensor(datatype="BYTES"), {}, 400, "datatype"),
        (INFER, tensor(data=["1"] * 13), {}, 400, "must be numbers"),
        (INFER, tensor(data=[float("nan")] * 13), {}, 400, "column 'alcohol': the value is missing"),
        (INFER, tensor(data=[1e39] * 13), {}, 400, "too large"),
        (INFER, tensor(data=[10**400] * 13), {}, 400, "too large"),
        (INFER, tensor(parameters={"binary_data_size": 52}), {}, 400, "need 52 bytes"),
        (INFER, tensor() | {"outputs": [{"name": "y"}]}, {}, 400, "no output 'y'"),
        (INFER, tensor(), {"Inference-Header-Content-Length": "999"}, 400, "within the body"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_requests_get_a_4xx_with_the_cause(path, body, headers, status, message, client):
    response = client.post(path, content=json.dumps(body) if isinstance(body, dict) else body, headers=headers)
    assert response.status_code == status and message in response.json()["error"]


def test_a_body_of_unknown_length_is_capped_while_it_is_read(client):
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=60) as connection:
        connection.sendall(f"POST {INFER} HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n".encode())
        connection.sendall((b"100000\r\n" + b" " * (1 << 20) + b"\r\n") * 9)  # and never the last chunk
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | st.just("\ud800"),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["name", "parameters", "binary_data_size"]), inner)
    ),
    max_leaves=6,
)


@given(
    value=_JSON, place=st.sampled_from(["name", "shape", "datatype", "data", "parameters", "inputs", "outputs", "id"])
)
def test_no_request_gets_a_5xx(value, place, client, wine):
    record = wine[1].iloc[0].to_dict()
    bodies = [
        value,
        tensor(**{place: value}),
        tensor() | {place: value},
        tensor(data=[value] * 13),
        record | {"ash": value},
        dict.fromkeys(record, value),
    ]
    for body in bodies:
        for path in (INFER, "/models/wine/predict"):
            assert client.post(path, content=json.dumps(body)).status_code in (200, 400)
    flagged = client.post("/models/wine/predict?explain&flag_bad_rows", content=json.dumps([value, bodies[-1]]))
    assert flagged.status_code == 200


def test_requests_that_arrive_together_get_their_own_answers(client, wine):
    model, X, _ = wine
    bodies = [json.dumps(record) for record in X[::15].to_dict("records")]
    with ExitStack() as stack:
        connections = [stack.enter_context(closing(HTTPConnection("127.0.0.1", client.base_url.port))) for _ in bodies]
        for _ in range(3):
            for connection, body in zip(connections, bodies, strict=True):
                connection.request("POST", "/models/wine/predict", body.encode())
            found = [list(json.load(each.getresponse())["probabilities"].values()) for each in connections]
            np.testing.assert_allclose(found, model.predict_proba(X[::15]), atol=1e-5)


def test_health_checks_are_answered_during_a_large_batch(client, wine):
    body = json.dumps(wine[1][:1].to_dict("records") * 25_000)
    with ThreadPoolExecutor(1) as pool, httpx.Client(base_url=client.base_url, trust_env=False, timeout=60) as other:
        started = counts(client)["requests_total", "wine"]
        batch, answered = pool.submit(other.post, "/models/wine/predict", content=body), 0
        while not batch.done():
            answered += counts(client)["requests_total", "wine"] > started and client.get("/v2/health/live").is_success
    assert len(batch.result().json()) == 25_000 and answered >= 3


def test_a_replaced_file_is_picked_up_and_a_broken_one_is_not(wine):
    _, X, y = wine
    record, seen, stop = X.iloc[0].to_dict(), [], threading.Event()
    with serving("wine.onnx") as (process, client), ThreadPoolExecutor(1) as pool:

        def ask():
            while not stop.is_set():
                seen.append(client.post("/predict", json=record).raise_for_status().json()["prediction"])

        asking = pool.submit(ask)
        try:
            Path("wine.onnx").write_bytes(Path("wine.onnx").read_bytes()[:999])
            assert "Kept the old wine" in process.stderr.readline()
            assert client.post("/predict", json=record).json()["prediction"] == "barolo"
            swapped = np.where(y == "barolo", "barbera", np.where(y == "barbera", "barolo", y))
            tsk_edge.export(tsk_edge.AYATSKClassifier(epochs=50).fit(X, swapped), "wine.onnx")
            assert "Reloaded wine\n" in iter(process.stderr.readline, "")
            assert client.post("/predict", json=record).json()["prediction"] == "barbera"
        finally:
            stop.set()
        asking.result()
        assert seen[0] == "barolo" and counts(client)["reloads_total", "wine", "ok"] == 1


@pytest.mark.parametrize("change", ["target", "task", "features", "classes"])
def test_a_replacement_that_does_another_job_is_refused(change, wine, caplog):
    X, y = wine[1], pd.Series(wine[2], name="cultivar")
    others = {
        "target": (AYATSKClassifier, X, y.rename("region")),
        "task": (AYATSKRegressor, X, y.str.len()),
        "features": (AYATSKClassifier, X[X.columns[::-1]], y),
        "classes": (AYATSKClassifier, X, y.str.upper()),
    }
    tsk_edge.export(AYATSKClassifier(epochs=5).fit(X, y), "wine.onnx")
    served = ServedModel(Path("wine.onnx"))
    old, (estimator, *data) = served.predictor, others[change]
    tsk_edge.export(estimator(epochs=5).fit(*data), "wine.onnx")
    served.refresh(Metrics())
    assert served.predictor is old and f"it changes the {change}" in caplog.text


def test_answers_say_how_far_to_trust_them(client, wine):
    records, before = [wine[1].iloc[0].to_dict(), dict.fromkeys(wine[1], 0)], counts(client)
    assert [answer["unfamiliar"] for answer in client.post("/models/wine/predict", json=records).json()] == [
        False,
        True,
    ]
    outputs = {output["name"]: output for output in client.post(INFER, json=tensor()).json()["outputs"]}
    assert (outputs["unfamiliar"]["datatype"], outputs["unfamiliar"]["data"]) == ("BOOL", [True])
    assert counts(client)["unfamiliar_rows_total", "wine"] - before["unfamiliar_rows_total", "wine"] == 2
    assert json.loads(client.get("/v2/models/wine").json()["properties"]["card"])["training_rows"] == 178

    clock, rows, _ = fitted("mhtsk-regressor-time")
    record = {f"x{column + 1}": value for column, value in enumerate(rows[0])}
    for query, coverage in (("", 0.9), ("?coverage=0.5", 0.5)):
        found = client.post(f"/models/clock/predict{query}", json=record).json()["interval"]
        assert found == pytest.approx(clock.predict_interval(rows[:1], coverage)[0], rel=0, abs=1e-3)
    request = tensor(shape=[1, 5], datatype="FP64", data=rows[0].tolist()) | {"parameters": {"coverage": 0.5}}
    assert client.post("/v2/models/clock/infer", json=request).json()["outputs"][-1]["data"] == pytest.approx(
        found, abs=1e-6, rel=0
    )
    for path in ("clock/predict?coverage=90", "clock/predict?coverage=most", "wine/predict?coverage=0.9"):
        assert client.post(f"/models/{path}", json=record | records[0]).status_code == 400


def test_sigterm_finishes_the_request_in_flight_and_no_value_is_logged(wine):
    body = json.dumps(wine[1].iloc[0].to_dict()).encode()
    with (
        serving("wine.onnx") as (process, client),
        socket.create_connection(("127.0.0.1", client.base_url.port)) as connection,
    ):
        client.post("/predict?ash=1234.5", json={"ash": 1234.5})
        connection.sendall(f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n".encode())
        while counts(client)["requests_total", "wine"] < 2:
            time.sleep(0.02)
        process.send_signal(signal.SIGTERM)
        time.sleep(0.5)
        connection.sendall(body)
        assert b'"prediction":"barolo"' in connection.makefile("rb").read()
        assert process.wait(30) == 0 and process.stderr.read() == ""


def test_a_token_guards_all_but_the_health_checks(wine):
    with serving("wine.onnx", TSK_EDGE_TOKEN="s3cret") as (_, client):
        for path in ("/v2", "/v2/models/wine", "/metrics"):
            statuses = [
                client.get(path, headers={"Authorization": given}).status_code
                for given in ("", "Bearer s3cre", "Bearer s3cret")
            ]
            assert statuses == [401, 401, 200]
        assert client.post(INFER, json=tensor()).status_code == client.post("/predict", json={}).status_code == 401
        assert client.get("/v2/health/ready").is_success


def test_bad_starts(client, wine, monkeypatch):
    monkeypatch.setenv("TSK_EDGE_TOKEN", " ")
    assert "--allow-anonymous" in refusal("serve", "wine.onnx", "--host", "0.0.0.0")
    assert "already in use" in refusal("serve", "wine.onnx", "--port", client.base_url.port)
    assert "both be named 'wine'" in refusal("serve", "wine.onnx", "./wine.onnx")
    assert "is a checkpoint" in refusal("serve", "wine.pt")
