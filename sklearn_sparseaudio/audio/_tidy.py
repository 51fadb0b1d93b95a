"""Removing from a waveform what nobody hears as part of its sound."""

import numpy as np

from ._channels import Waveform
from ._silence import levels
from ._stft import hann

_BLOCK_SECONDS = 0.0025
_CLICK_BLOCKS = 8  # A peak that lasts for fewer blocks than this is limited...
_CLICK_RATIO = 20  # ...to this many times the level that does last.
_FLAT = 4e-6  # Of the peak. Resampling leaves such ripples on digital silence.
_SHORTEST_GAP, _LONGEST_DROPOUT = 0.01, 0.6  # Seconds.
_DROPOUT_SHARE = 0.2
_OFFSET_SECONDS = 0.1


def tidy(waveform: Waveform, sr: int, trim_db: float | None) -> tuple[Waveform, float]:
    """Remove the offset, towering clicks, quiet ends and dropouts, and divide by the peak.

    Return the new samples and that peak.
    The ends are cut off as far as they stay `trim_db` under the peak. With None, the ends and the
    dropouts stay, and so each sample keeps its time. A constant waveform becomes zeros.
    """
    from .._kernels.samples import flat_runs  # Reading audio needs no numba.

    size = max(2, round(sr * _BLOCK_SECONDS))
    starts = np.arange(0, max(1, len(waveform) - 1), size)
    swings = levels(waveform, starts) if len(waveform) else np.zeros(1)
    lasting = np.sort(swings)[-_CLICK_BLOCKS:][0]
    peak = swings.max() / 2
    if peak <= _FLAT * abs(waveform[:1].sum()):
        return np.zeros_like(waveform), 0.0
    limited = _FLAT * peak < lasting < 2 * peak / _CLICK_RATIO
    if limited:
        peak = lasting * _CLICK_RATIO / 2
    if trim_db is not None:
        waveform = _trim(waveform, swings, size, peak * 10 ** (-trim_db / 20))
    samples = waveform / np.float32(peak)  # Squares of extreme levels would overflow float32.

    gaps = flat_runs(samples, max(8, round(sr * _SHORTEST_GAP)), _FLAT)
    if len(gaps):
        sounding = np.ones(len(samples), bool)
        for start, stop in gaps:
            sounding[start:stop] = False
    if not len(gaps) or not sounding.any():
        samples -= _offset(samples, sr)
    else:
        samples -= _offset(samples[sounding], sr)
        samples *= sounding
        if trim_db is not None:
            samples = _close_dropouts(samples, gaps, sr)
    return samples.clip(-1, 1, out=samples) if limited else samples, float(peak)


def _trim(waveform: Waveform, swings: np.ndarray, size: int, level: float) -> Waveform:
    """Keep the samples from the first to the last that leaves the quiet beside it by `level`."""
    loud, mean = np.flatnonzero(swings > 2 * level), waveform.mean()

    def quiet_length(samples: Waveform, n_quiet: int) -> int:
        start = max(0, n_quiet - size)
        rest = samples[start:n_quiet].mean() if n_quiet >= size else mean
        return start + int((np.abs(samples[start : n_quiet + 2 * size] - rest) > level).argmax())

    first = quiet_length(waveform, loud[0] * size)
    last = quiet_length(waveform[::-1], len(waveform) - (loud[-1] + 1) * size)
    return waveform[first : len(waveform) - last]


def _offset(samples: Waveform, sr: int) -> np.float32:
    """Return the constant under a sound, trusting each stretch by how quiet it is.

    The plain mean of a loud burst is not quite 0, and would show in the quiet around it.
    """
    from .._kernels.samples import quiet_mean

    size = max(2, round(sr * _OFFSET_SECONDS))
    if len(samples) < size:
        return samples.mean()
    return np.float32(quiet_mean(samples, hann(size), _FLAT**2))


def _close_dropouts(samples: Waveform, gaps: np.ndarray, sr: int) -> Waveform:
    """Cut out short gaps, unless they are so many and so long that they are the sound's rhythm."""
    lengths = gaps[:, 1] - gaps[:, 0]
    short = lengths <= _LONGEST_DROPOUT * sr
    share = 1 if short.sum() == 1 else _DROPOUT_SHARE
    if lengths[short].sum() > share * (len(samples) - lengths.sum()):
        return samples
    return np.concatenate(np.split(samples, gaps[short].ravel())[::2])
