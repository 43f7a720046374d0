"""How closely other readers of a model's texts get its answers, on the test rows of the data folder's suite/.

The readers are those of the tests: one of the printed rules, and fuzzylite for the .fis file.
"""

import common

import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from fis_peers import by_fuzzylite
from printed_rules import largest_difference

import tsk_edge
from tsk_edge.fis import fis_rows

COLUMNS = "Rules", "Printed rules", "fuzzylite", "Text to model to text", "Bytes of .rules"


def measure(model: Any, X: Any) -> list[Any]:
    rule_base, X = model.rule_base_, X.astype(float)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for source, path in ((rule_base, "model.rules"), ("model.rules", "again.rules"), (rule_base, "model.fis")):
            tsk_edge.export(source, path)
        text, again = Path("model.rules").read_text(), Path("again.rules").read_text()
        theirs = by_fuzzylite("model.fis", fis_rows(rule_base, X))
    theirs = rule_base.outputs.link.values(theirs) if rule_base.outputs.classes else theirs
    by_fis = np.abs((theirs - rule_base.values(X)) / rule_base.outputs.error_unit).max()
    by_hand = largest_difference(rule_base, pd.DataFrame(X, columns=rule_base.inputs.column_names))
    return [rule_base.n_rules, f"{by_hand:.1e}", f"{by_fis:.1e}", "the same" if text == again else "DIFFERS", len(text)]


if __name__ == "__main__":
    common.table("Largest difference", *COLUMNS)
    for path in sorted((common.command_line(__doc__).parse_args().data / "suite").glob("*.npz")):
        X, y = common.dataset(path.stem, path.parent) or ()
        classify = y.dtype.kind != "f"
        X_train, X_test, y_train, _ = train_test_split(
            X, y, test_size=0.3, random_state=0, stratify=y if classify else None
        )
        estimator = tsk_edge.SparseTSKClassifier if classify else tsk_edge.SparseTSKRegressor
        common.row([path.stem, *measure(estimator(random_state=0).fit(X_train, y_train), X_test)])
