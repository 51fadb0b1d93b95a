"""Magnitude spectra of short frames."""

from collections.abc import Iterator

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .._validation import check_frame_length, check_real
from ._base import ClipTransformer
from ._read import Waveform

_BLOCK_SAMPLES = 2**17


def hann(length: int) -> Waveform:
    """Return the periodic Hann window."""
    return (np.sin(np.pi / length * np.arange(length)) ** 2).astype(np.float32)


def stft(waveform: Waveform, window: Waveform, hop: int) -> NDArray[np.complex64]:
    """Return the uncentred short-time Fourier transform, as frames x bins."""
    return np.concatenate(list(stft_blocks(waveform, window, hop)))


def stft_blocks(waveform: Waveform, window: Waveform, hop: int) -> Iterator[NDArray[np.complex64]]:
    """Yield the rows of `stft` in groups that stay in the processor's cache."""
    frames = sliding_window_view(waveform, len(window))[::hop]
    step = max(1, _BLOCK_SAMPLES // len(window))
    for first in range(0, len(frames), step):
        yield scipy.fft.rfft(frames[first : first + step] * window, axis=1)


def magnitude_stft(waveform: Waveform, window: Waveform, hop: int) -> NDArray[np.float32]:
    """Return ``abs(stft(...))`` in little more memory than the result takes."""
    n_frames = 1 + (len(waveform) - len(window)) // hop
    magnitudes = np.empty((n_frames, len(window) // 2 + 1), np.float32)
    first = 0
    for spectra in stft_blocks(waveform, window, hop):
        np.abs(spectra, out=magnitudes[first : first + len(spectra)])
        first += len(spectra)
    return magnitudes


class MagnitudeSTFT(ClipTransformer):
    """Turn clips into magnitude spectra of short, overlapping frames.

    Frames have a periodic Hann window and are not centred: frame ``t`` starts at sample
    ``t * hop_length_``. A clip that is shorter than one frame is padded with zeros.

    Parameters
    ----------
    sr : int, default=None
        Sample rate in Hz, to which all clips are resampled. None takes the lowest rate among the
        training clips, so that bandwidth does not give a class away.
    frame_ms : float, default=60
        Frame length in milliseconds, rounded up to a fast FFT length.
    hop_ms : float, default=15
        Milliseconds from the start of one frame to the next.
    power : float, default=1.0
        Exponent of the magnitudes. Values below 1 give quiet bins more weight.

    Attributes
    ----------
    sr_ : int
        The sample rate.
    frame_length_ : int
        Samples per frame. A spectrum has ``frame_length_ // 2 + 1`` bins.
    hop_length_ : int
        Samples from one frame to the next.

    See Also
    --------
    Framer : Time-domain frames.
    stack_frames : One row per frame, for estimators that take frames.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_sparseaudio import MagnitudeSTFT
    >>> tone = np.sin(2 * np.pi * 1000 * np.arange(8000) / 8000)
    >>> spectra = MagnitudeSTFT().fit_transform([(tone, 8000)])[0]
    >>> spectra.shape
    (63, 241)
    >>> int(spectra[0].argmax()) * 8000 / 480
    1000.0
    """

    def __init__(
        self, sr: int | None = None, *, frame_ms: float = 60, hop_ms: float = 15, power: float = 1.0
    ) -> None:
        self.sr = sr
        self.frame_ms = frame_ms
        self.hop_ms = hop_ms
        self.power = power

    def _configure(self, sr: int) -> None:
        for name in ("frame_ms", "hop_ms", "power"):
            check_real(getattr(self, name), name)
            if getattr(self, name) == 0:
                raise ValueError(f"{name} must be above 0.")
        length = max(2, round(sr * self.frame_ms / 1000))
        check_frame_length(length)
        self.frame_length_ = scipy.fft.next_fast_len(length, real=True)
        self.hop_length_ = max(1, round(sr * self.hop_ms / 1000))

    def _transform_waveform(self, waveform: Waveform) -> NDArray[np.float32]:
        magnitudes = magnitude_stft(waveform, self._window(), self.hop_length_)
        if self.power != 1:
            magnitudes **= float(self.power)
        return magnitudes

    def _window(self) -> Waveform:
        return hann(self.frame_length_)
