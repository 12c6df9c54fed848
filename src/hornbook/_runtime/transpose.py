"""Turns a square of rows into float32 columns in registers, instead of cell by cell."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hornbook._runtime.simd import Lanes, address, operation, repeated, shuffled

SIDE = 8
_ITEMS, _SINGLES, _DOUBLES = range(SIDE), Lanes(types.float32, SIDE), Lanes(types.float64, SIDE)


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Interleave the first half of the rows with the second: three times over, that transposes."""
    half = SIDE // 2
    low = [item // 2 + SIDE * (item % 2) for item in _ITEMS]
    high = [pick + half for pick in low]
    for _ in range(SIDE.bit_length() - 1):
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [shuffled(builder, a, b, picks) for a, b in pairs for picks in (low, high)]
    return rows


@intrinsic
def load_centred(_: Any, X: Any, rows: Any, column: Any, origin: Any, scale: Any) -> Any:
    """Return ``(X[rows] - origin) * scale`` for `SIDE` rows and as many columns from `column` on.

    The arithmetic is float64, and the result is a tuple of rows rounded to float32.
    """
    result = types.UniTuple(_SINGLES, SIDE)

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        data, listed, first, middle, factor = values

        def read(kind: Any, array: Any, at: Any) -> Any:
            place = address(context, builder, kind, array, at, Lanes(kind.dtype, SIDE))
            return builder.load(place, align=1)

        doubles = context.get_value_type(_DOUBLES)
        factors = repeated(builder, factor, SIDE)
        centre, numbers = read(origin, middle, first), read(rows, listed, first.type(0))
        width = builder.extract_value(context.make_array(X)(context, builder, data).shape, 1)
        square = []
        for item in _ITEMS:
            row = builder.sext(builder.extract_element(numbers, first.type(item)), first.type)
            cells = read(X, data, builder.add(builder.mul(row, width), first))
            cells = cells if X.dtype == types.float64 else builder.fpext(cells, doubles)
            scaled = builder.fmul(builder.fsub(cells, centre), factors)
            square.append(builder.fptrunc(scaled, context.get_value_type(_SINGLES)))
        return context.make_tuple(builder, result, square)

    return operation(result(X, rows, types.intp, origin, types.float64), emit)


@intrinsic
def store_transposed(_: Any, array: Any, at: Any, stride: Any, rows: Any) -> Any:
    """Write the columns of a tuple of `SIDE` rows, `stride` apart from the flat offset `at` on."""

    def emit(context: Any, builder: Any, data: Any, offset: Any, step: Any, square: Any) -> None:
        for column in _transposed(builder, cgutils.unpack_tuple(builder, square, SIDE)):
            builder.store(column, address(context, builder, array, data, offset, _SINGLES), align=1)
            offset = builder.add(offset, step)

    return operation(types.void(array, types.intp, types.intp, rows), emit)
