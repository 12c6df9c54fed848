"""When to measure the curvature.

A Hessian may cost as much as hundreds of plain passes. So it is measured only when the pace
of the last steps says that it will pay for itself, and never if it is too large. Costs come
from the data's shape, not from a clock, so that a fit is reproducible.
"""

import math
from collections.abc import Sequence

from hornbook._numerics.rows import LocalRows
from hornbook.linear._hessian import pair_nanoseconds
from hornbook.linear._log_loss import Bend, LogLoss, dense_cell_nanoseconds, n_scores
from hornbook.linear._penalty import Penalty

LARGEST_HESSIAN = 2048
_PYTHON_NANOSECONDS = 5e4
_LARGEST_COARSE = 1 << 24


def coarse_steps_affordable(rows: LocalRows, n_classes: int, penalties: Sequence[Penalty]) -> float:
    """Return how many steps on a coarse copy of dense rows take as long as a fit without one.

    It is zero where the copy cannot pay.
    """
    (n_rows, width), n_outputs = rows.shape, n_scores(n_classes)
    if n_rows < 64 or n_rows * width * n_outputs > _LARGEST_COARSE:
        return 0.0
    if Schedule(LogLoss(rows, n_classes, None), penalties[0]).first is Bend.FULL:
        return 0.0
    step = n_outputs * (width + 32) * (0.035 * n_rows + 2) + 3 * n_rows * n_classes
    rank, without = width, 20 * _PYTHON_NANOSECONDS
    if n_rows < min(width, LARGEST_HESSIAN):
        rank, without = n_rows, without + n_rows**2 * width / 60 / len(penalties)
    size = n_outputs * (rank + 1)
    if size > LARGEST_HESSIAN:
        without += 120 * (n_rows * rank * dense_cell_nanoseconds(n_outputs) + _PYTHON_NANOSECONDS)
    else:
        without += 3 * (n_rows * pair_nanoseconds(n_classes, rank, None) + _factoring(size))
    # These steps use one thread, where long passes over X are shared among several.
    fewest = 30 if step < 1e5 else 50
    return without / step if without > fewest * step else 0.0


def _factoring(size: int) -> float:
    return size**3 / 100 + 2 * size**2


class Schedule:
    """Chooses what each pass of one descent measures."""

    def __init__(self, loss: LogLoss, penalty: Penalty) -> None:
        size = math.prod(loss.shape)
        self.affords_hessian = size <= LARGEST_HESSIAN
        plain = loss.nanoseconds(Bend.NONE)
        extra = loss.nanoseconds(Bend.FULL) - plain + _factoring(size)
        self._price = (extra + _PYTHON_NANOSECONDS) / (plain + _PYTHON_NANOSECONDS)
        # Only a smooth, penalised fit does well without the Hessian.
        self._is_cheap = self._price < (2 if penalty.is_squared else 8)
        self.is_rough = self._price > 8 and penalty.is_squared
        """Whether the first Hessian is dear enough to be measured roughly."""
        if penalty.lasso:
            # Proximal steps cannot share a Hessian, so the first commits a fit to several.
            self._price *= 5
        self._decrements: list[float] = []

    @property
    def first(self) -> Bend:
        """What to measure at the start: a dear Hessian waits until it proves necessary."""
        return self.best if self._is_cheap else Bend.DIAGONAL

    @property
    def best(self) -> Bend:
        """The most that can be measured."""
        return Bend.FULL if self.affords_hessian else Bend.DIAGONAL

    def choose(self, decrement: float, goal: float, n_iter: int) -> Bend:
        """Choose for the next pass, given how far the decrement still is from its goal."""
        if not self.affords_hessian:
            return Bend.DIAGONAL if n_iter in (3, 15, 63, 255) else Bend.NONE
        self._decrements.append(max(decrement, 1e-300))
        # A long descent shows that the curvature changes too fast for old measurements.
        price = self._price * 0.5 ** (n_iter // 25)
        if price >= 1:
            # The first steps are slow in any case, and their Hessian would soon be stale.
            if len(self._decrements) < 2 + min(int(price), 5) + price // 10:
                return Bend.NONE
            recent = self._decrements[-4:]
            pace = math.log(recent[0] / recent[-1]) / (len(recent) - 1)
            distance = math.log(recent[-1] / max(goal, 1e-300))
            if pace * (1.5 * price + 3) >= distance:
                return Bend.NONE
        self._decrements.clear()
        return Bend.FULL
