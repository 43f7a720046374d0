"""What an embedded engineer would build by hand: an integer FFT and bands, and then a forest or a small network."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import emlearn
import emulator
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

np.seterr(all="ignore")  # importing emlearn makes them raise
CMSIS = "cmsisdsp", "1.10.3"
CMSIS_FILES = {
    "BasicMathFunctions": "shift_q15",
    "CommonTables": "common_tables const_structs",
    "TransformFunctions": "bitreversal bitreversal2 cfft_q15 cfft_radix4_q15 rfft_init_q15 rfft_q15 "
    "cfft_f32 cfft_init_f32 cfft_radix8_f32 rfft_fast_init_f32 rfft_fast_f32",
}
N_TREES, N_LEAVES, N_HIDDEN = 10, 64, 32


class Features(NamedTuple):
    """C that defines `features_of`."""

    code: str
    count: int


@cache
def cmsis_flags(optimisation: str = "-O3") -> str:
    """Fetches CMSIS-DSP's source once, and builds it at -O3, as its makers advise."""
    folder = Path(__file__).resolve().parents[1] / ".cache" / "-".join(CMSIS)
    if not folder.exists():
        fetch = ["pip", "download", "-q", "--no-deps", "--no-binary", CMSIS[0], "--no-build-isolation"]
        subprocess.run([sys.executable, "-m", *fetch, "-d", folder.parent, "==".join(CMSIS)], check=True)
        shutil.unpack_archive(f"{folder}.tar.gz", folder.parent)
    including = f"-D__GNUC_PYTHON__ -I{folder}/Include -I{folder}/PrivateInclude"  # does without CMSIS-Core
    if not (library := folder / f"cmsis{optimisation}.a").exists():
        files = [f"{folder}/Source/{part}/arm_{name}.c" for part in CMSIS_FILES for name in CMSIS_FILES[part].split()]
        compiling = f"{emulator.cortex_m0.GCC} {optimisation} -ffast-math -DARM_MATH_LOOPUNROLL {including} -c"
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.run([*compiling.split(), *files], cwd=scratch, check=True)
            subprocess.run(["arm-none-eabi-ar", "rcs", library, *Path(scratch).glob("*.o")], check=True)
    return f"-DCMSIS {including} -Wl,--whole-archive {library} -Wl,--no-whole-archive"


def table(kind: str, name: str, values: Any) -> str:
    numbers = np.ravel(values) if kind == "float" else np.round(np.ravel(values)).astype(int)
    return f"static const {kind} {name}[] = {{{','.join(map(str, numbers.tolist()))}}};\n"


def defined(**values: int) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in values.items())


def half_of_hann(n_fft: int) -> Any:
    return np.hanning(n_fft + 1)[: n_fft // 2 + 1]


def _features(file: str, count: int, n_fft: int, edges: Any, n_channels: int = 1, more: str = "") -> Features:
    code = defined(N_FEATURES=count, N_FFT=n_fft, N_CHANNELS=n_channels, N_BANDS=len(edges) - 1) + more
    code += table("int16_t", "edges", edges) + table("int16_t", "taper", 32767 * half_of_hann(n_fft))
    code += table("int16_t", "sines", 32767 * np.sin(2 * np.pi * np.arange(3 * n_fft // 4) / n_fft))
    return Features(code + "".join((emulator.C / name).read_text() for name in ("spectrum.c", file)), count)


def even_edges(n_fft: int, n_bands: int) -> Any:
    return np.linspace(0, n_fft // 2, n_bands + 1).clip(1).astype(int)


def vibration(n_fft: int, n_bands: int = 32) -> Features:
    return _features("vibration.c", n_bands, n_fft, even_edges(n_fft, n_bands))


def float_bands(n_fft: int, n_bands: int) -> Features:
    code = defined(N_FFT=n_fft, N_BANDS=n_bands) + table("int16_t", "edges", even_edges(n_fft, n_bands))
    code += table("float", "taper", half_of_hann(n_fft))
    return Features(code + (emulator.C / "float_bands.c").read_text(), n_bands)


def sound(rate: int, n_fft: int = 256, hop: int = 192, n_mels: int = 12, n_slices: int = 8) -> Features:
    corners = 700 * np.expm1(np.linspace(0, np.log1p(rate / 2 / 700), n_mels + 2)) * n_fft / rate
    rises = np.interp(np.arange(n_fft // 2), corners, np.arange(n_mels + 2)) % 1
    more = defined(HOP=hop, N_MELS=n_mels, N_SLICES=n_slices) + table("uint8_t", "rises", 16 * rises)
    return _features("sound.c", n_mels * n_slices, n_fft, np.ceil(corners).clip(1, n_fft // 2), more=more)


def motion(n_fft: int, n_channels: int) -> Features:
    octaves = 2 ** np.arange(n_fft.bit_length() - 1)
    count = n_channels * (5 + len(octaves) - 1) + n_channels * (n_channels - 1) // 2
    return _features("motion.c", count, n_fft, octaves, n_channels, defined(LOG_N_FFT=n_fft.bit_length() - 1))


def _converted(model: Any, **options: str) -> str:
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):  # emlearn writes into the working folder
        return str(emlearn.convert(model, **options).save(name="peer"))


def _trained_network(X: Any, y: Any) -> tuple[StandardScaler, MLPClassifier]:
    scaler = StandardScaler().fit(X)
    network = MLPClassifier((N_HIDDEN,), alpha=0.1, learning_rate_init=0.003, max_iter=200, random_state=0)
    with warnings.catch_warnings(action="ignore"):  # it does not always converge
        return scaler, network.fit(scaler.transform(X), y)


# Each of these gives C that defines `classify`, from features and the indices of their classes.


def forest(X: Any, y: Any) -> str:
    model = RandomForestClassifier(N_TREES, max_leaf_nodes=N_LEAVES, random_state=0).fit(X, y)
    return f"""{_converted(model, method="inline", dtype="int16_t")}
        static int classify(const int32_t *features) {{
            int16_t narrow[N_FEATURES];
            for (int i = 0; i < N_FEATURES; i++) narrow[i] = features[i];
            return peer_predict(narrow, N_FEATURES);
        }}"""


def float_network(X: Any, y: Any) -> str:
    """emlearn has no working network in fixed point. The scaling is folded into the first layer."""
    scaler, network = _trained_network(X, y)
    network.coefs_[0] /= scaler.scale_[:, None]
    network.intercepts_[0] -= scaler.mean_ @ network.coefs_[0]
    return f"""{_converted(network, method="loadable")}
        static int classify(const int32_t *features) {{
            float real[N_FEATURES];
            for (int i = 0; i < N_FEATURES; i++) real[i] = features[i];
            return peer_predict(real, N_FEATURES);
        }}"""


def integer_network(X: Any, y: Any) -> str:
    scaler, network = _trained_network(X, y)
    (first, second), one = network.coefs_, 64  # a deviation of a feature, in the units that the first layer reads
    first_scale, second_scale = (127 / np.abs(weights).max() for weights in network.coefs_)
    tables = [
        table("int16_t", "centres", scaler.mean_),
        table("uint16_t", "scales", (4096 * one / scaler.scale_).clip(max=65535)),
        table("int8_t", "hidden_weights", first.T * first_scale),
        table("int32_t", "hidden_biases", network.intercepts_[0] * first_scale * one),
        table("int8_t", "output_weights", second.T * second_scale),
        table("int32_t", "output_biases", network.intercepts_[1] * second_scale * first_scale * one / 128),
    ]
    sizes = defined(N_HIDDEN=N_HIDDEN, N_CLASSES=second.shape[1])
    return sizes + "".join(tables) + (emulator.C / "network.c").read_text()


def _run(code: str, body: str, rows: Sequence[Any], n_outputs: int, with_cmsis: bool) -> emulator.Run:
    given, made = ("float", "float") if rows[0].dtype.kind == "f" else ("int16_t", "int32_t")
    signature = "int model_predict(const model_input_t *x, int32_t n_values, model_output_t *out)"
    header = f"#include <stdint.h>\ntypedef {given} model_input_t;\ntypedef {made} model_output_t;\n{signature};\n"
    flags = f"-I{emlearn.includedir} -fno-strict-aliasing -fwrapv {cmsis_flags() if with_cmsis else ''}"
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "model.h").write_text(header)
        Path(scratch, "model.c").write_text(f"{header}{code}\n{signature} {{ {body} }}\n")
        output = "float32" if made == "float" else "int32"
        return emulator.run(Path(scratch), rows, "model_predict(x, n, out)", flags, n_outputs, output=output)


def feature_values(features: Features, rows: Sequence[Any], with_cmsis: bool) -> emulator.Run:
    """The classifiers are trained on these, so that they learn the rounding too."""
    return _run(features.code, "features_of(x, n_values, out); return 0;", rows, features.count, with_cmsis)


def answers(features: Features, classifier: str, rows: Sequence[Any], with_cmsis: bool) -> emulator.Run:
    body = "int32_t features[N_FEATURES]; features_of(x, n_values, features); return classify(features);"
    return _run(features.code + classifier, body, rows, 1, with_cmsis)
