"""One label per clip from the scores of its frames."""

import pickle
import tracemalloc
from copy import deepcopy
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import soxr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import resample_poly
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

from sklearn_sparseaudio import (
    UNKNOWN,
    ASNACoder,
    ClipClassifier,
    CosineThresholdDictionary,
    Framer,
    IHTCoder,
    KEMDDictionary,
    MagnitudeSTFT,
    SparseSourceClassifier,
    StreamDetector,
    add_classes,
    classify,
    detect,
    load_model,
    make_source_classifier,
    make_sources,
    save_model,
    segment,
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


SR = 16_000
WIDE = make_sources(4, n_clips=1, duration=3, sr=SR, random_state=1)
TAKES = make_sources(6, n_clips=2, duration=1, sr=SR, random_state=0)
KNOWN, FOREIGN = [w for w, _ in TAKES.clips[:8]], [w for w, _ in TAKES.clips[8:]]


@cache
def recommended():
    return make_source_classifier(random_state=0).fit(WIDE.clips, WIDE.target)


def labels_of(records):
    return [record.label for record in records]


def clicked(x):
    return np.r_[x[:5000] / 1e4, 1, x[5001:] / 1e4]


CHANGES = {
    "none": lambda x: (x, SR),
    "offset": lambda x: (x + 3 * x.std(), SR),
    "dropout with offset": lambda x: (np.insert(x + x.std(), 7000, np.zeros(4000)), SR),
    "hiss": lambda x: (np.r_[np.random.default_rng(0).normal(0, x.max() / 1e3, SR), x], SR),
    "click": lambda x: (clicked(x), SR),
    "8 kHz": lambda x: (resample_poly(x, 1, 2), SR // 2),
    "once 8 kHz": lambda x: (soxr.resample(soxr.resample(x, 2, 1), 1, 2), SR),
    "48 kHz": lambda x: (resample_poly(x, 3, 1), 3 * SR),
}


@pytest.mark.parametrize("change", CHANGES)
def test_other_takes_keep_their_labels_under_harmless_changes(change):
    clips, expected = [CHANGES[change](x) for x in KNOWN], TAKES.target[:8].tolist()
    assert labels_of(classify(recommended(), clips)) == expected
    if change in ("offset", "8 kHz", "48 kHz"):
        for clip, label in zip(clips[::2], expected[::2], strict=True):
            assert labels_of(segment(recommended(), clip)) == [label]


def test_a_narrow_class_is_still_told_from_a_wide_one():
    wide = np.random.default_rng(0).normal(size=(2, 2 * SR))
    narrow = [soxr.resample(soxr.resample(x, 2, 1), 1, 2) for x in wide]
    model = make_source_classifier(SR, random_state=0).fit([wide[0], narrow[0]], ["wide", "narrow"])
    assert model.predict([wide[1], narrow[1]]).tolist() == ["wide", "narrow"]


def test_clicks_count_where_a_class_is_made_of_them():
    hiss = np.random.default_rng(0).normal(0, 1e-3, (4, 2 * SR))
    hiss[::2] += np.convolve(np.arange(2 * SR) % 5000 == 999, np.hanning(7), "same")
    model = make_source_classifier(SR, random_state=0).fit(list(hiss[:2]), ["ticks", "hiss"])
    assert model.predict(list(hiss[2:])).tolist() == ["ticks", "hiss"]


@pytest.mark.parametrize(
    "clip", [(np.full(SR, 0.3), SR), (np.full(100, -1.0), SR), (np.ones(30_000), 44_100)]
)
def test_a_constant_is_silence(clip):
    assert labels_of(classify(recommended(), [clip])) == [None]
    assert_allclose(recommended().predict_proba([clip]), 0.25)
    assert labels_of(segment(recommended(), clip)) == [None]


def test_a_tiny_offset_is_treated_alike_however_much_of_a_clip_is_a_pause():
    random = np.random.default_rng(0)
    pause, sound = random.normal(0, 3e-5, 12_000), random.normal(0, 0.1, 48_000)
    clips = [(np.r_[pause, sound[:n]] - 3e-5, 16_000) for n in (4000, 48_000)]
    mostly_pause, mostly_sound = MagnitudeSTFT().fit_transform(clips)
    assert_allclose(mostly_pause[:40], mostly_sound[:40], rtol=1e-4)


def test_waveform_models_ignore_an_offset():
    frames = SparseSourceClassifier(KEMDDictionary(26), coder=IHTCoder(), random_state=0)
    model = make_pipeline(Framer(frame_length=64), ClipClassifier(frames))
    model.fit(TRAIN.clips, TRAIN.target)
    assert model.score([(x + 1, sr) for x, sr in TRAIN.clips], TRAIN.target) == 1
    assert not model.decision_function([np.full(1000, 0.3)]).any()


def test_foreign_sound_is_unknown_and_improbable():
    model = recommended()
    assert set(labels_of(classify(model, FOREIGN))) == {UNKNOWN}
    assert model.predict_proba(FOREIGN).max() < 0.5 < model.predict_proba(KNOWN).max(axis=1).min()
    assert_array_equal(
        model.classes_[model.predict_proba(FOREIGN).argmax(axis=1)], model.predict(FOREIGN)
    )
    audio = np.concatenate([KNOWN[0], FOREIGN[2], KNOWN[2]])
    assert labels_of(segment(model, audio)) == ["bell", UNKNOWN, "engine"]
    assert UNKNOWN not in labels_of(segment(model, audio, miss_rate=0))


def test_a_rule_that_is_changed_later_keeps_the_familiarity():
    model = deepcopy(recommended())
    model[-1].estimator_.set_params(rule="kl")
    assert_allclose(model.score_samples(KNOWN), recommended().score_samples(KNOWN), atol=1e-4)


def test_whole_recordings_are_held_out():
    """Each recording has a hum of its own, so only its own frames could make it familiar."""
    random, t = np.random.default_rng(0), np.arange(4000) / 4000
    clips = [
        np.sin(2 * np.pi * f * t) + random.normal(0, 0.02, 4000)
        for f in random.uniform(100, 1900, 24)
    ]
    model = make_source_classifier(4000, random_state=0).fit(clips[:12], [0, 1] * 6)
    assert len(model[-1].known_scores_) == 12
    assert labels_of(classify(model, clips[12:])).count(UNKNOWN) <= 2
    assert model.predict_proba(clips[12:]).max(axis=1).mean() < 0.75


@pytest.mark.parametrize(
    "step", [list, lambda X: [np.asarray(x.copy()) for x in pickle.loads(pickle.dumps(list(X)))]]
)
def test_a_step_that_passes_frames_on_moves_nothing(step):
    model = clone(recommended())
    model.steps.insert(1, ("pass", FunctionTransformer(step)))
    model.fit(WIDE.clips, WIDE.target)
    for method in "decision_function", "predict_proba":
        assert_array_equal(getattr(model, method)(KNOWN), getattr(recommended(), method)(KNOWN))
    assert segment(model, KNOWN[0]) == segment(recommended(), KNOWN[0])


@pytest.mark.parametrize("estimator", [FRAMES, LogisticRegression()])
def test_weights_decide_between_classes_that_sound_alike(estimator):
    clips = list(np.random.default_rng(0).normal(0, 0.1, (10, 4000)))
    model, y = (
        make_pipeline(MagnitudeSTFT(4000, frame_ms=8), ClipClassifier(estimator)),
        np.arange(6) % 2,
    )
    for label in 0, 1:
        weights = np.where(y == label, 50, 1)
        model.set_params(clipclassifier__class_weight=None)
        model.fit(clips[:6], y, clipclassifier__sample_weight=weights)
        assert set(model.predict(clips[6:])) == {label}
        model.set_params(clipclassifier__class_weight={label: 1 / 50}).fit(clips[:6], y)
        assert set(model.predict(clips[6:])) == {1 - label}


def test_clips_of_no_weight_are_left_out():
    clips, y = TRAIN.clips + TEST.clips[:2], [*TRAIN.target, "hiss", "other"]
    model = clone(fit()).fit(clips, y, clipclassifier__sample_weight=[2.5] * 12 + [0, 0])
    assert_array_equal(model.predict_proba(TEST.clips), fit().predict_proba(TEST.clips))


def test_balanced_takes_away_the_lead_of_a_varied_class_with_more_audio():
    random = np.random.default_rng(0)
    clips = [random.random(24) ** 2 * (1 + random.random((40, 24))) for _ in range(233)]
    model = ClipClassifier(clone(FRAMES).set_params(dictionary__n_atoms=8))
    model.set_params(estimator__dictionary__T_i=0.9).fit(clips[:33], [0] * 3 + [1] * 30)
    assert model.decision_function(clips[33:]).mean() > 0.2
    model.set_params(class_weight="balanced")
    assert abs(model.decision_function(clips[33:]).mean()) < 0.15


def test_long_clips_are_read_in_blocks_with_the_same_results(monkeypatch):
    model, clip = recommended(), np.concatenate([KNOWN[2], KNOWN[4], 3 * KNOWN[0], KNOWN[2]] * 3)
    expected = model.decision_function([clip]), model.predict_proba([clip]), model.predict([clip])
    monkeypatch.setattr("sklearn_sparseaudio.preprocessing._base._BLOCK_SAMPLES", 2**15)
    monkeypatch.setattr("sklearn_sparseaudio.clips._frames._voters._BLOCK_VALUES", 1)
    assert_allclose(model.decision_function([clip]), expected[0], atol=1e-3)
    assert_allclose(model.predict_proba([clip]), expected[1], atol=1e-3)
    assert model.predict([clip]) == expected[2]

    def peak(n_repeats):
        clips = [np.tile(x, n_repeats) for x in (KNOWN[2], KNOWN[4])]
        small = clone(model).set_params(spectra__sr=SR, classifier__max_frames=60)
        small.set_params(classifier__estimator__dictionary__n_atoms=4)
        tracemalloc.start()
        small.fit(clips, [0, 1]).predict(clips[:1])
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(60) < peak(15) + 2e6  # The further spectra of one clip take 6 MB.


@pytest.mark.parametrize("flat", [False, True])
def test_classes_are_added_to_a_saved_model(flat, tmp_path):
    model = clone(recommended())
    if flat:
        steps = CosineThresholdDictionary(random_state=0), ASNACoder(), SparseSourceClassifier()
        model.set_params(classifier__estimator=make_pipeline(*steps))
    save_model(model.fit(WIDE.clips[2:], WIDE.target[2:]), tmp_path / "two.skops")
    model = load_model(tmp_path / "two.skops")
    assert labels_of(classify(model, KNOWN[2:4])) == [UNKNOWN] * 2
    grown = add_classes(model, WIDE.clips[1:3], WIDE.target[1:3])
    save_model(add_classes(grown, WIDE.clips[:1], WIDE.target[:1]), tmp_path / "four.skops")
    found = classify(load_model(tmp_path / "four.skops"), KNOWN + FOREIGN[2:])
    assert labels_of(found) == [*TAKES.target[:8], UNKNOWN, UNKNOWN]
    assert model.classes_.tolist() == ["hiss", "reed"]


def test_sources_that_overlap_are_detected_live_too():
    bell, engine, hiss = (x / x.std() for x in KNOWN[:6:2])
    audio = np.r_[engine, engine + hiss, hiss, 0 * bell, bell].astype(np.float32)
    events = detect(recommended(), audio)
    assert labels_of(events) == ["engine", "hiss", "bell"]
    assert_allclose([event[:2] for event in events], [[0, 2], [1, 3], [4, 5]], atol=0.25)
    stream = StreamDetector(recommended())
    live = [event for block in np.array_split(audio, 23) for event in stream.push(block)]
    assert [event[:3] for event in live + stream.flush()] == [event[:3] for event in events]


def test_foreign_sound_is_no_event():
    audio = np.concatenate([FOREIGN[2], KNOWN[2], FOREIGN[0]])
    assert labels_of(detect(recommended(), audio)) == ["engine"]
    assert len(detect(recommended(), audio, miss_rate=0)) > 1


def test_the_held_out_test_does_not_depend_on_when_it_runs():
    scores = []
    for n_draws in 0, 1:
        np.random.seed(0)  # noqa: NPY002
        model = fit(SparseSourceClassifier(CosineThresholdDictionary(10)))
        np.random.rand(n_draws)  # noqa: NPY002
        model[1].sharpness_ = 0.5
        scores.append(model.score_samples(TEST.clips))
        assert model[1].sharpness_ == 0.5
    assert_array_equal(*scores)


def test_the_held_out_test_waits_to_be_needed_and_ignores_later_changes(monkeypatch):
    fits, learn = [], SparseSourceClassifier.fit
    monkeypatch.setattr(
        SparseSourceClassifier, "fit", lambda self, *data: fits.append(1) or learn(self, *data)
    )
    early, late, saved = (fit(class_weight="balanced") for _ in range(3))
    late.predict(TEST.clips), late.decision_function(TEST.clips)
    assert len(fits) == 3
    expected = early[1].known_scores_
    assert len(fits) == 6
    assert len(expected) > 3
    late[1].estimator_.set_params(rule="kl", dictionary__n_atoms=2)
    for model in late, pickle.loads(pickle.dumps(saved)):
        assert_array_equal(model[1].known_scores_, expected)
        assert (model[1].tested_rule_, model[1].sharpness_) == ("sdr", early[1].sharpness_)
    assert len(fits) == 12
    assert not hasattr(clone(late[1]), "known_scores_")
    assert len(early.fit(TEST.clips, TEST.target)[1].known_scores_) != len(expected)
