"""Hard thresholding pursuit for coherent dictionaries.

A frame is coded in two stages.

1. Grow. Up to four atoms join the support at a time, each the one that lowers the least-squares
   error most, until there are a few too many. Errors are measured after whitening, or the
   directions that most atoms share would decide every choice. The four come from a shortlist, so
   that bringing all other atoms up to date is one matrix product, not four passes over memory.
2. Threshold. In the original metric, the atoms whose loss costs least are dropped, and the weights
   of the rest are refitted.

The first stage runs in float32 and the second in float64. Neither calls BLAS, so the code of a
frame does not depend on the frames around it.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from .jit import kernel, leaf
from .linalg import argmax
from .simd import (
    VECTOR_BYTES,
    aligned_empty,
    count_bits,
    greater,
    lanes,
    largest,
    load,
    lowest_bit,
    maximum,
    padded,
    padded_rows,
    splat,
    store,
    total,
    where_above,
)

_STEP = 4  # Atoms added in one iteration.
_SHORTLIST = 16
_PANEL = VECTOR_BYTES // 2  # Two vectors of float32.
_WORD = 64  # Bits in a mask. Rows over all atoms are padded to a multiple of it.
# An atom with less than this share of its energy outside the support is, in float32, inside it.
_DEPENDENT = 1e-5
_SINGULAR = 1e-10  # The same in float64.


class Tables(NamedTuple):
    """What the pursuit needs to know of a dictionary."""

    atoms: np.ndarray  # Unit rows.
    gram: np.ndarray  # Only the lower triangle, row after row.
    analysis: np.ndarray  # Maps a frame to its whitened correlations; stored in panels.
    whitened_gram: np.ndarray  # Scaled to a unit diagonal.


def prepare(atoms: np.ndarray, n_nonzero: int) -> Tables:
    """Build the tables for float64 atoms of unit or zero length."""
    n_atoms, length = atoms.shape
    tall = n_atoms > length
    energies, directions = linalg.eigh(atoms.T @ atoms if tall else atoms @ atoms.T, driver="evd")
    # Flatten only as many of the strongest directions as a code can span. The shortest codes
    # cannot make up for a choice made in another metric, so for them the whitening fades out.
    ridge = max(energies[-min(n_nonzero, len(energies))] * (0.3 + (8 / n_nonzero) ** 4), 0.1)
    inverse = (directions * (ridge / (energies + ridge))) @ directions.T
    whitened = atoms @ inverse if tall else inverse @ atoms
    norms = np.sqrt(np.abs(np.vecdot(whitened, atoms)))[:, np.newaxis]
    norms[~atoms.any(axis=1)] = np.inf

    width = -(-n_atoms // _WORD) * _WORD
    analysis = np.zeros((width, length))
    analysis[:n_atoms] = whitened / norms
    synthesis = atoms / norms
    whitened_gram = aligned_empty((n_atoms, width), np.float32)
    gram = np.empty(n_atoms * (n_atoms + 1) // 2)
    for start in range(0, n_atoms, 256):
        stop = min(start + 256, n_atoms)
        whitened_gram[start:stop] = synthesis[start:stop] @ analysis.T
        lower = (atoms[start:stop] @ atoms[:stop].T)[np.tri(stop - start, stop, start, bool)]
        gram[start * (start + 1) // 2 :][: len(lower)] = lower
    panels = aligned_empty((width // _PANEL, length, _PANEL), np.float32)
    panels[:] = analysis.reshape(-1, _PANEL, length).transpose(0, 2, 1)
    return Tables(padded_rows(atoms, np.float64), gram, panels.reshape(-1, _PANEL), whitened_gram)


def pursue(
    frames: np.ndarray, tables: Tables, n_nonzero: int, tol: float, max_iter: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Code float64 frames of unit or zero length.

    Returns the atoms of each frame and their weights, with weight 0 in unused places, and the
    iterations that each frame took: ``max_iter + 1`` if that many were not enough.
    """
    n_frames, length = frames.shape
    n_atoms, width = tables.whitened_gram.shape
    size = min(n_nonzero + max(min(n_nonzero - 1, 4), n_nonzero // 16), n_atoms, length)
    room = padded(size + _STEP)

    def floats(*shape: int) -> np.ndarray:
        return aligned_empty(shape, np.float32)

    singles = np.zeros((padded(n_frames), padded(length)), np.float32)
    singles[:n_frames, :length] = frames
    correlations = floats(len(singles), width)
    _correlate(singles[: -(-n_frames // 4) * 4], tables.analysis, correlations)

    supports = np.full((n_frames, room), -1)
    n_iter = np.empty(n_frames, np.int64)
    basis, factors = floats(width // _PANEL * room, _PANEL), floats(_STEP, room)
    scratch = floats(2, width), floats(room, _SHORTLIST), floats(4, _SHORTLIST)
    _grow(
        correlations,
        tables.whitened_gram,
        size,
        tol,
        max_iter,
        supports,
        n_iter,
        basis,
        factors,
        *scratch,
    )

    weights = np.zeros((n_frames, room))
    root, rows = aligned_empty((2 * room, room), np.float64), np.empty((4, 2 * room))
    _threshold(
        padded_rows(frames, np.float64),
        tables.atoms,
        tables.gram,
        n_nonzero,
        tol,
        supports,
        weights,
        root,
        rows,
    )
    return supports[:, :size], weights[:, :size], n_iter


@leaf
def _four(values: np.ndarray, i: int, last: int) -> Any:
    """Return ``values[i : i + 4]`` as a tuple, repeating ``values[last]`` past that place."""
    return values[i], values[min(i + 1, last)], values[min(i + 2, last)], values[min(i + 3, last)]


@leaf
def _combine_panel(
    factors: np.ndarray, row: int, rows: np.ndarray, first: int, n: int, column: int
) -> Any:
    """Return two vectors, from `column`, of ``factors[row : row + 4, :n] @ rows[first:][:n]``."""
    a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = splat(rows, 0.0)
    for i in range(n):
        left, right = load(rows, (first + i, column)), load(rows, (first + i, column + lanes(rows)))
        factor = splat(rows, factors[row, i])
        a0, a1 = a0 + factor * left, a1 + factor * right
        factor = splat(rows, factors[row + 1, i])
        b0, b1 = b0 + factor * left, b1 + factor * right
        factor = splat(rows, factors[row + 2, i])
        c0, c1 = c0 + factor * left, c1 + factor * right
        factor = splat(rows, factors[row + 3, i])
        d0, d1 = d0 + factor * left, d1 + factor * right
    return (a0, b0, c0, d0), (a1, b1, c1, d1)


@leaf
def _combine_column(factors: np.ndarray, rows: np.ndarray, n: int, column: int) -> Any:
    """Return the vector of ``factors[:n] @ rows[:n]`` that starts at `column`."""
    a = b = c = d = splat(rows, 0.0)
    for quarter in range(n // 4):
        i = 4 * quarter
        a += splat(rows, factors[np.uint64(i)]) * load(rows, (i, column))
        b += splat(rows, factors[np.uint64(i + 1)]) * load(rows, (i + 1, column))
        c += splat(rows, factors[np.uint64(i + 2)]) * load(rows, (i + 2, column))
        d += splat(rows, factors[np.uint64(i + 3)]) * load(rows, (i + 3, column))
    for i in range(n & -4, n):
        a += splat(rows, factors[np.uint64(i)]) * load(rows, (i, column))
    return (a + b) + (c + d)


@kernel
def _correlate(frames: np.ndarray, panels: np.ndarray, correlations: np.ndarray) -> None:
    n_panels = correlations.shape[1] // _PANEL
    length = len(panels) // n_panels
    for panel in range(n_panels):
        for row in range(0, len(frames), 4):
            sums = _combine_panel(frames, row, panels, panel * length, length, 0)
            for half in range(2):
                column = panel * _PANEL + half * lanes(panels)
                for i in range(4):
                    store(correlations, (row + i, column), sums[half][i])


@leaf
def _measure_gains(correlations: np.ndarray, outside: np.ndarray, gains: np.ndarray) -> float:
    """Write the squared error that each atom would remove into `gains`, and return the largest.

    `outside` is the share of each atom's energy that the support does not span.
    """
    best, limit = splat(gains, 0.0), splat(gains, _DEPENDENT)
    for j in range(0, len(gains), lanes(gains)):
        correlation, energy = load(correlations, j), load(outside, j)
        gain = where_above(energy, limit, correlation * correlation / energy, splat(gains, 0.0))
        store(gains, j, gain)
        best = maximum(gain, best)
    return largest(best)


@leaf
def _shortlist(
    correlations: np.ndarray,
    outside: np.ndarray,
    gains: np.ndarray,
    floor: float,
    listed: np.ndarray,
) -> int:
    """List about the best `_SHORTLIST` atoms whose gain exceeds `floor`; return their number."""
    low, high = floor, np.float64(_measure_gains(correlations, outside, gains))
    if high <= low:
        return 0

    # Bisect for a cut that leaves a nearly full list. Ties may leave it overfull.
    n_above = 0
    for _ in range(12):
        middle = 0.5 * (low + high)
        count = 0
        for j in range(0, len(gains), lanes(gains)):
            count += count_bits(greater(load(gains, j), splat(gains, middle)))
        if count > _SHORTLIST:
            low = middle
        else:
            high, n_above = middle, count
            if count >= _SHORTLIST - 4:
                break
    cut = splat(gains, high if n_above > 0 else low)

    count = 0
    for base in range(0, len(gains), _WORD):
        bits = 0
        for lane in range(0, _WORD, lanes(gains)):
            bits |= greater(load(gains, base + lane), cut) << lane
        while bits != 0 and count < _SHORTLIST:
            listed[count] = base + lowest_bit(bits)
            count += 1
            bits &= bits - 1
    return count


@leaf
def _update_all(
    gram: np.ndarray,
    support: np.ndarray,
    old: int,
    new: int,
    factors: np.ndarray,
    pivots: np.ndarray,
    basis: np.ndarray,
    correlations: np.ndarray,
    outside: np.ndarray,
) -> None:
    """Extend `basis` by the atoms ``support[old:new]``, and project them out of every atom.

    `basis` holds the coordinates of all atoms in an orthonormal basis of the support. `factors`
    holds those of the new atoms, and `pivots` their inverse lengths and the frame's coordinates.
    """
    for b in range(new - old, _STEP):
        pivots[0, b] = pivots[1, b] = 0.0
        for i in range(old + _STEP):
            factors[b, i] = 0.0
    j0, j1, j2, j3 = _four(support, old, new - 1)
    ba, ca, da = factors[1, old], factors[2, old], factors[3, old]
    cb, db, dc = factors[2, old + 1], factors[3, old + 1], factors[3, old + 2]
    scales = pivots[0, 0], pivots[0, 1], pivots[0, 2], pivots[0, 3]
    coordinates = pivots[1, 0], pivots[1, 1], pivots[1, 2], pivots[1, 3]
    for panel in range(len(outside) // _PANEL):
        first = panel * factors.shape[1]
        sums = _combine_panel(factors, 0, basis, first, old, 0)
        for half in range(2):
            lane = half * lanes(basis)
            j = panel * _PANEL + lane
            a, b, c, d = sums[0] if half == 0 else sums[1]
            a = (load(gram, (j0, j)) - a) * splat(basis, scales[0])
            b += a * splat(basis, ba)
            c += a * splat(basis, ca)
            d += a * splat(basis, da)
            b = (load(gram, (j1, j)) - b) * splat(basis, scales[1])
            c += b * splat(basis, cb)
            d += b * splat(basis, db)
            c = (load(gram, (j2, j)) - c) * splat(basis, scales[2])
            d += c * splat(basis, dc)
            d = (load(gram, (j3, j)) - d) * splat(basis, scales[3])
            store(basis, (first + old, lane), a)
            store(basis, (first + old + 1, lane), b)
            store(basis, (first + old + 2, lane), c)
            store(basis, (first + old + 3, lane), d)
            store(outside, j, load(outside, j) - (a * a + b * b + c * c + d * d))
            explained = a * splat(basis, coordinates[0]) + b * splat(basis, coordinates[1])
            explained += c * splat(basis, coordinates[2]) + d * splat(basis, coordinates[3])
            store(correlations, j, load(correlations, j) - explained)
    for i in range(old, new):
        outside[support[i]] = 0.0


@kernel
def _grow(
    all_correlations: np.ndarray,
    gram: np.ndarray,
    size: int,
    tol: float,
    max_iter: int,
    supports: np.ndarray,
    n_iter: np.ndarray,
    basis: np.ndarray,
    factors: np.ndarray,
    per_atom: np.ndarray,
    listed_basis: np.ndarray,
    per_listed: np.ndarray,
) -> None:
    """Choose up to `size` atoms for each frame."""
    outside, gains = per_atom[0], per_atom[1]
    listed_correlations, listed_outside, listed_gram = per_listed[0], per_listed[1], per_listed[2]
    listed_gains = per_listed[3]
    flat_basis = basis.ravel()
    listed = np.empty(_SHORTLIST, np.int64)
    offsets = np.empty(_SHORTLIST, np.uint64)
    pivots = np.empty((2, _STEP), np.float32)
    floor = max(0.01 * tol * tol, 1e-14)

    for f in range(len(supports)):
        support, correlations = supports[f], all_correlations[f]
        for j in range(len(outside)):
            outside[j] = 1.0
        k = n_iter[f] = 0
        while k < size:
            n_listed = _shortlist(correlations, outside, gains, floor, listed)
            if n_listed == 0:
                break
            n_iter[f] += 1
            if n_iter[f] > max_iter:
                break
            for c in range(_SHORTLIST):
                j = listed[c] = listed[min(c, n_listed - 1)]
                listed_correlations[c] = correlations[j]
                listed_outside[c] = outside[j] if c < n_listed else 0.0
                offsets[c] = j // _PANEL * factors.shape[1] * _PANEL + j % _PANEL
            for i in range(k):
                for c in range(_SHORTLIST):
                    listed_basis[i, c] = flat_basis[offsets[c] + np.uint64(i * _PANEL)]

            old = k
            while k < min(old + _STEP, size):
                best = _measure_gains(listed_correlations, listed_outside, listed_gains)
                if k > old and best <= floor:
                    break
                pick = argmax(listed_gains, _SHORTLIST)
                support[k] = listed[pick]
                own = factors[k - old]
                for i in range(k):
                    own[i] = listed_basis[i, pick]
                for c in range(_SHORTLIST):
                    listed_gram[c] = gram[support[k], np.uint64(listed[c])]
                scale = pivots[0, k - old] = 1 / np.sqrt(listed_outside[pick])
                pivots[1, k - old] = listed_correlations[pick] * scale
                for c in range(0, _SHORTLIST, lanes(gram)):
                    row = load(listed_gram, c) - _combine_column(own, listed_basis, k, c)
                    row *= splat(gram, scale)
                    store(listed_basis, (k, c), row)
                    store(listed_outside, c, load(listed_outside, c) - row * row)
                    explained = row * splat(gram, pivots[1, k - old])
                    store(listed_correlations, c, load(listed_correlations, c) - explained)
                listed_outside[pick] = 0.0
                k += 1
            if k < size:
                _update_all(gram, support, old, k, factors, pivots, basis, correlations, outside)


@leaf
def _invert(
    gram: np.ndarray, support: np.ndarray, k: int, root: np.ndarray, factors: np.ndarray
) -> None:
    """Make ``root[:k].T @ root[:k]`` the inverse Gram matrix of the first `k` atoms of `support`.

    The Cholesky factor is built above the diagonal and its inverse below, by the same row
    operations. An atom that depends on those before it is left out, as zeros. `support` must be in
    descending order, so that each row is read from one stretch of the packed `gram`.
    """
    for i in range(k):
        for j in range(0, root.shape[1], lanes(root)):
            store(root, (i, j), splat(root, 0.0))
        start = support[i] * (support[i] + 1) >> 1
        for j in range(i, k):
            root[i, np.uint64(j)] = gram[np.uint64(start + support[np.uint64(j)])]

    # Four rows at a time: take off the rows before them in one product, then off each other.
    for first in range(0, k, 4):
        for j in range(first):
            for b in range(4):
                factors[b, j] = root[j, np.uint64(first + b)]
        for column in range(0, k, 2 * lanes(root)):
            sums = _combine_panel(factors, 0, root, 0, first, column)
            for half in range(2):
                for b in range(4):
                    at = first + b, column + half * lanes(root)
                    store(root, at, load(root, at) - sums[half][b])
        for j in range(first):
            for b in range(4):
                root[j, np.uint64(first + b)] = 0.0
        for i in range(first, min(first + 4, k)):
            pivot = root[i, i]
            for j in range(first, i):
                root[i, j] = 0.0
            root[i, i] = 1.0
            for j in range(first, i):
                factor = root[j, i]
                root[j, i] = 0.0
                pivot -= factor * factor
                for column in range(0, k, lanes(root)):
                    row = load(root, (i, column)) - splat(root, factor) * load(root, (j, column))
                    store(root, (i, column), row)
            scale = splat(root, 1 / np.sqrt(pivot) if pivot > _SINGULAR else 0.0)
            for column in range(0, k, lanes(root)):
                store(root, (i, column), load(root, (i, column)) * scale)


@leaf
def _fit(
    frame: np.ndarray,
    atoms: np.ndarray,
    support: np.ndarray,
    k: int,
    root: np.ndarray,
    weights: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Write the least-squares weights of the frame on the first `k` atoms of `support`."""
    correlations, coordinates = scratch[0], scratch[1]
    for i in range(0, k, 4):
        j0, j1, j2, j3 = _four(support, i, k - 1)
        a = b = c = d = splat(atoms, 0.0)
        for t in range(0, len(frame), lanes(atoms)):
            x = load(frame, t)
            a, b = a + x * load(atoms, (j0, t)), b + x * load(atoms, (j1, t))
            c, d = c + x * load(atoms, (j2, t)), d + x * load(atoms, (j3, t))
        correlations[i], correlations[i + 1] = total(a), total(b)
        correlations[i + 2], correlations[i + 3] = total(c), total(d)
    for j in range(k, root.shape[1]):
        correlations[j] = 0.0
    for i in range(k):
        products = splat(root, 0.0)
        for j in range(0, i + 1, lanes(root)):
            products += load(root, (i, j)) * load(correlations, j)
        coordinates[i] = total(products)
    for j in range(0, k, lanes(root)):
        store(weights, j, _combine_column(coordinates, root, k, j))


@leaf
def _drop(
    root: np.ndarray, k: int, n_nonzero: int, tol: float, weights: np.ndarray, scratch: np.ndarray
) -> None:
    """Zero the cheapest weight and refit, until few enough are left and each is worth `tol`.

    Dropping an atom adds its squared weight, over its entry in the diagonal of the inverse Gram
    matrix, to the error. It takes one outer product off the inverse: a further row of `root`.
    """
    diagonal, factors = scratch[0], scratch[1]
    for j in range(0, k, lanes(root)):
        squares = splat(root, 0.0)
        for i in range(j, k):
            squares += load(root, (i, j)) * load(root, (i, j))
        store(diagonal, j, squares)

    for n_rows in range(k, 2 * k):
        n_kept, drop, least = 0, 0, np.inf
        for i in range(k):
            if diagonal[i] > 0:
                n_kept += 1
                if weights[i] * weights[i] < least * diagonal[i]:
                    drop, least = i, weights[i] * weights[i] / diagonal[i]
        if n_kept <= n_nonzero and least > tol * tol:
            break
        for i in range(n_rows):
            factors[i] = root[i, drop] if i < k else -root[i, drop]
        scale = 1 / np.sqrt(diagonal[drop])
        for j in range(0, k, lanes(root)):
            store(root, (n_rows, j), _combine_column(factors, root, n_rows, j) * splat(root, scale))
        shift = weights[drop] * scale
        diagonal[drop] = 0.0
        for i in range(k):
            weights[i] -= shift * root[n_rows, i]
            diagonal[i] -= root[n_rows, i] * root[n_rows, i]
    for i in range(k):
        if diagonal[i] <= 0:
            weights[i] = 0.0


@kernel
def _threshold(
    frames: np.ndarray,
    atoms: np.ndarray,
    gram: np.ndarray,
    n_nonzero: int,
    tol: float,
    supports: np.ndarray,
    weights: np.ndarray,
    root: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Fit weights on each support, and zero all but `n_nonzero` of them."""
    unsorted = np.empty(supports.shape[1], np.int32)
    for f in range(len(frames)):
        support = supports[f]
        k = 0
        while support[k] >= 0:
            unsorted[k] = support[k]
            k += 1
        for i in range(k):
            rank = 0
            for j in range(k):
                rank += unsorted[j] > unsorted[i]
            support[rank] = unsorted[i]
        _invert(gram, support, k, root, scratch)
        _fit(frames[f], atoms, support, k, root, weights[f], scratch)
        _drop(root, k, n_nonzero, tol, weights[f], scratch)
