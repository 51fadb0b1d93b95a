"""Passes over many overlapping ranges of a stream's spectrogram or codes at once."""

import numpy as np

from .decibels import decibels
from .jit import kernel
from .patches import band_floors, copy_run, energy_of, patch_amplitudes
from .pooling import accumulate, add_autocorrelation

_FAINTEST = np.float32(1e-37)  # A power that float32 can work with.


@kernel
def cut_stream(
    columns: np.ndarray,
    widths: np.ndarray,
    hops: np.ndarray,
    length: int,
    stride: tuple[int, int],
    equalize: float,
    depth: float,
    out: np.ndarray,
) -> np.ndarray:
    """Fill the first `length` columns of times x positions x columns x bands; return amplitudes.

    Each column of `hops` holds the first and the stop of the columns that set a hop's floors, and
    of those at which its patches start.
    """
    (n_times, n_positions), n_bands = out.shape[:2], columns.shape[1]
    used = columns[hops[2, 0] :][: (n_times - 1) * stride[0] + length]
    image, energies = np.empty(used.shape, np.float32), np.empty(len(used), np.float32)
    for column in range(len(used)):
        energies[column] = energy_of(used[column], widths)
        for band in range(n_bands):
            image[column, band] = decibels(max(used[column, band], _FAINTEST))
    excess = np.empty(n_bands, np.float32)
    for hop in range(hops.shape[1]):
        if hops[2, hop] == hops[3, hop]:
            continue
        floors = band_floors(columns[hops[0, hop] : hops[1, hop]], equalize, depth)
        for band in range(n_bands):
            floors[band] = decibels(max(floors[band], _FAINTEST))
        for start in range(hops[2, hop] - hops[2, 0], hops[3, hop] - hops[2, 0], stride[0]):
            for column in range(length):
                levels, patches = image[start + column], out[start // stride[0]]
                for band in range(n_bands):
                    excess[band] = max(levels[band] - floors[band], np.float32(0))
                for position in range(n_positions):
                    copy_run(excess, position * stride[1], patches[position, column])
    return patch_amplitudes(energies, length, stride[0])


@kernel
def loud_parts(amplitudes: np.ndarray, ranges: np.ndarray, share: float) -> np.ndarray:
    """Return the firsts and stops of ranges without their ends under a share of their peak."""
    parts = ranges.copy()
    for index in range(ranges.shape[1]):
        first, stop, limit = ranges[0, index], ranges[1, index], 0.0
        for time in range(first, stop):
            limit = max(limit, share * amplitudes[time])
        while first < stop and amplitudes[first] <= limit:
            first += 1
        while first < stop and amplitudes[stop - 1] <= limit:
            stop -= 1
        parts[0, index], parts[1, index] = first, stop
    return parts


@kernel
def pool_ranges(
    codes: np.ndarray,
    amplitudes: np.ndarray,
    ranges: np.ndarray,
    bounds: np.ndarray,
    power: float,
    moments: np.ndarray,
    products: np.ndarray,
) -> np.ndarray:
    """Gather what `accumulate` and `add_autocorrelation` do for each range; return its weight.

    `ranges` holds the first times and the stops. A time counts by this `power` of its amplitude.
    """
    n_regions, n_atoms = len(bounds) - 1, codes.shape[2]
    counts = np.zeros(ranges.shape[1])
    for index in range(len(counts)):
        first, stop, peak = ranges[0, index], ranges[1, index], 0.0
        for time in range(first, stop):
            peak = max(peak, amplitudes[time])
        if peak == 0:
            continue
        weights = np.zeros(stop - first)
        for time in range(first, stop):
            if amplitudes[time]:
                weights[time - first] = (amplitudes[time] / peak) ** power
        net = np.empty((n_regions, stop - first, n_atoms), codes.dtype)
        counts[index] = accumulate(codes[first:stop], bounds, weights, moments[index], net)
        add_autocorrelation(net, 1.0, products[index])
    return counts
