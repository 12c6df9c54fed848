"""A hint to the CPU to fetch memory early, for reads in an order that it cannot foresee."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from hornbook._runtime.simd import call_llvm, operation

CACHE_LINE_BYTES = 64


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start to fetch the item of a contiguous array at the flat offset `at`. It never faults."""

    def emit(context: Any, builder: Any, data: Any, offset: Any) -> None:
        item = builder.gep(context.make_array(array)(context, builder, data).data, [offset])
        pointer = builder.bitcast(item, ir.IntType(8).as_pointer())
        read, keep_close, is_data = (ir.IntType(32)(flag) for flag in (0, 3, 1))
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, read, keep_close, is_data)

    return operation(types.void(array, types.intp), emit)
