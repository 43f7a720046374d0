"""A grid search on Dask's worker processes. For many machines, give Client the scheduler's address."""

import joblib
from dask.distributed import Client
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV

import tsk_edge

if __name__ == "__main__":
    search = GridSearchCV(tsk_edge.AYATSKClassifier(random_state=0), {"k": [2, 10], "n_mfs": [2, 3]}, cv=3)
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None), joblib.parallel_config(backend="dask"):
        search.fit(*load_wine(return_X_y=True))
    tsk_edge.export(search, "best.onnx")
    print(search.best_params_, f"{search.best_score_:.3f}")
