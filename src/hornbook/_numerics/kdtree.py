"""A kd-tree as wide as a strip.

The rows are halved again and again on their most spread-out column, in O(n log n). Each
run of `WIDTH` rows in the resulting order is a leaf, stored as one panel, and each run of
`WIDTH` nodes has one parent. Siblings' bounding boxes share a panel, so one strip holds a
query's distance to all of them, and a million rows are only a few levels deep.

Nodes are numbered level by level from the leaves up, each level padded to whole panels.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.tile import add_column, empty_panels, pack, pack_into
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import bits, greatest, least, lowest_bit, maximum, minimum, where
from hornbook._runtime.strips import STRIP64, load_strip, spread, spread_item
from hornbook._runtime.threads import blocks, parallel_map

WIDTH = STRIP64

PLACES = np.arange(WIDTH)
ROW_BITS = (1 << 32) - 1
"""The part of a sorting key that holds a row number."""

# So many of a run's rows choose the column to split it on.
_SAMPLE = 16
# A run of this many rows stays in cache, so one task takes it all the way down to leaves.
_CACHED_ROWS = 1 << 14


class KDTree(NamedTuple):
    """Rows in nested boxes. Infinite rows and boxes fill out the last panel of each level."""

    order: Indices
    """Leaf i holds the rows ``order[i * WIDTH : (i + 1) * WIDTH]``."""
    points: Array
    """Those rows in float64, a panel for each leaf."""
    low: Array
    """Panels of the boxes' lower corners, by node. The last panel is the top level."""
    high: Array
    children: Indices
    """For each node that is no leaf, the panel of its children's boxes."""
    first_row: Indices
    """The lowest row beneath each node."""


def build_tree(X: Array) -> KDTree:
    """Return the tree of a C-ordered float matrix."""
    order = spatial_order(X)
    points = empty_panels(*X.shape)
    parallel_map(
        lambda run: pack_into(points[run.start // WIDTH :], X.take(order[run], axis=0), np.inf),
        blocks(len(X), 4 * X.shape[1], multiple=WIDTH),
    )
    first_row = node_ranges(pack(order[:, None]), len(X), 0)[0].ravel().astype(np.int64)
    low, high = node_ranges(points, len(X), np.inf)
    return KDTree(order, points, low, high, _children(len(points)), first_row)


def spatial_order(X: Array) -> Indices:
    """Return the row numbers, arranged so that each aligned run of 2^j leaves is compact."""
    X = frozen(X, X.dtype)
    keys = np.arange(len(X), dtype=np.int64)

    def halve(run: Indices, size: int) -> None:
        _set_split_keys(X, run, size, np.empty(X.shape[1]))
        n_whole = len(run) // size * size
        run[:n_whole].reshape(-1, size).partition(size // 2)
        if len(run) - n_whole > size // 2:
            run[n_whole:].partition(size // 2)

    def refine(start: int) -> None:
        run, part = keys[start : start + size], size
        halve(run, part)
        while size <= _CACHED_ROWS and (part := part // 2) > WIDTH:
            halve(run, part)

    size = 1 << (len(X) - 1).bit_length()
    while size > WIDTH:
        parallel_map(refine, range(0, len(X), size))
        size = size // 2 if size > _CACHED_ROWS else WIDTH
    keys &= ROW_BITS
    return keys


@jit(allocates=False)
def _set_split_keys(X: Array, keys: Indices, size: int, spreads: Vector) -> None:
    """Make each run of `size` keys sort by its most spread-out column, then by row.

    A key is a row number beneath the leading bits of its value, so NumPy's vectorised
    partition moves both at once. Boxes are measured afterwards: a rough split is no error.
    """
    for start in range(0, len(keys), size):
        count = min(size, len(keys) - start)
        step = max(1, count // _SAMPLE)
        for column in range(X.shape[1]):
            spreads[column] = 0
        for at in range(start + step, start + count, step):
            one, other = np.uint64(keys[at - step] & ROW_BITS), np.uint64(keys[at] & ROW_BITS)
            for column in range(X.shape[1]):
                spreads[column] += abs(X[one, column] - X[other, column])
        widest = 0
        for column in range(X.shape[1]):
            widest = column if spreads[column] > spreads[widest] else widest
        origin = X[keys[start] & ROW_BITS, widest]
        for at in range(start, start + count):
            row = keys[np.uint64(at)] & ROW_BITS
            pattern = np.float64(X[np.uint64(row), widest] - origin).view(np.int64)
            # Negative floats sort backwards as integers.
            ordered = pattern ^ ((pattern >> 63) & 0x7FFF_FFFF_FFFF_FFFF)
            keys[np.uint64(at)] = (ordered & ~ROW_BITS) | row


def node_ranges(values: Array, n_rows: int, padding: float) -> tuple[Array, Array]:
    """Return the least and the greatest of the `values` beneath each node, as panels.

    `values` are float64 panels, with the rows in the tree's order.
    """
    levels = _levels(len(values))
    low, high = (empty_panels(levels[-1].stop * WIDTH, values.shape[1]) for _ in range(2))
    low[:] = high[:] = padding
    below_low, below_high, n_below = values, values, n_rows
    for level in levels:
        _enclose(below_low, below_high, n_below, low[level], high[level])
        below_low, below_high, n_below = low[level], high[level], len(below_low)
    return low, high


@jit(allocates=False)
def _enclose(below_low: Array, below_high: Array, n_below: int, low: Array, high: Array) -> None:
    n_columns = low.shape[1]
    for node in range(len(below_low)):
        is_real = load_strip(PLACES, 0) < spread(n_below - node * WIDTH)
        for column in range(n_columns):
            at, place = (node * n_columns + column) * WIDTH, (node // WIDTH, column, node % WIDTH)
            low[place] = least(where(is_real, load_strip(below_low, at), spread(np.inf)))
            high[place] = greatest(where(is_real, load_strip(below_high, at), spread(-np.inf)))


def _levels(n_leaves: int) -> list[slice]:
    """Return the panels of each level's boxes, from the leaves up."""
    levels = [slice(0, n_panels := -(-n_leaves // WIDTH))]
    while n_panels > 1:
        n_panels = -(-n_panels // WIDTH)
        levels.append(slice(levels[-1].stop, levels[-1].stop + n_panels))
    return levels


def _children(n_leaves: int) -> Indices:
    levels = _levels(n_leaves)
    children = np.zeros((levels[-1].stop, WIDTH), np.int64)
    for below, level in pairwise(levels):
        children[level].flat[: below.stop - below.start] = np.arange(below.start, below.stop)
    return children.ravel()


@jit(inline=True)
def box_distances(term: Any, tree: KDTree, panel: int, low: Matrix, high: Matrix, row: int) -> Any:
    """Return `term` between a panel's boxes and the box from ``low[row]`` to ``high[row]``.

    Rounding is monotonic, so this never exceeds what `strip` gives for rows in the boxes.
    The query's box must be finite, or the padding would seem to touch it.
    """
    n_columns = low.shape[1]
    total = zero = spread(0.0)
    for column in range(n_columns):
        at, query_at = (panel * n_columns + column) * WIDTH, row * n_columns + column
        above = load_strip(tree.low, at) - spread_item(high, query_at)
        below = spread_item(low, query_at) - load_strip(tree.high, at)
        total = add_column(term, total, maximum(maximum(above, below), zero), zero)
    return total


@jit(helper=True)
def leaves_within(
    term: Any, tree: KDTree, low: Matrix, high: Matrix, row: int, reach: float, leaves: Indices
) -> int:
    """List the leaves whose `box_distances` are at most `reach`, in order; return their number.

    `leaves` needs as much room as ``tree.children``.
    """
    limit = minimum(spread(reach), spread(np.finfo(np.float64).max))
    n_visited, n_listed = 0, 0
    panel = len(tree.low) - 1
    # Breadth first, with `leaves` as the queue: every branch comes before every leaf.
    while True:
        near = bits(box_distances(term, tree, panel, low, high, row) <= limit)
        while near:
            leaves[n_listed] = panel * WIDTH + lowest_bit(near)
            n_listed += 1
            near &= near - 1
        if n_visited == n_listed or leaves[n_visited] < len(tree.points):
            break
        panel = tree.children[leaves[n_visited]]
        n_visited += 1
    for at in range(n_listed - n_visited):
        leaves[at] = leaves[n_visited + at]
    return n_listed - n_visited
