"""The estimator that learns events from annotated recordings."""

import math
from functools import partial
from itertools import chain
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from ...audio import CheckedClip, read_blocks, recording_ids
from ...metrics import check_events, event_report, event_step
from ...preprocessing import ClipFrames
from ...utils import check_atom_count, check_integer, check_real, map_items, merged_warnings
from .._event_rule import EventFinder, EventRule
from .._input import light_jobs, tag_clip_input
from .._scores import Listening, ScoreStream
from .._segment import Segment
from ._annotations import index_events
from ._ensemble import Plan, fit_networks
from ._excerpts import CLASS, Excerpt, is_clean, read_excerpts, split
from ._features import PATCH, STRIDE, Features, learn_atoms
from ._foreground import BACKGROUND_BLOCKS, foreground_stage
from ._network import Network
from ._scenes import Scenes
from ._stream import EventStream, Scorer
from ._tuning import learn_rule

_EVENTS, _UPDATES = (17, 200, 500, 1000), (100, 1200, 1200, 2400)  # Interpolated.
_ATOM_SCENES = 48
_EXCERPT_STEPS = 640
_MIN_SCENE_STEPS = 48
_CONTEXT_SECONDS = 0.7
_CONTEXT_STEPS, _BLOCK_STEPS = (8, 45), (4, 128)  # The least and the most.


class EventDetector(BaseEstimator):
    """Find events, also where they overlap, having learned them from annotated recordings.

    Each spectrum is divided by a running estimate of the background, so the level of a recording
    and steady noise matter little. Patches of the result are coded by a learned dictionary, and
    small networks turn the pooled codes into an activity and an onset score for each class at each
    step. They learn from scenes that are mixed from changed pieces of the recordings.

    The recordings, or blocks of time if they are too few, form three folds. Each of up to three
    networks first learns without one fold, on which each class's rule for making events of scores
    is chosen. It then learns from all, and the networks' scores are averaged.

    Parameters
    ----------
    sensitivity : float, default=0.5
        From 0 to 1. Higher finds more events, true and false; 0.5 aims at the best F1. It may be
        changed after fitting.
    n_atoms : int, default=64
        Atoms in the dictionary of patches.
    max_iter : int, default=None
        Updates of each network, to which the time of `fit` is about proportional. None follows
        the number of events, from 100 for a few to 2,400 for a thousand.
    n_jobs : int, default=None
        Recordings that are read, or networks that are trained, at once. None means 1 unless a
        joblib context says otherwise, and -1 means all cores.
    random_state : int, RandomState instance or None, default=None
        Seeds the scenes, the dictionary, the network and what is held out.
    verbose : int, default=0
        If positive, show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    thresholds_ : ndarray of shape (n_classes,)
        An event lasts while its activity is at least this.
    peaks_ : ndarray of shape (n_classes,)
        The activity that an event must reach somewhere. `sensitivity` moves it.
    shortest_ : ndarray of shape (n_classes,)
        Seconds that an event must last.
    gaps_ : ndarray of shape (n_classes,)
        Seconds of the longest pause within an event.
    onset_thresholds_ : ndarray of shape (n_classes,)
        The onset score at which one event ends and the next begins.
    step_columns_ : int
        Spectra for each step of the scores.
    context_steps_ : int
        Steps in the widest of the means that the networks take before and after a step.
    block_columns_ : int
        Spectra in each of the 60 blocks from which the background is estimated.
    clean_ : bool
        Whether the background is digital silence, as in synthetic audio.
    whitener_ : Whitener
        Fitted to patches of 8 spectra by 16 bands.
    dictionary_ : KMeansDictionary
        The atoms of the whitened patches.
    networks_ : list of list of ndarray
        The layers of each network: weights, with the bias as their last row.
    n_iter_ : int
        The updates that were made.

    See Also
    --------
    make_event_detector : This estimator after the `LogMel` step that it needs.
    detect : Search one recording.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_sparseaudio import EventDetector, LogMel
    >>> model = make_pipeline(LogMel(frame_ms=10, hop_ms=2.5), EventDetector(sensitivity=0.7))
    """

    predicts_events: ClassVar[bool] = True
    works_lightly: ClassVar[bool] = True  # See `light_jobs`.

    classes_: Annotated[np.ndarray, "classes"]
    thresholds_: Annotated[np.ndarray, "classes"]
    peaks_: Annotated[np.ndarray, "classes"]
    shortest_: Annotated[np.ndarray, "classes"]
    gaps_: Annotated[np.ndarray, "classes"]
    onset_thresholds_: Annotated[np.ndarray, "classes"]
    step_columns_: int
    context_steps_: int
    block_columns_: int
    clean_: bool
    whitener_: Any
    dictionary_: Any
    networks_: list[list[Annotated[np.ndarray, "inputs outputs"]]]
    n_iter_: int

    def __init__(
        self,
        *,
        sensitivity: float = 0.5,
        n_atoms: int = 64,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.sensitivity = sensitivity
        self.n_atoms = n_atoms
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @merged_warnings()
    def fit(self, X: ClipFrames, y: Any) -> Self:
        """Learn the events. Time without one is background.

        Memory is bounded: of long recordings, only a sample of the stretches with and without
        events is read.

        Parameters
        ----------
        X : sequence of ndarray
            What `LogMel` returns for the recordings.
        y : list of lists
            For each recording, its events: records with `start`, `end` and `label`, or tuples of
            those. Events that have no duration within the audio are left out, with a warning.

        Returns
        -------
        self : object
            The fitted detector.
        """
        check_real(self.sensitivity, "sensitivity", 0, 1)
        check_integer(self.n_atoms, "n_atoms")
        check_atom_count(self.n_atoms)
        if self.max_iter is not None:
            check_integer(self.max_iter, "max_iter", 2)
        transformer = _check_spectra(getattr(X, "transformer", None))
        column = transformer.hop_length_ / transformer.sr_
        checked = check_events(y, len(X))
        self.classes_, events = index_events(checked, X.clips, column)
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31))

        every = np.concatenate(events)
        lengths = [np.diff(every[every[:, CLASS] == c, :CLASS]) for c in range(len(self.classes_))]
        brief, long = np.transpose([np.quantile(group, [0.1, 0.9]) for group in lengths]) * column
        self._set_scales(event_step(checked), long.max(), column)
        self.n_iter_ = self.max_iter or round(np.interp(len(every), _EVENTS, _UPDATES))

        folds = split(self._read(X, events, random), len(self.classes_), random)
        n_steps = max(_MIN_SCENE_STEPS, 2 * self.context_steps_ + 6)
        scenes = [
            Scenes(excerpts, self.step_columns_, n_steps, len(every) / len(lengths))
            for excerpts in [*folds, list(chain(*folds))]
        ]
        drawn = (scenes[-1].draw(random)[0] for _ in range(_ATOM_SCENES))
        self.whitener_, self.dictionary_ = learn_atoms(drawn, self.n_atoms, random)
        plan = Plan(
            folds, scenes, self._features(), len(lengths), self.context_steps_, self.n_iter_
        )
        networks, held_out = fit_networks(plan, random, n_jobs=self.n_jobs, verbose=self.verbose)
        self.networks_ = [network.layers for network in networks]
        rule = learn_rule(held_out, brief, self.step_columns_ * column)
        self.thresholds_, self.shortest_, self.gaps_, self.peaks_, self.onset_thresholds_ = map(
            np.asarray, rule
        )
        return self

    def _set_scales(self, step: float, long: float, column: float) -> None:
        """Settle the time scales, given the seconds of a step, of a long event and of a column."""
        self.step_columns_ = STRIDE[0] * max(1, round(step / column / STRIDE[0]))
        step = self.step_columns_ * column
        # Even brief calls are told apart by the song around them.
        self.context_steps_ = int(np.clip(max(_CONTEXT_SECONDS, long / 5) / step, *_CONTEXT_STEPS))
        # A long event must fill too little of the background's window to be taken for it.
        block = np.clip(math.ceil(3 * long / step / BACKGROUND_BLOCKS), *_BLOCK_STEPS)
        self.block_columns_ = self.step_columns_ * int(block)

    def _read(
        self, X: ClipFrames, events: list[np.ndarray], random: np.random.Generator
    ) -> list[Excerpt]:
        """Return the foregrounds of as much of the recordings as there is room for."""
        window = BACKGROUND_BLOCKS * self.block_columns_
        length = max(_EXCERPT_STEPS * self.step_columns_, 2 * window)
        excerpts = read_excerpts(X, events, recording_ids(X.clips), length, random, self.n_jobs)
        if not any(len(excerpt.events) and excerpt.columns.any() for excerpt in excerpts):
            raise ValueError("Nothing can be learned: the events hold only silence.")
        self.clean_ = is_clean(excerpts)
        for i, excerpt in enumerate(excerpts):
            stage = foreground_stage(self.block_columns_, clean=self.clean_)
            foreground = np.concatenate(stage([excerpt.columns], last=True))
            excerpts[i] = excerpt._replace(columns=foreground[: len(excerpt.columns)].copy())
        return excerpts

    @merged_warnings()
    def predict(self, X: ClipFrames) -> list[list[Segment]]:
        """Find the events in each recording, reading it in blocks.

        Parameters
        ----------
        X : sequence of ndarray
            What `LogMel` returns for the recordings.

        Returns
        -------
        list of list of Segment
            For each recording, its events in the order of their starts.
        """
        check_is_fitted(self, "thresholds_")
        search = partial(self._search, _check_spectra(getattr(X, "transformer", None)))
        progress = "Searching" if self.verbose else None
        n_jobs = light_jobs(self.n_jobs, X.clips, X.transformer.sr_)
        return list(map_items(search, X.clips, n_jobs=n_jobs, progress=progress))

    def score(self, X: ClipFrames, y: Any) -> float:
        """Return the event F1, pooled over all classes and recordings, as in `event_report`.

        Parameters
        ----------
        X : sequence of ndarray
            What `LogMel` returns for the recordings.
        y : list of lists
            The true events of each recording.

        Returns
        -------
        float
            From 0 to 1.
        """
        return float(event_report(check_events(y, len(X)), self.predict(X)).f1)

    def open_stream(self, listening: Listening) -> ScoreStream:
        """Start scoring a stream.

        :meta private:
        """
        return self._open(_check_spectra(listening.before[-1]))

    def _features(self) -> Features:
        return Features(self.whitener_, self.dictionary_, self.step_columns_)

    def _open(self, transformer: Any) -> EventStream:
        rule = EventRule(
            self.thresholds_, self.shortest_, self.gaps_, self.peaks_, self.onset_thresholds_
        )
        return EventStream(
            transformer,
            foreground_stage(self.block_columns_, clean=self.clean_),
            Scorer(
                self._features(),
                [Network(layers, self.context_steps_) for layers in self.networks_],
            ),
            self.classes_,
            self.step_columns_ * transformer.hop_length_,
            rule.at(self.sensitivity),
        )

    def _search(self, transformer: Any, clip: CheckedClip) -> list[Segment]:
        stream = self._open(transformer)
        finder = EventFinder(stream.event_rule, self.classes_, stream.step / transformer.sr_)
        events = []
        for samples in read_blocks(clip, transformer.sr_):
            events += finder.push(stream.push(samples))
        events += finder.push(stream.flush()) + finder.flush()
        ended = (event._replace(end=min(event.end, clip.duration)) for event in events)
        return sorted(ended, key=lambda event: event[:2])

    def __sklearn_tags__(self) -> Tags:
        tags = tag_clip_input(super().__sklearn_tags__())
        tags.target_tags.required = True
        return tags


def _check_spectra(transformer: Any) -> Any:
    if not getattr(transformer, "streams_decibels", False):
        raise ValueError(
            "EventDetector must come straight after LogMel, as in make_event_detector() or "
            "make_pipeline(LogMel(), EventDetector())."
        )
    if transformer.n_mels < PATCH[1]:
        raise ValueError(f"EventDetector needs n_mels >= {PATCH[1]}, got {transformer.n_mels}.")
    return transformer
