"""Timelines of recordings and of live streams."""

import tracemalloc
from functools import cache
from itertools import groupby, pairwise

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import grey_closing
from scipy.signal import resample_poly, stft
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from sklearn_sparseaudio import (
    ASNACoder,
    ClipClassifier,
    ClipEncoder,
    CosineThresholdDictionary,
    Framer,
    IHTCoder,
    KMeansDictionary,
    MagnitudeSTFT,
    SparseSourceClassifier,
    StreamClassifier,
    classify,
    load_folder,
    make_sound_classifier,
    make_sources,
    segment,
)
from sklearn_sparseaudio._kernels.timeline import bridged

SR = 8000
DATA = make_sources(3, n_clips=4, duration=1, random_state=0)
BELL, ENGINE, HISS = (w for w, _ in make_sources(3, n_clips=1, duration=1, random_state=1).clips)
RECORDING = np.concatenate([BELL, ENGINE, 0 * BELL, HISS])
LABELS = ["bell", "engine", None, "hiss"]
MAIN_KINDS = ["sdr", "pooled"]


def sparse(rule="sdr", n_atoms=20, **options):
    dictionary = CosineThresholdDictionary(n_atoms)
    return SparseSourceClassifier(dictionary, rule=rule, random_state=0, **options)


def by_frames(*steps, transformer=None, **options):
    classifier = make_pipeline(*steps) if len(steps) > 1 else steps[0]
    return make_pipeline(transformer or MagnitudeSTFT(), ClipClassifier(classifier, **options))


MODELS = {
    **{rule: by_frames(sparse(rule)) for rule in ("sdr", "kl", "nnz", "sw")},
    "logistic": by_frames(Normalizer(), LogisticRegression()),
    "ridge": by_frames(Normalizer(), RidgeClassifier()),
    "waveforms": by_frames(
        SparseSourceClassifier(
            KMeansDictionary(24), coder=IHTCoder(n_nonzero_coefs=8), random_state=0
        ),
        transformer=Framer(frame_length=64),
    ),
    "long hop": by_frames(sparse(n_atoms=10), transformer=MagnitudeSTFT(frame_ms=30, hop_ms=50)),
    "pooled": make_sound_classifier(random_state=0),
}


@cache
def fitted(kind):
    return clone(MODELS[kind]).fit(DATA.clips, DATA.target)


def decisions(stream, blocks):
    return [each for block in blocks for each in stream.push(block)] + stream.flush()


def labels_of(segments):
    return [each.label for each in segments]


def assert_same_timeline(actual, expected):
    assert [each[:3] for each in actual] == [each[:3] for each in expected]
    scores = [each.score for each in expected]
    assert [each.score for each in actual] == pytest.approx(scores, abs=1e-3)


@pytest.mark.parametrize("kind", MODELS)
def test_sources_and_silence_are_found(kind):
    segments = segment(fitted(kind), RECORDING)
    assert labels_of(segments) == LABELS
    assert [each.end for each in segments] == pytest.approx([1, 2, 3, 4], abs=0.15)
    assert [each.score > 0.4 for each in segments] == [True, True, False, True]


@pytest.mark.parametrize("rule", ["sdr", "kl", "nnz", "sw"])
@pytest.mark.parametrize(("window", "reach"), [(0.01, 0), (0.1, 3), (None, 16)])
def test_decisions_are_moving_sums_of_every_score(rule, window, reach):
    """The oracle has its own spectra and scores every class. In a cross-fade they come close."""
    fade = np.linspace(0, 1, SR, dtype=np.float32)
    audio = np.concatenate([BELL, fade[::-1] * ENGINE + fade * HISS])[: 120 * 130]
    model = fitted(rule)
    _, _, spectra = stft(np.pad(audio, 180), nperseg=480, noverlap=360, boundary=None)
    scores = model[-1].estimator_.source_scores(np.abs(spectra.T))
    best = scores.max(axis=1, keepdims=True)
    votes = np.clip(1 - (best - scores) / (1 if rule in ("sdr", "kl") else best / 2), 0, 1)
    means = np.array([votes[max(0, t - reach) : t + reach + 1].mean(axis=0) for t in range(130)])

    found = decisions(StreamClassifier(model, window=window, miss_rate=0), [audio])
    assert labels_of(found) == model.classes_[means.argmax(axis=1)].tolist()
    np.testing.assert_allclose([each.score for each in found], means.max(axis=1), atol=5e-3)
    np.testing.assert_allclose([each.start for each in found], 0.015 * np.arange(130))


def test_a_model_of_whole_clips_decides_from_windows_and_their_middles():
    model = make_pipeline(MagnitudeSTFT(), ClipEncoder(KMeansDictionary(8)), LogisticRegression())
    model.set_params(clipencoder__random_state=0).fit(DATA.clips, DATA.target)
    audio = np.concatenate([BELL, ENGINE])
    # Windows of 1 s every 0.25 s, or 10 steps. Step 35 hears steps 25 to 45.
    middles = np.array([2.5, 3.5, 4.5]) * SR / 4
    votes = [
        model.predict_proba([audio[int(t) - half : int(t) + half] for half in (4000, 1000)])
        for t in middles
    ]
    expected = np.average(np.mean(votes, axis=1), axis=0, weights=[5, 10, 6])
    found = decisions(StreamClassifier(model), [audio])[35]
    assert found.label == model.classes_[expected.argmax()]
    assert found.score == pytest.approx(expected.max(), abs=1e-4)


@pytest.mark.parametrize("kind", ["sdr", "nnz", "waveforms", "long hop", "pooled"])
@settings(max_examples=8)
@given(
    sr=st.sampled_from([SR, 6000, 11_025, 44_100]),
    largest=st.sampled_from([40, 500, 20_000]),
    seed=st.integers(0, 99),
)
def test_random_blocks_equal_one_pass(kind, sr, largest, seed):
    audio = resample_poly(RECORDING[SR // 2 : -SR // 2], sr, SR)
    cuts = np.cumsum(np.random.default_rng(seed).integers(0, largest, 2 * len(audio) // largest))
    stream = StreamClassifier(fitted(kind), sr=sr)
    found = decisions(stream, np.split(audio, cuts))
    assert found == decisions(stream, [audio])
    runs = [list(run) for _, run in groupby(found, lambda each: each.label)]
    joined = [(run[0].start, run[-1].end, run[0].label) for run in runs]
    assert joined == [each[:3] for each in segment(fitted(kind), (audio, sr))]


@pytest.mark.parametrize("kind", ["sdr", "waveforms", "long hop", "pooled"])
@given(
    start=st.integers(0, len(RECORDING) - 1),
    length=st.integers(1, 600) | st.integers(1, SR),
    sr=st.sampled_from([SR, 100, 4000, 44_100]),
    window=st.none() | st.floats(0.02, 3),
)
def test_segments_cover_the_clip(kind, start, length, sr, window):
    audio = RECORDING[start : start + min(length, sr)]
    segments = segment(fitted(kind), (audio, sr), window=window)
    assert (segments[0].start, segments[-1].end) == (0, len(audio) / sr)
    assert all(a.end == b.start and a.label != b.label for a, b in pairwise(segments))
    assert all(each.start < each.end and 0 <= each.score <= 1 for each in segments)


@pytest.mark.parametrize(("sr", "delay"), [(SR, 0.28), (4000, 0.55), (44_100, 0.42)])
def test_live_decisions_come_promptly_and_evenly(sr, delay):
    stream, size = StreamClassifier(fitted("sdr"), sr=sr), int(0.015 * sr)
    audio, decided = resample_poly(RECORDING, sr, SR), 0
    for end in range(size, len(audio), size):
        found = stream.push(audio[end - size : end])
        assert len(found) <= 1
        decided = found[-1].end if found else decided
        assert end / sr - decided < delay


@pytest.mark.parametrize("kind", MAIN_KINDS)
@pytest.mark.parametrize("gain", [1e-9, 1e9])
def test_the_level_does_not_matter(kind, gain):
    assert_same_timeline(segment(fitted(kind), gain * RECORDING), segment(fitted(kind), RECORDING))


@pytest.mark.parametrize("kind", MAIN_KINDS)
@pytest.mark.parametrize("offset", [0.0, 0.25])
@pytest.mark.parametrize("sr", [SR, 44_100])
def test_a_constant_is_silence(kind, offset, sr):
    assert segment(fitted(kind), (np.full(sr, offset), sr)) == [(0, 1, None, 0)]


def test_an_offset_and_sound_above_the_models_band_are_silence():
    whine = 0.1 * np.hanning(2 * SR) * np.sin(2.5 * np.arange(2 * SR))
    audio = 0.05 + np.concatenate([0 * whine, resample_poly(ENGINE, 2, 1), whine])
    assert labels_of(segment(fitted("sdr"), (audio, 2 * SR))) == [None, "engine", None]


@pytest.mark.parametrize("kind", MAIN_KINDS)
def test_faint_sound_is_silence_unless_asked_otherwise(kind):
    model, audio = fitted(kind), np.concatenate([1e-4 * HISS, ENGINE, 1e-4 * HISS])
    assert labels_of(segment(model, audio)) == [None, "engine", None]
    for silence_db in (None, 120):
        assert labels_of(segment(model, audio, silence_db=silence_db)) == ["hiss", "engine", "hiss"]
    live = decisions(StreamClassifier(model), [audio])
    assert (live[0].label, live[-1].label) == ("hiss", None)


def test_the_window_decides_which_events_and_pauses_count():
    audio = np.concatenate([ENGINE, HISS[:1200], ENGINE, np.zeros(1200), ENGINE])
    assert labels_of(segment(fitted("sdr"), audio)) == ["engine"]
    fine = segment(fitted("sdr"), audio, window=0.1)
    assert labels_of(fine) == ["engine", "hiss", "engine", None, "engine"]


@pytest.mark.parametrize("kind", MAIN_KINDS)
def test_a_click_in_silence_is_kept(kind):
    segments = segment(fitted(kind), np.pad(HISS[:400], SR), miss_rate=0)
    # To a model that hears how sounds move, 50 ms of anything may be a strike.
    heard = ["hiss", "bell"] if kind == "pooled" else ["hiss"]
    assert labels_of(segments) in [[None, label, None] for label in heard]
    assert segments[1][:2] == pytest.approx((1, 1.05), abs=0.025)


def test_every_spelling_of_a_model_gives_one_timeline():
    dictionary = CosineThresholdDictionary(20, random_state=0)
    classifier = SparseSourceClassifier(dictionary)
    nested = by_frames(classifier).fit(DATA.clips, DATA.target)
    for model in (
        by_frames(dictionary, SparseSourceClassifier()),
        by_frames(dictionary, ASNACoder(), SparseSourceClassifier()),
        make_pipeline(make_pipeline(MagnitudeSTFT()), "passthrough", ClipClassifier(classifier)),
        GridSearchCV(nested, {"clipclassifier__weight_power": [1, 2]}, cv=2),
        by_frames(GridSearchCV(classifier, {"rule": ["sdr"]}, cv=2)),
        by_frames(SparseSourceClassifier(dictionary, n_jobs=2)),
        FrozenEstimator(nested),
    ):
        model.fit(DATA.clips, DATA.target)
        assert segment(model, RECORDING) == segment(nested, RECORDING)


def test_labels_keep_their_type():
    model = by_frames(sparse()).fit(DATA.clips, np.repeat([0, -1, 7], 4))
    labels = labels_of(segment(model, RECORDING))
    assert labels == [0, -1, None, 7]
    assert type(labels[0]) is int


def test_a_file_is_read_in_blocks(tmp_path):
    model, peaks = fitted("sdr"), []
    for repeats in (40, 120):
        soundfile.write(tmp_path / "long.wav", np.tile(RECORDING, repeats), SR)
        tracemalloc.start()
        segments = segment(model, tmp_path / "long.wav")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert labels_of(segments) == LABELS * repeats
    assert peaks[1] - peaks[0] < 0.25 * 80 * RECORDING.astype(np.float32).nbytes


@pytest.mark.parametrize("channels_first", [False, True])
def test_blocks_may_be_pcm_channels_in_a_reused_buffer(channels_first):
    pcm = np.round(RECORDING * 20_000).astype(np.int16)
    stream = StreamClassifier(fitted("sdr"))
    expected = decisions(stream, [pcm / 2**15])

    def blocks():
        buffer = np.empty((len(pcm), 2), np.int16)
        for piece in np.split(pcm, [100, 101, 101, 103, 9000]):
            buffer[: len(piece)] = piece[:, np.newaxis]
            yield buffer[: len(piece)].T if channels_first else buffer[: len(piece)]

    assert decisions(stream, blocks()) == expected


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        (np.array([0.1, np.nan]), "NaN"),
        (np.zeros((50, 3)), "earlier blocks had 2 channels"),
        (np.zeros((4, 4, 4)), "shape"),
        (b"\x00\x01", "real numbers"),
    ],
)
def test_a_bad_block_is_refused_and_the_stream_goes_on(block, cause):
    stream, stereo = StreamClassifier(fitted("sdr")), np.column_stack([RECORDING, RECORDING])
    found = stream.push(stereo[:5000])
    with pytest.raises(ValueError, match=cause):
        stream.push(block)
    assert found + decisions(stream, [stereo[5000:]]) == decisions(stream, [RECORDING])


def test_an_empty_stream_has_no_decisions():
    assert decisions(StreamClassifier(fitted("sdr"), sr=44_100), [[]]) == []


@pytest.mark.parametrize("start", [StreamClassifier, lambda m, **kw: segment(m, BELL, **kw)])
def test_bad_models_and_options_are_named(start):
    model = fitted("sdr")
    with pytest.raises(NotFittedError):
        start(clone(model))
    for wrong in model[0], model[-1], model[-1].estimator_:
        with pytest.raises(ValueError, match="starts with a clip transformer"):
            start(wrong)
    with pytest.raises(ValueError, match="load_model"):
        start("model.skops")
    for name, value in ("window", 0), ("window", 61), ("window", np.nan), ("silence_db", -60):
        with pytest.raises(ValueError, match=name):
            start(model, **{name: value})


@pytest.mark.parametrize(("power", "top_db"), [(1, 30), (0.5, None)])
def test_twelve_real_sources(data_dir, power, top_db):
    data = load_folder(data_dir / "sources12")
    waveforms, (sr, *_) = zip(*map(soundfile.read, data.clips), strict=True)
    train, test = zip(*(np.split(w, [len(w) * 4 // 5]) for w in waveforms), strict=True)
    transformer = MagnitudeSTFT(sr, power=power)
    model = by_frames(sparse(n_atoms=100), transformer=transformer, top_db=top_db)
    segments = segment(model.fit(train, data.target), np.concatenate(test))

    lengths = [len(w) for w in test]
    starts = np.array([round(each.start * sr) for each in segments])
    found = np.repeat(labels_of(segments), np.diff(starts, append=sum(lengths)))
    assert np.mean(found == data.target.repeat(lengths)) > 0.97
    assert np.median([np.abs(starts - end).min() for end in np.cumsum(lengths[:-1])]) < 0.05 * sr


def test_a_click_silences_nothing():
    audio = 1e-4 * np.concatenate([BELL, ENGINE, HISS])
    audio[SR // 2] = 1
    assert labels_of(segment(fitted("sdr"), audio)) == ["bell", "engine", "hiss"]


@pytest.mark.parametrize("decibels", [-62, -61, -60, -59, -58, -57])
@pytest.mark.parametrize("faint", [ENGINE, HISS], ids=["engine", "hiss"])
def test_sound_near_the_level_of_silence_stays_whole(decibels, faint):
    gain = 10 ** (decibels / 20) * np.ptp(BELL[:120]) / np.ptp(faint)
    segments = segment(fitted("sdr"), np.concatenate([BELL, np.tile(gain * faint, 4)]), miss_rate=0)
    assert len(segments) <= 3


@given(st.lists(st.floats(0, 1), min_size=9, max_size=30), st.integers(0, 4))
def test_pauses_are_bridged_by_a_closing(levels, reach):
    expected = grey_closing(levels, reach + 1)[reach : len(levels) - reach]
    assert bridged(np.array(levels), reach).tolist() == expected.tolist()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: CalibratedClassifierCV(model, cv=2),
        lambda model: VotingClassifier([("a", model), ("b", MODELS["logistic"])]),
        lambda model: VotingClassifier([("a", model), ("b", clone(model))], voting="soft"),
        OneVsRestClassifier,
        lambda model: make_pipeline(model[0], CalibratedClassifierCV(model[1], cv=2)),
    ],
    ids=["calibrated", "hard vote", "soft vote", "one against the rest", "calibrated inside"],
)
def test_models_inside_scikit_learns_wrappers(wrap):
    model = wrap(MODELS["sdr"]).fit(DATA.clips, DATA.target)
    segments = segment(model, RECORDING, miss_rate=0)
    assert labels_of(segments) == LABELS
    assert [each.end for each in segments] == pytest.approx([1, 2, 3, 4], abs=0.4)  # Coarse.
    assert labels_of(classify(model, [BELL, ENGINE, 0 * BELL, HISS], miss_rate=0)) == LABELS
