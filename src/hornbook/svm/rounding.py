"""What float64 adds to a hyperplane's duality gap.

Solvers prove their gap from scores that are rounded, and measured from a point among the rows.
A model's decision values are rounded otherwise, by about ε (|w|·|x| + |b|). That can put a row
from the margin's edge inside it, which matters if the costs are large beside the objective. It
is then cheaper to lengthen w until every row is clear of the edge. Failing that, the loss that
rounding could bring counts towards the gap.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from hornbook._runtime.arrays import Indices, Vector
from hornbook.svm.pairs import Results
from hornbook.svm.problem import Problem

_EPS = float(np.finfo(np.float64).eps)
_SAMPLE_ROWS = 32
# The share of `tol` that rounding may take unexamined. It allows for rows larger than the sample's.
_NEGLIGIBLE = 1e-4


@np.errstate(over="ignore", invalid="ignore")
def doubtful_pairs(X: Any, cost: float, gap: float, results: Results) -> Indices:
    """Return the pairs in which rounding might matter, without a pass over X."""
    sample = (X.data if sparse.issparse(X) else X)[:: 1 + X.shape[0] // _SAMPLE_ROWS]
    reach = float(np.abs(sample).max(initial=0)) * math.sqrt(X.shape[1])
    roundings = reach * np.sqrt(results.squared_norms) + np.abs(results.intercepts)
    losses = _EPS * cost * float(results.pairs.weights.sum()) * roundings
    is_doubtful = losses > _NEGLIGIBLE * gap * results.objectives
    return (is_doubtful & results.pairs.is_contested).nonzero()[0]


def settle(X: Any, problem: Problem, weights: Vector, pair: int, results: Results) -> Vector:
    """Return a pair's weights, lengthened if that helps, and correct its entry in `results`."""
    X = X[problem.rows] if len(problem.rows) < X.shape[0] else X
    intercept, objective = results.intercepts[pair], results.objectives[pair]
    margins = problem.signs * (X @ weights + intercept)
    doubts = _EPS * (abs(X) @ np.abs(weights) + abs(intercept))
    # Rows well inside the margin gain as much from rounding as they lose.
    shortfalls = 1 - margins + np.where(margins > 1 - doubts, doubts, 0)
    inside = shortfalls > 0
    worst = results.squared_norms[pair] / 2 + problem.costs[inside] @ shortfalls[inside]
    worst, dual = max(worst, objective), objective * (1 - results.gaps[pair])
    if not problem.has_bias:  # Nothing was centred, so the dual's sums round as the scores do.
        dual *= 1 - float(np.median(doubts))
    least_margin = (margins - doubts).min()
    factor = (1 + 1e-12) / least_margin if least_margin > 0 else 0.0
    norm = factor * factor * results.squared_norms[pair]
    if factor > 1 and norm / 2 < worst:
        results.intercepts[pair] *= factor
        results.squared_norms[pair], results.objectives[pair] = norm, norm / 2
        weights, worst = factor * weights, norm / 2
    results.gaps[pair] = max(1 - dual / worst, 0.0)
    return weights
