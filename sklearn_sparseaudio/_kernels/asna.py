"""The active-set Newton algorithm for the Kullback-Leibler divergence.

Frames are scaled to sum to 1 and atoms to cost 1 per unit of weight, which leaves: minimise
``sum(x) - y @ log(v)`` with ``v = x @ atoms`` and ``x >= 0``. Atom k has the *pull*
``atoms[k] @ (y / v) - 1``, its negative gradient, and the duality gap is
``sum(x) - 1 + log(1 + max(pull))``. Pulls are computed from the *misfit* ``y / v - 1``, whose sums
stay small and so lose little to rounding.

Each iteration admits the atoms that pull hardest, minimises the quadratic model over the working
set without leaving ``x >= 0``, and backtracks until the objective falls. The model's curvature is
``dual / v``, where `dual` is the Newton estimate of ``y / v``. It starts at 1, which is Fisher
scoring and safe far from the optimum, and ends as the exact Hessian.

Several frames advance in step, each in a *slot*, so that their pulls are one matrix product. No
frame's arithmetic depends on the others.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from . import qp
from .jit import kernel, leaf, per_thread, plain
from .linalg import argmax, combine_rows, inner_products
from .simd import (
    aligned_empty,
    dot_tile,
    lanes,
    largest,
    load,
    maximum,
    minimum,
    padded,
    padded_rows,
    splat,
    store,
    total,
    where_above,
)

_SLOTS = 16
_MAX_HESSIAN_CELLS = 2**26  # Over all slots; very large problems get fewer of them.
_FIRST_ATOMS = 8
_MAX_CUTS = 20
_REFRESH_DRIFT = 1.35  # The Hessian is reused until some bin's curvature changes by this factor.

# float32 is twice as fast. Its rounding moves the gap by about 1e-7, so it aims for less than tol
# by a margin. Frames that it cannot finish, or whose range it cannot hold, go on to float64.
_FLOAT32_MIN_TOL, _FLOAT32_MARGIN, _FLOAT32_MAX_ITER, _FLOAT32_FAINTEST = 1e-6, 5e-7, 60, 1e-27

# Rows of a slot's spectra, of the scratch weights, and columns of a slot's counters.
_FLOOR, _MODEL, _RATIO, _DUAL, _CURVATURE, _TRIAL = range(6)
_DESCENT, _TARGET, _NONZERO = range(3)
_FRAME, _SIZE, _HESSIAN_SIZE, _DAMPING = range(4)


class Tables(NamedTuple):
    """A dictionary, laid out for the solver in one precision."""

    atoms: np.ndarray  # Padded rows, divided by their cost.
    log_atoms: np.ndarray
    cover: np.ndarray  # The largest atom value in each bin.
    penalty: np.ndarray  # The share of each atom's cost that is alpha; 1 for padding.


class Solver:
    """Codes blocks of non-negative frames against one non-negative dictionary."""

    def __init__(self, atoms: np.ndarray, alpha: float) -> None:
        self._atoms, self._alpha = atoms, alpha
        costs = atoms.sum(axis=1, dtype=np.float64) + alpha
        self._per_cost = np.divide(1, costs, out=np.zeros_like(costs), where=costs > 0)
        self._cover = (atoms * self._per_cost[:, np.newaxis]).max(axis=0)
        self._tables: dict[type, Tables] = {}

    def solve(
        self, frames: np.ndarray, tol: float, max_iter: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the codes, and for each frame its iterations and whether its gap is within tol."""
        if tol < _FLOAT32_MIN_TOL:
            return self._solve_in(np.float64, frames, tol, max_iter)
        codes, n_iter, converged = self._solve_in(
            np.float32, frames, tol - _FLOAT32_MARGIN, min(max_iter, _FLOAT32_MAX_ITER)
        )
        if not converged.all() and (again := ~converged & (n_iter < max_iter)).any():
            # Codes may still be rounded to float32 on the way out.
            codes[again], n_iter[again], converged[again] = self._solve_in(
                np.float64, frames[again], tol - _FLOAT32_MARGIN, max_iter
            )
        return codes, n_iter, converged

    def _tables_in(self, dtype: type) -> Tables:
        if dtype not in self._tables:
            atoms = self._atoms * self._per_cost[:, np.newaxis]
            penalty: np.ndarray = np.ones(padded(len(atoms)), dtype)
            penalty[: len(atoms)] = np.where(self._per_cost > 0, self._alpha * self._per_cost, 1)
            self._tables[dtype] = Tables(
                padded_rows(atoms, dtype),
                padded_rows(np.log(atoms.astype(np.float32) + np.float32(1e-12)), dtype),
                padded_rows(self._cover[np.newaxis], dtype)[0],
                penalty,
            )
        return self._tables[dtype]

    def _solve_in(
        self, dtype: type, frames: np.ndarray, tol: float, max_iter: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        tables = self._tables_in(dtype)
        n, (n_atoms, width) = len(frames), tables.atoms.shape
        scaled, sums, faint = aligned_empty((n, width), dtype), np.empty(n), np.empty(n, bool)
        _normalize(plain(frames), self._cover, scaled, sums, faint)
        likelihood: np.ndarray = np.empty((padded(n), padded(n_atoms)), dtype)
        inner_products(scaled, tables.log_atoms, likelihood)

        converged = sums == 0
        skipped = converged | faint if dtype is np.float32 else converged.copy()
        weights: np.ndarray = np.zeros((n, n_atoms), dtype)
        n_iter = np.zeros(n, np.int64)
        _solve(
            scaled,
            skipped,
            likelihood,
            tables.atoms,
            tables.cover,
            tables.penalty,
            float(tol),
            int(max_iter),
            *_workspace(n_atoms, width, dtype),
            weights,
            n_iter,
            converged,
        )
        codes = np.empty(weights.shape, frames.dtype)
        _restore_scale(weights, sums, self._per_cost, codes)
        return codes, n_iter, converged


@per_thread
def _workspace(n_atoms: int, width: int, dtype: type) -> tuple[Any, ...]:
    """The arguments of `_solve` from `precision` to `updates`. Most pages are never touched."""
    capacity = padded(min(n_atoms, width + 16) + 4)  # With room for the last tile.
    n_slots = min(_SLOTS, max(1, _MAX_HESSIAN_CELLS // capacity**2))
    precision = np.finfo(dtype)
    return (
        (float(precision.eps), 10 * float(precision.tiny)),
        aligned_empty((n_slots, 6, width), dtype),
        aligned_empty((n_slots, width), dtype),
        aligned_empty((_SLOTS, padded(n_atoms)), dtype),
        aligned_empty((n_slots, capacity), dtype),
        np.empty((n_slots + 1, capacity), np.int64),
        aligned_empty((n_slots, capacity, capacity), dtype),
        np.empty((n_slots, 4), np.int64),
        aligned_empty((3, capacity), dtype),
        aligned_empty((4, width), dtype),
        *qp.workspace(capacity, dtype),
    )


@kernel
def _restore_scale(
    weights: np.ndarray, sums: np.ndarray, per_cost: np.ndarray, out: np.ndarray
) -> None:
    for f in range(len(weights)):
        for k in range(len(per_cost)):
            out[f, k] = weights[f, k] * per_cost[k] * sums[f]


@kernel
def _normalize(
    frames: np.ndarray, cover: np.ndarray, out: np.ndarray, sums: np.ndarray, faint: np.ndarray
) -> None:
    """Scale frames to sum to 1 over the bins that some atom covers, and drop the other bins."""
    n_bins = frames.shape[1]
    for f in range(len(frames)):
        mass = 0.0
        for b in range(n_bins):
            mass += frames[f, b] if cover[b] > 0 else 0.0
        scale = 1.0 / mass if mass > 0 else 0.0
        n_faint = 0
        for b in range(n_bins):
            value = frames[f, b] * scale if cover[b] > 0 else 0.0
            out[f, b] = value
            n_faint += (value > 0) & (value * cover[b] < _FLOAT32_FAINTEST)
        for b in range(n_bins, out.shape[1]):
            out[f, b] = 0.0
        sums[f], faint[f] = mass, n_faint > 0


@kernel
def _solve(
    frames: np.ndarray,
    skipped: np.ndarray,
    likelihood: np.ndarray,
    atoms: np.ndarray,
    cover: np.ndarray,
    penalty: np.ndarray,
    tol: float,
    max_iter: int,
    precision: tuple[float, float],
    spectra: np.ndarray,
    misfits: np.ndarray,
    pulls: np.ndarray,
    weights: np.ndarray,
    members: np.ndarray,
    hessians: np.ndarray,
    counters: np.ndarray,
    scratch: np.ndarray,
    tile: np.ndarray,
    tableau: np.ndarray,
    updates: np.ndarray,
    codes: np.ndarray,
    n_iter: np.ndarray,
    converged: np.ndarray,
) -> None:
    """Pass the frames through the slots, each until it converges or gives up."""
    eps, tiny = precision
    descent, target = scratch[_DESCENT], scratch[_TARGET]
    for slot in range(len(spectra)):
        counters[slot, _FRAME] = -1
    taken = 0
    while True:
        n_busy = 0
        for slot in range(len(spectra)):
            x, active, pull, misfit = weights[slot], members[slot], pulls[slot], misfits[slot]
            state, hessian = spectra[slot], hessians[slot]
            f, n, known = (
                counters[slot, _FRAME],
                counters[slot, _SIZE],
                counters[slot, _HESSIAN_SIZE],
            )

            if f >= 0:
                for k in range(len(atoms), len(pull)):
                    pull[k] = 0.0
                for k in range(0, len(pull), lanes(pull)):
                    store(pull, k, load(pull, k) - load(penalty, k))
                gap = math.log(1.0 + pull[argmax(pull, len(pull))]) - 1.0
                for j in range(n):
                    gap += x[j]
                damping, n_cuts = counters[slot, _DAMPING], _MAX_CUTS
                if not gap <= tol and n_iter[f] < max_iter:
                    n_iter[f] += 1
                    n = _admit(pull, tol / 2, known == 0, n, active, x, descent)
                    _extend_hessian(atoms, active, known, n, state[_CURVATURE], tile, hessian)
                    ridge = max(8 * eps, 1e-9) * 10.0**damping
                    qp.minimize(hessian, n, x, descent, tol / 4, ridge, tableau, updates, target)
                    n_cuts = _search_line(
                        frames[f], atoms, active, n, x, scratch, members[-1], state, eps
                    )
                if n_cuts < _MAX_CUTS:
                    # A poor step points to a singular Hessian. Enough damping turns the next ones
                    # towards the scaled gradient, which always descends.
                    counters[slot, _DAMPING] = (
                        min(damping + 3, 9) if n_cuts > 2 else max(damping - 1, 0)
                    )
                    # Unused atoms leave the working set only with a new Hessian.
                    full = n == len(active) - 4
                    known = 0 if _advance(frames[f], state, misfit) or full else n
                else:
                    for j in range(n):
                        codes[f, active[j]] = x[j]
                    converged[f] = gap <= tol
                    f = -1

            while taken < len(frames) and skipped[taken]:
                taken += 1
            if f < 0 and taken < len(frames):
                f, known, counters[slot, _DAMPING] = taken, 0, 0
                taken += 1
                n = _start(
                    frames[f], likelihood[f], atoms, cover, eps, tiny, active, x, state, misfit
                )

            counters[slot, _FRAME], counters[slot, _SIZE], counters[slot, _HESSIAN_SIZE] = (
                f,
                n,
                known,
            )
            if f >= 0:
                n_busy = slot + 1
        if n_busy == 0:
            return
        inner_products(misfits[:n_busy], atoms, pulls)


@leaf
def _start(
    y: np.ndarray,
    likelihood: np.ndarray,
    atoms: np.ndarray,
    cover: np.ndarray,
    eps: float,
    tiny: float,
    active: np.ndarray,
    x: np.ndarray,
    state: np.ndarray,
    misfit: np.ndarray,
) -> int:
    """Fill a slot from the atoms that are each closest to the frame; return their number."""
    step, zero = lanes(y), splat(y, 0.0)
    for k in range(len(atoms), len(likelihood)):
        likelihood[k] = -np.inf
    n, mass, best = 0, 0.0, 0.0
    while n < min(_FIRST_ATOMS, len(atoms)):
        k = argmax(likelihood, len(likelihood))
        if n == 0:
            best = likelihood[k]
        active[n], x[n] = k, math.exp(max(5 * (likelihood[k] - best), -7.0))
        likelihood[k] = -np.inf
        overlap = distance = zero
        for b in range(0, len(y), step):
            atom, frame = load(atoms, (k, b)), load(y, b)
            overlap += minimum(atom, frame)
            distance += maximum(atom - frame, frame - atom)
        if total(distance) < 4 * eps:  # The frame is this atom.
            active[0], x[0], n, mass = k, 1.0, 1, 1.0
            break
        if not total(overlap) > 0:
            break
        mass += x[n]
        n += 1
    for j in range(n):
        x[j] /= mass

    # The model gets a floor, so that the ratio is finite where these atoms are zero. At the
    # optimum ``v >= y * cover``, which leaves the floor below the rounding error.
    combine_rows(atoms, active, x, n, len(y), state[_MODEL])
    for b in range(0, len(y), step):
        frame = load(y, b)
        floor = frame * load(cover, b) * splat(y, eps / 100) + splat(y, tiny)
        model = load(state, (_MODEL, b)) + floor
        dual = where_above(frame, zero, splat(y, 1.0), zero)
        store(state, (_FLOOR, b), floor)
        store(state, (_MODEL, b), model)
        store(state, (_DUAL, b), dual)
        store(state, (_CURVATURE, b), dual / model)
        store(state, (_RATIO, b), frame / model)
        store(misfit, b, (frame - model) / model)
    return n


@leaf
def _admit(
    pull: np.ndarray,
    threshold: float,
    compact: bool,
    n: int,
    active: np.ndarray,
    x: np.ndarray,
    descent: np.ndarray,
) -> int:
    """Add the atoms that pull hardest to the working set, and return its new size."""
    capacity = len(active) - 4
    kept = 0
    for j in range(n):
        if x[j] > 0 or not compact:
            k = active[j]
            active[kept], x[kept], descent[kept] = k, x[j], pull[k]
            pull[k] = -1.0
            kept += 1
    wanted = min(kept + 8 + kept // 4 + len(pull) // 256, capacity)
    while kept < wanted:
        k = argmax(pull, len(pull))
        if not pull[k] > threshold:
            break
        active[kept], x[kept], descent[kept] = k, 0.0, pull[k]
        pull[k] = -1.0
        kept += 1
    return kept


@leaf
def _extend_hessian(
    atoms: np.ndarray,
    active: np.ndarray,
    known: int,
    n: int,
    curvature: np.ndarray,
    tile: np.ndarray,
    hessian: np.ndarray,
) -> None:
    """Compute the rows and columns from `known` up to `n`."""
    for j in range(n, n + 4):
        active[j] = active[0]  # Any atom will do to fill the last tile.
    for i in range(known, n, 4):
        for b in range(0, len(curvature), lanes(atoms)):
            weight = load(curvature, b)
            for k in range(4):
                store(tile, (k, b), load(atoms, (active[i + k], b)) * weight)
        for j in range(0, min(i + 4, n), 4):
            columns = (active[j], active[j + 1], active[j + 2], active[j + 3])
            products = dot_tile(tile, (0, 1, 2, 3), atoms, columns)
            for k in range(16):
                hessian[i + (k >> 2), j + (k & 3)] = products[k]
            for k in range(16):
                hessian[j + (k >> 2), i + (k & 3)] = products[(k >> 2) + 4 * (k & 3)]


@leaf
def _search_line(
    y: np.ndarray,
    atoms: np.ndarray,
    active: np.ndarray,
    n: int,
    x: np.ndarray,
    scratch: np.ndarray,
    used: np.ndarray,
    state: np.ndarray,
    eps: float,
) -> int:
    """Move `x` towards the target, and return how often the step was cut until the objective fell.

    The new model is left in the trial row.
    """
    target, nonzero, trial = scratch[_TARGET], scratch[_NONZERO], state[_TRIAL]
    for n_cuts in range(_MAX_CUTS):
        count, cost = 0, 0.0
        for j in range(n):
            used[count], nonzero[count] = active[j], target[j]
            count += target[j] > 0
            cost += target[j] - x[j]
        combine_rows(atoms, used, nonzero, count, len(y), trial)

        # log(1 + u) >= u - u**2 / (2 + u + min(u, 0)), which is tight to the third order and
        # bounds the change in the objective without a logarithm.
        linear = quadratic = splat(y, 0.0)
        for b in range(0, len(y), lanes(y)):
            old, new = load(state, (_MODEL, b)), load(trial, b) + load(state, (_FLOOR, b))
            store(trial, b, new)
            change = load(state, (_RATIO, b)) * (new - old)
            linear += change
            quadratic += change * ((new - old) / (new + minimum(old, new)))
        gain = total(linear) - total(quadratic)
        if not abs(total(linear)) < 4:  # A bin grows many times over, and the two sums cancel.
            gain = 0.0
            for b in range(len(y)):
                gain += y[b] * (math.log(trial[b]) - math.log(state[_MODEL, b]))

        if cost - gain <= 3 * eps:
            for j in range(n):
                x[j] = target[j]
            return n_cuts
        shrink = 1.0 / (2 << n_cuts)  # Ever faster: a weight may be out by many decades.
        for j in range(n):
            target[j] = x[j] + shrink * (target[j] - x[j])
    return _MAX_CUTS


@leaf
def _advance(y: np.ndarray, state: np.ndarray, misfit: np.ndarray) -> bool:
    """Accept the trial model, and return whether the Hessian needs computing afresh."""
    step = lanes(y)
    drift = splat(y, 0.0)
    for b in range(0, len(y), step):
        old, new = load(state, (_MODEL, b)), load(state, (_TRIAL, b))
        dual, inverse = load(state, (_DUAL, b)), splat(y, 1.0) / new
        exact = load(y, b) * inverse
        # Newton's step on ``dual * v = y``, kept from understating the curvature by far.
        lowest = splat(y, 0.1) * minimum(maximum(dual, splat(y, 1.0)), exact)
        dual = maximum(load(state, (_RATIO, b)) - dual * ((new - old) / old), lowest)
        curvature, in_use = dual * inverse, load(state, (_CURVATURE, b))
        drift = maximum(maximum(curvature, in_use) / minimum(curvature, in_use), drift)
        store(state, (_MODEL, b), new)
        store(state, (_DUAL, b), dual)
        store(state, (_TRIAL, b), curvature)
        store(state, (_RATIO, b), exact)
        store(misfit, b, (load(y, b) - new) * inverse)
    if largest(drift) <= _REFRESH_DRIFT:
        return False
    for b in range(0, len(y), step):
        store(state, (_CURVATURE, b), load(state, (_TRIAL, b)))
    return True
