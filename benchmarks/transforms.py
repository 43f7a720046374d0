"""The power of a window in 16 even bands on an emulated Cortex-M0+: the exported C beside CMSIS-DSP's transforms.

Each takes off the mean, tapers, transforms, sums the bands and takes their logarithms. Ours is a whole model, whose one
rule averages the bands; the error is that of this average, against float64.
"""

import common

import tempfile
from pathlib import Path
from typing import Any

import cortex_m0
import emulator
import fft_peers
import numpy as np
from recording_sets import sounds_in
from scipy.signal import periodogram
from sklearn.pipeline import make_pipeline

import tsk_edge
from tsk_edge.signals import Windows

N_BANDS = 16
Result = tuple[emulator.Run, Any]  # with its error for each window, in dB


def ours(X: Any, arithmetic: str) -> Result:
    windows = Windows(X.shape[1], statistics="power", bands=N_BANDS)
    model = tsk_edge.SparseTSKRegressor(max_rules=1, teacher=None, random_state=0)
    pipeline = make_pipeline(windows, model).fit(X, windows.fit_transform(X).mean(axis=1))
    assert np.ptp(pipeline.predict(X) - windows.transform(X).mean(axis=1)) < 0.05, "the rule must read every band"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        report = tsk_edge.export(pipeline, folder / "model.c", arithmetic=arithmetic)
        if arithmetic == "fixed":
            rows = cortex_m0.as_integers(X, report)
            run = emulator.run(folder, rows, "model_predict(x, out)")
            found = cortex_m0.fixed_answers(folder, rows, None)
        else:
            run = emulator.run(folder, X.astype(np.float32), "model_predict(x, out)", output="float32")
            found = run.outputs[:, 0]
        return run._replace(flash=cortex_m0.flash(folder, ["model_predict"])), found - pipeline.predict(X)


def errors(X: Any, decibels: Any) -> Any:
    """Each peer has a gain of its own, which is no error."""
    powers = periodogram(X[:, :, 0].astype(float), window="hann")[1][:, :-1]
    bands = np.add.reduceat(powers, fft_peers.even_edges(X.shape[1], N_BANDS)[:-1], axis=1)
    differences = (decibels - 10 * np.log10(bands)).mean(axis=1)
    return differences - np.median(differences)


def integer_peer(X: Any, with_cmsis: bool) -> Result:
    run = fft_peers.feature_values(fft_peers.vibration(X.shape[1], N_BANDS), X, with_cmsis)
    return run, errors(X, run.outputs * 10 * np.log10(2) / 64)


def float_peer(X: Any) -> Result:
    run = fft_peers.feature_values(fft_peers.float_bands(X.shape[1], N_BANDS), X.astype(np.float32), True)
    return run, errors(X, run.outputs)


WAYS = {
    "tsk-edge, fixed": lambda X: ours(X, "fixed"),
    "CMSIS-DSP, q15": lambda X: integer_peer(X, with_cmsis=True),
    "A plain radix-2 FFT, 16 bits": lambda X: integer_peer(X, with_cmsis=False),
    "tsk-edge, float": lambda X: ours(X, "float"),
    "CMSIS-DSP, f32": float_peer,
}

if __name__ == "__main__":
    parser = common.command_line(__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[256, 1024, 4096])
    parser.add_argument("--peers", action="store_true", help="leave out tsk-edge")
    arguments = parser.parse_args()
    sounds = [samples for _, samples in sounds_in(arguments.data / "bearings.zip")]
    common.table("Samples", "", "Instructions", "Flash", "RAM", "Median error, dB")
    for size in arguments.sizes:
        X = np.array([samples[start : start + size] for samples in sounds for start in (0, 8192)])
        for name, way in WAYS.items():
            if not (arguments.peers and name.startswith("tsk-edge")):
                run, error = way(X)
                costs = (f"{cost:,.0f}" for cost in (run.instructions.mean(), run.flash, run.ram))
                common.row([f"{size:,}", name, *costs, f"{np.median(np.abs(error)):.3f}"])
