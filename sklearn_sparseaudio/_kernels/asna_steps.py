"""The steps of ASNA on one frame. The equations are those of `asna_loop`."""

import math

import numpy as np

from .asna_state import (
    DUAL,
    ESTIMATED,
    FLOOR,
    INVERSE,
    MISFIT,
    MODEL,
    ROOT,
    Scratch,
    Slot,
    Workspace,
)
from .asna_tables import TAIL, Tables, sum_from
from .jit import leaf
from .linalg import argmax, combine_rows, cut_for, list_from, row_products, whole_vectors
from .loops import rolled
from .simd import (
    count_bits,
    epsilon,
    greater,
    lanes,
    largest,
    load,
    maximum,
    minimum,
    splat,
    square_root,
    store,
    tiniest,
    total,
    where_above,
)
from .sketch import (
    LEVELS,
    extend_gram,
    product_error,
    products,
    round_row,
    round_start,
    round_weights,
    weigh_row,
)

MAX_CUTS = 20
STALE = -np.inf  # In place of a gap.
_FIRST_ATOMS = 8
_ROUGH_SQUARE = 400  # Rounding is at most a twentieth of the entries of a Hessian's factor.
_REFRESH_DRIFT = 1.25  # The Hessian is reused until some bin's curvature changes by this factor.


@leaf
def first_width(tables: Tables, y: np.ndarray) -> int:
    """Return the number of bins on which to start a frame."""
    return tables.head if sum_from(tables.head, y) <= TAIL else len(y)


@leaf
def rank_atoms(tables: Tables, frames: np.ndarray, work: Workspace) -> None:
    """Estimate the likelihood ``y @ log(atom)`` of each frame under each atom, up to a constant."""
    n_atoms, width = tables.atoms.shape
    for f in range(len(frames)):
        round_start(frames[f][: first_width(tables, frames[f])], work.queries, f, work.ends)
    products(work.queries, len(frames), tables.logs, 0, n_atoms, width, work.likelihoods, work.ends)


@leaf
def start(tables: Tables, y: np.ndarray, likelihood: np.ndarray, slot: Slot) -> None:
    """Fill a slot from the atoms under each of which the frame is likeliest."""
    atoms, members, x = tables.atoms, slot.members, slot.x
    likelihood = likelihood[: whole_vectors(len(atoms), likelihood)]
    for k in rolled(len(atoms), len(likelihood), 1):
        likelihood[k] = -np.inf
    n, best = min(_FIRST_ATOMS, len(atoms)), likelihood[argmax(likelihood, len(likelihood))]
    for j in rolled(0, n, 1):
        k = members[j] = argmax(likelihood, len(likelihood))
        x[j] = math.exp(max(5 * (likelihood[k] - best), -7.0))
        likelihood[k] = -np.inf

    mass, sample = 0.0, len(y) // 8
    for j in rolled(0, n, 1):
        mass += x[j]
        atom = atoms[members[j]]
        if abs(atom[sample] - y[sample]) <= 1e-3 * y[sample]:
            distance = y.dtype.type(0)
            for b in range(len(y)):
                distance += abs(atom[b] - y[b])
            if distance < 4 * epsilon(y):  # The frame is this atom.
                members[0], x[0], n, mass = members[j], 1.0, 1, 1.0
                break
    for j in rolled(0, n, 1):
        x[j] /= mass
    slot.progress.count, slot.progress.known, slot.progress.damping = n, 0, 0
    slot.progress.width, slot.progress.moved = 0, 0.0


@leaf
def widen(tables: Tables, y: np.ndarray, width: int, slot: Slot) -> None:
    """Bring more bins into use. Estimates of the pulls stay valid, with a larger error."""
    bins, first, eps, tiny = slot.bins, slot.progress.width, epsilon(y), 10 * tiniest(y)
    combine_rows(tables.atoms, slot.members, slot.x, slot.progress.count, first, width, bins[MODEL])
    zero, one = splat(y, 0.0), splat(y, 1.0)
    moved = zero
    for b in rolled(first, width, lanes(y)):
        # The model gets a floor, so that the ratio is finite where these atoms are zero. At the
        # optimum ``v >= y * cover``, which leaves the floor below the rounding error.
        frame = load(y, b)
        floor = frame * load(tables.cover, b) * splat(y, eps / 100) + splat(y, tiny)
        model = load(bins, (MODEL, b)) + floor
        dual, inverse = where_above(frame, zero, one, zero), one / model
        misfit = (frame - model) * inverse
        change = misfit * load(tables.balance, b)
        moved += change * change
        store(bins, (FLOOR, b), floor)
        store(bins, (MODEL, b), model)
        store(bins, (INVERSE, b), inverse)
        store(bins, (MISFIT, b), misfit)
        store(bins, (ESTIMATED, b), zero)
        store(bins, (DUAL, b), dual)
        store(bins, (ROOT, b), square_root(dual * inverse))
    slot.progress.width = width
    slot.progress.moved += 1.001 * LEVELS * math.sqrt(total(moved))


@leaf
def query(slots: Slot, s: int, balance: np.ndarray, work: Workspace) -> None:
    """Put a slot's misfit in line for new estimates."""
    progress, bins = slots.progress[s], slots.bins[s]
    row = work.scratch.spectrum[: progress.width]
    for b in rolled(0, len(row), lanes(row)):
        misfit = load(bins, (MISFIT, b))
        store(bins, (ESTIMATED, b), misfit)
        store(row, b, misfit * load(balance, b))
    round_start(row, work.queries, s, work.ends)
    length = LEVELS * work.queries.steps[s]
    progress.rounding, progress.moved = LEVELS * product_error(work.queries) * length, 0.0


@leaf
def measure_pulls(tables: Tables, slot: Slot, scratch: Scratch, fresh: bool, tol: float) -> float:
    """Compute (2) where it matters, and admit the atoms that pull hardest to the working set.

    Returns the gap (3), or `STALE` if new estimates would be cheaper than the exact pulls.
    """
    n, listed, pulls = slot.progress.count, scratch.listed, scratch.pulls
    bounds = scratch.bounds[: whole_vectors(len(tables.atoms), pulls)]
    room = min(8 + n // 4 + len(tables.atoms) // 256, len(slot.members) - n)
    slack = slot.progress.rounding + slot.progress.moved
    width = slot.progress.width
    penalty = tables.penalty if width == len(tables.cover) else tables.head_penalty
    n_listed, strongest = _bound_pulls(tables, slot, penalty, slack, bounds)
    if not fresh and n_listed > len(tables.atoms) // 8 + 4:
        return STALE
    best = argmax(bounds, len(bounds))
    # If one atom pulls far more than the estimates can be out, they are good enough for this step.
    trusted = fresh and bounds[best] - 4 * slack * tables.balanced.steps[best] > tol
    if trusted:
        strongest = bounds[best]
        cut = cut_for(room, bounds, strongest) if n_listed > 64 else 0.0
        n_listed = list_from(cut, bounds, listed[n:], pulls[n:])
        n_listed = _strongest_first(listed[n:], pulls[n:], n_listed, room, 0.0)
    else:
        list_from(0.0, bounds, listed[n:], pulls[n:])

    mass = 0.0
    for j in rolled(0, n, 1):
        listed[j] = slot.members[j]
        mass += slot.x[j]
    if trusted:
        for j in rolled(0, n + n_listed, 1):
            pulls[j] = slot.estimates[listed[j]]
    else:
        row_products(tables.atoms, listed, n + n_listed, slot.bins[MISFIT][:width], pulls)
    doubt = slack if trusted else 0.0
    for j in rolled(0, n + n_listed, 1):
        pulls[j] -= penalty[listed[j]]
        strongest = max(pulls[j] + doubt * tables.balanced.steps[listed[j]], strongest)

    slot.progress.count += _strongest_first(listed[n:], pulls[n:], n_listed, room, tol / 2)
    for j in rolled(n, slot.progress.count, 1):
        slot.members[j], slot.x[j] = listed[j], 0.0
    return mass - 1.0 + math.log(1.0 + strongest) if strongest > -1 else np.inf


@leaf
def _bound_pulls(
    tables: Tables, slot: Slot, penalty: np.ndarray, slack: float, bounds: np.ndarray
) -> tuple[int, float]:
    """Bound the pulls outside the working set: ``estimate + slack * step - penalty``.

    Returns how many atoms may pull, and a bound on the pull of the others.
    """
    for k in range(0, len(bounds), lanes(bounds)):
        error = splat(bounds, slack) * load(tables.balanced.steps, k)
        store(bounds, k, load(slot.estimates, k) + error - load(penalty, k))
    for k in rolled(len(tables.atoms), len(bounds), 1):
        bounds[k] = -1.0
    for j in rolled(0, slot.progress.count, 1):
        bounds[slot.members[j]] = -1.0
    zero, rest, n_doubtful = splat(bounds, 0.0), splat(bounds, -1.0), len(bounds)
    for k in range(0, len(bounds), lanes(bounds)):
        bound = load(bounds, k)
        n_doubtful -= count_bits(greater(zero, bound))  # NaN is in doubt.
        rest = maximum(where_above(zero, bound, bound, splat(bounds, -1.0)), rest)
    return n_doubtful, largest(rest)


@leaf
def _strongest_first(
    listed: np.ndarray, pulls: np.ndarray, n: int, room: int, threshold: float
) -> int:
    """Move up to `room` atoms that pull more than `threshold` to the front; return their number."""
    count = 0
    if n <= room:
        for j in rolled(0, n, 1):
            listed[count], pulls[count] = listed[j], pulls[j]
            count += pulls[j] > threshold
        return count
    for j in rolled(n, n + lanes(pulls), 1):
        pulls[j] = -np.inf
    while count < room:
        j = count + argmax(pulls[count:], n - count)
        if not pulls[j] > threshold:
            break
        listed[count], listed[j] = listed[j], listed[count]
        pulls[count], pulls[j] = pulls[j], pulls[count]
        count += 1
    return count


@leaf
def extend_hessian(tables: Tables, slot: Slot, work: Workspace, rough: bool) -> None:
    """Extend (4) to the whole working set, as the Gram matrix of ``atoms * sqrt(dual / v)``.

    If `rough`, those rows come from the sketch of the atoms, unless too few bits are left of them.
    """
    known, n, factor = slot.progress.known, slot.progress.count, work.factor
    if known == n:
        return
    if known == 0:
        slot.progress.summed = slot.progress.width
    row, root = work.scratch.spectrum[: slot.progress.summed], slot.bins[ROOT]
    peak = splat(row, epsilon(row))
    for b in rolled(0, len(row), lanes(row)):
        store(row, b, load(root, b) * load(tables.balance, b))
        peak = maximum(load(row, b), peak)
    round_weights(row, largest(peak), work.weights)
    for j in rolled(0, n, 1):
        k = slot.members[j]
        if (
            not rough
            or weigh_row(tables.balanced, k, work.weights, factor, j, len(row)) < _ROUGH_SQUARE
        ):
            for b in rolled(0, len(row), lanes(row)):
                store(row, b, load(tables.atoms, (k, b)) * load(root, b))
            round_row(row, factor, j)
    extend_gram(factor, known, n, len(row), slot.hessian)
    for j in rolled(known, n, 1):  # An atom of the start may share no bin with the frame.
        slot.hessian[j, j] = max(slot.hessian[j, j], 1e-10)
    slot.progress.known = n


@leaf
def search_line(atoms: np.ndarray, y: np.ndarray, slot: Slot, scratch: Scratch) -> int:
    """Move `x` towards the target, and return how often the step was cut until (1) fell.

    The new model is left in the scratch spectrum.
    """
    n, x, bins = slot.progress.count, slot.x, slot.bins
    target, used, nonzero, trial = scratch.target, scratch.listed, scratch.pulls, scratch.spectrum
    for n_cuts in range(MAX_CUTS):
        count, cost = 0, 0.0
        for j in rolled(0, n, 1):
            used[count], nonzero[count] = slot.members[j], target[j]
            count += target[j] > 0
            cost += target[j] - x[j]
        combine_rows(atoms, used, nonzero, count, 0, len(y), trial)

        # log(1 + u) >= u - u**2 / (2 + u + min(u, 0)), which is tight to the third order and
        # bounds the change in the objective without a logarithm.
        linear = quadratic = splat(y, 0.0)
        for b in rolled(0, len(y), lanes(y)):
            old, new = load(bins, (MODEL, b)), load(trial, b) + load(bins, (FLOOR, b))
            store(trial, b, new)
            change = load(y, b) * load(bins, (INVERSE, b)) * (new - old)
            linear += change
            quadratic += change * ((new - old) / (new + minimum(old, new)))
        gain = total(linear) - total(quadratic)
        if not abs(total(linear)) < 4:  # A bin grows many times over, and the two sums cancel.
            gain = 0.0
            for b in range(len(y)):
                gain += y[b] * (math.log(trial[b]) - math.log(bins[MODEL, b]))

        if cost - gain <= 3 * epsilon(y):
            for j in rolled(0, n, 1):
                x[j] = target[j]
            return n_cuts
        shrink = 1.0 / (2 << n_cuts)  # Ever faster: a weight may be out by many decades.
        for j in rolled(0, n, 1):
            target[j] = x[j] + shrink * (target[j] - x[j])
    return MAX_CUTS


@leaf
def advance(y: np.ndarray, trial: np.ndarray, balance: np.ndarray, slot: Slot) -> bool:
    """Accept the trial model, put its curvature in its place, and return whether that drifted."""
    bins, one, limit = slot.bins, splat(y, 1.0), splat(y, _REFRESH_DRIFT)
    excess = moved = splat(y, 0.0)
    for b in rolled(0, len(y), lanes(y)):
        frame, old, new = load(y, b), load(bins, (MODEL, b)), load(trial, b)
        dual, inverse = load(bins, (DUAL, b)), one / new
        # Newton's step on ``dual * v = y``, kept from understating the curvature by far.
        lowest = splat(y, 0.1) * minimum(maximum(dual, one), frame * inverse)
        dual = maximum((frame - dual * (new - old)) * load(bins, (INVERSE, b)), lowest)
        curvature, in_use = dual * inverse, load(bins, (ROOT, b)) * load(bins, (ROOT, b))
        excess = maximum(maximum(curvature - limit * in_use, in_use - limit * curvature), excess)
        store(bins, (MODEL, b), new)
        store(bins, (INVERSE, b), inverse)
        misfit = (frame - new) * inverse
        change = (misfit - load(bins, (ESTIMATED, b))) * load(balance, b)
        moved += change * change
        store(bins, (MISFIT, b), misfit)
        store(bins, (DUAL, b), dual)
        store(trial, b, curvature)
    slot.progress.moved = 1.001 * LEVELS * math.sqrt(total(moved))
    return largest(excess) > 0


@leaf
def forget_hessian(slot: Slot, curvature: np.ndarray) -> None:
    """Have the next Hessian built on this curvature. Only now can unused atoms leave the set."""
    for b in rolled(0, len(curvature), lanes(curvature)):
        store(slot.bins, (ROOT, b), square_root(load(curvature, b)))
    kept = 0
    for j in rolled(0, slot.progress.count, 1):
        slot.members[kept], slot.x[kept] = slot.members[j], slot.x[j]
        kept += slot.x[j] > 0
    slot.progress.count, slot.progress.known = kept, 0
