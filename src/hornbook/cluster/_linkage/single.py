"""Single linkage on points: the minimum spanning tree, by Borůvka's rounds, in O(n) memory.

In a round, each group of connected rows takes its shortest edge to another group, so the
groups halve. Every row keeps a list of its nearest outsiders. Once all of those have joined
its group, the last is still a lower bound, and the row is searched for again only if that
bound could beat its group's shortest known edge. In few dimensions this is near O(n log n).

Edges are ordered by (length, lower row, higher row), so the tree is unique.
"""

from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.search.goals import NearestOutside
from hornbook._numerics.search.index import NeighbourIndex, Request
from hornbook._numerics.search.shortlist import NO_ROW, Neighbours
from hornbook._runtime.arrays import Array, Indices, Vector
from hornbook._runtime.jit import jit
from hornbook.cluster._linkage.dendrogram import Merges, empty_merges, find_root

_LISTED = 8
# Searching past the length to beat leaves a bound that spares the row the next rounds.
_OVERSHOOT = 4.0
# One in so many rows is searched for first, to find a length for the others to beat.
_SCOUTS = 32


class _Lists(NamedTuple):
    outsiders: Neighbours
    places: Indices
    """Each row's first entry that may still be outside its group."""
    bounds: Vector
    """The length of the last entry of a list that is used up; infinity for any other."""


def single_merges(X: Array, term: Any) -> Merges:
    """Return the edges of the tree, with the sums of `term` as heights."""
    index, n_rows = NeighbourIndex(X, term), len(X)
    groups, tags = np.arange(n_rows), np.arange(float(n_rows))
    outsiders = index.search(Request(index.rows, _LISTED, np.inf, NearestOutside(), tags, tags))
    lists = _Lists(outsiders, np.zeros(n_rows, np.int64), np.full(n_rows, np.inf))
    merges, n_groups = empty_merges(n_rows), n_rows
    while n_groups > 1:
        shortest = Merges(np.empty((n_groups, 2), np.int64), np.full(n_groups, np.inf))
        _propose(np.flatnonzero(lists.bounds == np.inf), groups, lists, shortest)
        # One group may sit a round out. The largest would take the most searching.
        shortest.heights[np.bincount(groups).argmax()] = -np.inf
        for step in (_SCOUTS, 1):
            _search_again(index, groups, lists, shortest, step)
        parents = np.arange(n_groups)
        _join(shortest, groups, parents, merges, n_rows - n_groups)
        numbers = np.cumsum(parents == np.arange(n_groups)) - 1
        groups, n_groups = numbers[parents][groups], int(numbers[-1]) + 1
    return merges


def _search_again(
    index: NeighbourIndex, groups: Indices, lists: _Lists, shortest: Merges, step: int
) -> None:
    """Renew every `step`th list that is used up and may hide its group's shortest edge."""
    bounds = lists.bounds[::step]
    rows = step * np.flatnonzero((bounds <= shortest.heights[groups[::step]]) & (bounds < np.inf))
    if len(rows):
        limits, tags = _OVERSHOOT * shortest.heights[groups[rows]], groups.astype(np.float64)
        queries = index.rows.take(rows, axis=0)
        found = index.search(Request(queries, _LISTED, limits, NearestOutside(), tags, tags[rows]))
        lists.outsiders.distances[rows], lists.outsiders.rows[rows] = found
        lists.places[rows], lists.bounds[rows] = 0, np.inf
        _propose(rows, groups, lists, shortest)


@jit(allocates=False)
def _propose(rows: Indices, groups: Indices, lists: _Lists, shortest: Merges) -> None:
    """Offer each row's nearest listed outsider as its group's shortest edge."""
    lengths, others = lists.outsiders
    for row in rows:
        group, place, other = groups[row], lists.places[row], NO_ROW
        while place < _LISTED:
            other = others[row, place]
            if other == NO_ROW or groups[other] != group:
                break
            place += 1
        if place == _LISTED or other == NO_ROW:
            lists.bounds[row] = lengths[row, _LISTED - 1]
            continue
        lists.places[row] = place
        length, low, high = lengths[row, place], min(row, other), max(row, other)
        if length > shortest.heights[group]:
            continue
        best_low, best_high = shortest.pairs[group, 0], shortest.pairs[group, 1]
        comes_first = low < best_low or (low == best_low and high < best_high)
        if length < shortest.heights[group] or comes_first:
            shortest.heights[group] = length
            shortest.pairs[group, 0], shortest.pairs[group, 1] = low, high


@jit(allocates=False)
def _join(
    shortest: Merges, groups: Indices, parents: Indices, merges: Merges, n_merged: int
) -> None:
    """Add the groups' edges to the tree, and leave each group's root in `parents`."""
    for group in range(len(parents)):
        if shortest.heights[group] >= 0:
            low, high = shortest.pairs[group, 0], shortest.pairs[group, 1]
            one, other = find_root(parents, groups[low]), find_root(parents, groups[high])
            if one != other:
                parents[max(one, other)] = min(one, other)
                merges.pairs[n_merged, 0], merges.pairs[n_merged, 1] = low, high
                merges.heights[n_merged] = shortest.heights[group]
                n_merged += 1
    for group in range(len(parents)):
        parents[group] = parents[parents[group]]
