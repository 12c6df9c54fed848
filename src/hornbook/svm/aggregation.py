"""The linear solver for many rows of few columns: the active set method on means of rows.

While a group of rows of one class lies on one side of the margin's edge, their loss is exactly
that of their mean at their total cost. So the groups start as the two classes, and each round
solves for the means and then splits the groups that the edge cuts. Once it cuts none, the model
is the optimum for the rows too. Both parts of a group keep its share of their cost, so a round
starts from the last one's answer.

A round takes one pass over the rows, and there are about log₂ n of them. The groups stay few
only if the columns are: 20,000 rows end in some 100 groups for 2 columns, and 1,700 for 10.
"""

from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.ragged import load_first
from hornbook._runtime.simd import LANES64, bits, lowest_bit, splat
from hornbook._runtime.threads import checkpoint
from hornbook.svm import active_set
from hornbook.svm.pairs import INTERCEPT, STEPS, Batch
from hornbook.svm.problem import Problem, Solution, balanced, certified

_MOST_ROUNDS = 100
# Rows whose flags share an integer, clear of its sign bit.
_RUN = 56
# Past these, the groups are so many or the passes so long that screening takes less time.
_MOST_COLUMNS, _MOST_WORK = 16, 5_000_000


class _Rows(NamedTuple):
    columns: Matrix
    signs: Vector
    costs: Vector
    scores: Vector
    ways: Vector
    """A row's sign if it was last seen outside the margin, and else the opposite."""
    groups: Indices
    crossers: Indices


class _Groups(NamedTuple):
    batch: Batch
    means: Matrix
    sums: Matrix
    """Of each group's rows, times their costs."""
    sizes: Indices
    n_crossers: Indices
    offspring: Indices


def suits(n_rows: int, n_columns: int) -> bool:
    """Say whether a problem is narrow and short enough."""
    return n_columns <= _MOST_COLUMNS and n_rows * (n_columns + 3) ** 2 <= _MOST_WORK


# Values that overflow leave the gap open.
@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def solve(X: Array, origin: Vector | None, problem: Problem, gap: float) -> Solution:
    """Return the model whose scores are measured from the origin. The costs are finite."""
    n_rows, n_columns = X.shape
    columns = np.subtract(X.T, 0.0 if origin is None else origin[:, None], order="C", dtype=float)
    classes, scores = (problem.signs > 0).astype(np.intp), np.empty(n_rows)
    rows = _Rows(
        columns, problem.signs, problem.costs, scores, -problem.signs, classes, classes.copy()
    )
    batch = Batch.of_one(n_rows, problem.has_bias)
    groups = _Groups(batch, *np.empty((2, n_rows, n_columns)), *np.empty((3, n_rows), np.intp))
    _start(rows, groups)

    improve = active_set.improver(frozen(groups.means), n_rows, gap)
    weights, n_steps = np.zeros((1, n_columns)), 0
    for _ in range(_MOST_ROUNDS):
        checkpoint()
        improve(batch, weights)
        n_steps += int(batch.summaries[0, STEPS])
        np.dot(weights[0], columns, out=scores)
        if not _split(rows, groups, batch.summaries[0, INTERCEPT]):
            break

    n_groups = batch.sizes[0]
    totals, costs = batch.coefficients[0, :n_groups], batch.costs[0, :n_groups]
    # The rounding of the groups' costs leaves crumbs, which would count as support vectors.
    sizes = np.abs(totals)
    shares = (sizes > np.minimum(1e-9 * costs, 1e-13 * sizes.sum())) * totals / costs
    coefficients = balanced(problem, shares.take(rows.groups) * problem.costs)
    combination = columns @ coefficients
    norm = float(weights[0] @ weights[0])
    model = Solution(coefficients, scores, norm, weights[0], origin, n_steps)
    return certified(problem, model, float(combination @ combination))


def _start(rows: _Rows, groups: _Groups) -> None:
    batch = groups.batch
    costs = np.empty((2, len(rows.costs)))
    np.multiply(rows.costs, rows.signs > 0, out=costs[1])
    np.subtract(rows.costs, costs[1], out=costs[0])
    batch.sizes[0], batch.signs[0, :2], batch.coefficients[0, :2] = 2, (-1, 1), 0
    batch.costs[0, :2] = costs.sum(axis=1)
    groups.sums[0], groups.sums[1] = rows.columns @ costs[0], rows.columns @ costs[1]
    groups.means[:2] = groups.sums[:2] / batch.costs[0, :2, None]
    n_positive = np.count_nonzero(rows.groups)
    groups.sizes[:2] = len(rows.groups) - n_positive, n_positive


@jit(allocates=False)
def _split(rows: _Rows, groups: _Groups, bias: float) -> bool:
    """Make a new group of each group's rows that crossed the edge. Return whether any was made."""
    batch, means, sums, sizes, n_crossers, offspring = groups
    signs, costs, coefficients = batch.signs[0], batch.costs[0], batch.coefficients[0]
    n_old = n_groups = batch.sizes[0]
    for group in range(n_old):
        n_crossers[group] = 0
    crossers = rows.crossers[: _list_crossers(rows, bias, n_crossers)]
    for group in range(n_old):
        offspring[group] = group
        if 0 < n_crossers[group] < sizes[group]:
            offspring[group], costs[n_groups] = n_groups, 0
            for column in range(sums.shape[1]):
                sums[n_groups, column] = 0
            n_groups += 1
    for crosser in crossers:
        row = np.uint64(crosser)
        home = np.uint64(offspring[np.uint64(rows.groups[row])])
        if np.intp(home) >= n_old:
            rows.groups[row], cost = home, rows.costs[row]
            costs[home] += cost
            for column in range(sums.shape[1]):
                sums[home, column] += cost * rows.columns[column, row]
    for group in range(n_old):
        new = offspring[group]
        if new > group:
            share = coefficients[group] / costs[group]
            signs[new], sizes[new] = signs[group], n_crossers[group]
            sizes[group] -= sizes[new]
            # If weights differ by 16 digits, rounding could leave nothing.
            costs[group] = max(costs[group] - costs[new], 1e-16 * costs[group])
            coefficients[group], coefficients[new] = share * costs[group], share * costs[new]
            for column in range(sums.shape[1]):
                sums[group, column] -= sums[new, column]
                means[group, column] = sums[group, column] / costs[group]
                means[new, column] = sums[new, column] / costs[new]
    batch.sizes[0] = n_groups
    return n_groups > n_old


@jit(inline=True)
def _list_crossers(rows: _Rows, bias: float, n_crossers: Indices) -> int:
    """List the rows that are clearly on a new side of the edge, and count them by group."""
    _, signs, _, scores, ways, groups, crossers = rows
    count = 0
    for start in range(0, len(signs), _RUN):
        crossed = 0
        for at in range(start, min(start + _RUN, len(signs)), LANES64):
            left = len(signs) - at
            residuals = load_first(signs, at, left) - load_first(scores, at, left) - splat(bias)
            slopes = load_first(ways, at, left) * residuals
            crossed |= bits(slopes > splat(active_set.VIOLATION)) << (at - start)
        while crossed:
            row = np.uint64(start + lowest_bit(crossed))
            ways[row], crossers[np.uint64(count)] = -ways[row], row
            n_crossers[np.uint64(groups[row])] += 1
            crossed, count = crossed & (crossed - 1), count + 1
    return count
