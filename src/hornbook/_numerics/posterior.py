"""From class scores to the winning class and to probabilities (the softmax).

Scores have a row for each class and a column for each row of X; spare columns are ignored.
The highest score in a column must be finite. Each SIMD lane takes one row of X, so no result
depends on its batch.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from hornbook._runtime.arrays import Array, Matrix
from hornbook._runtime.exponential import exp, log1p
from hornbook._runtime.jit import jit
from hornbook._runtime.ragged import interleaved, load_first
from hornbook._runtime.simd import (
    LANES64,
    absolute,
    fma,
    lane,
    load,
    maximum,
    splat,
    store,
    where,
)

Finish: TypeAlias = Callable[[Matrix, Array], None]
"""Fills a block's part of the outputs, which have a row for each row of X, from its scores."""


def copy_scores(scores: Matrix, result: Matrix) -> None:
    """Fill a matrix that has a column for each row of `scores`."""
    result[:] = scores[:, : len(result)].T


def put_probabilities(scores: Matrix, result: Matrix) -> None:
    """Fill a matrix that has a column for each class. A first class without scores has zeros."""
    if result.shape[1] == 2:
        _put_two_chances(scores, result)
    else:
        _put_softmax(scores, False, np.empty((result.shape[1], LANES64)), result)


def put_log_probabilities(scores: Matrix, result: Matrix) -> None:
    """Do the same with logarithms, which keep their digits where a probability nears 0 or 1."""
    _put_softmax(scores, True, np.empty((result.shape[1], LANES64)), result)


@jit(allocates=False)
def put_winners(scores: Matrix, winners: Array) -> None:
    """Fill an intp vector with the class of highest score; of several, the first."""
    for start in range(0, len(winners), LANES64):
        count = min(LANES64, len(winners) - start)
        top, winner = splat(-np.inf), splat(np.int64(0))
        for label in range(len(scores)):
            score = load_first(scores, label * scores.shape[1] + start, count)
            top, winner = maximum(top, score), where(score > top, splat(label), winner)
        if count == LANES64:
            store(winners, start, winner)
        else:
            for index in range(count):
                winners[start + index] = lane(winner, index)


@jit(allocates=False)
def _put_two_chances(scores: Matrix, result: Matrix) -> None:
    """Take one exponential a row, since the higher score's power is 1."""
    zero, one, last = splat(0.0), splat(1.0), (len(scores) - 1) * scores.shape[1]
    for start in range(0, len(result), LANES64):
        count = min(LANES64, len(result) - start)
        gap = load_first(scores, last + start, count)
        if len(scores) == 2:
            gap -= load_first(scores, start, count)
        power = exp(zero - absolute(gap))
        high = one / (one + power)
        low = power * high
        first, second = where(gap > zero, low, high), where(gap > zero, high, low)
        if count == LANES64:
            store(result, 2 * start, interleaved(first, second))
        else:
            for index in range(count):
                result[start + index, 0] = lane(first, index)
                result[start + index, 1] = lane(second, index)


@jit(allocates=False)
def _put_softmax(scores: Matrix, as_logs: bool, panel: Matrix, result: Matrix) -> None:
    n_rows, n_classes = result.shape
    zero, one = splat(0.0), splat(1.0)
    for start in range(0, n_rows, LANES64):
        count = min(LANES64, n_rows - start)
        top = splat(-np.inf)
        for label in range(n_classes):
            source = label - (n_classes - len(scores))
            score = zero
            if source >= 0:
                score = load_first(scores, source * scores.shape[1] + start, count)
            store(panel, label * LANES64, score)
            top = maximum(top, score)
        # The top's own power of 1 is kept out of the sum, where it would swallow small ones.
        small, ties = zero, zero - one
        for at in range(0, panel.size, LANES64):
            lowered = load(panel, at) - top
            power = exp(lowered)
            store(panel, at, lowered if as_logs else power)
            small += where(lowered < zero, power, zero)
            ties += where(lowered < zero, zero, one)
        factor, term = one / (one + ties + small), zero
        if as_logs:
            factor, term = one, zero - log1p(ties + small)
        for label in range(n_classes):
            values = fma(load(panel, label * LANES64), factor, term)
            for index in range(LANES64):
                if index < count:
                    result[np.uint64(start + index), np.uint64(label)] = lane(values, index)
