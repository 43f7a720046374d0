"""Checkpoints: an estimator's parameters, history and rule base, and nothing of its training rows."""

import hashlib
import io
import json
import pickle
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from tsk_edge import limits
from tsk_edge.errors import TskEdgeError, require, without_warnings
from tsk_edge.files import (
    CHECKPOINT,
    ONNX,
    ZIP_MAGIC,
    PathLike,
    atomic_write,
    check_output,
    read_model_bytes,
    unpacked_size,
)
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.simplify import without_unread_words
from tsk_edge.rulebase.storage import arrays_of, check_version, metadata_of, reading, restore
from tsk_edge.rulebase.storage.migrations import FORMAT_VERSION

FORMAT = "tsk-edge"
HIGHFIS_FORMAT = "highfis_estimator"
_SAFE_TORCH = "2.10"  # a plain install beside a board's own torch does not heed the extra's bound


@dataclass(frozen=True)
class Checkpoint:
    rule_base: RuleBase
    parameters: dict[str, Any] = field(default_factory=dict)  # the estimator's; a rule base alone has none
    history: dict[str, list[float]] = field(default_factory=dict)
    ridge_alpha: float | None = None


def _plain(value: Any) -> Any:
    """JSON's stand-in for what parameters may hold. A generator's state is not kept."""
    if isinstance(value, np.generic):
        return value.item()
    return None if isinstance(value, np.random.RandomState) else str(value)


def _digest(header: str, arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(header.encode())
    for name, values in sorted(arrays.items()):
        digest.update(f"{name} {values.dtype.str} {values.shape}".encode())
        digest.update(values.tobytes())
    return digest.hexdigest()


def write_checkpoint(checkpoint: Checkpoint, path: PathLike) -> None:
    check_output(path, CHECKPOINT)
    parameters = dict(checkpoint.parameters)
    parameters.pop("n_jobs", None)  # it suits a machine, and changes no model
    if isinstance(parameters.get("class_weight"), Mapping):  # JSON would turn its keys into text
        parameters["class_weight"] = list(parameters["class_weight"].items())
    training = {"parameters": parameters, "history": checkpoint.history, "ridge_alpha": checkpoint.ridge_alpha}
    rule_base = without_unread_words(checkpoint.rule_base)
    header, arrays = json.dumps(metadata_of(rule_base) | training, default=_plain), arrays_of(rule_base)
    archive = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "header": header,
        "arrays": {name: torch.tensor(values) for name, values in arrays.items()},
        "sha256": _digest(header, arrays),
    }
    content = io.BytesIO()  # torch hides a full disk behind errors of its own
    torch.save(archive, content)
    with atomic_write(path) as stream:
        stream.write(content.getbuffer())


def read_archive(path: PathLike) -> dict[str, Any]:
    """The contents of a tsk-edge or highFIS checkpoint. No code in the file is ever run."""
    require(
        torch.__version__ >= _SAFE_TORCH,  # it compares as a version, not as text
        f"torch {torch.__version__} can run code from a checkpoint (CVE-2026-24747); upgrade it to {_SAFE_TORCH}",
    )
    content = read_model_bytes(path)
    if not content.startswith(ZIP_MAGIC):
        is_onnx = content.startswith(b"\x08") or re.match(ONNX.pattern, content)  # an adapted file starts otherwise
        kind = "an ONNX file, not a checkpoint" if is_onnx else "not a checkpoint"
        raise TskEdgeError(f"{path} is {kind}; give the .pt file that training wrote")
    damaged = f"{path} is cut short or damaged, or is not a checkpoint; copy or save it again"
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as zipped, without_warnings():
            limits.enforce(unpacked_size(zipped), limits.MODEL_BYTES, f"bytes unpacked from {path}")
            require(zipped.testzip() is None, damaged)  # torch does not look at the CRCs
            archive = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except TskEdgeError:
        raise
    except pickle.UnpicklingError:
        raise TskEdgeError(f"{path} holds pickled objects that could run code; write it with tsk_edge.save") from None
    except Exception:  # damage shows up as almost any type
        raise TskEdgeError(damaged) from None
    known = isinstance(archive, dict) and archive.get("format") in (FORMAT, HIGHFIS_FORMAT)
    require(known, f"{path} is a torch file that tsk-edge did not write; make one with tsk_edge.save")
    return archive


def as_array(tensor: torch.Tensor) -> Array:
    # A few stored bytes can be viewed as a tensor of any size.
    require(
        tensor.numel() * tensor.element_size() <= tensor.untyped_storage().nbytes(), "an array is larger than its data"
    )
    return tensor.numpy(force=True)


def checkpoint_in(archive: Mapping[str, Any], path: PathLike) -> Checkpoint:
    require(
        archive["format"] == FORMAT, f"{path} is a highFIS checkpoint; convert it with tsk-edge export or tsk_edge.load"
    )
    check_version(archive.get("format_version"), path)
    with reading(path):
        arrays = {name: as_array(tensor) for name, tensor in archive["arrays"].items()}
        unchanged = archive["sha256"] == _digest(archive["header"], arrays)
        require(unchanged, "it fails its checksum, so it changed after saving")
        header = json.loads(archive["header"])
        require(header["format_version"] == archive["format_version"], "its two format versions differ")
        rule_base, parameters = restore(header, arrays), header["parameters"]
        if isinstance(parameters.get("class_weight"), list):
            parameters["class_weight"] = dict(parameters["class_weight"])
        return Checkpoint(rule_base, parameters, header["history"], header["ridge_alpha"])


def read_checkpoint(path: PathLike) -> Checkpoint:
    return checkpoint_in(read_archive(path), path)
