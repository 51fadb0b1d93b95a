"""Statistics of codes over time, gathered block by block."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

STATISTICS = ("mean", "std", "max", "rhythm")

# The rhythm statistic has one value for each range of lags that starts here.
_LAG_STARTS = np.array([1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 36, 48])
_N_LAGS = 64


def region_activity(codes: np.ndarray, n_regions: int, *, signed: bool) -> np.ndarray:
    """Turn times x positions x atoms into times x regions x units.

    A unit is the mean size of an atom's weight within a region. With signed codes each atom has
    two units, for its positive and its negative weights.
    """
    n_times, n_positions, n_atoms = codes.shape
    n_regions = min(n_regions, n_positions)
    regions = ((np.arange(n_positions) + 0.5) * n_regions / n_positions).astype(int)
    members = regions == np.arange(n_regions)[:, np.newaxis]
    average = (members / members.sum(axis=1, keepdims=True)).astype(codes.dtype)
    parts = (np.maximum, np.minimum) if signed else (np.maximum,)
    activity = np.empty((n_times, n_regions, len(parts), n_atoms), codes.dtype)
    for index, (part, sign) in enumerate(zip(parts, (1, -1), strict=False)):
        if n_positions == 1:
            np.multiply(part(codes, 0), sign, out=activity[:, :, index])
        else:
            np.matmul(sign * average, part(codes, 0), out=activity[:, :, index])
    return activity.reshape(n_times, n_regions, -1)


class Pool:
    """Running statistics of a clip's activity, in memory that does not grow with its length."""

    def __init__(self, statistics: tuple[str, ...]) -> None:
        self._statistics = statistics
        self._count = 0
        self._recent: np.ndarray | None = None
        self._mean = self._squares = self._max = self._products = np.zeros(())

    def add(self, activity: np.ndarray, sounding: np.ndarray) -> None:
        """Take the next times x regions x units. Only the rhythm counts times that are silent."""
        if "rhythm" in self._statistics:
            self._add_rhythm(activity)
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
