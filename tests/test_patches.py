"""Log-mel patches, and the store of spectrograms behind them."""

import importlib
import pickle

import librosa
import numba
import numpy as np
import pytest
import scipy.signal
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from numba.core.caching import CacheImpl
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_sparseaudio import MelPatches
from sklearn_sparseaudio._kernels.spectrogram import pack, unpack
from sklearn_sparseaudio.audio import Span, _mel, import_librosa
from sklearn_sparseaudio.audio._mel import SpectrogramStore, mel_filters
from sklearn_sparseaudio.preprocessing import _base, _patches

SR = 16_000
NOISE = np.random.default_rng(0).normal(size=SR).astype(np.float32) * np.linspace(0, 1, SR) ** 4


@pytest.fixture
def decoded(monkeypatch):
    """The clips that were read, under an empty store."""
    clips, read = [], _patches.read_passages
    monkeypatch.setattr(_patches, "store", SpectrogramStore(2**20))
    monkeypatch.setattr(
        _patches, "read_passages", lambda c, *a, **k: clips.append(c) or read(c, *a, **k)
    )
    return clips


@pytest.mark.parametrize(("sr", "n_fft", "n_mels"), [(8000, 256, 20), (44_100, 1080, 64)])
def test_filters_equal_librosas(sr, n_fft, n_mels):
    expected = librosa.filters.mel(sr=sr, n_fft=n_fft, n_mels=n_mels)
    assert_allclose(mel_filters(sr, n_fft, n_mels).T, expected, atol=1e-8, rtol=1e-5)


@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 24)),
    stride=st.tuples(st.integers(1, 4), st.integers(1, 7)),
    n_averaged=st.integers(1, 5),
)
def test_patches_are_slices_of_a_mel_spectrogram(shape, stride, n_averaged):
    frames = np.lib.stride_tricks.sliding_window_view(NOISE, 512)[::256]
    power = np.abs(np.fft.rfft(frames * np.hanning(513)[:-1])) ** 2
    power = power @ librosa.filters.mel(sr=SR, n_fft=512, n_mels=24).T
    columns = np.array([power[t : t + n_averaged].mean(0) for t in range(0, 61, n_averaged)])
    decibels = np.maximum(10 * np.log10(columns / columns.max()) + 50, 0)
    expected = [
        [
            decibels[t : t + shape[0], band : band + shape[1]].ravel()
            for band in range(0, 24 - shape[1] + 1, stride[1])
        ]
        for t in range(0, len(decibels) - shape[0] + 1, stride[0])
    ]
    patches = MelPatches(
        SR, frame_ms=32, hop_ms=16 * n_averaged, n_mels=24, patch_shape=shape, stride=stride
    )
    assert_allclose(
        patches.set_params(top_db=50, trim_db=None).fit_transform([NOISE])[0], expected, atol=5e-3
    )


def test_each_scale_equals_a_transformer_of_its_own():
    scales = [{}, {"hop_ms": 48, "patch_shape": (4, 8)}, {"frame_ms": 10, "n_mels": 16}]
    together = MelPatches(SR, scales=scales).fit_transform([NOISE])[0]
    for scale, patches in zip(scales, together, strict=True):
        assert_array_equal(patches, MelPatches(SR, **scale).fit_transform([NOISE])[0])


@pytest.mark.parametrize("level", [1e-9, 1e9])
def test_level_does_not_matter(level):
    scaled, plain = MelPatches(SR).fit_transform([level * NOISE, NOISE])
    assert_allclose(scaled, plain, atol=5e-3)


def test_the_store_goes_by_content_and_settings(decoded, tmp_path):
    path, waveform = tmp_path / "a.wav", NOISE.copy()
    soundfile.write(path, NOISE / 5, SR)
    first = list(MelPatches(SR).fit_transform([path, waveform]))
    assert_array_equal(list(MelPatches(SR).fit_transform([path, NOISE])), first)
    assert len(decoded) == 2

    soundfile.write(path, NOISE[::-1] / 5, SR)
    waveform[:] = NOISE[::-1]
    clips = [path, waveform, (waveform, SR // 2)]
    for options in {}, {"top_db": 40}, {"hop_ms": 12}, {"stride": (1, 1)}:
        stored = MelPatches(SR, **options).fit_transform(clips)
        fresh = MelPatches(SR, cache=False, **options).fit_transform(clips)
        for actual, expected in zip(stored, fresh, strict=True):
            assert_array_equal(actual, expected)


def test_a_lone_clip_is_not_stored(decoded):
    patches = MelPatches(SR).fit([NOISE])
    assert_array_equal(patches.transform([NOISE])[0], patches.transform([NOISE])[0])
    assert len(decoded) == 2


def test_the_store_forgets_the_least_recently_used():
    store, computed = SpectrogramStore(25_000), []
    for key in "abacab":
        store.get(key, lambda key=key: computed.append(key) or [np.empty(10_000, np.uint8)])
    assert computed == list("abcb")


STEADY = np.random.default_rng(1).normal(size=SR).astype(np.float32)


def patches_of(*clips, **options):
    return list(MelPatches(SR, cache=False, **options).fit_transform(clips))


@given(
    offset=st.floats(-3, 3),
    margins=st.tuples(st.integers(0, SR), st.integers(0, SR)),
    place=st.integers(500, SR - 500),
    gap=st.just(0) | st.integers(SR // 100, SR // 2),
)
def test_an_offset_hiss_and_a_dropout_change_no_patch(offset, margins, place, gap):
    sound = np.r_[3, STEADY, 3]  # Its ends stand out from any hiss.
    before, after = (STEADY[:n] * np.abs(sound).max() / 1000 for n in margins)
    changed = (
        np.r_[before, np.insert(sound + offset, place, np.zeros(gap)) - offset, after] + offset
    )
    assert_allclose(*patches_of(changed, sound), atol=0.05)


def test_a_dropout_is_found_after_resampling():
    wide = np.random.default_rng(0).normal(size=44_100)
    broken, whole = patches_of((np.insert(wide, 20_000, np.zeros(11_025)), 44_100), (wide, 44_100))
    assert abs(len(broken) - len(whole)) <= 1
    assert broken.mean(axis=2).min() > whole.mean(axis=2).min() - 5


@pytest.mark.parametrize("sr", [8000, 44_100])
def test_an_offset_leaves_no_click_when_it_is_resampled(sr):
    sound = np.r_[STEADY[:4000], np.zeros(sr)]
    assert_allclose(*patches_of((sound + 5, sr), (sound[:4300], sr)), atol=0.5)


def test_regular_pauses_are_kept():
    beeps = STEADY * (np.arange(SR) % 4500 < 2500)
    assert len(patches_of(beeps)[0]) == len(patches_of(STEADY)[0])


@pytest.mark.parametrize("clip", [np.full(SR, 0.3), (np.full(44_100, -0.3), 44_100)])
@pytest.mark.parametrize("trim_db", [45, None])
def test_a_constant_is_silence(clip, trim_db):
    assert not patches_of(clip, trim_db=trim_db)[0].any()


def test_a_click_silences_nothing():
    faint = STEADY * 1e-5
    clicked, plain = patches_of(np.r_[faint[:9000], 1, faint[9001:]], faint)
    assert clicked.shape == plain.shape
    assert np.abs(clicked[:10] - plain[:10]).mean() < 6


def test_equalizing_removes_a_colour():
    coloured = scipy.signal.lfilter([1], [1, -0.7], STEADY)
    for equalize, alike in (0, False), (1, True):
        first, second = patches_of(coloured, STEADY, equalize=equalize, trim_db=None)
        assert (np.abs(first - second).mean() < 0.3) == alike


def test_a_long_clip_is_its_passages(monkeypatch):
    monkeypatch.setattr(_base, "_PASSAGE_SECONDS", 2)
    waveform = np.r_[STEADY, STEADY, STEADY / 1e4, STEADY / 1e4, STEADY[:5000]]
    frames = MelPatches(SR).fit_transform([waveform])
    expected = patches_of(waveform[: 2 * SR], waveform[2 * SR :])
    for actual, values in zip(frames.blocks(0), expected, strict=True):
        assert_array_equal(actual, values)
    assert_array_equal(frames[0], np.concatenate(expected))


def test_spans_are_stored_apart(decoded):
    spans = [Span(STEADY, 0, 0.5), Span(STEADY, 0.5, 1)]
    for _ in range(2):
        stored = list(MelPatches(SR).fit_transform(spans))
    assert len(decoded) == 2
    assert_array_equal(stored, patches_of(*np.split(STEADY, 2)))


@given(exponent=st.integers(-20, 20))
def test_packing_keeps_levels(exponent):
    power = np.r_[0, np.geomspace(1e-15, 1, 999)].astype(np.float32)
    assert_allclose(unpack(pack(power * np.float32(10.0**exponent))), power, rtol=6e-4)


def test_a_fitted_transformer_needs_no_librosa(monkeypatch):
    fitted = pickle.loads(pickle.dumps(MelPatches(SR, cache=False).fit([STEADY])))
    expected = patches_of(STEADY)[0]
    monkeypatch.setattr(_mel, "import_librosa", None)
    assert_array_equal(fitted.transform([STEADY])[0], expected)


def test_a_module_that_caches_kernels_imports_with_no_folder_to_write(tmp_path, monkeypatch):
    (tmp_path / "probe.py").write_text("import numba\none = numba.njit(cache=True)(lambda: 1)\n")
    monkeypatch.setattr(librosa, "__path__", [*librosa.__path__, str(tmp_path)])
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    # This leaves numba the places that it has when the install and the home are read-only.
    usable = [c for c in CacheImpl._locator_classes if "UserProvided" in c.__name__]
    monkeypatch.setattr(CacheImpl, "_locator_classes", usable)
    with pytest.raises(RuntimeError, match="cannot cache"):
        importlib.import_module("librosa.probe")
    assert import_librosa("probe").one.py_func() == 1
    assert numba.config.CACHE_DIR == ""
