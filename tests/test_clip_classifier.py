"""One label per clip from the scores of its frames."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from sklearn_sparseaudio import (
    ASNACoder,
    ClipClassifier,
    CosineThresholdDictionary,
    MagnitudeSTFT,
    SparseSourceClassifier,
    make_sources,
)

TRAIN = make_sources(3, n_clips=4, duration=0.5, noise=1, random_state=0)
TEST = make_sources(3, n_clips=3, duration=0.5, noise=3, random_state=1)
FRAMES = SparseSourceClassifier(CosineThresholdDictionary(10), random_state=0)


def fit(estimator=FRAMES, **options):
    model = make_pipeline(MagnitudeSTFT(), ClipClassifier(estimator, **options))
    return model.fit(TRAIN.clips, TRAIN.target)


@pytest.mark.parametrize("rule", ["sdr", "nnz", "sw", "kl"])
def test_without_weights_it_is_the_papers_accumulation(rule):
    model = fit(clone(FRAMES).set_params(rule=rule), weight_power=0, top_db=None)
    frames, inner = model[0].transform(TEST.clips), model[1].estimator_
    assert_allclose(
        model.decision_function(TEST.clips), [inner.source_scores(f).mean(axis=0) for f in frames]
    )
    assert_array_equal(model.predict(TEST.clips), [inner.predict_sequence(f)[-1] for f in frames])


def test_by_default_frames_count_by_energy():
    model = fit()
    frames = model[0].transform(TEST.clips)[0]
    scores = model[1].estimator_.source_scores(frames)
    expected = np.average(scores, axis=0, weights=(frames**2).sum(axis=1))
    assert_allclose(model.decision_function(TEST.clips[:1])[0], expected, rtol=1e-5)


def test_a_quiet_background_does_not_outvote_the_event():
    (bell, sr), _, (hiss, _) = make_sources(3, n_clips=1, duration=4, random_state=2).clips
    clip = np.r_[0.02 * hiss, bell[: sr // 4], np.zeros(sr)], sr
    assert fit().predict([clip]) == ["bell"]
    assert fit(weight_power=0, top_db=None).predict([clip]) == ["hiss"]


def test_flat_and_nested_agree_and_can_be_searched():
    steps = CosineThresholdDictionary(10), ASNACoder(), SparseSourceClassifier()
    flat = fit(make_pipeline(*steps), random_state=0)
    assert_array_equal(flat.decision_function(TEST.clips), fit().decision_function(TEST.clips))
    grid = {"clipclassifier__estimator__dictionary__n_atoms": [2, 5]}
    search = GridSearchCV(fit(), grid, cv=2).fit(TRAIN.clips, TRAIN.target)
    assert len(search.best_estimator_[1].estimator_.components_) in (6, 15)


@pytest.mark.parametrize("estimator", [FRAMES, LogisticRegression(), LinearSVC(max_iter=10**5)])
def test_any_classifier_labels_clips_and_silence_favours_none(estimator):
    model = fit(estimator)
    assert model.score(TRAIN.clips, TRAIN.target) == 1
    assert_array_equal(model.decision_function([np.zeros(100)]), [[0, 0, 0]])
    assert hasattr(model, "predict_proba") == hasattr(estimator, "predict_proba")


def test_training_frames_are_shared_among_classes():
    clips = [np.random.default_rng(n).random((n, 4)) + 1 for n in (500, 30, 30)]
    frames = SparseSourceClassifier(CosineThresholdDictionary(10**3))
    with pytest.warns(UserWarning, match="give only 20"):
        model = ClipClassifier(frames, max_frames=40).fit(clips, ["a", "b", "b"])
    assert model.estimator_.atom_classes_.tolist() == ["a"] * 20 + ["b"] * 20


@pytest.mark.parametrize(
    ("clips", "labels", "cause"),
    [
        (TRAIN.clips, TRAIN.target, "Put a clip transformer before it"),
        ([np.ones((20, 3)), np.zeros((20, 3))], ["a", "b"], "class 'b': it holds only silence"),
        ([np.ones((20, 3))] * 2, ["a", "a"], "only one class"),
        ([np.ones((20, 3)), np.ones((20, 4))], ["a", "b"], "differ in their number of features"),
        ([np.ones((20, 3)), np.full((20, 3), np.nan)], ["a", "b"], "clip 1 contains NaN"),
    ],
)
def test_bad_input(clips, labels, cause):
    with pytest.raises(ValueError, match=cause):
        ClipClassifier(FRAMES).fit(clips, labels)


def test_a_bump_does_not_displace_the_only_recording_of_a_class():
    data = make_sources(3, n_clips=1, duration=5, noise=1, random_state=2)
    data.clips[2][0][4000:4400] += 100 * np.sin(np.arange(400))
    frames = SparseSourceClassifier(CosineThresholdDictionary(), random_state=0)
    model = make_pipeline(MagnitudeSTFT(), ClipClassifier(frames)).fit(data.clips, data.target)
    assert len(model[1].estimator_.components_) == 300
    assert model.score(TRAIN.clips, TRAIN.target) == 1


def test_steps_for_frames_say_how_to_take_clips():
    pipeline = make_pipeline(MagnitudeSTFT(), CosineThresholdDictionary(), SparseSourceClassifier())
    for model, clips in (pipeline, TRAIN.clips), (FRAMES, [Path("a.wav")] * len(TRAIN.clips)):
        with pytest.raises(ValueError, match=r"got clips.*stack_frames.*ClipClassifier"):
            clone(model).fit(clips, TRAIN.target)
