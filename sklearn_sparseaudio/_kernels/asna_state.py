"""What ASNA keeps of the frames that it is solving."""

from typing import Any, NamedTuple

import numpy as np

from . import qp
from .jit import per_thread
from .simd import (
    aligned_zeros,
    padded,
)
from .sketch import Sketch, empty_sketch

SLOTS = 8
RANKED = 32  # Frames whose first atoms are ranked in one product.
_MAX_HESSIAN_CELLS = 2**26  # Over all slots; very large problems get fewer of them.

FLOOR, MODEL, INVERSE, MISFIT, ESTIMATED, DUAL, ROOT = range(7)  # Rows of `Slot.bins`.
_PROGRESS = np.dtype(
    [
        ("frame", np.int64),  # -1 if the slot is free.
        ("width", np.int64),  # The bins in use: the head at first, if the frame allows.
        ("count", np.int64),  # Atoms in the working set.
        ("known", np.int64),  # Those of them that the Hessian covers.
        ("summed", np.int64),  # The bins that it covers.
        ("damping", np.int64),
        # An estimate is within ``(rounding + moved) * step`` of ``atom @ misfit``, by Cauchy and
        # Schwarz, where `step` is that of the atom's sketch.
        ("rounding", np.float64),
        ("moved", np.float64),
    ]
)


class Slot(NamedTuple):
    """The state of a frame that is being solved. In `Workspace`, each field has all the slots."""

    progress: Any
    bins: np.ndarray
    members: np.ndarray  # The working set.
    x: np.ndarray  # Its weights.
    hessian: np.ndarray
    estimates: np.ndarray  # Of ``atoms @ bins[ESTIMATED]``, an earlier misfit.


class Scratch(NamedTuple):
    """What the slots use in turn."""

    listed: np.ndarray  # The working set, and after it the atoms that may join.
    pulls: np.ndarray  # Theirs.
    bounds: np.ndarray  # Upper bounds on the pulls of all atoms.
    target: np.ndarray  # The weights after a full step.
    spectrum: np.ndarray


class Workspace(NamedTuple):
    """All that a thread needs besides the tables."""

    slots: Slot
    scratch: Scratch
    tableau: qp.Tableau
    factor: Sketch  # The rows whose Gram matrix is the Hessian.
    weights: Sketch  # What the balanced atoms are multiplied by to give those rows.
    queries: Sketch  # Frames or balanced misfits, to multiply with all atoms.
    ends: np.ndarray  # Their lengths.
    likelihoods: np.ndarray  # Of the frames that are next in line, under each atom.


@per_thread
def workspace(n_atoms: int, width: int, dtype: type) -> Workspace:
    """Allocate for padded sizes. Most pages are never touched."""
    capacity = min(n_atoms, padded(width + 16))
    n_slots = min(SLOTS, max(1, _MAX_HESSIAN_CELLS // capacity**2))
    n_listed = n_atoms + capacity + padded(1)

    def reals(*shape: int) -> np.ndarray:
        return aligned_zeros(shape, dtype)

    return Workspace(
        Slot(
            progress=np.zeros(n_slots, _PROGRESS),
            bins=reals(n_slots, 7, width),
            members=np.zeros((n_slots, capacity), np.int64),
            x=reals(n_slots, capacity),
            hessian=reals(n_slots, capacity, capacity),
            estimates=reals(SLOTS, n_atoms),
        ),
        Scratch(
            listed=np.zeros(n_listed, np.int64),
            pulls=reals(n_listed),
            bounds=reals(n_atoms),
            target=reals(capacity),
            spectrum=reals(width),
        ),
        qp.tableau(capacity, dtype),
        factor=empty_sketch(capacity, width, dtype, np.int16 if dtype is np.float32 else dtype),
        weights=empty_sketch(1, width, dtype),
        queries=empty_sketch(RANKED, width, dtype),
        ends=np.zeros(RANKED, np.int64),
        likelihoods=reals(RANKED, n_atoms),
    )
