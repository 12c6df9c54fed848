"""The rounds of discrete AdaBoost, at O(p n) each after one sort.

Only ratios of weights matter, so a round leaves the rows that it got right alone, and
multiplies the rest by exp(2 vote). The bins' weights are updated from those rows only, fewer
than half. When the total has grown too large to count, all weights are scaled and recounted.
"""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.columns import ROW, TIE, Columns, is_heavier
from hornbook._runtime.arrays import Array, Indices, Mask, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.prefetch import CACHE_LINE_BYTES, prefetch
from hornbook._runtime.simd import bits, lanes, load, lowest_bit
from hornbook._runtime.threads import allowed_threads, checkpoint, parallel_map
from hornbook.boosting._bins import Bins, RowLists, bin_columns
from hornbook.boosting._search import NOTE, Found, best_stump, scale_notes, units

_FRESH_TOTAL = 2.0**60
_LARGEST_TOTAL = 3.9 * _FRESH_TOTAL
_CELLS_A_THREAD = 1 << 22  # Each round hands the weights from core to core, which is slow.
_CELLS_BETWEEN_CHECKPOINTS = 1 << 27
_BYTE_LANES = lanes(np.uint8)
_CELLS_AHEAD = 1024


class Stumps(NamedTuple):
    """Stumps, as arrays. Each says `direction` if x ≤ `threshold`, and otherwise the opposite."""

    feature: Indices
    threshold: Vector
    direction: Indices
    missing_go_to_left: Mask

    def at(self, index: Any) -> "Stumps":
        """Index every array alike."""
        return Stumps._make(array[index] for array in self)

    def is_constant(self) -> Mask:
        """Return which stumps say the same of every row."""
        return (self.threshold == -np.inf) & ~self.missing_go_to_left

    def outputs(self, X: Array) -> Array:
        """Return ±1 for each row of X and each stump."""
        values = X[:, self.feature]
        is_left = (values <= self.threshold) | (np.isnan(values) & self.missing_go_to_left)
        return np.where(is_left, self.direction, -self.direction)


class _State(NamedTuple):
    """What one round hands to the next."""

    weights: Vector
    """Signed by the label."""
    are_negative: Array
    says_negative: Array
    """For each row, 1 if its label is -1, and if the last stump said so. Both are padded."""
    factors: Vector
    """The update that is due: for the wrong rows, and for all rows or 0 if none is needed."""
    notes: Array


class _Share(NamedTuple):
    """A range of rows, with its own count of each bin's positive and negative units."""

    first: int
    end: int
    mass: Indices


class _Record(NamedTuple):
    """What the rounds have found: the first four fields of each stump, and its error."""

    stumps: Indices
    errors: Vector
    learning_rate: float


class Booster:
    """Rows sorted and binned once, for any number of two-class problems."""

    def __init__(self, X: Array, weights: Vector | None) -> None:
        self.columns = Columns(X, weights)
        self.bins, self.lists = bin_columns(self.columns.sorted_entries())
        self.weights = self.columns.weights

    def run(self, is_positive: Mask, n_rounds: int, learning_rate: float) -> tuple[Stumps, Vector]:
        """Return each round's stump and error. An error of 0 or ½ is the last."""
        n_rows, n_bins = self.columns.n_rows, len(self.bins.start)
        weights = np.where(self.columns.of_kept_rows(is_positive), 1.0, -1.0)
        if self.weights is not None:
            weights *= self.weights
        factors = np.array([1.0, _FRESH_TOTAL / np.abs(weights).sum()])
        are_negative, says_negative = np.zeros((2, n_rows + _BYTE_LANES), np.uint8)
        are_negative[:n_rows] = np.signbit(weights)
        state = _State(weights, are_negative, says_negative, factors, np.zeros(n_bins, NOTE))
        record = _Record(np.empty((n_rounds, 4), np.int64), np.empty(n_rounds), learning_rate)

        def share(first: int, end: int) -> _Share:
            return _Share(first, end, np.zeros(2 * n_bins + 2, np.int64))

        # Few rows are reweighed inside the loop of rounds; many, by threads between rounds.
        n_cells = int(self.lists.start[-1]) + n_rows
        n_shares = min(allowed_threads(), n_cells // _CELLS_A_THREAD)
        ends = [n_rows * part // n_shares for part in range(n_shares + 1)] if n_shares > 1 else []
        shares = [share(*rows) for rows in pairwise(ends)]
        own = share(0, 0 if shares else n_rows)
        step = 1 if shares else max(1, _CELLS_BETWEEN_CHECKPOINTS // (n_cells + n_bins))
        done = 0
        while done < n_rounds and (done == 0 or 0 < record.errors[done - 1] < 0.5):
            checkpoint()
            if shares:
                parallel_map(partial(_reweigh, self.lists, state), shares)
                np.sum([each.mass for each in shares], axis=0, out=own.mass)
            done = _play(
                self.bins, self.lists, state, own, record, done, min(done + step, n_rounds)
            )
        return self._stumps(record.stumps[:done]), record.errors[:done]

    def _stumps(self, found: Indices) -> Stumps:
        """Turn positions into thresholds, and find a side for missing values never seen."""
        feature, position, direction, missing_left = found.T
        entries, n_rows = self.bins.entries, self.columns.n_rows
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
    bins: Bins, lists: RowLists, state: _State, share: _Share, record: _Record, first: int, end: int
) -> int:
    """Play a range of rounds, and return the number after the last one played."""
    mass = share.mass
    for number in range(first, end):
        if share.end:
            _reweigh(lists, state, share)
        found = best_stump(bins, state.weights, mass, state.notes)
        stump = record.stumps[number]
        stump[0], stump[1], stump[2], stump[3], edge = found
        total = mass[-2] + mass[-1]
        wrong = (total - edge) >> 1
        record.errors[number] = wrong / total if edge > 2 * TIE * total else 0.5
        if wrong == 0 or record.errors[number] == 0.5:
            return number + 1

        _mark_rows(bins, found, state.says_negative[: len(state.weights)])
        factor = ((total - wrong) / wrong) ** record.learning_rate
        grown = total + wrong * (factor - 1)
        state.factors[0] = factor
        state.factors[1] = 0.0
        if grown > _LARGEST_TOTAL:
            state.factors[1] = _FRESH_TOTAL / grown
            scale_notes(state.notes, state.factors[1], len(state.weights))
    return end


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
def _reweigh(lists: RowLists, state: _State, share: _Share) -> None:
    """Apply the update that is due to a share of the rows, and to its mass in the bins."""
    weights, are_negative, says_negative, factors, _ = state
    factor, scale, mass = factors[0], factors[1], share.mass
    recounts = scale > 0
    if recounts:
        for each in range(len(mass)):
            mass[each] = 0
    added = added_negative = 0
    for first in range(share.first & ROW, share.end, _BYTE_LANES):
        wrong = bits(load(says_negative, first) != load(are_negative, first))
        count = share.end - first if share.end - first < _BYTE_LANES else _BYTE_LANES
        changed = (-1 if recounts else wrong) & ~(-2 << (count - 1))  # The lowest `count` bits.
        while changed:
            offset = lowest_bit(changed)
            changed &= changed - 1
            row = (first + offset) & ROW
            old, sign = weights[row], are_negative[row] & 1
            if recounts:
                weights[row] = old * scale * (factor if wrong >> offset & 1 else 1.0)
                extra = units(weights[row])
            else:
                weights[row] = old * factor
                extra = units(weights[row]) - units(old)
            added += extra
            added_negative += sign * extra
            ahead = np.int64(lists.start[row]) + _CELLS_AHEAD
            prefetch(lists.bins, ahead)  # Two cache lines, since every other row is skipped.
            prefetch(lists.bins, ahead + CACHE_LINE_BYTES // 2)
            for cell in range(lists.start[row], lists.start[row + 1]):
                mass[2 * np.int64(lists.bins[cell]) + sign] += extra
    mass[-2] += added - added_negative
    mass[-1] += added_negative
