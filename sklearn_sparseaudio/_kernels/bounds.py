"""How close non-negative codes on the atoms of each class could possibly come to a frame.

Both bounds are values of a dual problem, and need one product of the frame with every atom. That
product is taken in 16 bits and rounded up, which keeps them valid. Silence gets 1, which is its
distortion.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from . import qp
from .entry import call_fixed
from .jit import leaf, leaf_kernel, per_thread, plain, spliced
from .linalg import argmax, combine_rows, place_of, whole_vectors
from .loops import rolled
from .simd import (
    aligned_zeros,
    lanes,
    largest,
    load,
    maximum,
    padded,
    padded_rows,
    splat,
    square_root,
    store,
    total,
)
from .sketch import (
    LEVELS,
    Sketch,
    empty_sketch,
    product_error,
    products,
    round_row,
    round_rows,
    round_start,
)

_BATCH = 16
_RUN = padded(1)
_ROUNDING, _KL_ROUNDING = 2e-5, 1e-4  # Well above the float32 error in a bound.
_ACCURACY = 1e-4  # Gradients below this are left: the bound is then looser but quicker.
_GREEDY_STEPS = 10
_ATOM_TAIL, _FRAME_TAIL = 0.05, 0.03  # The share of their lengths that products may leave out.
_SHORTFALL = 1.6  # A KL code usually leaves less than this times the least-squares residual.
_LEAD = 1.15  # Rivals this far behind the closest one seldom need to be solved.


class _Batch(NamedTuple):
    """A few frames at a time, and their products with all atoms."""

    row: np.ndarray
    sketch: Sketch
    products: np.ndarray
    ends: np.ndarray  # The bins of each frame that its sketch holds.
    tails: np.ndarray  # The length of each unit frame from each run of bins onwards.


@per_thread
def _batch(n_atoms: int, width: int) -> _Batch:
    row, out = (
        aligned_zeros(shape, np.float32) for shape in [(width,), (_BATCH, padded(n_atoms + 15))]
    )
    ends, tails = np.zeros(_BATCH, np.int64), np.zeros((_BATCH, width // _RUN + 1), np.float32)
    return _Batch(row, empty_sketch(_BATCH, width, np.float32), out, ends, tails)


def _shapes(atoms: np.ndarray) -> np.ndarray:
    """Scale atoms to sum to 1. A flat atom replaces one of zeros, which only loosens a bound."""
    shapes = atoms.astype(np.float64)
    sums = shapes.sum(axis=1)
    shapes[sums == 0], sums[sums == 0] = 1, shapes.shape[1]
    shapes /= sums[:, np.newaxis]
    return shapes


@leaf
def _scale(frame: np.ndarray, out: np.ndarray) -> None:
    """Copy a frame so that it sums to 1, or to 0."""
    mass = 0.0
    for b in range(len(frame)):
        mass += frame[b]
    scale = 1.0 / mass if mass > 0 else 0.0
    for b in range(len(frame)):
        out[b] = frame[b] * scale
    for b in range(len(frame), len(out)):
        out[b] = 0.0


def _writable(value: Any) -> Any:
    return type(value)(*map(_writable, value)) if isinstance(value, tuple) else plain(value)


class _Bounds:
    """Holds arrays, and named tuples of them, which workers may be sent read-only."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: _writable(value) for name, value in state.items()})


class DivergenceBounds(_Bounds):
    """Lower bounds on ``KL(y || x @ atoms) / sum(y)`` over all ``x >= 0``, for each class.

    With y and the atoms summing to 1, any positive t gives the bound
    ``y @ log(t) - log(max(atoms @ t))``. The best t is ``y / v`` at the optimum. We take the square
    root of y over the class's mean atom, so that ``atoms @ t`` is one product with ``sqrt(y)``.
    """

    def __init__(self, classes: list[np.ndarray]) -> None:
        self._edges, n_bins = np.cumsum([0, *map(len, classes)]), classes[0].shape[1]
        self._atoms = empty_sketch(self._edges[-1], padded(n_bins), np.float32)
        self._log_means = aligned_zeros((len(classes), padded(n_bins)), np.float32)
        for c, atoms in enumerate(map(_shapes, classes)):
            # The floors here and on the maximum keep t under 1e12, where the divergence is capped.
            mean = np.maximum(atoms.mean(axis=0), 1e-12)
            atoms *= mean**-0.5
            round_rows(padded_rows(atoms, np.float32), self._atoms, self._edges[c])
            self._log_means[c, :n_bins] = np.log(mean)

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """Return frames x classes."""
        width = self._log_means.shape[1]
        y = np.empty((len(frames), width), np.float32)
        out = np.empty((len(frames), len(self._log_means)))
        batch = _batch(int(self._edges[-1]), width)
        _bound_divergence(plain(frames), self._atoms, self._edges, self._log_means, batch, y, out)
        entropies = np.vecdot(y, np.log(y + np.float32(1e-30)))  # NumPy's log is vectorised.
        out += entropies[:, np.newaxis] / 2 - _KL_ROUNDING
        return np.where(y.any(axis=1, keepdims=True), out, 1.0)


@leaf_kernel
def _bound_divergence(
    frames: np.ndarray,
    atoms: Sketch,
    edges: np.ndarray,
    log_means: np.ndarray,
    batch: _Batch,
    y: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the scaled frames, and ``-y @ log(mean) / 2 - log(max(atoms @ t))``."""
    error = np.float32(product_error(atoms) * LEVELS)
    for first in range(0, len(frames), _BATCH):
        count = min(_BATCH, len(frames) - first)
        for i in range(count):
            _scale(frames[first + i], y[first + i])
            for b in rolled(0, y.shape[1], lanes(y)):
                store(batch.row, b, square_root(load(y, (first + i, b))))
            round_row(batch.row, batch.sketch, i)
        products(batch.sketch, count, atoms, 0, edges[-1], y.shape[1], batch.products)
        for i in range(count):
            for c in range(len(log_means)):
                most, cross = np.float32(1e-5), np.float32(0)
                for k in range(np.uint64(edges[c]), np.uint64(edges[c + 1])):
                    most = max(most, batch.products[i, k] + error * atoms.steps[k])
                for b in range(y.shape[1]):
                    cross += y[first + i, b] * log_means[c, b]
                out[first + i, c] = -cross / 2 - math.log(most)


class _Cones(NamedTuple):
    """The unit atoms of all classes, one class after another."""

    atoms: Sketch
    edges: np.ndarray
    extents: np.ndarray  # For each class, the bins past which its atoms have almost no energy.
    tails: np.ndarray  # Runs of bins x atoms: the length of the part from that run onwards.
    grams: np.ndarray  # Each atom's products with those of its own class.
    along: np.ndarray  # Classes x atoms: their products with the class's unit axis.
    per_along: np.ndarray  # The inverses, and 0 for padding.


class _Fit(NamedTuple):
    """The workspace for one frame and class. Each array has an entry for each atom."""

    products: np.ndarray
    gradient: np.ndarray
    x: np.ndarray
    spare: np.ndarray
    origin: np.ndarray
    used: np.ndarray
    done: np.ndarray  # For each class, whether its bound is tight.
    tableau: qp.Tableau


@per_thread
def _fit(width: int, n_classes: int) -> _Fit:
    rows, used = aligned_zeros((5, width), np.float32), np.empty(width, np.int64)
    return _Fit(*rows, used, np.zeros(n_classes, bool), qp.tableau(width, np.float32))  # type: ignore[call-arg]


class _Effort(NamedTuple):
    """Which bounds are worth more work."""

    reach: float  # Those that may be within this factor of a frame's least distortion,
    lead: float  # and within this one of the least bound of the leader's rivals.
    tight: bool  # Whether that work includes least squares.


class ResidualBounds(_Bounds):
    """Lower bounds on ``|y - x @ atoms|**2 / |y|**2`` over all ``x >= 0``, for each class.

    If ``atoms @ w >= atoms @ y`` for a unit y, no sum of the atoms has a cosine with y above
    ``|w|``, so the bound is ``1 - |w|**2``. Any code x gives such a ``w = x @ atoms + t * axis``,
    where `axis` is the direction of the mean atom and t the largest ratio of the gradient
    ``atoms @ (y - x @ atoms)`` to ``atoms @ axis``. A few greedy steps rule most classes out. For
    the rest, x is the non-negative least-squares code, at which t is 0 and the bound is attained.
    """

    def __init__(self, classes: list[np.ndarray]) -> None:
        edges, width = np.cumsum([0, *map(len, classes)]), padded(max(map(len, classes)))
        sketch = empty_sketch(edges[-1], padded(classes[0].shape[1]), np.float32)
        grams = aligned_zeros((edges[-1], width), np.float32)
        along, per_along = aligned_zeros((2, len(classes), width), np.float32)
        extents = np.empty(len(classes), np.int64)
        tails = np.zeros((sketch.values.shape[1] // _RUN + 1, edges[-1]), np.float32)
        for c, atoms in enumerate(map(_shapes, classes)):
            atoms *= np.vecdot(atoms, atoms)[:, np.newaxis] ** -0.5
            n, gram, rows = len(atoms), atoms @ atoms.T, padded_rows(atoms, np.float32)
            round_rows(rows, sketch, edges[c])
            runs = rows.reshape(n, -1, _RUN)
            own = np.cumsum(np.einsum("ijk,ijk->ji", runs, runs)[::-1], axis=0)[::-1] ** 0.5
            tails[:-1, edges[c] : edges[c + 1]] = own
            extents[c] = _RUN * np.count_nonzero(own.max(axis=1) > _ATOM_TAIL)
            grams[edges[c] : edges[c + 1], :n] = gram
            along[c, :n] = gram.sum(axis=1) / math.sqrt(gram.sum())
            per_along[c, :n] = 1 / along[c, :n]
        self._cones = _Cones(sketch, edges, extents, tails, grams, along, per_along)

    def __call__(self, frames: np.ndarray, reach: float | None) -> np.ndarray:
        """Return frames x classes. Bounds well over `reach` times a frame's least may be loose.

        With a reach of None, so may those that are well over its second least.
        """
        effort = _Effort(float(reach or 1), _LEAD if reach is None else np.inf, True)
        return self._bound(frames, effort, 0, len(self._cones.along))

    def rough(self, frames: np.ndarray) -> np.ndarray:
        """Return frames x classes, from greedy steps alone."""
        return self._bound(frames, _Effort(1.0, np.inf, False), 0, len(self._cones.along))

    def tight(self, frames: np.ndarray, c: int) -> np.ndarray:
        """Return the best bounds for one class."""
        return self._bound(frames, _Effort(np.inf, np.inf, True), c, c + 1)[:, 0]

    def _bound(self, frames: np.ndarray, effort: _Effort, first: int, end: int) -> np.ndarray:
        cones, out = self._cones, np.empty((len(frames), end - first))
        batch = _batch(len(cones.grams), cones.atoms.values.shape[1])
        fit = _fit(cones.grams.shape[1], len(cones.along))
        call_fixed(
            _bound_residuals, frames.dtype, plain(frames), cones, first, effort, batch, fit, out
        )
        return out


@leaf_kernel
def _bound_residuals(
    frames: np.ndarray,
    cones: _Cones,
    first_class: int,
    effort: _Effort,
    batch: _Batch,
    fit: _Fit,
    out: np.ndarray,
) -> None:
    """Fill `out`, whose columns are the classes from the given one on."""
    for first in range(0, len(frames), _BATCH):
        count = min(_BATCH, len(frames) - first)
        for i in range(count):
            _take_frame(frames[first + i], batch, i)
        for c in range(first_class, first_class + out.shape[1]):
            start, stop, extent = cones.edges[c], cones.edges[c + 1], cones.extents[c]
            products(
                batch.sketch, count, cones.atoms, start, stop, extent, batch.products, batch.ends
            )
        for i in range(count):
            _bound_classes(cones, first_class, batch, i, effort, fit, out[first + i])


@leaf
def _take_frame(frame: np.ndarray, batch: _Batch, i: int) -> None:
    """Put a frame in the batch, at unit length and without its faint last bins."""
    row, tails = batch.row, batch.tails[i]
    _scale(frame, row)
    energies = splat(row, 0.0)
    for run in range(len(tails) - 2, -1, -1):
        for b in rolled(run * _RUN, (run + 1) * _RUN, lanes(row)):
            energies += load(row, b) * load(row, b)
        tails[run] = total(energies)
    scale, n_runs = np.float32(1 / math.sqrt(tails[0]) if tails[0] > 0 else 0), 0
    for run in range(len(tails)):
        tails[run] = math.sqrt(tails[run]) * scale
        n_runs += tails[run] > _FRAME_TAIL
    round_start(row[: max(n_runs, 1) * _RUN], batch.sketch, i, batch.ends)
    batch.sketch.steps[i] *= scale


@spliced
def _bound_classes(
    cones: _Cones,
    first: int,
    batch: _Batch,
    f: int,
    effort: _Effort,
    fit: _Fit,
    out: np.ndarray,
) -> None:
    """Bound a frame's residuals, starting with the class of the nearest atom."""
    n, leader = len(out), 0
    nearest = argmax(batch.products[f], cones.edges[-1]) if n > 1 else 0
    while leader < n - 1 and cones.edges[first + leader + 1] <= nearest:
        leader += 1
    enough = np.inf
    for turn in range(n):
        i = (leader + turn) % n
        out[i] = 0.0
        if turn == 0 or enough <= 1 or not effort.tight:  # Or else no bound can be enough.
            _take_products(cones, first + i, batch, f, fit)
            out[i], residual = _descend(cones, first + i, enough, fit)
            enough = min(enough, effort.reach * _SHORTFALL * max(residual, _ACCURACY))

    # Tighten the least first. The leader's bound comes last, and matters only
    # if another class comes near it.
    least = np.inf if n > 1 else 0.0
    while effort.tight:
        i, lowest = leader, min(enough, effort.lead * max(least, _ACCURACY))
        for other in range(n):
            if other != leader and not fit.done[other] and out[other] < lowest:
                i, lowest = other, out[other]
        if i == leader and not (least * _SHORTFALL < enough and out[i] < enough):
            break
        _take_products(cones, first + i, batch, f, fit)
        out[i], fit.done[i] = max(out[i], _least_squares(cones, first + i, fit)), True
        least = min(least, out[i])
        if i == leader:
            break
    sounding = batch.tails[f, 0] > 0
    for i in range(n):
        out[i], fit.done[i] = (min(out[i], 1.0) - _ROUNDING if sounding else 1.0), False


@leaf
def _take_products(cones: _Cones, c: int, batch: _Batch, f: int, fit: _Fit) -> None:
    """Start a class from x = 0, with its products rounded up."""
    first, end, run = (
        cones.edges[c],
        cones.edges[c + 1],
        min(cones.extents[c], batch.ends[f]) // _RUN,
    )
    own, tails, tail = (
        batch.products[f][first:end],
        cones.tails[run][first:end],
        batch.tails[f, run],
    )
    error = np.float32(product_error(cones.atoms))
    for k in range(len(own)):
        fit.products[k] = fit.gradient[k] = own[k] + error + tail * tails[k]
    for k in range(len(own), whole_vectors(len(own), own)):
        fit.products[k] = fit.gradient[k] = 0.0


@leaf
def _descend(cones: _Cones, c: int, enough: float, fit: _Fit) -> tuple[float, float]:
    """Add to one weight at a time until the bound is `enough`; return it and the residual."""
    first, gradient, ratios = cones.edges[c], fit.gradient, fit.spare
    width = whole_vectors(cones.edges[c + 1] - first, gradient)
    bound = energy = on_axis = explained = step = 0.0  # x @ gram @ x, x @ along and x @ products.
    j = 0
    for _ in range(_GREEDY_STEPS):
        peaks = splat(gradient, 0.0)
        for k in rolled(0, width, lanes(gradient)):
            moved = load(gradient, k) - splat(gradient, step) * load(cones.grams, (first + j, k))
            ratio = moved * load(cones.per_along, (c, k))
            store(gradient, k, moved)
            store(ratios, k, ratio)
            peaks = maximum(ratio, peaks)
        t = largest(peaks)
        bound = max(bound, 1 - energy - t * (2 * on_axis + t))
        if bound >= enough or t == 0:
            break
        j = place_of(t, ratios, width)
        step = gradient[j] / 2  # Short, since no weight is ever taken back.
        energy += step * (2 * (fit.products[j] - gradient[j]) + step)
        on_axis += step * cones.along[c, j]
        explained += step * fit.products[j]
    return bound, 1 - (explained * explained / energy if energy > 0 else 0.0)


@leaf
def _least_squares(cones: _Cones, c: int, fit: _Fit) -> float:
    """Return the bound from the non-negative least-squares code, however rough that is."""
    gram, x, fitted = cones.grams[cones.edges[c] : cones.edges[c + 1]], fit.x, fit.spare
    n, count = len(gram), 0
    for k in range(n):
        fit.gradient[k] = fit.products[k]
    qp.minimize(gram, n, fit.origin, fit.gradient, _ACCURACY, 1e-6, fit.tableau, x)
    for k in range(n):
        fit.used[count], fit.gradient[count] = k, x[k]
        count += x[k] > 0
    combine_rows(gram, fit.used, fit.gradient, count, 0, whole_vectors(n, x), fitted)
    energy = on_axis = t = 0.0
    for k in range(n):
        energy += x[k] * fitted[k]
        on_axis += x[k] * cones.along[c, k]
        t = max(t, (fit.products[k] - fitted[k]) * cones.per_along[c, k])
    return 1 - energy - t * (2 * on_axis + t)
