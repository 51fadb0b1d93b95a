"""Learning from normal sound alone."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from scipy.special import stdtrit
from sklearn.base import OutlierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from ...audio import mel_edges
from ...classification import rejection_threshold
from ...dictionary import KMeansDictionary
from ...preprocessing import SILENT_DB, ClipFrames, Whitener
from ...utils import (
    CachingEstimator,
    Notice,
    check_atom_count,
    check_integer,
    check_real,
    map_items,
    merged_warnings,
    report,
    unit_rows,
)
from .._input import light_jobs, tag_clip_input
from .._scores import Listening, ScoreStream
from ._distances import Normal, Spectra
from ._features import (
    PATCH_SHAPE,
    RANGE_DB,
    Description,
    Part,
    describe,
    mean_spectra,
    parts,
    patches_of,
)
from ._stream import AnomalyStream
from ._windows import (
    BATCH,
    TOO_LITTLE,
    Sample,
    covering_windows,
    frame_counts,
    sample_windows,
    window_lengths,
)

_PASSBAND = 0.9  # Of the Nyquist frequency. Resampling changes what lies above it.
_MAX_WINDOW = 60.0
_MAX_PATCHES = 8192
_LEAST_SPREAD = 0.05
_MIN_TRIALS = 6  # Fewer recordings count as this many, or nothing would ever be an anomaly.
_STEADY_DB, _VARIED_DB = 1.0, 3.0


class AnomalyDetector(OutlierMixin, CachingEstimator):
    """Tell whether clips sound like the normal ones that it was fitted on.

    It follows `LogMel`, and judges each window of a clip in four ways. The spectra of its moments
    and of its seconds, with their levels, are matched to a dictionary of normal spectra. Its
    rhythm, and its texture (the pooled codes of its patches, and how its bands move), are coded
    over a dictionary of normal windows. A clip is as anomalous as its worst window, allowing for
    how many it has.

    Parameters
    ----------
    false_alarm_rate : float, default=0.01
        The share of new normal clips, of any length, that may be called anomalous, up to 0.5. The
        threshold comes from scores that are held out by recording, or by time if there is only one.
    window : float, default=4.8
        The most seconds that are judged at once, which bounds the slowest rhythm that is noticed.
        It is shortened to the median training clip, and to a sixth of all the training audio.
    n_atoms : int, default=64
        The most atoms in the dictionary of patches.
    n_jobs : int, default=None
        Clips that are decoded and scored at once. None means 1 unless a joblib context says
        otherwise, and -1 means all cores.
    random_state : int, RandomState instance or None, default=None
        Seeds the choice of windows and the dictionaries.

    Attributes
    ----------
    offset_ : float
        The threshold: ``decision_function = score_samples - offset_``.
    components_ : ndarray of shape (n_atoms, n_components)
        The dictionary of whitened patches.
    whitener_ : Whitener
        What patches pass through first.
    spectra_ : list of ndarray of shape (n_spectra, n_bands)
        The dictionaries of the spectra of moments and of seconds, in decibels.
    scatters_ : list of ndarray of shape (n_bands, n_bands)
        For each, the covariance of what its nearest atom leaves of a normal spectrum.
    exemplars_ : ndarray of shape (n_windows, n_features)
        The rhythm and texture of at most 512 normal windows.
    analysis_ : tuple of int
        The sample rate, frame length, hop length and number of bands of the `LogMel` before it.
    band_edges_ : ndarray of shape (n_bands + 2,)
        In Hz. Band ``b`` spans the edges from ``b`` to ``b + 2``. The bands in the top tenth of
        the range are left out, because resampling changes them.
    floor_ : float
        The level, 70 dB under the usual peak, below which nothing is measured.
    n_recordings_ : int
        The recordings that the windows came from.
    window_lengths_ : ndarray of shape (n_lengths,)
        The frames in a window, and in the shorter windows that serve for shorter clips.
    centres_, spreads_ : ndarray of shape (n_lengths, 4)
        For each length and way of judging, the log distance that scores 0, and the spread of
        held-out windows, which is the unit of the scores.
    held_out_scores_ : list of ndarray
        For each length, the sorted scores of held-out normal sound.

    See Also
    --------
    make_anomaly_detector : The pipeline that ends with this estimator.
    AnomalyDisplay : Shows where a clip is anomalous.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_sparseaudio import AnomalyDetector, LogMel
    >>> fan = np.random.default_rng(0).normal(size=(21, 8000))
    >>> model = make_pipeline(LogMel(8000), AnomalyDetector(random_state=0)).fit(list(fan[1:]))
    >>> model.predict([fan[0], 2 * fan[0]])
    array([ 1, -1])
    """

    works_lightly: ClassVar[bool] = True  # See `light_jobs`.

    offset_: float
    components_: Annotated[np.ndarray, "atoms components"]
    whitener_: Whitener
    scatters_: Annotated[list[Annotated[np.ndarray, "bands bands"]], "2"]
    spectra_: Annotated[list[Annotated[np.ndarray, "spectra bands"]], "2"]
    exemplars_: Annotated[np.ndarray, "windows features"]
    analysis_: tuple[int, int, int, int]
    band_edges_: Annotated[np.ndarray, "edges"]
    floor_: float
    n_recordings_: int
    window_lengths_: Annotated[np.ndarray, "lengths"]
    centres_: Annotated[np.ndarray, "lengths 4"]
    spreads_: Annotated[np.ndarray, "lengths 4"]
    held_out_scores_: Annotated[list[Annotated[np.ndarray, "scores"]], "lengths"]

    def __init__(
        self,
        false_alarm_rate: float = 0.01,
        *,
        window: float = 4.8,
        n_atoms: int = 64,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.window = window
        self.n_atoms = n_atoms
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ClipFrames, y: Any = None) -> Self:
        """Learn what is normal, and how far held-out normal sound strays from it.

        Parameters
        ----------
        X : output of LogMel
            Normal clips of any length. Memory does not grow with them.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted detector.
        """
        self._check_parameters()
        mel = _front_end(X)
        edges = _usable_edges(mel)
        random = check_random_state(self.random_state)
        sample = sample_windows(X, self.window, random, self.n_jobs)
        sample = sample._replace(windows=[w[:, : len(edges) - 2] for w in sample.windows])
        peaks = [peak for window in sample.windows if (peak := window.max()) > SILENT_DB + 1]
        if not peaks:
            raise ValueError("The normal clips hold only silence.")
        if not all(kept.any() for kept, _ in sample.folds()):
            raise ValueError(TOO_LITTLE)
        self._reset_cache()
        self.analysis_, self.band_edges_ = _analysis(mel), edges
        self.floor_ = float(np.median(peaks)) - RANGE_DB
        self.window_lengths_ = window_lengths(max(map(len, sample.windows)))
        self.n_recordings_ = len(set(sample.recordings))
        self._learn_patches(sample.windows, random)
        self._learn_normal(sample, random)
        self.offset_ = self._threshold(self.window_lengths_[0], self.window_lengths_[0])
        return self

    def score_samples(self, X: ClipFrames) -> np.ndarray:
        """Return how normal each clip is.

        Parameters
        ----------
        X : output of LogMel
            Clips of any length.

        Returns
        -------
        ndarray of shape (n_clips,)
            Higher is more normal. Scores are comparable between clips of different lengths.
        """
        return self.decision_function(X) + self.offset_

    @merged_warnings()
    def decision_function(self, X: ClipFrames) -> np.ndarray:
        """Return how far each clip's score is above the threshold.

        Parameters
        ----------
        X : output of LogMel
            Clips of any length.

        Returns
        -------
        ndarray of shape (n_clips,)
            Negative for anomalies.
        """
        check_is_fitted(self)
        self._check_parameters()
        if _analysis(_front_end(X)) != self.analysis_:
            raise ValueError("These frames come from another LogMel than the one before fit.")
        clips = [X[index : index + 1] for index in range(len(X))]
        n_jobs = light_jobs(self.n_jobs, X.clips, X.transformer.sr_)
        return np.fromiter(map_items(self._clip_margin, clips, n_jobs=n_jobs), np.float64)

    def predict(self, X: ClipFrames) -> np.ndarray:
        """Tell normal clips from anomalous ones.

        Parameters
        ----------
        X : output of LogMel
            Clips of any length.

        Returns
        -------
        ndarray of shape (n_clips,)
            1 for a normal clip, and -1 for an anomaly.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def open_stream(self, listening: Listening) -> ScoreStream:
        """Return a stream of scores, in which 0.5 is the threshold.

        :meta private:
        """
        check_is_fitted(self)
        n_bands = self._bands_at(listening.source_sr)
        return AnomalyStream(
            listening, self.window_lengths_, partial(self._margins, n_bands=n_bands)
        )

    def deviations(self, windows: np.ndarray, source_sr: int) -> np.ndarray:
        """From windows x frames x bands to windows x bands of standard deviations from normal.

        :meta private:
        """
        n_bands = self._bands_at(source_sr)
        blocks = mean_spectra(windows[:, :, : len(self.band_edges_) - 2], self.floor_)
        spectra = Spectra(self.spectra_[0], self.scatters_[0])
        residuals = np.zeros_like(blocks)
        residuals[:, :n_bands] = spectra.residuals(blocks[:, :n_bands])
        return residuals / np.sqrt(np.diag(spectra.scatter))

    def _check_parameters(self) -> None:
        check_real(self.false_alarm_rate, "false_alarm_rate", 1e-9, 0.5)
        check_real(self.window, "window", 0.01, _MAX_WINDOW)
        check_integer(self.n_atoms, "n_atoms")
        check_atom_count(self.n_atoms)

    def _learn_patches(self, windows: list[np.ndarray], random: Any) -> None:
        drawn = []
        for window in windows:
            patches = patches_of(window[np.newaxis], self.floor_)
            patches = patches.reshape(-1, patches.shape[3])
            sounding = np.flatnonzero(patches.any(axis=1))
            drawn.append(patches[random.permutation(sounding)[: _MAX_PATCHES // len(windows)]])
        rows = np.concatenate(drawn)
        self.whitener_ = Whitener().fit(rows)
        whitened = self.whitener_.project(rows)
        # A steady tone has few distinct patches, which is no cause for a warning here.
        distinct = len(np.unique(unit_rows(whitened).round(1), axis=0))
        dictionary = KMeansDictionary(
            min(self.n_atoms, 1 + distinct // 8), max_iter=8, random_state=random
        )
        self.components_ = dictionary.fit(whitened).components_

    def _learn_normal(self, sample: Sample, random: Any) -> None:
        """Learn from all windows, and calibrate each length on what the other folds make of it."""
        sizes = np.array([len(window) for window in sample.windows])
        members = [np.flatnonzero(sizes >= length) for length in self.window_lengths_]
        described = [
            self._describe_parts([sample.windows[i] for i in indices], length, random)
            for indices, length in zip(members, self.window_lengths_, strict=True)
        ]

        def learn(kept: np.ndarray) -> tuple[list[Spectra], np.ndarray]:
            longest = []  # Each window counts once, at the greatest length that it has.
            for indices, description in zip(members, described, strict=True):
                longest.append(description.select(kept[indices]))
                kept = kept & ~np.isin(np.arange(len(kept)), indices)
            spectra = [
                Spectra.learn(np.concatenate([b.reshape(-1, b.shape[2]) for b in blocks]), random)
                for blocks in zip(*(d.blocks for d in longest), strict=True)
            ]
            return spectra, np.concatenate([d.texture for d in longest])

        distances = [np.empty((len(indices), 4)) for indices in members]
        for kept, held in sample.folds():
            normal = Normal(*learn(kept), self._parts())
            for indices, description, out in zip(members, described, distances, strict=True):
                out[held[indices]] = normal.distances(description.select(held[indices]))
        spectra, self.exemplars_ = learn(np.ones(len(sizes), bool))
        self.spectra_ = [each.atoms for each in spectra]
        self.scatters_ = [each.scatter for each in spectra]
        self.spreads_ = np.hypot([d.std(axis=0) for d in distances], _LEAST_SPREAD)
        usual = np.array([np.median(d, axis=0) for d in distances])
        self.centres_ = usual + _handicaps(self.scatters_[1]) * self.spreads_
        stretches = sample.stretches()
        self.held_out_scores_ = []
        for rung, (indices, held_out) in enumerate(zip(members, distances, strict=True)):
            # Windows that overlap are no separate trials, so each stretch gives only its worst.
            worst = np.full(stretches.max() + 1, np.inf)
            np.minimum.at(worst, stretches[indices], self._scores(held_out, rung))
            self.held_out_scores_.append(np.sort(worst[np.isfinite(worst)]))

    def _describe_parts(self, windows: list[np.ndarray], length: int, random: Any) -> Description:
        """Describe `length` frames from somewhere in each window."""
        starts = random.randint([len(window) - length + 1 for window in windows])
        cut = [window[start:][:length] for window, start in zip(windows, starts, strict=True)]
        batches = [self._describe(np.stack(cut[i : i + BATCH])) for i in range(0, len(cut), BATCH)]
        textures, blocks = zip(*batches, strict=True)
        return Description(
            np.concatenate(textures), list(map(np.concatenate, zip(*blocks, strict=True)))
        )

    def _describe(self, windows: np.ndarray) -> Description:
        windows = windows[:, :, : len(self.band_edges_) - 2]
        return describe(windows, self.floor_, self.whitener_, self.components_)

    def _parts(self) -> list[Part]:
        return parts(len(self.components_), len(self.band_edges_) - 2)

    def _normal(self) -> Normal:
        spectra = map(Spectra, self.spectra_, self.scatters_)
        return self._cached("normal", lambda: Normal([*spectra], self.exemplars_, self._parts()))

    def _scores(self, distances: np.ndarray, rung: int) -> np.ndarray:
        """Join the views of windows of one length."""
        excess = (distances - self.centres_[rung]) / self.spreads_[rung]
        return -excess.max(axis=1)

    def _rung(self, length: int) -> int:
        return self.window_lengths_.tolist().index(length)

    def _threshold(self, length: int, n_frames: float) -> float:
        """Return the score that the worst window in `n_frames` of normal sound seldom misses.

        Chance lowers single windows, and more often in a long clip. But a new recording may also
        differ throughout, and for that only the recordings count as trials, however long they are.
        """
        known = self.held_out_scores_[self._rung(length)]
        rate = self.false_alarm_rate * min(1, length / n_frames)
        # A tail that is extrapolated from a handful of scores can lie beyond any sound.
        furthest = min(known[0], _student(known.mean(), max(known.std(), 1), _MIN_TRIALS, rate))
        chance = max(rejection_threshold(known, rate), furthest)
        n_trials = max(self.n_recordings_, _MIN_TRIALS)
        return float(
            min(chance, _student(known.mean(), known.std(), n_trials, self.false_alarm_rate))
        )

    def _margins(
        self, batches: Iterable[np.ndarray], n_frames: float, n_bands: int | None
    ) -> Iterator[np.ndarray]:
        for windows in batches:
            length = windows.shape[1]
            distances = self._normal().distances(self._describe(windows), n_bands)
            yield self._scores(distances, self._rung(length)) - self._threshold(length, n_frames)

    def _clip_margin(self, clip: ClipFrames) -> float:
        batches = covering_windows(clip.blocks(0), self.window_lengths_)
        margins = self._margins(batches, frame_counts(clip)[0], self._bands_at(clip.clips[0].sr))
        return min(float(batch.min()) for batch in margins)

    def _bands_at(self, sr: int) -> int | None:
        """Return how many bands audio at this rate holds, or None if it holds them all."""
        tops = self.band_edges_[2:]
        if tops[-1] <= _PASSBAND * sr / 2:
            return None
        report(
            Notice(
                "anomaly bandwidth",
                f"Audio at {sr} Hz lacks the top of the {tops[-1]:.0f} Hz that the anomaly "
                "detector learned, so only the spectrum of the rest is judged, not rhythm or "
                f"texture. To judge those too, fit with sr={sr}.",
            )
        )
        return max(1, int(np.count_nonzero(tops <= _PASSBAND * sr / 2)))

    def __sklearn_tags__(self) -> Tags:
        return tag_clip_input(super().__sklearn_tags__())


def _front_end(X: Any) -> Any:
    """Return the transformer that made X, which must give log-mel spectra."""
    mel = getattr(X, "transformer", None)
    if not getattr(mel, "streams_decibels", False):
        raise ValueError(
            "AnomalyDetector takes the output of LogMel. Use make_anomaly_detector(), or "
            "make_pipeline(LogMel(), AnomalyDetector())."
        )
    return mel


def _analysis(mel: Any) -> tuple[int, int, int, int]:
    return mel.sr_, mel.frame_length_, mel.hop_length_, mel.n_mels


def _student(mean: float, spread: float, n: int, rate: float) -> float:
    """Return what a new normal variate falls under at `rate`, given the moments of `n` others."""
    return mean + stdtrit(n - 1, rate) * spread * np.sqrt(1 + 1 / n)


def _handicaps(scatter: np.ndarray) -> np.ndarray:
    """Return the spreads by which each view must lead the others before it decides a score.

    Where the normal spectrum holds to a decibel, it shows a fault first. Where it varies by
    several, as between the members of one kind of sound, texture does.
    """
    varied = np.interp(
        np.log(np.diag(scatter).mean()) / 2, np.log([_STEADY_DB, _VARIED_DB]), [0, 1]
    )
    return (1 - varied) * np.array([1.5, 1.5, 1, 0]) + varied * np.array([0, 1.5, 2, 2])


def _usable_edges(mel: Any) -> np.ndarray:
    edges = mel_edges(mel.sr_, mel.n_mels)
    edges = edges[edges <= _PASSBAND * mel.sr_ / 2]
    if len(edges) - 2 < PATCH_SHAPE[1]:
        raise ValueError(f"n_mels={mel.n_mels} is too few for an AnomalyDetector. Use 20 or more.")
    return edges
