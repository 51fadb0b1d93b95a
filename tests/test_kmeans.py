import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from sklearn_sparseaudio import KMeansDictionary
from sklearn_sparseaudio.dictionary._kmeans import _seed

RNG = np.random.default_rng(0)
CENTRES = normalize(RNG.normal(size=(12, 30)))
ROWS = np.repeat(CENTRES, 200, axis=0) + 0.03 * RNG.normal(size=(2400, 30))


def atoms(X, n_atoms, **options):
    return KMeansDictionary(n_atoms, random_state=0, **options).fit(X).components_


def test_finds_planted_directions_whatever_the_level_of_each_row():
    found = atoms(ROWS * np.geomspace(1e-9, 1e9, len(ROWS))[:, np.newaxis], 12)
    assert (CENTRES @ found.T).max(axis=1).min() > 0.999
    assert_allclose(found, atoms(ROWS, 12), atol=1e-6)


def test_fits_as_well_as_scikit_learn():
    X = normalize(np.random.default_rng(0).laplace(size=(3000, 16)))
    theirs = normalize(KMeans(40, random_state=0).fit(X).cluster_centers_)
    assert (X @ atoms(X, 40).T).max(axis=1).mean() > 0.99 * (X @ theirs.T).max(axis=1).mean()


def test_converged_atoms_are_the_means_of_their_rows():
    X = normalize(np.random.default_rng(0).normal(size=(300, 5)))
    found = atoms(X, 8, tol=0, max_iter=200)
    members = np.eye(8)[(X @ found.T).argmax(axis=1)]
    assert_allclose(found, normalize(members.T @ X), atol=1e-5)


def test_silent_rows_change_nothing():
    assert_array_equal(atoms(np.insert(ROWS, [0, 9, 9], 0, axis=0), 5), atoms(ROWS, 5))
    with pytest.raises(ValueError, match="silent"):
        atoms(np.zeros((9, 4)), 2)


def test_rare_rows_are_found_among_repeats_and_the_count_is_capped():
    X = np.vstack([np.tile(CENTRES[0], (5000, 1)), CENTRES[1:3]])
    with pytest.warns(UserWarning, match="n_atoms=5.*only 3") as caught:
        found = atoms(X, 5)
    assert len(caught) == 1
    assert_allclose((CENTRES[:3] @ found.T).max(axis=1), 1, atol=1e-6)


@pytest.mark.parametrize("n_rows", [40, 64, 65, 900])
def test_each_seed_is_the_farthest_from_those_before_it(n_rows):
    rows = np.random.default_rng(n_rows).normal(size=(n_rows, 5)).astype(np.float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    seeds = _seed(rows, 40, np.random.RandomState(0), ignore_sign=False, farthest_first=True)
    assert len(seeds) == 40
    for n in range(1, 40):
        farthest = cdist(rows, seeds[:n], "cosine").min(axis=1).argmax()
        np.testing.assert_array_equal(seeds[n], rows[farthest])
