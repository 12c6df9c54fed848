"""Bounds on distances that spare most rows a search when the centres have moved a little.

By the triangle inequality, a row's distance from a centre changes by no more than the centre
drifts. While the upper bound for its own centre stays below the lower bounds for the others,
its label stands. Narrow rows keep one lower bound for all the other centres (Hamerly), and
wide rows one for each (Elkan). Bounds are float32, always rounded outwards.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from hornbook._numerics.tile import rounding_slack
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import REGISTER_BYTES, fma, load, splat, total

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


class Move(NamedTuple):
    """The centres after a step, as the bounds need them."""

    drift: Array
    """A bound on how far each has moved."""
    copies: Array
    """The centres, rounded to the dtype of the rows."""
    blur: Vector
    """With `slack` times the distance, a bound on the error of a distance from each copy."""
    slack: float

    @classmethod
    def of(cls, before: Matrix, after: Matrix, dtype: DTypeLike) -> "Move":
        """Measure a step."""
        copies = after.astype(dtype)
        underflow = math.sqrt(after.shape[1] * np.finfo(copies.dtype).tiny)
        blur = 2 * _lengths(copies - after) + underflow
        drift = rounded_up(_lengths(after - before))
        return cls(drift, copies, blur, rounding_slack(after.shape[1], dtype))


def _lengths(vectors: Matrix) -> Vector:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def doubtful_rows(X: Array, move: Move, bounds: Bounds) -> Indices:
    """Carry the bounds over to the moved centres, and return the rows that need a search."""
    rows = np.empty(len(X), np.int32)
    if bounds.lower.shape[1] == 1:
        return rows[: _carry_one(move.drift, bounds, rows)]
    rivals = np.empty(len(move.drift), np.int32)
    return rows[: _carry_each(X, move, bounds, rows, rivals)]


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


@jit(inline=True)
def _bracket(X: Array, row: int, move: Move, centre: int) -> tuple[Any, Any]:
    """Return a lower and an upper bound on the distance of a row from a centre."""
    n_columns, width = X.shape[1], REGISTER_BYTES // X.itemsize
    in_row, in_centre = row * n_columns, centre * n_columns
    even = odd = splat(X.dtype.type(0))
    column = 0
    while column + width <= n_columns:
        gaps = load(X, in_row + column) - load(move.copies, in_centre + column)
        even, odd = odd, fma(gaps, gaps, even)
        column += width
    squares = np.float64(total(even + odd))
    for rest in range(column, n_columns):
        gap = X[row, np.uint64(rest)] - move.copies[centre, np.uint64(rest)]
        squares += gap * gap
    distance = math.sqrt(squares)
    error = move.slack * distance + move.blur[centre]
    return rounded_down(distance - error), rounded_up(distance + error)


@jit(inline=True)
def _is_clear(lower: Array, row: int, reach: Any) -> bool:
    is_clear = True
    for centre in range(lower.shape[1]):
        is_clear &= lower[row, centre] > reach
    return is_clear


@jit(allocates=False)
def _carry_each(X: Array, move: Move, bounds: Bounds, doubtful: Indices, rivals: Indices) -> int:
    """Settle the rows that have few rivals to their centre by measuring just those."""
    labels, upper, lower = bounds
    n_centres = len(rivals)
    n_doubtful = 0
    for row in range(len(labels)):
        label = np.intp(labels[row])
        lower[row, label] = np.inf
        for centre in range(n_centres):
            lower[row, centre] = (lower[row, centre] - move.drift[centre]) * _SHRINK
        upper[row] = (upper[row] + move.drift[label]) * _GROW
        if _is_clear(lower, row, upper[row]):
            continue
        floor, reach = _bracket(X, row, move, label)
        n_rivals = 0
        for centre in range(n_centres):
            rivals[np.uint64(n_rivals)] = centre
            n_rivals += not lower[row, centre] > reach
        lower[row, label] = floor
        # Past this many, it is quicker for the screen to measure all the centres.
        is_settled = n_rivals <= n_centres // 3 + 4 and reach < np.inf
        for centre in rivals[: n_rivals if is_settled else 0]:
            low, high = _bracket(X, row, move, centre)
            lower[row, centre] = low
            if high < floor:
                labels[row], floor, reach = centre, low, high
            elif not low > reach:
                is_settled = False
        upper[row] = reach
        doubtful[n_doubtful] = row
        n_doubtful += not is_settled
    return n_doubtful
