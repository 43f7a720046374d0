"""Writes the fixtures of the installed release's format version, where they do not exist yet.

It uses public names alone, so it also runs under older releases. A released version's files are never written again.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import highfis
import numpy as np
import pandas as pd
import torch

import tsk_edge

TRAINED = {
    "ayatsk-classifier": "--target kind --drop amount --model ayatsk --impute median --missing -200",
    "ayatsk-regressor": "--target amount --drop kind --drop site --model ayatsk",
    "mhtsk-classifier": "--target kind --drop amount --model mhtsk --set rule_extraction=True",
    "mhtsk-regressor": "--target amount --drop kind --model mhtsk --set n_heads=3 --set head_size=2",
    "mhtsk-merged-classifier": "--target kind --drop amount --model mhtsk --set n_heads=3 --set n_mfs=4",
    "admtsk-classifier": "--target kind --drop amount --model admtsk --set membership=extended",
    "adptsk-regressor": "--target amount --drop kind --model adptsk",
    "fsre-adatsk-classifier": "--target kind --drop amount --model fsre-adatsk",
    "dg-aletsk-regressor": "--target amount --drop kind --model dg-aletsk",
    "sparse-classifier": "--target kind --drop amount --max-terms 0 --folds 2 --recall 0.9",
    "sparse-regressor": "--target amount --drop kind --max-rules 2 --folds 2",
    "sparse-sum-regressor": "--target amount --drop kind --max-conditions 1 --max-terms 0 --max-instructions 9000",
    "sparse-windows-regressor": "--target amount --drop kind --window 4 --hop 1 --statistics vibration --folds 2",
    "sparse-mirrored-regressor": "--target amount --drop kind --window 4 --hop 3 --folds 2",
    "sparse-slices-regressor": "--target amount --drop kind --window 8 --hop 1 --statistics gesture --folds 2",
    "sparse-lags-classifier": "--target kind --drop amount --lags 2 --folds 2",
    "sparse-spectra-regressor": "--target amount --target b --spectrum snv,smooth:3 --folds 2",
    "modes-detector": "--task anomaly --drop kind --alarm 2/3",
    "modes-windows-detector": "--task anomaly --drop kind --drop site --window 4 --hop 1",
}
# Every shape of a set, NOT, OR, a weight, and a gap in which no rule fires.
WRITTEN = """[System]
Type='sugeno'
NumInputs=2
NumOutputs=1
NumRules=4
AndMethod='min'
OrMethod='probor'
DefuzzMethod='wtaver'
[Input1]
Name='a'
Range=[1 9]
NumMFs=3
MF1='low':'linzmf',[1 2]
MF2='middle':'trapmf',[3 3 4 6]
MF3='high':'linsmf',[5 9]
[Input2]
Name='b'
Range=[-150 150]
NumMFs=3
MF1='cold':'gaussmf',[40 -50]
MF2='warm':'gbellmf',[60 2 30]
MF3='hot':'trimf',[0 100 200]
[Output1]
Name='amount'
Range=[-100 200]
NumMFs=2
MF1='flat':'constant',[20]
MF2='sloped':'linear',[9 1 -15]
[Rules]
1 3, 1 (1) : 2
2 -1, 2 (0.5) : 1
3 2, 2 (1) : 1
3 0, 1 (0.25) : 1
"""
rng = np.random.default_rng(0)
table = pd.DataFrame({"a": rng.uniform(1, 9, 40), "b": rng.normal(0, 50, 40), "site": rng.choice(["N", "S"], 40)})
table = table.assign(amount=table.a**2 + table.b, kind=np.where(table.a > 5, "007", "NA"))
spectra = pd.DataFrame(rng.random((40, 5)) + np.outer(table.a, range(5))).add_prefix("nm")


def record(path, model):
    """What this release makes of the file. What is recorded already stays as it is."""
    rows = table.join(spectra)[list(model.feature_names_in_)][: 9 if "slices" in path.stem else 4]
    recorded = {
        "rows": rows.to_numpy().tolist(),
        "answers": (model.predict_proba(rows) if "classifier" in path.stem else model.predict(rows)).tolist(),
        "nonlinearity": model.summary().as_data()["nonlinearity"],
        "activation": model.rule_activation(rows).tolist(),
    }
    if "detector" not in path.stem:
        recorded["scores"] = model.explain(rows).scores.tolist()
    if path.stem.startswith(("sparse", "modes")):  # these hold every optional part
        recorded["novelty"], recorded["card"] = model.novelty(rows).tolist(), model.summary().as_data()["card"]
    path = path.with_suffix(".json")
    path.write_text(json.dumps(recorded | (json.loads(path.read_text()) if path.exists() else {})) + "\n")


with tempfile.TemporaryDirectory() as scratch:
    tsk_edge.AYATSKClassifier(epochs=1).fit(table[["a"]], table.kind).save(f"{scratch}/any.pt")
    folder = Path(__file__).parent / f"v{torch.load(f'{scratch}/any.pt')['format_version']}"
    folder.mkdir(exist_ok=True)
    for name, options in TRAINED.items():
        path = folder / f"{name}.pt"
        if not path.exists():
            (table.join(spectra) if "spectra" in name else table).to_csv(f"{scratch}/table.csv", index=False)
            train = [sys.executable, "-m", "tsk_edge", "train", f"{scratch}/table.csv", "-o", path]
            train += [] if "detector" in name else ["--folds", "0"]
            subprocess.run([*train, *options.split()], check=True)
            if folder.name not in ("v1", "v2"):
                tsk_edge.load(path).rule_base_.in_float32().save(path)  # so that both files hold the same numbers
            tsk_edge.export(path, path.with_suffix(".onnx"))
        record(path, tsk_edge.load(path))

    if folder.name not in ("v1", "v2") and not (path := folder / "sparse-regressor.rules").exists():
        tsk_edge.export(path.with_suffix(".pt"), path)

    # An import has Gaussian sets under the Yager T-norm, another link, and no checkpoint of ours.
    path, numbers = folder / "imported-int8-classifier.onnx", table[["a", "b"]]
    if not path.exists():
        scaled = (numbers - numbers.min()) / (numbers.max() - numbers.min())
        theirs = highfis.AYATSKClassifier(mf_init="kmeans", sigma_scale=4, epochs=20, random_state=0)
        theirs.fit(scaled, table.a > 5).save(f"{scratch}/theirs.pt")
        tsk_edge.export(f"{scratch}/theirs.pt", path, scale_from=numbers, weights="int8", min_agreement=0)
    record(path, tsk_edge.Predictor(path))

    if folder.name not in ("v1", "v2"):
        from tsk_edge.fis import read_fis

        path = folder / "written-regressor.pt"
        if not path.exists():
            read_fis(WRITTEN, "written.fis").in_float32().save(path)  # so that both files hold the same numbers
            tsk_edge.export(path, path.with_suffix(".onnx"))
        record(path, tsk_edge.load(path))
