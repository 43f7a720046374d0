"""Synthetic recordings and spectra, and their features by SciPy and NumPy alone."""

from itertools import combinations, pairwise

import numpy as np
import pandas as pd
from scipy import signal, stats

CHANNELS, RATE = ["ax", "ay", "hPa"], 32


def recordings(n_subjects=5, n_samples=230, seed=0):
    """Each subject does each of three activities twice. They differ in ax's frequency and in ay's size."""
    rng, parts = np.random.default_rng(seed), []
    seconds = np.arange(n_samples) / RATE
    for subject in range(n_subjects):
        for activity, hertz, size in 2 * [("rest", 1.3, 0.2), ("run", 6, 1), ("walk", 3, 1)]:
            noise = rng.standard_normal((3, n_samples))
            ax = np.sin(2 * np.pi * hertz * seconds + rng.uniform(0, 6)) + 0.2 * noise[0] + rng.normal(0, 0.1)
            columns = {"subject": subject, "ax": ax, "ay": size * noise[1], "hPa": 10 + noise[2], "activity": activity}
            parts.append(pd.DataFrame(columns).assign(take=len(parts) // 3))
    return pd.concat(parts, ignore_index=True).round(3)


def plant(n_rows=500, seed=0):
    """The purity follows the flow of three samples ago."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"flow": rng.normal(50, 5, n_rows), "heat": rng.normal(0, 1, n_rows)}).round(3)
    return frame.assign(purity=(0.1 * frame.flow.shift(3) + rng.normal(0, 0.02, n_rows)).round(4))


def spectra(n_rows=80, seed=0):
    """A peak whose height is the target, under scatter: each row has its own gain and offset."""
    rng, wavelengths = np.random.default_rng(seed), np.arange(900, 960, 2)
    fat = rng.uniform(1, 9, n_rows)
    pure = 0.1 * fat[:, None] * np.exp(-(((wavelengths - 930) / 8) ** 2)) + np.linspace(0, 1, 30)
    noisy = pure + 0.003 * rng.standard_normal(pure.shape)
    X = noisy * rng.uniform(0.5, 1.5, (n_rows, 1)) + rng.uniform(1, 3, (n_rows, 1))
    return pd.DataFrame(X.round(5), columns=list(map(str, wavelengths))), pd.Series(fat.round(3), name="fat")


def _welch(x, rate):
    """Where SciPy's segments would drop the last samples, more of them reach evenly into the mirror image of x."""
    if len(x) <= 256 or len(x) % 128 == 0:
        return signal.welch(x, rate, nperseg=min(len(x), 256))
    n_segments = -(-len(x) // 128)
    step = -(-len(x) // n_segments)
    spare = (n_segments - 1) * step + 256 - len(x)
    return signal.welch(np.pad(x, (spare - spare // 2, spare // 2), "symmetric"), rate, noverlap=256 - step)


def reference_features(window, names, rate, edges):
    """By name, for one window of samples x channels."""
    features = {}
    for name, x in zip(names, window.T, strict=True):
        rms, sides = np.sqrt(np.mean(x**2)), np.clip(stats.zscore(x) / 0.05, -1, 1)
        own = {
            "mean": x.mean(),
            "deviation": x.std(),
            "minimum": x.min(),
            "maximum": x.max(),
            "mean step": np.abs(np.diff(x)).mean(),
            "zero crossings": np.abs(np.diff(sides)).sum() / 2,
            "RMS": rms,
            "crest factor": np.abs(x).max() / rms,
            "kurtosis": stats.kurtosis(x, fisher=False),
            "slope": stats.linregress(np.arange(len(x)), x).slope,
        }
        frequencies, density = _welch(x, rate)
        for low, high in pairwise(edges):
            inside = (frequencies > 0) & (frequencies >= low) & ((frequencies < high) | (high == edges[-1]))
            own[f"power {low:g} to {high:g} Hz"] = 10 * np.log10(density[inside].sum() * frequencies[1])
        features |= {f"{name} {what}": value for what, value in own.items()}
    for first, second in combinations(range(len(names)), 2):
        features[f"{names[first]} correlation with {names[second]}"] = stats.pearsonr(*window.T[[first, second]])[0]
    return features
