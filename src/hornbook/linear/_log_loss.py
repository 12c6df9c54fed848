"""The log loss of a linear classifier, its gradient and its curvature, in one pass.

Parameters have a row for each class: the slopes, then the score at the origin. With two
classes the first is held at zero, and has no row.
"""

from enum import Enum
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.products import (
    RUN,
    add_rows,
    column_sums,
    empty_sums,
    operand,
    put_scores,
    scores,
)
from hornbook._numerics.rows import Block, RowSource
from hornbook._numerics.sparse import SparseRows
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, aligned_zeros, frozen
from hornbook._runtime.exponential import exp, log1p
from hornbook._runtime.jit import jit
from hornbook._runtime.ragged import load_first
from hornbook._runtime.simd import LANES64, fma, load, maximum, splat, store, total, where
from hornbook.linear._hessian import hessian, pair_grams, pair_nanoseconds


class Bend(Enum):
    """How much of the curvature a pass measures."""

    NONE = 0
    DIAGONAL = 1
    FULL = 2


class Point(NamedTuple):
    """The loss, without any penalty, at some parameters."""

    parameters: Matrix
    loss: float
    gradient: Matrix
    bend: Bend
    curvature: Array
    """In full: a Gram matrix for each pair of classes. The diagonal: for each class, the
    curvature-weighted sums of the columns, and of their squares."""


def n_scores(n_classes: int) -> int:
    """Return the number of rows of parameters."""
    return 1 if n_classes == 2 else n_classes


def dense_cell_nanoseconds(n_outputs: int) -> float:
    """Return the rough time that a pass without curvature spends on a dense cell."""
    return 0.12 + 0.07 * n_outputs


class LogLoss(NamedTuple):
    """The weighted log loss of some rows, whose y are class codes."""

    rows: RowSource
    n_classes: int
    origin: Vector | None
    """The point from which rows are measured; None if there is no intercept."""
    rough: bool = False
    """Whether a Hessian may leave out rows. It is then too small, so no descent ends early."""

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the parameters."""
        return n_scores(self.n_classes), self.rows.shape[1] + 1

    def at(self, parameters: Matrix, bend: Bend = Bend.NONE) -> Point:
        """Measure the loss in one pass."""
        loss, gradient, curvature = self.rows.reduce(
            _block_terms,
            _merge_terms,
            self.origin,
            parameters,
            bend,
            self.rough,
            effort=max(1.0, self.nanoseconds(bend) / max(1, self.rows.n_cells)),
            summary_size=parameters.size * (self.shape[1] if bend is Bend.FULL else 1),
        )
        if self.origin is None:
            gradient[:, -1] = 0.0
        return Point(parameters, loss, gradient, bend, curvature)

    def nanoseconds(self, bend: Bend) -> float:
        """Return the rough time of a pass on one core. Only ratios of these times matter."""
        (n_rows, width), n_cells = self.rows.shape, self.rows.n_cells
        is_sparse = n_cells < n_rows * width
        n_outputs = self.shape[0]
        per_cell = 1.0 * n_outputs if is_sparse else dense_cell_nanoseconds(n_outputs)
        time = n_cells * per_cell + 1.5 * n_rows * self.n_classes
        if bend is Bend.FULL:
            stored = n_cells / n_rows if is_sparse else None
            time += n_rows * pair_nanoseconds(self.n_classes, width, stored)
        return 3 * time if bend is Bend.DIAGONAL else time

    def hessian(self, point: Point, ridge: float = 0.0) -> Matrix:
        """Return the Hessian, with a squared penalty, at a point that was measured in full."""
        return hessian(point.curvature, self.n_classes, ridge, self.origin is not None)

    def narrowed(self, columns: Indices) -> "LogLoss":
        """Return the loss of a model that uses only the given columns."""
        origin = None if self.origin is None else self.origin[columns]
        return LogLoss(self.rows.narrowed(columns), self.n_classes, origin)

    def largest_change(self, parameters: Matrix, step: Matrix) -> float:
        """Return the most that `step` changes any row's log odds between two classes.

        Beyond a thousand, odds no longer touch the loss, and their change is taken relatively.
        """
        return self.rows.reduce(_block_change, max, self.origin, np.vstack([parameters, step]))


def class_weights(rows: RowSource, n_classes: int) -> Vector:
    """Return the total weight of each class."""
    return rows.reduce(_block_class_weights, iadd, n_classes)


def _block_class_weights(block: Block, n_classes: int) -> Vector:
    return np.bincount(block.y, block.weights, n_classes).astype(np.float64)


def _block_change(block: Block, origin: Vector | None, both: Matrix) -> float:
    found = scores(block.X, origin, both[:, :-1], both[:, -1]).reshape(2, len(both) // 2, -1)
    if len(both) > 2:
        found -= np.take_along_axis(found, block.y[None, None], axis=1)
    changes = found[1] / np.maximum(np.abs(found[0]) / 1000, 1.0)
    spans = np.ptp(changes, axis=0) if len(changes) > 1 else np.abs(changes[0])
    return float(spans.max(where=block.weights > 0, initial=0.0))


class Work(NamedTuple):
    """What the kernel fills. Each row has room for a last, partly used register."""

    run: Matrix
    """Each class's scores, and then its weighted residuals, for one run of rows."""
    chances: Matrix
    """The probabilities, unless it is empty."""
    sums: Matrix
    residual_sums: Matrix

    @classmethod
    def of(cls, n_classes: int, run: int, n_chances: int, sums: Array) -> "Work":
        """Return room for runs of `run` rows, and for the probabilities of `n_chances` rows."""
        chances = np.empty((n_classes if n_chances else 0, n_chances + LANES64))
        return cls(aligned_zeros(n_classes, run), chances, sums, np.zeros((n_classes, LANES64)))


def _block_terms(
    block: Block, origin: Vector | None, parameters: Matrix, bend: Bend, rough: bool
) -> tuple[float, Matrix, Array]:
    X, codes, weights, _ = block
    (n_rows, width), n_outputs = X.shape, len(parameters)
    # What sparse rows need in cache is one class's slopes, so they go in a single run.
    run = n_rows + LANES64 if isinstance(X, SparseRows) else RUN
    n_chances = 0 if bend is Bend.NONE else n_rows
    work = Work.of(max(2, n_outputs), run, n_chances, empty_sums(n_outputs, width))
    loss = _add_terms(operand(X, origin), frozen(parameters), codes, weights, work)
    gradient = work.sums[:, : width + 1]
    gradient[:, -1] = work.residual_sums[-n_outputs:].sum(axis=1)

    chances, curvature = work.chances[:, :n_rows], np.empty(0)
    if bend is Bend.DIAGONAL:
        bends = chances[-n_outputs:] * (chances[:1] if n_outputs == 1 else 1 - chances) * weights
        curvature = np.stack([column_sums(X, origin, bends, squared) for squared in (False, True)])
    elif bend is Bend.FULL:
        curvature = pair_grams(X, origin, chances, weights, rough)
    return loss, gradient, curvature


def _merge_terms(
    left: tuple[float, Matrix, Array], right: tuple[float, Matrix, Array]
) -> tuple[float, Matrix, Array]:
    return left[0] + right[0], iadd(left[1], right[1]), iadd(left[2], right[2])


@jit(inline=True)
def add_terms(X: Any, parameters: Array, codes: Array, weights: Vector, work: Work) -> float:
    """Add the rows' gradients and return their loss, reading each run from memory once."""
    outputs = work.run[len(work.run) - len(parameters) :]
    loss = splat(0.0)
    for start in range(0, len(codes), outputs.shape[1]):
        count = min(outputs.shape[1], len(codes) - start)
        put_scores(X, start, count, parameters, parameters[:, -1], outputs)
        for at in range(0, count, LANES64):
            own = load_first(codes, start + at, count - at)
            weight = load_first(weights, start + at, count - at)
            loss = fma(weight, _softmax(len(parameters), own, weight, work, at, start + at), loss)
        add_rows(X, start, count, outputs, False, work.sums)
    return total(loss)


_add_terms = jit(allocates=False)(add_terms)


@jit(inline=True)
def _softmax(n_outputs: int, own: Any, weight: Any, work: Work, at: int, row: int) -> Any:
    """Turn a register of rows' scores into residuals, and return their losses.

    The other classes are summed apart from the row's own, so that a loss or a residual near
    zero keeps its digits.
    """
    run, chances, _, residual_sums = work
    n_classes, length = run.shape
    zero = below = others = own_power = splat(0.0)
    top = splat(-np.inf)
    if n_outputs < n_classes:
        store(run, at, zero)
    for label in range(n_classes):
        top = maximum(top, load(run, label * length + at))
    for label in range(n_classes):
        is_own = own == splat(np.float64(label))
        lowered = load(run, label * length + at) - top
        power = exp(lowered)
        store(run, label * length + at, power)
        below, own_power = where(is_own, zero - lowered, below), where(is_own, power, own_power)
        others += where(is_own, zero, power)
    share = splat(1.0) / (others + own_power)
    for label in range(n_classes):
        chance = load(run, label * length + at) * share
        residual = weight * where(own == splat(np.float64(label)), zero - others * share, chance)
        store(run, label * length + at, residual)
        store(residual_sums, label * LANES64, load(residual_sums, label * LANES64) + residual)
        if len(chances):
            store(chances, label * chances.shape[1] + row, chance)
    return below + log1p(others + (own_power - splat(1.0)))
