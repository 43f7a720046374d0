"""The anomaly detector beside scikit-learn's detectors and emlearn's Gaussian mixture.

On each classification set of the data folder's suite/, half of the largest class trains. The rest of it is normal, and
all other rows are anomalies. On fan.zip, earlier normal files train and later ones test.
"""

import common

import contextlib
import io
import tempfile
import warnings
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cortex_m0
import emlearn
import emulator
import numpy as np
from inference import bare_call
from skl2onnx import to_onnx
from sklearn.cluster import KMeans
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM

from tsk_edge import Predictor, TSKAnomalyDetector, export
from tsk_edge.signals import Windows

SEEDS, FAULT_SHARE, FALSE_ALARMS = range(3), 0.02, 0.01
Scores = Callable[[Any], Any]  # higher is less normal
PEER_HEADER = """typedef int EmlError;
typedef float model_input_t, model_output_t;
EmlError model_score(const float values[], int32_t n_values, float *probabilities, float *score);
"""


def peers(seed: int) -> dict[str, Callable[[Any], Scores]]:
    """Each takes standardised rows."""

    def by_density(model: Any, z: Any) -> Scores:
        model.fit(z)
        return lambda rows: -model.score_samples(rows)

    def by_centres(z: Any) -> Scores:
        model = KMeans(8, random_state=seed).fit(z)
        return lambda rows: model.transform(rows).min(axis=1)

    def by_neighbours(z: Any) -> Scores:
        model = NearestNeighbors(n_neighbors=5).fit(z)
        return lambda rows: model.kneighbors(rows)[0].mean(axis=1)

    return {
        "Isolation forest": partial(by_density, IsolationForest(random_state=seed)),
        "Local outlier factor": partial(by_density, LocalOutlierFactor(novelty=True)),
        "One-class SVM": partial(by_density, OneClassSVM()),
        "8 k-means": by_centres,
        "8 diagonal Gaussians": partial(
            by_density, GaussianMixture(8, covariance_type="diag", reg_covar=1e-3, random_state=seed)
        ),
        "4 full Gaussians": partial(by_density, GaussianMixture(4, reg_covar=1e-3, random_state=seed)),
        "5 nearest rows": by_neighbours,
    }


def in_fixed_point(model: Any, X: Any, rows: Any, folder: Path) -> emulator.Run:
    folder = Path(tempfile.mkdtemp(dir=folder))  # an export over another would keep its units
    report = export(model, folder / "model.c", arithmetic="fixed", data=X)
    return emulator.run(folder, cortex_m0.as_integers(rows, report), "model_predict(x, out)")


def on_a_split(train: Any, test: Any, truth: Any, seed: int, folder: Path) -> tuple[dict[str, float], list[float]]:
    """Each model's AUROC; and the flash, rules and false alarms of ours in 4 KB."""
    usual, small = (TSKAnomalyDetector(max_flash=size, random_state=seed).fit(train) for size in (None, "4KB"))
    run, scaler = in_fixed_point(small, train, test, folder), StandardScaler().fit(train)
    scores = {"tsk-edge": usual.novelty(test), "tsk-edge in 4 KB, fixed point": run.outputs[:, 0]}
    scores |= {name: fit(scaler.transform(train))(scaler.transform(test)) for name, fit in peers(seed).items()}
    facts = [run.flash, small.rule_base_.n_rules, run.indices[~truth].mean()]
    return {name: roc_auc_score(truth, values) for name, values in scores.items()}, facts


def suite(data: Path, folder: Path) -> None:
    clean, mixed, facts = {}, {}, []
    for path in sorted((data / "suite").glob("*.npz")):
        X, y = common.dataset(path.stem, path.parent) or ()
        if y.dtype.kind == "f":
            continue
        labels, counts = np.unique(y, return_counts=True)
        clean[path.stem], mixed[path.stem] = [], []
        for seed in SEEDS:
            rng, is_normal = np.random.default_rng(seed), y == labels[counts.argmax()]
            (train, normal), faults = np.array_split(rng.permutation(X[is_normal]), 2), rng.permutation(X[~is_normal])
            for results, n_hidden in ((clean, 0), (mixed, round(FAULT_SHARE * len(train)))):
                test = np.vstack([normal, faults[n_hidden:]])
                rows, truth = (
                    rng.permutation(np.vstack([train, faults[:n_hidden]])),
                    np.arange(len(test)) >= len(normal),
                )
                areas, its_facts = on_a_split(rows, test, truth, seed, folder)
                results[path.stem].append(list(areas.values()))
                facts += [] if n_hidden else [its_facts]
    common.table("AUROC", *clean, "Mean", f"With {FAULT_SHARE:.0%} of faults in training")
    by_set, with_faults = (np.mean(list(results.values()), axis=1) for results in (clean, mixed))
    for place, name in enumerate(areas):
        figures = [*by_set[:, place], by_set[:, place].mean(), with_faults[:, place].mean()]
        common.row([name, *(f"{figure:.3f}" for figure in figures)])
    flash, rules, false_alarms = np.transpose(facts)
    print(f"\nIn 4 KB: at most {flash.max():,.0f} bytes, {rules.min():.0f} to {rules.max():.0f} rules, and", end=" ")
    print(f"{false_alarms.mean():.2%} false alarms where {FALSE_ALARMS:.0%} were asked for")


def fan_features(data: Path) -> dict[str, Any]:
    """By folder: the motion features of each file's first 192 samples."""
    with zipfile.ZipFile(data / "fan.zip") as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".csv"))
        samples = np.array([np.loadtxt(io.BytesIO(archive.read(name)), delimiter=",")[:192] for name in names])
    kinds = np.array([Path(name).parent.name for name in names])
    windows = Windows(192, rate=200, statistics="motion").fit(samples[kinds != "low_unbalanced"])
    return {kind: np.asarray(windows.transform(samples[kinds == kind])) for kind in np.unique(kinds)}


def fan(features: dict[str, Any]) -> None:
    """Peers train on the first 150 files of each normal kind, and take their limit from the next 50."""
    normal, faults = np.stack([features["low_normal"], features["off_normal"]], axis=1), features["low_unbalanced"]
    early, middle, late = (part.reshape(-1, faults.shape[1]) for part in np.split(normal, [150, 200]))
    common.table("fan.zip", "Unbalanced files caught", "False alarms on later files")
    ours = TSKAnomalyDetector(random_state=0).fit(np.vstack([early, middle]))
    common.row(["tsk-edge", *(f"{ours.unfamiliar(rows).mean():.1%}" for rows in (faults, late))])
    scale = StandardScaler().fit(early).transform
    for name, fit in peers(0).items():
        scores = fit(scale(early))
        limit = np.quantile(scores(scale(middle)), 1 - FALSE_ALARMS)
        common.row([name, *(f"{(scores(scale(rows)) > limit).mean():.1%}" for rows in (faults, late))])


def emlearn_run(mixture: Any, rows: Any, folder: Path) -> emulator.Run:
    with contextlib.chdir(folder):  # emlearn writes into the working folder
        (folder / "model.c").write_text(emlearn.convert(mixture).save(name="model"))
    (folder / "model.h").write_text(PEER_HEADER)
    call, n_outputs = f"model_score(x, {rows.shape[1]}, out + 1, out)", 1 + mixture.n_components
    return emulator.run(folder, rows.astype(np.float32), call, f"-I{emlearn.includedir}", n_outputs, output="float32")


def costs(name: str, X: Any, others: Any, folder: Path) -> None:
    """Of scoring 24 features, on normal rows and as many others. Peers get theirs standardised for nothing."""
    X, rows = X[:, :24], np.vstack([X[:100, :24], others[:100, :24]])
    ours, scaler = TSKAnomalyDetector(random_state=0).fit(X), StandardScaler().fit(X)
    z, n_rules = scaler.transform(X), ours.rule_base_.n_rules
    runs = {"tsk-edge, fixed point": in_fixed_point(ours, X, rows, folder)}
    mixture = GaussianMixture(n_rules, covariance_type="diag", reg_covar=1e-3, random_state=0).fit(z)
    runs["emlearn's mixture"] = emlearn_run(mixture, scaler.transform(rows), Path(tempfile.mkdtemp(dir=folder)))
    common.table(f"{name}, {n_rules} modes", "Cortex-M0+ instructions", "At most", "Flash")
    for model, run in runs.items():
        common.row([model, f"{run.instructions.mean():,.0f}", f"{run.instructions.max():,.0f}", f"{run.flash:,}"])

    export(ours, folder / "model.onnx")
    content, forest = (folder / "model.onnx").read_bytes(), IsolationForest(random_state=0).fit(X)
    theirs = to_onnx(forest, X[:1].astype(np.float32), target_opset={"": 17, "ai.onnx.ml": 3}).SerializeToString()
    common.table("Rows in a call", "Our graph", "Predictor", "Isolation forest's graph", "In scikit-learn", "Ratio")
    for n_rows in (1, 1000):
        batch, predictor = np.resize(rows, (n_rows, 24)).astype(np.float32), Predictor(content)
        calls = {"graph": bare_call(content, batch.astype(predictor.input_dtype))}
        calls |= {"predictor": lambda batch=batch, predictor=predictor: predictor.predict(batch)}
        calls |= {"theirs": bare_call(theirs, batch), "scikit-learn": lambda batch=batch: forest.predict(batch)}
        seconds = common.side_by_side(calls, rounds=5)
        ratio = seconds["predictor"] / min(seconds["theirs"], seconds["scikit-learn"])
        common.row([f"{n_rows:,}", *map(common.duration, seconds.values()), f"{ratio:.4f}"])


def main() -> None:
    parser = common.command_line(__doc__)
    parser.add_argument("--only", choices=["suite", "fan", "costs"])
    options = parser.parse_args()
    if options.data is None:
        parser.error("give --data")
    np.seterr(all="ignore")  # importing emlearn makes them raise
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        if options.only in (None, "suite"):
            suite(options.data, Path(scratch))
        if options.only in (None, "fan"):
            fan(fan_features(options.data))
        if options.only in (None, "costs"):
            features = fan_features(options.data)
            normal = np.vstack([features["low_normal"], features["off_normal"]])
            costs("fan.zip", normal, features["low_unbalanced"], Path(scratch))
            X, y = common.dataset("satimage", options.data / "suite") or ()
            costs("satimage, all but one class", X[y != y[0]], X[y == y[0]], Path(scratch))


if __name__ == "__main__":
    main()
