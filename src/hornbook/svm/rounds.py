"""Rounds of the kernel solver: choose a working set, improve it, update the other rows.

A round takes the rows whose coefficients are between their bounds, with those at a bound
that most want to leave it, and runs SMO on their kernel matrix while the rest stand still.
One kernel sum over the rows that moved then brings the other residuals up to date. A working
set too large for its matrix to be kept is improved in the same way, block by block.
"""

import numpy as np

from hornbook._numerics.kernel_sum import padded
from hornbook._runtime.arrays import Array, aligned_empty
from hornbook._runtime.threads import checkpoint
from hornbook.svm.compiled_rounds import take_rounds
from hornbook.svm.gram import FormulaGram, Gram
from hornbook.svm.smo import Workspace, optimise
from hornbook.svm.working_set import Dual, Survey, WorkingSet, ambition, choose, survey

_LARGEST_MATRIX = 2048
_BLOCK = 1024
_SHORT_ROW = 100
_BLOCK_REDUCTION = 0.1
# About a tenth of a second, so that Ctrl-C is heard.
_STEPS_AT_ONCE = 200_000


class Rounds:
    """Improves duals on one kernel matrix, within an allowance of SMO steps."""

    def __init__(self, gram: Gram, one_of_many: bool) -> None:
        self.gram, self.one_of_many = gram, one_of_many
        self.n_steps = self.steps_left = 0
        self._buffer = np.empty(0, gram.dtype)

    def run(self, dual: Dual, enough: float, target: float) -> float:
        """Aim at a violation of `target`, but pause after any round that leaves `enough`.

        Return the violation.
        """
        free = np.empty(len(dual.rows), np.bool_)
        found = survey(dual, free)
        while found.violation > target and self.steps_left > 0:
            if not self._take_compiled(dual, enough, target):
                count, goal = ambition(found, target)
                self._improve(dual, found, choose(dual, found, free, count), goal)
            found = survey(dual, free)
            if found.violation <= enough:
                break
        return found.violation

    def _take_compiled(self, dual: Dual, enough: float, target: float) -> bool:
        """Take some rounds in one compiled loop if that suits, and say whether it did."""
        gram = self.gram
        if not (self.one_of_many and isinstance(gram, FormulaGram)):
            return False
        if len(dual.rows) > _LARGEST_MATRIX or gram.X.shape[1] > _SHORT_ROW:
            return False
        checkpoint()
        self._spend(take_rounds(gram.formula, gram.X, dual, enough, target, self._allowance()))
        return True

    def _improve(self, dual: Dual, found: Survey, working: WorkingSet, goal: float) -> None:
        checkpoint()
        order, rows, size = working
        chosen = order[:size]
        before = dual.coefficients[chosen]
        if size <= _LARGEST_MATRIX:
            kernel = self._matrix(padded(size + 1, self.gram.dtype))
            self.gram.fill(rows[:size], rows[:size], kernel)
            workspace = Workspace.around(kernel)
            self._spend(optimise(workspace, dual, chosen, found, goal, self._allowance()))
        else:
            part = dual.part(chosen)
            self._by_blocks(part, goal)
            dual.coefficients[chosen], dual.residuals[chosen] = part.coefficients, part.residuals
        changes = dual.coefficients[chosen] - before
        moved = changes.nonzero()[0]
        effects = self.gram.sums(rows[moved], changes[moved], rows[size:])
        np.subtract.at(dual.residuals, order[size:], effects)

    def _by_blocks(self, dual: Dual, goal: float) -> None:
        free, kept = np.zeros((2, len(dual.rows)), np.bool_)
        while (found := survey(dual, free)).violation > goal and self.steps_left > 0:
            working = choose(dual, found, kept, _BLOCK // 4)
            block_goal = max(0.7 * goal, _BLOCK_REDUCTION * found.violation)
            self._improve(dual, found, working, block_goal)
            # The new half of a block stays for the next, or the two would undo each other.
            kept[working.order[: working.size]] ^= True

    def _allowance(self) -> int:
        return min(self.steps_left, _STEPS_AT_ONCE)

    def _spend(self, n_steps: int) -> None:
        self.n_steps += n_steps
        # A round in which nothing can move is charged too, so that there are few of them.
        self.steps_left -= n_steps or self.steps_left // 4 + 1

    def _matrix(self, size: int) -> Array:
        if len(self._buffer) < size * size:
            self._buffer = aligned_empty(3 * size * size // 2, self.gram.dtype)
        return self._buffer[: size * size].reshape(size, size)
