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

_MOST_ROUNDS = 30
_SWEEPS = 20


def lasso_step(hessian: Matrix, gradient: Vector, start: Vector, prices: Vector) -> Vector:
    """Return the d that minimises ``gradient·d + ½ dᵀ hessian d + prices·|start + d|``."""
    position, slope = start.copy(), gradient.copy()
    for _ in range(_MOST_ROUNDS):
        checkpoint()
        _sweep(hessian, prices, position, slope)
        if _solve_with_signs(hessian, prices, position, slope):
            resting = (position == 0) & (prices > 0)
            if (np.abs(slope[resting]) <= prices[resting] * (1 + 1e-9)).all():
                break
    return position - start


def _solve_with_signs(hessian: Matrix, prices: Vector, position: Vector, slope: Vector) -> bool:
    """Move toward the minimum with these signs, until one would change; say if it got there."""
    free = np.flatnonzero((position != 0) | (prices == 0))
    values, rows = position[free], hessian[free]
    step = -damped_cholesky(rows.take(free, axis=1), overwrite=True).solve(
        slope[free] + prices[free] * np.sign(values)
    )
    crossing = (prices[free] > 0) & (values * (values + step) < 0)
    reach = np.divide(-values, step, out=np.ones(len(free)), where=crossing)
    moved = np.where(crossing & (reach == reach.min()), 0.0, values + reach.min() * step)
    position[free] = moved
    slope += (moved - values) @ rows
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
