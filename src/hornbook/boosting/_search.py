"""The decision stump of least weighted error.

Give each row's weight the sign of its label. A threshold's *lead* is the signed weight below
it minus that above it, and the better of its two stumps has error (total - |lead|) / 2. The
missing rows go where they agree with the stump, which adds the same to every threshold.

The bins' weights give the lead at their edges and bound it in between, so only the few bins
that could hold the winner are swept row by row. Weights are counted in whole `units`, about
2⁶⁰ in all: sums are exact, and so the same in any order and on any number of threads.

Ties go to the lowest feature, then the lowest threshold, then missing values to the right.
"""

import math
from typing import NamedTuple

from hornbook._numerics.columns import ROW, TIE
from hornbook._runtime.arrays import Array, Indices, Vector
from hornbook._runtime.jit import jit
from hornbook.boosting._bins import NO_BIN, Bins


class Found(NamedTuple):
    """A stump, which says `direction` for the rows before `position` in a sorted column."""

    feature: int
    position: int
    direction: int
    missing_left: bool
    edge: int
    """The weight that it gets right, minus the weight that it gets wrong."""


@jit(inline=True)
def units(weight: float) -> int:
    """Return the size of a signed weight as a whole number, which is never zero."""
    return int(abs(weight)) + 1


@jit(inline=True)
def is_negative(weight: float) -> int:
    """Return 1 for a row of the negative class, even if its weight has underflowed."""
    return int(math.copysign(1.0, weight) < 0)


@jit(helper=True)
def best_stump(bins: Bins, weights: Vector, mass: Array, scratch: Indices) -> Found:
    """Search all stumps. `mass` has each bin's positive and negative units, then all rows'."""
    entries, first, start, is_mixed, unlisted = bins
    lead_at, reach = scratch[0], scratch[1]
    positive, negative = mass[-2], mass[-1]
    tolerance = int(2 * TIE * (positive + negative))
    best = 0
    for feature in range(len(entries)):
        low, missing, crowded = first[feature], first[feature + 1] - 1, unlisted[feature]
        if crowded != NO_BIN:
            for sign in range(2):
                rest = mass[sign - 2] + mass[2 * crowded + sign]
                for each in range(low, missing + 1):
                    rest -= mass[2 * each + sign]
                mass[2 * crowded + sign] = rest
        absent = mass[2 * missing] - mass[2 * missing + 1]
        lead = absent - (positive - negative)
        for each in range(low & ROW, missing):
            up, down = 2 * mass[2 * each], 2 * mass[2 * each + 1]
            edge = abs(lead) + abs(absent)
            bound = (lead + up if lead + up > down - lead else down - lead) + abs(absent)
            lead_at[each], reach[each] = lead, bound if is_mixed[each] else edge
            best = edge if edge > best else best
            lead += up - down

    # Sweep the bins that may hold the best, and then the first that does, as far as the stump.
    position = lead = feature = absent = 0
    for is_last_pass in range(2):
        for feature in range(len(entries)):
            missing = first[feature + 1] - 1
            absent = mass[2 * missing] - mass[2 * missing + 1]
            for each in range(first[feature] & ROW, missing):
                if reach[each] < best - tolerance:
                    continue
                lead, most = lead_at[each], 0
                end = start[each + 1] if is_mixed[each] else start[each] + 1
                for position in range(start[each] & ROW, end):
                    entry = entries[feature, position]
                    edge = abs(lead) + abs(absent) if entry < 0 else 0
                    if is_last_pass and edge >= best - tolerance:
                        return _orient(feature, position, lead, absent, tolerance)
                    most = edge if edge > most else most
                    weight = weights[entry & ROW]
                    lead += (2 - 4 * is_negative(weight)) * units(weight)
                reach[each] = most
                best = most if most > best else best
    return _orient(0, 0, 0, 0, tolerance)


@jit(inline=True)
def _orient(feature: int, position: int, lead: int, absent: int, tolerance: int) -> Found:
    direction = 1 if lead > tolerance else -1
    missing_left = direction * absent > tolerance
    edge = direction * (lead + absent if missing_left else lead - absent)
    return Found(int(feature), int(position), direction, missing_left, edge)
