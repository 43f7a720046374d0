"""Reading and writing JSON."""

import json
import re
from typing import Any

from tsk_edge import limits
from tsk_edge.errors import TskEdgeError

_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False)
_TOKEN = re.compile(r'(?P<string>"[^"]*")(?P<colon>\s*:)?|[\[{]')
# The most bytes that each takes as Python objects. A string or a container is a value as well.
_VALUE, _STRING, _NEW_NAME, _CONTAINER = 40, 50, 150, 200


def _check_unpacked_size(body: bytes) -> None:
    """Some JSON unpacks to 40 times its size, so it is weighed before it is parsed."""
    most = limits.REQUEST_UNPACKED_TIMES * max(len(body), limits.REQUEST_BYTES)
    if _CONTAINER * len(body) <= most:
        return
    size = _VALUE * min(body.count(b","), len(body) // 3)  # values of one digit are shared, and take next to nothing
    n_strings, n_brackets = body.count(b'"') // 2, body.count(b"[") + body.count(b"{")
    if size + _NEW_NAME * n_strings + _CONTAINER * n_brackets <= most:
        return
    # A closer look: records share their names, and brackets within one, as in "flow [l/s]", open nothing.
    text = body.decode(json.detect_encoding(body), "replace")
    text = text.replace("\\\\", r"\B").replace('\\"', r"\Q")  # so that every quote begins or ends a string
    names = set()
    for token in _TOKEN.finditer(text):
        if not token["string"]:
            size += _CONTAINER
        elif not token["colon"]:
            size += _STRING
        elif token["string"] not in names:
            names.add(token["string"])
            size += _NEW_NAME
        if size > most:
            raise TskEdgeError(f"the JSON would unpack to over {most >> 20} MiB; send fewer rows at a time")


def parse_json(body: bytes) -> Any:
    _check_unpacked_size(body)
    try:
        return json.loads(body)
    except RecursionError:
        raise TskEdgeError("the JSON is nested too deeply") from None
    except ValueError as error:
        raise TskEdgeError(f"the body is not valid JSON: {error}") from None


def to_json(value: Any) -> bytes:
    return _ENCODER.encode(value).encode()
