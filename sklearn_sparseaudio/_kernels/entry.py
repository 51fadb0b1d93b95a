"""Calling a kernel without working out the types of its arguments each time."""

from collections.abc import Callable
from typing import Any

import numba

_entries: dict[tuple[Any, Any], Callable[..., Any]] = {}


def call_fixed(kernel: Any, key: Any, *arguments: Any) -> Any:
    """Call a kernel with arguments whose dtypes and layouts depend on nothing but `key`.

    They are checked only once. For nested tuples of arrays, that takes as long as a Newton step.
    """
    if (entry := _entries.get((kernel, key))) is None:
        entry = _entries[kernel, key] = kernel.compile(tuple(map(numba.typeof, arguments)))
    return entry(*arguments)
