"""What counts as silence. No absolute level does, since recordings come at any gain."""

from collections.abc import Iterable

import numpy as np


def levels(samples: np.ndarray, length: int) -> np.ndarray:
    """Return the range from lowest to highest of every `length` samples; the last may be fewer.

    Unlike a magnitude, a range takes no notice of a constant offset.
    """
    starts = np.arange(0, len(samples), length)
    highs, lows = np.maximum.reduceat(samples, starts), np.minimum.reduceat(samples, starts)
    return np.subtract(highs, lows, dtype=np.float64)


def is_silent(blocks: Iterable[np.ndarray]) -> bool:
    """Whether a whole recording, given as non-empty blocks, holds no sound at all."""
    return not any(levels(block, len(block)).any() for block in blocks)
