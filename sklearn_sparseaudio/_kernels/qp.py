"""Small quadratic programmes over non-negative weights.

Lawson and Hanson's active-set method, on the symmetric sweep operator: freeing a weight and
binding it at zero are both rank-one updates of the Hessian. The updates are kept as a list and
applied only to the column that the next pivot needs, so a pivot costs one short pass over that
list, and there is no triangular solve.
"""

from typing import NamedTuple

import numpy as np

from .jit import leaf
from .linalg import combine_rows, place_of, whole_vectors
from .simd import aligned_empty, lanes, largest, load, maximum, splat, store, where_above


class Tableau(NamedTuple):
    """The workspace of `minimize`."""

    diagonal: np.ndarray  # Of the swept Hessian.
    # For a free weight, `free` is 1 / hessian[j, j] and ``descent * free`` is its step. For a bound
    # one, `free` is 0 and `descent` is its negative gradient.
    free: np.ndarray
    score: np.ndarray
    column: np.ndarray
    updates: np.ndarray  # A row for each rank-one update.
    pivots: np.ndarray  # The inverse of each update's pivot.
    weights: np.ndarray
    order: np.ndarray  # 0, 1, 2, ...


def tableau(size: int, dtype: type) -> Tableau:
    """Allocate the workspace for up to `size` (padded) weights."""
    n_pivots = 2 * size + 32
    diagonal, free, score, column, pivots, weights = aligned_empty((6, n_pivots), dtype)
    updates = aligned_empty((n_pivots, size), dtype)
    return Tableau(diagonal, free, score, column, updates, pivots, weights, np.arange(n_pivots))


@leaf
def minimize(
    hessian: np.ndarray,
    n: int,
    start: np.ndarray,
    descent: np.ndarray,
    threshold: float,
    ridge: float,
    work: Tableau,
    out: np.ndarray,
) -> None:
    """Minimise ``p @ hessian @ p / 2 - descent @ p`` over ``out = start + p >= 0``.

    Only the first `n` weights count. A weight stays at exactly zero unless its negative gradient
    exceeds `threshold`. `ridge` is added to the diagonal, in proportion, so that dependent columns
    do no harm. `descent` is overwritten. If the pivots run out, `out` is the best point so far.
    """
    step, width = lanes(out), whole_vectors(n, out)
    diagonal, free, score, column, updates, pivots, weights, order = work
    for j in range(width):
        free[j] = 0.0
        if j < n:
            diagonal[j], out[j] = hessian[j, j] * (1.0 + ridge), start[j]
        else:
            diagonal[j], out[j], descent[j] = -np.inf, 0.0, 0.0  # Padding never enters.

    zero, enters, stays = splat(out, 0.0), splat(out, threshold), splat(out, threshold / 2)
    unswept = 0
    for count in range(len(updates)):
        while unswept < n and start[unswept] == 0:
            unswept += 1
        if unswept < n:
            j = unswept
            unswept += 1
        else:
            deficits = gains = zero
            for i in range(0, width, step):
                scale, gain, room = load(free, i), load(descent, i), load(diagonal, i)
                target = where_above(scale, zero, load(start, i) + gain * scale, zero)
                # Next, free the weight that gains most, or bind one that is only rounding error:
                # so small that its gradient at zero would be under half the threshold.
                gain = where_above(gain, enters, gain * gain / room, zero)
                excess = (zero - room) * scale * scale * stays - target
                gain = where_above(room, zero, gain, excess)
                store(column, i, target)
                store(score, i, gain)
                deficits, gains = maximum(zero - target, deficits), maximum(gain, gains)
            # Walk towards the minimum over the free weights, unless one of them reaches zero first.
            best, remaining = largest(gains), zero
            if largest(deficits) > 0:
                gains = zero
                for i in range(0, width, step):
                    target = load(column, i)
                    share = where_above(zero, target, target / (target - load(out, i)), zero)
                    store(score, i, share)
                    gains = maximum(share, gains)
                best = largest(gains)
                remaining = splat(out, best)
            for i in range(0, width, step):
                target = load(column, i)
                store(out, i, maximum(target + remaining * (load(out, i) - target), zero))
            if not best > 0:
                return
            j = place_of(best, score, width)
            out[j] = 0.0

        size, pivot = hessian[j, j], diagonal[j]
        binding = free[j] > 0
        if not binding:
            pivot = max(pivot, size * ridge)
        for k in range(count):
            weights[k] = updates[k, np.uint64(j)] * pivots[k]
        combine_rows(updates, order, weights, count, 0, width, column)
        if binding:
            descent[j] += start[j] * size
        inverse = splat(out, 1.0 / pivot)
        shift = descent[j] / pivot
        for i in range(0, width, step):
            entry = load(hessian, (j, i)) - load(column, i)
            store(updates, (count, i), entry)
            store(descent, i, load(descent, i) - entry * splat(out, shift))
            store(diagonal, i, load(diagonal, i) - entry * inverse * entry)
        sign = -size if binding else size
        updates[count, j] = pivot - sign
        pivots[count] = 1.0 / pivot
        diagonal[j] = -size * (size / pivot)
        descent[j] = sign * shift
        free[j] = 0.0 if binding else 1.0 / size
        if not binding and out[j] == 0:
            descent[j] -= start[j] * size
