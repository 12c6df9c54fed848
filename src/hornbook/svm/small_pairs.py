"""Many small problems in one compiled loop.

When a pair of classes has few rows, SMO on its whole kernel matrix takes less time than
Python needs to set the problem up. So such pairs are tried here first, for under a
millisecond each, and any that is not certified by then is left to the general solvers.
Classes are taken in runs, and all the pairs from two runs share one matrix of kernel values.
"""

from typing import NamedTuple

import numpy as np

from hornbook._numerics.kernel_sum import padded
from hornbook._runtime.arrays import Indices, Matrix, aligned_empty
from hornbook._runtime.jit import jit
from hornbook._runtime.threads import parallel_map
from hornbook.svm.gram import Gram
from hornbook.svm.pairs import Results, note
from hornbook.svm.problem import Problem, Stopping, assess
from hornbook.svm.smo import (
    COEFFICIENTS,
    LOWER,
    RESIDUALS,
    UPPER,
    Workspace,
    pad,
    take_steps,
)

MOST_ROWS = 512
_RUN_ROWS = 256
# A step costs about as much as a pass over the rows and a hundred more.
_WORK = 1_200_000
_STEPS_PER_ROW = 500


class _Batch(NamedTuple):
    """Problems, one to a row, each padded after its `sizes` items."""

    values: Matrix
    places: Indices
    """Where each item is in the matrix of kernel `values`."""
    signs: Matrix
    costs: Matrix
    sizes: Indices
    has_bias: bool


def solve(gram: Gram, cost: float, stopping: Stopping, violation: float, results: Results) -> None:
    """Enter every pair in `results`, whether or not it reached the gap in time.

    A thorough fit also aims to leave no violation above `violation`.
    """
    limits = stopping.gap, violation if stopping.thorough else 30 * stopping.gap
    pairs = results.pairs
    runs = pairs.bounds[:-1] // _RUN_ROWS
    keys = runs[pairs.firsts] * len(pairs.codes) + runs[pairs.seconds]
    order = np.argsort(keys, kind="stable")
    order = order[pairs.is_contested[order]]
    batches = np.split(order, np.diff(keys[order]).nonzero()[0] + 1)
    parallel_map(lambda batch: _solve(gram, batch, cost, limits, results), batches)


def _solve(
    gram: Gram, numbers: Indices, cost: float, limits: tuple[float, float], results: Results
) -> None:
    pairs = results.pairs
    rows, signs = pairs.side_by_side(numbers)
    used, places = np.unique(rows, return_inverse=True)
    stride = padded(len(used), np.float64)
    values = aligned_empty(len(used) * stride, np.float64).reshape(-1, stride)
    gram.fill(used, used, values)
    present = signs != 0
    costs = cost * pairs.weights[rows]
    batch = _Batch(values, places, signs, costs, present.sum(axis=1), pairs.has_bias)

    size = padded(rows.shape[1] + 1, np.float64)
    workspace = Workspace.around(aligned_empty(size * size, np.float64).reshape(size, size))
    coefficients, summaries = np.zeros(rows.shape), results.summaries[numbers]
    _solve_batch(batch, workspace, *limits, coefficients, summaries)
    results.summaries[numbers] = summaries
    # The residuals were followed step by step. Where rounding could show, they prove nothing.
    sizes = np.abs(coefficients * values.diagonal()[places])
    results.gaps[numbers[1e-15 * sizes.sum(axis=1) > limits[0]]] = np.inf
    results.enter(numbers[present.nonzero()[0]], rows[present], coefficients[present])


@jit(allocates=False)
def _solve_batch(
    batch: _Batch,
    workspace: Workspace,
    most_gap: float,
    first_violation: float,
    coefficients: Matrix,
    summaries: Matrix,
) -> None:
    for index in range(len(batch.sizes)):
        size = batch.sizes[index]
        signs, costs = batch.signs[index][:size], batch.costs[index][:size]
        problem = Problem(batch.places[index][:size], signs, costs, batch.has_bias)
        _load(workspace, batch.values, problem)
        found, scores = workspace.box[COEFFICIENTS][:size], coefficients[index][:size]
        violation, n_steps = first_violation, 0
        allowed = min(_WORK // (size + 100), _STEPS_PER_ROW * size)
        for _ in range(8):
            n_steps += take_steps(workspace, violation, allowed - n_steps)
            norm = 0.0
            for row in range(size):
                scores[row] = signs[row] - workspace.scratch[RESIDUALS, row]
                norm += found[row] * scores[row]
            verdict = assess(problem, found, scores, norm, norm)
            if verdict.gap <= most_gap:
                break
            violation /= 5
        for row in range(size):
            coefficients[index, row] = verdict.factor * found[row]
        note(summaries[index], verdict, n_steps)


@jit(inline=True)
def _load(workspace: Workspace, values: Matrix, problem: Problem) -> None:
    kernel, scratch, box = workspace
    size = len(problem.rows)
    for row in range(size):
        for column in range(size):
            kernel[row, column] = values[problem.rows[row], np.uint64(problem.rows[column])]
        bound = problem.signs[row] * problem.costs[row]
        box[COEFFICIENTS, row], box[LOWER, row], box[UPPER, row] = 0, min(bound, 0), max(bound, 0)
        scratch[RESIDUALS, row] = problem.signs[row]
    pad(workspace, size, problem.has_bias)
