"""The real server on loopback, against clients that are slow, numerous, large or gone."""

import http.client
import json
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import pytest
import tritonclient.http as triton
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import InferenceServerException

import tsk_edge
from tsk_edge import Predictor, TskEdgeError, limits
from tsk_edge.runtimes.server.answers import answer_records
from tsk_edge.runtimes.server.protocol import answer_tensors

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("server_limits"),
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, and limits the open files"),
]
RECORD = b'{"x1":0.5,"x2":0.5}'
HEALTH = b"GET /v2/health/live HTTP/1.1\r\nHost: localhost\r\n\r\n"
FULL = limits.REQUEST_BYTES
START = """
import resource
from tsk_edge.cli import main
from tsk_edge.runtimes.server import connections, memory, workers
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
{changes}
main()
"""
# A large request runs only once the test has made a file named "go".
GATED = """
import os, time
run = workers.Job.run
def gated(job):
    while not job.is_small() and not os.path.exists("go"):
        time.sleep(0.01)
    return run(job)
workers.Job.run = gated
"""
# Bytes that a client has sent may still wait in the kernel. A file named "held" says that the server holds 30 MB.
TELLS_WHEN_HELD = """
memory.STALLED_SECONDS = 600
hold = memory.Budget.hold
def telling(budget, connection, size):
    hold(budget, connection, size)
    if sum(budget._held.values()) == 30_000_000:
        open("held", "w").close()
memory.Budget.hold = telling
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Two columns and 200 classes, so that a short request has a long answer."""
    path, X = tmp_path_factory.mktemp("limits") / "m.onnx", np.random.default_rng(0).random((1000, 2))
    tsk_edge.export(tsk_edge.HTSKClassifier(epochs=1).fit(X, np.arange(len(X)) % 200), path)
    return path


class Server:
    def __init__(self, process, client, sockets):
        self.process, self.client, self.sockets, self.port = process, client, sockets, client.base_url.port

    def send(self, data=b""):
        connection = self.sockets.enter_context(socket.create_connection(("127.0.0.1", self.port), timeout=60))
        connection.sendall(data)
        return connection

    def count(self, name, **labels):
        families = text_string_to_metric_families(self.client.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples if sample.name == f"tsk_edge_{name}"]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def is_well(self):
        """On new connections, which is how a health check comes."""
        requests = HEALTH, post(RECORD)
        return [reply(self.send(request))[0] for request in requests] == [200, 200]

    def peak_mb(self):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1000


@contextmanager
def serving(model, *options, changes=""):
    """With 256 open files. Whatever the test does, nothing may be logged."""
    command = [sys.executable, "-c", START.format(changes=changes), "serve", model, "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://\S+", process.stderr.readline())[0]
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client, ExitStack() as sockets:
                yield Server(process, client, sockets)
            process.terminate()
            assert process.communicate(timeout=60)[1] == "" and process.returncode == 0
        finally:
            process.kill()


def head(length, extra=""):
    return f"POST /predict HTTP/1.1\r\nHost: localhost\r\n{extra}Content-Length: {length}\r\n\r\n".encode()


def post(body, extra=""):
    return head(len(body), extra) + body


def repeated(item, count):
    return b"[" + b",".join([item] * count) + b"]"


def reply(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read()), response.headers


def wait_until(condition):
    give_up_at = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up_at
        time.sleep(0.02)


@pytest.mark.parametrize(
    "sent", [b"", b"GET /v2 HTTP/1.1\r\nX-Slow: a", head(100) + b"["], ids=["idle", "head", "body"]
)
def test_more_connections_than_files_shed_the_oldest(sent, model):
    with serving(model) as server:
        connections = [server.send(sent) for _ in range(600)]
        assert server.is_well()
        status, body, headers = reply(connections[0])
        assert (status, headers["Retry-After"]) == (503, "1") and "too many connections" in body["error"]
        assert server.count("errors_total", status="503") >= 600 - 256


def test_an_upload_outlasts_a_flood_of_idle_connections(model):
    with serving(model) as server:
        upload = server.send(post(RECORD)[:-1])
        wait_until(lambda: server.count("requests_total") == 1)
        for _ in range(600):
            server.send()
        assert server.is_well()
        upload.sendall(RECORD[-1:])
        assert reply(upload)[0] == 200


def test_only_clients_that_keep_up_are_waited_for(model):
    with serving(model, changes="connections.MOST_LAG_SECONDS = 1.5") as server:
        unread = server.send(post(repeated(RECORD, 500)))
        silent, stalled = server.send(), server.send(head(10**6) + b" " * 100_000)
        slow_head, slow_body = server.send(b"GET /v2 HTTP/1.1\r\nX-Slow: "), server.send(head(10**6))
        honest, left = server.send(head(10**6) + RECORD), 10**6 - len(RECORD)
        while server.count("errors_total", status="408") < 5 or left > 940_000:
            time.sleep(0.1)
            left -= honest.send(b" " * 2000)
            for connection in (slow_head, slow_body):
                with suppress(OSError):
                    connection.send(b"a")
        honest.sendall(b" " * left)
        assert reply(honest)[0] == 200
        assert reply(silent)[0] == reply(stalled)[0] == 408
        with pytest.raises(ConnectionResetError):
            reply(unread)


def test_uploads_beyond_the_budget_get_a_503_that_clients_can_read(model):
    with serving(model, changes=TELLS_WHEN_HELD) as server:
        for _ in range(4):
            server.send(head(FULL) + b" " * 7_500_000)  # which leaves 3.5 MB
        wait_until(Path("held").exists)
        response = server.client.post("/predict", content=b" " * FULL)
        assert (response.status_code, response.headers["retry-after"]) == (503, "1")
        assert "no memory free" in response.json()["error"]
        assert reply(server.send(post(b" " * FULL, "Connection: close\r\n")))[0] == 503
        assert server.client.post("/predict", content=iter([b" " * 65536] * 100)).status_code == 503

        remote, rows = triton.InferenceServerClient(f"127.0.0.1:{server.port}"), np.zeros((500_000, 2), np.float32)
        with pytest.raises(InferenceServerException, match=r"503.*no memory free"):
            remote.infer("m", [triton.InferInput("X", list(rows.shape), "FP32").set_data_from_numpy(rows)])
        remote.close()
        assert server.is_well()


def test_uploads_without_the_token_are_refused_and_hold_nothing(model, monkeypatch):
    monkeypatch.setenv("TSK_EDGE_TOKEN", "s3cret")
    with serving(model, changes="memory.STALLED_SECONDS = 600") as server:
        strangers = [server.send(head(FULL) + b" " * (FULL - 1)) for _ in range(8)]
        assert [reply(connection)[0] for connection in strangers] == [401] * 8
        assert reply(server.send(post(RECORD.ljust(FULL), "Authorization: Bearer s3cret\r\n")))[0] == 200


def test_stalled_uploads_give_way_to_one_that_moves(model):
    with serving(model, changes="memory.STALLED_SECONDS = 0.3") as server:
        stalled = [server.send(head(FULL) + b" " * (FULL - 1)) for _ in range(40)]
        wait_until(lambda: server.client.post("/predict", content=RECORD.ljust(FULL)).status_code == 200)
        assert reply(stalled[0])[0] == 503 and server.is_well() and server.peak_mb() < 200


def test_unread_answers_give_way_to_a_request_that_needs_their_memory(model):
    with serving(model) as server:
        unread = server.send(post(repeated(RECORD, 5000)))
        wait_until(lambda: server.count("rows_total") == 5000)
        wait_until(lambda: server.client.post("/predict", content=RECORD.ljust(FULL)).status_code == 200)
        with pytest.raises(ConnectionResetError):
            reply(unread)


def test_the_queue_is_bounded_and_skips_clients_that_have_gone(model):
    request = post(repeated(RECORD, 200))
    with serving(model, changes=GATED) as server:
        first = server.send(request)
        wait_until(lambda: server.count("requests_total") == 1)
        others = [server.send(request) for _ in range(63)]
        wait_until(lambda: server.count("requests_total") == 64)
        assert "too many requests waiting" in reply(server.send(request))[1]["error"]
        for connection in others[:-1]:
            connection.close()
        assert server.is_well()
        Path("go").touch()
        assert reply(first)[0] == reply(others[-1])[0] == 200
        assert server.count("rows_total") == 200 + 1 + 200


def test_odd_http_is_bounded_and_not_logged(model):
    with serving(model) as server:
        too_large = post(b"", "a:b\r\n" * 200), post(b"", f"a:{'b' * 20_000}\r\n"), b"GET /" + b"a" * 10**6
        bad_chunk = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n"
        for request in (b"nonsense\r\n\r\n", bad_chunk, *too_large):
            status, body, _ = reply(server.send(request))
            assert status == 400 and "not valid HTTP" in body["error"]
        assert reply(server.send(post(RECORD, "Connection: upgrade\r\nUpgrade: websocket\r\n")))[0] == 200
        pipelined = server.send(HEALTH * 299 + post(RECORD, "Connection: close\r\n"))
        assert pipelined.makefile("rb").read().count(b"HTTP/1.1 200") == 300

        never_reads = server.send()
        never_reads.settimeout(1)
        with pytest.raises(TimeoutError):  # as the server stops reading
            never_reads.sendall(post(RECORD.ljust(5000)) * 10_000)
        assert server.is_well()


def test_the_worst_bodies_stay_under_the_units_memory_limit(model):
    bodies = {
        "would unpack": repeated(b"[]", FULL // 3 - 1),
        "would unpack to": repeated(b"[[[[{}]]]]", FULL // 11 - 1),
        "too many rows": repeated(b"-9", FULL // 3 - 1),
        "is not a number": b'[{"x1":"' + b"a" * 20_000 + b'","x2":1},' + repeated(RECORD, 4000)[1:],
        "too many names": json.dumps(dict.fromkeys(range(600_000), 0), separators=",:").encode(),
    }
    with serving(model) as server:
        for cause, body in bodies.items():
            for connection in [server.send(post(body)) for _ in range(3)]:
                assert cause in reply(connection)[1]["error"]
        assert len(server.client.post("/predict", content=repeated(RECORD, 5000)).json()) == 5000
        assert server.peak_mb() < 330


def test_a_raised_body_limit_raises_the_budgets(model):
    with serving(model, "--max-body-mb", "40") as server:
        assert server.client.post("/predict", content=RECORD.ljust(40 << 20)).status_code == 200


def test_counters_start_at_zero_formats_are_negotiated_and_an_empty_id_is_echoed(model):
    with serving(model) as server:
        plain = server.client.get("/metrics")
        assert plain.headers["content-type"].startswith("text/plain; version=0.0.4")
        for series in (
            'errors_total{model="m",status="503"}',
            'errors_total{model="",status="401"}',
            'reloads_total{model="m",result="ok"}',
            'reloads_total{model="m",result="failed"}',
            'rows_total{model="m"}',
        ):
            assert f"tsk_edge_{series} 0.0\n" in plain.text
        asked = server.client.get("/metrics", headers={"Accept": "application/openmetrics-text; version=1.0.0"})
        assert asked.headers["content-type"].startswith("application/openmetrics-text")
        assert asked.text.endswith("# EOF\n")

        request = {"inputs": [{"name": "X", "shape": [1, 2], "datatype": "FP32", "data": [0, 0]}]}
        assert server.client.post("/v2/models/m/infer", json=request | {"id": ""}).json()["id"] == ""
        assert "id" not in server.client.post("/v2/models/m/infer", json=request).json()


def test_batches_join_up_and_errors_name_the_row_of_the_request(model, monkeypatch):
    predictor, X = Predictor(model), np.random.default_rng(1).random((130, 2))
    records = [{"x1": a, "X2": b, "note [{": '\\"[' * 5000} for a, b in X]
    answers = json.loads(answer_records(predictor, json.dumps(records).encode()).body)
    assert [answer["prediction"] for answer in answers] == predictor.predict(X).tolist()
    for last in ({"x1": 1}, {"x1": 1, "x2": None}, {"x1": 1, "x2": "a"}, {"x1": 1, "x2": [1]}):
        with pytest.raises(TskEdgeError, match=r"^row 130\b"):
            answer_records(predictor, json.dumps([*records, last]).encode())
    monkeypatch.setattr(limits, "REQUEST_ANSWER_BYTES", 10_000)
    with pytest.raises(TskEdgeError, match="too many bytes in the answer"):
        answer_records(predictor, repeated(RECORD, 10))


def test_a_long_tensor_is_written_whole(model):
    predictor, X = Predictor(model), np.random.default_rng(1).random((130, 2))
    tensor = {"name": "X", "shape": [130, 2], "datatype": "FP64", "data": X.tolist()}
    body = json.dumps({"id": '"data":null', "inputs": [tensor]}).encode()
    answer = json.loads(answer_tensors("m", predictor, body, None).body)
    expected = {name: values.ravel().tolist() for name, values in predictor.results(X).items()}
    assert {output["name"]: output["data"] for output in answer["outputs"]} == expected
    assert answer["id"] == '"data":null'


def test_records_that_leave_out_columns_are_limited_by_the_models_width(model, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_CELLS", 10)
    predictor = Predictor(model)
    monkeypatch.setattr(type(predictor.rule_base_), "row_size", 1000)
    with pytest.raises(TskEdgeError, match="too many records"):
        answer_records(predictor, repeated(RECORD, 10))
