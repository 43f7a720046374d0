import os
import pickle
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pandas as pd
import pytest
from helpers import run
from zoo import CORE, fitted

import tsk_edge
from tsk_edge import Predictor, TskEdgeError
from tsk_edge.runtimes.pruning import only_outputs

FORMS = {
    "array": lambda X: X.to_numpy(),
    "float32": lambda X: X.to_numpy(np.float32),
    "big-endian, by columns": lambda X: np.asfortranarray(X.to_numpy().astype(">f4")),
    "strided": lambda X: X.to_numpy(np.float32).repeat(2, axis=1)[:, ::2],
    "objects": lambda X: X.to_numpy(object),
    "lists": lambda X: X.to_numpy().tolist(),
    "frame": lambda X: X[X.columns[::-1]].assign(extra="text"),
    "frame in capitals": lambda X: X.rename(columns=str.upper),
    "nullable frame": lambda X: X.convert_dtypes(),
    "records": lambda X: X[X.columns[::-1]].to_dict("records"),
    "columns": lambda X: X[X.columns[::-1]].to_dict("list"),
    "structured": lambda X: X[X.columns[::-1]].to_records(),
}


@pytest.fixture
def predictor(wine):
    return Predictor("wine.onnx")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_rows", [1, 178])
def test_every_form_of_rows_gives_the_same_answers(form, n_rows, predictor, wine):
    model, X, _ = wine
    np.testing.assert_allclose(
        predictor.predict_proba(FORMS[form](X[:n_rows])), model.predict_proba(X[:n_rows]), atol=1e-5
    )
    np.testing.assert_array_equal(predictor.predict(FORMS[form](X[:n_rows])), model.predict(X[:n_rows]))


def test_one_row_no_rows_and_integers(predictor, wine):
    model, X, _ = wine
    row = X.iloc[70]
    for one in (row[::-1], row.to_dict(), row.tolist(), row.to_numpy()):
        np.testing.assert_allclose(predictor.predict_proba(one), model.predict_proba(X[70:71]), atol=1e-5)
    for none in ([], X[:0], np.empty((0, 13))):
        assert predictor.predict_proba(none).shape == (0, 3)
    np.testing.assert_array_equal(predictor.predict_proba(X.to_numpy(np.uint16)), predictor.predict_proba(X // 1))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "value, problem", [(np.nan, "missing"), (-np.inf, "infinite"), (1e39, "too large for float32")]
)
def test_bad_values_are_refused_with_row_and_column(value, problem, predictor, wine):
    X = np.tile(wine[1].to_numpy(), (300, 1))
    X[50_000, 12] = value
    for rows, row in ((X, 50_000), (X[50_000], 0), (pd.DataFrame(X, columns=wine[1].columns), 50_000)):
        with pytest.raises(TskEdgeError, match=f"row {row}, column 'proline': .*{problem}"):
            predictor.predict(rows)


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda X: X.rename(columns={"proline": "prolin"}), "no column named 'proline'; did you mean 'prolin'"),
        (lambda X: pd.concat([X, X[["ash"]]], axis=1), "more than one column is named 'ash'"),
        (lambda X: X.to_numpy()[:, 1:], "takes 13 features, got 12"),
        (lambda X: X.to_numpy()[None], "expected rows of features"),
        (lambda X: X.to_numpy(complex), "expected numbers"),
        (lambda X: [X.iloc[0].tolist(), [1.0]], "differ in length"),
        (lambda X: X.assign(ash="dry"), "row 0, column 'ash': 'dry' is not a number"),
        (lambda X: X.iloc[0].to_dict() | {"ash": None}, "column 'ash': the value is missing"),
        (lambda X: X.iloc[0].to_dict() | {"ash": 10**400}, "column 'ash': the value is infinite"),
        (lambda X: np.ma.masked_greater(X.to_numpy(), 1000), "column 'proline': the value is missing"),
        (lambda X: np.ma.masked_greater(X.to_numpy()[:1], 1000), "column 'proline': the value is missing"),
        (lambda X: "wine.csv", "expected rows of features"),
    ],
)
def test_bad_tables_are_refused_by_cause(spoil, message, predictor, wine):
    with pytest.raises(TskEdgeError, match=message):
        predictor.predict(spoil(wine[1]))


def test_out_of_range_points_at_the_cells(predictor, wine):
    X = wine[1].copy()
    X.loc[3, "proline"], X.loc[9, "alcohol"], X.loc[5, "proline"] = 5000, 0.5, X["proline"].max() * 1.1
    assert np.argwhere(predictor.out_of_range(X)).tolist() == [[3, 12], [9, 0]]


@pytest.mark.parametrize("case", [*CORE, "mhtsk-classifier-d10000"])
def test_the_pruned_graph_gives_what_the_whole_one_does(case):
    model, X, _ = fitted(case)
    tsk_edge.export(model, "model.onnx")
    predictor = Predictor("model.onnx")
    for rows in (X[:1], X):
        np.testing.assert_equal(predictor.results(rows), predictor.run(rows))
    pruned = onnx.load_from_string(only_outputs(predictor.file.content, [model.rule_base_.outputs.main_result]))
    assert "ArgMax" not in [node.op_type for node in pruned.graph.node]


@pytest.mark.parametrize("dtype", ["float64", "float32"])  # the latter goes through arrays that stay bound
def test_it_pickles_and_serves_threads(predictor, wine, dtype):
    X = wine[1].to_numpy(dtype)
    expected = predictor.predict_proba(X)
    os.remove("wine.onnx")
    copy = pickle.loads(pickle.dumps(predictor))
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(copy.predict_proba, list(X) * 10))
    np.testing.assert_allclose(np.concatenate(found), np.tile(expected, (10, 1)), atol=1e-6)


@pytest.mark.parametrize("case, n_rows", [("ayatsk-classifier-wine", 1_000_000), ("mhtsk-classifier-d10000", 3000)])
@pytest.mark.slow
def test_working_memory_is_bounded_and_no_thread_is_started(case, n_rows):
    tsk_edge.export(fitted(case)[0], "model.onnx")
    program = f"""
import os, numpy as np
from tsk_edge import Predictor
from tsk_edge.runtimes.bench import peak_memory
threads = len(os.listdir("/proc/self/task"))
predictor = Predictor("model.onnx")
X = np.ones(({n_rows}, predictor.n_features_in_))
before = peak_memory()
answers = predictor.predict_proba(X)
print(peak_memory() - before - answers.nbytes, len(os.listdir("/proc/self/task")) - threads)
"""
    if sys.platform != "linux":
        pytest.skip("reads /proc")
    growth, threads = map(int, run(sys.executable, "-c", program).split())
    assert growth < 100e6 and threads == 0


@pytest.mark.parametrize("chosen, expected", [(None, "1"), ("0", "0")])
def test_telemetry_is_off_before_onnxruntime_loads_unless_the_user_chose(chosen, expected):
    # A stand-in for onnxruntime, so that the real one never starts with telemetry on.
    os.mkdir("fake")
    with open("fake/onnxruntime.py", "w") as stand_in:
        stand_in.write(
            "import os\nprint(os.environ.get('ORT_DISABLE_TELEMETRY'))\ndef disable_telemetry_events(): pass"
        )
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"} | {"PYTHONPATH": "fake"}
    environment |= {"ORT_DISABLE_TELEMETRY": chosen} if chosen else {}
    assert run(sys.executable, "-c", "from tsk_edge import Predictor", env=environment).strip() == expected


def test_one_long_text_among_numbers_costs_no_memory(wine):
    predictor, rows = Predictor("wine.onnx"), [[1.0] * 13] * 300 + [["x" * 50_000] * 13]
    tracemalloc.start()
    with pytest.raises(TskEdgeError, match="row 300, column 'alcohol'"):
        predictor.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6
