"""One against one: a two-class problem for each pair of classes, and their joint verdict.

The layout is libsvm's. Pairs run (0, 1), (0, 2), ..., (1, 2), ..., and a positive value
favours a pair's first class, except that with only two classes it favours the second.
Support vectors are grouped by class, and each has one coefficient for each other class.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from hornbook._estimator.labels import Labelled
from hornbook._runtime.arrays import Indices, Matrix, Vector
from hornbook._runtime.jit import jit
from hornbook.svm.problem import Problem


class Pairs:
    """The problems of a labelled table. Rows of no weight are in none of them."""

    def __init__(self, labelled: Labelled, has_bias: bool) -> None:
        self.codes, self.has_bias = labelled.codes, has_bias
        self.n_classes = len(labelled.classes)
        self.weights = np.ones(len(self.codes)) if labelled.weights is None else labelled.weights
        counted = np.where(self.weights > 0, self.codes, -1)
        self.members = [np.flatnonzero(counted == code) for code in range(self.n_classes)]
        self.firsts, self.seconds = np.triu_indices(self.n_classes, 1)

    def __len__(self) -> int:
        return len(self.firsts)

    def problem(self, pair: int, cost: float) -> Problem:
        """Return one pair's problem."""
        first, second = self.firsts[pair], self.seconds[pair]
        rows = np.sort(np.concatenate([self.members[first], self.members[second]]), kind="stable")
        signs = np.where(self.codes[rows] == (second if self.n_classes == 2 else first), 1.0, -1.0)
        return Problem(rows, signs, cost * self.weights[rows], self.has_bias)

    def joint_support(
        self, rows: Sequence[Indices], coefficients: Sequence[Vector]
    ) -> tuple[Indices, Indices, Matrix]:
        """From each pair's support vectors: all of them, their counts and their coefficients."""
        sizes = [len(each) for each in rows]
        stacked = np.concatenate(rows)
        used = np.zeros(len(self.codes), np.bool_)
        used[stacked] = True
        by_class = [members[used[members]] for members in self.members]
        support = np.concatenate(by_class)
        place = np.empty(len(self.codes), np.intp)
        place[support] = np.arange(len(support))

        first, second = np.repeat(self.firsts, sizes), np.repeat(self.seconds, sizes)
        against = np.where(self.codes[stacked] == first, second - 1, first)
        joint = np.zeros((self.n_classes - 1, len(support)))
        joint[against, place[stacked]] = np.concatenate(coefficients)
        return support, np.array([len(members) for members in by_class]), joint


@cache
def pair_numbers(n_classes: int) -> Indices:
    """Return, for each class, the number of its pair with each other class."""
    numbers = np.zeros((n_classes, n_classes - 1), np.intp)
    first, second = np.triu_indices(n_classes, 1)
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
