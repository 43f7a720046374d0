"""Slow, numerous and large requests over loopback, each against a new server that may open 1,024 files.

Meanwhile another client asks for a health check and one prediction, ten times a second, on new connections. Linux only.
"""

import common

import argparse
import http.client
import json
import re
import resource
import select
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np

BODY_BYTES = 8 << 20
HOLD_SECONDS = 3
GIVE_UP_MB = 1500
NARROW, MANY_CLASSES, WIDE = (f"/models/{name}/predict" for name in ("narrow", "classes", "wide"))
RECORD = b'{"x1":0.5,"x2":0.5}'


def export_models(folder: Path) -> None:
    import tsk_edge

    rng = np.random.default_rng(0)
    X, wide = rng.random((1000, 2)), rng.random((100, 2000))
    for name, n_classes in (("narrow", 10), ("classes", 200)):
        model = tsk_edge.HTSKClassifier(epochs=2).fit(X, np.arange(len(X)) % n_classes)
        tsk_edge.export(model, folder / f"{name}.onnx")
    tsk_edge.export(
        tsk_edge.SparseTSKRegressor(max_rules=1, max_features=1).fit(wide, wide[:, 0]), folder / "wide.onnx"
    )


def head(path: str, length: int) -> bytes:
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


def repeated(item: bytes, count: int | None = None) -> bytes:
    """A JSON list of `count` items, or of as many as a body may hold."""
    count = count or (BODY_BYTES - 200) // (len(item) + 1)
    return b"[" + b",".join([item] * count) + b"]"


class Server:
    def __init__(self, process: subprocess.Popen, port: int, sockets: ExitStack) -> None:
        self.process, self.port, self.sockets = process, port, sockets
        self.statuses: Counter[str] = Counter()  # of the load's own requests, where it waits for them
        self.peak_mb = 0.0

    def measure_memory(self) -> None:
        if self.process.poll() is not None:
            return
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text()):
            self.peak_mb = int(found[1]) * 1024 / 1e6
        if self.peak_mb > GIVE_UP_MB:
            self.process.kill()

    def ask(self, path: str, body: bytes | None = None, seconds: float = 120) -> str:
        client = http.client.HTTPConnection("127.0.0.1", self.port, timeout=seconds)
        try:
            client.request("GET" if body is None else "POST", path, body)
            response = client.getresponse()
            response.read()
            return str(response.status)
        except (OSError, http.client.HTTPException):
            return "no answer"
        finally:
            client.close()

    def open_and_send(self, count: int, data: bytes) -> list[socket.socket]:
        """Each sends what the server will take of `data`, and then neither sends nor reads."""
        opened = []
        with suppress(TimeoutError, ConnectionError):  # from a server that accepts no more
            for _ in range(count):
                opened.append(self.sockets.enter_context(socket.create_connection(("127.0.0.1", self.port), 3)))
        unsent = {connection.fileno(): (connection, memoryview(data)) for connection in opened if data}
        writable, give_up_at = select.poll(), time.monotonic() + 20
        for number in unsent:
            writable.register(number, select.POLLOUT)
        while unsent and time.monotonic() < give_up_at and (ready := writable.poll(1000)):
            for number, _ in ready:
                connection, rest = unsent.pop(number)
                with suppress(OSError):
                    if rest := rest[connection.send(rest) :]:
                        unsent[number] = connection, rest
                if number not in unsent:
                    writable.unregister(number)
        return opened


@contextmanager
def serving(folder: Path, log: Path, most_files: int) -> Iterator[Server]:
    command = [sys.executable, "-m", "tsk_edge", "serve", *map(str, folder.glob("*.onnx")), "--port", "0"]
    limit_files = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (most_files, most_files))
    with (
        log.open("w") as stream,
        subprocess.Popen(command, stderr=stream, preexec_fn=limit_files) as process,
        ExitStack() as sockets,
    ):
        try:
            while not (found := re.search(r":(\d+)\n", log.read_text())):
                assert process.poll() is None, log.read_text()
                time.sleep(0.05)
            yield Server(process, int(found[1]), sockets)
        finally:
            process.kill()


def stall(server: Server, count: int, data: bytes = b"") -> None:
    server.open_and_send(count, data)
    time.sleep(HOLD_SECONDS)


def trickle_headers(server: Server, count: int) -> None:
    connections = server.open_and_send(count, b"GET /v2 HTTP/1.1\r\nX-Slow: ")
    for _ in range(HOLD_SECONDS):
        time.sleep(1)
        for connection in connections:
            with suppress(OSError):
                connection.send(b"a")


def send_at_once(server: Server, path: str, body: bytes, count: int = 4) -> None:
    with ThreadPoolExecutor(count) as pool:
        server.statuses.update(pool.map(server.ask, [path] * count, [body] * count))


def never_read(server: Server, count: int) -> None:
    """Each request is short, and its answer has a million probabilities."""
    body = repeated(RECORD, 5000)
    server.open_and_send(count, head(MANY_CLASSES, len(body)) + body)
    time.sleep(4 * HOLD_SECONDS)


def all_together(server: Server) -> None:
    never_read(server, 8)
    server.open_and_send(200, head(NARROW, 40_000) + b" " * 32_000)
    for body in (worst_json(), repeated('"ā"'.encode(), 1_450_000), worst_json()):
        send_at_once(server, NARROW, body)


def worst_json() -> bytes:
    """The largest found that is still parsed: short numbers, distinct names, and a letter that widens all the text."""
    names = ",".join(f'"{number:x}":-9' for number in range(220_000))
    start = f'["\N{GRINNING FACE}",{{{names}}}'.encode()
    return start + b",-9" * ((BODY_BYTES - len(start) - 1) // 3) + b"]"


def tensor(n_rows: int, n_columns: int) -> bytes:
    heading = json.dumps({"name": "X", "shape": [n_rows, n_columns], "datatype": "FP32"})[:-1].encode()
    return b'{"inputs":[' + heading + b',"data":' + repeated(b"-9", n_rows * n_columns) + b"}]}"


def loads() -> dict[str, Callable[[Server], None]]:
    chunked = f"POST {NARROW} HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n".encode()
    pipelined = b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n" * 50_000
    far_out = json.dumps({f"x{column + 1}": 9 for column in range(2000)}).encode()
    long_string = b'[{"x1":"' + b"a" * 100_000 + b'","x2":1},' + repeated(RECORD, 5000)[1:]
    stalls = {
        "Nothing": (0, b""),
        "1,100 idle connections": (1100, b""),
        "5,000 idle connections": (5000, b""),
        "100 uploads of 8 MB, stalled": (100, head(NARROW, BODY_BYTES) + b" " * 8_000_000),
        "100 chunked uploads, stalled": (100, chunked + (b"10000\r\n" + b" " * 65536 + b"\r\n") * 120),
        "1,100 small uploads, stalled": (1100, head(NARROW, 40_000) + b" " * 32_000),
        "1,100 malformed requests": (1100, b"nonsense\r\n\r\n"),
        "300 heads of 3,000 headers": (300, head(NARROW, 9)[:-2] + b"a:b\r\n" * 3000 + b"\r\n"),
        "100 clients pipeline 2 MB, unread": (100, pipelined),
    }
    bodies = {
        "`[[],[],...]`": (NARROW, repeated(b"[]")),
        "`[{},{},...]`": (NARROW, repeated(b"{}")),
        "the worst JSON found": (NARROW, worst_json()),
        "a long string among numbers": (NARROW, long_string),
        "100,000 records, 10 classes": (NARROW, repeated(b'{"x1":9,"x2":9}', 100_000)),
        "100,000 rows as a tensor": ("/v2/models/narrow/infer", tensor(100_000, 2)),
        "wide records, out of range": (WIDE, repeated(far_out)),
        "a wide tensor": ("/v2/models/wide/infer", tensor(1390, 2000)),
        "10,000 records with 1 of 2,000 columns": (WIDE, repeated(b'{"x1":1}', 10_000)),
    }
    found = {name: partial(stall, count=count, data=data) for name, (count, data) in stalls.items()}
    found["5,000 trickle their headers"] = partial(trickle_headers, count=5000)
    found["30 never read a 30 MB answer"] = partial(never_read, count=30)
    for name, (path, body) in bodies.items():
        found[f"4 x {name}"] = partial(send_at_once, path=path, body=body)
    found["Unread answers, stalled uploads and the worst JSON"] = all_together
    return found


def watch(server: Server, done: threading.Event) -> list[tuple[str, float]]:
    checks = []
    while not done.wait(0.1):
        for path, body in (("/v2/health/live", None), (NARROW, RECORD)):
            start = time.perf_counter()
            checks.append((server.ask(path, body, seconds=3), time.perf_counter() - start))
        server.measure_memory()
    return checks


def measure(name: str, load: Callable[[Server], None], folder: Path, most_files: int) -> None:
    log, done = folder / "log", threading.Event()
    with serving(folder, log, most_files) as server, ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch, server, done)
        try:
            load(server)
            time.sleep(0.2)
        finally:
            done.set()
        statuses, seconds = zip(*watching.result(), strict=True)
        server.measure_memory()
        answered = f"{statuses.count('200')} of {len(statuses)}"
        own = ", ".join(f"{count} x {status}" for status, count in sorted(server.statuses.items()))
        n_lines = log.read_bytes().count(b"\n")
        common.row([name, f"{server.peak_mb:.0f}", answered, common.duration(max(seconds)), f"{n_lines:,}", own])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1024, help="the server's limit on open files")
    parser.add_argument("--only", default="", help="a regular expression for the loads' names")
    options = parser.parse_args()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with tempfile.TemporaryDirectory() as scratch:
        export_models(Path(scratch))
        common.table("Load", "Peak MB", "Checks answered", "Slowest check", "Log lines", "The load's statuses")
        for name, load in loads().items():
            if re.search(options.only, name):
                measure(name, load, Path(scratch), options.files)
