"""Synthetic recordings and spectra, and their features by SciPy and NumPy alone."""

from itertools import combinations, pairwise

import numpy as np
import pandas as pd
from scipy import signal, stats

CHANNELS, RATE, SOUND_RATE = ["ax", "ay", "hPa"], 32, 8000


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


def knocks(length, n_windows=90, seed=0):
    """Windows of a hum, in counts. In two classes of three, impacts ring a resonance at a rate of their own."""
    rng, seconds = np.random.default_rng(seed), np.arange(length) / SOUND_RATE
    labels, windows = np.resize(["sound", "inner", "outer"], n_windows), []
    for label in labels:
        since_impact = (seconds + rng.random()) % (1 / {"sound": 1e-3, "inner": 160, "outer": 105}[label])
        ringing = rng.uniform(1, 3) * np.exp(-900 * since_impact) * np.sin(2 * np.pi * 2600 * since_impact)
        hum = np.sin(2 * np.pi * rng.uniform(280, 320) * seconds) + 0.2 * rng.standard_normal(length)
        windows.append(np.round(1000 * (hum + ringing)))
    return np.array(windows)[..., None], labels


def words(n_clips=60, seed=0):
    """Clips in counts, each a swelling tone of any length and loudness that rises, falls or stays."""
    rng, labels, clips = np.random.default_rng(seed), np.resize(["up", "down", "level"], n_clips), []
    for label in labels:
        n_samples = rng.integers(1800, 3200)
        ends = {"up": (500, 2000), "down": (2000, 500), "level": (1100, 1100)}[label] * rng.uniform(0.9, 1.1, 2)
        tone = np.sin(2 * np.pi * np.linspace(*ends, n_samples).cumsum() / SOUND_RATE)
        voiced = signal.windows.tukey(n_samples) * (tone + 0.3 * rng.standard_normal(n_samples))
        clips.append(np.round(rng.uniform(1000, 6000) * voiced + rng.normal(0, 10, n_samples))[:, None])
    return clips, labels


def gestures(n_clips=60, seed=0):
    """Clips of two axes, with rest on either side. The circles differ only in the order of time."""
    rng, labels, clips = np.random.default_rng(seed), np.resize(["left", "right", "shake"], n_clips), []
    for label in labels:
        turn = np.linspace(0, 2 * np.pi, rng.integers(50, 90))
        second = {"left": np.cos(turn) - 1, "right": 1 - np.cos(turn), "shake": np.sin(3 * turn)}[label]
        moved = np.pad(
            rng.uniform(0.7, 1.4) * np.column_stack([np.sin(turn), second]), [rng.integers(2, 20, 2), (0, 0)]
        )
        clips.append((moved + rng.normal([0, 1], 0.005, moved.shape)).round(3))
    return clips, labels


def on_a_stream(clips, rest, noise, gap, seed=0):
    """The clips with `gap` samples or more of noisy rest around each, and the first sample of each."""
    rng, parts, starts = np.random.default_rng(seed), [], []
    for clip in [*clips, clips[0][:0]]:
        parts.append(rest + rng.normal(0, noise, (rng.integers(gap, 2 * gap), clip.shape[1])))
        starts.append(sum(map(len, parts)))
        parts.append(clip)
    return np.vstack(parts).round(0 if noise >= 1 else 3), np.array(starts[:-1])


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


def _welch(x, rate, segment=4096, n_fft=None):
    """Where SciPy's segments would drop the last samples, more of them reach evenly into the mirror image of x."""
    segment = min(segment, len(x))
    n_fft = n_fft or 2 ** int(np.ceil(np.log2(segment)))
    if segment == len(x) or len(x) % (segment // 2) == 0:
        return signal.welch(x, rate, nperseg=segment, nfft=n_fft)
    n_segments = -(-len(x) // (segment // 2))
    step = -(-len(x) // n_segments)
    spare = (n_segments - 1) * step + segment - len(x)
    mirrored = np.pad(x, (spare - spare // 2, spare // 2), "symmetric")
    return signal.welch(mirrored, rate, nperseg=segment, noverlap=segment - step, nfft=n_fft)


def band_powers(frequencies, density, edges):
    """In decibels."""
    for low, high in pairwise(edges):
        inside = (frequencies > 0) & (frequencies >= low) & ((frequencies < high) | (high == edges[-1]))
        yield 10 * np.log10(density[inside].sum() * frequencies[1])


def reference_features(window, names, rate, edges, segment=4096):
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
        frequencies, density = _welch(x, rate, segment)
        for (low, high), power in zip(pairwise(edges), band_powers(frequencies, density, edges), strict=True):
            own[f"power {low:g} to {high:g} Hz"] = power
        own["spectral centroid"] = np.average(frequencies[1:], weights=density[1:])
        features |= {f"{name} {what}": value for what, value in own.items()}
    for first, second in combinations(range(len(names)), 2):
        features[f"{names[first]} correlation with {names[second]}"] = stats.pearsonr(*window.T[[first, second]])[0]
    return features
