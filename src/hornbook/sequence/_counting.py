"""How often each label follows each context, for contexts of one length after another.

The rows are kept in an order in which those that share a context and a label are adjacent.
One stable counting sort by the next older symbol restores that order a level deeper, so a
level costs O(rows + symbols) and only the counts that are not zero are ever stored.
"""

from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Array, Indices, Mask, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook.sequence._symbols import encode


class Counts(NamedTuple):
    """Contexts, and their cells: a cell is a context with one label that follows it.

    Cells are ordered by context, then by label.
    """

    parent: Indices
    """Each context's index once its oldest symbol is dropped."""
    symbol: Array
    """That oldest symbol."""
    cell_context: Indices
    cell_label: Indices
    cell_parent: Indices
    """The cell of the same label in the parent context."""
    cell_weight: Vector

    def sum_by_context(self, cell_values: Array | None) -> Array:
        """Add up a value of each cell, or with None count the cells."""
        return np.bincount(self.cell_context, cell_values, len(self.parent))


class Counter:
    """Counts the empty context, and then contexts one symbol longer at each `deepen`."""

    def __init__(self, labels: Indices, weights: Vector | None) -> None:
        rows = np.arange(len(labels)) if weights is None else np.flatnonzero(weights)
        self._rows = rows.astype(np.int32)
        self._cells = np.zeros(len(rows), np.int32)
        self._weights = frozen([] if weights is None else weights)
        label, nothing, weight = self._split(labels, int(labels.max()) + 1, np.ones(1, np.bool_))
        self.counts = Counts(nothing[:1], nothing[:1], nothing, label, nothing, weight)

    def deepen(self, column: Array, extended: Mask) -> Counts:
        """Lengthen the `extended` contexts by each row's symbol in `column`; drop the rest."""
        shorter = self.counts
        symbols, codes = encode(column)
        code, cell_parent, weight = self._split(codes, len(symbols), extended[shorter.cell_context])
        parent = shorter.cell_context[cell_parent]
        opens = np.ones(len(code), np.bool_)
        opens[1:] = (code[1:] != code[:-1]) | (parent[1:] != parent[:-1])
        self.counts = Counts(
            parent=parent[opens],
            symbol=symbols[code[opens]],
            cell_context=np.cumsum(opens, dtype=np.int32) - np.int32(1),
            cell_label=shorter.cell_label[cell_parent],
            cell_parent=cell_parent,
            cell_weight=weight,
        )
        return self.counts

    def _split(self, codes: Indices, n_codes: int, kept: Mask) -> tuple[Indices, Indices, Vector]:
        """Split the `kept` cells by code. Return each new cell's code, old cell and weight."""
        ends = np.zeros(n_codes + 1, np.int64)
        rows, cells, scratch = (np.empty_like(self._rows) for _ in range(3))
        _sort_by_code(
            self._rows, self._cells, frozen(codes, np.int32), kept, scratch, ends, rows, cells
        )
        self._rows, self._cells = rows[: ends[-1]], cells[: ends[-1]]
        old_cell, weight = np.empty_like(self._rows), np.zeros(len(self._rows))
        size = _number_cells(
            self._rows, self._cells, ends, self._weights, scratch, old_cell, weight
        )
        return scratch[:size].copy(), old_cell[:size].copy(), weight[:size].copy()


@jit(allocates=False)
def _sort_by_code(
    rows: Indices,
    cells: Indices,
    codes: Indices,
    kept: Mask,
    gathered: Indices,
    ends: Indices,
    sorted_rows: Indices,
    sorted_cells: Indices,
) -> None:
    for position in range(len(rows)):
        if kept[cells[position]]:
            gathered[position] = codes[rows[position]]
            ends[gathered[position] + 1] += 1
    for code in range(1, len(ends)):
        ends[code] += ends[code - 1]
    # Each entry is now where its code's rows start, and moves to their end as they are placed.
    for position in range(len(rows)):
        if kept[cells[position]]:
            place = ends[gathered[position]]
            ends[gathered[position]] = place + 1
            sorted_rows[place] = rows[position]
            sorted_cells[place] = cells[position]


@jit(allocates=False)
def _number_cells(
    rows: Indices,
    cells: Indices,
    ends: Indices,
    weights: Vector,
    cell_code: Indices,
    old_cell: Indices,
    cell_weight: Vector,
) -> int:
    """Make each run of one code and one old cell a new cell, and return their number."""
    cell, start = -1, 0
    for code in range(len(ends) - 1):
        previous = -1
        for position in range(start, ends[code]):
            if cells[position] != previous:
                previous = cells[position]
                cell += 1
                cell_code[cell], old_cell[cell] = code, previous
            cell_weight[cell] += weights[rows[position]] if len(weights) else 1.0
            cells[position] = cell
        start = ends[code]
    return cell + 1
