"""The frames that `ClipClassifier` trains on, and those that it tests itself on meanwhile."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from ...audio import recording_ids
from ...preprocessing import ClipFrames
from ...utils import call_with_notices, evenly_spaced
from ._judge import SourceJudge
from ._voters import Voters

WINDOW_SECONDS = 0.5
"""Audio behind one decision of a timeline, and in one held-out window."""

WINDOW_FRAMES = 8
"""Evenly spaced frames that stand for a window."""

_N_FOLDS = 3
_MIN_TRAINING_FRAMES = 150
_FOLD_FRAMES = 200, 800  # A fold trains on every other frame of a class, within these limits.
_PLAIN_WINDOW = 32  # Frames in a window where their times are not known.
_CLASS_WINDOWS, _CLIP_WINDOWS = 18, 3  # To test in each class, and at least in each tested clip.
_TESTED_CLIPS, _LEAST_TESTED_CLIPS = 240, 8  # In all, and in each class.
_DETUNING, _HISS_DB = 0.025, 35.0
_DRIFT = 1.3
_LEAST_CLICKS = 10  # Frames, of which one impulse is in about four.


class Plan(NamedTuple):
    """What to draw from each clip."""

    n_frames: np.ndarray
    n_loudest: np.ndarray  #: Frames that count however quiet they are.
    n_windows: np.ndarray
    fold: np.ndarray  #: Or -1, if its class is one recording and is held out by time.
    turn: np.ndarray  #: How many windows its class has had before.
    start: np.ndarray  #: The share of its class's clips that come before it...
    length: np.ndarray  #: ...and that it is.

    @classmethod
    def of(cls, clips: Sequence[Any], labels: np.ndarray, max_frames: int, *, test: bool) -> Self:
        """Give classes equal shares, and the clips in a class too."""
        counts = np.bincount(labels)
        plan = cls(*np.zeros((5, len(labels)), np.intp), *np.zeros((2, len(labels))))
        lazy = test and isinstance(clips, ClipFrames)
        recordings = recording_ids(clips.clips) if lazy else np.arange(len(labels))  # type: ignore[attr-defined]
        n_tested = max(_LEAST_TESTED_CLIPS, _TESTED_CLIPS // len(counts))
        for k, n in enumerate(counts):
            own = np.flatnonzero(labels == k)
            edges = np.arange(n + 1) * (max_frames // len(counts)) // n
            plan.n_frames[own] = np.maximum(1, np.diff(edges))
            plan.n_loudest[own] = _MIN_TRAINING_FRAMES // n
            plan.start[own], plan.length[own] = np.arange(n) / n, 1 / n
            ranks = np.unique(recordings[own], return_inverse=True)[1]
            plan.fold[own] = ranks * _N_FOLDS // (ranks.max() + 1) if ranks.any() else -1
            if test:
                tested = own[evenly_spaced(n, min(n, n_tested))]
                plan.n_windows[tested] = max(_CLIP_WINDOWS, -(-_CLASS_WINDOWS // len(tested)))
                plan.turn[tested] = np.arange(len(tested)) * _CLIP_WINDOWS
        return plan


class Draw(NamedTuple):
    """What was drawn from one clip."""

    frames: np.ndarray
    folds: np.ndarray
    windows: np.ndarray  #: Windows x `WINDOW_FRAMES` x features.
    window_folds: np.ndarray
    window_weights: np.ndarray  #: Windows x `WINDOW_FRAMES`.
    resampled: bool
    n_counted: int
    n_clicks: int  #: Frames with clicks, if those hold most of the clip's weight.
    power: float | None  #: Of amplitude, if the frames are spectra.


def draw(voters: Voters, plan: Plan, weight_power: float, top_db: float | None) -> Draw:
    """Take evenly spaced frames of a clip, and windows from its loudest to its quietest."""
    rows, weights = voters.weights(weight_power, top_db, minimum=int(plan.n_loudest))
    n, size = len(rows), _PLAIN_WINDOW
    if voters.origin is not None:
        transformer = voters.origin.transformer
        size = max(1, WINDOW_SECONDS * transformer.sr_ / transformer.hop_length_)
    n_windows = min(n, max(round(n / size), _N_FOLDS if plan.fold < 0 else 1))
    edges = np.arange(n_windows + 1) * n // max(n_windows, 1)
    folds = np.full(n_windows, plan.fold)
    if plan.fold < 0:
        places = plan.start + plan.length * (np.arange(n_windows) + 0.5) / max(n_windows, 1)
        folds = (places * _N_FOLDS).astype(np.intp)

    count = min(n_windows, int(plan.n_windows))
    by_weight = np.argsort(np.diff(-np.r_[0, weights.cumsum()][edges]), kind="stable")
    tested = np.sort(by_weight[np.arange(count) * n_windows // max(count, 1)])
    within = np.outer(np.diff(edges)[tested], (np.arange(WINDOW_FRAMES) + 0.5) / WINDOW_FRAMES)
    probes = edges[tested, np.newaxis] + within.astype(np.intp)
    chosen = evenly_spaced(n, min(n, int(plan.n_frames)))

    needed = np.union1d(chosen, probes)
    frames = voters.take(rows[needed])
    windows, clicks = frames[np.searchsorted(needed, probes)], voters.clicks[rows]
    spectra = voters.origin is not None and voters.kind == "spectrum"
    return Draw(
        frames if len(needed) == len(chosen) else frames[np.searchsorted(needed, chosen)],
        folds[np.searchsorted(edges, chosen, "right") - 1],
        windows,
        folds[tested],
        weights[probes],
        voters.origin is not None and voters.origin.source_sr != voters.origin.transformer.sr_,
        n,
        int(clicks.sum()) if weights @ clicks > 0.5 else 0,
        voters.power if spectra else None,
    )


def _as_other_takes(windows: np.ndarray, power: float | None, turn: int) -> np.ndarray:
    """Return windows of spectra with some changed slightly, as another take would differ.

    Within one recording a tone or a clean background never varies, so the least change of it would
    count as unknown. These changes hardly move the scores of broad sounds.
    """
    if power is None or not len(windows):
        return windows
    windows = windows.copy()
    bins, random = np.arange(windows.shape[2]), np.random.default_rng(turn)
    for index, window in enumerate(windows, turn):
        if index % 4 == 1:
            ratio = 1 + (_DETUNING if index % 8 == 1 else -_DETUNING)
            window[:] = window[:, np.minimum((bins * ratio).round().astype(np.intp), bins[-1])]
        elif index % 4 == 3:
            peak = window.max()
            energies = (window / peak) ** (2 / power)
            noise = random.exponential(energies.mean() * 10 ** (-_HISS_DB / 10), window.shape)
            window[:] = peak * (energies + noise) ** (power / 2)
    return windows


class HeldOut(NamedTuple):
    """How each frame of the held-out windows was scored."""

    labels: np.ndarray  #: One for each window.
    units: np.ndarray  #: The windows of a clip share one, unless they were held out by time.
    by_time: np.ndarray
    weights: np.ndarray
    best: np.ndarray
    fits: np.ndarray  #: With a last axis for the two measures.
    scores: np.ndarray  #: With a last axis for the classes.

    def means(self, values: np.ndarray) -> np.ndarray:
        """Return each unit's weighted mean of values that are given for each frame."""
        weights = self.weights + np.finfo(float).tiny
        weights /= np.bincount(self.units, weights.sum(axis=1))[self.units, np.newaxis]
        means = np.zeros((self.units.max() + 1, *values.shape[2:]))
        np.add.at(means, self.units, np.einsum("wf,wf...->w...", weights, values))
        return means

    def of_units(self, values: np.ndarray) -> np.ndarray:
        """Return for each unit the value that its windows share."""
        return values[np.unique(self.units, return_index=True)[1]]


def with_drift(familiarity: np.ndarray) -> np.ndarray:
    """Allow for a source that strays further than it did within the audio that was held out."""
    return np.minimum(familiarity, _DRIFT * familiarity)


class TrainingFrames:
    """The draws of all clips. It empties the list that it is given, so as to hold them once."""

    def __init__(self, draws: list[Draw], plan: Plan, labels: np.ndarray) -> None:
        widths = sorted({each.frames.shape[1] for each in draws})
        if len(widths) > 1:
            raise ValueError(f"The clips' frames differ in their number of features: {widths}.")
        self._folds = np.concatenate([each.folds for each in draws])
        self._window_folds = np.concatenate([each.window_folds for each in draws])
        self._window_weights = np.concatenate([each.window_weights for each in draws])
        turns = zip(draws, plan.turn.tolist(), strict=True)
        self._windows = [(each.windows, each.power, turn) for each, turn in turns]
        self.clips = np.repeat(np.arange(len(draws)), [len(each.frames) for each in draws])
        self.labels = labels[self.clips]
        owners = np.repeat(np.arange(len(draws)), [len(each.windows) for each in draws])
        self._window_labels = labels[owners]
        self._by_time = plan.fold[owners] < 0
        self._units = np.where(self._by_time, len(draws) + np.arange(len(owners)), owners)
        #: The frames of each class that counted, whether they were drawn or not.
        self.n_counted = np.bincount(labels, [each.n_counted for each in draws]).astype(np.intp)
        self.resampled = all(each.resampled for each in draws)
        n_clicks = np.array([each.n_clicks for each in draws])
        mostly = np.bincount(labels, n_clicks > 0) > np.bincount(labels) / 2
        #: Whether some class is made of clicks.
        self.has_clicks = bool((mostly & (np.bincount(labels, n_clicks) > _LEAST_CLICKS)).any())

        dtype = np.result_type(*{each.frames.dtype for each in draws})
        self.frames = np.empty((len(self.clips), widths[0]), dtype)
        end = len(self.frames)
        while draws:
            frames = draws.pop().frames
            self.frames[end - len(frames) : end] = frames
            end -= len(frames)

    def hold_out(self, rows: np.ndarray, learn: Callable[[np.ndarray], Any]) -> HeldOut | None:
        """Score each fold's windows by the estimator that `learn` fits to other `rows`."""
        parts, windows = [], np.concatenate([_as_other_takes(*each) for each in self._windows])
        for fold in np.unique(self._window_folds):
            tested, kept = self._window_folds == fold, []
            for k in range(self.labels.max() + 1):
                own = rows[self.labels[rows] == k]
                if (apart := self._folds[own] != fold).any():
                    own = own[apart]
                else:
                    tested &= self._window_labels != k
                count = min(len(own), np.clip(len(own) // 2, *_FOLD_FRAMES))
                kept.append(own[evenly_spaced(len(own), count)])
            if tested.any():
                try:  # What there is to warn of, the fit on all frames has said.
                    test = partial(self._test, learn, windows[tested], tested)
                    parts.append(call_with_notices(test, np.concatenate(kept))[0])
                except ValueError:  # A part of the frames is too little for this estimator.
                    return None
        if not parts:
            return None
        held = HeldOut(*map(np.concatenate, zip(*parts, strict=True)))
        return held._replace(units=np.unique(held.units, return_inverse=True)[1])

    def _test(
        self,
        learn: Callable[[np.ndarray], Any],
        windows: np.ndarray,
        tested: np.ndarray,
        rows: np.ndarray,
    ) -> HeldOut:
        judge = SourceJudge(learn(rows))
        frames = judge.rows(np.concatenate(windows))
        scores = judge.leading(frames)
        best, fits = judge.fits(frames, scores)
        known = self._window_labels, self._units, self._by_time, self._window_weights
        labels, units, by_time, weights = (each[tested] for each in known)
        found = (each.reshape(*weights.shape, *each.shape[1:]) for each in (best, fits, scores))
        return HeldOut(labels, units, by_time, weights, *found)
