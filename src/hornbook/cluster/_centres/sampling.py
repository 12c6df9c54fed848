"""A weighted sample that stands in for many rows while the starting centres are chosen.

A plain sample would miss small, far groups, which weigh heavily in the cost. So a pilot sample
gives rough centres, and rows are then favoured for being far from those or in a small cluster.
Draws are by priority: a row's importance over a uniform number, the highest being kept. Each
kept row is reweighted by its chance, so the sample's cost at any centres is unbiased.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from hornbook._numerics.rows import Block, RowSource
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector
from hornbook.cluster._centres.nearest import Metric
from hornbook.cluster._centres.screening import label_and_measure
from hornbook.cluster._centres.seeding import Seeder


class Sample(NamedTuple):
    """Rows and their weights."""

    X: Array
    weights: Vector


def sample_size(n_columns: int, n_centres: int) -> int:
    """Return enough rows to place the centres, within some tens of megabytes if possible."""
    return max(16 * n_centres, min(max(4096, 100 * n_centres), (1 << 22) // n_columns), 256)


def stand_in(
    rows: RowSource, metric: Metric, n_centres: int, random: np.random.Generator
) -> Sample:
    """Draw the sample, in four passes of which one searches centres."""
    size = sample_size(rows.shape[1], n_centres)
    pilot = _draw(rows, _by_weight, size // 4, random)
    centres = Seeder(metric, *pilot, random).plus_plus(n_centres, n_trials=1)
    labels, costs = label_and_measure(metric, pilot.X, centres)
    sizes = np.bincount(labels, pilot.weights, n_centres)
    mean_size = sizes.mean()
    # A third each for weight, rarity and cost. Where the pilot has no cost, any cost stands out.
    floors = 1 + np.divide(mean_size, sizes, out=np.ones(n_centres), where=sizes > 0)
    floors *= np.average(costs, weights=pilot.weights) or 1e-200
    return _draw(rows, partial(_by_need, metric, centres, floors), size, random)


def _by_weight(block: Block) -> Vector:
    return block.weights


def _by_need(metric: Metric, centres: Matrix, floors: Vector, block: Block) -> Vector:
    labels, costs = label_and_measure(metric, block.X, centres)
    return block.weights * (floors[labels] + costs)


class _Leaders(NamedTuple):
    """The rows of highest priority, in their own order."""

    rows: Indices
    importances: Vector
    priorities: Vector
    size: int

    def cut(self) -> "_Leaders":
        """Keep one more than the sample needs: its priority is the bar that the others passed."""
        kept = self.priorities > 0
        if len(kept) > self.size:
            kept &= self.priorities >= np.partition(self.priorities, -self.size - 1)[-self.size - 1]
        places = np.flatnonzero(kept)
        return _Leaders(
            self.rows[places], self.importances[places], self.priorities[places], self.size
        )


def _draw(
    rows: RowSource, importance: Callable[[Block], Vector], size: int, random: np.random.Generator
) -> Sample:
    leaders = rows.reduce(_leaders_in, _leaders_of, importance, size, random.integers(1 << 63))
    bar = leaders.priorities.min() if len(leaders.rows) > size else 0.0
    passed = leaders.priorities > bar
    parts = rows.reduce(_rows_in, operator.add, leaders.rows[passed])
    X, weights = (np.concatenate(field) for field in zip(*parts, strict=True))
    return Sample(X, weights * np.maximum(1, bar / leaders.importances[passed]))


def _leaders_in(
    block: Block, importance: Callable[[Block], Vector], size: int, seed: int
) -> _Leaders:
    # One stream for all the rows, so that the draw does not depend on how they are cut.
    stream = np.random.Generator(np.random.PCG64(seed).advance(block.start))
    importances = importance(block)
    priorities = importances / (1 - stream.random(len(importances)))
    return _Leaders(block.start + np.arange(len(importances)), importances, priorities, size).cut()


def _leaders_of(left: _Leaders, right: _Leaders) -> _Leaders:
    return _Leaders(
        np.concatenate([left.rows, right.rows]),
        np.concatenate([left.importances, right.importances]),
        np.concatenate([left.priorities, right.priorities]),
        left.size,
    ).cut()


def _rows_in(block: Block, rows: Indices) -> list[Sample]:
    first, stop = rows.searchsorted([block.start, block.start + len(block.X)])
    places = rows[first:stop] - block.start
    return [Sample(block.X[places], block.weights[places])]
