"""Search on a kd-tree: depth first, nearest box first, until no box can hold a better row.

A query in a few dimensions opens O(log n) nodes. In many it may open them all, so the walk
gives up once it has cost more than its allowance.
"""

from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.kdtree import PLACES, WIDTH, KDTree, box_distances, node_ranges
from hornbook._numerics.search.direct import Unpacked
from hornbook._numerics.search.goals import Nearest, adjust
from hornbook._numerics.search.shortlist import Shortlists, offer, reach_of, would_take
from hornbook._numerics.tile import pack, strip
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, aligned_empty, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import bits, count_bits, least, lowest_bit, store, where
from hornbook._runtime.strips import load_strip, spread, spread_item

_MOST_LEVELS = 17
# So many queries' allowances are granted in advance, so that one hard query ends nothing.
_ADVANCE = 16


class _Target(NamedTuple):
    term: Any
    goal: Any
    tree: KDTree
    row_tags: Vector
    node_tags: Vector


class _Scratch(NamedTuple):
    bounds: Matrix
    """For each level of the path, the bounds of the boxes not yet opened."""
    panels: Indices
    totals: Vector


class Walk:
    """A tree, ready for one goal."""

    def __init__(self, target: Unpacked, tree: KDTree, allowance: float) -> None:
        """Allow each query about `allowance` cycles."""
        term, goal, _, tags = target
        if isinstance(goal, Nearest):
            row_tags, node_tags = tree.points.ravel(), tree.low.ravel()  # Never used.
        else:
            packed = pack(tags.take(tree.order)[:, None])
            row_tags = packed.ravel()
            node_tags = goal.node_tags(*node_ranges(packed, len(tags), 0)).ravel()
        self._target = _Target(term, goal, tree, row_tags, node_tags)
        self._strips_allowed = allowance / (6 * tree.points.shape[1] + 60)

    def fill(self, queries: Array, own_tags: Vector, lists: Shortlists) -> bool:
        """Complete the lists, or return False."""
        room = aligned_empty((_MOST_LEVELS + 1) * WIDTH, np.float64).reshape(-1, WIDTH)
        scratch = _Scratch(room[1:], np.empty(_MOST_LEVELS, np.int64), room[0])
        return _walk(self._target, frozen(queries), own_tags, lists, scratch, self._strips_allowed)


@jit(allocates=False)
def _walk(
    target: _Target,
    queries: Matrix,
    own_tags: Vector,
    lists: Shortlists,
    scratch: _Scratch,
    strips_allowed: float,
) -> bool:
    term, goal, tree = target.term, target.goal, target.tree
    n_strips = 0
    for query in range(len(queries)):
        own, reach = spread(own_tags[query]), reach_of(lists, query)
        depth, panel, is_new = 0, len(tree.low) - 1, True
        while depth >= 0:
            if is_new:
                bounds = box_distances(term, tree, panel, queries, queries, query)
                bounds = adjust(goal, bounds, load_strip(target.node_tags, panel * WIDTH), own)
                scratch.panels[depth], is_new = panel, False
                n_strips += 2
            else:
                panel, bounds = scratch.panels[depth], load_strip(scratch.bounds, depth * WIDTH)
            if not bits(bounds <= spread(reach)):
                depth -= 1
                continue
            nearest = least(bounds)
            place = lowest_bit(bits(bounds == spread(nearest)))
            opened = load_strip(PLACES, 0) == spread(place)
            store(scratch.bounds, depth * WIDTH, where(opened, spread(np.inf), bounds))
            node = panel * WIDTH + place
            # Among many equal rows, only the row numbers can rule a node out.
            if not would_take(lists, query, nearest, tree.first_row[node]):
                continue
            if node >= len(tree.points):
                depth, panel, is_new = depth + 1, tree.children[node], True
                continue
            totals = strip(term, tree.points, node, queries, query, spread(0.0))
            totals = adjust(goal, totals, load_strip(target.row_tags, node * WIDTH), own)
            store(scratch.totals, 0, totals)
            near = bits(totals <= spread(reach))
            if count_bits(near) > lists.length + 4:
                near &= _contenders(totals, scratch.totals, lists.length)
            while near:
                place = lowest_bit(near)
                offer(lists, query, scratch.totals[place], tree.order[node * WIDTH + place])
                near &= near - 1
            reach = reach_of(lists, query)
            n_strips += 1
        if n_strips > strips_allowed * (query + _ADVANCE):
            return False
    return True


@jit(inline=True)
def _contenders(totals: Any, stored: Vector, wanted: int) -> int:
    """Return the lanes that fewer than `wanted` others beat by more than a root can hide."""
    clearly_less = totals * spread(1 - 2.0**-49) - spread(1e-300)
    n_better = spread(0)
    for place in range(WIDTH):
        is_better = spread_item(stored, place) < clearly_less
        n_better = where(is_better, n_better + spread(1), n_better)
    return bits(n_better < spread(wanted))
