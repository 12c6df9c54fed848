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
from hornbook.linear._log_loss import Bend, LogLoss, Point


def hessian(loss: LogLoss, pair_grams: Array, ridge: float) -> Matrix:
    """Return the Hessian of the loss and the squared penalty, over the flattened parameters."""
    n_outputs, width = loss.shape
    if n_outputs == 1:
        matrix = pair_grams[0].copy()
    else:
        by_class = np.zeros((n_outputs, width, n_outputs, width))
        first, second = np.triu_indices(n_outputs, 1)
        by_class[first, :, second] = by_class[second, :, first] = pair_grams
        totals = by_class.sum(axis=2)
        np.negative(by_class, out=by_class)
        by_class[range(n_outputs), :, range(n_outputs)] = totals
        matrix = by_class.reshape(n_outputs * width, -1)
    matrix.reshape(-1)[:: len(matrix) + 1].reshape(-1, width)[:, :-1] += ridge
    if loss.origin is None:
        matrix[width - 1 :: width] = matrix[:, width - 1 :: width] = 0.0
    return matrix


class Curvature:
    """An approximate inverse of the Hessian."""

    def __init__(self, loss: LogLoss, ridge: float, measured: Point, balanced: bool) -> None:
        """With `balanced`, steps sum to zero over the classes, as the optimum does."""
        self._loss, self._ridge = loss, ridge
        self._balanced = balanced and loss.n_classes > 2
        # Steps are remembered for as long as they are cheap beside a pass over the rows.
        room = loss.nanoseconds(Bend.NONE) / (8 * measured.parameters.size)
        self._history: deque[tuple[Vector, Vector, float]] = deque(maxlen=int(np.clip(room, 5, 20)))
        self.remeasure(measured)

    def remeasure(self, point: Point) -> None:
        """Start from the curvature measured at `point`."""
        self.bend = point.bend
        self._inverse: Callable[[Matrix], Matrix] = np.copy  # Frees the old factor first.
        self._stretch = 1.0
        if point.bend is Bend.FULL:
            self.forget()
            factor = damped_cholesky(
                hessian(self._loss, point.curvature, self._ridge), overwrite=True
            )
            self._inverse = lambda right: factor.solve(right.ravel()).reshape(right.shape)
        else:
            self._inverse = _diagonal_inverse(self._loss, point.curvature, self._ridge)
            self._fit_stretch()

    def forget(self) -> None:
        """Drop the corrections."""
        self._history.clear()

    def learn(self, step: Matrix, change: Matrix) -> None:
        """Note that `step` made this `change` in the gradient."""
        agreement = float(np.vdot(step, change))
        if agreement > 0:
            self._history.append((step.ravel(), change.ravel(), agreement))
            if self.bend is Bend.DIAGONAL:
                self._fit_stretch()

    def _fit_stretch(self) -> None:
        """Scale the diagonal, which ignores correlation, to fit the latest step."""
        if self._history:
            _, change, agreement = self._history[-1]
            predicted = np.vdot(change, self._inverse(change.reshape(self._loss.shape)))
            self._stretch = agreement / predicted if predicted > 0 else 1.0

    def step(self, gradient: Matrix) -> Matrix:
        """Return the step to the minimum of the model, by the two loops of L-BFGS."""
        vector = -self._balance(gradient).ravel()
        shares = []
        for step, change, agreement in reversed(self._history):
            shares.append(step @ vector / agreement)
            vector = daxpy(change, vector, a=-shares[-1])
        vector = self._balance(self._inverse(vector.reshape(gradient.shape))).ravel()
        vector *= self._stretch
        for step, change, agreement in self._history:
            vector = daxpy(step, vector, a=shares.pop() - change @ vector / agreement)
        return vector.reshape(gradient.shape)

    def _balance(self, vectors: Matrix) -> Matrix:
        return vectors - vectors.mean(axis=0) if self._balanced else vectors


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
