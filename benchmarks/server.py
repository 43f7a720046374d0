"""Single-row Wine requests over loopback, beside an empty handler on the same stack.

Each load is bounded in count and in time. Eight kept-alive connections each wait for an answer before asking again.
"""

import common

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

import numpy as np
from sklearn.datasets import load_wine

import tsk_edge

CONNECTIONS, ROUNDS, REQUESTS_IN_A_ROUND, MOST_SECONDS = 8, 10, 10_000, 30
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


def load(port: int, path: str, body: str) -> tuple[float, list[float], int]:
    """Requests a second, each one's latency, and how many failed."""
    request = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    latencies, errors, sent = [], 0, CONNECTIONS
    with selectors.DefaultSelector() as waiting, ExitStack() as stack:
        start = perf_counter()
        for _ in range(CONNECTIONS):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            waiting.register(connection, selectors.EVENT_READ, [connection, perf_counter(), b""])
            connection.sendall(request)
        while len(latencies) < sent and perf_counter() - start < MOST_SECONDS:
            for key, _ in waiting.select(1):
                connection, asked, received = key.data
                key.data[2] = received = received + connection.recv(65536)
                if received.endswith(b"}"):
                    latencies.append(perf_counter() - asked)
                    errors += not received.startswith(b"HTTP/1.1 200")
                    key.data[1:] = perf_counter(), b""
                    if sent < REQUESTS_IN_A_ROUND:
                        connection.sendall(request)
                        sent += 1
        return len(latencies) / (perf_counter() - start), latencies, errors + sent - len(latencies)


def resident_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0]) * 1024 / 1e6


if __name__ == "__main__":
    X, y = load_wine(return_X_y=True, as_frame=True)
    record = json.dumps(X.iloc[0].to_dict())
    tensor = json.dumps({"inputs": [{"name": "X", "shape": [1, 13], "datatype": "FP32", "data": X.iloc[0].tolist()}]})
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as servers:

        def start(*arguments: str) -> tuple[int, int]:
            process = servers.enter_context(
                subprocess.Popen([sys.executable, *arguments], stderr=subprocess.PIPE, text=True)
            )
            servers.callback(process.terminate)
            return process.pid, int(re.findall(r":(\d+)$", process.stderr.readline())[0])

        tsk_edge.export(tsk_edge.AYATSKClassifier().fit(X, y), f"{scratch}/wine.onnx")
        (_, empty), (pid, ours) = (
            start("-c", EMPTY),
            start("-m", "tsk_edge", "serve", f"{scratch}/wine.onnx", "--port", "0"),
        )
        loads = {
            "empty handler": (empty, "/predict", record),
            "`/predict`": (ours, "/predict", record),
            "`/v2/models/wine/infer`": (ours, "/v2/models/wine/infer", tensor),
        }
        results, memory = {name: [] for name in loads}, []
        for _ in range(ROUNDS):
            for name, target in loads.items():
                results[name].append(load(*target))
            memory.append(resident_mb(pid))
    common.table("", "Requests/s", "Of the empty handler's", "p99", "Errors")
    rates = {name: np.median([rate for rate, _, _ in rounds]) for name, rounds in results.items()}
    for name, rounds in results.items():
        latencies, errors = np.concatenate([times for _, times, _ in rounds]), sum(failed for _, _, failed in rounds)
        share, p99 = rates[name] / rates["empty handler"], common.duration(np.percentile(latencies, 99))
        common.row([name, f"{rates[name]:,.0f}", f"{share:.0%}", p99, f"{errors} in {len(latencies):,}"])
    print(f"\nResident memory: {memory[0]:.1f} MB after the first round, {memory[-1]:.1f} MB after the last")
