"""The default start, which places more centres than are wanted and merges them.

k-means++ leaves some groups with two centres and others with none, which Lloyd's small steps
cannot mend. A crowd of centres misses no group, and its clusters are so few that they can be
merged and regrouped for next to nothing. Later crowds are the best centres so far and some
spares, for as long as that pays.
"""

import math
from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Indices, Matrix, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.threads import checkpoint
from hornbook.cluster._centres.lloyd import Partition
from hornbook.cluster._centres.seeding import Crowd, Seeder

_SETTLING_STEPS = 3
_REGROUPING_SWEEPS = 5
_LEAST_GAIN = 4e-3
# Few centres need a larger crowd to escape a poor optimum. In wide tables all are much alike.
_MOST_EXTRA = 8
# Merging takes time as the square of the crowd, so beyond this it grows more slowly.
_MANY_CENTRES = 100


class _Settled(NamedTuple):
    centres: Matrix
    cost: float


def local_search(partition: Partition, seeder: Seeder, n_centres: int) -> Matrix:
    """Return centres that a round of adding and merging no longer improves much."""
    if n_centres == 1:
        return seeder.first()
    n_rows, n_columns = partition.rows.shape
    most_spare = max(n_rows, n_centres)  # A sample may have fewer rows than there are centres.

    def improved(centres: Matrix, n_spare: int) -> _Settled:
        crowd = seeder.crowd(centres, min(n_spare, most_spare))
        return _settled(partition, _thinned(crowd, n_centres, partition.metric.power))

    n_usual = min(n_centres, _MANY_CENTRES + n_centres // 2)
    n_spare = n_usual + (min(n_centres, _MOST_EXTRA) if n_rows >= n_columns else 0)
    best = improved(seeder.first(), n_centres + n_usual + n_spare - 1)
    least_gain = min(_LEAST_GAIN, 0.2 / n_centres)  # One centre's worth shrinks with their number.
    while n_spare and best.cost > 0:
        trial = improved(best.centres, n_spare)
        gain = 1 - trial.cost / best.cost
        if gain > 0:
            best = trial
        if gain < -least_gain:  # The merges broke more than the spare centres mended.
            n_spare //= 3
        elif not gain > least_gain:
            break
    return best.centres


def _settled(partition: Partition, centres: Matrix) -> _Settled:
    """Take a few of Lloyd's steps. An empty cluster can wait: a merge will free its centre."""
    cost = math.inf
    for _ in range(_SETTLING_STEPS):
        checkpoint()
        step = partition.assign(centres)
        fall = step.sure_fall or cost - step.cost
        centres, cost = step.better_centres, step.cost - step.sure_fall
        if fall <= _LEAST_GAIN / 2 * step.cost:
            break
    return _Settled(centres, cost)


class _Groups(NamedTuple):
    """Unions of a crowd's clusters, each in the place of its first."""

    centres: Matrix
    sizes: Vector
    """Minus one in a place that has been left."""
    partners: Indices
    """Negative where the cost is only a lower bound."""
    costs: Vector
    group_of: Indices


def _thinned(crowd: Crowd, n_centres: int, power: int) -> Matrix:
    centres, sizes = crowd
    if (n_occupied := np.count_nonzero(sizes)) < len(sizes):
        kept = np.argsort(sizes == 0, kind="stable")[: max(n_occupied, n_centres)]
        centres, sizes = centres[kept], sizes[kept]
    count = len(sizes)
    groups = _Groups(
        centres.copy(), sizes.copy(), np.arange(-count, 0), np.zeros(count), np.arange(count)
    )
    _merge_and_regroup(centres, sizes, count - n_centres, power, groups)
    # Old centres keep their places where they can, so that few rows change their labels.
    first, spares = groups.centres[:n_centres], groups.centres[n_centres:]
    first[groups.sizes[:n_centres] < 0] = spares[groups.sizes[n_centres:] >= 0]
    return first


@jit(allocates=False)
def _merge_and_regroup(
    centres: Matrix, sizes: Vector, n_merges: int, power: int, groups: _Groups
) -> None:
    """Merge the cheapest pairs. Then, for means, move clusters to cheaper groups."""
    middles, totals, partners, costs, group_of = groups
    while n_merges:
        kept = 0
        for own in range(len(costs)):
            kept = own if totals[kept] < 0 or costs[own] < costs[kept] else kept
        gone = partners[kept]
        if gone < 0:  # A merge never lowers a cost, so it is renewed only once it leads.
            size, totals[kept] = totals[kept], -1
            partners[kept], costs[kept] = _cheapest(middles[kept], size, middles, totals, power)
            totals[kept] = size
            continue
        for own in range(len(partners)):
            if partners[own] == kept or partners[own] == gone:
                partners[own] = -1
        kept, gone = min(kept, gone), max(kept, gone)
        totals[kept] += totals[gone]
        # The mean of the union lies between the two, but its median stays with the heavier.
        share = totals[gone] / totals[kept]
        _pull(middles[kept], middles[gone], share if power == 2 else 1.0 if share > 0.5 else 0.0)
        totals[gone], costs[gone], partners[kept], group_of[gone] = -1, np.inf, -1, kept
        n_merges -= 1

    for own in range(len(sizes)):
        while totals[group_of[own]] < 0:
            group_of[own] = group_of[group_of[own]]
    n_unmoved = 0
    for turn in range(_REGROUPING_SWEEPS * len(sizes) if power == 2 else 0):
        own = turn % len(sizes)
        size, group = sizes[own], group_of[own]
        n_unmoved += 1
        if totals[group] - size > 1e-6 * size:  # Or the rest of the group is mere rounding.
            totals[group] -= size
            _pull(middles[group], centres[own], -size / totals[group])
            best, _ = _cheapest(centres[own], size, middles, totals, power)
            totals[best] += size
            _pull(middles[best], centres[own], size / totals[best])
            group_of[own], n_unmoved = best, n_unmoved * (best == group)
        if n_unmoved == len(sizes):
            break


@jit(helper=True, sums=True)
def _cheapest(
    point: Vector, size: float, centres: Matrix, sizes: Vector, power: int
) -> tuple[int, float]:
    """Return the group that a cluster would cost least to join, and that cost."""
    best, least = -1, np.inf
    for other in range(len(centres)):
        if sizes[other] >= 0:
            apart = 0.0
            for column in range(len(point)):
                gap = abs(point[column] - centres[other, column])
                apart += gap * (gap if power == 2 else 1.0)
            ward = size * (sizes[other] / (size + sizes[other]))
            cost = apart * (ward if power == 2 else min(size, sizes[other]))
            if cost < least or best < 0:
                best, least = other, cost
    return best, least


@jit(helper=True)
def _pull(centre: Vector, point: Vector, share: float) -> None:
    for column in range(len(centre)):
        centre[column] += share * (point[column] - centre[column])
