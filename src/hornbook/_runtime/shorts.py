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
def add_totals(
    _: Any, array: Any, at: Any, unit: Any, one: Any, two: Any, three: Any, four: Any
) -> Any:
    """Add four totals of `pair_sums`, times `unit`, to a float64 array from the offset `at` on."""

    def halves_added(builder: Any, value: Any) -> Any:
        half = value.type.count // 2
        return builder.fadd(
            *(shuffled(builder, value, value, range(x, x + half)) for x in (0, half))
        )

    def merged(builder: Any, left: Any, right: Any, *picks: tuple[int, int]) -> Any:
        """Add two choices of items, each made within every four lanes, which is quickest."""
        starts = range(0, LANES32, 4)
        choices = (
            [x + side + at for x in starts for side in (0, LANES32) for at in pair]
            for pair in picks
        )
        return builder.fadd(*(shuffled(builder, left, right, choice) for choice in choices))

    def emit(context: Any, builder: Any, data: Any, offset: Any, factor: Any, *sums: Any) -> None:
        floats = ir.VectorType(ir.FloatType(), _PAIR_SUMS.count)
        rows = [halves_added(builder, builder.sitofp(words, floats)) for words in sums]
        while len(rows) > 1:
            pairs = zip(rows[::2], rows[1::2], strict=True)
            rows = [merged(builder, left, right, (0, 2), (1, 3)) for left, right in pairs]
        totals = rows[0]
        while totals.type.count > 4:
            totals = halves_added(builder, totals)
        _add_scaled(context, builder, array, data, offset, factor, builder.fpext, totals)

    return operation(types.void(array, types.intp, types.float64, *[_PAIR_SUMS] * 4), emit)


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
def add_columns(_: Any, array: Any, at: Any, unit: Any, sums: Any) -> Any:
    """Add a total of `two_rows`, times `unit`, to a float64 array from the flat offset `at` on."""

    def emit(context: Any, builder: Any, data: Any, offset: Any, factor: Any, words: Any) -> None:
        in_order = shuffled(builder, words, words, map(_ORDER.index, range(SHORTS)))
        _add_scaled(context, builder, array, data, offset, factor, builder.sitofp, in_order)

    return operation(types.void(array, types.intp, types.float64, _COLUMN_SUMS), emit)


def _add_scaled(context: Any, builder: Any, array: Any, data: Any, *values: Any) -> None:
    offset, factor, widen, items = values
    kind = Lanes(types.float64, items.type.count)
    pointer = address(context, builder, array, data, offset, kind)
    vector = pointer.type.pointee
    terms = (
        widen(items, vector),
        repeated(builder, factor, kind.count),
        builder.load(pointer, align=1),
    )
    builder.store(
        call_llvm(builder, f"llvm.fmuladd.{kind.suffix}", vector, *terms), pointer, align=1
    )
