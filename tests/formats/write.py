"""Writes the fixtures of the current format version. Those of a released version are never written again."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import tsk_edge
from tsk_edge.rulebase.migrations import FORMAT_VERSION

folder = Path(__file__).parent / f"v{FORMAT_VERSION}"
folder.mkdir()
rng = np.random.default_rng(0)
table = pd.DataFrame({"a": rng.uniform(1, 9, 40), "b": rng.normal(0, 50, 40), "site": rng.choice(["N", "S"], 40)})
table = table.assign(amount=table.a**2 + table.b, kind=np.where(table.a > 5, "007", "NA"))
OPTIONS = {
    "ayatsk-classifier": "--target kind --drop amount --impute median --missing -200",
    "ayatsk-regressor": "--target amount --drop kind --drop site",
    "mhtsk-classifier": "--target kind --drop amount --model mhtsk --set rule_extraction=True",
    "mhtsk-regressor": "--target amount --drop kind --model mhtsk --set n_heads=3 --set head_size=2",
}
with tempfile.TemporaryDirectory() as scratch:
    table.to_csv(f"{scratch}/table.csv", index=False)
    for name, options in OPTIONS.items():
        path = folder / f"{name}.pt"
        train = [sys.executable, "-m", "tsk_edge", "train", f"{scratch}/table.csv", "--folds", "0", "-o", path]
        subprocess.run([*train, *options.split()], check=True)
        tsk_edge.export(path, path.with_suffix(".onnx"))
        model = tsk_edge.load(path)
        rows = table[model.feature_names_in_][:4]
        answers = model.predict_proba(rows) if "classifier" in name else model.predict(rows)
        recorded = {"rows": rows.to_numpy().tolist(), "answers": answers.tolist()}
        path.with_suffix(".json").write_text(
            json.dumps(recorded | {"nonlinearity": model.rule_base_.profile.nonlinearity}) + "\n"
        )
