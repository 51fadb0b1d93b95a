"""Helpers that the other subpackages share. None of them is public."""

from ._cache import CachingEstimator
from ._cloning import seeded_clone, snapshot
from ._files import atomic_write
from ._flat import Carrier, receive
from ._names import distinct_names, file_name, file_names
from ._notices import Notice, call_with_notices, merged_warnings, report
from ._parallel import map_after_trial, map_items, map_rows, uses_threads, with_progress
from ._rows import audible, evenly_spaced, rows_by_weight, selected_rows, unit_rows
from ._steps import members_of, set_on_steps, steps_of, transform_through
from ._validation import (
    FLOATS,
    MAX_ATOMS,
    MAX_FRAME_LENGTH,
    atoms_of,
    check_atom_count,
    check_classes_sound,
    check_frame_length,
    check_integer,
    check_mel_count,
    check_real,
    check_two_classes,
    check_weights,
    class_weights,
    encode_labels,
    validate_frames,
    validate_rows,
)

__all__ = [
    "FLOATS",
    "MAX_ATOMS",
    "MAX_FRAME_LENGTH",
    "CachingEstimator",
    "Carrier",
    "Notice",
    "atomic_write",
    "atoms_of",
    "audible",
    "call_with_notices",
    "check_atom_count",
    "check_classes_sound",
    "check_frame_length",
    "check_integer",
    "check_mel_count",
    "check_real",
    "check_two_classes",
    "check_weights",
    "class_weights",
    "distinct_names",
    "encode_labels",
    "evenly_spaced",
    "file_name",
    "file_names",
    "map_after_trial",
    "map_items",
    "map_rows",
    "members_of",
    "merged_warnings",
    "receive",
    "report",
    "rows_by_weight",
    "seeded_clone",
    "selected_rows",
    "set_on_steps",
    "snapshot",
    "steps_of",
    "transform_through",
    "unit_rows",
    "uses_threads",
    "validate_frames",
    "validate_rows",
    "with_progress",
]
