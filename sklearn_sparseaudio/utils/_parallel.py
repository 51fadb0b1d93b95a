"""Spreading work over threads, or over the joblib backend that the user has chosen."""

import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import pairwise
from multiprocessing.pool import ThreadPool
from typing import Any, TypeVar

import joblib
import numpy as np
from joblib.parallel import ThreadingBackend, get_active_backend
from sklearn import config_context, get_config

from ._blas import BlasLimit, limit_own_blas
from ._notices import call_with_notices, report

Result = TypeVar("Result")

# Processes and clusters take this long to answer, so shorter jobs are quicker without them.
_WORTH_SPREADING_SECONDS = 0.05


def with_progress(items: Iterable[Result], total: int, label: str | None) -> Iterable[Result]:
    """Show a progress bar on standard error while `items` is consumed, if `label` is given."""
    if label is None:
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, label, total=total, console=Console(stderr=True))


def _in_dask_task() -> bool:
    """joblib's Dask backend, unlike its others, does not count how deeply calls are nested."""
    distributed = sys.modules.get("distributed")
    try:
        return distributed is not None and distributed.get_worker() is not None
    except ValueError:
        return False


def _workers(n_jobs: int | None) -> tuple[int, bool]:
    """Return how many workers a call gets, and whether they are threads of this process."""
    if n_jobs == 1:
        return 1, True
    backend, configured = get_active_backend(prefer="threads")
    if backend.nesting_level or _in_dask_task():
        # An outer loop, such as a search, already occupies the workers.
        return max(n_jobs or 1, 1), True
    if n_jobs is None:
        n_jobs = configured or backend.default_n_jobs
    if getattr(backend, "uses_threads", False):
        return backend.effective_n_jobs(n_jobs), True
    return n_jobs, False


def uses_threads(n_jobs: int | None) -> bool:
    """Whether a call gets several threads of this process."""
    n_workers, threads = _workers(n_jobs)
    return threads and n_workers > 1


def _task(function: Callable[[Any], Any], config: dict[str, Any], item: Any) -> Any:
    """Run an item under the caller's scikit-learn configuration, which is local to its thread.

    `sklearn.utils.parallel` also swaps the warning filters, which threads cannot do safely.
    """
    with config_context(**config):
        return call_with_notices(function, item)


def _in_threads(task: Callable[[Any], Any], items: Sequence[Any], n_threads: int) -> Any:
    """Yield the results from a pool of threads. joblib's would be polled only every 10 ms."""

    def attempt(index: int) -> tuple[Any, BaseException | None]:
        try:
            with joblib.parallel_config(ThreadingBackend(nesting_level=1)):
                return task(items[index]), None
        except BaseException as error:  # The pool passes on only an Exception.
            return None, error

    with BlasLimit() as limit, ThreadPool(min(n_threads, len(items)), limit_own_blas) as pool:
        for result, error in pool.imap(attempt, range(len(items))):
            if error is not None:
                raise error
            limit.renew()
            yield result


def _on_backend(task: Callable[[Any], Any], items: Sequence[Any], n_jobs: int) -> Any:
    """Yield the results from the processes or the cluster of joblib's active backend."""
    lazily = get_active_backend()[0].supports_return_generator
    parallel = joblib.Parallel(n_jobs=n_jobs, return_as="generator" if lazily else "list")
    # As an argument, Dask would store an item on one worker and lose it with that worker.
    results = parallel(joblib.delayed(partial(task, item))() for item in items)
    try:
        for result in results:  # noqa: UP028 (`yield from` would close it outside the filter.)
            yield result
    except GeneratorExit:  # After Ctrl-C or an error, joblib would warn of unused results.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            del results
        raise


def _spread(
    function: Callable[[Any], Result], items: Sequence[Any], n_jobs: int | None
) -> Iterator[Result]:
    n_workers, threads = _workers(n_jobs if len(items) > 1 else 1)
    if n_workers == 1:
        yield from map(function, items)
        return
    run = _in_threads if threads else _on_backend
    with closing(run(partial(_task, function, get_config()), items, n_workers)) as results:
        for result, notices in results:
            for notice in notices:
                report(notice)
            yield result


def map_items(
    function: Callable[[Any], Result],
    items: Sequence[Any],
    *,
    n_jobs: int | None,
    progress: str | None = None,
) -> Iterable[Result]:
    """Yield ``function(item)`` for each item, in order.

    `function` and the items are pickled under a process or Dask backend, so results must be
    returned, not written in place. Items are taken in the calling process: pass paths or indices
    rather than a sequence that decodes audio. `progress` labels a progress bar.
    """
    return with_progress(_spread(function, items, n_jobs), len(items), progress)


def map_after_trial(
    function: Callable[[Any], Result],
    trial: Any,
    rest: Sequence[Any],
    n_trials: float,
    *,
    n_jobs: int | None,
) -> Iterator[Result]:
    """Yield as `map_items` does, but keep a short job away from processes and clusters.

    The whole job is `n_trials` times the first item, which is timed here. Threads start at once,
    so they need no trial.
    """
    if not rest or _workers(n_jobs)[1]:
        yield from _spread(function, [trial, *rest], n_jobs)
        return
    start = time.perf_counter()
    result = function(trial)
    expected = (time.perf_counter() - start) * n_trials
    yield result
    yield from _spread(function, rest, n_jobs if expected > _WORTH_SPREADING_SECONDS else 1)


def map_rows(
    function: Callable[[np.ndarray], Result],
    X: np.ndarray,
    *,
    block_rows: int,
    n_jobs: int | None,
    progress: str | None = None,
) -> Iterable[tuple[slice, Result]]:
    """Yield ``rows, function(X[rows])`` for consecutive blocks of rows.

    Blocks do not depend on `n_jobs`, so results do not either. They bound the working memory, the
    wait after Ctrl-C and the wait for the last worker: choose `block_rows` for 5 to 20 ms of work.
    """
    if len(X) <= block_rows:
        return [(slice(0, len(X)), function(X))] if len(X) else []
    n_blocks = 2 * -(-len(X) // (2 * block_rows))  # Equal and in pairs, so workers end together.
    edges = sorted({len(X) * i // n_blocks for i in range(n_blocks + 1)})
    blocks = [slice(start, stop) for start, stop in pairwise(edges)]
    first, *rest = (X[rows] for rows in blocks)
    results = map_after_trial(function, first, rest, len(blocks), n_jobs=n_jobs)
    return zip(blocks, with_progress(results, len(blocks), progress), strict=True)
