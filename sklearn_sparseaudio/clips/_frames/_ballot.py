"""From the frames of one clip to its scores and its class."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...classification import SILENT_FAMILIARITY, VOTE_MARGIN
from ...utils import steps_of
from ._bandwidth import heard_bins
from ._judge import FrameJudge, SourceJudge
from ._voters import Voters

Verdict = tuple[int, np.ndarray, float, bool]
"""One clip's entry in each field of a `Judgement`."""

_KEPT_BLOCKS = 16  # So that memory does not grow with the clip.
_SCORE_METHODS = ("source_scores", "predict_proba", "decision_function")


class Ballot(NamedTuple):
    """The frames that count, before any classifier."""

    judge: FrameJudge
    voters: Voters
    rows: np.ndarray
    weights: np.ndarray

    def scores(self) -> np.ndarray:
        """Return the weighted mean of the frames' scores."""
        sums = np.zeros(len(self.judge.classifier.classes_))
        for part, frames in self.voters.blocks(self.rows):
            sums += self.weights[part] @ self.judge.scores(frames, _SCORE_METHODS)
        return sums

    def winner(self) -> int:
        """Return the class with the largest of `scores`."""
        return int(self.scores().argmax())

    def verdict(self) -> Verdict:
        """Return the winner, and the scores as probabilities, which they may not be."""
        scores = self.scores()
        total = scores.sum()
        shares = scores / total if total > 0 else np.full(len(scores), 1 / len(scores))
        return int(scores.argmax()), shares, SILENT_FAMILIARITY, bool(len(self.rows))


class SourceBallot(NamedTuple):
    """The same before a classifier of sources, which can skip the classes that cannot win."""

    judge: SourceJudge
    voters: Voters
    rows: np.ndarray
    weights: np.ndarray

    def scores(self) -> np.ndarray:
        """Return the weighted mean of the frames' scores."""
        sums = np.zeros(self.judge.scorer.rule.n_classes)
        for frames, weights in self._blocks():
            sums += weights @ self.judge.scorer.scores(frames)
        return sums

    def winner(self, voting: Iterable[np.ndarray] = ()) -> int:
        """Return the class with the largest of `scores`: one that wins every block does.

        `voting` may hold the judge's `leading` scores of the first blocks.
        """
        winners: set[int] = set()
        known = iter(voting)
        for frames, weights in self._blocks():
            winners.add(self.judge.scorer.winner(frames, weights, next(known, None)))
            if len(winners) > 1:
                return int(self.scores().argmax())
        return min(winners, default=0)

    def verdict(self) -> Verdict:
        """Return the winner, the probabilities and the familiarity.

        Classes that are far behind in a frame count with their bounds, as they did when the
        probabilities were calibrated.
        """
        judge, n_classes = self.judge, self.judge.scorer.rule.n_classes
        if not len(self.rows):
            return 0, np.full(n_classes, 1 / n_classes), SILENT_FAMILIARITY, False
        sums, exact, familiarity = np.zeros(n_classes), np.ones(n_classes, bool), 0.0
        voting: list[np.ndarray] = []
        for frames, weights in self._blocks():
            scores = judge.leading(frames)
            if len(voting) < _KEPT_BLOCKS:
                voting.append(scores)
            sums += weights @ scores
            if judge.scorer.in_decibels:
                exact &= (scores >= scores.max(axis=1, keepdims=True) - VOTE_MARGIN).all(axis=0)
            familiarity += weights @ judge.calibration.familiarity(*judge.fits(frames, scores))
        winner = int(sums.argmax())
        if not exact[winner] and winner != (winner := self.winner(voting)):
            sums = np.minimum(sums, sums[winner] - 1e-3 * (np.arange(n_classes) != winner))
        scores = judge.scorer.comparable(sums[np.newaxis])
        (probabilities,) = judge.calibration.probabilities(scores, np.array([familiarity]))
        return winner, probabilities, float(familiarity), True

    def _blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for part, frames in self.voters.blocks(self.rows):
            yield self.judge.rows(frames), self.weights[part]


@dataclass(frozen=True)
class Poll:
    """Answers one question about each clip that it is called with."""

    estimator: Any
    judge_of: Callable[[int | None], SourceJudge] | None  #: For a number of bins.
    frame_power: float | None
    weight_power: float
    top_db: float | None
    counts_clicks: bool
    knows_resampled: bool
    question: str  #: A method of the ballots.

    def __call__(self, clip: Sequence[Any]) -> Any:
        voters = Voters(clip, self.frame_power)
        rows, weights = voters.weights(self.weight_power, self.top_db, clicks=self.counts_clicks)
        ballot: Ballot | SourceBallot
        if self.judge_of is None:
            ballot = Ballot(FrameJudge(self.estimator), voters, rows, weights)
        else:
            classifier = steps_of(self.estimator)[-1]
            n_bins = heard_bins(voters, classifier, knows_resampled=self.knows_resampled)
            ballot = SourceBallot(self.judge_of(n_bins), voters, rows, weights)
        return getattr(ballot, self.question)()
