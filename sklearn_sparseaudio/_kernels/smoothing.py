"""How well dense models fit spectra, such as their own moving averages."""

import numpy as np

from .decibels import PER_NEPER, decibels
from .jit import kernel, leaf
from .parts import mirrored


@kernel
def model_errors(frames: np.ndarray, models: np.ndarray, kl: bool) -> np.ndarray:
    """Return ``|y - v|**2 / |y|**2``, or ``KL(y || v) / sum(y)``, for rows whose peak is 1 or 0."""
    errors = np.empty(len(frames))
    for f in range(len(frames)):
        errors[f] = _error(frames[f], models[f], kl)
    return errors


@kernel
def smoothing_errors(frames: np.ndarray, reach: int, kl: bool) -> np.ndarray:
    """Return the same of the mean within `reach` bins, mirrored at the ends, at any level."""
    n_bins, width = frames.shape[1], 2 * reach + 1
    errors, sums = np.zeros(len(frames)), np.zeros(n_bins + width)
    frame, smooth = np.empty(n_bins, np.float32), np.empty(n_bins, np.float32)
    for f in range(len(frames)):
        peak = 0.0
        for b in range(n_bins):
            peak = max(peak, frames[f, b])
        if peak == 0:
            continue
        for b in range(n_bins):
            frame[b] = frames[f, b] / peak
        total = 0.0
        for i in range(n_bins + 2 * reach):
            sums[i + 1] = total = total + frame[np.uint64(mirrored(i - reach, n_bins))]
        later = sums[width:]
        for b in range(n_bins):
            smooth[b] = (later[b] - sums[b]) / width
        errors[f] = _error(frame, smooth, kl)
    return errors


@leaf
def _error(frame: np.ndarray, model: np.ndarray, kl: bool) -> float:
    real = frame.dtype.type
    error = size = real(0)
    if kl:
        for b in range(len(frame)):
            ratio = (model[b] + real(1e-30)) / (frame[b] + real(1e-30))
            nepers = decibels(np.float32(max(ratio, real(1e-12)))) / PER_NEPER
            error += model[b] - frame[b] * (real(1) + nepers)
            size += frame[b]
    else:
        for b in range(len(frame)):
            error += (frame[b] - model[b]) * (frame[b] - model[b])
            size += frame[b] * frame[b]
    return error / max(size, 1.0)
