"""Small compiled passes, against NumPy and SciPy."""

import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import correlate1d, uniform_filter1d
from scipy.special import kl_div

from sklearn_sparseaudio._kernels.iht import _list_best, _workspaces
from sklearn_sparseaudio._kernels.parts import parts_of, smoothed_rows
from sklearn_sparseaudio._kernels.patches import cut_clip
from sklearn_sparseaudio._kernels.samples import flat_runs, quiet_mean, ranges
from sklearn_sparseaudio._kernels.smoothing import smoothing_errors
from sklearn_sparseaudio._kernels.spectrogram import shift_bands
from sklearn_sparseaudio._kernels.tiles import Projection
from sklearn_sparseaudio._kernels.windows import CUT, SILENT, WHOLE, centre_windows

SEEDS = st.integers(0, 999)


@given(shape=st.tuples(*[st.integers(1, n) for n in (9, 3, 20, 70)]), soft=st.booleans())
def test_a_projection_is_a_matrix_product_in_any_batch(shape, soft):
    random = np.random.default_rng(shape)
    frames = random.normal(size=shape[:3]).astype(np.float32)
    matrix, mean = random.normal(size=shape[2:]), random.normal(size=shape[2])
    expected = (frames - mean) @ matrix
    if soft:
        expected /= np.sqrt(np.mean(expected**2, axis=2, keepdims=True) + 0.5)
    project = Projection.of(matrix, np.float32, mean, 0.5 * soft)
    assert_allclose(project(frames), expected, atol=1e-4)
    assert_array_equal(project(frames[-1:].copy()), project(frames)[-1:])


@given(seed=SEEDS, height=st.integers(1, 40))
def test_strips_hold_decibels_over_the_whole_range(seed, height):
    power = 10 ** np.random.default_rng(seed).uniform(-25, 0, (5, 40)).astype(np.float32)
    strips, _ = cut_clip(power, np.ones(40, np.float32), 1, (2, height), (1, 3), 0.0, 1e-20)
    image = np.maximum(10 * np.log10(power.astype(float) / power.max()) + 200, 0)
    expected = sliding_window_view(image, height, axis=1)[:, ::3].transpose(1, 0, 2)
    assert_allclose(strips, expected, atol=5e-5)


@given(seed=SEEDS, n_bins=st.integers(1, 90), kl=st.booleans(), level=st.integers(-30, 30))
def test_smoothing_errors_at_any_level(seed, n_bins, kl, level):
    random = np.random.default_rng(seed)
    frames = random.exponential(size=(3, n_bins)) * (random.random((3, n_bins)) < 0.8)
    frames[0], frames[1:, 0] = 0, 1
    y, v = frames[1:], uniform_filter1d(frames[1:], 61, axis=1).clip(0)
    errors, sizes = (kl_div(y, v), y) if kl else ((y - v) ** 2, y**2)
    found = smoothing_errors((frames * 10.0**level).astype(np.float32), 30, kl)
    assert_allclose(found, np.r_[0, errors.sum(axis=1) / sizes.sum(axis=1)], rtol=1e-4, atol=1e-6)


@given(seed=SEEDS, ratio=st.floats(0.25, 4))
def test_shifted_bands_come_from_the_nearest_centre(seed, ratio):
    random = np.random.default_rng(seed)
    centres, power = random.exponential(size=20).cumsum(), random.random((2, 20), np.float32)
    nearest = np.abs(centres[:, np.newaxis] / ratio - centres).argmin(axis=1)
    assert_array_equal(shift_bands(power, centres, ratio), power[:, nearest])


@given(seed=SEEDS, offset=st.sampled_from([0, 0.1, 3]))
def test_windows_lose_the_median_offset_if_it_stands_out(seed, offset):
    samples = np.random.default_rng(seed).normal(offset, 1, 640).astype(np.float32)
    samples[200:280] = 0
    windows = sliding_window_view(samples, 64)[::16]
    kinds, out = np.empty(len(windows), np.int8), np.empty(windows.shape, np.float32)
    n = centre_windows(samples, 16, np.full((2, 7), np.nan), kinds, out)
    cut = ~windows[:, :8].any(axis=1) | ~windows[:, -8:].any(axis=1)
    assert_array_equal(kinds, np.select([~windows.any(axis=1), cut], [SILENT, CUT], WHOLE))
    heard = windows[windows.any(axis=1)].astype(float)
    for t, (window, found) in enumerate(zip(heard, out[:n], strict=True)):
        means = heard[max(0, t - 6) : t + 1].mean(axis=1)
        middle = np.quantile(means, 0.5, method="higher")
        doubt = 2 * np.quantile(np.abs(means - middle), 0.5, method="higher")
        doubt += window.std() / len(means) * (t < 6)
        assert_allclose(found, window - middle * (abs(middle) > doubt), atol=1e-5)


@numba.njit
def list_best(every, shortlist):
    return _list_best(every, True, 0.0, shortlist)


@given(seed=SEEDS, width=st.sampled_from([32, 96, 832, 16_384]))
def test_the_rough_shortlist_is_the_best_of_each_lanes_best_two(seed, width):
    growth, _ = _workspaces(width, 32)
    gains = np.zeros(width)
    gains[:2000] = 1.01 ** np.arange(min(width, 2000))
    np.random.default_rng(seed).shuffle(gains)
    growth.every.correlations[:], growth.every.outside[:] = np.sqrt(gains / 2), 0.5
    assert_allclose(list_best(growth.every, growth.shortlist), gains.max(), rtol=2**-9)
    finalists = np.sort(gains.reshape(-1, 16), axis=0)[-2:].ravel()
    assert_array_equal(gains[growth.shortlist.atoms[:16]], np.sort(finalists)[:-17:-1])


@given(seed=SEEDS, n=st.integers(1, 300), shortest=st.integers(2, 12))
def test_ranges_and_flat_runs_of_samples(seed, n, shortest):
    random = np.random.default_rng(seed)
    samples = random.normal(size=n).repeat(random.integers(1, 14, n))[:n].astype(np.float32)
    starts = np.sort(random.integers(n, size=9))
    highs, lows = (each.reduceat(samples, starts) for each in (np.maximum, np.minimum))
    assert_array_equal(ranges(samples, starts), highs.astype(float) - lows)
    edges = np.flatnonzero(np.diff(samples, prepend=np.inf, append=np.inf))
    runs = np.column_stack([edges[:-1], edges[1:]])[np.diff(edges) >= shortest]
    assert_array_equal(flat_runs(samples, shortest, 0.0), runs)


@given(seed=SEEDS, n=st.integers(20, 99))
def test_the_quiet_mean_trusts_steady_blocks(seed, n):
    random = np.random.default_rng(seed)
    samples, window = random.normal(3, np.linspace(0.1, 2, n)), random.random(20)
    blocks = samples[: n // 20 * 20].reshape(-1, 20)
    means = np.average(blocks, 1, window)
    expected = np.average(means, weights=1 / (((blocks.T - means) ** 2).sum(axis=0) + 0.1))
    assert_allclose(quiet_mean(np.float32(samples), np.float32(window), 0.1), expected, 1e-5)


@given(seed=SEEDS, n_rows=st.integers(1, 9), reach=st.integers(0, 12))
def test_sums_of_rows(seed, n_rows, reach):
    random = np.random.default_rng(seed)
    rows, weights = random.random((n_rows, 11), np.float32), random.random(2 * reach + 1, "f4")
    assert_allclose(smoothed_rows(rows, weights), correlate1d(rows, weights, axis=0), 1e-5)
    codes, cut = random.normal(size=(3, n_rows)).clip(0).astype(np.float32), reach % n_rows
    expected = [codes[:, part] @ rows[part] for part in (slice(cut), slice(cut, None))]
    assert_allclose(parts_of(codes, rows, np.array([0, cut, n_rows])), expected, 1e-5)
