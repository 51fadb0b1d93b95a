"""The patches of `MelPatches` for a stream, each made once.

A clip's levels are relative to its own peak and its own mean spectrum. In a stream, those of the
latest few hops take their place.
"""

import numpy as np

from .._kernels.patches import average_frames
from .._kernels.sliding import cut_stream
from ..audio import MelBank, Waveform, Windower
from ._patches import MelPatches, _Scale

_LOUDEST = 1e12  # A sample that float32 can work with.


class PatchStream:
    """Takes samples a whole number of hops at a time, and gives patches as they are completed.

    The latest `memory` hops set the levels. A patch that is longer than `window` hops ends in
    silence, as that of a short clip does.
    """

    def __init__(self, transformer: MelPatches, hop: int, memory: int, window: int) -> None:
        self._hop, self._means = hop, np.empty(0)
        self._memory, self._n_samples = memory, 0
        self._banks = transformer.banks()
        self._windowers = [Windower(len(bank.window), bank.hop) for bank in self._banks]
        scales, self._sources, _ = zip(*transformer._sources(), strict=True)
        self.scales = [
            ScaleStream(scale, self._banks[source], hop * memory, hop * window)
            for scale, source in zip(scales, self._sources, strict=True)
        ]

    def push(self, samples: Waveform, n_real: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each scale's new patches and their amplitudes. After `n_real` comes padding."""
        ends = self._n_samples + np.arange(0, len(samples) + 1, self._hop)
        self._n_samples += len(samples)
        samples, powers = self._centred(samples, n_real), []
        for bank, windower in zip(self._banks, self._windowers, strict=True):
            stretch = windower.push(samples)
            nothing = np.empty((0, len(bank.widths)), np.float32)
            powers.append(bank.power(stretch) if len(stretch) else nothing)
        pairs = zip(self.scales, self._sources, strict=True)
        return [scale.push(powers[source], ends) for scale, source in pairs]

    def _centred(self, samples: Waveform, n_real: int) -> Waveform:
        """Remove the mean of the latest few from each hop. A constant hop becomes zeros."""
        samples = samples.clip(-_LOUDEST, _LOUDEST)
        if n_real:
            samples[n_real:] = samples[n_real - 1]
        hops = samples.reshape(-1, self._hop)
        means = [*self._means, *hops.mean(axis=1, dtype=np.float64)]
        for stop, hop in enumerate(hops, len(self._means) + 1):
            recent = means[max(0, stop - self._memory) : stop]
            hop -= np.float32(sum(recent) / len(recent))
        self._means = np.array(means[-self._memory :])
        hops[np.ptp(hops, axis=1) == 0] = samples[n_real:] = 0
        return samples


class ScaleStream:
    """One scale. Patch ``t`` covers the `span` samples from ``t * stride``."""

    def __init__(self, scale: _Scale, bank: MelBank, memory: int, window: int) -> None:
        self._scale, self._memory, self._widths = scale, memory, bank.widths
        self._column_step = scale.n_averaged * scale.hop
        self._column_span = self._column_step - scale.hop + len(bank.window)
        self.stride = scale.stride[0] * self._column_step
        self._length = min(scale.patch_shape[0], max(1, window // self._column_step))
        self.span = (self._length - 1) * self._column_step + self._column_span
        self._windower = Windower(scale.n_averaged, scale.n_averaged)
        self._columns, self._first = np.empty((0, scale.n_mels), np.float32), 0

    def push(self, power: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take the frames of the hops between `ends`; return patches and their amplitudes."""
        scale, length, (width, height) = self._scale, self._length, self._scale.patch_shape
        new = average_frames(self._windower.push(power), scale.n_averaged)
        columns = self._columns = np.concatenate([self._columns, new])
        counts = np.maximum((ends - self.span) // self.stride + 1, 0)
        starts = counts * scale.stride[0]  # The first column of the next patch, after each hop.
        # The columns that set the levels: the latest, and at least the new patches' own.
        firsts = np.minimum(
            np.maximum(ends[1:] - self._memory, 0) // self._column_step, starts[:-1]
        )
        stops = (ends[1:] - self._column_span) // self._column_step + 1
        n_times, n_positions = (
            counts[-1] - counts[0],
            1 + (scale.n_mels - height) // scale.stride[1],
        )
        patches = np.zeros((n_times, n_positions, width, height), np.float32)
        amplitudes = np.empty(0)
        if n_times:
            hops = np.array([firsts, stops, starts[:-1], starts[1:]]) - self._first
            settings = length, scale.stride, scale.equalize, scale.depth
            amplitudes = cut_stream(columns, self._widths, hops, *settings, patches)
        done = min(firsts[-1] - self._first, len(columns))
        self._columns, self._first = columns[done:], self._first + done
        return patches.reshape(n_times, n_positions, width * height), amplitudes
