"""What the benchmarks share: the data folder, side-by-side timing and tables."""

import os
import sys
import time
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from threadpoolctl import threadpool_limits


def data_dir():
    """The folder of real recordings."""
    folder = os.environ.get("SPARSEAUDIO_DATA")
    if not folder:
        sys.exit("Set SPARSEAUDIO_DATA to the folder of recordings (see docs/datasets.md).")
    return Path(folder)


def best_time(function, repeats=3):
    """The shortest wall time of `function()` with BLAS on one thread, and its last result."""
    times = []
    with threadpool_limits(1):
        for _ in range(repeats):
            start = time.perf_counter()
            result = function()
            times.append(time.perf_counter() - start)
    return min(times), result


def print_table(title, header, rows):
    """Print a table in Markdown."""
    table = Table(*header, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*map(str, row))
    console = Console(width=200, markup=False, highlight=False)
    console.print(title)
    console.print(table)
