"""The decision rules: from frames to one score per class."""

from typing import Any

import numpy as np

from ._distortion import DistortionRule
from ._likelihood import LikelihoodRule

DISTORTION_RULES = ("sdr", "kl")
"""The rules that code each class apart."""

WEIGHT_RULES = ("nnz", "sw")
"""The rules that code on all atoms at once. The others score in decibels."""

# Small enough that sums of NNZ scores over an hour of frames still rank by count first.
_TIE_BREAK = 2.0**-24


class WeightRule:
    """NNZ and SW: code against all atoms at once, and see which class the weights fall on."""

    def __init__(
        self, coder: Any, owners: np.ndarray, *, count: bool, max_iter: int | None
    ) -> None:
        self._coder, self._count = coder, count
        self._max_iter = max_iter if coder.positive_only else None
        self._starts = np.flatnonzero(np.diff(owners, prepend=-1))
        self._lengths = np.linalg.norm(coder.components_.astype(np.float64), axis=1)
        self.n_classes = len(self._starts)
        self.block_rows = self.decision_rows = coder.block_rows()

    def scores(self, frames: np.ndarray) -> np.ndarray:
        return self.both_scores(frames)["nnz" if self._count else "sw"]

    def both_scores(self, frames: np.ndarray) -> dict[str, np.ndarray]:
        """Return the scores by each of the two rules, which read the same code."""
        codes = self._coder.encode_block(frames, max_iter=self._max_iter)
        rows, atoms = np.divmod(np.flatnonzero(codes != 0), codes.shape[1])
        cells = rows * self.n_classes + np.searchsorted(self._starts, atoms, "right") - 1
        weights = np.abs(codes[rows, atoms]) * self._lengths[atoms]
        size = len(frames) * self.n_classes
        sums = np.bincount(cells, weights, size).reshape(-1, self.n_classes).astype(np.float64)
        totals = sums.sum(axis=1, keepdims=True)
        counts = np.bincount(cells, minlength=size).reshape(sums.shape)
        return {"nnz": counts + sums * (_TIE_BREAK / np.where(totals > 0, totals, 1)), "sw": sums}


Rule = WeightRule | DistortionRule | LikelihoodRule


def check_rule(name: Any, coder: Any) -> None:
    """Refuse an unknown rule, or one that the coder cannot serve."""
    names = ("auto", "sdr", "nnz", "sw", "kl", "likelihood")
    if name not in names:
        raise ValueError(f"rule must be one of {', '.join(map(repr, names))}, got {name!r}.")
    if name == "kl" and not coder.positive_only:
        raise ValueError(f"rule='kl' needs ASNACoder. With {type(coder).__name__}, use rule='sdr'.")
    if name == "likelihood" and coder.positive_only:
        raise ValueError("rule='likelihood' is for waveforms, which need coder=IHTCoder().")
