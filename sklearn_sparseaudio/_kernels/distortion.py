"""How far frames are from their codes' reconstructions, and how close they could possibly be."""

import math

import numpy as np

from . import qp
from .jit import kernel, per_thread, plain
from .linalg import argmax, combine_rows, inner_products
from .simd import aligned_empty, padded, padded_rows

_ROUNDING = 2e-5  # Well above the float32 error in a bound.
_ACCURACY = 1e-4  # Gradients below this are left: the bound is then looser but quicker.


def relative_distortion(
    frames: np.ndarray, codes: np.ndarray, atoms: np.ndarray, *, kl: bool
) -> np.ndarray:
    """Return ``|y - v|**2 / |y|**2``, or ``KL(y || v) / sum(y)``, for ``v = code @ atoms``.

    Silence gives 1. Unlike a product in BLAS, a row's result does not depend on the other rows.
    """
    out = np.empty(len(frames))
    _distortion(plain(frames), plain(codes), plain(atoms), kl, np.empty(frames.shape[1]), out)
    return out


@kernel
def _distortion(
    frames: np.ndarray,
    codes: np.ndarray,
    atoms: np.ndarray,
    kl: bool,
    model: np.ndarray,
    out: np.ndarray,
) -> None:
    n_bins = frames.shape[1]
    for f in range(len(frames)):
        mass = 0.0
        for b in range(n_bins):
            mass += abs(frames[f, b])
            model[b] = 0.0
        if mass == 0:
            out[f] = 1.0
            continue
        scale = 1.0 / mass
        for k in range(len(atoms)):
            if codes[f, k] != 0:
                weight = codes[f, k] * scale
                for b in range(n_bins):
                    model[b] += weight * atoms[k, b]
        error = size = 0.0
        if kl:
            size = 1.0
            for b in range(n_bins):
                y = frames[f, b] * scale
                error += model[b] - y
                if y > 0:  # The floor keeps a bin that no atom covers from costing infinitely.
                    error -= y * math.log(max(model[b] / y, 1e-12))
        else:
            for b in range(n_bins):
                y = frames[f, b] * scale
                error += (y - model[b]) * (y - model[b])
                size += y * y
        out[f] = error / size


class ResidualBound:
    """Lower bounds on ``|y - x @ atoms|**2`` over all ``x >= 0``, for non-negative atoms.

    Non-negative least squares on the Gram matrix gives a point x and its gradient. By convexity,
    the optimum is at least the value of the tangent plane at x, which holds however rough x is.
    """

    def __init__(self, unit_atoms: np.ndarray) -> None:
        atoms = unit_atoms[unit_atoms.any(axis=1)].astype(np.float64)
        self._atoms = padded_rows(atoms, np.float32)
        self._gram = padded_rows(atoms @ atoms.T, np.float32)
        # The optimal x has |x @ atoms| <= 1, and each atom has at least this much of its length
        # along the mean atom, which limits sum(x).
        mean = atoms.sum(axis=0)
        along = (atoms @ mean).min(initial=np.inf) / max(float(np.linalg.norm(mean)), 1.0)
        self._max_sum = min(1 / along, math.sqrt(len(atoms)))

    def __call__(self, unit_frames: np.ndarray) -> np.ndarray:
        """Return the bound for each padded float32 frame of unit length."""
        n, width = len(unit_frames), self._gram.shape[1]
        out = np.ones(n)
        if width:
            products = aligned_empty((padded(n), width), np.float32)
            inner_products(unit_frames, self._atoms, products)
            _bound(products, self._gram, self._max_sum, *_workspace(width), out)
        return out - _ROUNDING


@per_thread
def _workspace(width: int) -> tuple[np.ndarray, ...]:
    scratch = aligned_empty((4, width), np.float32)
    return scratch, np.empty(width, np.int64), *qp.workspace(width, np.float32)


@kernel
def _bound(
    products: np.ndarray,
    gram: np.ndarray,
    max_sum: float,
    scratch: np.ndarray,
    used: np.ndarray,
    tableau: np.ndarray,
    updates: np.ndarray,
    out: np.ndarray,
) -> None:
    n, width = gram.shape
    origin, descent, x, fitted = scratch[0], scratch[1], scratch[2], scratch[3]
    for k in range(width):
        origin[k] = 0.0
    for f in range(len(out)):
        for k in range(n):
            descent[k] = products[f, k]
        qp.minimize(gram, n, origin, descent, _ACCURACY, 1e-6, tableau, updates, x)
        count = 0
        for k in range(n):
            used[count], descent[count] = k, x[k]
            count += x[k] > 0
        combine_rows(gram, used, descent, count, width, fitted)
        energy = 0.0
        for k in range(n):
            energy += x[k] * fitted[k]
            descent[k] = products[f, k] - fitted[k]
        for k in range(n, width):
            descent[k] = 0.0
        out[f] = 1.0 - energy - 2 * max(descent[argmax(descent, width)], 0.0) * max_sum
