"""Running sums over the codes of a clip."""

import numpy as np

from .jit import brief_kernel, kernel, leaf
from .simd import lanes, load, maximum, splat, store, total

N_LAGS = 64
_LAG_EDGES = (1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 36, 48, N_LAGS)
N_RHYTHMS = len(_LAG_EDGES) - 1
MEAN, DEVIATION, MAXIMUM, RHYTHM = range(4)


@kernel
def accumulate(
    codes: np.ndarray, bounds: np.ndarray, weights: np.ndarray, moments: np.ndarray, net: np.ndarray
) -> float:
    """Average times x positions x atoms within the regions that `bounds` marks off.

    `moments` is 3 x regions x 2 x atoms: it gathers the sum, the sum of squares and the maximum of
    the mean positive and the mean negative code. Each time counts in the sums by its weight, and is
    scaled for the maximum by the root of that. `net` is regions x times x atoms, and receives the
    mean code, scaled likewise if the weight is not 0. Returns the sum of the weights.
    """
    n_times, _, n_atoms = codes.shape
    signs = np.empty(moments.shape[1:], codes.dtype)
    activity, flat = signs.reshape(-1), moments.reshape(3, -1)
    sums, squares, peaks, count = flat[0], flat[1], flat[2], 0.0
    for t in range(n_times):
        weight, root = weights[t], np.sqrt(weights[t])
        count += weight
        gain = codes.dtype.type(root if weight else 1)
        for r in range(len(bounds) - 1):
            _mean_signs(codes, t, bounds[r], bounds[r + 1], signs, r)
            for k in range(n_atoms):
                net[r, t, k] = (signs[r, 0, k] - signs[r, 1, k]) * gain
        for i in range(len(activity)):
            sums[i] += weight * activity[i]
            squares[i] += weight * activity[i] * activity[i]
            peaks[i] = max(peaks[i], root * activity[i])
    return count


@leaf
def _mean_signs(
    codes: np.ndarray, t: int, first: int, stop: int, signs: np.ndarray, region: int
) -> None:
    """Set ``signs[region]`` to the mean positive and negative parts of ``codes[t, first:stop]``."""
    n_atoms, share = codes.shape[2], 1 / (stop - first)
    whole, zero = n_atoms - n_atoms % lanes(codes), splat(codes, 0)
    for k in range(0, whole, lanes(codes)):
        above = below = zero
        for position in range(first, stop):
            code = load(codes, (t, position, k))
            above, below = above + maximum(code, zero), below + maximum(zero - code, zero)
        store(signs, (region, 0, k), above * splat(codes, share))
        store(signs, (region, 1, k), below * splat(codes, share))
    for k in range(whole, n_atoms):
        signs[region, 0, k] = signs[region, 1, k] = 0
        for position in range(first, stop):
            value = codes[t, position, k]
            signs[region, int(value < 0), k] += abs(value) * share


@brief_kernel
def summarize(
    moments: np.ndarray, counts: np.ndarray, products: np.ndarray, kinds: np.ndarray, n_signs: int
) -> np.ndarray:
    """Return rows x features, from each row's results of `accumulate` and `add_autocorrelation`.

    The moments become roots, which even out the spread of units that are often and seldom active.
    """
    n_rows, _, n_regions, _, n_atoms = moments.shape
    size = 0
    for kind in kinds:
        size += n_regions * (N_RHYTHMS if kind == RHYTHM else n_signs * n_atoms)
    out = np.zeros((n_rows, size), np.float32)
    for row in range(n_rows):
        rest, share = out[row], 1 / counts[row] if counts[row] else 0.0
        for kind in kinds:
            for r in range(n_regions):
                if kind == RHYTHM:
                    _peak_correlations(products[row, r], rest)
                    rest = rest[N_RHYTHMS:]
                    continue
                for sign in range(n_signs):
                    sums, values = moments[row, MEAN, r, sign], moments[row, kind, r, sign]
                    factor = 1.0 if kind == MAXIMUM else share
                    if kind == DEVIATION:
                        for k in range(n_atoms):
                            variance = max(values[k] * share - (sums[k] * share) ** 2, 0.0)
                            rest[k] = np.sqrt(np.sqrt(np.float32(variance)))
                    else:
                        for k in range(n_atoms):
                            rest[k] = np.sqrt(np.float32(values[k] * factor))
                    rest = rest[n_atoms:]
    return out


@leaf
def _peak_correlations(products: np.ndarray, out: np.ndarray) -> None:
    """From inner products at each lag to the highest correlation in each range of lags."""
    for i in range(N_RHYTHMS if products[0] > 0 else 0):
        peak = products[_LAG_EDGES[i]]
        for lag in range(_LAG_EDGES[i] + 1, _LAG_EDGES[i + 1]):
            peak = max(peak, products[lag])
        out[i] = peak / products[0]


@kernel
def add_autocorrelation(net: np.ndarray, sign: float, out: np.ndarray) -> None:
    """From regions x times x atoms, add to regions x lags the inner products of the changes."""
    n_regions, n_times, n_atoms = net.shape
    length = max(0, n_times - 1) * n_atoms
    changes = np.zeros(length + 7 * n_atoms + lanes(net), net.dtype)
    for r in range(n_regions):
        earlier = net[r].reshape(-1)
        later = earlier[n_atoms:]
        for i in range(length):
            changes[i] = later[i] - earlier[i]
        for lag in range(0, min(N_LAGS, n_times - 1), 8):  # Eight sums share each load.
            a = b = c = d = e = f = g = h = splat(net, 0)
            for i in range(0, length - lag * n_atoms, lanes(net)):
                now, at = load(changes, i), i + lag * n_atoms
                a += now * load(changes, at)
                b += now * load(changes, at + n_atoms)
                c += now * load(changes, at + 2 * n_atoms)
                d += now * load(changes, at + 3 * n_atoms)
                e += now * load(changes, at + 4 * n_atoms)
                f += now * load(changes, at + 5 * n_atoms)
                g += now * load(changes, at + 6 * n_atoms)
                h += now * load(changes, at + 7 * n_atoms)
            for k, sums in enumerate((a, b, c, d, e, f, g, h)):
                out[r, lag + k] += sign * total(sums)


@brief_kernel
def time_weights(amplitudes: np.ndarray, power: float) -> tuple[np.ndarray, int, int]:
    """Return how much each time counts, and the first and the stop of the times that do.

    The loudest has a weight of 1, and silence one of 0, unless there is nothing else: a click can
    fall outside all patches of one scale.
    """
    weights, first, stop, peak = np.zeros(len(amplitudes)), len(amplitudes), 0, amplitudes.max()
    for t in range(len(amplitudes)):
        if amplitudes[t] > 0 or peak == 0:
            weights[t] = (amplitudes[t] / peak) ** power if peak else 1.0
            first, stop = min(first, t), t + 1
    return weights, first, stop
