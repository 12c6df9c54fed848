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
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, aligned_empty
from hornbook._runtime.jit import jit
from hornbook._runtime.prefetch import CACHE_LINE_BYTES, prefetch
from hornbook._runtime.simd import LANES32, bits, fma, load, lowest_bit, splat, total
from hornbook._runtime.strips import STRIP_BYTES, full_like, load_strip, strip_width

_MARGIN = 2.0**-21
GROW, SHRINK = np.float32(1 + _MARGIN), np.float32(1 - _MARGIN)
TINY, HUGE = 1e-37, 1e38
"""Just inside the range in which float32 keeps all its digits."""

# Up to this many centres, the screen measures them all sooner than a few can be picked out.
_FEW_CENTRES = 32


@jit(inline=True)
def _rounded_up(distance: Any) -> Any:
    """Return a float32 that is safely above a distance."""
    return np.float32(distance * (1 + _MARGIN) + TINY)


@jit(inline=True)
def _rounded_down(distance: float) -> Any:
    """Return a float32 that is safely below a distance; zero if that is NaN."""
    return np.float32(min(distance, HUGE) * (1 - _MARGIN) if distance > TINY else 0.0)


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
        upper[row] = _rounded_up(least[place])
        for centre in range(lower.shape[1]):
            lower[row, centre] = _rounded_down(second[place])
        if lower.shape[1] > 1:
            lower[row, bounds.labels[row]] = _rounded_down(least[place])


class _Copies(NamedTuple):
    """The centres, rounded to the dtype of the rows and padded to whole strips."""

    centres: Array
    blur: Vector
    """With `slack` times the distance, a bound on the error of a distance from each copy."""
    slack: float

    @classmethod
    def of(cls, centres: Matrix, dtype: DTypeLike) -> "_Copies":
        n_centres, n_columns = centres.shape
        copies = _padded_zeros(n_centres, n_columns, dtype)
        copies[:, :n_columns] = centres
        underflow = math.sqrt(n_columns * np.finfo(copies.dtype).tiny)
        blur = 2 * _lengths(copies[:, :n_columns] - centres) + underflow
        n_additions = copies.shape[1] // strip_width(dtype) + 6  # In a lane, then across lanes.
        return cls(copies, blur, rounding_slack(n_additions, dtype))


class Move(NamedTuple):
    """The centres after a step, as the bounds need them."""

    drift: Array
    """A bound on how far each has moved."""
    copies: _Copies | None
    """For measuring a row against just its rival centres, where that pays."""

    @classmethod
    def of(cls, before: Matrix, after: Matrix, bounds: Bounds, dtype: DTypeLike) -> "Move":
        """Measure a step."""
        copies = _Copies.of(after, dtype) if bounds.lower.shape[1] > _FEW_CENTRES else None
        return cls(_rounded_up(_lengths(after - before)), copies)


def _padded_zeros(n_rows: int, n_columns: int, dtype: DTypeLike) -> Array:
    zeros = aligned_empty(n_rows * (n_columns + -n_columns % strip_width(dtype)), dtype)
    zeros.fill(0)
    return zeros.reshape(n_rows, -1)


def _lengths(vectors: Matrix) -> Vector:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def doubtful_rows(X: Array, move: Move, bounds: Bounds) -> Indices:
    """Carry the bounds over to the moved centres, and return the rows that need a search."""
    rows = np.empty(len(X), np.int32)
    carry = _carry_one if bounds.lower.shape[1] == 1 else _carry_each
    rows = rows[: carry(move.drift, bounds, rows)]
    if move.copies is None:
        return rows
    return rows[: _settle(X, move.copies, bounds, rows, _padded_zeros(1, X.shape[1], X.dtype)[0])]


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
        own = (upper[row] + drift[np.uint64(label)]) * GROW
        others = (lower[row, 0] - (next_most if label == fastest else most)) * SHRINK
        upper[row], lower[row, 0] = own, others
        doubtful[np.uint64(n_doubtful)] = row
        n_doubtful += not own < others
    return n_doubtful


@jit(allocates=False)
def _carry_each(drift: Array, bounds: Bounds, doubtful: Indices) -> int:
    labels, upper, lower = bounds
    n_doubtful = 0
    for row in range(len(labels)):
        label = np.uint64(labels[row])
        own = upper[row] = (upper[row] + drift[label]) * GROW
        n_clear = np.int32(0)
        for centre in range(len(drift)):
            other = lower[row, centre] = (lower[row, centre] - drift[centre]) * SHRINK
            n_clear = np.int32(n_clear + (own < other))
        doubtful[np.uint64(n_doubtful)] = row
        n_doubtful += int(n_clear) < len(drift) - 1
    return n_doubtful


@jit(inline=True)
def prefetch_row(X: Array, row: int) -> None:
    """Start to fetch a row of a C-ordered matrix."""
    for column in range(0, X.shape[1], CACHE_LINE_BYTES // X.itemsize):
        prefetch(X, row * X.shape[1] + column)
    prefetch(X, (row + 1) * X.shape[1] - 1)


@jit(inline=True)
def _squared_distance(values: Array, copies: Array, centre: int) -> Any:
    squares = full_like(load_strip(values, 0), 0)
    for at in range(0, copies.shape[1], STRIP_BYTES // copies.itemsize):
        gaps = load_strip(values, at) - load_strip(copies, centre * copies.shape[1] + at)
        squares = fma(gaps, gaps, squares)
    return total(squares)


@jit(inline=True)
def _bracket(squared_distance: float, copies: _Copies, centre: int) -> tuple[Any, Any]:
    """Return a lower and an upper bound on a distance that was measured from a centre's copy."""
    distance = math.sqrt(squared_distance)
    error = copies.slack * distance + copies.blur[centre]
    return _rounded_down(distance - error), _rounded_up(distance + error)


@jit(inline=True)
def _list_rivals(lower: Array, row: int, reach: Any, rivals: Indices) -> int:
    n_centres, n_rivals = lower.shape[1], 0
    n_whole = n_centres - n_centres % LANES32
    for first in range(0, n_whole, LANES32):
        flags = bits(load(lower, row * n_centres + first) <= splat(reach))
        while flags:
            rivals[np.uint64(n_rivals)] = first + lowest_bit(flags)
            n_rivals += 1
            flags &= flags - 1
    for centre in range(n_whole, n_centres):
        rivals[np.uint64(n_rivals)] = centre
        n_rivals += lower[row, centre] <= reach
    return n_rivals


@jit
def _settle(X: Array, copies: _Copies, bounds: Bounds, doubtful: Indices, values: Array) -> int:
    """Label the rows whose centre has few rivals by measuring just those. Keep the rest listed."""
    labels, upper, lower = bounds
    centres = copies.centres
    rivals, squares = np.empty(len(centres), np.intp), np.empty(len(centres))
    n_doubtful = 0
    for place in range(len(doubtful)):
        row = doubtful[place]
        label = labels[row]
        for column in range(X.shape[1]):
            values[column] = X[np.uint64(row), column]
        prefetch_row(X, doubtful[min(place + 2, len(doubtful) - 1)])
        floor, reach = _bracket(_squared_distance(values, centres, label), copies, label)
        lower[row, label] = np.inf
        n_rivals = _list_rivals(lower, row, reach, rivals)
        lower[row, label] = floor
        # Past this many, it is quicker for the screen to measure all the centres.
        is_settled = n_rivals <= len(centres) // 3 + 4 and reach < np.inf
        for rival in range(n_rivals if is_settled else 0):
            squares[rival] = _squared_distance(values, centres, rivals[rival])
        for rival in range(n_rivals if is_settled else 0):
            low, high = _bracket(squares[rival], copies, rivals[rival])
            lower[row, rivals[rival]] = low
            if high < floor:
                labels[row], floor, reach = rivals[rival], low, high
            elif low <= reach:
                is_settled = False
        upper[row] = reach
        doubtful[n_doubtful] = row
        n_doubtful += not is_settled
    return n_doubtful
