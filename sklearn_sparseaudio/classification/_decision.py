"""From frame scores to labels, computing only the scores that can change a label."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from ..coding import MAX_DB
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
) -> np.ndarray:
    """Return decisions x classes: exact within `margin` of the best, and upper bounds below it.

    Where the rule has upper bounds, they stand in for the scores. The leading classes' bounds are
    replaced by their true scores until they lead with those, and then no other can pass them.

    If `margin` is None, only the place of each row's largest is right. That is quicker, as a
    frame's solve can stop once it is sure to win or to lose.
    """
    if not (isinstance(rule, DistortionRule) and rule.has_bounds):
        return accumulation.sums(all_scores(rule, frames, n_jobs))

    # In a sum, a class that one frame leaves far behind may still win, so no frame can tell which
    # bounds have to be tight. They start rough, and are replaced in two stages.
    rough = rule.has_rough_bounds and not accumulation.by_frame
    bound = rule.rough_bounds if rough else partial(rule.upper_bounds, margin=margin)
    blocks = map_rows(bound, frames, block_rows=rule.block_pairs, n_jobs=n_jobs)
    scores = np.concatenate([bounds for _, bounds in blocks])
    unsolved = frames.max(axis=1, keepdims=True) > 0
    scores *= unsolved  # Silence scores 0.
    if margin is None and accumulation.by_frame:
        return _contest(rule, frames, scores, np.flatnonzero(unsolved), n_jobs)

    unsolved = unsolved.repeat(rule.n_classes, axis=1)
    loose = unsolved.copy() if rough else None
    while True:
        sums = accumulation.sums(scores)
        leading = sums >= sums.max(axis=1, keepdims=True) - (margin or 0.0)
        wanted = accumulation.sources(leading) & unsolved
        if not np.count_nonzero(wanted):
            return sums
        if loose is not None and (loose & wanted).any():
            refine, wanted = rule.pair_bounds, loose & wanted
            loose ^= wanted
        else:
            refine = rule.pair_scores
            unsolved ^= wanted
        classes, rows = np.divmod(wanted.T.ravel().nonzero()[0], len(frames))
        scores[rows, classes] = _map_pairs(refine, rule, frames, n_jobs, rows, classes)


def _contest(
    rule: DistortionRule,
    frames: np.ndarray,
    upper: np.ndarray,
    rows: np.ndarray,
    n_jobs: int | None,
) -> np.ndarray:
    """Lower the bounds of these frames until the largest of each is in the place of its best score.

    A class is in the running while its upper bound reaches the best lower one. Each such class gets
    a hasty solve, the likeliest first, and then if need be one that decides.
    """
    best, visits = np.full(len(frames), -np.inf), np.zeros(upper.shape, np.int8)
    while True:
        bounds, seen = upper[rows], visits[rows]
        running = bounds >= best[rows, np.newaxis]
        urgency = np.where(running & (seen < 2), bounds - 10 * MAX_DB * seen, -np.inf)
        classes, places = urgency.argmax(axis=1), np.arange(len(rows))
        undecided = (running.sum(axis=1) > 1) & (urgency[places, classes] > -np.inf)
        if not undecided.any():
            return upper
        bounds[places, classes] = -np.inf
        places = places[undecided][classes[undecided].argsort(kind="stable")]
        rows, classes, rivals = rows[places], classes[places], bounds.max(axis=1)[places]
        limits = rivals, best[rows], visits[rows, classes] == 0
        least, most = _map_pairs(rule.pair_ranges, rule, frames, n_jobs, rows, classes, *limits)
        upper[rows, classes] = np.minimum(most, upper[rows, classes])
        best[rows] = np.maximum(least, best[rows])
        visits[rows, classes] += 1 + (least == most)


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
    blocks, results = [slice(i, i + size) for i in range(0, len(rows), size)], []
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
