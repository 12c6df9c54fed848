"""What float64 adds to a hyperplane's duality gap.

Solvers prove their gap from scores that are measured from a point among the rows. The model's own
decision values differ from those by about ε (|w|·|x| + |b|). That can put a row from the margin's
edge inside it, which matters if the costs are large beside the objective or `tol` is small.

A bound on that loss is cheap, and mostly within `tol`. Where it is not, the model is mended and
its gap measured in twice the working precision, so that no warning rests on the bound.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hornbook._numerics.residuals import residual_sums, row_residuals
from hornbook._numerics.rows import LocalRows
from hornbook._runtime.arrays import Indices, Vector
from hornbook.svm.pairs import Results
from hornbook.svm.problem import Problem, assess

_EPS = float(np.finfo(np.float64).eps)
_SAMPLE_ROWS = 32
# The share of `tol` that rounding may take unexamined. It allows for rows larger than the sample's.
_NEGLIGIBLE = 1e-4
_MOST_ULPS, _MOST_TRIES = 1 << 13, 4


class _Plane(NamedTuple):
    weights: Vector
    intercept: float
    squared_norm: float
    objective: float
    gap: float


@np.errstate(over="ignore", invalid="ignore")
def doubtful_pairs(X: Any, cost: float, gap: float, results: Results) -> Indices:
    """Return the pairs in which rounding might matter, without a pass over X."""
    sample = (X.data if sparse.issparse(X) else X)[:: 1 + X.shape[0] // _SAMPLE_ROWS]
    reach = float(np.abs(sample).max(initial=0)) * math.sqrt(X.shape[1])
    roundings = reach * np.sqrt(results.squared_norms) + np.abs(results.intercepts)
    losses = _EPS * cost * float(results.pairs.weights.sum()) * roundings
    is_doubtful = losses > _NEGLIGIBLE * gap * results.objectives
    return (is_doubtful & results.pairs.is_contested).nonzero()[0]


def settle(
    X: Any, problem: Problem, gap: float, weights: Vector, pair: int, results: Results
) -> Vector:
    """Return a pair's weights, mended if need be, and correct its entry in `results`."""
    X = X[problem.rows] if len(problem.rows) < X.shape[0] else X
    solved = _Plane(weights, *results.summaries[pair, :4])
    best = _bounded(X, problem, solved)
    if best.gap > gap:
        for plane in _measured(X, problem, solved, results.coefficients_of(pair, problem.rows)):
            best = plane if plane.gap < best.gap else best
            if best.gap <= gap:
                break
    results.summaries[pair, :4] = best[1:]
    return best.weights


def _bounded(X: Any, problem: Problem, plane: _Plane) -> _Plane:
    """Allow for the worst rounding, or if it is cheaper, lengthen w until every row is clear."""
    weights, intercept, norm, objective, gap = plane
    margins = problem.signs * (X @ weights + intercept)
    doubts = _EPS * (abs(X) @ np.abs(weights) + abs(intercept))
    worst = max(_objective(problem, norm, 1 - margins + doubts), objective)
    dual = objective * (1 - gap)
    if not problem.has_bias:  # Nothing was centred, so the dual's sums round as the scores do.
        dual *= 1 - float(np.median(doubts))
    least_margin = (margins - doubts).min()
    factor = (1 + 1e-12) / least_margin if least_margin > 0 else 0.0
    if factor > 1 and factor * factor * norm / 2 < worst:
        weights, intercept, norm = factor * weights, factor * intercept, factor * factor * norm
        objective = worst = norm / 2
    return _Plane(weights, intercept, norm, objective, max(1 - dual / worst, 0.0))


def _measured(X: Any, problem: Problem, plane: _Plane, coefficients: Vector) -> Iterator[_Plane]:
    """Yield the plane with its true gap, then longer ones while rows lie just inside the margin."""
    weights, intercept, signs = plane.weights, plane.intercept, problem.signs
    origin = X[[0]].toarray()[0] if sparse.issparse(X) else X[0].astype(np.float64)
    # A model of zeros leaves the signs as residuals, which gives Σ β x and Σ β.
    rows = LocalRows(X, signs[:, None], np.abs(coefficients))
    sums = residual_sums(rows, np.zeros((1, len(weights))), np.zeros(1))[0]
    # Σ β is zero only to rounding, which an offset would magnify.
    combination = sums[:-2] - problem.has_bias * sums[-2] * origin
    dual = sums[-1] - combination @ combination / 2
    for _ in range(_MOST_TRIES):
        if problem.has_bias:
            scores = signs - row_residuals(rows, weights, intercept)
            verdict = assess(problem, coefficients, scores, plane.squared_norm, 0.0)
            weights, intercept = _shifted(weights, intercept, verdict.bias / verdict.factor, origin)
        shortfalls, norm = signs * row_residuals(rows, weights, intercept), float(weights @ weights)
        objective = _objective(problem, norm, shortfalls)
        yield _Plane(weights, intercept, norm, objective, max(1 - dual / objective, 0.0))
        if not 0 < shortfalls.max() < 0.5:
            return
        factor = 1 + 1e-12 + 2 * shortfalls.max()
        weights, intercept = factor * weights, factor * intercept


def _shifted(weights: Vector, intercept: float, shift: float, near: Vector) -> tuple[Vector, float]:
    """Return a plane whose values near a point are greater by `shift`, to far below an ulp of b.

    An intercept of 10⁹ has only seven decimals. But each ulp of the weight that made it so large
    moves the values too, so among its neighbours is one for which the best b is all but a float.
    """
    column, ulps = np.abs(weights * near).argmax(), np.arange(-_MOST_ULPS, _MOST_ULPS)
    candidates = weights[column] + ulps * np.spacing(weights[column])
    shifts = shift - (candidates - weights[column]) * near[column]
    intercepts = intercept + shifts
    best = (np.abs(intercepts - intercept - shifts) + _EPS * np.abs(ulps)).argmin()
    weights = weights.copy()
    weights[column] = candidates[best]
    return weights, float(intercepts[best])


def _objective(problem: Problem, squared_norm: float, shortfalls: Vector) -> float:
    inside = shortfalls > 0
    return float(squared_norm / 2 + problem.costs[inside] @ shortfalls[inside])
