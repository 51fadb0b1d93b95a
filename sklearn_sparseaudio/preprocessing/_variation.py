"""Random changes to a sound, made on its mel spectrograms.

Powers add, and a filter multiplies them. What that leaves out is the grain of real noise and
reverberation, which patches see very well; it is borrowed from the spectrogram of white noise.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import scipy.fft

from .._kernels.spectrogram import decaying_tail, multiply_by_curves, shift_bands
from ..audio import MelBank, Waveform

# How often a copy gets each change.
_ODDS = {
    "crop": 0.4,
    "pitch": 1.0,
    "tempo": 1.0,
    "room": 0.25,
    "microphone": 0.4,
    "noise": 0.35,
    "band": 0.2,
}
CHANGES = tuple(_ODDS)

_OWN_SHARE = 2 / 3  # Of the noises and rooms, if the user gave some.
_N_KNOTS = 12  # Of a random curve over frequency, evenly spaced in octaves.
_GRAIN_SAMPLES = 2**18
_SHORTEST_CROP = 0.3  # Seconds.
_MOST_STRETCH = 1.3


class _Layout:
    """What the changes need to know of one kind of spectrogram."""

    def __init__(self, bank: MelBank, white: Waveform) -> None:
        self.bank, self.step = bank, bank.hop / bank.sr
        self.nyquist = bank.sr / 2
        lowest = min(50, self.nyquist / 160)
        #: Octaves above the lowest frequency that matters.
        self.knots = np.linspace(0, np.log2(1 + self.nyquist / lowest), _N_KNOTS)
        octaves = np.log2(1 + bank.centres / lowest)
        shares = np.array([np.interp(octaves, self.knots, one) for one in np.eye(_N_KNOTS)])
        self._spread = shares * (math.log(10) / 10)
        self.flat = bank.filters.sum(axis=0)  # The mean spectrum of white noise.
        #: For each number of bins, the share of each band that lies in them.
        self.below = np.vstack([0 * self.flat, bank.filters.cumsum(axis=0) / self.flat])
        #: How many times as fast as the lowest frequencies each band dies away in a room.
        self.damping = np.sqrt(1 + bank.centres / 4000, dtype=np.float32)
        grain = bank.power(white)
        self._grain = grain / (self.flat * (bank.window @ bank.window))

    def grain(self, n_frames: int, random: np.random.Generator) -> np.ndarray:
        """Return random factors with a mean of 1, as frames x bands."""
        return _looped(self._grain, n_frames, random.random())

    def gains(self, decibels: np.ndarray) -> np.ndarray:
        """Return a factor on each band's power from levels at the knots."""
        return np.exp(decibels.dot(self._spread), dtype=np.float32)

    def energy(self, power: np.ndarray) -> float:
        """Return the mean energy of a frame."""
        return float(np.add.reduce(power.dot(self.bank.widths))) / len(power)

    def envelope(self, response: Waveform) -> np.ndarray:
        """Return an impulse response's energy as lags x bands, with its peak in the first."""
        length = len(np.trim_zeros(self.bank.window, "b"))
        start = int(np.abs(response).argmax()) + length - length // 2
        return self.bank.power(np.pad(response, length)[start:]) / self.flat


Powers = list[np.ndarray]


class Variation:
    """Changes all the spectrograms of a sound alike. It leaves its input as it is."""

    def __init__(
        self,
        banks: list[MelBank],
        changes: Sequence[str],
        semitones: float,
        snr_db: tuple[float, float],
        backgrounds: Iterable[Waveform],
        responses: Iterable[Waveform],
    ) -> None:
        white = np.random.default_rng(0).standard_normal(_GRAIN_SAMPLES, np.float32)
        self._layouts = [_Layout(bank, white) for bank in banks]
        self._knots = self._layouts[0].knots
        self._changes = [change for change in CHANGES if change in changes]
        self._semitones, self._snr_db = semitones, snr_db
        self._backgrounds = [[bank.power(each) for bank in banks] for each in backgrounds]
        self._responses = [[lay.envelope(each) for lay in self._layouts] for each in responses]

    def copies(
        self, sounds: Sequence[Powers], seconds: float, random: np.random.Generator
    ) -> Iterator[Powers]:
        """Yield a varied copy of each sound. Noise around a short one may last up to `seconds`.

        The draws form a Latin hypercube, so that even a few copies of one clip have their share of
        each change and cover its range.
        """
        odds = np.array([_ODDS[change] for change in self._changes])
        strata = random.permuted([range(len(sounds))] * len(odds), axis=1).T
        draws = (strata + random.random(strata.shape)) / len(sounds) / odds
        draws /= np.maximum(1, draws.min(axis=1, keepdims=True))  # Every copy gets a change.
        for powers, amounts in zip(sounds, draws.tolist(), strict=True):
            for change, amount in zip(self._changes, amounts, strict=True):
                if amount <= 1:  # It is then uniform from 0 to 1.
                    extra = (seconds,) if change == "noise" else ()
                    powers = getattr(self, f"_{change}")(powers, amount, random, *extra)
            yield powers

    def _pairs(self, powers: Powers) -> Iterable[tuple[_Layout, np.ndarray]]:
        return zip(self._layouts, powers, strict=True)

    def _duration(self, powers: Powers) -> float:
        return len(powers[0]) * self._layouts[0].step

    def _crop(self, powers: Powers, amount: float, random: np.random.Generator) -> Powers:
        """Keep a part, more likely a loud one."""
        duration, first = self._duration(powers), self._layouts[0]
        length = max(_SHORTEST_CROP, duration * (0.15 + 0.55 * amount))
        if duration < 2 * _SHORTEST_CROP:
            return powers
        loudness = np.cumsum(np.sqrt(powers[0] @ first.bank.widths))
        middle = loudness.searchsorted(random.uniform(0, loudness[-1])) * first.step
        start = min(max(middle - length / 2, 0), duration - length)
        return [
            power[min(int(start / lay.step), len(power) - 1) :][: math.ceil(length / lay.step)]
            for lay, power in self._pairs(powers)
        ]

    def _pitch(self, powers: Powers, amount: float, random: np.random.Generator) -> Powers:
        """Give each band the power of another. A blend of two would smooth the grain."""
        ratio = 2 ** ((2 * amount - 1) * self._semitones / 12)
        return [shift_bands(power, lay.bank.centres, ratio) for lay, power in self._pairs(powers)]

    def _tempo(self, powers: Powers, amount: float, random: np.random.Generator) -> Powers:
        """Repeat or skip frames."""
        speed = _MOST_STRETCH ** (2 * amount - 1)
        times = np.arange(0, max(map(len, powers)), speed).astype(np.intp)
        return [power.take(times[: times.searchsorted(len(power))], axis=0) for power in powers]

    def _room(self, powers: Powers, amount: float, random: np.random.Generator) -> Powers:
        """Add a tail that dies away, sooner at high frequencies, and a room's uneven response."""
        if self._responses and random.random() < _OWN_SHARE:
            return self._own_room(powers, random)
        t60 = 0.15 * 10**amount
        wetness = np.float32(10 ** random.uniform(-0.8, 1.2))  # Tail over direct sound.
        ringing = 0.6 * t60 * (random.random() < 0.7)  # Seconds that the recording runs on.
        rooms = []
        for lay, power in self._pairs(powers):
            decays = np.exp(-6 * math.log(10) * lay.step / t60 * lay.damping)
            room = decaying_tail(power, decays, int(ringing / lay.step))
            room *= lay.grain(len(room), random)
            room *= wetness
            room[: len(power)] += power
            room *= np.sqrt(lay.grain(1, random))
            rooms.append(room)
        return rooms

    def _own_room(self, powers: Powers, random: np.random.Generator) -> Powers:
        envelopes, rooms = self._responses[random.integers(len(self._responses))], []
        for (lay, power), envelope in zip(self._pairs(powers), envelopes, strict=True):
            length = len(power) + len(envelope) // 2
            size = scipy.fft.next_fast_len(len(power) + len(envelope), real=True)
            late = envelope.astype(np.float64)  # In float32, rounding would fill the pauses.
            late[0] = 0
            spectra = scipy.fft.rfft(power.astype(np.float64), size, axis=0)
            tail = scipy.fft.irfft(spectra * scipy.fft.rfft(late, size, axis=0), size, axis=0)
            room = tail[:length].clip(0).astype(np.float32, order="C")
            room *= lay.grain(length, random)
            room[: len(power)] += power * envelope[0]
            rooms.append(room)
        return rooms

    def _microphone(self, powers: Powers, amount: float, random: np.random.Generator) -> Powers:
        """Apply bumps, a tilt, and at times a slope at either end."""
        knots = self._knots
        curve = random.normal(0, 1 + 4 * amount, _N_KNOTS) + random.normal(0, 1.3) * knots
        if random.random() < 0.5:
            curve -= 12 * np.maximum(random.uniform(0.4, 3) - knots, 0)
        if random.random() < 0.5:
            curve -= 18 * np.maximum(knots - knots[-1] + random.uniform(0, 2), 0)
        curve -= curve.mean()
        return [power * lay.gains(curve) for lay, power in self._pairs(powers)]

    def _noise(
        self, powers: Powers, amount: float, random: np.random.Generator, seconds: float
    ) -> Powers:
        """Add a background, which at times starts before the sound and ends after it."""
        spare = max(0, seconds - self._duration(powers)) * random.random() * random.integers(2)
        lead, place = spare * random.random(), random.random()
        lengths = [len(power) + int(spare / lay.step) for lay, power in self._pairs(powers)]
        if self._backgrounds and random.random() < _OWN_SHARE:
            own = self._backgrounds[random.integers(len(self._backgrounds))]
            noises = [_looped(each, n, place) for each, n in zip(own, lengths, strict=True)]
        else:
            noises = self._synthetic_noise(lengths, random)
        share = 10 ** (-(self._snr_db[0] + amount * (self._snr_db[1] - self._snr_db[0])) / 10)
        for (lay, power), noise in zip(self._pairs(powers), noises, strict=True):
            if energy := lay.energy(noise):
                noise /= energy
                noise *= share * lay.energy(power) * len(power) / len(noise)
            noise[int(lead / lay.step) :][: len(power)] += power
        return noises

    def _synthetic_noise(self, lengths: list[int], random: np.random.Generator) -> Powers:
        """Return noise that falls above some frequency, and whose bands swell and fade."""
        knots, rate = self._knots, random.uniform(2, 12)
        curve = random.normal(0, 3, _N_KNOTS)
        curve -= random.uniform(0, 10) * np.maximum(knots - random.uniform(-0.6, 4.4), 0)
        longest = max(n * lay.step for n, lay in zip(lengths, self._layouts, strict=True))
        swells = random.normal(
            0, 3 * random.random() ** 2, (int(longest * rate) + 2, _N_KNOTS // 2)
        )
        curves = curve + swells.repeat(2, axis=1)
        noises = []
        for lay, n_frames in zip(self._layouts, lengths, strict=True):
            noise = lay.grain(n_frames, random)
            multiply_by_curves(noise, lay.gains(curves) * lay.flat, lay.step * rate)
            noises.append(noise)
        return noises

    def _band(self, powers: Powers, amount: float, random: np.random.Generator) -> Powers:
        """Remove all above a frequency: from that of a telephone to 3/4 of the highest."""
        nyquist = self._layouts[0].nyquist
        lowest, highest = min(3400, 0.4 * nyquist), 0.75 * nyquist
        cutoff = lowest * (highest / lowest) ** amount
        return [
            power * lay.below[int(cutoff / nyquist * len(lay.bank.filters))]
            for lay, power in self._pairs(powers)
        ]


def _looped(frames: np.ndarray, n_frames: int, place: float) -> np.ndarray:
    """Copy frames from a place between 0 and 1 on, starting again when they run out."""
    first = int(place * len(frames))
    if first + n_frames <= len(frames):
        return frames[first : first + n_frames].copy()
    return frames.take(np.arange(first, first + n_frames), axis=0, mode="wrap")
