"""Turns rows into columns in registers, instead of cell by cell.

Shuffles are cheap only within each 16 bytes of a register. So the loads put 16 bytes' worth
of columns from several rows side by side, and the shuffles transpose those small squares.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hornbook._runtime.simd import Lanes, address, joined, load_item, operation, repeated, shuffled

SQUARE_BYTES = 16


def _squares_transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Interleave the first half of the rows with the second: repeated, that transposes."""
    side, count = len(rows), rows[0].type.count
    low = [at - at % side + at % side // 2 + count * (at % 2) for at in range(count)]
    high = [pick + side // 2 for pick in low]
    for _ in range(side.bit_length() - 1):
        pairs = zip(rows[: side // 2], rows[side // 2 :], strict=True)
        rows = [shuffled(builder, a, b, picks) for a, b in pairs for picks in (low, high)]
    return rows


@intrinsic
def transpose_rows(
    _: Any,
    cells: Any,
    starts: Any,
    first: Any,
    scale: Any,
    shift: Any,
    out: Any,
    at: Any,
    stride: Any,
) -> Any:
    """Write the columns of ``row * scale + shift`` to `out`, `stride` apart from offset `at` on.

    The rows are as many as a register of `out` has lanes. They begin in `cells` at
    ``starts[first:]``, whose last repeats if need be. They are as long as `shift`, which in
    `out` must make at least `SQUARE_BYTES`. The arithmetic is in the dtype of `cells`.
    """
    written, side = Lanes(out.dtype), 8 * SQUARE_BYTES // out.dtype.bitwidth
    piece = Lanes(cells.dtype, side)

    def emit(context: Any, builder: Any, *values: Any) -> None:
        data, listed, head, factor, added, target, offset, step = values
        index = offset.type

        def read(array_type: Any, array: Any, place: Any) -> Any:
            return builder.load(address(context, builder, array_type, array, place, piece), align=1)

        def within(place: Any, size: Any, length: int) -> Any:
            last = builder.sub(size, index(length))
            return builder.select(builder.icmp_signed("<", place, last), place, last)

        def transpose_from(column: Any) -> None:
            shifts = joined(builder, [read(shift, added, column)] * (written.count // side))
            squares = []
            for first in range(side):
                pieces = [read(cells, data, builder.add(row, column)) for row in rows[first::side]]
                moved = builder.fmul(joined(builder, pieces), factors, flags=["contract"])
                moved = builder.fadd(moved, shifts, flags=["contract"])
                squares.append(resize(moved, context.get_value_type(written)))
            for inner, lanes in enumerate(_squares_transposed(builder, squares)):
                place = builder.add(offset, builder.mul(builder.add(column, index(inner)), step))
                builder.store(
                    lanes, address(context, builder, out, target, place, written), align=1
                )

        resize = builder.fpext if out.dtype == types.float64 else builder.fptrunc
        factors = repeated(builder, factor, written.count)
        n_rows = context.make_array(starts)(context, builder, listed).nitems
        places = [within(builder.add(head, index(row)), n_rows, 1) for row in range(written.count)]
        rows = [load_item(context, builder, starts, listed, place) for place in places]
        n_columns = context.make_array(shift)(context, builder, added).nitems
        with cgutils.for_range_slice(builder, index(0), n_columns, index(side)) as (start, _):
            transpose_from(within(start, n_columns, side))  # The last square overlaps another.

    signature = types.void(
        cells, starts, types.intp, cells.dtype, shift, out, types.intp, types.intp
    )
    return operation(signature, emit)
