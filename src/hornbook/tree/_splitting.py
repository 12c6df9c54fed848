"""Splitting nodes, depth first, with every column kept sorted within every node.

A node owns one range of positions in each sorted column. Its best split takes a sweep of
each range, and a stable partition of the ranges hands them on to its children still sorted,
so a node of m rows costs O(p m). A column that has become constant is skipped from there on.

Ties go to the lowest feature, then the lowest threshold, then missing values to the right.
"""

from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.columns import MISSING, NEW_VALUE, ROW, TIE, Entries
from hornbook._runtime.arrays import Array, Matrix, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.shuffles import compress, count_bits, from_bits, gather, store_where
from hornbook._runtime.simd import LANES32, bits, load, splat, store, where
from hornbook.tree._criteria import Criterion, Stakes, score_cuts, summarise
from hornbook.tree._subsets import Levels, score_subsets
from hornbook.tree.structure import LEAF

UNDECIDED = -1
_ALL_LANES = (1 << LANES32) - 1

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
    feature_gains: Vector


class Piece(NamedTuple):
    """Room for consecutive nodes of the tree, in preorder."""

    nodes: Array
    values: Matrix
    levels: Array
    """For each level at a split by subset: the node, a row of that level, and 1 for left."""
    stack: Array
    """Pending nodes. The first is where to start."""


@jit(allocates=False)
def grow_piece(
    criterion: Criterion,
    layout: Layout,
    limits: Limits,
    scratch: Scratch,
    levels: Levels | None,
    piece: Piece,
    effort: int,
) -> tuple[int, int, int]:
    """Grow a subtree until it is done, the piece is full or `effort` cells have been visited.

    Return the numbers of nodes, of levels, and of nodes still pending.
    """
    entries, rows, goes_left = layout
    nodes, values, chosen_levels, stack = piece
    n_nodes, n_levels, n_pending = 0, 0, 1
    while n_pending and n_nodes < len(nodes) and effort > 0:
        if levels is not None and n_levels + len(levels.order) > len(chosen_levels):
            break
        n_pending -= 1
        pending, node = stack[n_pending], nodes[n_nodes]
        start, size, depth, seed = pending.start, pending.size, pending.depth, pending.seed
        weight, loss, scale = summarise(criterion, rows[start : start + size], values[n_nodes])
        node.weight, node.loss, node.size, node.feature = weight, loss, size, LEAF
        n_nodes += 1
        if loss <= 0 or depth >= limits.max_depth or size < limits.min_rows_to_split:
            continue

        effort -= size * len(entries)
        stakes = Stakes(size, weight, loss, limits.min_rows_in_leaf, limits.min_weight_in_leaf)
        tolerance = TIE * scale
        best, gains = -np.inf, scratch.feature_gains
        _draw_features(entries, start, limits.max_features, seed, gains)
        for feature in range(len(entries)):
            if gains[feature] == 0:
                column = entries[feature, start:]
                if levels is not None and levels.is_categorical[feature]:
                    gain = score_subsets(criterion, column, stakes, levels, np.inf)
                else:
                    gain = _score_thresholds(criterion, column, stakes, scratch)
                gains[feature] = gain
                if gain > best:
                    best = gain
                    if gain > loss - tolerance / 2:  # Perfect, so no later feature can win.
                        break
        if best < limits.min_gain - tolerance:
            continue

        feature = 0
        while gains[feature] < best - tolerance:
            feature += 1
        node.feature, column = feature, entries[feature, start:]
        if levels is not None and levels.is_categorical[feature]:
            score_subsets(criterion, column, stakes, levels, best - tolerance)
            n_left, n_present = _follow_subset(
                column[:size], levels.goes_left, goes_left, node, chosen_levels[n_levels:]
            )
            for level in range(n_levels, n_levels + n_present):
                chosen_levels[level, 0] = n_nodes - 1
            n_levels += n_present
        else:
            _score_thresholds(criterion, column, stakes, scratch)
            n_left = _follow_cut(column[:size], scratch.gains, best - tolerance, goes_left, node)

        larger = n_left if 2 * n_left > size else size - n_left
        goes_on = depth + 1 < limits.max_depth and larger >= limits.min_rows_to_split
        for feature in range(-1, len(entries) if goes_on else 0):
            column = rows[start:] if feature < 0 else entries[feature, start:]
            if column[0] < 0:
                _partition(column, size, goes_left, scratch.spare)
            else:
                column[n_left] &= ROW

        for is_left in range(2):
            child = stack[n_pending]
            child.start = start if is_left else start + n_left
            child.size = n_left if is_left else size - n_left
            child.depth, child.seed = depth + 1, _scramble(2 * seed + is_left)
            n_pending += 1
    return n_nodes, n_levels, n_pending


@jit(inline=True)
def _scramble(seed: int) -> int:
    """Return 62 bits that look unrelated to `seed`."""
    for _ in range(2):
        seed = (seed ^ seed >> 31) * 6364136223846793005 + 1442695040888963407
    return (seed ^ seed >> 31) & ((1 << 62) - 1)


@jit(inline=True)
def _draw_features(entries: Entries, start: int, wanted: int, seed: int, gains: Vector) -> None:
    """Set `gains` to 0 for `wanted` features drawn from those that vary, and the rest to -inf."""
    remaining = 0
    for feature in range(len(entries)):
        remaining += entries[feature, start] < 0
    for feature in range(len(entries)):
        gains[feature] = -np.inf
        if entries[feature, start] < 0:
            if wanted >= remaining or _scramble(~seed - feature) % remaining < wanted:
                gains[feature] = 0.0
                wanted -= 1
            remaining -= 1


@jit(helper=True)
def _score_thresholds(
    criterion: Criterion, column: Entries, stakes: Stakes, scratch: Scratch
) -> float:
    """Score every threshold, with the missing rows on either side, and return the best gain."""
    gains, rotated, _ = scratch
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


@jit(helper=True)
def _partition(column: Entries, size: int, goes_left: Array, spare: Entries) -> None:
    """Move the rows that go left to the front, keeping each side's order and its flags true."""
    zero = splat(np.int32(0))
    n_left = n_right = left_values = right_values = 0
    left_owed = right_owed = 1
    for at in range(0, size, LANES32):
        entries = load(column, at)
        inside = _first_lanes(size - at)
        rows = where(from_bits(inside, zero), entries & splat(np.int32(ROW)), zero)
        sides = gather(goes_left, rows)
        left = bits(sides < sides - sides) & inside
        right = inside ^ left

        packed, n_values, left_owed = _pack(entries, left, left_owed)
        store_where(column, n_left, packed, inside)
        n_left, left_values = n_left + count_bits(left), left_values + n_values
        packed, n_values, right_owed = _pack(entries, right, right_owed)
        store(spare, n_right, packed)
        n_right, right_values = n_right + count_bits(right), right_values + n_values
    for at in range(0, n_right, LANES32):
        store_where(column, n_left + at, load(spare, at), _first_lanes(n_right - at))
    if left_values == 1:
        column[0] &= ROW
    if right_values == 1:
        column[n_left] &= ROW


@jit(inline=True)
def _first_lanes(count: int) -> int:
    return _ALL_LANES if count >= LANES32 else (1 << count) - 1


@jit(inline=True)
def _pack(entries: Any, chosen: int, owed: int) -> tuple[Any, int, int]:
    """Compress the chosen lanes. Also return how many new values they start, and `owed` anew.

    A skipped entry owes its `NEW_VALUE` to the next chosen one. That is how a carry travels
    through a run of ones, so one addition passes on all such flags.
    """
    flags, skipped = bits(entries < splat(np.int32(0))), _ALL_LANES ^ chosen
    carried = skipped + (flags & skipped) + owed
    flags = (flags | carried) & chosen
    entries = where(from_bits(flags, entries), entries | splat(np.int32(NEW_VALUE)), entries)
    return compress(entries, chosen), count_bits(flags), carried >> LANES32
