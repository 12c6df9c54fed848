"""Distances and dot products between rows, a register tile at a time.

One side is packed into panels: ``panels[p, j, i]`` is column j of row ``p * width + i``,
where the width is that of a strip. A tile compares one panel with `TILE_ROWS` plain rows
and keeps every running total in a register, so each load feeds several operations. Each
total runs over the columns in order, whatever its place in the tile, so its rounding
depends on its two rows alone. The dtype is float32 or float64, the same on both sides.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from hornbook._runtime.arrays import Array, Index, Matrix, Vector, aligned_empty
from hornbook._runtime.jit import jit, method
from hornbook._runtime.shuffles import load_columns
from hornbook._runtime.simd import LANES64, absolute, fma, lane, maximum, splat
from hornbook._runtime.strips import load_strip, one_lane, spread_item, strip_width
from hornbook._runtime.threads import blocks, parallel_map

TILE_ROWS = 4


class Product(NamedTuple):
    """The dot product."""

    def add(self, total: Any, left: Any, right: Any) -> Any:
        """Take in one column."""
        return fma(left, right, total)


class SquaredGap(NamedTuple):
    """The squared Euclidean distance, rounded step by step as a plain loop rounds it."""

    def add(self, total: Any, left: Any, right: Any) -> Any:
        """Take in one column."""
        gap = left - right
        return total + gap * gap


class FusedSquaredGap(NamedTuple):
    """The squared Euclidean distance in fewer instructions; its last bit depends on the CPU."""

    def add(self, total: Any, left: Any, right: Any) -> Any:
        """Take in one column."""
        gap = left - right
        return fma(gap, gap, total)


class AbsoluteGap(NamedTuple):
    """The Manhattan distance."""

    def add(self, total: Any, left: Any, right: Any) -> Any:
        """Take in one column."""
        return total + absolute(left - right)


class LargestGap(NamedTuple):
    """The Chebyshev distance."""

    def add(self, total: Any, left: Any, right: Any) -> Any:
        """Take in one column."""
        return maximum(total, absolute(left - right))


add_column = method("add")


def empty_panels(n_rows: int, n_columns: int, dtype: DTypeLike = np.float64) -> Array:
    """Return room for `n_rows` packed rows."""
    width = strip_width(dtype)
    n_panels = -(-n_rows // width)
    return aligned_empty(n_panels * n_columns * width, dtype).reshape(n_panels, n_columns, width)


def pack(X: Array, dtype: DTypeLike = np.float64, padding: float = 0.0) -> Array:
    """Return the rows of X, in any layout, as panels; `padding` fills out the last one."""
    panels = empty_panels(len(X), X.shape[1], dtype)
    width = panels.shape[2]
    parallel_map(
        lambda rows: pack_into(panels[rows.start // width :], X[rows], padding),
        blocks(len(X), X.shape[1], multiple=width),
    )
    return panels


def in_whole_strips(*vectors: Vector) -> Matrix:
    """Return equally long vectors as rows, which zeros fill out to whole float64 strips."""
    length = len(vectors[0])
    rows = empty_panels(length, len(vectors)).reshape(len(vectors), -1)
    rows[:, :length], rows[:, length:] = vectors, 0
    return rows


def pack_into(panels: Array, X: Array, padding: float = 0.0) -> None:
    """Write the rows of X into as many of the first `panels` as they need."""
    _, n_columns, width = panels.shape
    n_full, n_left = divmod(len(X), width)
    by_row = panels.transpose(0, 2, 1)
    by_row[:n_full] = X[: n_full * width].reshape(n_full, width, n_columns)
    if n_left:
        by_row[n_full, :n_left] = X[n_full * width :]
        by_row[n_full, n_left:] = padding


@jit(inline=True)
def put_row(panels: Array, position: int, X: Array, row: int) -> None:
    """Pack one row of X at `position`, from inside a kernel."""
    panel, place = divmod(np.uint64(position), np.uint64(panels.shape[2]))
    for column in range(panels.shape[1]):
        panels[panel, column, place] = X[np.uint64(row), column]


@jit(inline=True)
def tile(term: Any, panels: Array, panel: int, rows: Array, first: int, start: Any) -> Any:
    """Return four strips: `start` plus `term` between a panel and each of ``rows[first:][:4]``.

    `rows` is a C-ordered matrix as wide as the packed one. Past its end, its last row repeats.
    """
    _, n_columns, width = panels.shape
    last = rows.shape[0] - 1
    at0 = first * n_columns
    at1 = min(first + 1, last) * n_columns
    at2 = min(first + 2, last) * n_columns
    at3 = min(first + 3, last) * n_columns
    total0 = total1 = total2 = total3 = start
    for column in range(n_columns):
        packed = load_strip(panels, (panel * n_columns + column) * width)
        total0 = add_column(term, total0, packed, spread_item(rows, at0 + column))
        total1 = add_column(term, total1, packed, spread_item(rows, at1 + column))
        total2 = add_column(term, total2, packed, spread_item(rows, at2 + column))
        total3 = add_column(term, total3, packed, spread_item(rows, at3 + column))
    return total0, total1, total2, total3


@jit(inline=True)
def strip(term: Any, panels: Array, panel: int, rows: Array, row: int, start: Any) -> Any:
    """Return one strip of `tile`, bit for bit: the panel against ``rows[row]`` alone."""
    _, n_columns, width = panels.shape
    total = start
    for column in range(n_columns):
        packed = load_strip(panels, (panel * n_columns + column) * width)
        total = add_column(term, total, packed, spread_item(rows, row * n_columns + column))
    return total


@jit(inline=True)
def between(term: Any, left: Array, left_row: Index, right: Array, right_row: Index) -> float:
    """Return `term` between two plain rows of any float dtype, as a float64 `strip` gives it."""
    total = one_lane(0.0)
    for column in range(left.shape[1]):
        ours, theirs = left[np.uint64(left_row), column], right[np.uint64(right_row), column]
        total = add_column(term, total, one_lane(ours), one_lane(theirs))
    return lane(total, 0)


@jit(helper=True)
def between_many(term: Any, left: Array, left_rows: Any, right: Matrix, right_row: int) -> Any:
    """Return `between` for each of the int64 lanes `left_rows`, in about the time of one.

    One sum in column order waits on each addition, so the rows are transposed into lanes.
    """
    n_columns, total = left.shape[1], splat(0.0)
    for first in range(0, n_columns, LANES64):
        columns = load_columns(left, left_rows, first)
        for within in range(LANES64):
            if first + within < n_columns:
                theirs = splat(right[np.uint64(right_row), np.uint64(first + within)])
                total = add_column(term, total, columns[within], theirs)
    return total


def rounding_slack(n_columns: int, dtype: DTypeLike = np.float32) -> float:
    """Bound the error of a squared distance taken in dot form, relative to ``|a|² + |b|²``.

    Here a and b are two rows, less any common origin, rounded to `dtype`. The dot form is
    ``|b|²`` plus the `Product` of a and -2b started at ``|a|²``. Overflow and underflow are
    the caller's to prevent. The proof is in docs/library/neighbors.md.
    """
    first_order = (n_columns + 8) * float(np.finfo(dtype).eps)
    return first_order / (1 - first_order) if first_order < 0.5 else np.inf
