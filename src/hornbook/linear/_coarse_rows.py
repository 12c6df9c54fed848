"""A copy of dense rows in 16-bit integers, on which a pass takes a fraction of the time.

Each column is centred, and measured in units of which no cell has over 32,767. The
copy stands in for X in the log loss's kernel, but works with differences: it is given a
step, and finds the change in the gradient. Steps and changes in residuals are rounded to
small integers too. What that leaves over is owed to the next pass, so no error builds up.
"""

from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.rows import Block
from hornbook._runtime.arrays import Array, Matrix, Vector, aligned_empty, ratio
from hornbook._runtime.jit import jit
from hornbook._runtime.ragged import load_first
from hornbook._runtime.shorts import (
    SHORTS,
    add_columns,
    add_totals,
    no_pair_sums,
    pair_sums,
    two_rows,
)
from hornbook._runtime.simd import LANES64, absolute, greatest, maximum, splat
from hornbook.linear._passes import require_finite

RUN = 128
"""The rows in a run."""
_FARTHEST = 32767.0
# Sums of 32 bits hold this many products of a cell and a factor.
_SPAN, _LARGEST_FACTOR = RUN // 2 * SHORTS, 2.0**16 / RUN


class CoarseCopy(NamedTuple):
    """Rows ``[(x - centre) / units, 1]``, padded with zeros to fours of rows and whole strips."""

    cells: Array
    centre: Vector
    units: Vector
    scatter: Vector
    """Each column's weighted sum of squares about the centre."""

    @classmethod
    def of(cls, block: Block, centred: bool) -> "CoarseCopy":
        """Return the copy, made in two passes."""
        X, _, weights, _ = block
        n_rows, width = X.shape
        anchor = X[weights.argmax()].astype(np.float64) if centred else np.zeros(width)
        sums, squares, reaches = np.zeros((3, width))
        _survey(X, weights, anchor, sums, squares, reaches)
        require_finite(squares)
        offset = sums * (centred / weights.sum())
        centre, units = anchor + offset, (reaches + np.abs(offset)) / _FARTHEST
        shape = -(-n_rows // 4) * 4, (width // SHORTS + 1) * SHORTS
        cells = aligned_empty(shape[0] * shape[1], np.int16).reshape(shape)
        cells[n_rows:] = cells[:, width:] = 0
        cells[:, width] = _FARTHEST
        _round(X, centre, ratio(1.0, units), cells)
        units = np.append(units, 1 / _FARTHEST)
        return cls(cells, centre, units, np.maximum(squares - sums * offset, 0.0))


@jit(allocates=False)
def _survey(
    X: Matrix, weights: Vector, anchor: Vector, sums: Vector, squares: Vector, reaches: Vector
) -> None:
    for row in range(len(X)):
        weight = weights[row]
        for column in range(X.shape[1]):
            cell = X[row, column] - anchor[column]
            sums[column] += weight * cell
            squares[column] += weight * cell * cell
            reach = abs(cell) if weight > 0 else 0.0
            reaches[column] = reach if reach > reaches[column] else reaches[column]


@jit(allocates=False)
def _round(X: Matrix, centre: Vector, scale: Vector, cells: Array) -> None:
    for row in range(len(X)):
        for column in range(X.shape[1]):
            cell = (X[row, column] - centre[column]) * scale[column]
            cells[row, column] = _rounded(cell, _FARTHEST)


class CoarseRows(NamedTuple):
    """The copy as an operand of `put_scores` and `add_rows`, with the state that they move.

    Its arrays have a row for each output.
    """

    cells: Array
    scores: Matrix
    residuals: Matrix
    owed_steps: Matrix
    """What rounding has left over of the steps so far."""
    owed_changes: Matrix
    """The same of the changes in the residuals."""
    steps: Array
    step_units: Vector
    factors: Array
    places: Array

    @classmethod
    def of(cls, copy: CoarseCopy, n_outputs: int) -> "CoarseRows":
        """Return the rows with scores and residuals of zero."""
        n_rows, width = copy.cells.shape
        scores, residuals, owed_changes = np.zeros((3, n_outputs, n_rows))
        steps = aligned_empty(n_outputs * width, np.int16).reshape(n_outputs, width)
        scratch = (
            steps,
            np.empty(n_outputs),
            np.zeros(RUN + 2, np.int16),
            np.zeros(RUN + 2, np.intp),
        )
        return cls(copy.cells, scores, residuals, np.zeros(steps.shape), owed_changes, *scratch)

    def write_off(self) -> None:
        """Forget what is owed, because the true gradient has taken the place of the copy's."""
        self.owed_steps[:] = self.owed_changes[:] = 0.0

    def put_scores(self, start: int, count: int, _: Matrix, __: Vector, result: Matrix) -> None:
        """Move the scores of `count` rows by `owed_steps`, and copy them out."""
        cells, scores, steps = self.cells, self.scores, self.steps
        width = cells.shape[1]
        for output in range(len(result)):
            if start == 0:
                self.step_units[output] = _pay(self.owed_steps[output], steps[output])
            unit = self.step_units[output]
            for row in range(start, start + count, 4):
                for first in range(0, width, _SPAN):
                    one = two = three = four = no_pair_sums()
                    for column in range(first, min(first + _SPAN, width), SHORTS):
                        at, place = row * width + column, output * width + column
                        one += pair_sums(cells, at, steps, place)
                        two += pair_sums(cells, at + width, steps, place)
                        three += pair_sums(cells, at + 2 * width, steps, place)
                        four += pair_sums(cells, at + 3 * width, steps, place)
                    add_totals(scores, output * len(cells) + row, unit, one, two, three, four)
            for row in range(count):
                result[output, row] = scores[output, np.uint64(start + row)]

    def add_rows(self, start: int, count: int, latest: Matrix, _: bool, sums: Matrix) -> None:
        """Add the rows, times the changes from their last residuals to the `latest`."""
        cells, residuals, factors, places = self.cells, self.residuals, self.factors, self.places
        width = cells.shape[1]
        for output in range(len(sums)):
            owed = self.owed_changes[output, start : start + count]
            for row in range(count):
                owed[row] += latest[output, row] - residuals[output, np.uint64(start + row)]
                residuals[output, np.uint64(start + row)] = latest[output, row]
            unit = _pay(owed, factors)
            # Rows far from the boundary hardly change, and wait until that adds up.
            n_moved = 0
            for row in range(count):
                factor = factors[row]
                factors[np.uint64(n_moved)] = factor
                places[np.uint64(n_moved)] = (start + row) * width
                n_moved += factor != 0
            factors[n_moved] = 0
            for column in range(0, width if n_moved else 0, SHORTS):
                part = two_rows(cells, places[0] + column, places[1] + column, factors, 0)
                for at in range(2, n_moved, 2):
                    one, other = places[np.uint64(at)], places[np.uint64(at + 1)]
                    part += two_rows(cells, one + column, other + column, factors, at)
                add_columns(sums, output * width + column, unit, part)


@jit(helper=True)
def _pay(owed: Vector, wholes: Array) -> float:
    """Move the nearest whole numbers of a unit from `owed` to `wholes`, and return the unit."""
    largest = splat(1e-300)
    for at in range(0, len(owed), LANES64):
        largest = maximum(absolute(load_first(owed, at, len(owed) - at)), largest)
    unit = greatest(largest) / _LARGEST_FACTOR
    inverse = 1 / unit
    for at in range(len(owed)):
        whole = _rounded(owed[at] * inverse, _LARGEST_FACTOR)
        wholes[at] = whole
        owed[at] -= whole * unit
    return unit


@jit(inline=True)
def _rounded(value: float, limit: float) -> Any:
    """Return the nearest integer within ±`limit`. NaN gets one too, as a bare cast would not."""
    value = value if value < limit else limit
    return np.int32(np.rint(value if value > -limit else -limit))
