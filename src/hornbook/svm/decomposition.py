"""The kernel solver: the dual problem, a working set of rows at a time.

Rounds run in float32 where that is safe, and the answer is checked and refined in float64.
If they make slow progress, the interior point method is tried on a factor of the kernel matrix.
Time is about O(n s p) for s support vectors, and memory beyond the data is O(n).
"""

import math

import numpy as np

from hornbook.svm import interior_point, low_rank
from hornbook.svm.design import CopiedDesign
from hornbook.svm.gram import Gram
from hornbook.svm.problem import Problem, Solution, Stopping, certified
from hornbook.svm.rounds import Rounds
from hornbook.svm.working_set import Dual

_MOST_CHECKS = 8
_ROUNDING = 1e-14
# Above this violation the gap is not worth working out.
_NEARLY = 0.3


# With a hard margin, an indefinite kernel's dual runs off to infinity. Its gap then says so.
@np.errstate(over="ignore", invalid="ignore")
def solve(gram: Gram, problem: Problem, stopping: Stopping, start: Solution | None) -> Solution:
    """Solve `problem`, from the solution for another C if there is one."""
    n_rows = len(problem.rows)
    ascent = _Ascent(gram, problem, start)
    if stopping.max_steps:
        return ascent.run(stopping, stopping.max_steps)
    patience = 50_000 + 300 * n_rows
    found = ascent.run(stopping, patience)
    if found.gap <= stopping.gap or ascent.rounds.steps_left > 0:
        return found

    features, is_exact = low_rank.factor(gram, problem.rows)
    if not is_exact:
        return ascent.run(stopping, 10 * patience)
    direct = interior_point.solve(
        CopiedDesign(features, None), problem, stopping._replace(thorough=True)
    )
    if direct.gap == math.inf:
        return direct
    ascent = _Ascent(gram, problem, direct)
    ascent.rounds.n_steps = found.n_steps
    attempts = [found, ascent.checked_model()]
    if attempts[-1].gap > stopping.gap:
        attempts.append(ascent.run(stopping, patience))
    return min(attempts, key=lambda attempt: attempt.gap)


class _Ascent:
    """The dual of one problem, and the decision when to stop improving it."""

    def __init__(self, gram: Gram, problem: Problem, start: Solution | None) -> None:
        self.gram, self.problem = gram, problem
        self.dual = _first_dual(problem, start)
        self.rounds = Rounds(gram.rough(problem.costs.max()))

    def run(self, stopping: Stopping, max_steps: int) -> Solution:
        """Go on until the gap is closed, rounding prevents that, or the steps are used up."""
        self.rounds.steps_left = max_steps
        # A thorough fit also meets libsvm's condition: no violation above the tolerance.
        enough = target = max(stopping.gap, _ROUNDING) if stopping.thorough else _NEARLY
        n_checks = 0
        while self.rounds.steps_left > 0 and n_checks < _MOST_CHECKS:
            violation = self.rounds.run(self.dual, enough, target)
            if stopping.thorough or not violation > _ROUNDING:
                found, n_checks = self.checked_model(), n_checks + 1
            else:
                found = self._model()
            if found.gap <= stopping.gap:
                return found
            # The gap falls about as fast as the violation does.
            shortfall = min(max(stopping.gap / found.gap, 1e-3), 0.8)
            target = max(min(target, violation * shortfall), _ROUNDING)
            enough = target if stopping.thorough else enough
        return self.checked_model()

    def checked_model(self) -> Solution:
        """Compute the residuals afresh in float64, and certify the model on them."""
        rows, coefficients, bounds, residuals, _ = self.dual
        support = coefficients.nonzero()[0]
        residuals[:] = 0
        self.gram.add_sums(rows[support], -coefficients[support], rows, residuals)
        # Huge terms that cancel would swallow the signs, and every row would seem on the edge.
        residuals += np.sign(bounds)
        return self._model()

    def _model(self) -> Solution:
        order = self.dual.rows.argsort()
        coefficients = self.dual.coefficients[order]
        scores = self.problem.signs - self.dual.residuals[order]
        norm = float(coefficients @ scores)
        found = Solution(coefficients, scores, norm, n_steps=self.rounds.n_steps)
        return certified(self.problem, found, norm)


def _first_dual(problem: Problem, start: Solution | None) -> Dual:
    signs, costs = problem.signs, problem.costs
    rows, bounds = problem.rows.copy(), signs * costs
    dual = Dual(rows, np.zeros(len(rows)), bounds, signs.copy(), problem.has_bias)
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
