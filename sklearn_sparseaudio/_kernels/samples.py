"""Single passes over float32 samples, for which NumPy would need several."""

import numpy as np

from .jit import brief_kernel, kernel
from .simd import lanes, largest, load, maximum, minimum, splat


@kernel
def ranges(samples: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return the highest less the lowest from each start to the next, or of at least one sample."""
    out, step = np.empty(len(starts)), lanes(samples)
    for index, first in enumerate(starts):
        stop = min(starts[index + 1], len(samples)) if index + 1 < len(starts) else len(samples)
        high = low = samples[first]
        if stop - first < step:
            for i in range(first, stop):
                high, low = max(high, samples[i]), min(low, samples[i])
        else:
            highs = lows = load(samples, stop - step)
            for i in range(first, stop - step, step):
                highs, lows = maximum(load(samples, i), highs), minimum(load(samples, i), lows)
            high, low = largest(highs), -largest(splat(samples, 0) - lows)
        out[index] = np.float64(high) - np.float64(low)
    return out


@brief_kernel
def flat_runs(samples: np.ndarray, shortest: int, ripple: float) -> np.ndarray:
    """Return the start and stop of each run of `shortest` or more, with steps of up to `ripple`."""
    runs, n_runs = np.empty((len(samples) // shortest, 2), np.intp), 0
    probe, limit = shortest - 2, np.float32(ripple)  # Every run holds one of the probed steps.
    while probe < len(samples) - 1:
        first = last = probe
        while last < len(samples) - 1 and abs(samples[last + 1] - samples[last]) <= limit:
            last += 1
        while last > probe and first > 0 and abs(samples[first] - samples[first - 1]) <= limit:
            first -= 1
        if last + 1 - first >= shortest:
            runs[n_runs, 0], runs[n_runs, 1] = first, last + 1
            n_runs += 1
        probe = last + shortest - 1
    return runs[:n_runs]


@kernel
def quiet_mean(samples: np.ndarray, window: np.ndarray, least: float) -> float:
    """Return the mean of windowed blocks, each weighted by 1 / (its energy about it + `least`)."""
    origin, size = samples[0], len(window)
    area = weighted = weights = 0.0
    for i in range(size):
        area += window[i]
    for first in range(0, len(samples) - size + 1, size):
        block, mean, energy = samples[first : first + size], np.float32(0), np.float32(0)
        for i in range(size):
            mean += (block[i] - origin) * window[i]
        mean = np.float32(mean / area)
        for i in range(size):
            energy += (block[i] - origin - mean) ** 2
        weight = 1 / (float(energy) + least)
        weighted, weights = weighted + weight * float(mean), weights + weight
    return origin + weighted / weights
