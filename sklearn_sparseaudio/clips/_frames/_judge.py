"""A fitted estimator of frames, as `ClipClassifier` and its streams use it."""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array

from ...classification import VOTE_MARGIN, Calibration, Scorer
from ...utils import FLOATS, map_rows, steps_of, transform_through

_EVEN_RATIO = 2  # Classes within this factor of the smallest need no balancing.
_LEAD = 0.3


class Lesson(NamedTuple):
    """What a rule's scores were on held-out clips."""

    rule: str
    calibration: Calibration

    def balancing_weights(self, excess: np.ndarray) -> np.ndarray:
        """Return class weights that undo what more audio adds to a class's scores.

        The closest of its atoms gets closer with the logarithm of what they were picked from, on
        the scale by which the class's fit varies.
        """
        if self.rule in ("nnz", "sw"):
            return np.ones(len(excess))
        leads = _LEAD * self.calibration.spreads[:, 0] * excess
        return np.exp(-self.calibration.sharpness * leads)


def excess_of(n_frames: np.ndarray) -> np.ndarray:
    """Return the logarithm of how much more audio each class has than needs no balancing."""
    return np.maximum(np.log(n_frames / n_frames.min() / _EVEN_RATIO), 0)


class FrameJudge:
    """Any classifier of frames, after the steps that prepare them."""

    def __init__(self, estimator: Any) -> None:
        *self.preparation, self.classifier = steps_of(estimator)

    def scores(self, frames: np.ndarray, methods: tuple[str, ...]) -> np.ndarray:
        """Return frames x classes by the first of these methods that exists, or else by votes."""
        rows, classes = transform_through(self.preparation, frames), self.classifier.classes_
        for method in methods:
            if hasattr(self.classifier, method):
                scores = np.asarray(getattr(self.classifier, method)(rows))
                if scores.ndim == 1:
                    scores = np.outer(scores, [-0.5, 0.5])
                if scores.shape[1] != len(classes):
                    raise ValueError(
                        f"{method} of {type(self.classifier).__name__} gives {scores.shape[1]} "
                        f"scores, but the clips have {len(classes)} classes."
                    )
                return scores
        return np.asarray(self.classifier.predict(rows))[:, np.newaxis] == classes


class SourceJudge:
    """A classifier that has a `scorer`, on the bins that a recording fills."""

    def __init__(
        self,
        estimator: Any,
        lesson: Lesson | None = None,
        class_weights: np.ndarray | None = None,
        n_bins: int | None = None,
    ) -> None:
        *self.preparation, self.classifier = steps_of(estimator)
        if self.classifier.dictionary is None:
            # In the flat spelling, these steps only hand over what the classifier now holds.
            del self.preparation[-2 if hasattr(self.preparation[-1], "encode") else -1 :]
        self.n_bins = None if self.preparation else n_bins
        self._lesson, self._class_weights = lesson, class_weights

    @cached_property
    def scorer(self) -> Scorer:
        """The classifier's rule, with the class weights."""
        scorer: Scorer = self.classifier.scorer(n_bins=self.n_bins)
        if self._class_weights is None or not np.ptp(self._class_weights):
            return scorer
        return scorer.weighted(self._class_weights, self._sharpness(scorer.name))

    def rows(self, frames: np.ndarray) -> np.ndarray:
        """Return what the scorer takes."""
        if self.preparation:
            frames = check_array(transform_through(self.preparation, frames), dtype=FLOATS)
        if frames.shape[1] != (width := self.classifier.components_.shape[1]):
            raise ValueError(
                f"The frames have {frames.shape[1]} features, but the model has learned {width}."
            )
        self.classifier.coder_.check_frames(frames)
        return frames if self.n_bins is None else np.ascontiguousarray(frames[:, : self.n_bins])

    def leading(self, rows: np.ndarray) -> np.ndarray:
        """Return scores that are exact wherever they get a vote."""
        return self.scorer.leading(rows, VOTE_MARGIN)

    def fits(self, rows: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the class that fits each row best and how well, given `leading` scores."""
        if self._fit_rule == self.scorer.name:
            return self.scorer.fits(rows, scores)
        scorer = self.classifier.scorer(self._fit_rule, self.n_bins)
        return scorer.fits(rows, scorer.leading(rows))

    def shares(self, rows: np.ndarray, power: float) -> tuple[np.ndarray, np.ndarray]:
        """Return each class's share of each spectrum, and how well all of them together fit it."""
        mixture = self.classifier.mixture(power, self.n_bins)
        scorer = self.classifier.scorer(self._fit_rule, self.n_bins)
        work = partial(mixture, kl=scorer.name == "kl")
        blocks = map_rows(work, rows, block_rows=mixture.block_rows, n_jobs=scorer.n_jobs)
        shares, scores = map(np.concatenate, zip(*(block for _, block in blocks), strict=True))
        return shares, scorer.fits(rows, scores[:, np.newaxis])[1]

    @cached_property
    def calibration(self) -> Calibration:
        """What turns `fits` into familiarity, and mean scores into probabilities."""
        own, sharpness = self.classifier.calibration, self._sharpness(self.scorer.name)
        if self._lesson is None:
            return own(self._fit_rule, self.n_bins)._replace(sharpness=sharpness)
        found = self._lesson.calibration._replace(sharpness=sharpness)
        if self.n_bins is None:
            return found
        wide, narrow = own(self._fit_rule), own(self._fit_rule, self.n_bins)
        # The fewer bins are left, the less surely a few frames tell how the fit changes.
        caution = 2 - self.n_bins / self.classifier.components_.shape[1]
        return found._replace(
            usual=found.usual + narrow.usual - wide.usual,
            spreads=caution * found.spreads * np.maximum(narrow.spreads / wide.spreads, 1),
        )

    @cached_property
    def _fit_rule(self) -> str:
        """The rule may have been changed since the lesson, whose fits hold only for its own."""
        if self._lesson is None or self._lesson.rule == self.scorer.name:
            return self.scorer.fit_rule
        return str(self.classifier.scorer(self._lesson.rule, self.n_bins).fit_rule)

    def _sharpness(self, rule: str) -> float:
        if self._lesson is not None and self._lesson.rule == rule:
            return self._lesson.calibration.sharpness
        return float(self.classifier.calibration().sharpness)


def scores_sources(estimator: Any) -> bool:
    """Whether `SourceJudge` can take an estimator, once it is fitted."""
    return any(hasattr(last, "scorer") for last in steps_of(estimator)[-1:])
