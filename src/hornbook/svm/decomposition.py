"""The kernel solver: the dual problem, a working set of rows at a time.

A round takes the rows whose coefficients are between their bounds, with those at a bound
that most want to leave it, and improves them while the rest stand still. One kernel sum
over the rows that moved then brings the other residuals up to date. A working set too
large for its kernel matrix to be kept is improved in the same way, block by block.

Rounds run in float32 where that is safe, and the answer is checked and refined in float64.
Time is about O(n s p) for s support vectors, and memory beyond the data is O(n).
"""

import math
from typing import NamedTuple

import numpy as np

from hornbook._numerics.kernel_sum import padded
from hornbook._runtime.arrays import Indices, Mask, Matrix, aligned_empty
from hornbook._runtime.jit import jit
from hornbook._runtime.threads import checkpoint
from hornbook.svm import interior_point, low_rank
from hornbook.svm.design import Design
from hornbook.svm.gram import Gram
from hornbook.svm.problem import Problem, Solution, Stopping, certified
from hornbook.svm.smo import Dual, optimise

_LARGEST_MATRIX = 2048
_BLOCK = 1024
_NEWCOMERS = 96
_REDUCTION = 0.1
_INNER = 0.3
_SHARE = 4
_MOST_CHECKS = 8
_ROUNDING = 1e-14
# About a tenth of a second, so that Ctrl-C is heard.
_STEPS_AT_ONCE = 200_000


def solve(gram: Gram, problem: Problem, stopping: Stopping, start: Solution | None) -> Solution:
    """Solve `problem`, from the solution for another C if there is one."""
    n_rows = len(problem.rows)
    ascent = _Ascent(gram, problem, start)
    if stopping.max_steps:
        return ascent.run(stopping, stopping.max_steps)
    patience = 50_000 + 300 * n_rows
    found = ascent.run(stopping, patience)
    if found.gap <= stopping.gap or ascent.steps_left > 0:
        return found

    features, is_exact = low_rank.factor(gram, problem.rows)
    if not is_exact:
        return ascent.run(stopping, 10 * patience)
    direct = interior_point.solve(Design(features, None), problem, stopping._replace(thorough=True))
    if direct.gap == math.inf:
        return direct
    ascent = _Ascent(gram, problem, direct, ascent.n_steps)
    attempts = [found, ascent.checked_model()]
    if attempts[-1].gap > stopping.gap:
        attempts.append(ascent.run(stopping, patience))
    return min(attempts, key=lambda attempt: attempt.gap)


class _Survey(NamedTuple):
    violation: float
    bias: float
    n_free: int
    eagerness: Matrix
    """Row 0 is the dual's slope as each coefficient rises, row 1 as it falls; -inf at a bound."""


class _Ascent:
    """The dual of one problem, and the rounds that improve it."""

    def __init__(
        self, gram: Gram, problem: Problem, start: Solution | None, n_steps: int = 0
    ) -> None:
        self.exact, self.problem = gram, problem
        self.gram = gram.rough(problem.costs.max())
        self.dual = _first_dual(problem, start)
        self.n_steps, self.steps_left = n_steps, 0
        self.buffer = np.empty(0, self.gram.dtype)

    def run(self, stopping: Stopping, max_steps: int) -> Solution:
        """Go on until the gap is closed, rounding prevents that, or the steps are used up."""
        self.steps_left = max_steps
        # A thorough fit also meets libsvm's condition: no violation above the tolerance.
        allowed = target = stopping.gap if stopping.thorough else 0.3
        n_checks = 0
        while self.steps_left > 0:
            survey = self._survey(self.dual)
            if survey.violation <= max(allowed, _ROUNDING):
                found = self._model()
                if found.gap <= stopping.gap and not stopping.thorough:
                    return found
                if found.gap <= stopping.gap or survey.violation <= _ROUNDING:
                    found, n_checks = self.checked_model(), n_checks + 1
                    if found.gap <= stopping.gap or n_checks == _MOST_CHECKS:
                        return found
                    survey = self._survey(self.dual)
                target = min(target, survey.violation * max(stopping.gap / found.gap, 0.01))
            goal = max(0.7 * target, _REDUCTION * survey.violation, _ROUNDING / 2)
            inside = _working_set(self.dual, survey)
            self._improve(self.dual, self.problem.rows, inside, survey.bias, goal)
        return self.checked_model()

    def checked_model(self) -> Solution:
        """Compute the residuals afresh in float64, and certify the model on them."""
        rows, coefficients = self.problem.rows, self.dual.coefficients
        support = coefficients.nonzero()[0]
        scores = self.exact.sums(rows[support], coefficients[support], rows)
        self.dual.residuals[:] = self.problem.signs - scores
        return self._model()

    def _model(self) -> Solution:
        coefficients = self.dual.coefficients.copy()
        scores = self.problem.signs - self.dual.residuals
        norm = float(coefficients @ scores)
        return certified(
            self.problem, Solution(coefficients, scores, norm, None, self.n_steps), norm
        )

    def _survey(self, dual: Dual) -> _Survey:
        eagerness = np.empty((2, len(dual.residuals)))
        return _Survey(*_scan(dual, self.problem.has_bias, eagerness), eagerness)

    def _improve(self, dual: Dual, rows: Indices, inside: Mask, bias: float, goal: float) -> None:
        """Improve the rows `inside` until no violation among them exceeds `goal`."""
        checkpoint()
        chosen, others = inside.nonzero()[0], (~inside).nonzero()[0]
        part, part_rows = dual.part(chosen), rows[chosen]
        if len(chosen) <= _LARGEST_MATRIX:
            self._by_smo(part, part_rows, bias, goal)
        else:
            self._by_blocks(part, part_rows, goal)
        change = part.coefficients - dual.coefficients[chosen]
        moved = change.nonzero()[0]
        dual.residuals[others] -= self.gram.sums(part_rows[moved], change[moved], rows[others])
        dual.coefficients[chosen], dual.residuals[chosen] = part.coefficients, part.residuals

    def _by_blocks(self, dual: Dual, rows: Indices, goal: float) -> None:
        # Half of each block stays for the next, or the two would keep undoing each other.
        previous = np.zeros(len(rows), np.bool_)
        while (survey := self._survey(dual)).violation > goal and self.steps_left > 0:
            eager = _most_eager(survey.eagerness, _BLOCK // 4)
            block_goal = max(0.7 * goal, _INNER * survey.violation)
            self._improve(dual, rows, eager | previous, survey.bias, block_goal)
            previous = eager

    def _by_smo(self, dual: Dual, rows: Indices, bias: float, goal: float) -> None:
        n_rows = len(rows)
        size = padded(n_rows + 1, self.gram.dtype)
        if len(self.buffer) < size * size:
            self.buffer = aligned_empty(2 * size * size, self.gram.dtype)
        kernel = self.buffer[: size * size].reshape(size, size)
        self.gram.fill(rows, rows, kernel)
        kernel[: n_rows + 1, n_rows:] = kernel[n_rows] = 0
        allowed = min(self.steps_left, _STEPS_AT_ONCE)
        if self.problem.has_bias:
            n_steps = optimise(kernel, dual, bias, goal, allowed)
        else:
            # A row at the origin with no bounds takes up whatever the others do not balance.
            extended = Dual(*map(np.append, dual, (0.0, -np.inf, np.inf, 0.0)))
            n_steps = optimise(kernel, extended, bias, goal, allowed)
            dual.coefficients[:] = extended.coefficients[:-1]
            dual.residuals[:] = extended.residuals[:-1]
        self.n_steps += n_steps
        # A round in which nothing can move still takes time, so it is not free.
        self.steps_left -= n_steps or self.steps_left // 4 + 1


def _first_dual(problem: Problem, start: Solution | None) -> Dual:
    signs, costs = problem.signs, problem.costs
    bounds = signs * costs
    dual = Dual(np.zeros(len(signs)), np.minimum(bounds, 0), np.maximum(bounds, 0), signs.copy())
    if start is None or not start.first_cost <= costs[0]:
        return dual
    sizes = np.abs(start.coefficients)
    ratio = 1.0
    if not problem.is_hard:
        # Rows on the wrong side mostly stay there, so their coefficients grow with C.
        growth = costs[0] / start.first_cost
        full = growth * sizes >= costs * (1 - 1e-12)
        if 3 * np.count_nonzero(full) > np.count_nonzero(sizes):
            ratio, sizes = growth, np.where(full, costs, growth * sizes)
    dual.coefficients[:] = signs * sizes
    dual.residuals[:] -= ratio * start.scores
    return dual


def _working_set(dual: Dual, survey: _Survey) -> Mask:
    count = max(_NEWCOMERS, survey.n_free // _SHARE)
    if survey.n_free + 3 * count >= len(dual.residuals):
        return np.ones(len(dual.residuals), np.bool_)
    free = (dual.lower < dual.coefficients) & (dual.coefficients < dual.upper)
    return free | _most_eager(np.where(free, -np.inf, survey.eagerness), count)


def _most_eager(eagerness: Matrix, count: int) -> Mask:
    inside = np.zeros(eagerness.shape[1], np.bool_)
    inside[np.argpartition(eagerness, -count)[:, -count:]] = True
    return inside


@jit(allocates=False)
def _scan(dual: Dual, has_bias: bool, eagerness: Matrix) -> tuple[float, float, int]:
    rise = fall = -np.inf if has_bias else 0.0
    n_free = 0
    for row in range(len(dual.residuals)):
        can_rise = dual.coefficients[row] < dual.upper[row]
        can_fall = dual.coefficients[row] > dual.lower[row]
        eagerness[0, row] = dual.residuals[row] if can_rise else -np.inf
        eagerness[1, row] = -dual.residuals[row] if can_fall else -np.inf
        rise, fall = max(rise, eagerness[0, row]), max(fall, eagerness[1, row])
        n_free += can_rise & can_fall
    return rise + fall, (rise - fall) / 2 if has_bias else 0.0, n_free
