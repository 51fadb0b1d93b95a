import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_sparseaudio import epsilon_sparsity, snr


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_snr_is_the_ratio_of_norms_at_any_level(scale):
    X, noise = np.random.default_rng(0).normal(size=(2, 9, 50))
    expected = 10 * np.log10((X**2).sum(axis=1) / (noise**2).sum(axis=1))
    assert_allclose(snr(X * scale, (X + noise) * scale), expected, atol=1e-9)
    assert snr(X[0], X[0] + noise[0]) == pytest.approx(expected[0])


def test_snr_of_exact_copies_and_of_silence():
    X, X_hat = [[1, 2], [1, 2], [0, 0], [0, 0]], [[1, 2], [0, 0], [0, 0], [1, 0]]
    assert_array_equal(snr(X, X_hat), [np.inf, 0, 0, -np.inf])


def test_snr_does_not_wrap_integers():
    assert snr(np.int16([30000]), np.int16([-30000])) == pytest.approx(-20 * np.log10(2))


def test_snr_refuses_other_shapes_and_nan():
    with pytest.raises(ValueError, match="shape"):
        snr(np.ones((2, 3)), np.ones((1, 3)))
    with pytest.raises(ValueError, match="X_hat contains NaN"):
        snr([1.0], [np.nan])


@pytest.mark.parametrize(("fraction", "count"), [(0, 4), (0.25, 3), (0.5, 2), (0.51, 1), (1, 1)])
def test_epsilon_sparsity_counts_within_each_row(fraction, count):
    code = np.array([-8, 4, 0, -2, 1])
    assert_array_equal(epsilon_sparsity([code, 1e-9 * code, 0 * code], fraction), [count, count, 0])
    assert epsilon_sparsity(code, fraction) == count


def test_epsilon_sparsity_refuses_a_percentage():
    with pytest.raises(ValueError, match="fraction"):
        epsilon_sparsity([[1.0]], 20)
