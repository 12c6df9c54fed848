"""SIMD operations that move items between lanes, or between lanes and scattered memory."""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from hornbook._runtime.simd import (
    LANES64,
    Lanes,
    address,
    call_llvm,
    load_item,
    masked_load,
    operation,
    shuffled,
)

_INT32 = ir.IntType(32)


def _mask(builder: Any, flags: Any, count: int) -> Any:
    flags = builder.trunc(flags, ir.IntType(count))
    return builder.bitcast(flags, ir.VectorType(ir.IntType(1), count))


@intrinsic
def from_bits(_: Any, flags: Any, like: Any) -> Any:
    """Return the mask, as wide as `like`, whose lane 0 is the lowest bit of `flags`."""
    return operation(
        Lanes(types.boolean, like.count)(types.int64, like),
        lambda _, builder, value, __: _mask(builder, value, like.count),
    )


@intrinsic
def load_widened(_: Any, array: Any, at: Any) -> Any:
    """Return signed integers of a contiguous array, from `at` on, as 64-bit lanes."""
    narrow, wide = Lanes(array.dtype, LANES64), Lanes(types.int64)

    def emit(context: Any, builder: Any, data: Any, offset: Any) -> Any:
        items = builder.load(address(context, builder, array, data, offset, narrow), align=1)
        return builder.sext(items, context.get_value_type(wide))

    return operation(wide(array, types.intp), emit) if array.layout == "C" else None


@intrinsic
def gather(_: Any, array: Any, indices: Any, at: Any, mask: Any, like: Any) -> Any:
    """Return ``array[index & mask]`` for as many `indices`, from `at` on, as `like` has lanes.

    The indices are read one by one, which is quicker than a gather instruction.
    """
    kind = Lanes(array.dtype, like.count)

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        data, places, first, kept_bits, _ = values
        item = partial(load_item, context, builder)
        items = ir.Constant(context.get_value_type(kind), ir.Undefined)
        for lane in range(kind.count):
            index = item(indices, places, builder.add(first, first.type(lane)))
            index = builder.and_(builder.zext(index, kept_bits.type), kept_bits)
            items = builder.insert_element(items, item(array, data, index), _INT32(lane))
        return items

    signature = kind(array, indices, types.intp, types.intp, like)
    return operation(signature, emit) if array.layout == indices.layout == "C" else None


def transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Emit the columns of a square of values, by swapping ever larger blocks off its diagonal."""
    rows, side = list(rows), len(rows)
    for size in (1 << power for power in range(side.bit_length() - 1)):
        upper = [place + (side - size) * bool(place & size) for place in range(side)]
        lower = [pick + size for pick in upper]
        for top in (row for row in range(side) if not row & size):
            pair = rows[top], rows[top + size]
            rows[top], rows[top + size] = (shuffled(builder, *pair, p) for p in (upper, lower))
    return rows


@intrinsic
def load_columns(_: Any, X: Any, rows: Any, column: Any) -> Any:
    """Return ``X[rows, column + i]`` in float64 lanes, for each i below the number of lanes.

    X is a C-ordered float matrix, and `rows` are int64 lanes. Columns past the last are zero.
    """
    stored, wide = Lanes(X.dtype, LANES64), Lanes(types.float64)
    result = types.UniTuple(wide, LANES64)

    def emit(context: Any, builder: Any, data: Any, numbers: Any, first: Any) -> Any:
        width = builder.extract_value(context.make_array(X)(context, builder, data).shape, 1)
        n_left, square = builder.sub(width, first), []
        for place in range(LANES64):
            row = builder.extract_element(numbers, _INT32(place))
            at = builder.add(builder.mul(row, width), first)
            pointer = address(context, builder, X, data, at, Lanes(X.dtype, 1))
            pointer = builder.bitcast(pointer, context.get_value_type(stored).as_pointer())
            cells = masked_load(builder, pointer, n_left, stored)
            square.append(builder.fpext(cells, context.get_value_type(wide)))
        return context.make_tuple(builder, result, transposed(builder, square))

    return operation(result(X, Lanes(types.int64), types.intp), emit) if X.layout == "C" else None


@intrinsic
def store_where(_: Any, array: Any, at: Any, value: Any, flags: Any) -> Any:
    """Do as `store`, but write only the lanes whose bits are set in `flags`."""

    def emit(context: Any, builder: Any, data: Any, offset: Any, items: Any, chosen: Any) -> None:
        pointer = address(context, builder, array, data, offset, value)
        mask = _mask(builder, chosen, value.count)
        name = f"llvm.masked.store.{value.suffix}.p0"
        call_llvm(builder, name, ir.VoidType(), items, pointer, _INT32(1), mask)

    fits = array.layout == "C" and array.mutable and array.dtype == value.dtype
    return operation(types.void(array, types.intp, value, types.int64), emit) if fits else None


@intrinsic
def compress(_: Any, value: Any, flags: Any) -> Any:
    """Move the lanes whose bits are set in `flags` to the front. The rest are zero or repeats."""

    def by_instruction(_: Any, builder: Any, items: Any, chosen: Any) -> Any:
        name = f"llvm.experimental.vector.compress.{value.suffix}"
        mask, rest = _mask(builder, chosen, value.count), ir.Constant(items.type, None)
        return call_llvm(builder, name, items.type, items, mask, rest)

    def by_table(context: Any, builder: Any, items: Any, chosen: Any) -> Any:
        # Without AVX-512, LLVM would go through memory a lane at a time.
        lanes, row = range(value.count), ir.VectorType(ir.IntType(8), value.count)
        orders = [sorted(lanes, key=lambda at: ~each >> at & 1) for each in range(1 << len(lanes))]
        table = ir.ArrayType(row, len(orders))([row(order) for order in orders])
        stored = context.insert_unique_const(builder.module, "compress_orders", table)
        order = builder.load(builder.gep(stored, [_INT32(0), chosen]))
        order, packed = builder.zext(order, ir.VectorType(_INT32, value.count)), items
        for at in map(_INT32, lanes):
            item = builder.extract_element(items, builder.extract_element(order, at))
            packed = builder.insert_element(packed, item, at)
        return packed

    return operation(value(value, types.int64), by_instruction if value.count > 8 else by_table)


@intrinsic
def sums_before(_: Any, value: Any) -> Any:
    """Return, in each lane of floats, the sum of the lanes before it."""
    count = value.count

    def emit(_: Any, builder: Any, items: Any) -> Any:
        def shifted(lanes: Any, by: int) -> Any:
            return shuffled(builder, lanes.type(None), lanes, range(count - by, 2 * count - by))

        sums = shifted(items, 1)
        for power in range(count.bit_length() - 1):
            sums = builder.fadd(sums, shifted(sums, 1 << power))
        return sums

    return operation(value(value), emit)
