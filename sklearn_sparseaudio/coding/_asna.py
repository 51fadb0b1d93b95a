"""Non-negative sparse coding under the Kullback-Leibler divergence."""

from typing import Any

import numpy as np

from .._kernels.asna import Pairs, Solver
from .._kernels.asna_loop import SETTLED, UNFINISHED
from ..utils import check_integer, check_real
from ._base import BaseCoder, Solution

_AMPLE_ITER = 100


class ASNACoder(BaseCoder):
    """Code magnitude spectra with the active-set Newton algorithm (ASNA).

    For each frame ``y`` it minimises ``KL(y || x @ components_) + alpha * sum(x)`` over ``x >= 0``
    [1]_. The optimum is sparse, and unused atoms get exact zeros. Bins that no atom covers are left
    out of the divergence, and silence gets a zero code.

    Parameters
    ----------
    dictionary : array-like of shape (n_atoms, n_features), estimator or None, default=None
        Non-negative atoms as rows, or an estimator that has them in `components_` once a clone of
        it is fitted. Wrap a fitted one in `~sklearn.frozen.FrozenEstimator` to keep its atoms. None
        takes them from the dictionary that comes before this step in a pipeline.
    alpha : float, default=0.0
        The cost of a unit of weight.
    tol : float, default=1e-6
        The largest duality gap, divided by ``sum(y)``, at which a code is accepted. The gap bounds
        the distance to the optimal objective. Smaller values than the default are solved in
        float64, at about half the speed, and need float64 frames to show in the codes.
    max_iter : int, default=200
        The most Newton steps for one frame.
    n_jobs : int, default=None
        The number of threads, or of workers under `joblib.parallel_config`. -1 uses all.
    random_state : int, RandomState instance or None, default=None
        Passed to `dictionary` if its own is None. The solver is deterministic.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    components_ : ndarray of shape (n_atoms, n_features)
        The atoms.
    dictionary_ : estimator or None
        The fitted dictionary, or None if `dictionary` is an array.
    n_iter_ : int
        The steps taken to code one training frame.
    n_features_in_ : int
        The number of columns of the input.

    References
    ----------
    .. [1] T. Virtanen, J. F. Gemmeke and B. Raj, "Active-set Newton algorithm for overcomplete
       non-negative representations of audio", IEEE Transactions on Audio, Speech, and Language
       Processing 21(11), 2013.

    Examples
    --------
    >>> from sklearn_sparseaudio import ASNACoder
    >>> atoms = [[1.0, 1.0, 0.0], [0.0, 1.0, 1.0], [1.0, 0.0, 0.0]]
    >>> ASNACoder(atoms).fit_transform([[2.0, 6.0, 3.0]]).round(2)
    array([[2.2, 3.3, 0. ]])
    """

    positive_only = True

    def __init__(
        self,
        dictionary: Any = None,
        *,
        alpha: float = 0.0,
        tol: float = 1e-6,
        max_iter: int = 200,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.dictionary = dictionary
        self.alpha = alpha
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _configure(self) -> None:
        check_real(self.alpha, "alpha")
        check_real(self.tol, "tol")
        check_integer(self.max_iter, "max_iter")
        if self.components_.min() < 0:
            raise ValueError(
                "Negative values in the atoms passed to ASNACoder, which codes magnitudes. Use "
                "IHTCoder for signed atoms, such as those of KEMDDictionary or FourierDictionary."
            )

    def _solver(self, edges: tuple[int, ...] | None = None) -> Solver:
        key = self.alpha, edges
        return self._cached(key, lambda: Solver(self.components_, self.alpha, edges))

    def _solve(self, frames: np.ndarray, max_iter: int | None = None) -> Solution:
        codes, n_iter, outcomes = self._solver().solve(
            frames, self.tol, max_iter or self.max_iter, certify=max_iter is None
        )
        return Solution(codes, int(n_iter.max()), int(np.count_nonzero(outcomes == UNFINISHED)))

    def encode_pairs(
        self, frames: np.ndarray, pairs: Pairs, edges: tuple[int, ...], *, kl: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Code frames on the atoms between two of the `edges`, as each pair chooses.

        Returns the codes, and which of them stopped early because their limits were met.

        :meta private:
        """
        if self.max_iter < _AMPLE_ITER:  # The proofs are about codes that reach `tol`.
            pairs = Pairs(pairs.rows, pairs.dictionaries)
        codes, _, outcomes = self._solver(edges).solve(
            frames, self.tol, self.max_iter, pairs, kl=kl
        )
        self._report_unconverged(len(outcomes) - int(np.count_nonzero(outcomes)))
        return codes, outcomes == SETTLED
