"""What estimators of clips declare, so that `inference` can use them without knowing their types.

Data flows one way: audio, then scores, then decisions. The estimator that takes a clip
transformer's frames may have ``open_stream(listening) -> ScoreStream``, and the classifier that
ends a model may have ``judge(X)`` and `known_scores_`; see `Judgement`.
"""

from abc import ABCMeta, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..audio import Waveform, Windower

_MAX_BATCH_SAMPLES = 2**21


class Listening(NamedTuple):
    """How a stream is to be scored."""

    before: list[Any]  #: The model's steps before the estimator; the first is a clip transformer.
    after: list[Any]  #: Its steps after the estimator.
    source_sr: int  #: The audio's rate before it was resampled to the model's: its bandwidth.
    window: float | None = None  #: Seconds behind a decision, if the user chose them.
    overlapping: bool = False  #: Whether each class is to be scored by itself, to detect events.
    familiarity: bool = False  #: Whether `Scores.familiarity` will be read.


class Scores(NamedTuple):
    """Consecutive steps of a stream. Step ``t`` stands for the samples from ``t * step``."""

    values: np.ndarray  #: Steps x classes, from 0 to 1, and all 0 where there is no sound.
    familiarity: np.ndarray | None = None  #: For each step; higher is more like the training audio.
    onsets: np.ndarray | None = None  #: Steps x classes: how likely an event is to begin there.

    @classmethod
    def join(cls, parts: Sequence["Scores"]) -> "Scores":
        """Concatenate at least one part, in which each field is given in all or in none."""
        if len(parts := [part for part in parts if len(part.values)] or parts[:1]) == 1:
            return parts[0]
        columns: Any = (
            None if c[0] is None else np.concatenate(c) for c in zip(*parts, strict=True)
        )
        return cls(*columns)


class ScoreStream(metaclass=ABCMeta):
    """Scores mono samples at the model's rate, in bounded memory, wherever their blocks end.

    Once flushed, it has given one row for each step that the samples began.
    """

    classes: np.ndarray
    step: int  #: Samples for each row of scores.
    reach: int = 0  #: Steps on each side over which scores are averaged before a decision.
    #: Sorted familiarity, so averaged, of known sound that was held out. None never rejects.
    known_scores: np.ndarray | None = None
    #: The `EventRule` for overlapping scores. None makes events of the timeline's known classes.
    event_rule: Any = None

    @abstractmethod
    def push(self, samples: Waveform) -> Scores:
        """Return the steps that these samples complete, which may be none."""

    @abstractmethod
    def flush(self) -> Scores:
        """End the stream, and return the steps that are left."""


class WindowedStream(ScoreStream):
    """A stream whose scores depend only on a window of `length` samples centred on each `hop`."""

    def __init__(self, classes: np.ndarray, length: int, hop: int) -> None:
        self.classes, self.step = classes, hop
        self._length, self._hop = length, hop
        self._windower = Windower(length, hop, max(0, length - hop) // 2)

    @abstractmethod
    def _score(self, samples: Waveform) -> Scores:
        """Score a stretch of one or more whole windows."""

    def push(self, samples: Waveform) -> Scores:
        return self._in_batches(self._windower.push(samples))

    def flush(self) -> Scores:
        return self._in_batches(self._windower.flush())

    def _in_batches(self, stretch: Waveform) -> Scores:
        size = max(1, _MAX_BATCH_SAMPLES // self._length)
        parts = [
            self._score(stretch[first * self._hop :][: (size - 1) * self._hop + self._length])
            for first in range(0, self._windower.count(stretch), size)
        ]
        return Scores.join(parts or [Scores(np.empty((0, len(self.classes))))])
