"""Coding frames with ASNA: their scale, and the choice of precision. `asna_loop` has the method."""

from typing import NamedTuple

import numpy as np

from .asna_limits import LEAST_COVER, LIMITS
from .asna_loop import CONVERGED, STATUS, UNFINISHED, Block, Stop, solve_block
from .asna_state import workspace
from .asna_tables import Tables, measure_atoms, stack_tables
from .entry import call_fixed
from .jit import kernel, plain
from .simd import padded

# float32 is twice as fast. Its rounding moves the gap by about 1e-7, so it aims for less than tol
# by a margin. Frames that it cannot finish, or whose range it cannot hold, go on to float64.
_FLOAT32_MIN_TOL, _FLOAT32_MARGIN, _FLOAT32_MAX_ITER = 1e-6, 5e-7, 60
_FAINTEST: dict[type, float] = {np.float32: 1e-27, np.float64: 0.0}
_NO_LIMITS = np.empty(0, LIMITS)


class Pairs(NamedTuple):
    """Which frames to code on which dictionaries. Those of one dictionary are quickest in a run."""

    rows: np.ndarray
    dictionaries: np.ndarray
    limits: np.ndarray = _NO_LIMITS  # None at all, or `LIMITS` for each pair, which are written to.


class Solver:
    """Codes non-negative frames on a non-negative dictionary, or on those between `edges`."""

    def __init__(
        self, atoms: np.ndarray, alpha: float, edges: tuple[int, ...] | None = None
    ) -> None:
        self._atoms, self._alpha = plain(atoms), float(alpha)
        self._edges = np.array([0, len(atoms)] if edges is None else edges, np.int64)
        self._most_atoms = int(np.diff(self._edges).max())
        self._room = padded(self._most_atoms)
        self._per_cost = np.empty(len(atoms))
        self._cover = np.zeros((len(self._edges) - 1, atoms.shape[1]))
        measure_atoms(self._atoms, self._edges, self._alpha, self._per_cost, self._cover)
        self._provable = (self._cover.min(axis=1) > LEAST_COVER) & (alpha == 0)
        self._tables: dict[type, Tables] = {}

    def solve(
        self,
        frames: np.ndarray,
        tol: float,
        max_iter: int,
        pairs: Pairs | None = None,
        *,
        certify: bool = True,
        kl: bool = False,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the code of each frame or pair, its iterations and its outcome.

        Without `certify`, frames that take all of `max_iter` count as `UNFINISHED`. A pair stops as
        `SETTLED` once any code that meets `tol` is sure to meet its limits, which are on the
        divergence if `kl` and otherwise on the squared error.
        """
        if pairs is None:
            pairs = Pairs(np.arange(len(frames)), np.zeros(len(frames), np.int64))
        if tol < _FLOAT32_MIN_TOL:
            stop = Stop(float(tol), int(max_iter), certify, kl)
            return self._solve_in(np.float64, frames, pairs, stop)
        stop = Stop(
            float(tol) - _FLOAT32_MARGIN, min(int(max_iter), _FLOAT32_MAX_ITER), certify, kl
        )
        codes, n_iter, outcomes = self._solve_in(np.float32, frames, pairs, stop)
        if np.count_nonzero(outcomes) == len(codes):  # None is `UNFINISHED`.
            return codes, n_iter, outcomes
        if (again := (outcomes == UNFINISHED) & (n_iter < max_iter)).any():
            # The margin stays, as codes may still be rounded to float32 on the way out.
            stop = stop._replace(max_iter=int(max_iter))
            rest = Pairs(pairs.rows[again], pairs.dictionaries[again])
            results = self._solve_in(np.float64, frames, rest, stop)
            codes[again], n_iter[again], outcomes[again] = results
        return codes, n_iter, outcomes

    def _tables_in(self, dtype: type) -> Tables:
        if dtype not in self._tables:
            self._tables[dtype] = stack_tables(
                self._atoms, self._edges, self._alpha, self._per_cost, self._cover, dtype
            )
        return self._tables[dtype]

    def _solve_in(
        self, dtype: type, frames: np.ndarray, pairs: Pairs, stop: Stop
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        tables, (rows, chosen, limits) = self._tables_in(dtype), pairs
        n, n_atoms = len(rows), self._most_atoms
        status = np.zeros(n, STATUS)
        weights: np.ndarray = np.zeros((n, n_atoms), dtype)
        # The proof about a divergence takes its logarithms in float32.
        if len(limits) and (dtype is np.float32 or not stop.kl):
            status["limited"] = self._provable[chosen]
        scaled = _normalize(
            plain(frames), rows, chosen, self._cover, _FAINTEST[dtype], tables.atoms, status
        )
        block = Block(scaled, status, limits, weights)
        work = workspace(self._room, scaled.shape[1], dtype)
        call_fixed(solve_block, dtype, tables, self._edges, block, stop, work)
        codes = weights if frames.dtype == dtype else np.zeros(weights.shape, frames.dtype)
        _restore_scale(weights, status, self._edges, self._per_cost, codes)
        return codes, status["n_iter"], status["outcome"]


@kernel
def _normalize(
    frames: np.ndarray,
    rows: np.ndarray,
    chosen: np.ndarray,
    covers: np.ndarray,
    faintest: float,
    like: np.ndarray,
    status: np.ndarray,
) -> np.ndarray:
    """Scale frames to sum to 1 over the bins that some atom covers, and drop the other bins."""
    n_bins, scaled = frames.shape[1], np.empty((len(rows), like.shape[1]), like.dtype)
    for f in range(len(rows)):
        frame, cover, out, own = frames[rows[f]], covers[chosen[f]], scaled[f], status[f]
        mass = 0.0
        for b in range(n_bins):
            value = frame[b]
            mass += value if cover[b] > 0 else 0.0
        scale = 1.0 / mass if mass > 0 else 0.0
        n_faint = 0
        for b in range(n_bins):
            value = frame[b] * scale
            value = value if cover[b] > 0 else 0.0
            out[b] = value
            n_faint += (value > 0) & (value * cover[b] < faintest)
        for b in range(n_bins, len(out)):
            out[b] = 0.0
        own.dictionary, own.mass, own.skipped = chosen[f], mass, mass == 0 or n_faint > 0
        own.outcome = CONVERGED if mass == 0 else UNFINISHED
        own.limited &= mass > 1e-30  # Proofs do not allow for codes that underflow.
    return scaled


@kernel
def _restore_scale(
    weights: np.ndarray,
    status: np.ndarray,
    edges: np.ndarray,
    per_cost: np.ndarray,
    out: np.ndarray,
) -> None:
    for f in range(len(weights)):
        d, mass = status[f].dictionary, status[f].mass
        own = per_cost[edges[d] : edges[d + 1]]
        for k in range(len(own)):
            out[f, k] = weights[f, k] * own[k] * mass
