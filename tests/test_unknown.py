"""Familiarity, and the threshold under which a pooled model calls a sound unknown."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit

import sklearn_sparseaudio as sa
from sklearn_sparseaudio.classification import ExtraRows, TrainingRows, rejection_threshold
from sklearn_sparseaudio.clips._pooled._foreign import made_up_sounds

TRAIN = sa.make_sources(4, n_clips=6, duration=0.5, random_state=0)
TEST = sa.make_sources(4, n_clips=6, duration=0.5, random_state=1)


@pytest.fixture(scope="module")
def model():
    return sa.make_sound_classifier(random_state=0).fit(TRAIN.clips[:12], TRAIN.target[:12])


@pytest.mark.parametrize("n_scores", [3, 9, 60])
@pytest.mark.parametrize("miss_rate", [0.05, 0.3])
def test_new_scores_fall_under_the_threshold_at_the_rate(n_scores, miss_rate):
    draws = -np.random.default_rng(0).exponential(size=(1500, n_scores))
    thresholds = np.array([rejection_threshold(scores, miss_rate) for scores in draws])
    assert np.exp(thresholds).mean() == pytest.approx(miss_rate, rel=0.2)  # The true share.


@pytest.mark.parametrize(
    ("scores", "miss_rate"), [(None, 0.1), ([1, 2], 0), ([1, 2], None), ([1], 0.5), ([1, 1], 0.5)]
)
def test_without_a_rate_or_scores_nothing_is_unknown(scores, miss_rate):
    assert rejection_threshold(scores and np.array(scores), miss_rate) == -np.inf


def test_twins_in_separate_files_do_not_raise_the_threshold():
    random = np.random.default_rng(0)
    means = random.normal(size=(2, 300)) / 2

    def takes(n_sessions):
        y = np.arange(n_sessions) % 2
        sessions = (means[y] + random.normal(size=(n_sessions, 300))).repeat(2, axis=0)
        return sessions + 0.3 * random.normal(size=sessions.shape), y.repeat(2)

    X, y = takes(60)
    copies = ExtraRows(X, *np.broadcast_arrays(np.arange(120), -1, True, False))
    ridge = sa.KernelRidgeClassifier(relevance=0).fit(TrainingRows(X, None, copies), y)
    missed = ridge.score_samples(takes(400)[0]) < rejection_threshold(ridge.known_scores_, 0.2)
    assert missed.mean() == pytest.approx(0.2, abs=0.12)


def test_rows_far_from_plain_training_data_are_unfamiliar():
    y = np.arange(60) % 2
    X = np.random.default_rng(0).normal(size=(60, 5)) + 4 * y[:, np.newaxis]
    ridge = sa.KernelRidgeClassifier().fit(X, y)
    assert ridge.score_samples(X + 20).max() < rejection_threshold(ridge.known_scores_, 0.05)


def test_other_sounds_are_unknown_and_get_no_sure_class(model):
    labels = np.array([each.label for each in sa.classify(model, TEST.clips)])
    assert np.mean(labels[:12] == TEST.target[:12]) > 0.8
    assert_array_equal(labels[12:18], sa.UNKNOWN)  # The last source is much like the first.
    top = model.predict_proba(TEST.clips).max(axis=1)
    assert top[12:18].max() < 0.9 < top[:12].min()


def test_the_methods_agree(model):
    rows = model[:-1].transform([*TEST.clips[::3], np.zeros(4000)])
    found, ridge = model[-1].judge(rows), model[-1]
    assert_array_equal(ridge.classes_[found.winners], ridge.predict(rows))
    assert_array_equal(found.probabilities.argmax(axis=1), found.winners)
    assert_allclose(logit(found.probabilities[:, 1]), ridge.decision_function(rows), atol=1e-6)
    assert_array_equal(found.sounding, [True] * 8 + [False])
    assert ridge.score_samples(rows)[-1] == 0


def test_a_model_of_format_1_has_no_threshold():
    old = sa.load_model(Path(__file__).parent / "models" / "recommended.skops")
    assert old[-1].known_scores_ is None
    assert sa.UNKNOWN not in {each.label for each in sa.classify(old, TEST.clips[::6])}


@given(sr=st.integers(100, 48_000), duration=st.floats(0, 0.1), start=st.integers(0, 45))
def test_made_up_sounds_have_sound_and_are_shared_by_other_numbers_of_clips(sr, duration, start):
    few, many = (made_up_sounds(sr, np.full(n, duration), start) for n in (1, 100))
    assert many[: len(few)] == few
    for sound in few[start : start + 3]:
        first, second = sound(), sound()
        assert 0 < first.std() < np.inf
        assert_array_equal(first, second)
