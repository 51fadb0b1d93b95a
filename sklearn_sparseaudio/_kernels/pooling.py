"""Running sums over the codes of a clip."""

import numpy as np

from .jit import brief_kernel, kernel, leaf
from .loops import rolled
from .simd import lanes, load, maximum, minimum, splat, store, total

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
    signs = np.empty(moments.shape[1:], codes.dtype)
    activity, flat = signs.reshape(-1), moments.reshape(3, -1)
    sums, squares, peaks, count = flat[0], flat[1], flat[2], 0.0
    for t in range(len(codes)):
        weight, root = weights[t], np.sqrt(weights[t])
        count += weight
        for r in range(len(bounds) - 1):
            region = codes[t, bounds[r] : bounds[r + 1]]
            _mean_signs(region, root if weight else 1.0, signs[r, 0], signs[r, 1], net[r, t])
        for i in range(len(activity)):
            value = activity[i]
            sums[i] += weight * value
            squares[i] += weight * value * value
            peaks[i] = max(peaks[i], root * value)
    return count


@leaf
def _mean_signs(
    codes: np.ndarray, gain: float, positive: np.ndarray, negative: np.ndarray, net: np.ndarray
) -> None:
    """Average the two parts of positions x atoms, and scale their difference by `gain`."""
    (n_positions, n_atoms), zero = codes.shape, splat(codes, 0)
    whole, share = n_atoms - n_atoms % lanes(codes), 1 / n_positions
    for k in rolled(0, whole, lanes(codes)):
        above = below = zero
        for position in rolled(0, n_positions, 1):
            code = load(codes, (position, k))
            above, below = above + maximum(code, zero), below - minimum(code, zero)
        above, below = above * splat(codes, share), below * splat(codes, share)
        store(positive, k, above)
        store(negative, k, below)
        store(net, k, (above - below) * splat(codes, gain))
    for k in rolled(whole, n_atoms, 1):
        positive[k] = negative[k] = 0
        for position in rolled(0, n_positions, 1):
            positive[k] += max(codes[position, k], 0) * share
            negative[k] -= min(codes[position, k], 0) * share
        net[k] = (positive[k] - negative[k]) * gain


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
