"""Kernel values, and weighted sums of them: Σⱼ weightⱼ K(target, sourceⱼ).

Targets are gathered a panel at a time, and their values with a chunk of sources are used
while still in cache, so a sum over m sources costs O(m p) for each target and no memory.
A target's result does not depend on which other targets come with it.

Distances are taken by direct differences, which an offset in a column cannot spoil.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from hornbook._numerics.tile import TILE_ROWS, FusedSquaredGap, Product, pack, put_row, strip, tile
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, aligned_empty
from hornbook._runtime.exponential import exp2
from hornbook._runtime.jit import jit, method
from hornbook._runtime.simd import LANES64, fma, lane, load, splat, store
from hornbook._runtime.strips import (
    STRIP_BYTES,
    full_like,
    load_strip,
    spread,
    spread_item,
    strip_width,
)
from hornbook._runtime.threads import blocks, parallel_map

# Sums move to float64 after this many sources, so float32 rounding does not build up.
_CHUNK = 64
_ONE_SLOT, _NO_SUMS = np.zeros((1, 1), np.intp), np.empty((0, 0))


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
finish = method("finish")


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
    def of_one_sum(cls, points: Array, weights: Array) -> "Sources":
        """Return sources that all add to the same sum. `weights` is a matrix of one row."""
        bounds = np.array((0, len(points)))
        return cls(points, np.asarray(weights, points.dtype), bounds, _ONE_SLOT)


def add_kernel_sums(
    formula: Formula, X: Array, targets: Indices, sources: Sources, sums: Matrix
) -> None:
    """Add to ``sums[:, i]`` the sums at ``X[targets[i]]``. X is `frozen` in the sources' dtype."""
    _run(formula, X, targets, sources, np.empty((0, 0), X.dtype), sums)


def fill_kernel_matrix(
    formula: Formula, X: Array, targets: Indices, points: Array, values: Array
) -> None:
    """Set ``values[j, i]`` to K(``points[j]``, ``X[targets[i]]``). X is `frozen`.

    The rows of `values` have a `padded` length. The rest of the last strip is overwritten.
    """
    _run(formula, X, targets, Sources.of_one_sum(points, values[:0]), values, _NO_SUMS)


def padded(length: int, dtype: DTypeLike) -> int:
    """Round `length` up to a whole number of strips."""
    return length + -length % strip_width(dtype)


def _run(
    formula: Formula, X: Array, targets: Indices, sources: Sources, values: Array, sums: Matrix
) -> None:
    n_columns, width = X.shape[1], STRIP_BYTES // X.itemsize

    def run(part: slice) -> None:
        room = aligned_empty((_CHUNK + 1 + n_columns) * width, X.dtype).reshape(-1, width)
        panel, block = room[None, _CHUNK + 1 :], targets[: part.stop]
        _run_block(formula, X, block, part.start, sources, panel, room, values, sums)

    cost = len(sources.points) * (n_columns + 12) / 32
    parallel_map(run, blocks(len(targets), cost, multiple=width))


@jit(allocates=False)
def _run_block(
    formula: Formula,
    X: Array,
    targets: Indices,
    first_target: int,
    sources: Sources,
    panel: Array,
    room: Array,
    values: Array,
    sums: Matrix,
) -> None:
    """Keep the kernel values if `values` has rows; or sum them, if there are weights.

    One kernel does both, since each would take half a second to compile in either precision.
    """
    points, weights, bounds, slots = sources
    width = panel.shape[2]
    zero = full_like(load_strip(room, 0), 0.0)
    for start in range(first_target, len(targets), width):
        count = min(width, len(targets) - start)
        for place in range(width):
            put_row(panel, place, X, targets[start + min(place, count - 1)])
        for group in range(len(slots)):
            for chunk in range(bounds[group], bounds[group + 1], _CHUNK):
                size = min(_CHUNK, bounds[group + 1] - chunk)
                for at in range(0, size, TILE_ROWS):
                    a, b, c, d = tile(formula.term, panel, 0, points, chunk + at, zero)
                    store(room, at * width, a)
                    store(room, (at + 1) * width, b)
                    store(room, (at + 2) * width, c)
                    store(room, (at + 3) * width, d)
                for at in range(size if len(values) else 0):
                    kernel = finish(formula, load_strip(room, at * width))
                    store(values, (chunk + at) * values.shape[1] + start, kernel)
                for row in range(len(weights)):
                    total, first = zero, row * weights.shape[1] + chunk
                    for at in range(size):
                        kernel = load_strip(room, at * width)
                        # Finishing here hides the wait for each addition.
                        if row == 0:
                            kernel = finish(formula, kernel)
                            store(room, at * width, kernel)
                        total = fma(kernel, spread_item(weights, first + at), total)
                    store(room, _CHUNK * width, total)
                    slot = slots[group, row]
                    for place in range(count):
                        sums[slot, np.uint64(start + place)] += room[_CHUNK, place]


class SourcesInLanes(NamedTuple):
    """Sources laid out for a lone target, which would leave all lanes but one idle."""

    packed: Array
    weights: Matrix
    """A row for each point, and spare rows that the last load may run into."""
    bounds: Indices
    slots: Indices

    @classmethod
    def of(cls, sources: Sources) -> "SourcesInLanes":
        """Copy float64 sources. The copy suits this CPU only."""
        points, weights, bounds, slots = sources
        by_point = np.zeros((len(points) + LANES64, len(weights)))
        by_point[: len(points)] = weights.T
        return cls(pack(points), by_point, bounds, slots)

    def add_sums(self, formula: Formula, X: Matrix, sums: Matrix) -> None:
        """Do as `add_kernel_sums` for all rows of X, bit for bit."""
        values = np.empty(len(self.packed) * self.packed.shape[2])
        _add_row_by_row(formula, X, self, values, sums)


@jit(inline=True)
def put_values(formula: Formula, packed: Array, X: Matrix, row: int, values: Vector) -> None:
    """Write the kernel value of one row of X with each packed row, from inside a kernel."""
    for panel in range(len(packed)):
        totals = strip(formula.term, packed, panel, X, row, spread(0.0))
        store(values, panel * packed.shape[2], finish(formula, totals))


@jit(allocates=False)
def _add_row_by_row(
    formula: Formula, X: Matrix, sources: SourcesInLanes, values: Vector, sums: Matrix
) -> None:
    packed, weights, bounds, slots = sources
    n_weights = weights.shape[1]
    for target in range(len(X)):
        put_values(formula, packed, X, target, values)
        for group in range(len(slots)):
            for chunk in range(bounds[group], bounds[group + 1], _CHUNK):
                for row in range(0, n_weights, LANES64):
                    total = splat(0.0)
                    for at in range(chunk, min(chunk + _CHUNK, bounds[group + 1])):
                        total = fma(splat(values[at]), load(weights, at * n_weights + row), total)
                    for place in range(min(LANES64, n_weights - row)):
                        sums[slots[group, row + place], target] += lane(total, place)
