"""Damaged and foreign model files."""

import json
import os
import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from helpers import refusal
from hypothesis import given
from hypothesis import strategies as st
from onnx import numpy_helper

import tsk_edge
from tsk_edge import Predictor, TskEdgeError
from tsk_edge.checkpoint import _digest
from tsk_edge.rulebase.storage.migrations import FORMAT_VERSION
from tsk_edge.runtimes.onnx_file import seal
from tsk_edge.runtimes.onnx_schema import ModelProto

OPEN = {"wine.pt": tsk_edge.load, "wine.onnx": Predictor}


def rewrite(name, metadata=(), **changes):
    """Changes a model file and gives it a valid checksum again, as a faulty tool would."""
    if name.endswith(".pt"):
        checkpoint = torch.load(name)
        arrays = {key: changes.get(key, np.copy)(tensor.numpy()) for key, tensor in checkpoint["arrays"].items()}
        header = json.dumps(json.loads(checkpoint["header"]) | dict(metadata))
        checkpoint |= {
            "format_version": dict(metadata).get("format_version", FORMAT_VERSION),
            "header": header,
            "sha256": _digest(header, arrays),
        }
        torch.save(checkpoint | {"arrays": {key: torch.tensor(array) for key, array in arrays.items()}}, name)
        return
    proto = onnx.load(name)
    for tensor in proto.graph.initializer:
        tensor.CopyFrom(
            numpy_helper.from_array(changes.get(tensor.name, np.copy)(numpy_helper.to_array(tensor)), tensor.name)
        )
    entries = {entry.key: entry.value for entry in proto.metadata_props}
    checksum = entries.pop("sha256")
    entries |= {key: json.dumps(value) for key, value in dict(metadata).items()}
    onnx.helper.set_model_props(proto, entries | {"sha256": checksum})
    Path(name).write_bytes(seal(proto.SerializeToString()))


@pytest.mark.parametrize("name", OPEN)
@pytest.mark.parametrize(
    "metadata, changes, message",
    [
        ({"format_version": 4}, {}, "format version 4.*upgrade tsk-edge"),
        ({}, {"weights": lambda w: w * np.float32("nan")}, "weights holds NaN"),
        ({}, {"weights": lambda w: w[:, :, :2]}, "features has shape"),
        ({}, {"weights": lambda w: w[:, :2]}, "biases has shape"),
        ({"membership": "bell"}, {}, "no membership 'bell'; upgrade"),
        ({}, {"spreads": np.zeros_like}, "spread"),
        ({"classes": ["a", "b"]}, {}, "weights has shape"),
        ({"n_columns": 10**12}, {}, "too many features"),
        ({"categories": [[0, []]]}, {}, "a category has no words"),
        ({"categories": [[0, [[1, 2]]]]}, {}, r"'categories\[0\]\[1\]\[0\]\[1\]' must be str, not int"),
        ({"categories": [[0]]}, {}, "must have 2 entries"),
        ({"ranges_known": "no"}, {}, "'ranges_known' must be bool, not str"),
        ({"n_columns": True}, {}, "must be int, not bool"),
        ({"feature_names": "abcdefghijklm"}, {}, "must be list or NoneType, not str"),
        ({"task": "ranking"}, {}, "no task 'ranking'; upgrade"),
        ({"convex": [1]}, {}, "no entry 'convex'; upgrade"),
        ({"threshold": {"class_index": 0, "probability": 0.5, "above": 1}}, {}, "no entry 'threshold.above'"),
        ({"front_end": {"steps": [{"kind": "mel_bands"}]}}, {}, "no step 'mel_bands'; upgrade"),
        ({"front_end": {"steps": [{"kind": "row_scale", "n_inputs": "13"}]}}, {}, r"steps\[0\].n_inputs' must be int"),
        ({"front_end": {"steps": [{"kind": "row_scale", "power": 3}]}}, {}, r"no entry 'front_end.steps\[0\].power'"),
        ({"family": "other"}, {}, "unknown model family"),
    ],
)
def test_inconsistent_contents(name, metadata, changes, message, wine):
    rewrite(name, metadata, **changes)
    with pytest.raises(TskEdgeError, match=message):
        OPEN[name](name)


@pytest.mark.parametrize("name", OPEN)
def test_feature_indices_out_of_bounds(name, wine):
    model = tsk_edge.MHTSKClassifier(epochs=1).fit(*wine[1:])
    model.save("wine.pt")
    tsk_edge.export(model, "wine.onnx")
    rewrite(name, features=lambda features: features - 1)
    assert "index is out of bounds" in refusal("inspect", name)


def test_a_graph_that_changed_under_a_valid_checksum_fails_its_self_test(wine):
    rewrite("wine.onnx", weights=lambda weights: weights * np.float32(1.01))
    assert "fails its self-test" in refusal("verify", "wine.onnx")


@pytest.mark.parametrize("name", OPEN)
@given(data=st.data())
def test_damage_never_changes_an_answer_silently(name, data, wine, wine_files):
    content = bytearray((wine_files / name).read_bytes())
    Path(name).write_bytes(content)
    expected = OPEN[name](name).predict_proba(wine[1])
    at = data.draw(st.integers(0, len(content) - 1))
    content[at] ^= data.draw(st.integers(1, 255))
    Path(name).write_bytes(data.draw(st.sampled_from([content, content[:at]])))
    try:
        model = OPEN[name](name)
    except TskEdgeError as error:
        assert name in str(error) and "\n" not in str(error)
    else:
        np.testing.assert_array_equal(model.predict_proba(wine[1]), expected)


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=5,
)
_KEYS = (
    "task n_columns feature_names categories missing_markers k lambda family membership aggregation link strength_floor"
)
_KEYS += " classes class_type temperature nonlinearity history parameters probe_scores"
_KEYS += " target_names library_version validation quality threshold range_limit training_rows ridge_alpha front_end"


@pytest.mark.parametrize("name", OPEN)
@given(key=st.sampled_from(_KEYS.split()), value=_JSON)
def test_any_metadata_gives_a_model_or_one_line(name, key, value, wine, wine_files):
    Path(name).write_bytes((wine_files / name).read_bytes())
    rewrite(name, {key: value})
    try:
        model = OPEN[name](name)
    except TskEdgeError as error:
        assert name in str(error)
    else:
        assert "Rule 1" in f"{model.summary()}{model.rules()}"


def test_changed_weights_in_a_well_formed_checkpoint_are_noticed(wine):
    checkpoint = torch.load("wine.pt")
    checkpoint["arrays"]["weights"][0, 0, 0] += 1
    torch.save(checkpoint, "wine.pt")
    assert "checksum" in refusal("export", "wine.pt")


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_foreign_files():
    Path("empty").touch()
    assert "is empty" in refusal("export", "empty") and "is empty" in refusal("verify", "empty")
    torch.save({"format": MakesAFolder()}, "code.pt")
    assert "could run code" in refusal("export", "code.pt")
    Path("plain.pt").write_bytes(pickle.dumps(MakesAFolder()))
    assert "not a checkpoint" in refusal("export", "plain.pt")
    assert not Path("ran").exists()
    torch.save(torch.nn.Linear(2, 2).state_dict(), "other.pt")
    assert "did not write" in refusal("export", "other.pt")
    onnx.save(
        onnx.parser.parse_model(
            '<ir_version: 8, opset_import: ["": 17]> g (float[2] X) => (float[2] Y) { Y = Neg(X) }'
        ),
        "other.onnx",
    )
    assert "did not write" in refusal("verify", "other.onnx")


@pytest.mark.parametrize("where", ["initialiser", "constant"])
def test_external_data_is_refused(where, wine):
    proto = onnx.load("wine.onnx")
    constant = next(node for node in proto.graph.node if node.op_type == "Constant").attribute[0].t
    tensor = proto.graph.initializer[0] if where == "initialiser" else constant
    Path("outside.bin").write_bytes(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, "outside.bin")
    Path("wine.onnx").write_bytes(seal(proto.SerializeToString()))
    assert "external data" in refusal("verify", "wine.onnx")


def test_the_reader_knows_every_place_where_onnx_can_hold_a_tensor():
    def places(message, seen):
        """Field numbers from a message to each tensor below it, visiting a message once on each path."""
        if message.full_name in ("Tensor", "onnx.TensorProto"):
            return {()}
        return {
            (field.number, *rest)
            for field in message.fields
            if field.message_type and field.message_type not in seen and field.name != "training_info"
            for rest in places(field.message_type, seen | {message})
        }

    # Runtimes do not read training_info.
    assert places(ModelProto.DESCRIPTOR, set()) == places(onnx.ModelProto.DESCRIPTOR, set()) != set()


def test_a_checkpoint_holds_no_training_rows():
    X = np.random.default_rng(0).random((5000, 4))
    tsk_edge.AYATSKRegressor(epochs=2).fit(X, X[:, 0]).save("model.pt")
    assert Path("model.pt").stat().st_size < 10_000


def test_a_torch_that_could_run_a_checkpoints_code_opens_none(wine, monkeypatch):
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.9.1+cpu"))
    assert "upgrade it to 2.10" in refusal("export", "wine.pt")
