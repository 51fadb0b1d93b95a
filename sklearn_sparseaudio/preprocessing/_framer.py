"""Time-domain frames, and the way back to audio."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from ..audio import Waveform
from ..utils import check_frame_length, check_integer
from ._window_transformer import WindowTransformer


class Framer(WindowTransformer):
    """Cut clips into time-domain frames that do not overlap.

    The last frame of a clip is padded with zeros, so no sample is lost.

    Parameters
    ----------
    sr : int, default=None
        Sample rate in Hz, to which all clips are resampled. None takes the lowest rate among the
        training clips, a few odd ones aside.
    frame_length : int, default=256
        Samples per frame.

    Attributes
    ----------
    sr_ : int
        The sample rate.
    frame_length_ : int
        Samples per frame.
    hop_length_ : int
        Samples from one frame to the next, which equals `frame_length_`.

    See Also
    --------
    MagnitudeSTFT : Magnitude spectra.

    Examples
    --------
    >>> from sklearn_sparseaudio import Framer
    >>> framer = Framer(sr=8000, frame_length=2)
    >>> frames = framer.fit_transform([[0.25, 0.5, 0.75]])
    >>> frames[0]
    array([[0.25, 0.5 ],
           [0.75, 0.  ]], dtype=float32)
    >>> framer.inverse_transform(frames, lengths=[3])
    [array([0.25, 0.5 , 0.75], dtype=float32)]
    """

    frame_kind: ClassVar[str] = "waveform"

    def __init__(self, sr: int | None = None, *, frame_length: int = 256) -> None:
        self.sr = sr
        self.frame_length = frame_length

    def _configure(self, sr: int) -> None:
        check_integer(self.frame_length, "frame_length")
        check_frame_length(self.frame_length)
        self.frame_length_ = self.hop_length_ = int(self.frame_length)

    def transform_waveform(self, waveform: Waveform) -> NDArray[np.float32]:
        padding = np.zeros(-len(waveform) % self.frame_length_, waveform.dtype)
        return np.concatenate([waveform, padding]).reshape(-1, self.frame_length_)

    def transform_windows(self, windows: NDArray[np.float32]) -> NDArray[np.float32]:
        return windows

    def inverse_transform(
        self, X: Sequence[ArrayLike], *, lengths: Sequence[int] | None = None
    ) -> list[NDArray[np.floating]]:
        """Join each clip's frames into a waveform.

        Parameters
        ----------
        X : sequence of array-like of shape (n_frames, frame_length)
            The frames of each clip.
        lengths : sequence of int, default=None
            Samples in each clip at the rate `sr_`. None keeps the padding of the last frame.

        Returns
        -------
        waveforms : list of ndarray of shape (n_samples,)
            The audio at the rate `sr_`.
        """
        check_is_fitted(self, "sr_")
        if lengths is not None and np.shape(lengths) != (len(X),):
            raise ValueError(f"lengths must hold one number for each of the {len(X)} clips.")
        waveforms = []
        for index, frames in enumerate(map(np.asarray, X)):
            if frames.ndim != 2 or frames.shape[1] != self.frame_length_:
                raise ValueError(
                    f"Expected an array of shape (n_frames, {self.frame_length_}) for each clip, "
                    f"got {frames.shape} for clip {index}. For one clip, pass [frames]."
                )
            length = frames.size if lengths is None else lengths[index]
            check_integer(length, f"lengths[{index}]", 0)
            if length > frames.size:
                raise ValueError(
                    f"lengths[{index}] is {length}, but the clip's frames hold {frames.size} "
                    f"samples. Lengths are counted at the rate sr_={self.sr_}."
                )
            waveforms.append(frames.flatten()[:length])
        return waveforms
