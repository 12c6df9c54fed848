"""The rounds of discrete AdaBoost, at O(p n) each after one sort.

Only ratios of weights matter, so a round leaves the rows that it got right alone, and
multiplies the rest by exp(2 vote). The bins' weights are updated from those rows only, fewer
than half. When the total has grown too large to count, all weights are scaled and recounted.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from hornbook._numerics.columns import ROW, TIE, SortedColumns, binary_scale, is_heavier
from hornbook._runtime.arrays import Array, Indices, Mask, Matrix, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.threads import allowed_threads, checkpoint, parallel_map
from hornbook.boosting._bins import Bins, RowLists, bin_columns
from hornbook.boosting._search import Found, best_stump, is_negative, units

_FRESH_TOTAL = 2.0**60
_LARGEST_TOTAL = 3.9 * _FRESH_TOTAL
_CELLS_A_THREAD = 1 << 19
_CELLS_BETWEEN_CHECKPOINTS = 1 << 27
_ROWS_AT_ONCE = 1024


class Stumps(NamedTuple):
    """Stumps as arrays of one shape. Each says `direction` if x ≤ `threshold`, else the opposite."""

    feature: Indices
    threshold: Vector
    direction: Indices
    missing_go_to_left: Mask

    def at(self, index: object) -> "Stumps":
        """Index every array alike."""
        return Stumps(*(array[index] for array in self))

    def is_constant(self) -> Mask:
        """Return which stumps say the same of every row."""
        return (self.threshold == -np.inf) & ~self.missing_go_to_left

    def outputs(self, X: Array) -> Array:
        """Return ±1 for each row of X and each stump."""
        values = X[:, self.feature]
        is_left = (values <= self.threshold) | (np.isnan(values) & self.missing_go_to_left)
        return np.where(is_left, self.direction, -self.direction)


class _State(NamedTuple):
    weights: Vector
    """Signed by the label."""
    says_negative: Array
    """For each row, 1 if the last stump said -1."""
    factors: Vector
    """The update that is due: for the wrong rows, and for all rows or 0 if none is needed."""


class _Record(NamedTuple):
    """What the rounds have found: each stump's first four fields, and its error."""

    stumps: Indices
    errors: Vector
    learning_rate: float


class Booster:
    """Rows sorted and binned once, for any number of two-class problems."""

    def __init__(self, X: Array, weights: Vector | None) -> None:
        self.columns = SortedColumns(X, weights)
        self.bins, self.lists = bin_columns(self.columns)
        self.weights = None
        if weights is not None:
            self.weights = self.columns.of_kept_rows(weights) / binary_scale(weights)

    def run(self, is_positive: Mask, n_rounds: int, learning_rate: float) -> tuple[Stumps, Vector]:
        """Return each round's stump and error. An error of 0 or ½ is the last."""
        n_rows, n_bins = self.columns.n_rows, len(self.bins.start)
        weights = np.where(self.columns.of_kept_rows(is_positive), 1.0, -1.0)
        if self.weights is not None:
            weights *= self.weights
        factors = np.array([1.0, _FRESH_TOTAL / np.abs(weights).sum()])
        state = _State(weights, np.zeros(n_rows, np.uint8), factors)
        record = _Record(np.empty((n_rounds, 4), np.int64), np.empty(n_rounds), learning_rate)
        scratch = np.empty((2, max(n_bins, _ROWS_AT_ONCE)), np.int64)
        mass = np.zeros(2 * n_bins + 2, np.int64)

        n_cells = int(self.lists.start[-1]) + n_rows
        n_shares = min(allowed_threads(), n_cells // _CELLS_A_THREAD)
        shares = [
            partial(
                _reweigh,
                self.lists,
                state,
                (n_rows * share // n_shares, n_rows * (share + 1) // n_shares),
                np.zeros_like(mass),
                np.empty(_ROWS_AT_ONCE, np.int64),
            )
            for share in range(n_shares if n_shares > 1 else 0)
        ]
        step = 1 if shares else max(1, _CELLS_BETWEEN_CHECKPOINTS // (n_cells + n_bins))
        done = 0
        while done < n_rounds and (done == 0 or 0 < record.errors[done - 1] < 0.5):
            checkpoint()
            if shares:
                parallel_map(lambda reweigh: reweigh(), shares)
                mass = sum(share.args[3] for share in shares)
            rounds = done, min(done + step, n_rounds)
            done = _play(self.bins, self.lists, state, mass, scratch, record, rounds, not shares)
        return self._stumps(record.stumps[:done]), record.errors[:done]

    def _stumps(self, found: Indices) -> Stumps:
        feature, position, direction, missing_left = found.T
        entries, n_rows = self.columns.entries, self.columns.n_rows
        below, above = entries[feature, position - 1] & ROW, entries[feature, position] & ROW
        threshold = np.where(position > 0, self.columns.thresholds(below, above, feature), -np.inf)

        left, total = position.astype(np.float64), float(n_rows)
        if self.weights is not None:
            total = self.weights.sum()
            for used in np.unique(feature):
                running = np.r_[0.0, np.cumsum(self.weights[entries[used, :n_rows] & ROW])]
                left[feature == used] = running[position[feature == used]]
        has_missing = self.bins.start[self.bins.first[feature + 1] - 1] < n_rows
        missing_left = np.where(has_missing, missing_left > 0, is_heavier(left, total - left))
        return Stumps(feature.astype(np.int32), threshold, direction.astype(np.int8), missing_left)


@jit(allocates=False)
def _play(
    bins: Bins,
    lists: RowLists,
    state: _State,
    mass: Array,
    scratch: Matrix,
    record: _Record,
    rounds: tuple[int, int],
    must_reweigh: bool,
) -> int:
    """Play a range of rounds, and return the number after the last one played."""
    for number in range(rounds[0], rounds[1]):
        if must_reweigh:
            _reweigh(lists, state, (0, len(state.weights)), mass, scratch[0, :_ROWS_AT_ONCE])
        found = best_stump(bins, state.weights, mass, scratch)
        stump = record.stumps[number]
        stump[0], stump[1], stump[2], stump[3], edge = found
        total = mass[-2] + mass[-1]
        wrong = (total - edge) >> 1
        record.errors[number] = wrong / total if edge > 2 * TIE * total else 0.5
        if wrong == 0 or record.errors[number] == 0.5:
            return number + 1

        _mark_rows(bins, found, state.says_negative)
        factor = ((total - wrong) / wrong) ** record.learning_rate
        grown = total + wrong * (factor - 1)
        state.factors[0] = factor
        state.factors[1] = _FRESH_TOTAL / grown if grown > _LARGEST_TOTAL else 0.0
    return rounds[1]


@jit(inline=True)
def _mark_rows(bins: Bins, found: Found, says_negative: Array) -> None:
    """Note what a stump says of each row, visiting only its smaller side in sorted order."""
    column, n_rows = bins.entries[found.feature], len(says_negative)
    n_present = bins.start[bins.first[found.feature + 1] - 1]
    visits_left = 2 * found.position < n_present
    visited = (found.direction < 0) == visits_left
    for row in range(n_rows):
        says_negative[row] = not visited
    for entry in column[: found.position] if visits_left else column[found.position : n_present]:
        says_negative[entry & ROW] = visited
    if found.missing_left == visits_left:
        for entry in column[n_present:n_rows]:
            says_negative[entry & ROW] = visited


@jit(allocates=False)
def _reweigh(
    lists: RowLists, state: _State, rows: tuple[int, int], mass: Array, changed: Indices
) -> None:
    """Apply the update that is due to a range of rows, and to their `mass` in the bins."""
    weights, says_negative, factors = state
    factor, scale = factors[0], factors[1]
    recounts = scale > 0
    if recounts:
        for each in range(len(mass)):
            mass[each] = 0
    added = added_negative = 0
    for first in range(rows[0], rows[1], len(changed)):
        end = first + len(changed) if first + len(changed) < rows[1] else rows[1]
        n_changed = 0
        for row in range(first & ROW, end):
            changed[n_changed & ROW] = row
            n_changed += recounts | (says_negative[row] != is_negative(weights[row]))
        for slot in range(n_changed):
            row = changed[slot] & ROW
            old, sign = weights[row], is_negative(weights[row])
            if recounts:
                weights[row] = old * scale * (factor if says_negative[row] != sign else 1.0)
                extra = units(weights[row])
            else:
                weights[row] = old * factor
                extra = units(weights[row]) - units(old)
            added += extra
            added_negative += sign * extra
            for cell in range(lists.start[row], lists.start[row + 1]):
                mass[2 * np.int64(lists.bins[cell]) + sign] += extra
    mass[-2] += added - added_negative
    mass[-1] += added_negative
