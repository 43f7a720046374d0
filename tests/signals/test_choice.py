"""Validation chooses a set of features, and a budget chooses among them by what they cost."""

import numpy as np
import pandas as pd
import pytest
from helpers import cli
from signal_data import SOUND_RATE, gestures, knocks
from sklearn.pipeline import make_pipeline

import tsk_edge
from tsk_edge import SparseTSKClassifier
from tsk_edge.estimators.budget import Cost
from tsk_edge.persistence import rule_base_of
from tsk_edge.signals import Windows


def features_chosen(windows, labels, more=""):
    """With each window as a recording of its own."""
    n_windows, length, n_channels = windows.shape
    table = pd.DataFrame(windows.reshape(-1, n_channels)).add_prefix("v")
    table.assign(take=np.arange(n_windows).repeat(length), y=np.repeat(labels, length)).to_csv("data.csv", index=False)
    options = f"--target y --group take --window {length} --rate 1000 --max-rules 1 --set teacher=None --folds 0"
    cli("train", "data.csv", *options.split(), *more.split())
    return " ".join(tsk_edge.load("model.pt").rule_base_.inputs.names)


def test_tones_in_one_octave_get_even_bands(rng):
    labels = np.resize([300, 330, 360], 90)
    tones = np.sin(2 * np.pi * labels[:, None] * np.arange(256) / 1000 + rng.uniform(0, 6, (90, 1)))
    names = features_chosen((tones + rng.normal(0, 1.5, tones.shape))[..., None], [f"{n} Hz" for n in labels])
    assert "v0 power 330 to 340 Hz" in names and "kurtosis" not in names


@pytest.mark.parametrize("hertz, keeps_faint_bands", [((100, 130), False), ((400, 430), True)])
def test_faint_bands_stay_only_where_they_hold_the_answer(hertz, keeps_faint_bands, rng):
    """All that lies above 250 Hz is 70 dB weaker."""
    labels = np.resize(hertz, 90)
    tones = np.sin(2 * np.pi * labels[:, None] * np.arange(256) / 1000 + rng.uniform(0, 6, (90, 1)))
    gains = np.interp(np.fft.rfftfreq(256, 1e-3), [200, 250], [1, 3e-4])
    windows = np.fft.irfft(np.fft.rfft(tones + rng.normal(0, 1, tones.shape)) * gains)
    names = features_chosen(windows[..., None], [f"{n} Hz" for n in labels], "--bands 20 --hop 128 --set max_terms=99")
    assert ("v0 power 400 to 425 Hz" in names) == keeps_faint_bands


def test_order_in_time_gets_slices(rng):
    clips, _ = gestures(60)
    windows = np.array([np.pad(clip[:96], [(0, max(0, 96 - len(clip))), (0, 0)], "edge") for clip in clips])
    windows[::2] = windows[::2, ::-1]
    assert "in slice" in features_chosen(windows, np.resize(["backwards", "forwards"], 60))


def test_a_level_gets_the_plain_statistics(rng):
    labels = np.resize([0, 1], 60)
    windows = labels[:, None, None] + rng.normal(0, 1, (60, 64, 1))
    assert "v0 mean" in features_chosen(windows, np.array(["low", "high"])[labels])


def fitted(X, y, **budget):
    windows = Windows(X.shape[1], rate=SOUND_RATE, statistics=["deviation", "kurtosis", "power"], bands=16)
    model = SparseTSKClassifier(max_rules=1, teacher=None, cv=2, random_state=0, **budget)
    return make_pipeline(windows, model).fit(X, y)


@pytest.mark.parametrize("name", ["instructions", "ram"])
def test_a_budget_takes_the_cheaper_of_two_ways_to_an_answer(name, rng):
    """A band shows the ringing best, but the deviation shows it too."""
    X, labels = knocks(512)
    X, y = X + rng.normal(0, 100, X.shape).round(), labels == "sound"
    free = getattr(Cost.of(rule_base_of(fitted(X, y))), name)
    limit = int(free * {"instructions": 0.4, "ram": 0.7}[name])
    model = fitted(X, y, **{f"max_{name}": limit})
    assert getattr(Cost.of(rule_base_of(model)), name) <= limit and model.score(X, y) > 0.9


def test_a_budget_keeps_the_transform_of_the_channel_that_matters(rng):
    X, y = knocks(256)
    X = np.dstack([rng.normal(0, 1000, (*X.shape[:2], 3)).round(), X])
    limit = int(0.45 * Cost.of(rule_base_of(fitted(X, y))).instructions)
    model = rule_base_of(fitted(X, y, max_instructions=limit))
    read = [model.inputs.names[column] for column in model.columns_that_count]
    assert {name.split()[0] for name in read if "power" in name} == {"x4"}
