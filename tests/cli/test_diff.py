import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, refusal

OLD = """input heat from 0 to 40; fill 20
input load from 0 to 10
input mode is eco = 0, boost = 1
output speed from 0 to 100
IF heat is below 10..20 THEN speed = 10
IF heat is above 10..20 AND mode is eco THEN speed = 40 + 2 * load
IF heat is above 10..20 AND mode is boost THEN speed = 80
"""


def compared(new, *options):
    Path("old.rules").write_text(OLD)
    Path("new.rules").write_text(new)
    return json.loads(cli("diff", "old.rules", "new.rules", "--json", *options).stdout)


@pytest.mark.parametrize("other", ["wine.pt", "wine.onnx", "wine.rules"])
def test_a_model_is_the_same_in_every_format(wine, other):
    cli("export", "wine.pt", "-o", "wine.rules")
    text = cli("diff", "wine.pt", other, "--data", "wine.csv").stdout
    assert text.count(": the same") == 3 and "0 changed, 0 removed, 0 added" in text and "0 of 178 rows changed" in text


def test_inputs_units_and_codes():
    new = OLD.replace("0 to 40; fill 20", "32 to 104; fill 68").replace(
        "eco = 0, boost = 1", "eco = 1, boost = 2, off = 0"
    )
    assert compared("input age from 0 to 9\n" + new.replace(" + 2 * load", "").replace("is boost", "is not eco"))[
        "inputs"
    ] == [
        "heat: was column 1, and is column 2",
        "heat: its range was 0 to 40, and is 32 to 104, which is 1.8 times as wide: is that another unit?",
        "load: was column 2, and is column 3",
        "load: is no longer read",
        "mode: was column 3, and is column 4",
        "mode: the code of eco was 0, and is 1",
        "mode: the code of boost was 1, and is 2",
        "mode: the word off is new, with the code 0",
        "age: is new, and not read",
        "heat: its options were fill 20, and are fill 68",
    ]


def test_rules_and_the_rows_whose_answers_changed():
    pd.DataFrame({"mode": ["eco", "boost", "boost", "eco"], "heat": [5, 30, 15, 30], "load": 1}).to_csv(
        "data.csv", index=False
    )
    new = OLD.replace("= 80", "= 90").replace("eco = 0, boost = 1", "boost = 0, eco = 1")
    found = compared(new, "--data", "data.csv")
    assert found["rules"]["same"] == 2 and [text[-2:] for text in found["rules"]["changed"][0]] == ["80", "90"]
    rows = [[row["line"], row["old"], row["new"]] for row in found["answers"]["changed"]]
    np.testing.assert_allclose(rows, [[3, 80, 90], [4, 45, 50]])
    assert "line 3  80 -> 90" in cli("diff", "old.rules", "new.rules", "--data", "data.csv").stdout

    rules = compared(OLD.replace("below 10..20", "below 12..20").replace("mode is boost", "load is above 0..1"))[
        "rules"
    ]
    assert [rules["same"], *(len(rules[kind]) for kind in ("changed", "removed", "added"))] == [1, 1, 1, 1]


def test_answers_of_different_tasks_are_not_compared(wine):
    Path("old.rules").write_text(OLD)
    assert "was: output speed" in cli("diff", "old.rules", "wine.onnx").stdout
    assert "predict different things" in refusal("diff", "old.rules", "wine.onnx", "--data", "wine.csv")
