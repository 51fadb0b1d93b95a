"""Statistics of codes over time, gathered block by block."""

from functools import cache

import numpy as np

from ..._kernels.jit import plain
from ..._kernels.pooling import (
    N_LAGS,
    N_RHYTHMS,
    RHYTHM,
    accumulate,
    add_autocorrelation,
    summarize,
)

STATISTICS = ("mean", "std", "max", "rhythm")


class Pool:
    """Running statistics of a clip's codes, in memory that does not grow with its length.

    They are taken of the activity of each atom in each frequency region: the mean of its positive
    weights there and, with signed codes, that of its negative weights.
    """

    def __init__(
        self, statistics: tuple[str, ...], n_positions: int, n_regions: int, *, signed: bool
    ) -> None:
        self._kinds, self._n_signs = kinds_of(statistics), 1 + signed
        self._bounds, self._rhythm = region_bounds(n_positions, n_regions), "rhythm" in statistics
        self._count = np.zeros(1)
        self._products = np.zeros((1, len(self._bounds) - 1, N_LAGS))
        self._moments: np.ndarray = np.empty(0)  # The first codes give their shape.
        self._recent: np.ndarray = self._moments

    def add(self, codes: np.ndarray, weights: np.ndarray) -> None:
        """Take the next times x positions x atoms, and a weight of at most 1 for each time.

        Only the rhythm counts times whose weight is 0.
        """
        (n_times, _, n_atoms), products = codes.shape, self._products[0]
        if not self._moments.size:
            self._moments = np.zeros((1, 3, len(products), 2, n_atoms))
        net = np.empty((len(products), n_times, n_atoms), codes.dtype)
        self._count[0] += accumulate(plain(codes), self._bounds, weights, self._moments[0], net)
        if self._rhythm:
            if self._recent.size:  # Its pairs with the new times count; its own already have.
                self._recent = plain(self._recent[:, -N_LAGS:])
                add_autocorrelation(self._recent, -1.0, products)
                net = plain(np.concatenate([self._recent, net], axis=1))
            add_autocorrelation(net, 1.0, products)
            self._recent = net

    def result(self) -> np.ndarray:
        """Return the features, statistic by statistic."""
        return summarize(self._moments, self._count, self._products, self._kinds, self._n_signs)[0]

    def sizes(self) -> list[int]:
        """Return how many features each statistic has."""
        _, _, n_regions, _, n_atoms = self._moments.shape
        return [
            n_regions * (N_RHYTHMS if kind == RHYTHM else self._n_signs * n_atoms)
            for kind in self._kinds
        ]


@cache
def kinds_of(statistics: tuple[str, ...]) -> np.ndarray:
    """Return the numbers by which the kernels know these statistics."""
    return np.array([STATISTICS.index(name) for name in statistics])


@cache
def region_bounds(n_positions: int, n_regions: int) -> np.ndarray:
    """Return the position at which each frequency region starts, and the end of the last."""
    n_regions = min(n_regions, n_positions)
    return np.array([int(r * n_positions / n_regions + 0.5) for r in range(n_regions + 1)])
