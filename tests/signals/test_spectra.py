"""The features of a spectrum against SciPy and librosa, in NumPy and in ONNX."""

import librosa.filters
import numpy as np
import pandas as pd
import pytest
from scipy import signal
from signal_data import SOUND_RATE, band_powers, knocks

import tsk_edge
from tsk_edge.formulas.links import Rescale
from tsk_edge.rulebase import Antecedents, Card, Consequents, Inputs, RuleBase, Target
from tsk_edge.signals import Windows


def features(X, **parameters):
    transformer = Windows(X.shape[1], rate=SOUND_RATE, channels=["v"], **parameters)
    return pd.DataFrame(transformer.fit_transform(X), columns=transformer.get_feature_names_out())


def test_even_bands_have_the_windows_full_resolution_and_round_names():
    X, _ = knocks(2048, 3)
    found, edges = features(X, statistics="power", bands="even"), np.arange(0, 4001, 80)
    assert list(found)[:2] == ["v power 0 to 80 Hz", "v power 80 to 160 Hz"]
    assert list(found)[-1] == "v power 3.92 to 4.00 kHz"
    expected = [list(band_powers(*signal.periodogram(x[:, 0], SOUND_RATE, "hann"), edges)) for x in X]
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert list(features(X, statistics="power", bands=10))[-2] == "v power 3.2 to 3.6 kHz"


@pytest.mark.parametrize("length, n_mels", [(256, None), (400, 40)])
def test_mel_bands_are_librosas(length, n_mels):
    X, n_fft = knocks(length, 3)[0], 256 if length == 256 else 512
    found = features(X, statistics="mel", bands=n_mels)
    # Its default norm is undone here, as asking for none compiles code for 20 s.
    corners = librosa.mel_frequencies((n_mels or 16) + 2, fmax=SOUND_RATE / 2, htk=True)
    bank = librosa.filters.mel(sr=SOUND_RATE, n_fft=n_fft, n_mels=n_mels or 16, htk=True, dtype=float)
    bank *= (corners[2:] - corners[:-2])[:, None] / 2
    hertz, density = signal.periodogram(X[..., 0], SOUND_RATE, "hann", n_fft)
    np.testing.assert_allclose(found, 10 * np.log10(density @ bank.T * hertz[1]), atol=1e-3)


def test_the_peak_is_the_strongest_tone_and_never_jumps(rng):
    seconds, hertz = np.arange(512) / SOUND_RATE, rng.uniform(100, 3900, 30)
    X = np.sin(2 * np.pi * hertz[:, None] * seconds) + 0.5 * np.sin(2 * np.pi * 50 * seconds)
    bins, density = signal.periodogram(X, SOUND_RATE, "hann")
    found = features(X[..., None], statistics="peak")["v peak frequency"]
    assert (np.abs(found - bins[density.argmax(axis=1)]) <= bins[1] / 2).all()

    # One tone overtakes another.
    sizes = np.linspace(0.8, 1.25, 200)[:, None]
    X = np.sin(2 * np.pi * 1000 * seconds) + sizes * np.sin(2 * np.pi * 3000 * seconds)
    found = features(X[..., None], statistics="peak")["v peak frequency"].to_numpy()
    assert found[[0, -1]] == pytest.approx([1000, 3000]) and np.abs(np.diff(found)).max() < 50


def test_the_envelope_shows_the_rate_of_impacts_as_hilberts_does():
    X, labels = knocks(2048, 6)
    found, edges = features(X, statistics="envelope"), [*range(0, 441, 40), 500]
    assert list(found)[2] == "v envelope power 80 to 120 Hz"
    blocks = np.abs(np.diff(X[..., 0], prepend=X[:, :1, 0])).reshape(len(X), -1, 8).mean(axis=2)
    expected = [list(band_powers(*signal.periodogram(each, SOUND_RATE / 8, "hann"), edges)) for each in blocks]
    np.testing.assert_allclose(found, expected, atol=1e-3)

    ringing = signal.sosfiltfilt(
        signal.butter(4, 1500, "high", fs=SOUND_RATE, output="sos"), X[labels == "outer", :, 0]
    )
    hertz, density = signal.periodogram(np.abs(signal.hilbert(ringing)), SOUND_RATE, "hann")
    assert (found[labels == "outer"].to_numpy().argmax(axis=1) == hertz[density.argmax(axis=1)] // 40).all()


def test_the_level_is_the_variance_in_decibels():
    X, _ = knocks(50, 4)
    np.testing.assert_allclose(features(X, statistics="level"), 10 * np.log10(X.var(axis=1)), atol=1e-3)


@pytest.mark.parametrize(
    "length, parameters",
    [
        (130, {}),
        (300, {"hop": 300}),
        (700, {"segment": 256}),
        (1024, {"bands": "even"}),
        (2000, {"hop": 1500}),
        (600, {"slices": 3}),
    ],
)
def test_onnx_gives_each_feature(length, parameters, rng):
    """The model adds them all up, each over its range."""
    X = np.dstack([knocks(length, 20, seed)[0] for seed in range(3)])
    statistics = ["power", "mel", "peak", "centroid", "envelope", "level"]
    transformer = Windows(length, rate=SOUND_RATE, statistics=statistics, **parameters)
    values = transformer.fit_transform(X)
    read = np.flatnonzero(["x2" not in name or "envelope" in name for name in transformer.get_feature_names_out()])
    consequents = Consequents(read[None], rng.uniform(0.5, 1, (1, 1, len(read))), np.zeros((1, 1)))
    parts = Inputs.fit(values), Antecedents.always(), consequents, Target(Rescale(0.0, 1.0)), Card("sparse")
    model = RuleBase(*parts, front_end=transformer.front_end_)
    tsk_edge.export(model, "model.onnx", data=X)
    np.testing.assert_allclose(tsk_edge.Predictor("model.onnx").predict(X), model.predict(X), atol=2e-3, rtol=0)


@pytest.mark.parametrize(
    "parameters, message",
    [
        ({"statistics": "mel"}, "mel bands need the sampling rate"),
        ({"statistics": "envelope"}, "an envelope needs 128 samples"),
        ({"bands": "thirds"}, "bands must be octaves, even"),
        ({"bands": 100}, "too few frequencies for 100 bands"),
        ({"statistics": "mel", "bands": 30, "rate": 16000}, "too few frequencies for 30 mel bands"),
        ({"slices": 100}, "too many slices"),
    ],
)
def test_what_cannot_be_had_is_named(parameters, message):
    with pytest.raises(tsk_edge.TskEdgeError, match=message):
        Windows(64, **parameters).fit(knocks(64, 3)[0])
