"""Sequential minimal optimisation of a few rows whose kernel values are all at hand.

A row's residual y − f(x) is the slope of the dual along its coefficient. The dual is at its
maximum when no coefficient that can rise has a larger residual than one that can fall.
Each step takes the largest residual that can rise, finds the partner that gains most by
falling as much, and moves the two to their best point. A step is two SIMD passes.
"""

from typing import Any, NamedTuple

import numpy as np

from hornbook._runtime.arrays import Array, Indices, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import (
    absolute,
    bits,
    fma,
    greatest,
    lane,
    lowest_bit,
    maximum,
    store,
    where,
)
from hornbook._runtime.strips import STRIP_BYTES, full_like, load_strip, spread_item

# The rows of the scratch matrix. A barrier is 0 if the move is allowed, and infinite if not.
_RESIDUALS, _RISE_BARRIER, _FALL_BARRIER, _DIAGONAL = range(4)


class Dual(NamedTuple):
    """The state of the dual problem: one item of each array for each row."""

    coefficients: Vector
    lower: Vector
    upper: Vector
    residuals: Vector

    def part(self, chosen: Indices) -> "Dual":
        """Return a copy of the chosen rows."""
        return Dual(*(values[chosen] for values in self))


@jit(inline=True)
def _set_barriers(scratch: Array, dual: Dual, row: int) -> None:
    scratch[_RISE_BARRIER, row] = 0.0 if dual.coefficients[row] < dual.upper[row] else np.inf
    scratch[_FALL_BARRIER, row] = 0.0 if dual.coefficients[row] > dual.lower[row] else np.inf


@jit(inline=True)
def _winner(values: Any, offsets: Any) -> int:
    place = lowest_bit(bits(values == full_like(values, greatest(values))))
    return int(lane(offsets, place)) + place


@jit(inline=True)
def _move_and_find_riser(
    scratch: Array, kernel: Array, riser: int, faller: int, step: float
) -> int:
    """Update the residuals after a step, and return the row with the largest that can rise."""
    size = kernel.shape[1]
    steps = full_like(load_strip(scratch, 0), step)
    best, offsets = full_like(steps, -np.inf), full_like(steps, 0.0)
    for at in range(0, size, STRIP_BYTES // kernel.itemsize):
        change = load_strip(kernel, faller * size + at) - load_strip(kernel, riser * size + at)
        residuals = fma(steps, change, load_strip(scratch, _RESIDUALS * size + at))
        store(scratch, _RESIDUALS * size + at, residuals)
        residuals -= load_strip(scratch, _RISE_BARRIER * size + at)
        offsets = where(residuals > best, full_like(steps, at), offsets)
        best = maximum(residuals, best)
    return _winner(best, offsets)


@jit(inline=True)
def _find_faller(scratch: Array, kernel: Array, riser: int, flattest: float) -> tuple[int, float]:
    """Return the partner of greatest gain, and the greatest violation."""
    size = kernel.shape[1]
    top = spread_item(scratch, _RESIDUALS * size + riser)
    top -= spread_item(scratch, _RISE_BARRIER * size + riser)
    own = spread_item(scratch, _DIAGONAL * size + riser)
    best = violation = offsets = full_like(top, 0.0)
    for at in range(0, size, STRIP_BYTES // kernel.itemsize):
        slope = top - load_strip(scratch, _RESIDUALS * size + at)
        slope -= load_strip(scratch, _FALL_BARRIER * size + at)
        curvature = own + load_strip(scratch, _DIAGONAL * size + at)
        curvature = fma(full_like(top, -2.0), load_strip(kernel, riser * size + at), curvature)
        gain = slope * absolute(slope) / maximum(curvature, full_like(top, flattest))
        offsets = where(gain > best, full_like(top, at), offsets)
        best = maximum(gain, best)
        violation = maximum(slope, violation)
    return _winner(best, offsets), greatest(violation) if greatest(best) > 0 else 0.0


@jit
def optimise(kernel: Array, dual: Dual, bias: float, target: float, max_steps: int) -> int:
    """Improve `dual` in place until no violation exceeds `target`; return the steps taken.

    `kernel` holds the rows' kernel values, each row `padded`. The residuals are followed in
    its dtype, less a guess at the `bias`, so that those which matter are small and precise.
    """
    n_rows = len(dual.coefficients)
    scratch = np.zeros((4, kernel.shape[1]), kernel.dtype)
    flattest = 1e-30
    for row in range(n_rows):
        scratch[_RESIDUALS, row] = dual.residuals[row] - bias
        scratch[_DIAGONAL, row] = kernel[row, row]
        dual.residuals[row] -= scratch[_RESIDUALS, row]
        flattest = max(flattest, 1e-14 * abs(kernel[row, row]))
        _set_barriers(scratch, dual, row)
    for row in range(n_rows, kernel.shape[1]):
        scratch[_RISE_BARRIER, row] = scratch[_FALL_BARRIER, row] = np.inf

    coefficients, lower, upper = dual.coefficients, dual.lower, dual.upper
    riser = faller = n_steps = 0
    step = 0.0
    while True:
        riser = _move_and_find_riser(scratch, kernel, riser, faller, step)
        faller, violation = _find_faller(scratch, kernel, riser, flattest)
        if not violation > target or n_steps == max_steps:
            break
        slope = np.float64(scratch[_RESIDUALS, riser]) - scratch[_RESIDUALS, faller]
        curvature = np.float64(scratch[_DIAGONAL, riser]) + scratch[_DIAGONAL, faller]
        curvature = max(curvature - 2.0 * kernel[riser, faller], flattest)
        room_above = upper[riser] - coefficients[riser]
        room_below = coefficients[faller] - lower[faller]
        step = min(slope / curvature, min(room_above, room_below))
        # A coefficient that meets its bound must land on it exactly.
        coefficients[riser] = upper[riser] if step == room_above else coefficients[riser] + step
        coefficients[faller] = lower[faller] if step == room_below else coefficients[faller] - step
        _set_barriers(scratch, dual, riser)
        _set_barriers(scratch, dual, faller)
        n_steps += 1

    for row in range(n_rows):
        dual.residuals[row] += scratch[_RESIDUALS, row]
    return n_steps
