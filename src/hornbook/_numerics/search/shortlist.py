"""For each query, the best rows offered so far, by (distance, row number).

That order is total, so the result does not depend on the order of the offers, nor on the
rows that a search could rule out. A list's worst entry comes first. Short lists are kept
sorted, by a vector insertion that has no branch to mispredict; long ones are heaps.
"""

import math
from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Indices, Matrix, aligned_empty
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import LANES64, load, splat, store, where
from hornbook._runtime.strips import shift_down

NO_ROW = np.iinfo(np.int64).max
"""Stands in a list that found too few rows within its limit."""

_LONGEST_SORTED = 16 * LANES64
_LARGEST = float(np.finfo(np.float64).max)


class Neighbours(NamedTuple):
    """A row for each query, nearest first."""

    distances: Matrix
    rows: Indices


class Shortlists(NamedTuple):
    """A list for each query, padded to whole registers with distances of minus infinity."""

    distances: Matrix
    rows: Indices
    length: int
    rooted: bool
    """Whether to rank by the root of a total. Unequal totals can share a root, and then tie."""


def open_lists(n_queries: int, length: int, limits: Matrix | float, rooted: bool) -> Shortlists:
    """Return lists that will take distances up to a limit, or a column of limits."""
    shape = n_queries, length + -length % LANES64
    distances = aligned_empty(math.prod(shape), np.float64).reshape(shape)
    rows = aligned_empty(math.prod(shape), np.int64).reshape(shape)
    distances[:] = limits
    distances[:, length:] = -np.inf
    rows.fill(NO_ROW)
    return Shortlists(distances, rows, length, rooted)


def close_lists(lists: Shortlists, places: Indices, found: Neighbours) -> None:
    """Write each list, nearest first, to its place in `found`."""
    if lists.length > _LONGEST_SORTED:
        _sort_heaps(lists.distances[:, : lists.length], lists.rows[:, : lists.length])
    _copy_reversed(lists, places, found)


def _sort_heaps(distances: Matrix, rows: Indices) -> None:
    order = np.argsort(distances)
    ascending = np.take_along_axis(distances, order, axis=1)
    # Sorting by two keys is many times slower, so it is kept for the lists with ties.
    tied = (ascending[:, 1:] == ascending[:, :-1]).any(axis=1)
    order[tied] = np.lexsort((rows[tied], distances[tied]))
    distances[:, ::-1], rows[:, ::-1] = ascending, np.take_along_axis(rows, order, axis=1)


@jit(allocates=False)
def _copy_reversed(lists: Shortlists, places: Indices, found: Neighbours) -> None:
    for query in range(len(places)):
        place = np.uint64(places[query])
        for rank in range(lists.length):
            at = np.uint64(lists.length - 1 - rank)
            found.distances[place, rank] = lists.distances[query, at]
            found.rows[place, rank] = lists.rows[query, at]


@jit(inline=True)
def reach_of(lists: Shortlists, query: int) -> float:
    """Return a finite number that is at least any finite total that the list would take."""
    worst = lists.distances[query, 0]
    reach = worst * worst * (1 + 2.0**-50) + 1e-300 if lists.rooted else worst
    return reach if reach < _LARGEST else _LARGEST


@jit(inline=True)
def would_take(lists: Shortlists, query: int, total: float, row: int) -> bool:
    """Tell whether an offer would enter the list."""
    distance = math.sqrt(total) if lists.rooted else total
    return _is_after(lists.distances[query, 0], lists.rows[query, 0], distance, row)


@jit(inline=True)
def offer(lists: Shortlists, query: int, total: float, row: int) -> None:
    """Put a row in a query's list, in place of the worst, if it is better than that."""
    distance = math.sqrt(total) if lists.rooted else total
    if lists.length <= _LONGEST_SORTED:
        _insert(lists, query, distance, row)
    elif _is_after(lists.distances[query, 0], lists.rows[query, 0], distance, row):
        _sift(lists, query, distance, row)


@jit(inline=True)
def _is_after(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance > other_distance) | ((distance == other_distance) & (row > other_row))


@jit(inline=True)
def _insert(lists: Shortlists, query: int, distance: float, row: int) -> None:
    new_distance, new_row = splat(distance), splat(row)
    start = query * lists.rows.shape[1]
    last = start + lists.rows.shape[1] - LANES64
    for at in range(start, last + 1, LANES64):
        distances, rows = load(lists.distances, at), load(lists.rows, at)
        beyond = load(lists.distances, at + LANES64) if at < last else splat(-np.inf)
        next_distances = shift_down(distances, beyond)
        next_rows = shift_down(rows, load(lists.rows, at + LANES64) if at < last else rows)
        # Each entry that ranks after the new one gives way to its successor, or else to it.
        yields = _is_after(distances, rows, new_distance, new_row)
        follows = _is_after(next_distances, next_rows, new_distance, new_row)
        distances = where(follows, next_distances, where(yields, new_distance, distances))
        store(lists.distances, at, distances)
        store(lists.rows, at, where(follows, next_rows, where(yields, new_row, rows)))


@jit(helper=True)
def _sift(lists: Shortlists, query: int, distance: float, row: int) -> None:
    distances, rows = lists.distances, lists.rows
    at = 0
    while 2 * at + 1 < lists.length:
        child = 2 * at + 1
        if child + 1 < lists.length:
            right = distances[query, child + 1], rows[query, child + 1]
            child += _is_after(right[0], right[1], distances[query, child], rows[query, child])
        if not _is_after(distances[query, child], rows[query, child], distance, row):
            break
        distances[query, at], rows[query, at] = distances[query, child], rows[query, child]
        at = child
    distances[query, at], rows[query, at] = distance, row
