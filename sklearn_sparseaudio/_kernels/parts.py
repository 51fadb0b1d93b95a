"""Weighted sums of whole rows. Unlike in BLAS, no result depends on the rows around it."""

import numpy as np

from .jit import kernel, leaf


@kernel
def parts_of(codes: np.ndarray, atoms: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return groups x frames x bins: what the atoms between each two bounds make of codes."""
    parts = np.zeros((len(bounds) - 1, len(codes), atoms.shape[1]), codes.dtype)
    for f in range(len(codes)):
        for group in range(len(parts)):
            for k in range(np.uint64(bounds[group]), np.uint64(bounds[group + 1])):
                if codes[f, k] != 0:
                    _add(codes[f, k], atoms[k], parts[group, f])
    return parts


@kernel
def smoothed_rows(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return sums of an odd number of neighbouring rows, which are mirrored at the ends."""
    out = np.zeros(rows.shape, rows.dtype)
    for t in range(len(rows)):
        for i in range(len(weights)):
            _add(weights[i], rows[mirrored(t + i - len(weights) // 2, len(rows))], out[t])
    return out


@leaf
def mirrored(i: int, n: int) -> int:
    """Fold a place back into ``range(n)``, repeating the ends."""
    while not 0 <= i < n:
        i = -1 - i if i < 0 else 2 * n - 1 - i
    return i


@leaf
def _add(weight: float, row: np.ndarray, total: np.ndarray) -> None:
    for b in range(len(total)):
        total[b] += weight * row[b]
