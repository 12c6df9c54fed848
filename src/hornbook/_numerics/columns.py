"""Presorted columns: what stumps and trees see of X.

A threshold depends only on the order of a column's values, so each column is sorted once,
in O(n log n), into 32-bit *entries*. An entry holds a row number and two flags: the first
row of each value is marked `NEW_VALUE`, and missing cells, which come last and count as one
value, are marked `MISSING`. A threshold may go before any `NEW_VALUE` but the first.

Sorting integers is several times quicker than an argsort, so the row number takes the place
of each value's lowest bits, and the few rows that those bits tell apart are put right after.
The rows of the value that looks commonest, such as zero, need no sorting. A column of few
values, such as an indicator or a rating, is sorted by counting, in O(n).
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hornbook._runtime.arrays import Array, Indices, Mask, Matrix, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.scalars import scrambled
from hornbook._runtime.simd import LANES32
from hornbook._runtime.threads import blocks, parallel_map

Entries: TypeAlias = NDArray[np.int32]

NEW_VALUE = -(1 << 31)  # The sign bit, so `entry < 0` tests it.
MISSING = 1 << 30
ROW = MISSING - 1
"""Masks an entry's row. Kernels mask other indices too, to show that they are not negative."""
PADDING = LANES32
"""Zeros past the last row, so that a vector of valid rows can be read from any position."""

TIE = 1e-12
"""Scores this close to the best, relative to the total at stake, are tied."""

_SORT_COST = 12
# Sorting takes scratch space of a few times its cells, which should stay small beside X.
_SORTED_AT_ONCE = 1 << 14

_FEW_VALUES = 100
_SLOT_BITS = 10
_LAST_SLOT = (1 << _SLOT_BITS) - 1
_SLOT = np.dtype([("key", "f8"), ("count", "u4"), ("first", "u4")])
"""A value, how many rows have it, and where the first of them goes."""

_LARGEST_KEY = (1 << 63) - 1
_PLAN = np.dtype([("n_keys", "i8"), ("n_below", "i8")])
"""How many of a column's rows are sorted by key, and how many of those precede the common value."""


class Columns:
    """The rows of X that have any weight. Entries number the rows among those kept.

    Their `weights` are in a `weight_unit` that changes no digit and keeps products in range.
    """

    def __init__(self, X: Array, weights: Vector | None) -> None:
        self.X = X
        self.kept = None if weights is None or weights.all() else np.flatnonzero(weights)
        self.n_rows = len(X) if self.kept is None else len(self.kept)
        if self.n_rows > ROW:
            raise ValueError(f"X has {self.n_rows:,} rows; trees and stumps take at most {ROW:,}.")
        self.weights, self.weight_unit = weights, 1.0
        if weights is not None:
            self.weight_unit = binary_scale(weights)
            scaled = self.of_kept_rows(weights) / self.weight_unit
            self.weights = np.maximum(scaled, np.finfo(np.float64).tiny)

    def sorted_entries(self) -> Entries:
        """Return a row of entries for each column."""
        width = self.X.shape[1]
        entries = np.zeros((width, self.n_rows + PADDING), np.int32)
        step = max(1, _SORTED_AT_ONCE // self.n_rows)

        def sort(part: slice) -> None:
            for start in range(part.start, part.stop, step):
                some = slice(start, min(start + step, part.stop))
                _sort(self.of_kept_rows(self.X[:, some]), entries[some])

        parallel_map(sort, blocks(width, _SORT_COST * self.n_rows))
        return entries

    def of_kept_rows(self, values: Array) -> Array:
        """Return the items of `values`, one a row of X, that belong to the rows kept."""
        return values if self.kept is None else values[self.kept]

    def values(self, rows: Indices, features: Indices) -> Vector:
        """Return the cell of each row and feature."""
        return self.X[rows if self.kept is None else self.kept[rows], features].astype(np.float64)

    def thresholds(self, below: Indices, above: Indices, features: Indices) -> Vector:
        """Return what parts the rows `below` from the rows `above`: inf if those are missing."""
        low, high = self.values(below, features), self.values(above, features)
        middle = low / 2 + high / 2
        # Between neighbouring floats, the middle may round up to the higher one.
        return np.where(np.isnan(high), np.inf, np.where(middle < high, middle, low))


def is_heavier(left: Vector, right: Vector) -> Mask:
    """Say if missing values go left when training had none to show the better side."""
    return left - right > TIE * (left + right)


def binary_scale(values: Vector) -> float:
    """Return the power of two that, as a divisor, brings the largest magnitude into [1, 2)."""
    return float(np.ldexp(0.5, np.frexp(max(values.max(), -values.min()))[1]))


def _sort(X: Array, entries: Entries) -> None:
    values = np.array(X.T, np.float64, order="C")
    keys, plans = np.empty(values.shape, np.int64), np.zeros(len(values), _PLAN)
    table = np.zeros(1 << _SLOT_BITS, _SLOT)
    used = np.empty(min(_FEW_VALUES, 2 + len(X) // 16), np.uint16)
    row_mask = (1 << len(X).bit_length()) - 1
    _count_or_pack(values, entries, table, used, row_mask, keys, plans)
    n_keys = plans["n_keys"]
    for column in n_keys.nonzero()[0].tolist():
        keys[column, : n_keys[column]].sort()
    done = 0
    while (done := _unpack(keys, plans, row_mask, values, entries, done)) < len(keys):
        rows = np.sort(keys[done, : n_keys[done]] & row_mask)
        keys[done, : len(rows)] = rows[values[done, rows].argsort(kind="stable")]


@jit(allocates=False)
def _count_or_pack(
    values: Matrix,
    entries: Entries,
    table: Array,
    used: Indices,
    row_mask: int,
    keys: Array,
    plans: Array,
) -> None:
    """Write the entries of the columns whose values fit in `used`, and the keys of the others."""
    for column in range(len(values)):
        n_used, are_many = _tally(values[column], table, keys[column], used)
        if not are_many:
            _count_out(table, used[:n_used], keys[column], entries[column])
        common, most = 0.0, 0
        for slot in used[:n_used]:
            if table[slot].count >= most and table[slot].key < np.inf:
                common, most = table[slot].key, table[slot].count
            table[slot].count = 0
        if are_many:
            _pack(values[column], common, row_mask, keys[column], entries[column], plans[column])


@jit(inline=True)
def _tally(values: Vector, table: Array, tickets: Indices, used: Indices) -> tuple[int, bool]:
    """Count each value in a hash table. Return the number of slots `used`, and if they ran out.

    A row's ticket holds its slot, and above that how many rows had the value before it.
    """
    n_used = 0
    for row in range(len(values)):
        key = values[row] + 0.0 if values[row] == values[row] else np.inf  # -0 + 0 is 0.
        slot = scrambled(np.float64(key).view(np.int64)) & _LAST_SLOT
        while table[slot].count and table[slot].key != key:
            slot = (slot + 1) & _LAST_SLOT
        count = table[slot].count
        if not count:
            if n_used == len(used):
                return n_used, True
            table[slot].key, used[n_used] = key, slot
            n_used += 1
        table[slot].count, tickets[row] = count + 1, count << _SLOT_BITS | slot
    return n_used, False


@jit(inline=True)
def _count_out(table: Array, used: Indices, tickets: Indices, entries: Entries) -> None:
    for slot in used:
        first = 0
        for other in used:
            first += table[other].count * (table[other].key < table[slot].key)
        table[slot].first = first
    for row in range(len(tickets)):
        entries[table[tickets[row] & _LAST_SLOT].first + (tickets[row] >> _SLOT_BITS & ROW)] = row
    for slot in used:
        first = table[slot].first
        entries[first] |= NEW_VALUE
        for place in range(first, len(tickets) if table[slot].key == np.inf else 0):
            entries[place] |= MISSING


@jit(inline=True)
def _pack(
    values: Vector, common: float, row_mask: int, keys: Indices, entries: Entries, plan: Any
) -> None:
    """Write the entries of the rows that have the `common` value, and keys for the rest."""
    n_keys = n_below = 0
    for row in range(len(values)):
        gap = values[row] - common
        pattern = np.float64(gap).view(np.int64) if gap == gap else _LARGEST_KEY
        # Negative floats sort backwards as integers.
        keys[np.uint64(n_keys)] = (pattern ^ (pattern >> 63 & _LARGEST_KEY)) & ~row_mask | row
        n_keys, n_below = n_keys + (gap != 0), n_below + (gap < 0)
    plan.n_keys, plan.n_below = n_keys, n_below
    row, place = 0, n_below
    while place < n_below + len(values) - n_keys:
        entries[place & ROW] = row
        row, place = row + 1, place + (values[row & ROW] == common)
    entries[n_below] |= NEW_VALUE


@jit(allocates=False)
def _unpack(
    keys: Array, plans: Array, row_mask: int, values: Matrix, entries: Entries, first: int
) -> int:
    """Turn sorted keys into entries, up to the first column that is too far out of order."""
    for column in range(first, len(keys)):
        key, value, entry = keys[column], values[column], entries[column]
        n_keys, n_below = plans[column].n_keys, plans[column].n_below
        n_present, n_common = n_keys, len(value) - n_keys
        while n_present and math.isnan(value[key[n_present - 1] & row_mask]):
            n_present -= 1
        moves_left = 8 * n_keys
        for position in range(1, n_present):
            at, moving = position, key[position]
            while (
                at > 0
                and (key[at - 1] ^ moving) & ~row_mask == 0
                and value[key[at - 1] & row_mask] > value[moving & row_mask]
            ):
                key[at - 1], key[at] = moving, key[at - 1]
                at -= 1
            moves_left -= position - at
            if moves_left < 0:
                return column
        previous = key[0] ^ (row_mask + 1)
        for position in range(n_keys):
            row = key[position] & row_mask
            place = (position if position < n_below else position + n_common) & ROW
            if position >= n_present:
                entry[place] = row | MISSING | (NEW_VALUE if position == n_present else 0)
            elif (key[position] ^ previous) & ~row_mask or value[row] != value[previous & row_mask]:
                entry[place] = row | NEW_VALUE
            else:
                entry[place] = row
            previous = key[position]
    return len(keys)
