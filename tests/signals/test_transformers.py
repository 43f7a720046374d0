"""The transformers against SciPy and NumPy, and where windows may lie."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats
from signal_data import CHANNELS, recordings, reference_features, spectra
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from tsk_edge import SparseTSKClassifier, TskEdgeError
from tsk_edge.formulas.statistics import DEFINITIONS
from tsk_edge.signals import SNV, Lags, SavitzkyGolay, Windows


@pytest.mark.parametrize(
    "length, rate, edges, segment",
    [
        (128, 50, [0, 0.5, 1, 2, 4, 8, 16, 25], 128),
        (33, 10, [0, 0.25, 0.5, 1, 2, 4, 5], 33),
        (700, 1000, [0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 500], 700),
        (700, 1000, [0, 4, 8, 16, 32, 64, 128, 256, 500], 256),
    ],
)
def test_window_features_are_scipys(length, rate, edges, segment):
    rng = np.random.default_rng(0)
    windows = rng.standard_normal((4, length, 3)) * [1, 1e-3, 50] + [0, 1, 1000]
    statistics = [name for name in DEFINITIONS if name not in ("level", "mel", "peak", "envelope")]  # test_spectra.py
    transformer = Windows(length, rate=rate, statistics=statistics, channels=CHANNELS, segment=segment)
    found = pd.DataFrame(transformer.fit_transform(windows), columns=transformer.get_feature_names_out())
    expected = pd.DataFrame([reference_features(window, CHANNELS, rate, edges, segment) for window in windows])
    assert set(found) == set(expected)
    powers = [name for name in found if "power" in name]
    centroids = [name for name in found if "centroid" in name]
    np.testing.assert_allclose(found[centroids], expected[centroids], rtol=1e-7)  # they have the floor too
    others = found.columns.drop(powers + centroids)
    np.testing.assert_allclose(found[others], expected[others], rtol=1e-8, atol=1e-12)
    floors = dict(zip(CHANNELS, 1e-8 * np.median(windows.var(axis=1), axis=0), strict=True))
    for name in powers:
        np.testing.assert_allclose(
            found[name], 10 * np.log10(10 ** (expected[name] / 10) + floors[name.split()[0]]), atol=1e-6
        )


def test_a_tone_has_its_crossings_and_its_power_in_its_band():
    tone = 3 * np.sin(2 * np.pi * 5 * np.arange(256) / 128 + 0.4)[:, None]
    transformer = Windows(256, rate=128, bands=[1, 4, 6, 20], statistics=["crossings", "power"], channels=["z"])
    found = dict(zip(transformer.fit(tone).get_feature_names_out(), transformer.transform(tone)[0], strict=True))
    assert found["z zero crossings"] == pytest.approx(np.count_nonzero(np.diff(tone[:, 0] > 0)))
    assert found["z power 4 to 6 Hz"] == pytest.approx(10 * np.log10(4.5)) and found["z power 6 to 20 Hz"] < -60


def test_lags_are_pandas_shifts():
    frame = recordings(1)[["ax", "ay"]]
    transformer = Lags(2).fit(frame)
    found = pd.DataFrame(transformer.transform(frame), columns=transformer.get_feature_names_out())
    assert list(found) == ["ax[t]", "ax[t-1]", "ax[t-2]", "ay[t]", "ay[t-1]", "ay[t-2]"]
    np.testing.assert_array_equal(found, np.column_stack([frame[c].shift(lag)[2:] for c in frame for lag in range(3)]))


@pytest.mark.parametrize("width, order, derivative", [(11, 2, 0), (5, 2, 1), (29, 4, 2), (1, 0, 0)])
def test_spectral_steps_are_scipys(width, order, derivative):
    X, _ = spectra()
    np.testing.assert_allclose(SNV().fit_transform(X), stats.zscore(X, axis=1), atol=1e-12)
    found = SavitzkyGolay(width, order, derivative).fit_transform(X)
    np.testing.assert_allclose(found, signal.savgol_filter(X, width, order, derivative), atol=1e-10)


@parametrize_with_checks([SNV(), SavitzkyGolay(1, 0)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@given(seed=st.integers(0, 999), length=st.integers(2, 9), hop=st.integers(1, 12))
def test_any_window_lies_within_one_group_one_label_and_one_stretch_of_time(seed, length, hop):
    rng, n = np.random.default_rng(seed), 300
    groups, labels = (rng.random((2, n)) < 0.02).cumsum(axis=1) % 3
    times, samples = np.where(rng.random(n) < 0.02, 2, 1).cumsum(), np.arange(n, dtype=float)[:, None]
    samples[rng.random(n) < 0.02] = np.nan
    expected, since = [], 0
    for row in range(n):
        goes_on = row and (groups[row], labels[row], times[row]) == (
            groups[row - 1],
            labels[row - 1],
            times[row - 1] + 1,
        )
        since = 0 if np.isnan(samples[row, 0]) else since + 1 if goes_on else 1
        if since >= length and (since - length) % hop == 0:
            expected.append(list(range(row + 1 - length, row + 1)))
    cut = Windows(length, hop).cut(samples, labels, groups, times)
    assert cut.X[..., 0].tolist() == expected
    assert (cut.y == labels[cut.starts]).all() and (cut.groups == groups[cut.starts]).all()


@pytest.mark.parametrize("transformer, y", [(Windows(20, 3), np.arange(900) // 100 % 2), (Lags(8), np.arange(900.0))])
def test_no_sample_is_on_both_sides_of_a_split(transformer, y):
    cut = transformer.cut(np.arange(900.0)[:, None], y)
    assert len(cut.folds()) == 5
    for train, test in cut.folds():
        assert len(train) > len(cut.X) / 3 and not np.intersect1d(cut.X[train], cut.X[test]).size
        assert isinstance(transformer, Windows) or train.max() < test.min()


def test_a_pipeline_is_cross_validated_on_what_cut_gives():
    data, windows = recordings(), Windows(64, rate=32)
    pipeline = make_pipeline(windows, SparseTSKClassifier(max_rules=1, cv=2, random_state=0))
    with pytest.raises(TskEdgeError, match=r"Windows.cut\(samples, y\)"):
        pipeline.fit(data[CHANNELS], data.activity)
    cut = windows.cut(data[CHANNELS], data.activity, data[["subject", "take"]])
    assert cut.X.shape == (30 * 6, 64, 3) and windows.channels == CHANNELS
    assert cross_val_score(pipeline, cut.X, cut.y, cv=cut.folds(2)).min() > 0.95


@pytest.mark.parametrize(
    "transformer, message",
    [
        (Windows(1), "length must be"),
        (Windows(10**6), "too many samples in a window"),
        (Windows(99), "a window needs 99 samples in a row, and got 40"),
        (Windows(8, statistics="kurtosys"), "did you mean 'kurtosis'"),
        (Windows(8, rate=8, bands=[1.2, 1.4]), "the band 1.2 to 1.4 Hz is empty"),
        (Windows(8, bands=[4, 2]), "rising edges"),
        (Lags(2, channels=["a"]), "takes 1 features, got 3"),
        (SavitzkyGolay(5), "at most the 3 columns"),
        (SavitzkyGolay(3, 1, 2), "polyorder must be at least deriv"),
    ],
    ids=str,
)
def test_bad_settings_are_named(transformer, message):
    with pytest.raises(TskEdgeError, match=message):
        transformer.fit(np.random.default_rng(0).random((40, 3)))


def test_cut_takes_what_pandas_gives():
    samples, cutter = np.random.default_rng(0).standard_normal((100, 2)), Windows(10, 10)
    seconds = pd.to_timedelta(np.arange(100) + 9 * (np.arange(100) >= 15), "s")
    dates, after_a_break = pd.Series(pd.Timestamp("2031-02-03") + seconds), [0, *range(15, 90, 10)]
    for times in (dates, dates.astype(str), dates.dt.tz_localize("Europe/Oslo")):
        assert cutter.cut(samples, np.arange(100.0), times=times).starts.tolist() == after_a_break
    assert cutter.cut(samples, 1.0 * (np.arange(100) >= 15)).starts.tolist() == after_a_break  # class codes as floats
    assert cutter.cut(samples, np.arange(100) // 3).y.tolist() == (np.arange(9, 100, 10) // 3).tolist()  # a count
    words = pd.Series(["a"] * 14 + [pd.NA] + ["b"] * 85, dtype="string")
    assert cutter.cut(samples, words, groups=words).starts.tolist() == after_a_break
    assert list(cutter.cut(samples, pd.DataFrame(samples, columns=["u", "v"])).y.columns) == ["u", "v"]
