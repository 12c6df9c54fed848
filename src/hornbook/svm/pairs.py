"""One against one: a two-class problem for each pair of classes, and their joint verdict.

The layout is libsvm's. Pairs run (0, 1), (0, 2), ..., (1, 2), ..., and a positive value
favours a pair's first class, except that with only two classes it favours the second.
Support vectors are grouped by class, and each has one coefficient for each other class.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from hornbook._estimator.labels import Labelled
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector
from hornbook._runtime.jit import jit
from hornbook.svm.problem import Problem, Solution, Verdict

_MOST_CLASSES = 1000
INTERCEPT, _SQUARED_NORM, _OBJECTIVE, _GAP, STEPS = range(5)


class Pairs:
    """The problems of a labelled table. Rows of no weight are in none of them."""

    def __init__(self, labelled: Labelled, has_bias: bool) -> None:
        self.codes, self.has_bias = labelled.codes, has_bias
        self.n_classes = len(labelled.classes)
        if self.n_classes > _MOST_CLASSES:
            raise ValueError(
                f"y has {self.n_classes:,} classes. SVC fits every pair of them, so its limit "
                f"is {_MOST_CLASSES:,}. If y is a quantity, use a regressor."
            )
        self.weights = np.ones(len(self.codes)) if labelled.weights is None else labelled.weights
        counted = self.weights.nonzero()[0]
        codes = self.codes.take(counted).astype(np.int16)  # NumPy sorts these by radix.
        self.sizes = np.bincount(codes, minlength=self.n_classes)
        # The rows of class c are members[bounds[c]:bounds[c + 1]].
        self.members = counted.take(codes.argsort(kind="stable"))
        self.bounds = np.append(0, self.sizes.cumsum())
        self.firsts, self.seconds = _classes_of_pairs(self.n_classes)
        self.first_sign = -1.0 if self.n_classes == 2 else 1.0
        self.is_contested = np.minimum(self.sizes[self.firsts], self.sizes[self.seconds]) > 0
        self.most_rows = int(np.sort(self.sizes)[-2:].sum())

    def __len__(self) -> int:
        return len(self.firsts)

    def rows_of(self, code: int) -> Indices:
        """Return the rows of one class."""
        return self.members[self.bounds[code] : self.bounds[code + 1]]

    def supporting(self, coefficients: Matrix) -> tuple[Indices, Indices]:
        """Return the rows that have any coefficient, class by class, and each class's count."""
        support = self.members.compress(coefficients.any(axis=0).take(self.members))
        return support, np.bincount(self.codes[support], minlength=self.n_classes)

    def problem(self, pair: int, cost: float) -> Problem:
        """Return one pair's problem, with its rows in the table's order."""
        first, second = self.firsts[pair], self.seconds[pair]
        rows = np.sort(np.concatenate([self.rows_of(first), self.rows_of(second)]), kind="stable")
        signs = (self.codes.take(rows) == first) * (2 * self.first_sign) - self.first_sign
        return Problem(rows, signs, cost * self.weights[rows], self.has_bias)


class Batch(NamedTuple):
    """Problems for a compiled loop, one to a row, each padded after its `sizes` items."""

    rows: Indices
    signs: Matrix
    costs: Matrix
    sizes: Indices
    has_bias: bool
    coefficients: Matrix
    """Zeros, for the solver to fill in."""
    summaries: Matrix

    @classmethod
    def of_one(cls, most_rows: int, has_bias: bool) -> "Batch":
        """Return room for one problem, with no rows as yet."""
        signs, costs, coefficients = np.empty((3, 1, most_rows))
        rows, sizes = np.arange(most_rows)[None], np.zeros(1, np.intp)
        return cls(rows, signs, costs, sizes, has_bias, coefficients, np.zeros((1, 5)))


@jit(inline=True)
def problem_in(batch: Batch, index: int) -> Problem:
    """Return one of a batch's problems."""
    size = batch.sizes[index]
    signs, costs = batch.signs[index, :size], batch.costs[index, :size]
    return Problem(batch.rows[index, :size], signs, costs, batch.has_bias)


class Results:
    """What is known of every pair. Threads may enter different pairs at once."""

    def __init__(self, pairs: Pairs) -> None:
        self.pairs = pairs
        self.coefficients = np.zeros((pairs.n_classes - 1, len(pairs.codes)))
        self.summaries = np.zeros((len(pairs), 5))
        self.intercepts, self.squared_norms, self.objectives, self.gaps, self.n_steps = (
            self.summaries.T
        )
        self.gaps[pairs.is_contested] = np.inf
        # A class whose rows all weigh nothing loses to any other.
        lead = np.sign(pairs.sizes[pairs.firsts] - pairs.sizes[pairs.seconds])
        self.intercepts[:] = pairs.first_sign * lead

    def enter(self, pair: int, problem: Problem, found: Solution) -> None:
        """Enter one pair's solution."""
        self.coefficients[self._places(pair, problem.rows)] = found.coefficients
        quality = found.squared_norm, found.objective, found.gap, found.n_steps
        self.summaries[pair] = found.intercept, *quality

    def above(self, gap: float) -> Indices:
        """Return the pairs that are not yet solved to within `gap`."""
        return (self.gaps > gap).nonzero()[0]

    def batch(self, numbers: Indices, cost: float) -> Batch:
        """Return some pairs' problems, each with its first class's rows first."""
        pairs = self.pairs
        first, second = pairs.firsts[numbers, None], pairs.seconds[numbers, None]
        n_first = pairs.sizes[first]
        n_both = n_first + pairs.sizes[second]
        places = np.minimum(np.arange(n_both.max()), n_both - 1)
        is_first = places < n_first
        places += np.where(is_first, pairs.bounds[first], pairs.bounds[second] - n_first)
        rows, signs = pairs.members[places], np.where(is_first, pairs.first_sign, -pairs.first_sign)
        answers = np.zeros(rows.shape), self.summaries[numbers]
        return Batch(
            rows, signs, cost * pairs.weights[rows], n_both[:, 0], pairs.has_bias, *answers
        )

    def enter_batch(self, numbers: Indices, batch: Batch) -> None:
        """Enter a solved batch."""
        self.summaries[numbers] = batch.summaries
        present = np.arange(batch.rows.shape[1]) < batch.sizes[:, None]
        places = self._places(numbers.repeat(batch.sizes), batch.rows[present])
        self.coefficients[places] = batch.coefficients[present]

    def coefficients_of(self, pair: int, rows: Indices) -> Vector:
        """Return the coefficients that a pair's rows have in it."""
        return self.coefficients[self._places(pair, rows)]

    def _places(self, pair: int | Indices, rows: Indices) -> tuple[Indices, Indices]:
        first, second = self.pairs.firsts[pair], self.pairs.seconds[pair]
        return first + (self.pairs.codes.take(rows) == first) * (second - 1 - first), rows


@jit(inline=True)
def note(summary: Vector, verdict: Verdict, gap: float, n_steps: int) -> None:
    """Fill in a pair's row of `Results.summaries`."""
    summary[INTERCEPT], summary[_SQUARED_NORM] = verdict.bias, verdict.squared_norm
    summary[_OBJECTIVE], summary[_GAP], summary[STEPS] = verdict.objective, gap, n_steps


@cache
def _classes_of_pairs(n_classes: int) -> tuple[Indices, ...]:
    return np.triu_indices(n_classes, 1)


@cache
def pair_numbers(n_classes: int) -> Indices:
    """Return, for each class, the number of its pair with each other class."""
    numbers = np.zeros((n_classes, n_classes - 1), np.intp)
    first, second = _classes_of_pairs(n_classes)
    numbers[first, second - 1] = numbers[second, first] = np.arange(len(first))
    return numbers


def against_rest(values: Array, n_classes: int) -> Array:
    """Turn values by model, pair and row into votes by model, class and row.

    The sum of a class's values, squeezed into ±1/3, is added to its votes and settles ties.
    """
    votes, sums = np.zeros((2, len(values), n_classes, values.shape[2]))
    for model in range(len(values)):
        _count_votes(values[model], votes[model], sums[model])
    return votes


@jit(allocates=False)
def _count_votes(values: Matrix, votes: Matrix, sums: Matrix) -> None:
    pair = 0
    for first in range(len(votes)):
        for second in range(first + 1, len(votes)):
            for row in range(values.shape[1]):
                value = values[pair, row]
                votes[first, row] += value >= 0
                votes[second, row] += value < 0
                sums[first, row] += value
                sums[second, row] -= value
            pair += 1
        for row in range(values.shape[1]):
            votes[first, row] += sums[first, row] / (3 * (abs(sums[first, row]) + 1))
