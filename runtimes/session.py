"""The one place that imports onnxruntime."""

import os
from typing import Any

from tsk_edge.errors import TskEdgeError

# Official builds upload telemetry unless this is set before they initialise. A user's own value stands.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

if os.environ["ORT_DISABLE_TELEMETRY"] == "1":
    onnxruntime.disable_telemetry_events()  # for Windows, and for a program that imported onnxruntime first


def open_session(content: bytes, source: object, threads: int, spin: bool) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = 4  # errors come back as exceptions
    options.add_session_config_entry("session.intra_op.allow_spinning", str(int(spin)))
    try:
        return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"], enable_fallback=0)
    except Exception as error:  # its exception types share no narrower base
        raise TskEdgeError(f"onnxruntime cannot load {source}: {str(error).splitlines()[0]}") from None
