"""The choice of the rows that one round of the kernel solver improves.

A row's residual y − f(x) is the slope of the dual along its coefficient. The dual is at its
maximum when no coefficient that can rise has a larger residual than one that can fall; the
largest such excess is the violation. A working set takes the rows most eager to rise and as
many most eager to fall, found in O(n) through a histogram.
"""

from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Indices, Mask, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.scalars import pick

_BINS = 256
# Rows that are content now, but only just, may not be once the others have moved. So rows are
# considered until they are this many violations behind the most eager.
_REACH = 1.25


class Dual(NamedTuple):
    """The state of the dual problem: one item of each array for each of its `rows`.

    The items change places, so that a working set is always at the front.
    """

    rows: Indices
    coefficients: Vector
    bounds: Vector
    """A coefficient lies between zero and its row's cost times its sign."""
    residuals: Vector
    has_bias: bool

    def front(self, size: int) -> "Dual":
        """Return a view of the first items."""
        return Dual._make([*(items[:size] for items in self[:-1]), self.has_bias])


@jit(inline=True)
def can_move(coefficient: float, bound: float) -> tuple[bool, bool]:
    """Say whether a coefficient can rise, and whether it can fall."""
    return (coefficient < bound) | (coefficient < 0), (coefficient > bound) | (coefficient > 0)


class Survey(NamedTuple):
    """How far the dual is from its maximum."""

    rise: float
    """The largest residual of a coefficient that can rise."""
    fall: float
    """The smallest residual of a coefficient that can fall."""
    n_free: int

    @property
    def violation(self) -> float:
        """Zero or less at the maximum."""
        return self.rise - self.fall


@jit(allocates=False)
def survey(dual: Dual, free: Mask) -> Survey:
    """Survey the dual, and mark the rows whose coefficients are between their bounds."""
    # Without a bias, a residual must be compared with zero as well.
    rise = -np.inf if dual.has_bias else 0.0
    fall, n_free = -rise, 0
    for row in range(len(free)):
        can_rise, can_fall = can_move(dual.coefficients[row], dual.bounds[row])
        rising = pick(can_rise, dual.residuals[row], -np.inf)
        falling = pick(can_fall, dual.residuals[row], np.inf)
        rise, fall = rising if rising > rise else rise, falling if falling < fall else fall
        free[row] = can_rise & can_fall
        n_free += can_rise & can_fall
    return Survey(rise, fall, n_free)


def choose(dual: Dual, found: Survey, kept: Mask, count: int) -> int:
    """Bring the `kept` rows to the front, with up to `count` more that would move each way.

    Return how many that makes.
    """
    ranks, quotas = np.empty(len(dual.rows), np.uint16), np.zeros(2 * _BINS + 1, np.intp)
    return _choose(dual, found, kept, count, ranks, quotas)


@jit(allocates=False)
def _choose(
    dual: Dual, found: Survey, kept: Mask, count: int, ranks: Indices, quotas: Indices
) -> int:
    """Rank rows in bins from the most eager on, risers then fallers; the rest come last."""
    rows, coefficients, bounds, residuals, _ = dual
    bins_per_unit = _BINS / (_REACH * (found.rise - found.fall))
    for row in range(len(rows)):
        can_rise, can_fall = can_move(coefficients[row], bounds[row])
        rising = pick(can_rise, found.rise - residuals[row], np.inf)
        falling = pick(can_fall, residuals[row] - found.fall, np.inf)
        # Rounding up leaves the first bin to the most eager rows alone.
        behind = np.ceil(pick(falling < rising, falling, rising) * bins_per_unit)
        competes = (behind >= 0) & (behind < _BINS) & ~kept[row]
        ranks[row] = pick(competes, behind + _BINS * (falling < rising), 2.0 * _BINS)
    for row in range(len(rows)):
        quotas[ranks[row]] += 1
    left = quotas[2 * _BINS] = 0
    for rank in range(2 * _BINS):
        left = left if rank % _BINS else count
        quotas[rank] = min(quotas[rank], left)
        left -= quotas[rank]

    size = 0
    for row in range(len(rows)):
        if kept[row] | (quotas[ranks[row]] > 0):
            quotas[ranks[row]] -= 1
            rows[size], rows[row] = rows[row], rows[size]
            coefficients[size], coefficients[row] = coefficients[row], coefficients[size]
            bounds[size], bounds[row] = bounds[row], bounds[size]
            residuals[size], residuals[row] = residuals[row], residuals[size]
            kept[size], kept[row] = kept[row], kept[size]
            size += 1
    return size
