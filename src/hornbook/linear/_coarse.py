"""Logistic regression with a squared penalty, by L-BFGS on a coarse copy of the rows.

With hundreds of columns a Hessian is dear, and a descent without one takes dozens of passes.
Here those passes read a 16-bit copy. Wherever they come to rest, a pass over X replaces the
gradient with the true one, and the descent goes on from that. Each such round gains three
or four digits, and only the true gradient can end a fit, so the copy decides the time and
not the answer. Where the pace says that Newton's method would be sooner, it takes over.
"""

import math
from typing import NamedTuple

import numpy as np

from hornbook._numerics.rows import Block, LocalRows
from hornbook._runtime.arrays import Matrix, Vector, aligned_zeros, ratio
from hornbook._runtime.threads import checkpoint
from hornbook.linear._coarse_rows import RUN, CoarseCopy, CoarseRows
from hornbook.linear._coarse_steps import Progress, Walk, advance
from hornbook.linear._log_loss import LogLoss, Work
from hornbook.linear._memory import Memory
from hornbook.linear._newton import Descent, Limits
from hornbook.linear._penalty import Penalty

_N_KEPT = 6
# The copy's rounding lets a round shrink the squared decrement by about this factor.
_ROUND = 5e-8
# The squared decrement is never put further than this below the bound that the penalty gives.
_MOST_BELOW_BOUND = 100.0


class CoarseProblem(NamedTuple):
    """The true loss, measured from the copy's centre, and the copy."""

    loss: LogLoss
    block: Block
    copy: CoarseCopy

    @classmethod
    def of(cls, rows: LocalRows, n_classes: int, fit_intercept: bool) -> "CoarseProblem":
        """Copy dense rows."""
        block = rows.block(slice(0, rows.shape[0]))
        copy = CoarseCopy.of(block, fit_intercept)
        loss = LogLoss(rows._replace(X=block.X), n_classes, copy.centre if fit_intercept else None)
        return cls(loss, block, copy)

    def descend(
        self, penalty: Penalty, start: Matrix, limits: Limits, most_steps: float
    ) -> Descent | Matrix:
        """Return the converged fit or, if that would take over `most_steps`, a guess at it."""
        loss, block, copy = self
        scale = self._scale(penalty.ridge)
        vectors = aligned_zeros(len(Walk._fields), len(start), copy.cells.shape[1])
        position, gradient, step, _, ridges, holds, gains = vectors[:, :, : len(scale)]
        np.divide(start, scale, out=step, where=scale > 0)
        ridges[:, :-1], gains[:] = penalty.ridge * scale[:-1] ** 2, copy.units * scale
        np.multiply(ridges, _MOST_BELOW_BOUND, out=holds)
        walk = Walk(*vectors.reshape(len(vectors), -1))
        rows, memory = CoarseRows.of(copy, len(start)), Memory.of(_N_KEPT, len(walk.step))
        work = Work.of(loss.n_classes, RUN, 0, aligned_zeros(*vectors.shape[1:]))

        def go_on(progress: Progress, target: float, n_steps: int) -> Progress:
            checkpoint()
            state = rows, block.y, block.weights, work, memory, walk
            return advance(*state, progress, target, progress.n_steps + n_steps)

        goal, stage = max(limits.tol**2, 1e-30), max(int(most_steps / 10), 8)
        now = go_on(Progress(), 0.0, 1)
        expected = max(now.distance, 1.0)
        for n_iter in range(1, limits.max_iter + 1):
            target = max(expected * _ROUND, goal / 2)
            while not now.distance <= target:
                before = np.vdot(gradient, gradient)
                now = go_on(now, target, stage)
                stages_left = max(most_steps - now.n_steps, 0) / stage
                at_the_end = now.distance * (np.vdot(gradient, gradient) / before) ** stages_left
                if not (now.distance <= target or at_the_end <= goal / 2):
                    return np.asarray(position * scale)
            point = loss.at(position * scale)
            np.multiply(penalty.smooth_gradient(point), scale, out=gradient)
            rows.write_off()
            # No penalty holds an intercept, and that of a class of little weight is all but free.
            holds[:, -1] = np.abs(rows.residuals).sum(axis=1) * (scale[-1] ** 2 / 2) + 1e-300
            now = go_on(now, 0.0, 0)
            if now.distance <= goal:
                return Descent(point, point, 0 * start, math.sqrt(now.distance), n_iter, True)
            if not now.distance < expected / 100:
                break
            expected = now.distance
        return np.asarray(position * scale)

    def _scale(self, ridge: float) -> Vector:
        """Return the unit of each slope, and then of the intercept.

        Few rows can bend only as many directions. The penalty alone holds the others, and all
        alike, so the smaller columns of a wide table share one unit. And the curvature of all
        the columns is crowded into those directions.
        """
        loss, block, copy = self
        scatter, rank = copy.scatter, len(copy.scatter) - len(copy.cells) // 4
        if rank > 0:
            scatter = np.maximum(scatter, np.partition(scatter, rank)[rank])
        bend = 1 / 4 if loss.n_classes == 2 else 1 / loss.n_classes
        crowding = 1 + ratio(copy.scatter, scatter).sum() / len(copy.cells)
        of_intercept = math.inf if loss.origin is None else bend * block.weights.sum()
        return 1 / np.sqrt(np.append(bend * crowding * scatter + ridge, of_intercept))
