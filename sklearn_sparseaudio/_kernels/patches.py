"""From a spectrogram of frames x bands to decibels above a floor, and to patches of those."""

import math

import numpy as np

from .decibels import decibels
from .jit import kernel, leaf
from .simd import lanes, load, store

_MOST_BOOST = 1e-5  # A band whose mean is below this share of the strongest is not raised further.


@kernel
def average_frames(power: np.ndarray, n_averaged: int) -> np.ndarray:
    """Return the means of groups of frames, of which the last may be smaller."""
    n_frames, n_bands = power.shape
    columns = np.zeros((-(-n_frames // n_averaged), n_bands), np.float32)
    for column in range(len(columns)):
        first = column * n_averaged
        stop = min(first + n_averaged, n_frames)
        share = np.float32(1 / (stop - first))
        for frame in range(first, stop):
            for band in range(n_bands):
                columns[column, band] += share * power[frame, band]
    return columns


@kernel
def band_floors(columns: np.ndarray, equalize: float, depth: float) -> np.ndarray:
    """Return each band's power at 0 dB: `depth` times the peak of the equalised columns."""
    n_columns, n_bands = columns.shape
    floors, peaks = np.zeros(n_bands, np.float32), np.zeros(n_bands, np.float32)
    share, strongest, peak = np.float32(1 / n_columns), np.float32(0), 0.0
    for column in range(n_columns):
        for band in range(n_bands):
            floors[band] += share * columns[column, band]
            peaks[band] = max(peaks[band], columns[column, band])
    for band in range(n_bands):
        strongest = max(strongest, floors[band])
    for band in range(n_bands):
        mean = floors[band] / strongest + _MOST_BOOST if strongest else 1.0
        floors[band] = _power(mean, equalize)
        peak = max(peak, peaks[band] / floors[band])
    for band in range(n_bands):
        floors[band] *= (peak if peak else 1.0) * depth
    return floors


@leaf
def _power(base: float, exponent: float) -> float:
    """The usual exponents take a fraction of the time of any other."""
    if exponent == 0 or exponent == 1:
        return base if exponent else 1.0
    return math.sqrt(base) if exponent == 0.5 else base**exponent


@kernel
def strips_of(image: np.ndarray, shape: tuple[int, int], stride: int) -> np.ndarray:
    """Return positions x columns x bands: the bands from every `stride`, padded to one patch."""
    (width, height), (n_columns, n_bands) = shape, image.shape
    n_positions = 1 + (n_bands - height) // stride
    strips = np.zeros((n_positions, max(n_columns, width), height), image.dtype)
    for position in range(n_positions):
        for column in range(n_columns):
            copy_run(image[column], position * stride, strips[position, column])
    return strips


@leaf
def copy_run(source: np.ndarray, first: int, target: np.ndarray) -> None:
    """Fill a short row from a place in another. A vectorised loop would take longer to start."""
    step = lanes(source)
    if len(target) < step:
        for i in range(len(target)):
            target[i] = source[first + i]
    else:
        for i in range(0, len(target), step):
            at = min(i, len(target) - step)
            store(target, at, load(source, first + at))


@kernel
def patch_amplitudes(energies: np.ndarray, length: int, stride: int) -> np.ndarray:
    """Return the root of the energy in each run of `length` columns."""
    amplitudes = np.zeros(1 + max(0, len(energies) - length) // stride)
    for time in range(len(amplitudes)):
        total = 0.0
        for column in range(time * stride, min(time * stride + length, len(energies))):
            total += energies[column]
        amplitudes[time] = math.sqrt(total)
    return amplitudes


@leaf
def energy_of(column: np.ndarray, widths: np.ndarray) -> np.float32:
    """Return the energy of a column of power."""
    energy = np.float32(0)
    for band in range(len(widths)):
        energy += column[band] * widths[band]
    return energy


@kernel
def cut_clip(
    power: np.ndarray,
    widths: np.ndarray,
    n_averaged: int,
    shape: tuple[int, int],
    stride: tuple[int, int],
    equalize: float,
    depth: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the strips of decibels above the clip's own floors, and each time's amplitude.

    A column that lies wholly under the floors has no amplitude.
    """
    image = average_frames(power, n_averaged)
    floors, energies = band_floors(image, equalize, depth), np.zeros(len(image), np.float32)
    for column in range(len(image)):
        levels = image[column]
        energy, loudness = energy_of(levels, widths), np.float32(0)
        for band in range(len(levels)):
            levels[band] = decibels(max(levels[band] / floors[band], np.float32(1)))
            loudness += levels[band]
        energies[column] = energy if loudness > 0 else 0
    return strips_of(image, shape, stride[1]), patch_amplitudes(energies, shape[0], stride[0])
