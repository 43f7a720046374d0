"""Pipelines with a front end, each with raw rows. Each is fitted once in a run."""

import numpy as np
from shared_fits import once_in_a_run
from signal_data import CHANNELS, RATE, SOUND_RATE, gestures, knocks, plant, recordings, spectra, words
from sklearn.pipeline import make_pipeline
from zoo import with_known

from tsk_edge import HTSKClassifier, SparseTSKClassifier, SparseTSKRegressor
from tsk_edge.rulebase.front_end.cutter import Context, EventCutter
from tsk_edge.signals import SNV, Clips, Lags, SavitzkyGolay, Windows


@once_in_a_run
def motion(classifier=SparseTSKClassifier, length=64, **parameters):
    data = recordings(2 if length > 256 else 5, 3 * length + 40)
    windows = Windows(length, rate=RATE, statistics=["motion", "rms", "crest", "kurtosis"])
    cut = windows.cut(data[CHANNELS], data.activity, data[["subject", "take"]])
    model = with_known(classifier, epochs=30, max_rules=2, cv=2, random_state=0).set_params(**parameters)
    return make_pipeline(windows, model).fit(cut.X, cut.y), cut.X


@once_in_a_run
def soft_sensor():
    data, lags = plant(), Lags(5)
    cut = lags.cut(data[["flow", "heat"]], data.purity)
    model = SparseTSKRegressor(max_rules=2, cv=cut.folds(3), random_state=0)
    return make_pipeline(lags, model).fit(cut.X, cut.y), cut.X


@once_in_a_run
def two_contents(regressor=SparseTSKRegressor):
    X, fat = spectra()
    model = with_known(regressor, max_rules=2, cv=2, epochs=5, ridge_alpha=0.1, intervals=False, random_state=0)
    pipeline = make_pipeline(SNV(), SavitzkyGolay(7, 2, 1), model)
    return pipeline.fit(X.to_numpy(), np.column_stack([fat, 70 - fat**2 / 5])), X.to_numpy()


def _small(transformer, X, y):
    model = SparseTSKClassifier(max_rules=1, teacher=None, cv=2, random_state=0)
    return make_pipeline(transformer, model).fit(X, y), X


@once_in_a_run
def bearings(length=512):
    return _small(Windows(length, rate=SOUND_RATE, statistics="vibration"), *knocks(length))


@once_in_a_run
def spoken():
    return _small(Clips(SOUND_RATE, "sound"), *words())


@once_in_a_run
def waved():
    return _small(Clips(50, "gesture", channels=["ax", "ay"]), *gestures())


FRONT_ENDS = {
    "windows": lambda: motion(HTSKClassifier),
    "long_windows": lambda: motion(HTSKClassifier, 600),
    "lags": soft_sensor,
    "spectra": two_contents,
}


def assert_answers_as(pipeline, X, values):
    """`values` are a back end's probabilities or predictions for X."""
    classifies = hasattr(pipeline, "classes_")
    expected = pipeline.predict_proba(X) if classifies else pipeline.predict(X)
    slack = 1e-4 if classifies else 1e-5 * np.ptp(expected, axis=0)
    assert (np.abs(np.reshape(values, expected.shape) - expected) <= slack).all()


def events_in_python(model, samples):
    cutter, events, bad = EventCutter(model.front_end), [], np.flatnonzero(np.isnan(samples).any(axis=1))
    for number, part in enumerate(np.split(samples, bad)):
        if number:
            cutter.skip()
            events.append([cutter.n_rows, cutter.n_rows, -1, 1])
        for clips, firsts, lasts, _ in cutter.feed(part[number > 0 :], Context()):
            answers = model.predict_proba(list(clips)).argmax(axis=1), model.novelty(list(clips)) > 1
            events += np.column_stack([firsts, lasts, *answers]).tolist()
    return events, cutter.n_too_long
