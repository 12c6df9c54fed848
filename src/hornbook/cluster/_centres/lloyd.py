"""Lloyd's iteration: give each row to its nearest centre, then move each centre to its rows.

Neither half can raise the cost, and there are finitely many partitions, so the loop ends.
The distance, the kind of centre and every acceleration belong to the `Partition`.
"""

from typing import NamedTuple, Protocol

import numpy as np

from hornbook._numerics.rows import Block, RowSource
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector
from hornbook._runtime.threads import checkpoint
from hornbook.cluster._centres.nearest import Metric
from hornbook.cluster._centres.screening import label_and_measure


class Step(NamedTuple):
    """What comes of giving each row to its nearest centre."""

    cost: float
    sizes: Vector
    """Each cluster's total weight."""
    better_centres: Matrix
    """The best centre for each cluster; for an empty one, the centre that it had."""
    sure_fall: float = 0.0
    """A move to those lowers the cost by at least this."""


class Partition(Protocol):
    """Rows that can be shared out among centres."""

    rows: RowSource
    metric: Metric

    @property
    def panels(self) -> Array | None:
        """The rows, if it holds them packed."""

    @property
    def labels(self) -> Indices | None:
        """The labels of the last step, if they were kept. The next step may overwrite them."""

    def assign(self, centres: Matrix) -> Step:
        """Give each row to its nearest centre, the first of them on a tie."""


class Solution(NamedTuple):
    """Where the loop ended."""

    centres: Matrix
    sizes: Vector
    costs: list[float]
    """At the start, and after each step."""
    converged: bool


def lloyd(
    partition: Partition, centres: Matrix, max_steps: int, tol: float, drop_empty: bool = False
) -> Solution:
    """Step until the centres stand still or the cost falls by no more than `tol` of itself."""
    costs: list[float] = []
    while True:
        checkpoint()
        step = partition.assign(centres)
        has_empty = np.count_nonzero(step.sizes) < len(centres)
        if has_empty and drop_empty:
            centres = centres[step.sizes > 0]
            continue
        # Rounding aside, the minimum is always the new cost.
        costs.append(min([step.cost, *costs[-1:]]))
        better = step.better_centres
        relocated = has_empty and _relocate(partition, centres, better, step.sizes)
        stands_still = better.tobytes() == centres.tobytes()
        if stands_still and len(costs) == 1:
            costs *= 2  # Every run has a first step, but this one's outcome is known.
        has_stalled = len(costs) > 1 and costs[-2] - costs[-1] <= tol * costs[-1]
        converged = stands_still or (has_stalled and not relocated)
        if converged or len(costs) > max_steps:
            return Solution(centres, step.sizes, costs, converged)
        centres = better


class _Farthest(NamedTuple):
    """The rows farthest from their centres, farthest first, one for each distance."""

    costs: Vector
    X: Matrix
    limit: int


def _relocate(partition: Partition, centres: Matrix, better: Matrix, sizes: Vector) -> bool:
    """Put the empty clusters' `better` centres on the worst served rows, if there are any."""
    empty = np.flatnonzero(sizes == 0)
    rows = partition.rows.reduce(_farthest_in, _farther, partition.metric, centres, len(empty)).X
    better[empty[: len(rows)]] = rows
    return len(rows) > 0


def _farthest_in(block: Block, metric: Metric, centres: Matrix, limit: int) -> _Farthest:
    _, costs = label_and_measure(metric, block.X, centres)
    return _keep_farthest(np.where(block.weights > 0, costs, 0), block.X, limit)


def _farther(left: _Farthest, right: _Farthest) -> _Farthest:
    costs = np.concatenate([left.costs, right.costs])
    return _keep_farthest(costs, np.concatenate([left.X, right.X]), left.limit)


def _keep_farthest(costs: Vector, X: Matrix, limit: int) -> _Farthest:
    # Copies of a row are equally far, and two centres on one point would leave one empty.
    chosen = np.unique(-costs, return_index=True)[1][:limit]
    chosen = chosen[costs[chosen] > 0]
    return _Farthest(costs[chosen], X[chosen], limit)
