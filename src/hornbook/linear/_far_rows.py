"""A watch for a Newton decrement that is small only through the curvature of a far-out row.

Such a row, with a fill value of 1e20 say, pins a slope near zero. Each step then moves its log
odds by 1 and divides its pull by e, until the other rows' pull is felt and frees the slope. So a
descent has not ended while its gradient is large and its steps still move some row.
"""

import math

import numpy as np

from hornbook._runtime.arrays import Matrix
from hornbook.linear._log_loss import LogLoss, Point
from hornbook.linear._penalty import Penalty

_LONG_MOVE = 0.01
_MOST_IDLE_STEPS = 12


class FarRows:
    """The watch over one descent."""

    def __init__(self, loss: LogLoss, penalty: Penalty) -> None:
        self._loss, self._penalty = loss, penalty
        self._least_pull, self._n_idle = math.inf, 0

    @property
    def is_hopeless(self) -> bool:
        """Whether the last steps that were held back have not lessened the pull."""
        return self._n_idle > _MOST_IDLE_STEPS

    def hold_back(self, point: Point, gradient: Matrix, step: Matrix, goal: float) -> bool:
        """Return whether a descent that seems to have converged must take `step`, and go on.

        It may lengthen the step by a few units in the last place.
        """
        slopes = self._penalty.steepest(point, gradient)[:, :-1]
        pulls = np.square(slopes).sum(axis=0)
        pull = float(pulls.sum())
        # Looking takes a pass. It is spared where columns of ordinary size explain the gradient.
        if pull <= 100 * goal * (point.loss + self._penalty.ridge):
            return False
        self._n_idle = 0 if pull < 0.99 * self._least_pull else self._n_idle + 1
        self._least_pull = min(pull, self._least_pull)
        if len(step) > 1:  # The row may pin two classes' slopes closer than rounding can show.
            column = pulls.argmax()
            units = np.finfo(float).eps * np.abs(point.parameters[:, column])
            step[:, column] -= 4 * units * np.sign(slopes[:, column])
        return self._loss.largest_change(point.parameters, step) > _LONG_MOVE
