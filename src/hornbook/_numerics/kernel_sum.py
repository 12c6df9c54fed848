"""Kernel values, and weighted sums of them: Σⱼ weightⱼ K(target, sourceⱼ).

Targets are gathered a panel at a time, and a tile's kernel values are used while they are
still in registers, so a sum over m sources costs O(m p) for each target and no memory.
A target's result does not depend on which other targets come with it.

Distances are taken by direct differences, which an offset in a column cannot spoil.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from hornbook._numerics.tile import (
    TILE_ROWS,
    FusedSquaredGap,
    Product,
    empty_panels,
    put_row,
    strip,
    tile,
)
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, frozen
from hornbook._runtime.exponential import exp2
from hornbook._runtime.jit import jit, method
from hornbook._runtime.simd import fma, store
from hornbook._runtime.strips import full_like, load_strip, spread_item, strip_width
from hornbook._runtime.threads import blocks, parallel_map

# Sums move to float64 after this many sources, so float32 rounding does not build up.
_CHUNK = 64


class Decay(NamedTuple):
    """The kernel 2^(-rate ‖u - v‖²)."""

    rate: float
    term: FusedSquaredGap = FusedSquaredGap()

    def finish(self, distances: Any) -> Any:
        """Turn a strip of squared distances into kernel values."""
        return exp2(distances * full_like(distances, -self.rate))


class Powers(NamedTuple):
    """The kernel Σₖ coefficients[k] (u·v)ᵏ."""

    coefficients: Vector
    term: Product = Product()

    def finish(self, products: Any) -> Any:
        """Turn a strip of dot products into kernel values."""
        values = full_like(products, 0.0)
        for power in range(len(self.coefficients) - 1, -1, -1):
            values = fma(values, products, full_like(products, self.coefficients[power]))
        return values


Formula: TypeAlias = Decay | Powers
DOT_PRODUCT = Powers(np.array([0.0, 1.0]))
_finish = method("finish")


class Sources(NamedTuple):
    """Weighted points, in groups of consecutive rows.

    Point j of group g adds ``weights[k, j]`` times its kernel value to the sum numbered
    ``slots[g, k]``, for each k. So one kernel value can serve several sums.
    """

    points: Array
    weights: Array
    bounds: Indices
    slots: Indices

    @classmethod
    def of_one_sum(cls, points: Array, weights: Vector) -> "Sources":
        """Return sources that all add to the same sum."""
        bounds, slots = np.array([0, len(points)]), np.zeros((1, 1), np.intp)
        return cls(points, weights.astype(points.dtype)[None], bounds, slots)


class Targets(NamedTuple):
    """One block of the targets, and room to gather them."""

    X: Array
    rows: Indices
    offset: int
    panel: Array


def add_kernel_sums(
    formula: Formula, X: Array, targets: Indices, sources: Sources, sums: Matrix
) -> None:
    """Add to ``sums[:, i]`` the sums at ``X[targets[i]]``. X has the sources' dtype."""
    X = frozen(X, X.dtype)

    def add(part: slice) -> None:
        totals = np.empty((len(sources.weights), strip_width(X.dtype)), X.dtype)
        add_block_sums(formula, _block(X, targets, part), sources, totals, sums)

    parallel_map(add, _target_blocks(len(targets), sources.points))


def add_kernel_sums_of_row(
    formula: Formula, row: Matrix, packed: Array, sources: Sources, sums: Matrix
) -> None:
    """Do as `add_kernel_sums`, bit for bit, for one row; `packed` is the sources' points.

    One target would leave all lanes but one idle, so here the sources fill the lanes.
    """
    values = np.empty((len(packed) * packed.shape[2], 1))
    _fill_for_row(formula, row, packed, values)
    # As points of one column, the values are their own dot products with 1.
    as_points = sources._replace(points=values[: len(sources.points)])
    add_kernel_sums(DOT_PRODUCT, np.ones((1, 1)), np.zeros(1, np.intp), as_points, sums)


def fill_kernel_matrix(
    formula: Formula, X: Array, targets: Indices, sources: Array, values: Array
) -> None:
    """Set ``values[j, i]`` to K(``sources[j]``, ``X[targets[i]]``).

    The rows of `values` have a `padded` length. The rest of the last strip is overwritten.
    """
    X = frozen(X, X.dtype)

    def fill(part: slice) -> None:
        fill_block(formula, _block(X, targets, part), sources, values)

    parallel_map(fill, _target_blocks(len(targets), sources))


def padded(length: int, dtype: DTypeLike) -> int:
    """Round `length` up to a whole number of strips."""
    return length + -length % strip_width(dtype)


def _target_blocks(n_targets: int, sources: Array) -> list[slice]:
    width = strip_width(sources.dtype)
    return blocks(n_targets, len(sources) * (sources.shape[1] + 12) / 32, multiple=width)


def _block(X: Array, targets: Indices, part: slice) -> Targets:
    return Targets(X, targets[part], part.start, empty_panels(1, X.shape[1], X.dtype))


@jit(inline=True)
def _gather(targets: Targets, start: int) -> int:
    count = min(targets.panel.shape[2], len(targets.rows) - start)
    for place in range(targets.panel.shape[2]):
        put_row(targets.panel, place, targets.X, targets.rows[start + min(place, count - 1)])
    return count


@jit(inline=True)
def _kernel_tile(formula: Formula, panel: Array, sources: Array, first: int) -> Any:
    zero = full_like(spread_item(sources, 0), 0.0)
    a, b, c, d = tile(formula.term, panel, 0, sources, first, zero)
    return _finish(formula, a), _finish(formula, b), _finish(formula, c), _finish(formula, d)


@jit(allocates=False)
def fill_block(formula: Formula, targets: Targets, sources: Array, values: Array) -> None:
    """Do one block of `fill_kernel_matrix`."""
    panel, last, stride = targets.panel, len(sources) - 1, values.shape[1]
    for start in range(0, len(targets.rows), panel.shape[2]):
        _gather(targets, start)
        at = targets.offset + start
        for first in range(0, len(sources), TILE_ROWS):
            a, b, c, d = _kernel_tile(formula, panel, sources, first)
            store(values, at + stride * first, a)
            store(values, at + stride * min(first + 1, last), b)
            store(values, at + stride * min(first + 2, last), c)
            store(values, at + stride * min(first + 3, last), d)


@jit(allocates=False)
def _fill_for_row(formula: Formula, row: Matrix, packed: Array, values: Matrix) -> None:
    zero = full_like(spread_item(row, 0), 0.0)
    for panel in range(len(packed)):
        totals = strip(formula.term, packed, panel, row, 0, zero)
        store(values, panel * packed.shape[2], _finish(formula, totals))


@jit(inline=True)
def _add_chunk(
    formula: Formula, panel: Array, sources: Sources, start: int, stop: int, totals: Array
) -> None:
    weights = sources.weights
    for row in range(len(weights)):
        store(totals, row * panel.shape[2], full_like(load_strip(panel, 0), 0.0))
    for first in range(start, stop, TILE_ROWS):
        a, b, c, d = _kernel_tile(formula, panel, sources.points, first)
        for row in range(len(weights)):
            at = row * weights.shape[1] + first
            total = fma(a, spread_item(weights, at), load_strip(totals, row * panel.shape[2]))
            if first + 1 < stop:
                total = fma(b, spread_item(weights, at + 1), total)
            if first + 2 < stop:
                total = fma(c, spread_item(weights, at + 2), total)
            if first + 3 < stop:
                total = fma(d, spread_item(weights, at + 3), total)
            store(totals, row * panel.shape[2], total)


@jit(allocates=False)
def add_block_sums(
    formula: Formula, targets: Targets, sources: Sources, totals: Array, sums: Matrix
) -> None:
    """Do one block of `add_kernel_sums`. `totals` is room for a strip for each row of weights."""
    for start in range(0, len(targets.rows), totals.shape[1]):
        count, at = _gather(targets, start), targets.offset + start
        for group in range(len(sources.slots)):
            end = sources.bounds[group + 1]
            for chunk in range(sources.bounds[group], end, _CHUNK):
                _add_chunk(formula, targets.panel, sources, chunk, min(chunk + _CHUNK, end), totals)
                for row in range(len(totals)):
                    slot = sources.slots[group, row]
                    for place in range(count):
                        sums[slot, np.uint64(at + place)] += totals[row, place]
