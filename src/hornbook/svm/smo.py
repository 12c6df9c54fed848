"""Sequential minimal optimisation of a few rows whose kernel values are all at hand.

Each step takes the largest residual that can rise, finds the partner that gains most by
falling as much, and moves the two to their best point. A step is two SIMD passes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from hornbook._numerics.kernel_sum import padded
from hornbook._runtime.arrays import Array
from hornbook._runtime.jit import jit, method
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
from hornbook.svm.working_set import Dual, can_move

# The rows of the scratch matrix. A barrier is 0 if the move is allowed, and infinite if not.
_RESIDUALS, _RISE_BARRIER, _FALL_BARRIER, DIAGONAL = range(4)


class Workspace(NamedTuple):
    """Room for a small dual problem and at least one more row, in whole strips.

    After the problem's rows come others at the origin, whose kernel values are zero.
    """

    kernel: Array
    scratch: Array

    @staticmethod
    def size(n_rows: int, dtype: DTypeLike) -> int:
        """Return the items that so many rows need."""
        side = padded(n_rows + 1, dtype)
        return side * (side + 4)

    @classmethod
    def within(cls, buffer: Array, n_rows: int) -> "Workspace":
        """Lay a workspace out in a flat array."""
        side = padded(n_rows + 1, buffer.dtype)
        lines = buffer[: side * (side + 4)].reshape(-1, side)
        return cls(lines[4:], lines[:4])

    def complete(self, n_rows: int) -> None:
        """Get ready for `optimise`, once the problem's own kernel values are filled in."""
        self.kernel[:n_rows, n_rows:] = self.kernel[n_rows] = 0
        self.scratch[DIAGONAL] = self.kernel.diagonal()

    def line(self, row: int) -> int:
        """Return the line of `kernel` that holds a row's values."""
        return row


_line = method("line")


@jit(inline=True)
def _set_barriers(scratch: Array, row: int, coefficient: float, bound: float) -> None:
    can_rise, can_fall = can_move(coefficient, bound)
    scratch[_RISE_BARRIER, row] = 0.0 if can_rise else np.inf
    scratch[_FALL_BARRIER, row] = 0.0 if can_fall else np.inf


@jit(inline=True)
def winner(values: Any, offsets: Any) -> int:
    """Return the row of the greatest lane, given the first row of each lane's strip."""
    place = lowest_bit(bits(values == full_like(values, greatest(values))))
    return int(lane(offsets, place)) + place


@jit(inline=True)
def _move_and_find_riser(
    scratch: Array, kernel: Array, length: int, risen: int, fallen: int, step: float
) -> int:
    """Update the residuals by two lines of `kernel`. Return the largest that can rise."""
    size = kernel.shape[1]
    steps = full_like(load_strip(scratch, 0), step)
    best, offsets = full_like(steps, -np.inf), full_like(steps, 0.0)
    for at in range(0, length, STRIP_BYTES // kernel.itemsize):
        change = load_strip(kernel, fallen * size + at) - load_strip(kernel, risen * size + at)
        residuals = fma(steps, change, load_strip(scratch, _RESIDUALS * size + at))
        store(scratch, _RESIDUALS * size + at, residuals)
        residuals -= load_strip(scratch, _RISE_BARRIER * size + at)
        offsets = where(residuals > best, full_like(steps, at), offsets)
        best = maximum(residuals, best)
    return winner(best, offsets)


@jit(inline=True)
def _find_faller(
    scratch: Array, kernel: Array, length: int, riser: int, line: int, flattest: float
) -> tuple[int, float]:
    """Return the partner of greatest gain, and the greatest violation."""
    size = kernel.shape[1]
    top = spread_item(scratch, _RESIDUALS * size + riser)
    top -= spread_item(scratch, _RISE_BARRIER * size + riser)
    own = spread_item(scratch, DIAGONAL * size + riser)
    best = violation = offsets = full_like(top, 0.0)
    for at in range(0, length, STRIP_BYTES // kernel.itemsize):
        slope = top - load_strip(scratch, _RESIDUALS * size + at)
        slope -= load_strip(scratch, _FALL_BARRIER * size + at)
        curvature = own + load_strip(scratch, DIAGONAL * size + at)
        curvature = fma(full_like(top, -2.0), load_strip(kernel, line * size + at), curvature)
        gain = slope * absolute(slope) / maximum(curvature, full_like(top, flattest))
        offsets = where(gain > best, full_like(top, at), offsets)
        best = maximum(gain, best)
        violation = maximum(slope, violation)
    return winner(best, offsets), greatest(violation) if greatest(best) > 0 else 0.0


@jit(helper=True)
def take_steps(
    workspace: Any, dual: Dual, size: int, bias: float, goal: float, max_steps: int
) -> int:
    """Improve the first rows until no violation among them exceeds `goal`; count the steps.

    The workspace has their kernel values. The residuals are followed in its dtype, less a
    guess at the `bias`, so those that matter are small and precise.
    """
    kernel, scratch = workspace.kernel, workspace.scratch
    coefficients, bounds, residuals = dual.coefficients, dual.bounds, dual.residuals
    length, flattest = (size | (STRIP_BYTES // kernel.itemsize - 1)) + 1, 1e-30
    for row in range(length):
        if row < size:
            scratch[_RESIDUALS, row] = residuals[row] - bias
            residuals[row] -= scratch[_RESIDUALS, row]
            flattest = max(flattest, 1e-14 * abs(scratch[DIAGONAL, row]))
            _set_barriers(scratch, row, coefficients[row], bounds[row])
        else:
            scratch[_RESIDUALS, row] = scratch[DIAGONAL, row] = 0
            # Without a bias, one spare row is free, and takes up what the rest do not balance.
            barrier = np.inf if dual.has_bias | (row > size) else 0.0
            scratch[_RISE_BARRIER, row] = scratch[_FALL_BARRIER, row] = barrier

    # With a literal 0, Numba would compile each helper once more for it.
    zero: Any = np.intp(0)
    risen = fallen = n_steps = zero
    step = 0.0
    while True:
        riser = _move_and_find_riser(scratch, kernel, length, risen, fallen, step)
        risen = _line(workspace, riser)
        faller, violation = _find_faller(scratch, kernel, length, riser, risen, flattest)
        if not violation > goal or n_steps == max_steps:
            break
        fallen = _line(workspace, faller)
        slope = np.float64(scratch[_RESIDUALS, riser]) - scratch[_RESIDUALS, faller]
        curvature = np.float64(scratch[DIAGONAL, riser]) + scratch[DIAGONAL, faller]
        step = slope / max(curvature - 2.0 * kernel[risen, faller], flattest)
        above = max(bounds[riser], 0.0) - coefficients[riser] if riser < size else np.inf
        below = coefficients[faller] - min(bounds[faller], 0.0) if faller < size else np.inf
        step = min(step, min(above, below))
        # A coefficient that meets its bound must land on it exactly.
        if riser < size:
            after = max(bounds[riser], 0.0) if step == above else coefficients[riser] + step
            coefficients[riser] = after
            _set_barriers(scratch, riser, after, bounds[riser])
        if faller < size:
            after = min(bounds[faller], 0.0) if step == below else coefficients[faller] - step
            coefficients[faller] = after
            _set_barriers(scratch, faller, after, bounds[faller])
        n_steps += 1
    for row in range(size):
        residuals[row] += scratch[_RESIDUALS, row]
    return n_steps


# The same for Python to call. A kernel that called this one would compile it twice.
optimise = jit(allocates=False)(take_steps)
