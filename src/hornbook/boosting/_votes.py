"""What each stump's vote is: AdaBoost's own, or fitted jointly with the others."""

from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Array, Mask, Matrix, Vector
from hornbook._runtime.threads import blocks, parallel_map
from hornbook.boosting._rounds import Stumps

# A perfect stump deserves an infinite vote. It gets that of this error, on top of all others.
_LEAST_ERROR = 1e-6


class Ensemble(NamedTuple):
    """Boosted stumps: a row for each two-class problem, and a column for each round.

    A problem that ended early is padded with constant stumps of error ½ and vote 0.
    """

    feature: Array
    threshold: Matrix
    direction: Array
    missing_go_to_left: Mask
    errors: Matrix
    votes: Matrix
    exponential_loss: Matrix

    @property
    def stumps(self) -> Stumps:
        """The stumps alone."""
        return Stumps(*self[:4])

    def first_rounds(self, count: int) -> "Ensemble":
        """Return the ensemble as it stood after `count` rounds."""
        return Ensemble._make(array[:, :count] for array in self)


def greedy_votes(runs: list[tuple[Stumps, Vector]], learning_rate: float) -> Ensemble:
    """Join the problems' runs, and give each stump AdaBoost's vote."""
    lengths = [np.count_nonzero(errors < 0.5) for _, errors in runs]
    shape = len(runs), max(lengths)
    padding = np.int32(0), -np.inf, np.int8(1), False, 0.5
    arrays = [np.full(shape, value) for value in padding]
    for problem, ((stumps, errors), length) in enumerate(zip(runs, lengths, strict=True)):
        for array, found in zip(arrays, (*stumps, errors), strict=True):
            array[problem, :length] = found[:length]

    errors = arrays[-1]
    is_perfect = errors == 0
    finite_errors = np.where(is_perfect, _LEAST_ERROR, errors)
    votes = learning_rate / 2 * np.log((1 - finite_errors) / finite_errors)
    votes = np.where(is_perfect, np.cumsum(votes, axis=1), votes)
    normalisers = (1 - errors) * np.exp(-votes) + errors * np.exp(np.where(is_perfect, 0, votes))
    return Ensemble._make([*arrays, votes, np.cumprod(normalisers, axis=1)])


def joint_votes(
    greedy: Ensemble, X: Array, problems: list[Mask], weights: Vector | None, C: float
) -> Ensemble:
    """Refit all the votes of each problem together, by logistic regression on the stumps."""
    from hornbook.linear import LogisticRegression

    votes, losses = greedy.votes.copy(), greedy.exponential_loss.copy()
    for problem, is_positive in enumerate(problems):
        length = np.count_nonzero(greedy.errors[problem] < 0.5)
        if length == 0 or not np.average(is_positive, weights=weights):
            continue
        outputs = _outputs(greedy.stumps.at((problem, slice(length))), X)
        regression = LogisticRegression(C=C, fit_intercept=False).fit(outputs, is_positive, weights)
        votes[problem, :length] = regression.coef_[0] / 2  # A vote is half the log of the odds.
        signs = np.where(is_positive, 1.0, -1.0)
        losses[problem, :length] = _exponential_losses(
            outputs, votes[problem, :length], signs, weights
        )
        losses[problem, length:] = losses[problem, length - 1]
    return greedy._replace(votes=votes, exponential_loss=losses)


def _outputs(stumps: Stumps, X: Array) -> Array:
    outputs = np.empty((len(X), len(stumps.feature)), np.float32)

    def fill(rows: slice) -> None:
        outputs[rows] = stumps.outputs(X[rows])

    parallel_map(fill, blocks(*outputs.shape))
    return outputs


def _exponential_losses(
    outputs: Array, votes: Vector, signs: Vector, weights: Vector | None
) -> Vector:
    shares = np.full(len(signs), 1 / len(signs)) if weights is None else weights / weights.sum()

    def part(rows: slice) -> Vector:
        margins = np.cumsum(outputs[rows] * votes, axis=1) * signs[rows, None]
        return shares[rows] @ np.exp(-margins)

    return np.sum(parallel_map(part, blocks(*outputs.shape)), axis=0)
