"""The linear solver for data with few columns: a primal-dual interior point method.

Each row has two pairs of positive numbers whose products must end at zero: its α and the
surplus of its margin over 1; and the room left above α and its shortfall from 1. Newton
steps with Mehrotra's corrector lower all the products together. Eliminating the rows leaves
one weighted Gram matrix, so a step costs O(n p²), and 10 to 40 steps reach nine digits
whatever the units of the columns. At the end the coefficients are snapped to their bounds.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hornbook._numerics.cholesky import Cholesky, damped_cholesky
from hornbook._runtime.arrays import Matrix, Vector
from hornbook._runtime.jit import jit
from hornbook.svm.design import Design, refuse_overflow
from hornbook.svm.problem import Problem, Solution, Stopping

# The last digits cost few steps, and they tell the support vectors from the rest.
_FULL_PRECISION = 1e-9
_MOST_STEPS = 200

# The rows of a point or a direction. α and its room are fractions of the row's cost.
_SHARE, _ROOM, _SURPLUS, _SHORTFALL = range(4)


class Guess(NamedTuple):
    """A model to start near, and by how much each row's margin under it may be off."""

    model: Solution
    doubts: Vector


class _Rows(NamedTuple):
    signs: Vector
    costs: Vector
    doubts: Vector
    """The proportions in which the rows' products are kept."""
    point: Matrix
    direction: Matrix
    stiffness: Vector
    """How fast a row's share changes with its margin, in the Newton equations."""
    pulls: Matrix
    """What the equations ask each pair's product to change by, over the share or the room."""


def solve(
    design: Design, problem: Problem, stopping: Stopping, guess: Guess | None = None
) -> Solution:
    """Return the model whose scores are measured from the design's origin."""
    n_rows = design.n_rows
    rows, model = _start(design, problem, guess)
    goal = min(stopping.gap, _FULL_PRECISION) if stopping.thorough else stopping.gap / 2
    # The penalty's second derivative is 1 for a weight, and 0 for the bias.
    penalty = np.append(np.ones(design.n_columns), 0.0)
    roots, extra, factors = np.empty(n_rows), np.empty((n_rows, 2)), np.empty((1, n_rows))
    length = 0.0
    for n_steps in range((stopping.max_steps or _MOST_STEPS) + 1):
        products, loss = _advance(rows, length, roots, extra)
        system, (combination, pull) = _newton_system(design, roots, extra, problem.has_bias)
        mismatch = combination - penalty * model
        objective = model[:-1] @ model[:-1] / 2 + loss
        gap = products + mismatch[:-1] @ mismatch[:-1] / 2 + abs(mismatch[-1] * model[-1])
        # Far past the goal, whatever is left of the mismatch is rounding.
        done = gap <= goal * objective or products <= max(1e-6 * goal, 1e-16) * objective
        if done or n_steps == (stopping.max_steps or _MOST_STEPS):
            break

        change = system.solve(mismatch + pull)
        length = _direct(rows, design.scores(change[:-1], change[-1]), 1.0)
        _recentre(rows, length, products, factors[0])
        change = system.solve(mismatch + design.sums(factors)[0])
        length = _direct(rows, design.scores(change[:-1], change[-1]), 0.995)
        model += length * change

    weights, best = model[:-1], None
    for shares, is_snapped in _last_shares(design, rows, weights, problem, stopping.thorough):
        found = design.certified(problem, rows.signs * rows.costs * shares, n_steps, weights)
        # Snapped coefficients tell the support vectors, which is worth a little of the gap.
        if best is None or found.gap <= max(stopping.gap, best.gap / (1 if is_snapped else 2)):
            best = found
        if best.gap <= stopping.gap:
            break
    assert best is not None
    return best


def _start(design: Design, problem: Problem, guess: Guess | None) -> tuple[_Rows, Vector]:
    """Return the first state of the rows, and the first weights followed by the bias."""
    n_rows = design.n_rows
    if guess is None or guess.model.weights is None:
        model, doubts = np.zeros(design.n_columns + 1), np.ones(n_rows)
        point = np.repeat([[0.25], [0.75], [1.0], [2.0]], n_rows, axis=1)
    else:
        model, doubts = np.append(guess.model.weights, guess.model.bias), guess.doubts
        excess = problem.signs * design.scores(model[:-1], model[-1]) - 1
        surplus, shortfall = np.maximum([excess, -excess], 0) + doubts
        both = surplus + shortfall
        point = np.array([shortfall / both, surplus / both, surplus, shortfall])
    costs = _finite_costs(design, problem)
    scratch = np.zeros((4, n_rows)), np.empty(n_rows), np.empty((2, n_rows))
    return _Rows(problem.signs, costs, doubts, point, *scratch), model


def _finite_costs(design: Design, problem: Problem) -> Vector:
    """Return the costs; for a hard margin, ones that no α of a margin in range could reach."""
    if not problem.is_hard:
        return problem.costs
    squares = design.gram(np.ones(design.n_rows), np.empty((design.n_rows, 0))).diagonal()[:-1]
    least = squares.min(where=squares > 1e-100, initial=squares.max()) / design.n_rows
    return np.full(design.n_rows, 1e20 / least if 1e-200 < least < np.inf else 1.0)


def _newton_system(
    design: Design, roots: Vector, extra: Matrix, has_bias: bool
) -> tuple[Cholesky, Matrix]:
    """Return the factored Newton matrix, and the weighted sums that `extra` stands for."""
    width = design.n_columns
    gram = design.gram(roots, extra)
    refuse_overflow(gram.diagonal()[:width].max())
    unknowns = np.append(np.arange(width), -1)
    gram = gram.take(unknowns, axis=1)
    if not has_bias:
        gram[-1] = gram[:, -1] = 0
    matrix = gram.take(unknowns, axis=0)
    matrix.flat[: -1 : width + 2] += 1
    return damped_cholesky(matrix, 1e-15), gram[width:-1]


def _last_shares(
    design: Design, rows: _Rows, weights: Vector, problem: Problem, thorough: bool
) -> Iterator[tuple[Vector, bool]]:
    """Yield shares that may prove the weights optimal, and whether they are snapped to bounds."""
    share, room, surplus, shortfall = rows.point
    bounds = rows.signs * rows.costs

    def matched(share: Vector, stiffness: Vector) -> Vector:
        """Bring Σ β x to w, moving each share in proportion to its stiffness."""
        roots, extra = np.sqrt(rows.costs * stiffness), np.empty((len(share), 0))
        system, _ = _newton_system(design, roots, extra, problem.has_bias)
        for _ in range(2):
            change = system.solve(np.append(weights, 0.0) - design.sums((bounds * share)[None])[0])
            share = share + stiffness * rows.signs * design.scores(change[:-1], change[-1])
            np.clip(share, 0, 1, out=share)
        return share

    inside = np.minimum(share, 1)
    if not thorough:
        yield inside, False
    full, empty = room < shortfall, share < surplus * share.max()
    snapped = np.where(full, 1.0, np.where(empty, 0.0, share))
    snapped = matched(snapped, np.where(full | empty, 0.0, rows.stiffness))
    yield snapped, True
    # Rows as stiff as those magnify rounding, which shows in columns of very large values.
    yield matched(snapped, snapped * (1 - snapped)), True
    yield matched(inside, inside * (1 - inside)), False


@jit(sums=True, allocates=False)
def _advance(rows: _Rows, length: float, roots: Vector, extra: Matrix) -> tuple[float, float]:
    """Take a step, and aim the next at products of zero. Return the products and the loss.

    In the Gram matrix, the two extra columns give Σ β x and the rest of the right-hand side.
    """
    signs, costs, _, point, direction, stiffness, pulls = rows
    for part in range(4):
        for row in range(len(signs)):
            point[part, row] += length * direction[part, row]
    products = loss = 0.0
    for row in range(len(signs)):
        share, room = point[_SHARE, row], point[_ROOM, row]
        surplus, shortfall = point[_SURPLUS, row], point[_SHORTFALL, row]
        products += costs[row] * (share * surplus + room * shortfall)
        loss += costs[row] * shortfall
        stiffness[row] = share * room / (surplus * room + shortfall * share)
        pulls[0, row], pulls[1, row] = -surplus, -shortfall
        roots[row] = np.sqrt(costs[row] * stiffness[row])
        extra[row, 0] = signs[row] * share / stiffness[row]
        extra[row, 1] = signs[row] * (shortfall - surplus)
    return products, loss


@jit(sums=True, allocates=False)
def _direct(rows: _Rows, score_changes: Vector, caution: float) -> float:
    """Set the rows' direction, and return a length of step that keeps every number positive."""
    signs, _, _, point, direction, stiffness, pulls = rows
    for row in range(len(signs)):
        change = stiffness[row] * (pulls[0, row] - pulls[1, row] - signs[row] * score_changes[row])
        direction[_SHARE, row], direction[_ROOM, row] = change, -change
        direction[_SURPLUS, row] = (
            pulls[0, row] - point[_SURPLUS, row] * change / point[_SHARE, row]
        )
        direction[_SHORTFALL, row] = (
            pulls[1, row] + point[_SHORTFALL, row] * change / point[_ROOM, row]
        )
    longest = 1 / caution
    for part in range(4):
        for row in range(len(signs)):
            if point[part, row] + longest * direction[part, row] < 0:
                longest = -point[part, row] / direction[part, row]
    return caution * longest


@jit(sums=True, allocates=False)
def _recentre(rows: _Rows, length: float, products: float, factors: Vector) -> None:
    """Aim at products that are the smaller, the further the trial step got.

    The aim also allows for the trial's second-order error. `factors` gets each row's weight
    in the new right-hand side.
    """
    signs, costs, doubts, point, direction, stiffness, pulls = rows
    second_order = total_doubt = 0.0
    for row in range(len(signs)):
        spread = direction[_SURPLUS, row] - direction[_SHORTFALL, row]
        second_order += costs[row] * direction[_SHARE, row] * spread
        total_doubt += costs[row] * doubts[row]
    left = min(1.0, abs(1 - length + length * length * second_order / products))
    aim = left * left * left * products / (2 * total_doubt)
    for row in range(len(signs)):
        change = direction[_SHARE, row]
        pulls[0, row] += (aim * doubts[row] - change * direction[_SURPLUS, row]) / point[
            _SHARE, row
        ]
        pulls[1, row] += (aim * doubts[row] + change * direction[_SHORTFALL, row]) / point[
            _ROOM, row
        ]
        factors[row] = signs[row] * costs[row] * stiffness[row] * (pulls[0, row] - pulls[1, row])
