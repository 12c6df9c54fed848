"""Splitting nodes, depth first, with every column kept sorted within every node.

A node owns one range of positions in each sorted column. Its best split takes a sweep of
each range, and a stable partition of the ranges hands them on to its children still sorted,
so a node of m rows costs O(p m). A column that has become constant is skipped from there on.

Ties go to the lowest feature, then the lowest threshold, then missing values to the right.
"""

from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.columns import MISSING, ROW, TIE, Entries
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.scalars import scrambled
from hornbook.tree._criteria import Criterion, Stakes, score_cuts, summarise
from hornbook.tree._partition import partition
from hornbook.tree._subsets import Levels, score_subsets
from hornbook.tree._unsorted import Unsorted, sort_column, survey, varies
from hornbook.tree.structure import LEAF

UNDECIDED = -1
_MOST_CELLS = 1 << 26  # A piece ends after this much work, so that Ctrl-C is seen.

PENDING = np.dtype([("start", "i8"), ("size", "i8"), ("depth", "i8"), ("seed", "i8")])
"""A node that waits its turn."""

NODE = np.dtype(
    [
        ("weight", "f8"),
        ("loss", "f8"),
        ("size", "i4"),
        ("feature", "i4"),
        ("below", "i4"),  # The rows on either side of the threshold.
        ("above", "i4"),
        ("missing_left", "i1"),  # UNDECIDED if none of the node's rows is missing.
    ],
    align=True,
)


class Limits(NamedTuple):
    """What stops a node from being split."""

    max_depth: int
    min_rows_to_split: int
    min_rows_in_leaf: int
    min_weight_in_leaf: float
    min_gain: float
    max_features: int


class Layout(NamedTuple):
    """What all threads share. Each touches only the rows and positions of its own nodes."""

    entries: Entries
    """The sorted columns. A range whose first entry lacks `NEW_VALUE` is constant, and stale."""
    rows: Entries
    """One more column, in which every row is a new value, so it is never stale."""
    goes_left: Array


class Scratch(NamedTuple):
    """One thread's working space."""

    gains: Matrix
    """By position: with the missing rows last, and with them first."""
    spare: Entries
    deck: Indices
    """All the features, in order."""
    tried: Indices
    gains_of_tried: Vector


class Piece(NamedTuple):
    """Room for consecutive nodes of the tree, in preorder."""

    nodes: Array
    values: Matrix
    levels: Array
    """For each level at a split by subset: the node, a row of that level, and 1 for left."""
    stack: Array
    """Pending nodes, the next of them last."""
    n_pending: int
    least_share: int
    """The piece ends once the next node has this many rows, and so have the others together."""


@jit(allocates=False)
def grow_piece(
    criterion: Criterion,
    layout: Layout,
    limits: Limits,
    scratch: Scratch,
    levels: Levels | None,
    unsorted: Unsorted | None,
    piece: Piece,
) -> tuple[int, int, int]:
    """Grow subtrees until they are done, the piece is full, or time or a share is up.

    Return the numbers of nodes, of levels, and of nodes still pending. The code for `levels`
    and for `unsorted` is compiled only if they are given.
    """
    entries, rows, goes_left = layout
    nodes, values, chosen_levels, stack, n_pending, least_share = piece
    tried, gains = scratch.tried, scratch.gains_of_tried
    n_nodes, n_levels, effort, end = 0, 0, _MOST_CELLS, stack[0].start + stack[0].size
    while n_pending and n_nodes < len(nodes) and effort > 0:
        if levels is not None and n_levels + len(levels.goes_left) > len(chosen_levels):
            break
        pending, node = stack[n_pending - 1], nodes[n_nodes]
        start, size, depth, seed = pending.start, pending.size, pending.depth, pending.seed
        if size >= least_share and end - start - size >= least_share and n_nodes:
            break
        own_rows = rows[start : start + size]
        weight, loss, scale = summarise(criterion, own_rows, values[n_nodes])
        node.weight, node.loss, node.size, node.feature = weight, loss, size, LEAF
        n_nodes, n_pending = n_nodes + 1, n_pending - 1
        if loss <= 0 or depth >= limits.max_depth or size < limits.min_rows_to_split:
            continue

        n_tried = _draw_features(entries, unsorted, own_rows, pending, limits.max_features, scratch)
        effort -= size * (len(entries) + n_tried)
        stakes = Stakes(size, weight, loss, limits.min_rows_in_leaf, limits.min_weight_in_leaf)
        tolerance, best = TIE * scale, -np.inf
        for turn in range(n_tried):
            feature = tried[turn]
            column = entries[feature if unsorted is None else 0, start:]
            if unsorted is not None:
                sort_column(unsorted, own_rows, feature, column)
            if levels is not None and levels.is_categorical[feature]:
                gains[turn] = score_subsets(criterion, column, stakes, levels, np.inf)
            else:
                gains[turn] = _score_thresholds(criterion, column, stakes, scratch)
            best = gains[turn] if gains[turn] > best else best
            if best > loss - tolerance / 2 and limits.max_features == len(tried):
                n_tried = turn + 1  # The split is perfect, and the features left are higher.
                break
        if best < limits.min_gain - tolerance:
            continue

        # Take the lowest of the best features, and score it again to learn where it cuts.
        enough, feature = best - tolerance, len(tried)
        for turn in range(n_tried):
            if gains[turn] >= enough and tried[turn] < feature:
                feature = tried[turn]
        node.feature, column = feature, entries[feature if unsorted is None else 0, start:]
        is_fresh = feature == tried[n_tried - 1]
        if unsorted is not None and not is_fresh:
            sort_column(unsorted, own_rows, feature, column)
        if levels is not None and levels.is_categorical[feature]:
            score_subsets(criterion, column, stakes, levels, enough)
            n_left, n_present = _follow_subset(
                column[:size], levels.goes_left, goes_left, node, chosen_levels[n_levels:]
            )
            for level in range(n_levels, n_levels + n_present):
                chosen_levels[level, 0] = n_nodes - 1
            n_levels += n_present
        else:
            if not is_fresh:
                _score_thresholds(criterion, column, stakes, scratch)
            n_left = _follow_cut(column[:size], scratch.gains, enough, goes_left, node)

        # Part the list of rows, and then the columns too if a child may be split.
        larger = n_left if 2 * n_left > size else size - n_left
        goes_on = depth + 1 < limits.max_depth and larger >= limits.min_rows_to_split
        for feature in range(-1, len(entries) if goes_on and unsorted is None else 0):
            column = rows[start:] if feature < 0 else entries[feature, start:]
            if column[0] < 0:
                partition(column, size, goes_left, scratch.spare)
            else:
                column[n_left] &= ROW  # Constant in both children.

        for is_left in range(2):  # The left child ends on top, which gives preorder.
            child = stack[n_pending]
            child.start = start if is_left else start + n_left
            child.size = n_left if is_left else size - n_left
            child.depth, child.seed = depth + 1, scrambled(2 * seed + is_left)
            n_pending += 1
    return n_nodes, n_levels, n_pending


@jit(inline=True)
def _draw_features(
    entries: Entries,
    unsorted: Unsorted | None,
    rows: Entries,
    node: Any,
    wanted: int,
    scratch: Scratch,
) -> int:
    """List up to `wanted` features that vary in the node, in order unless they are drawn."""
    deck, n_dealt, n_tried = scratch.deck, 0, 0
    is_drawn = wanted < len(deck)
    if unsorted is not None:
        n_listed = survey(unsorted, rows, wanted, scratch.tried)
        if n_listed <= wanted:
            deck, is_drawn = scratch.tried[:n_listed], False
    while n_dealt < len(deck) and n_tried < wanted:
        at = np.uint64(n_dealt)
        if is_drawn:
            other = n_dealt + (
                (scrambled(~node.seed - n_dealt) & ROW) * (len(deck) - n_dealt) >> 30
            )
            deck[at], deck[other & ROW] = deck[other & ROW], deck[at]
        feature = scratch.tried[n_tried & ROW] = deck[at]
        if unsorted is None:
            n_tried += entries[feature, node.start] < 0
        else:
            n_tried += varies(unsorted, rows, feature)
        n_dealt += 1
    # Put the deck back, so that no node's draw affects another's.
    for dealt in range(n_dealt if is_drawn else 0):
        home = deck[dealt] if deck[dealt] >= n_dealt else dealt
        deck[home & ROW], deck[dealt] = home, dealt
    return n_tried


@jit(helper=True)
def _score_thresholds(
    criterion: Criterion, column: Entries, stakes: Stakes, scratch: Scratch
) -> float:
    """Score every threshold, with the missing rows on either side, and return the best gain."""
    gains, rotated = scratch.gains, scratch.spare
    size, best = stakes.size, -np.inf
    n_missing = _count_missing(column[:size])
    if n_missing:
        for at in range(size):
            rotated[at] = column[at - n_missing if at >= n_missing else at + size - n_missing]
        rotated[n_missing] &= ROW  # The missing rows alone are a cut of the other order too.
    for missing_left in range(2 if n_missing else 1):
        gain = score_cuts(
            criterion, rotated if missing_left else column, stakes, gains[missing_left]
        )
        if gain > best:
            best = gain
    return best


@jit(inline=True)
def _count_missing(column: Entries) -> int:
    count = 0
    while column[len(column) - 1 - count] & MISSING:  # A column that varies has a value.
        count += 1
    return count


@jit(inline=True)
def _follow_cut(column: Entries, gains: Matrix, enough: float, goes_left: Array, node: Any) -> int:
    """Send rows by the first cut that gains `enough`, note it, and return how many go left."""
    n_missing = _count_missing(column)
    n_present = len(column) - n_missing
    cut, missing_left = 0, False
    while not missing_left:
        cut += 1
        if gains[0, cut] >= enough:
            break
        missing_left = n_missing > 0 and gains[1, cut + n_missing] >= enough
    for at in range(len(column)):
        goes_left[column[at] & ROW] = -1 if at < cut or (missing_left and at >= n_present) else 0
    node.below, node.above = column[cut - 1] & ROW, column[cut] & ROW
    node.missing_left = int(missing_left) if n_missing else UNDECIDED
    return cut + n_missing if missing_left else cut


@jit(inline=True)
def _follow_subset(
    column: Entries, level_goes_left: Array, goes_left: Array, node: Any, chosen: Array
) -> tuple[int, int]:
    """Send rows by their level and note each level. Return how many of each there are."""
    level, n_left = -1, 0
    for entry in column:
        if entry < 0:
            level += 1
            chosen[level, 1], chosen[level, 2] = entry & ROW, level_goes_left[level]
        goes_left[entry & ROW] = -1 if level_goes_left[level] else 0
        n_left += level_goes_left[level]
    has_missing = column[len(column) - 1] & MISSING != 0
    node.below = node.above = 0
    node.missing_left = int(level_goes_left[level]) if has_missing else UNDECIDED
    return n_left, level + 1 - has_missing
