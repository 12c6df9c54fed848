"""Sorting inside a node: of its categories, and of its rows when X is not presorted.

Keeping all p columns sorted is wasted if each node draws only a few of them. Then a node of
m rows sorts just those that it drew, in O(m log m) each, and the tree comes out the same.
"""

from typing import NamedTuple

import numpy as np

from hornbook._numerics.columns import MISSING, NEW_VALUE, ROW, Entries
from hornbook._runtime.arrays import Indices, Matrix, Vector
from hornbook._runtime.jit import jit

_SHORT_RUN = 8


class Sorter(NamedTuple):
    """Keys to sort, and room to sort them in."""

    keys: Vector
    order: Indices
    spare: Indices

    @classmethod
    def empty(cls, size: int) -> "Sorter":
        """Make room for `size` keys."""
        return cls(np.empty(size), np.empty(size, np.uint32), np.empty(size, np.uint32))


class Unsorted(NamedTuple):
    """X itself, and one thread's room to sort a column of it."""

    X: Matrix
    sorter: Sorter


@jit(helper=True)
def sort_keys(sorter: Sorter, count: int) -> None:
    """Fill `order` with the places of the first `count` keys, by a stable merge sort."""
    keys, order, spare = sorter
    for place in range(count):
        at = place
        while at % _SHORT_RUN and keys[order[at - 1]] > keys[place]:
            order[at] = order[at - 1]
            at -= 1
        order[at] = place
    run = _SHORT_RUN
    while run < count:
        for place in range(count):
            spare[place] = order[place]
        for first in range(0, count - run, 2 * run):
            middle, end = first + run, first + 2 * run if first + 2 * run < count else count
            one, other = first, middle
            while one < middle and other < end:
                early, late = spare[one & ROW], spare[other & ROW]
                overtakes = keys[late] < keys[early]
                order[(one + other - middle) & ROW] = late if overtakes else early
                one, other = one + 1 - overtakes, other + overtakes
            for rest in range(one, middle):  # What is left of the later run is in place.
                order[rest + end - middle] = spare[rest]
        run *= 2


@jit(inline=True)
def varies(X: Matrix, rows: Entries, feature: int) -> bool:
    """Say whether a column has more than one value in these rows."""
    first, at = _key(X[rows[0] & ROW, feature]), 1
    while at < len(rows) and _key(X[rows[at] & ROW, feature]) == first:
        at += 1
    return at < len(rows)


@jit(helper=True)
def sort_column(unsorted: Unsorted, rows: Entries, feature: int, column: Entries) -> None:
    """Write the entries of one column, as presorting would have left them."""
    keys, order, _ = unsorted.sorter
    for at in range(len(rows)):
        keys[at] = _key(unsorted.X[rows[at] & ROW, feature])
    sort_keys(unsorted.sorter, len(rows))
    previous = -np.inf
    for at in range(len(rows)):
        key = keys[order[at]]
        flags = (NEW_VALUE if key > previous else 0) | (MISSING if key == np.inf else 0)
        column[at], previous = rows[order[at]] & ROW | flags, key


@jit(inline=True)
def _key(value: float) -> float:
    return value if value == value else np.inf
