"""Events in recordings and live streams, which may overlap and leave gaps."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from ..audio import CheckedClip, Clip, Waveform, check_clip
from ..classification import rejection_threshold
from ..clips import EventFinder, EventRule, Scores, Segment
from ..utils import check_real, merged_warnings
from ._labeller import UNKNOWN, Labeller
from ._listener import Heard, Listener, batches_of
from ._many import for_each_clip
from ._model import ModelView
from ._stream import LiveStream

_SILENCE_DB = 60


class _Detector:
    """Finds the events in one stream of mono samples."""

    def __init__(self, view: ModelView, sr: int, *, sensitivity: float, miss_rate: float) -> None:
        check_real(sensitivity, "sensitivity", 0, 1)
        check_real(miss_rate, "miss_rate", 0, 1)
        stream = view.open_stream(sr, window=None, overlapping=True, familiarity=miss_rate > 0)
        self._listener = Listener(view, stream, sr, _SILENCE_DB)
        self._labeller, self._background = None, "normal" if view.finds_anomalies else UNKNOWN
        if stream.event_rule is None:  # Events are the timeline's runs of a known class.
            miss_rate = miss_rate and miss_rate ** (2 * sensitivity)
            self._labeller = Labeller(self._listener, miss_rate)
            # Runs shorter than the averaging are slivers where two other sounds meet.
            sliver = stream.reach * self._listener.step_seconds
            rule = EventRule(threshold=0.0, shortest=sliver, gap=sliver)
        else:
            self._threshold = rejection_threshold(stream.known_scores, miss_rate)
            rule = stream.event_rule.at(sensitivity)
        self._finder = EventFinder(rule, stream.classes, self._listener.step_seconds)

    def push(self, block: Waveform) -> list[Segment]:
        return self._ended(self._find(self._listener.push(block)))

    def flush(self) -> list[Segment]:
        return self._ended(self._find(self._listener.flush()) + self._finder.flush())

    def _find(self, parts: Iterable[Heard]) -> list[Segment]:
        return [event for heard in parts for event in self._finder.push(self._scores(heard))]

    def _scores(self, heard: Heard) -> Scores:
        values = heard.scores.values
        if self._labeller is None:
            kept = (heard.levels > heard.limits)[:, np.newaxis]
            if heard.scores.familiarity is not None:
                kept &= heard.scores.familiarity[:, np.newaxis] >= self._threshold
        else:
            kept = self._labeller.decide(heard).winners[:, np.newaxis] == np.arange(values.shape[1])
        return heard.scores._replace(values=values * kept)

    def _ended(self, events: list[Segment]) -> list[Segment]:
        end = self._listener.duration  # The last step may pass it.
        return [e._replace(end=min(e.end, end)) for e in events if e.label != self._background]


@merged_warnings()
def detect(
    model: Any, clip: Clip, *, sensitivity: float = 0.5, miss_rate: float = 0.05, verbose: int = 0
) -> list[Segment]:
    """Find the events in a recording of any length.

    Parameters
    ----------
    model : Pipeline
        A fitted model, or a fitted search over one. The events are:

        - for `make_event_detector`, those of each class, with the rules that it learned;
        - for `make_source_classifier`, where a class has a large share of the joint code, so that
          sources are found where they overlap;
        - for `make_sound_classifier` and other classifiers, the stretches of a known class, with
          unknown sound as the background;
        - for `make_anomaly_detector`, the stretches that are not normal, labelled "anomaly".
    clip : path, Span, (waveform, sr) or waveform
        The recording. A bare waveform is taken to have the model's rate.
    sensitivity : float, default=0.5
        From 0 to 1. Higher finds more events, true and false; 0.5 is the model as it was fitted.
    miss_rate : float, default=0.05
        For classifiers, the share of known sound that may be taken for background, as in `segment`.
    verbose : int, default=0
        Whether to show a progress bar on standard error.

    Returns
    -------
    list of Segment
        Records with `start`, `end`, `label` and `score`, in the order of their starts. They may
        overlap and leave gaps.

    See Also
    --------
    detect_all : The same for many recordings, in parallel.
    StreamDetector : The same events as audio arrives.
    event_report : Precision, recall and F1 against the truth.

    Examples
    --------
    >>> from sklearn_sparseaudio import detect, make_source_classifier, make_sources
    >>> data = make_sources(3, random_state=0)
    >>> model = make_source_classifier(random_state=0).fit(data.clips, data.target)
    >>> _, (engine, sr), (hiss, _) = make_sources(3, n_clips=1, random_state=1).clips
    >>> sorted({event.label for event in detect(model, (engine + hiss, sr))})
    ['engine', 'hiss']
    """
    view = ModelView(model)
    return _events(view, sensitivity, miss_rate, check_clip(clip, view.sr), verbose)


def detect_all(
    model: Any,
    clips: Iterable[Clip],
    *,
    sensitivity: float = 0.5,
    miss_rate: float = 0.05,
    return_errors: bool = False,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> list[Any]:
    """Search many recordings for events, on threads or on a cluster.

    Parameters
    ----------
    model : Pipeline
        Fitted, of any kind that `detect` takes.
    clips : sequence of clips
        The recordings. Workers open the files themselves.
    sensitivity, miss_rate : float
        As for `detect`.
    return_errors : bool, default=False
        Whether a clip that cannot be read gets its ValueError in place of its events, so that the
        other results are kept. Otherwise one error names all such clips.
    n_jobs : int, default=None
        The number of threads, or of workers under `joblib.parallel_config`. -1 uses all.
    verbose : int, default=0
        Whether to show a progress bar on standard error.

    Returns
    -------
    list of list of Segment
        What `detect` gives for each clip.

    Examples
    --------
    >>> from sklearn_sparseaudio import detect_all, make_source_classifier, make_sources
    >>> data = make_sources(2, random_state=0)
    >>> model = make_source_classifier(random_state=0).fit(data.clips, data.target)
    >>> found, error = detect_all(model, [data.clips[-1], "lost.wav"], return_errors=True)
    >>> found[0].label, type(error).__name__
    ('engine', 'ValueError')
    """
    view = ModelView(model)
    _Detector(view, view.sr, sensitivity=sensitivity, miss_rate=miss_rate)  # Refuses bad options.
    return for_each_clip(
        partial(map, partial(_events, view, sensitivity, miss_rate)),
        clips,
        view,
        return_errors=return_errors,
        n_jobs=n_jobs,
        progress="Searching" if verbose else None,
    )


def _events(
    view: ModelView, sensitivity: float, miss_rate: float, clip: CheckedClip, verbose: int = 0
) -> list[Segment]:
    detector = _Detector(view, clip.sr, sensitivity=sensitivity, miss_rate=miss_rate)
    batches = batches_of(clip, "Searching" if verbose else None)
    events = [event for batch in batches for event in detector.push(batch)] + detector.flush()
    return sorted(events, key=lambda event: event[:2])


class StreamDetector(LiveStream):
    """Find events in audio that arrives in blocks of any size.

    The events are those of `detect`, wherever the blocks end. Each comes once it is known to have
    ended, so not always in the order of their starts. Memory does not grow with the stream.

    Parameters
    ----------
    model : Pipeline
        Fitted, of any kind that `detect` takes.
    sr : int, default=None
        The sample rate of the blocks, which are resampled to the model's. None is the model's.
    sensitivity, miss_rate : float
        As for `detect`.

    See Also
    --------
    StreamClassifier : A label for every step, without waiting for an event to end.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_sparseaudio import StreamDetector, make_source_classifier, make_sources
    >>> data = make_sources(2, random_state=0)
    >>> model = make_source_classifier(random_state=0).fit(data.clips, data.target)
    >>> engine, sr = data.clips[-1]
    >>> stream = StreamDetector(model, sr=sr)
    >>> events = [event for block in np.split(engine, 20) for event in stream.push(block)]
    >>> [event.label for event in events + stream.flush()]
    ['engine']
    """

    def __init__(
        self,
        model: Any,
        sr: int | None = None,
        *,
        sensitivity: float = 0.5,
        miss_rate: float = 0.05,
    ) -> None:
        view = ModelView(model)
        super().__init__(
            view, sr, partial(_Detector, view, sensitivity=sensitivity, miss_rate=miss_rate)
        )
