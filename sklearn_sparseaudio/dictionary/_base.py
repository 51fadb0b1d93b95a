"""What all dictionaries share."""

from numbers import Integral
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._kernels.tiles import Projection
from ..utils import (
    Carrier,
    Notice,
    check_classes_sound,
    encode_labels,
    report,
    snapshot,
    validate_frames,
)


class BaseDictionary(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A transformer whose `fit` sets `components_`, the atoms as rows."""

    components_: Annotated[np.ndarray, "atoms features"]

    # Whether `fit` reads y and sets `atom_classes_`.
    labels_atoms: ClassVar[bool] = False

    @property
    def learns_waveforms(self) -> bool:
        """Whether the atoms are known to be stretches of signal in time.

        :meta private:
        """
        return False

    def count_atoms(self, n_frames: int) -> int:
        """Return the most atoms that `fit` makes of so many frames, or 0 if it cannot be told.

        :meta private:
        """
        n_atoms = getattr(self, "n_atoms", None)
        return min(int(n_atoms), n_frames) if isinstance(n_atoms, Integral) else 0

    def transform(self, X: ArrayLike) -> Any:
        """Return the inner products of the frames with the atoms.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
            Frames.

        Returns
        -------
        array-like of shape (n_frames, n_atoms)
            Features for any estimator; `numpy.asarray` makes them a plain array. They also carry
            the frames and atoms to a coder or classifier that comes next in a pipeline.
        """
        return self._carry(X, None)

    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None) -> Any:
        """Learn the atoms, and return the inner products of the frames with them.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
            Frames.
        y : array-like of shape (n_frames,), default=None
            The source of each frame.

        Returns
        -------
        array-like of shape (n_frames, n_atoms)
            As from `transform`.
        """
        return self.fit(X, y)._carry(X, None if y is None else np.array(y))

    def project(self, frames: np.ndarray) -> np.ndarray:
        """Transform frames that are known to be valid, into a plain array.

        :meta private:
        """
        return frames @ self.components_.T.astype(frames.dtype, copy=False)

    def linear_map(self, dtype: Any) -> Projection:
        """Return what `project` does to frames of this dtype, for a few small atoms.

        :meta private:
        """
        return Projection.of(self.components_.T, dtype)

    def _carry(self, X: ArrayLike, y: np.ndarray | None) -> Carrier:
        check_is_fitted(self)
        # The features are computed later: copies keep them safe from changes and refits meanwhile.
        return Carrier(validate_frames(self, X, reset=False).copy(), snapshot(self), y=y)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def warn_capped(requested: int, available: int, where: str = "") -> None:
    """Say, once per `fit`, that there were too few frames for the atoms asked for."""
    text = (
        f"n_atoms={requested}, but the frames that are not silent give only {available}{where}. "
        "The dictionary is capped at that."
    )
    report(Notice("atom count", text))


def sounding_rows_by_class(
    frames: np.ndarray, y: ArrayLike | None
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the classes, and the row numbers of each one's frames without digital silence.

    They are in the given order, unless frames repeat. Repeats stand for weights and have no order
    in time, so the rows are then sorted by their values, and a shuffle changes nothing.
    """
    classes, labels = encode_labels(np.zeros(len(frames), int) if y is None else y, frames)
    sounding = frames.any(axis=1)
    check_classes_sound(classes, labels[sounding])
    members = [np.flatnonzero(sounding & (labels == k)) for k in range(len(classes))]
    keys = [row_keys(frames, rows) for rows in members]
    if any(len(np.unique(own)) < len(own) for own in keys):
        members = [rows[np.argsort(own)] for rows, own in zip(members, keys, strict=True)]
    return classes, members


def row_keys(frames: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return a number for each of these rows that equal rows share, and others all but never."""
    some = np.ascontiguousarray(frames[:, :: max(1, frames.shape[1] // 32)][rows], np.float64)
    return (some * np.log(np.arange(some.shape[1]) + np.pi)).sum(axis=1)


def merge_classes(known: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Return the sorted labels of both, which must be all text or all numbers."""
    if isinstance(known.tolist()[0], str) != isinstance(given.tolist()[0], str):
        raise ValueError(
            f"y has labels such as {given.tolist()[0]!r}, but the known classes are "
            f"{known.tolist()}. Labels must be all text or all numbers."
        )
    return np.union1d(known, given)
