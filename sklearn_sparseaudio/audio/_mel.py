"""Mel spectrograms, and a store of those that were computed lately."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable

import numpy as np
from numpy.typing import NDArray

from ._channels import Waveform
from ._librosa import import_librosa
from ._stft import stft_blocks

_LANES = 16  # In the widest vector.


def mel_edges(sr: int, n_mels: int) -> NDArray[np.float64]:
    """Return ``n_mels + 2`` frequencies up to Nyquist. It imports librosa: call it in `fit`."""
    return import_librosa("core.convert").mel_frequencies(n_mels + 2, fmax=sr / 2)


def mel_filters(sr: int, n_fft: int, n_mels: int) -> NDArray[np.float32]:
    """Return Slaney's triangular filters of equal area, as bins x bands.

    It imports librosa, which is slow: call it in `fit`, and keep the result as fitted state.
    """
    return np.ascontiguousarray(import_librosa("filters").mel(sr=sr, n_fft=n_fft, n_mels=n_mels).T)


def mel_power(
    waveform: Waveform, window: Waveform, hop: int, filters: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Return frames x bands for filters that are not negative, a block of frames at a time."""
    from .._kernels.spectrogram import band_power  # Reading audio needs no numba.

    if len(waveform) < len(window):
        waveform = np.pad(waveform, (0, len(window) - len(waveform)))
    n_bands = filters.shape[1]
    whole = np.require(filters, requirements=["C", "W"])
    if n_bands % _LANES:
        whole = np.zeros((len(filters), n_bands + -n_bands % _LANES), filters.dtype)
        whole[:, :n_bands] = filters
    blocks = [
        band_power(spectra.view(spectra.real.dtype), whole)[:, :n_bands]
        for spectra in stft_blocks(waveform, window, hop)
    ]
    return np.ascontiguousarray(blocks[0]) if len(blocks) == 1 else np.concatenate(blocks)


class MelBank:
    """One way to analyse audio into mel bands."""

    def __init__(self, sr: int, window: Waveform, hop: int, filters: NDArray[np.float32]) -> None:
        self.sr, self.window, self.hop, self.filters = sr, window, hop, filters
        totals = filters.sum(axis=0)
        #: The middle of each band in Hz.
        self.centres = np.fft.rfftfreq(len(window), 1 / sr) @ filters / totals
        #: Each band's share of the spectrum: ``power @ widths`` follows the energy of a frame.
        self.widths = (np.diff(self.centres, prepend=0) / totals).astype(np.float32)
        self.widths /= self.widths.sum()

    def power(self, waveform: Waveform) -> NDArray[np.float32]:
        """Return frames x bands."""
        return mel_power(waveform, self.window, self.hop, self.filters)


class SpectrogramStore:
    """Keeps the most recently used spectrograms, up to a number of bytes."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.clear()

    def clear(self) -> None:
        """Forget everything. The lock is new too, as a forked process needs."""
        self._lock = threading.Lock()
        self._entries: OrderedDict[Hashable, list[np.ndarray]] = OrderedDict()
        self._size = 0

    def get(self, key: Hashable, compute: Callable[[], list[np.ndarray]]) -> list[np.ndarray]:
        """Return the arrays for `key`, which the caller must not change."""
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key]
        arrays = compute()
        size = _size(arrays)
        with self._lock:
            if key not in self._entries and size <= self.capacity:
                self._entries[key] = arrays
                self._size += size
                while self._size > self.capacity:
                    self._size -= _size(self._entries.popitem(last=False)[1])
        return arrays


def _size(arrays: list[np.ndarray]) -> int:
    return sum(array.nbytes for array in arrays) + 1024  # The key and the objects take room too.


# Cross-validation clones estimators, so only the module can carry work from fold to fold.
store = SpectrogramStore(350_000_000)  # Three hours at the scales of make_sound_classifier.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=store.clear)
