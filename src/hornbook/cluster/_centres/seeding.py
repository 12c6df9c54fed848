"""Where the centres start: greedy k-means++, and a local search that moves ill-placed ones.

k-means++ draws each centre from the rows with a chance in proportion to the row's present
cost; the greedy form draws a few and keeps the best. It still leaves some groups with two
centres and others with none, which Lloyd's small steps cannot mend. So the search adds spare
centres in the same way, lets them all settle, and merges the pairs that cost least to merge.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.tile import TILE_ROWS
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import fma, minimum, store, total
from hornbook._runtime.strips import STRIP64, load_strip, spread
from hornbook._runtime.threads import BLOCK_COST, checkpoint
from hornbook.cluster._centres.lloyd import Partition, Solution, lloyd
from hornbook.cluster._centres.nearest import Metric, two_least
from hornbook.cluster._centres.packing import packed

_SETTLING_STEPS = 3
_LEAST_GAIN = 2e-3


class _Trials(NamedTuple):
    """Room for the rows drawn for one centre."""

    rows: Indices
    points: Matrix
    costs: Array
    """By panel, trial and lane."""
    shares: Vector
    """The running sum of weight times cost, before each panel and at the end."""


@jit(inline=True)
def _draw(shares: Vector, weights: Vector, costs: Vector, chance: float) -> int:
    """Return the row at which the running sum of weight times cost passes `chance` of its end."""
    goal = chance * shares[-1]
    panel = 0
    while panel < len(shares) - 2 and shares[panel + 1] <= goal:
        panel += 1
    running, chosen = shares[panel], 0
    for row in range(panel * STRIP64, (panel + 1) * STRIP64):
        if running <= goal and weights[row] * costs[row] > 0:
            running += weights[row] * costs[row]
            chosen = row
    while weights[chosen] == 0 and chosen < len(weights) - 1:  # No row has any cost left.
        chosen += 1
    return chosen


@jit(allocates=False)
def _add_centres(
    term: Any,
    panels: Array,
    weights: Vector,
    centres: Matrix,
    costs: Vector,
    chances: Matrix,
    trials: _Trials,
    chosen: Indices,
) -> None:
    """Choose a row for each row of `chances`, the best of its draws, and lower the `costs`.

    If there are `centres`, the costs start as those at the nearest of them.
    """
    drawn, points, trial_costs, shares = trials
    n_panels, n_trials = len(panels), len(drawn)
    for panel in range(n_panels if len(centres) else 0):
        _, nearest, _ = two_least(term, panels, panel, centres, spread(0.0), points[:0])
        store(costs, panel * STRIP64, nearest)
    for centre in range(len(chances)):
        for panel in range(n_panels):
            weighted = load_strip(weights, panel * STRIP64) * load_strip(costs, panel * STRIP64)
            shares[panel + 1] = shares[panel] + total(weighted)
        for trial in range(n_trials):
            row = drawn[trial] = _draw(shares, weights, costs, chances[centre, trial])
            for column in range(panels.shape[1]):
                points[trial, column] = panels[row // STRIP64, column, row % STRIP64]
        for panel in range(n_panels):
            two_least(term, panels, panel, points, spread(0.0), trial_costs[panel])
        best, least = 0, np.inf
        for trial in range(n_trials):
            cost = spread(0.0)
            for panel in range(n_panels):
                at, trial_at = panel * STRIP64, (panel * n_trials + trial) * STRIP64
                lowered = minimum(load_strip(trial_costs, trial_at), load_strip(costs, at))
                store(trial_costs, trial_at, lowered)
                cost = fma(load_strip(weights, at), lowered, cost)
            if total(cost) < least * (1 - 1e-12):
                best, least = trial, total(cost)
        chosen[centre] = drawn[best]
        for panel in range(n_panels):
            lowered = load_strip(trial_costs, (panel * n_trials + best) * STRIP64)
            store(costs, panel * STRIP64, lowered)


class Seeder:
    """Draws centres from rows in memory, which may come packed already as `panels`."""

    def __init__(
        self,
        metric: Metric,
        X: Array,
        weights: Vector,
        random: np.random.Generator,
        panels: Array | None = None,
    ) -> None:
        self._metric, self._random = metric, random
        self._X, self._panels = X, packed(X) if panels is None else panels
        self._weights = np.zeros(len(self._panels) * STRIP64)
        self._weights[: len(X)] = weights

    def random_rows(self, count: int) -> Matrix:
        """Draw rows by weight, without replacement while there are enough."""
        weights = self._weights[self._weights > 0]
        waits = self._random.exponential(size=len(weights)) / weights
        rows = np.flatnonzero(self._weights)[np.resize(waits.argsort(), count)]
        return np.ascontiguousarray(self._X[rows], np.float64)

    def plus_plus(self, count: int, n_trials: int | None = None) -> Matrix:
        """Draw centres by greedy k-means++."""
        running = self._weights.cumsum()
        first = running.searchsorted(self._random.random() * running[-1], side="right")
        if n_trials is None:
            n_trials = TILE_ROWS * math.ceil((2 + int(math.log(count))) / TILE_ROWS)
        return self.extended(self._X[first, None].astype(np.float64), count - 1, n_trials)

    def extended(self, centres: Matrix, count: int, n_trials: int = TILE_ROWS) -> Matrix:
        """Return the `centres` and `count` more, by greedy k-means++."""
        term, panels, weights = self._metric.rough_term, self._panels, self._weights
        costs = np.empty(len(weights))
        chances, chosen = self._random.random((count, n_trials)), np.empty(count, np.intp)
        trials = _Trials(
            np.empty(n_trials, np.intp),
            np.empty((n_trials, panels.shape[1])),
            np.empty((len(panels), n_trials, STRIP64)),
            np.zeros(len(panels) + 1),
        )
        at_once = max(1, 64 * BLOCK_COST // panels.size)
        for start in range(0, count, at_once):
            checkpoint()
            some, given = slice(start, start + at_once), centres[: 0 if start else None]
            _add_centres(term, panels, weights, given, costs, chances[some], trials, chosen[some])
        return np.ascontiguousarray(np.concatenate([centres, self._X[chosen]]))


def local_search(partition: Partition, seeder: Seeder, n_centres: int) -> Matrix:
    """Return centres that a round of adding and merging no longer improves much."""

    def settled(centres: Matrix, n_steps: int = _SETTLING_STEPS) -> Solution:
        return lloyd(partition, centres, n_steps, _LEAST_GAIN)

    best = settled(seeder.plus_plus(n_centres, TILE_ROWS))
    least_gain = min(_LEAST_GAIN, 0.2 / n_centres)  # One centre's worth shrinks with their number.
    n_spare = (n_centres + 1) // 2 if n_centres > 1 else 0
    while n_spare and best.costs[-1] > 0:
        # The crowd's cost is not needed, so its last step needs no search.
        crowd = settled(seeder.extended(best.centres, n_spare), _SETTLING_STEPS - 1)
        trial = settled(_thinned(partition.metric, crowd, n_centres))
        gain = 1 - trial.costs[-1] / best.costs[-1]
        if gain > 0:
            best = trial
        if gain < -least_gain:  # The merges broke more than the spare centres mended.
            n_spare //= 3
        elif not gain > least_gain:
            break
    return best.next_centres


def _thinned(metric: Metric, crowd: Solution, n_centres: int) -> Matrix:
    centres, sizes = crowd.next_centres.copy(), crowd.sizes.copy()
    partners, costs = np.empty(len(centres), np.intp), np.empty(len(centres))
    _merge_cheapest(centres, sizes, len(centres) - n_centres, metric.power, partners, costs)
    return centres[sizes >= 0]


@jit(helper=True, sums=True)
def _cheapest_partner(centres: Matrix, sizes: Vector, own: int, power: int) -> tuple[int, float]:
    partner, least = own, np.inf
    for other in range(len(centres)):
        if other != own and sizes[other] >= 0:
            apart = 0.0
            for column in range(centres.shape[1]):
                gap = abs(centres[own, column] - centres[other, column])
                apart += gap * gap if power == 2 else gap
            both = sizes[own] + sizes[other]
            cost = apart * sizes[own] * (sizes[other] / both) if both else 0.0
            if cost < least or partner == own:
                partner, least = other, cost
    return partner, least


@jit(allocates=False)
def _merge_cheapest(
    centres: Matrix, sizes: Vector, n_merges: int, power: int, partners: Indices, costs: Vector
) -> None:
    """Merge pairs in the order of Ward's cost, leaving a size of -1 where a centre has gone."""
    kept = gone = -1
    for merge in range(n_merges):
        cheapest = -1
        for own in range(len(centres)):
            if sizes[own] >= 0:
                if merge == 0 or own == kept or partners[own] == kept or partners[own] == gone:
                    partners[own], costs[own] = _cheapest_partner(centres, sizes, own, power)
                if cheapest < 0 or costs[own] < costs[cheapest]:
                    cheapest = own
        kept, gone = cheapest, partners[cheapest]
        if sizes[kept] < sizes[gone]:
            kept, gone = gone, kept
        # The mean of the union lies between the two, but its median stays with the heavier.
        if power == 2 and sizes[gone] > 0:
            pull = sizes[gone] / (sizes[kept] + sizes[gone])
            for column in range(centres.shape[1]):
                centres[kept, column] += pull * (centres[gone, column] - centres[kept, column])
        sizes[kept] += sizes[gone]
        sizes[gone] = -1
