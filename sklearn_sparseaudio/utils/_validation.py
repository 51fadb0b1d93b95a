"""Limits, and the checks that estimators share."""

import os
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import (
    assert_all_finite,
    check_array,
    check_consistent_length,
    check_scalar,
    column_or_1d,
)
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

MAX_FRAME_LENGTH = 32_768
"""Samples or bins in a frame: 170 ms at 192 kHz."""

MAX_ATOMS = 16_384
"""Atoms that a frame is coded against. Their Gram matrix takes 1 GB in float32."""

_MAX_MELS = 1024
_FEW_VALUES = 2**18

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


def check_mel_count(n_mels: Any) -> None:
    """Raise a ValueError unless this is a number of mel bands within the limit."""
    check_integer(n_mels, "n_mels")
    if n_mels > _MAX_MELS:
        raise ValueError(f"n_mels={n_mels} is past the limit of {_MAX_MELS}.")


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


def validate_rows(estimator: Any, X: Any, *, reset: bool) -> np.ndarray:
    """Call `validate_data`, unless X plainly passes: that takes longer than classifying a row."""
    if (
        not reset
        and type(X) is np.ndarray
        and X.dtype in FLOATS
        and X.shape[1:] == (getattr(estimator, "n_features_in_", None),)
        and not hasattr(estimator, "feature_names_in_")
        and 0 < X.size <= _FEW_VALUES
        and np.isfinite(X).all()
    ):
        return X
    return np.asarray(validate_data(estimator, X, dtype=FLOATS, reset=reset))


def validate_frames(estimator: Any, X: Any, *, reset: bool) -> np.ndarray:
    """Return finite float32 or float64 frames, and record or compare their width."""
    listed = isinstance(X, list | tuple) or getattr(X, "ndim", None) == 1
    if hasattr(X, "clips") or (listed and isinstance(next(iter(X), None), str | os.PathLike)):
        raise ValueError(
            f"{type(estimator).__name__} takes a row for each frame, but got clips. Stack them, "
            "as in X, y, groups = stack_frames(MagnitudeSTFT().fit_transform(clips), labels), or "
            "put the steps for frames inside ClipClassifier: "
            "make_pipeline(MagnitudeSTFT(), ClipClassifier(...))."
        )
    frames = validate_rows(estimator, X, reset=reset)
    check_frame_length(frames.shape[1])
    return frames


def encode_labels(y: Any, rows: Any) -> tuple[np.ndarray, np.ndarray]:
    """Check one class label per row; return the sorted classes and each row's index in them."""
    labels = column_or_1d(y, warn=True)
    assert_all_finite(labels, input_name="y")
    check_consistent_length(rows, labels)
    if labels.dtype.kind != "U":  # Text always is a class, and takes long to be told so.
        check_classification_targets(labels)
    # The frames of a clip share a label, so there are few runs to sort.
    starts = np.flatnonzero(np.r_[len(labels) > 0, labels[1:] != labels[:-1]])
    classes, indices = np.unique(labels[starts], return_inverse=True)
    return classes, indices.repeat(np.diff(starts, append=len(labels)))


def atoms_of(dictionary: Any) -> np.ndarray:
    """Return the atoms of a fitted estimator."""
    if not hasattr(dictionary, "components_"):
        raise ValueError(
            f"{dictionary!r} cannot be a dictionary: it has no components_ after fitting."
        )
    return dictionary.components_


def check_two_classes(classes: np.ndarray) -> None:
    """Refuse a single class."""
    if len(classes) < 2:
        raise ValueError(
            f"y holds only one class, {classes.tolist()[0]!r}. At least two are needed."
        )


def check_classes_sound(classes: np.ndarray, sounding_labels: np.ndarray) -> None:
    """Refuse classes whose index is not among the labels of the rows that have sound."""
    silent = classes[np.bincount(sounding_labels, minlength=len(classes)) == 0]
    if len(silent):
        names = ", ".join(map(repr, silent.tolist()))
        raise ValueError(f"Nothing can be learned for class {names}: it holds only silence.")


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return one finite weight for each row, none negative and not all zero."""
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, 1.0 if sample_weight is None else sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, not ({n_rows},).")
    if weights.min() < 0 or not weights.any():
        raise ValueError("Every sample weight must be zero or more, and one must be above zero.")
    return weights


def class_weights(class_weight: Any, classes: np.ndarray) -> np.ndarray:
    """Return a weight for each class, to which "balanced" adds nothing."""
    if class_weight is None or (isinstance(class_weight, str) and class_weight == "balanced"):
        return np.ones(len(classes))
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be a dict, 'balanced' or None, got {class_weight!r}.")
    weights = compute_class_weight(class_weight, classes=classes, y=classes)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError(
            f"class_weight must be finite, not negative and not all zero, got {class_weight!r}."
        )
    return weights
