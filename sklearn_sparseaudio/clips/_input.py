"""What the estimators share whose rows are clips of frames."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, pairwise
from typing import Any, TypeVar

import numpy as np
from sklearn.utils import Tags, assert_all_finite

from ..audio import Clip, check_clip
from ..preprocessing import ClipFrames
from ..utils import evenly_spaced, map_after_trial, map_items, uses_threads, with_progress

Result = TypeVar("Result")

_BATCH_CLIPS = 8
_BATCH_SECONDS = 60
_SHORT_SAMPLES, _PROBED_CLIPS = 30_000, 8


def check_frames_per_clip(X: Any, owner: Any) -> Sequence[Any]:
    """Return a sequence with the frames of each clip, without computing any that are lazy."""
    if isinstance(X, ClipFrames):
        clips: Sequence[Any] = X
    else:
        items = list(X) if np.iterable(X) and not isinstance(X, str) else [X]
        clips = [_check_item(item, index, owner) for index, item in enumerate(items)]
    if not len(clips):
        raise ValueError("Expected at least one clip, got none.")
    return clips


def _check_item(item: Any, index: int, owner: Any) -> Any:
    several = isinstance(item, tuple) and len(item) > 0 and all(np.ndim(a) > 1 for a in item)
    arrays = [np.asarray(a) for a in item] if isinstance(item, tuple) else [np.asarray(item)]
    if (isinstance(item, tuple) and not several) or not all(
        a.ndim in (2, 3) and a.size and a.dtype.kind in "fiub" for a in arrays
    ):
        name = type(owner).__name__
        raise ValueError(
            f"{name} takes an array of frames x features for each clip, but clip {index} is not "
            "one. Put a clip transformer before it, as in "
            f"make_pipeline(MagnitudeSTFT(), {name}(...))."
        )
    for array in arrays:
        assert_all_finite(array, input_name=f"clip {index}")
    arrays = [a if a.dtype in (np.float32, np.float64) else a.astype(np.float64) for a in arrays]
    return tuple(arrays) if several else arrays[0]


def scales_of(item: Any) -> list[np.ndarray]:
    """Return one clip as an array of times x positions x features for each scale."""
    arrays = item if isinstance(item, tuple) else (item,)
    return [array if array.ndim == 3 else array[:, np.newaxis] for array in arrays]


def select(clips: Sequence[Any], indices: np.ndarray) -> Sequence[Any]:
    """Select clips. A lazy sequence stays lazy."""
    return clips[indices] if isinstance(clips, ClipFrames) else [clips[i] for i in indices]


def typical_duration(clips: Sequence[Any]) -> float | None:
    """Return the median seconds per clip, if that is known."""
    return float(np.median(clips.durations)) if isinstance(clips, ClipFrames) else None


def light_jobs(n_jobs: int | None, clips: Sequence[Clip], sr: int) -> int | None:
    """Return `n_jobs` for light work on each clip, or 1 in place of threads if the clips are short.

    Such work is then mostly Python, and threads would be slower than one for passing the GIL.
    """
    if not uses_threads(n_jobs):
        return n_jobs
    lengths = []
    for index in evenly_spaced(len(clips), min(len(clips), _PROBED_CLIPS)):
        with suppress(ValueError):  # Whoever reads the clip reports it.
            lengths.append(check_clip(clips[index], sr).n_samples)
    return 1 if sum(lengths) < _SHORT_SAMPLES * len(lengths) else n_jobs


def map_clips(
    function: Callable[..., Result],
    clips: Sequence[Any],
    *columns: np.ndarray,
    n_jobs: int | None,
    progress: str | None,
) -> Iterator[Result]:
    """Yield ``function(clip, *values)`` for each clip and its entry in each column.

    Workers get batches of clips that are still lazy, so they do the decoding, and only the
    results are held. The function gets a sequence of the one clip, so it can read it in blocks.
    """
    seconds = typical_duration(clips) or 1
    size = max(1, int(min(_BATCH_CLIPS, len(clips) // 8, _BATCH_SECONDS // seconds)))
    inputs: list[Any] = [clips, *columns]
    edges = [0, *range(1, len(clips), size), len(clips)]
    batches = [[column[a:b] for column in inputs] for a, b in pairwise(edges)]
    work = partial(_map_batch, function)
    if seconds >= _BATCH_SECONDS:  # Even one such clip is too long to wait for.
        results = map_items(work, batches, n_jobs=n_jobs)
    else:
        results = map_after_trial(work, batches[0], batches[1:], len(clips), n_jobs=n_jobs)
    return iter(with_progress(chain.from_iterable(results), len(clips), progress))


def _map_batch(function: Callable[..., Result], batch: list[Any]) -> list[Result]:
    clips, *columns = batch
    singles = [clips[index : index + 1] for index in range(len(clips))]
    return list(map(function, singles, *columns))


def tag_clip_input(tags: Tags) -> Tags:
    """Declare that X is not a table."""
    tags.input_tags.two_d_array = False
    tags.input_tags.three_d_array = True
    return tags
