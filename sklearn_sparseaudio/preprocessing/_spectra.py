"""Magnitude spectra of short frames."""

from typing import ClassVar

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from ..audio import Waveform, hann, magnitude_stft, window_view
from ..utils import check_frame_length, check_real
from ._window_transformer import WindowTransformer, constant_rows, without_offset


class MagnitudeSTFT(WindowTransformer):
    """Turn clips into magnitude spectra of short, overlapping frames.

    Frames have a periodic Hann window and are not centred: frame ``t`` starts at sample
    ``t * hop_length_``. A clip that is shorter than one frame is padded with zeros. An offset that
    stands out from a clip's own slow drift is removed first, and a constant frame is silence.

    Parameters
    ----------
    sr : int, default=None
        Sample rate in Hz, to which all clips are resampled. None takes the lowest rate among the
        training clips, a few odd ones aside, so that bandwidth does not give a class away.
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

    frame_kind: ClassVar[str] = "spectrum"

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

    @property
    def amplitude_power(self) -> float:
        """The frames hold amplitude raised to this power.

        :meta private:
        """
        return float(self.power)

    def transform_waveform(self, waveform: Waveform) -> NDArray[np.float32]:
        waveform = without_offset(waveform)
        spectra = self._spectra(waveform, self.hop_length_)
        windows = window_view(waveform, self.frame_length_, self.hop_length_)
        spectra[constant_rows(windows)] = 0
        return spectra

    def transform_windows(self, windows: NDArray[np.float32]) -> NDArray[np.float32]:
        return self._spectra(windows.ravel(), self.frame_length_)

    def _spectra(self, waveform: Waveform, hop: int) -> NDArray[np.float32]:
        magnitudes = magnitude_stft(waveform, self.window(), hop)
        if self.power != 1:
            magnitudes **= float(self.power)
        return magnitudes

    def _frames(self, waveform: Waveform) -> NDArray[np.float32]:
        if 0 < len(waveform) < self.frame_length_:  # Padding would make a step of an offset.
            waveform = without_offset(waveform)
        return super()._frames(waveform)

    def window(self) -> Waveform:
        """Return the analysis window.

        :meta private:
        """
        return hann(self.frame_length_)
