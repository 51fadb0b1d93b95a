"""Which frames of a clip count and by how much, in memory that does not grow with their width."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.utils import assert_all_finite

from ...audio import is_silent, read_blocks
from ...preprocessing import ClipFrames, Origin, constant_rows, origin_of, without_offset

_BLOCK_VALUES = 2**22
_CHUNK_ROWS = 256
_END_FRAMES, _RINGING = 8, 0.25  # Resampled, a constant rings at its ends and ripples between.
# Neighbouring bins of a click hardly differ, since it is so short. For noise the figure is 0.25.
_CLICK_ROUGHNESS = 0.02
_CLICK_PEAK = 0.2  # The share of a waveform frame's energy that is in one sample.


def first_origin(clips: Sequence[Any]) -> Origin | None:
    """Return where the first clip's frames come from, without computing them."""
    if isinstance(clips, ClipFrames):
        return Origin(clips.transformer, clips.clips[0].sr)
    return origin_of(clips[0])


class Voters:
    """The frames of one clip, given as a sequence of that clip. A long one is decoded as needed."""

    def __init__(self, clip: Sequence[Any], power: float | None) -> None:
        self._clip, self.power = clip, power
        self.origin = first_origin(clip)
        self.kind = getattr(self.origin and self.origin.transformer, "frame_kind", None)
        self._whole: np.ndarray | None = None
        self.total: Any = 0.0  #: The sum of the frames.
        levels, clicks = [], []
        for block in self._read():
            levels.append(_amplitudes(block, power))
            clicks.append(self._clicks(block, levels[-1]))
            self.total = self.total + block.sum(axis=0)
        self._whole = block if len(levels) == 1 else None
        self.amplitudes, self.clicks = np.concatenate(levels), np.concatenate(clicks)
        if not math.isfinite(peak := self.amplitudes.max()):
            assert_all_finite(self.amplitudes, input_name="clip")
        self.amplitudes /= peak or 1
        if self._is_constant():
            self.amplitudes[:] = 0

    def weights(
        self, power: float, top_db: float | None, *, minimum: int = 0, clicks: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers of the frames that count, and their weights, which sum to 1."""
        amplitudes = self.amplitudes
        if not clicks and (rest := amplitudes * ~self.clicks).any():
            amplitudes = rest / rest.max()
        threshold = 0 if top_db is None else 10 ** (-top_db / 20)
        if minimum:
            threshold = min(threshold, np.sort(amplitudes)[-minimum:][0])
        rows = np.flatnonzero((amplitudes > 0) & (amplitudes >= threshold))
        weights = amplitudes[rows] ** power
        return rows, weights / (weights.sum() or 1)

    def blocks(self, rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield parts of `rows`, which ascend without repeats, and the frames of each."""
        start = 0
        for block in self._read() if self._whole is None else [self._whole]:
            first, end = np.searchsorted(rows, [start, start + len(block)])
            if first < end:
                every = end - first == len(block)
                yield slice(first, end), block if every else block[rows[first:end] - start]
            start += len(block)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Return a copy of the frames with these numbers, which ascend without repeats."""
        frames = np.empty((len(rows), len(self.total)), self.total.dtype)
        for part, block in self.blocks(rows):
            frames[part] = block
        return frames

    def _read(self) -> Iterator[np.ndarray]:
        clip = self._clip
        items = clip.blocks(0) if isinstance(clip, ClipFrames) else [clip[0]]
        for block in _joined(map(_as_rows, items)):
            if self.kind == "waveform":  # Its transformer keeps an offset, to return the audio.
                block = without_offset(block.ravel()).reshape(block.shape).copy()
                block[constant_rows(block)] = 0
            yield block

    def _clicks(self, block: np.ndarray, amplitudes: np.ndarray) -> np.ndarray:
        """Mark the frames that stand out through an impulse of a millisecond or two."""
        clicks = np.zeros(len(block), bool)
        if self.kind is None or not amplitudes.max() > 0:
            return clicks
        loud = np.flatnonzero(amplitudes > 2 * np.median(amplitudes[amplitudes > 0]))
        for start in range(0, len(loud), _CHUNK_ROWS):
            rows = loud[start : start + _CHUNK_ROWS]
            frames, _ = _to_amplitudes(block[rows], self.power or 1)
            energies = np.vecdot(frames, frames)
            if self.kind == "waveform":
                clicks[rows] = _CLICK_PEAK * energies < 1
            else:
                steps = np.diff(frames)
                clicks[rows] = np.vecdot(steps, steps) < _CLICK_ROUGHNESS * energies
        # The windows that hold a click at their edges get only a little louder.
        near = np.convolve(clicks, np.ones(5))[2:-2] > 0
        clicks[loud] = near[loud]
        return clicks

    def _is_constant(self) -> bool:
        """Whether all that sounds is the ends of a constant, which padding and resampling move."""
        inside = self.amplitudes[_END_FRAMES:-_END_FRAMES]
        if not isinstance(self._clip, ClipFrames) or inside.max(initial=0) > _RINGING:
            return False
        (clip,) = self._clip.clips
        return bool(self.amplitudes.any()) and is_silent(read_blocks(clip, clip.sr))


def _as_rows(item: Any) -> np.ndarray:
    if isinstance(item, tuple):
        raise ValueError(
            "ClipClassifier takes frames at one scale. Use MelPatches without `scales`, or "
            "ClipEncoder."
        )
    return np.asarray(item).reshape(-1, item.shape[-1])


def _joined(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Join blocks until they are enough to be scored efficiently."""
    batch: list[np.ndarray] = []
    for block in blocks:
        if sum(each.size for each in batch) >= _BLOCK_VALUES:
            joined, batch = np.concatenate(batch), []
            yield joined
        batch.append(block)
    yield batch[0] if len(batch) == 1 else np.concatenate(batch)


def _to_amplitudes(frames: np.ndarray, power: float) -> tuple[np.ndarray, np.ndarray]:
    """Return frames of amplitudes with peaks of 1, and the peaks that they had."""
    frames = np.abs(frames)
    peaks = frames.max(axis=1, keepdims=True)
    frames /= np.where(peaks > 0, peaks, 1)
    if power != 1:
        frames **= 1 / power
    return frames, peaks[:, 0].astype(np.float64) ** (1 / power)


def _amplitudes(frames: np.ndarray, power: float | None) -> np.ndarray:
    """Return each frame's amplitude, which is 0 for silence. A power of None means decibels."""
    if power is None:
        peaks = frames.max(axis=1).astype(np.float64)
        return np.where(peaks > frames.min(axis=1), 10 ** (peaks / 20), 0)
    amplitudes = np.empty(len(frames))
    for start in range(0, len(frames), _CHUNK_ROWS):
        block, peaks = _to_amplitudes(frames[start : start + _CHUNK_ROWS], power)
        amplitudes[start : start + _CHUNK_ROWS] = peaks * np.sqrt(np.vecdot(block, block))
    return amplitudes
