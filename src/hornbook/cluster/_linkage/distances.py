"""Sources of the distances from one row to all the others."""

from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.tile import TILE_ROWS, strip, tile
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, frozen
from hornbook._runtime.jit import jit, method
from hornbook._runtime.simd import sqrt, store
from hornbook._runtime.strips import STRIP64, spread
from hornbook._runtime.threads import blocks, parallel_map


class Points(NamedTuple):
    """Distances computed when they are asked for."""

    term: Any
    rooted: bool
    rows: Matrix
    panels: Array

    @property
    def cells_a_distance(self) -> int:
        """How many cells are read for each distance."""
        return int(self.rows.shape[1])

    def fill_row(self, row: int, out: Vector) -> None:
        """Write the distances from `row`."""
        for panel in range(len(self.panels)):
            totals = strip(self.term, self.panels, panel, self.rows, row, spread(0.0))
            store(out, panel * STRIP64, sqrt(totals) if self.rooted else totals)


class Table(NamedTuple):
    """Stored distances: that of rows i < j is ``values[offsets[i] + j]``."""

    values: Vector
    offsets: Indices

    @property
    def cells_a_distance(self) -> int:
        """How many cells are read for each distance."""
        return 1

    def fill_row(self, row: int, out: Vector) -> None:
        """Write the distances from `row`."""
        for other in range(row):
            out[other] = self.values[np.uint64(self.offsets[other] + row)]
        for other in range(row + 1, len(self.offsets)):
            out[np.uint64(other)] = self.values[np.uint64(self.offsets[row] + other)]


fill_row = method("fill_row")


def table_of(distances: Array, n_rows: int) -> Table:
    """Return the table of a square matrix, or of its upper triangle in SciPy's condensed form."""
    rows = np.arange(n_rows)
    skipped = 0 if distances.ndim == 2 else (rows + 1) * (rows + 2) // 2
    return Table(frozen(distances).ravel(), rows * n_rows - skipped)


def tabulate(points: Points) -> Table:
    """Compute each distance once, tile by tile. For wide rows that beats a row at a time."""
    n_rows, n_columns = points.rows.shape
    # A row's entries start with its own panel, so that every strip is stored whole.
    firsts = np.arange(n_rows) // STRIP64 * STRIP64
    lengths = len(points.panels) * STRIP64 - firsts
    table = Table(np.empty(lengths.sum()), lengths.cumsum() - lengths - firsts)
    parallel_map(
        lambda rows: _tabulate(points, rows.start, rows.stop, table),
        blocks(n_rows, n_rows * n_columns / 16, multiple=STRIP64),
    )
    return table._replace(values=frozen(table.values))


@jit(allocates=False)
def _tabulate(points: Points, start: int, stop: int, table: Table) -> None:
    for panel in range(start // STRIP64, len(points.panels)):
        end = min(stop, (panel + 1) * STRIP64)
        for first in range(start, end, TILE_ROWS):
            totals = tile(points.term, points.panels, panel, points.rows, first, spread(0.0))
            for within in range(TILE_ROWS):
                if first + within < end:
                    distances = sqrt(totals[within]) if points.rooted else totals[within]
                    store(table.values, table.offsets[first + within] + panel * STRIP64, distances)
