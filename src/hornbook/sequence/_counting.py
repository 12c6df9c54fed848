"""How often each label follows each context, for contexts of one length after another.

The rows are kept in an order in which those that share a context and a label are adjacent.
One stable counting sort by the next older symbol restores that order a level deeper, so a
level costs O(rows + symbols) and only the counts that are not zero are ever stored.
"""

from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Array, Indices, Mask, Vector, frozen
from hornbook._runtime.jit import jit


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


class _Rows(NamedTuple):
    # Unsigned, so that kernels need not allow for negative indices.
    row: Indices
    cell: Indices

    @classmethod
    def zeros(cls, size: int) -> "_Rows":
        return cls(*np.zeros((2, size), np.uint32))

    def first(self, size: int) -> "_Rows":
        return _Rows(self.row[:size], self.cell[:size])


class _Cells(NamedTuple):
    code: Indices
    old_cell: Indices
    weight: Vector


class Counter:
    """Counts the empty context, and then contexts one symbol longer at each `deepen`."""

    def __init__(self, labels: Indices, weights: Vector | None) -> None:
        rows = np.arange(len(labels)) if weights is None else np.flatnonzero(weights)
        self._size = len(rows)
        self._rows, self._spare = _Rows.zeros(len(rows)), _Rows.zeros(len(rows))
        self._rows.row[:] = rows
        self._weights = frozen([] if weights is None else weights)
        codes, old_cells = np.empty((2, len(rows)), np.int32)
        self._found = _Cells(codes, old_cells, np.empty(len(rows)))
        label, nothing, weight = self._split(labels, int(labels.max()) + 1, np.ones(1, np.bool_))
        self.counts = Counts(nothing[:1], nothing[:1], nothing, label, nothing, weight)

    def deepen(self, symbols: Array, codes: Indices, extended: Mask) -> Counts:
        """Lengthen the `extended` contexts by each row's next older symbol; drop the rest."""
        shorter = self.counts
        kept = extended.take(shorter.cell_context)
        code, cell_parent, weight = self._split(codes, len(symbols), kept)
        parent = shorter.cell_context.take(cell_parent)
        opens = np.ones(len(code), np.bool_)
        opens[1:] = (code[1:] != code[:-1]) | (parent[1:] != parent[:-1])
        first_cells = opens.nonzero()[0]
        self.counts = Counts(
            parent=parent[first_cells],
            symbol=symbols.take(code[first_cells]),
            cell_context=opens.cumsum(dtype=np.int32) - np.int32(1),
            cell_label=shorter.cell_label.take(cell_parent),
            cell_parent=cell_parent,
            cell_weight=weight,
        )
        return self.counts

    def _split(self, codes: Indices, n_codes: int, kept: Mask) -> _Cells:
        """Split the `kept` cells by code."""
        ends = np.zeros(n_codes + 1, np.uint32)
        codes, scratch = frozen(codes, np.int32).view(np.uint32), self._found.code.view(np.uint32)
        _sort_by_code(self._rows.first(self._size), codes, kept, scratch, ends, self._spare)
        self._rows, self._spare, self._size = self._spare, self._rows, ends[-2]
        n_cells = _number_cells(self._rows, ends[:-1], self._weights, self._found)
        return _Cells._make(field[:n_cells].copy() for field in self._found)


@jit(allocates=False)
def _sort_by_code(
    rows: _Rows, codes: Indices, kept: Mask, gathered: Indices, ends: Indices, result: _Rows
) -> None:
    """Sort stably, and note where each code ends. Rows not kept get a last code of their own."""
    dropped = np.uint32(len(ends) - 1)
    for position in range(len(rows.row)):
        code = codes[rows.row[position]]
        gathered[position] = code if kept[rows.cell[position]] else dropped
    for code in gathered[: len(rows.row)]:
        ends[code] += 1
    # Each entry becomes its code's start, and moves back to the end as the rows are placed.
    start = 0
    for code in range(len(ends)):
        ends[code], start = start, start + ends[code]
    for position in range(len(rows.row)):
        place = ends[gathered[position]]
        ends[gathered[position]] = place + 1
        result.row[place], result.cell[place] = rows.row[position], rows.cell[position]


@jit(allocates=False)
def _number_cells(rows: _Rows, ends: Indices, weights: Vector, found: _Cells) -> int:
    """Make each run of one code and one old cell a new cell, and return their number."""
    n_cells, start, weight = 0, np.uint64(0), 0.0
    for code in range(len(ends)):
        previous = -1
        # Runs are short and irregular, so storing at every row is quicker than branching.
        for position in range(start, np.uint64(ends[code])):
            old_cell = rows.cell[position]
            n_cells += old_cell != previous
            weight *= old_cell == previous
            weight += weights[rows.row[position]] if len(weights) else 1.0
            cell = np.uint64(n_cells - 1)
            found.code[cell], found.old_cell[cell], found.weight[cell] = code, old_cell, weight
            rows.cell[position], previous = cell, old_cell
        start = np.uint64(ends[code])
    return n_cells
