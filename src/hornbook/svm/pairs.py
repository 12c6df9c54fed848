"""One against one: a two-class problem for each pair of classes, and their joint verdict.

The layout is libsvm's. Pairs run (0, 1), (0, 2), ..., (1, 2), ..., and a positive value
favours a pair's first class, except that with only two classes it favours the second.
Support vectors are grouped by class, and each has one coefficient for each other class.
"""

from functools import cache

import numpy as np

from hornbook._estimator.labels import Labelled
from hornbook._runtime.arrays import Indices, Matrix, Vector
from hornbook._runtime.jit import jit
from hornbook.svm.problem import Problem, Solution, Verdict

_MOST_CLASSES = 1000
_INTERCEPT, _SQUARED_NORM, _OBJECTIVE, _GAP, _STEPS = range(5)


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
        self.sizes = np.bincount(self.codes[counted], minlength=self.n_classes)
        # The rows of class c are members[bounds[c]:bounds[c + 1]].
        self.members = counted[np.argsort(self.codes[counted], kind="stable")]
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

    def problem(self, pair: int, cost: float) -> Problem:
        """Return one pair's problem, with its rows in the table's order."""
        first, second = self.firsts[pair], self.seconds[pair]
        rows = np.sort(np.concatenate([self.rows_of(first), self.rows_of(second)]), kind="stable")
        signs = np.where(self.codes[rows] == first, self.first_sign, -self.first_sign)
        return Problem(rows, signs, cost * self.weights[rows], self.has_bias)

    def side_by_side(self, pairs: Indices) -> tuple[Indices, Matrix]:
        """Return the rows and signs of some pairs, a pair to a row, padded with signs of 0."""
        first, second = self.firsts[pairs, None], self.seconds[pairs, None]
        n_first, n_both = self.sizes[first], self.sizes[first] + self.sizes[second]
        places = np.arange(n_both.max())
        starts = np.where(places < n_first, self.bounds[first], self.bounds[second] - n_first)
        signs = np.where(places < n_first, self.first_sign, -self.first_sign) * (places < n_both)
        return self.members[starts + np.minimum(places, n_both - 1)], signs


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

    def enter(self, pair: int | Indices, rows: Indices, coefficients: Vector) -> None:
        """Enter the coefficients of some rows in one pair, or each in a pair of its own."""
        first, second = self.pairs.firsts[pair], self.pairs.seconds[pair]
        against = np.where(self.pairs.codes[rows] == first, second - 1, first)
        self.coefficients[against, rows] = coefficients

    def support(self) -> Indices:
        """Return the rows that support any pair, class by class."""
        members = self.pairs.members
        return members[np.take(self.coefficients.any(axis=0), members)]


@jit(inline=True)
def note(summary: Vector, verdict: Verdict | Solution, n_steps: int) -> None:
    """Fill in a pair's row of `Results.summaries`."""
    summary[_INTERCEPT], summary[_SQUARED_NORM] = verdict.bias, verdict.squared_norm
    summary[_OBJECTIVE], summary[_GAP], summary[_STEPS] = verdict.objective, verdict.gap, n_steps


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


def against_rest(values: Matrix, n_classes: int) -> Matrix:
    """Return each row's votes by class, from one row of `values` for each pair.

    The sum of a class's values, squeezed into ±1/3, is added to its votes and settles ties.
    """
    votes, sums = np.zeros((2, n_classes, values.shape[1]))
    _count_votes(values, votes, sums)
    return (votes + sums / (3 * (np.abs(sums) + 1))).T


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
