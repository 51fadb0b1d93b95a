"""One row of features per clip, pooled from the codes of its frames."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from numbers import Integral
from typing import Annotated, Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted

from ..._kernels.pooling import time_weights
from ...audio import recording_ids
from ...classification import ExtraRows, TrainingRows
from ...dictionary import BaseDictionary
from ...preprocessing import Augmenter, ClipFrames, Whitener
from ...utils import (
    CachingEstimator,
    check_integer,
    check_real,
    map_items,
    merged_warnings,
    seeded_clone,
    steps_of,
)
from .._input import check_frames_per_clip, light_jobs, map_clips, tag_clip_input, typical_duration
from .._scores import Listening, ScoreStream
from ._foreign import MadeUp, made_up_sounds
from ._pooling import STATISTICS, Pool
from ._rows import GrowingRows, balance
from ._sample import check_shapes, sample_frames, shapes_of
from ._stream import open_windows
from ._windows import (
    choose_window,
    class_durations,
    draw_windows,
    frames_of,
    window_shares,
    windows_of,
)

_BLOCK_ROWS = 2048
_FOREIGN_BATCH = 16
_RHYTHM_SHARE = 0.6  # Of the variance that each other statistic gets.
_FEWEST_WINDOWS = 4  # That are trained on, of a clip that has as many.

# A training row: its features, the window that it comes from or -1, and whether it was varied.
_Row = tuple[np.ndarray, int, bool]


class ClipEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, CachingEstimator):
    """Code the frames or patches of each clip, and pool the codes into one row of features.

    The positive and negative weights of each atom are averaged apart within a few frequency
    regions, then summarised over time. Times at which all values are zero are silence, and do not
    count. A clip that holds only silence becomes a row of zeros.

    Features are scaled, but not centred, so that they vary about equally over the training clips
    and so that each statistic of each scale has its share however many atoms it covers. They can
    go straight into a classifier.

    A clip that is longer than `window` is cut into windows, and its row is the mean of theirs,
    weighted by level. The output of `fit_transform` also carries the rows of single windows, of
    varied copies and of foreign sounds. A `KernelRidgeClassifier` in the next step trains on
    those; any other estimator sees a plain array with a row for each clip.

    Parameters
    ----------
    transformer : estimator
        Turns frames into codes: a dictionary, a coder, a pipeline of them, or any other
        transformer. A clone is fitted for each scale of the input, on a sample of frames and, if
        `y` is given, their clips' labels.
    pooling : tuple of {"mean", "std", "max", "rhythm"}, default=("mean", "std", "max", "rhythm")
        The statistics. "rhythm" is the autocorrelation of the changes in the codes, as its peak in
        each of 12 ranges of lags up to 63 time steps. It tells how a sound repeats.
    n_regions : int, default=3
        Frequency regions. More regions tell apart sounds that differ in pitch alone; fewer
        tolerate shifts in pitch. Frames that have no frequency positions form one region.
    weight_power : float, default=0
        A time counts by its amplitude to this power. Above 0, a quiet background around a sound
        matters less.
    window : float, "auto" or None, default="auto"
        Seconds per window. "auto" takes the median length of the class whose clips are shortest,
        within 1 to 10 s, so that length gives no class away; or 1 s if most classes have a single
        clip. None pools up to a minute at once. Frames that come as plain arrays are not cut.
    augmenter : Augmenter, default=None
        Makes varied copies of the training clips, if `y` is given.
    foreign : bool, default=False
        If `y` is given, also encode a few hundred made-up sounds, from which the classifier learns
        what belongs to no class. They are the same in every fit, unless `random_state` is another
        integer, so that folds can share their spectrograms.
    max_frames : int, default=6000
        Size of the sample, per scale. It comes from 100 clips, spread evenly over the classes.
    n_jobs : int, default=None
        Clips that are decoded and coded at once. None means 1 unless a joblib context says
        otherwise, and -1 means all cores.
    random_state : int, RandomState instance or None, default=None
        Chooses the sample and the copies, and seeds the transformer wherever its own is None.
    verbose : int, default=0
        If not 0, show progress on standard error.

    Attributes
    ----------
    transformers_ : list of estimator
        The fitted transformer of each scale.
    signed_ : list of bool
        Whether each one gives negative weights.
    frame_shapes_ : list of list of int
        Positions and features that a time step has at each scale.
    scale_ : ndarray of shape (n_features_out,)
        The factor on each feature.
    clip_duration_ : float or None
        Median seconds per training clip; None if the frames came as plain arrays.
    longest_duration_ : float or None
        The same for the class whose clips are longest.
    window_ : float or None
        Seconds per window.

    See Also
    --------
    make_sound_classifier : The recommended pipeline around this step.
    ClipClassifier : Classifies each frame, and sums the scores.

    References
    ----------
    .. [1] A. Coates and A. Y. Ng, "Learning feature representations with k-means", in Neural
       Networks: Tricks of the Trade, 2012. https://doi.org/10.1007/978-3-642-35289-8_30
    .. [2] J. Salamon and J. P. Bello, "Unsupervised feature learning for urban sound
       classification", ICASSP, 2015.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_sparseaudio import ClipEncoder, KMeansDictionary, MelPatches, make_sources
    >>> data = make_sources(random_state=0)
    >>> encoder = ClipEncoder(KMeansDictionary(16), random_state=0)
    >>> model = make_pipeline(MelPatches(), encoder, LogisticRegression(max_iter=1000))
    >>> model.fit(data.clips[::2], data.target[::2]).score(data.clips[1::2], data.target[1::2])
    1.0
    """

    transformers_: Annotated[list[Any], "scales"]
    signed_: Annotated[list[bool], "scales"]
    frame_shapes_: Annotated[list[list[int]], "scales"]
    scale_: Annotated[np.ndarray, "pooled"]
    clip_duration_: float | None
    longest_duration_: float | None
    window_: float | None

    def __init__(
        self,
        transformer: Any,
        *,
        pooling: Sequence[str] = STATISTICS,
        n_regions: int = 3,
        weight_power: float = 0,
        window: float | str | None = "auto",
        augmenter: Augmenter | None = None,
        foreign: bool = False,
        max_frames: int = 6000,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.transformer = transformer
        self.pooling = pooling
        self.n_regions = n_regions
        self.weight_power = weight_power
        self.window = window
        self.augmenter = augmenter
        self.foreign = foreign
        self.max_frames = max_frames
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Sequence[Any], y: ArrayLike | None = None) -> Self:
        """Fit the transformer on a sample of frames, and the scaling on all clips.

        Parameters
        ----------
        X : sequence of arrays
            The output of a clip transformer: for each clip, times x features or times x positions
            x features, or a tuple with one such array per scale.
        y : array-like of shape (n_clips,), default=None
            Labels, for a transformer that uses them.

        Returns
        -------
        self
            The fitted encoder.
        """
        self.fit_transform(X, y)
        return self

    @merged_warnings()
    def fit_transform(self, X: Sequence[Any], y: ArrayLike | None = None) -> np.ndarray:
        """Fit, and return the features of the clips at no further cost.

        Parameters
        ----------
        X : sequence of arrays
            As for `fit`.
        y : array-like of shape (n_clips,), default=None
            Labels, for a transformer that uses them.

        Returns
        -------
        ndarray of shape (n_clips, n_features_out)
            Features in float32.
        """
        self._check_parameters()
        clips = check_frames_per_clip(X, self)
        labels, classes = _check_labels(y, len(clips))
        random = check_random_state(self.random_state)
        self.clip_duration_ = typical_duration(clips)
        self.longest_duration_ = self.window_ = None
        if isinstance(clips, ClipFrames):
            self.longest_duration_ = float(class_durations(clips.durations, classes).max())
            if self.window == "auto":
                self.window_ = choose_window(clips.durations, classes)
            elif self.window is not None:
                self.window_ = float(self.window)
        self.frame_shapes_, samples = sample_frames(
            clips,
            classes,
            self.max_frames,
            seconds=self.window_,
            weight_power=self.weight_power,
            random=random,
            n_jobs=self._jobs(clips),
            progress="Sampling frames" if self.verbose else None,
        )
        self.transformers_, self.signed_ = [], []
        self._reset_cache()
        for scale, (frames, owners) in enumerate(samples):
            transformer = seeded_clone(self.transformer, self.random_state)
            transformer.fit(frames, None if labels is None else labels[owners])
            self.transformers_.append(transformer)
            probe = frames[:: max(1, len(frames) // 128), np.newaxis]
            self.signed_.append(bool((self.code(scale, probe) < 0).any()))

        # Any clip shows how many features each statistic has.
        example = [(np.ones((1, *shape), np.float32), np.ones(1)) for shape in self.frame_shapes_]
        sizes = [size for pool in self._pools(example) for size in pool.sizes()]
        features, extra = self._training_rows(
            clips, classes, labels is not None, sum(sizes), random
        )
        shares = [_RHYTHM_SHARE if name == "rhythm" else 1 for name in self.pooling]
        known = [features] if extra is None else [features, extra.rows[: (~extra.foreign).sum()]]
        self.scale_ = balance(known, sizes, shares * len(self.transformers_))
        return self._carry(clips, features, extra)

    @merged_warnings()
    def training_transform(self, X: Sequence[Any], y: ArrayLike) -> np.ndarray:
        """Return for new clips what `fit_transform` does, and learn nothing from them.

        :meta private:
        """
        check_is_fitted(self, "scale_")
        clips, random = check_frames_per_clip(X, self), check_random_state(self.random_state)
        _, classes = _check_labels(y, len(clips))
        return self._carry(
            clips, *self._training_rows(clips, classes, True, len(self.scale_), random)
        )

    @merged_warnings()
    def transform(self, X: Sequence[Any]) -> np.ndarray:
        """Return one row of features per clip.

        Parameters
        ----------
        X : sequence of arrays
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_clips, n_features_out)
            Features in float32.
        """
        check_is_fitted(self, "scale_")
        features = self._rows(check_frames_per_clip(X, self), len(self.scale_))
        features *= self.scale_
        return features

    def code(self, scale: int, frames: np.ndarray, *, steady: bool = False) -> np.ndarray:
        """From valid times x positions x features of one scale to times x positions x atoms.

        If `steady`, codes that are rounded to float32 do not depend on the other times.

        :meta private:
        """
        transformer, dtype = self.transformers_[scale], frames.dtype
        maps = self._cached((scale, dtype), lambda: _linear_maps(transformer, dtype))
        if not maps:  # BLAS rounds differently in batches of different sizes.
            return _dense_codes(transformer, frames.astype(float) if steady else frames)
        for step in maps:
            frames = step(frames)
        return frames

    def open_stream(self, listening: Listening) -> ScoreStream | None:
        """Start to score audio over time, if the steps around this one allow it.

        :meta private:
        """
        return open_windows(self, listening)

    def _check_parameters(self) -> None:
        if not hasattr(self.transformer, "transform"):
            raise ValueError(
                "transformer must turn frames into codes, as KMeansDictionary() does, got "
                f"{self.transformer!r}."
            )
        names = self.pooling
        if not (isinstance(names, list | tuple) and names and all(n in STATISTICS for n in names)):
            raise ValueError(f"pooling must be a tuple of names among {STATISTICS}, got {names!r}.")
        check_integer(self.n_regions, "n_regions")
        check_integer(self.max_frames, "max_frames")
        check_real(self.weight_power, "weight_power")
        if isinstance(self.window, str):
            if self.window != "auto":
                raise ValueError(f'window must be seconds, "auto" or None, got {self.window!r}.')
        elif self.window is not None:
            check_real(self.window, "window", 0.01, 600)
        if self.augmenter is not None and not hasattr(self.augmenter, "prepare"):
            raise ValueError(f"augmenter must be an Augmenter or None, got {self.augmenter!r}.")

    @property
    def works_lightly(self) -> bool:
        """Whether coding is a few matrix products; see `light_jobs`.

        :meta private:
        """
        return _is_linear(self.transformer)

    def _jobs(self, clips: Sequence[Any]) -> int | None:
        if isinstance(clips, ClipFrames) and self.works_lightly:
            return light_jobs(self.n_jobs, clips.clips, clips.transformer.sr_)
        return self.n_jobs

    def _map(
        self, function: Callable[..., Any], clips: Sequence[Any], *columns: np.ndarray
    ) -> Iterator[Any]:
        progress = "Encoding clips" if self.verbose else None
        return map_clips(function, clips, *columns, n_jobs=self._jobs(clips), progress=progress)

    def _rows(self, clips: Sequence[Any], n_features: int) -> np.ndarray:
        features = np.zeros((len(clips), n_features), np.float32)
        for index, (row, _) in enumerate(self._map(self._encode, clips)):
            features[index] = row
        return features

    def _training_rows(
        self,
        clips: Sequence[Any],
        classes: np.ndarray,
        labelled: bool,
        n_features: int,
        random: np.random.RandomState,
    ) -> tuple[np.ndarray, ExtraRows | None]:
        """Return the unscaled row of each clip, and the other rows to train on, foreign last."""
        if not (labelled and isinstance(clips, ClipFrames)):
            return self._rows(clips, n_features), None
        shares = window_shares(clips.durations, classes, self.window_ or np.inf)
        vary, n_copies = None, 0.0
        if self.augmenter is not None:
            vary = self.augmenter.prepare(clips.transformer.banks())
            n_copies = self.augmenter.copies_of_each(shares.sum()) if vary else 0
        seeds = random.randint(2**31, size=len(clips) + 1, dtype=np.int64)

        features, rows = np.zeros((len(clips), n_features), np.float32), GrowingRows(n_features)
        encode = partial(self._encode, vary=vary, n_copies=n_copies)
        for owner, (row, others) in enumerate(self._map(encode, clips, shares, seeds[1:])):
            features[owner] = row
            for other, part, varied in others:
                rows.append(other, owner, part, varied, False)
        if self.foreign:
            lengths = np.minimum(clips.durations, self.window_ or np.inf).repeat(shares)
            series = int(self.random_state) if isinstance(self.random_state, Integral) else 0
            sounds = made_up_sounds(clips.transformer.sr_, lengths, series)
            batches = [sounds[part] for part in gen_batches(len(sounds), _FOREIGN_BATCH)]
            work = partial(self._encode_foreign, clips[:0], vary, int(seeds[0]))
            for row in chain.from_iterable(map_items(work, batches, n_jobs=self._jobs(clips))):
                rows.append(row, -1, -1, True, True)
        return features, rows.result()

    def _carry(
        self, clips: Sequence[Any], features: np.ndarray, extra: ExtraRows | None
    ) -> np.ndarray:
        features *= self.scale_
        if extra is None:
            return features
        extra.rows[:] *= self.scale_
        assert isinstance(clips, ClipFrames)
        return TrainingRows(
            features, recording_ids(clips.clips), extra if len(extra.rows) else None
        )

    @property
    def _longest(self) -> float:
        return self.window_ or min(self.clip_duration_ or 0, 60)

    def _encode(
        self,
        clip: Sequence[Any],
        share: int = 0,
        seed: int = 0,
        *,
        vary: Any = None,
        n_copies: float = 0,
    ) -> tuple[Any, list[_Row]]:
        """Return a clip's row and, given a `share` of windows to vary, its other training rows."""
        total: Any = 0.0
        levels = []

        def encoded() -> Iterator[tuple[float, Any]]:
            nonlocal total
            for level, analysis in windows_of(clip, self.window_):
                if level and np.any(row := self._row(clip, analysis)):
                    total = total + level * row.astype(np.float64)
                    levels.append(level)
                    yield level, (row, analysis)

        random = np.random.default_rng(seed)
        drawn = draw_windows(encoded(), share and max(share, _FEWEST_WINDOWS), random)
        whole = len(levels) == 1
        others: list[_Row] = [] if whole else [(row, part, False) for part, (row, _) in drawn]
        if count := int(n_copies * min(share, len(drawn)) + random.random()):
            chosen = [drawn[index] for index in np.resize(random.permutation(len(drawn)), count)]
            copies = vary.copies([analysis for _, (_, analysis) in chosen], self._longest, random)
            for (part, _), copy in zip(chosen, copies, strict=True):
                others.append((self._row(clip, copy), -1 if whole else part, True))
        return total / (sum(levels) or 1), others

    def _encode_foreign(
        self, like: ClipFrames, vary: Any, seed: int, sounds: list[MadeUp]
    ) -> list[Any]:
        """Return the rows of made-up sounds. Half are varied, or noise would signal a class."""
        random, rows = np.random.default_rng([seed, sounds[0].number]), []
        for sound in sounds:
            for _, analysis in like.transformer.analyse_made(sound):
                if vary and random.random() < 0.5:
                    (analysis,) = vary.copies([analysis], self._longest, random)
                rows.append(self._row(like, analysis))
        return rows

    def _row(self, clip: Sequence[Any], analysis: Any) -> Any:
        """Return the unscaled features of one window, or 0 for silence."""
        pools = self._pools(frames_of(clip, analysis))
        return np.concatenate([pool.result() for pool in pools]) if pools else 0

    def _pools(self, scales: list[tuple[np.ndarray, np.ndarray]]) -> list[Pool]:
        """Return the statistics of each scale, or nothing for silence."""
        check_shapes(shapes_of(scales), self.frame_shapes_)
        if not any(np.count_nonzero(amplitudes) for _, amplitudes in scales):
            return []
        pools = []
        for scale, (frames, amplitudes) in enumerate(scales):
            weights, first, stop = time_weights(amplitudes, float(self.weight_power))
            n_positions, signed = frames.shape[1], self.signed_[scale]
            pools.append(Pool(tuple(self.pooling), n_positions, self.n_regions, signed=signed))
            step = max(1, _BLOCK_ROWS // n_positions)
            for start in range(first, stop, step):
                block = slice(start, min(start + step, stop))
                pools[-1].add(self.code(scale, frames[block]), weights[block])
        return pools

    @property
    def _n_features_out(self) -> int:
        return len(self.scale_)

    def __sklearn_tags__(self) -> Tags:
        tags = tag_clip_input(super().__sklearn_tags__())
        tags.transformer_tags.preserves_dtype = []
        return tags


def _check_labels(y: Any, n_clips: int) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the labels, and a class number for each clip, which is 0 unless it has one label."""
    labels = None if y is None else np.asarray(y)
    if labels is not None and labels.shape[:1] != (n_clips,):
        raise ValueError(f"Expected {n_clips} labels, one per clip, got shape {labels.shape}.")
    if labels is None or labels.ndim != 1 or (labels.dtype.kind == "f" and (labels % 1).any()):
        return labels, np.zeros(n_clips, int)
    return labels, np.unique(labels, return_inverse=True)[1]


def _is_linear(transformer: Any) -> bool:
    products = Whitener.transform, BaseDictionary.transform
    return all(getattr(type(step), "transform", None) in products for step in steps_of(transformer))


def _linear_maps(transformer: Any, dtype: Any) -> list[Any]:
    """Return the steps as matrix products, which take less time than checking their input would."""
    steps = steps_of(transformer) if _is_linear(transformer) else []
    return [step.linear_map(dtype) for step in steps]


def _dense_codes(transformer: Any, frames: np.ndarray) -> np.ndarray:
    codes = transformer.transform(frames.reshape(-1, frames.shape[2]))
    codes = codes.toarray() if scipy.sparse.issparse(codes) else np.asarray(codes)
    codes = codes if codes.dtype == np.float64 else codes.astype(np.float32, copy=False)
    return codes.reshape(*frames.shape[:2], -1)
