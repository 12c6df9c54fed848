"""The decision stump of least weighted error.

Give each row's weight the sign of its label. A threshold's *lead* is the signed weight below
it minus that above it, and the better of its two stumps has error (total - |lead|) / 2. The
missing rows go where they agree with the stump, which adds the same to every threshold.

The bins' weights give the lead at their edges and bound it in between, so only the few bins
that could hold the winner are swept row by row. A sweep also shows how far short of its bound
a bin falls. That shortfall is a sum of weights, and boosting only raises weights, so it
tightens the bound in later rounds too.

Weights are counted in whole `units`, about 2⁶⁰ in all, so sums are exact: the same in any
order and on any number of threads.

Ties go to the lowest feature, then the lowest threshold, then missing values to the right.
"""

import math
from typing import NamedTuple

import numpy as np

from hornbook._numerics.columns import ROW, TIE
from hornbook._runtime.arrays import Array, Indices, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.prefetch import prefetch
from hornbook.boosting._bins import NO_BIN, Bins

_ROWS_AHEAD = 48

NOTE = np.dtype(
    [
        ("lead", "i8"),  # At the bin's first row.
        ("reach", "i8"),  # No stump in the bin has a greater edge.
        ("short_of_top", "i8"),  # At its last sweep: how far its leads stayed from their bounds.
        ("short_of_bottom", "i8"),
    ],
    align=True,
)
"""What the search knows of a bin."""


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


@jit(helper=True)
def best_stump(bins: Bins, weights: Vector, mass: Indices, notes: Array) -> Found:
    """Search all stumps. `mass` has each bin's positive and negative units, then all rows'."""
    entries, first, start, is_mixed, unlisted = bins
    positive, negative = mass[-2], mass[-1]
    tolerance = int(2 * TIE * (positive + negative))
    best = 0
    for feature in range(len(entries)):
        low, missing, crowded = first[feature] & ROW, first[feature + 1] - 1, unlisted[feature]
        if crowded != NO_BIN:
            for sign in range(2):
                rest = mass[sign - 2] + mass[2 * crowded + sign]
                for each in range(low, missing + 1):
                    rest -= mass[2 * each + sign]
                mass[2 * crowded + sign] = rest
        absent = mass[2 * missing] - mass[2 * missing + 1]
        lead = absent - (positive - negative)
        for each in range(low, missing):
            note, up, down = notes[each], 2 * mass[2 * each], 2 * mass[2 * each + 1]
            edge = abs(lead) + abs(absent)
            bound = _larger(lead + up - note.short_of_top, down - lead - note.short_of_bottom)
            note.lead, note.reach = lead, bound + abs(absent) if is_mixed[each] else edge
            best = _larger(best, edge)
            lead += up - down

    # Sweep the bins that may hold the best, and then the first that does, as far as the stump.
    for is_last_pass in range(2):
        for feature in range(len(entries)):
            missing = first[feature + 1] - 1
            absent = mass[2 * missing] - mass[2 * missing + 1]
            for each in range(first[feature] & ROW, missing):
                note = notes[each]
                if note.reach < best - tolerance:
                    continue
                lead = top = bottom = note.lead
                end = start[each + 1] if is_mixed[each] else start[each] + 1
                for position in range(start[each] & ROW, end):
                    entry = entries[feature, position]
                    if position + _ROWS_AHEAD < end:
                        prefetch(weights, entries[feature, position + _ROWS_AHEAD] & ROW)
                    if entry < 0:
                        if is_last_pass and abs(lead) + abs(absent) >= best - tolerance:
                            return _orient(feature, position, lead, absent, tolerance)
                        top, bottom = _larger(top, lead), -_larger(-bottom, -lead)
                    weight = weights[entry & ROW]
                    is_negative = math.copysign(1.0, weight) < 0  # Even if it has underflowed.
                    lead += (2 - 4 * is_negative) * units(weight)
                note.short_of_top = note.lead + 2 * mass[2 * each] - top
                note.short_of_bottom = bottom - (note.lead - 2 * mass[2 * each + 1])
                note.reach = _larger(top, -bottom) + abs(absent)
                best = _larger(best, note.reach)
    return _orient(0, 0, 0, 0, tolerance)


@jit(inline=True)
def scale_notes(notes: Array, scale: float, n_rows: int) -> None:
    """Keep the shortfalls true, rounding included, when all weights shrink by `scale`."""
    for note in notes:
        note.short_of_top = _larger(int((note.short_of_top - 2 * n_rows) * scale * 0.999), 0)
        note.short_of_bottom = _larger(int((note.short_of_bottom - 2 * n_rows) * scale * 0.999), 0)


@jit(inline=True)
def _larger(one: int, other: int) -> int:
    return one if one > other else other


@jit(inline=True)
def _orient(feature: int, position: int, lead: int, absent: int, tolerance: int) -> Found:
    # With no lead, either direction will do: take the one that sends missing rows right.
    direction = 1 if (lead if abs(lead) > tolerance else -absent) > tolerance else -1
    missing_left = direction * absent > tolerance
    edge = direction * (lead + absent if missing_left else lead - absent)
    return Found(int(feature), int(position), direction, missing_left, edge)
