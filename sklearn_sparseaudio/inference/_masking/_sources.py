"""Estimating the spectra of known sources in a mixture, by coding it on all their atoms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import rel_entr

from ..._kernels.jit import plain
from ..._kernels.parts import parts_of, smoothed_rows
from ...coding import ASNACoder
from ...utils import MAX_ATOMS, unit_rows
from ._masker import SoftMasker
from ._rows import gaussian

# The spectra of stationary Gaussian noise have a diversity of 0.14. Speech and tunes have over 0.5.
_GAUSSIAN_DIVERSITY, _STEADY_DIVERSITY = 0.14, 0.24
_GAUSSIAN_UNSTEADINESS = 0.15
_STEADY_EXCESS, _PULSED_EXCESS = 0.05, 0.2
_SHORTFALL = 1.8  # Of a steady source's coded power: the others' atoms take up its peaks.
_L1_COST = 0.5
_TOL = 1e-2  # The masks gain nothing from a smaller duality gap.

# Wide bumps take up unknown noise, and narrow ones other unknown sound. A bump is used where the
# mixture exceeds the estimate by the share that it costs. Wide ones must yield to a known noise.
_WIDE_BUMP, _NARROW_BUMP = 8, 2  # Bins from one to the next.
_LONE_COST, _RIVAL_COST, _NARROW_COST = 0.03, 0.2, 0.8

# Standard deviations, in frames, of the smoothing over time.
_MIXTURE_SIGMA, _STEADY_SIGMA = 0.7, 25.0
_TRUNCATE = 3.0
MARGIN = int(_TRUNCATE * (_MIXTURE_SIGMA + 2 * _STEADY_SIGMA)) + 2

_PROBE_STRIDE, _MOMENT = 5, 8  # Frames from one probe to the next, and probes in a moment.
# How much worse a moment must fit without a source for it to count as present. More diverse atoms
# always help the fit of a diverse source, as one voice's do another's, so a rival must add more.
# The last steady source, or the last diverse one, is seldom there by mistake.
_RISE, _RIVAL_RISE, _LAST_RISE = 0.05, 0.5, 0.03


class Source(NamedTuple):
    """A source's atoms, scaled so that each costs 1 per unit of weight."""

    atoms: np.ndarray
    steady: bool
    unsteadiness: float


class Estimates(NamedTuple):
    """What the atoms make of consecutive frames. Powers are float64 frames x bins."""

    background: np.ndarray  #: The power of the steady sources.
    foreground: np.ndarray  #: The power of the others.
    unsteadiness: np.ndarray  #: Of the background, as frames x 1.
    shares: np.ndarray  #: Frames x sources x bins, summing to 1 over the sources of each kind.


class SourceCoder:
    """Codes mixtures on the atoms of sources. `rest` adds steady and varied unknown sound.

    A source with diverse atoms can imitate the others, so its weights cost more. Its few atoms
    rarely match its pitch in the mixture, so they are also offered transposed. A steady source is
    averaged over time instead, which keeps it from taking on the bursts of the others.
    """

    def __init__(
        self,
        spectra: Sequence[np.ndarray],
        n_bins: int,
        masker: SoftMasker,
        *,
        all_present: bool,
        rest: bool,
        n_jobs: int | None,
    ) -> None:
        self._n_known, self._all_present, self._n_jobs = len(spectra), all_present, n_jobs
        diversities = np.array([_diversity(each) for each in spectra])
        steady = diversities < _STEADY_DIVERSITY
        unknown = []
        if rest:
            wide = _bumps(n_bins, _WIDE_BUMP, _RIVAL_COST if steady.any() else _LONE_COST)
            narrow = _bumps(n_bins, _NARROW_BUMP, _NARROW_COST)
            unknown = [Source(wide, True, _GAUSSIAN_UNSTEADINESS), Source(narrow, False, 0.0)]
        least = min(*diversities, _GAUSSIAN_DIVERSITY) if rest else min(diversities)
        sizes = np.array([len(each) for each in spectra])
        spare = MAX_ATOMS - sizes.sum() - sum(len(source.atoms) for source in unknown)
        room = spare // max(1, 2 * sizes[~steady].sum())
        reach = int(np.clip(room, 0, masker.semitones))
        self._sources = []
        for own, diversity, still in zip(spectra, diversities, steady, strict=True):
            shifts = [0] if still else range(-reach, reach + 1)
            atoms = unit_rows(np.vstack([_transposed(own, k, n_bins) for k in shifts]))
            # ASNA charges alpha for a unit of any weight, so a shorter atom is a dearer one.
            surcharge = masker.sparsity * (diversity - least)
            atoms /= _L1_COST + surcharge * atoms.sum(axis=1, keepdims=True)
            unsteadiness = _GAUSSIAN_UNSTEADINESS + 1.3 * max(0, diversity - _GAUSSIAN_DIVERSITY)
            self._sources.append(Source(atoms.astype(np.float32), still, unsteadiness))
        self._sources += unknown
        #: The part that each source goes to.
        self.parts = np.minimum(np.arange(len(self._sources)), self._n_known)
        self.steady = np.array([source.steady for source in self._sources])

    def estimate(self, power: np.ndarray, wanted: slice) -> Estimates:
        """Estimate the `wanted` frames of `power`, which should have `MARGIN` on each side."""
        peak = power.max() or 1.0  # Powers of very low or high levels would leave float32.
        frames = np.sqrt(_smooth((power / peak).astype(np.float32), _MIXTURE_SIGMA))
        present = list(range(len(self._sources)))
        if not self._all_present:
            present = self._find_present(frames[::_PROBE_STRIDE]) + present[self._n_known :]

        tiny = np.finfo(np.float32).tiny
        n, n_bins = frames[wanted].shape
        shares = np.zeros((n, len(self._sources), n_bins), np.float32)
        totals = np.zeros((2, n, n_bins))
        unsteadiness = np.zeros((n, 1))
        for k, own in zip(present, self._code(frames, present), strict=True):
            source = self._sources[k]
            shares[:, k] = (_steadied(own, frames) if source.steady else own)[wanted] ** 2 + tiny
            totals[int(source.steady)] += shares[:, k]
            if source.steady:
                unsteadiness += source.unsteadiness * shares[:, k].sum(axis=1, keepdims=True)
        for k in present:
            shares[:, k] /= totals[int(self.steady[k])]
        unsteadiness /= totals[1].sum(axis=1, keepdims=True) + tiny
        return Estimates(totals[1] * (_SHORTFALL * peak), totals[0] * peak, unsteadiness, shares)

    def _code(self, frames: np.ndarray, chosen: list[int]) -> np.ndarray:
        """Return the magnitudes that each chosen source has in the joint code."""
        tables = [self._sources[k].atoms for k in chosen]
        coder = ASNACoder(alpha=1.0, tol=_TOL, n_jobs=self._n_jobs).adopt(np.concatenate(tables))
        return parts_of(coder.encode(frames), coder.components_, np.cumsum([0, *map(len, tables)]))

    def _find_present(self, probes: np.ndarray) -> list[int]:
        """Drop sources, the least used first, unless some moment fits much worse without them."""
        probes = probes[probes.any(axis=1)]
        present, needed = list(range(self._n_known)), set[int]()
        if not len(probes):
            return present
        misfit, use = self._misfit(probes, present)
        batch = len(present) // 3  # Models with many classes would take long one by one.
        while len(present) > max(1, len(needed)):
            doubtful = [present[i] for i in np.argsort(use.max(axis=1)) if present[i] not in needed]
            dropped = doubtful[: max(1, min(batch, len(doubtful) // 3))]
            others = [k for k in present if k not in dropped]
            kinds = set(self.steady[dropped])
            if not kinds <= set(self.steady[others]):
                rise = _LAST_RISE
            else:
                rise = _RIVAL_RISE if len(dropped) == 1 and kinds == {False} else _RISE
            busiest = int(use[np.isin(present, dropped)].sum(axis=0).argmax())
            if found := self._within(probes, others, misfit * (1 + rise), busiest):
                present, (misfit, use) = others, found
            elif len(dropped) > 1:
                batch = len(dropped) // 2
            else:
                needed.update(dropped)
        return present

    def _within(
        self, probes: np.ndarray, chosen: list[int], limits: np.ndarray, doubtful: int
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Return `_misfit` if no moment passes its limit. The doubtful one is tried alone first."""
        if len(probes) > 2 * _MOMENT:
            first = min(max(doubtful - _MOMENT // 2, 0), len(probes) - _MOMENT)
            misfit, _ = self._misfit(probes[first : first + _MOMENT], chosen)
            if misfit[_MOMENT // 2] > limits[first + _MOMENT // 2]:
                return None
        misfit, use = self._misfit(probes, chosen)
        return (misfit, use) if (misfit <= limits).all() else None

    def _misfit(self, probes: np.ndarray, chosen: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the divergence in each moment, and sources x moments of shares."""
        parts = self._code(probes, chosen)
        totals = parts.sum(axis=0) + np.finfo(np.float32).tiny
        spectra, fits = (rows / rows.sum(axis=1, keepdims=True) for rows in (probes, totals))
        divergences = np.vecdot(spectra, np.log((spectra + 1e-9) / (fits + 1e-9)))
        shares = uniform_filter1d(parts.sum(axis=2) / totals.sum(axis=1), _MOMENT)
        return uniform_filter1d(divergences + 1e-3, _MOMENT), shares


def _steadied(estimate: np.ndarray, mixture: np.ndarray) -> np.ndarray:
    """Average a source's spectra over time, except where it comes in pulses, as knocks do.

    The sign of pulses is that much of the average exceeds the mixture, in the gaps between them.
    """
    average = _smooth(estimate, _STEADY_SIGMA)
    totals = average.sum(axis=1, keepdims=True) + np.finfo(np.float32).tiny
    excess = np.maximum(average - mixture, 0).sum(axis=1, keepdims=True) / totals
    pulsed = np.interp(_smooth(excess, _STEADY_SIGMA), [_STEADY_EXCESS, _PULSED_EXCESS], [0, 1])
    return pulsed * estimate + (1 - pulsed) * average


def _diversity(atoms: np.ndarray) -> float:
    """Return the mean divergence of atoms from their mean, all scaled to sum to 1."""
    spectra = atoms[atoms.any(axis=1)].astype(np.float64)
    spectra /= spectra.sum(axis=1, keepdims=True)
    return float(rel_entr(spectra, spectra.mean(axis=0)).sum(axis=1).mean())


def _transposed(atoms: np.ndarray, semitones: float, n_bins: int) -> np.ndarray:
    """Return the first `n_bins` of the atoms, raised in pitch."""
    places = np.minimum(np.arange(n_bins) / 2 ** (semitones / 12), atoms.shape[1] - 1)
    below = np.minimum(places.astype(int), atoms.shape[1] - 2)
    return atoms[:, below] + (places - below) * (atoms[:, below + 1] - atoms[:, below])


def _bumps(n_bins: int, spacing: int, cost: float) -> np.ndarray:
    """Return overlapping triangles, which together can form any spectrum that is no finer."""
    spacing *= -(-n_bins // 2048)
    centres = np.arange(0, n_bins + spacing - 1, spacing)[:, np.newaxis]
    triangles = np.maximum(1 - np.abs(np.arange(n_bins) - centres) / spacing, 0)
    return (triangles / (cost * triangles.sum(axis=1, keepdims=True))).astype(np.float32)


def _smooth(rows: np.ndarray, sigma: float) -> np.ndarray:
    weights = gaussian(sigma, *[round(_TRUNCATE * sigma)] * 2)
    return smoothed_rows(plain(rows), (weights / weights.sum()).astype(rows.dtype))
