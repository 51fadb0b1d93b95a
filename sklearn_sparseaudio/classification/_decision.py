"""From frame scores to labels, computing only the scores that can change a label."""

from functools import partial
from typing import Protocol

import numpy as np

from .._parallel import map_rows
from ._rules import DistortionRule, WeightRule

_ROWS_COPIED_AT_ONCE = 8192


class Accumulation(Protocol):
    """How frames add up to decisions."""

    def sums(self, scores: np.ndarray) -> np.ndarray:
        """From frames x classes to decisions x classes, with non-negative weights."""

    def sources(self, wanted: np.ndarray) -> np.ndarray:
        """From a mask of sums to the mask of the scores in them."""


class MovingSum:
    """One decision per frame, from it and those just before (equations 4 and 5)."""

    def __init__(self, window: int) -> None:
        self._window = window

    def sums(self, scores: np.ndarray) -> np.ndarray:
        if self._window == 1:
            return scores
        sums = np.cumsum(scores, axis=0)
        sums[self._window :] -= sums[: -self._window].copy()
        return sums

    def sources(self, wanted: np.ndarray) -> np.ndarray:
        return self.sums(wanted[::-1])[::-1] > 0


class WeightedSum:
    """One decision from all frames."""

    def __init__(self, weights: np.ndarray) -> None:
        self._weights = weights[:, np.newaxis]

    def sums(self, scores: np.ndarray) -> np.ndarray:
        return (self._weights * scores).sum(axis=0, keepdims=True)

    def sources(self, wanted: np.ndarray) -> np.ndarray:
        return wanted & (self._weights > 0)


def all_scores(
    rule: WeightRule | DistortionRule,
    frames: np.ndarray,
    n_jobs: int | None = 1,
    progress: str | None = None,
) -> tuple[np.ndarray, int]:
    """Return every score, and the number of codes that did not converge."""
    scores, n_unconverged = np.empty((len(frames), rule.n_classes)), 0
    for rows, (block, count) in map_rows(
        rule.scores, frames, block_rows=rule.block_rows, n_jobs=n_jobs, progress=progress
    ):
        scores[rows] = block
        n_unconverged += count
    return scores, n_unconverged


def decide(
    rule: WeightRule | DistortionRule,
    accumulation: Accumulation,
    frames: np.ndarray,
    n_jobs: int | None = 1,
) -> tuple[np.ndarray, int]:
    """Return the class with the largest sum for each decision, and the unconverged codes.

    Where the rule has upper bounds, they stand in for the scores. The leading class's bounds are
    replaced by its true scores until it leads with those, and then no other class can pass it.
    """
    if not (isinstance(rule, DistortionRule) and rule.has_bounds):
        scores, n_unconverged = all_scores(rule, frames, n_jobs)
        return accumulation.sums(scores).argmax(axis=1), n_unconverged

    blocks = partial(map_rows, block_rows=rule.block_rows, n_jobs=n_jobs)
    scores, n_unconverged = (
        np.vstack([bounds for _, bounds in blocks(rule.upper_bounds, frames)]),
        0,
    )
    exact = np.repeat(~frames.any(axis=1, keepdims=True), rule.n_classes, axis=1)
    scores[exact] = 0
    while True:
        leaders = accumulation.sums(scores).argmax(axis=1)
        wanted = accumulation.sources(leaders[:, np.newaxis] == np.arange(rule.n_classes)) & ~exact
        if not wanted.any():
            return leaders, n_unconverged
        exact |= wanted
        for k in np.flatnonzero(wanted.any(axis=0)).tolist():
            pending = np.flatnonzero(wanted[:, k])
            for start in range(0, len(pending), _ROWS_COPIED_AT_ONCE):
                chosen = pending[start : start + _ROWS_COPIED_AT_ONCE]
                for rows, (column, count) in blocks(partial(rule.class_scores, k), frames[chosen]):
                    scores[chosen[rows], k] = column
                    n_unconverged += count
