"""What all coders share: where their atoms come from, blocks, parallelism and warnings."""

from abc import ABCMeta, abstractmethod
from dataclasses import replace
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, check_non_negative

from ..metrics import snr
from ..utils import (
    FLOATS,
    CachingEstimator,
    Notice,
    atoms_of,
    check_atom_count,
    map_rows,
    merged_warnings,
    receive,
    report,
    seeded_clone,
    snapshot,
)

MAX_DB = 100.0
"""Scores in decibels stop here, so that an exact fit does not outweigh every other frame."""


class Solution(NamedTuple):
    """The result of coding one block of frames."""

    codes: np.ndarray
    n_iter: int  # The most that any frame took.
    n_unconverged: int


class BaseCoder(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, CachingEstimator, metaclass=ABCMeta
):
    """A transformer from frames to weights on the atoms of a dictionary.

    A subclass has the parameters annotated below and implements `_configure` and `_solve`. Tables
    that it derives from `components_` belong in `_cached`.

    Besides scikit-learn's methods, other subpackages may use these, and nothing else:

    ================= ===========================================================================
    `positive_only`   Whether frames, atoms and codes are non-negative.
    `adopt`           Take atoms as they are, which is all that coding needs.
    `fit_alone`       The same, leaving a fitted estimator that can be saved.
    `check_frames`    Refuse frames of the wrong sign. The rest assume a finite 2-D float array.
    `check_code_size` Warn of parameters that too few atoms cannot honour.
    `encode`          Code any number of frames, on `n_jobs` workers.
    `encode_block`    Code one block on this thread. A code does not depend on the other frames.
    `encode_pairs`    Optional, for positive coders: code chosen frames on runs of the atoms.
    `block_rows`      How many frames make a block.
    ================= ===========================================================================
    """

    dictionary: Any
    n_jobs: int | None
    random_state: Any
    verbose: int

    components_: Annotated[np.ndarray, "atoms features"]
    dictionary_: Any
    n_iter_: int

    positive_only: ClassVar[bool] = False

    @abstractmethod
    def _configure(self) -> None:
        """Check the parameters, and `components_`, which has just been set."""

    @abstractmethod
    def _solve(self, frames: np.ndarray, max_iter: int | None = None) -> Solution:
        """Code a block of valid frames, in any memory layout, to codes of the same dtype.

        `max_iter` replaces the parameter, and then `n_unconverged` may be too high.
        """

    def check_code_size(self, n_atoms: int) -> None:
        """Warn if the parameters ask for longer codes than this many atoms allow.

        :meta private:
        """

    def block_rows(self) -> int:
        """How many frames `_solve` takes at once: about 40 ms of work at most.

        :meta private:
        """
        return int(min(max(2e8 // self.components_.size, 32), 1024))

    @merged_warnings()
    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Take the atoms from the dictionary, fitting a clone of it if it is an estimator.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
            Frames, or the output of a dictionary.
        y : array-like of shape (n_frames,), default=None
            Passed on to the dictionary.

        Returns
        -------
        self
            The fitted coder.
        """
        frames, carrier = receive(self, X, reset=True)
        self.check_frames(frames)
        if carrier is not None:
            self.dictionary_ = carrier.dictionary
        elif hasattr(self.dictionary, "fit"):
            self.dictionary_ = seeded_clone(self.dictionary, self.random_state).fit(frames, y)
        else:
            self.dictionary_ = None
        source = self.dictionary if self.dictionary_ is None else atoms_of(self.dictionary_)
        self._fit_atoms(source, frames).check_code_size(len(self.components_))
        return self

    def adopt(self, atoms: ArrayLike) -> Self:
        """Become a coder for these atoms.

        :meta private:
        """
        checked = check_array(atoms, dtype=FLOATS, order="C", copy=True, input_name="dictionary")
        check_atom_count(len(checked))
        self.components_ = checked
        self._reset_cache()
        self._configure()
        return self

    def _fit_atoms(self, atoms: ArrayLike, frames: np.ndarray) -> Self:
        """Adopt the atoms, and count the iterations of one training frame."""
        width = self.adopt(atoms).components_.shape[1]
        if width != frames.shape[1]:
            raise ValueError(
                f"The atoms have {width} values but the frames have {frames.shape[1]}. Atoms are "
                "the rows of the dictionary."
            )
        first = next((i for i, frame in enumerate(frames) if frame.any()), 0)
        self.n_iter_ = max(1, self._solve(frames[first : first + 1]).n_iter)
        return self

    def fit_alone(self, atoms: ArrayLike, frames: np.ndarray) -> Self:
        """Become what ``fit(frames)`` would make of a coder whose dictionary is these atoms.

        :meta private:
        """
        self._fit_atoms(atoms, frames)
        self.dictionary, self.dictionary_ = self.components_, None
        self.n_features_in_ = frames.shape[1]
        return self

    def transform(self, X: ArrayLike) -> Any:
        """Code the frames.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
            Frames, or the output of a dictionary.

        Returns
        -------
        array-like of shape (n_frames, n_atoms)
            The weights, with exact zeros for unused atoms. Plain frames give a plain array. The
            output of a dictionary gives an array-like that is computed when it is first read, and
            that carries the frames on to a `SparseSourceClassifier`.
        """
        frames, carrier = self._receive(X)
        if carrier is None:
            return self.encode(frames)
        return replace(carrier, dictionary=self.dictionary_, coder=snapshot(self))

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Rebuild frames from their codes.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_atoms)
            Codes.

        Returns
        -------
        ndarray of shape (n_frames, n_features)
            The weighted sums of atoms.
        """
        check_is_fitted(self)
        codes = check_array(X, dtype=FLOATS)
        if codes.shape[1] != len(self.components_):
            raise ValueError(
                f"The codes have {codes.shape[1]} weights but there are "
                f"{len(self.components_)} atoms."
            )
        return codes @ self.components_.astype(codes.dtype, copy=False)

    def score(self, X: ArrayLike, y: ArrayLike | None = None) -> float:
        """Return the mean signal-to-noise ratio of the coded frames, to tune without labels.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
            Frames, or the output of a dictionary.
        y : None
            Ignored.

        Returns
        -------
        float
            Decibels, at most 100 for any frame, averaged over the frames that are not silent.
        """
        frames, _ = self._receive(X)
        frames = frames[frames.any(axis=1)]
        if not len(frames):
            raise ValueError("Every frame is silent, so there is no signal to score.")
        ratios = snr(frames, self.inverse_transform(self.encode(frames)))
        return float(np.minimum(ratios, MAX_DB).mean())

    def _receive(self, X: ArrayLike) -> tuple[np.ndarray, Any]:
        check_is_fitted(self)
        frames, carrier = receive(self, X, reset=False)
        self.check_frames(frames)
        return frames, carrier

    def check_frames(self, frames: np.ndarray) -> None:
        """Refuse frames that this coder cannot code.

        :meta private:
        """
        if self.positive_only and frames.min(initial=0) < 0:  # The message takes far longer.
            name = type(self).__name__
            check_non_negative(frames, f"{name}, which codes magnitudes (IHTCoder takes any sign)")

    def encode(self, frames: np.ndarray) -> np.ndarray:
        """Code valid frames, in blocks and on `n_jobs` threads.

        :meta private:
        """
        codes = np.empty((len(frames), len(self.components_)), frames.dtype)
        with merged_warnings():
            for rows, block in map_rows(
                self.encode_block,
                frames,
                block_rows=self.block_rows(),
                n_jobs=self.n_jobs,
                progress="Coding frames" if self.verbose else None,
            ):
                codes[rows] = block
        return codes

    def encode_block(self, frames: np.ndarray, max_iter: int | None = None) -> np.ndarray:
        """Code one block of valid frames on this thread.

        `max_iter` asks for the codes after at most that many steps, so stopping short is no fault.

        :meta private:
        """
        codes, _, n_unconverged = self._solve(frames, max_iter)
        if max_iter is None:
            self._report_unconverged(n_unconverged)
        return codes

    def _report_unconverged(self, n_unconverged: int) -> None:
        if n_unconverged:
            text = (
                f"{type(self).__name__} stopped short of tol on {{total}} codes and returns the "
                "best that it found. Raise max_iter or tol."
            )
            report(Notice("convergence", text, ConvergenceWarning, n_unconverged))

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.positive_only
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
