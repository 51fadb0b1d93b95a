"""How kernels are compiled and called."""

import hashlib
import re
import threading
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_FASTMATH = {"reassoc", "contract", "arcp", "nsz"}
_OPTIONS = {"nogil": True, "fastmath": _FASTMATH, "error_model": "numpy", "no_cfunc_wrapper": True}
_SIBLING_IMPORT = re.compile(rb"^from \.(\w+) import|^from \. import ([\w, ]+)", re.MULTILINE)


@cache
def _fingerprint(path: Path) -> str:
    """A digest of a module's source, and of the modules beside it that it imports."""
    source = path.read_bytes()
    digest = hashlib.sha256(source)
    for module, modules in _SIBLING_IMPORT.findall(source):
        for name in (module or modules).decode().split(","):
            digest.update(_fingerprint(path.with_name(f"{name.split()[0]}.py")).encode())
    return digest.hexdigest()[:12]


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls, on first use, and cache it on disk if possible.

    Kernels are serial and release the GIL: numba's own threads survive neither a fork nor
    concurrent callers, whereas Python's threads over serial kernels survive both.
    """
    try:
        # numba watches only the kernel's own file, not those of its callees, and pip leaves the
        # cache behind on an upgrade. The cache files take this name, so stale ones are not read.
        function.__qualname__ += "_" + _fingerprint(Path(function.__code__.co_filename))
        return numba.njit(cache=True, **_OPTIONS | options)(function)  # type: ignore[call-overload]
    except (OSError, RuntimeError):  # There is no source, or no cache folder is writable.
        return numba.njit(**_OPTIONS | options)(function)  # type: ignore[call-overload]


def brief_kernel(function: Callable[..., Any]) -> Any:
    """Compile a kernel of a few microseconds. It keeps the GIL, which takes longer to get back."""
    return kernel(function, nogil=False)


def leaf_kernel(function: Callable[..., Any]) -> Any:
    """Compile a kernel that allocates nothing, so that its array views are not counted."""
    return kernel(function, _nrt=False)


def leaf(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, and that allocates nothing.

    It is inlined and cached as part of its callers, and its array views are not counted, which
    makes workspaces free to pass. Unlike `numba.njit`, this does not compile it again for each
    constant that it is passed.
    """
    return register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function)


def spliced(function: Callable[..., Any]) -> Any:
    """Put a function's source in its one caller. LLVM optimises each level of calls afresh."""
    return numba.njit(inline="always")(function)


def plain(array: np.ndarray) -> np.ndarray:
    """Copy an array if it is strided or read-only, as each would compile a kernel again."""
    return array if array.flags.carray else np.array(array, order="C")


def per_thread(allocate: Callable[..., Any]) -> Callable[..., Any]:
    """Let each thread reuse the scratch arrays for its latest few arguments.

    Allocating them takes longer than coding a frame, which matters to a live stream.
    """
    own = threading.local()

    def reuse(*key: Any) -> Any:
        if not hasattr(own, "allocate"):
            own.allocate = lru_cache(8)(allocate)
        return own.allocate(*key)

    return reuse
