"""The linear solver for sparse data with many columns: ascent one coefficient at a time.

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
from hornbook._runtime.arrays import Indices, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.threads import checkpoint
from hornbook.svm.design import Design
from hornbook.svm.problem import Problem, Solution, Stopping

_MOST_SWEEPS = 1000
_ROWS_AT_ONCE = 1 << 15
_STIFF = 0.1


class _State(NamedTuple):
    signs: Vector
    costs: Vector
    coefficients: Vector
    weights: Vector
    residuals: Vector
    """Each row's y − f(x) − b when it was last visited."""
    stiffness: float
    """The augmented Lagrangian's penalty on Σ βᵢ; zero without a bias."""


def solve(
    design: Design, problem: Problem, stopping: Stopping, random: np.random.Generator
) -> Solution:
    """Return the model whose scores are measured from the design's origin."""
    X = shifted(sparse_rows(design.X), design.origin)
    n_rows = design.n_rows
    mean_square = float(X.values @ X.values) / n_rows
    stiffness = _STIFF * (mean_square or 1.0) if problem.has_bias else 0.0
    costs = np.full(n_rows, 1e12 / (mean_square or 1.0)) if problem.is_hard else problem.costs
    signs, coefficients, weights = problem.signs, np.zeros(n_rows), np.zeros(design.n_columns)
    state = _State(signs, costs, coefficients, weights, signs.copy(), stiffness)
    active = np.arange(n_rows)
    bias, threshold = 0.0, stopping.gap
    most_sweeps = stopping.max_steps or _MOST_SWEEPS
    for n_sweeps in range(1, most_sweeps + 1):
        random.shuffle(active)
        slack = violation = 0.0
        for first in range(0, len(active), _ROWS_AT_ONCE):
            checkpoint()
            bias, more, worst = _sweep(X, state, active[first : first + _ROWS_AT_ONCE], bias)
            slack, violation = slack + more, max(violation, worst)
        bias += stiffness * coefficients.sum()
        squared_norm = float(weights @ weights)
        dual = signs @ coefficients - squared_norm / 2
        if slack <= threshold * dual or n_sweeps == most_sweeps or n_sweeps % 50 == 0:
            found = design.certified(problem, coefficients.copy(), n_sweeps)
            if found.gap <= stopping.gap:
                break
            threshold = min(threshold, slack / dual * max(0.1, 0.8 * stopping.gap / found.gap))
            state.residuals[:] = signs - found.scores - bias
            active = np.arange(n_rows)
        active = active[_restless(state, active, violation)]
    return found


def _restless(state: _State, rows: Indices, violation: float) -> Indices:
    """Say which rows are not pressed against a bound harder than any other row is pulled."""
    pull = state.signs[rows] * state.residuals[rows]
    size = np.abs(state.coefficients[rows])
    return np.where(pull < 0, size > 0, size < state.costs[rows]) | (np.abs(pull) <= violation)


@jit(sums=True, allocates=False)
def _sweep(X: SparseRows, state: _State, rows: Indices, bias: float) -> tuple[float, float, float]:
    """Improve each row in turn. Return the bias, the gap as met, and the greatest violation."""
    values, columns, starts, _ = X
    signs, costs, coefficients, weights, residuals, stiffness = state
    slack = violation = 0.0
    for row in rows:
        score, curvature = bias, stiffness + 1e-300
        for at in range(starts[row], starts[row + 1]):
            score += values[at] * weights[columns[at]]
            curvature += values[at] * values[at]
        residuals[row] = signs[row] - score
        pull, size = signs[row] * residuals[row], abs(coefficients[row])
        resized = min(max(size + pull / curvature, 0.0), costs[row])
        if resized != size:
            slack += costs[row] * max(pull, 0.0) - size * pull
            violation = max(violation, abs(pull))
            change = signs[row] * (resized - size)
            coefficients[row] = signs[row] * resized
            bias += stiffness * change
            for at in range(starts[row], starts[row + 1]):
                weights[columns[at]] += change * values[at]
    return bias, slack, violation
