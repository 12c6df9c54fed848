"""SIMD products of 16-bit integers, of which a CPU multiplies and adds two pairs in each lane.

The sums have 32 bits, and wrap.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from hornbook._runtime.simd import LANES32, Lanes, address, call_llvm, operation, repeated, shuffled

SHORTS = 4 * LANES32
"""How many items each operation covers: two registers."""
_ITEMS = Lanes(types.int16, SHORTS)
_PAIR_SUMS, _COLUMN_SUMS = Lanes(types.int32, SHORTS // 2), Lanes(types.int32, SHORTS)
_WORD = ir.IntType(32)
# Interleaving is one instruction if each register takes four of every eight items.
_GROUP = SHORTS // 2
_ORDER = sorted(range(SHORTS), key=lambda item: (item // _GROUP, item & 4, item))


def _load(context: Any, builder: Any, array: Any, data: Any, at: Any) -> Any:
    return builder.load(address(context, builder, array, data, at, _ITEMS), align=1)


def _pair_sums(builder: Any, left: Any, right: Any) -> Any:
    count = left.type.count
    products = builder.mul(*(builder.sext(x, ir.VectorType(_WORD, count)) for x in (left, right)))
    return builder.add(
        *(shuffled(builder, products, products, range(at, count, 2)) for at in (0, 1))
    )


@intrinsic
def no_pair_sums(_: Any) -> Any:
    """Return zeros to which `pair_sums` can be added."""
    return operation(_PAIR_SUMS(), lambda context, _: context.get_value_type(_PAIR_SUMS)(None))


@intrinsic
def pair_sums(_: Any, left: Any, left_at: Any, right: Any, right_at: Any) -> Any:
    """Multiply the items of two arrays from the flat offsets on, and add neighbours."""

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        one = _load(context, builder, left, *values[:2])
        return _pair_sums(builder, one, _load(context, builder, right, *values[2:]))

    return operation(_PAIR_SUMS(left, types.intp, right, types.intp), emit)


@intrinsic
def as_floats(_: Any, sums: Any) -> Any:
    """Return integer lanes as float32."""
    kind = Lanes(types.float32, sums.count)
    return operation(
        kind(sums), lambda context, builder, x: builder.sitofp(x, context.get_value_type(kind))
    )


@intrinsic
def two_rows(_: Any, cells: Any, one: Any, other: Any, factors: Any, at: Any) -> Any:
    """Return the cells from two flat offsets on, times two `factors` from `at` on, and added.

    The lanes are in an order that only `add_columns` knows.
    """

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        data, *offsets, factor_data, place = values
        first, second = (_load(context, builder, cells, data, offset) for offset in offsets)
        picks = [pick for item in _ORDER for pick in (item, SHORTS + item)]
        zipped = shuffled(builder, first, second, picks)
        pair = address(context, builder, factors, factor_data, place, Lanes(types.int16, 2))
        word = builder.load(builder.bitcast(pair, _WORD.as_pointer()), align=1)
        pairs = builder.bitcast(repeated(builder, word, SHORTS), zipped.type)
        return _pair_sums(builder, zipped, pairs)

    return operation(_COLUMN_SUMS(cells, types.intp, types.intp, factors, types.intp), emit)


@intrinsic
def add_columns(_: Any, array: Any, at: Any, sums: Any, unit: Any) -> Any:
    """Add a total of `two_rows`, times `unit`, to a float64 array from the flat offset `at` on."""
    kind = Lanes(types.float64, SHORTS)

    def emit(context: Any, builder: Any, data: Any, offset: Any, words: Any, factor: Any) -> None:
        pointer = address(context, builder, array, data, offset, kind)
        vector = pointer.type.pointee
        items = builder.sitofp(
            shuffled(builder, words, words, map(_ORDER.index, range(SHORTS))), vector
        )
        terms = items, repeated(builder, factor, SHORTS), builder.load(pointer, align=1)
        result = call_llvm(builder, f"llvm.fmuladd.{kind.suffix}", vector, *terms)
        builder.store(result, pointer, align=1)

    return operation(types.void(array, types.intp, _COLUMN_SUMS, types.float64), emit)
