"""Slices, clips of any length, and the events that a trigger finds on a stream."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from signal_data import SOUND_RATE, gestures, on_a_stream, words
from signal_zoo import assert_answers_as, spoken, waved

import tsk_edge
from tsk_edge import Predictor, TskEdgeError
from tsk_edge.persistence import rule_base_of
from tsk_edge.rulebase.front_end.cutter import Context, EventCutter
from tsk_edge.runtimes.server.answers import answer_records
from tsk_edge.runtimes.server.protocol import answer_tensors, model_metadata
from tsk_edge.signals import Clips, Windows


def by_definition(clip, frame, hop, n_slices, floors):
    """The gesture features, with each frame repeated for as long as it weighs."""
    frames = np.array([clip[start : start + frame] for start in range(0, len(clip) - frame + 1, hop)])
    levels = 10 * np.log10(frames.var(axis=1) + floors)
    loudness = levels.mean(axis=1)
    shares = np.interp(loudness, [loudness.max() - 22, loudness.max() - 2], [0, 1])
    weights = np.array([min(shares[: n + 1].max(), shares[n:].max()) for n in range(len(frames))])
    repeated = np.repeat(np.hstack([frames.mean(axis=1), levels]), np.round(20_000 * weights).astype(int), axis=0)
    means = np.array([part.mean(axis=0) for part in np.array_split(repeated, n_slices)])
    means[:, clip.shape[1] :] -= means[:, clip.shape[1] :].mean()
    return np.append(means.T, weights.sum() * hop / 50)


def test_slices_are_means_over_equal_parts_of_the_event():
    clips, _ = gestures(6)
    transformer = Clips(50, channels=["ax", "ay"], slices=5)
    found, step = transformer.fit_transform(clips), transformer.front_end_.slices
    floors = 1e-4 * np.median([clip.var(axis=0) for clip in clips], axis=0)
    expected = [by_definition(clip, step.frame.length, step.hop, 5, floors) for clip in clips]
    np.testing.assert_allclose(found, expected, atol=5e-3)
    names = transformer.get_feature_names_out()
    assert list(names[[0, 19, 20]]) == ["ax mean in slice 1 of 5", "ay level in slice 5 of 5", "duration"]


def test_a_word_is_the_same_loud_or_quiet_and_with_silence_around_it(rng):
    clips, _ = words(6)
    transformer = Clips(SOUND_RATE, "sound").fit(clips)
    expected, hop = transformer.transform(clips), transformer.front_end_.slices.hop
    np.testing.assert_allclose(transformer.transform([4 * clip for clip in clips]), expected, atol=0.01)
    padded = [np.vstack([rng.normal(0, 10, (30 * hop, 1)), clip, rng.normal(0, 10, (9000, 1))]) for clip in clips]
    np.testing.assert_allclose(transformer.transform(padded), expected, atol=0.3)


def test_slices_tell_a_window_from_its_reverse():
    ramps = np.linspace(0, 1, 64)[None, :, None] * np.ones((3, 1, 1))
    windows = Windows(64, statistics="mean", slices=2).fit(ramps)
    assert windows.transform(ramps)[0, :2] == pytest.approx([0.25, 0.75], abs=0.01)
    assert windows.transform(ramps[:, ::-1])[0, :2] == pytest.approx([0.75, 0.25], abs=0.01)


@pytest.mark.parametrize("fitted", [spoken, waved])
def test_every_form_of_a_model_answers_alike(fitted):
    pipeline, clips = fitted()
    clips = [*clips[:6], clips[0][:300], np.vstack([*clips, *clips[::-1]])]  # the last has over 256 frames
    for name in ("model.onnx", "model.rules"):
        tsk_edge.export(pipeline, name, data=clips)
    tsk_edge.save(pipeline, "model.pt")
    models = Predictor("model.onnx"), tsk_edge.load("model.rules"), tsk_edge.load("model.pt")
    for model in (*models, pickle.loads(pickle.dumps(models[2]))):
        assert_answers_as(pipeline, clips, model.predict_proba(clips))
        assert_answers_as(pipeline, clips[:1], model.predict_proba(clips[0]))
        np.testing.assert_allclose(model.novelty(clips), models[2].novelty(clips), rtol=0.01)
        assert model.explain(clips).contributions.shape[0] == model.out_of_range(clips).shape[0] == len(clips)
        assert "an event ends after" in str(model.summary())


def test_the_forms_of_a_clip():
    (sounds, clips), (moves, tracks) = spoken(), waved()
    model, flat = rule_base_of(sounds), [clip[:1800, 0] for clip in clips[:3]]
    expected = model.predict_proba([clip[:1800] for clip in clips[:3]])
    for X in (flat, np.array(flat), np.array(flat)[..., None], [clip.astype(np.int16).tolist() for clip in flat]):
        np.testing.assert_allclose(model.predict_proba(X), expected)
    np.testing.assert_allclose(model.predict_proba(flat[0]), expected[:1])
    model, frames = rule_base_of(moves), [pd.DataFrame(track, columns=["ax", "ay"])[["ay", "ax"]] for track in tracks]
    np.testing.assert_array_equal(model.predict_proba(frames), model.predict_proba(tracks))
    np.testing.assert_array_equal(model.predict_proba(frames[0]), model.predict_proba(tracks[:1]))


def test_the_server_takes_clips_of_any_length():
    pipeline, clips = waved()
    tsk_edge.export(pipeline, "model.onnx")
    predictor, records = Predictor("model.onnx"), [{"ay": [*clip[:, 1]], "ax": [*clip[:, 0]]} for clip in clips[:3]]
    answers = json.loads(answer_records(predictor, json.dumps(records).encode()).body)
    assert [answer["prediction"] for answer in answers] == ["left", "right", "shake"]
    assert model_metadata("m", predictor)["inputs"][0]["shape"] == [-1, -1, 2]
    for shape in ([1, *clips[1].shape], clips[1].shape):
        request = {"inputs": [{"name": "X", "shape": shape, "datatype": "FP32", "data": clips[1].ravel().tolist()}]}
        answer = json.loads(answer_tensors("m", predictor, json.dumps(request).encode(), None).body)
        assert answer["outputs"][0]["data"] == [1]
    for record, message in (
        ({"ax": [0] * 9, "ay": [0] * 8}, "clip 1: send a list of samples for each channel, all of one length"),
        ({"ax": [0] * 3, "ay": [0] * 3}, "clip 1: a clip needs 4 samples or more"),
    ):
        with pytest.raises(TskEdgeError, match=message):
            answer_records(predictor, json.dumps([records[0], record]).encode())
    request["inputs"][0] |= {"shape": [1, 3, 2], "data": [0] * 6}
    with pytest.raises(TskEdgeError, match="a clip needs 4 samples or more"):
        answer_tensors("m", predictor, json.dumps(request).encode(), None)


def test_a_bad_clip_is_named():
    pipeline, clips = waved()
    tsk_edge.export(pipeline, "model.onnx")
    holed = clips[1].copy()
    holed[-1, 0] = np.nan
    for model in (pipeline, Predictor("model.onnx"), rule_base_of(pipeline)):
        with pytest.raises(TskEdgeError, match=f"clip 1, sample {len(holed) - 1}, column 'ax'"):
            model.predict([clips[0], holed])
        with pytest.raises(TskEdgeError, match="a clip needs 4 samples or more, and clip 1 has 3"):
            model.predict([clips[0], clips[1][:3]])
        with pytest.raises(TskEdgeError, match="too many frames"):
            model.predict(np.zeros((300_000, 2)))


@pytest.mark.parametrize(
    "fitted, made, rest, noise, gap", [(spoken, words, 0, 10, 3000), (waved, gestures, [0, 1], 0.005, 80)]
)
def test_a_stream_gives_one_event_for_each_clip_and_none_at_rest(fitted, made, rest, noise, gap):
    tsk_edge.export(fitted()[0], "model.onnx")
    clips, labels = made(3 if gap > 100 else 12, seed=1)
    samples, starts = on_a_stream(clips, rest, noise, gap)
    stream = Predictor("model.onnx").stream()
    answers = [answer for sample in samples if (answer := stream.push(sample))]
    assert [answer.prediction for answer in answers] == list(labels)
    for answer, start, clip in zip(answers, starts, clips, strict=True):
        assert (
            answer.first_row < start + len(clip) / 3
            and start + len(clip) / 2 < answer.last_row < start + len(clip) + gap
        )


def events_in(samples, sizes=()):
    cutter = EventCutter(rule_base_of(waved()[0]).front_end)
    cuts = [cut for part in np.split(samples, sorted(sizes)) if len(part) for cut in cutter.feed(part, Context())]
    for cut in cuts:
        for clip, first, last, _ in zip(*cut, strict=True):
            np.testing.assert_array_equal(clip, samples[first - 1 : last])
    return [rows for cut in cuts for rows in zip(cut.first_rows, cut.last_rows, strict=True)], cutter


@given(st.lists(st.integers(0, 900), max_size=12))
def test_events_do_not_depend_on_how_samples_arrive(sizes):
    samples, _ = on_a_stream(gestures(4)[0], [0, 1], 0.005, 80)
    assert events_in(samples, sizes)[0] == events_in(samples)[0] != []


def test_rest_a_blip_and_a_new_background_are_no_events(rng):
    rest = rng.normal([0, 1], 0.005, (3000, 2))
    assert events_in(rest)[0] == []
    rest[500] += 2
    rest[1000:] += rng.normal(0, 0.3, (2000, 2))
    events, cutter = events_in(rest)
    assert (events, cutter.n_too_long) == ([], 1)
    samples, starts = on_a_stream(gestures(2)[0], [0, 1], 0.005, 80)
    events, cutter = events_in(samples[: starts[1] + 50])
    assert (len(events), cutter.n_unfinished) == (1, 1)
