"""Log-mel spectra that keep the recording's level."""

from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from ..audio import Clip, Waveform, hann, mel_filters, mel_power
from ..metrics import check_events, event_step
from ..utils import check_frame_length, check_mel_count, check_real
from ._base import ClipTransformer

SILENT_DB = -350.0  # Near the least power that float32 holds.
_MIN_FRAME = 16
_FINE_BINS = 8192
_USUAL_MS = 24  # Frames of this length resolve both the pitch and the attacks of most sounds.
_ROUNDING = 1e-13  # Power this far under that of the offset is an error of float32.


class LogMel(ClipTransformer):
    """Turn clips into mel spectra in decibels, each of which depends on its own frame alone.

    Unlike `MelPatches`, it keeps the level and needs no view of the whole clip, so it suits
    streams and recordings of any length. Values are decibels of power per Hz, where full scale is
    1. A constant offset is left out, and digital silence is at -350 dB. Frames are not centred.

    Parameters
    ----------
    sr : int, default=None
        Sample rate in Hz, to which all clips are resampled. None takes it from the training clips.
    frame_ms : float or None, default=32
        Length of the Hann window in milliseconds, rounded up to a fast FFT length. None takes two
        to four hops.
    hop_ms : float or None, default=16
        Milliseconds from the start of one frame to the next. None follows the durations of the
        events that `fit` is given.
    n_mels : int, default=64
        Mel bands up to half the sample rate.

    Attributes
    ----------
    sr_ : int
        The sample rate.
    frame_length_ : int
        Samples per frame.
    hop_length_ : int
        Samples from one frame to the next.
    filters_ : ndarray of shape (n_bins, n_mels + 1)
        The weights of the bins in each band, and last those that estimate rounding noise.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_sparseaudio import LogMel
    >>> noise = np.random.default_rng(0).normal(size=8000)
    >>> loud, quiet = LogMel(8000).fit_transform([noise, noise / 10])
    >>> loud.shape, round(float((loud - quiet).mean()))
    ((61, 64), 20)
    """

    streams_decibels: ClassVar[bool] = True  # What the detectors ask of their input.

    sr_: int
    frame_length_: int
    hop_length_: int
    filters_: Annotated[np.ndarray, "bins outputs"]

    def __init__(
        self,
        sr: int | None = None,
        *,
        frame_ms: float | None = 32,
        hop_ms: float | None = 16,
        n_mels: int = 64,
    ) -> None:
        self.sr = sr
        self.frame_ms = frame_ms
        self.hop_ms = hop_ms
        self.n_mels = n_mels

    @property
    def amplitude_power(self) -> None:
        """Decibels.

        :meta private:
        """
        return None

    def fit(self, X: Iterable[Clip], y: Any = None) -> Self:
        """Check the clips and settle the sample rate and the framing.

        Parameters
        ----------
        X : sequence of clips
            Paths, ``(waveform, sr)`` pairs, spans, or waveforms at the rate `sr`.
        y : array-like or list of lists, default=None
            With ``hop_ms=None``, each clip's events. Otherwise labels, which only help to settle
            the rate.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        if self.hop_ms is not None:
            check_real(self.hop_ms, "hop_ms", 0.01, 60_000)
        if self.frame_ms is not None:
            check_real(self.frame_ms, "frame_ms", 0.01)
        hop_ms = self.hop_ms
        if hop_ms is None:
            step_ms = 1000 * event_step(check_events(y))
            hop_ms, y = max(min(step_ms / 2, _USUAL_MS / 2), step_ms / 6), None
        super().fit(X, y)
        frame_ms = self.frame_ms or max(2 * hop_ms, min(4 * hop_ms, _USUAL_MS))
        length = max(_MIN_FRAME, round(self.sr_ * frame_ms / 1000))
        check_frame_length(length)
        self.frame_length_ = scipy.fft.next_fast_len(length, real=True)
        self.hop_length_ = max(1, round(self.sr_ * hop_ms / 1000))
        self.filters_ = _filters(self.sr_, self.frame_length_, self.n_mels)
        return self

    def _configure(self, sr: int) -> None:
        check_mel_count(self.n_mels)

    def transform_waveform(self, waveform: Waveform) -> NDArray[np.float32]:
        power = mel_power(waveform, hann(self.frame_length_), self.hop_length_, self.filters_)
        bands, rounding = power[:, :-1], power[:, -1:]
        levels = bands * (bands > rounding)
        np.maximum(levels, np.float32(10 ** (SILENT_DB / 10 - 1)), out=levels)
        np.log(levels, out=levels)
        levels *= np.float32(10 / np.log(10))
        return np.maximum(levels, np.float32(SILENT_DB), out=levels)


def _filters(sr: int, length: int, n_mels: int) -> NDArray[np.float32]:
    """Return weights of the bins for each band, and then for the rounding noise of an offset.

    An offset falls in the first two bins, so bands start at the third. Each is drawn on a finer
    grid and gathered into the nearest bins, so that even one narrower than a bin has a value.
    """
    finer = -(-_FINE_BINS // length)
    fine = mel_filters(sr, length * finer, n_mels)
    nearest = np.rint(np.arange(len(fine)) / finer).astype(int).clip(2, length // 2)
    filters = np.zeros((length // 2 + 1, n_mels + 1), np.float32)
    np.add.at(filters[:, :-1], nearest, fine / np.maximum(fine.sum(axis=0), 1e-30))
    filters[0, -1] = _ROUNDING
    return filters * np.float32(2 / (sr * np.square(hann(length)).sum()))
