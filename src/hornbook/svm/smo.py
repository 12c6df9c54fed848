"""Sequential minimal optimisation of a few rows whose kernel values are all at hand.

Each step takes the largest residual that can rise, finds the partner that gains most by
falling as much, and moves the two to their best point. A step is two SIMD passes.
"""

from typing import Any, NamedTuple

import numpy as np

from hornbook._runtime.arrays import Array, Indices, Matrix, aligned_empty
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
from hornbook.svm.working_set import Dual, Survey

# The rows of the scratch matrix. A barrier is 0 if the move is allowed, and infinite if not.
RESIDUALS, _RISE_BARRIER, _FALL_BARRIER, _DIAGONAL = range(4)
COEFFICIENTS, LOWER, UPPER = range(3)


class Workspace(NamedTuple):
    """A small dual problem, padded to whole strips."""

    kernel: Array
    scratch: Array
    box: Matrix

    @classmethod
    def around(cls, kernel: Array) -> "Workspace":
        """Return uninitialised room for a problem on a `padded` square of kernel values."""
        scratch = aligned_empty(4 * len(kernel), kernel.dtype).reshape(4, -1)
        return cls(kernel, scratch, np.empty((3, len(kernel))))


@jit(inline=True)
def pad(workspace: Workspace, n_rows: int, has_bias: bool) -> None:
    """Fill the room after a problem's rows with rows at the origin that cannot move."""
    kernel, scratch, box = workspace
    for spare in range(n_rows, len(kernel)):
        scratch[RESIDUALS, spare] = kernel[spare, spare] = 0
        box[COEFFICIENTS, spare] = box[LOWER, spare] = box[UPPER, spare] = 0
    for row in range(n_rows + 1):
        for column in range(n_rows if row < n_rows else 0, len(kernel)):
            kernel[row, np.uint64(column)] = 0
    if not has_bias:
        # The first of them is freed, and takes up whatever the others do not balance.
        box[LOWER, n_rows], box[UPPER, n_rows] = -np.inf, np.inf


@jit(inline=True)
def _set_barriers(scratch: Array, box: Matrix, row: int) -> None:
    scratch[_RISE_BARRIER, row] = 0.0 if box[COEFFICIENTS, row] < box[UPPER, row] else np.inf
    scratch[_FALL_BARRIER, row] = 0.0 if box[COEFFICIENTS, row] > box[LOWER, row] else np.inf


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
        residuals = fma(steps, change, load_strip(scratch, RESIDUALS * size + at))
        store(scratch, RESIDUALS * size + at, residuals)
        residuals -= load_strip(scratch, _RISE_BARRIER * size + at)
        offsets = where(residuals > best, full_like(steps, at), offsets)
        best = maximum(residuals, best)
    return _winner(best, offsets)


@jit(inline=True)
def _find_faller(scratch: Array, kernel: Array, riser: int, flattest: float) -> tuple[int, float]:
    """Return the partner of greatest gain, and the greatest violation."""
    size = kernel.shape[1]
    top = spread_item(scratch, RESIDUALS * size + riser)
    top -= spread_item(scratch, _RISE_BARRIER * size + riser)
    own = spread_item(scratch, _DIAGONAL * size + riser)
    best = violation = offsets = full_like(top, 0.0)
    for at in range(0, size, STRIP_BYTES // kernel.itemsize):
        slope = top - load_strip(scratch, RESIDUALS * size + at)
        slope -= load_strip(scratch, _FALL_BARRIER * size + at)
        curvature = own + load_strip(scratch, _DIAGONAL * size + at)
        curvature = fma(full_like(top, -2.0), load_strip(kernel, riser * size + at), curvature)
        gain = slope * absolute(slope) / maximum(curvature, full_like(top, flattest))
        offsets = where(gain > best, full_like(top, at), offsets)
        best = maximum(gain, best)
        violation = maximum(slope, violation)
    return _winner(best, offsets), greatest(violation) if greatest(best) > 0 else 0.0


@jit(inline=True)
def _move(scratch: Array, box: Matrix, riser: int, faller: int, step: float) -> float:
    """Move two coefficients as far towards `step` as their bounds allow; return how far."""
    rising, falling = box[COEFFICIENTS, riser], box[COEFFICIENTS, faller]
    room_above, room_below = box[UPPER, riser] - rising, falling - box[LOWER, faller]
    step = min(step, min(room_above, room_below))
    # A coefficient that meets its bound must land on it exactly.
    box[COEFFICIENTS, riser] = box[UPPER, riser] if step == room_above else rising + step
    box[COEFFICIENTS, faller] = box[LOWER, faller] if step == room_below else falling - step
    _set_barriers(scratch, box, riser)
    _set_barriers(scratch, box, faller)
    return step


@jit(allocates=False)
def optimise(
    workspace: Workspace, dual: Dual, chosen: Indices, found: Survey, goal: float, max_steps: int
) -> int:
    """Improve the chosen rows until no violation among them exceeds `goal`; count the steps.

    The workspace holds their kernel values, with room for one more row. The residuals are
    followed in its dtype, less a guess at the bias, so those that matter are small and precise.
    """
    bias = (found.rise + found.fall) / 2 if dual.has_bias else 0.0
    _, scratch, box = workspace
    for place in range(len(chosen)):
        row = chosen[place]
        box[COEFFICIENTS, place] = dual.coefficients[row]
        box[LOWER, place], box[UPPER, place] = dual.lower[row], dual.upper[row]
        scratch[RESIDUALS, place] = dual.residuals[row] - bias
        dual.residuals[row] -= scratch[RESIDUALS, place]
    pad(workspace, len(chosen), dual.has_bias)
    n_steps = take_steps(workspace, goal, max_steps)
    for place in range(len(chosen)):
        dual.coefficients[chosen[place]] = box[COEFFICIENTS, place]
        dual.residuals[chosen[place]] += scratch[RESIDUALS, place]
    return n_steps


@jit(helper=True)
def take_steps(workspace: Workspace, goal: float, max_steps: int) -> int:
    """Improve the coefficients and follow the residuals, until `goal`; count the steps."""
    kernel, scratch, box = workspace
    flattest = 1e-30
    for row in range(len(kernel)):
        scratch[_DIAGONAL, row] = kernel[row, row]
        flattest = max(flattest, 1e-14 * abs(kernel[row, row]))
        _set_barriers(scratch, box, row)
    # With a literal 0, Numba would compile each helper once more for it.
    zero: Any = np.intp(0)
    riser = faller = n_steps = zero
    step = 0.0
    while True:
        riser = _move_and_find_riser(scratch, kernel, riser, faller, step)
        faller, violation = _find_faller(scratch, kernel, riser, flattest)
        if not violation > goal or n_steps == max_steps:
            return n_steps
        slope = np.float64(scratch[RESIDUALS, riser]) - scratch[RESIDUALS, faller]
        curvature = np.float64(scratch[_DIAGONAL, riser]) + scratch[_DIAGONAL, faller]
        curvature = max(curvature - 2.0 * kernel[riser, faller], flattest)
        step = _move(scratch, box, riser, faller, slope / curvature)
        n_steps += 1
