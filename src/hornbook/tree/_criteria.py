"""Impurity criteria: what a node holds, and what each cut of its sorted rows would gain.

A *loss* is a node's impurity times its weight, and a cut's *gain* is the fall in loss.
Scoring every cut of m sorted rows costs O(m), whatever the number of classes. If most of
them have one value, such as zero, their totals are what the other rows leave of the node's.
"""

import math
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from hornbook._numerics.columns import ROW, Entries
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector
from hornbook._runtime.jit import jit, method
from hornbook._runtime.shuffles import gather, load_widened, sums_before
from hornbook._runtime.simd import (
    LANES32,
    LANES64,
    bits,
    greatest,
    lane,
    load,
    maximum,
    splat,
    store,
    where,
)

# The weight to the right of a cut is found by subtraction, so this share of it is noise.
WEIGHT_NOISE = 2.0**-50
# A class's weight on one side, its term in the entropy, and its weights in the node and in a run.
_SO_FAR, _TERM, _IN_NODE, _IN_RUN = range(4)


class Stakes(NamedTuple):
    """A node's totals, and the least that each side of a cut must hold."""

    size: int
    weight: float
    loss: float
    least_rows: int
    least_weight: float


class Deviations(NamedTuple):
    """Squared error. On 0/1 targets it is half the Gini impurity, so it serves that too.

    Each node's targets are centred before they are summed, which makes offsets harmless.
    """

    targets: Vector
    weights: Vector
    """Empty if every row counts once."""
    residuals: Vector
    """Each row's weight times its gap to the mean of the node that holds it."""

    @property
    def n_outputs(self) -> int:
        """The numbers in a node's value."""
        return 1

    def for_one_thread(self) -> Self:
        """Return a criterion that may be used beside this one, on other rows."""
        return self

    def summarise(self, rows: Entries, value: Vector) -> tuple[float, float, float]:
        """Write the node's value. Return its weight, its loss and the scale of its gains."""
        targets, weights, residuals = self
        origin = targets[rows[0] & ROW]
        weight = total = loss = 0.0
        for entry in rows:
            row_weight = _weight(weights, entry & ROW)
            weight += row_weight
            total += row_weight * (targets[entry & ROW] - origin)
        mean = total / weight
        for entry in rows:
            gap = targets[entry & ROW] - origin - mean
            residual = _weight(weights, entry & ROW) * gap
            residuals[entry & ROW] = residual
            loss += residual * gap
        value[0] = origin + mean
        return weight, loss, loss

    def score_cuts(self, column: Entries, stakes: Stakes, gains: Vector) -> float:
        """Write the gain of a cut before each entry, -inf if barred, and return the largest."""
        _, weights, residuals = self
        size, weight, _, least_rows, least_weight = stakes
        nothing, zero = splat(-np.inf), splat(0)
        best, sum_so_far, weight_so_far = nothing, splat(0.0), splat(0.0)
        position = sums_before(splat(1.0))
        (low, high), at = _long_run(column, size), 0
        while at < size:
            if at == low:
                sum_after = weight_after = 0.0
                for entry in column[high:size]:
                    sum_after += residuals[entry & ROW]
                    weight_after += _weight(weights, entry & ROW)
                if 2 * weight_after < weight:  # Or the subtraction would lose a light run.
                    sum_so_far, weight_so_far = splat(-sum_after), splat(weight - weight_after)
                    position += splat(float(high - low))
                    while at < high:
                        store(gains, at, nothing)
                        at += LANES64
            entries = load_widened(column, at)
            allowed = (entries < zero) & (position >= splat(float(least_rows)))
            allowed &= position <= splat(float(size - least_rows))
            left_sum, sum_so_far = _running(gather(residuals, column, at, ROW, zero), sum_so_far)
            if len(weights):
                left, weight_so_far = _running(
                    gather(weights, column, at, ROW, zero), weight_so_far
                )
                right = maximum(splat(weight) - left, splat(weight * WEIGHT_NOISE))
            else:
                left, right = position, splat(weight) - position
            allowed &= (left >= splat(least_weight)) & (right >= splat(least_weight))
            gain = where(allowed, left_sum * left_sum * splat(weight) / (left * right), nothing)
            store(gains, at, gain)
            best = maximum(gain, best)
            position, at = position + splat(float(LANES64)), at + LANES64
        return greatest(best)

    def total_first_value(self, column: Entries, totals: Vector) -> tuple[int, float]:
        """Total the outputs of the rows with the first value. Return their number and weight."""
        count, weight, total = 0, 0.0, 0.0
        for entry in column:
            if count and entry < 0:
                break
            count += 1
            weight += _weight(self.weights, entry & ROW)
            total += self.residuals[entry & ROW]
        totals[0] = total
        return count, weight

    def merit(self, total: float, weight: float) -> float:
        """Return one output's part of minus the loss, apart from what no split changes."""
        return total * total / weight


class Counts(NamedTuple):
    """Gini impurity or entropy, in bits, of any number of classes.

    Each side of a cut is built up from its own end, so a light side keeps its digits.
    """

    codes: Indices
    weights: Vector
    """Empty if every row counts once."""
    is_entropy: bool
    x_log_x: Vector
    """For entropy without weights, the values at 0, 1, 2..."""
    classes: Matrix
    """Scratch space, with a row for each class."""

    @property
    def n_outputs(self) -> int:
        """The numbers in a node's value."""
        return len(self.classes)

    def for_one_thread(self) -> Self:
        """Return a criterion that may be used beside this one, on other rows."""
        return self._replace(classes=np.empty_like(self.classes))

    def summarise(self, rows: Entries, value: Vector) -> tuple[float, float, float]:
        """Write the node's value. Return its weight, its loss and the scale of its gains."""
        codes, weights, is_entropy, _, classes = self
        for code in range(len(value)):
            value[code] = 0.0
        weight = loss = 0.0
        for entry in rows:
            row_weight = _weight(weights, entry & ROW)
            weight += row_weight
            value[codes[entry & ROW]] += row_weight
        for code in range(len(value)):
            classes[code, _IN_NODE] = value[code]
            if value[code] > 0:
                share = value[code] / weight
                loss += value[code] * (-math.log2(share) if is_entropy else 1 - share)
                value[code] = share
        return weight, loss, weight

    def score_cuts(self, column: Entries, stakes: Stakes, gains: Vector) -> float:
        """Write the gain of a cut before each entry, -inf if barred, and return the largest."""
        codes, weights, is_entropy, x_log_x, classes = self
        size, _, loss, least_rows, least_weight = stakes
        best = -np.inf
        for cut in range(size):
            gains[cut] = (
                loss if column[cut] < 0 and least_rows <= cut <= size - least_rows else best
            )
        # A long run comes in as one row of each class. Its last row stays, for the cut behind it.
        low, high = _long_run(column, size)
        n_skipped = high - 1 - low if high - low > len(classes) else 0
        if n_skipped:
            for code in range(len(classes)):
                classes[code, _IN_RUN] = classes[code, _IN_NODE]
            for count in range(size - n_skipped):
                row = column[(count if count < low else count + n_skipped) & ROW] & ROW
                classes[codes[row] & ROW, _IN_RUN] -= _weight(weights, row)
        for is_left in range(2):
            for code in range(len(classes)):
                classes[code, _SO_FAR] = classes[code, _TERM] = 0.0
            weight = terms = 0.0
            count, run = 0, (low if is_left else size - low - n_skipped) if n_skipped else size
            while count < size - least_rows:
                if count == run:
                    for code in range(len(classes)):
                        part = classes[code, _IN_RUN]
                        if part > 0:
                            terms += _added_term(classes, code, part, weight, is_entropy, x_log_x)
                            weight += part
                    count, run = count + n_skipped, size
                    continue
                at = (count if is_left else size - 1 - count) & ROW
                row = column[at] & ROW
                code, part = codes[row] & ROW, _weight(weights, row)
                terms += _added_term(classes, code, part, weight, is_entropy, x_log_x)
                weight, count = weight + part, count + 1
                cut = (at + is_left) & ROW
                if column[cut] < 0:
                    side = _x_log_x(weight, x_log_x) - terms if is_entropy else terms / weight
                    gain = gains[cut] - side if weight >= least_weight else -np.inf
                    gains[cut] = gain
                    if is_left and gain > best:
                        best = gain
        return best

    def total_first_value(self, column: Entries, totals: Vector) -> tuple[int, float]:
        """Total the outputs of the rows with the first value. Return their number and weight."""
        for code in range(len(totals)):
            totals[code] = 0.0
        count, weight = 0, 0.0
        for entry in column:
            if count and entry < 0:
                break
            count += 1
            weight += _weight(self.weights, entry & ROW)
            totals[self.codes[entry & ROW]] += _weight(self.weights, entry & ROW)
        return count, weight

    def merit(self, total: float, weight: float) -> float:
        """Return one output's part of minus the loss, apart from what no split changes."""
        if self.is_entropy:
            return total * math.log2(total / weight) if total > 0 else 0.0
        return total * total / weight


Criterion: TypeAlias = Deviations | Counts

summarise = method("summarise")
score_cuts = method("score_cuts")
total_first_value = method("total_first_value")
merit = method("merit")


def deviations(targets: Array, weights: Vector) -> Deviations:
    """Return the squared-error criterion."""
    return Deviations(np.array(targets, np.float64), weights, np.zeros(len(targets)))


def counts(codes: Indices, n_classes: int, weights: Vector, *, is_entropy: bool) -> Counts:
    """Return the Gini or the entropy criterion."""
    numbers = np.arange(len(codes) + 1.0 if is_entropy and not len(weights) else 0.0)
    x_log_x = numbers * np.log2(np.maximum(numbers, 1))
    return Counts(codes, weights, is_entropy, x_log_x, np.empty((n_classes, 4)))


@jit(inline=True)
def _long_run(column: Entries, size: int) -> tuple[int, int]:
    """Return the whole registers without a cut that make up most of the node; or else -1 twice."""
    low = high = size >> 1 & -LANES32
    zero = splat(np.int32(0))
    while high + LANES32 < size and not bits(load(column, high) < zero):
        high += LANES32
    while 0 < low < high and not bits(load(column, low - LANES32) < zero):
        low -= LANES32
    return (low, high) if 2 * (high - low) > size else (-1, -1)


@jit(inline=True)
def _added_term(
    classes: Matrix, code: int, part: float, weight: float, is_entropy: bool, x_log_x: Vector
) -> float:
    """Add `part` of one class to a side of some `weight`, and return the rise in its terms."""
    before = classes[code, _SO_FAR]
    classes[code, _SO_FAR] = before + part
    if not is_entropy:
        return 2 * part * (weight - before)  # Pairs of unlike rows.
    term, old_term = _x_log_x(before + part, x_log_x), classes[code, _TERM]
    classes[code, _TERM] = term
    return term - old_term


@jit(inline=True)
def _weight(weights: Vector, row: int) -> float:
    return weights[row] if len(weights) else 1.0


@jit(inline=True)
def _x_log_x(weight: float, table: Vector) -> float:
    return table[np.uint32(weight)] if len(table) else weight * math.log2(weight)


@jit(inline=True)
def _running(items: Any, so_far: Any) -> tuple[Any, Any]:
    """Return the running sum before each lane, and in every lane the sum after the last."""
    before = sums_before(items)
    return so_far + before, so_far + splat(lane(before + items, LANES64 - 1))
