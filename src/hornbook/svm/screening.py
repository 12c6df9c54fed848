"""The interior point method on tall data, where most rows are far from the margin.

A rough model, fitted to a sample, says which rows those are. All the far rows
of one class on one side are replaced by their mean, with their total cost: while none of
them crosses the margin, their loss is exactly the mean's. The small problem is solved, the
answer is certified on all rows, and if it fails the test it becomes the next rough model.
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
_BAND = 2.5


def solve(design: Design, problem: Problem, stopping: Stopping) -> Solution:
    """Return what `interior_point.solve` does, sooner."""
    n_rows, width = design.n_rows, design.n_columns + 1
    n_near = int(_BAND * math.sqrt(_THINNING * n_rows * width))
    if problem.is_hard or stopping.max_steps or n_rows < max(8000, 2 * n_near):
        return interior_point.solve(design, problem, stopping)

    rough = _fit_sample(design, problem)
    assert rough.weights is not None
    margins = problem.signs * design.scores(rough.weights, rough.bias)
    goal = min(stopping.gap, 1e-7) if stopping.thorough else stopping.gap
    n_steps, caution = rough.n_steps, 8
    while n_near < n_rows // 2:
        near = np.sort(np.argpartition(np.abs(margins - 1), n_near)[:n_near])
        inside = margins < 1
        found = _fit_near(design, problem, stopping, near, inside)
        n_steps += found.n_steps
        if found.gap <= goal:
            return found._replace(n_steps=n_steps)
        margins = problem.signs * (found.scores + found.bias)
        crossed = inside != (margins < 1)
        crossed[near] = False
        n_near = caution * (np.count_nonzero(crossed) + 4 * width)
        caution *= 4
    return interior_point.solve(design, problem, stopping)


def _fit_sample(design: Design, problem: Problem) -> Solution:
    classes = [np.flatnonzero(problem.signs == sign) for sign in (-1, 1)]
    samples = [rows[::_THINNING] for rows in classes]
    costs = [
        problem.costs[sample] * (problem.costs[rows].sum() / problem.costs[sample].sum())
        for rows, sample in zip(classes, samples, strict=True)
    ]
    rows = np.concatenate(samples)
    smaller = Problem(rows, problem.signs[rows], np.concatenate(costs), problem.has_bias)
    return solve(Design(design.X[rows], design.origin), smaller, Stopping(1e-2, None, False))


def _fit_near(
    design: Design, problem: Problem, stopping: Stopping, near: Indices, inside: Vector
) -> Solution:
    """Solve for the `near` rows and the means of the rest; certify the model on all rows."""
    groups = 2 * inside + (problem.signs > 0)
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
    found = interior_point.solve(
        Design(_stacked(design.X[near], means), design.origin), smaller, stopping
    )
    coefficients = (found.coefficients[len(near) :] / costs) @ member_costs
    coefficients[near] = found.coefficients[: len(near)]
    return design.certified(problem, coefficients, found.n_steps, found.weights)


def _stacked(top: Any, bottom: Any) -> Any:
    if sparse.issparse(top):
        return sparse.vstack([top, sparse.csr_array(bottom)], format="csr")
    return np.vstack([top, bottom])
