"""The short-time Fourier transform and its inverse."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from ._channels import Waveform
from ._windower import window_view

_BLOCK_SAMPLES = 2**17


@lru_cache(32)
def hann(length: int) -> Waveform:
    """Return the periodic Hann window, which is shared and read-only."""
    window = (np.sin(np.pi / length * np.arange(length)) ** 2).astype(np.float32)
    window.flags.writeable = False
    return window


def stft(waveform: Waveform, window: Waveform, hop: int) -> NDArray[np.complex64]:
    """Return the uncentred short-time Fourier transform, as frames x bins.

    Samples x channels give frames x channels x bins.
    """
    return np.concatenate(list(stft_blocks(waveform, window, hop)))


def stft_blocks(waveform: Waveform, window: Waveform, hop: int) -> Iterator[NDArray[np.complex64]]:
    """Yield the rows of `stft` in groups that stay in the processor's cache."""
    frames = window_view(waveform, len(window), hop)
    step = max(1, _BLOCK_SAMPLES // len(window))
    for first in range(0, len(frames), step):
        yield scipy.fft.rfft(frames[first : first + step] * window)


def magnitude_stft(waveform: Waveform, window: Waveform, hop: int) -> NDArray[np.float32]:
    """Return ``abs(stft(...))`` in little more memory than the result takes."""
    n_frames = 1 + (len(waveform) - len(window)) // hop
    magnitudes = np.empty((n_frames, len(window) // 2 + 1), np.float32)
    first = 0
    for spectra in stft_blocks(waveform, window, hop):
        np.abs(spectra, out=magnitudes[first : first + len(spectra)])
        first += len(spectra)
    return magnitudes


class InverseSTFT:
    """Turns consecutive spectra back into samples, by weighted overlap-add.

    Each frame completes one hop. Unchanged spectra give the signal back exactly, from the sample
    `lead` on: earlier ones are covered by too few frames.

    References
    ----------
    D. Griffin and J. Lim, "Signal estimation from modified short-time Fourier transform", IEEE
    Transactions on Acoustics, Speech, and Signal Processing 32(2), 1984, equation 6.
    """

    def __init__(self, window: Waveform, hop: int) -> None:
        self._hop, self._overlap = hop, -(-len(window) // hop)
        self.lead = (self._overlap - 1) * hop
        by_hop = np.pad(window, (0, -len(window) % hop)).reshape(self._overlap, hop)
        self._synthesis = (by_hop / (by_hop**2).sum(axis=0)).ravel()[: len(window)]
        self._unfinished: np.ndarray | float = 0.0

    def push(self, spectra: NDArray[np.complex64]) -> NDArray[np.float32]:
        """Return samples x ... for frames x ... x bins."""
        n, hop = len(spectra), self._hop
        frames = scipy.fft.irfft(spectra, len(self._synthesis))
        frames *= self._synthesis
        sums = np.zeros((n + self._overlap - 1, *frames.shape[1:-1], hop), np.float32)
        sums[: self._overlap - 1] = self._unfinished
        for k in reversed(range(self._overlap)):  # Oldest first, so that any blocks round alike.
            piece = frames[..., k * hop : (k + 1) * hop]
            sums[k : k + n, ..., : piece.shape[-1]] += piece
        self._unfinished = sums[n:].copy()
        return np.moveaxis(sums[:n], -1, 1).reshape(n * hop, *frames.shape[1:-1])
