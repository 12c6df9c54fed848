"""A smoother's rows, and coordinates in which windows are round and distances fit a float64."""

import math
from typing import NamedTuple

import numpy as np

from hornbook._numerics.products import middle
from hornbook._runtime.arrays import Array, Matrix, Vector, frozen
from hornbook._runtime.jit import jit

# Much farther than this many times the data's extent, all rows round to the same distance.
_HORIZON = 2.0**26
_LEAST_WEIGHT = 1e-200


class Training(NamedTuple):
    """Rows with positive weights, and where each of their columns lies."""

    X: Matrix
    y: Vector
    weights: Vector
    low: Vector
    high: Vector
    middle: Vector
    unit_weight: float
    """What a weight of 1 became."""

    @classmethod
    def of(cls, X: Matrix, y: Vector, weights: Vector) -> "Training":
        """Survey the columns, and scale the weights so that no sum overflows or vanishes."""
        heaviest = float(weights.max())
        weights = np.maximum(weights / heaviest, _LEAST_WEIGHT)
        return cls(X, y, weights, X.min(axis=0), X.max(axis=0), middle(X), 1 / heaviest)


class Coordinates:
    """Each column of some training rows, centred and divided by its width, times `unit`."""

    def __init__(self, training: Training, widths: Vector) -> None:
        low, high = training.low, training.high
        self._widths = frozen(widths)
        # Unit widths round nothing. Centring limits what others lose.
        self.is_exact = bool((widths == 1).all())
        self._centre = np.where(low == high, low, 0) if self.is_exact else training.middle
        with np.errstate(over="ignore", invalid="ignore"):
            self._low, self._high = self._in_widths(low), self._in_widths(high)
            self._extent = float((self._high - self._low).max())
        if not math.isfinite(self._extent):
            raise ValueError("The range of X, in bandwidths, does not fit a float64: rescale it.")
        # A power of two, with room to square gaps that are far smaller or larger than the extent.
        self.unit = 2.0 ** min(200 - math.frexp(self._extent)[1], 1000)

    def _in_widths(self, X: Array) -> Array:
        return (X - self._centre) / self._widths

    def place(self, X: Array, widest: float = 0.0) -> Matrix:
        """Return the coordinates of any rows, for windows of up to `widest` widths.

        Rows beyond the horizon are drawn in to it.
        """
        horizon = _HORIZON * min(max(self._extent, widest), 2.0**400 / self.unit, 1e300)
        points = np.empty(X.shape)
        if _place(frozen(X), self._centre, self._widths, self.unit, self._low, horizon, points):
            return points
        if not np.isfinite(X).all():
            raise ValueError("X holds NaN or infinity.")
        with np.errstate(over="ignore", invalid="ignore"):
            points = np.nan_to_num(self._in_widths(X))
            inside = points.clip(self._low, self._high)
            beyond = np.nan_to_num(points - inside)
            gap = np.abs(beyond).max(axis=1)
            is_far = gap > horizon
            points[is_far] = inside[is_far] + beyond[is_far] / gap[is_far, None] * horizon
        return points * self.unit


@jit(allocates=False)
def _place(
    X: Matrix,
    centre: Vector,
    widths: Vector,
    unit: float,
    low: Vector,
    horizon: float,
    points: Matrix,
) -> bool:
    """Fill `points`, and return whether they are all within the horizon."""
    n_near = 0
    for row in range(len(X)):
        for column in range(X.shape[1]):
            value = (X[row, column] - centre[column]) / widths[column]
            n_near += abs(value - low[column]) <= horizon
            points[row, column] = value * unit
    return n_near == X.size
