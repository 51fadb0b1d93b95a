"""Small rectangles of a log-mel spectrogram."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.fft

from .._kernels.jit import plain
from .._kernels.patches import cut_clip, strips_of
from .._kernels.spectrogram import pack, unpack
from ..audio import (
    CheckedClip,
    MelBank,
    Waveform,
    check_clip,
    fingerprint,
    hann,
    loud_windows,
    mel_edges,
    mel_filters,
    read_passages,
    store,
    tidy,
)
from ..utils import (
    MAX_FRAME_LENGTH,
    CachingEstimator,
    check_frame_length,
    check_integer,
    check_mel_count,
    check_real,
    snapshot,
)
from ._base import ClipFrames, ClipTransformer

_PER_SCALE = ("frame_ms", "hop_ms", "n_mels", "patch_shape", "stride", "equalize")


class _Scale(NamedTuple):
    """One time scale, in samples."""

    frame_length: int
    hop: int
    n_mels: int
    n_averaged: int  # Frames in a column of the spectrogram.
    patch_shape: tuple[int, int]
    stride: tuple[int, int]
    equalize: float
    depth: float  # The floor's share of the peak power.

    @property
    def analysis(self) -> tuple[int, int, int]:
        """What scales must have in common to share a spectrogram."""
        return self.frame_length, self.hop, self.n_mels


class MelPatches(ClipTransformer, CachingEstimator):
    """Turn clips into overlapping patches of their log-mel spectrograms.

    Each clip becomes a read-only array of shape ``(n_times, n_positions, n_features)``: a patch
    for each step in time and each position in frequency, flattened column by column. Values are
    decibels above a floor that lies `top_db` under the clip's peak. So they are never negative,
    do not depend on the recording level, and are zero in silence. A clip that is shorter than
    one patch is padded with silence.

    A constant offset is removed, so a constant signal is silence. A click is limited to 26 dB
    above the rest of the sound. A clip of more than about a minute is analysed in passages of up
    to that length, each as a clip of its own.

    Parameters
    ----------
    sr : int, default=None
        Sample rate in Hz, to which all clips are resampled. None takes the lowest rate among the
        training clips but for a few odd ones, so that bandwidth does not give a class away.
    frame_ms : float, default=24
        Length of the Hann window in milliseconds.
    hop_ms : float, default=24
        Milliseconds per column of the spectrogram. Where this is more than half a window, a
        column is the mean power of several frames, so that no sound falls between columns.
    n_mels : int, default=64
        Mel bands between 0 Hz and half the sample rate.
    patch_shape : (int, int), default=(8, 16)
        Columns and bands in a patch.
    stride : (int, int), default=(2, 4)
        Columns and bands from one patch to the next.
    equalize : float, default=0
        Each band is divided by its mean power over the clip, raised to this power. At 1, patches
        show how the sound changes, whatever the colour of the source, the room and the microphone.
    top_db : float, default=70
        Range of levels that is kept, in decibels under the clip's peak.
    trim_db : float or None, default=45
        Both ends of a clip are cut off as far as they stay this many decibels under its peak, so
        that hiss around a sound does not change its patches. Dropouts, which are runs of equal
        samples of 10 to 600 ms, are cut out too, unless there are several and they are a sixth of
        the clip: then they are its rhythm. Other pauses are kept. None keeps everything.
    scales : list of dict, default=None
        Cut patches at several scales from one decoding of each clip. Each dict overrides some of
        `frame_ms`, `hop_ms`, `n_mels`, `patch_shape`, `stride` and `equalize`. A clip then
        becomes a tuple with one array per scale, which `ClipEncoder` accepts.
    cache : bool, default=True
        Keep the spectrograms of recent clips in memory, at most 350 MB for the whole process, so
        that cross-validation and searches analyse each clip once. Clips are recognised by their
        content, so results never depend on this.

    Attributes
    ----------
    sr_ : int
        The sample rate.
    frame_length_ : int
        Samples that a patch spans, at the first scale.
    hop_length_ : int
        Samples from one patch to the next, at the first scale.
    fft_lengths_ : list of int
        For each spectrogram, of which scales may share one, the samples in a padded window.
    filters_ : list of ndarray of shape (n_bins, n_mels)
        For each spectrogram, librosa's mel filters.

    See Also
    --------
    ClipEncoder : Pools the codes of patches into one row per clip.
    make_sound_classifier : The recommended pipeline, which starts with this step.

    References
    ----------
    .. [1] S. Dieleman and B. Schrauwen, "Multiscale approaches to music audio feature learning",
       ISMIR, 2013.

    Examples
    --------
    >>> from sklearn_sparseaudio import MelPatches, make_sources
    >>> clips = make_sources(random_state=0).clips
    >>> MelPatches().fit_transform(clips)[0].shape
    (38, 13, 128)
    >>> two_scales = MelPatches(scales=[{}, {"hop_ms": 96, "patch_shape": (8, 8)}])
    >>> [patches.shape for patches in two_scales.fit_transform(clips)[0]]
    [(38, 13, 128), (7, 15, 64)]
    """

    state_version: ClassVar[int] = 2
    fft_lengths_: list[int]
    filters_: list[np.ndarray]

    def __init__(
        self,
        sr: int | None = None,
        *,
        frame_ms: float = 24,
        hop_ms: float = 24,
        n_mels: int = 64,
        patch_shape: tuple[int, int] = (8, 16),
        stride: tuple[int, int] = (2, 4),
        equalize: float = 0,
        top_db: float = 70,
        trim_db: float | None = 45,
        scales: Sequence[Mapping[str, Any]] | None = None,
        cache: bool = True,
    ) -> None:
        self.sr = sr
        self.frame_ms = frame_ms
        self.hop_ms = hop_ms
        self.n_mels = n_mels
        self.patch_shape = patch_shape
        self.stride = stride
        self.equalize = equalize
        self.top_db = top_db
        self.trim_db = trim_db
        self.scales = scales
        self.cache = cache

    @property
    def amplitude_power(self) -> None:
        return None

    def _configure(self, sr: int) -> None:
        check_real(self.top_db, "top_db", 1, 200)
        if self.trim_db is not None:
            check_real(self.trim_db, "trim_db", 1)
        self._reset_cache()
        self.fft_lengths_, self.filters_ = [], []
        for frame_length, _, n_mels in self._analyses(sr):
            # The window is padded with zeros until even the narrowest band covers a bin.
            finest = math.ceil(sr / (1.5 * mel_edges(sr, n_mels)[1]))
            self.fft_lengths_.append(scipy.fft.next_fast_len(max(frame_length, finest), real=True))
            self.filters_.append(mel_filters(sr, self.fft_lengths_[-1], n_mels))
        first = self._scales(sr)[0]
        n_frames = first.patch_shape[0] * first.n_averaged
        self.frame_length_ = (n_frames - 1) * first.hop + self.fft_lengths_[0]
        self.hop_length_ = first.stride[0] * first.n_averaged * first.hop

    @classmethod
    def upgrade_state(cls, state: dict[str, Any], version: int) -> dict[str, Any]:
        """Add the filters, which version 1 did not store.

        :meta private:
        """
        if "sr_" not in state:
            return state
        patches = cls(**{name: state[name] for name in cls._get_param_names() if name in state})
        patches._configure(state["sr_"])
        return state | {"fft_lengths_": patches.fft_lengths_, "filters_": patches.filters_}

    def _scales(self, sr: int) -> list[_Scale]:
        return self._cached("scales", lambda: self._check_scales(sr))

    def _analyses(self, sr: int) -> list[tuple[int, int, int]]:
        return list(dict.fromkeys(scale.analysis for scale in self._scales(sr)))

    def _check_scales(self, sr: int) -> list[_Scale]:
        overrides = [{}] if self.scales is None else self.scales
        if not (
            isinstance(overrides, list | tuple)
            and overrides
            and all(isinstance(o, Mapping) and set(o) <= set(_PER_SCALE) for o in overrides)
        ):
            raise ValueError(
                f"scales must be a list of dicts with keys among {_PER_SCALE}, got {self.scales!r}."
            )
        shared = {name: getattr(self, name) for name in _PER_SCALE}
        return [_in_samples(sr, self.top_db, **{**shared, **override}) for override in overrides]

    def banks(self) -> list[MelBank]:
        def build() -> list[MelBank]:
            tables = zip(self._analyses(self.sr_), self.fft_lengths_, self.filters_, strict=True)
            return [
                MelBank(self.sr_, np.pad(hann(length), (0, n_fft - length)), hop, filters)
                for (length, hop, _), n_fft, filters in tables
            ]

        return self._cached("banks", build)

    def analyse(self, clip: CheckedClip, seconds: float | None) -> Iterator[tuple[float, Any]]:
        if seconds is not None and clip.duration <= seconds:
            seconds = None  # The result is the same, and is then stored once.
        kept = self.cache and clip.duration * self.sr_ <= self._passage_length(None)
        name = (fingerprint(clip), seconds) if kept else None
        return self._unpacked(name, lambda: self._packed(clip, seconds))

    def analyse_made(self, make: Callable[[], Waveform]) -> Iterator[tuple[float, Any]]:
        name = make if self.cache else None
        return self._unpacked(name, lambda: self._packed(check_clip(make(), self.sr_), None))

    def _unpacked(
        self, name: Hashable, compute: Callable[[], Iterator[list[np.ndarray]]]
    ) -> Iterator[tuple[float, Any]]:
        """Yield the windows of `_packed`, by way of the store if the sound has a name."""
        if name is None:
            windows = compute()
        else:
            key = (name, self.sr_, self.trim_db, *self._analyses(self.sr_))
            arrays = store.get(key, lambda: [array for window in compute() for array in window])
            size = 1 + len(self.filters_)
            windows = (arrays[start : start + size] for start in range(0, len(arrays), size))
        for level, *packed in windows:
            yield float(level), [unpack(each) for each in packed]

    def _packed(self, clip: CheckedClip, seconds: float | None) -> Iterator[list[np.ndarray]]:
        """Yield the level and the packed spectrograms of each window."""
        length = self._passage_length(seconds)
        for passage in read_passages(clip, self.sr_, length, any_offset=True):
            whole, peak = tidy(passage, self.sr_, self.trim_db)
            for window in loud_windows(whole, self._samples_in(seconds)):
                samples, gain = (
                    (whole, 1) if window is whole else tidy(window, self.sr_, self.trim_db)
                )
                level = peak * gain * math.sqrt(samples @ samples / max(1, len(window)))
                yield [np.array(level), *(pack(bank.power(samples)) for bank in self.banks())]

    def cut(self, analysis: list[np.ndarray]) -> tuple[Any, list[np.ndarray]]:
        patches, amplitudes = [], []
        for scale, source, widths in self._cached("sources", self._sources):
            power, layout = analysis[source], (scale.n_averaged, scale.patch_shape, scale.stride)
            strips, levels = cut_clip(power, widths, *layout, scale.equalize, scale.depth)
            patches.append(_patches_in(strips, scale.patch_shape[0], scale.stride[0]))
            amplitudes.append(levels)
        return patches[0] if self.scales is None else tuple(patches), amplitudes

    def _sources(self) -> list[tuple[_Scale, int, np.ndarray]]:
        """Return each scale with the number of its spectrogram, and the widths of its bands."""
        scales, analyses = self._scales(self.sr_), self._analyses(self.sr_)
        sources = [analyses.index(scale.analysis) for scale in scales]
        return [(s, i, self.banks()[i].widths) for s, i in zip(scales, sources, strict=True)]

    def transform_waveform(self, waveform: Waveform) -> Any:
        samples, _ = tidy(waveform, self.sr_, self.trim_db)
        return self.cut([bank.power(samples) for bank in self.banks()])[0]

    def _lazy_frames(self, clips: list[CheckedClip]) -> ClipFrames:
        copy = snapshot(self)
        copy.cache = self.cache and len(clips) > 1  # A lone clip, as from a stream, comes once.
        return ClipFrames(copy, clips)

    def _frame_blocks(self, clip: CheckedClip) -> Iterator[Any]:
        return (self.cut(analysis)[0] for _, analysis in self.analyse(clip, None))

    def _clip_frames(self, clip: CheckedClip) -> Any:
        blocks = list(self._frame_blocks(clip))
        if len(blocks) == 1:
            return blocks[0]
        if self.scales is None:
            return np.concatenate(blocks)
        return tuple(np.concatenate(scale) for scale in zip(*blocks, strict=True))


def _in_samples(
    sr: int,
    top_db: float,
    *,
    frame_ms: float,
    hop_ms: float,
    n_mels: int,
    patch_shape: Any,
    stride: Any,
    equalize: float,
) -> _Scale:
    """Check the parameters of one scale, and convert them."""
    check_real(frame_ms, "frame_ms", 0.01)
    check_real(hop_ms, "hop_ms", 0.01, 60_000)
    check_mel_count(n_mels)
    check_real(equalize, "equalize", 0, 1)
    for name, pair in (("patch_shape", patch_shape), ("stride", stride)):
        if np.shape(pair) != (2,):
            raise ValueError(f"{name} must be a pair (columns, bands), got {pair!r}.")
        for value in pair:
            check_integer(value, name)
    if patch_shape[1] > n_mels:
        raise ValueError(f"Patches of {patch_shape[1]} bands do not fit in n_mels={n_mels}.")
    if math.prod(patch_shape) > MAX_FRAME_LENGTH:
        raise ValueError(
            f"patch_shape={patch_shape} is past the limit of {MAX_FRAME_LENGTH:,} values."
        )
    frame_length = max(2, round(sr * frame_ms / 1000))
    check_frame_length(frame_length)
    n_averaged = math.ceil(round(2 * hop_ms / frame_ms, 6)) or 1
    return _Scale(
        frame_length,
        max(1, round(sr * hop_ms / n_averaged / 1000)),
        int(n_mels),
        n_averaged,
        (int(patch_shape[0]), int(patch_shape[1])),
        (int(stride[0]), int(stride[1])),
        float(equalize),
        10 ** (-float(top_db) / 10),
    )


def cut_patches(image: np.ndarray, shape: tuple[int, int], stride: tuple[int, int]) -> np.ndarray:
    """From columns x bands to times x positions x features, each patch column by column.

    `shape` and `stride` are in columns and bands. An image that is shorter than a patch is padded
    with zeros. The result is a read-only view in which patches that overlap share memory.
    """
    return _patches_in(strips_of(plain(image), shape, stride[1]), shape[0], stride[0])


def _patches_in(strips: np.ndarray, width: int, step: int) -> np.ndarray:
    """In a strip of its own for each position, the columns of a patch follow each other."""
    (n_positions, n_columns, height), (position, column, band) = strips.shape, strips.strides
    shape = 1 + (n_columns - width) // step, n_positions, width * height
    strides = step * column, position, band
    patches: np.ndarray = np.ndarray(shape, strips.dtype, strips, 0, strides)
    patches.flags.writeable = False
    return patches
