"""The linear solver for sparse data with many columns: one coefficient at a time.

With w kept equal to Σ βᵢ xᵢ, the best βᵢ given the others takes one dot product, so a sweep
costs one pass over the values stored. Rows that rest firmly on a bound are skipped until
the next check on all rows.

One coefficient cannot move alone and keep Σ βᵢ = 0, so that constraint is enforced by an
augmented Lagrangian, whose multiplier is the bias. The bias therefore stays unpenalised.
"""

from typing import NamedTuple

import numpy as np

from hornbook._numerics.products import shifted
from hornbook._numerics.sparse import SparseRows, sparse_rows
from hornbook._runtime.arrays import Array, Indices, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.prefetch import CACHE_LINE_BYTES, prefetch
from hornbook._runtime.threads import checkpoint
from hornbook.svm.design import Design, refuse_overflow
from hornbook.svm.problem import Problem, Solution, Stopping

_MOST_SWEEPS = 1000
_SWEEPS_BETWEEN_CHECKS = 50
_VALUES_AT_ONCE = 1 << 22
# The augmented Lagrangian's penalty, as a fraction of a row's squared length.
_PENALTY = 0.03

_BIAS, _SQUARED_NORM, _SLACK, _VIOLATION = range(4)


class _State(NamedTuple):
    bounds: Vector
    """Each row's cost times its sign."""
    coefficients: Vector
    weights: Vector
    totals: Vector
    """The bias and ‖w‖²; then, as met in this sweep, the gap and the greatest violation."""
    penalty: float


def solve(design: Design, problem: Problem, stopping: Stopping, seed: int) -> Solution:
    """Return the model whose scores are measured from the design's origin."""
    X, n_rows = shifted(sparse_rows(design.X), design.origin), design.n_rows
    with np.errstate(over="ignore"):
        squared_length = float(X.values @ X.values) / n_rows or 1.0
    refuse_overflow(squared_length)
    costs = 1e12 / squared_length if problem.is_hard else problem.costs
    penalty = _PENALTY * squared_length if problem.has_bias else 0.0
    coefficients, totals = np.zeros(n_rows), np.zeros(4)
    state = _State(problem.signs * costs, coefficients, np.zeros(X.shape[1]), totals, penalty)

    random = np.random.default_rng(seed)
    rows_at_once = max(1, _VALUES_AT_ONCE * n_rows // (len(X.values) + n_rows))
    active, threshold = np.arange(n_rows), stopping.gap
    most_sweeps = stopping.max_steps or _MOST_SWEEPS
    for n_sweeps in range(1, most_sweeps + 1):
        random.shuffle(active)
        totals[[_SLACK, _VIOLATION]] = 0
        pressures = np.empty(len(active))
        for first in range(0, len(active), rows_at_once):
            checkpoint()
            _sweep(X, state, active[first : first + rows_at_once], pressures[first:])
        totals[_BIAS] += penalty * coefficients.sum()
        active = active[pressures <= totals[_VIOLATION]]

        dual = problem.signs @ coefficients - totals[_SQUARED_NORM] / 2
        seems_done = totals[_SLACK] <= threshold * dual
        if seems_done or n_sweeps == most_sweeps or n_sweeps % _SWEEPS_BETWEEN_CHECKS == 0:
            found = design.certified(problem, coefficients.copy(), n_sweeps)
            if found.gap <= stopping.gap:
                break
            if seems_done:
                threshold *= max(0.1, 0.8 * stopping.gap / found.gap)
            active = np.arange(n_rows)
    return found


@jit(allocates=False)
def _sweep(X: SparseRows, state: _State, rows: Indices, pressures: Vector) -> None:
    """Improve each row in turn, and note how hard each is pressed against a bound."""
    values, columns, starts, _ = X
    bounds, coefficients, weights, totals, penalty = state
    for place in range(len(rows)):
        _look_ahead(X, state, rows, place)
        row = rows[place]
        score = squared_length = 0.0
        for at in range(starts[row], starts[row + 1]):
            score += values[at] * weights[columns[at]]
            squared_length += values[at] * values[at]
        sign, cost = np.sign(bounds[row]), abs(bounds[row])
        shortfall, size = 1 - sign * (score + totals[_BIAS]), abs(coefficients[row])
        resized = min(max(size + shortfall / (squared_length + penalty + 1e-300), 0.0), cost)
        pressures[place] = abs(shortfall) if resized == size else 0.0
        if resized != size:
            change = sign * (resized - size)
            coefficients[row] = sign * resized
            for at in range(starts[row], starts[row + 1]):
                weights[columns[at]] += change * values[at]
            totals[_BIAS] += penalty * change
            totals[_SQUARED_NORM] += change * (2 * score + change * squared_length)
            totals[_SLACK] += cost * max(shortfall, 0.0) - size * shortfall
            totals[_VIOLATION] = max(totals[_VIOLATION], abs(shortfall))


@jit(inline=True)
def _look_ahead(X: SparseRows, state: _State, rows: Indices, place: int) -> None:
    """Fetch the coming rows in three stages, as each tells where the next one's data lies."""
    last = len(rows) - 1
    far, near, following = (
        rows[min(place + 8, last)],
        rows[min(place + 3, last)],
        rows[min(place + 1, last)],
    )
    prefetch(X.starts, far)
    prefetch(state.bounds, far)
    prefetch(state.coefficients, far)
    _prefetch_row(X.values, X.starts, near)
    _prefetch_row(X.columns, X.starts, near)
    for at in range(X.starts[following], X.starts[following + 1]):
        prefetch(state.weights, X.columns[at])


@jit(inline=True)
def _prefetch_row(array: Array, starts: Array, row: int) -> None:
    line = CACHE_LINE_BYTES // array.itemsize
    for at in range(np.intp(starts[row]), np.intp(starts[row + 1]) + line, line):
        prefetch(array, at)
