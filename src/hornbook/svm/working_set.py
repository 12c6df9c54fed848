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

BINS = 256
# Rows that are content now, but only just, may not be once the others have moved. So rows are
# considered until they are this many violations behind the most eager.
_REACH = 1.25
_NEWCOMERS = 190
# How far one round lowers the violation before the other rows are consulted.
_ROUND_REDUCTION = 0.02


class Dual(NamedTuple):
    """The state of the dual problem: one item of each array for each of its `rows`."""

    rows: Indices
    coefficients: Vector
    lower: Vector
    upper: Vector
    residuals: Vector
    has_bias: bool

    def part(self, chosen: Indices) -> "Dual":
        """Return a copy of the chosen rows."""
        return Dual(
            self.rows[chosen],
            self.coefficients[chosen],
            self.lower[chosen],
            self.upper[chosen],
            self.residuals[chosen],
            self.has_bias,
        )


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
    for row in range(len(dual.rows)):
        can_rise = dual.coefficients[row] < dual.upper[row]
        can_fall = dual.coefficients[row] > dual.lower[row]
        rise = max(rise, dual.residuals[row] if can_rise else -np.inf)
        fall = min(fall, dual.residuals[row] if can_fall else np.inf)
        free[row] = can_rise & can_fall
        n_free += can_rise & can_fall
    return Survey(rise, fall, n_free)


@jit(inline=True)
def ambition(found: Survey, target: float) -> tuple[int, float]:
    """Return how many rows may join a round each way, and the violation at which it ends."""
    goal = max(0.7 * target, _ROUND_REDUCTION * (found.rise - found.fall))
    return max(_NEWCOMERS, found.n_free // 4), goal


@jit(inline=True)
def _rank(dual: Dual, row: int, found: Survey, bins_per_unit: float) -> tuple[int, int]:
    """Return the way a row would move, and its bin: 0 is most eager, `BINS` is content."""
    residual = dual.residuals[row]
    rising = found.rise - residual if dual.coefficients[row] < dual.upper[row] else np.inf
    falling = residual - found.fall if dual.coefficients[row] > dual.lower[row] else np.inf
    behind = min(rising, falling) * bins_per_unit
    # Rounding up leaves the first bin to the most eager rows alone.
    return int(falling < rising), int(np.ceil(behind)) if 0 <= behind < BINS else BINS


class WorkingSet(NamedTuple):
    """The dual's items, in an order that puts the `size` chosen ones first."""

    order: Indices
    rows: Indices
    """The training row of each."""
    size: int


def choose(dual: Dual, found: Survey, kept: Mask, count: int) -> WorkingSet:
    """Choose the `kept` rows, and up to `count` more that would move each way."""
    listing, quotas = np.empty((2, len(kept)), np.intp), np.empty((2, BINS + 1), np.intp)
    return WorkingSet(
        listing[0], listing[1], list_chosen(dual, found, kept, count, quotas, listing)
    )


@jit(allocates=False)
def list_chosen(
    dual: Dual, found: Survey, kept: Mask, count: int, quotas: Indices, listing: Indices
) -> int:
    """Do the work of `choose`, in the room given: `listing` gets the order and its rows."""
    n_rows = len(dual.rows)
    bins_per_unit = BINS / (_REACH * (found.rise - found.fall))
    for place in range(BINS + 1):
        quotas[0, place] = quotas[1, place] = 0
    for row in range(n_rows):
        quotas[_rank(dual, row, found, bins_per_unit)] += not kept[row]
    for way in range(2):
        left = count
        for place in range(BINS):
            quotas[way, place] = min(quotas[way, place], left)
            left -= quotas[way, place]
        quotas[way, BINS] = 0

    n_chosen = 0
    for row in range(n_rows):
        rank = _rank(dual, row, found, bins_per_unit)
        is_new = (quotas[rank] > 0) & (not kept[row])
        quotas[rank] -= is_new
        is_chosen = is_new | kept[row]
        place = n_chosen if is_chosen else n_rows - 1 - (row - n_chosen)
        listing[0, place], listing[1, place] = row, dual.rows[row]
        n_chosen += is_chosen
    return n_chosen
