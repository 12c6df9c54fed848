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
from hornbook._runtime.arrays import Array, Index, Indices, Matrix, Vector, aligned_empty
from hornbook._runtime.jit import jit
from hornbook._runtime.prefetch import CACHE_LINE_BYTES, prefetch
from hornbook._runtime.shuffles import compress
from hornbook._runtime.simd import LANES32, bits, count_bits, fma, load, splat, store, total
from hornbook._runtime.strips import STRIP_BYTES, full_like, load_strip, strip_width
from hornbook.cluster._centres.nearest import Nearest

_MARGIN = 2.0**-21
GROW, SHRINK = np.float32(1 + _MARGIN), np.float32(1 - _MARGIN)
TINY, HUGE = 1e-37, 1e38
"""Just inside the range in which float32 keeps all its digits."""

# Up to this many centres, the screen measures them all sooner than a few can be picked out.
_FEW_CENTRES = 32
# A coming row is fetched in this many shares, one with each distance, so that the two overlap.
_SHARES = STRIP_BYTES // CACHE_LINE_BYTES or 1
_PLACES = np.arange(LANES32, dtype=np.int32)
_NO_BOUNDS = np.empty(0, np.float32), np.empty((0, 1), np.float32)


def _rounded_up(distances: Vector) -> Array:
    return (distances * (1 + _MARGIN) + TINY).astype(np.float32)


def _rounded_down(distances: Vector) -> Array:
    return (np.minimum(distances, HUGE) * (1 - _MARGIN) - TINY).astype(np.float32)


def _lengths(vectors: Matrix) -> Vector:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


class Bounds(NamedTuple):
    """Each row's label, and what is known of its distances."""

    labels: Indices
    upper: Array
    lower: Array

    @classmethod
    def none(cls, labels: Indices) -> "Bounds":
        """Return labels alone."""
        return cls(labels, *_NO_BOUNDS)

    def set_exactly(self, rows: Indices, found: Nearest) -> None:
        """Record what an exact search for some `rows` found."""
        least = np.sqrt(found.least)
        self.labels[rows], self.upper[rows] = found.labels, _rounded_up(least)
        self.lower[rows] = _rounded_down(np.sqrt(found.second))[:, None]
        if self.lower.shape[1] > 1:
            self.lower[rows, found.labels] = _rounded_down(least)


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
        blur = 2 * _lengths(copies[:, :n_columns] - centres) + underflow + TINY
        n_additions = copies.shape[1] // strip_width(dtype) + 6  # In a lane, then across lanes.
        return cls(copies, blur, rounding_slack(n_additions, dtype) + _MARGIN)


class Move(NamedTuple):
    """The centres after a step, as the bounds need them."""

    drift: Array
    """A bound on how far each has moved."""
    leeway: Array
    """A guess at the next drift. Fetching a row costs as much as many distances, so while it is
    at hand it is measured against the next step's rivals too."""
    copies: _Copies | None
    """For measuring a row against just its rival centres, where that pays."""

    @classmethod
    def of(
        cls, before: Matrix, after: Matrix, last: "Move | None", n_lower: int, dtype: DTypeLike
    ) -> "Move":
        """Measure a step, for rows that keep `n_lower` lower bounds."""
        drift = _rounded_up(_lengths(after - before))
        if n_lower <= _FEW_CENTRES:
            return cls(drift, drift, None)
        pace = min(1.0, float(drift.sum() / last.drift.sum())) if last else 0.0
        return cls(drift, np.minimum(drift, HUGE) * pace, _Copies.of(after, dtype))


def _padded_zeros(n_rows: int, n_columns: int, dtype: DTypeLike) -> Array:
    zeros = aligned_empty(n_rows * (n_columns + -n_columns % strip_width(dtype)), dtype)
    zeros.fill(0)
    return zeros.reshape(n_rows, -1)


def doubtful_rows(X: Array, move: Move, bounds: Bounds) -> Indices:
    """Carry the bounds over to the moved centres, and return the rows that need a search."""
    rows = np.empty(len(X), np.intp)
    carry = _carry_one if bounds.lower.shape[1] == 1 else _carry_each
    rows = rows[: carry(move.drift, bounds, rows)]
    if move.copies is None:
        return rows
    values, n_centres = _padded_zeros(1, X.shape[1], X.dtype)[0], len(move.drift)
    scratch = values, np.empty(n_centres + LANES32, np.int32), np.empty(n_centres)
    return rows[: _settle(X, move.copies, move.leeway, bounds, rows, scratch)]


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
def _bracket(squared_distance: float, copies: _Copies, centre: Index) -> tuple[Any, Any]:
    """Return a lower and an upper bound on a distance that was measured from a centre's copy."""
    distance = math.sqrt(squared_distance)
    error = copies.slack * distance + copies.blur[centre]
    # A square that overflowed says nothing, and makes the difference NaN.
    low = distance - error if distance - error < HUGE else 0.0
    return np.float32(low), np.float32(distance + error)


@jit(inline=True)
def _squared_distance(values: Array, copies: Array, centre: Index, X: Array, ahead: int) -> Any:
    """Measure a row from a centre's copy. Meanwhile fetch a share of a row, from cell `ahead`."""
    squares = full_like(load_strip(values, 0), 0)
    for at in range(0, len(values), STRIP_BYTES // values.itemsize):
        gaps = load_strip(values, at) - load_strip(copies, centre * len(values) + at)
        squares = fma(gaps, gaps, squares)
        prefetch(X, ahead + at // _SHARES)
    return total(squares)


@jit(allocates=False)
def _settle(
    X: Array,
    copies: _Copies,
    leeway: Array,
    bounds: Bounds,
    doubtful: Indices,
    scratch: tuple[Array, Indices, Vector],
) -> int:
    """Label the rows whose centre has few rivals by measuring just those. Keep the rest listed."""
    labels, upper, lower = bounds
    values, rivals, squares = scratch
    centres, n_centres, n_columns = copies.centres, lower.shape[1], X.shape[1]
    n_doubtful, share = 0, len(values) // _SHARES
    for place in range(len(doubtful)):
        row = doubtful[place]
        label = np.int64(labels[row])
        ahead = doubtful[min(place + 2, len(doubtful) - 1)] * n_columns
        for column in range(n_columns):
            values[column] = X[np.uint64(row), column]
        own = _squared_distance(values, centres, label, X, ahead)
        floor, reach = _bracket(np.float64(own), copies, label)
        lower[row, label] = np.inf
        n_rivals, limit = 0, splat(reach + leeway[label])
        for start in range(0, n_centres, LANES32):
            first = min(start, n_centres - LANES32)  # The last register overlaps another.
            flags = bits(load(lower, row * n_centres + first) <= limit + load(leeway, first))
            flags >>= start - first
            store(rivals, n_rivals, compress(load(_PLACES, 0) + splat(np.int32(start)), flags))
            n_rivals += count_bits(flags)
        lower[row, label] = floor
        # Past this many, it is quicker for the screen to measure all the centres.
        is_settled = n_rivals <= n_centres // 3 + 4 and reach < np.inf
        n_rivals *= is_settled
        for rival in range(n_rivals):
            at = ahead + min(rival + 1, _SHARES - 1) * share
            squares[rival] = _squared_distance(values, centres, np.int64(rivals[rival]), X, at)
        for at in range((n_rivals + 1) * share, n_columns, CACHE_LINE_BYTES // X.itemsize):
            prefetch(X, ahead + at)
        for rival in range(n_rivals):
            centre = np.int64(rivals[rival])
            low, high = _bracket(squares[rival], copies, centre)
            lower[row, centre] = low
            if high < floor:
                labels[row], floor, reach = centre, low, high
            elif low <= reach:
                is_settled = False
        upper[row] = reach
        doubtful[n_doubtful] = row
        n_doubtful += not is_settled
    return n_doubtful
