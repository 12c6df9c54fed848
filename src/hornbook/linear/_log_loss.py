"""The log loss of a linear classifier, its gradient and its curvature, in one pass.

Parameters have a row for each class: the slopes, then the score at the origin. With two
classes the first is held at zero, and has no row.

The Hessian is a sum over pairs of classes a, b of Gram matrices weighted by pₐ·p_b. Every
term is positive, so nothing cancels when a probability nears 1. It costs O(n p²) a pair.
"""

from enum import Enum
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.gram import grams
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
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, frozen
from hornbook._runtime.exponential import exp
from hornbook._runtime.jit import jit
from hornbook._runtime.ragged import load_first
from hornbook._runtime.simd import LANES64, fma, load, maximum, splat, store, total, where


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
    """In full: for each pair of classes, the lower triangle of a Gram matrix. The diagonal:
    for each class, the curvature-weighted sums of the columns, and of their squares."""


class LogLoss(NamedTuple):
    """The weighted log loss of some rows, whose y are class codes."""

    rows: RowSource
    n_classes: int
    origin: Vector | None
    """The point from which rows are measured; None if there is no intercept."""

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the parameters."""
        return (1 if self.n_classes == 2 else self.n_classes), self.rows.shape[1] + 1

    def at(self, parameters: Matrix, bend: Bend = Bend.NONE) -> Point:
        """Measure the loss in one pass."""
        loss, gradient, curvature = self.rows.reduce(
            _block_terms,
            _add_terms,
            self.origin,
            parameters,
            bend,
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
        n_outputs, n_pairs = self.shape[0], self.n_classes * (self.n_classes - 1) // 2
        per_cell = 2.0 * n_outputs if is_sparse else 0.25 + 0.1 * n_outputs
        time = n_cells * per_cell + 4.0 * n_rows * self.n_classes
        if bend is Bend.FULL:
            per_row = (n_cells / n_rows + 2) ** 2 / 2 if is_sparse else (width + 14) ** 2 / 100
            time += n_pairs * n_rows * per_row
        return 3 * time if bend is Bend.DIAGONAL else time

    def narrowed(self, columns: Indices) -> "LogLoss":
        """Return the loss of a model that uses only the given columns."""
        origin = None if self.origin is None else self.origin[columns]
        return LogLoss(self.rows.narrowed(columns), self.n_classes, origin)

    def largest_change(self, step: Matrix) -> float:
        """Return the most that `step` changes any row's log odds between two classes."""
        return self.rows.reduce(_block_change, max, self.origin, step)


def class_weights(rows: RowSource, n_classes: int) -> Vector:
    """Return the total weight of each class."""
    return rows.reduce(_block_class_weights, iadd, n_classes)


def _block_class_weights(block: Block, n_classes: int) -> Vector:
    return np.bincount(block.y, block.weights, n_classes).astype(np.float64)


def below_the_top(class_scores: Matrix) -> Matrix:
    """Return each class's score less the row's highest, so that none overflows `exp`."""
    if len(class_scores) > 1:
        return np.subtract(class_scores, class_scores.max(axis=0), out=class_scores)
    both = np.empty((2, class_scores.shape[1]))
    np.minimum(class_scores[0], 0.0, out=both[1])
    np.subtract(both[1], class_scores[0], out=both[0])
    return both


def _block_change(block: Block, origin: Vector | None, step: Matrix) -> float:
    changes = below_the_top(scores(block.X, origin, step[:, :-1], step[:, -1]))
    return -float(changes.min(where=block.weights > 0, initial=0.0))


class _Work(NamedTuple):
    """What the kernel fills. Each row has room for a last, partly used register."""

    run: Matrix
    """Each class's scores, and then its weighted residuals, for one run of rows."""
    excess: Vector
    chances: Matrix
    """The probabilities, unless it is empty."""
    sums: Matrix
    residual_sums: Matrix


def _block_terms(
    block: Block, origin: Vector | None, parameters: Matrix, bend: Bend
) -> tuple[float, Matrix, Array]:
    X, codes, weights, _ = block
    (n_rows, width), n_outputs = X.shape, len(parameters)
    n_classes, padded = max(2, n_outputs), n_rows + LANES64
    # What sparse rows need in cache is one class's slopes, so they go in a single run.
    run = padded if isinstance(X, SparseRows) else RUN
    work = _Work(
        np.zeros((n_classes, run)),
        np.empty(padded),
        np.empty((0 if bend is Bend.NONE else n_classes, padded)),
        empty_sums(n_outputs, width),
        np.zeros((n_classes, LANES64)),
    )
    shortfall = _add_rows(operand(X, origin), frozen(parameters), codes, weights, work)
    loss = shortfall + float(np.log1p(work.excess[:n_rows]) @ weights)
    gradient = work.sums[:, : width + 1]
    gradient[:, -1] = work.residual_sums[-n_outputs:].sum(axis=1)

    chances, curvature = work.chances[:, :n_rows], np.empty(0)
    if bend is Bend.DIAGONAL:
        bends = chances[-n_outputs:] * (chances[:1] if n_outputs == 1 else 1 - chances) * weights
        curvature = np.stack([column_sums(X, origin, bends, squared) for squared in (False, True)])
    elif bend is Bend.FULL:
        np.sqrt(chances, out=chances)
        curvature = _pair_grams(block, origin, work.chances)
    return loss, gradient, curvature


def _pair_grams(block: Block, origin: Vector | None, roots: Matrix) -> Array:
    """Return the packed Gram matrices of the pairs (0, 1), (0, 2), ... (1, 2), and so on."""
    n_classes, width = len(roots), block.X.shape[1] + 1
    row_roots = np.sqrt(block.weights)
    lower = np.tri(width, dtype=np.bool_)
    result = np.empty((n_classes * (n_classes - 1) // 2, width * (width + 1) // 2))
    done = 0
    for first in range(n_classes - 1):
        common = roots[first, : len(row_roots)] * row_roots
        pairs = grams(block.X, origin, roots[first + 1 :], common=common)
        result[done : done + len(pairs)] = pairs[:, lower] if len(pairs) > 1 else pairs[0][lower]
        done += len(pairs)
    return result


def _add_terms(
    left: tuple[float, Matrix, Array], right: tuple[float, Matrix, Array]
) -> tuple[float, Matrix, Array]:
    return left[0] + right[0], iadd(left[1], right[1]), iadd(left[2], right[2])


@jit(allocates=False)
def _add_rows(X: Any, parameters: Matrix, codes: Array, weights: Vector, work: _Work) -> float:
    """Add the rows' gradients, a run at a time, so that each is read from memory once.

    A row's loss is log1p of its excess, plus how far its own class's score lies below the
    top one. Return the weighted sum of the latter.
    """
    outputs = work.run[len(work.run) - len(parameters) :]
    shortfall = splat(0.0)
    for start in range(0, len(codes), outputs.shape[1]):
        count = min(outputs.shape[1], len(codes) - start)
        put_scores(X, start, count, parameters, outputs)
        for at in range(0, count, LANES64):
            own = load_first(codes, start + at, count - at)
            weight = load_first(weights, start + at, count - at)
            below = _softmax(parameters, own, weight, work, at, start + at)
            shortfall = fma(weight, below, shortfall)
        add_rows(X, start, count, outputs, False, work.sums)
    return total(shortfall)


@jit(inline=True)
def _softmax(parameters: Matrix, own: Any, weight: Any, work: _Work, at: int, row: int) -> Any:
    """Turn a register of rows' scores into residuals; return how far `own` is below the top.

    The other classes are summed apart from the row's own, so that a loss or a residual near
    zero keeps its digits.
    """
    run, excess, chances, _, residual_sums = work
    n_classes, length = run.shape
    n_fixed = n_classes - len(parameters)
    zero = below = others = own_power = splat(0.0)
    top = splat(-np.inf)
    for label in range(n_classes):
        score = zero
        if label >= n_fixed:
            score = load(run, label * length + at) + splat(parameters[label - n_fixed, -1])
        store(run, label * length + at, score)
        top = maximum(top, score)
    for label in range(n_classes):
        is_own = own == splat(np.float64(label))
        lowered = load(run, label * length + at) - top
        power = exp(lowered)
        store(run, label * length + at, power)
        below, own_power = where(is_own, zero - lowered, below), where(is_own, power, own_power)
        others += where(is_own, zero, power)
    store(excess, row, others + (own_power - splat(1.0)))
    share = splat(1.0) / (others + own_power)
    for label in range(n_classes):
        chance = load(run, label * length + at) * share
        residual = weight * where(own == splat(np.float64(label)), zero - others * share, chance)
        store(run, label * length + at, residual)
        store(residual_sums, label * LANES64, load(residual_sums, label * LANES64) + residual)
        if len(chances):
            store(chances, label * chances.shape[1] + row, chance)
    return below
