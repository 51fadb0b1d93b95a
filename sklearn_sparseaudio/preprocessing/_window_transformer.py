"""What the transformers share whose frames each come from one window of samples."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ..audio import CheckedClip, Waveform
from ._base import ClipTransformer
from ._origin import Origin, with_origin

_N_PARTS, _LEAST_PARTS = 32, 4
_LEAST_GAP = 32  # Samples.
_EVIDENCE = 14.0  # About seven standard errors of a median, in median absolute deviations.
# Of the mean amplitude. So small an offset shows only in pauses, and would be removed from the
# clips of a source that are mostly pauses, but not from the others.
_NEGLIGIBLE = 0.01


class WindowTransformer(ClipTransformer):
    """A clip transformer that needs no more of a clip than the window, so it can serve a stream."""

    frame_kind: ClassVar[str]  #: "spectrum" or "waveform".

    @abstractmethod
    def transform_windows(self, windows: NDArray[np.float32]) -> NDArray[np.float32]:
        """Transform rows of `frame_length_` samples.

        :meta private:
        """

    def _clip_frames(self, clip: CheckedClip) -> Any:
        return with_origin(super()._clip_frames(clip), Origin(self, clip.sr))


def constant_rows(windows: np.ndarray) -> np.ndarray:
    """Return the numbers of the rows whose samples are all the same."""
    first = windows[:, 0]
    likely = (first == windows[:, -1]) & (first == windows[:, windows.shape[1] // 2])
    if not len(rows := likely.nonzero()[0]):
        return rows
    checks = np.array_split(rows, 1 + len(rows) // 256)
    return np.concatenate([r[windows[r].min(axis=1) == windows[r].max(axis=1)] for r in checks])


def without_offset(waveform: Waveform) -> Waveform:
    """Remove a steady offset, if there is one, but not from padding and dropouts, which lack it."""
    if not (offset := _steady_offset(waveform)):
        return waveform
    centred = waveform - offset
    starts, ends = (
        np.flatnonzero(np.diff(waveform == 0, prepend=False, append=False)).reshape(-1, 2).T
    )
    gaps = (ends - starts >= _LEAST_GAP) | (ends == len(waveform))
    for start, end in zip(starts[gaps], ends[gaps], strict=True):
        centred[start:end] = 0
    return centred


def _steady_offset(waveform: Waveform) -> np.float32:
    """Return the offset that the parts of a waveform agree on, or 0 if it is chance or tiny."""
    n_parts = min(_N_PARTS, len(waveform))
    parts = waveform[: len(waveform) // n_parts * n_parts].reshape(n_parts, -1)
    means = parts.mean(axis=1)
    if len(silent := constant_rows(parts)):
        means[silent] = parts[silent, 0]
        if n_parts - len(silent) >= _LEAST_PARTS:  # Padding and dropouts need not have the offset.
            means = np.delete(means, silent)
    offset = _middle(means)
    evident = abs(offset) * np.sqrt(len(means)) > _EVIDENCE * _middle(np.abs(means - offset))
    matters = evident and abs(offset) > _NEGLIGIBLE * np.abs(waveform).mean()
    return np.float32(offset if matters else 0)


def _middle(values: np.ndarray) -> Any:
    return np.sort(values)[len(values) // 2]
