"""How far frames are from their codes' reconstructions."""

import math

import numpy as np

from .jit import kernel, plain
from .linalg import four


def relative_distortion(
    frames: np.ndarray,
    rows: np.ndarray,
    codes: np.ndarray,
    atoms: np.ndarray,
    firsts: np.ndarray,
    *,
    kl: bool,
) -> np.ndarray:
    """Return ``|y - v|**2 / |y|**2``, or ``KL(y || v) / sum(y)``, for each code.

    Code i is for ``y = frames[rows[i]]``, and v is its sum of the atoms from ``firsts[i]`` on.
    Silence gives 1. Unlike a product in BLAS, a code's result does not depend on the others.
    """
    out = np.empty(len(codes))
    _distortion(plain(frames), rows, plain(codes), plain(atoms), firsts, kl, out)
    return out


@kernel
def _distortion(
    frames: np.ndarray,
    rows: np.ndarray,
    codes: np.ndarray,
    atoms: np.ndarray,
    firsts: np.ndarray,
    kl: bool,
    out: np.ndarray,
) -> None:
    n_bins = frames.shape[1]
    model, used, weights = (
        np.empty(n_bins),
        np.empty(codes.shape[1], np.int64),
        np.empty(codes.shape[1] + 4),
    )
    for f in range(len(codes)):
        frame, mass = frames[rows[f]], 0.0
        for b in range(n_bins):
            mass += abs(frame[b])
            model[b] = 0.0
        if mass == 0:
            out[f] = 1.0
            continue
        scale = 1.0 / mass
        n = 0
        for k in range(codes.shape[1]):
            used[n], weights[n] = firsts[f] + k, codes[f, k] * scale
            n += codes[f, k] != 0
        for j in range(n, n + 4):
            weights[j] = 0.0
        for j in range(0, n, 4):
            k0, k1, k2, k3 = four(used, j, n - 1)
            w0, w1, w2, w3 = four(weights, j, j + 3)
            for b in range(n_bins):
                model[b] += (
                    w0 * atoms[k0, b] + w1 * atoms[k1, b] + w2 * atoms[k2, b] + w3 * atoms[k3, b]
                )
        error = size = 0.0
        if kl:
            size = 1.0
            for b in range(n_bins):
                y = frame[b] * scale
                error += model[b] - y
                if y > 0:  # The floor keeps a bin that no atom covers from costing infinitely.
                    error -= y * math.log(max(model[b] / y, 1e-12))
        else:
            for b in range(n_bins):
                y = frame[b] * scale
                error += (y - model[b]) * (y - model[b])
                size += y * y
        out[f] = error / size
