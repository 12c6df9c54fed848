"""Many small problems in one compiled loop.

When a pair of classes has few rows, SMO on all of them takes less time than Python needs to
set the problem up. So such pairs are tried here first, and any that is not certified within
an allowance of work is left to the general solvers. A row's kernel values are made when SMO
first moves it, which for most rows is never.

Short rows give their values straight from the formula. Otherwise classes are taken in runs,
and all the pairs from two runs share one matrix of values.
"""

from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.kernel_sum import Formula, finish, padded, put_values
from hornbook._numerics.tile import add_column, empty_panels, put_row
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, aligned_empty
from hornbook._runtime.jit import jit, method
from hornbook._runtime.simd import store
from hornbook._runtime.strips import STRIP64, load_strip, spread
from hornbook._runtime.threads import blocks, checkpoint, parallel_map
from hornbook.svm.gram import FormulaGram, Gram
from hornbook.svm.pairs import Batch, Pairs, Results, note, problem_in
from hornbook.svm.problem import assess
from hornbook.svm.smo import DIAGONAL, Workspace, take_steps
from hornbook.svm.working_set import Dual

MOST_ROWS = 512
# Rounds suit larger pairs better, but threads that take many short ones wait for the GIL.
_MANY_PAIRS, _MOST_ROWS_OF_MANY = 20, 2048
# A pair's rows are read once for each row that moves, so they must stay in cache.
_MOST_CELLS = 1 << 15
_RUN_ROWS = 256
_STEPS_PER_ROW = 500
# About a tenth of a second, so that Ctrl-C is heard.
_WORK_AT_ONCE = 100_000_000


class Limits(NamedTuple):
    """When a pair is done, or given up."""

    gap: float
    violation: float
    """The first to aim at. It is lowered until the gap is closed."""
    work: int
    """A step costs as much as its rows and a hundred more."""


def solve(gram: Gram, cost: float, limits: Limits, results: Results) -> None:
    """If the pairs are small, enter each in `results`, whether or not it reached the gap."""
    pairs, numbers = results.pairs, results.above(limits.gap)
    n_rows = pairs.most_rows
    most_rows = _MOST_ROWS_OF_MANY if len(numbers) >= _MANY_PAIRS else MOST_ROWS

    def run(numbers: Indices, batch: Batch, source: Any, places: Indices) -> None:
        buffer = aligned_empty(Workspace.size(n_rows, np.float64), np.float64)
        room, lines = np.empty((3, n_rows)), np.empty(n_rows + 2, np.intp)
        workspace, placed = Workspace.within(buffer, n_rows), batch._replace(rows=places)
        n_done = 0
        while n_done < len(numbers):
            checkpoint()
            n_done = _solve_batch(source, placed, n_done, workspace, lines, room, limits)
        results.enter_batch(numbers, batch)

    def from_points(part: slice) -> None:
        assert isinstance(gram, FormulaGram)
        batch = results.batch(numbers[part], cost)
        packed = empty_panels(n_rows, gram.X.shape[1])
        run(numbers[part], batch, _Points(gram.formula, gram.X, packed), batch.rows)

    def from_values(numbers: Indices) -> None:
        codes = {*pairs.firsts[numbers].tolist(), *pairs.seconds[numbers].tolist()}
        used = np.sort(np.concatenate([pairs.rows_of(code) for code in codes]))
        values = np.empty((len(used), padded(len(used), np.float64)))
        gram.fill(used, used, values)
        # Every pair is padded to the longest, so many tiny classes beside a large one take room.
        for part in blocks(len(numbers), n_rows):
            batch = results.batch(numbers[part], cost)
            run(numbers[part], batch, _Values(values), used.searchsorted(batch.rows))

    is_short = isinstance(gram, FormulaGram) and n_rows * gram.X.shape[1] <= _MOST_CELLS
    if is_short and n_rows <= most_rows:
        parallel_map(from_points, blocks(len(numbers), 20 * n_rows + 10_000))
    elif n_rows <= MOST_ROWS:
        parallel_map(from_values, _by_runs(pairs, numbers))


def _by_runs(pairs: Pairs, numbers: Indices) -> list[Indices]:
    runs = pairs.bounds[:-1] // _RUN_ROWS
    keys = runs[pairs.firsts[numbers]] * len(pairs.codes) + runs[pairs.seconds[numbers]]
    order = np.argsort(keys, kind="stable")
    return np.split(numbers[order], np.diff(keys[order]).nonzero()[0] + 1)


class _Points(NamedTuple):
    """Kernel values from a formula. `packed` is room for a problem's rows of X."""

    formula: Formula
    X: Matrix
    packed: Array

    def load(self, rows: Indices, diagonal: Vector) -> None:
        formula, X, packed = self
        for start in range(0, len(rows), STRIP64):
            for place in range(start, start + STRIP64):
                put_row(packed, place, X, rows[min(place, len(rows) - 1)])
            totals = spread(0.0)
            for column in range(X.shape[1]):
                cells = load_strip(packed, start * X.shape[1] + column * STRIP64)
                totals = add_column(formula.term, totals, cells, cells)
            store(diagonal, start, finish(formula, totals))

    def fill(self, rows: Indices, row: int, line: Vector) -> None:
        formula, X, packed = self
        put_values(formula, packed[: -(-len(rows) // STRIP64)], X, row, line)


class _Values(NamedTuple):
    """Kernel values from a matrix."""

    values: Matrix

    def load(self, rows: Indices, diagonal: Vector) -> None:
        for place in range(len(rows)):
            diagonal[place] = self.values[rows[place], rows[place]]

    def fill(self, rows: Indices, row: int, line: Vector) -> None:
        for place in range(len(rows)):
            line[place] = self.values[row, np.uint64(rows[place])]


_load, _fill = method("load"), method("fill")


class _OnDemand(NamedTuple):
    """A `Workspace` whose lines are filled in the order in which they are asked for."""

    kernel: Matrix
    scratch: Matrix
    source: Any
    rows: Indices
    lines: Indices
    """Each row's line, or -1; and last, the number of lines in use."""

    def line(self, row: int) -> int:
        if self.lines[row] < 0:
            _add_line(self, row)
        return self.lines[row]


@jit(helper=True)
def _add_line(workspace: _OnDemand, row: int) -> None:
    kernel, _, source, rows, lines = workspace
    lines[row], lines[-1], line = lines[-1], lines[-1] + 1, kernel[lines[-1]]
    _fill(source, rows, rows[row], line)
    for spare in range(len(rows), (len(rows) | (STRIP64 - 1)) + 1):
        line[spare] = 0


@jit(allocates=False)
def _solve_batch(
    source: Any,
    batch: Batch,
    first: int,
    workspace: Workspace,
    lines: Indices,
    room: Matrix,
    limits: Limits,
) -> int:
    """Solve problems from the `first` on for a while, and return the one to go on from."""
    kernel, scratch = workspace
    bounds, residuals, diagonal = room[0], room[1], scratch[DIAGONAL]
    # The first line is that of the spare row at the origin.
    for place in range(len(kernel)):
        kernel[0, place] = 0
    work = 0
    for index in range(first, len(batch.sizes)):
        if work > _WORK_AT_ONCE:
            return index
        problem, coefficients = problem_in(batch, index), batch.coefficients[index]
        rows, signs, costs, has_bias = problem
        size, scores = len(rows), room[2, : len(rows)]
        _load(source, rows, diagonal)
        for row in range(size):
            bounds[row], residuals[row], lines[row] = signs[row] * costs[row], signs[row], -1
        lines[size], lines[-1] = 0, 1
        on_demand = _OnDemand(kernel, scratch, source, rows, lines)
        dual = Dual(rows, coefficients, bounds, residuals, has_bias)

        violation, n_steps = limits.violation, 0
        allowed = min(limits.work // (size + 100), _STEPS_PER_ROW * size)
        for _ in range(8):
            n_steps += take_steps(on_demand, dual, size, 0.0, violation, allowed - n_steps)
            norm = rounding = 0.0
            for row in range(size):
                scores[row] = signs[row] - residuals[row]
                norm += coefficients[row] * scores[row]
                rounding += 1e-15 * abs(coefficients[row] * diagonal[row])
            verdict = assess(problem, coefficients, scores, norm, norm)
            if verdict.gap <= limits.gap:
                break
            violation /= 5
        for row in range(size):
            coefficients[row] *= verdict.factor
        # The residuals were followed step by step. Where rounding could show, they prove nothing.
        gap = verdict.gap if rounding <= limits.gap else np.inf
        note(batch.summaries[index], verdict, gap, n_steps)
        work += n_steps * (size + 100)
    return len(batch.sizes)
