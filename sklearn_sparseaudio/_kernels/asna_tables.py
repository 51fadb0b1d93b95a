"""Dictionaries, laid out for ASNA. Several may be stacked, such as one for each class.

Spectra at a high rate often hold almost nothing in their upper bins. A dictionary's *head* is the
bins before that *tail*, or all of them if the tail would be short.
"""

from typing import Any, NamedTuple

import numpy as np

from .decibels import PER_NEPER, decibels
from .jit import kernel, leaf, leaf_kernel
from .loops import rolled
from .simd import (
    aligned_empty,
    aligned_zeros,
    lanes,
    load,
    padded,
    padded_rows,
    splat,
    total,
)
from .sketch import Sketch, empty_sketch, round_row

TAIL = 2e-4
"""The largest share of an atom or a frame that may lie in a tail."""

_LONGEST_HEAD = 0.8
_RUN = padded(1)


class Tables(NamedTuple):
    """Dictionaries in one precision. A stack has a `cover`, `balance` and `head` for each."""

    atoms: np.ndarray  # Padded rows, divided by their cost.
    cover: np.ndarray  # The largest atom value in each bin.
    penalty: np.ndarray  # The share of each atom's cost that is alpha.
    head: Any  # Its padded length.
    head_penalty: np.ndarray  # The share that is alpha or lies in the tail.
    balance: np.ndarray  # For each bin, a factor that moves from the atoms to the misfit.
    balanced: Sketch  # Of ``atoms / balance``.
    logs: Sketch  # Of ``log(atoms / cover)``.


@kernel
def measure_atoms(
    atoms: np.ndarray, edges: np.ndarray, alpha: float, per_cost: np.ndarray, cover: np.ndarray
) -> None:
    """Write the inverse of each atom's cost, and raise `cover` to that of each dictionary."""
    for d in range(len(cover)):
        for k in range(edges[d], edges[d + 1]):
            cost = alpha
            for b in range(atoms.shape[1]):
                cost += atoms[k, b]
            scale = per_cost[k] = 1.0 / cost if cost > 0 else 0.0
            for b in range(atoms.shape[1]):
                cover[d, b] = max(cover[d, b], atoms[k, b] * scale)


def stack_tables(
    atoms: np.ndarray,
    edges: np.ndarray,
    alpha: float,
    per_cost: np.ndarray,
    cover: np.ndarray,
    dtype: type,
) -> Tables:
    """Lay out the dictionaries between `edges`, given what `measure_atoms` found."""
    n_atoms, width = len(atoms), padded(atoms.shape[1])
    n_read = n_atoms + padded(1)  # A dictionary's last vector reaches past its end.
    penalty: np.ndarray = np.ones(n_read, dtype)
    penalty[:n_atoms] = np.where(per_cost > 0, alpha * per_cost, 1)
    stack = Tables(
        aligned_zeros((n_atoms, width), dtype),
        padded_rows(cover, dtype),
        penalty,
        np.empty(len(cover), np.int64),
        penalty.copy(),
        aligned_empty((len(cover), width), dtype),
        *(empty_sketch(n_read, width, dtype) for _ in range(2)),
    )
    stack.balance[:] = np.maximum(np.sqrt(stack.cover), 1e-12)
    _fill(atoms, edges, per_cost, stack, aligned_empty((2, width), dtype))
    return stack


@leaf_kernel
def _fill(
    atoms: np.ndarray, edges: np.ndarray, per_cost: np.ndarray, stack: Tables, spare: np.ndarray
) -> None:
    tiny = np.float32(1e-12)
    for d in range(len(stack.cover)):
        head = _RUN
        for k in range(edges[d], edges[d + 1]):
            scale = per_cost[k]
            for b in range(atoms.shape[1]):
                stack.atoms[k, b] = atoms[k, b] * scale
            atom, balance, cover = stack.atoms[k], stack.balance[d], stack.cover[d]
            for b in range(len(atom)):
                spare[0, b] = atom[b] / balance[b]
            for b in range(len(atom)):
                spare[1, b] = decibels(np.float32((atom[b] + tiny) / (cover[b] + tiny))) / PER_NEPER
            round_row(spare[0], stack.balanced, k)
            round_row(spare[1], stack.logs, k)
            while sum_from(head, stack.atoms[k]) > TAIL:
                head += _RUN
        stack.head[d] = head if head < _LONGEST_HEAD * spare.shape[1] else spare.shape[1]
        for k in range(edges[d], edges[d + 1]):
            stack.head_penalty[k] += sum_from(stack.head[d], stack.atoms[k])


@leaf
def sum_from(first: int, row: np.ndarray) -> float:
    """Return ``row[first:].sum()``, for a padded row and place."""
    sums = splat(row, 0.0)
    for b in rolled(first, len(row), lanes(row)):
        sums += load(row, b)
    return total(sums)


@leaf
def tables_of(stack: Tables, edges: np.ndarray, d: int, split: bool) -> Tables:
    """Return one dictionary of a stack. Unless `split`, it has no tail."""
    first, balanced, logs = edges[d], stack.balanced, stack.logs
    return Tables(
        stack.atoms[first : edges[d + 1]],
        stack.cover[d],
        stack.penalty[first:],
        stack.head[d] if split else stack.cover.shape[1],
        stack.head_penalty[first:],
        stack.balance[d],
        Sketch(balanced.values[first:], balanced.steps[first:]),
        Sketch(logs.values[first:], logs.steps[first:]),
    )
