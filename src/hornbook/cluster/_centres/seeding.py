"""Draws centres from the rows, as k-means++ does: by a chance in proportion to their cost.

A pass over the rows measures a few draws. The greedy form keeps the best of them, and a crowd
keeps them all.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.tile import TILE_ROWS
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import fma, minimum, store, total, where
from hornbook._runtime.strips import STRIP64, load_strip, spread
from hornbook._runtime.threads import BLOCK_COST, checkpoint
from hornbook.cluster._centres.nearest import Metric, two_least
from hornbook.cluster._centres.packing import packed
from hornbook.cluster._centres.tally import NO_LABELS, count, sizes_and_shifts


class _Trials(NamedTuple):
    """Room for the rows drawn in one turn."""

    rows: Indices
    points: Matrix
    costs: Array
    """By panel, trial and lane."""
    shares: Vector
    """The running sum of weight times cost, before each panel and at the end."""
    labels: Vector
    """Each row's nearest centre so far, if all draws are kept."""


class Crowd(NamedTuple):
    """Many small clusters."""

    means: Matrix
    sizes: Vector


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
    n_before: int,
) -> None:
    """Lower the `costs` by any `centres`, and then by the draws of each row of `chances`.

    A row of `chosen` receives all of those draws or, if it has one place, the best of them.
    The first draw's label is `n_before`.
    """
    _, points, trial_costs, shares, labels = trials
    n_panels, n_trials = len(panels), len(points)
    for turn in range(-1 if len(centres) else 0, len(chances)):
        is_greedy = turn >= 0 and chosen.shape[1] < n_trials
        drawn = trials.rows if is_greedy or turn < 0 else chosen[turn]
        for trial in range(n_trials if turn >= 0 else 0):
            row = drawn[trial] = _draw(shares, weights, costs, chances[turn, trial])
            for column in range(panels.shape[1]):
                points[trial, column] = panels[row // STRIP64, column, row % STRIP64]
        measured = points if turn >= 0 else centres
        first_label = spread(float(n_before + turn * n_trials if turn >= 0 else 0))
        for panel in range(n_panels):
            every = trial_costs[panel][: n_trials * is_greedy]
            place, nearest, _ = two_least(term, panels, panel, measured, spread(0.0), every)
            if not is_greedy:
                at = panel * STRIP64
                before = load_strip(costs, at)
                store(
                    labels, at, where(nearest < before, first_label + place, load_strip(labels, at))
                )
                store(costs, at, minimum(nearest, before))
        best, least = 0, np.inf
        for trial in range(n_trials * is_greedy):
            cost = spread(0.0)
            for panel in range(n_panels):
                at, trial_at = panel * STRIP64, (panel * n_trials + trial) * STRIP64
                lowered = minimum(load_strip(trial_costs, trial_at), load_strip(costs, at))
                store(trial_costs, trial_at, lowered)
                cost = fma(load_strip(weights, at), lowered, cost)
            if total(cost) < least * (1 - 1e-12):
                best, least = trial, total(cost)
        if is_greedy:
            chosen[turn, 0] = drawn[best]
        for panel in range(n_panels):
            at = panel * STRIP64
            if is_greedy:
                store(costs, at, load_strip(trial_costs, (panel * n_trials + best) * STRIP64))
            weighted = load_strip(weights, at) * load_strip(costs, at)
            shares[panel + 1] = shares[panel] + total(weighted)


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

    def random_rows(self, n_centres: int) -> Matrix:
        """Draw rows by weight, without replacement while there are enough."""
        weights = self._weights[self._weights > 0]
        waits = self._random.exponential(size=len(weights)) / weights
        rows = np.flatnonzero(self._weights)[np.resize(waits.argsort(), n_centres)]
        return np.ascontiguousarray(self._X[rows], np.float64)

    def first(self) -> Matrix:
        """Draw one row by weight."""
        running = self._weights.cumsum()
        row = running.searchsorted(self._random.random() * running[-1], side="right")
        return self._X[row, None].astype(np.float64)

    def plus_plus(self, n_centres: int, n_trials: int | None = None) -> Matrix:
        """Draw centres by greedy k-means++."""
        if n_trials is None:
            n_trials = TILE_ROWS * math.ceil((2 + int(math.log(n_centres))) / TILE_ROWS)
        return self._extended(self.first(), n_centres - 1, n_trials, 1)[0]

    def crowd(self, centres: Matrix, n_spare: int) -> Crowd:
        """Return the clusters of the `centres` and of at least `n_spare` more."""
        seeds, labels = self._extended(centres, -(-n_spare // TILE_ROWS), TILE_ROWS, TILE_ROWS)
        X, weights = frozen(self._X, self._X.dtype), frozen(self._weights)
        tally = count(X, weights, NO_LABELS, labels[: len(X)].astype(np.int32), seeds)
        sizes, shifts = sizes_and_shifts(tally)
        return Crowd(np.add(seeds, shifts, out=seeds), sizes)

    def _extended(
        self, centres: Matrix, n_turns: int, n_trials: int, n_kept: int
    ) -> tuple[Matrix, Vector]:
        term, panels, weights = self._metric.rough_term, self._panels, self._weights
        costs, chances = np.full(len(weights), np.inf), self._random.random((n_turns, n_trials))
        chosen = np.empty((n_turns, n_kept), np.intp)
        trials = _Trials(
            np.empty(n_trials, np.intp),
            np.empty((n_trials, panels.shape[1])),
            np.empty((len(panels), n_trials, STRIP64)),
            np.zeros(len(panels) + 1),
            np.zeros(len(weights)),
        )
        at_once = max(1, 64 * BLOCK_COST // panels.size)
        for start in range(0, n_turns, at_once):
            checkpoint()
            some, given = slice(start, start + at_once), centres[: 0 if start else None]
            n_before = len(centres) + start * n_kept
            _add_centres(
                term, panels, weights, given, costs, chances[some], trials, chosen[some], n_before
            )
        return np.ascontiguousarray(
            np.concatenate([centres, self._X[chosen.ravel()]])
        ), trials.labels
