"""Scores over time from a classifier of frames."""

from abc import abstractmethod
from typing import Any

import numpy as np

from ..._kernels.jit import plain
from ..._kernels.windows import CUT, centre_windows
from ...audio import Waveform
from .._event_rule import EventRule
from .._scores import Listening, Scores, WindowedStream
from ._judge import FrameJudge, SourceJudge
from ._training import WINDOW_FRAMES, WINDOW_SECONDS, with_drift

_OFFSET_FRAMES = 31
# Familiarity stops at this multiple of what is unusual for known sound. So it takes nearly half of
# a window to make it unknown, and not just the frames in which two sources meet.
_UNUSUAL_RATE, _LOWEST = 0.05, 2.3
_FOREIGN = 0.6  # Past this share of the way there, a single frame belongs to no source.

# A source is there once it has had a fifth of the energy for a window, and stays while it has some.
_SHARES = EventRule(threshold=0.06, peak=0.2, gap=0.3, shortest=0.1)


class FrameStream(WindowedStream):
    """Every frame is scored, and a moving mean of the scores decides."""

    def __init__(self, classes: np.ndarray, listening: Listening) -> None:
        self._transformer = transformer = listening.before[0]
        super().__init__(classes, transformer.frame_length_, transformer.hop_length_)
        self.reach = int((listening.window or WINDOW_SECONDS) * transformer.sr_ / self.step / 2)
        self._means = np.full((2, _OFFSET_FRAMES), np.nan)

    @abstractmethod
    def _score_frames(self, frames: np.ndarray) -> Scores:
        """Score frames that are not silent."""

    def _score(self, samples: Waveform) -> Scores:
        n = self._windower.count(samples)
        kinds, heard = np.empty(n, np.int8), np.empty((n, self._length), np.float32)
        heard = heard[: centre_windows(plain(samples), self._hop, self._means, kinds, heard)]
        values = np.zeros((n, len(self.classes)))
        familiarity = None if self.known_scores is None else np.zeros(n)
        if len(heard):
            sounding = slice(None) if len(heard) == n else kinds.nonzero()[0]
            scores = self._score_frames(self._transformer.transform_windows(heard))
            values[sounding] = scores.values
            if familiarity is not None:
                familiarity[sounding] = scores.familiarity
                familiarity[kinds == CUT] = 0  # A window that silence cuts is like no other.
        return Scores(values, familiarity)


class ProbabilityStream(FrameStream):
    """The probabilities of any classifier, or else 1 for the class that it predicts."""

    def __init__(self, judge: FrameJudge, listening: Listening) -> None:
        super().__init__(judge.classifier.classes_, listening)
        self._judge = judge

    def _score_frames(self, frames: np.ndarray) -> Scores:
        return Scores(self._judge.scores(frames, ("predict_proba",)))


class VoteStream(FrameStream):
    """Each frame votes for the sources whose atoms fit it best."""

    def __init__(self, judge: SourceJudge, known: np.ndarray | None, listening: Listening) -> None:
        super().__init__(judge.classifier.classes_, listening)
        self._judge = judge
        if listening.familiarity and known is not None:
            share = (listening.window or WINDOW_SECONDS) / WINDOW_SECONDS
            known = known[:, : max(1, int(share * WINDOW_FRAMES))]
            unusual = with_drift(np.quantile(known.mean(axis=1), _UNUSUAL_RATE))
            self._lowest = _LOWEST * min(float(unusual), -1.0)
            self.known_scores = np.sort(with_drift(np.maximum(known, self._lowest).mean(axis=1)))

    def _score_frames(self, frames: np.ndarray) -> Scores:
        judge = self._judge
        rows = judge.rows(frames)
        scores, familiarity = judge.leading(rows), None
        if self.known_scores is not None:
            familiarity = judge.calibration.familiarity(*judge.fits(rows, scores))
            familiarity = np.maximum(familiarity, self._lowest)
        return Scores(judge.scorer.votes(scores), familiarity)


class ShareStream(VoteStream):
    """Each source's share of the energy in one code on the atoms of all."""

    event_rule: Any = _SHARES

    def _score_frames(self, frames: np.ndarray) -> Scores:
        judge = self._judge
        shares, fits = judge.shares(judge.rows(frames), self._transformer.amplitude_power)
        if self.known_scores is None:
            return Scores(shares)
        familiarity = judge.calibration.mixed_familiarity(shares, fits)
        shares[familiarity < _FOREIGN * self._lowest] = 0  # Or they spill into known sound.
        return Scores(shares, np.maximum(familiarity, self._lowest))
