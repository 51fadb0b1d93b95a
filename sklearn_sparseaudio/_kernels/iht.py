"""Hard thresholding pursuit for coherent dictionaries.

A frame is coded in two stages.

1. Grow. Four atoms join the support at a time, each the one that lowers the least-squares
   error most, until there are a few too many. Errors are measured after whitening, or the
   directions that most atoms share would decide every choice. With G the atoms' Gram matrix, c
   their correlations with the residual and d the share of each that lies outside the support:

       gain of atom j                 c[j]**2 / d[j]                                        (1)
       row of the basis for atom p    b = (G[p] - basis[:, p] @ basis) / sqrt(d[p])         (2)
       after p has joined             c -= b * c[p] / sqrt(d[p]),   d -= b**2               (3)

   The four come from a shortlist, so that (2) for all other atoms is one matrix product. On x86
   a large support is first tried roughly, with that product in 16 bits and a quicker shortlist, and
   the frame starts again if it outgrows them.
2. Threshold. In the original metric, with R.T @ R the inverse Gram matrix of the support:

       weights                        w = R.T @ R @ atoms @ frame                           (4)
       cost of dropping atom i        w[i]**2 / (R.T @ R)[i, i]                             (5)

   The cheapest atoms are dropped, and the weights of the rest are refitted.

The first stage runs in float32 and the second in float64. Neither calls BLAS, so the code of a
frame does not depend on the frames around it.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from .jit import leaf, leaf_kernel, per_thread
from .linalg import argmax, four, row_products
from .pairs import add_products, member, pair, sum_value
from .shortlist import SIZE as _SHORTLIST
from .shortlist import keyed, list_largest, rank_places
from .simd import (
    VECTOR_BYTES,
    aligned_empty,
    aligned_zeros,
    count_bits,
    greater,
    lanes,
    largest,
    load,
    maximum,
    minimum,
    padded,
    padded_rows,
    prefetch,
    splat,
    store,
    total,
    where_above,
)
from .sketch import X86
from .tiles import tile

_STEP = 4  # Atoms added in one iteration.
# A large support has an atom more, and ends with a longer step that saves the costliest update.
_LARGE, _LAST_STEP = 48, 9
_PANEL = VECTOR_BYTES // 2  # Two vectors of float32.
# An atom with less than this share of its energy outside the support is, in float32, inside it.
_DEPENDENT = 1e-5
_SINGULAR = 1e-10  # The same in float64.
# 16 bits serve while the chosen atoms have this much outside the support, and their gains are this
# share of all gains so far. They save nothing on small supports.
_ROUGH_OUTSIDE, _ROUGH_GAIN, _ROUGH_SIZE = 1.5e-4, 1e-8, 24


class Tables(NamedTuple):
    """What the pursuit needs to know of a dictionary."""

    atoms: np.ndarray  # Unit rows.
    gram: np.ndarray  # Only the lower triangle, row after row.
    analysis: np.ndarray  # Maps a frame to its whitened correlations; stored in panels.
    whitened_gram: np.ndarray  # Scaled to a unit diagonal.


class Stop(NamedTuple):
    """When a support is complete."""

    size: int
    max_iter: int
    floor: float  # The least gain that counts.
    last_step: int


class Candidates(NamedTuple):
    """The terms of (1), for all atoms or for the shortlist."""

    correlations: np.ndarray
    outside: np.ndarray
    # Their coordinates in an orthonormal basis of the support. For all atoms it is stored in
    # panels, and in 16 bits a row holds two coordinates.
    basis: np.ndarray


class Shortlist(NamedTuple):
    """The atoms that may join in this iteration."""

    atoms: np.ndarray
    gains: np.ndarray  # Of all atoms.
    values: np.ndarray  # Keys while they are listed, and then their gains and a row of G.
    offsets: np.ndarray  # Of their columns in the flat basis of all atoms.
    pairs: np.ndarray  # Those columns, if they are in 16 bits.
    terms: Candidates


class Joining(NamedTuple):
    """The atoms that join in this iteration."""

    coordinates: np.ndarray  # ``basis[:, p]``.
    pairs: np.ndarray  # The same in 16 bits.
    scales: np.ndarray  # ``1 / sqrt(d[p])``.
    shares: np.ndarray  # ``c[p] / sqrt(d[p])``, the frame's coordinates.
    rows: np.ndarray  # Their rows (2), part way.


class Growth(NamedTuple):
    """The workspace of the first stage."""

    every: Candidates
    flat_basis: np.ndarray
    shortlist: Shortlist
    joining: Joining


class Refit(NamedTuple):
    """The workspace of the second stage."""

    root: np.ndarray  # R, and under it a row for each atom that is dropped.
    rows: np.ndarray  # Two of scratch.
    unsorted: np.ndarray


@per_thread
def _workspaces(width: int, room: int) -> tuple[Growth, Refit]:
    def floats(*shape: int) -> np.ndarray:
        return aligned_zeros(shape, np.float32)

    every = Candidates(floats(width), floats(width), floats(width // _PANEL * room, _PANEL))
    shortlist = Shortlist(
        atoms=np.zeros(width + _SHORTLIST, np.int64),
        gains=floats(width),
        values=floats(width + 4 * _SHORTLIST),
        offsets=np.zeros(_SHORTLIST, np.uint64),
        pairs=floats(room, _SHORTLIST),
        terms=Candidates(floats(_SHORTLIST), floats(_SHORTLIST), floats(2 * room, _SHORTLIST)),
    )
    joining = Joining(
        floats(_LAST_STEP, 2 * room),
        floats(_LAST_STEP, room),
        floats(_LAST_STEP),
        floats(_LAST_STEP),
        floats(_STEP, width),
    )
    refit = Refit(
        aligned_zeros((2 * room, room), np.float64),
        aligned_zeros((2, 2 * room), np.float64),
        np.empty(room, np.int32),
    )
    return Growth(every, every.basis.ravel(), shortlist, joining), refit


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

    width = padded(n_atoms)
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
    n_spare = max(min(n_nonzero - 1, 4), n_nonzero // 16) + (n_nonzero >= _LARGE)
    size = min(n_nonzero + n_spare, n_atoms, length)
    room = padded(size + _STEP)
    growth, refit = _workspaces(width, room)

    singles = np.zeros((-(-n_frames // 4) * 4, length), np.float32)
    singles[:n_frames] = frames
    correlations = aligned_empty((len(singles), width), np.float32)
    _correlate(singles, tables.analysis, correlations)

    supports, n_iter = np.full((n_frames, room), -1), np.empty(n_frames, np.int64)
    last_step = _LAST_STEP if size > n_nonzero >= _LARGE else _STEP
    stop = Stop(size, max_iter, max(0.01 * tol * tol, 1e-14), last_step)
    _grow(correlations, tables.whitened_gram, stop, growth, supports, n_iter)

    weights = np.zeros((n_frames, room))
    rows = frames if length == padded(length) else padded_rows(frames, np.float64)
    _threshold(rows, tables, n_nonzero, tol, refit, supports, weights)
    return supports, weights, n_iter


@leaf_kernel
def spread(
    supports: np.ndarray,
    weights: np.ndarray,
    lengths: np.ndarray,
    atom_lengths: np.ndarray,
    codes: np.ndarray,
) -> None:
    """Write the weights of unit frames on unit atoms into zeroed codes, at their own scale."""
    for f in range(len(weights)):
        for i in range(weights.shape[1]):
            if weights[f, i] != 0:
                codes[f, supports[f, i]] = weights[f, i] * lengths[f] / atom_lengths[supports[f, i]]


@leaf
def _four_rows(matrix: np.ndarray, i: int) -> Any:
    return matrix[i], matrix[i + 1], matrix[i + 2], matrix[i + 3]


@leaf
def _combine_pairs(factors: np.ndarray, rows: np.ndarray, first: int, n: int, room: int) -> Any:
    """Return what `tile` does, from `n` rows of pairs. The next panel starts after `room` rows."""
    a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = splat(rows, 0.0)
    for i in range(n):
        prefetch(rows, (first + room + i, 0))
        left, right = load(rows, (first + i, 0)), load(rows, (first + i, lanes(rows)))
        factor = splat(rows, factors[0, i])
        a0, a1 = add_products(a0, factor, left), add_products(a1, factor, right)
        factor = splat(rows, factors[1, i])
        b0, b1 = add_products(b0, factor, left), add_products(b1, factor, right)
        factor = splat(rows, factors[2, i])
        c0, c1 = add_products(c0, factor, left), add_products(c1, factor, right)
        factor = splat(rows, factors[3, i])
        d0, d1 = add_products(d0, factor, left), add_products(d1, factor, right)
    return (
        (sum_value(a0), sum_value(b0), sum_value(c0), sum_value(d0)),
        (sum_value(a1), sum_value(b1), sum_value(c1), sum_value(d1)),
    )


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


@leaf_kernel
def _correlate(frames: np.ndarray, panels: np.ndarray, correlations: np.ndarray) -> None:
    n_panels = correlations.shape[1] // _PANEL
    length = len(panels) // n_panels
    for panel in range(n_panels):
        for row in range(0, len(frames), 4):
            sums = tile(_four_rows(frames, row), panels, panel * length, (0, length), 0)
            for half in range(2):
                column = panel * _PANEL + half * lanes(panels)
                for i in range(4):
                    store(correlations, (row + i, column), sums[half][i])


@leaf_kernel
def _grow(
    correlations: np.ndarray,
    gram: np.ndarray,
    stop: Stop,
    work: Growth,
    supports: np.ndarray,
    n_iter: np.ndarray,
) -> None:
    """Choose the support of each frame."""
    every, shortlist, joining = work.every, work.shortlist, work.joining
    f, rough = 0, X86 and stop.size >= _ROUGH_SIZE
    while f < len(supports):
        for j in range(0, len(every.outside), lanes(gram)):
            store(every.correlations, j, load(correlations, (f, j)))
            store(every.outside, j, splat(gram, 1.0))
        explained, k, depth, outgrown = 0.0, 0, 0, False  # The basis has `depth` rows.
        n_iter[f] = 0
        while k < stop.size:
            best = _list_best(every, rough, stop.floor, shortlist)
            outgrown = rough and best < _ROUGH_GAIN * explained
            if outgrown or best <= stop.floor:
                break
            n_iter[f] += 1
            if n_iter[f] > stop.max_iter:
                break
            _gather_basis(work.flat_basis, joining.pairs.shape[1], depth, rough, shortlist)
            last = stop.size - k <= stop.last_step
            chosen = supports[f][k : stop.size if last else k + _STEP]
            n = _pick(gram, depth, rough, stop.floor, shortlist, joining, chosen)
            n = n if k + n == stop.size else min(n, _STEP)
            for i in range(n):
                explained += joining.shares[i] ** 2
                outgrown |= rough and joining.scales[i] ** 2 * _ROUGH_OUTSIDE > 1
            if outgrown:
                break
            k += n
            if k < stop.size:
                _update_all(gram, chosen[:n], depth, rough, joining, every)
            depth += n + n % 2 * rough  # A row of zeros completes a pair.
        supports[f, k] = -1
        f, rough = f + (not outgrown), not outgrown and X86 and stop.size >= _ROUGH_SIZE


@leaf
def _gains(terms: Candidates, j: int, rough: bool) -> Any:
    """(1) for a vector of atoms. Rounding must not favour those that are nearly spanned."""
    like, correlation, outside = terms.outside, load(terms.correlations, j), load(terms.outside, j)
    gain = correlation * correlation / (outside + splat(like, _ROUGH_OUTSIDE * rough))
    return where_above(outside, splat(like, _DEPENDENT), gain, splat(like, 0.0))


@leaf
def _list_best(every: Candidates, rough: bool, floor: float, shortlist: Shortlist) -> float:
    """List the best atoms with their terms, and return the largest gain. Both may be `rough`."""
    atoms, keys, count = shortlist.atoms, shortlist.values, _SHORTLIST
    best = splat(keys, 0.0)
    if rough:
        for lane in range(0, _SHORTLIST, lanes(keys)):
            first = second = splat(keys, -1.0)
            for j in range(lane, len(every.outside), _SHORTLIST):
                key = keyed(_gains(every, j, rough), j)
                first, second = maximum(first, key), maximum(second, minimum(first, key))
            store(keys, lane, first)
            store(keys, _SHORTLIST + lane, second)
            best = maximum(first, best)
        rank_places(keys, atoms)
    else:
        for j in range(0, len(every.outside), lanes(keys)):
            store(shortlist.gains, j, _gains(every, j, rough))
            best = maximum(load(shortlist.gains, j), best)
        if largest(best) <= floor:
            return 0.0
        count = list_largest(shortlist.gains, largest(best), floor, atoms, keys)
    for c in range(_SHORTLIST):
        atoms[c] = atoms[max(0, min(c, count - 1))]
        shortlist.terms.correlations[c] = every.correlations[np.uint64(atoms[c])]
        shortlist.terms.outside[c] = every.outside[np.uint64(atoms[c])] if c < count else 0.0
    return largest(best)


@leaf
def _gather_basis(basis: np.ndarray, room: int, k: int, rough: bool, shortlist: Shortlist) -> None:
    """Copy the listed atoms' first `k` coordinates out of the panels."""
    offsets, pairs, floats = shortlist.offsets, shortlist.pairs, shortlist.terms.basis
    for c in range(_SHORTLIST):
        offsets[c] = shortlist.atoms[c] // _PANEL * room * _PANEL + shortlist.atoms[c] % _PANEL
    out, n_rows = (pairs, k // 2) if rough else (floats, k)
    for c in range(0, _SHORTLIST, 4):
        o0, o1, o2, o3 = four(offsets, c, _SHORTLIST)
        for i in range(n_rows):
            row = np.uint64(i * _PANEL)
            out[i, c], out[i, c + 1] = basis[o0 + row], basis[o1 + row]
            out[i, c + 2], out[i, c + 3] = basis[o2 + row], basis[o3 + row]
    for i in range(n_rows if rough else 0):
        for c in range(0, _SHORTLIST, lanes(basis)):
            store(floats, (2 * i, c), member(load(pairs, (i, c)), 0))
            store(floats, (2 * i + 1, c), member(load(pairs, (i, c)), 1))


@leaf
def _pick(
    gram: np.ndarray,
    depth: int,
    rough: bool,
    floor: float,
    shortlist: Shortlist,
    joining: Joining,
    chosen: np.ndarray,
) -> int:
    """Fill `chosen` from the shortlist, by (1) to (3); return how many atoms were worth it."""
    terms, gains, gram_row = shortlist.terms, shortlist.values, shortlist.values[_SHORTLIST:]
    for n in range(len(chosen)):
        for c in range(0, _SHORTLIST, lanes(gram)):
            store(gains, c, _gains(terms, c, rough))
        pick, own, k = np.uint64(argmax(gains, _SHORTLIST)), joining.coordinates[n], depth + n
        if gains[pick] <= floor and n > 0:
            return n
        atom = chosen[n] = shortlist.atoms[pick]
        for c in range(_SHORTLIST):
            gram_row[c] = gram[np.uint64(atom), np.uint64(shortlist.atoms[c])]
        for i in range(k):
            own[i] = terms.basis[i, pick]
        for i in range(depth >> 1):
            joining.pairs[n, i] = shortlist.pairs[i, pick]
        scale = joining.scales[n] = np.float32(1) / np.sqrt(terms.outside[pick])
        share = joining.shares[n] = terms.correlations[pick] * scale
        for c in range(0, _SHORTLIST, lanes(gram)):
            row = (load(gram_row, c) - _combine_column(own, terms.basis, k, c)) * splat(gram, scale)
            store(terms.basis, (k, c), row)
            store(terms.outside, c, load(terms.outside, c) - row * row)
            store(terms.correlations, c, load(terms.correlations, c) - row * splat(gram, share))
        terms.outside[pick] = 0.0
    return len(chosen)


@leaf
def _update_all(
    gram: np.ndarray,
    chosen: np.ndarray,
    old: int,
    rough: bool,
    joining: Joining,
    every: Candidates,
) -> None:
    """Apply (2) and (3) to every atom, after `old` rows."""
    factors, (correlations, outside, basis) = joining.coordinates, every
    for b in range(len(chosen), _STEP):
        joining.scales[b] = joining.shares[b] = 0.0
        for i in range(old + _STEP):
            factors[b, i] = 0.0
    for i in range(len(chosen)):
        outside[chosen[i]] = 0.0
    j0, j1, j2, j3 = four(chosen, 0, len(chosen) - 1)
    ba, ca, da = factors[1, old], factors[2, old], factors[3, old]
    cb, db, dc = factors[2, old + 1], factors[3, old + 1], factors[3, old + 2]
    scales, shares = four(joining.scales, 0, 3), four(joining.shares, 0, 3)
    room, step, rows = joining.pairs.shape[1], lanes(basis), joining.rows

    # Take off the earlier atoms. This is a loop of its own, so that nothing in it waits for long.
    for panel in range(len(outside) // _PANEL):
        if rough:
            sums = _combine_pairs(joining.pairs, basis, panel * room, old // 2, room)
        else:
            sums = tile(_four_rows(factors, 0), basis, panel * room, (0, old), 0)
        for half in range(2):
            j, (a, b, c, d) = panel * _PANEL + half * step, sums[0] if half == 0 else sums[1]
            store(rows, (0, j), load(gram, (j0, j)) - a)
            store(rows, (1, j), load(gram, (j1, j)) - b)
            store(rows, (2, j), load(gram, (j2, j)) - c)
            store(rows, (3, j), load(gram, (j3, j)) - d)

    # Take the new atoms off each other.
    for j in range(0, len(outside), step):
        a = load(rows, (0, j)) * splat(basis, scales[0])
        b = (load(rows, (1, j)) - a * splat(basis, ba)) * splat(basis, scales[1])
        c = load(rows, (2, j)) - a * splat(basis, ca) - b * splat(basis, cb)
        c *= splat(basis, scales[2])
        d = load(rows, (3, j)) - a * splat(basis, da) - b * splat(basis, db) - c * splat(basis, dc)
        d *= splat(basis, scales[3])
        first, lane = j // _PANEL * room, j % _PANEL
        if rough:
            store(basis, (first + old // 2, lane), pair(a, b))
            store(basis, (first + old // 2 + 1, lane), pair(c, d))
        else:
            store(basis, (first + old, lane), a)
            store(basis, (first + old + 1, lane), b)
            store(basis, (first + old + 2, lane), c)
            store(basis, (first + old + 3, lane), d)
        energy = load(outside, j) - a * a - b * b - c * c - d * d
        left = load(correlations, j) - a * splat(basis, shares[0]) - b * splat(basis, shares[1])
        left = left - c * splat(basis, shares[2]) - d * splat(basis, shares[3])
        store(outside, j, energy)
        store(correlations, j, left)


@leaf
def _invert(gram: np.ndarray, support: np.ndarray, k: int, root: np.ndarray) -> None:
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
        for column in range(0, k, 2 * lanes(root)):
            top = column if column + 2 * lanes(root) <= first else 0  # Zeros lie above it.
            sums = tile(_four_rows(root.T, first), root, 0, (top, first), column)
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
    """Write the least-squares weights (4) of the frame on the first `k` atoms of `support`."""
    correlations, coordinates = scratch[0], scratch[1]
    row_products(atoms, support, k, frame, correlations)
    for j in range(k, root.shape[1]):
        correlations[j] = 0.0
    for i in range(k):
        products = splat(root, 0.0)
        for j in range(0, i + 1, lanes(root)):
            products += load(root, (i, j)) * load(correlations, j)
        coordinates[i] = total(products)
    for j in range(0, k, lanes(root)):
        store(weights, j, _combine_column(coordinates[j:], root[j:], k - j, j))


@leaf
def _drop(
    root: np.ndarray, k: int, n_nonzero: int, tol: float, weights: np.ndarray, scratch: np.ndarray
) -> None:
    """Zero the cheapest weight and refit, until few enough are left and each is worth `tol`.

    Dropping an atom adds (5) to the error. It takes one outer product off the inverse Gram matrix,
    which becomes a further row of `root`.
    """
    diagonal, factors = scratch[0], scratch[1]
    for j in range(0, k, lanes(root)):
        squares = splat(root, 0.0)
        for i in range(j, k):
            squares += load(root, (i, j)) * load(root, (i, j))
        store(diagonal, j, squares)

    for n_rows in range(k, 2 * k):
        n_kept, zero = 0, splat(root, 0.0)
        for j in range(0, k, lanes(root)):  # The costs, negated.
            weight, size = load(weights, j), load(diagonal, j)
            n_kept += count_bits(greater(size, zero))
            store(
                factors,
                j,
                where_above(size, zero, zero - weight * weight / size, splat(root, -np.inf)),
            )
        drop = argmax(factors, k)
        if n_kept <= n_nonzero and -factors[drop] > tol * tol:
            break
        for i in range(drop, n_rows):
            factors[i] = root[i, drop] if i < k else -root[i, drop]
        scale = 1 / np.sqrt(diagonal[drop])
        for j in range(0, k, lanes(root)):
            top = max(j, drop)  # Zeros lie above it.
            row = _combine_column(factors[top:], root[top:], n_rows - top, j)
            store(root, (n_rows, j), row * splat(root, scale))
        shift = weights[drop] * scale
        diagonal[drop] = 0.0
        for i in range(k):
            weights[i] -= shift * root[n_rows, i]
            diagonal[i] -= root[n_rows, i] * root[n_rows, i]
    for i in range(k):
        if diagonal[i] <= 0:
            weights[i] = 0.0


@leaf_kernel
def _threshold(
    frames: np.ndarray,
    tables: Tables,
    n_nonzero: int,
    tol: float,
    work: Refit,
    supports: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Fit weights on each support, and zero all but `n_nonzero` of them."""
    root, scratch, unsorted = work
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
        _invert(tables.gram, support, k, root)
        _fit(frames[f], tables.atoms, support, k, root, weights[f], scratch)
        _drop(root, k, n_nonzero, tol, weights[f], scratch)
