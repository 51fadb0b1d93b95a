"""What an unfinished solve proves about the distortion that the finished one would leave.

The distortion is that of `relative_distortion`. The proofs need ``alpha = 0`` and atoms that cover
every bin, so that the best model has the frame's sum.
"""

import math
from typing import Any

import numpy as np

from .asna_state import (
    INVERSE,
    MODEL,
    Slot,
)
from .jit import leaf
from .simd import (
    lanes,
    load,
    logarithm,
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
_NEAR = 0.02  # Larger gaps seldom prove that a squared error is within its ceiling.
_ROUNDING = 1e-5  # Well above the float32 error in a divergence or a gap.


@leaf
def settles_divergence(limits: Any, y: np.ndarray, slot: Slot, gap: float, tol: float) -> bool:
    """Whether the limits are met by the divergence, which is at most `gap` under this model's."""
    terms, tiny = splat(y, 0.0), splat(y, tiniest(y))
    for b in range(0, len(y), lanes(y)):
        terms += load(y, b) * logarithm(load(y, b) * load(slot.bins, (INVERSE, b)) + tiny)
    value = total(terms) - 1.0
    for j in range(slot.progress.count):
        value += slot.x[j]
    rounding = _ROUNDING * (1 + abs(value))
    least, most = value - gap - rounding, value + tol + rounding
    limits.least, limits.most = least, most
    known = most < limits.floor and most - least < limits.leeway * most
    return most < limits.ceiling or least > limits.floor or known


@leaf
def settles_error(
    limits: Any, y: np.ndarray, slot: Slot, cover: np.ndarray, gap: float, tol: float
) -> bool:
    """Whether the squared error is sure to be under its ceiling."""
    limits.least, limits.most = 0.0, limits.ceiling
    spread = math.expm1(gap) + math.expm1(tol + 2e-6)
    return gap < _NEAR and _is_within(limits.ceiling, y, slot.bins[MODEL], cover, spread, tol)


@leaf
def _is_within(
    ceiling: float, y: np.ndarray, model: np.ndarray, cover: np.ndarray, spread: float, tol: float
) -> bool:
    """Whether every model with a gap of at most `tol` leaves a relative error under `ceiling`.

    Let u be this model and w that one, each scaled to sum to 1. By (3), ``y @ (w / u)`` is at most
    exp(gap) and ``y @ (u / w)`` at most exp(tol), so ``sum(y * (w - u)**2 / (u * w)) <= spread``.
    That and `cover` give each bin of w a top. With a Lagrange multiplier on the constraint, the
    largest ``|y - w|**2`` is then bounded bin by bin.
    """
    real = y.dtype.type
    mass = energy = error = real(0)
    for b in range(len(y)):
        mass += model[b]
        energy += y[b] * y[b]
    scale = real(1) / mass
    for b in range(len(y)):
        error += (y[b] - scale * model[b]) * (y[b] - scale * model[b])
    # The sum of a model within `tol` is this near to 1. The last term is for rounding.
    off = math.sqrt(2 * (tol + 1e-6)) + 2 * tol + 1e-4
    allowed = energy * max((math.sqrt(ceiling) - off) / (1 + off), 0.0) ** 2
    if not error < allowed:
        return False
    price = 0.6 * (allowed - error)  # The multiplier times the spread.
    one, worst = splat(y, 1.0), splat(y, 0.0)
    for b in range(0, len(y), lanes(y)):
        frame, u = load(y, b), load(model, b) * splat(y, scale)
        q = splat(y, spread) / frame
        top = minimum(u * (one + q + square_root(q)), load(cover, b))
        pull, give, miss = splat(y, price / spread) * frame, u * top, frame - u
        farthest = maximum(top - frame, frame)
        farthest *= farthest
        priced = miss * miss * (pull / (pull - give))
        worst += where_above(pull, give * splat(y, 1.01), minimum(priced, farthest), farthest)
    return price + total(worst) < allowed
