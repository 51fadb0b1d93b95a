"""Statistics of codes over time, gathered block by block."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import as_strided

STATISTICS = ("mean", "std", "max", "rhythm")

# The rhythm statistic has one value for each range of lags that starts here.
_LAG_STARTS = np.array([1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 36, 48])
_N_LAGS = 64


@lru_cache(maxsize=64)
def _region_means(n_positions: int, n_regions: int, dtype: np.dtype) -> np.ndarray:
    """Return the matrix that averages neighbouring positions into regions."""
    regions = ((np.arange(n_positions) + 0.5) * n_regions / n_positions).astype(int)
    members = regions == np.arange(n_regions)[:, np.newaxis]
    return (members / members.sum(axis=1, keepdims=True)).astype(dtype)


class Pool:
    """Running statistics of a clip's codes, in memory that does not grow with its length.

    They are taken of the activity of each atom in each frequency region: the mean of its positive
    weights there and, with signed codes, that of its negative weights.
    """

    def __init__(self, statistics: tuple[str, ...], n_regions: int, *, signed: bool) -> None:
        self._statistics, self._n_regions, self._signed = statistics, n_regions, signed
        self._count = 0
        self._recent: np.ndarray | None = None
        self._mean = self._squares = self._max = self._products = np.zeros(())

    def add(self, codes: np.ndarray, sounding: np.ndarray) -> None:
        """Take the next times x positions x atoms. Only the rhythm counts times that are silent."""
        net = self._by_region(codes)
        activity = self._by_region(np.abs(codes))
        if self._signed:
            activity = np.concatenate([activity + net, activity - net], axis=2)
            np.abs(activity, out=activity)  # Rounding must not leave any below zero.
            activity *= 0.5
        if "rhythm" in self._statistics:
            self._add_rhythm(net)
        self._add_moments(activity, sounding)

    def _by_region(self, codes: np.ndarray) -> np.ndarray:
        if codes.shape[1] <= self._n_regions:
            return codes
        return _region_means(codes.shape[1], self._n_regions, codes.dtype) @ codes

    def _add_moments(self, activity: np.ndarray, sounding: np.ndarray) -> None:
        if not sounding.all():
            activity = activity[sounding]
        if not len(activity):
            return
        mean = activity.mean(axis=0)
        deviations = activity - mean
        shift, total = mean - self._mean, self._count + len(activity)
        self._squares = self._squares + np.einsum("tru,tru->ru", deviations, deviations)
        self._squares = self._squares + shift**2 * (self._count * len(activity) / total)
        self._mean = self._mean + shift * (len(activity) / total)
        self._max = np.maximum(self._max, activity.max(axis=0))
        self._count = total

    def _add_rhythm(self, activity: np.ndarray) -> None:
        """Add the inner product of each change in activity with the changes before it."""
        n_old = 0
        if self._recent is not None:
            n_old = len(self._recent) - 1
            activity = np.concatenate([self._recent, activity])
        self._recent = activity[-_N_LAGS:]
        changes = np.diff(activity, axis=0).swapaxes(0, 1)
        n_regions, n_changes, _ = changes.shape
        products = np.zeros((n_regions, _N_LAGS))
        for start in range(n_old, n_changes, _N_LAGS):
            stop, first = min(start + _N_LAGS, n_changes), max(0, start - _N_LAGS + 1)
            # Row i holds change start + i against all from start - _N_LAGS + 1 on, so that the
            # diagonals are the lags, longest first.
            gram = np.zeros((n_regions, stop - start, stop - start + _N_LAGS - 1), changes.dtype)
            gram[:, :, first - stop :] = changes[:, start:stop] @ changes[:, first:stop].mT
            region, row, column = gram.strides
            shape = (n_regions, stop - start, _N_LAGS)
            products += as_strided(gram, shape, (region, row + column, column)).sum(axis=1)[:, ::-1]
        self._products = self._products + products

    def result(self) -> list[np.ndarray]:
        """Return a vector for each statistic."""
        # Square roots even out the spread of units that are often and seldom active.
        values = {
            "mean": np.sqrt(self._mean),
            "std": (self._squares / max(self._count, 1)) ** 0.25,
            "max": np.sqrt(self._max),
        }
        if "rhythm" in self._statistics:
            energy = self._products[:, :1]
            correlations = self._products / np.where(energy > 0, energy, 1)
            values["rhythm"] = np.maximum.reduceat(correlations, _LAG_STARTS, axis=1)
        return [values[name].ravel() for name in self._statistics]
