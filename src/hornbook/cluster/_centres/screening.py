"""Exact nearest centres at the speed of float32, for Euclidean distance.

In a frame around the rows, ``|x - c|² = |x|² + (|c|² - 2 x·c)``, and only the second part,
the total, differs between centres. In float32 it is off by at most ``slack (2|x||c| + |c|²)``.
Where the two least totals are further apart than that allows, the label is proved. The few
other rows, and all those that overflow, go to the exact search.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.tile import Product, empty_panels, rounding_slack
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.prefetch import CACHE_LINE_BYTES, prefetch
from hornbook._runtime.simd import LANES32, bits, fma, lowest_bit, maximum, minimum, sqrt, store
from hornbook._runtime.strips import STRIP32, full_like, load_strip, spread
from hornbook._runtime.threads import blocks, parallel_map
from hornbook.cluster._centres.bounds import GROW, HUGE, SHRINK, TINY, Bounds
from hornbook.cluster._centres.mapped import room_for_labels
from hornbook.cluster._centres.nearest import SQUARED, Metric, nearest_to, two_least
from hornbook.cluster._centres.packing import Frame, Source, pack_panel

# Covers whatever underflows in float32, once the rows are scaled to about 1.
_UNDERFLOW = 1e-30
# With more columns the slack would pass 1/32, which `_error` relies on.
_MOST_COLUMNS = 400_000
_PREFETCHED_BYTES = 512
# So little work repays neither a screen nor blocks.
_LITTLE_WORK = 1e6
# The rows of `found`, which has a column for each lane. A bound for each centre may follow.
_LABEL, _UPPER, _LOWER = range(3)
_NO_ROWS: Indices = np.empty(0, np.intp)


class Screen(NamedTuple):
    """Centres prepared for the dot form."""

    points: Array
    """-2 times each centre in the frame, then its squared norm."""
    largest_norm: float
    slack: float

    @classmethod
    def of(cls, centres: Matrix, frame: Frame) -> "Screen":
        """Move the centres into a frame."""
        n_centres, n_columns = centres.shape
        points = np.empty((n_centres, n_columns + 1), np.float32)
        return cls(points, _prepare(centres, *frame, points), _slack(n_columns))


@cache
def _slack(n_columns: int) -> float:
    return rounding_slack(n_columns) / 2  # The tile's own allows for two norms.


@jit(allocates=False, sums=True)
def _prepare(centres: Matrix, scale: float, shift: Array, points: Array) -> float:
    largest_norm = 0.0
    for centre in range(len(centres)):
        norm = 0.0
        for column in range(len(shift)):
            moved = centres[centre, column] * scale + shift[column]
            points[centre, column] = -2 * moved
            norm += moved * moved
        points[centre, len(shift)] = norm
        largest_norm = norm if norm > largest_norm else largest_norm
    return largest_norm


def can_screen(metric: Metric, X: Array) -> bool:
    """Say whether the screen applies, and has enough rows to fill its lanes."""
    return metric.power == 2 and len(X) >= 64 and X.shape[1] <= _MOST_COLUMNS


def screen_panels(n_rows: int, n_columns: int) -> Array:
    """Return room for packed rows, with a last column of ones to pick up the centre's norm."""
    panels = empty_panels(n_rows, n_columns + 1, np.float32)
    panels[:, -1] = 1
    return panels


@jit(inline=True)
def _error(norms: Any, squares: Any, screen: Screen) -> Any:
    """Bound the error of totals that, with the rows' `norms`, gave these squared distances.

    The second bound follows from ``|c| <= |x| + |x - c|``, so a far centre does not spoil it.
    """
    anywhere = fma(norms, full_like(norms, 0.25), full_like(norms, 5 * screen.largest_norm))
    nearby = fma(norms, full_like(norms, 6), squares * full_like(norms, 4))
    slack = full_like(norms, screen.slack)
    return fma(slack, minimum(anywhere, nearby), full_like(norms, _UNDERFLOW))


@jit(inline=True)
def _bound(norms: Any, screen: Screen, scale: float, found: Array) -> None:
    """Turn the totals in `found` into distances: up for `_UPPER`, and down for the rest."""
    zero, tiny, huge = full_like(norms, 0), full_like(norms, TINY), full_like(norms, HUGE)
    unit_above = full_like(norms, max(1 / scale, TINY) * GROW)
    unit_below = full_like(norms, min(1 / scale, HUGE) * SHRINK if scale * TINY < 1 else 0.0)
    for at in range(_UPPER * STRIP32, found.size, STRIP32):
        squares = norms + load_strip(found, at)
        error = fma(full_like(norms, 2 * screen.slack), norms, _error(norms, squares, screen))
        if at == _UPPER * STRIP32:
            store(found, at, fma(sqrt(squares + error), unit_above, tiny))
        else:
            # A square that overflowed is only known to be huge.
            distances = sqrt(maximum(minimum(huge, squares - error), zero)) * unit_below
            store(found, at, minimum(distances, huge) - tiny)


@jit(inline=True)
def _prefetch_panel(source: Source, first: int) -> None:
    cells, n_columns = source.cells, len(source.shift)
    for start in source.starts[first : first + STRIP32]:
        for column in range(0, n_columns, CACHE_LINE_BYTES // cells.itemsize):
            prefetch(cells, start + column)
        prefetch(cells, start + n_columns - 1)


@jit(allocates=False)
def _screen(
    source: Source,
    panels: Array,
    screen: Screen,
    rows: Indices,
    bounds: Bounds,
    found: Array,
    unproved: Indices,
) -> int:
    """Label as many rows as `unproved` has room for; list those not proved, and count them.

    The source's rows, if it has any, are packed first: each into its own panel, or all into one
    in turn. If it is told which `rows` they are, they are bounded too.
    """
    labels, upper, lower = bounds
    n_rows, n_unproved, every = len(unproved), 0, found[_LOWER + 1 :]
    # The CPU foresees long rows, and short ones that follow each other.
    is_short = len(source.shift) * source.cells.itemsize <= _PREFETCHED_BYTES
    for first in range(0, n_rows, STRIP32):
        panel, count = min(first // STRIP32, len(panels) - 1), min(STRIP32, n_rows - first)
        if len(source.starts):
            pack_panel(source, first, panels, panel)
        if is_short and 0 < 2 * len(rows) < len(labels):
            _prefetch_panel(source, first + STRIP32)
        norms = zero = spread(np.float32(0))
        for column in range(len(source.shift)):
            values = load_strip(panels, (panel * panels.shape[1] + column) * STRIP32)
            norms = fma(values, values, norms)
        best, least, second = two_least(Product(), panels, panel, screen.points, zero, every)
        error = _error(norms, norms + second, screen)
        doubts = ~bits(error + error < second - least)
        while doubts and lowest_bit(doubts) < count:
            unproved[np.uint64(n_unproved)] = first + lowest_bit(doubts)
            n_unproved += 1
            doubts &= doubts - 1

        store(found, _LABEL * STRIP32, best)
        if not len(rows):
            for place in range(count):
                labels[np.uint64(first + place)] = found[_LABEL, place]
            continue
        store(found, _UPPER * STRIP32, least)
        store(found, _LOWER * STRIP32, second)
        _bound(norms, screen, source.scale, found)
        for place in range(count):
            row = np.uint64(rows[np.uint64(first + place)])
            labels[row], upper[row] = found[_LABEL, place], found[_UPPER, place]
            lower[row, 0] = found[_LOWER, place]
            for centre in range(len(every)):
                lower[row, centre] = every[centre, place]
    return n_unproved


def _unproved(
    source: Source, panels: Array, screen: Screen, rows: Indices, bounds: Bounds
) -> Indices:
    n_lower = bounds.lower.shape[1]
    found = np.empty((_LOWER + 1 + (n_lower if n_lower > 1 else 0), STRIP32), np.float32)
    places = np.empty(len(rows) or len(bounds.labels), np.intp)
    return places[: _screen(source, panels, screen, rows, bounds, found, places)]


def label_all(
    X: Array, source: Source, panels: Array, screen: Screen, centres: Matrix, labels: Indices
) -> int:
    """Write the labels of all the rows of X, and count those that took an exact search.

    Rows that are not in the `source` are packed already.
    """
    unproved = _unproved(source, panels, screen, _NO_ROWS, Bounds.none(labels))
    if len(unproved):
        labels[unproved] = nearest_to(SQUARED, X[unproved], centres).labels
    return len(unproved)


def label_and_bound(
    X: Array, rows: Indices, frame: Frame, screen: Screen, centres: Matrix, bounds: Bounds
) -> None:
    """Renew the labels and the bounds of some `rows` of X."""
    if not len(rows):
        return
    source, panel = Source.of(X, rows, frame), screen_panels(1, X.shape[1])
    unproved = rows[_unproved(source, panel, screen, rows, bounds)]
    if len(unproved):
        bounds.set_exactly(unproved, nearest_to(SQUARED, X[unproved], centres))


def label_rows(metric: Metric, X: Array, centres: Matrix) -> Indices:
    """Return the nearest centre of each row of X, in any layout, holding little besides.

    A row at no finite distance from any centre, as one with a NaN is, raises a ValueError.
    """
    n_rows, n_columns = X.shape
    if n_rows * (centres.size + 8 * n_columns) < _LITTLE_WORK:
        return nearest_to(metric, X, centres).labels
    labels = room_for_labels(X)

    def label_exactly(rows: slice) -> None:
        labels[rows] = nearest_to(metric, X[rows], centres).labels

    def label_by_screen(rows: slice) -> None:
        source, panel = Source.of(X, rows, frame), screen_panels(1, n_columns)
        label_all(X[rows], source, panel, screen, centres, labels[rows])

    if can_screen(metric, X):
        frame = Frame.around(centres, X.dtype)
        screen = Screen.of(centres, frame)
        row_cost = n_columns + 8 + centres.size / (2 * LANES32)
        parallel_map(label_by_screen, blocks(n_rows, row_cost, multiple=STRIP32))
    else:
        row_cost = 2 * n_columns + 8 + centres.size / 16
        parallel_map(label_exactly, blocks(n_rows, row_cost, multiple=STRIP32))
    return labels


@jit(allocates=False, sums=True)
def _measure_own(X: Array, centres: Matrix, labels: Indices, power: int, costs: Vector) -> None:
    for row in range(len(X)):
        cost = 0.0
        for column in range(X.shape[1]):
            gap = abs(X[row, column] - centres[np.uint64(labels[row]), column])
            cost += gap * gap if power == 2 else gap
        costs[row] = cost


def label_and_measure(metric: Metric, X: Array, centres: Matrix) -> tuple[Indices, Vector]:
    """Return the nearest centre of each row of a block, and the row's cost there."""
    labels, costs = label_rows(metric, X, centres), np.empty(len(X))
    _measure_own(frozen(X, X.dtype), centres, labels, metric.power, costs)
    return labels, costs
