"""The two-class problem that every solver here takes, and the proof of how well it was solved.

With signs y and scores f(x) = w·x, the primal problem is

    minimise  ½‖w‖² + Σ costᵢ max(0, 1 − yᵢ (f(xᵢ) + b)).

Its dual has one coefficient βᵢ = yᵢ αᵢ for each row, with w = Σ βᵢ xᵢ:

    maximise  Σ αᵢ − ½‖w‖²  subject to  0 ≤ αᵢ ≤ costᵢ  and, if there is a bias b, Σ βᵢ = 0.

Any dual value is below any primal value, so their gap bounds the distance from the optimum.
Infinite costs make the margin hard.
"""

import math
from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Indices, Vector

_ROUNDING = 1e-12


class Problem(NamedTuple):
    """Rows of the training data, each with a sign and a positive cost."""

    rows: Indices
    signs: Vector
    costs: Vector
    has_bias: bool

    @property
    def is_hard(self) -> bool:
        """Whether no row may lie inside the margin."""
        return bool(self.costs[0] == math.inf)


class Stopping(NamedTuple):
    """When a solver is done."""

    gap: float
    max_steps: int | None
    thorough: bool
    """False when only predictions are wanted, and not the support vectors or the proof."""


class Solution(NamedTuple):
    """A model for one problem."""

    coefficients: Vector
    scores: Vector
    """f(x) on the problem's rows, without the bias."""
    squared_norm: float
    weights: Vector | None = None
    """w itself, for the linear kernel."""
    origin: Vector | None = None
    """The point from which x is measured in w·x, if it is not zero."""
    n_steps: int = 0
    bias: float = 0.0
    objective: float = math.inf
    gap: float = math.inf
    """(primal − dual) / primal; infinite if a hard margin does not separate the rows."""
    first_cost: float = math.nan
    """The first row's cost, by which a problem with another C knows how to start from this."""

    @property
    def intercept(self) -> float:
        """The bias for rows as they are, not less the origin."""
        if self.origin is None or self.weights is None:
            return self.bias
        return self.bias - float(self.origin @ self.weights)

    def scaled(self, factor: float) -> "Solution":
        """Return the same boundary with a margin `factor` times narrower."""
        return self._replace(
            coefficients=factor * self.coefficients,
            scores=factor * self.scores,
            squared_norm=factor * factor * self.squared_norm,
            weights=None if self.weights is None else factor * self.weights,
            bias=factor * self.bias,
        )


def certified(problem: Problem, model: Solution, dual_squared_norm: float) -> Solution:
    """Return `model` with its best bias, its objective and its gap.

    `dual_squared_norm` is ‖Σ βᵢ xᵢ‖², which is the model's own unless w was found apart from β.
    """
    bias = _best_bias(problem, problem.signs - model.scores) if problem.has_bias else 0.0
    margins = problem.signs * (model.scores + bias)
    inside = margins < 1
    objective = model.squared_norm / 2 + float(problem.costs[inside] @ (1 - margins[inside]))
    factor = 1.0
    if 0 < (least := float(margins.min())) < 1:
        # At a high cost, it is cheaper to narrow the margin until no row is inside it.
        clearing = (1 + _ROUNDING) / least
        cleared = clearing * clearing * model.squared_norm / 2
        if cleared < objective and (clearing * np.abs(model.coefficients) <= problem.costs).all():
            factor, objective = clearing, cleared
    model = model._replace(bias=bias)
    if factor != 1:
        model = model.scaled(factor)
    dual = float(problem.signs @ model.coefficients) - factor * factor * dual_squared_norm / 2
    gap = abs((objective - dual) / objective) if 0 < abs(objective) < math.inf else math.inf
    return model._replace(objective=objective, gap=gap, first_cost=problem.costs[0])


def balanced(problem: Problem, coefficients: Vector) -> Vector:
    """Return nearby coefficients within the bounds that sum to zero, as a bias demands."""
    excess = coefficients.sum() if problem.has_bias else 0.0
    if excess == 0:
        return coefficients
    sizes = np.abs(coefficients)
    room = np.minimum(sizes, problem.costs - sizes)
    if room.sum() < abs(excess):
        # The free coefficients cannot take it up, so all those of the heavier class shrink.
        room = np.where(problem.signs * excess > 0, sizes, 0.0)
    return coefficients - room * (excess / room.sum())


def _best_bias(problem: Problem, residuals: Vector) -> float:
    """Return the b of least hinge loss; the middle one, if many are equally good.

    Row i's loss bends at b = residualᵢ. The slope starts at minus the cost of the positive
    rows and rises by each row's cost at its bend, so the best b is a weighted quantile.
    """
    positive = problem.signs > 0
    if problem.is_hard:
        return float(residuals[positive].max() + residuals[~positive].min()) / 2
    order = np.argsort(residuals)
    risen = np.cumsum(problem.costs[order])
    level = problem.costs @ positive
    first, last = np.searchsorted(risen[:-1], (level * (1 - _ROUNDING), level * (1 + _ROUNDING)))
    return float(residuals[order[first]] + residuals[order[last]]) / 2
