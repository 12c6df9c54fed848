"""The interior point method on tall data, where most rows are far from the margin.

A rough model, fitted to a sample, says which rows those are. All the far rows of one class
on one side are replaced by their mean, with their total cost: while none of them crosses the
margin, their loss is exactly the mean's. The small problem is solved and its answer certified
on all rows. If that fails, the rows that crossed join the near ones, and it is tried again.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from hornbook._runtime.arrays import Indices, Vector
from hornbook.svm import interior_point
from hornbook.svm.design import Design
from hornbook.svm.problem import Problem, Solution, Stopping

_THINNING = 8
# A sample of m rows misplaces margins by about √(p/m). This times that share of rows is near.
_BAND = 2.5
_MOST_ATTEMPTS = 5


def solve(
    design: Design, problem: Problem, stopping: Stopping, start: Solution | None = None
) -> Solution:
    """Return what `interior_point.solve` does, sooner. A `start` is a model for another C."""
    n_rows, width = design.n_rows, design.n_columns + 1
    n_near = int(_BAND * math.sqrt(_THINNING * n_rows * width))
    if problem.is_hard or stopping.max_steps or n_rows < max(8000, 2 * n_near):
        guess = start and interior_point.Guess(start, np.full(n_rows, 0.3))
        return interior_point.solve(design, problem, stopping, guess)

    sampled = _fit_sample(design, problem)
    best = design.certified(problem, np.zeros(n_rows), sampled.n_steps, sampled.weights)
    goal = min(stopping.gap, 1e-7) if stopping.thorough else stopping.gap
    n_steps, crossed = best.n_steps, np.zeros(n_rows, np.bool_)
    for _ in range(_MOST_ATTEMPTS):
        excess = _excess(problem, best)
        near = crossed.copy()
        near[np.argpartition(np.abs(excess), n_near)[:n_near]] = True
        if np.count_nonzero(near) > n_rows // 2:
            break
        found = _fit_near(design, problem, stopping, best, np.flatnonzero(near))
        n_steps += found.n_steps
        if found.gap <= goal:
            return found._replace(n_steps=n_steps)
        strays = ((excess < 0) != (_excess(problem, found) < 0)) & ~near
        if np.count_nonzero(strays) < n_near:
            crossed |= strays
        else:
            n_near = min(2 * n_near, n_rows - 1)
        if found.objective < best.objective:
            best = found
            # The nearer the optimum, the narrower the band in which the last rows to cross lie.
            n_near = min(n_near, int(40 * width + n_rows * math.sqrt(found.gap)))
    return interior_point.solve(design, problem, stopping)


def _excess(problem: Problem, model: Solution) -> Vector:
    return problem.signs * (model.scores + model.bias) - 1


def _fit_sample(design: Design, problem: Problem) -> Solution:
    classes = [np.flatnonzero(problem.signs == sign) for sign in (-1, 1)]
    samples = [rows[::_THINNING] for rows in classes]
    costs = [
        problem.costs[sample] * (problem.costs[rows].sum() / problem.costs[sample].sum())
        for rows, sample in zip(classes, samples, strict=True)
    ]
    rows = np.concatenate(samples)
    smaller = Problem(rows, problem.signs[rows], np.concatenate(costs), problem.has_bias)
    # A closer fit would be lost in the sample's own error.
    stopping = Stopping(min(1e-2, design.n_columns / (4 * len(rows))), None, thorough=False)
    return solve(Design(design.X[rows], design.origin), smaller, stopping)


def _fit_near(
    design: Design, problem: Problem, stopping: Stopping, rough: Solution, near: Indices
) -> Solution:
    """Solve for the `near` rows and the means of the rest; certify the model on all rows."""
    excess = _excess(problem, rough)
    groups = 2 * (excess < 0) + (problem.signs > 0)
    groups[near] = -1
    used = np.flatnonzero(np.bincount(groups + 1, minlength=5)[1:])
    member_costs = (groups == used[:, None]) * problem.costs
    sums = design.sums(member_costs)
    costs = sums[:, -1]
    means = sums[:, :-1] / costs[:, None] + (0 if design.origin is None else design.origin)
    signs = np.append(problem.signs[near], 2.0 * (used % 2) - 1)
    smaller = Problem(
        np.arange(len(signs)), signs, np.append(problem.costs[near], costs), problem.has_bias
    )
    # A mean stands for many rows, and must start that much closer to its bound.
    sizes = np.append(np.ones(len(near)), np.bincount(groups + 1)[used + 1])
    guess = interior_point.Guess(rough, (np.abs(excess[near]).mean() + 0.01) / sizes)
    near_and_means = Design(_stacked(design.X[near], means), design.origin)
    found = interior_point.solve(near_and_means, smaller, stopping, guess)
    coefficients = (found.coefficients[len(near) :] / costs) @ member_costs
    coefficients[near] = found.coefficients[: len(near)]
    return design.certified(problem, coefficients, found.n_steps, found.weights)


def _stacked(top: Any, bottom: Any) -> Any:
    if sparse.issparse(top):
        return sparse.vstack([top, sparse.csr_array(bottom)], format="csr")
    return np.vstack([top, bottom])
