"""The anomaly detector, on a synthetic machine whose every part can be changed."""

import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_outlier_detector
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from sklearn_sparseaudio import (
    AnomalyDetector,
    MagnitudeSTFT,
    Span,
    classify,
    detect,
    load_model,
    make_anomaly_detector,
    make_sources,
    save_model,
    segment,
)
from sklearn_sparseaudio.clips import Listening, Scores
from sklearn_sparseaudio.clips._anomaly._distances import Exemplars, Spectra
from sklearn_sparseaudio.clips._anomaly._features import Part
from sklearn_sparseaudio.clips._anomaly._windows import (
    covering_windows,
    sample_windows,
    window_lengths,
)

SR = 4000


def machine(seed, seconds=3.0, *, hum=1.0, knock=1.0, rate=4.0, jitter=0.0, whistle=0.0):
    """Hiss, a hum and regular knocks, at a level that differs a little between recordings."""
    random = np.random.default_rng(seed)
    t = np.arange(round(seconds * SR)) / SR
    sound = 0.1 * random.normal(size=len(t))
    sound += 0.2 * hum * np.sin(2 * np.pi * 180 * t) + whistle * np.sin(2 * np.pi * 1300 * t)
    beats = np.arange(random.random() - 1, seconds * rate)
    ring = np.exp(-np.arange(200) / 40) * np.sin(2 * np.pi * 800 / SR * np.arange(200))
    for start in ((beats + jitter * random.uniform(-1, 1, len(beats))) / rate * SR).astype(int):
        if 0 <= start < len(t):
            sound[start : start + 200] += 1.5 * knock * ring[: len(t) - start]
    return 0.1 * sound * 10 ** (random.normal(0, 0.3) / 20)


def machines(n=4, first=100, **changes):
    return [machine(first + seed, **changes) for seed in range(n)]


@pytest.fixture(scope="module")
def model():
    return make_anomaly_detector(SR, random_state=0).fit(machines(24, first=0))


def test_it_is_an_outlier_detector(model):
    clips = [*machines(2), *machines(1, whistle=0.1)]
    assert is_outlier_detector(model)
    assert_array_equal(model.predict(clips), [1, 1, -1])
    decisions = model.decision_function(clips)
    assert_allclose(decisions, model.score_samples(clips) - model[-1].offset_)
    assert_array_equal(decisions < 0, [False, False, True])
    assert [verdict.label for verdict in classify(model, clips)] == ["normal", "normal", "anomaly"]
    assert_allclose(model.decision_function(clips[2:]), decisions[2:])


@pytest.mark.parametrize(
    "change",
    [{"whistle": 0.05}, {"hum": 0}, {"knock": 0}, {"rate": 3}, {"rate": 5.5}, {"jitter": 0.45}],
    ids=str,
)
def test_new_and_missing_sounds_and_changed_rhythms(model, change):
    assert_array_equal(model.predict(machines(**change)), -1)


@pytest.mark.parametrize("gain", [0, 0.5, 2, 1e9])
def test_another_level(model, gain):
    assert_array_equal(model.predict([gain * clip for clip in machines()]), -1)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x + 0.3,
        lambda x: -x,
        lambda x: np.c_[x, -x],
        lambda x: (soxr.resample(x, SR, 11_025), 11_025),
        lambda x: np.round(x * 32767).astype(np.int16),
    ],
    ids=["offset", "inverted", "one channel inverted", "resampled", "integers"],
)
def test_harmless_changes(model, change):
    clips = machines()
    changed = model.decision_function([change(clip) for clip in clips])
    assert (changed > 0).all()
    assert_allclose(changed, model.decision_function(clips), atol=0.2)


def test_a_lower_rate_is_judged_on_the_bands_that_it_holds(model):
    clips = [(soxr.resample(x, SR, 2000), 2000) for x in (*machines(3), *machines(1, hum=0))]
    with pytest.warns(UserWarning, match="fit with sr=2000") as caught:
        assert_array_equal(model.predict(clips), [1, 1, 1, -1])
    assert len(caught) == 1


@pytest.mark.parametrize(("seconds", "n"), [(0.1, 40), (0.7, 40), (2.9, 20), (20, 8)])
def test_false_alarms_are_rare_at_any_length(model, seconds, n):
    assert np.sum(model.predict(machines(n, seconds=seconds)) < 0) <= 1
    assert_array_equal(model.predict(machines(2, seconds=max(seconds, 0.3), whistle=0.1)), -1)


def test_a_higher_rate_gives_more_alarms_and_is_kept_to():
    model = make_anomaly_detector(SR, false_alarm_rate=0.25, random_state=0)
    model.fit(machines(60, first=0, seconds=0.5))
    clips = machines(100, seconds=0.5)
    assert 0.03 < np.mean(model.predict(clips) < 0) < 0.35
    assert np.mean(model.set_params(detector__false_alarm_rate=0.01).predict(clips) < 0) <= 0.03


def test_spans_of_one_recording_are_held_out_together():
    """Each recording has its own whistle, which only its own spans would make familiar."""
    t = np.arange(4 * SR) / SR
    rooms = [machine(i, 4) + 0.01 * np.sin(2 * np.pi * (400 + 250 * i) * t) for i in range(6)]
    spans = [Span(room, start, start + 1) for room in rooms[:5] for start in range(4)]
    model = make_anomaly_detector(SR, random_state=0).fit(spans)
    assert_array_equal(model.predict([rooms[5][:SR], rooms[5][-SR:]]), 1)


def test_one_recording_is_held_out_by_time():
    recording = machine(0, 20)
    model = make_anomaly_detector(SR, random_state=0).fit([recording])
    assert_array_equal(model.predict([*machines(3), *machines(1, knock=0)]), [1, 1, 1, -1])
    frames = model[0].transform([recording])
    sample = sample_windows(frames, 1.6, np.random, None)
    folds = list(sample.folds())
    assert_array_equal(sum(held for _, held in folds), 1)
    for kept, held in folds:
        assert np.abs(np.subtract.outer(sample.starts[kept], sample.starts[held])).min() >= 100


@pytest.mark.parametrize(
    "rest", [[machine(0, 6)] * 3, [machine(1, 0.01)]], ids=["copies", "a scrap"]
)
def test_what_adds_nothing_to_one_recording_is_not_held_out_for_it(rest):
    model = make_anomaly_detector(SR, random_state=0).fit([machine(0, 6), *rest])
    assert_array_equal(model.predict([machine(2), 3 * machine(2)]), [1, -1])


def test_four_clips_are_enough_to_notice_another_kind_of_sound():
    data = make_sources(3, n_clips=6, duration=1, sr=SR, random_state=0)
    for first in (0, 6, 12):
        model = make_anomaly_detector(random_state=0).fit(data.clips[first : first + 4])
        own = data.target[4::6] == data.target[first]
        assert_array_equal(model.predict(data.clips[4::6]) > 0, own)


def test_a_steady_tone():
    tone = 0.1 * np.sin(2 * np.pi * 250 * np.arange(4 * SR) / SR)
    model = make_anomaly_detector(SR, random_state=0).fit([tone])
    assert_array_equal(model.predict([tone[3:] + 0.1, 1.001 * tone, 2 * tone]), [1, 1, -1])


def test_timelines_and_events(model):
    recording = machine(200, 24)
    recording[4 * SR : 5 * SR] += 0.03 * np.sin(2 * np.pi * 1300 * np.arange(SR) / SR)
    recording[12 * SR : 19 * SR] = machine(200, 7, knock=0)
    events = detect(model, recording)
    assert [event.label for event in events] == ["anomaly", "anomaly"]
    assert_allclose([event[:2] for event in events], [(4, 5), (12, 19)], atol=0.6)
    timeline = segment(model, recording)
    assert [part.label for part in timeline] == ["normal", "anomaly"] * 2 + ["normal"]
    assert_allclose([part[:2] for part in timeline[1::2]], [event[:2] for event in events])


@settings(max_examples=4)
@given(st.integers(1, 5 * SR), st.lists(st.integers(0, 5 * SR), max_size=4))
def test_a_stream_does_not_depend_on_its_blocks(model, n_samples, cuts):
    samples = machine(7, 5).astype(np.float32)[:n_samples]

    def scores(blocks):
        stream = model[-1].open_stream(Listening([model[0]], [], SR))
        values = Scores.join([*map(stream.push, blocks), stream.flush()]).values
        assert len(values) == -(-n_samples // stream.step)
        return values

    assert_allclose(scores(np.split(samples, sorted(cuts))), scores([samples]), atol=1e-3)


@given(st.integers(1, 200), st.integers(1, 60), st.lists(st.integers(1, 199), max_size=3))
def test_windows_cover_every_frame_and_make_up_none(n_frames, longest, cuts):
    frames = np.arange(n_frames)[:, np.newaxis]
    blocks = [block for block in np.split(frames, sorted(cuts)) if len(block)]
    windows = np.concatenate([*covering_windows(blocks, window_lengths(longest))])[:, :, 0]
    assert set(windows.ravel()) == set(range(n_frames))
    assert (np.diff(windows) == 1).all()
    assert windows.shape[1] >= min(n_frames, longest) / 2


def test_distances_against_their_formulas():
    random = np.random.RandomState(0)
    rows, new = random.normal(size=(60, 5)), random.normal(size=(7, 5))
    spectra = Spectra.learn(rows, random)
    gaps = np.array([min(row - spectra.atoms, key=np.linalg.norm) for row in new])
    squares = np.einsum("ni,ij,nj->n", gaps, np.linalg.inv(spectra.scatter), gaps)
    assert_allclose(spectra.distances(spectra.residuals(new)), squares / 5)

    variances = 0.8 * rows.var(axis=0) + 0.2 * rows.var(axis=0).mean()
    gram, likeness = (
        np.exp(-0.3 * np.mean((points[:, np.newaxis] - rows) ** 2 / variances, axis=2))
        for points in (rows, new)
    )
    codes = np.linalg.solve(gram + 0.03 * np.eye(60), likeness.T).T
    expected = -np.log((codes * likeness).sum(axis=1))
    assert_allclose(Exemplars(rows, [Part(5, 1, 0)]).distances(new), expected)


def test_memory_does_not_grow_with_a_recording(model, tmp_path):
    coarse = clone(model).set_params(mel__hop_ms=256, mel__frame_ms=256).fit([machine(0, 30)])
    peaks = []
    for minutes in (10, 20):
        soundfile.write(tmp_path / "long.wav", np.tile(machine(1, 10), 6 * minutes), SR)
        tracemalloc.start()
        coarse.predict([tmp_path / "long.wav"])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_training_draws_a_bounded_sample_from_all_the_audio(model):
    frames = model[0].transform([machine(0, 30), machine(1, 10)])
    sample = sample_windows(frames, 0.065, np.random.RandomState(0), None)
    assert len(sample.windows) == 512
    assert np.mean(sample.recordings) == pytest.approx(0.25, abs=0.01)
    assert_array_equal(sample.windows[-1], frames[1][sample.starts[-1] :][:4])


def test_threads_and_files_change_nothing(model, tmp_path, monkeypatch):
    monkeypatch.setattr("sklearn_sparseaudio.clips._input._SHORT_SAMPLES", 0)
    clips = machines(2)
    again = clone(model).set_params(detector__n_jobs=2).fit(machines(24, first=0))
    save_model(again, tmp_path / "model.skops")
    scores = load_model(tmp_path / "model.skops").score_samples(clips)
    assert_allclose(scores, model.score_samples(clips), atol=1e-4)


@pytest.mark.parametrize(
    ("parameters", "clips", "cause"),
    [
        ({}, [np.zeros(SR)] * 3, "only silence"),
        ({}, [machine(0, 0.2)], "too little normal sound"),
        ({"detector__false_alarm_rate": 0}, machines(), "false_alarm_rate"),
        ({"detector__window": 1000}, machines(), "window"),
        ({"mel__n_mels": 8}, machines(), "too few"),
        ({"mel": MagnitudeSTFT(SR)}, machines(), "output of LogMel"),
    ],
)
def test_refusals(parameters, clips, cause):
    with pytest.raises(ValueError, match=cause):
        make_anomaly_detector(SR).set_params(**parameters).fit(clips)


def test_frames_from_elsewhere_are_refused(model):
    other = clone(model[0]).set_params(n_mels=40).fit(machines(1))
    with pytest.raises(ValueError, match="another LogMel"):
        make_pipeline(other, model[-1]).predict(machines(1))
    with pytest.raises(NotFittedError):
        AnomalyDetector().predict(other.transform(machines(1)))
