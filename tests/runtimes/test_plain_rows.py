"""A predictor and its streams answer rows of ordinary numbers as they do without their fast path."""

import random
from pathlib import Path

import numpy as np
import pytest

from tsk_edge import Predictor, TskEdgeError
from tsk_edge.runtimes.plain_rows import PlainRows
from tsk_edge.runtimes.probes import probe_groups

FILES = Path(__file__).parents[1] / "formats" / "v3"
ODD = [np.nan, np.inf, 1e39, 10**400, None, "1", True, [1.0]]


def _outcome(call, row):
    try:
        return repr(call(row))
    except TskEdgeError as error:
        return str(error)


def _rows(predictor, n_rows):
    """In every form, and a few with an odd value, another width or another spelling."""
    rng, names = random.Random(0), predictor.rule_base_.raw_inputs.column_names
    samples = np.concatenate([row.reshape(-1, len(names)) for row in probe_groups(predictor.rule_base_)[0][:n_rows]])
    for number, sample in enumerate(samples[:n_rows]):
        values, record = sample.tolist(), dict(zip(names, sample.tolist(), strict=True))
        if number < 30:
            values[rng.randrange(len(values))] = record[rng.choice(names)] = rng.choice(ODD)
        forms = [values, tuple(values), sample, sample.astype("f"), record, record | {"note": "a"}]
        odd_forms = [values[1:], {name.upper(): value for name, value in record.items()}, [values]]
        yield rng.choice(forms + odd_forms * (number < 60) + odd_forms[1:] * (number % 9 == 0))


@pytest.mark.parametrize("name", ["mhtsk-regressor", "sparse-sum-regressor", "sparse-classifier", "modes-detector"])
def test_one_row(name, monkeypatch):
    predictor = Predictor(FILES / f"{name}.onnx")

    def outcomes():
        return [_outcome(call, row) for row in _rows(predictor, 100) for call in (predictor.predict, predictor.results)]

    fast = outcomes()
    monkeypatch.setattr(PlainRows, "values", lambda *_: None)
    assert fast == outcomes()


@pytest.mark.parametrize(
    "name", ["sparse-windows-regressor", "sparse-lags-classifier", "sparse-slices-regressor", "modes-windows-detector"]
)
def test_a_stream(name, monkeypatch):
    predictor = Predictor(FILES / f"{name}.onnx")

    def outcomes():
        stream, found = predictor.stream(), []
        for number, row in enumerate(_rows(predictor, 700)):
            found.append(_outcome(stream.push, row))
            if isinstance(row, list | np.ndarray):
                row[0] = 0  # callers fill one buffer again and again
            if number == 305:
                stream.restart()
        return found

    fast = outcomes()
    assert sum("last_row" in outcome for outcome in fast) > 1
    monkeypatch.setattr(PlainRows, "values", lambda *_: None)
    assert fast == outcomes()
