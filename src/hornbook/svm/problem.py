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
from hornbook._runtime.jit import jit
from hornbook._runtime.ragged import load_first
from hornbook._runtime.simd import LANES64, greatest, least, maximum, minimum, splat, total, where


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


class Verdict(NamedTuple):
    """A model's quality, once it has its best bias and is multiplied by `factor`."""

    factor: float
    bias: float
    squared_norm: float
    objective: float
    gap: float


def certified(problem: Problem, model: Solution, dual_squared_norm: float) -> Solution:
    """Return `model` with its best bias, its objective and its gap.

    `dual_squared_norm` is ‖Σ βᵢ xᵢ‖², which is the model's own unless w was found apart from β.
    """
    factor, bias, squared_norm, objective, gap = assess(
        problem, model.coefficients, model.scores, model.squared_norm, dual_squared_norm
    )
    if factor != 1:
        model = model._replace(
            coefficients=factor * model.coefficients,
            scores=factor * model.scores,
            weights=None if model.weights is None else factor * model.weights,
        )
    return model._replace(
        bias=bias,
        squared_norm=squared_norm,
        objective=objective,
        gap=gap,
        first_cost=problem.costs[0],
    )


@jit(allocates=False)
def assess(
    problem: Problem, coefficients: Vector, scores: Vector, norm: float, dual_norm: float
) -> Verdict:
    """Do the work of `certified`. The two norms are squared."""
    bias = _best_bias(problem, scores) if problem.has_bias else 0.0
    loss = size = fullest = 0.0
    least_margin = np.inf
    for row in range(len(scores)):
        margin = problem.signs[row] * (scores[row] + bias)
        loss += 0.0 if margin >= 1 else problem.costs[row] * (1 - margin)
        least_margin = min(least_margin, margin)
        size += abs(coefficients[row])
        fullest = max(fullest, abs(coefficients[row]) / problem.costs[row])
    factor, objective = 1.0, norm / 2 + loss
    # At a high cost, it is cheaper to narrow the margin until no row is inside it.
    clearing = (1 + 1e-12) / least_margin
    if clearing > 1 and clearing * fullest < 1 and clearing * clearing * norm / 2 < objective:
        factor, objective = clearing, clearing * clearing * norm / 2
    gap = abs(1 - factor * (size - factor * dual_norm / 2) / objective)
    gap = gap if gap < np.inf and objective < np.inf else np.inf
    return Verdict(factor, factor * bias, factor * factor * norm, objective, gap)


@jit(inline=True)
def _best_bias(problem: Problem, scores: Vector) -> float:
    """Return the b of least hinge loss; the middle one, if many are equally good.

    Row i's loss bends at b = yᵢ − scoreᵢ. The slope starts at minus the cost of the positive
    rows and rises by each row's cost at its bend, so b is a weighted quantile of the bends,
    found by bisection. For a hard margin, any equal costs will do.
    """
    signs, costs = problem.signs, problem.costs
    most_cost = 1.0 if costs[0] == np.inf else np.inf
    low, high, level = np.inf, -np.inf, 0.0
    for row in range(len(scores)):
        low, high = min(low, signs[row] - scores[row]), max(high, signs[row] - scores[row])
        level += (signs[row] > 0) * min(costs[row], most_cost)
    while low < high:
        middle = low / 2 + high / 2
        middles, zeros = splat(middle if middle < high else low), splat(0.0)
        risen, belows, aboves = zeros, splat(low), splat(high)
        for at in range(0, len(scores), LANES64):
            left = len(scores) - at
            rises = minimum(load_first(costs, at, left), splat(most_cost))
            bends = load_first(signs, at, left) - load_first(scores, at, left)
            bends = where(rises > zeros, bends, splat(low))
            risen += where(bends <= middles, rises, zeros)
            belows = maximum(where(bends <= middles, bends, splat(low)), belows)
            aboves = minimum(where(bends > middles, bends, splat(high)), aboves)
        excess, below, above = total(risen) - level, greatest(belows), least(aboves)
        if abs(excess) <= 1e-10 * level:
            return (below + above) / 2
        low, high = (low, below) if excess > 0 else (above, high)
    return low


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
