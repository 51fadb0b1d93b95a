"""Small dense operations on padded rows, for matrices that are too small or ragged for BLAS."""

import numpy as np

from .jit import kernel, leaf
from .simd import dot_tile, first_equal, lanes, largest, load, maximum, splat, store


@kernel
def inner_products(frames: np.ndarray, atoms: np.ndarray, out: np.ndarray) -> None:
    """Set ``out = frames @ atoms.T``. A row's result does not depend on the other rows.

    `out` must have room for whole tiles: both its sizes rounded up to a multiple of four.
    """
    n, last = len(frames), len(frames) - 1
    for start in range(0, n, 16):
        for j in range(0, len(atoms), 4):
            end = len(atoms) - 1
            columns = (j, min(j + 1, end), min(j + 2, end), min(j + 3, end))
            for i in range(start, min(start + 16, n), 4):
                rows = (i, min(i + 1, last), min(i + 2, last), min(i + 3, last))
                tile = dot_tile(frames, rows, atoms, columns)
                for k in range(16):
                    out[i + (k >> 2), j + (k & 3)] = tile[k]


@leaf
def combine_rows(
    matrix: np.ndarray, rows: np.ndarray, weights: np.ndarray, n: int, width: int, out: np.ndarray
) -> None:
    """Set ``out[:width] = weights[:n] @ matrix[rows[:n]]``, four vectors at a time."""
    step = lanes(matrix)
    last = width - step
    for i in range(0, width, 4 * step):
        j, k, m = min(i + step, last), min(i + 2 * step, last), min(i + 3 * step, last)
        a = b = c = d = splat(matrix, 0.0)
        for term in range(n):
            row, weight = rows[term], splat(matrix, weights[term])
            a += weight * load(matrix, (row, i))
            b += weight * load(matrix, (row, j))
            c += weight * load(matrix, (row, k))
            d += weight * load(matrix, (row, m))
        store(out, i, a)
        store(out, j, b)
        store(out, k, c)
        store(out, m, d)


@leaf
def argmax(values: np.ndarray, width: int) -> int:
    """Return the position of the first largest of ``values[:width]``."""
    step = lanes(values)
    best = load(values, 0)
    for i in range(step, width, step):
        best = maximum(load(values, i), best)
    best = splat(values, largest(best))
    for i in range(0, width, step):
        lane = first_equal(load(values, i), best)
        if lane < step:
            return i + lane
    return 0
