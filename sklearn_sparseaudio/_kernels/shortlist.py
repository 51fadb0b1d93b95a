"""Listing the largest few of many values: exactly, or roughly and twice as fast.

For the rough list, a value's place is written into its lowest bits, which makes it a *key*. Each of
`SIZE` lanes keeps its two largest keys, and the larger half of those is the list. No branch depends
on the values, and one is missed only if two larger ones share its lane.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from .jit import leaf
from .linalg import count_from, list_from
from .simd import intrinsic, lanes, load, splat, store, where_above

SIZE = 16
_PLACE = 2**14 - 1  # The bits of a key that hold its place.


@intrinsic
def keyed(_: Any, values: Any, first: Any) -> Any:
    """``keyed(values, first)``: the keys of non-negative float32 in the places from `first`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = ir.VectorType(ir.IntType(32), values.lanes)
        start = builder.insert_element(
            words(None), builder.trunc(args[1], words.element), words.element(0)
        )
        places = builder.add(
            builder.shuffle_vector(start, start, words(None)), words(list(range(values.lanes)))
        )
        high = builder.and_(builder.bitcast(args[0], words), words([~_PLACE] * values.lanes))
        return builder.bitcast(builder.or_(high, places), args[0].type)

    return values(values, first), generate


@leaf
def rank_places(keys: np.ndarray, places: np.ndarray) -> None:
    """List the places in ``2 * SIZE`` keys, from the largest. As many after them are scratch."""
    zero, one, ranks = splat(keys, 0.0), splat(keys, 1.0), keys[2 * SIZE :]
    for j in range(0, 2 * SIZE, lanes(keys)):
        own, even, odd = load(keys, j), zero, zero
        for i in range(0, 2 * SIZE, 2):
            even += where_above(splat(keys, keys[i]), own, one, zero)
            odd += where_above(splat(keys, keys[i + 1]), own, one, zero)
        store(ranks, j, even + odd)
    for i in range(2 * SIZE):
        places[np.uint32(np.int32(ranks[i]))] = np.float32(keys[i]).view(np.int32) & _PLACE


@leaf
def list_largest(
    values: np.ndarray, top: float, floor: float, places: np.ndarray, listed: np.ndarray
) -> int:
    """List the places of up to `SIZE` of the largest values that reach `floor`, and count them.

    It bisects for a cut that leaves a nearly full list, though ties may overfill it.
    """
    low, high, least = floor, np.float64(top), np.inf
    n = n_above = 0
    for _ in range(12):
        middle = 0.5 * (low + high)
        if middle < least and n <= SIZE:  # Only values near the cut are counted again.
            least = max(middle / 2, floor)
            n = list_from(least, values, places, listed)
            store(listed, n, splat(listed, 0.0))
        count = count_from(middle, listed[:n])
        if count > SIZE:
            low = middle
        else:
            high, n_above = middle, count
            if count >= SIZE - 4:
                break
    cut, count = np.float32(high if n_above > 0 else low), 0
    for j in range(n):
        places[count] = places[j]
        count += listed[j] >= cut
    return count
