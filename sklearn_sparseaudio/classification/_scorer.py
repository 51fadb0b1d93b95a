"""A rule at work on frames that are known to be valid."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from .._kernels.jit import plain
from .._kernels.smoothing import model_errors, smoothing_errors
from ..utils import map_rows
from ._decision import Accumulation, MovingSum, WeightedSum, all_scores, leading_sums
from ._distortion import distortion_db
from ._rules import WEIGHT_RULES, Rule

VOTE_MARGIN = 1.0
"""Decibels behind the best class at which a frame's vote for another ends."""

_LEAST_WEIGHT = 1e-300
_SMOOTHING_REACH = 30  # Bins on each side: a kilohertz in all, in frames of 60 ms.


@dataclass(frozen=True)
class Scorer:
    """Scores frames by one rule, with the shifts that class weights ask for."""

    name: str
    rule: Rule
    spectra: bool  #: Whether the frames have no negative values.
    n_jobs: int | None = None
    shifts: np.ndarray | None = None  #: For each class, in the units of `comparable`; at most 0.

    @property
    def in_decibels(self) -> bool:
        """Whether a score tells how well a class fits, whatever the other classes are."""
        return self.name not in WEIGHT_RULES

    @property
    def fit_rule(self) -> str:
        """The name of the rule that tells how well a class fits: this one, if it can."""
        return self.name if self.in_decibels else "sdr"

    def weighted(self, class_weights: np.ndarray, sharpness: float) -> Self:
        """Return the scorer whose softmax, at this sharpness, has these weights as its prior."""
        priors = np.maximum(class_weights / class_weights.max(), _LEAST_WEIGHT)
        return replace(self, shifts=np.log(priors) / sharpness)

    def scores(self, frames: np.ndarray, progress: str | None = None) -> np.ndarray:
        """Return frames x classes."""
        return self.shifted(all_scores(self.rule, frames, self.n_jobs, progress), frames)

    def shifted(self, scores: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """Apply the shifts to the rule's own scores of some frames."""
        return self._shifted(scores, frames, MovingSum(1))

    def leading(
        self, frames: np.ndarray, margin: float | None = 0.0, progress: str | None = None
    ) -> np.ndarray:
        """Return scores that are exact within `margin` of each frame's best, and bounds below.

        With a margin of None, only the place of the best is right.
        """
        scores = np.empty((len(frames), self.rule.n_classes))
        work = partial(leading_sums, self.rule, MovingSum(1), margin=self._widened(margin))
        for rows, block in map_rows(
            work, frames, block_rows=self.rule.decision_rows, n_jobs=self.n_jobs, progress=progress
        ):
            scores[rows] = block
        return self.shifted(scores, frames)

    def winners(
        self, frames: np.ndarray, accumulation: Accumulation, voting: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the class with the largest sum of scores, for each decision.

        It saves work to pass ``leading(frames, VOTE_MARGIN)``, in decibels, as `voting`.
        """
        known = offsets = None
        if self.shifts is not None and self.in_decibels:
            offsets = self._offsets(frames, accumulation)
            voting = None if voting is None else voting - self._offsets(frames, MovingSum(1))
        if voting is not None:
            known = voting, VOTE_MARGIN - 1e-9  # Less what the shifts may have rounded.
        sums = leading_sums(self.rule, accumulation, frames, self.n_jobs, None, known, offsets)
        return self._shifted(sums, frames, accumulation).argmax(axis=1)

    def winner(
        self, frames: np.ndarray, weights: np.ndarray, voting: np.ndarray | None = None
    ) -> int:
        """Return the class with the largest weighted sum of scores."""
        return int(self.winners(frames, WeightedSum(weights), voting)[0])

    def fits(self, frames: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each frame's best class, and two measures in decibels of how well it fits.

        One is its score, without the shift. The other is how far that falls short of the score of
        the frame's own smoothed spectrum. A source with diverse atoms fits any noise about as well
        as it fits new notes of its own, but only on the noise does it fall short.
        """
        best, fits = scores.argmax(axis=1), np.zeros((len(scores), 2))
        fits[:, 0] = scores.max(axis=1) - (0 if self.shifts is None else self.shifts[best])
        if self.spectra and self.in_decibels:
            smooth = partial(_smoothed_scores, kl=self.name == "kl")
            for rows, block in map_rows(smooth, frames, block_rows=2048, n_jobs=self.n_jobs):
                fits[rows, 1] = np.minimum(fits[rows, 0] - block, 0)
        return best, fits

    def comparable(self, scores: np.ndarray) -> np.ndarray:
        """Return scores whose differences mean the same in every row: decibels, or shares."""
        if self.in_decibels:
            return scores
        totals = scores.sum(axis=1, keepdims=True) / self._gain
        return scores / np.where(totals > 0, totals, 1)

    def votes(self, scores: np.ndarray) -> np.ndarray:
        """Return 1 for the best class of each frame, falling to 0 at a margin behind it.

        Summing these is the paper's MASDR with a limit on how far one frame can set a class back.
        Without the limit, a class that fits everything a little wins where two others meet.
        """
        best = scores.max(axis=1, keepdims=True)
        # Counts and sums of weights have no unit, so their margin is half of the best.
        margin = VOTE_MARGIN if self.in_decibels else np.where(best > 0, best / 2, 1)
        return np.maximum(1 - (best - scores) / margin, 0)

    @property
    def _gain(self) -> float:
        """The factor by which shifts change the sum of a row of counts or weights."""
        return 1.0 if self.shifts is None else float(1 + (self.shifts - self.shifts.min()).sum())

    def _widened(self, margin: float | None) -> float | None:
        return margin if self.shifts is None else (margin or 0.0) - float(self.shifts.min())

    def _shifted(
        self, sums: np.ndarray, frames: np.ndarray, accumulation: Accumulation
    ) -> np.ndarray:
        if self.shifts is None:
            return sums
        if not self.in_decibels:
            return sums + (self.shifts - self.shifts.min()) * sums.sum(axis=1, keepdims=True)
        return sums + self._offsets(frames, accumulation)

    def _offsets(self, frames: np.ndarray, accumulation: Accumulation) -> np.ndarray:
        """Return what the shifts add to sums of decibels: one for each frame that has sound."""
        sounding = np.asarray(frames.any(axis=1, keepdims=True), float)
        return self.shifts * accumulation.sums(sounding)


def model_scores(frames: np.ndarray, models: np.ndarray, *, kl: bool) -> np.ndarray:
    """Return the SDR or the KL score of a model of each spectrum, whose peak is 1 or 0."""
    return distortion_db(model_errors(plain(frames), plain(models), kl))


def _smoothed_scores(frames: np.ndarray, *, kl: bool) -> np.ndarray:
    """Return the score of each spectrum's moving average as its code."""
    return distortion_db(smoothing_errors(plain(frames), _SMOOTHING_REACH, kl))
