"""Explicit vectors for numba kernels.

numba vectorises simple loops by itself, but it does not keep a tile of sums in registers, which
is what small matrix products need. A `Vector` is one register of the machine that compiles it.
The operations are generic LLVM instructions, so they run on any processor.

Arrays must be C-contiguous, with rows padded to a whole number of vectors: see `padded`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

# Typed, an intrinsic would seem to want its typing context from every caller.
intrinsic: Any = extending.intrinsic

ALIGNMENT = 64
_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16


def padded(n: int) -> int:
    """Round a length up to a whole number of cache lines, and of pairs of vectors, of float32."""
    unit = max(16, VECTOR_BYTES // 2)
    return -(-n // unit) * unit


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike, new: Any = np.empty) -> np.ndarray:
    """Allocate an array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = new(size + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % ALIGNMENT)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Allocate as `aligned_empty` does. Pages that are never touched take no memory."""
    return aligned_empty(shape, dtype, np.zeros)


def padded_rows(values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Copy a matrix into aligned rows that are padded with zeros."""
    n_rows, n_columns = values.shape
    rows = aligned_empty((n_rows, padded(n_columns)), dtype)
    rows[:, :n_columns] = values
    rows[:, n_columns:] = 0
    return rows


class Vector(types.Type):
    """The numba type of one register of floats, or of `lanes` of them. It supports ``+ - * /``."""

    def __init__(self, dtype: Any, lanes: int | None = None) -> None:
        self.dtype = dtype
        self.lanes = lanes or VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(name=f"Vector({dtype}x{self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of ``array[index]`` as a pointer to a vector."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    if isinstance(index_type, types.BaseTuple):
        pairs = list(zip(cgutils.unpack_tuple(builder, args[1]), signature.args[1], strict=True))
    else:
        pairs = [(args[1], index_type)]
    index = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]
    address = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(address, context.get_value_type(Vector(array_type.dtype)).as_pointer())


def shuffle(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(a, b, mask)


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """``lanes(array)``: how many of its elements fill a vector."""
    count = Vector(array.dtype).lanes
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


def _precision(name: str) -> Any:
    @intrinsic
    def constant(_: Any, array: Any) -> Any:
        value = float(getattr(np.finfo(str(array.dtype)), name))
        return types.float64(array), lambda context, *_: context.get_constant(types.float64, value)

    return constant


# ``epsilon(array)`` and ``tiniest(array)``. `np.finfo` works in kernels, but is slow to compile.
epsilon, tiniest = _precision("eps"), _precision("tiny")


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """``load(array, (row, column))``: the vector that starts there. Bounds are not checked."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args), align=4)

    return Vector(array.dtype)(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """``store(array, (row, column), vector)``. Bounds are not checked."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, signature, args), align=4)

    return types.void(array, index, Vector(array.dtype)), generate


def fetch_ahead(builder: Any, address: Any) -> None:
    """Ask for a cache line that will be read. A wrong address does no harm."""
    word, pointer = ir.IntType(32), cgutils.voidptr_t
    kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
    function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
    builder.call(function, [builder.bitcast(address, pointer), word(0), word(3), word(1)])


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """``prefetch(array, (row, column))``: `fetch_ahead` of that place."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        fetch_ahead(builder, _pointer(context, builder, signature, args))

    return types.void(array, index), generate


@intrinsic
def splat(_: Any, array: Any, value: Any) -> Any:
    """``splat(array, value)``: a vector of the array's dtype with the value in every lane."""
    vector = Vector(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
        first = builder.insert_element(empty, args[1], ir.IntType(32)(0))
        return shuffle(builder, first, empty, [0] * vector.lanes)

    return vector(array, array.dtype), generate


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def instruction(name: str) -> Callable[..., Any]:
    """An arithmetic instruction that may fuse with its neighbour into a multiply-add."""
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=("contract",))


def _lanewise(combine: Callable[..., Any]) -> Any:
    @intrinsic
    def lanewise(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda context, builder, signature, args: combine(builder, *args)

    return lanewise


def _define_operator(function: Callable[..., Any], name: str) -> None:
    def result_type(a: Any, b: Any) -> Any:
        return a if isinstance(a, Vector) and a == b else None

    type_callable(function)(lambda context: result_type)
    lower_builtin(function, Vector, Vector)(
        lambda context, builder, signature, args: instruction(name)(builder, *args)
    )


for _name, _llvm_name in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _llvm_name)
    _define_operator(getattr(operator, f"i{_name}"), _llvm_name)

maximum = _lanewise(_larger)
minimum = _lanewise(_smaller)


@intrinsic
def square_root(_: Any, a: Any) -> Any:
    """``square_root(a)``, in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name, kind = f"llvm.sqrt.v{a.lanes}f{a.dtype.bitwidth}", args[0].type
        root = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name)
        return builder.call(root, args)

    return a(a), generate


def fold(builder: Any, vectors: list[Any], combine: Callable[..., Any], keep: int = 1) -> Any:
    """Reduce each of a power of two of vectors to `keep` lanes of a single, shorter vector."""
    run = vectors[0].type.count  # Each original vector occupies this many adjacent lanes.
    while run > keep or len(vectors) > 1:
        count = vectors[0].type.count
        if len(vectors) > 1:
            pairs, count = list(zip(vectors[::2], vectors[1::2], strict=True)), 2 * count
        else:
            pairs = [(vectors[0], vectors[0])]
        if run == keep:
            vectors = [shuffle(builder, a, b, list(range(count))) for a, b in pairs]
            continue
        run //= 2
        low = [i for i in range(count) if i // run % 2 == 0]
        high = [i + run for i in low]
        vectors = [
            combine(builder, shuffle(builder, a, b, low), shuffle(builder, a, b, high))
            for a, b in pairs
        ]
    return vectors[0]


def fold_fours(builder: Any, vectors: list[Any], combine: Callable[..., Any]) -> Any:
    """As `fold`, for a multiple of four vectors. Shuffles within 16 bytes are quicker."""
    count = vectors[0].type.count
    if count < 4:
        return fold(builder, vectors, combine)
    for picks in ([0, count, 1, count + 1], [0, 1, count, count + 1]):
        low = [first + i for first in range(0, count, 4) for i in picks]
        high = [i + 2 for i in low]
        vectors = [
            combine(builder, shuffle(builder, a, b, low), shuffle(builder, a, b, high))
            for a, b in zip(vectors[::2], vectors[1::2], strict=True)
        ]
    return fold(builder, vectors, combine, 4)


def _reduction(combine: Callable[..., Any]) -> Any:
    @intrinsic
    def reduction(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.extract_element(fold(builder, [args[0]], combine), ir.IntType(32)(0))

        return vector.dtype(vector), generate

    return reduction


total = _reduction(instruction("fadd"))
largest = _reduction(_larger)


@intrinsic
def first_equal(_: Any, a: Any, b: Any) -> Any:
    """``first_equal(a, b)``: the first lane in which the vectors agree, or the number of lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("==", *args), ir.IntType(a.lanes))
        lane = builder.cttz(bits, cgutils.false_bit)
        return builder.zext(lane, context.get_value_type(types.intp))

    return types.intp(a, a), generate


@intrinsic
def where_above(_: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """``where_above(a, b, yes, no)``: `yes` in the lanes where ``a > b``, `no` in the others."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", args[0], args[1]), args[2], args[3])

    return a(a, a, a, a), generate


@intrinsic
def greater(_: Any, a: Any, b: Any) -> Any:
    """``greater(a, b)``: an integer whose bit i is set if lane i of `a` exceeds that of `b`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", *args), ir.IntType(a.lanes))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(a, a), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """``lowest_bit(bits)``: the place of the lowest bit that is set, or 64 if none is."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    """``count_bits(bits)``: how many bits are set."""
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])
