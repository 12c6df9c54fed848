"""The best split of a node's categories into two subsets. Missing cells are one more level.

For squared error or two classes, some best subset is a run of the levels in order of their
mean (Fisher 1958; Breiman et al. 1984), which costs O(L log L) for L levels. That fails with
more classes, or when the best run leaves a side too small. Then every subset is tried, up to
`EXHAUSTIVE_LEVELS` levels; above that, every run in order of each class's share.
"""

from typing import NamedTuple

import numpy as np

from hornbook._numerics.columns import Entries
from hornbook._runtime.arrays import Mask, Matrix, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import lowest_bit
from hornbook.tree._criteria import WEIGHT_NOISE, Criterion, Stakes, merit, total_first_value
from hornbook.tree._sorting import Sorter, sort_keys

EXHAUSTIVE_LEVELS = 10

# A tally holds a number of rows, their weight, and then their total for each output.
_ROWS, _WEIGHT, _OUTPUTS = 0, 1, 2


class Levels(NamedTuple):
    """One thread's space for the levels that are present in a node."""

    is_categorical: Mask
    tallies: Matrix
    """One a level, and at the end those of the left side and of the whole node."""
    sorter: Sorter
    goes_left: Mask

    @classmethod
    def empty(cls, is_categorical: Mask, n_levels: int, n_outputs: int) -> "Levels":
        """Make room for `n_levels` levels."""
        tallies = np.empty((n_levels + 2, _OUTPUTS + n_outputs))
        return cls(is_categorical, tallies, Sorter.empty(n_levels), np.empty(n_levels, np.bool_))


@jit(helper=True)
def score_subsets(
    criterion: Criterion, column: Entries, stakes: Stakes, levels: Levels, enough: float
) -> float:
    """Return the best gain; or the first that is `enough`, with its subset in `goes_left`."""
    _, tallies, sorter, goes_left = levels
    left, whole, width = len(tallies) - 2, len(tallies) - 1, tallies.shape[1]
    n_levels = _tally_levels(criterion, column[: stakes.size], tallies)
    n_classes, unsplit = 0, 0.0
    for output in range(_OUTPUTS, width):
        n_classes += tallies[whole, output] != 0
        unsplit += merit(criterion, tallies[whole, output], stakes.weight)
    are_few = n_levels <= EXHAUSTIVE_LEVELS

    # Each output gives an order of the levels; the pass after the last tries every subset.
    best = best_of_any_size = -np.inf
    for key in range(width if are_few and n_classes > 2 else _OUTPUTS, width + 1):
        if key == width:
            if not are_few or (n_classes <= 2 and best >= best_of_any_size):
                break
        elif width > _OUTPUTS + 1 and tallies[whole, key] == 0:
            continue
        else:
            for level in range(n_levels):
                sorter.keys[level] = tallies[level, key] / tallies[level, _WEIGHT]
            sort_keys(sorter, n_levels)
        for level in range(n_levels):
            goes_left[level] = False
        for item in range(width):
            tallies[left, item] = 0.0

        for step in range(1, n_levels if key < width else 1 << (n_levels - 1)):
            # In Gray's order, each subset differs from the last by one level.
            level = sorter.order[step - 1] if key < width else lowest_bit(step)
            sign = -1.0 if goes_left[level] else 1.0
            goes_left[level] = sign > 0
            for item in range(width):
                tallies[left, item] += sign * tallies[level, item]
            gain, is_allowed = _split_merit(criterion, tallies[left], tallies[whole], stakes)
            gain -= unsplit
            if gain > best_of_any_size:
                best_of_any_size = gain
            if is_allowed and gain > best:
                best = gain
                if gain >= enough:
                    return gain
    return best


@jit(inline=True)
def _tally_levels(criterion: Criterion, column: Entries, tallies: Matrix) -> int:
    n_levels, at, whole = 0, 0, tallies[len(tallies) - 1]
    for item in range(len(whole)):
        whole[item] = 0.0
    while at < len(column):
        tally = tallies[n_levels]
        count, tally[_WEIGHT] = total_first_value(criterion, column[at:], tally[_OUTPUTS:])
        tally[_ROWS] = count
        for item in range(len(whole)):
            whole[item] += tally[item]
        n_levels, at = n_levels + 1, at + count
    return n_levels


@jit(inline=True)
def _split_merit(
    criterion: Criterion, left: Vector, whole: Vector, stakes: Stakes
) -> tuple[float, bool]:
    """Return the merit of the two sides, and whether both are large enough."""
    noise = stakes.weight * WEIGHT_NOISE
    left_weight, right_weight = left[_WEIGHT], whole[_WEIGHT] - left[_WEIGHT]
    left_weight = left_weight if left_weight > noise else noise
    right_weight = right_weight if right_weight > noise else noise
    total = 0.0
    for output in range(_OUTPUTS, len(left)):
        total += merit(criterion, left[output], left_weight)
        total += merit(criterion, whole[output] - left[output], right_weight)
    has_rows = stakes.least_rows <= left[_ROWS] <= stakes.size - stakes.least_rows
    has_weight = left_weight >= stakes.least_weight and right_weight >= stakes.least_weight
    return total, has_rows and has_weight
