"""Edge Impulse's JSON files: a recording in its data acquisition format, and the labels of an export."""

import json
import re

import numpy as np

from tsk_edge.data.formats.contents import Contents
from tsk_edge.errors import require

LABELS_FILE = "info.labels"
_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"(protected|signature|payload)"\s*:')


def is_acquisition(start: bytes) -> bool:
    return bool(_START.match(start))


def read_acquisition(content: bytes, source: str) -> Contents:
    payload = json.loads(content)["payload"]
    names, values = [str(sensor["name"]).strip() for sensor in payload["sensors"]], np.array(payload["values"], float)
    require(values.size, f"{source} has no samples")
    samples = values[:, None] if values.ndim == 1 else values  # one sensor's values are a flat list
    require(samples.shape[1:] == (len(names),), f"{source}: its samples do not have one value for each sensor")
    interval = float(payload.get("interval_ms") or 0)
    rate = float(f"{1000 / interval:.6g}") if 1e-9 < interval < 1e12 else None
    return Contents(samples, names, [], rate=rate)


def read_labels(content: bytes) -> dict[str, str | None]:
    """By each file's path from the folder of the labels. One with no label, or with several, has None."""
    labels = {}
    for file in json.loads(content)["files"]:
        label = file.get("label") or {}
        labels[str(file["path"])] = str(label["label"]) if label.get("type") == "label" else None
    return labels
