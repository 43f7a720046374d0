"""Single-row Wine requests over loopback, beside an empty handler on the same stack.

Each load is bounded in count and in time. Kept-alive connections each wait for an answer before asking again. The
server's CPU time for a request depends less on what else the machine does than its rate. Linux only.
"""

import common

import argparse
import json
import re
import selectors
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.datasets import load_wine

import tsk_edge

MOST_SECONDS, BATCH_ROWS = 30, (10, 100, 1000)
EMPTY = """
import sys
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route
from tsk_edge.runtimes.server import access, metrics, run

async def empty(request):
    return Response(b"{}", media_type="application/json")

listener = run.listen("127.0.0.1", 0, access.Access())
print(f":{listener.getsockname()[1]}", file=sys.stderr, flush=True)
run.run(Starlette(routes=[Route("/predict", empty, methods=["POST"])]), listener, metrics.Metrics())
"""


def is_whole(answer: bytes) -> bool:
    head = re.match(rb"(?s).*?content-length: (\d+).*?\r\n\r\n", answer)
    return head is not None and len(answer) == head.end() + int(head[1])


def load(port: int, path: str, body: str, n_requests: int, n_connections: int) -> tuple[float, list[float], int]:
    """Requests a second, each one's latency, and how many failed."""
    request = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    latencies, errors, sent = [], 0, n_connections
    with selectors.DefaultSelector() as waiting, ExitStack() as stack:
        start = perf_counter()
        for _ in range(n_connections):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            waiting.register(connection, selectors.EVENT_READ, [connection, perf_counter(), b""])
            connection.sendall(request)
        while len(latencies) < sent and perf_counter() - start < MOST_SECONDS:
            for key, _ in waiting.select(1):
                connection, asked, received = key.data
                key.data[2] = received = received + connection.recv(65536)
                if is_whole(received):
                    latencies.append(perf_counter() - asked)
                    errors += not received.startswith(b"HTTP/1.1 200")
                    key.data[1:] = perf_counter(), b""
                    if sent < n_requests:
                        connection.sendall(request)
                        sent += 1
        return len(latencies) / (perf_counter() - start), latencies, errors + sent - len(latencies)


def resident_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0]) * 1024 / 1e6


def cpu_seconds(pid: int) -> float:
    """Of all its threads."""
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def tensor_of(rows: Any) -> str:
    tensor = {"name": "X", "shape": rows.shape, "datatype": "FP32", "data": rows.to_numpy().ravel().tolist()}
    return json.dumps({"inputs": [tensor]})


def measure(loads: dict[str, tuple[int, int, str, str]], n_rounds: int, n_requests: int, n_connections: int) -> None:
    """Prints a table. The loads take turns, and each is set beside the first in the same round."""
    rates, costs, latencies = ({name: [] for name in loads} for _ in range(3))
    errors, first = dict.fromkeys(loads, 0), next(iter(loads))
    for _ in range(n_rounds):
        for name, (pid, *target) in loads.items():
            before = cpu_seconds(pid)
            rate, times, n_failed = load(*target, n_requests, n_connections)
            costs[name].append((cpu_seconds(pid) - before) / len(times))
            rates[name].append(rate)
            latencies[name] += times
            errors[name] += n_failed
    headings = "Requests/s", "Of the empty handler's", "CPU time", "By CPU time", "p99", "Errors"
    common.table(f"{n_connections} connection{'s' * (n_connections > 1)}", *headings)
    for name in loads:
        by_rate, by_cost = np.divide(rates[name], rates[first]), np.divide(costs[first], costs[name])
        cells = [f"{np.median(rates[name]):,.0f}", f"{np.median(by_rate):.0%}", common.duration(np.median(costs[name]))]
        cells += [f"{np.median(by_cost):.0%}", common.duration(np.percentile(latencies[name], 99))]
        common.row([name, *cells, f"{errors[name]} in {len(latencies[name]):,}"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=25)
    n_rounds = parser.parse_args().rounds
    X, y = load_wine(return_X_y=True, as_frame=True)
    record, infer = json.dumps(X.iloc[0].to_dict()), "/v2/models/wine/infer"
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as servers:

        def start(*arguments: str) -> tuple[int, int]:
            process = servers.enter_context(
                subprocess.Popen([sys.executable, *arguments], stderr=subprocess.PIPE, text=True)
            )
            servers.callback(process.terminate)
            return process.pid, int(re.findall(r":(\d+)$", process.stderr.readline())[0])

        tsk_edge.export(tsk_edge.AYATSKClassifier().fit(X, y), f"{scratch}/wine.onnx")
        empty, ours = (
            start("-c", EMPTY),
            start("-m", "tsk_edge", "serve", f"{scratch}/wine.onnx", "--port", "0"),
        )
        loads = {
            "empty handler": (*empty, "/predict", record),
            "`/predict`": (*ours, "/predict", record),
            f"`{infer}`": (*ours, infer, tensor_of(X[:1])),
        }
        measure(loads, n_rounds, 1000, n_connections=1)
        memory = resident_mb(ours[0])
        measure(loads, n_rounds, 2000, n_connections=8)
        print(f"\nResident memory: {memory:.1f} MB before that table, {resident_mb(ours[0]):.1f} MB after it")

        common.table("CPU time for each row", *(f"{n_rows:,} rows" for n_rows in BATCH_ROWS))
        for path, body_of in (("/predict", lambda rows: rows.to_json(orient="records")), (infer, tensor_of)):
            costs = []
            for n_rows in BATCH_ROWS:
                body, before = body_of(X.sample(n_rows, replace=True, random_state=0)), cpu_seconds(ours[0])
                _, times, n_failed = load(ours[1], path, body, 20_000 // n_rows, n_connections=1)
                assert not n_failed
                costs.append((cpu_seconds(ours[0]) - before) / len(times) / n_rows)
            common.row([f"`{path}`", *map(common.duration, costs)])
