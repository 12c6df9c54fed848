"""The rounds of `Rounds` with no Python between their parts, and the same result to the bit.

A round on a thousand rows takes a tenth of a millisecond, and threads that each return to
Python five times in that span mostly wait for the GIL. This loop takes seconds to compile,
so it is kept for fits with many such pairs of classes.
"""

from typing import Any

import numpy as np

from hornbook._numerics.kernel_sum import Formula, Sources, Targets, add_block_sums, fill_block
from hornbook._runtime.arrays import Array
from hornbook._runtime.jit import jit
from hornbook._runtime.strips import STRIP_BYTES
from hornbook.svm.smo import Workspace, optimise
from hornbook.svm.working_set import BINS, Dual, ambition, list_chosen, survey

_ROUNDS_AT_ONCE = 50


@jit
def take_rounds(
    formula: Formula, X: Array, dual: Dual, enough: float, target: float, max_steps: int
) -> int:
    """Take rounds until one leaves a violation of `enough`, or some 50; count the steps."""
    n_rows, width = len(dual.rows), STRIP_BYTES // X.itemsize
    free, listing = np.empty(n_rows, np.bool_), np.empty((2, n_rows), np.intp)
    quotas, panel = np.empty((2, BINS + 1), np.intp), np.empty((1, X.shape[1], width), X.dtype)
    order, rows = listing[0], listing[1]
    first: Any = np.intp(0)
    n_steps = 0
    found = survey(dual, free)
    for _ in range(_ROUNDS_AT_ONCE):
        count, goal = ambition(found, target)
        size = list_chosen(dual, found, free, count, quotas, listing)
        points, before = np.empty((size, X.shape[1]), X.dtype), np.empty((1, size), np.float64)
        for place in range(size):
            before[0, place] = dual.coefficients[order[place]]
            _copy_row(X, rows[place], points, place)
        side = (size // width + 1) * width
        kernel, scratch = np.empty((side, side), X.dtype), np.empty((4, side), X.dtype)
        fill_block(formula, Targets(X, rows[:size], first, panel), points, kernel)
        workspace = Workspace(kernel, scratch, np.empty((3, side), np.float64))
        n_steps += optimise(workspace, dual, order[:size], found, goal, max_steps - n_steps)

        changes, n_moved = np.empty((1, size), X.dtype), 0
        for place in range(size):
            changes[0, n_moved] = dual.coefficients[order[place]] - before[0, place]
            _copy_row(X, rows[place], points, n_moved)
            n_moved += dual.coefficients[order[place]] != before[0, place]
        bounds, slots = np.zeros(2, np.intp), np.zeros((1, 1), np.intp)
        bounds[1] = n_moved
        others, effects = Targets(X, rows[size:], size, panel), np.zeros((1, n_rows))
        totals = np.empty((1, width), X.dtype)
        add_block_sums(formula, others, Sources(points, changes, bounds, slots), totals, effects)
        for place in range(size, n_rows):
            dual.residuals[order[place]] -= effects[0, place]

        found = survey(dual, free)
        if found.rise - found.fall <= enough or n_steps == max_steps:
            break
    return n_steps


@jit(inline=True)
def _copy_row(source: Array, row: int, copy: Array, place: int) -> None:
    for column in range(source.shape[1]):
        copy[place, column] = source[row, column]
