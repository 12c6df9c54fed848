"""The stable partition that hands a node's sorted rows on to its children, a vector at a time."""

from typing import Any

import numpy as np

from hornbook._numerics.columns import NEW_VALUE, ROW, Entries
from hornbook._runtime.arrays import Array
from hornbook._runtime.jit import jit
from hornbook._runtime.shuffles import compress, from_bits, gather, store_where
from hornbook._runtime.simd import LANES32, bits, count_bits, load, splat, store, where

_ALL_LANES = (1 << LANES32) - 1


@jit(helper=True)
def partition(column: Entries, size: int, goes_left: Array, spare: Entries) -> None:
    """Move the rows that go left to the front, keeping each side's order and its flags true.

    `goes_left` is negative for those rows. A side left with one value is marked as constant.
    Vectors reach past the node, so whatever is written, even in passing, must be a valid row.
    """
    n_left = n_right = left_values = right_values = 0
    left_owed = right_owed = 1
    for at in range(0, size, LANES32):
        entries = load(column, at)
        inside = _first_lanes(size - at)
        sides = gather(goes_left, column, at, ROW, entries)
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
    """Return the bits of the first `count` lanes, or of all."""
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
