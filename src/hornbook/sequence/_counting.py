"""How often each label follows each context, for contexts of one length after another.

The rows are kept in an order in which those that share a context and a label are adjacent.
One stable counting sort by the next older symbol restores that order a level deeper, so a
level costs O(rows + symbols) and only the counts that are not zero are ever stored.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Array, Indices, Mask, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.scalars import pick
from hornbook.sequence._symbols import encode_loosely, is_start

_CELLS_AT_ONCE = 1 << 15


class Column(NamedTuple):
    """One symbol of each row, as a position among the sorted `symbols`."""

    symbols: Array
    codes: Indices
    is_last: Mask
    """The symbols behind which no context is lengthened."""


def columns(X: Array) -> Iterator[Column]:
    """Encode the columns as they are needed; short ones, several together."""
    step = max(1, _CELLS_AT_ONCE // len(X))
    for start in range(0, X.shape[1], step):
        symbols, codes = encode_loosely(X.T[start : start + step].ravel())
        is_last = is_start(symbols)
        for column in codes.reshape(-1, len(X)):
            yield Column(symbols, column, is_last)


class Counts(NamedTuple):
    """Contexts, and their cells: a cell is a context with one label that follows it.

    Cells are ordered by context, then by label.
    """

    parent: Indices
    """Each context's index once its oldest symbol is dropped."""
    code: Indices
    """That of the oldest symbol."""
    first_cell: Indices
    """Where each context's cells start, and where the last ones end."""
    cell_context: Indices
    cell_label: Indices
    cell_parent: Indices
    """The cell of the same label in the parent context."""
    cell_weight: Vector

    @classmethod
    def room(cls, n_cells: int) -> "Counts":
        """Return uninitialised room for so many cells, and as many contexts."""
        room = np.empty((6, n_cells + 1), np.int32)  # Indexing is quicker than unpacking.
        return cls(room[0], room[1], room[2], room[3], room[4], room[5], np.empty(n_cells))

    def first(self, n_contexts: int, n_cells: int) -> "Counts":
        """Return the part of the room that is in use."""
        parent, code, first_cell, context, label, cell_parent, weight = self
        return Counts(
            parent[:n_contexts],
            code[:n_contexts],
            first_cell[: n_contexts + 1],
            context[:n_cells],
            label[:n_cells],
            cell_parent[:n_cells],
            weight[:n_cells],
        )

    def sum_by_context(self, cell_values: Array) -> Array:
        """Add up a value of each cell."""
        return np.bincount(self.cell_context, cell_values, len(self.parent))


class _Rows(NamedTuple):
    # Unsigned, so that kernels need not allow for negative indices.
    row: Indices
    cell: Indices


class _Cells(NamedTuple):
    code: Indices
    old_cell: Indices
    weight: Vector


class Counter:
    """Counts the empty context, and then contexts one symbol longer at each `deepen`.

    A context is lengthened only if several labels follow it.
    """

    def __init__(self, labels: Indices, weights: Vector | None) -> None:
        rows = np.arange(len(labels), dtype=np.uint32) if weights is None else weights.nonzero()[0]
        self._size, self._kept = len(rows), np.ones(len(rows), np.bool_)
        room = np.empty((6, len(rows)), np.uint32)
        room[0], room[1] = rows, 0
        self._rows, self._spare = _Rows(room[0], room[1]), _Rows(room[2], room[3])
        self._found = _Cells(room[4], room[5], np.empty(len(rows)))
        self._weights = frozen([] if weights is None else weights)

        n_cells = self._split(labels, int(labels.max()) + 1)
        self.counts = root = Counts.room(n_cells).first(1, n_cells)
        root.parent[:] = root.code[:] = root.cell_context[:] = root.cell_parent[:] = 0
        root.first_cell[:] = 0, n_cells
        root.cell_label[:] = self._found.code[:n_cells]
        root.cell_weight[:] = self._found.weight[:n_cells]
        self.can_deepen = self._kept[0] = n_cells > 1

    def deepen(self, column: Column) -> Counts:
        """Lengthen the contexts by each row's next older symbol."""
        n_cells = self._split(column.codes, len(column.symbols))
        longer = Counts.room(n_cells)
        n_contexts, self.can_deepen = _number_contexts(
            self._found, self.counts, column.is_last, longer, self._kept
        )
        self.counts = longer.first(n_contexts, n_cells)
        return self.counts

    def _split(self, codes: Indices, n_codes: int) -> int:
        """Split the kept cells by code, and return how many that makes."""
        ends, codes = np.zeros(n_codes + 1, np.uint32), frozen(codes, np.int32)
        rows, self._rows = self._rows, self._spare
        _sort_by_code(rows, self._size, codes, self._kept, self._found.code, ends, self._rows)
        self._spare, self._size = rows, int(ends[-2])
        return _number_cells(self._rows, ends[:-1], self._weights, self._found)


@jit(allocates=False)
def _sort_by_code(
    rows: _Rows,
    size: int,
    codes: Indices,
    kept: Mask,
    gathered: Indices,
    ends: Indices,
    result: _Rows,
) -> None:
    """Sort stably, and note where each code ends. Rows not kept get a last code of their own."""
    dropped = np.int32(len(ends) - 1)
    for position in range(size):
        code = np.uint32(pick(kept[rows.cell[position]], codes[rows.row[position]], dropped))
        gathered[position] = code
        ends[code] += 1
    # Each entry becomes its code's start, and moves back to the end as the rows are placed.
    start = 0
    for entry in range(len(ends)):
        ends[entry], start = start, start + ends[entry]
    for position in range(size):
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


@jit(allocates=False)
def _number_contexts(
    found: _Cells, shorter: Counts, is_last: Mask, longer: Counts, kept: Mask
) -> tuple[int, bool]:
    """Make each run of one code and one old context a new context, and mark the cells to split.

    Return the number of contexts, and whether there are any such cells.
    """
    n_contexts, n_cells, last_code, last_parent = 0, len(longer.cell_weight), -1, -1
    is_any_kept = False
    for cell in range(n_cells):
        code, old_cell = found.code[cell], found.old_cell[cell]
        parent = shorter.cell_context[old_cell]
        opens = (code != last_code) | (parent != last_parent)
        longer.first_cell[np.uint64(n_contexts)] = cell
        n_contexts += opens
        context = np.uint64(n_contexts - 1)
        longer.parent[context], longer.code[context] = parent, code
        longer.cell_context[cell], longer.cell_label[cell] = context, shorter.cell_label[old_cell]
        longer.cell_parent[cell], longer.cell_weight[cell] = old_cell, found.weight[cell]
        # A context's second cell shows that its first is to be split as well.
        kept[cell] = is_split = ~opens & ~is_last[code]
        kept[max(cell - 1, 0)] |= is_split
        is_any_kept |= is_split
        last_code, last_parent = code, parent
    longer.first_cell[n_contexts] = n_cells
    return n_contexts, is_any_kept
