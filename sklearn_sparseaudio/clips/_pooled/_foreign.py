"""Made-up sounds that belong to no class.

A classifier that has heard only its own classes learns what tells them apart, not what each is
like. Set against a wide range of other sounds, it must learn both. They need not be lifelike, only
varied: noises, voices and struck objects, steady or in bursts, through random filters and rooms.
"""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from ...audio import Waveform

_FEWEST, _MOST = 48, 300
_PLAIN_EVERY = 8
_SHORTEST, _LONGEST = 0.05, 4.0  # Seconds.
_CONTROL_RATE = 1000  # Of envelopes and pitch, in Hz.
_TABLE = 2048  # Samples in one period of a voice.


@dataclass(frozen=True)
class MadeUp:
    """Makes the samples of one sound in a series, which all folds of a search can share."""

    series: int
    number: int
    n_samples: int
    sr: int

    def __call__(self) -> Waveform:
        random = np.random.default_rng([self.series, self.number, 1])
        scene = _Scene(self.n_samples, self.sr, random)
        return scene.mix() if self.number % _PLAIN_EVERY else scene.background()


def made_up_sounds(sr: int, durations: np.ndarray, series: int) -> list[MadeUp]:
    """Return sounds that suit, in number and length, training clips of these seconds."""
    count = min(_MOST, _FEWEST + int(np.maximum(durations / _LONGEST, 1).sum()))
    ranks, shares = np.random.default_rng(series).uniform([0, 0.4], 1, (count, 2)).T
    whole = np.minimum(np.quantile(durations, ranks, method="inverted_cdf"), _LONGEST)
    # In coarse steps, lengths seldom differ between folds.
    seconds = 2 ** (np.rint(4 * np.log2(np.maximum(whole * shares, _SHORTEST))) / 4)
    lengths = np.maximum(64, np.rint(seconds * sr)).astype(int).tolist()
    return [MadeUp(series, number, length, sr) for number, length in enumerate(lengths)]


class _Scene:
    """Draws the parts of one clip. They are filtered and added as spectra."""

    def __init__(self, n_samples: int, sr: int, random: np.random.Generator) -> None:
        self._n, self._sr, self._random = scipy.fft.next_fast_len(n_samples, True), sr, random
        self._hold = max(1, sr // _CONTROL_RATE)
        self._times = np.arange(self._n // self._hold + 1) * self._hold / sr
        self._hertz = np.arange(self._n // 2 + 1, dtype=np.float32) * (sr / self._n)
        octaves = np.log2(1 + self._hertz / 60)
        self._octaves = np.linspace(0, octaves[-1], 256)
        self._places = (octaves * (255 / octaves[-1])).astype(np.intp)  # Of each bin among those.

    def mix(self) -> Waveform:
        """Return a source, at times with a second, over a floor of noise."""
        floor = self._noise(2 * len(self._hertz)).view(np.complex64) * self._colour(3)
        spectrum = _unit(self._source()) + _unit(floor) * self._between(0.001, 0.5)
        if self._random.random() < 0.4:
            spectrum += _unit(self._source()) * self._between(0.05, 1)
        return scipy.fft.irfft(spectrum, self._n, norm="ortho")

    def background(self) -> Waveform:
        """Return noise between white and brown, which is most of what a microphone hears."""
        slope = (1 + self._hertz / 60) ** -(self._random.random() ** 2)
        return scipy.fft.irfft(scipy.fft.rfft(self._noise(self._n)) * slope, self._n)

    def _source(self) -> np.ndarray:
        kind = self._random.choice(["noise", "voice", "struck"], p=[0.35, 0.5, 0.15])
        envelope, bends = self._steady() if self._random.random() < 0.25 else self._bursts()
        pitch = self._between(60, self._sr / 6)
        samples = self._noise(self._n)
        if kind == "voice":
            bends += self._wander(self._between(0.5, 20)) * self._between(0.01, 0.4)
            samples = samples * self._between(0.01, 2) + self._voice(pitch * 2**bends)
        samples *= self._held(envelope.astype(np.float32))
        spectrum = scipy.fft.rfft(samples) * self._colour(self._between(2, 12))
        if kind == "struck":
            spectrum *= self._resonances(pitch)
        if self._random.random() < 0.7:
            spectrum *= self._room()
        return spectrum

    def _steady(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a level that wanders, and no bends of pitch."""
        decibels = self._wander(self._between(0.5, 40)) * self._between(0.5, 8)
        return 10 ** (decibels / 20), np.zeros(len(decibels))

    def _bursts(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the level, and the bends of pitch in octaves, of one event that recurs."""
        random, length = self._random, self._between(0.01, 1.5)
        period = length * self._between(1, 3) + self._between(0.01, 1.5)
        jitter, attack, decay = (
            self._between(0.02, 1),
            self._between(0.01, 0.7),
            random.uniform(0.5, 8),
        )
        count = int(2 * self._times[-1] / period) + 1
        gaps, lengths, peaks = np.exp(
            random.normal(size=(3, count)) * jitter * [[0.7], [0.4], [0.7]]
        )
        starts = (np.cumsum(gaps) - gaps[0]) * period + random.uniform(0, self._times[-1] / 4)
        event = np.maximum(np.searchsorted(starts, self._times) - 1, 0)
        phase = np.clip((self._times - starts[event]) / (length * lengths[event]), 0, 1)
        shape = np.minimum(np.minimum(phase / attack, 10 * (1 - phase)), 1) * np.exp(-decay * phase)
        tune = random.normal(size=random.integers(2, 8)) * self._between(0.01, 0.5)
        return peaks[event] * shape, np.interp(phase, np.linspace(0, 1, len(tune)), tune)

    def _voice(self, pitch: np.ndarray) -> np.ndarray:
        random = self._random
        count = int(np.clip(self._sr / 2 / pitch.max(), 1, self._between(1, 200)))
        harmonics = random.uniform(0.2, 1, count) / np.arange(1, count + 1) ** random.random()
        period = scipy.fft.irfft(
            np.r_[0, harmonics * np.exp(2j * np.pi * random.random(count))], _TABLE
        )
        phase = np.cumsum(self._held(pitch * _TABLE / self._sr)).astype(np.intp)
        return (period / period.std()).astype(np.float32)[phase & (_TABLE - 1)]

    def _colour(self, depth: float) -> np.ndarray:
        """Return gains that ripple by `depth` dB and fall away from a random frequency."""
        random, octaves = self._random, self._octaves
        ripple = random.normal(size=int(self._between(3, 60))) * depth
        decibels = np.interp(octaves, np.linspace(0, octaves[-1], len(ripple)), ripple)
        offsets = octaves - random.uniform(0.1, 1) * octaves[-1]
        decibels -= np.maximum(offsets * random.uniform(0, 12), -offsets * random.uniform(0, 12))
        return (10 ** (decibels / 20)).astype(np.float32)[self._places]

    def _resonances(self, lowest: float) -> np.ndarray:
        quality = self._between(10, 1000)
        gains = np.full(len(self._hertz), 0.3 / quality, np.complex64)
        for _ in range(self._random.integers(1, 6)):
            mode = min(lowest * self._between(1, 8), 0.48 * self._sr)
            gains += self._random.random() / (1 + (self._hertz - mode) * (2j * quality / mode))
        return gains

    def _room(self) -> np.ndarray:
        length = min(self._n, 2 + int(self._sr * self._between(0.05, 1.2)))
        response = self._noise(length) * np.exp(np.linspace(0, -7, length, dtype=np.float32))
        response = _unit(response) * self._between(0.1, 2)
        response[0] = 1
        return scipy.fft.rfft(response, self._n)

    def _between(self, low: float, high: float) -> float:
        """Draw a number whose logarithm is uniform."""
        return float(low * (high / low) ** self._random.random())

    def _wander(self, rate: float) -> np.ndarray:
        """Return a line through `rate` standard normal values a second."""
        places = self._times * rate
        values = self._random.normal(size=int(places[-1]) + 2)
        return np.interp(places, np.arange(len(values)), values)

    def _noise(self, count: int) -> np.ndarray:
        return self._random.random(count, np.float32) - 0.5

    def _held(self, controls: np.ndarray) -> np.ndarray:
        return controls.repeat(self._hold)[: self._n]


def _unit(values: np.ndarray) -> np.ndarray:
    return values * (1 / (float(np.linalg.norm(values)) or 1))
