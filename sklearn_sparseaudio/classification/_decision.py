"""From frame scores to labels, computing only the scores that can change a label."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from .._kernels.contest import DECIDED, challengers, leaders, take_pairs
from ..utils import map_after_trial, map_rows
from ._rules import DistortionRule, Rule

_BLOCKS_COPIED_AT_ONCE = 16


class Accumulation(Protocol):
    """How frames add up to decisions."""

    by_frame: bool  #: Whether each frame is a decision of its own.

    def sums(self, scores: np.ndarray) -> np.ndarray:
        """From frames x classes to decisions x classes, with non-negative weights."""

    def sources(self, wanted: np.ndarray) -> np.ndarray:
        """From a mask of sums to the mask of the scores in them."""


class MovingSum:
    """One decision per frame, from it and those just before (equations 4 and 5)."""

    def __init__(self, window: int) -> None:
        self._window, self.by_frame = window, window == 1

    def sums(self, scores: np.ndarray) -> np.ndarray:
        if self.by_frame:
            return scores
        sums = np.cumsum(scores, axis=0)
        sums[self._window :] -= sums[: -self._window].copy()
        return sums

    def sources(self, wanted: np.ndarray) -> np.ndarray:
        return wanted if self.by_frame else self.sums(wanted[::-1])[::-1] > 0


class WeightedSum:
    """One decision from all frames."""

    by_frame = False

    def __init__(self, weights: np.ndarray) -> None:
        self._weights = weights[:, np.newaxis]

    def sums(self, scores: np.ndarray) -> np.ndarray:
        return (self._weights * scores).sum(axis=0, keepdims=True)

    def sources(self, wanted: np.ndarray) -> np.ndarray:
        return wanted & (self._weights > 0)


def all_scores(
    rule: Rule,
    frames: np.ndarray,
    n_jobs: int | None = 1,
    progress: str | None = None,
) -> np.ndarray:
    """Return every score."""
    scores = np.empty((len(frames), rule.n_classes))
    for rows, block in map_rows(
        rule.scores, frames, block_rows=rule.block_rows, n_jobs=n_jobs, progress=progress
    ):
        scores[rows] = block
    return scores


def leading_sums(
    rule: Rule,
    accumulation: Accumulation,
    frames: np.ndarray,
    n_jobs: int | None = 1,
    margin: float | None = 0.0,
    known: tuple[np.ndarray, float] | None = None,
    offsets: np.ndarray | None = None,
) -> np.ndarray:
    """Return decisions x classes: exact within `margin` of the best, and upper bounds below it.

    Where the rule has upper bounds, they stand in for the scores. The leading classes' bounds are
    replaced by their true scores until they lead with those, and then no other can pass them.

    If `margin` is None, only the place of each row's largest is right. That is quicker, as a
    frame's solve can stop once it is sure to win or to lose.

    `known` is an earlier result for single frames, and its margin, to start from. `offsets` are
    added to the sums to tell which lead, but not to the result.
    """
    if not (isinstance(rule, DistortionRule) and rule.has_bounds):
        return accumulation.sums(all_scores(rule, frames, n_jobs) if known is None else known[0])

    # In a sum, a class that one frame leaves far behind may still win, so no frame can tell which
    # bounds have to be tight. They start rough, and are replaced in two stages.
    rough = rule.has_rough_bounds and not accumulation.by_frame
    if known is None:
        bound = rule.rough_bounds if rough else partial(rule.upper_bounds, margin=margin)
        blocks = map_rows(bound, frames, block_rows=rule.block_pairs, n_jobs=n_jobs)
        scores = np.concatenate([bounds for _, bounds in blocks])
        unsolved = scores != 0  # Only silence has bounds of 0, which are its scores.
    else:
        scores, unsolved = known[0].copy(), ~leaders(*known)
    if margin is None and accumulation.by_frame and offsets is None:
        return _contest(rule, frames, scores, unsolved, n_jobs)

    loose = unsolved.copy() if rough else None
    while True:
        sums = accumulation.sums(scores)
        standings = sums if offsets is None else sums + offsets
        wanted = accumulation.sources(leaders(standings, margin or 0.0))
        if loose is not None and len((pairs := take_pairs(wanted, loose))[0]):
            scores[pairs] = _map_pairs(rule.pair_bounds, rule, frames, n_jobs, *pairs)
        elif len((pairs := take_pairs(wanted, unsolved))[0]):
            scores[pairs] = _map_pairs(rule.pair_scores, rule, frames, n_jobs, *pairs)
        else:
            return sums


def _contest(
    rule: DistortionRule,
    frames: np.ndarray,
    upper: np.ndarray,
    unsolved: np.ndarray,
    n_jobs: int | None,
) -> np.ndarray:
    """Lower the bounds of each frame until the largest is in the place of its best score.

    Each class that may still win gets a hasty solve, and then if need be one that decides.
    """
    rows, best = np.arange(len(frames)), np.full(len(frames), -np.inf)
    visits = np.where(unsolved, np.int8(0), np.int8(DECIDED))
    while True:
        classes, rivals = challengers(upper, best, visits, rows)
        order = classes.argsort(kind="stable")[np.count_nonzero(classes < 0) :]
        if not len(order):
            return upper
        pairs = rows, _ = rows[order], classes[order]
        limits = rivals[order], best[rows], visits[pairs] == 0
        least, most = _map_pairs(rule.pair_ranges, rule, frames, n_jobs, *pairs, *limits)
        upper[pairs] = np.minimum(most, upper[pairs])
        best[rows] = np.maximum(least, best[rows])
        visits[pairs] = np.where(least == most, DECIDED, visits[pairs] + 1)


def _map_pairs(
    function: Callable[..., np.ndarray],
    rule: DistortionRule,
    frames: np.ndarray,
    n_jobs: int | None,
    rows: np.ndarray,
    *columns: np.ndarray,
) -> np.ndarray:
    """Return ``function(frames, rows, *columns)``, whose last axis is the pairs, from blocks."""
    if len(rows) <= (size := rule.block_pairs):
        return function(frames, rows, *columns)
    blocks = [slice(i, i + size) for i in range(0, len(rows), size)]
    results: list[np.ndarray] = []
    for first in range(0, len(blocks), _BLOCKS_COPIED_AT_ONCE):
        jobs = [  # A worker is sent only its own frames.
            (frames[rows[each]], np.arange(len(rows[each])), *(column[each] for column in columns))
            for each in blocks[first : first + _BLOCKS_COPIED_AT_ONCE]
        ]
        call = partial(_call, function)
        results.extend(map_after_trial(call, jobs[0], jobs[1:], len(jobs), n_jobs=n_jobs))
    return np.concatenate(results, axis=-1)


def _call(function: Callable[..., np.ndarray], arguments: tuple[Any, ...]) -> np.ndarray:
    return function(*arguments)
