"""The linear solver for small problems: the dual, exactly, by an active set method.

The members are rows on the edge of the margin; every other coefficient stands still, as a rule
at a bound. A row that wants to leave its bound does so, while the members' coefficients change to
keep them on the edge. The step ends when that row reaches the edge and joins them, or when a
coefficient meets a bound. There are a few steps for each support vector, at about O(p²)
each, and unlike SMO's their number hardly depends on the columns' scales.

A *move* is a change of w beside the change of the members' coefficients that brings it about.
The moves open to the members alone are kept as a basis whose w parts are orthonormal. A step's
direction is then the entering row's own move, less its projection on that basis.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.kernel_sum import padded
from hornbook._runtime.arrays import Indices, Matrix, Vector, aligned_empty
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import (
    LANES64,
    absolute,
    bits,
    fma,
    greatest,
    load,
    maximum,
    splat,
    store,
    total,
    where,
)
from hornbook._runtime.strips import STRIP64, full_like, load_strip, spread, spread_item
from hornbook._runtime.threads import blocks, parallel_map
from hornbook.svm.pairs import Batch, Results, note, problem_in
from hornbook.svm.problem import Problem, assess
from hornbook.svm.smo import winner

# On more cells than this, the interior point method's few dear steps take less time.
_MOST_CELLS = 32_000
_WINDOW = 256
_STEPS_PER_ROW = 20.0
VIOLATION = 1e-9
_EITHER_WAY = 2.0


class _Room(NamedTuple):
    """Scratch space. The rows are padded to whole strips, with ways of 0."""

    columns: Matrix
    signs: Vector
    scores: Vector
    ways: Vector
    """The way in which a row can leave its bound: ±1, `_EITHER_WAY`, or 0 for a member."""
    members: Indices
    moves: Matrix
    """The basis, then the step's direction. The last row holds w itself."""
    split: int
    """Where a move's coefficients start."""


def suits(n_rows: int, n_columns: int) -> bool:
    """Say whether a problem is small enough."""
    return n_rows * (n_columns + 3) <= _MOST_CELLS


def solve(X: Matrix, cost: float, gap: float, results: Results, weights: Matrix) -> None:
    """Enter every pair in `results`, and its w in `weights`."""
    n_rows, n_columns, numbers = results.pairs.most_rows, X.shape[1], results.above(gap)

    def solve_some(part: slice) -> None:
        batch = results.batch(numbers[part], cost)
        found = np.zeros((len(batch.rows), n_columns))
        improver(X, n_rows, gap)(batch, found)
        results.enter_batch(numbers[part], batch)
        weights[numbers[part]] = found

    parallel_map(solve_some, blocks(len(numbers), 10 * n_rows * (n_columns + 3)))


def improver(X: Matrix, most_rows: int, gap: float) -> Callable[[Batch, Matrix], None]:
    """Return a function that takes a batch's coefficients, and their w, to the optimum in place."""
    n_columns, length = X.shape[1], padded(most_rows, np.float64)
    split, most_members = n_columns + -n_columns % LANES64, min(most_rows, n_columns + 2)
    shape = most_members + 1, split + most_members + -most_members % LANES64
    lines = aligned_empty((n_columns + 3) * length, np.float64).reshape(-1, length)
    moves = aligned_empty(shape[0] * shape[1], np.float64).reshape(shape)
    members = np.empty(most_members, np.intp)
    room = _Room(lines[3:], lines[0], lines[1], lines[2], members, moves, split)
    return partial(_solve_batch, X, room, min(VIOLATION, gap / 100), _STEPS_PER_ROW)


@jit(allocates=False)
def _solve_batch(
    X: Matrix, room: _Room, violation: float, steps_per_row: float, batch: Batch, weights: Matrix
) -> None:
    ways, members, moves, split = room.ways, room.members, room.moves, room.split
    # With a literal 0, Numba would compile each helper once more for it.
    zero: Any = np.intp(0)
    for index in range(len(batch.sizes)):
        problem, alphas = problem_in(batch, index), batch.coefficients[index]
        rows, signs, _, has_bias = problem
        _load(room, X, problem, alphas, weights[index])
        n_steps = n_moves = entering = zero
        # A row goes on entering while it only drives members out.
        is_entering, way, slope, enough = False, 0.0, 0.0, violation
        while True:
            if not is_entering:
                # The last search must see all rows, since the proof needs their scores.
                is_spent = n_steps > steps_per_row * len(rows)
                entering, way, slope = _eager_row(
                    room, problem, entering, np.inf if is_spent else enough
                )
                if is_spent or not slope > violation:
                    break
                enough = max(violation, slope / 2)
            # A bias fixes the coefficients' sum, so it takes one member more than there are moves.
            last, n_steps = n_moves + has_bias, n_steps + 1
            members[last] = entering
            for column in range(X.shape[1], moves.shape[1]):
                moves[n_moves, column] = 0
            for column in range(X.shape[1]):
                anchor = X[rows[members[0]], column] if has_bias else 0.0
                moves[n_moves, column] = way * (X[rows[entering], column] - anchor)
            moves[n_moves, split] = -way * has_bias
            moves[n_moves, split + last] = way
            curvature = _project(moves, n_moves, split)
            step = slope / curvature if (n_moves < X.shape[1]) & (curvature > 0) else np.inf
            step, leaving = _advance(room, problem, alphas, n_moves, step)
            slope, is_entering = max(slope - step * curvature, 0.0), False

            if not step < np.inf:  # Overflow has spoilt w, and the gap will say so.
                break
            if leaving < 0:
                _combine(moves, n_moves, 1 / np.sqrt(curvature), n_moves, 0.0)
                ways[entering], n_moves = 0, n_moves + 1
                continue
            row = members[leaving]
            ways[row] = -signs[row] if alphas[row] > 0 else signs[row]
            if leaving < last and n_moves == 0:
                members[0], ways[entering] = entering, 0
            elif leaving < last:
                _exclude(moves, n_moves, split + leaving, split + last - 1)
                members[leaving], n_moves, is_entering = members[last - 1], n_moves - 1, True
        _certify(room, problem, alphas, weights[index], batch.summaries[index], n_steps)


@jit(inline=True)
def _load(room: _Room, X: Matrix, problem: Problem, alphas: Vector, weights: Vector) -> None:
    """Take in a problem and its start, and turn β into α."""
    rows, signs, costs, _ = problem
    for row in range((len(rows) + STRIP64 - 1) & -STRIP64):
        room.ways[row] = room.signs[row] = 0
        for column in range(X.shape[1]):
            room.columns[column, row] = X[rows[min(row, len(rows) - 1)], column]
    for row in range(len(rows)):
        alpha, sign = abs(alphas[row]), signs[row]
        room.ways[row] = sign if alpha == 0 else -sign if alpha >= costs[row] else _EITHER_WAY
        alphas[row], room.signs[row] = min(alpha, costs[row]), sign
    for column in range(room.moves.shape[1]):
        room.moves[-1, column] = weights[column] if column < len(weights) else 0.0
    room.members[0] = 0
    room.ways[0] *= not problem.has_bias


@jit(inline=True)
def _certify(
    room: _Room, problem: Problem, alphas: Vector, weights: Vector, summary: Vector, n_steps: int
) -> None:
    """Turn α into β and note the verdict. Rounding parts w from Σ β x, so each has its norm."""
    size, norm, dual_norm = len(problem.rows), 0.0, 0.0
    for column in range(len(weights)):
        combination = 0.0
        for row in range(size):
            combination += alphas[row] * room.signs[row] * room.columns[column, row]
        dual_norm += combination * combination
        norm += room.moves[-1, column] * room.moves[-1, column]
    verdict = assess(problem, alphas, room.scores[:size], norm, dual_norm)
    for row in range(size):
        alphas[row] *= verdict.factor * room.signs[row]
    for column in range(len(weights)):
        weights[column] = verdict.factor * room.moves[-1, column]
    note(summary, verdict, verdict.gap, n_steps)


@jit(inline=True)
def _eager_row(
    room: _Room, problem: Problem, previous: int, enough: float
) -> tuple[int, float, float]:
    """Return a row, the way in which it makes the dual rise, and the slope. Renew the scores seen.

    The search goes round from the `previous` row, until it has seen `_WINDOW` rows and a slope
    above `enough`, or else all rows.
    """
    columns, signs, scores, ways, members, moves, _ = room
    length, weights = len(problem.rows), (len(moves) - 1) * moves.shape[1]
    bias = signs[members[0]]
    for column in range(len(columns)):
        bias -= columns[column, members[0]] * moves[-1, column]
    bias = bias if problem.has_bias else 0.0
    biases, at = spread(bias), (previous & -STRIP64) + STRIP64
    best = offsets = zeros = spread(0.0)
    for seen in range(0, length, STRIP64):
        if seen >= _WINDOW and bits(best > spread(enough)):
            break
        at, sums = at if at < length else 0, zeros
        for column in range(len(columns)):
            cells = load_strip(columns, column * len(scores) + at)
            sums = fma(cells, spread_item(moves, weights + column), sums)
        store(scores, at, sums)
        residuals = load_strip(signs, at) - sums - biases
        open_ways = load_strip(ways, at)
        slopes = where(open_ways == spread(_EITHER_WAY), absolute(residuals), open_ways * residuals)
        offsets = where(slopes > best, full_like(best, at), offsets)
        best, at = maximum(slopes, best), at + STRIP64
    row = winner(best, offsets)
    return row, np.copysign(1.0, signs[row] - scores[row] - bias), greatest(best)


@jit(inline=True)
def _advance(
    room: _Room, problem: Problem, alphas: Vector, move: int, step: float
) -> tuple[float, int]:
    """Follow a move for `step`, or to a bound. Return how far, and the member that met it or -1."""
    _, signs, costs, has_bias = problem
    rates, leaving, excess = room.moves[move, room.split :], -1, 0.0
    for slot in range(move + has_bias, -1, -1):
        # The first member takes up the rounding, so that the coefficients stay balanced.
        rates[slot] = -excess if has_bias & (slot == 0) else rates[slot]
        row, excess = room.members[slot], excess + rates[slot]
        left = costs[row] - alphas[row] if signs[row] * rates[slot] > 0 else alphas[row]
        if left < step * abs(rates[slot]):
            step, leaving = left / abs(rates[slot]), slot
    for slot in range(move + has_bias + 1):
        row = room.members[slot]
        change = step * signs[row] * rates[slot]
        # A coefficient that meets its bound must land on it exactly.
        alpha = alphas[row] + change if alphas[row] + change > 1e-13 * abs(change) else 0.0
        alphas[row] = alpha if alpha < costs[row] * (1 - 1e-14) else costs[row]
    _combine(room.moves, len(room.moves) - 1, 1.0, move, step)
    return step, leaving


@jit(inline=True)
def _combine(moves: Matrix, move: int, kept: float, other: int, added: float) -> None:
    """Replace a move by `kept` times itself plus `added` times another."""
    width = moves.shape[1]
    for at in range(0, width, LANES64):
        own, theirs = load(moves, move * width + at), load(moves, other * width + at)
        store(moves, move * width + at, fma(splat(added), theirs, splat(kept) * own))


@jit(inline=True)
def _project(moves: Matrix, move: int, split: int) -> float:
    """Make a move's w part orthogonal to those before it, and return its squared length."""
    width, product = moves.shape[1], 0.0
    # The rounding of one pass, in a column of large values, would push members off the edge.
    for _ in range(2):
        for other in range(move + 1):
            sums = splat(0.0)
            for at in range(0, split, LANES64):
                sums = fma(load(moves, move * width + at), load(moves, other * width + at), sums)
            product = total(sums)
            if other < move:
                _combine(moves, move, 1.0, other, -product)
    return product


@jit(inline=True)
def _exclude(moves: Matrix, n_moves: int, column: int, last_column: int) -> None:
    """Reflect the basis so that only its last move uses a column, and fill that from the last."""
    final, spare, squares = n_moves - 1, n_moves, 0.0
    for move in range(n_moves):
        squares += moves[move, column] * moves[move, column]
    length = np.copysign(np.sqrt(squares), moves[final, column])
    scale = 1 / (squares + length * moves[final, column])
    _combine(moves, spare, 0.0, final, length)
    for move in range(n_moves):
        _combine(moves, spare, 1.0, move, moves[move, column])
    for move in range(final):
        _combine(moves, move, 1.0, spare, -scale * moves[move, column])
        moves[move, column] = moves[move, last_column]
        moves[move, last_column] = 0
