"""Estimators, predictors and streams, in a process that has imported them."""

from collections import deque

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neural_network import MLPClassifier

import tsk_edge
from interface_jobs.inputs import checkpoint, fitted_forest, forest_model, model, normal, table, vibration
from interface_jobs.measuring import Side, call, job
from interface_jobs.peers import FEATURES, HOP, WINDOW, features_of, session


@job("Estimator: `fit`", "boosting", 500, "rows")
def fit(n_rows: int) -> tuple[Side, Side]:
    rows = table(n_rows)
    X, y = rows[FEATURES], rows["label"]
    ours, theirs = tsk_edge.SparseTSKClassifier(random_state=0), HistGradientBoostingClassifier(random_state=0)
    return call(lambda: ours.fit(X, y)), call(lambda: theirs.fit(X, y))


@job("Estimator: `predict_proba`", "the forest", 2000, "rows")
def predict_proba(n_rows: int) -> tuple[Side, Side]:
    X, ours, theirs = table(n_rows)[FEATURES].to_numpy(), tsk_edge.load(checkpoint(table)), fitted_forest(table)
    return call(lambda: ours.predict_proba(X)), call(lambda: theirs.predict_proba(X))


@job("Estimator: `explain`", "shap", 10, "rows")
def explain(n_rows: int) -> tuple[Side, Side]:
    import shap

    X, ours = table(n_rows)[FEATURES].to_numpy(), tsk_edge.load(checkpoint(table))
    theirs = shap.TreeExplainer(fitted_forest(table))
    return call(lambda: ours.explain(X)), call(lambda: theirs.shap_values(X))


@job("Estimator: `partial_fit`", "an MLP, 10 passes", 100, "rows")
def partial_fit(n_rows: int) -> tuple[Side, Side]:
    rows, ours = table(n_rows), tsk_edge.load(checkpoint(table))
    X, y = rows[FEATURES].to_numpy(), rows["label"].to_numpy()
    theirs = MLPClassifier(random_state=0).partial_fit(X, y, classes=ours.classes_)
    return call(lambda: ours.adapted(X, y)), call(lambda: [theirs.partial_fit(X, y) for _ in range(10)])


@job("Predictor: a DataFrame", "the forest in onnxruntime", 2000, "rows")
def batch(n_rows: int) -> tuple[Side, Side]:
    rows, ours, theirs = table(n_rows), tsk_edge.Predictor(model(table)), session(forest_model(table))
    return call(lambda: ours.predict_proba(rows)), call(lambda: theirs(rows[FEATURES]))


@job("Predictor: row by row", "the same", 100, "rows")
def row_by_row(n_rows: int) -> tuple[Side, Side]:
    X = np.ascontiguousarray(table(n_rows)[FEATURES], "f")[:, None]
    ours, theirs = tsk_edge.Predictor(model(table)), session(forest_model(table))
    return call(lambda: deque(map(ours.predict, X), 0)), call(lambda: deque(map(theirs, X), 0))


@job("Predictor: dict by dict", "the same", 100, "rows")
def dict_by_dict(n_rows: int) -> tuple[Side, Side]:
    records = table(n_rows).to_dict("records")
    ours, run = tsk_edge.Predictor(model(table)), session(forest_model(table))

    def theirs(record: dict[str, float]) -> object:
        return run([[record[name] for name in FEATURES]])

    return call(lambda: deque(map(ours.predict, records), 0)), call(lambda: deque(map(theirs, records), 0))


@job("Stream: windows", "a deque, FFT, onnxruntime", 1000, "samples")
def stream(n_samples: int) -> tuple[Side, Side]:
    samples = vibration(n_samples)[["x", "y", "z"]].to_numpy().tolist()
    ours, run = tsk_edge.Predictor(model(vibration)).stream(), session(forest_model(vibration))

    def theirs() -> None:
        window: deque[list[float]] = deque(maxlen=WINDOW)
        for count, sample in enumerate(samples, 1):
            window.append(sample)
            if count >= WINDOW and count % HOP == 0:
                run(features_of(np.array(window).T[None]))

    return call(lambda: deque(map(ours.push, samples), 0)), call(theirs)


@job("Stream: anomalies", "its graph in onnxruntime", 100, "rows")
def detecting_stream(n_rows: int) -> tuple[Side, Side]:
    samples = normal(n_rows).to_numpy().tolist()
    ours, theirs = tsk_edge.Predictor(model(normal)).stream(), session(model(normal))
    return call(lambda: deque(map(ours.push, samples), 0)), call(lambda: deque((theirs([row]) for row in samples), 0))
