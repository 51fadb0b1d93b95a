"""How kernels are compiled and called."""

import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_FASTMATH = {"reassoc", "contract", "arcp", "nsz"}
_OPTIONS = {"nogil": True, "fastmath": _FASTMATH, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, on first use, and cache it on disk if possible.

    Kernels are serial and release the GIL: numba's own threads survive neither a fork nor
    concurrent callers, whereas joblib's threads over serial kernels survive both.
    """
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)  # type: ignore[call-overload]
    except RuntimeError:  # No cache folder is writable.
        return numba.njit(**_OPTIONS)(function)  # type: ignore[call-overload]


def subroutine(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It is cached as part of its callers."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)  # type: ignore[call-overload]


def leaf(function: Callable[..., Any]) -> Any:
    """Compile a subroutine that allocates nothing, so that its array views are not counted."""
    return numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)  # type: ignore[call-overload]


def plain(array: np.ndarray) -> np.ndarray:
    """Copy an array if it is strided or read-only, as each would compile a kernel again."""
    return array if array.flags.carray else np.array(array, order="C")


def per_thread(allocate: Callable[..., Any]) -> Callable[..., Any]:
    """Let each thread reuse its latest scratch arrays while the arguments stay the same.

    Allocating them takes longer than coding a frame, which matters to a live stream.
    """
    latest = threading.local()

    def reuse(*key: Any) -> Any:
        if getattr(latest, "key", None) != key:
            latest.arrays, latest.key = allocate(*key), key
        return latest.arrays

    return reuse
