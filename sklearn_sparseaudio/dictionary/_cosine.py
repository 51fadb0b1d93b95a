"""Exemplar dictionaries selected by cosine similarity."""

from typing import Annotated, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from ..utils import (
    check_atom_count,
    check_integer,
    check_real,
    unit_rows,
    validate_frames,
    with_progress,
)
from ._base import BaseDictionary, merge_classes, row_keys, sounding_rows_by_class, warn_capped

_CANDIDATES_AT_ONCE = 128
_RUN = 8  # Values that an outline sums up in one.


class CosineThresholdDictionary(BaseDictionary):
    """Training frames, picked at random so that no two atoms are too alike.

    This is Algorithm 2.2 of Girish et al. A class that runs out of frames that meet both
    thresholds is topped up with the frames that exceed `T_i` by the least.

    `T_I` compares a frame only with the atoms of classes that were learned earlier: in an earlier
    call of `partial_fit`, or before it in `classes_`. So renaming classes can change the atoms.

    Parameters
    ----------
    n_atoms : int, default=100
        Atoms per class. A class with fewer frames that are not silent keeps them all, with a
        warning.
    T_i : float, default=0.95
        The largest cosine similarity between two atoms of one class. 1 turns the test off.
    T_I : float, default=0.95
        The largest cosine similarity to an atom of an earlier class. 1 turns the test off.
    random_state : int, RandomState instance or None, default=None
        Decides the order in which frames are tried.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    components_ : ndarray of shape (n_atoms_in_all, n_features)
        The atoms, of unit length, class by class; within a class the top-up comes last.
    atom_classes_ : ndarray of shape (n_atoms_in_all,)
        The label of each atom.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_accepted_ : ndarray of shape (n_classes,)
        How many atoms of each class met both thresholds.
    n_frames_seen_ : ndarray of shape (n_classes,)
        How many frames of each class were not silent.
    atom_positions_ : ndarray of shape (n_atoms_in_all,)
        Which of those frames of its class each atom is, counted from 0.
    n_features_in_ : int
        The number of values in a frame.

    References
    ----------
    K. V. V. Girish, T. V. Ananthapadmanabha and A. G. Ramakrishnan, "A dictionary learning and
    source recovery based approach to classify diverse audio sources".

    Examples
    --------
    >>> from sklearn_sparseaudio import CosineThresholdDictionary
    >>> X = [[1.0, 0.0], [1.0, 0.01], [0.0, 1.0], [1.0, 1.0]]
    >>> y = ["hum", "hum", "hiss", "hiss"]
    >>> dictionary = CosineThresholdDictionary(2, random_state=0).fit(X, y)
    >>> dictionary.atom_classes_.tolist()
    ['hiss', 'hiss', 'hum', 'hum']
    >>> dictionary.n_accepted_
    array([2, 1])
    """

    labels_atoms = True
    state_version: ClassVar[int] = 2

    atom_classes_: Annotated[np.ndarray, "atoms"]
    atom_positions_: Annotated[np.ndarray, "atoms"]
    classes_: Annotated[np.ndarray, "classes"]
    n_accepted_: Annotated[np.ndarray, "classes"]
    n_frames_seen_: Annotated[np.ndarray, "classes"]

    def __init__(
        self,
        n_atoms: int = 100,
        *,
        T_i: float = 0.95,
        T_I: float = 0.95,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_atoms = n_atoms
        self.T_i = T_i
        self.T_I = T_I
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Select the atoms of each class.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
            Frames, usually magnitude spectra.
        y : array-like of shape (n_frames,), default=None
            The source of each frame. Without it, all frames belong to one class, labelled 0.

        Returns
        -------
        self
            The fitted dictionary.
        """
        self._learn(X, y, reset=True)
        sizes = np.minimum(self.n_frames_seen_, self.n_atoms)
        if sizes.min() < self.n_atoms:
            where = "" if y is None else f" in class {self.classes_.tolist()[sizes.argmin()]!r}"
            warn_capped(self.n_atoms, sizes.min(), where)
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn from more frames, of new or known classes, without the earlier ones.

        Classes that are not in `y` keep their atoms. A known class selects again from its atoms
        and the new frames, with each atom standing for its share of the earlier frames.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
            Frames, usually magnitude spectra.
        y : array-like of shape (n_frames,), default=None
            The source of each frame. Without it, all frames belong to one class, labelled 0.

        Returns
        -------
        self
            The updated dictionary.
        """
        self._learn(X, y, reset=not hasattr(self, "classes_"))
        return self

    def _learn(self, X: ArrayLike, y: ArrayLike | None, *, reset: bool) -> None:
        check_integer(self.n_atoms, "n_atoms")
        check_real(self.T_i, "T_i", maximum=1.0)
        check_real(self.T_I, "T_I", maximum=1.0)
        frames = validate_frames(self, X, reset=reset)
        given, members = sounding_rows_by_class(frames, y)
        classes = given if reset else merge_classes(self.classes_, given)
        n_seen, n_accepted = np.zeros((2, len(classes)), np.intp)
        atoms, positions = [frames[:0]] * len(classes), [n_seen[:0]] * len(classes)
        if not reset:
            known = np.searchsorted(classes, self.classes_)
            n_seen[known], n_accepted[known] = self.n_frames_seen_, self.n_accepted_
            for k, label in zip(known, self.classes_, strict=True):
                own = self.atom_classes_ == label
                atoms[k], positions[k] = self.components_[own], self.atom_positions_[own]
        arriving = dict(zip(np.searchsorted(classes, given).tolist(), members, strict=True))
        sizes = [len(own) for own in atoms]
        for k, rows in arriving.items():
            sizes[k] = min(sizes[k] + len(rows), self.n_atoms)
        check_atom_count(sum(sizes))

        random = check_random_state(self.random_state)
        progress = "Selecting atoms" if self.verbose else None
        # The atoms of the classes that get no frames, then those of each other as it is learned.
        earlier = _Earlier(sum(sizes), frames)
        for k in sorted(set(range(len(classes))) - arriving.keys()):
            earlier.extend(atoms[k])
        for k, rows in with_progress(arriving.items(), len(arriving), progress):
            if len(atoms[k]):
                pool = np.concatenate([atoms[k], frames[np.sort(rows)]])
                weights = np.r_[[n_seen[k] / len(atoms[k])] * len(atoms[k]), np.ones(len(rows))]
                order = np.argsort(random.exponential(size=len(pool)) / weights)
                chosen, n_accepted[k] = self._select(pool, order, earlier, sizes[k])
                positions[k] = np.r_[positions[k], n_seen[k] + np.arange(len(rows))][chosen]
            else:
                pool = frames
                chosen, n_accepted[k] = self._select(
                    pool, random.permutation(rows), earlier, sizes[k]
                )
                positions[k] = np.searchsorted(np.sort(rows), chosen)
            atoms[k] = unit_rows(pool[chosen])
            earlier.extend(atoms[k])
            n_seen[k] += len(rows)
        self.classes_, self.n_accepted_, self.n_frames_seen_ = classes, n_accepted, n_seen
        self.components_, self.atom_positions_ = np.concatenate(atoms), np.concatenate(positions)
        self.atom_classes_ = np.repeat(classes, sizes)

    def _select(
        self, frames: np.ndarray, order: np.ndarray, earlier: "_Earlier", size: int
    ) -> tuple[np.ndarray, int]:
        """Return `size` of the rows in `order`, and how many of them met both thresholds."""
        atoms = np.empty((size, frames.shape[1]), frames.dtype)
        accepted: list[int] = []
        lengths = np.empty(len(frames), frames.dtype)
        for rows in _chunks(order):
            candidates = unit_rows(chunk := frames[rows])
            lengths[rows] = np.vecdot(chunk, candidates)
            passing = np.flatnonzero(_closest(candidates, atoms[: len(accepted)]) <= self.T_i)
            if self.T_I < 1:
                passing = passing[earlier.allow(candidates[passing], self.T_I)]
            rows, candidates = rows[passing], candidates[passing]
            too_alike = np.minimum(candidates @ candidates.T, 1) > self.T_i
            excluded = np.zeros(len(rows), bool)
            for i, row in enumerate(rows):
                if not excluded[i]:
                    atoms[len(accepted)] = candidates[i]
                    accepted.append(row)
                    if len(accepted) == size:
                        return np.array(accepted), size
                    excluded |= too_alike[i]

        n = len(accepted)
        rest = order[~np.isin(order, accepted)]
        intra = np.concatenate([_closest(frames[r], atoms[:n], lengths[r]) for r in _chunks(rest)])
        repeats = np.ones(len(rest), bool)
        repeats[np.unique(row_keys(frames, rest), return_index=True)[1]] = False
        # A frame within T_i was turned away by T_I. It comes last, or the top-up would undo T_I.
        ranking = np.lexsort((intra, repeats, intra <= self.T_i))
        return np.r_[accepted, rest[ranking[: size - n]]].astype(np.intp), n

    @classmethod
    def upgrade_state(cls, state: dict[str, Any], version: int) -> dict[str, Any]:
        """Take the atoms for all the frames that were seen.

        :meta private:
        """
        if "atom_classes_" not in state:
            return state
        sizes = np.unique(state["atom_classes_"], return_counts=True)[1]
        positions = np.concatenate([np.arange(size) for size in sizes])
        return state | {"n_frames_seen_": sizes, "atom_positions_": positions}


class _Earlier:
    """The unit atoms of the classes that came before."""

    def __init__(self, capacity: int, like: np.ndarray) -> None:
        self._atoms, self._end = np.empty((capacity, like.shape[1]), like.dtype), 0
        self._outlines = np.empty((capacity, _outlines(like[:0]).shape[1]), like.dtype)

    def extend(self, atoms: np.ndarray) -> None:
        rows = slice(self._end, self._end + len(atoms))
        self._atoms[rows], self._outlines[rows], self._end = atoms, _outlines(atoms), rows.stop

    def allow(self, candidates: np.ndarray, limit: float) -> np.ndarray:
        """Tell which unit candidates have no cosine above `limit` with any of the atoms."""
        bounds = _outlines(candidates) @ self._outlines[: self._end].T
        near = np.flatnonzero(bounds.max(axis=0, initial=-np.inf) > limit - 1e-4)
        return _closest(candidates, self._atoms[near]) <= limit


def _outlines(rows: np.ndarray) -> np.ndarray:
    """Return the lengths of short runs. By Cauchy and Schwarz, their products bound the rows'."""
    whole = rows.shape[1] // _RUN * _RUN
    runs = rows[:, :whole].reshape(len(rows), whole // _RUN, _RUN)
    lengths = np.sqrt(np.square(runs) @ np.ones(_RUN, rows.dtype))
    return np.hstack([lengths, np.abs(rows[:, whole:])])


def _chunks(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[i : i + _CANDIDATES_AT_ONCE] for i in range(0, len(rows), _CANDIDATES_AT_ONCE)]


def _closest(candidates: np.ndarray, atoms: np.ndarray, lengths: Any = 1) -> np.ndarray:
    """The largest cosine similarity (equation 1) of each candidate to any unit atom."""
    return np.clip((atoms @ candidates.T).max(axis=0, initial=-np.inf) / lengths, -1, 1)
