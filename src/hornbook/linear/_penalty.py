"""The elastic net penalty of logistic regression, which spares the intercepts."""

from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Matrix
from hornbook.linear._log_loss import Point


class Penalty(NamedTuple):
    """``ridge / 2 * ‖slopes‖² + lasso * ‖slopes‖₁``, added to the loss."""

    ridge: float
    lasso: float

    @property
    def is_squared(self) -> bool:
        """Whether there is a penalty, and all of it is smooth."""
        return self.ridge > 0 and not self.lasso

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
