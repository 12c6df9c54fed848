"""A stable sort inside kernels, for a node's categories or for its rows."""

from typing import NamedTuple

import numpy as np

from hornbook._numerics.columns import ROW
from hornbook._runtime.arrays import Indices, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.scalars import scrambled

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
