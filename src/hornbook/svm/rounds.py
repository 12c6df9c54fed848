"""Rounds of the kernel solver: choose a working set, improve it, update the other rows.

A round takes the rows whose coefficients are between their bounds, with those at a bound
that most want to leave it, and runs SMO on their kernel matrix while the rest stand still.
One kernel sum over the rows that moved then brings the other residuals up to date. A working
set too large for its matrix to be kept is improved in the same way, block by block.
"""

import numpy as np

from hornbook._runtime.arrays import aligned_empty
from hornbook._runtime.threads import checkpoint
from hornbook.svm.gram import Gram
from hornbook.svm.smo import Workspace, optimise
from hornbook.svm.working_set import Dual, Survey, choose, survey

_NEWCOMERS = 190
# How far one round lowers the violation before the other rows are consulted.
_ROUND_REDUCTION = 0.02
_LARGEST_MATRIX = 2048
_BLOCK = 1024
_BLOCK_REDUCTION = 0.1
# About a tenth of a second, so that Ctrl-C is heard.
_STEPS_AT_ONCE = 200_000


class Rounds:
    """Improves duals on one kernel matrix, within an allowance of SMO steps."""

    def __init__(self, gram: Gram) -> None:
        self.gram = gram
        self.n_steps = self.steps_left = 0
        self._buffer = np.empty(0, gram.dtype)

    def run(self, dual: Dual, enough: float, target: float) -> float:
        """Aim at a violation of `target`, but pause after any round that leaves `enough`.

        Return the violation.
        """
        free = np.empty(len(dual.rows), np.bool_)
        found = survey(dual, free)
        while found.violation > target and self.steps_left > 0:
            size = choose(dual, found, free, max(_NEWCOMERS, found.n_free // 4))
            self._improve(dual, found, size, max(0.7 * target, _ROUND_REDUCTION * found.violation))
            found = survey(dual, free)
            if found.violation <= enough:
                break
        return found.violation

    def _improve(self, dual: Dual, found: Survey, size: int, goal: float) -> None:
        checkpoint()
        rows, before = dual.rows[:size], dual.coefficients[:size].copy()
        if size <= _LARGEST_MATRIX:
            workspace = self._workspace(size)
            self.gram.fill(rows, rows, workspace.kernel)
            workspace.complete(size)
            bias = (found.rise + found.fall) / 2 if dual.has_bias else 0.0
            allowed = min(self.steps_left, _STEPS_AT_ONCE)
            self._spend(optimise(workspace, dual, size, bias, goal, allowed))
        else:
            earlier = rows.argsort()
            self._by_blocks(dual.front(size), goal)
            before[rows.argsort()] = before[earlier]
        falls = before - dual.coefficients[:size]
        moved = falls.nonzero()[0]
        self.gram.add_sums(rows[moved], falls[moved], dual.rows[size:], dual.residuals[size:])

    def _by_blocks(self, dual: Dual, goal: float) -> None:
        free, kept = np.zeros((2, len(dual.rows)), np.bool_)
        while (found := survey(dual, free)).violation > goal and self.steps_left > 0:
            size = choose(dual, found, kept, _BLOCK // 4)
            self._improve(dual, found, size, max(0.7 * goal, _BLOCK_REDUCTION * found.violation))
            # The new half of a block stays for the next, or the two would undo each other.
            kept[:size] ^= True

    def _spend(self, n_steps: int) -> None:
        self.n_steps += n_steps
        # A round in which nothing can move is charged too, so that there are few of them.
        self.steps_left -= n_steps or self.steps_left // 4 + 1

    def _workspace(self, n_rows: int) -> Workspace:
        needed = Workspace.size(n_rows, self.gram.dtype)
        if len(self._buffer) < needed:
            self._buffer = aligned_empty(3 * needed // 2, self.gram.dtype)
        return Workspace.within(self._buffer, n_rows)
