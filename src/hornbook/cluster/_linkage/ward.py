"""Ward's linkage on points, in O(n) memory and, in few dimensions, near O(n log n) time.

Merging clusters X and Y costs |μ_X - μ_Y|² / (1/n_X + 1/n_Y), and two clusters that are each
other's cheapest partner are merged by the greedy algorithm sooner or later. A round lists
a few partners for many clusters in one neighbour search, then merges all the pairs that
the lists prove reciprocal. A list outlives other clusters' merges: whatever is built from
unlisted clusters alone costs at least as much as the last one listed.
"""

from typing import NamedTuple

import numpy as np

from hornbook._numerics.products import middle
from hornbook._numerics.search.goals import CheapestMerge
from hornbook._numerics.search.index import NeighbourIndex, Request
from hornbook._numerics.tile import SquaredGap
from hornbook._runtime.arrays import Array, Indices, Mask, Matrix, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook.cluster._linkage.dendrogram import Merges, empty_merges, find_root

_LISTED = 8
_SEARCHES_A_MERGE = 16


class _Clusters(NamedTuple):
    """A cluster goes by its lowest row.

    Its centroid is that row plus a shift, so that a large offset costs the gaps no digits.
    """

    rows: Matrix
    shifts: Matrix
    sizes: Vector
    costs: Vector
    """Of the merge that formed each cluster."""
    parents: Indices


class _Lists(NamedTuple):
    partners: Indices
    bounds: Vector
    """The least that an unlisted partner can cost."""
    searched_at: Indices
    """The number of merges when the list was made, or -1 if a new one is needed."""
    is_waiting: Mask
    """Whether, in this round, the cluster's chain ran into one that needs a new list."""


def ward_merges(X: Array) -> Merges:
    """Return the merges, with their costs as heights."""
    n_rows, origin = len(X), middle(X)
    alive = np.arange(n_rows)
    clusters = _Clusters(
        frozen(X), np.zeros(X.shape), np.ones(n_rows), np.zeros(n_rows), alive.copy()
    )
    lists = _Lists(
        np.empty((n_rows, _LISTED), np.int64),
        np.zeros(n_rows),
        np.full(n_rows, -1),
        np.zeros(n_rows, np.bool_),
    )
    merges, chain = empty_merges(n_rows), (np.empty(n_rows + 2, np.int64), np.empty(n_rows + 2))
    n_merged, allowed = 0, n_rows
    while len(alive) > 1:
        # Where a few hubs head every list, rounds merge little and most searches are wasted.
        # Then only the clusters that are likely to merge first are searched for.
        stale = np.flatnonzero(lists.searched_at[alive] < 0)
        if len(stale) > allowed:
            stale = stale[np.argsort(lists.bounds[alive[stale]], kind="stable")[:allowed]]
        if len(stale):
            _renew_lists(clusters, origin, alive, stale, lists)
        lists.searched_at[alive[stale]] = n_merged
        lists.is_waiting[alive] = False
        before, n_merged = n_merged, _merge_round(clusters, alive, lists, chain, merges, n_merged)
        allowed = max(64, _SEARCHES_A_MERGE * (n_merged - before), allowed // 2)
        alive = alive[clusters.parents[alive] == alive]
    return merges


def _renew_lists(
    clusters: _Clusters, origin: Vector, alive: Indices, stale: Indices, lists: _Lists
) -> None:
    centroids = clusters.rows.take(alive, axis=0)
    centroids -= origin
    centroids += clusters.shifts.take(alive, axis=0)
    index, tags = NeighbourIndex(centroids, SquaredGap()), 1 / clusters.sizes[alive]
    queries = index.rows if len(stale) == len(alive) else centroids.take(stale, axis=0)
    count = min(_LISTED, len(alive))
    costs, partners = index.search(
        Request(queries, count, np.inf, CheapestMerge(), tags, tags[stale])
    )
    owners = alive[stale]
    lists.partners[owners, :count] = alive[partners]
    if count < _LISTED:
        lists.partners[owners, count:] = owners[:, None]
    # The search rounds differently, and a tie with the bound should not void a list.
    lists.bounds[owners] = np.inf if count == len(alive) else costs[:, -1] * (1 + 1e-14)


@jit(allocates=False)
def _merge_round(
    clusters: _Clusters,
    alive: Indices,
    lists: _Lists,
    chain: tuple[Indices, Vector],
    merges: Merges,
    n_merged: int,
) -> int:
    """Follow a chain of cheapest partners from each cluster, and return the merges so far."""
    links, link_costs = chain
    for start in alive:
        depth, links[0], link_costs[0] = 0, start, np.inf
        while 0 <= depth < len(links) - 1:
            tip = links[depth]
            if lists.searched_at[tip] < 0 or lists.is_waiting[tip]:
                break
            partner, cost = _cheapest_listed(clusters, lists, tip)
            if cost > lists.bounds[tip] and lists.searched_at[tip] < n_merged:
                lists.searched_at[tip] = -1
                break
            if cost >= link_costs[depth]:
                partner, cost = links[depth - 1], link_costs[depth]
                if lists.searched_at[partner] < 0:
                    break
                depth -= 2
            elif cost == 0:  # Nothing is cheaper, so the partner need not be asked.
                depth = -1
            else:
                depth += 1
                links[depth], link_costs[depth] = partner, cost
                continue
            kept, gone = (tip, partner) if tip < partner else (partner, tip)
            merges.pairs[n_merged, 0], merges.pairs[n_merged, 1] = kept, gone
            merges.heights[n_merged] = lists.bounds[kept] = _merge(clusters, kept, gone, cost)
            lists.searched_at[kept] = lists.searched_at[gone] = -1
            n_merged += 1
        for at in range(depth + 1):
            lists.is_waiting[links[at]] = True
    return n_merged


@jit(inline=True)
def _cheapest_listed(clusters: _Clusters, lists: _Lists, cluster: int) -> tuple[int, float]:
    best, best_cost = cluster, np.inf
    for place in range(_LISTED):
        other = find_root(clusters.parents, lists.partners[cluster, place])
        if other == cluster:
            continue
        total = 0.0
        for column in range(clusters.rows.shape[1]):
            gap = _gap(clusters, cluster, other, column)
            total += gap * gap
        cost = total / (1 / clusters.sizes[cluster] + 1 / clusters.sizes[other])
        if cost < best_cost:
            best, best_cost = other, cost
    return best, best_cost


@jit(inline=True)
def _gap(clusters: _Clusters, start: int, end: int, column: int) -> float:
    rows, shifts, one, other = clusters.rows, clusters.shifts, np.uint64(start), np.uint64(end)
    return (rows[other, column] - rows[one, column]) + (shifts[other, column] - shifts[one, column])


@jit(inline=True)
def _merge(clusters: _Clusters, kept: int, gone: int, cost: float) -> float:
    """Merge two clusters, and return the cost: never, by rounding, below those of its parts."""
    clusters.sizes[kept] += clusters.sizes[gone]
    share = clusters.sizes[gone] / clusters.sizes[kept]
    for column in range(clusters.rows.shape[1]):
        clusters.shifts[kept, column] += share * _gap(clusters, kept, gone, column)
    clusters.parents[gone] = kept
    clusters.costs[kept] = max(cost, max(clusters.costs[kept], clusters.costs[gone]))
    return clusters.costs[kept]
