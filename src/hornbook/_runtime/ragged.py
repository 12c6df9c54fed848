"""SIMD operations for short rows: a load of less than a register, and squares of such loads.

A square is one value that holds a register of each of as many rows as a register has lanes.
"""

from functools import partial
from typing import Any

import numba
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hornbook._runtime.simd import (
    LANES64,
    REGISTER_BYTES,
    Lanes,
    address,
    joined,
    masked_load,
    operation,
    shuffled,
)

NARROW = 4
_DOUBLES, _SQUARE = Lanes(types.float64), Lanes(types.float64, LANES64**2)


@intrinsic
def load_first(_: Any, array: Any, at: Any, count: Any) -> Any:
    """Return float64 lanes: `count` items from the flat offset `at` on, and then zeros.

    Any `count` is allowed, and memory past it is not touched. Narrower floats and signed
    integers are widened.
    """
    signature = _DOUBLES(array, types.intp, types.intp)
    return operation(signature, partial(_widened, array)) if array.layout == "C" else None


@intrinsic
def load_square(_: Any, array: Any, at: Any, stride: Any, count: Any) -> Any:
    """Return the square of what `load_first` finds at offsets that are `stride` apart."""

    def emit(context: Any, builder: Any, data: Any, offset: Any, step: Any, wanted: Any) -> Any:
        rows = []
        for _ in range(LANES64):
            rows.append(_widened(array, context, builder, data, offset, wanted))
            offset = builder.add(offset, step)
        return joined(builder, rows)

    signature = _SQUARE(array, types.intp, types.intp, types.intp)
    return operation(signature, emit) if array.layout == "C" else None


@intrinsic
def load_long(_: Any, array: Any, at: Any, count: Any) -> Any:
    """Do as `load_first`, with consecutive items enough to fill a square."""
    signature = _SQUARE(array, types.intp, types.intp)
    emit = partial(_widened, array, length=_SQUARE.count)
    return operation(signature, emit) if array.layout == "C" else None


@intrinsic
def load_narrow(_: Any, X: Any, row: Any) -> Any:
    """Return `NARROW` values: the columns of a register's worth of rows of X, and then zeros.

    X has from one to `NARROW` columns, and the rows start at `row`.
    """
    result = types.UniTuple(_DOUBLES, NARROW)

    def emit(context: Any, builder: Any, data: Any, first: Any) -> Any:
        n_columns = builder.extract_value(context.make_array(X)(context, builder, data).shape, 1)
        doubles, at = context.get_value_type(_DOUBLES), builder.mul(first, n_columns)
        columns = cgutils.alloca_once(builder, context.get_value_type(result))
        for width in range(1, NARROW + 1):
            with builder.if_then(builder.icmp_signed("==", n_columns, n_columns.type(width))):
                pointer = address(context, builder, X, data, at, Lanes(X.dtype, width * LANES64))
                cells, parts = builder.load(pointer, align=1), [doubles(None)] * NARROW
                for column in range(width):
                    picks = range(column, width * LANES64, width)
                    parts[column] = builder.fpext(shuffled(builder, cells, cells, picks), doubles)
                builder.store(context.make_tuple(builder, result, parts), columns)
        return builder.load(columns)

    return operation(result(X, types.intp), emit) if X.layout == "C" else None


@intrinsic
def interleaved(_: Any, first: Any, second: Any) -> Any:
    """Return the rows of two columns, one after another, as a value of twice the length."""
    picks = [row + column * LANES64 for row in range(LANES64) for column in range(2)]
    signature = Lanes(types.float64, 2 * LANES64)(_DOUBLES, _DOUBLES)
    return operation(signature, lambda _, builder, a, b: shuffled(builder, a, b, picks))


@intrinsic
def square_of(_: Any, value: Any) -> Any:
    """Return the square whose rows all hold `value`."""
    picks = list(range(LANES64)) * LANES64
    return operation(_SQUARE(_DOUBLES), lambda _, builder, row: shuffled(builder, row, row, picks))


@intrinsic
def row_totals(_: Any, square: Any) -> Any:
    """Return the `total` of each row of a square, bit for bit, and in fewer shuffles."""

    def emit(_: Any, builder: Any, cells: Any) -> Any:
        size = LANES64
        rows = [
            shuffled(builder, cells, cells, range(at, at + size)) for at in range(0, size**2, size)
        ]
        while size := size // 2:
            lows = [lane for lane in range(2 * LANES64) if not lane & size]
            halves = lows, [lane + size for lane in lows]
            pairs = zip(rows[::2], rows[1::2], strict=True)
            rows = [
                builder.fadd(*(shuffled(builder, *pair, half) for half in halves)) for pair in pairs
            ]
        return rows[0]

    return operation(_DOUBLES(_SQUARE), emit)


def _widened(array: Any, context: Any, builder: Any, *values: Any, length: int = LANES64) -> Any:
    kind, doubles = Lanes(array.dtype, length), Lanes(types.float64, length)
    widen = builder.fpext if kind.is_float else builder.sitofp
    return widen(_fetch(array, kind, context, builder, *values), context.get_value_type(doubles))


def _fetch(array: Any, kind: Lanes, context: Any, builder: Any, *values: Any) -> Any:
    data, offset, wanted = values
    fields = context.make_array(array)(context, builder, data)
    vector = context.get_value_type(kind)
    pointer = builder.bitcast(builder.gep(fields.data, [offset]), vector.as_pointer())
    whole = builder.icmp_signed(">=", wanted, wanted.type(kind.count))
    if numba.config.BOUNDSCHECK:
        with builder.if_then(builder.icmp_signed(">", wanted, wanted.type(0))):
            taken = builder.select(whole, wanted.type(kind.count), wanted)
            for index in (offset, builder.add(offset, builder.sub(taken, taken.type(1)))):
                cgutils.do_boundscheck(context, builder, index, fields.nitems)
    if REGISTER_BYTES == 64 and kind.count == LANES64:
        return masked_load(builder, pointer, wanted, kind)
    # Only a single AVX-512 mask is all but free, so elsewhere whole loads avoid it.
    result = cgutils.alloca_once(builder, vector)
    with builder.if_else(whole, likely=True) as (all_lanes, some_lanes):
        with all_lanes:
            builder.store(builder.load(pointer, align=1), result)
        with some_lanes:
            builder.store(masked_load(builder, pointer, wanted, kind), result)
    return builder.load(result)
