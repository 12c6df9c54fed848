"""Sorting inside a node: of its categories, and of its rows when X is not presorted.

Keeping all p columns sorted is wasted if each node draws only a few of them. Then a node of
m rows sorts just those that it drew, in O(m log m) each, and the tree comes out the same.
The rows of one value that looks common, such as zero, are set aside and need no sorting.
"""

from typing import NamedTuple

import numpy as np

from hornbook._numerics.columns import MISSING, NEW_VALUE, ROW, Entries
from hornbook._runtime.arrays import Indices, Matrix, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.scalars import scrambled
from hornbook._runtime.shuffles import compress, gather, store_where
from hornbook._runtime.simd import LANES32, bits, count_bits, load, splat, store
from hornbook._runtime.strips import full_like
from hornbook.tree._partition import first_lanes

_SHORT_RUN = 8


class Sorter(NamedTuple):
    """Keys to sort, and room to sort them in."""

    keys: Vector
    order: Indices
    spare: Indices
    waiting: Indices

    @classmethod
    def empty(cls, size: int) -> "Sorter":
        """Make room for `size` keys."""
        order, spare = np.empty((2, size), np.uint32)
        return cls(np.empty(size), order, spare, np.empty(64, np.int64))


class Unsorted(NamedTuple):
    """The columns of X, with inf for a missing cell, and one thread's room to sort one."""

    columns: Matrix
    sorter: Sorter
    rows: Entries


@jit(helper=True)
def sort_keys(sorter: Sorter, count: int) -> None:
    """Fill `order` with the places of the first `count` keys, by a stable three-way quicksort."""
    keys, order, spare, waiting = sorter
    for place in range(count):
        order[place] = place
    low, high, n_waiting = 0, count, 0
    while high - low > _SHORT_RUN or n_waiting:
        if high - low <= _SHORT_RUN:
            n_waiting -= 2
            low, high = waiting[n_waiting], waiting[n_waiting + 1]
            continue
        # A pivot drawn by chance is slow on no order of the rows, and the result is the same.
        pivot = keys[order[low + ((scrambled(low << 30 | high) & ROW) * (high - low) >> 30)]]
        n_less = n_more = 0
        for at in range(high - low):
            place = order[(low + at) & ROW]
            is_less, is_more = keys[place] < pivot, keys[place] > pivot
            order[(low + n_less) & ROW] = spare[(at - n_less - n_more) & ROW] = place
            spare[(count - 1 - n_more) & ROW] = place
            n_less, n_more = n_less + is_less, n_more + is_more
        for at in range(high - low - n_less - n_more):
            order[(low + n_less + at) & ROW] = spare[at]
        for at in range(n_more):
            order[(high - n_more + at) & ROW] = spare[(count - 1 - at) & ROW]
        # The longer side waits, so that fewer than 32 ever do.
        if n_less > n_more:
            waiting[n_waiting], waiting[n_waiting + 1], low = low, low + n_less, high - n_more
        else:
            waiting[n_waiting], waiting[n_waiting + 1], high = high - n_more, high, low + n_less
        n_waiting += 2
    for end in range(count):  # Only short runs are still out of order.
        at, place = end, order[end]
        while at and keys[order[(at - 1) & ROW]] > keys[place]:
            order[at & ROW] = order[(at - 1) & ROW]
            at -= 1
        order[at & ROW] = place


@jit(inline=True)
def varies(values: Vector, rows: Entries) -> bool:
    """Say whether a column has more than one value in these rows."""
    first, at = values[rows[0] & ROW], 1
    while at < len(rows) and values[rows[at & ROW] & ROW] == first:
        at += 1
    return at < len(rows)


@jit(helper=True)
def sort_column(
    unsorted: Unsorted, rows: Entries, size: int, feature: int, column: Entries
) -> None:
    """Write one column's entries for the first `size` rows, as presorting would have left them."""
    values, (keys, order, _, _), rest = unsorted.columns[feature], unsorted.sorter, unsorted.rows
    common = values[rows[0] & ROW]
    if common != values[rows[size - 1] & ROW]:
        common = values[rows[size // 2] & ROW]
    n_rest, flag = 0, splat(np.int32(MISSING if common == np.inf else 0))
    for at in range(0, size, LANES32):
        some, inside = load(rows, at) & splat(np.int32(ROW)), first_lanes(size - at)
        found = gather(values, rows, at, ROW, some)
        differ = bits(found != full_like(found, common)) & inside
        store_where(column, at - n_rest, compress(some | flag, inside ^ differ), inside)
        store(rest, n_rest, compress(some, differ))
        n_rest += count_bits(differ)
    for at in range(n_rest):
        keys[at] = values[rest[at] & ROW]
    sort_keys(unsorted.sorter, n_rest)

    n_common, n_below = size - n_rest, 0
    while n_below < n_rest and keys[order[n_below]] < common:
        n_below += 1
    for at in range(n_common - 1 if n_below else -1, -1, -1):
        column[at + n_below] = column[at]
    column[n_below] |= NEW_VALUE
    previous = -np.inf
    for at in range(n_rest):
        key = keys[order[at]]
        flags = (NEW_VALUE if key > previous else 0) | (MISSING if key == np.inf else 0)
        column[at if at < n_below else at + n_common], previous = rest[order[at]] | flags, key
