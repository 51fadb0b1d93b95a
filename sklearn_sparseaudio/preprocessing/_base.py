"""What all transformers from clips to frames share."""

import os
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..audio import (
    CheckedClip,
    Clip,
    MelBank,
    Waveform,
    check_clip,
    check_clips,
    check_rate,
    file_version,
    is_silent,
    loud_windows,
    read_clip,
    read_passages,
)
from ..utils import snapshot
from ._rate import common_rate

_BLOCK_SAMPLES = 2**18
_PASSAGE_SECONDS, _PASSAGE_SAMPLES = 60, 2**21  # The most that is analysed at once.


class ClipFrames(Sequence[Any]):
    """The frames of each clip, computed when the clip is indexed and not kept.

    An integer gives one clip's array. A slice, an index array or a mask gives another lazy
    sequence.

    Attributes
    ----------
    transformer : ClipTransformer
        The fitted transformer, as it was when it made this sequence.
    clips : list of CheckedClip
        The clips.
    """

    def __init__(self, transformer: "ClipTransformer", clips: list[CheckedClip]) -> None:
        self.transformer = transformer
        self.clips = clips

    @property
    def shape(self) -> tuple[int]:
        """``(n_clips,)``. With it, scikit-learn selects rows without computing them."""
        return (len(self),)

    @property
    def durations(self) -> NDArray[np.float64]:
        """Seconds per clip, from the headers: too high for some files that were cut short."""
        return np.array([clip.duration for clip in self.clips])

    def blocks(self, index: int) -> Iterator[Any]:
        """Yield one clip's frames in consecutive blocks, in memory independent of its length."""
        return self.transformer._frame_blocks(self.clips[index])

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer):
            return self.transformer._clip_frames(self.clips[key])
        return ClipFrames(self.transformer, [self.clips[i] for i in np.arange(len(self))[key]])

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __getstate__(self) -> dict[str, Any]:
        # With the files' versions in the hash, Pipeline(memory=...) notices when one has changed.
        paths = [clip.source for clip in self.clips if isinstance(clip.source, str)]
        return vars(self) | {"_versions": [file_version(p) for p in paths if os.path.exists(p)]}

    def __repr__(self) -> str:
        return f"<frames of {len(self)} clips from {self.transformer!r}>"


class ClipTransformer(TransformerMixin, BaseEstimator, metaclass=ABCMeta):
    """Base class of the transformers that take clips.

    A subclass has the parameter `sr` and implements `_configure` and `transform_waveform`.
    """

    sr: int | None
    sr_: int
    frame_length_: int
    hop_length_: int

    @property
    def amplitude_power(self) -> float | None:
        """The units of the frames: amplitude raised to this power, or decibels if it is None.

        :meta private:
        """
        return 1.0

    @abstractmethod
    def _configure(self, sr: int) -> None:
        """Check the parameters; set `frame_length_`, `hop_length_` and any other fitted state."""

    @abstractmethod
    def transform_waveform(self, waveform: Waveform) -> NDArray[Any]:
        """Transform at least `frame_length_` mono samples at the rate `sr_`.

        Row ``t`` of the result stands for the `frame_length_` samples from ``t * hop_length_``.

        :meta private:
        """

    def fit(self, X: Iterable[Clip], y: Any = None) -> Self:
        """Check the clips and settle the sample rate and the framing.

        Parameters
        ----------
        X : sequence of clips
            Paths, ``(waveform, sr)`` pairs, or waveforms at the rate `sr`.
        y : array-like of shape (n_clips,), default=None
            Labels, which only help to settle the rate.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        sr = None if self.sr is None else check_rate(self.sr)
        clips = check_clips(X, sr)
        sr = sr or common_rate(clips, y)
        self._configure(sr)
        self.sr_ = sr
        return self

    def transform(self, X: Iterable[Clip]) -> ClipFrames:
        """Return the frames of each clip.

        Parameters
        ----------
        X : sequence of clips
            Paths, ``(waveform, sr)`` pairs, or waveforms at the rate `sr_`.

        Returns
        -------
        frames_per_clip : sequence of ndarray
            One float32 array per clip, with time along its first axis and at least one row. A
            clip is decoded each time that it is indexed, so the sequence takes little memory.
        """
        check_is_fitted(self, "sr_")
        return self._lazy_frames(check_clips(X, self.sr_))

    def fit_transform(self, X: Iterable[Clip], y: Any = None) -> ClipFrames:
        """Fit, then return the frames of each clip.

        Parameters
        ----------
        X : sequence of clips
            Paths, ``(waveform, sr)`` pairs, or waveforms at the rate `sr`.
        y : array-like of shape (n_clips,), default=None
            Labels, which only help to settle the rate.

        Returns
        -------
        frames_per_clip : sequence of ndarray
            As from `transform`.
        """
        clips = check_clips(X, None if self.sr is None else check_rate(self.sr))
        return self.fit(clips, y).transform(clips)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing: frames that are grouped by clip do not fit in a table.

        Parameters
        ----------
        transform : str, default=None
            Ignored.

        Returns
        -------
        self : object
            The transformer.
        """
        return self

    def analyse(self, clip: CheckedClip, seconds: float | None) -> Iterator[tuple[float, Any]]:
        """Yield a level and an analysis, which `cut` takes, for each window of a clip.

        A level of 0 is silence. Without `seconds`, a window is as long as memory allows.

        :meta private:
        """
        for passage in read_passages(clip, self.sr_, self._passage_length(seconds)):
            for window in loud_windows(passage, self._samples_in(seconds)):
                level = 0.0 if is_silent([window]) else float(window.std(dtype=np.float64))
                yield level, self._frames(window)

    def analyse_made(self, make: Callable[[], Waveform]) -> Iterator[tuple[float, Any]]:
        """Do the same for a few seconds that `make` returns at the rate `sr_`.

        Equal functions must return equal samples, so that an analysis can be kept.

        :meta private:
        """
        return self.analyse(check_clip(make(), self.sr_), None)

    def cut(self, analysis: Any) -> tuple[Any, list[np.ndarray] | None]:
        """Return a window's frames and, if they do not show it, their amplitudes at each scale.

        :meta private:
        """
        return analysis, None

    def banks(self) -> list[MelBank]:
        """Return how each mel spectrogram is made, if an analysis is a list of those.

        :meta private:
        """
        return []

    def _samples_in(self, seconds: float | None) -> int | None:
        return None if seconds is None else max(1, round(seconds * self.sr_))

    def _passage_length(self, seconds: float | None) -> int:
        usual = min(_PASSAGE_SECONDS * self.sr_, _PASSAGE_SAMPLES)
        return max(usual, 2 * (self._samples_in(seconds) or 0), 8 * self.frame_length_)

    def _lazy_frames(self, clips: list[CheckedClip]) -> ClipFrames:
        return ClipFrames(snapshot(self), clips)

    def _clip_frames(self, clip: CheckedClip) -> Any:
        """Decode and transform one clip."""
        return self._frames(read_clip(clip, self.sr_))

    def _frame_blocks(self, clip: CheckedClip) -> Iterator[Any]:
        length, hop = self.frame_length_, self.hop_length_
        rest = np.empty(0, np.float32)
        for passage in read_passages(clip, self.sr_, _BLOCK_SAMPLES):
            # A whole frame is held back, so that the last block ends as a whole clip would.
            if (n_frames := (len(rest) - length) // hop) > 0:
                yield self.transform_waveform(rest[: (n_frames - 1) * hop + length])
                rest = rest[n_frames * hop :]
            rest = np.concatenate([rest, passage]) if len(rest) else passage
        yield self._frames(rest)

    def _frames(self, waveform: Waveform) -> NDArray[Any]:
        """Transform a whole clip at the rate `sr_`, padded if it is shorter than a frame."""
        if len(waveform) < self.frame_length_:
            waveform = np.pad(waveform, (0, self.frame_length_ - len(waveform)))
        return self.transform_waveform(waveform)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags
