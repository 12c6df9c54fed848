"""Cheap lower bounds on the distance from a query to every row.

A filter gives a pair the score ``row's start + term + query's start``, which never exceeds
``gain * total + FLOOR``, where the total is the float64 sum that defines the distance.

- `direct_filter` scores the total itself.
- `dot_filter` scores a squared distance in float32 as |a|² - 2 a·b + |b|², less a bound on
  its rounding error.
- `leading_filter` does that on a few principal directions, along which two rows can only
  seem closer than they are.

docs/library/neighbors.md proves the bounds.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.products import middle
from hornbook._numerics.search.metrics import spaced_rows, typical_gap
from hornbook._numerics.tile import Product, empty_panels, pack, pack_into, rounding_slack
from hornbook._runtime.arrays import Array, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.strips import STRIP32
from hornbook._runtime.threads import blocks, parallel_map

FLOOR = 2.0**-90
"""More than underflow can add to a float32 score."""

# Longer rows could overflow float32. They score minus infinity, and so pass every test.
_LONGEST_SQUARED = 2.0**100
_SCALES = 2.0**-400, 2.0**400


class Scorer(NamedTuple):
    """The rows' side of a filter."""

    term: Any
    panels: Array
    """Padded so as to score infinity or NaN, which passes no test."""
    starts: Array
    gain: float
    floor: float
    ceiling: float
    """The largest finite score."""
    is_exact: bool
    """Whether the scores are the totals themselves, and so need no recheck."""


class Filter(NamedTuple):
    """Packed rows, and how to bring queries into the same form."""

    scorer: Scorer
    prepare: Callable[[Array], tuple[Array, Array]]
    """From queries to their side of the term, and their starts."""


def direct_filter(term: Any, X: Array) -> Filter:
    """Return the filter that passes nothing in vain."""
    panels = pack(X, padding=np.inf)
    starts = np.zeros(panels[:, 0].size)
    scorer = Scorer(term, panels, starts, 1.0, 0.0, float(np.finfo(np.float64).max), True)
    return Filter(scorer, lambda queries: (frozen(queries), np.zeros(len(queries))))


def dot_filter(X: Array) -> Filter:
    """Return the float32 filter for squared distances."""
    return _sketch_filter(X, _plain_sketch(X))


def leading_width(n_columns: int) -> int:
    """Return how many directions `leading_filter` keeps."""
    return min(n_columns // 4, 96)


def leading_filter(X: Array) -> Filter | None:
    """Return the filter on leading directions, or None if they miss much of the variance."""
    sketch = _plain_sketch(X)
    width = leading_width(X.shape[1])
    sample = sketch.of(spaced_rows(X, 16 * width))[0].astype(np.float64)
    # Subspace iteration. Any orthonormal directions are safe; better ones filter better.
    directions = spaced_rows(sample, width).T
    for _ in range(2):
        directions = np.linalg.qr(sample.T @ (sample @ directions)).Q
    if np.square(sample @ directions).sum() <= 0.75 * np.square(sample).sum():
        return None
    slack = rounding_slack(width) + 3 * math.sqrt(width) * rounding_slack(X.shape[1])
    return _sketch_filter(X, sketch._replace(directions=directions.astype(np.float32), slack=slack))


class _Sketch(NamedTuple):
    """A map from rows to centred float32 vectors of moderate size."""

    origin: Vector
    scale: float
    slack: float
    directions: Array | None

    def of(self, X: Array) -> tuple[Array, Array]:
        """Return the vectors, and their squared lengths less their share of the error bound."""
        vectors, squares = np.empty(X.shape, np.float32), np.empty(len(X))
        _centre(frozen(X, X.dtype), self.origin, self.scale, vectors, squares)
        too_long = ~(squares <= _LONGEST_SQUARED) | (self.slack > 0.25)
        vectors[too_long] = squares[too_long] = 0
        margins = min(self.slack, 1) * squares
        if self.directions is not None:
            vectors = vectors @ self.directions
            squares = np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64)
        return vectors, np.where(too_long, -np.inf, squares - margins).astype(np.float32)


@jit(sums=True, allocates=False)
def _centre(X: Array, origin: Vector, scale: float, vectors: Array, squares: Vector) -> None:
    for row in range(len(X)):
        square = 0.0
        for column in range(X.shape[1]):
            value = np.float32((X[row, column] - origin[column]) * scale)
            vectors[row, column] = value
            square += np.float64(value) * np.float64(value)
        squares[row] = square


def _plain_sketch(X: Array) -> _Sketch:
    scale = 1 / min(max(typical_gap(X), _SCALES[0]), _SCALES[1])
    return _Sketch(middle(X), scale, rounding_slack(X.shape[1]), None)


def _sketch_filter(X: Array, sketch: _Sketch) -> Filter:
    width = X.shape[1] if sketch.directions is None else sketch.directions.shape[1]
    panels = empty_panels(len(X), width, np.float32)
    starts = np.full(len(panels) * STRIP32, np.nan, np.float32)

    def pack_rows(rows: slice) -> None:
        vectors, starts[rows] = sketch.of(X[rows])
        pack_into(panels[rows.start // STRIP32 :], vectors)

    def prepare(queries: Array) -> tuple[Array, Array]:
        vectors, query_starts = sketch.of(queries)
        vectors *= -2
        return frozen(vectors, np.float32), query_starts

    parallel_map(pack_rows, blocks(len(X), 2 * X.shape[1], multiple=STRIP32))
    # The margin covers a goal's own float32 arithmetic.
    gain = sketch.scale**2 * (1 + 2.0**-20)
    ceiling = float(np.finfo(np.float32).max)
    return Filter(Scorer(Product(), panels, starts, gain, FLOOR, ceiling, False), prepare)
