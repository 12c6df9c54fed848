"""Models of the objective's curvature, which turn a gradient into a step.

A model starts from a measurement: the Hessian, or only its diagonal. Each step then
corrects it by the change that the step made in the gradient (L-BFGS), so that one costly
measurement serves several steps.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import daxpy

from hornbook._numerics.cholesky import damped_cholesky
from hornbook._runtime.arrays import Array, Matrix, ratio
from hornbook._runtime.jit import jit
from hornbook.linear._log_loss import Bend, LogLoss, Point
from hornbook.linear._memory import Memory, correct, remember
from hornbook.linear._passes import require_finite

_correct, _remember = jit(allocates=False)(correct), jit(allocates=False)(remember)


class Curvature:
    """An approximate inverse of the Hessian."""

    def __init__(self, loss: LogLoss, ridge: float, measured: Point, balanced: bool) -> None:
        """With `balanced`, steps sum to zero over the classes, as the optimum does."""
        self._loss, self._ridge = loss, ridge
        self._balanced = balanced and loss.n_classes > 2
        # Steps are remembered for as long as they are cheap beside a pass over the rows.
        room = loss.nanoseconds(Bend.NONE) / (8 * measured.parameters.size)
        self._memory = Memory.of(min(max(5, int(room)), 20), measured.parameters.size)
        self.damping = 1e-13
        self.remeasure(measured)

    def remeasure(self, point: Point) -> None:
        """Start from the curvature measured at `point`."""
        require_finite(point.curvature)
        self.measured, self._stretch = point, 1.0
        self.release()
        if point.bend is Bend.FULL:
            self.forget()
        self._fit_stretch()

    def release(self) -> None:
        """Free the factored Hessian, to make room for the next. It is rebuilt if needed."""
        self._inverse: Callable[[Matrix], Matrix] | None = None

    def matrix(self) -> Matrix:
        """Return the Hessian that was last measured, which must have been in full."""
        return self._loss.hessian(self.measured, self._ridge)

    def _solve(self, right: Matrix) -> Matrix:
        self._inverse = self._inverse or self._make_inverse()
        return self._inverse(right)

    def _make_inverse(self) -> Callable[[Matrix], Matrix]:
        if self.measured.bend is Bend.DIAGONAL:
            return _diagonal_inverse(self._loss, self.measured.curvature, self._ridge)
        factor = damped_cholesky(self.matrix(), self.damping, overwrite=True)
        return lambda right: factor.solve(right.ravel()).reshape(right.shape)

    def forget(self) -> None:
        """Drop the corrections."""
        self._memory.n_learnt[0] = 0

    def learn(self, step: Matrix, change: Matrix) -> None:
        """Note that `step` made this `change` in the gradient."""
        if _remember(self._memory, step.ravel(), change.ravel()) > 0:
            self._fit_stretch()

    def _fit_stretch(self) -> None:
        """Scale the diagonal, which ignores correlation, to fit the latest step."""
        _, changes, agreements, _, (n_learnt,) = self._memory
        if n_learnt and self.measured.bend is Bend.DIAGONAL:
            slot = (n_learnt - 1) % len(changes)
            change, agreement = changes[slot], agreements[slot]
            predicted = np.vdot(change, self._solve(change.reshape(self._loss.shape)))
            self._stretch = agreement / predicted if predicted > 0 else 1.0

    def step(self, gradient: Matrix) -> Matrix:
        """Return the step to the minimum of the model, by the two loops of L-BFGS."""
        vector = -self._balance(gradient)
        if not self._memory.n_learnt[0]:
            return self._balance(self._solve(vector))
        _correct(self._memory, vector.reshape(-1), True)
        vector = self._balance(self._solve(vector))
        vector *= self._stretch
        _correct(self._memory, vector.reshape(-1), False)
        return vector

    def _balance(self, vectors: Matrix) -> Matrix:
        return vectors - vectors.sum(axis=0) / len(vectors) if self._balanced else vectors


def _diagonal_inverse(loss: LogLoss, moments: Array, ridge: float) -> Callable[[Matrix], Matrix]:
    """Invert the Hessian that the columns would have if they were uncorrelated.

    That is a diagonal, plus a term of rank one for their means, which is the largest by far
    in counts and other data that is never negative.
    """
    sums, squares = moments
    totals = np.maximum(sums[:, -1], 1e-300)
    means = sums / totals[:, None]
    means[:, -1] = 0.0
    diagonal = np.maximum(squares - sums * means, 1e-12 * squares) + ridge
    scale = ratio(1.0, diagonal)
    scale[:, -1] = 0.0
    scaled_means = means * scale
    mean_weights = 1 / totals + np.vecdot(means, scaled_means)

    def inverse(right: Matrix) -> Matrix:
        result = right * scale
        along_means = np.vecdot(means, result)
        if loss.origin is None:  # Sherman and Morrison's formula.
            shares = along_means / mean_weights
        else:  # The intercept absorbs the means.
            shares = right[:, -1]
            result[:, -1] = shares * mean_weights - along_means
        for row, scaled, share in zip(result, scaled_means, shares, strict=True):
            daxpy(scaled, row, a=-share)
        return result

    return inverse
