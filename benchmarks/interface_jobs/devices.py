"""The server, and the generated C. Only the time for answers counts, and not that for starting or compiling."""

import http.client
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from compiled_trees import nanoseconds
from server import EMPTY

import tsk_edge
from interface_jobs.inputs import checkpoint, fitted_forest, model, table
from interface_jobs.measuring import Cost, Side, job, peak_mb
from interface_jobs.peers import FEATURES

N_REQUESTS = 500
# emlearn's forest, in the form that the loop of compiled_trees.py calls.
_FOREST = """
#include "forest.h"
union Entry { float value; };
static volatile int label;
#define predict(row, unused, out) label = forest_predict(&row[0].value, N_COLUMNS)
"""


def _seconds_of(pid: int) -> float:
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def _serving(arguments: list[str], body: str) -> Side:
    """A new server's time for one request."""

    def ask(connection: http.client.HTTPConnection, n_requests: int) -> None:
        for _ in range(n_requests):
            connection.request("POST", "/predict", body.encode())
            answer = connection.getresponse()
            assert answer.read() and answer.status == 200

    def measure() -> Cost:
        with subprocess.Popen([sys.executable, *arguments], stderr=subprocess.PIPE, text=True) as server:
            try:
                connection = http.client.HTTPConnection(
                    "127.0.0.1", re.findall(r":(\d+)$", server.stderr.readline())[0]
                )
                ask(connection, 20)
                start = _seconds_of(server.pid)
                ask(connection, N_REQUESTS)
                return Cost((_seconds_of(server.pid) - start) / N_REQUESTS, peak_mb(f"/proc/{server.pid}/status"))
            finally:
                server.terminate()

    return measure


@job("Server: a request", "an empty handler", 1, "row")
def serve(n_rows: int) -> tuple[Side, Side]:
    records = table(n_rows)[FEATURES].to_dict("records")
    body = json.dumps(records if n_rows > 1 else records[0])
    return _serving(["-m", "tsk_edge", "serve", model(table), "--port", "0"], body), _serving(["-c", EMPTY], body)


@job("Float C", "the forest in emlearn", 200, "rows")
def in_c(n_rows: int) -> tuple[Side, Side]:
    import emlearn

    np.seterr(all="ignore")  # importing emlearn makes them raise
    emlearn.convert(fitted_forest(table), method="inline", dtype="float").save(name="forest", file="forest.h")
    Path("header.h").write_text(_FOREST)
    report, rows = tsk_edge.export(checkpoint(table), "model.c"), table(n_rows)[FEATURES].to_numpy()

    def side(sources: list[str], X: np.ndarray) -> Side:
        return lambda: Cost(nanoseconds(Path.cwd(), sources, X, 3) * n_rows / 1e9)

    ours = side(["-DOURS", "model.c"], (rows - report.input_offsets).astype(report.precision.input))
    return ours, side([f"-I{emlearn.includedir}"], rows.astype("f"))
