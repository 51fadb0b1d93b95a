"""Inner products of rows that are rounded to 16-bit integers.

They take half the memory of float32, and x86 multiplies them twice as fast. Each row is scaled to
the length `LEVELS`, so no sum overflows, and a product is within `product_error` of the true one.
That is enough to rule atoms and classes out, and for a Hessian. The sums are exact, so a product
does not depend on the rows around it.
"""

import math
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .jit import kernel, leaf
from .loops import opaque, rolled
from .simd import (
    VECTOR_BYTES,
    Vector,
    aligned_zeros,
    fetch_ahead,
    fold,
    fold_fours,
    instruction,
    intrinsic,
    padded,
    shuffle,
    tiniest,
)

LEVELS = 32_000
TILE_ROWS = 4 if VECTOR_BYTES == 64 else 2  # A tile has four columns, and stays in registers.
_PAIRS = VECTOR_BYTES // 4  # Pairs of integers in a vector.
X86 = platform.machine().lower() in ("x86_64", "amd64")
_ROUNDER = 1.5 * 2**23  # Adding it leaves the nearest integer in the low bits of a float32.


class Sketch(NamedTuple):
    """Row i is about ``values[i] * steps[i]``, but shuffled within runs of ``padded(1)``."""

    values: np.ndarray  # int16, or float64 where nothing may be rounded.
    steps: np.ndarray


def empty_sketch(n_rows: int, width: int, dtype: type, values: type = np.int16) -> Sketch:
    """Allocate a sketch for rows of `dtype` and of a padded width."""
    n_rows = padded(n_rows + 15)
    return Sketch(aligned_zeros((n_rows, width), values), aligned_zeros((n_rows,), dtype))


@leaf
def product_error(sketch: Sketch) -> float:
    """The most by which a product is out, over the lengths of its two rows."""
    return 1.01 * math.sqrt(sketch.values.shape[1]) / LEVELS + 1e-5


def _address(context: Any, builder: Any, kind: Any, array: Any, *index: Any) -> Any:
    array = context.make_array(kind)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, kind, array, list(index))


def _vector_at(builder: Any, address: Any, element: Any, count: int) -> Any:
    return builder.bitcast(address, ir.VectorType(element, count).as_pointer())


def interleave(builder: Any, low: Any, high: Any) -> Any:
    """Round two vectors of float32 into the halves of one of int32."""
    words, rounder = ir.VectorType(ir.IntType(32), _PAIRS), low.type([_ROUNDER] * _PAIRS)
    low, high = (
        builder.bitcast(instruction("fadd")(builder, each, rounder), words) for each in (low, high)
    )
    return builder.or_(
        builder.and_(low, words([0xFFFF] * _PAIRS)), builder.shl(high, words([16] * _PAIRS))
    )


@intrinsic
def _store_scaled(_: Any, values: Any, row: Any, source: Any, column: Any, scale: Any) -> Any:
    """Set ``2 * _PAIRS`` entries of ``values[row]``, from `column`, to ``source * scale``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        element = context.get_value_type(source.dtype)
        start = _address(context, builder, source, args[2], args[3])
        vector = builder.load(_vector_at(builder, start, element, 2 * _PAIRS), align=4)
        factor = builder.insert_element(vector, args[4], ir.IntType(32)(0))
        vector = instruction("fmul")(
            builder, vector, shuffle(builder, factor, factor, [0] * 2 * _PAIRS)
        )
        if values.dtype == types.int16:
            vector = builder.fptrunc(vector, ir.VectorType(ir.FloatType(), 2 * _PAIRS))
            places = list(range(2 * _PAIRS))
            low, high = (
                shuffle(builder, vector, vector, p) for p in (places[:_PAIRS], places[_PAIRS:])
            )
            vector = interleave(builder, low, high)
        target = _address(context, builder, values, args[0], args[1], args[3])
        builder.store(vector, builder.bitcast(target, vector.type.as_pointer()), align=4)

    return types.void(values, types.intp, source, types.intp, source.dtype), generate


@leaf
def _round_to(step: float, source: np.ndarray, sketch: Sketch, row: int) -> None:
    sketch.steps[row], scale = step, 1 / step
    for column in rolled(0, len(source), 2 * _PAIRS):
        _store_scaled(sketch.values, row, source, column, scale)


@leaf
def round_row(source: np.ndarray, sketch: Sketch, row: int) -> None:
    """Make ``sketch[row]`` of `source`."""
    energy = source.dtype.type(0)
    for i in range(len(source)):
        energy += source[i] * source[i]
    least = tiniest(source) * len(source)  # What the sum may have lost to underflow.
    _round_to(math.sqrt(energy + least) / LEVELS, source, sketch, row)


@leaf
def round_start(source: np.ndarray, sketch: Sketch, row: int, ends: np.ndarray) -> None:
    """Make ``sketch[row]`` of `source` and zeros after it, and note in `ends` where those begin."""
    round_row(source, sketch, row)
    ends[row] = len(source)
    rest = sketch.values[row][len(source) :]
    for i in range(len(rest)):
        rest[i] = 0


@leaf
def round_weights(weights: np.ndarray, peak: float, sketch: Sketch) -> None:
    """Make ``sketch[0]`` of weights from 0 to `peak`, as unsigned integers for `weigh_row`."""
    _round_to(peak / 65_500, weights, sketch, 0)


@kernel
def round_rows(rows: np.ndarray, sketch: Sketch, first: int) -> None:
    """Make the sketch's rows from `first` on of padded rows."""
    for i in range(len(rows)):
        round_row(rows[i], sketch, first + i)


def multiply_pairs(builder: Any, a: Any, b: Any) -> Any:
    """Multiply int16 into int32 and add in pairs: neighbours on x86, which fuses those."""
    wide = ir.VectorType(ir.IntType(32), 2 * _PAIRS)
    products = builder.mul(builder.sext(a, wide), builder.sext(b, wide))
    places = list(range(2 * _PAIRS))
    halves = (places[::2], places[1::2]) if X86 else (places[:_PAIRS], places[_PAIRS:])
    return builder.add(*(shuffle(builder, products, products, half) for half in halves))


@intrinsic
def _weigh(_: Any, source: Any, k: Any, weights: Any, out: Any, row: Any, width: Any) -> Any:
    """Set ``out[row] = source[k] * weights[0] >> 16``, and return the sum of its squares."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, short = args[1].type(0), ir.IntType(16)
        rows = [
            _vector_at(
                builder, _address(context, builder, kind, array, i, first), short, 2 * _PAIRS
            )
            for kind, array, i in zip(
                (source, weights, out),
                (args[0], *args[2:4]),
                (args[1], first, args[4]),
                strict=True,
            )
        ]
        wide = ir.VectorType(ir.IntType(32), 2 * _PAIRS)
        energy = cgutils.alloca_once_value(builder, ir.VectorType(ir.IntType(32), _PAIRS)(None))
        with cgutils.for_range(builder, builder.udiv(args[5], first.type(2 * _PAIRS))) as loop:
            *inputs, target = (builder.gep(start, [loop.index]) for start in rows)
            a, b = (builder.zext(builder.load(place, align=4), wide) for place in inputs)
            high = builder.lshr(builder.mul(a, b), wide([16] * 2 * _PAIRS))
            high = builder.trunc(high, ir.VectorType(short, 2 * _PAIRS))
            builder.store(high, builder.bitcast(target, high.type.as_pointer()), align=4)
            squares = multiply_pairs(builder, high, high)
            builder.store(builder.add(builder.load(energy), squares), energy)
        energy = fold(builder, [builder.load(energy)], ir.IRBuilder.add)
        return builder.extract_element(energy, ir.IntType(32)(0))

    if out.dtype != types.int16:
        return types.int32(source, k, weights, out, row, width), lambda *_: ir.IntType(32)(0)
    return types.int32(source, types.intp, weights, out, types.intp, types.intp), generate


@leaf
def weigh_row(source: Sketch, k: int, weights: Sketch, out: Sketch, row: int, width: int) -> float:
    """Make ``out[row, :width]`` of the non-negative ``source[k] * weights[0]``, all in 16 bits.

    Returns the row's mean square in steps, of which rounding may have taken up to one from each
    entry. That is 0, and nothing is made, if `out` is not of integers.
    """
    out.steps[row] = source.steps[k] * weights.steps[0] * 2**16
    return _weigh(source.values, k, weights.values, out.values, row, width) / width


@contextmanager
def _sweep(builder: Any, size: Any, rows: list[Any]) -> Iterator[list[Any]]:
    """Loop over `size` bytes of some rows, and yield pointers to their vectors.

    One offset serves all rows. LLVM may otherwise advance each pointer apart, which is slower.
    """
    ends = [builder.gep(builder.bitcast(row, cgutils.voidptr_t), [size]) for row in rows]
    counter = cgutils.alloca_once_value(builder, builder.neg(size))
    body, after = (builder.append_basic_block(name) for name in ("sweep", "swept"))
    builder.cbranch(builder.icmp_signed(">", size, size.type(0)), body, after)
    builder.position_at_end(body)
    offset = opaque(builder, builder.load(counter))
    yield [builder.bitcast(builder.gep(end, [offset]), rows[0].type) for end in ends]
    offset = builder.add(offset, size.type(VECTOR_BYTES))
    builder.store(offset, counter)
    builder.cbranch(builder.icmp_signed("!=", offset, size.type(0)), body, after)
    builder.position_at_end(after)


def _tile_of(n_columns: int) -> Any:
    @intrinsic
    def tile(_: Any, a: Any, i: Any, b: Any, j: Any, width: Any, ahead: Any) -> Any:
        """The products of rows from i with rows from j, over `width` columns.

        Meanwhile, two rows of `b` from `ahead` are fetched into the cache, unless that is None.
        """
        values, steps = a
        multiply, add = instruction("fmul"), instruction("fadd")
        lane_type, n_lanes = steps.dtype, Vector(values.dtype).lanes
        if whole := values.dtype == types.int16:
            multiply, add, lane_type = multiply_pairs, ir.IRBuilder.add, types.int32

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            element, real = (context.get_value_type(each.dtype) for each in a)

            def operand(sketch: Any, first: Any, places: list[int]) -> tuple[list[Any], Any]:
                """Pointers to the rows, and their steps in the layout of the tile."""
                matrix, scales = cgutils.unpack_tuple(builder, sketch)
                rows = [builder.add(first, first.type(n)) for n in range(max(places) + 1)]
                starts = [_address(context, builder, values, matrix, n, n.type(0)) for n in rows]
                scales = _address(context, builder, steps, scales, first)
                scales = builder.load(_vector_at(builder, scales, real, len(rows)), align=4)
                pointers = [_vector_at(builder, start, element, n_lanes) for start in starts]
                return pointers, shuffle(builder, scales, scales, places)

            cells = range(4 * TILE_ROWS)
            left, left_steps = operand(args[0], args[1], [n // n_columns for n in cells])
            right, right_steps = operand(args[2], args[3], [n % n_columns for n in cells])
            later = [] if ahead == types.none else operand(args[2], args[5], [0, 1])[0]
            zero = ir.Constant(context.get_value_type(Vector(lane_type)), None)
            sums = [cgutils.alloca_once_value(builder, zero) for _ in cells]
            size = builder.mul(args[4], args[4].type(values.dtype.bitwidth // 8))
            with _sweep(builder, size, [*left, *right, *later]) as places:
                for place in places[len(left) + n_columns :]:
                    fetch_ahead(builder, place)
                vectors = [
                    builder.load(place, align=4) for place in places[: len(left) + n_columns]
                ]
                xs, ys = vectors[: len(left)], vectors[len(left) :]
                for n, cell in enumerate(sums):
                    product = multiply(builder, xs[n // n_columns], ys[n % n_columns])
                    builder.store(add(builder, builder.load(cell), product), cell)
            result = fold_fours(builder, [builder.load(cell) for cell in sums], add)
            if whole:
                result = builder.sitofp(result, left_steps.type)
            scale = instruction("fmul")
            return scale(builder, result, scale(builder, left_steps, right_steps))

        arguments = a, types.intp, a, types.intp, types.intp, ahead
        return Vector(steps.dtype, 4 * TILE_ROWS)(*arguments), generate

    return tile


def _tile_store(rows: list[list[int]]) -> Any:
    @intrinsic
    def store(_: Any, out: Any, i: Any, j: Any, tile: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            for n, places in enumerate(rows):
                part = shuffle(builder, args[3], args[3], places)
                row = builder.add(args[1], args[1].type(n))
                target = _address(context, builder, out, args[0], row, args[2])
                builder.store(part, builder.bitcast(target, part.type.as_pointer()), align=4)

        return types.void(out, types.intp, types.intp, Vector(out.dtype, 4 * TILE_ROWS)), generate

    return store


_CELLS = np.arange(4 * TILE_ROWS).reshape(TILE_ROWS, 4)
_store_tile, _store_transposed = _tile_store(_CELLS.tolist()), _tile_store(_CELLS.T.tolist())
_tile, _line, _store_line = (
    _tile_of(4),
    _tile_of(_CELLS.size),
    _tile_store([_CELLS.ravel().tolist()]),
)


@leaf
def products(
    a: Sketch, n: int, b: Sketch, start: int, stop: int, width: int, out: Any, ends: Any = None
) -> None:
    """Set ``out[:n, start:stop] = a[:n, :width] @ b[start:stop, :width].T``, for a few rows of `a`.

    `width` is padded. Whole tiles are written, so up to 3 more rows and 15 more columns. If the
    rows were made by `round_start`, their `ends` save time.
    """
    if n == 1:  # As in a live stream. A tile that is one row high wastes nothing.
        used = width if ends is None else min(ends[0], width)
        for j in range(start, stop, 4 * TILE_ROWS):
            _store_line(out, 0, j, _line(a, 0, b, j, used, None))
        return
    for j in range(start, stop, 4):
        for i in range(0, n, TILE_ROWS):
            used = width
            if ends is not None:
                used = 0
                for row in range(TILE_ROWS):
                    used = max(min(ends[np.uint64(i + row)], width), used)
            ahead = j + 4 + i // TILE_ROWS % 2 * 2
            _store_tile(out, i, j, _tile(a, i, b, j, used, ahead))


@leaf
def extend_gram(a: Sketch, known: int, n: int, width: int, out: np.ndarray) -> None:
    """Fill whole tiles, from `known` up to `n`, of the Gram matrix of ``a[:, :width]``."""
    for j in range(0, n, 4):
        for i in range(max(j, known - known % TILE_ROWS), n, TILE_ROWS):
            tile = _tile(a, i, a, j, width, None)
            _store_tile(out, i, j, tile)
            _store_transposed(out, j, i, tile)
