"""From arrays of any type and layout to mono float32 samples."""

import math
from contextlib import nullcontext
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Waveform: TypeAlias = NDArray[np.float32]

MAX_CHANNELS = 64

_MEMORY = 2**17  # Samples over which the channels' correlation fades.
_CHANCE = 2048  # Unrelated channels seldom correlate by more than sqrt(_CHANCE / n_samples).


def as_samples(waveform: Any) -> NDArray[Any]:
    """View a waveform as samples x channels. Channels lie along the shorter axis."""
    samples = np.asarray(waveform)
    if samples.dtype.kind not in "fiu":
        raise ValueError(f"a waveform holds real numbers, got dtype {samples.dtype}")
    if samples.ndim == 1:
        return samples[:, None]
    if samples.ndim != 2 or min(samples.shape) > MAX_CHANNELS:
        raise ValueError(
            "a waveform has the shape (samples,), (samples, channels) or (channels, samples) "
            f"with at most {MAX_CHANNELS} channels, got {samples.shape}"
        )
    return samples.T if samples.shape[0] < samples.shape[1] else samples


def with_layout(samples: NDArray[Any], channel_axis: int | None) -> NDArray[Any]:
    """View samples x channels with the channels along an axis. None leaves one axis."""
    if channel_axis is None:
        return samples[:, 0]
    return samples if channel_axis else samples.T


def as_floats(samples: NDArray[Any]) -> NDArray[np.float32]:
    """Copy samples to finite float32, with 8 to 32-bit PCM scaled to [-1, 1)."""
    dtype = samples.dtype
    with np.errstate(over="ignore") if dtype.itemsize > 4 else nullcontext():
        floats = samples.astype(np.float32)
    if dtype.kind == "f":
        check_finite(floats)
    elif dtype.itemsize <= 4:
        floats *= 2.0 ** (1 - 8 * dtype.itemsize)
        if dtype.kind == "u":
            floats -= 1
    return floats


def check_finite(samples: NDArray[np.float32]) -> None:
    """Refuse NaN and infinity."""
    if not np.isfinite(samples).all():
        cause = "NaN" if np.isnan(samples).any() else "infinity or values too large for float32"
        raise ValueError(f"the audio contains {cause}")


class Downmixer:
    """Average the channels of a stream, after turning over those that would cancel the others.

    A channel is turned over once it correlates negatively with the loudest, by more than chance
    explains. The first channel keeps its sign. No sample is held back: a block counts towards its
    own signs. So where blocks end matters only for channels that are on the verge of being turned.
    """

    def __init__(self) -> None:
        self._signs: Any = None
        self._count = 0.0
        self._sums: Any = 0.0
        self._products: Any = 0.0

    def push(self, samples: NDArray[np.float32]) -> Waveform:
        """Mix finite float32 samples x channels down. One channel is returned as a view."""
        n_channels = samples.shape[1]
        if n_channels == 1:
            return samples[:, 0]
        channels = np.ascontiguousarray(samples.T)
        if self._signs is None:
            self._signs = np.ones(n_channels, np.float32)
        with np.errstate(all="ignore"):
            self._follow(channels)
        weights = self._signs / np.float32(n_channels)
        mono = channels[0] * weights[0]
        for channel, weight in zip(channels[1:], weights[1:], strict=True):
            mono += channel * weight  # Unlike a matrix product, this rounds alike in any block.
        return mono

    def _follow(self, channels: NDArray[np.float32]) -> None:
        products = np.vecdot(channels[:, None], channels).astype(np.float64)
        if not 0 < products.trace() < np.inf:
            return
        kept = math.exp(-channels.shape[1] / _MEMORY)
        self._count = kept * self._count + channels.shape[1]
        self._sums = kept * self._sums + channels.sum(axis=1).astype(np.float64)
        self._products = kept * self._products + products
        # Offsets are no sound. The margin keeps rounding errors from passing for one.
        offsets = np.outer(self._sums, self._sums) / (self._count + 1) * (1 - 1e-5)
        covariance = self._products - offsets
        powers = covariance.diagonal()
        loudest = powers.argmax()
        agreement = 2 * covariance[loudest] / (powers + powers[loudest])
        limit = min(0.99, max(0.25, math.sqrt(_CHANCE / self._count)))
        self._signs[agreement * self._signs * self._signs[loudest] < -limit] *= -1
        self._signs *= self._signs[0]


class LiveInput:
    """Turn the blocks that a user pushes into mono float32, as clips are.

    Blocks are floats or integer PCM, with channels along either axis. The first block with
    channels settles which. Use a new object for each stream.
    """

    def __init__(self) -> None:
        self._channels: tuple[int, int] | None = None  # Their axis and their number.
        self._mixer = Downmixer()

    def push(self, block: ArrayLike) -> Waveform:
        """Return a block as a new mono array of the same length."""
        return self._mixer.push(self.channels(block))

    def channels(self, block: ArrayLike) -> NDArray[np.float32]:
        """Return a block as a new array of samples x channels."""
        block = np.asarray(block)
        if not block.size:
            return np.empty((0, self._channels[1] if self._channels else 1), np.float32)
        try:
            samples = as_samples(block)
            if block.ndim == 1:
                return as_floats(samples)
            # Unlike a whole clip, a block may have fewer samples than channels.
            axis = int(block.shape[1] <= min(max(8, len(block)), MAX_CHANNELS))
            axis, count = self._channels or (axis, block.shape[axis])
            if block.shape[axis] != count:
                raise ValueError(
                    f"its shape is {block.shape}, but earlier blocks had {count} channels along "
                    f"axis {axis}"
                )
            floats = as_floats(block if axis else block.T)
        except ValueError as error:
            raise ValueError(f"Cannot read the block: {error}.") from None
        self._channels = axis, count
        return floats

    def restore_layout(self, samples: NDArray[Any]) -> NDArray[Any]:
        """View samples x channels with the axes of the blocks so far."""
        return with_layout(samples, self._channels[0] if self._channels else None)
