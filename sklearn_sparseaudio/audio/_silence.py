"""What counts as silence. No absolute level does, since recordings come at any gain."""

from collections.abc import Iterable

import numpy as np


def levels(samples: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return the range from lowest to highest of the samples from each start to the next.

    Unlike a magnitude, a range takes no notice of a constant offset.
    """
    from .._kernels.jit import plain  # Reading audio needs no numba.
    from .._kernels.samples import ranges

    return ranges(plain(samples), starts)


def is_silent(blocks: Iterable[np.ndarray]) -> bool:
    """Whether a whole recording, given as non-empty blocks, holds no sound at all."""
    return not any(block.min() < block.max() for block in blocks)
