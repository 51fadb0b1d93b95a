"""How much of a frame each source makes, where several may sound at once."""

from typing import Any

import numpy as np

from .._kernels.jit import plain
from .._kernels.parts import parts_of
from ..utils import snapshot
from ._scorer import model_scores

_TOL = 1e-3  # A smaller duality gap hardly moves the shares.
_MAX_BLOCK_VALUES = 2**21


class Mixture:
    """Codes spectra on all atoms at once, and shares out each bin by what the classes put there."""

    def __init__(self, coder: Any, owners: np.ndarray, power: float) -> None:
        self._coder, self._power = snapshot(coder), power
        self._coder.tol = max(coder.tol, _TOL)
        self._bounds = np.flatnonzero(np.diff(owners, prepend=-1, append=-1))
        values = len(self._bounds) * coder.components_.shape[1]
        self.block_rows = int(np.clip(_MAX_BLOCK_VALUES // values, 1, coder.block_rows()))

    def __call__(self, frames: np.ndarray, *, kl: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return each class's share of each frame's energy, and the score of the whole code."""
        peaks = frames.max(axis=1, keepdims=True)
        frames = frames / np.where(peaks > 0, peaks, 1)
        codes = self._coder.encode_block(frames)
        parts = parts_of(codes, plain(self._coder.components_), self._bounds)
        whole = parts.sum(axis=0)
        parts *= np.divide(frames, whole, out=np.zeros_like(whole), where=whole > 0)
        energies = ((parts**2) ** (1 / self._power)).sum(axis=2, dtype=np.float64).T
        totals = energies.sum(axis=1, keepdims=True)
        return energies / np.where(totals > 0, totals, 1), model_scores(frames, whole, kl=kl)
