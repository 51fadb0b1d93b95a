"""Loops that LLVM leaves as they are written.

It would unroll a loop of a few vectors eight times, and add a second loop for the rest. That is
slow to compile, and seldom quicker to run.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model

from .simd import intrinsic


def opaque(builder: Any, index: Any) -> Any:
    """Pass an index through an empty piece of assembly, so that its values cannot be foreseen."""
    return builder.asm(ir.FunctionType(index.type, [index.type]), "", "=r,0", [index], False)


class _Rolled(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("rolled", types.intp)


@register_model(_Rolled)
class _RolledModel(models.StructModel):
    def __init__(self, manager: Any, kind: _Rolled) -> None:
        place = types.EphemeralPointer(types.intp)
        super().__init__(manager, kind, [("next", place), ("stop", types.intp), ("by", types.intp)])


@intrinsic
def rolled(_: Any, start: Any, stop: Any, step: Any) -> Any:
    """``rolled(start, stop, step)``: as `range` in a ``for`` statement, with a positive step."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        loop = context.make_helper(builder, signature.return_type)
        first, loop.stop, loop.by = args
        loop.next = cgutils.alloca_once_value(builder, first)
        return loop._getvalue()

    return _Rolled()(types.intp, types.intp, types.intp), generate


@lower_builtin("iternext", _Rolled)
@iternext_impl(RefType.UNTRACKED)
def _advance(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    loop = context.make_helper(builder, signature.args[0], args[0])
    index = builder.load(loop.next)
    result.set_valid(builder.icmp_signed("<", index, loop.stop))
    result.yield_(index)
    builder.store(opaque(builder, builder.add(index, loop.by)), loop.next)
