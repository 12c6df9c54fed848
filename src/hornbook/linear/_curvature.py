"""Models of the objective's curvature, which turn a gradient into a step.

A model starts from a measurement: the Hessian, or only its diagonal. Each step then
corrects it by the change that the step made in the gradient (L-BFGS), so that one costly
measurement serves several steps.
"""

from collections import deque
from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import daxpy

from hornbook._numerics.cholesky import damped_cholesky
from hornbook._runtime.arrays import Array, Matrix, Vector
from hornbook._runtime.jit import jit
from hornbook.linear._log_loss import Bend, LogLoss, Point


def hessian(loss: LogLoss, pair_grams: Array, ridge: float) -> Matrix:
    """Return the Hessian of the loss and the squared penalty, over the flattened parameters."""
    n_outputs, width = loss.shape
    by_class = np.zeros((n_outputs, width, n_outputs, width))
    _add_pairs(pair_grams, by_class)
    matrix = by_class.reshape(n_outputs * width, -1)
    matrix.reshape(-1)[:: len(matrix) + 1].reshape(-1, width)[:, :-1] += ridge
    if loss.origin is None:
        matrix[width - 1 :: width] = matrix[:, width - 1 :: width] = 0.0
    return matrix


@jit(allocates=False)
def _add_pairs(pair_grams: Matrix, by_class: Array) -> None:
    """Add each pair's Gram matrix to its two classes, and subtract it between them."""
    n_outputs, width = by_class.shape[:2]
    pair = 0
    for one in range(max(1, n_outputs - 1)):
        for other in range(min(one + 1, n_outputs - 1), n_outputs):
            for row in range(width):
                for column in range(width):
                    high, low = max(row, column), min(row, column)
                    value = pair_grams[pair, high * (high + 1) // 2 + low]
                    by_class[one, row, one, column] += value
                    if other != one:  # Of two classes, one has no parameters.
                        by_class[other, row, other, column] += value
                        by_class[one, row, other, column] = -value
                        by_class[other, row, one, column] = -value
            pair += 1


class Curvature:
    """An approximate inverse of the Hessian."""

    def __init__(self, loss: LogLoss, ridge: float, measured: Point, balanced: bool) -> None:
        """With `balanced`, steps sum to zero over the classes, as the optimum does."""
        self._loss, self._ridge = loss, ridge
        self._balanced = balanced and loss.n_classes > 2
        # Steps are remembered for as long as they are cheap beside a pass over the rows.
        room = loss.nanoseconds(Bend.NONE) / (8 * measured.parameters.size)
        self._history: deque[tuple[Vector, Vector, float]] = deque(maxlen=int(np.clip(room, 5, 20)))
        self.damping = 1e-13
        self.remeasure(measured)

    def remeasure(self, point: Point) -> None:
        """Start from the curvature measured at `point`."""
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
        return hessian(self._loss, self.measured.curvature, self._ridge)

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
        self._history.clear()

    def learn(self, step: Matrix, change: Matrix) -> None:
        """Note that `step` made this `change` in the gradient."""
        agreement = float(np.vdot(step, change))
        if agreement > 0:
            self._history.append((step.ravel(), change.ravel(), agreement))
            self._fit_stretch()

    def _fit_stretch(self) -> None:
        """Scale the diagonal, which ignores correlation, to fit the latest step."""
        if self._history and self.measured.bend is Bend.DIAGONAL:
            _, change, agreement = self._history[-1]
            predicted = np.vdot(change, self._solve(change.reshape(self._loss.shape)))
            self._stretch = agreement / predicted if predicted > 0 else 1.0

    def step(self, gradient: Matrix) -> Matrix:
        """Return the step to the minimum of the model, by the two loops of L-BFGS."""
        vector = -self._balance(gradient).ravel()
        shares = []
        for step, change, agreement in reversed(self._history):
            shares.append(step @ vector / agreement)
            vector = daxpy(change, vector, a=-shares[-1])
        vector = self._balance(self._solve(vector.reshape(gradient.shape))).ravel()
        vector *= self._stretch
        for step, change, agreement in self._history:
            vector = daxpy(step, vector, a=shares.pop() - change @ vector / agreement)
        return vector.reshape(gradient.shape)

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
    scale = np.divide(1.0, diagonal, out=np.zeros(diagonal.shape), where=diagonal > 0)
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
