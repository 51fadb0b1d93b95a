"""The active-set Newton algorithm for the Kullback-Leibler divergence.

Frames are scaled to sum to 1, and the atoms A to cost 1 per unit of weight, which leaves:

    minimise   f(x) = sum(x) - y @ log(v)   over x >= 0,   where v = x @ A            (1)
    pull       -gradient = A @ (y / v) - 1 = A @ misfit - penalty,  misfit = y / v - 1  (2)
    gap        f(x) - min(f) <= sum(x) - 1 + log(1 + max(pull))                        (3)
    Hessian    H = A @ diag(dual / v) @ A.T                                            (4)

Sums of the misfit stay small, and so lose little to rounding. `dual` is the Newton estimate of
``y / v``. It starts at 1, which is Fisher scoring and safe far from the optimum, and ends as the
exact Hessian.

`_iterate` lists the steps. Only a few atoms can have a positive pull, so (2) is first estimated for
all atoms in 16 bits, with a bound on the error that grows as the misfit moves on. It is computed
exactly only where that bound leaves its sign in doubt.

A frame with almost nothing in the dictionary's tail is first solved as if it had nothing there,
which takes only the bins of the head. The last steps and the gap that ends them take all bins.

Several frames advance together, each in a *slot*, so that their estimates are one matrix product.
No frame's arithmetic depends on the others.
"""

from typing import NamedTuple

import numpy as np

from . import qp
from .asna_limits import settles
from .asna_state import RANKED, Slot, Workspace
from .asna_steps import (
    MAX_CUTS,
    STALE,
    advance,
    extend_hessian,
    first_width,
    forget_hessian,
    measure_pulls,
    query,
    rank_atoms,
    search_line,
    start,
    widen,
)
from .asna_tables import Tables, tables_of
from .jit import leaf_kernel, spliced
from .simd import epsilon
from .sketch import products

UNFINISHED, CONVERGED, SETTLED = range(3)  # The outcomes for a frame.
STATUS = np.dtype(
    [
        ("dictionary", np.int64),  # A place in the stack.
        ("mass", np.float64),  # The frame's sum before it was scaled.
        ("n_iter", np.int64),
        ("outcome", np.int8),
        ("skipped", np.bool_),
        ("limited", np.bool_),  # Whether its limits count.
    ],
    align=True,
)
_HEAD_GAP = 5e-5  # The gap at which the tail starts to matter.
_ROUGH_ITER = 12  # A frame that needs more steps gets the best Hessians that 16 bits can hold.


class Stop(NamedTuple):
    """When a frame is finished."""

    tol: float
    max_iter: int
    certify: bool  # Whether the gap after the last allowed step is wanted.
    kl: bool  # Whether limits are on the divergence, or else on the squared error.


class Block(NamedTuple):
    """Scaled frames and their results."""

    frames: np.ndarray
    status: np.ndarray
    limits: np.ndarray
    weights: np.ndarray


@leaf_kernel
def solve_block(
    stack: Tables, edges: np.ndarray, block: Block, stop: Stop, work: Workspace
) -> None:
    """Solve each run of frames that have the same dictionary."""
    first, n = 0, len(block.status)
    for end in range(1, n + 1):
        chosen = block.status[first].dictionary
        if end == n or block.status[end].dictionary != chosen:
            # A code that is cut short by design has no last steps, and so starts on all bins.
            tables = tables_of(stack, edges, chosen, stop.certify)
            _solve_run(tables, block, first, end, stop, work)
            first = end


@spliced
def _solve_run(
    tables: Tables, block: Block, first: int, end: int, stop: Stop, work: Workspace
) -> None:
    """Pass the frames through the slots, each until it converges or gives up."""
    slots, (n_atoms, width) = work.slots, tables.atoms.shape
    n_slots = len(slots.progress)
    for s in range(n_slots):
        slots.progress[s].frame = -1
    taken = first
    while True:
        for s in range(n_slots):
            slot = Slot(
                slots.progress[s],
                slots.bins[s],
                slots.members[s],
                slots.x[s],
                slots.hessian[s],
                slots.estimates[s],
            )
            if slot.progress.frame >= 0 and _iterate(tables, block, stop, slot, work):
                for j in range(slot.progress.count):
                    block.weights[slot.progress.frame, slot.members[j]] = slot.x[j]
                slot.progress.frame = -1
            while slot.progress.frame < 0 and taken < end:
                if (taken - first) % RANKED == 0:
                    rank_atoms(tables, block.frames[taken : min(taken + RANKED, end)], work)
                if not block.status[taken].skipped:
                    likelihood = work.likelihoods[(taken - first) % RANKED]
                    y = block.frames[taken]
                    start(tables, y, likelihood, slot)
                    widen(tables, y, first_width(tables, y), slot)
                    slot.progress.frame = taken
                taken += 1

        n_busy = 0
        for s in range(n_slots):
            work.ends[s] = 0
            if slots.progress[s].frame >= 0:
                query(slots, s, tables.balance, work)
                n_busy = s + 1
        if n_busy == 0:
            return
        estimates = slots.estimates
        products(work.queries, n_busy, tables.balanced, 0, n_atoms, width, estimates, work.ends)


@spliced
def _iterate(tables: Tables, block: Block, stop: Stop, slot: Slot, work: Workspace) -> bool:
    """Take steps while the slot's fresh estimates serve. Return whether its frame is finished."""
    progress, scratch = slot.progress, work.scratch
    f, fresh = progress.frame, True
    frame, status = block.frames[f], block.status[f]
    while True:
        gap = measure_pulls(tables, slot, scratch, fresh, stop.tol)
        if gap == STALE:
            return False
        y, fresh = frame[: progress.width], False
        whole = len(y) == len(frame)
        if whole and gap <= stop.tol:
            status.outcome = CONVERGED
        elif status.limited and settles(
            block.limits[f], frame, slot, gap, tables, stop.tol, stop.kl
        ):
            status.outcome = SETTLED
        elif not whole and (gap <= max(_HEAD_GAP, stop.tol) or status.n_iter >= _ROUGH_ITER):
            widen(tables, frame, len(frame), slot)
            continue
        if status.outcome != UNFINISHED or status.n_iter == stop.max_iter:
            return True
        status.n_iter += 1
        extend_hessian(tables, slot, work, status.n_iter <= _ROUGH_ITER)

        # Newton's step: the minimum of ``p @ H @ p / 2 - pull @ p`` over ``x + p >= 0``.
        ridge = max(8 * epsilon(y), 1e-9) * 10.0**progress.damping
        n, pulls, least = progress.count, scratch.pulls, stop.tol / 4
        qp.minimize(slot.hessian, n, slot.x, pulls, least, ridge, work.tableau, scratch.target)
        n_cuts = search_line(tables.atoms, y, slot, scratch)
        if n_cuts == MAX_CUTS or (status.n_iter == stop.max_iter and not stop.certify):
            return True
        # A poor step points to a singular Hessian. Enough damping turns the next ones towards the
        # scaled gradient, which always descends.
        progress.damping = min(max(progress.damping + (3 if n_cuts > 2 else -1), 0), 9)
        if advance(y, scratch.spectrum, tables.balance, slot) or n == len(slot.members):
            forget_hessian(slot, scratch.spectrum[: len(y)])
