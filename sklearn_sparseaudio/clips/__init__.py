"""Estimators whose rows are clips."""

from ._anomaly import AnomalyDetector
from ._event_rule import EventFinder, EventRule
from ._events import EventDetector
from ._frames import ClipClassifier
from ._input import light_jobs
from ._pooled import ClipEncoder
from ._scores import Listening, Scores, ScoreStream, WindowedStream
from ._segment import Segment

__all__ = [
    "AnomalyDetector",
    "ClipClassifier",
    "ClipEncoder",
    "EventDetector",
    "EventFinder",
    "EventRule",
    "Listening",
    "ScoreStream",
    "Scores",
    "Segment",
    "WindowedStream",
    "light_jobs",
]
