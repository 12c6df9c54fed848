"""SIMD operations for short rows: a load of less than a register, and sums of several."""

from functools import partial
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hornbook._runtime.simd import (
    LANES64,
    REGISTER_BYTES,
    Lanes,
    call_llvm,
    operation,
    repeated,
    shuffled,
)


@intrinsic
def load_first(_: Any, array: Any, at: Any, count: Any) -> Any:
    """Return float64 lanes: `count` items from the flat offset `at` on, and then zeros.

    Any `count` is allowed, and memory past it is not touched. Narrower floats and signed
    integers are widened.
    """
    kind, doubles = Lanes(array.dtype, LANES64), Lanes(types.float64)

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        widen = builder.fpext if kind.is_float else builder.sitofp
        return widen(fetch(context, builder, *values), context.get_value_type(doubles))

    def fetch(context: Any, builder: Any, data: Any, offset: Any, wanted: Any) -> Any:
        fields = context.make_array(array)(context, builder, data)
        vector = context.get_value_type(kind)
        pointer = builder.bitcast(builder.gep(fields.data, [offset]), vector.as_pointer())
        whole = builder.icmp_signed(">=", wanted, wanted.type(kind.count))
        if numba.config.BOUNDSCHECK:
            with builder.if_then(builder.icmp_signed(">", wanted, wanted.type(0))):
                taken = builder.select(whole, wanted.type(kind.count), wanted)
                for index in (offset, builder.add(offset, builder.sub(taken, taken.type(1)))):
                    cgutils.do_boundscheck(context, builder, index, fields.nitems)
        if REGISTER_BYTES > 16:
            return _masked_load(builder, pointer, wanted, kind)
        # CPUs with short registers imitate the mask lane by lane, so whole loads avoid it.
        result = cgutils.alloca_once(builder, vector)
        with builder.if_else(whole, likely=True) as (all_lanes, some_lanes):
            with all_lanes:
                builder.store(builder.load(pointer, align=1), result)
            with some_lanes:
                builder.store(_masked_load(builder, pointer, wanted, kind), result)
        return builder.load(result)

    return operation(doubles(array, types.intp, types.intp), emit) if array.layout == "C" else None


@intrinsic
def four_totals(_: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Return the `total` of each value, bit for bit, as four lanes and in fewer shuffles."""

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        pick = partial(shuffled, builder)

        def halved(left: Any, right: Any, size: int, n_groups: int) -> Any:
            lows = [lane for lane in range(n_groups * size) if lane % size < size // 2]
            highs = [lane + size // 2 for lane in lows]
            return builder.fadd(pick(left, right, lows), pick(left, right, highs))

        size = first.count
        left, right = halved(values[0], values[1], size, 2), halved(values[2], values[3], size, 2)
        joined = pick(left, right, range(2 * size))
        while (size := size // 2) > 1:
            joined = halved(joined, joined, size, 4)
        return joined

    return operation(Lanes(first.dtype, 4)(first, first, first, first), emit)


def _masked_load(builder: Any, pointer: Any, count: Any, kind: Lanes) -> Any:
    vector = pointer.type.pointee
    limit = repeated(builder, count, kind.count)
    mask = builder.icmp_signed("<", limit.type(list(range(kind.count))), limit)
    name = f"llvm.masked.load.{kind.suffix}.p0"
    return call_llvm(builder, name, vector, pointer, ir.IntType(32)(1), mask, vector(None))
