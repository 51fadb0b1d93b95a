"""Comparisons of vectors as bit masks, for kernels that search without a branch per element."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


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


@intrinsic
def where_greater(_: Any, a: Any, b: Any, values: Any) -> Any:
    """``where_greater(a, b, values)``: the values in the lanes where `a` exceeds `b`, else zero."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero = ir.Constant(args[2].type, None)
        return builder.select(builder.fcmp_ordered(">", args[0], args[1]), args[2], zero)

    return a(a, a, a), generate
