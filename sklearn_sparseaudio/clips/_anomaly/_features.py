"""What the anomaly detector measures in a window of log-mel frames, of any length.

Every function takes a batch: windows x frames x bands, in decibels.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import scipy.fft

from ...preprocessing import cut_patches

RANGE_DB = 70.0  # Sound this far under the loudest is not measured.
BLOCK_FRAMES = (16, 64)  # Spectra are averaged over a moment, and over about a second.
PATCH_SHAPE, _PATCH_STRIDE = (6, 14), (2, 4)  # In columns of two frames, and bands.

_N_REGIONS, _N_RHYTHM_BANDS, _N_ONSET_BANDS = 3, 4, 8
_ONSET_LAGS = (1, 2, 4, 8, 16)
# The rates of repetition that are told apart, in cycles per frame: 0.2 to 31 Hz by default.
_RATES = np.array([1, 3, 5, 8, 12, 17, 24, 34, 48, 68, 96, 128]) / 312
_MIN_FFT = 512
_PAIRS = np.triu_indices(_N_ONSET_BANDS, 1)


class Part(NamedTuple):
    """Consecutive values of a description."""

    size: int
    weight: float  #: Its share in a distance.
    resolution: float  #: Differences under this mean nothing, however steady the normal sound is.


class Description(NamedTuple):
    """A batch of windows, as the detector sees it."""

    texture: np.ndarray  #: Windows x features, laid out as `parts` says. The rhythm comes first.
    blocks: list[np.ndarray]  #: For each of `BLOCK_FRAMES`, windows x blocks x bands.

    def select(self, windows: np.ndarray) -> "Description":
        """Return the description of some of the windows."""
        return Description(self.texture[windows], [blocks[windows] for blocks in self.blocks])


def parts(n_atoms: int, n_bands: int) -> list[Part]:
    """Return the layout of `Description.texture`."""
    n_units = 2 * n_atoms * _N_REGIONS
    return [
        Part(len(_RATES) * _N_RHYTHM_BANDS, 2, 0.1),
        Part(n_units, 1, 0.01),  # How much the activity of each atom varies.
        Part(n_units, 1, 0.01),  # Its peak.
        Part(_N_ONSET_BANDS * (_N_ONSET_BANDS - 1) // 2, 1, 0.03),  # Which bands move together.
        Part(_N_ONSET_BANDS * len(_ONSET_LAGS), 1, 0.03),  # Whether they rise faster than fall.
        Part(n_bands, 1, 0.5),  # The mean spectrum.
    ]


def describe(windows: np.ndarray, floor: float, whitener: Any, atoms: np.ndarray) -> Description:
    """Describe windows. `floor` is the level under which the normal sound has nothing to tell."""
    power = _power(windows, floor)
    image = _image(power)
    changes = _grouped(image, _N_ONSET_BANDS)
    texture = [
        _rhythm(image),
        *_pooled_codes(_patches(power), whitener, atoms),
        _coupling(changes),
        *(_asymmetry(changes, lag) for lag in _ONSET_LAGS),
        _level(power.mean(axis=1), floor),
    ]
    blocks = [_level(_block_means(power, length), floor) for length in BLOCK_FRAMES]
    return Description(np.hstack([f.reshape(len(windows), -1) for f in texture]), blocks)


def patches_of(windows: np.ndarray, floor: float) -> np.ndarray:
    """Return windows x times x positions x features, whatever the level of each window."""
    return _patches(_power(windows, floor))


def _patches(power: np.ndarray) -> np.ndarray:
    pairs = (power[:, :-1:2] + power[:, 1::2]) / 2 if power.shape[1] > 1 else power
    columns = _image(pairs)
    return np.stack([cut_patches(image, PATCH_SHAPE, _PATCH_STRIDE) for image in columns])


def mean_spectra(windows: np.ndarray, floor: float) -> np.ndarray:
    """Return windows x bands: the level of each window's mean power."""
    return _level(_power(windows, floor).mean(axis=1), floor)


def _power(windows: np.ndarray, floor: float) -> np.ndarray:
    """Return power in units of the floor's, which keeps any level within the range of float32."""
    return np.exp(np.clip(windows - np.float32(floor), -200, 300) * np.float32(np.log(10) / 10))


def _level(power: np.ndarray, floor: float) -> np.ndarray:
    return 10 * np.log10(1 + power) + np.float32(floor)


def _image(power: np.ndarray) -> np.ndarray:
    """Return decibels above a base that follows each window's peak. Silence is zero."""
    base = np.maximum(power.max(axis=(1, 2), keepdims=True) * 10 ** (-RANGE_DB / 10), 1e-3)
    return 10 * np.log10(np.maximum(power / base, 1))


def _block_means(power: np.ndarray, length: int) -> np.ndarray:
    """Average half-overlapping runs of `length` frames, or the whole of a shorter window."""
    return _block_averager(power.shape[1], min(length, power.shape[1])) @ power


@lru_cache(64)
def _block_averager(n_frames: int, length: int) -> np.ndarray:
    spare, frames = n_frames - length, np.arange(n_frames)
    starts = np.linspace(0, spare, 1 + -(-2 * spare // length)).round()[:, np.newaxis]
    return (((starts <= frames) & (frames < starts + length)) / length).astype(np.float32)


@lru_cache(16)
def _averager(n: int, n_groups: int) -> np.ndarray:
    """Return n x groups: the matrix that averages neighbours."""
    members = np.arange(n)[:, np.newaxis] * min(n, n_groups) // n == np.arange(n_groups)
    return (members / np.maximum(members.sum(axis=0), 1)).astype(np.float32)


def _grouped(image: np.ndarray, n_groups: int) -> np.ndarray:
    return image @ _averager(image.shape[2], n_groups)


def _rhythm(image: np.ndarray) -> np.ndarray:
    """Return how much the loudness of each region swings at each rate."""
    n_frames = image.shape[1]
    loudness = _grouped(np.exp(image * np.float32(np.log(10) / 10)), _N_RHYTHM_BANDS) ** 0.15
    swing = loudness / loudness.mean(axis=1, keepdims=True) - 1
    swing *= np.hanning(n_frames + 2)[1:-1, np.newaxis].astype(np.float32) ** 0.25
    n_fft = max(_MIN_FFT, n_frames)
    variances = np.abs(scipy.fft.rfft(swing, n_fft, axis=1)) ** 2 / (n_frames * n_fft)
    return np.log(np.add.reduceat(variances, (_RATES * n_fft).astype(int), axis=1) + 1e-5)


def _pooled_codes(patches: np.ndarray, whitener: Any, atoms: np.ndarray) -> list[np.ndarray]:
    """Return the spread and the peak over time of each atom's activity, by sign and region."""
    codes = whitener.project(patches.reshape(-1, patches.shape[3])) @ atoms.T
    codes = codes.reshape(*patches.shape[:3], -1)
    regions = _averager(patches.shape[2], _N_REGIONS).T
    net, positive = regions @ codes, regions @ np.maximum(codes, 0, out=codes)
    activity = np.maximum(np.concatenate([positive, positive - net], axis=3), 0)
    sounding = patches.max(axis=(2, 3)) > 0
    sounding |= ~sounding.any(axis=1, keepdims=True)
    where = sounding[:, :, np.newaxis, np.newaxis]
    spread, peak = activity.std(axis=1, where=where), activity.max(axis=1, where=where, initial=0)
    return [np.sqrt(spread), np.sqrt(peak)]


def _steps(image: np.ndarray, lag: int) -> np.ndarray:
    """Return the changes over `lag` frames. A window that is too short has one, which is none."""
    return image[:, lag:] - image[:, :-lag] if image.shape[1] > lag else 0 * image[:, :1]


def _coupling(image: np.ndarray) -> np.ndarray:
    steps = _steps(image, 1)
    products = steps.transpose(0, 2, 1) @ steps / steps.shape[1]
    sizes = np.sqrt(np.diagonal(products, axis1=1, axis2=2) + 0.01)
    rows, columns = _PAIRS
    return products[:, rows, columns] / (sizes[:, rows] * sizes[:, columns])


def _asymmetry(image: np.ndarray, lag: int) -> np.ndarray:
    steps = _steps(image, lag)
    cubes = steps * steps * steps
    return cubes.sum(axis=1) / (np.abs(cubes).sum(axis=1) + 0.01 * cubes.shape[1])
