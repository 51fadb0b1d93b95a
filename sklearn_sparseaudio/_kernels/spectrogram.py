"""Passes over a spectrogram of frames x bands that NumPy would need several for."""

import numpy as np

from .jit import brief_kernel, kernel
from .simd import lanes, largest, load, splat, store

_TINY = np.float32(1e-30)  # Keeps a decay from reaching the slow, denormal numbers.
# Of a float32, six bits of the exponent and ten of the mantissa are packed.
_DROPPED_BITS, _PACKED_ZERO = 13, (127 - 63) << 23


@kernel
def band_power(parts: np.ndarray, filters: np.ndarray) -> np.ndarray:
    """Return ``abs(spectra) ** 2 @ filters``, where real and imaginary parts alternate in `parts`.

    Neighbouring bands cover few bins, and only those are visited: a quarter of the work of a dense
    product, or less. The number of bands is a multiple of the lanes in a vector.
    """
    (n_bins, n_bands), last = filters.shape, len(parts) - 1
    power, out = (
        np.empty((len(parts), n_bins), parts.dtype),
        np.empty((len(parts), n_bands), filters.dtype),
    )
    source, target = parts.reshape(-1), power.reshape(-1)
    for i in range(len(target)):
        target[i] = source[2 * i] * source[2 * i] + source[2 * i + 1] * source[2 * i + 1]
    for band in range(0, n_bands, lanes(filters)):
        first, stop = 0, n_bins
        while first < stop and largest(load(filters, (first, band))) == 0:
            first += 1
        while first < stop and largest(load(filters, (stop - 1, band))) == 0:
            stop -= 1
        for i in range(0, len(parts), 4):  # Four sums share each load.
            j, m, n = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            a = b = c = d = splat(filters, 0)
            for k in range(max(first, 0), stop):
                weights = load(filters, (k, band))
                a += splat(filters, power[i, k]) * weights
                b += splat(filters, power[j, k]) * weights
                c += splat(filters, power[m, k]) * weights
                d += splat(filters, power[n, k]) * weights
            store(out, (i, band), a)
            store(out, (j, band), b)
            store(out, (m, band), c)
            store(out, (n, band), d)
    return out


@brief_kernel
def pack(power: np.ndarray) -> np.ndarray:
    """Halve the size of a spectrogram: keep it relative to its peak, to 0.002 dB over 190 dB."""
    packed, values = np.empty(power.shape, np.uint16), power.reshape(-1)
    words, target, highest = values.view(np.int32), packed.reshape(-1), np.int32(0)
    for i in range(len(words)):  # Non-negative floats have the order of their bits.
        highest = max(highest, words[i])
    peak = np.int32(highest).view(np.float32) if highest else np.float32(1)
    for i in range(len(values)):
        bits = np.float32(np.float64(values[i]) / peak).view(np.int32)
        target[i] = max(bits - _PACKED_ZERO + 2 ** (_DROPPED_BITS - 1), 0) >> _DROPPED_BITS
    return packed


@brief_kernel
def unpack(packed: np.ndarray) -> np.ndarray:
    """Return the power that `pack` kept."""
    power, zero = np.empty(packed.shape, np.float32), np.int32(_PACKED_ZERO).view(np.float32)
    words, target = packed.reshape(-1), power.reshape(-1)
    for i in range(len(words)):
        bits = np.int32((np.int32(words[i]) << _DROPPED_BITS) + _PACKED_ZERO)
        target[i] = bits.view(np.float32) - zero
    return power


@brief_kernel
def shift_bands(power: np.ndarray, centres: np.ndarray, ratio: float) -> np.ndarray:
    """Give each band the power of the one whose centre is nearest to its own over `ratio`."""
    sources, source = np.empty(len(centres), np.uintp), 0
    for band in range(len(centres)):
        wanted = 2 * centres[band] / ratio
        while source + 1 < len(centres) and centres[source] + centres[source + 1] < wanted:
            source += 1
        sources[band] = source
    shifted = np.empty(power.shape, power.dtype)
    for frame in range(len(power)):
        for band in range(len(centres)):
            shifted[frame, band] = power[frame, sources[band]]
    return shifted


@brief_kernel
def decaying_tail(power: np.ndarray, decays: np.ndarray, n_extra: int) -> np.ndarray:
    """Spread each frame's power over the later ones, falling by each band's factor at each step."""
    n_frames, n_bands = power.shape
    tail = np.zeros((n_frames + n_extra, n_bands), np.float32)
    for frame in range(1, len(tail)):
        for band in range(n_bands):
            tail[frame, band] = decays[band] * tail[frame - 1, band] + _TINY
        if frame <= n_frames:
            for band in range(n_bands):
                tail[frame, band] += (np.float32(1) - decays[band]) * power[frame - 1, band]
    return tail


@brief_kernel
def multiply_by_curves(power: np.ndarray, curves: np.ndarray, speed: float) -> None:
    """Multiply frame ``t`` in place by row ``t * speed`` of `curves`, linearly interpolated."""
    for frame in range(len(power)):
        row = min(int(frame * speed), len(curves) - 2)
        fraction = np.float32(frame * speed - row)
        for band in range(power.shape[1]):
            before = curves[row, band]
            power[frame, band] *= before + fraction * (curves[row + 1, band] - before)
