"""Matrix products in tiles of four rows and two vectors, whose sums stay in registers.

Unlike BLAS, they read strided rows in place, and a row's result does not depend on its company.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from .jit import leaf, leaf_kernel
from .simd import lanes, load, padded_rows, splat, store, total


@leaf
def tile(factors: Any, rows: np.ndarray, first: int, terms: Any, column: int) -> Any:
    """Return two vectors, from `column`, of ``f[terms] @ rows[first:][terms]`` for four factors."""
    a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = splat(rows, 0.0)
    for i in range(np.uint64(terms[0]), np.uint64(terms[1])):
        at = first + np.int64(i)
        left, right = load(rows, (at, column)), load(rows, (at, column + lanes(rows)))
        factor = splat(rows, factors[0][i])
        a0, a1 = a0 + factor * left, a1 + factor * right
        factor = splat(rows, factors[1][i])
        b0, b1 = b0 + factor * left, b1 + factor * right
        factor = splat(rows, factors[2][i])
        c0, c1 = c0 + factor * left, c1 + factor * right
        factor = splat(rows, factors[3][i])
        d0, d1 = d0 + factor * left, d1 + factor * right
    return (a0, b0, c0, d0), (a1, b1, c1, d1)


class Projection(NamedTuple):
    """The map ``z = (frame - mean) @ matrix``, then ``z / sqrt(mean(z**2) + softness)`` if > 0."""

    table: np.ndarray  #: The padded matrix, and under it the image of a frame of zeros.
    width: int
    softness: float

    @classmethod
    def of(cls, matrix: np.ndarray, dtype: Any, mean: Any = None, softness: float = 0.0) -> Self:
        """Lay out a matrix of features x outputs for frames of `dtype`."""
        origin = np.zeros(matrix.shape[1]) if mean is None else -(mean.astype(float) @ matrix)
        return cls(padded_rows(np.vstack([matrix, origin]), dtype), matrix.shape[1], softness)

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """Map times x positions x features, in any layout, to times x positions x outputs."""
        out = np.empty((*frames.shape[:2], self.table.shape[1]), self.table.dtype)
        _project(frames, self.table, self.width, self.softness, out)
        return out[..., : self.width]


@leaf_kernel
def _project(
    frames: np.ndarray, table: np.ndarray, width: int, softness: float, out: np.ndarray
) -> None:
    (n_times, n_positions, n_features), step = frames.shape, lanes(table)
    for position in range(n_positions):
        for t in range(0, n_times, 4):
            times = t, min(t + 1, n_times - 1), min(t + 2, n_times - 1), min(t + 3, n_times - 1)
            rows = (
                frames[times[0], position],
                frames[times[1], position],
                frames[times[2], position],
                frames[times[3], position],
            )
            for column in range(0, table.shape[1], 2 * step):
                left, right = tile(rows, table, 0, (0, n_features), column)
                for i in range(4):
                    row = out[times[i], position]
                    store(row, column, left[i] + load(table, (n_features, column)))
                    store(row, column + step, right[i] + load(table, (n_features, column + step)))
        for t in range(n_times if softness else 0):
            _saturate(out[t, position], width, softness)


@leaf
def _saturate(row: np.ndarray, width: int, softness: float) -> None:
    real, squares = row.dtype.type, splat(row, 0.0)
    for k in range(0, len(row), lanes(row)):
        squares += load(row, k) * load(row, k)
    gain = splat(row, real(1) / np.sqrt(total(squares) / real(width) + real(softness)))
    for k in range(0, len(row), lanes(row)):
        store(row, k, load(row, k) * gain)
