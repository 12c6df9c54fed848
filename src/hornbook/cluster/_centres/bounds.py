"""Bounds on distances that spare most rows a search when the centres have moved a little.

By the triangle inequality, a row's distance from a centre changes by no more than the centre
drifts. While the upper bound for its own centre stays below the lower bounds for the others,
its label stands. Narrow rows keep one lower bound for all the other centres (Hamerly), and
wide rows one for each (Elkan). Bounds are float32, always rounded outwards.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hornbook._runtime.arrays import Array, Indices, Matrix, Vector
from hornbook._runtime.jit import jit

_MARGIN = 2.0**-21
_GROW, _SHRINK = np.float32(1 + _MARGIN), np.float32(1 - _MARGIN)
_TINY, _HUGE = 1e-37, 1e38


@jit(inline=True)
def rounded_up(distance: Any) -> Any:
    """Return a float32 that is safely above a distance."""
    return np.float32(distance * (1 + _MARGIN) + _TINY)


@jit(inline=True)
def rounded_down(distance: float) -> Any:
    """Return a float32 that is safely below a distance; zero if that is NaN."""
    return np.float32(min(distance, _HUGE) * (1 - _MARGIN) if distance > _TINY else 0.0)


class Bounds(NamedTuple):
    """Each row's label, and what is known of its distances."""

    labels: Indices
    upper: Array
    lower: Array

    @classmethod
    def unknown(cls, n_rows: int, n_lower: int = 1) -> "Bounds":
        """Return room for the bounds of `n_rows` rows."""
        upper, lower = np.empty(n_rows, np.float32), np.empty((n_rows, n_lower), np.float32)
        return cls(np.empty(n_rows, np.int32), upper, lower)

    def part(self, start: int, n_rows: int) -> "Bounds":
        """Return a view of some consecutive rows."""
        rows = slice(start, start + n_rows)
        return Bounds(self.labels[rows], self.upper[rows], self.lower[rows])

    def set_exactly(self, rows: Indices, labels: Indices, least: Vector, second: Vector) -> None:
        """Record the `rows`' labels, and their distances from the two nearest centres."""
        self.labels[rows] = labels
        _set_exactly(self, rows, least, second)


@jit(allocates=False)
def _set_exactly(bounds: Bounds, rows: Indices, least: Vector, second: Vector) -> None:
    _, upper, lower = bounds
    for place, row in enumerate(rows):
        upper[row] = rounded_up(least[place])
        for centre in range(lower.shape[1]):
            lower[row, centre] = rounded_down(second[place])
        if lower.shape[1] > 1:
            lower[row, bounds.labels[row]] = rounded_down(least[place])


def drifts(before: Matrix, after: Matrix) -> Array:
    """Return a bound on how far each centre has moved."""
    gaps = after - before
    with np.errstate(over="ignore"):
        return rounded_up(np.sqrt(np.einsum("ij,ij->i", gaps, gaps)))


def doubtful_rows(X: Array, centres: Matrix, drift: Array, bounds: Bounds) -> Indices:
    """Carry the bounds over to the moved centres, and return the rows that need a search."""
    rows = np.empty(len(X), np.int32)
    if bounds.lower.shape[1] > 1:
        return rows[: _carry_each(X, centres, drift, bounds, rows)]
    return rows[: _carry_one(drift, bounds, rows)]


@jit(allocates=False)
def _carry_one(drift: Array, bounds: Bounds, doubtful: Indices) -> int:
    labels, upper, lower = bounds
    fastest, most, next_most = 0, np.float32(0), np.float32(0)
    for centre in range(len(drift)):
        next_most = max(next_most, min(most, drift[centre]))
        if drift[centre] > most:
            fastest, most = centre, drift[centre]
    n_doubtful = 0
    for row in range(len(labels)):
        label = labels[row]
        own = (upper[row] + drift[np.uint64(label)]) * _GROW
        others = (lower[row, 0] - (next_most if label == fastest else most)) * _SHRINK
        upper[row], lower[row, 0] = own, others
        doubtful[np.uint64(n_doubtful)] = row
        n_doubtful += not own < others
    return n_doubtful


@jit(helper=True, sums=True)
def _distance(X: Array, row: int, centres: Matrix, centre: int) -> float:
    total = 0.0
    for column in range(X.shape[1]):
        gap = X[np.uint64(row), column] - centres[np.uint64(centre), column]
        total += gap * gap
    return math.sqrt(total)


@jit(inline=True)
def _count_within(lower: Array, row: int, reach: Any) -> int:
    count = np.int32(0)
    for centre in range(lower.shape[1]):
        count = np.int32(count + (not lower[row, centre] > reach))
    return int(count)


@jit(allocates=False)
def _carry_each(X: Array, centres: Matrix, drift: Array, bounds: Bounds, doubtful: Indices) -> int:
    """Settle the rows that have few rivals to their centre by measuring just those."""
    labels, upper, lower = bounds
    n_doubtful = 0
    for row in range(len(labels)):
        label = labels[row]
        for centre in range(len(centres)):
            lower[row, centre] = (lower[row, centre] - drift[centre]) * _SHRINK
        lower[row, label] = np.inf
        upper[row] = (upper[row] + drift[label]) * _GROW
        if not _count_within(lower, row, upper[row]):
            continue
        least = _distance(X, row, centres, label)
        reach = rounded_up(least)
        # The screen measures all the centres in the time that a few take here.
        is_settled = _count_within(lower, row, reach) <= len(centres) // 4 + 4
        lower[row, label] = rounded_down(least)
        for centre in range(len(centres) if is_settled else 0):
            if not lower[row, centre] > reach and centre != label:
                distance = _distance(X, row, centres, centre)
                lower[row, centre] = rounded_down(distance)
                # Only the exact search may decide what the order of a sum could.
                is_settled &= abs(distance - least) > 1e-9 * least
                if distance < least:
                    labels[row], least, reach = centre, distance, rounded_up(distance)
        upper[row] = reach
        doubtful[n_doubtful] = row
        n_doubtful += not is_settled
    return n_doubtful
