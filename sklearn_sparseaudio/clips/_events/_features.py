"""What the network is told about each step: the codes of patches, and the spectrum."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..._kernels.context import pool_codes
from ..._kernels.jit import plain
from ..._kernels.tiles import Projection
from ...dictionary import KMeansDictionary
from ...preprocessing import Whitener, cut_patches
from ._foreground import COLOUR, RATIO
from ._stage import Stage

PATCH, STRIDE = (8, 16), (2, 4)  # Columns and bands.
MARGIN = (PATCH[0] - STRIDE[0]) // 2  # Columns that a step's patches reach beyond it.
NOISE = 2  # Power up to this many times the background's is taken for noise.
_N_REGIONS = 4
_N_COMPONENTS = 40
_PATCHES_PER_SCENE = 200


def learn_atoms(
    foregrounds: Iterable[np.ndarray], n_atoms: int, random: np.random.Generator
) -> tuple[Whitener, KMeansDictionary]:
    """Fit a whitener and a dictionary to patches, drawing more of those that stand out."""
    drawn = []
    for foreground in foregrounds:
        patches = cut_patches(_image(foreground), PATCH, STRIDE)
        odds = np.square(patches.mean(axis=2), dtype=np.float64) + 1e-9
        chosen = random.choice(odds.size, _PATCHES_PER_SCENE, p=odds.ravel() / odds.sum())
        drawn.append(patches[np.unravel_index(chosen, odds.shape)])
    rows = np.concatenate(drawn)
    whitener = Whitener(_N_COMPONENTS).fit(rows)
    dictionary = KMeansDictionary(n_atoms, random_state=int(random.integers(2**31)))
    return whitener, dictionary.fit(whitener.project(rows))


def _image(foreground: np.ndarray) -> np.ndarray:
    return np.log(foreground[:, RATIO] + 1)  # Five times as fast as log1p.


class Features:
    """Describes each `step` columns of a foreground that has `MARGIN` more at both ends."""

    def __init__(self, whitener: Any, dictionary: Any, step: int) -> None:
        filters = whitener.projection_ @ dictionary.components_.T
        self._code = Projection.of(filters, np.float32, whitener.mean_)
        self.step = step

    def __call__(self, foreground: np.ndarray) -> np.ndarray:
        """Return steps x features. The first feature is 0 only in digital silence."""
        image = _image(foreground)
        patches = cut_patches(image, PATCH, STRIDE)
        codes = plain(self._code(patches))
        n_steps, n_positions = len(patches) * STRIDE[0] // self.step, patches.shape[1]
        pooled = np.zeros((n_steps, min(_N_REGIONS, n_positions), 2, codes.shape[2]), np.float32)
        pool_codes(codes, pooled)

        def by_step(columns: np.ndarray) -> np.ndarray:
            return columns[MARGIN:-MARGIN].reshape(n_steps, self.step, -1).mean(axis=1)

        levels = by_step(image)
        # With the background's colour put back, this is the shape of the sound's own spectrum.
        own = by_step(np.maximum(foreground[:, RATIO] - NOISE, 0) * foreground[:, COLOUR])
        parts = [
            levels.max(axis=1, keepdims=True),
            np.sqrt(levels),
            np.sqrt(pooled.reshape(n_steps, -1)),
            np.log(1 + own[:, :-1:2] + own[:, 1::2]),
        ]
        return np.concatenate(parts, axis=1)

    def stage(self) -> Stage:
        """Return a stage that does the same for a stream."""
        return Stage(self, self.step + 2 * MARGIN, self.step, MARGIN)
