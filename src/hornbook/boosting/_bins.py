"""Sorted columns cut into bins of consecutive ranks, and each row's list of bins.

Bins only guide the search for a stump; every threshold stays a candidate. A bin never
splits a value, a frequent value has a bin to itself, and so do a column's missing cells.
A crowded bin is left out of the rows' lists, as its weight is what the others leave over.
That makes a column of mostly zeros nearly free.
"""

import math
from typing import NamedTuple

import numpy as np

from hornbook._numerics.columns import MISSING, PADDING, ROW, Entries
from hornbook._runtime.arrays import Array, Indices, Mask
from hornbook._runtime.jit import jit
from hornbook._runtime.threads import blocks, parallel_map

NO_BIN = -1


class Bins(NamedTuple):
    """The bins of all columns, numbered in one sequence."""

    entries: Entries
    first: Indices
    """Each column's first bin, and at the end their number. Its last holds the missing cells."""
    start: Indices
    """Each bin's first position in its sorted column."""
    is_mixed: Mask
    """Whether a bin holds several values."""
    unlisted: Indices
    """Each column's crowded bin, or `NO_BIN`."""


class RowLists(NamedTuple):
    """Row i is in the bins ``bins[start[i] : start[i + 1]]``, and in unlisted ones."""

    start: Indices
    bins: Indices


class _Cuts(NamedTuple):
    start: Indices
    is_mixed: Mask
    n_bins: Indices
    crowded: Indices
    bin_of_row: Indices


def bin_columns(entries: Entries) -> tuple[Bins, RowLists]:
    """Bin every column, in O(p n)."""
    width, n_rows = len(entries), entries.shape[1] - PADDING
    n_wanted = _bins_a_column(n_rows)
    bin_size, room = -(-n_rows // n_wanted), 2 * n_wanted + 3
    cuts = _Cuts(
        np.zeros((width, room), np.int64),
        np.zeros((width, room), np.bool_),
        np.empty(width, np.int64),
        np.empty(width, np.int64),
        np.empty((width, n_rows), np.uint16),
    )
    parallel_map(
        lambda part: _cut(entries[part], bin_size, _Cuts._make(array[part] for array in cuts)),
        blocks(width, 3 * n_rows),
    )
    first = np.concatenate([[0], np.cumsum(cuts.n_bins)])
    is_bin = np.arange(room) < cuts.n_bins[:, None]
    unlisted = np.where(cuts.crowded == NO_BIN, NO_BIN, first[:-1] + cuts.crowded)
    bins = Bins(entries, first, cuts.start[is_bin], cuts.is_mixed[is_bin], unlisted)

    # Pages that the lists do not reach are never touched, and take no memory.
    listed = np.empty(width * n_rows + 1, np.uint16 if first[-1] <= 1 << 16 else np.uint32)
    lists = RowLists(np.zeros(n_rows + 1, np.uint64), listed)
    _list_rows(cuts.bin_of_row, cuts.crowded, first, lists)
    return bins, lists


def _bins_a_column(n_rows: int) -> int:
    """More bins make sweeps shorter and rarer, but crowd their weights out of the cache."""
    root = math.isqrt(n_rows)
    return min(root, max(128, root // 3))


@jit(allocates=False)
def _cut(entries: Entries, bin_size: int, cuts: _Cuts) -> None:
    n_rows = cuts.bin_of_row.shape[1]
    for feature in range(len(entries)):
        column, start = entries[feature], cuts.start[feature]
        n_present = n_rows
        while n_present and column[n_present - 1] & MISSING:
            n_present -= 1
        last = value_start = 0
        for at in range(1, n_present + 1):
            if at == n_present or column[at] < 0:
                if value_start > start[last]:
                    if at - start[last] > bin_size:
                        last += 1
                        start[last] = value_start
                    else:
                        cuts.is_mixed[feature, last] = True
                value_start = at
        start[last + 1], start[last + 2] = n_present, n_rows
        cuts.n_bins[feature], cuts.crowded[feature] = last + 2, NO_BIN
        most = n_rows // 4
        for each in range(last + 2):
            if start[each + 1] - start[each] > most:
                cuts.crowded[feature], most = each, start[each + 1] - start[each]
            for entry in column[start[each] : start[each + 1]]:
                cuts.bin_of_row[feature, entry & ROW] = each


@jit(allocates=False)
def _list_rows(bin_of_row: Array, crowded: Indices, first: Indices, lists: RowLists) -> None:
    n_listed = 0
    for row in range(bin_of_row.shape[1]):
        for feature in range(len(bin_of_row)):
            lists.bins[np.uint64(n_listed)] = first[feature] + bin_of_row[feature, row]
            n_listed += bin_of_row[feature, row] != crowded[feature]
        lists.start[row + 1] = n_listed
