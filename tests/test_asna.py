import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import kl_objective, relative_gap, scipy_kl_code
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator

from sklearn_sparseaudio import ASNACoder, CosineThresholdDictionary


def code(atoms, X, **params):
    return ASNACoder(atoms, **params).fit_transform(X)


def tones(frequencies, random):
    phases = 2 * np.pi * frequencies[:, None] * np.arange(512) + random.random(
        (len(frequencies), 1)
    )
    return np.abs(np.fft.rfft(np.sin(phases) * np.hanning(513)[:-1]))


@pytest.mark.parametrize("alpha", [0.0, 2.0])
def test_agrees_with_scipy(alpha):
    random = np.random.default_rng(0)
    atoms, X = random.random((12, 30)) ** 3, random.random((6, 30))
    expected = np.array([scipy_kl_code(y, atoms, alpha) for y in X])
    codes = code(atoms, X, alpha=alpha)
    assert_allclose(codes, expected, atol=2e-5)
    assert_array_equal(codes == 0, expected < 1e-9)
    assert (codes == 0).any()


@given(
    seed=st.integers(0, 2**31),
    n_atoms=st.integers(1, 90),
    n_bins=st.integers(1, 70),
    density=st.sampled_from([0.1, 0.5, 1.0]),
    decades=st.sampled_from([0.5, 4, 10]),
    alpha=st.sampled_from([0.0, 0.1]),
)
def test_gap_is_certified(seed, n_atoms, n_bins, density, decades, alpha):
    random = np.random.default_rng(seed)
    shape = (n_atoms + 20, n_bins)
    rows = 10 ** -random.uniform(0, decades, shape) * (random.random(shape) < density)
    rows[[0, n_atoms], 0] = 1
    atoms, X = rows[:n_atoms], rows[n_atoms:]
    codes = code(atoms, X, alpha=alpha)
    reachable = X[:, atoms.any(axis=0)].any(axis=1)
    assert codes.min() >= 0
    assert not codes[~reachable].any()
    assert relative_gap(X[reachable], codes[reachable], atoms, alpha).max() <= 1e-6


def test_small_tol_is_met(spectra):
    codes = code(spectra.X, spectra.X_test, tol=1e-12)
    assert relative_gap(spectra.X_test, codes, spectra.X).max() <= 1.1e-12


@pytest.mark.parametrize("kind", ["between bins", "on bins", "nearly equal"])
def test_pure_tones_converge(kind):
    random = np.random.default_rng(1)
    frequencies = {
        "between bins": random.uniform(0.01, 0.45, 200),
        "on bins": random.integers(5, 230, 200) / 512,
        "nearly equal": random.uniform(0.1, 0.101, 200),
    }[kind]
    atoms, X = np.split(tones(frequencies, random), [50])
    assert relative_gap(X, code(atoms, X), atoms).max() <= 1e-6


def test_duplicate_and_nearly_parallel_atoms_converge(spectra):
    noise = 1 + 1e-5 * np.random.default_rng(0).random(spectra.X.shape)
    atoms = np.vstack([spectra.X, spectra.X, spectra.X * noise])
    assert relative_gap(spectra.X_test, code(atoms, spectra.X_test), atoms).max() <= 1e-6


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_frame_equal_to_an_atom_uses_that_atom_alone(spectra, dtype):
    atoms = spectra.X.astype(dtype)
    assert_allclose(code(atoms, 3 * atoms), 3 * np.eye(len(atoms)), rtol=1e-6)


def test_frame_has_the_same_code_alone_and_in_a_batch(spectra):
    coder = ASNACoder(spectra.X).fit(spectra.X)
    alone = np.vstack([coder.transform(row[None]) for row in spectra.X_test])
    assert_array_equal(alone, coder.transform(spectra.X_test))


@pytest.mark.parametrize("density", [1, 0.05])
@pytest.mark.parametrize("faintness", [1e-5, 1e-9])
def test_faint_upper_bins_count_in_the_gap_and_tie_no_frame_to_others(faintness, density):
    random = np.random.default_rng(0)
    rows = random.random((90, 200)) ** 3
    rows[:, 60:] *= faintness * (random.random((90, 140)) < density)
    atoms, X = rows[:50], rows[50:]
    X[:, 60:] *= np.tile([0, 1, 10, 1e3, 1 / faintness], 8)[:, np.newaxis]
    coder = ASNACoder(atoms).fit(X)
    codes = coder.transform(X)
    assert relative_gap(X, codes, atoms).max() <= 1e-6
    assert_array_equal(np.vstack([coder.transform(row[None]) for row in X]), codes)


def test_max_iter_gives_the_best_code_so_far_and_one_warning(spectra):
    X = np.tile(spectra.X_test, (20, 1))
    objectives = []
    for max_iter in (1, 2, 3):
        coder = ASNACoder(spectra.X, max_iter=max_iter).fit(X)
        with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
            codes = coder.transform(X)
        assert len(caught) == 1
        objectives.append([kl_objective(X[i], codes[i], spectra.X) for i in range(60)])
    assert (np.diff(objectives, axis=0) < 1e-5).all()
    assert np.sum(objectives[2]) < np.sum(objectives[0])


def test_takes_atoms_from_other_estimators(spectra):
    coder = ASNACoder(NMF(4, init="random", tol=1e-2), random_state=0).fit(spectra.X)
    assert_array_equal(coder.components_, coder.dictionary_.components_)
    assert coder.dictionary_.random_state == 0
    frozen = ASNACoder(FrozenEstimator(coder.dictionary_)).fit(spectra.X_test)
    assert_array_equal(frozen.components_, coder.components_)


def test_score_is_the_mean_snr_of_sounding_frames(spectra):
    coder = ASNACoder(spectra.X).fit(spectra.X)
    X = spectra.X_test
    residual = X - coder.transform(X) @ spectra.X
    expected = np.mean(10 * np.log10((X**2).sum(axis=1) / (residual**2).sum(axis=1)))
    assert coder.score(np.vstack([X, 0 * X])) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("atoms", "X", "params", "message"),
    [
        ([[1, -1]], [[1, 1]], {}, "Negative values in the atoms.*IHTCoder"),
        ([[1, 1]], [[1, -1]], {}, "Negative values in data.*IHTCoder"),
        ([[1, np.nan]], [[1, 1]], {}, "dictionary contains NaN"),
        ([[1, 1]], [[1, np.inf]], {}, "infinity"),
        ([[1, 1, 1]], [[1, 1]], {}, "atoms have 3 values but the frames have 2"),
        ([[1, 1]], [[1, 1]], {"alpha": -1}, "alpha"),
        ([[1, 1]], [[1, 1]], {"max_iter": 1.5}, "max_iter"),
        (np.ones((16_385, 2)), [[1, 1]], {}, "limit of 16,384"),
        ([[1, 1]], np.ones((1, 32_769)), {}, "limit of 32,768"),
    ],
)
def test_bad_input_names_the_cause(atoms, X, params, message):
    with pytest.raises(ValueError, match=message):
        code(atoms, X, **params)


def test_working_memory_does_not_grow_with_the_frames(spectra):
    coder = ASNACoder(spectra.X[:30]).fit(spectra.X)
    extra = []
    for repeats in (100, 600):  # Both are cut into blocks of 1,000 frames.
        X = np.tile(spectra.X_test, (repeats, 1))
        tracemalloc.start()
        codes = coder.transform(X)
        extra.append(tracemalloc.get_traced_memory()[1] - codes.nbytes)
        tracemalloc.stop()
    assert extra[1] < 1.2 * extra[0]


def test_every_code_of_the_real_sources_is_certified(sources12):
    X, y = sources12
    dictionary = CosineThresholdDictionary(random_state=0).fit(X[::2], y[::2])
    for atoms in (dictionary.components_, *np.split(dictionary.components_, 12)):
        assert relative_gap(X, code(atoms, X), atoms).max() <= 1e-6


def test_an_explicit_number_of_steps_gives_the_same_codes_without_a_warning(spectra):
    with pytest.warns(ConvergenceWarning):
        expected = ASNACoder(spectra.X, max_iter=1).fit(spectra.X).transform(spectra.X_test)
    codes = ASNACoder(spectra.X).fit(spectra.X).encode_block(spectra.X_test, max_iter=1)
    assert_array_equal(codes, expected)
