"""How far windows are from normal sound: what two kinds of dictionary leave unexplained."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg

from ._features import Description, Part

_MAX_SPECTRA, _BLOCKS_PER_SPECTRUM, _MAX_BLOCKS = 16, 24, 2048
_RESOLUTION_DB = 0.2  # Smaller differences in a band mean nothing, however steady it is.
_GAMMA, _RIDGE = 0.3, 0.03
_LEAST_DISTANCE = 0.05


def _squared_distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    energies = np.vecdot(rows, rows)[..., np.newaxis] + np.vecdot(others, others)
    return np.maximum(energies - 2 * (rows @ others.T), 0)


class Spectra:
    """A dictionary of spectra with their levels, and how normal sound scatters around them."""

    def __init__(self, atoms: np.ndarray, scatter: np.ndarray) -> None:
        self.atoms = atoms  #: Atoms x bands, in decibels.
        self.scatter = scatter  #: Bands x bands: the covariance of what the nearest atom leaves.

    @classmethod
    def learn(cls, blocks: np.ndarray, random: Any) -> "Spectra":
        """Cluster blocks x bands. `KMeansDictionary` would ignore their level."""
        from scipy.cluster.vq import kmeans, vq
        from sklearn.cluster import kmeans_plusplus

        blocks = blocks[random.permutation(len(blocks))[:_MAX_BLOCKS]].astype(np.float64)
        n_atoms = min(_MAX_SPECTRA, 1 + len(blocks) // _BLOCKS_PER_SPECTRUM)
        seeds = kmeans_plusplus(blocks, n_atoms, random_state=random, n_local_trials=2)[0]
        atoms = kmeans(blocks, seeds, thresh=0.05)[0]
        residuals = blocks - atoms[vq(blocks, atoms)[0]]
        scatter = residuals.T @ residuals / len(blocks)
        shrinkage = 0.05 + 0.95 * len(scatter) / (len(scatter) + len(blocks))
        variances = shrinkage * np.diag(scatter) + _RESOLUTION_DB**2
        return cls(atoms, (1 - shrinkage) * scatter + np.diag(variances))

    def residuals(self, blocks: np.ndarray) -> np.ndarray:
        """Return what the nearest atom leaves of blocks, which may hold only the lower bands."""
        atoms = self.atoms[:, : blocks.shape[-1]]
        return blocks - atoms[_squared_distances(blocks, atoms).argmin(axis=-1)]

    def distances(self, residuals: np.ndarray) -> np.ndarray:
        """Return squared Mahalanobis distances per band. Bands that are absent add nothing."""
        n = residuals.shape[-1]
        whitened = residuals.reshape(-1, n) @ self._whitening[:n, :n]
        return np.vecdot(whitened, whitened).reshape(residuals.shape[:-1]) / len(self.scatter)

    @cached_property
    def _whitening(self) -> np.ndarray:
        """It is triangular, so its leading block serves for the lower bands."""
        return scipy.linalg.lapack.dtrtri(scipy.linalg.cholesky(self.scatter))[0]


class Exemplars:
    """A dictionary whose atoms are normal windows, coded by ridge regression in a Gaussian kernel.

    The distance is minus the logarithm of the share of a window that its code explains. Far from
    all atoms it grows with the squared distance to the nearest, so it never saturates.
    """

    def __init__(self, rows: np.ndarray, parts: list[Part]) -> None:
        self._size = sum(part.size for part in parts)
        rows = rows[:, : self._size].astype(np.float64)
        variances = np.split(rows.var(axis=0), np.cumsum([part.size for part in parts])[:-1])
        total = sum(part.weight for part in parts)
        gains = [
            part.weight / total / part.size / (0.8 * v + 0.2 * v.mean() + part.resolution**2)
            for part, v in zip(parts, variances, strict=True)
        ]
        self._centre, self._gains = rows.mean(axis=0), np.sqrt(_GAMMA * np.concatenate(gains))
        self._atoms = (rows - self._centre) * self._gains
        gram = np.exp(-_squared_distances(self._atoms, self._atoms))
        self._inverse = np.linalg.inv(gram + _RIDGE * np.eye(len(gram)))

    def distances(self, rows: np.ndarray) -> np.ndarray:
        """Return a distance for each row."""
        points = (rows[:, : self._size] - self._centre) * self._gains
        squares = _squared_distances(points, self._atoms)
        nearest = squares.min(axis=1)
        likeness = np.exp(nearest[:, np.newaxis] - squares)
        return 2 * nearest - np.log(((likeness @ self._inverse) * likeness).sum(axis=1))


class Normal:
    """All that is known of normal sound."""

    def __init__(self, spectra: list[Spectra], exemplars: np.ndarray, parts: list[Part]) -> None:
        self._spectra = spectra
        self._exemplars = Exemplars(exemplars, parts), Exemplars(exemplars, parts[:1])

    def distances(self, description: Description, n_bands: int | None = None) -> np.ndarray:
        """Return windows x views of log distances: texture, rhythm, moments and seconds.

        Audio that holds only the first `n_bands` has no texture or rhythm to compare.
        """
        (brief, long), blocks = self._spectra, [b[..., :n_bands] for b in description.blocks]
        moments = brief.distances(brief.residuals(blocks[0]))
        # A faint new sound can only raise a band, while a machine's own drift goes both ways. So
        # the most sensitive view heeds only rises, and leaves what is missing to the others.
        seconds = long.distances(np.maximum(long.residuals(blocks[1]), 0))
        whole = [view.distances(description.texture) for view in self._exemplars]
        distances = np.column_stack([*whole, moments.max(axis=1), seconds.mean(axis=1)])
        if n_bands is not None:
            distances[:, :2] = 0
        return np.log(distances + _LEAST_DISTANCE)
