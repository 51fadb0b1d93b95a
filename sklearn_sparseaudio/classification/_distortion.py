"""The rules that code each class apart, and score how well it fits."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from .._kernels.asna import Pairs
from .._kernels.asna_limits import LIMITS
from .._kernels.bounds import DivergenceBounds, ResidualBounds
from .._kernels.distortion import relative_distortion
from ..coding import MAX_DB
from ..utils import snapshot

_LEAST_DISTORTION = 10 ** (-MAX_DB / 10)
_CLEAR = 1e-5  # Decibels by which a proved lead exceeds the rounding in a change of units.
_LEEWAY = 0.1  # The share of a new leader's divergence that may be left in doubt at first.


def distortion_db(distortion: np.ndarray) -> np.ndarray:
    """Return the score of a relative distortion, which stops at `MAX_DB`."""
    return np.log10(np.maximum(distortion, _LEAST_DISTORTION)) * -10.0


class DistortionRule:
    """SDR and KL: code against each class's atoms apart, and see how well each fits.

    If the coder can code single *pairs* of a frame and a class, its codes are non-negative and the
    scores have bounds. Pairs are `rows` of the frames and their `classes`, best sorted by class.
    """

    def __init__(self, coder: Any, owners: np.ndarray, *, kl: bool) -> None:
        self._coder, self._kl = snapshot(coder), kl
        self._firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        self._edges = (*self._firsts.tolist(), len(owners))
        self.has_bounds = hasattr(coder, "encode_pairs")
        self.has_rough_bounds = self.has_bounds and not kl
        self.n_classes = len(self._firsts)
        self.block_rows = coder.block_rows()
        largest = snapshot(coder).adopt(max(self._classes, key=len))
        self.block_pairs = largest.block_rows()
        # Pruning solves about one class per frame, and needs enough frames of each to be efficient.
        self.decision_rows = self.block_pairs if self.has_bounds else self.block_rows

    @property
    def _classes(self) -> list[np.ndarray]:
        return [self._coder.components_[first:end] for first, end in pairwise(self._edges)]

    @cached_property
    def _coders(self) -> list[Any]:
        return [snapshot(self._coder).adopt(atoms) for atoms in self._classes]

    @cached_property
    def _bounds(self) -> Any:
        return (DivergenceBounds if self._kl else ResidualBounds)(self._classes)

    def scores(self, frames: np.ndarray) -> np.ndarray:
        classes, rows = np.divmod(np.arange(self.n_classes * len(frames)), len(frames))
        if self.has_bounds:
            blocks = [slice(i, i + self.block_pairs) for i in range(0, len(rows), self.block_pairs)]
            parts = [self.pair_scores(frames, rows[each], classes[each]) for each in blocks]
        else:
            parts = [
                self._score(frames, own, np.full_like(own, k), coder.encode_block(frames))
                for k, (coder, own) in enumerate(
                    zip(self._coders, np.split(rows, self.n_classes), strict=True)
                )
            ]
        return np.concatenate(parts).reshape(self.n_classes, -1).T

    def pair_scores(self, frames: np.ndarray, rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Return ``scores(frames)[rows, classes]``."""
        codes, _ = self._coder.encode_pairs(frames, Pairs(rows, classes), self._edges, kl=self._kl)
        return self._score(frames, rows, classes, codes)

    def pair_ranges(
        self,
        frames: np.ndarray,
        rows: np.ndarray,
        classes: np.ndarray,
        wins: np.ndarray,
        loses: np.ndarray,
        hasty: np.ndarray,
    ) -> np.ndarray:
        """Return rows of lower and upper bounds on `pair_scores`, exact unless less will do.

        It does if they are both over `wins` or both under `loses`, and for `hasty` pairs if they
        are over `loses` and close together.
        """
        limits = np.empty(len(rows), LIMITS)
        limits["ceiling"] = 10 ** (-(wins + _CLEAR) / 10)
        limits["floor"] = 10 ** (-(loses - _CLEAR) / 10)
        limits["leeway"] = _LEEWAY * hasty if self._kl else 0  # A squared error is known too late.
        pairs = Pairs(rows, classes, limits)
        codes, settled = self._coder.encode_pairs(frames, pairs, self._edges, kl=self._kl)
        ranges, solved = np.empty((2, len(rows))), ~settled
        ranges[:, solved] = self._score(frames, rows[solved], classes[solved], codes[solved])
        ranges[:, settled] = distortion_db(np.array([limits["most"], limits["least"]])[:, settled])
        return ranges

    def _score(
        self, frames: np.ndarray, rows: np.ndarray, classes: np.ndarray, codes: np.ndarray
    ) -> np.ndarray:
        atoms, firsts = self._coder.components_, self._firsts[classes]
        return distortion_db(relative_distortion(frames, rows, codes, atoms, firsts, kl=self._kl))

    def upper_bounds(self, frames: np.ndarray, margin: float | None = np.inf) -> np.ndarray:
        """Scores that no non-negative code can exceed, at a fraction of the cost of `scores`.

        Little effort goes into those that are clearly more than `margin` under a frame's best, or
        if that is None, clearly under its two best. Those of silence, and no others, are 0.
        """
        if self._kl:
            return distortion_db(self._bounds(frames))
        reach = None if margin is None else 10 ** (min(margin, MAX_DB) / 10)
        return distortion_db(self._bounds(frames, reach))

    def rough_bounds(self, frames: np.ndarray) -> np.ndarray:
        """Upper bounds that are quicker still, if `has_rough_bounds`."""
        return distortion_db(self._bounds.rough(frames))

    def pair_bounds(self, frames: np.ndarray, rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Return the tightest upper bounds for some pairs, to replace rough ones."""
        bounds = np.empty(len(rows))
        for k in np.unique(classes).tolist():
            bounds[classes == k] = self._bounds.tight(frames[rows[classes == k]], k)
        return distortion_db(bounds)
