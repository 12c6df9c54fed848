"""Leave-one-out errors of the Gaussian local mean, from a table of all squared distances.

Each distance is computed once, for both of its rows and for every bandwidth. Dividing a
bandwidth by √2 squares its weights, which takes a fifth of the time of an exponential.
The table takes O(rows² x columns) time and O(rows²) memory, and a bandwidth O(rows²) time.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.tile import (
    TILE_ROWS,
    FusedSquaredGap,
    empty_panels,
    in_whole_strips,
    put_row,
    tile,
)
from hornbook._runtime.arrays import Array, Mask, Matrix, Vector, aligned_empty, frozen
from hornbook._runtime.exponential import exp2
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import LANES64, fma, minimum, store, total, where
from hornbook._runtime.strips import STRIP64, load_strip, spread, spread_item
from hornbook._runtime.threads import blocks, parallel_map
from hornbook.neighbors._coordinates import Coordinates
from hornbook.neighbors._trials import Trials

_DISTANCE = FusedSquaredGap()
# Each squaring doubles a weight's relative error, so an exponential starts afresh this often.
_MOST_SQUARINGS = 16
# The square of less would be subnormal, and slow.
_LEAST_SQUARED = 2.0**-500


class _Pairs(NamedTuple):
    distances: Array
    """``[p, j, i]`` is for rows ``p * STRIP64 + i`` and j. Rows of no weight fill out both."""
    weights: Vector
    targets: Vector
    weighted_targets: Vector
    stakes: Vector
    marks: Vector


class PairTable:
    """The distances between the rows of some trials."""

    def __init__(self, trials: Trials, widths: Vector) -> None:
        training, stakes, marks = trials
        X, y, weights, *_ = training
        coordinates = Coordinates(training, widths)
        points = frozen(coordinates.place(X))
        n_panels = -(-len(X) // STRIP64)
        shape = n_panels, len(X) + -len(X) % TILE_ROWS, STRIP64
        distances = aligned_empty(math.prod(shape), np.float64).reshape(shape)
        distances[-1] = distances[:, len(X) :] = np.inf
        self._pairs = _Pairs(distances, *in_whole_strips(weights, y, weights * y, stakes, marks))
        self._unit = coordinates.unit
        gaps = np.empty(n_panels * STRIP64)

        def fill(part: slice) -> None:
            _fill(points, part.start, part.stop, empty_panels(1, X.shape[1]), distances)

        parallel_map(fill, blocks(n_panels, STRIP64 * X.size / (4 * LANES64)))
        parallel_map(
            lambda part: _start_from_nearest(self._pairs, part.start, part.stop, gaps),
            self._blocks(1),
        )
        self.gaps: Vector = np.sqrt(gaps[: len(X)]) / coordinates.unit
        """How many widths each row is from the nearest that differs from it."""

    def _blocks(self, n_levels: int) -> list[slice]:
        distances = self._pairs.distances
        return blocks(len(distances), distances[0].size * n_levels / 4)

    def errors(self, levels: Vector) -> Vector:
        """Return the weighted sum of squared errors at bandwidths of 2^level widths.

        A level is quickest if it is half a unit below the one before it.
        """
        rates = np.exp2(-2 * levels) * (0.5 / math.log(2) / self._unit**2)
        squares = np.zeros(len(levels), np.bool_)
        squares[1:] = levels[1:] == levels[:-1] - 0.5
        squares[::_MOST_SQUARINGS] = False
        by_panel = np.empty((len(self._pairs.distances), len(levels)))

        def measure(part: slice) -> None:
            sums = aligned_empty(2 * len(levels) * STRIP64, np.float64)
            _measure(self._pairs, rates, squares, part.start, sums, by_panel[part])

        parallel_map(measure, self._blocks(len(levels)))
        return by_panel.sum(axis=0)


@jit(allocates=False)
def _fill(points: Matrix, start: int, stop: int, packed: Array, distances: Array) -> None:
    """Compare some panels with their own rows and all later ones, and mirror the result."""
    n_rows, last = len(points), len(points) - 1
    for panel in range(start, stop):
        block = distances[panel]
        for place in range(STRIP64):
            put_row(packed, place, points, min(panel * STRIP64 + place, last))
        for first in range(panel * STRIP64, n_rows, TILE_ROWS):
            a, b, c, d = tile(_DISTANCE, packed, 0, points, first, spread(0.0))
            store(block, first * STRIP64, a)
            store(block, min(first + 1, last) * STRIP64, b)
            store(block, min(first + 2, last) * STRIP64, c)
            store(block, min(first + 3, last) * STRIP64, d)
        for row in range((panel + 1) * STRIP64, n_rows):
            for place in range(STRIP64):
                mirrored = row // STRIP64, np.uint64(panel * STRIP64 + place), row % STRIP64
                distances[mirrored] = block[row, place]


@jit(allocates=False)
def _start_from_nearest(pairs: _Pairs, start: int, stop: int, gaps: Vector) -> None:
    """Put each row's copies infinitely far from it, and the nearest other row at 0.

    That row's kernel value is then 1, so the values never all underflow.
    """
    zero, infinity = spread(0.0), spread(np.inf)
    for panel in range(start, stop):
        block, own_marks = pairs.distances[panel], load_strip(pairs.marks, panel * STRIP64)
        nearest = gap = infinity
        for row in range(len(block)):
            squared = load_strip(block, row * STRIP64)
            is_copy = (squared == zero) & (own_marks == spread_item(pairs.marks, row))
            squared = where(is_copy, infinity, squared)
            store(block, row * STRIP64, squared)
            nearest = minimum(squared, nearest)
            gap = minimum(where(squared > zero, squared, infinity), gap)
        store(gaps, panel * STRIP64, gap)
        for at in range(0, block.size, STRIP64):
            store(block, at, load_strip(block, at) - nearest)


@jit(allocates=False)
def _measure(
    pairs: _Pairs, rates: Vector, squares: Mask, start: int, sums: Vector, errors: Matrix
) -> None:
    """Fill in the errors of the panels from `start` on, for the kernels 2^(-rate x distance²)."""
    a = b = c = d = zero = spread(0.0)
    for panel in range(start, start + len(errors)):
        block = pairs.distances[panel]
        for at in range(0, len(sums), STRIP64):
            store(sums, at, zero)
        for first in range(0, len(block), TILE_ROWS):
            for level in range(len(rates)):
                if squares[level]:
                    a, b, c, d = _squared(a), _squared(b), _squared(c), _squared(d)
                else:
                    rate = spread(-rates[level])
                    a = exp2(load_strip(block, first * STRIP64) * rate)
                    b = exp2(load_strip(block, (first + 1) * STRIP64) * rate)
                    c = exp2(load_strip(block, (first + 2) * STRIP64) * rate)
                    d = exp2(load_strip(block, (first + 3) * STRIP64) * rate)
                _add((a, b, c, d), pairs.weights, first, sums, 2 * level)
                _add((a, b, c, d), pairs.weighted_targets, first, sums, 2 * level + 1)
        stakes = load_strip(pairs.stakes, panel * STRIP64)
        for level in range(len(rates)):
            at = 2 * level * STRIP64
            fits = load_strip(sums, at + STRIP64) / load_strip(sums, at)
            misses = where(stakes > zero, fits - load_strip(pairs.targets, panel * STRIP64), zero)
            errors[panel - start, level] = total(stakes * misses * misses)


@jit(inline=True)
def _squared(values: Any) -> Any:
    values = where(values > spread(_LEAST_SQUARED), values, spread(0.0))
    return values * values


@jit(inline=True)
def _add(values: Any, factors: Vector, first: int, sums: Vector, slot: int) -> None:
    running = load_strip(sums, slot * STRIP64)
    running = fma(values[0], spread_item(factors, first), running)
    running = fma(values[1], spread_item(factors, first + 1), running)
    running = fma(values[2], spread_item(factors, first + 2), running)
    store(sums, slot * STRIP64, fma(values[3], spread_item(factors, first + 3), running))
