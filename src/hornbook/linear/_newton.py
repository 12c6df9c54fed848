"""Newton's method for the penalised log loss, with as few Hessians as will do.

Each step costs one pass over the rows. Between Hessians, or instead of them, the steps are
those of L-BFGS. An L1 penalty makes them proximal Newton steps or, without a Hessian,
L-BFGS steps that stay within one orthant. A step is shortened until the objective falls.

The stopping test is the Newton decrement gᵀH⁻¹g, which is twice the fall in the objective
that is still to come, and which does not depend on the units of the columns.
"""

import math
from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Matrix
from hornbook._runtime.threads import checkpoint
from hornbook.linear._curvature import Curvature
from hornbook.linear._far_rows import FarRows
from hornbook.linear._lasso import lasso_step
from hornbook.linear._log_loss import Bend, LogLoss, Point
from hornbook.linear._penalty import Penalty
from hornbook.linear._schedule import Schedule

# Damping keeps dependent columns steady, but holds back nearly dependent ones: if a descent
# is this long, it is eased to the level of rounding.
_LONG_DESCENT = 20
# Rounding keeps the gradient of a column in large units from ever vanishing. So where there is
# no Hessian to turn to, it may raise the estimate of the decrement by this factor at most.
_MOST_DOUBT = 1e8
# Scores that subtract large terms, such as two timestamps, blur this share of the objective.
_OBJECTIVE_NOISE = 1e-8


class Limits(NamedTuple):
    """When to stop."""

    tol: float
    max_iter: int
    least_objective: float = 0.0
    exact: bool = False
    """Having a Hessian, measure it anew at every step."""


class Descent(NamedTuple):
    """Where a descent ended."""

    point: Point
    measured: Point
    """The last point at which the curvature was measured."""
    step: Matrix
    """The step that would have come next."""
    decrement: float
    """√(gᵀH⁻¹g / objective)."""
    n_iter: int
    converged: bool


def descend(
    loss: LogLoss, penalty: Penalty, point: Point, measured: Point, limits: Limits
) -> Descent:
    """Minimise from `point`, starting with the curvature of `measured`."""
    schedule = Schedule(loss, penalty)
    model = Curvature(loss, penalty.ridge, measured, balanced=not penalty.lasso)
    objective, gradient = penalty.objective(point), penalty.smooth_gradient(point)
    previous = math.inf
    n_iter, far_rows = 0, FarRows(loss, penalty)
    while True:
        checkpoint()
        has_hessian = model.measured.bend is Bend.FULL
        propose = _proximal_step if penalty.lasso and has_hessian else _quasi_newton_step
        step, fall = propose(model, penalty, point, gradient)

        decrement, goal = abs(fall), limits.tol**2 * objective
        if not has_hessian:
            # A diagonal can miss a flat valley, so the gradient must bear its estimate out.
            bound = _decrement_if_flat(model, penalty, penalty.steepest(point, gradient)) / 1e4
            doubt = math.inf if schedule.affords_hessian else _MOST_DOUBT * decrement
            decrement = max(decrement, min(bound, doubt))
        at_rounding = previous <= decrement <= 1e-16 * objective
        is_small = decrement <= goal or at_rounding
        is_held = is_small and far_rows.hold_back(point, gradient, step, goal)
        converged = (is_small and not is_held) or objective <= limits.least_objective
        if converged or n_iter >= limits.max_iter or far_rows.is_hopeless:
            break

        stays_exact = is_held or (has_hessian and (penalty.lasso or limits.exact))
        bend = schedule.best if stays_exact else schedule.choose(decrement, goal, n_iter)
        previous, n_iter = decrement, n_iter + 1
        if n_iter == _LONG_DESCENT:
            model.damping = 1e-15
        if bend is Bend.FULL:
            model.release()
        keeps_signs = bool(penalty.lasso) and not has_hessian
        line_loss = loss._replace(rough=True) if schedule.is_rough and not has_hessian else loss
        line = _Line(line_loss, penalty, point, objective, step, fall, keeps_signs)
        if found := line.search(bend):
            # No name may keep the last step's vectors: in a wide model they are most of the memory.
            reached, objective = found
            onward = penalty.smooth_gradient(reached)
            if is_held:  # The far row's curvature changes by orders of magnitude.
                model.forget()
            elif bend is not Bend.FULL:
                _teach(model, penalty, reached.parameters - point.parameters, onward - gradient)
            point, gradient = reached, onward
        elif model.measured is point:
            break
        else:  # The model may have gone stale, so measure here before giving up.
            point = loss.at(point.parameters, schedule.best)
            model.forget()
        if point.bend is not Bend.NONE:
            model.remeasure(point)
    share = math.sqrt(decrement / objective) if objective > 0 else 0.0
    return Descent(point, model.measured, step, share, n_iter, converged)


def _teach(model: Curvature, penalty: Penalty, step: Matrix, change: Matrix) -> None:
    model.learn(step, change * (step != 0) if penalty.lasso else change)


def _decrement_if_flat(model: Curvature, penalty: Penalty, gradient: Matrix) -> float:
    """Return the decrement if only the penalty held the slopes back.

    For a squared penalty that is a bound. Otherwise it supposes slopes of the order of 1.
    """
    hold = penalty.ridge + penalty.lasso or 1.0
    slopes, intercepts = gradient[:, :-1], gradient[:, -1]
    bends = np.maximum(model.measured.curvature[0, :, -1], 1e-300)
    return float(np.vecdot(slopes, slopes).sum() / hold + (intercepts**2 / bends).sum())


def _quasi_newton_step(
    model: Curvature, penalty: Penalty, point: Point, gradient: Matrix
) -> tuple[Matrix, float]:
    steepest = penalty.steepest(point, gradient)
    step = model.step(steepest)
    if penalty.lasso:
        # A zero may move only the way that its own slope sends it.
        held = (point.parameters == 0) & (step * steepest >= 0)
        held[:, -1] = False
        step[held] = 0.0
    return step, -float(np.vdot(step, steepest))


def _proximal_step(
    model: Curvature, penalty: Penalty, point: Point, gradient: Matrix
) -> tuple[Matrix, float]:
    start = point.parameters
    prices = np.full(start.shape, penalty.lasso)
    prices[:, -1] = 0.0
    step = lasso_step(
        model.matrix(), gradient.ravel(), start.ravel(), prices.ravel(), model.damping
    ).reshape(start.shape)
    if len(step) > 1:
        step[:, -1] -= step[:, -1].mean()
    return step, -float(np.vdot(gradient, step) + np.vdot(prices, abs(start + step) - abs(start)))


class _Line(NamedTuple):
    """A step, along which the objective starts to fall at the rate `fall`."""

    loss: LogLoss
    penalty: Penalty
    start: Point
    objective: float
    step: Matrix
    fall: float
    keeps_signs: bool

    def search(self, bend: Bend) -> tuple[Point, float] | None:
        """Shorten the step until the objective falls enough; return the point and its value."""
        length = 1.0
        for _ in range(30):
            point = self.loss.at(self._parameters(length), bend if length == 1 else Bend.NONE)
            objective = self.penalty.objective(point)
            rise, expected = objective - self.objective, length * self.fall
            if rise <= -1e-4 * expected or self._falls_unseen(point, rise):
                wanting = point.bend is not bend
                return self.loss.at(point.parameters, bend) if wanting else point, objective
            # Go to the bottom of the parabola through what is known, within reason.
            ratio = expected / (2 * (rise + expected)) if rise > -expected else 0.0
            length *= min(0.5, max(0.1, ratio))
        return None

    def _parameters(self, length: float) -> Matrix:
        start = self.start.parameters
        parameters = start + (self.step if length == 1 else length * self.step)
        if self.keeps_signs:
            slopes = parameters[:, :-1]
            slopes[slopes * start[:, :-1] < 0] = 0.0
        return parameters

    def _falls_unseen(self, point: Point, rise: float) -> bool:
        """Judge by the slope, where the fall is too small to show through rounding."""
        if not abs(rise) + self.fall <= _OBJECTIVE_NOISE * self.objective:
            return False
        steepest = self.penalty.steepest(point, self.penalty.smooth_gradient(point))
        return bool(np.vdot(steepest, self.step) <= 0.8 * self.fall)
