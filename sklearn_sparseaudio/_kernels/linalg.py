"""Small dense operations on padded rows, for matrices that are too small or ragged for BLAS."""

from typing import Any

import numpy as np

from .jit import leaf
from .simd import (
    count_bits,
    first_equal,
    greater,
    lanes,
    largest,
    load,
    lowest_bit,
    maximum,
    splat,
    store,
    total,
)


@leaf
def whole_vectors(n: int, like: np.ndarray) -> int:
    """Round a length up to a whole number of vectors of an array's dtype."""
    return (n + lanes(like) - 1) // lanes(like) * lanes(like)


@leaf
def four(values: np.ndarray, i: int, last: int) -> Any:
    """Return ``values[i : i + 4]`` as a tuple, repeating ``values[last]`` past that place."""
    return values[i], values[min(i + 1, last)], values[min(i + 2, last)], values[min(i + 3, last)]


@leaf
def row_products(
    matrix: np.ndarray, rows: np.ndarray, n: int, vector: np.ndarray, out: np.ndarray
) -> None:
    """Set ``out[:n] = matrix[rows[:n]] @ vector``. Up to three more entries are overwritten."""
    for i in range(0, n, 4):
        j0, j1, j2, j3 = four(rows, i, n - 1)
        a = b = c = d = splat(matrix, 0.0)
        for t in range(0, len(vector), lanes(matrix)):
            x = load(vector, t)
            a, b = a + x * load(matrix, (j0, t)), b + x * load(matrix, (j1, t))
            c, d = c + x * load(matrix, (j2, t)), d + x * load(matrix, (j3, t))
        out[i], out[i + 1], out[i + 2], out[i + 3] = total(a), total(b), total(c), total(d)


@leaf
def combine_rows(
    matrix: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    n: int,
    first: int,
    end: int,
    out: np.ndarray,
) -> None:
    """Set ``out[first:end]`` to that part of ``weights[:n] @ matrix[rows[:n]]``."""
    step = lanes(matrix)
    last = end - step
    for i in range(first, end, 4 * step):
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
    return place_of(largest(best), values, width)


@leaf
def place_of(value: float, values: np.ndarray, width: int) -> int:
    """Return the first position of a value in ``values[:width]``, or else 0."""
    step, wanted = lanes(values), splat(values, value)
    for i in range(0, width, step):
        lane = first_equal(load(values, i), wanted)
        if lane < step:
            return i + lane
    return 0


@leaf
def count_from(cut: float, values: np.ndarray) -> int:
    """Count the values that are not under `cut`. The last vector is read whole."""
    count = 0
    for k in range(0, len(values), lanes(values)):
        count += lanes(values) - count_bits(greater(splat(values, cut), load(values, k)))
    return count


@leaf
def cut_for(wanted: int, values: np.ndarray, top: float) -> float:
    """Return a share of the largest value that at least `wanted` values reach, or else 0."""
    for halvings in range(1, 8):
        if count_from(top / (1 << halvings), values) >= wanted:
            return top / (1 << halvings)
    return 0.0


@leaf
def list_from(cut: float, values: np.ndarray, places: np.ndarray, listed: np.ndarray) -> int:
    """List the places and the values that are not under `cut`, and return their number."""
    step, least, end = lanes(values), splat(values, cut), 0
    for base in range(0, len(values), 64):
        bits = 0
        for lane in range(0, min(64, len(values) - base), step):
            bits |= (greater(least, load(values, base + lane)) ^ ((1 << step) - 1)) << lane
        while bits != 0:
            k = np.uint64(base + lowest_bit(bits))
            places[np.uint64(end)], listed[np.uint64(end)] = k, values[k]
            end += 1
            bits &= bits - 1
    return end
