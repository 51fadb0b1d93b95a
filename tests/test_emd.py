import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import CubicSpline
from scipy.signal import chirp, find_peaks

from sklearn_sparseaudio import emd

T = np.arange(1024)
MIDDLE = slice(150, -150)
SIGNALS = {
    "two tones": (np.sin(0.5 * T), 0.8 * np.sin(0.06 * T + 1)),
    "chirp and tone": (chirp(T, 0.04, T[-1], 0.1), np.sin(0.03 * T)),
    "chirp and ramp": (chirp(T, 0.02, T[-1], 0.08), T / 300),
}


def envelopes(signal):
    """Splines through the maxima and through the minima, with the places of both."""
    peaks = find_peaks(signal)[0], find_peaks(-signal)[0]
    return [CubicSpline(p, signal[p])(np.arange(len(signal))) for p in peaks], peaks


def relative_error(actual, expected):
    return np.linalg.norm((actual - expected)[MIDDLE]) / np.linalg.norm(expected[MIDDLE])


@pytest.mark.parametrize("name", SIGNALS)
def test_separates_known_parts(name):
    fast, slow = SIGNALS[name]
    imf, trend = emd([fast + slow], n_imfs=1)[0]
    assert relative_error(imf, fast) < 0.02
    assert relative_error(trend, slow) < 0.02


@pytest.mark.parametrize("name", SIGNALS)
def test_agrees_with_pyemd_away_from_the_ends(name):
    signal = sum(SIGNALS[name])
    theirs = pytest.importorskip("PyEMD").EMD().emd(signal, max_imf=4)
    ours = emd([signal])[0]
    assert relative_error(ours[0], theirs[0]) < 0.02
    if "tone" in name:
        assert relative_error(ours[1], theirs[1]) < 0.05


def test_one_pass_subtracts_the_mean_of_scipys_splines():
    signal = np.random.default_rng(0).normal(size=len(T))
    (upper, lower), _ = envelopes(signal)
    imf = emd([signal], n_imfs=1, tol=0, max_iter=1)[0, 0]
    assert_allclose(imf[MIDDLE], (signal - (upper + lower) / 2)[MIDDLE], atol=1e-10)


def test_imfs_meet_both_conditions():
    modes = emd(np.random.default_rng(0).normal(size=(20, len(T))))
    for imfs in modes[:, :-1]:
        counts = []
        for imf in imfs:
            (upper, lower), peaks = envelopes(imf)
            counts.append(sum(map(len, peaks)))
            assert abs(counts[-1] - np.count_nonzero(np.diff(imf < 0))) <= 1
            mean = (upper + lower)[MIDDLE] / 2
            assert np.linalg.norm(mean) < 0.06 * np.linalg.norm(imf)
        assert counts == sorted(counts, reverse=True)


@pytest.mark.parametrize("phase", np.linspace(0, 2 * np.pi, 7))
def test_a_tone_is_its_own_imf_up_to_the_ends(phase):
    tone = np.sin(0.2 * T[:256] + phase)
    assert_allclose(emd([tone])[0, 0], tone, atol=1e-12)


def test_both_ends_are_treated_alike():
    frames = np.random.default_rng(0).normal(size=(30, 200)).cumsum(axis=1)
    assert_allclose(emd(frames[:, ::-1])[..., ::-1], emd(frames), atol=1e-8)


@given(
    arrays(
        np.float64,
        st.tuples(st.integers(1, 3), st.integers(1, 200)),
        elements=st.floats(-1e6, 1e6) | st.sampled_from([-1.0, 0.0, 1.0]),
    ),
    st.integers(1, 8),
)
def test_modes_sum_to_any_frame(frames, n_imfs):
    modes = emd(frames, n_imfs=n_imfs)
    assert modes.shape == (len(frames), n_imfs + 1, frames.shape[1])
    assert_allclose(modes.sum(axis=1), frames, rtol=0, atol=1e-12 * np.abs(frames).max())


@pytest.mark.parametrize(
    "frame",
    [np.zeros(50), np.full(50, 3.0), T**2.0, T // 100 * 1.0, [1.0], [1.0, -1.0], [0.0, 1.0, 0.0]],
    ids=["silent", "constant", "monotonic", "stepped", "one sample", "two", "three"],
)
def test_a_frame_without_oscillation_is_all_trend(frame):
    modes = emd([frame])[0]
    assert not modes[:-1].any()
    assert_array_equal(modes[-1], frame)


@pytest.mark.parametrize("period", [20, 64, 200])
def test_a_plateau_is_one_extremum(period):
    clipped = np.clip(4 * np.sin(2 * np.pi * (T + 0.3) / period), -1, 1)
    modes = emd([clipped + 5])[0]
    assert_allclose(modes[0, MIDDLE], clipped[MIDDLE], atol=0.01)


@pytest.mark.parametrize("scale", [1e-200, 1e-9, 1e9, 1e200])
def test_level_does_not_matter(scale):
    frames = np.random.default_rng(0).integers(-5, 5, size=(20, 256))
    assert_allclose(emd(frames * scale) / scale, emd(frames), atol=1e-9)


def test_storage_batches_and_workers_do_not_matter():
    frames = np.random.default_rng(0).normal(size=(2500, 256)).astype(np.float32)
    expected = emd(frames)
    assert expected.dtype == np.float32
    stored = np.asfortranarray(frames)
    stored.flags.writeable = False
    assert_array_equal(emd(stored, n_jobs=2), expected)
    assert_array_equal(emd(frames[700:701]), expected[700:701])


@pytest.mark.parametrize(
    ("frames", "options", "message"),
    [
        ([[0.0, np.nan]], {}, "NaN"),
        ([[0.0, np.inf]], {}, "infinity"),
        (np.ones(10), {}, "2D array"),
        (np.ones((1, 40_000)), {}, "Framer"),
        (np.ones((1, 9)), {"n_imfs": 0}, "n_imfs"),
        (np.ones((1, 9)), {"n_imfs": 10**9}, "limit"),
        (np.ones((1, 9)), {"tol": -1}, "tol"),
    ],
)
def test_bad_input(frames, options, message):
    with pytest.raises(ValueError, match=message):
        emd(frames, **options)
