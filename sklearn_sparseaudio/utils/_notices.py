"""Warnings that a call gives once, however many blocks, clips, classes or workers raise them."""

import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple


class Notice(NamedTuple):
    """A warning. Those on one topic merge into the first, and their totals add up."""

    topic: str
    text: str
    category: type[Warning] = UserWarning
    total: int = 0  #: If not 0, it takes the place of ``{total}`` in the text.


_thread = threading.local()
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def report(notice: Notice) -> None:
    """Warn, or hold the notice back if this thread is inside `merged_warnings`."""
    held = getattr(_thread, "held", None)
    if held is None:
        text = notice.text.format(total=notice.total) if notice.total else notice.text
        warnings.warn(text, notice.category, stacklevel=_caller_level())
    elif first := held.get(notice.topic):
        held[notice.topic] = first._replace(total=first.total + notice.total)
    else:
        held[notice.topic] = notice


class _Holding:
    """A context in which this thread's notices are gathered."""

    def __enter__(self) -> dict[str, Notice]:
        self._outer, _thread.held = getattr(_thread, "held", None), {}
        return _thread.held

    def __exit__(self, *error: object) -> None:
        _thread.held = self._outer


@contextmanager
def merged_warnings() -> Iterator[None]:
    """Report one notice for each topic at the end. It also works as a decorator."""
    with _Holding() as held:
        yield
    for notice in held.values():
        report(notice)


def call_with_notices(function: Callable[[Any], Any], item: Any) -> tuple[Any, list[Notice]]:
    """Run a worker's task, and return its notices for the caller to report."""
    with _Holding() as held:
        return function(item), list(held.values())


def _caller_level() -> int:
    """Return the `stacklevel`, for `report`, of the first frame outside this package."""
    frame: Any = sys._getframe(1)
    level, inner = 1, (_PACKAGE, contextmanager.__code__.co_filename)
    while frame.f_back and frame.f_code.co_filename.startswith(inner):
        frame, level = frame.f_back, level + 1
    return level
