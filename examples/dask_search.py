"""A grid search, and one model's own folds, on Dask's workers. For many machines, give Client a scheduler's address."""

import joblib
from dask.distributed import Client, get_task_stream
from sklearn.datasets import load_diabetes, load_wine
from sklearn.model_selection import GridSearchCV

import tsk_edge

if __name__ == "__main__":
    search = GridSearchCV(tsk_edge.AYATSKClassifier(random_state=0), {"k": [2, 10], "n_mfs": [2, 3]}, cv=3)
    model = tsk_edge.SparseTSKRegressor(max_rules=4, random_state=0)
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None), joblib.parallel_config(backend="dask"):
        search.fit(*load_wine(return_X_y=True))
        with get_task_stream() as stream:
            model.fit(*load_diabetes(return_X_y=True))
    tsk_edge.export(search, "best.onnx")
    model.save("sparse.pt")
    print(len(stream.data), "tasks of the sparse model ran on the workers")
    print(search.best_params_, f"{search.best_score_:.3f}")
