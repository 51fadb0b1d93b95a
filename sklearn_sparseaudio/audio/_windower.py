"""Framing a stream that arrives in blocks of any size."""

import math
from typing import Any

import numpy as np


def window_view(items: np.ndarray, length: int, hop: int = 1) -> np.ndarray:
    """Return ``sliding_window_view(items, length, axis=0)[::hop]``, for at least `length` items.

    That call's checks take a tenth of the time in which a live stream classifies a frame.
    """
    items = np.ascontiguousarray(items)
    shape = ((len(items) - length) // hop + 1, *items.shape[1:], length)
    step = items.itemsize * math.prod(items.shape[1:])
    view = np.ndarray(shape, items.dtype, items, 0, (step * hop, *items.strides[1:], step))
    view.flags.writeable = False
    return view


class Windower:
    """Regroups samples, or rows of any shape, into stretches that hold only whole windows.

    Window ``t`` is the `length` items from ``t * hop - lead``, with zeros before the first item.
    A stretch starts with the first window that has not been handed out and ends with the last that
    is complete, so framing the stretches gives the frames of the whole, however it was cut.
    """

    def __init__(self, length: int, hop: int, lead: int = 0) -> None:
        self._length, self._hop, self._lead = length, hop, lead
        self._items: np.ndarray | None = None  # From the start of the next window.

    def count(self, stretch: np.ndarray) -> int:
        """Return the number of windows in a stretch."""
        return max(0, (len(stretch) - self._length) // self._hop + 1)

    def push(self, *blocks: np.ndarray) -> np.ndarray:
        """Return the stretch of the windows that these blocks complete, which may be empty."""
        items = self._joined(*blocks)
        return self._take(items, min(self.count(items), len(items) // self._hop))

    def flush(self, *blocks: np.ndarray) -> np.ndarray:
        """End the stream after these blocks, with zeros until each hop begun has had a window."""
        if self._items is None and not blocks:
            return np.empty(0, np.float32)
        like: Any = blocks[0] if blocks else self._items
        items = self._joined(*blocks, np.zeros((self._length, *like.shape[1:]), like.dtype))
        return self._take(items, max(0, -(-(len(items) - self._length - self._lead) // self._hop)))

    def _joined(self, *blocks: np.ndarray) -> np.ndarray:
        if self._items is None:
            self._items = np.zeros((self._lead, *blocks[0].shape[1:]), blocks[0].dtype)
        return np.concatenate([self._items, *blocks])

    def _take(self, items: np.ndarray, n: int) -> np.ndarray:
        self._items = items[n * self._hop :].copy()
        return items[: (n - 1) * self._hop + self._length if n else 0]
