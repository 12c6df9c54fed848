"""Single linkage on points: the minimum spanning tree, by Borůvka's rounds, in O(n) memory.

In a round, each group of connected rows takes its shortest edge to another group, so the
groups halve. Every row keeps a list of its nearest outsiders. Once all of those have joined
its group, a lower bound on the rest remains, and the row is searched for again only if
that could beat its group's shortest known edge. In few dimensions this is near O(n log n).

Edges are ordered by (length, lower row, higher row), so the tree is unique.
"""

from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.search.goals import NearestOutside
from hornbook._numerics.search.index import NeighbourIndex, Request
from hornbook._numerics.search.shortlist import NO_ROW
from hornbook._numerics.tile import between
from hornbook._runtime.arrays import Array, Indices, Mask, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.scalars import pick
from hornbook._runtime.threads import blocks, parallel_map
from hornbook.cluster._linkage.dendrogram import Merges, empty_merges, find_root, in_order
from hornbook.cluster._linkage.surroundings import LISTED, Surroundings, survey

# Searching past the length to beat leaves a bound that spares the row the next rounds.
_OVERSHOOT = 4.0
# Of many rows, one in so many is searched for first, to find a length for the rest to beat.
_SCOUTS = 32
_MANY_ROWS = 2048


class _Lists(NamedTuple):
    surroundings: Surroundings
    is_used_up: Mask
    nearest: Indices
    """Each row's nearest listed outsider, or else the row itself."""
    lengths: Vector
    """Its distance or, if the list is used up, the bound on the unlisted."""


class _Shortest(NamedTuple):
    """Each group's shortest known edge, and the row that it starts from."""

    lengths: Vector
    rows: Indices


def single_merges(X: Array, term: Any) -> Merges:
    """Return the edges of the tree, with the sums of `term` as heights."""
    index, n_rows = NeighbourIndex(X, term), len(X)
    groups: Indices = np.arange(n_rows, dtype=np.uint32)
    sizes: Indices = np.ones(n_rows, np.uint32)
    surroundings = Surroundings(np.empty((n_rows, LISTED), np.uint32), np.empty(n_rows))
    if (tree := index.sure_tree()) is not None:
        survey(term, tree, surroundings)
    else:
        _search(index, np.arange(n_rows), np.inf, groups, surroundings)
    lists = _Lists(surroundings, np.zeros(n_rows, np.bool_), groups.copy(), np.empty(n_rows))
    edges = empty_merges(n_rows)
    while len(sizes) > 1:
        # A group may sit a round out. The largest would take the most searching.
        shortest = _shortest_edges(index, groups, lists, len(sizes), int(sizes.argmax()))
        scratch = np.empty((2, len(sizes)), np.uint32)
        sizes = sizes[: _join(shortest, lists.nearest, groups, sizes, scratch, edges)]
    return _in_fixed_order(edges)


def _in_fixed_order(edges: Merges) -> Merges:
    """Keep the round that found an edge, which depends on the search, from deciding ties."""
    edges = in_order(edges, edges.heights)
    (starts, ends), lengths = edges.pairs.T, edges.heights
    # Lengths that differ in the last bits may share a root.
    if (lengths[1:] > lengths[:-1] * (1 + 2.0**-50)).all():
        return edges
    return in_order(edges, np.minimum(starts, ends) * (len(ends) + 1.0) + np.maximum(starts, ends))


def _shortest_edges(
    index: NeighbourIndex, groups: Indices, lists: _Lists, n_groups: int, resting: int
) -> _Shortest:
    """Return the shortest edges of most groups. The others' lengths are minus infinity."""
    shortest = _Shortest(np.full(n_groups, np.inf), np.zeros(n_groups, np.uint32))
    shortest.lengths[resting] = -np.inf

    def advance(rows: Indices) -> None:
        _advance(index.term, index.rows, rows, groups, lists, np.empty(len(rows), np.uint32))

    def propose(rows: Indices) -> None:
        parallel_map(advance, [rows[part] for part in blocks(len(rows), 2 * LISTED)])
        _keep_shortest(rows, groups, lists, shortest)

    def unsure_rows() -> Indices:
        rows = np.empty(len(groups), np.int64)
        return rows[: _list_unsure(groups, lists, shortest, rows)]

    def search_again(rows: Indices) -> None:
        limits = _OVERSHOOT * shortest.lengths[groups[rows]]
        _search(index, rows, limits, groups, lists.surroundings)
        propose(rows)

    propose(np.flatnonzero(~lists.is_used_up))
    unsure = unsure_rows()
    is_unsure = np.zeros(n_groups, np.bool_)
    is_unsure[groups[unsure]] = True
    # While most groups are sure, the rest can wait: many of them will be joined anyway.
    if 2 * np.count_nonzero(is_unsure) < n_groups - 1:
        shortest.lengths[is_unsure] = -np.inf
        return shortest
    if len(unsure) > _MANY_ROWS:
        search_again(unsure[::_SCOUTS].copy())
        unsure = unsure_rows()
    if len(unsure):
        search_again(unsure)
    return shortest


def _search(
    index: NeighbourIndex,
    rows: Indices,
    limits: Vector | float,
    groups: Indices,
    into: Surroundings,
) -> None:
    """List the nearest outsiders of some rows."""
    queries = index.rows if len(rows) == len(groups) else index.rows.take(rows, axis=0)
    found = index.search(Request(queries, LISTED, limits, NearestOutside(), groups, groups[rows]))
    into.listed[rows] = np.where(found.rows == NO_ROW, rows[:, None], found.rows)
    into.bounds[rows] = found.distances[:, -1]


@jit(allocates=False)
def _advance(
    term: Any, X: Array, rows: Indices, groups: Indices, lists: _Lists, outdated: Indices
) -> None:
    """Find each row's first listed outsider, without a branch to mispredict."""
    listed, bounds = lists.surroundings
    n_outdated = 0
    for at in range(len(rows)):
        row = outdated[np.uint64(n_outdated)] = np.uint32(rows[at])
        n_outdated += groups[lists.nearest[row]] == groups[row]
    for at in range(n_outdated):
        row = first = outdated[at]
        for place in range(LISTED - 1, -1, -1):
            other = listed[row, place]
            first = pick(groups[other] != groups[row], other, first)
        lists.nearest[row], lists.is_used_up[row] = first, first == row
    # In a loop of their own, the rows' cache misses overlap.
    for at in range(n_outdated):
        row = outdated[at]
        length = between(term, X, row, X, lists.nearest[row])
        lists.lengths[row] = pick(lists.is_used_up[row], bounds[row], length)


@jit(allocates=False)
def _keep_shortest(rows: Indices, groups: Indices, lists: _Lists, shortest: _Shortest) -> None:
    for row in rows:
        at = np.uint64(row)
        group = np.uint64(groups[at])
        length, best = lists.lengths[at], shortest.lengths[group]
        if (length > best) | lists.is_used_up[at]:
            continue
        if length == best:
            # With equal lower rows, the sums compare the higher ones.
            rival = np.int64(shortest.rows[group])
            end, rival_end = lists.nearest[at], lists.nearest[rival]
            low, rival_low = min(row, end), min(rival, rival_end)
            if low > rival_low or (low == rival_low and row + end >= rival + rival_end):
                continue
        shortest.lengths[group], shortest.rows[group] = length, row


@jit(allocates=False)
def _list_unsure(groups: Indices, lists: _Lists, shortest: _Shortest, rows: Indices) -> int:
    """List the rows whose used-up lists may hide their group's edge; return their number."""
    count = 0
    for row in range(len(groups)):
        rows[np.uint64(count)] = row
        may_beat = lists.lengths[row] <= shortest.lengths[np.uint64(groups[row])]
        count += lists.is_used_up[row] & may_beat
    return count


@jit(allocates=False)
def _join(
    shortest: _Shortest,
    nearest: Indices,
    groups: Indices,
    sizes: Indices,
    scratch: Indices,
    edges: Merges,
) -> int:
    """Add the groups' edges to the tree, renumber `groups` and `sizes`, and count the groups."""
    targets, numbers = scratch[0], scratch[1]
    n_groups, n_edges = len(sizes), len(groups) - len(sizes)
    for group in range(n_groups):
        target = groups[nearest[shortest.rows[group]]]
        targets[group] = group if shortest.lengths[group] < 0 else target
    n_left = 0
    for group in range(n_groups):
        # The order of edges is strict, so the only cycles are pairs that chose the same edge.
        target = np.int64(targets[group])
        is_root = (targets[target] == group) & (group <= target)
        targets[group], numbers[group] = pick(is_root, group, target), n_left
        start = shortest.rows[group]
        if n_edges < len(edges.heights):  # A root's edge is overwritten by the next.
            edges.pairs[n_edges, 0], edges.pairs[n_edges, 1] = start, nearest[start]
            edges.heights[n_edges] = shortest.lengths[group]
        n_left, n_edges = n_left + is_root, n_edges + (not is_root)
    for group in range(n_groups):
        numbers[group] = numbers[find_root(targets, np.int64(targets[targets[group]]))]
    for group in range(n_left):
        sizes[group] = 0
    for row in range(len(groups)):
        group = groups[row] = numbers[groups[row]]
        sizes[group] += 1
    return n_left
