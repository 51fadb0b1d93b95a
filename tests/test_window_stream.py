"""Timelines of pooled models, against what the same steps do to clips."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_sparseaudio as sa
from sklearn_sparseaudio._kernels.pooling import summarize
from sklearn_sparseaudio._kernels.sliding import pool_ranges
from sklearn_sparseaudio.clips import Listening, Scores
from sklearn_sparseaudio.clips._pooled._pooling import STATISTICS, Pool, kinds_of
from sklearn_sparseaudio.preprocessing import PatchStream

SR = 8000
SECONDS = {"up": 0.3, "down": 0.3, "trill": 2.5, "two notes": 2.5}


def bird(kind, random):
    t = np.arange(int(SECONDS[kind] * SR)) / SR
    pitch = {
        "up": 1000 + 1500 * t,
        "down": 1500 - 1500 * t,
        "trill": 1250 + 200 * np.sin(40 * t),
        "two notes": 750 + 250 * (t % 0.25 > 0.125),
    }[kind] * random.uniform(0.97, 1.03)
    fade = np.minimum(1, 50 * np.minimum(t, t[::-1]))
    return np.sin(2 * np.pi * np.cumsum(pitch) / SR) * fade + random.normal(0, 0.01, len(t))


def scene(kinds):
    random = np.random.default_rng(1)
    return np.concatenate([np.pad(bird(kind, random), SR // 2) for kind in kinds])


@pytest.fixture(scope="module")
def model():
    random, labels = np.random.default_rng(0), ["up", "down"] * 6 + ["trill", "two notes"] * 3
    clips = [bird(kind, random) for kind in labels]
    return sa.make_sound_classifier(SR, random_state=0).fit(clips, labels)


def test_one_long_hop_has_the_patches_of_a_clip(model):
    audio = np.random.default_rng(0).normal(size=2 * SR) * np.linspace(2, 0.05, 2 * SR) + 0.3
    found = PatchStream(model[0], len(audio), 1, 1).push(audio.astype(np.float32), len(audio))
    for (patches, _), expected in zip(found, model[0].transform([audio])[0], strict=True):
        assert len(expected) - len(patches) in (0, 1)  # A clip's last column may be partial.
        # In decibels. The lowest band differs a little, with the estimate of the offset.
        assert np.percentile(np.abs(patches - expected[: len(patches)]), 97) < 0.05


@given(first=st.integers(0, 80), length=st.integers(1, 80))
def test_a_range_is_pooled_as_a_clip_is(first, length):
    random = np.random.default_rng(first)
    codes, amplitudes = random.normal(size=(160, 6, 5)).astype(np.float32), random.random(160)
    pool, part = Pool(STATISTICS, 6, 3, signed=True), slice(first, first + length)
    pool.add(codes[part], np.sqrt(amplitudes[part] / amplitudes[part].max()))
    moments, products = np.zeros((1, 3, 3, 2, 5)), np.zeros((1, 3, 64))
    ranges, bounds = np.array([[first], [first + length]]), np.array([0, 2, 4, 6])
    counts = pool_ranges(codes, amplitudes, ranges, bounds, 0.5, moments, products)
    found = summarize(moments, counts, products, kinds_of(STATISTICS), 2)
    assert_allclose(found[0], pool.result(), atol=1e-4)


@settings(max_examples=8)
@given(window=st.none() | st.floats(0.05, 5), length=st.integers(1, 4 * SR), seed=st.integers(0, 9))
def test_scores_do_not_depend_on_the_blocks(model, window, length, seed):
    audio = scene(["up", "trill"])[SR // 4 :][:length].astype(np.float32)

    def scores(blocks):
        stream = model[1].open_stream(Listening([model[0]], [model[2]], SR, window, False, True))
        joined = Scores.join([*map(stream.push, blocks), stream.flush()])
        assert len(joined.values) == -(-len(audio) // stream.step)
        return np.c_[joined.values, joined.familiarity]

    cuts = np.sort(np.random.default_rng(seed).integers(0, length, 20))
    assert_array_equal(scores(np.split(audio, cuts)), scores([audio]))


def test_short_calls_and_long_songs_are_both_found(model):
    kinds = ["trill", "up", "two notes", "down", "up"]
    for found in sa.segment(model, scene(kinds)), sa.detect(model, scene(kinds)):
        assert [each.label for each in found if each.label in SECONDS] == kinds


def test_other_sounds_are_unknown_and_no_events(model):
    other = np.concatenate([w for w, _ in sa.make_sources(3, n_clips=1, random_state=0).clips[::2]])
    assert {each.label for each in sa.segment(model, other)} <= {sa.UNKNOWN, None}
    assert sa.detect(model, other) == []


@pytest.mark.parametrize("tail", [[StandardScaler(), LogisticRegression()], [RidgeClassifier()]])
def test_any_classifier_can_follow(tail):
    data = sa.make_sources(2, n_clips=4, duration=1, random_state=0)
    encoder = sa.ClipEncoder(sa.KMeansDictionary(8), random_state=0)
    model = make_pipeline(sa.MelPatches(), encoder, *tail).fit(data.clips, data.target)
    found = sa.segment(model, np.r_[data.clips[0][0], data.clips[-1][0]])
    assert [each.label for each in found] == [data.target[0], data.target[-1]]
    assert found[0].end == pytest.approx(1, abs=0.3)
