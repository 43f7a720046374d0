"""What a user of the other libraries would write. Peers' programs import it, so it imports little."""

from typing import Any

import numpy as np

FEATURES = [f"sensor_{letter}" for letter in "abcdefghijklmnop"]
WINDOW, HOP = 128, 64


def features_of(windows: Any) -> Any:
    """From windows x channels x samples to the power in eight bands of each channel."""
    powers = np.abs(np.fft.rfft(windows)[..., 1:]) ** 2
    return np.log(powers.reshape(len(windows), -1, WINDOW // 16).sum(axis=2)).astype("f")


def window_features(rows: Any) -> tuple[Any, Any]:
    windows = np.lib.stride_tricks.sliding_window_view(rows[["x", "y", "z"]].to_numpy(), WINDOW, axis=0)
    return features_of(windows[::HOP]), rows["label"][WINDOW - 1 :: HOP]


def lagged(rows: Any) -> tuple[Any, Any]:
    valve, level = rows["valve"].to_numpy(), rows["level"].to_numpy()
    return np.column_stack([valve[2:], valve[1:-1], valve[:-2], level[1:-1], level[:-2]]), level[2:]


def session(path: str) -> Any:
    """From rows to all outputs of an ONNX file, on one thread."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    runtime = onnxruntime.InferenceSession(path, options)
    return lambda X: runtime.run(None, {"X": np.asarray(X, "f")})
