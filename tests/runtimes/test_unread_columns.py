"""Named input may leave out the columns that no rule reads."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, refusal

from tsk_edge import Predictor, TskEdgeError
from tsk_edge.runtimes.server.answers import answer_records


def test_in_every_form_of_input_and_as_the_exports_say():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.uniform(-1, 1, 300) for name in ("a", "b", "level", "c")})
    frame = frame.assign(site=rng.choice(["N", "S"], 300), door=rng.choice(["open", "shut"], 300))
    frame.assign(y=frame.level + 3 * (frame.door == "open")).to_csv("data.csv", index=False)
    cli(
        "train",
        "data.csv",
        "--target",
        "y",
        "--max-features",
        "2",
        "--max-rules",
        "1",
        "--missing",
        "0",
        "--folds",
        "0",
    )
    assert json.loads(cli("export", "model.pt", "--json").stdout)["unread_columns"] == ["a", "b", "c", "site"]
    assert "'a', 'b', 'c', 'site'" in cli("export", "model.pt", "--format", "c").stdout
    assert "any value: x[2], x[5] */" in Path("model.h").read_text()

    predictor = Predictor("model.onnx")
    expected = predictor.predict(frame)
    assert np.ptp(expected) > 4
    for few in (frame[["door", "level"]], frame[["level", "site", "b", "door"]].rename(columns=str.upper)):
        records = few.to_dict("records")
        found = [predictor.predict(rows) for rows in (few, records, few.to_dict("list"))]
        found.append(pd.read_csv(io.StringIO(cli("predict", "model.onnx", "-", stdin=few.to_csv()).stdout)).prediction)
        found.append([row["prediction"] for row in json.loads(answer_records(predictor, json.dumps(records)).body)])
        np.testing.assert_allclose(found, np.tile(expected, (5, 1)), atol=1e-6)
        assert predictor.predict(records[0]) == pytest.approx(expected[0])
        assert {feature["name"] for feature in predictor.explain(few).row()["features"]} == {"level", "door"}
    with pytest.raises(TskEdgeError, match="no column named 'level'"):
        predictor.predict(frame.drop(columns="level"))
    assert "line 3, column 'door'" in refusal("predict", "model.onnx", "-", stdin="door,level\nopen,1\najar,1\n")
