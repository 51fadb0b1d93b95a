"""One link of a streaming computation."""

from collections.abc import Callable

import numpy as np

from ...audio import Windower


class Stage:
    """Applies a function of whole windows to rows that arrive in blocks. See `Windower`."""

    def __init__(
        self, function: Callable[[np.ndarray], np.ndarray], length: int, hop: int, lead: int
    ) -> None:
        self._function, self._windower = function, Windower(length, hop, lead)

    def __call__(self, blocks: list[np.ndarray], *, last: bool) -> list[np.ndarray]:
        """Return blocks of results, if these blocks complete any. `last` ends the stream."""
        if not (blocks or last):
            return []
        stretch = self._windower.flush(*blocks) if last else self._windower.push(*blocks)
        return [self._function(stretch)] if len(stretch) else []
