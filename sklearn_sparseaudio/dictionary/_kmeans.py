"""Spherical k-means, and the dictionary of its centres."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_random_state

from ..utils import (
    audible,
    check_atom_count,
    check_integer,
    check_real,
    unit_rows,
    validate_frames,
    with_progress,
)
from ._base import BaseDictionary, warn_capped

# Seeds are drawn from a sample of this many rows for each cluster.
_SAMPLE_PER_CLUSTER = 32
# Rows whose cosine is closer to 1 than this are, in float32, the same direction.
_SAME = 2e-6
_BLOCK_ROWS = 1024
_FINALISTS = 64


def spherical_kmeans(
    rows: np.ndarray,
    n_clusters: int,
    *,
    random_state: Any,
    max_iter: int = 20,
    tol: float = 1e-3,
    ignore_sign: bool = False,
    farthest_first: bool = False,
    progress: str | None = None,
) -> tuple[np.ndarray, int]:
    """Cluster float32 unit rows by cosine; return the unit centres and the iterations run.

    There are fewer than `n_clusters` centres if the rows have fewer directions. With
    `ignore_sign`, a row and its negative count as the same.
    """
    centres = _seed(rows, n_clusters, check_random_state(random_state), ignore_sign, farthest_first)
    labels = np.empty(len(rows), np.intp)
    cosines = np.empty(len(rows), np.float32)
    n_iter, previous = 0, -np.inf
    for _ in with_progress(range(max_iter), max_iter, progress):
        n_iter += 1
        for start in range(0, len(rows), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            products = rows[block] @ centres.T
            labels[block] = (np.abs(products) if ignore_sign else products).argmax(axis=1)
            cosines[block] = products[np.arange(len(products)), labels[block]]
        signs = np.sign(cosines) if ignore_sign else np.ones_like(cosines)
        members = sparse.csc_array(
            (signs, labels, np.arange(len(rows) + 1)), shape=(len(centres), len(rows))
        )
        sums = members @ rows
        filled = sums.any(axis=1)
        centres[filled] = unit_rows(sums[filled])
        fit = np.mean(signs * cosines, dtype=np.float64)
        if fit - previous <= tol * abs(fit):
            break
        previous = fit
    return centres, n_iter


def _seed(
    rows: np.ndarray,
    n_clusters: int,
    random: np.random.RandomState,
    ignore_sign: bool,
    farthest_first: bool,
) -> np.ndarray:
    """Choose distinct rows by greedy k-means++, or each as far as can be from those before it."""
    order = random.permutation(len(rows))
    size = _SAMPLE_PER_CLUSTER * n_clusters
    seeds: list[np.ndarray] = []

    def distances(sample: np.ndarray, others: np.ndarray) -> np.ndarray:
        cosines = others @ sample.T
        gaps = 1 - (np.abs(cosines) if ignore_sign else cosines)
        return np.where(gaps > _SAME, gaps, 0)

    # One sample is enough, unless it is made of a few rows that are repeated many times.
    for start in range(0, len(rows), size):
        sample = rows[order[start : start + size]]
        if not seeds:
            seeds.append(sample[0])
        nearest = distances(sample, np.array(seeds)).min(axis=0)
        while (room := n_clusters - len(seeds)) and nearest.any():
            if farthest_first:
                chosen = _farthest(nearest, sample, distances, room)
                nearest = np.minimum(distances(sample, sample[chosen]).min(axis=0), nearest)
            else:
                odds = np.cumsum(nearest, dtype=np.float64)
                candidates = odds.searchsorted(random.uniform(0, odds[-1], 6), side="right")
                outcomes = np.minimum(distances(sample, sample[candidates]), nearest)
                best = outcomes.sum(axis=1).argmin()
                chosen, nearest = candidates[[best]], outcomes[best]
            seeds.extend(sample[chosen])
            nearest[chosen] = 0
        if len(seeds) == n_clusters:
            break
    return np.array(seeds)


def _farthest(nearest: np.ndarray, rows: np.ndarray, distances: Any, room: int) -> np.ndarray:
    """Return the next few rows that are each the farthest from the seeds and from those before it.

    Distances only fall, so the farthest few can be taken while they stay ahead of all the others.
    """
    ranked = np.argpartition(-nearest, min(_FINALISTS, len(rows) - 1))
    finalists, others = np.sort(ranked[:_FINALISTS]), nearest[ranked[_FINALISTS:]].max(initial=0)
    own, among = nearest[finalists], distances(rows[finalists], rows[finalists])
    chosen: list[np.intp] = []
    while len(chosen) < room and (own[best := own.argmax()] > others or not chosen):
        chosen.append(finalists[best])
        own = np.minimum(own, among[best])
        own[best] = 0
    return np.array(chosen)


class KMeansDictionary(BaseDictionary):
    """Atoms that are the centres of clusters of rows, found by spherical k-means.

    Only the direction of a row counts, not its level, and silent rows are left out. It suits
    whitened patches of a spectrogram, and is quick on many thousands of them.

    Parameters
    ----------
    n_atoms : int, default=256
        The number of clusters. It is capped, with a warning, at the number of distinct rows.
    max_iter : int, default=20
        The most iterations of Lloyd's algorithm.
    tol : float, default=1e-3
        Stop once an iteration raises the mean cosine between the rows and their centres by less
        than this share.
    random_state : int, RandomState instance or None, default=None
        Seeds the k-means++ start.
    verbose : int, default=0
        If positive, show a progress bar.

    Attributes
    ----------
    components_ : ndarray of shape (n_atoms, n_features)
        The atoms, of unit length.
    n_iter_ : int
        The iterations that were run.
    n_features_in_ : int
        The number of values in a row.

    References
    ----------
    .. [1] I. S. Dhillon and D. S. Modha, "Concept decompositions for large sparse text data using
       clustering", Machine Learning 42, 2001. https://doi.org/10.1023/A:1007612920971

    Examples
    --------
    >>> from sklearn_sparseaudio import KMeansDictionary
    >>> X = [[1.0, 0.0], [5.0, 0.0], [0.0, 2.0], [0.0, 0.0]]
    >>> sorted(KMeansDictionary(2, random_state=0).fit(X).components_.tolist())
    [[0.0, 1.0], [1.0, 0.0]]
    """

    n_iter_: int

    def __init__(
        self,
        n_atoms: int = 256,
        *,
        max_iter: int = 20,
        tol: float = 1e-3,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_atoms = n_atoms
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Cluster the rows.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Frames or patches.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted dictionary.
        """
        check_integer(self.n_atoms, "n_atoms")
        check_atom_count(self.n_atoms)
        check_integer(self.max_iter, "max_iter")
        check_real(self.tol, "tol")
        rows = unit_rows(audible(validate_frames(self, X, reset=True)))
        centres, self.n_iter_ = spherical_kmeans(
            np.ascontiguousarray(rows, np.float32),
            self.n_atoms,
            random_state=self.random_state,
            max_iter=self.max_iter,
            tol=self.tol,
            progress="Clustering" if self.verbose else None,
        )
        if len(centres) < self.n_atoms:
            warn_capped(self.n_atoms, len(centres))
        self.components_ = unit_rows(centres.astype(rows.dtype))
        return self
