"""Every row's first few neighbours at once, for a fraction of the cost of searching for them.

A spanning tree needs no set number of neighbours: any that are surely the nearest will do,
with a lower bound on the rest. So the rows of a kd-tree's leaf are the lanes of a strip, the
rows within a guessed reach of the leaf pass by one at a time, and each lane keeps its least
keys. A key is a row number beneath the leading bits of a distance. A list ends where those
bits cannot tell two distances apart, so ties are left to the exact search.
"""

from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.kdtree import ROW_BITS, WIDTH, KDTree, box_distances, leaves_within
from hornbook._numerics.tile import add_column
from hornbook._runtime.arrays import Array, Indices, Vector, aligned_empty
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import bits, least, lowest_bit, maximum, minimum, store
from hornbook._runtime.strips import bit_patterns, load_strip, spread, spread_item
from hornbook._runtime.threads import blocks, parallel_map

LISTED = 8

# The reach is guessed from the closest-packed row among the leaves that hold this many rows.
_GUESSING_LEAVES = max(1, 32 // WIDTH)
_GENEROSITY = 1.6
# A leaf with a huge box would meet too many rows. It gets empty lists.
_MOST_LEAVES = 8192 // WIDTH


class Surroundings(NamedTuple):
    """For each row, others in order of distance, and a bound on all that are not listed."""

    listed: Indices
    """The row itself stands in any spare places."""
    bounds: Vector


class _Scratch(NamedTuple):
    keys: Indices
    """A strip for each place in the lists, and one for the bounds."""
    corners: Array
    leaves: Indices


def survey(term: Any, tree: KDTree, found: Surroundings) -> None:
    """Fill in the surroundings of all the tree's rows."""
    rows_as_boxes = tree._replace(low=tree.points, high=tree.points)
    bound_bits = found.bounds.view(np.int64)

    def survey_leaves(leaves: slice) -> None:
        keys = aligned_empty((LISTED + 1) * WIDTH, np.int64).reshape(-1, WIDTH)
        corners = np.empty((2, 1, tree.points.shape[1]))
        scratch = _Scratch(keys, corners, np.empty_like(tree.children))
        span = leaves.start, leaves.stop
        _survey(term, tree, rows_as_boxes, span, scratch, found.listed, bound_bits)

    parallel_map(survey_leaves, blocks(len(tree.points), 32 * WIDTH))


@jit(allocates=False)
def _survey(
    term: Any,
    tree: KDTree,
    rows_as_boxes: KDTree,
    span: tuple[int, int],
    scratch: _Scratch,
    listed: Indices,
    bound_bits: Indices,
) -> None:
    keys, low, high = scratch.keys, scratch.corners[0], scratch.corners[1]
    for leaf in range(span[0], span[1]):
        for column in range(low.shape[1]):
            place = leaf // WIDTH, column, leaf % WIDTH
            low[0, column], high[0, column] = tree.low[place], tree.high[place]
        for at in range(0, keys.size, WIDTH):
            store(keys, at, bit_patterns(spread(1e300)))
        first = leaf - leaf % _GUESSING_LEAVES
        for at in range(first * WIDTH, min((first + _GUESSING_LEAVES) * WIDTH, len(tree.order))):
            _pass_by(term, tree, leaf, at, keys)
        closest = np.int64(least(load_strip(keys, LISTED * WIDTH)) & ~ROW_BITS).view(np.float64)
        reach = _GENEROSITY * float(closest)
        n_leaves = leaves_within(term, tree, low, high, 0, reach, scratch.leaves) if reach else 0
        if n_leaves > _MOST_LEAVES:
            n_leaves, reach = 0, 0.0
        for at in range(0, keys.size, WIDTH):
            store(keys, at, minimum(load_strip(keys, at), bit_patterns(spread(reach))))
        for other in scratch.leaves[:n_leaves]:
            if first <= other < first + _GUESSING_LEAVES:  # Those have passed by already.
                continue
            near = bits(box_distances(term, rows_as_boxes, other, low, high, 0) <= spread(reach))
            while near:
                _pass_by(term, tree, leaf, other * WIDTH + lowest_bit(near), keys)
                near &= near - 1
        for lane in range(min(WIDTH, len(tree.order) - leaf * WIDTH)):
            _write_list(keys, lane, tree.order[leaf * WIDTH + lane], listed, bound_bits)


@jit(inline=True)
def _pass_by(term: Any, tree: KDTree, leaf: int, position: int, keys: Indices) -> None:
    """Offer the row at a position in the tree to all the lists of a leaf."""
    n_columns, total = tree.points.shape[1], spread(0.0)
    start = position // WIDTH * n_columns * WIDTH + position % WIDTH
    for column in range(n_columns):
        own = load_strip(tree.points, (leaf * n_columns + column) * WIDTH)
        total = add_column(term, total, own, spread_item(tree.points, start + column * WIDTH))
    key = (bit_patterns(total) & spread(~ROW_BITS)) | spread_item(tree.order, position)
    if not bits(key < load_strip(keys, LISTED * WIDTH)):
        return
    for at in range(0, (LISTED + 1) * WIDTH, WIDTH):
        held = load_strip(keys, at)
        store(keys, at, minimum(held, key))
        key = maximum(held, key)


@jit(inline=True)
def _write_list(keys: Indices, lane: int, row: int, listed: Indices, bound_bits: Indices) -> None:
    n_sure, is_sure = 0, True
    for place in range(LISTED):
        is_sure &= keys[place, lane] | ROW_BITS < keys[place + 1, lane] | ROW_BITS
        listed[row, place] = keys[place, lane] & ROW_BITS if is_sure else row
        n_sure += is_sure
    bound_bits[row] = keys[n_sure, lane] & ~ROW_BITS
