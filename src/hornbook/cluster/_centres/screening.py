"""Exact nearest centres at the speed of float32, for Euclidean distance.

Squared distances in dot form, on centred and scaled float32 copies, have a known error. So
they give each row an upper bound on its distance from the likeliest centre, and lower bounds
on the others. Where those do not overlap the label is proved. The few other rows, and all
those that overflow, go to the exact search.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.products import middle
from hornbook._numerics.tile import Product, empty_panels, pack, rounding_slack
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import bits, fma, maximum, minimum, sqrt, store
from hornbook._runtime.strips import STRIP32, full_like, load_strip, spread
from hornbook._runtime.threads import blocks, parallel_map
from hornbook._runtime.transpose import SIDE, load_centred, store_transposed
from hornbook.cluster._centres.bounds import GROW, HUGE, SHRINK, TINY, Bounds, prefetch_row
from hornbook.cluster._centres.nearest import (
    SQUARED,
    Metric,
    Nearest,
    nearest,
    refuse_overflow,
    two_least,
)

# Covers whatever underflows in float32, once the centres are scaled to about 1.
_UNDERFLOW = 1e-30
_PREFETCHED_COLUMNS = 64
# The rows of `found`, which has a column for each lane. A bound for each centre may follow.
_LABEL, _CENTRE_NORM, _UPPER, _LOWER = range(4)


class Screen(NamedTuple):
    """Centres prepared for the dot form."""

    centres: Matrix
    origin: Vector
    scale: float
    points: Array
    """-2 times each scaled centre, then a lower bound on its squared norm."""
    slack: float

    @classmethod
    def of(cls, centres: Matrix) -> "Screen":
        """Prepare the centres, about an origin that a few far ones cannot drag away."""
        n_centres, n_columns = centres.shape
        # Twice the tile's own, since the centre's norm and the bounds are rounded too.
        slack = 2 * rounding_slack(n_columns + 4)
        origin = middle(centres, np.ones(n_centres))
        centred = centres - origin
        scale = math.ldexp(1.0, -max(-500, math.frexp(np.abs(centred).max())[1]))
        centred *= scale
        points = np.empty((n_centres, n_columns + 1), np.float32)
        points[:, :-1] = -2 * centred
        points[:, -1] = (1 - slack) * np.einsum("ij,ij->i", centred, centred)
        return cls(centres, origin, scale, points, slack)


def worth_screening(n_rows: int, n_columns: int, n_centres: int) -> bool:
    """Say whether the screen saves more than its preparation costs."""
    return n_rows >= 128 and n_rows * n_centres * (n_columns + 2) > 2e6


@jit(inline=True)
def _gather(X: Array, rows: Indices, screen: Screen, panel: Array) -> None:
    """Pack the `rows` of X, centred and scaled, into a panel."""
    n_columns, origin, scale = X.shape[1], screen.origin, screen.scale
    n_in_squares = len(rows) // SIDE * SIDE if n_columns >= SIDE else 0
    for first in range(0, n_in_squares, SIDE):
        for start in range(0, n_columns, SIDE):
            column = min(start, n_columns - SIDE)  # The last square overlaps the one before.
            square = load_centred(X, rows[first:], column, origin, scale)
            store_transposed(panel, column * STRIP32 + first, STRIP32, square)
    for column in range(n_columns):
        for place in range(np.uint64(n_in_squares), np.uint64(len(rows))):
            panel[0, column, place] = (X[np.uint64(rows[place]), column] - origin[column]) * scale


@jit(inline=True)
def _at_most(squares: Any, screen: Screen) -> Any:
    """Turn a strip of scaled squares into distances, rounded up."""
    unit = full_like(squares, max(1 / screen.scale, TINY) * GROW)
    return fma(sqrt(squares), unit, full_like(squares, TINY))


@jit(inline=True)
def _at_least(squares: Any, screen: Screen) -> Any:
    """Turn a strip of scaled squares into distances, rounded down."""
    unit = 1 / screen.scale
    unit = min(unit, HUGE) * np.float64(SHRINK) if unit > TINY else 0.0
    distances = sqrt(maximum(squares, full_like(squares, 0))) * full_like(squares, unit)
    return minimum(distances, full_like(squares, HUGE)) - full_like(squares, TINY)


@jit(inline=True)
def _bound_panel(panel: Array, screen: Screen, found: Array) -> int:
    """Fill in what is `found` of each row of a panel. Return a bit for each proved label."""
    points, n_columns, every = screen.points, len(screen.origin), found[_LOWER + 1 :]
    norms = zero = spread(np.float32(0))
    for column in range(n_columns):
        values = load_strip(panel, column * STRIP32)
        norms = fma(values, values, norms)
    best, least, second = two_least(Product(), panel, 0, points, zero, every)
    store(found, _LABEL * STRIP32, best)
    for place in range(STRIP32):
        found[_CENTRE_NORM, place] = points[np.uint32(found[_LABEL, place]), n_columns]

    slack, underflow = full_like(zero, screen.slack), full_like(zero, _UNDERFLOW)
    floor = norms - fma(slack, norms, underflow)
    error = fma(slack, norms + load_strip(found, _CENTRE_NORM * STRIP32), underflow)
    own, others = fma(full_like(zero, 3), error, floor + least), floor + second
    store(found, _UPPER * STRIP32, _at_most(own, screen))
    store(found, _LOWER * STRIP32, _at_least(others, screen))
    for at in range(0, every.size, STRIP32):
        store(every, at, _at_least(floor + load_strip(every, at), screen))
    return bits(own < others)


@jit(allocates=False)
def _screen(
    X: Array, rows: Indices, screen: Screen, bounds: Bounds, panel: Array, found: Array
) -> int:
    """Label and bound the `rows`. List the unproved ones first in `rows`, and count them."""
    labels, upper, lower = bounds
    n_unproved = 0
    for first in range(0, len(rows), STRIP32):
        batch = rows[first : first + STRIP32]
        _gather(X, batch, screen, panel)
        if X.shape[1] <= _PREFETCHED_COLUMNS and 2 * len(rows) < len(X):
            for coming in rows[first + STRIP32 : first + 2 * STRIP32]:
                prefetch_row(X, coming)
        proved = _bound_panel(panel, screen, found)
        for place in range(len(batch)):
            row = np.uint32(batch[place])
            labels[row], upper[row] = np.int32(found[_LABEL, place]), found[_UPPER, place]
            lower[row, 0] = found[_LOWER, place]
            for centre in range(len(found) - _LOWER - 1):
                lower[row, centre] = found[np.uint64(_LOWER + 1 + centre), place]
            if not (proved >> place) & 1:
                rows[np.uint64(n_unproved)] = row
                n_unproved += 1
    return n_unproved


def relabel(X: Array, rows: Indices, screen: Screen, bounds: Bounds) -> None:
    """Renew the labels and bounds of the `rows` of X. The list `rows` is overwritten."""
    panel = empty_panels(1, X.shape[1] + 1, np.float32)
    panel.fill(1)  # The last column picks up the centre's norm.
    n_lower = bounds.lower.shape[1]
    found = np.empty((_LOWER + 1 + (n_lower if n_lower > 1 else 0), STRIP32), np.float32)
    unproved = rows[: _screen(X, rows, screen, bounds, panel, found)]
    if len(unproved):
        exact = _exactly(SQUARED, X[unproved], screen.centres)
        bounds.set_exactly(unproved, exact.labels, np.sqrt(exact.least), np.sqrt(exact.second))


def _exactly(metric: Metric, X: Array, centres: Matrix) -> Nearest:
    found = nearest(metric, pack(X), len(X), centres)
    refuse_overflow(found.least.max())
    return found


def label_rows(metric: Metric, X: Array, centres: Matrix) -> Indices:
    """Return the nearest centre of each row of X, in any layout, holding little besides.

    A row at no finite distance from any centre, as one with a NaN is, raises a ValueError.
    """
    labels = np.empty(len(X), np.int32)
    screened = metric.power == 2 and worth_screening(len(X), X.shape[1], len(centres))
    screen = Screen.of(centres) if screened else None

    def label(rows: slice) -> None:
        if screen is None:
            labels[rows] = _exactly(metric, X[rows], centres).labels
        else:
            n_rows = rows.stop - rows.start
            bounds = Bounds.unknown(n_rows)
            relabel(frozen(X[rows], X.dtype), np.arange(n_rows, dtype=np.int32), screen, bounds)
            labels[rows] = bounds.labels

    row_cost = X.shape[1] / 2 + 12 + centres.size / 64
    parallel_map(label, blocks(len(X), row_cost, multiple=STRIP32))
    return labels


@jit(sums=True)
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
