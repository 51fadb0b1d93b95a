"""Choosing the pairs of a frame and a class that are solved next. They come sorted by class."""

import numpy as np

from .jit import kernel

DECIDED = 2
"""The visits to a pair after which its bounds are final."""


@kernel
def leaders(sums: np.ndarray, margin: float) -> np.ndarray:
    """Return the mask of what is within `margin` of its row's largest."""
    mask = np.empty(sums.shape, np.bool_)
    for row in range(len(sums)):
        top = -np.inf
        for c in range(sums.shape[1]):
            top = max(top, sums[row, c])
        for c in range(sums.shape[1]):
            mask[row, c] = sums[row, c] >= top - margin
    return mask


@kernel
def take_pairs(wanted: np.ndarray, left: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and the classes that are in both masks, and strike them from `left`."""
    n_rows, n_classes = left.shape
    ends = np.zeros(n_classes + 1, np.int64)
    for row in range(n_rows):
        for c in range(n_classes):
            ends[c + 1] += wanted[row, c] & left[row, c]
    for c in range(n_classes):
        ends[c + 1] += ends[c]
    rows, classes = np.empty(ends[-1], np.int64), np.empty(ends[-1], np.int64)
    for row in range(n_rows if len(rows) else 0):
        for c in range(n_classes):
            if wanted[row, c] & left[row, c]:
                rows[ends[c]], classes[ends[c]], left[row, c] = row, c, False
                ends[c] += 1
    return rows, classes


@kernel
def challengers(
    upper: np.ndarray, best: np.ndarray, visits: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return for each of these rows the class to visit, or -1, and the others' largest bound.

    A class is in the running while its upper bound reaches `best`, the row's largest lower bound.
    While several are, the least visited is chosen, and of those the one with the largest bound.
    """
    classes, rivals = np.empty(len(rows), np.int64), np.empty(len(rows))
    for i in range(len(rows)):
        bounds, seen, least = upper[rows[i]], visits[rows[i]], best[rows[i]]
        chosen, fewest, top, first, second = -1, DECIDED, np.inf, -np.inf, -np.inf
        for c in range(len(bounds)):
            bound = bounds[c]
            first, second = max(first, bound), max(second, min(first, bound))
            if bound >= least and (seen[c] < fewest or (seen[c] == fewest and bound > top)):
                chosen, fewest, top = c, seen[c], bound
        classes[i] = chosen if second >= least else -1
        rivals[i] = second if top == first else first
    return classes, rivals
