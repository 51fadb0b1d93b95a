"""Signed sparse codes by hard thresholding."""

from typing import Any

import numpy as np
from scipy import linalg

from .._kernels import iht
from ..utils import Notice, check_integer, check_real, report, unit_rows
from ._base import BaseCoder, Solution

_ALGORITHMS = ("pursuit", "textbook")


class IHTCoder(BaseCoder):
    """Code frames as sums of a few atoms, with weights of either sign.

    It seeks the least squared error with at most `n_nonzero_coefs` atoms. Use it for waveforms;
    `ASNACoder` suits magnitude spectra.

    Parameters
    ----------
    dictionary : array-like of shape (n_atoms, n_features) or estimator, default=None
        The atoms as rows, or an estimator that has `components_` once fitted, of which a clone is
        fitted unless it is frozen. None takes the dictionary from the step before in a pipeline.
    n_nonzero_coefs : int, default=64
        The most atoms in a code. It is capped, with a warning, at the number of atoms and at the
        length of a frame.
    algorithm : {"pursuit", "textbook"}, default="pursuit"
        "pursuit" grows a support that is a little too large, solves least squares on it, and
        drops the atoms that matter least. "textbook" alternates a gradient step and a hard
        threshold [1]_, as the K-EMD paper does. It is far slower, and stalls when
        atoms resemble each other, as learned ones do.
    tol : float, default=1e-6
        Changes to the rebuilt frame below this share of its length do not count. "pursuit" leaves
        out atoms that add less, and "textbook" stops at a step that small.
    max_iter : int, default=500
        The most iterations for a frame. One of "pursuit" adds about four atoms.
    n_jobs : int, default=None
        The number of workers. None means one, and -1 all processors.
    random_state : int, RandomState instance or None, default=None
        Passed to a dictionary estimator that has none. Coding itself is deterministic.
    verbose : int, default=0
        If positive, show a progress bar.

    Attributes
    ----------
    components_ : ndarray of shape (n_atoms, n_features)
        The atoms.
    dictionary_ : estimator or None
        The fitted dictionary, or None if an array was given.
    n_nonzero_coefs_ : int
        `n_nonzero_coefs` after capping.
    n_iter_ : int
        The iterations taken to code one training frame.
    n_features_in_ : int
        The number of columns seen in `fit`.

    References
    ----------
    .. [1] T. Blumensath and M. E. Davies, "Iterative thresholding for sparse approximations",
       Journal of Fourier Analysis and Applications 14, 2008.
       https://doi.org/10.1007/s00041-008-9035-z

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_sparseaudio import IHTCoder
    >>> atoms = np.random.default_rng(0).normal(size=(100, 32))
    >>> frames = [2 * atoms[7] - 3 * atoms[40]]
    >>> code = IHTCoder(atoms, n_nonzero_coefs=5).fit_transform(frames)[0]
    >>> np.flatnonzero(code), code[code != 0].round(6)
    (array([ 7, 40]), array([ 2., -3.]))
    """

    n_nonzero_coefs_: int

    def __init__(
        self,
        dictionary: Any = None,
        *,
        n_nonzero_coefs: int = 64,
        algorithm: str = "pursuit",
        tol: float = 1e-6,
        max_iter: int = 500,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.dictionary = dictionary
        self.n_nonzero_coefs = n_nonzero_coefs
        self.algorithm = algorithm
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _configure(self) -> None:
        check_integer(self.n_nonzero_coefs, "n_nonzero_coefs")
        check_real(self.tol, "tol")
        check_integer(self.max_iter, "max_iter")
        if self.algorithm not in _ALGORITHMS:
            raise ValueError(f"algorithm must be one of {_ALGORITHMS}, got {self.algorithm!r}.")
        self.n_nonzero_coefs_ = int(min(self.n_nonzero_coefs, *self.components_.shape))

    def check_code_size(self, n_atoms: int) -> None:
        length = self.components_.shape[1]
        if (size := min(n_atoms, length)) < self.n_nonzero_coefs:
            text = (
                f"n_nonzero_coefs={self.n_nonzero_coefs}, but {n_atoms} atoms of {length} values "
                f"allow only {size}. It is capped at that."
            )
            report(Notice("code size", text))

    def block_rows(self) -> int:
        n_atoms, length = self.components_.shape
        products_per_frame = n_atoms * (length + self.n_nonzero_coefs_**2)
        return int(min(max(1e9 // products_per_frame, 1), 256))

    def _solve(self, frames: np.ndarray, max_iter: int | None = None) -> Solution:
        max_iter = int(max_iter or self.max_iter)
        atoms, atom_lengths = self._cached("unit atoms", lambda: _split(self.components_))
        units, lengths = _split(frames)
        settings = self.n_nonzero_coefs_, float(self.tol), max_iter
        if self.algorithm == "pursuit":
            tables = self._cached("tables", lambda: iht.prepare(atoms, self.n_nonzero_coefs_))
            supports, weights, n_iter = iht.pursue(units, tables, *settings)
        else:
            step = self._cached("step", lambda: 1 / max(linalg.norm(atoms, 2) ** 2, 1))
            supports, weights, n_iter = _textbook(units, atoms, step, *settings)

        codes = np.zeros((len(frames), len(atoms)), frames.dtype)
        iht.spread(supports, weights, lengths, atom_lengths, codes)
        n_unconverged = int(np.count_nonzero(n_iter > max_iter))
        return Solution(codes, int(min(n_iter.max(), max_iter)), n_unconverged)


def _split(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return float64 rows of unit length, and the lengths that they had."""
    rows = np.ascontiguousarray(rows, np.float64)
    units = unit_rows(rows)
    return units, np.vecdot(units, rows)


def _textbook(
    frames: np.ndarray, atoms: np.ndarray, step: float, n_nonzero: int, tol: float, max_iter: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Iterate ``code = keep_largest(code + step * atoms @ residual)``; return as `pursue` does."""
    codes = np.zeros((len(frames), len(atoms)))
    supports = np.zeros((len(frames), n_nonzero), np.intp)
    n_iter = np.full(len(frames), max_iter + 1)
    active, residuals = np.arange(len(frames)), frames
    for iteration in range(1, max_iter + 1):
        moved = codes[active] + step * residuals @ atoms.T
        order = np.abs(moved).argpartition(-n_nonzero, axis=1)
        np.put_along_axis(moved, order[:, :-n_nonzero], 0, axis=1)
        codes[active], supports[active] = moved, order[:, -n_nonzero:]
        previous, residuals = residuals, frames[active] - moved @ atoms
        moving = linalg.norm(residuals - previous, axis=1) > tol
        n_iter[active[~moving]] = iteration
        active, residuals = active[moving], residuals[moving]
        if not len(active):
            break
    return supports, np.take_along_axis(codes, supports, axis=1), n_iter
