"""Each row's nearest centre, by the definition: float64 sums in column order, first on a tie.

The rows lie in the lanes of a panel and the centres pass by four at a time, so the two
least distances of each row are lane-wise minima. The cost is O(n k p).
"""

from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.tile import (
    TILE_ROWS,
    AbsoluteGap,
    FusedSquaredGap,
    SquaredGap,
    between,
    empty_panels,
    tile,
)
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import bits, maximum, minimum, sqrt, store, where
from hornbook._runtime.strips import STRIP64, full_like, load_strip, spread
from hornbook._runtime.threads import blocks, parallel_map
from hornbook.cluster._centres.packing import Source, pack_panel, packed

# Up to this many terms, plain loops end before a panel would be packed.
_FEW_TERMS = 10_000


class Metric(NamedTuple):
    """A row's cost at a centre: the sum over the columns of ``|gap| ** power``."""

    term: Any
    power: int
    rough_term: Any
    """The same but for the last bit, for choices that need not be exact."""


SQUARED = Metric(SquaredGap(), 2, FusedSquaredGap())
MANHATTAN = Metric(AbsoluteGap(), 1, AbsoluteGap())


class Nearest(NamedTuple):
    """Each row's label, and its costs at the nearest centre and the next."""

    labels: Indices
    least: Vector
    second: Vector


def refuse_overflow(is_finite: bool) -> None:
    """Raise a ValueError unless the costs are finite: all the centres would look alike."""
    if not is_finite:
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


@jit(allocates=False)
def _search(
    term: Any, panels: Array, first: int, stop: int, centres: Matrix, labels: Indices, costs: Matrix
) -> bool:
    """Fill in the labels and the two least costs, and say if the least are all finite."""
    overflows = 0
    for panel in range(first, stop):
        best, least, second = two_least(term, panels, panel, centres, spread(0.0), costs[:0])
        at = panel * STRIP64
        store(costs, at, best)
        for row in range(at, at + STRIP64):
            labels[np.uint64(row)] = costs[0, np.uint64(row)]
        store(costs, at, least)
        store(costs, costs.shape[1] + at, second)
        overflows |= bits(least == spread(np.inf))
    return overflows == 0


@jit(allocates=False)
def _search_few(term: Any, X: Matrix, centres: Matrix, labels: Indices, costs: Matrix) -> bool:
    """Do as `_search` does, on plain rows."""
    for row in range(len(X)):
        least = second = np.inf
        for centre in range(len(centres)):
            cost = between(term, X, row, centres, centre)
            if cost < least:
                labels[row], least, second = centre, cost, least
            elif cost < second:
                second = cost
        if least == np.inf:
            return False
        costs[0, row], costs[1, row] = least, second
    return True


class Room(NamedTuple):
    """Where a search puts each lane's label and its two least costs."""

    labels: Indices
    costs: Matrix

    @classmethod
    def for_panels(cls, n_panels: int) -> "Room":
        """Return room for whole panels."""
        return cls(np.empty(n_panels * STRIP64, np.int32), np.empty((2, n_panels * STRIP64)))


def search_panels(metric: Metric, panels: Array, centres: Matrix, room: Room) -> None:
    """Search the centres for each packed row.

    A row at no finite distance from any centre, as one with a NaN is, raises a ValueError.
    """
    term, n_panels, panel_cost = metric.term, len(panels), STRIP64 * centres.size / 8
    if n_panels * panel_cost < 1e6:
        refuse_overflow(_search(term, panels, 0, n_panels, centres, *room))
        return
    parallel_map(
        lambda part: refuse_overflow(_search(term, panels, part.start, part.stop, centres, *room)),
        blocks(n_panels, panel_cost),
    )


def nearest(metric: Metric, panels: Array, n_rows: int, centres: Matrix) -> Nearest:
    """Return what `search_panels` finds for the first `n_rows`."""
    labels, costs = room = Room.for_panels(len(panels))
    search_panels(metric, panels, centres, room)
    return Nearest(labels[:n_rows], costs[0, :n_rows], costs[1, :n_rows])


def nearest_to(metric: Metric, X: Array, centres: Matrix) -> Nearest:
    """Do as `nearest` does, on a block of plain rows."""
    if len(X) > 2 and len(X) * centres.size > _FEW_TERMS:
        return nearest(metric, packed(X), len(X), centres)
    labels, costs = np.empty(len(X), np.int32), np.empty((2, len(X)))
    refuse_overflow(_search_few(metric.term, frozen(X), centres, labels, costs))
    return Nearest(labels, costs[0], costs[1])


@jit(allocates=False)
def _measure(
    metric: Metric, source: Source, centres: Matrix, panel: Array, every: Matrix, out: Matrix
) -> bool:
    """Write the rows' distances to `out`, and say if each has a finite one."""
    overflows = 0
    for first in range(0, len(out), STRIP64):
        pack_panel(source, first, panel, 0)
        _, least, _ = two_least(metric.term, panel, 0, centres, spread(0.0), every)
        overflows |= bits(least == spread(np.inf))
        for at in range(0, every.size if metric.power == 2 else 0, STRIP64):
            store(every, at, sqrt(load_strip(every, at)))
        for place in range(min(STRIP64, len(out) - first)):
            for centre in range(len(centres)):
                out[np.uint64(first + place), centre] = every[centre, place]
    return overflows == 0


def all_distances(metric: Metric, X: Array, centres: Matrix) -> Matrix:
    """Return the distance of each row of X from each centre. Refuse what `nearest` refuses."""
    distances = np.empty((len(X), len(centres)))

    def measure(part: slice) -> None:
        source, panel = Source.of(X, part), empty_panels(1, X.shape[1])
        every = np.empty((len(centres), STRIP64))
        refuse_overflow(_measure(metric, source, centres, panel, every, distances[part]))

    row_cost = X.shape[1] + 2 * len(centres) + centres.size / 8
    parallel_map(measure, blocks(len(X), row_cost, multiple=STRIP64))
    return distances
