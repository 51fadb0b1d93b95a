"""What an unfinished solve proves about the distortion that the finished one would leave.

The distortion is that of `relative_distortion`. The proofs need ``alpha = 0`` and atoms that cover
every bin with `LEAST_COVER`, so that the best model has the frame's sum.
"""

import math
from typing import Any

import numpy as np

from .asna_state import (
    INVERSE,
    MODEL,
    Slot,
)
from .asna_tables import TAIL, Tables, sum_from
from .decibels import PER_NEPER, decibels
from .jit import leaf
from .loops import rolled
from .simd import (
    lanes,
    load,
    maximum,
    minimum,
    splat,
    square_root,
    tiniest,
    total,
    where_above,
)

LIMITS = np.dtype(
    [
        # A solve may stop once the distortion is sure to be under `ceiling`, or over `floor`, or
        # under `floor` and known to within the share `leeway`.
        ("ceiling", np.float64),
        ("floor", np.float64),
        ("leeway", np.float64),
        ("least", np.float64),  # It then lies between these two.
        ("most", np.float64),
    ]
)
LEAST_COVER = 1e-11  # With less, the floor in `relative_distortion` may hide some divergence.
_NEAR = 0.02  # Larger gaps seldom prove anything about a squared error.
_ROUNDING = 1e-5  # Well above the float32 error in a divergence or a gap.


@leaf
def settles(
    limits: Any, frame: np.ndarray, slot: Slot, gap: float, tables: Tables, tol: float, kl: bool
) -> bool:
    """Whether the slot's model, with its gap on the bins in use, proves the limits to be met."""
    y, tail, mass = frame[: slot.progress.width], sum_from(slot.progress.width, frame), 0.0
    unseen = 0.0 if len(y) == len(frame) else TAIL  # The most that any model has in the tail.
    for j in rolled(0, slot.progress.count, 1):
        mass += slot.x[j]
    if kl:
        # In the tail, the dual point is 1. A millionth of the mean atom, added to this model, would
        # keep ``log(y / v)`` under 50 there.
        value = _log_ratio(y, slot.bins[INVERSE]) + mass - 1
        rounding = _ROUNDING * (1 + abs(value))
        least, most = value - gap - rounding - 2 * unseen, value + tol + rounding + 50 * tail
    elif gap < _NEAR:
        spread = math.expm1(gap) + math.expm1(tol + 2e-6) + 2 * tail
        model, cover = slot.bins[MODEL], tables.cover
        least, most = _error_range(limits, y, model, 1 / mass, cover, spread, 2 * unseen**2)
        # The sum of a model within `tol` is this near to 1. The last term is for rounding.
        off = math.sqrt(2 * (tol + 1e-6)) + 2 * tol + 1e-4
        least = max(math.sqrt(max(least, 0.0)) * (1 - off) - off, 0.0) ** 2
        most = (math.sqrt(most) * (1 + off) + off) ** 2
    else:
        return False
    limits.least, limits.most = least, most
    known = most < limits.floor and most - least < limits.leeway * most
    return most < limits.ceiling or least > limits.floor or known


@leaf
def _log_ratio(y: np.ndarray, inverse: np.ndarray) -> float:
    """Return ``y @ log(y * inverse)``, if the ratios are within the range of float32."""
    terms = np.float32(0)
    for b in range(len(y)):
        terms += np.float32(y[b]) * decibels(np.float32(y[b] * inverse[b]) + np.float32(1e-37))
    return np.float64(terms) / float(PER_NEPER)


@leaf
def _error_range(
    limits: Any,
    y: np.ndarray,
    model: np.ndarray,
    scale: float,
    cover: np.ndarray,
    spread: float,
    unseen: float,
) -> tuple[float, float]:
    """Bound ``|y - w|**2 / |y|**2`` for any model w that meets `tol`, scaled to sum to 1.

    Let u be this model, scaled likewise. By the gaps, ``y @ (w / u)`` is at most exp(gap) and
    ``y @ (u / w)`` at most exp(tol), so ``sum(y * (w - u)**2 / (u * w)) <= spread``. That and
    `cover` give each bin of w a top. With a Lagrange multiplier on the constraint, ``|y - w|**2``
    is then bounded bin by bin. The multiplier is chosen for the limit that may be met. `unseen` is
    the most that the tail adds to either square.
    """
    energies = errors = splat(y, 0.0)
    for b in rolled(0, len(y), lanes(y)):
        frame = load(y, b)
        miss = frame - load(model, b) * splat(y, scale)
        energies, errors = energies + frame * frame, errors + miss * miss
    energy, error = total(energies), total(errors)
    room = max(limits.ceiling * energy - error, error - limits.floor * energy)
    price = 0.6 * room  # The multiplier times the spread.
    if not price > 0:
        return 0.0, np.inf
    one = splat(y, 1.0)
    best = worst = splat(y, 0.0)
    for b in rolled(0, len(y), lanes(y)):
        frame, u = load(y, b), load(model, b) * splat(y, scale)
        q = splat(y, spread) / frame
        top = minimum(u * (one + q + square_root(q)), load(cover, b))
        pull, give, miss = splat(y, price / spread) * frame, u * top, frame - u
        farthest = maximum(top - frame, frame)
        farthest *= farthest
        priced = miss * miss * (pull / (pull - give))
        worst += where_above(pull, give * splat(y, 1.01), minimum(priced, farthest), farthest)
        best += miss * miss * (pull / (pull + give + splat(y, tiniest(y))))
    return (total(best) - price) / (energy + unseen), (total(worst) + price + unseen) / energy
