"""Scores a partitioned table with one Predictor in each worker. Usage: dask_scoring.py MODEL 'PARTS*.csv' FOLDER"""

import sys
from pathlib import Path

import dask.dataframe as dd
from dask.distributed import Client, WorkerPlugin, get_worker

from tsk_edge import Predictor


class Model(WorkerPlugin):
    """Carries the file's bytes to every worker, including those that join later."""

    name = "model"

    def __init__(self, path):
        self.content = Path(path).read_bytes()

    def setup(self, worker):
        self.predictor = Predictor(self.content)


def score(partition):
    return partition.assign(prediction=get_worker().plugins["model"].predictor.predict(partition))


if __name__ == "__main__":
    model, parts, folder = sys.argv[1:]
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        client.register_plugin(Model(model))
        table = dd.read_csv(parts)
        no_rows = table.head(0)
        scored = table.map_partitions(score, meta=no_rows.assign(prediction=Predictor(model).predict(no_rows)))
        scored.to_csv(f"{folder}/part-*.csv", index=False)
