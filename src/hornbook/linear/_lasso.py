"""The minimum of a quadratic plus an L1 penalty: a proximal Newton step.

Coordinate descent finds out which coefficients are non-zero, and with which signs, but
crawls when columns are correlated. Given the signs the problem is a linear system, so the
two alternate until the system's solution keeps its signs and no zero wants to move.
"""

import numpy as np

from hornbook._numerics.cholesky import damped_cholesky
from hornbook._runtime.arrays import Matrix, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.threads import checkpoint

_MOST_SOLVES = 200
_SWEEPS = 20


def lasso_step(
    hessian: Matrix, gradient: Vector, start: Vector, prices: Vector, damping: float
) -> Vector:
    """Return the d that minimises ``gradient·d + ½ dᵀ hessian d + prices·|start + d|``."""
    position, slope = start.copy(), gradient.copy()
    settled = True
    for _ in range(_MOST_SOLVES):
        checkpoint()
        # Sweeping before the signs have settled would only undo the last solve.
        if settled:
            _sweep(hessian, prices, position, slope)
        settled = _solve_with_signs(hessian, prices, position, slope, damping)
        resting = position == 0
        if settled and (np.abs(slope) <= prices * (1 + 1e-9))[resting & (prices > 0)].all():
            break
    return position - start


def _solve_with_signs(
    hessian: Matrix, prices: Vector, position: Vector, slope: Vector, damping: float
) -> bool:
    """Move toward the minimum with these signs, stopping at zero; say if all signs held."""
    free = np.flatnonzero((position != 0) | (prices == 0))
    values, rows = position[free], hessian[free]
    inner, pull = rows.take(free, axis=1), slope[free] + prices[free] * np.sign(values)
    step = -damped_cholesky(inner, damping).solve(pull)
    crossing = (prices[free] > 0) & (values * (values + step) < 0)
    move = step
    if crossing.any():
        reach = np.divide(-values, step, out=np.full(len(free), np.inf), where=crossing)
        # Up to the first zero the objective surely falls. Going on may find many zeros at once.
        stops = np.append(np.sort(reach[crossing]), 1.0)
        lengths = stops[np.geomspace(1, len(stops), 8).round().astype(int) - 1, None]
        moves = np.where(reach <= lengths, -values, lengths * step)
        move = moves[np.argmin(np.vecdot(moves, pull + moves @ inner / 2))]
    position[free] += move
    slope += move @ rows
    return not crossing.any()


@jit(allocates=False)
def _sweep(hessian: Matrix, prices: Vector, position: Vector, slope: Vector) -> None:
    for _ in range(_SWEEPS):
        for index in range(len(position)):
            bend = hessian[index, index]
            if bend > 0:
                pull = bend * position[index] - slope[index]
                kept = max(pull - prices[index], 0.0) + min(pull + prices[index], 0.0)
                move = kept / bend - position[index]
                if move != 0:
                    position[index] = kept / bend
                    for other in range(len(position)):
                        slope[other] += move * hessian[index, other]
