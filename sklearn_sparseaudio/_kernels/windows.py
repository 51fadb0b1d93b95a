"""Preparing the windows of a stream of samples for a transform."""

import numpy as np

from .jit import leaf, leaf_kernel

_EVIDENCE = 2.0  # Median absolute deviations by which an offset stands out.
SILENT, CUT, WHOLE = range(3)  # A window is constant, or is so at an end, or is neither.


@leaf_kernel
def centre_windows(
    samples: np.ndarray, hop: int, means: np.ndarray, kinds: np.ndarray, out: np.ndarray
) -> int:
    """Copy the windows that are not silent to rows, less any offset, and return their number.

    The offset is the median of the latest windows' means, if that stands out. The first row of
    `means` holds those, or NaN at the start, and is updated. The second is scratch.
    """
    n, length = 0, out.shape[1]
    edge = max(2, length // 8)
    for t in range(len(kinds)):
        window = samples[t * hop : t * hop + length]
        if _is_constant(window):
            kinds[t] = SILENT
            continue
        kinds[t] = CUT if _is_constant(window[:edge]) or _is_constant(window[-edge:]) else WHOLE
        offset = np.float32(_offset(window, means[0], means[1]))
        for i in range(length):
            out[n, i] = window[i] - offset
        n += 1
    return n


@leaf
def _is_constant(samples: np.ndarray) -> bool:
    i = 1
    while i < len(samples) and samples[i] == samples[0]:
        i += 1
    return i >= len(samples)


@leaf
def _offset(window: np.ndarray, recent: np.ndarray, scratch: np.ndarray) -> float:
    mean, count = 0.0, 1
    for i in range(len(window)):
        mean += window[i]
    mean /= len(window)
    for i in range(len(recent) - 1):
        recent[i] = recent[i + 1]
        count += not np.isnan(recent[i])
    recent[-1] = mean
    known = recent[len(recent) - count :]
    offset = _middle(known)
    for i in range(count):
        scratch[i] = abs(known[i] - offset)
    doubt = _EVIDENCE * _middle(scratch[:count])
    if count < len(recent):  # A few means can agree by chance.
        variance = 0.0
        for i in range(len(window)):
            variance += (window[i] - mean) ** 2
        doubt += np.sqrt(variance / len(window)) / count
    return offset if abs(offset) > doubt else 0.0


@leaf
def _middle(values: np.ndarray) -> float:
    """Return ``sorted(values)[len(values) // 2]``, of a few."""
    middle = -np.inf
    for value in values:
        n_below = 0
        for i in range(len(values)):
            n_below += values[i] < value
        if n_below <= len(values) // 2:
            middle = max(middle, value)
    return middle
