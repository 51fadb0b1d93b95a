"""Limits, and the checks that estimators share."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import assert_all_finite, check_consistent_length, check_scalar, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

MAX_FRAME_LENGTH = 32_768
"""Samples or bins in a frame: 170 ms at 192 kHz."""

MAX_ATOMS = 16_384
"""Atoms that a frame is coded against. Their Gram matrix takes 1 GB in float32."""

FLOATS = [np.float64, np.float32]


def check_frame_length(length: int) -> None:
    """Refuse frames that are longer than the limit."""
    if length > MAX_FRAME_LENGTH:
        raise ValueError(
            f"Frames of {length:,} values are past the limit of {MAX_FRAME_LENGTH:,}. Rows must be "
            "short frames, not whole recordings: cut them with MagnitudeSTFT or Framer."
        )


def check_atom_count(n_atoms: int) -> None:
    """Refuse dictionaries that are larger than the limit."""
    if n_atoms > MAX_ATOMS:
        raise ValueError(
            f"A dictionary of {n_atoms:,} atoms is past the limit of {MAX_ATOMS:,}. Lower n_atoms."
        )


def check_integer(value: Any, name: str, minimum: int = 1) -> None:
    """Raise a ValueError unless the parameter is an integer of at least `minimum`."""
    if not isinstance(value, Integral):
        raise ValueError(f"{name} must be an integer, got {value!r}.")
    check_scalar(value, name, Integral, min_val=minimum)


def check_real(value: Any, name: str, minimum: float = 0.0, maximum: float | None = None) -> None:
    """Raise a ValueError unless the parameter is a finite number in the closed range."""
    if not isinstance(value, Real) or not np.isfinite(float(value)):
        raise ValueError(f"{name} must be a finite number, got {value!r}.")
    check_scalar(value, name, Real, min_val=minimum, max_val=maximum)


def validate_frames(estimator: Any, X: Any, *, reset: bool) -> np.ndarray:
    """Return finite float32 or float64 frames, and record or compare their width."""
    frames: np.ndarray = validate_data(estimator, X, dtype=FLOATS, reset=reset)
    check_frame_length(frames.shape[1])
    return frames


def encode_labels(y: Any, rows: Any) -> tuple[np.ndarray, np.ndarray]:
    """Check one class label per row; return the sorted classes and each row's index in them."""
    labels = column_or_1d(y, warn=True)
    assert_all_finite(labels, input_name="y")
    check_consistent_length(rows, labels)
    check_classification_targets(labels)
    classes, indices = np.unique(labels, return_inverse=True)
    return classes, indices


def seeded_clone(estimator: Any, random_state: Any) -> Any:
    """Clone a nested estimator, and pass `random_state` down wherever its own is None."""
    copy = clone(estimator)
    if copy is estimator or random_state is None:  # A frozen estimator is its own clone.
        return copy
    unset = [
        name
        for name, value in copy.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return copy.set_params(**dict.fromkeys(unset, random_state))


def snapshot(estimator: Any) -> Any:
    """Copy an estimator, sharing its arrays, so that a later refit leaves the copy as it is."""
    copy = object.__new__(type(estimator))
    vars(copy).update(vars(estimator))
    # While a Pipeline fits a step, it lends the step this link back to the whole Pipeline.
    vars(copy).pop("_parent_callback_ctx", None)
    return copy


def unit_rows(X: np.ndarray) -> np.ndarray:
    """Scale rows to unit length at any level that their dtype holds. Zero rows stay zero."""
    peaks = np.maximum(X.max(axis=1), -X.min(axis=1))[:, np.newaxis]
    rows = X / np.where(peaks > 0, peaks, 1)
    rows /= np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1)[:, np.newaxis]
    return rows
