"""Newton's method for the penalised log loss, with as few Hessians as will do.

Each step costs one pass over the rows. A Hessian costs more, so it is measured only when
the pace of the last steps says that it will pay for itself, and never if it is too large.
In between, and instead, the steps are those of L-BFGS. An L1 penalty makes them proximal
Newton steps or, without a Hessian, L-BFGS steps that stay within one orthant.

The stopping test is the Newton decrement gᵀH⁻¹g, which is twice the fall in the objective
that is still to come, and which does not depend on the units of the columns.
"""

import math
from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Matrix
from hornbook._runtime.threads import checkpoint
from hornbook.linear._curvature import Curvature, hessian
from hornbook.linear._lasso import lasso_step
from hornbook.linear._log_loss import Bend, LogLoss, Point

LARGEST_HESSIAN = 2048
_PYTHON_NANOSECONDS = 1e5
_CHEAP = 8


class Penalty(NamedTuple):
    """``ridge / 2 * ‖slopes‖² + lasso * ‖slopes‖₁``, added to the loss."""

    ridge: float
    lasso: float

    def objective(self, point: Point) -> float:
        """Return the loss plus the penalty."""
        slopes = point.parameters[:, :-1]
        value = point.loss + self.ridge / 2 * float(np.vecdot(slopes, slopes).sum())
        return value + self.lasso * float(np.abs(slopes).sum()) if self.lasso else value

    def smooth_gradient(self, point: Point) -> Matrix:
        """Return the gradient of all but the L1 part."""
        gradient = self.ridge * point.parameters
        gradient[:, -1] = 0.0
        gradient += point.gradient
        return gradient

    def steepest(self, point: Point, smooth: Matrix) -> Matrix:
        """Return the subgradient of least norm, which is zero at the optimum."""
        if not self.lasso:
            return smooth
        resisted = -smooth.clip(-self.lasso, self.lasso)
        pull = np.where(point.parameters == 0, resisted, self.lasso * np.sign(point.parameters))
        pull[:, -1] = 0.0
        return smooth + pull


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


def hessian_price(loss: LogLoss, penalty: Penalty) -> float:
    """Return the cost of a Hessian in passes, or infinity if it is too large."""
    n_rows, width = loss.rows.shape
    size = math.prod(loss.shape)
    if size > LARGEST_HESSIAN or (width > max(2 * n_rows, 64) and size**2 > 1 << 20):
        return math.inf
    plain = loss.nanoseconds(Bend.NONE)
    extra = loss.nanoseconds(Bend.FULL) - plain + size**3 / 100 + 5 * size**2
    price = extra / (plain + _PYTHON_NANOSECONDS)
    # Proximal steps cannot share a Hessian, so the first commits a fit to several.
    return 5 * price if penalty.lasso and price >= _CHEAP else price


def first_bend(loss: LogLoss, penalty: Penalty) -> Bend:
    """Return what to measure at the start: a dear Hessian waits until it proves necessary."""
    return Bend.FULL if hessian_price(loss, penalty) < _CHEAP else Bend.DIAGONAL


def descend(
    loss: LogLoss, penalty: Penalty, point: Point, measured: Point, limits: Limits
) -> Descent:
    """Minimise from `point`, starting with the curvature of `measured`."""
    price = hessian_price(loss, penalty)
    model = Curvature(loss, penalty.ridge, measured, balanced=not penalty.lasso)
    objective, gradient = penalty.objective(point), penalty.smooth_gradient(point)
    since_measured: list[float] = []
    previous = math.inf
    n_iter = 0
    while True:
        checkpoint()
        if n_iter == 20:  # What keeps dependent columns steady holds back nearly dependent ones.
            model.damping = 1e-15
        has_hessian = measured.bend is Bend.FULL
        if has_hessian and (penalty.lasso or limits.exact):
            price = 0.0
        if has_hessian and penalty.lasso:
            matrix = hessian(loss, measured.curvature, penalty.ridge)
            step, fall = _proximal_step(matrix, model.damping, penalty, point, gradient)
        else:
            step, fall = _quasi_newton_step(model, penalty, point, gradient)
        left = fall
        if not has_hessian and price < math.inf and penalty.ridge and not penalty.lasso:
            # A diagonal can miss a flat valley, so a bound must bear its estimate out.
            left = max(fall, _largest_decrement(penalty, measured, gradient) / 1e4)
        goal = limits.tol**2 * objective
        at_rounding = previous <= left <= 1e-16 * objective
        converged = left <= goal or at_rounding or objective <= limits.least_objective
        if converged or n_iter >= limits.max_iter:
            break

        since_measured.append(previous := left)
        bend = _next_bend(price, since_measured, goal, n_iter)
        line = _Line(
            loss, penalty, point, objective, step, fall, bool(penalty.lasso) and not has_hessian
        )
        if bend is Bend.FULL:
            model.release()
        n_iter += 1
        if not (found := line.search(bend)):
            if measured is point:
                break
            # The model may have gone stale, so measure here before giving up.
            point = measured = loss.at(point.parameters, _best_bend(price))
            model.forget()
            model.remeasure(measured)
            continue

        moved, objective = found
        before, gradient = gradient, penalty.smooth_gradient(moved)
        if moved.bend is not Bend.FULL:
            taken = moved.parameters - point.parameters
            change = gradient - before
            model.learn(taken, change * (taken != 0) if penalty.lasso else change)
        point = moved
        if point.bend is not Bend.NONE:
            measured, since_measured = point, []
            model.remeasure(measured)
    decrement = math.sqrt(max(left, 0.0) / objective) if objective > 0 else 0.0
    return Descent(point, measured, step, decrement, n_iter, converged)


def _best_bend(price: float) -> Bend:
    return Bend.FULL if price < math.inf else Bend.DIAGONAL


def _next_bend(price: float, decrements: list[float], goal: float, n_iter: int) -> Bend:
    """Choose what the next pass measures, from the decrements since the last measurement."""
    if price == math.inf:
        return Bend.DIAGONAL if n_iter in (3, 15, 63, 255) else Bend.NONE
    # A long descent shows that the curvature changes too fast for old measurements to serve.
    price *= 0.5 ** (n_iter // 25)
    if price < 1:
        return Bend.FULL
    if len(decrements) < 2 + price // 4:
        return Bend.NONE
    recent = [max(decrement, 1e-300) for decrement in decrements[-5:]]
    pace = math.log(recent[0] / recent[-1]) / (len(recent) - 1)
    distance = math.log(recent[-1] / max(goal, 1e-300))
    return Bend.FULL if pace * (1.5 * price + 3) < distance else Bend.NONE


def _largest_decrement(penalty: Penalty, measured: Point, gradient: Matrix) -> float:
    """Bound the decrement, taking the penalty as the only curvature of the slopes."""
    slopes, intercepts = gradient[:, :-1], gradient[:, -1]
    bends = np.maximum(measured.curvature[0, :, -1], np.finfo(np.float64).tiny)
    return float(np.vecdot(slopes, slopes).sum() / penalty.ridge + (intercepts**2 / bends).sum())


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
    matrix: Matrix, damping: float, penalty: Penalty, point: Point, gradient: Matrix
) -> tuple[Matrix, float]:
    start = point.parameters
    prices = np.full(start.shape, penalty.lasso)
    prices[:, -1] = 0.0
    step = lasso_step(matrix, gradient.ravel(), start.ravel(), prices.ravel(), damping)
    step = step.reshape(start.shape)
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
        if not abs(rise) + self.fall <= 1e-10 * self.objective:
            return False
        steepest = self.penalty.steepest(point, self.penalty.smooth_gradient(point))
        return bool(np.vdot(steepest, self.step) <= 0.8 * self.fall)
