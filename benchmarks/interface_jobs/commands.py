"""The command line, beside short scripts. Both sides are whole processes, with their start-up."""

from pathlib import Path

from interface_jobs.inputs import OPTIONS, Maker, checkpoint, clips, clips_model, csv, forest, forest_model, model
from interface_jobs.inputs import gappy_table, normal, table, tank, vibration
from interface_jobs.measuring import Side, command, job, program

_START = f"""
import pickle, sys, numpy as np
sys.path.append({str(Path(__file__).parents[1])!r})
from interface_jobs.peers import *
"""
_BOOSTING = """
from sklearn.ensemble import HistGradientBoostingClassifier as Boosting
pickle.dump(Boosting().fit(X, y), open("peer.pickle", "wb"))
"""
_FOLDS = "from sklearn.model_selection import cross_val_score; cross_val_score(Boosting(), X, y)"
_WRITE = "pd.DataFrame(values).assign(prediction=labels).to_csv('out.csv', index=False, float_format='%.6g')"


def script(data: str, *lines: str) -> Side:
    """It starts with the data in `rows`."""
    return program("\n".join([_START, "import pandas as pd", f"rows = pd.read_csv({data!r})", *lines]))


def _load(make: Maker) -> str:
    return f"forest = pickle.load(open({forest(make)!r}, 'rb'))"


def _train(make: Maker, n_rows: int, options: str = "") -> Side:
    return command(f"train {csv(make, n_rows)} {OPTIONS[make]} {options} --jobs 1 -o out.pt")


def _predict(make: Maker, n_rows: int, features: str) -> tuple[Side, Side]:
    data, answer = csv(make, n_rows), f"labels, values = session({forest_model(make)!r})({features})"
    return command(f"predict {model(make)} {data} -o out.csv"), script(data, answer, _WRITE)


@job("`--help`", "importing click and NumPy")
def start(_: int) -> tuple[Side, Side]:
    return command("--help"), program("import click, numpy")


@job("`verify`", "opening it in onnxruntime")
def verify(_: int) -> tuple[Side, Side]:
    return command(f"verify {model(table)}"), program(f"{_START}session({model(table)!r})")


@job("`train`", "boosting, 5 folds", 100, "rows")
def train(n_rows: int) -> tuple[Side, Side]:
    return _train(table, n_rows), script(csv(table, n_rows), "X, y = rows[FEATURES], rows['label']", _BOOSTING, _FOLDS)


@job("`train --window --folds 0`", "FFT, boosting", 6000, "samples")
def train_on_windows(n_samples: int) -> tuple[Side, Side]:
    theirs = script(csv(vibration, n_samples), "X, y = window_features(rows)", _BOOSTING)
    return _train(vibration, n_samples, "--folds 0"), theirs


@job("`train --task anomaly`", "isolation forest", 2000, "rows")
def train_a_detector(n_rows: int) -> tuple[Side, Side]:
    fit = "from sklearn.ensemble import IsolationForest; IsolationForest(contamination=0.01).fit(rows)"
    return _train(normal, n_rows), script(csv(normal, n_rows), fit)


@job("`export --data`", "skl2onnx, checked", 2000, "rows")
def export(n_rows: int) -> tuple[Side, Side]:
    convert = f"""{_load(table)}
from skl2onnx import to_onnx
X = rows[FEATURES].to_numpy("f")
open("peer.onnx", "wb").write(to_onnx(forest, X[:1], options=dict(zipmap=False)).SerializeToString())
assert np.allclose(session("peer.onnx")(X)[1], forest.predict_proba(X), atol=1e-4)"""
    data = csv(table, n_rows)
    return command(f"export {checkpoint(table)} -o out.onnx --data {data}"), script(data, convert)


@job("`export --data`, fixed-point C", "emlearn, checked", 2000, "rows")
def export_c(n_rows: int) -> tuple[Side, Side]:
    convert = f"""{_load(table)}
import emlearn
X, code = rows[FEATURES].to_numpy("f"), emlearn.convert(forest, method="inline", dtype="float")
code.save(name="peer", file="peer.h")
print((forest.classes_[code.predict(X)] == forest.predict(X)).mean())"""
    data = csv(table, n_rows)
    return command(f"export {checkpoint(table)} -o out.c --arithmetic fixed --data {data}"), script(data, convert)


@job("`predict`", "pandas, onnxruntime", 5000, "rows")
def predict(n_rows: int) -> tuple[Side, Side]:
    return _predict(table, n_rows, "rows[FEATURES]")


@job("`predict`, with blanks", "the same", 2000, "rows")
def predict_with_blanks(n_rows: int) -> tuple[Side, Side]:
    return _predict(gappy_table, n_rows, "rows[FEATURES].fillna(20)")


@job("`predict`, windows", "the same, FFT", 10_000, "samples")
def predict_windows(n_samples: int) -> tuple[Side, Side]:
    return _predict(vibration, n_samples, "window_features(rows)[0]")


@job("`predict`, clips", "soundfile, one FFT, onnxruntime", 20, "files")
def predict_clips(n_files: int) -> tuple[Side, Side]:
    answer = f"""import glob, soundfile
run = session({forest_model(vibration)!r})
for path in glob.glob("{clips(n_files)}/*/*.wav"):
    print(path, *run(features_of(soundfile.read(path)[0][: 3 * WINDOW].reshape(1, 3, WINDOW))))"""
    return command(f"predict {clips_model()} {clips(n_files)} -o out.csv"), program(_START + answer)


@job("`predict`, anomalies", "isolation forest", 2000, "rows")
def detect(n_rows: int) -> tuple[Side, Side]:
    data, answer = csv(normal, n_rows), "values = forest.decision_function(rows.to_numpy()); labels = values < 0"
    return command(f"predict {model(normal)} {data} -o out.csv"), script(data, _load(normal), answer, _WRITE)


@job("`simulate`", "a loop on onnxruntime", 1000, "rows")
def simulate(n_rows: int) -> tuple[Side, Side]:
    run = f"""run, (X, values), labels = session({forest_model(tank)!r}), map(np.array, lagged(rows)), 0
for row in range(2, len(X)):
    X[row, 3:] = values[row - 1], values[row - 2]
    values[row] = run(X[row : row + 1])[0].item()"""
    data = csv(tank, n_rows)
    return command(f"simulate {model(tank)} {data} -o out.csv"), script(data, run, _WRITE)


@job("`evaluate`", "sklearn.metrics", 2000, "rows")
def evaluate(n_rows: int) -> tuple[Side, Side]:
    measure = f"""from sklearn import metrics
labels, values = session({forest_model(table)!r})(rows[FEATURES])
print(metrics.classification_report(rows["label"], labels), metrics.log_loss(rows["label"], values))"""
    data = csv(table, n_rows)
    return command(f"evaluate {model(table)} {data}"), script(data, measure)


@job("`explain`, last row", "shap", 2000, "rows")
def explain(n_rows: int) -> tuple[Side, Side]:
    data, shap = csv(table, n_rows), "import shap; print(shap.TreeExplainer(forest).shap_values(rows[FEATURES][-1:]))"
    return command(f"explain {model(table)} {data} --row {n_rows}"), script(data, _load(table), shap)


@job("`inspect --html --data`", "sklearn's plots", 2000, "rows")
def inspect(n_rows: int) -> tuple[Side, Side]:
    draw = """from sklearn import inspection, metrics
X, y = rows[FEATURES].to_numpy(), rows["label"]
metrics.ConfusionMatrixDisplay.from_estimator(forest, X, y).figure_.savefig("classes.svg")
effects = inspection.PartialDependenceDisplay.from_estimator
effects(forest, X[:200], range(6), target="low", grid_resolution=20).figure_.savefig("effects.svg")"""
    data = csv(table, n_rows)
    return command(f"inspect {model(table)} --html out.html --data {data}"), script(data, _load(table), draw)


@job("`adapt`", "SGD, 10 passes", 200, "rows")
def adapt(n_rows: int) -> tuple[Side, Side]:
    learn = """from sklearn.linear_model import SGDClassifier
SGDClassifier("log_loss", max_iter=10, tol=None).fit(rows[FEATURES], rows["label"])"""
    data = csv(table, n_rows)
    return command(f"adapt {model(table)} {data} --force -o out.onnx"), script(data, learn)


@job("`diff --data`", "pandas, onnxruntime", 2000, "rows")
def diff(n_rows: int) -> tuple[Side, Side]:
    compare = f"""paths = {forest_model(table), forest_model(gappy_table)}
old, new = (session(path)(rows[FEATURES]) for path in paths)
print((old[0] != new[0]).sum(), np.abs(old[1] - new[1]).max(axis=1).argsort()[-10:])"""
    data = csv(table, n_rows)
    return command(f"diff {model(table)} {model(gappy_table)} --data {data}"), script(data, compare)


@job("`drift`", "KS test every 200 rows", 500, "rows")
def drift(n_rows: int) -> tuple[Side, Side]:
    test = f"""from scipy.stats import ks_2samp
X, old = rows[FEATURES].to_numpy(), pd.read_csv({csv(table, 500, 2)!r})[FEATURES].to_numpy()
print([ks_2samp(old, X[end - 200 : end], method="asymp").pvalue.min() for end in range(200, len(X), 200)])"""
    data = csv(table, n_rows)
    return command(f"drift {model(table)} {data}"), script(data, test)
