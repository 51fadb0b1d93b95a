"""Work on many clips, in which each clip's result stands alone."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from typing import Any

from ..audio import CheckedClip, Clip, check_clip, list_clips, summarize_problems
from ..clips import light_jobs
from ..utils import map_items, merged_warnings, with_progress
from ._model import ModelView

_MIN_BATCHES = 8


@merged_warnings()
def for_each_clip(
    function: Callable[[list[CheckedClip]], Iterable[Any]],
    clips: Iterable[Clip],
    view: ModelView,
    *,
    batch_size: int = 1,
    return_errors: bool,
    n_jobs: int | None,
    progress: str | None,
) -> list[Any]:
    """Return a result for each clip from a function of batches, on threads or joblib's backend.

    Workers open the files. A clip that cannot be read gives its ValueError if `return_errors`;
    otherwise one error names all such clips. Batches do not depend on `n_jobs`.
    """
    listed, sr = list_clips(clips), view.sr
    if any(getattr(step, "works_lightly", False) for step in view.steps):
        n_jobs = light_jobs(n_jobs, listed, sr)
    numbered = list(enumerate(listed))
    size = max(1, min(batch_size, len(numbered) // _MIN_BATCHES))
    batches = [numbered[first : first + size] for first in range(0, len(numbered), size)]
    done = chain.from_iterable(map_items(partial(_apply, function, sr), batches, n_jobs=n_jobs))
    results = list(with_progress(done, len(numbered), progress))
    if not return_errors and (errors := [r for r in results if isinstance(r, ValueError)]):
        raise ValueError(summarize_problems([str(error) for error in errors]))
    return results


def _apply(function: Callable[..., Any], sr: int, batch: list[tuple[int, Clip]]) -> list[Any]:
    try:
        return list(function([check_clip(clip, sr, name=f"clip {i}") for i, clip in batch]))
    except ValueError as error:
        if len(batch) == 1:
            return [error.with_traceback(None)]
    return [result for item in batch for result in _apply(function, sr, [item])]
