"""Each row's nearest centre, by the definition: float64 sums in column order, first on a tie.

The rows lie in the lanes of a panel and the centres pass by four at a time, so the two
least distances of each row are lane-wise minima. The cost is O(n k p).
"""

from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.tile import TILE_ROWS, AbsoluteGap, SquaredGap, pack, tile
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import maximum, minimum, store, where
from hornbook._runtime.strips import STRIP64, full_like, spread
from hornbook._runtime.threads import blocks, parallel_map


class Metric(NamedTuple):
    """A row's cost at a centre: the sum over the columns of ``|gap| ** power``."""

    term: Any
    power: int


SQUARED = Metric(SquaredGap(), 2)
MANHATTAN = Metric(AbsoluteGap(), 1)


class Nearest(NamedTuple):
    """Each row's label, and its costs at the nearest centre and the next."""

    labels: Indices
    least: Vector
    second: Vector


def refuse_overflow(cost: float) -> None:
    """Raise a ValueError unless a cost is finite: all the centres would look alike."""
    if not cost < np.inf:
        raise ValueError("The distances in X overflow float64. Rescale X first.")


@jit(inline=True)
def two_least(
    term: Any, panels: Array, panel: int, points: Array, start: Any, every: Array
) -> tuple[Any, Any, Any]:
    """Return strips of each lane's best point, its total and the next least total.

    Unless `every` is empty, it receives all the totals, one row for each point.
    """
    best = start
    least = second = full_like(start, np.inf)
    for first in range(0, len(points), TILE_ROWS):
        totals = tile(term, panels, panel, points, first, start)
        for offset in range(TILE_ROWS):
            point = first + offset
            if point < len(points):
                total = totals[offset]
                best = where(total < least, full_like(start, point), best)
                second = minimum(maximum(total, least), second)
                least = minimum(total, least)
                if len(every):
                    store(every, point * every.shape[1], total)
    return best, least, second


@jit
def _search(
    term: Any, panels: Array, first: int, stop: int, centres: Matrix, labels: Indices, costs: Matrix
) -> None:
    unwanted = np.empty((0, 0))
    for panel in range(first, stop):
        best, least, second = two_least(term, panels, panel, centres, spread(0.0), unwanted)
        at = panel * STRIP64
        store(costs, at, best)
        for row in range(at, at + STRIP64):
            labels[np.uint64(row)] = costs[0, np.uint64(row)]
        store(costs, at, least)
        store(costs, costs.shape[1] + at, second)


def nearest(metric: Metric, panels: Array, n_rows: int, centres: Matrix) -> Nearest:
    """Search the centres for each of `n_rows` packed rows."""
    n_panels = len(panels)
    labels = np.empty(n_panels * STRIP64, np.int32)
    costs = np.empty((2, len(labels)))
    panel_cost = STRIP64 * centres.size / 8
    if n_panels * panel_cost < 1e6:
        _search(metric.term, panels, 0, n_panels, centres, labels, costs)
    else:
        parallel_map(
            lambda part: _search(
                metric.term, panels, part.start, part.stop, centres, labels, costs
            ),
            blocks(n_panels, panel_cost),
        )
    return Nearest(labels[:n_rows], costs[0, :n_rows], costs[1, :n_rows])


@jit
def _measure(term: Any, panels: Array, points: Matrix, costs: Array) -> None:
    """Fill ``costs[panel, point, lane]`` with the cost of each packed row at each point."""
    for panel in range(len(panels)):
        two_least(term, panels, panel, points, spread(0.0), costs[panel])


def all_distances(metric: Metric, X: Array, centres: Matrix) -> Matrix:
    """Return the distance of each row of X from each centre."""
    n_rows, n_centres = len(X), len(centres)
    distances = np.empty((-(-n_rows // STRIP64), STRIP64, n_centres))

    def measure(rows: slice) -> None:
        panels = pack(X[rows])
        costs = np.empty((len(panels), n_centres, STRIP64))
        _measure(metric.term, panels, centres, costs)
        if metric.power == 2:
            np.sqrt(costs, out=costs)
        distances[rows.start // STRIP64 :][: len(panels)] = costs.transpose(0, 2, 1)

    parallel_map(measure, blocks(n_rows, 4 * n_centres + centres.size / 8, multiple=STRIP64))
    return distances.reshape(-1, n_centres)[:n_rows]
