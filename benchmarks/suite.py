"""The sparse model beside boosting and other peers, on the data folder's suite/. It needs benchmarks/requirements.txt.

Splits are 70/30, stratified for classes: seeds 0 to 2 below 2,500 rows, else seed 0. Speed is measured on the first.
"""

import common

import subprocess
import tempfile
import warnings
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
from catboost import CatBoostClassifier, CatBoostRegressor
from imodels import FIGSClassifier, FIGSRegressor
from inference import bare_call, c_program
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from scipy.stats import gmean
from skl2onnx import to_onnx
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from tsk_edge import MHTSKClassifier, MHTSKRegressor, Predictor, SparseTSKClassifier, SparseTSKRegressor, export

SMALL = {"max_rules": 8, "max_conditions": 3, "max_terms": 4}
C_ROWS = 50_000


def models(classify: bool, seed: int) -> dict[str, Any]:
    network = {"hidden_layer_sizes": (32,), "max_iter": 500, "random_state": seed}
    if classify:
        sparse, boosting = SparseTSKClassifier, HistGradientBoostingClassifier
        figs, mhtsk = FIGSClassifier, MHTSKClassifier
        catboost, ebm, svm = CatBoostClassifier, ExplainableBoostingClassifier, SVC(C=10)
        linear, mlp = LogisticRegression(max_iter=2000), MLPClassifier(**network)
    else:
        sparse, boosting = SparseTSKRegressor, HistGradientBoostingRegressor
        figs, mhtsk = FIGSRegressor, MHTSKRegressor
        catboost, ebm = CatBoostRegressor, ExplainableBoostingRegressor
        svm = TransformedTargetRegressor(SVR(C=10), transformer=StandardScaler())
        linear, mlp = RidgeCV(), TransformedTargetRegressor(MLPRegressor(**network), transformer=StandardScaler())
    return {
        "Sparse": sparse(random_state=seed),
        "No teacher": sparse(random_state=seed, teacher=None),
        "8 x 3 x 4": sparse(random_state=seed, **SMALL),
        "Boosting": boosting(random_state=seed),
        "CatBoost": catboost(random_seed=seed, thread_count=1, verbose=False, allow_writing_files=False),
        "EBM": ebm(random_state=seed, outer_bags=1, max_rounds=1000, n_jobs=1),
        "SVM": make_pipeline(StandardScaler(), svm),
        "MLP": make_pipeline(StandardScaler(), mlp),
        "Linear": make_pipeline(StandardScaler(), linear),
        "FIGS": figs(random_state=seed),
        "MHTSK": mhtsk(random_state=seed),
    }


def beside_boosting(ours: Any, boosting: Any, X: Any) -> dict[str, float]:
    """Our time or size over boosting's."""
    batch = np.resize(X, (256, X.shape[1])).astype(np.float32)
    row, options = batch[:1], {"zipmap": False} if hasattr(boosting, "classes_") else None
    theirs = to_onnx(boosting, row, options=options, target_opset={"": 17, "ai.onnx.ml": 3}).SerializeToString()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        export(ours, folder / "model.onnx")
        input_type = export(ours, folder / "model.c").precision.input
        row.astype(input_type).tofile(folder / "row.bin")
        predictor, program = Predictor(folder / "model.onnx"), c_program(folder, "gcc", "-march=native")
        answer = predictor.predict_proba if predictor.task == "classification" else predictor.predict
        calls = {
            "row": lambda: answer(row),
            "their row": bare_call(theirs, row),
            "batch": lambda: answer(batch),
            "their batch": bare_call(theirs, batch),
            "c": lambda: subprocess.run([*program, str(C_ROWS)], check=True),
        }
        times = common.side_by_side(calls, rounds=5, seconds=0.03)
    return {
        "One row": times["row"] / times["their row"],
        "In a batch": times["batch"] / times["their batch"],
        "One row in C": times["c"] / C_ROWS / times["their row"],
        "ONNX file": len(predictor.file.content) / len(theirs),
    }


def measure(X: Any, y: Any, classify: bool) -> tuple[dict[str, float], dict[str, float], int]:
    """Each model's score in %, our costs over boosting's, and our rules on the first split."""
    y = np.unique(y, return_inverse=True)[1] if classify else y  # FIGS wants numbers
    scores: dict[str, list[float]] = {}
    seconds: dict[str, float] = {}
    for seed in reversed(range(3 if len(y) < 2500 else 1)):
        split = train_test_split(X, y, test_size=0.3, random_state=seed, stratify=y if classify else None)
        (X_train, X_test, y_train, y_test), fitted = split, models(classify, seed)
        for name, model in fitted.items():
            start = process_time()
            with warnings.catch_warnings(action="ignore"):  # the MLP does not always converge
                model.fit(X_train, y_train)
            seconds[name] = seconds.get(name, 0) + process_time() - start
            scores.setdefault(name, []).append(100 * model.score(X_test, y_test))
    ratios = {"Fit": seconds["Sparse"] / seconds["Boosting"], "Without": seconds["No teacher"] / seconds["Boosting"]}
    ratios |= beside_boosting(fitted["Sparse"], fitted["Boosting"], X_test)
    return (
        {name: float(np.mean(values)) for name, values in scores.items()},
        ratios,
        fitted["Sparse"].rule_base_.n_rules,
    )


if __name__ == "__main__":
    folder = common.command_line(__doc__).parse_args().data / "suite"
    sets = {path.stem: dict(np.load(path)) for path in sorted(folder.glob("*.npz"))}
    all_ratios = []
    for classify in (True, False):
        results = []
        for name, data in sets.items():
            if (data["y"].dtype.kind != "f") != classify:
                continue
            scores, ratios, n_rules = measure(data["X"], data["y"], classify)
            if not results:
                common.table("Accuracy, %" if classify else "R2, %", *scores, "Rules", *ratios)
            common.row([name, *(f"{s:.1f}" for s in scores.values()), n_rules, *(f"{r:.2g}" for r in ratios.values())])
            results.append(list(scores.values()))
            all_ratios.append(list(ratios.values()))
        common.row(["**Mean**", *(f"**{mean:.1f}**" for mean in np.mean(results, axis=0))])
    common.table("Over boosting's", *ratios)
    common.row(["Geometric mean", *(f"{mean:.3g}" for mean in gmean(all_ratios))])
