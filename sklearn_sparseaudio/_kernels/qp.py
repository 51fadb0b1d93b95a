"""Small quadratic programmes over non-negative weights.

Lawson and Hanson's active-set method, on the symmetric sweep operator: freeing a weight and
binding it at zero are both rank-one updates of the Hessian. The updates are kept as a list and
applied only to the column that the next pivot needs, so a pivot costs one short pass over that
list, and there is no triangular solve.
"""

import numpy as np

from .jit import leaf
from .linalg import argmax, combine_rows
from .simd import aligned_empty, lanes, load, maximum, splat, store, where_above

# Rows of the tableau. The rank-one updates follow them.
_DIAGONAL, _FREE, _SCORE, _COLUMN, _PIVOTS, _WEIGHTS, _UPDATES = range(7)


def workspace(size: int, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    """Allocate the `tableau` and `updates` of `minimize`, for up to `size` (padded) weights."""
    n_pivots = 2 * size + 32
    return aligned_empty((_UPDATES + n_pivots, n_pivots), dtype), _UPDATES + np.arange(n_pivots)


@leaf
def minimize(
    hessian: np.ndarray,
    n: int,
    start: np.ndarray,
    descent: np.ndarray,
    threshold: float,
    ridge: float,
    tableau: np.ndarray,
    updates: np.ndarray,
    out: np.ndarray,
) -> None:
    """Minimise ``p @ hessian @ p / 2 - descent @ p`` over ``out = start + p >= 0``.

    Only the first `n` weights count. A weight stays at exactly zero unless its negative gradient
    exceeds `threshold`. `ridge` is added to the diagonal, in proportion, so that dependent columns
    do no harm. `descent` is overwritten. If the pivots run out, `out` is the best point so far.
    """
    step = lanes(out)
    width = (n + step - 1) // step * step
    diagonal, score, column = tableau[_DIAGONAL], tableau[_SCORE], tableau[_COLUMN]
    pivots, weights = tableau[_PIVOTS], tableau[_WEIGHTS]
    # For a free weight, `free` is 1 / hessian[j, j] and ``descent * free`` is its step. For a bound
    # one, `free` is 0 and `descent` is its negative gradient.
    free = tableau[_FREE]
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
            # Walk towards the minimum over the free weights, until one of them reaches zero.
            for i in range(0, width, step):
                scale, here = load(free, i), load(out, i)
                target = where_above(scale, zero, load(start, i) + load(descent, i) * scale, zero)
                store(column, i, target)
                store(score, i, where_above(zero, target, target / (target - here), zero))
            j = argmax(score, width)
            remaining = splat(out, score[j])
            blocked = score[j] > 0
            for i in range(0, width, step):
                target, gain, room = load(column, i), load(descent, i), load(diagonal, i)
                store(out, i, maximum(target + remaining * (load(out, i) - target), zero))
                # Next, free the weight that gains most, or bind one that is only rounding error:
                # so small that its gradient at zero would be under half the threshold.
                gain = where_above(gain, enters, gain * gain / room, zero)
                scale = load(free, i)
                excess = (zero - room) * scale * scale * stays - target
                store(score, i, maximum(where_above(room, zero, gain, excess), zero))
            if not blocked:
                j = argmax(score, width)
                if not score[j] > 0:
                    return
            out[j] = 0.0

        size, pivot = hessian[j, j], diagonal[j]
        binding = free[j] > 0
        if not binding:
            pivot = max(pivot, size * ridge)
        for k in range(count):
            weights[k] = tableau[_UPDATES + k, j] * pivots[k]
        combine_rows(tableau, updates, weights, count, width, column)
        if binding:
            descent[j] += start[j] * size
        inverse = splat(out, 1.0 / pivot)
        shift = descent[j] / pivot
        for i in range(0, width, step):
            entry = load(hessian, (j, i)) - load(column, i)
            store(tableau, (_UPDATES + count, i), entry)
            store(descent, i, load(descent, i) - entry * splat(out, shift))
            store(diagonal, i, load(diagonal, i) - entry * inverse * entry)
        sign = -size if binding else size
        tableau[_UPDATES + count, j] = pivot - sign
        pivots[count] = 1.0 / pivot
        diagonal[j] = -size * (size / pivot)
        descent[j] = sign * shift
        free[j] = 0.0 if binding else 1.0 / size
        if not binding and out[j] == 0:
            descent[j] -= start[j] * size
