"""Columns that each node sorts for itself, when X is not presorted.

Keeping all p columns sorted is wasted if each node draws only a few of them. Then a node of
m rows sorts just those that it drew, in O(m log m) each, and the tree comes out the same.

A bit for each cell says if it differs from its column's common value, such as zero. The other
cells are neither read nor sorted, and the bits of a node's rows show most constant columns.
"""

from typing import NamedTuple

import numpy as np

from hornbook._numerics.columns import MISSING, NEW_VALUE, ROW, Columns, Entries
from hornbook._runtime.arrays import Array, Indices, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import LANES64, load, lowest_bit, splat, store
from hornbook._runtime.threads import blocks, parallel_map
from hornbook.tree._sorting import Sorter, sort_keys

_SAMPLED_ROWS = 15
# If no more of the cells are ever read, a copy in which each column is compact does not pay.
_FEW_READ = 0.25


class Table(NamedTuple):
    """What all threads share."""

    cells: Vector
    row_step: int
    column_step: int
    common: Vector
    """Inf stands for a missing cell."""
    is_odd: Indices
    """For each row, a bit for each column, in whole registers."""

    @classmethod
    def of(cls, columns: Columns) -> "Table":
        """Find the common values, and mark the cells that differ."""
        X = columns.of_kept_rows(columns.X)
        n_rows, width = X.shape
        sample = np.sort(X[:: -(-n_rows // _SAMPLED_ROWS)], axis=0)
        common = sample[len(sample) // 2]  # A value that most rows have is their median.
        is_gappy = np.isnan(common)
        is_odd = np.zeros((n_rows, -(-width // (64 * LANES64)) * LANES64), np.int64)

        def mark(rows: slice) -> None:
            differs = X[rows] != common
            differs[:, is_gappy] = ~np.isnan(X[rows, is_gappy])
            is_odd.view(np.uint8)[rows, : -(-width // 8)] = np.packbits(differs, 1, "little")

        parallel_map(mark, blocks(n_rows, width))
        if X.flags.c_contiguous and np.mean(sample != common) <= _FEW_READ:
            cells, steps = frozen(X), (width, 1)
        else:
            cells, steps = frozen(_transposed(X)), (1, n_rows)
        return cls(cells.ravel(), *steps, np.where(is_gappy, np.inf, common).astype(float), is_odd)


def _transposed(X: Array) -> Array:
    if X.flags.f_contiguous:
        return X.T
    values = np.empty(X.shape[::-1])
    parts = blocks(len(values), 8 * len(X), multiple=8)
    parallel_map(lambda some: np.copyto(values[some], X[:, some].T), parts)
    return values


class Unsorted(NamedTuple):
    """The table, and one thread's room to sort a column in."""

    table: Table
    sorter: Sorter
    rows: Entries
    odd_in_some: Indices
    odd_in_all: Indices
    """These two are the bits of the node that was last surveyed."""

    @classmethod
    def empty(cls, table: Table, size: int) -> "Unsorted":
        """Make room for nodes of `size` rows."""
        some, every = np.empty((2, table.is_odd.shape[1]), np.int64)
        return cls(table, Sorter.empty(size), np.empty(size, np.int32), some, every)


@jit(helper=True)
def survey(unsorted: Unsorted, rows: Entries, wanted: int, listed: Indices) -> int:
    """Join the bits of a node's rows, and list the columns that may vary, unless over `wanted`.

    Return their number.
    """
    is_odd, n_listed = unsorted.table.is_odd, 0
    for word in range(0, is_odd.shape[1], LANES64):
        some, every = splat(0), splat(-1)
        for entry in rows:
            flags = load(is_odd, (entry & ROW) * is_odd.shape[1] + word)
            some, every = some | flags, every & flags
        store(unsorted.odd_in_some, word, some)
        store(unsorted.odd_in_all, word, every)
    for word in range(is_odd.shape[1]):
        flags_left = unsorted.odd_in_some[word]
        while flags_left and n_listed <= wanted:
            listed[n_listed] = 64 * word + lowest_bit(flags_left)
            n_listed, flags_left = n_listed + 1, flags_left & ~(1 << lowest_bit(flags_left))
    return n_listed


@jit(inline=True)
def varies(unsorted: Unsorted, rows: Entries, feature: int) -> bool:
    """Say whether a column has more than one value in the rows that were surveyed."""
    if not unsorted.odd_in_all[feature >> 6] >> (feature & 63) & 1:
        return bool(unsorted.odd_in_some[feature >> 6] >> (feature & 63) & 1)
    first, at = _key(unsorted.table, rows[0], feature), 1
    while at < len(rows) and _key(unsorted.table, rows[at], feature) == first:
        at += 1
    return at < len(rows)


@jit(inline=True)
def _key(table: Table, entry: int, feature: int) -> float:
    value = table.cells[np.uint64((entry & ROW) * table.row_step + feature * table.column_step)]
    return value if value == value else np.inf


@jit(helper=True)
def sort_column(unsorted: Unsorted, rows: Entries, feature: int, column: Entries) -> None:
    """Write one column's entries for a node's rows, as presorting would have left them."""
    table, (keys, order, _, _), rest, _, _ = unsorted
    common, word, bit = table.common[feature], feature >> 6 & ROW, feature & 63
    n_rest, flag = 0, MISSING if common == np.inf else 0
    for at in range(len(rows)):
        row = rest[np.uint64(n_rest)] = rows[at] & ROW
        column[np.uint64(at - n_rest)] = row | flag
        n_rest += table.is_odd[row, word] >> bit & 1
    n_common, n_below = len(rows) - n_rest, 0
    for at in range(n_rest):
        key = keys[at] = _key(table, rest[at], feature)
        n_below += key < common
    sort_keys(unsorted.sorter, n_rest)

    for at in range(n_common - 1 if n_below else -1, -1, -1):
        column[np.uint64(at + n_below)] = column[np.uint64(at)]
    if n_common:
        column[n_below] |= NEW_VALUE
    previous = -np.inf
    for at in range(n_rest):
        key = keys[order[at]]
        flags = (NEW_VALUE if key > previous else 0) | (MISSING if key == np.inf else 0)
        column[at if at < n_below else at + n_common], previous = rest[order[at]] | flags, key
